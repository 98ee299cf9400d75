//! Which Ask a worker gets next, and what it is told when there is none.

use std::collections::BTreeSet;

use super::brakes::braked;
use super::{Op, Server};
use crate::error::Result;
use crate::forge::ops::{AskClaimNext, AskQueryClaimable, Next, Serve};
use crate::protocol::{Ask, Class, Policy, Repo, ReviewPolicy, Slug};
use crate::store::{Access, AskRecord};

/// How many Asks a claimer tries, as others may be about to claim the first.
const RIVALS: u64 = 16;
/// How many changes that have come back it looks past.
const KEPT_FOR_AUTHORS: u64 = 200;

impl Serve<AskQueryClaimable> for Server {
    fn serve(&self, request: AskQueryClaimable) -> Result<Vec<Ask>> {
        self.tend()?;
        let asks =
            self.read(|op| op.claimable(&request.repos, &request.classes, request.limit as u64, |_| Ok(false)))?;
        Ok(asks.into_iter().map(|record| record.ask).collect())
    }
}

impl Serve<AskClaimNext> for Server {
    fn serve(&self, request: AskClaimNext) -> Result<Next> {
        self.tend()?;
        let program = request.program.as_deref();
        let first = |op: &Op<'_>, most| {
            op.claimable(&request.repos, &request.classes, most, |ask| op.is_for_another(ask, program))
        };
        // Idle workers look without taking the write lock.
        if let Some(idle) = self.read(|op| first(op, 1)?.is_empty().then(|| op.idle(&request)).transpose())? {
            return Ok(idle);
        }
        self.transaction(Access::Claim, |op| {
            let candidates = first(op, RIVALS)?;
            for ask in &candidates {
                if !op.tx.reserve(ask)? {
                    continue;
                }
                op.tx.exclude_writers()?;
                // Until now, others could begin a landing or change a setting.
                let (repo, ask) = (op.repo(&ask.repo)?, op.ask(&ask.repo, &ask.id)?);
                if op.may_take(&repo, ask.urgency())? {
                    let claim = op.claim(repo, ask, Some(request.lease_ms))?;
                    op.record_author(&claim.ask, program)?;
                    return op.with_receipt(Next::Claimed(Box::new(claim)));
                }
            }
            if candidates.is_empty() { op.idle(&request) } else { Ok(Next::Soon) }
        })
    }
}

impl Op<'_> {
    fn is_landing(&self, repo: &Repo) -> Result<bool> {
        Ok(!self.tx.leased_asks(&repo.slug, Some(Class::Land))?.is_empty())
    }

    fn idle(&self, request: &AskClaimNext) -> Result<Next> {
        let mut next = Next::Nothing;
        for repo in self.repos_among(&request.repos)? {
            // A hub says nothing when an author has failed to come for its change.
            let may_be_freed = self.is_on_a_hub()
                && request.classes.contains(&Class::Resolve)
                && self.may_take(&repo, Class::Resolve)?
                && !self.tx.open_asks(&repo.slug, Class::Resolve, None, 1)?.is_empty();
            if may_be_freed || self.is_landing(&repo)? {
                return Ok(Next::Soon);
            }
            if request.classes.contains(&Class::Work)
                && self.is_behind_with_reviews(&repo)?
                && !self.tx.open_asks(&repo.slug, Class::Work, None, 1)?.is_empty()
            {
                next = Next::HeldBack(repo.slug.clone());
            }
            let held = self.tx.braked_lanes(&repo.slug)?.into_iter().find(|lane| lane.id.is_root());
            let own =
                request.classes.iter().max().map(|class| self.bar_on_caller(&repo, *class)).transpose()?.flatten();
            next = held.map(|root| braked(&root).with_hint()).or(own).map_or(next, Next::Barred);
        }
        Ok(next)
    }

    fn is_behind_with_reviews(&self, repo: &Repo) -> Result<bool> {
        Ok(self.tx.open_reviews(&repo.slug)? >= repo.settings.review_limit)
    }

    fn bar_on_caller(&self, repo: &Repo, class: Class) -> Result<Option<String>> {
        if class == Class::Land || self.caller.is_person() {
            return Ok(None);
        }
        Ok(self.stop_on_caller(repo, class).map(|stop| stop.with_hint()).or(self.spent_for_today(repo)?))
    }

    fn may_take(&self, repo: &Repo, class: Class) -> Result<bool> {
        Ok(self.require(repo, class.role_needed(), "claim").is_ok()
            && self.bar_on_caller(repo, class)?.is_none()
            && match class {
                // A second landing would only be overtaken, and have to verify again.
                Class::Land => !self.is_landing(repo)?,
                Class::Work => !self.is_behind_with_reviews(repo)?,
                Class::Review if repo.settings.policy.is_empty() => {
                    repo.settings.review != ReviewPolicy::Person || self.caller.is_person()
                }
                _ => true,
            })
    }

    fn claimable(
        &self,
        repos: &[Slug],
        classes: &[Class],
        limit: u64,
        is_kept: impl Fn(&Ask) -> Result<bool>,
    ) -> Result<Vec<AskRecord>> {
        let mut asks = Vec::new();
        for repo in self.repos_among(repos)? {
            for &class in BTreeSet::from_iter(classes) {
                let goes_by_path = class == Class::Review && !repo.settings.policy.is_empty();
                let is_for_others =
                    class == Class::Review && !goes_by_path && repo.settings.review == ReviewPolicy::Other;
                if self.may_take(&repo, class)? {
                    let most = match class {
                        Class::Resolve => limit.max(KEPT_FOR_AUTHORS),
                        _ if goes_by_path => u64::MAX,
                        _ => limit,
                    };
                    let mut policy = None;
                    for ask in
                        self.tx.open_asks(&repo.slug, class, is_for_others.then_some(&self.caller.agent), most)?
                    {
                        if goes_by_path && policy.is_none() {
                            policy = Some(Policy::of(&repo.settings)?);
                        }
                        let needed = policy.as_ref().map(|policy| self.policy_on(policy, &ask)).transpose()?;
                        let may_approve = needed.is_none_or(|needed| needed.check(self.caller, &ask.from).is_ok());
                        asks.extend((may_approve && !is_kept(&ask)?).then_some(ask));
                    }
                }
            }
        }
        asks.sort_by_key(|ask| (ask.urgency(), std::cmp::Reverse(ask.priority), ask.created_at));
        asks.truncate(limit.try_into().unwrap_or(usize::MAX));
        Ok(asks)
    }
}

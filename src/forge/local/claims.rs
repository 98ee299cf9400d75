//! One holder at a time: claims, leases, fences, and the return of what a dead process held.

use std::collections::BTreeSet;
use std::time::Duration;

use super::asks::check_is_live;
use super::brakes::braked;
use super::{Op, Server};
use crate::error::{Error, ErrorKind, Result};
use crate::forge::ops::{
    AskClaim, AskClaimNext, AskQueryClaimable, AskRelease, AskRenew, AskResume, Next, Release, Serve,
};
use crate::protocol::{
    Ask, AskStatus, Claim, Class, Event, Level, Policy, Repo, ReviewPolicy, Role, Slug, Ticket, Timestamp, age, limits,
};
use crate::store::{Access, AskRecord};
use crate::text;

const LONGEST_LEASE: Duration = Duration::from_secs(86_400);
/// How many Asks a claimer tries, as others may be about to claim the first.
const RIVALS: u64 = 16;
/// How many changes that have come back it looks past.
const KEPT_FOR_AUTHORS: u64 = 200;

impl Server {
    /// Returns to the queue whatever a lost worker held or a finished wait blocked. There is no daemon to do this,
    /// so every request that would notice does it first.
    pub(super) fn tend(&self) -> Result<()> {
        self.excuse_the_workers()?;
        if self.read(|op| Ok(op.lapsed()?.is_empty() && op.finished_waits()?.is_empty()))? {
            return Ok(());
        }
        self.write(|op| {
            op.lapsed()?.into_iter().try_for_each(|ask| op.or_set_aside(op.take_back(ask.clone()), ask))?;
            op.finished_waits()?.into_iter().try_for_each(|mut ask| {
                let reopened = op.reopen(&mut ask).and_then(|()| op.tx.update_ask(&ask));
                op.or_set_aside(reopened, ask)
            })
        })
    }
}

impl Serve<AskQueryClaimable> for Server {
    fn serve(&self, request: AskQueryClaimable) -> Result<Vec<Ask>> {
        self.tend()?;
        let asks =
            self.read(|op| op.claimable(&request.repos, &request.classes, request.limit as u64, |_| Ok(false)))?;
        Ok(asks.into_iter().map(|record| record.ask).collect())
    }
}

impl Serve<AskClaim> for Server {
    fn serve(&self, request: AskClaim) -> Result<Claim> {
        self.tend()?;
        self.once(|op| {
            let repo = op.repo(&request.repo)?;
            let ask = op.ask(&repo.slug, &request.id)?;
            if let Some(lane) = request.lane
                && op.lane(&repo.slug, &lane)?.id != ask.lane
            {
                return Err(Error::not_found(format!("Ask {} is in Lane {}, not in {lane}.", ask.id, ask.lane))
                    .hint("Leave out `--lane`: the id is enough."));
            }
            op.claim(repo, ask, request.lease_ms)
        })
    }
}

impl Serve<AskResume> for Server {
    fn serve(&self, request: AskResume) -> Result<Claim> {
        self.once(|op| {
            let (repo, mut ask) = op.held(&Ticket::by_hand(request.repo.clone(), request.id.clone()))?;
            ask.status = AskStatus::Open;
            op.claim(repo, ask, None)
        })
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

impl Serve<AskRenew> for Server {
    fn serve(&self, request: AskRenew) -> Result<()> {
        self.write(|op| {
            let (_, mut ask) = op.held(&request.ticket)?;
            ask.lease_until = ask.lease_until.map(|_| op.after(request.lease_ms));
            op.record_author_is_around(&ask)?;
            op.tx.renew_lease(&ask)
        })
    }
}

impl Serve<AskRelease> for Server {
    fn serve(&self, request: AskRelease) -> Result<Ask> {
        self.once(|op| {
            let (repo, mut ask) =
                if request.ticket.fence.is_some() { op.held(&request.ticket)? } else { op.claimed(&request.ticket)? };
            if request.why != Release::Freely {
                op.require(&repo, ask.kind.class().role_needed(), "say why an Ask is released")?;
            }
            match request.why {
                Release::Pause if ask.lease_until.is_none() => {
                    ask.status = AskStatus::Paused;
                    op.tx.update_ask(&ask)?;
                }
                Release::Freely | Release::Pause => op.let_go(&mut ask)?,
                Release::Failed(reason) if ask.attempts < limits::ATTEMPTS => {
                    end_claim(&mut ask, AskStatus::Open);
                    ask.reason = Some(reason);
                    op.tx.update_ask(&ask)?;
                }
                Release::Failed(reason) => {
                    let tries = text::count(ask.attempts as usize, "attempt");
                    op.give_up(&mut ask, format!("{tries} failed. {reason}"))?;
                }
                Release::Stuck(reason) => op.give_up(&mut ask, reason)?,
                Release::BranchRed { tip, reason } => op.wait_for_green(&repo, &mut ask, &tip, reason)?,
            }
            Ok(ask.ask)
        })
    }
}

pub(super) fn end_claim(ask: &mut AskRecord, status: AskStatus) {
    ask.status = status;
    (ask.holder, ask.claimed_at, ask.lease_until) = (None, None, None);
    (ask.process, ask.candidate, ask.wait, ask.due) = (None, None, None, None);
}

/// Takes back the attempt that a process's claim counted.
pub(super) fn refund(ask: &mut AskRecord) {
    ask.attempts = ask.attempts.saturating_sub(ask.lease_until.is_some().into());
}

impl Op<'_> {
    fn after(&self, millis: u64) -> Timestamp {
        self.later(Duration::from_millis(millis).min(LONGEST_LEASE))
    }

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

    pub(super) fn claim(&self, repo: Repo, mut ask: AskRecord, lease_ms: Option<u64>) -> Result<Claim> {
        self.require(&repo, ask.kind.class().role_needed(), &format!("claim a `{}` Ask", ask.kind))?;
        // A stuck Ask is in front of a person, who may well do it by hand.
        let is_free = ask.status == AskStatus::Open
            || (lease_ms.is_none() && (ask.status == AskStatus::Stuck || ask.wait.is_some()));
        if !is_free {
            return Err(self.not_free(&ask));
        }
        if ask.kind.class() == Class::Review {
            self.check_may_approve(&repo, &ask)?;
        }
        let brake = self.brake_on(&ask)?.map(|lane| braked(&lane));
        brake.or(self.stop_on_caller(&repo, ask.kind.class())).map_or(Ok(()), Err)?;
        let lane = if ask.kind.makes_a_change() || ask.kind.is_standing() || ask.kind.class() == Class::Onboard {
            self.lane_for_work(&repo, &mut ask)?
        } else {
            self.lane(&repo.slug, &ask.lane)?
        };
        if ask.status != AskStatus::Open {
            (ask.reason, ask.wait) = (None, None);
        }
        ask.status = AskStatus::Claimed;
        ask.holder = Some(self.caller.agent.clone());
        ask.fence += 1;
        ask.claimed_at = Some(self.now);
        ask.lease_until = lease_ms.map(|millis| self.after(millis));
        ask.process = lease_ms.and_then(|_| self.server.shared.wake.process()).filter(|_| !self.is_on_a_hub());
        ask.attempts += u32::from(lease_ms.is_some());
        self.tx.update_ask(&ask)?;
        Ok(Claim { ask: ask.ask, lane, repo })
    }

    pub(super) fn not_free(&self, ask: &Ask) -> Error {
        let (id, repo) = (&ask.id, ask.repo.name());
        match (&ask.holder, check_is_live(ask)) {
            (_, Err(ended)) => ended,
            (Some(holder), _) => {
                let since = age(ask.claimed_at.unwrap_or(self.now), self.now);
                Error::conflict(format!("Ask {id} is claimed by {holder}, who has held it for {since}."))
                    .hint(format!("Take another, or free it with `zz ask release {repo} {id}`."))
            }
            (None, _) => {
                let reason = text::headline(ask.reason.as_deref().unwrap_or_default(), 300);
                Error::conflict(format!("Ask {id} is {}. {reason}", ask.status))
                    .hint(format!("Run `zz ask show {repo} {id}` for more."))
            }
        }
    }

    /// The Ask, if the caller holds it under this very claim.
    pub(super) fn held(&self, ticket: &Ticket) -> Result<(Repo, AskRecord)> {
        let repo = self.repo(&ticket.repo)?;
        let ask = self.ask(&repo.slug, &ticket.id)?;
        if ticket.holds(&ask, &self.caller.agent) {
            // The Role may have been taken away since the claim.
            return self.require(&repo, ask.kind.class().role_needed(), "go on with this Ask").map(|()| (repo, ask));
        }
        let ending = text::headline(ask.answer.as_ref().map_or("", |answer| answer.reason()), 200);
        Err(match ticket.fence {
            Some(_) => Error::new(
                ErrorKind::LostClaim,
                format!("The claim on Ask {} has ended, so this result was refused. {ending}", ask.id).trim_end(),
            ),
            None if ask.status == AskStatus::Open => Error::conflict(format!("You do not hold Ask {}.", ask.id))
                .hint(format!("Claim it first: `zz ask claim {} {}`.", repo.slug.name(), ask.id)),
            None => self.not_free(&ask),
        })
    }

    /// A claimed Ask that the caller may free by hand: their own, or as a maintainer anyone's.
    fn claimed(&self, ticket: &Ticket) -> Result<(Repo, AskRecord)> {
        let repo = self.repo(&ticket.repo)?;
        let ask = self.ask(&repo.slug, &ticket.id)?;
        match &ask.holder {
            None => {
                return Err(Error::conflict(format!("Nobody holds Ask {}: it is {}.", ask.id, ask.status))
                    .hint("Run `zz ask list --status claimed` to see the claims."));
            }
            Some(holder) if *holder != self.caller.agent => {
                self.require(&repo, Role::Maintainer, "release another's claim")?
            }
            Some(_) => {}
        }
        Ok((repo, ask))
    }

    pub(super) fn let_go(&self, ask: &mut AskRecord) -> Result<()> {
        refund(ask);
        end_claim(ask, AskStatus::Open);
        self.tx.update_ask(ask)
    }

    pub(super) fn give_up(&self, ask: &mut AskRecord, reason: String) -> Result<()> {
        end_claim(ask, AskStatus::Stuck);
        ask.reason = Some(reason);
        self.tx.update_ask(ask)?;
        self.tell_dependants(ask)
    }

    /// Tending is done for everyone, so one Ask that makes no sense must not fail it.
    fn or_set_aside(&self, tended: Result<()>, mut ask: AskRecord) -> Result<()> {
        match tended {
            Err(error) if !matches!(error.kind, ErrorKind::Failed | ErrorKind::Unreachable) => {
                end_claim(&mut ask, AskStatus::Stuck);
                ask.reason = Some(error.message);
                self.tx.update_ask(&ask)
            }
            tended => tended,
        }
    }

    fn lapsed(&self) -> Result<Vec<AskRecord>> {
        let mut asks = self.tx.leases_at_risk(self.now)?;
        asks.retain(|ask| {
            ask.lease_until.is_some_and(|until| until < self.now)
                || ask.process.as_ref().is_some_and(|name| self.server.shared.wake.is_dead(name))
        });
        Ok(asks)
    }

    fn take_back(&self, mut ask: AskRecord) -> Result<()> {
        ask.lost_workers += 1;
        if let Some(holder) = &ask.holder {
            let note =
                Event::note(Level::Warning, format!("the worker on {} died or stalled, and lost its claim", ask.id));
            self.tx.append_event(&ask.repo, ask.work_lane.as_ref().unwrap_or(&ask.lane), holder, self.now, &note)?;
        }
        if ask.lost_workers < limits::LOST_WORKERS {
            return self.let_go(&mut ask);
        }
        self.give_up(&mut ask, format!("{} workers died or stalled while they held it.", limits::LOST_WORKERS))
    }
}

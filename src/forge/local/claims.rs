//! One holder at a time: claims, leases and fences.

use std::time::Duration;

use super::asks::check_is_live;
use super::brakes::braked;
use super::{Op, Server};
use crate::error::{Error, ErrorKind, Result};
use crate::forge::ops::{AskClaim, AskRelease, AskRenew, AskResume, Release, Serve};
use crate::protocol::{Ask, AskStatus, Claim, Class, Repo, Role, Ticket, Timestamp, age, limits};
use crate::store::AskRecord;
use crate::text;

const LONGEST_LEASE: Duration = Duration::from_secs(86_400);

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
}

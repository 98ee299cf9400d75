//! Answers, and what follows from them for a task: it goes on, goes back, or ends.

use serde_json::{Value, json};

use super::asks::check_is_live;
use super::claims::end_claim;
use super::{Op, Server};
use crate::error::{Error, Result};
use crate::forge::ops::{AskAnswer, Serve};
use crate::protocol::{
    Answer, Ask, AskKind, AskStatus, Class, Lane, LaneStatus, Outcome, Policy, Proposal, Repo, ReviewPolicy, Role,
    Task, Ticket, Verdict, limits, to_payload,
};
use crate::store::AskRecord;
use crate::text;

impl Serve<AskAnswer> for Server {
    fn serve(&self, request: AskAnswer) -> Result<Ask> {
        let AskAnswer { ticket, verdict, reason, follow_up } = request;
        if ticket.fence.is_none() {
            self.tend()?;
        }
        let reason = match reason.trim() {
            "" if verdict == Verdict::Deny => "No reason was given.",
            reason => reason,
        };
        if !reason.is_empty() {
            limits::check_text("reason", reason)?;
        }
        if verdict == Verdict::Grant {
            // First, so that a request which cannot be met stays open.
            self.write_requested_rung(&self.read(|op| op.answerable(&ticket, verdict))?.1)?;
        }
        let (ask, had_landed) = self.write(|op| {
            let (repo, mut ask) = op.answerable(&ticket, verdict)?;
            // A crash can leave a landing open although its commit is on the branch.
            if ask.kind.class() == Class::Land && ask.work_lane.is_some() && op.settle_if_landed(&repo, &mut ask)? {
                return Ok((ask.ask, true));
            }
            op.conclude(&mut ask, verdict, follow_up, reason)?;
            Ok((op.with_receipt(op.ask(&repo.slug, &ask.id)?.ask)?, false))
        })?;
        if had_landed {
            return Err(Error::conflict(format!("The change of Ask {} has already landed.", ask.id))
                .hint("Undo it with `zz roll`."));
        }
        Ok(ask)
    }
}

impl Op<'_> {
    fn answerable(&self, ticket: &Ticket, verdict: Verdict) -> Result<(Repo, AskRecord)> {
        let repo = self.repo(&ticket.repo)?;
        let ask = if ticket.fence.is_some() { self.held(ticket)?.1 } else { self.ask(&repo.slug, &ticket.id)? };
        let class = ask.kind.class();
        check_is_live(&ask)?;
        self.require(&repo, class.role_needed(), &format!("answer a `{}` Ask", ask.kind))?;
        self.stop_on_caller(&repo, class).map_or(Ok(()), Err)?;
        if !ticket.holds(&ask, &self.caller.agent) {
            if ask.from != self.caller.agent {
                self.require(&repo, Role::Maintainer, "answer an Ask that it has not claimed")?;
            }
            // A person may cancel work under a worker's hands. Two reviewers never answer one review.
            let may_cancel = verdict == Verdict::Deny && class != Class::Review && self.caller.is_person();
            if (ask.holder.is_some() && !may_cancel) || (ask.status == AskStatus::Blocked && verdict != Verdict::Deny) {
                return Err(self.not_free(&ask));
            }
        }
        match (class, verdict) {
            (_, Verdict::Deny) => {}
            (Class::Review, Verdict::Grant) => self.check_may_approve(&repo, &ask)?,
            (Class::Review, Verdict::Complete) => {
                return Err(Error::invalid("A review is granted or denied.").hint("Answer with `--grant` or `--deny`."));
            }
            (Class::Land, _) => {
                return Err(Error::invalid("Only the merge queue grants a landing, once verify has passed.")
                    .hint("Run `zz work --scope coordinator --until-idle`."));
            }
            // Otherwise an agent could free what waits for a change that never landed.
            (Class::Work | Class::Resolve, _) if self.caller.autonomous => {
                return Err(Error::forbidden("An agent completes a task by submitting its change.")
                    .hint("Run `zz repo submit`."));
            }
            _ => {}
        }
        Ok((repo, ask))
    }

    /// A Lane's scope is what the forge itself found in the diff, with both names of a file that has moved.
    pub(super) fn policy_on(&self, policy: &Policy, review: &Ask) -> Result<ReviewPolicy> {
        Ok(policy.for_paths(&self.work_lane(review)?.map(|lane| lane.scope).unwrap_or_default()))
    }

    pub(super) fn check_may_approve(&self, repo: &Repo, review: &Ask) -> Result<()> {
        self.policy_on(&Policy::of(&repo.settings)?, review)?.check(self.caller, &review.from)
    }

    pub(super) fn answer(&self, ask: &mut AskRecord, verdict: Verdict, payload: Value) -> Result<()> {
        end_claim(ask, verdict.status());
        ask.reason = None;
        if ask.work_lane.is_none() || ask.kind == AskKind::ChangesetReview {
            ask.outcome = Some(if verdict == Verdict::Deny { Outcome::Failed } else { Outcome::Done });
        }
        self.record(ask, Some(verdict), payload.clone())?;
        ask.answer =
            Some(Answer { verdict, by: self.caller.agent.clone(), autonomous: self.caller.autonomous, payload });
        self.tx.update_ask(ask)
    }

    /// Answers `ask`, and does all that follows from that.
    pub(super) fn conclude(&self, ask: &mut AskRecord, verdict: Verdict, follow_up: bool, reason: &str) -> Result<()> {
        let subtasks = ask.subtasks();
        self.answer(ask, verdict, json!({ "reason": reason }))?;
        self.nested(|| self.close_subtasks(ask, &subtasks))?;
        self.follow_answer(ask, verdict, follow_up, reason)
    }

    fn follow_answer(&self, ask: &Ask, verdict: Verdict, follow_up: bool, reason: &str) -> Result<()> {
        let Some(lane) = self.work_lane(ask)? else { return self.tell_dependants(ask) };
        match (ask.kind.class(), verdict) {
            (Class::Review, Verdict::Grant) => self.tell_dependants(ask),
            (Class::Review, _) if follow_up => {
                // A person who sends a change back has decided that it is worth more tries.
                let attempts = if self.caller.is_person() { 0 } else { self.attempts_so_far(ask)? };
                self.send_back(ask, AskKind::Work, &format!("The reviewer asked for changes: {reason}"), attempts)
                    .map(drop)
            }
            (_, Verdict::Deny) => self.end_task(ask, Lane { status: LaneStatus::Closed, ..lane }, Outcome::Failed),
            (Class::Onboard, _) => self.end_task(ask, Lane { status: LaneStatus::Merged, ..lane }, Outcome::Done),
            _ => self.end_task(ask, Lane { status: LaneStatus::Closed, ..lane }, Outcome::Done),
        }
    }

    pub(super) fn attempts_so_far(&self, step: &Ask) -> Result<u32> {
        Ok(self.steps(step)?.iter().rfind(|step| step.kind.makes_a_change()).map_or(0, |step| step.attempts))
    }

    fn drop_live_steps(&self, step: &Ask) -> Result<()> {
        for mut live in self.steps(step)?.into_iter().filter(|step| step.status.is_live()) {
            end_claim(&mut live, AskStatus::Dropped);
            live.reason = Some(format!("Not needed after the answer to {}.", step.id));
            self.tx.update_ask(&live)?;
        }
        Ok(())
    }

    /// Posts a follow-up to the proposal of `step`, which continues from the same shard with `attempts` used.
    pub(super) fn send_back(&self, step: &Ask, kind: AskKind, feedback: &str, attempts: u32) -> Result<Ask> {
        self.drop_live_steps(step)?;
        let proposal: Proposal = step.payload_as()?;
        let task = Task {
            feedback: Some(text::abridge(feedback, limits::TEXT_BYTES).into_owned()),
            message: Some(proposal.message),
            ..Task::new(proposal.description)
        };
        let fresh = self.new_ask(&self.repo(&step.repo)?, step.lane.clone(), kind, to_payload(&task));
        let ask = self.insert(Ask { priority: step.priority, attempts, work_lane: step.work_lane.clone(), ..fresh })?;
        let mut ask = AskRecord::from(ask);
        if attempts >= limits::ATTEMPTS {
            self.give_up(&mut ask, format!("The change came back after {attempts} attempts. {feedback}"))?;
        }
        Ok(ask.ask)
    }

    /// Ends the task that `step` belongs to, leaving its Lane as `lane`, and tells what waited for it.
    pub(super) fn end_task(&self, step: &Ask, lane: Lane, outcome: Outcome) -> Result<()> {
        self.drop_live_steps(step)?;
        for mut step in self.steps(step)?.into_iter().filter(|step| step.outcome.is_none()) {
            step.outcome = Some(outcome);
            self.tx.update_ask(&step)?;
        }
        self.tx.save_lane(&Lane { phase: None, ..lane })?;
        self.tell_dependants(step)
    }
}

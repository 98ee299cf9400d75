//! Asks that wait for others. A task counts as done when its change has landed, not when it is submitted.

use std::collections::HashMap;

use super::Op;
use crate::error::{Error, Result};
use crate::protocol::{Ask, AskId, AskKind, AskStatus, Outcome};
use crate::store::AskRecord;
use crate::text;

impl Op<'_> {
    /// What blocks `ask`, in words, if anything does.
    pub(super) fn waits_for(&self, ask: &Ask) -> Result<Option<String>> {
        let mut reasons = Vec::new();
        for id in &ask.depends_on {
            let needed = self.ask(&ask.repo, id)?;
            // A conversation's runs only take turns, so one that has failed holds up no other.
            let has_had_its_turn =
                needed.kind.is_standing() && matches!(needed.status, AskStatus::Stuck | AskStatus::Dropped);
            if needed.outcome == Some(Outcome::Done) || has_had_its_turn {
                continue;
            }
            let steps = self.steps(&needed)?;
            reasons.push(if needed.outcome == Some(Outcome::Failed) {
                let denial =
                    steps.iter().rfind(|step| step.status == AskStatus::Denied).and_then(|step| step.answer.as_ref());
                format!("{id}, which was denied ({})", text::headline(denial.map_or("", |answer| answer.reason()), 100))
            } else if steps.iter().any(|step| step.status == AskStatus::Stuck) {
                format!("{id}, which is stuck")
            } else if needed.kind == AskKind::ChangesetReview {
                format!("review {id}")
            } else {
                format!("{id} to {}", if needed.kind.makes_a_change() { "land" } else { "be answered" })
            });
        }
        Ok((!reasons.is_empty()).then(|| format!("Waits for {}.", reasons.join(", and for "))))
    }

    /// Puts `ask` back in the queue, or behind what it depends on.
    pub(super) fn reopen(&self, ask: &mut AskRecord) -> Result<()> {
        let was_blocked = ask.status == AskStatus::Blocked;
        let waits_for = self.waits_for(ask)?;
        ask.status = if waits_for.is_some() { AskStatus::Blocked } else { AskStatus::Open };
        ask.reason = waits_for.or(ask.reason.take().filter(|_| !was_blocked));
        ask.wait = None;
        Ok(())
    }

    /// Brings up to date every Ask that waits for a step of `ask`'s task.
    pub(super) fn tell_dependants(&self, ask: &Ask) -> Result<()> {
        for step in self.steps(ask)? {
            for mut dependant in self.tx.dependants_of(&step)? {
                if !dependant.subtasks().is_empty() {
                    self.nested(|| self.follow_subtasks(dependant))?;
                } else if dependant.status == AskStatus::Blocked && dependant.wait.is_none() && dependant.due.is_none()
                {
                    self.reopen(&mut dependant)?;
                    self.tx.update_ask(&dependant)?;
                }
            }
        }
        Ok(())
    }

    /// Refuses `ask`'s dependencies if they lead back to it, directly or through the later steps of a task.
    pub(super) fn check_for_cycle(&self, ask: &Ask) -> Result<()> {
        let mut reached_from: HashMap<AskId, AskId> = HashMap::new();
        let mut pending: Vec<_> = ask.depends_on.iter().map(|id| (id.clone(), ask.id.clone())).collect();
        while let Some((id, from)) = pending.pop() {
            if id == ask.id {
                let way_back = std::iter::successors(Some(&from), |step| reached_from.get(step));
                let mut cycle: Vec<&str> = [&*id].into_iter().chain(way_back.map(|id| &**id)).collect();
                cycle.reverse();
                return Err(Error::conflict(format!("That would make a cycle: {}", cycle.join(" waits for ")))
                    .hint("Remove one of those links first, with `zz ask set <id> --no-after`."));
            }
            let needed = self.ask(&ask.repo, &id)?;
            if needed.outcome.is_some() || reached_from.contains_key(&id) {
                continue;
            }
            let live_steps =
                self.steps(&needed)?.into_iter().filter(|step| step.status.is_live() && !needed.status.is_live());
            let next = needed.depends_on.iter().cloned().chain(live_steps.map(|step| step.ask.id));
            pending.extend(next.map(|next| (next, id.clone())));
            reached_from.insert(id, from);
        }
        Ok(())
    }
}

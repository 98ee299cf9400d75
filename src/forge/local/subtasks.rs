//! A task that is split. Its Ask stays live, behind its sub-tasks, and ends when they have.

use serde_json::json;

use super::claims::end_claim;
use super::{Op, Server};
use crate::error::{Error, ErrorKind, Result};
use crate::forge::ops::{AskSplit, Serve};
use crate::protocol::{
    Ask, AskId, AskKind, AskStatus, Class, Lane, LaneStatus, Outcome, SubTask, Task, Verdict, limits, to_payload,
};
use crate::store::AskRecord;
use crate::text;

/// What each sub-task's author is told of the rest.
fn background_for(whole: &Task, tasks: &[SubTask]) -> String {
    let parts: String = tasks.iter().map(|task| format!("\n- {}", text::headline(&task.description, 200))).collect();
    let whole = text::abridge(&whole.description, 6000);
    format!("It is one part of this task, and others do the rest:\n{whole}\n\nThe parts:{parts}")
}

impl Serve<AskSplit> for Server {
    fn serve(&self, request: AskSplit) -> Result<Vec<Ask>> {
        SubTask::check_all(&request.tasks)?;
        self.once(|op| {
            let (repo, mut ask) = op.held(&request.ticket)?;
            let (whole, lane) =
                (ask.payload_as::<Task>()?, op.work_lane(&ask)?.filter(|lane| lane.task.as_ref() == Some(&ask.id)));
            let lane = lane.filter(|_| ask.kind == AskKind::Work && whole.may_be_split()).ok_or_else(|| {
                Error::invalid(format!("Ask {} cannot be split.", ask.id))
                    .hint(format!("Only a new task can, {} levels deep.", limits::SPLIT_DEPTH))
            })?;
            let background = background_for(&whole, &request.tasks);
            let mut posted: Vec<Ask> = Vec::new();
            for SubTask { description, after } in request.tasks {
                let task =
                    Task { background: Some(background.clone()), depth: whole.depth + 1, ..Task::new(description) };
                let depends_on = posted
                    .iter()
                    .enumerate()
                    .filter(|(at, _)| after.contains(at))
                    .map(|(_, ask)| ask.id.clone())
                    .collect();
                let fresh = op.new_ask(&repo, lane.id.clone(), AskKind::Work, to_payload(&task));
                posted.push(op.insert(Ask { priority: ask.priority, depends_on, ..fresh })?);
            }
            ask.depends_on = posted.iter().map(|ask| ask.id.clone()).collect();
            let reason = format!("split into {}", text::count(posted.len(), "sub-task"));
            let answer = json!({ "reason": reason, "subtasks": ask.depends_on });
            op.answer(&mut ask, Verdict::Complete, answer)?;
            op.tx.index_dependencies(&ask)?;
            op.follow_subtasks(ask).map(|()| posted)
        })
    }
}

impl Op<'_> {
    /// Brings a task that was split up to date with its sub-tasks. One that is retried opens it again.
    pub(super) fn follow_subtasks(&self, mut ask: AskRecord) -> Result<()> {
        let outcomes =
            ask.subtasks().iter().map(|id| Ok(self.ask(&ask.repo, id)?.outcome)).collect::<Result<Vec<_>>>()?;
        let done = outcomes.iter().filter(|outcome| **outcome == Some(Outcome::Done)).count();
        let (status, lane_status, outcome) = match (outcomes.contains(&None), done == outcomes.len()) {
            (true, _) => (AskStatus::Blocked, LaneStatus::Active, None),
            (_, true) => (AskStatus::Completed, LaneStatus::Merged, Some(Outcome::Done)),
            _ => (AskStatus::Denied, LaneStatus::Closed, Some(Outcome::Failed)),
        };
        let progress = format!("{done} of {} landed.", text::count(outcomes.len(), "sub-task"));
        let rest = self.waits_for(&ask)?.map(|it| {
            if outcome.is_some() {
                it.replacen("Waits for", "It ended without", 1).replace(", and for", ", and")
            } else {
                it
            }
        });
        end_claim(&mut ask, status);
        (ask.reason, ask.outcome) =
            (Some(format!("{progress} {}", rest.unwrap_or_default()).trim_end().to_owned()), outcome);
        let reason = json!(ask.reason);
        ask.answer
            .iter_mut()
            .filter(|answer| answer.payload.is_object())
            .for_each(|answer| (answer.payload["landed"], answer.payload["reason"]) = (json!(done), reason.clone()));
        self.tx.update_ask(&ask)?;
        let lane = self.work_lane(&ask)?.filter(|lane| lane.status != LaneStatus::Vetoed);
        lane.into_iter().try_for_each(|lane| self.tx.save_lane(&Lane { status: lane_status, phase: None, ..lane }))?;
        self.tell_dependants(&ask)
    }

    /// If `task` was split, opens it again, with those of its sub-tasks that are closed or stuck.
    pub(super) fn retry_subtasks(&self, task: &AskRecord) -> Result<Option<Ask>> {
        let mut subtasks = task.depends_on.iter().map(|id| self.ask(&task.repo, id)).collect::<Result<Vec<_>>>()?;
        subtasks.retain(|ask| Some(&ask.lane) == task.work_lane.as_ref() && ask.payload.get("depth").is_some());
        let Some(mut answer) =
            task.answer.clone().filter(|_| !subtasks.is_empty() && task.outcome != Some(Outcome::Done))
        else {
            return Ok(None);
        };
        (answer.verdict, answer.payload["subtasks"]) =
            (Verdict::Complete, subtasks.iter().map(|ask| json!(ask.id)).collect());
        self.follow_subtasks(AskRecord { ask: Ask { answer: Some(answer), ..task.ask.clone() }, ..task.clone() })?;
        for subtask in &subtasks {
            // Most have nothing to retry.
            self.nested(|| self.retry(subtask))
                .map(drop)
                .or_else(|error| if error.kind == ErrorKind::Conflict { Ok(()) } else { Err(error) })?;
        }
        Ok(Some(self.ask(&task.repo, &task.id)?.ask))
    }

    pub(super) fn prioritise_subtasks(&self, task: &Ask, priority: i64) -> Result<()> {
        for id in task.subtasks() {
            for mut step in
                self.steps(&self.ask(&task.repo, &id)?.ask)?.into_iter().filter(|step| step.status.is_live())
            {
                step.priority = priority;
                self.tx.update_ask(&step)?;
                self.nested(|| self.prioritise_subtasks(&step, priority))?;
            }
        }
        Ok(())
    }

    /// Closes those of `subtasks` that have not ended.
    pub(super) fn close_subtasks(&self, parent: &Ask, subtasks: &[AskId]) -> Result<()> {
        let (repo, reason) = (self.repo(&parent.repo)?, format!("Its parent, {}, was closed.", parent.id));
        for id in subtasks {
            let steps = self.steps(&self.ask(&repo.slug, id)?.ask)?;
            let Some(mut step) = steps.into_iter().rfind(|step| step.status.is_live()) else { continue };
            if step.kind.class() != Class::Land || !self.settle_if_landed(&repo, &mut step)? {
                self.conclude(&mut step, Verdict::Deny, false, &reason)?;
            }
        }
        Ok(())
    }
}

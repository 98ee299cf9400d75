//! Posting, reading, changing and retrying Asks.

use serde_json::Value;

use super::{Op, Server};
use crate::config::digest;
use crate::error::{Error, Result};
use crate::forge::ops::{AskGet, AskList, AskPost, AskPostMany, AskRetry, AskSet, Serve};
use crate::protocol::{
    Ask, AskId, AskKind, AskStatus, Entry, EntryType, Lane, LaneId, LaneStatus, Outcome, Repo, Role, Verdict, limits,
    short_id,
};
use crate::store::AskRecord;
use itertools::concat;

const POSTED: &str = "posted";

impl Serve<AskPost> for Server {
    fn serve(&self, request: AskPost) -> Result<Ask> {
        self.once(|op| op.post(&op.repo(&request.repo)?, request))
    }
}

impl Serve<AskPostMany> for Server {
    fn serve(&self, request: AskPostMany) -> Result<Vec<Ask>> {
        if request.asks.len() > limits::TASKS_PER_POST {
            let error = Error::invalid(format!("That is more than {} tasks at once.", limits::TASKS_PER_POST));
            return Err(error.hint("Post them in several parts."));
        }
        self.once(|op| {
            let mut posted = Vec::with_capacity(request.asks.len());
            let mut last: Option<Repo> = None;
            for ask in request.asks {
                let repo = last.take().filter(|repo| repo.slug == ask.repo).map_or_else(|| op.repo(&ask.repo), Ok)?;
                posted.push(op.post(last.insert(repo), ask)?);
            }
            Ok(posted)
        })
    }
}

impl Serve<AskGet> for Server {
    fn serve(&self, request: AskGet) -> Result<Ask> {
        self.tend()?;
        self.read(|op| Ok(op.ask(&op.repo(&request.repo)?.slug, &request.id)?.ask))
    }
}

impl Serve<AskList> for Server {
    fn serve(&self, filter: AskList) -> Result<Vec<Ask>> {
        self.tend()?;
        self.read(|op| {
            let of = |repo: Repo| op.tx.asks(&AskList { repo: Some(repo.slug), ..filter.clone() });
            let asks = concat(op.repo_or_all(filter.repo.as_ref())?.into_iter().map(of).collect::<Result<Vec<_>>>()?);
            let asks = asks.into_iter().map(|record| record.ask).collect();
            Ok(if filter.repo.is_some() { asks } else { filter.in_order(asks) })
        })
    }
}

impl Serve<AskSet> for Server {
    fn serve(&self, request: AskSet) -> Result<Ask> {
        self.tend()?;
        self.once(|op| {
            let repo = op.repo(&request.repo)?;
            let mut ask = op.ask(&repo.slug, &request.id)?;
            op.require_to_change(&repo, &ask)?;
            check_is_live(&ask)?;
            ask.priority = request.priority.unwrap_or(ask.priority);
            request.priority.into_iter().try_for_each(|priority| op.prioritise_subtasks(&ask, priority))?;
            if let Some(after) = request.after {
                if ask.kind == AskKind::SubmitChangeset
                    || ask.answer.is_some()
                    || !matches!(ask.status, AskStatus::Open | AskStatus::Blocked)
                {
                    return Err(Error::conflict(format!("It is too late to change what Ask {} waits for.", ask.id))
                        .hint(
                            "Only an open or blocked Ask can be reordered, and a landing always waits for its review.",
                        ));
                }
                ask.depends_on = op.resolve_ids(&repo, &after)?;
                op.check_for_cycle(&ask)?;
                op.tx.index_dependencies(&ask)?;
                op.reopen(&mut ask)?;
            }
            op.tx.update_ask(&ask)?;
            Ok(ask.ask)
        })
    }
}

impl Serve<AskRetry> for Server {
    fn serve(&self, request: AskRetry) -> Result<Ask> {
        self.tend()?;
        self.once(|op| {
            let repo = op.repo(&request.repo)?;
            let named = op.ask(&repo.slug, &request.id)?;
            op.require_to_change(&repo, op.steps(&named)?.first().unwrap_or(&named))?;
            // Bounds that an agent could lift by itself would bound nothing.
            if op.caller.autonomous {
                return Err(Error::forbidden("An agent may not retry an Ask.").hint("Run `zz ask retry` yourself."));
            }
            op.retry(&named)
        })
    }
}

pub(super) fn check_is_live(ask: &Ask) -> Result<()> {
    if ask.status.is_live() {
        return Ok(());
    }
    Err(Error::conflict(format!("Ask {} is already {}.", ask.id, ask.status)).hint(format!(
        "Run `zz ask show {} {}` to see how it ended.",
        ask.repo.name(),
        ask.id
    )))
}

impl Op<'_> {
    fn post(&self, repo: &Repo, request: AskPost) -> Result<Ask> {
        self.require(repo, Role::Contributor, "post")?;
        request.kind.check(&request.payload)?;
        let key =
            request.key.map(|key| digest(format!("{}\0{}\0{key}", repo.file_stem(), self.caller.agent).as_bytes()));
        if let Some(first) = key.as_ref().map(|key| self.tx.mark::<AskId>(POSTED, key)).transpose()?.flatten() {
            return Ok(self.ask(&repo.slug, &first)?.ask);
        }
        let lane = request.lane.map(|lane| self.lane(&repo.slug, &lane)).transpose()?;
        if let Some(lane) = lane.clone().filter(|lane| lane.status == LaneStatus::Proposed) {
            self.tx.save_lane(&Lane { status: LaneStatus::Active, ..lane })?;
        }
        let lane = lane.map_or_else(LaneId::root, |lane| lane.id);
        let ask = self.new_ask(repo, lane, request.kind, request.payload);
        let ask = self.insert(Ask {
            priority: request.priority,
            depends_on: self.resolve_ids(repo, &request.after)?,
            ..ask
        })?;
        key.iter().try_for_each(|key| self.tx.set_mark(POSTED, key, &ask.id)).map(|()| ask)
    }

    fn require_to_change(&self, repo: &Repo, ask: &Ask) -> Result<()> {
        if ask.from.person() == &*self.caller.agent || ask.from == self.caller.agent {
            self.require(repo, Role::Contributor, "change an Ask")
        } else {
            self.require(repo, Role::Maintainer, "change another's Ask")
        }
    }

    fn resolve_ids(&self, repo: &Repo, typed: &[AskId]) -> Result<Vec<AskId>> {
        let mut ids = typed.iter().map(|id| Ok(self.ask(&repo.slug, id)?.ask.id)).collect::<Result<Vec<_>>>()?;
        ids.sort();
        ids.dedup();
        Ok(ids)
    }

    pub(super) fn new_ask(&self, repo: &Repo, lane: LaneId, kind: AskKind, payload: Value) -> Ask {
        Ask {
            id: short_id().into(),
            repo: repo.slug.clone(),
            lane,
            kind,
            status: AskStatus::Open,
            from: self.caller.agent.clone(),
            holder: None,
            priority: 0,
            depends_on: Vec::new(),
            attempts: 0,
            payload,
            reason: None,
            answer: None,
            outcome: None,
            work_lane: None,
            created_at: self.now,
            claimed_at: None,
            lease_until: None,
            fence: 0,
        }
    }

    pub(super) fn insert(&self, mut ask: Ask) -> Result<Ask> {
        while self.tx.ask_exists(&ask.id)? {
            ask.id = short_id().into();
        }
        if let Some(reason) = self.waits_for(&ask)? {
            (ask.status, ask.reason) = (AskStatus::Blocked, Some(reason));
        }
        self.tx.insert_ask(&ask)?;
        self.record(&ask, None, ask.payload.clone())?;
        Ok(ask)
    }

    /// Adds `ask` to its Lane's history, or with a `verdict`, its answer.
    pub(super) fn record(&self, ask: &Ask, verdict: Option<Verdict>, payload: Value) -> Result<()> {
        self.tx.append_entry(&Entry {
            seq: 0,
            at: self.now,
            repo: ask.repo.clone(),
            lane: ask.lane.clone(),
            entry_type: if verdict.is_some() { EntryType::Answer } else { EntryType::Ask },
            ask: ask.id.clone(),
            kind: ask.kind.clone(),
            actor: self.caller.agent.clone(),
            autonomous: self.caller.autonomous,
            verdict,
            payload,
        })
    }

    /// People know a task by its first id, so any step's id stands for the step that the task is at.
    pub(super) fn retry(&self, named: &AskRecord) -> Result<Ask> {
        let lane = self.lane(&named.repo, named.work_lane.as_ref().unwrap_or(&named.lane))?;
        if lane.status == LaneStatus::Vetoed {
            return Err(Error::conflict(format!("{} was vetoed for good.", lane.title())).hint("Post a new task."));
        }
        if let Some(carried_on) = self.retry_subtasks(named)? {
            return Ok(carried_on);
        }
        let steps = self.steps(named)?;
        let is_closed = steps.first().is_some_and(|task| task.outcome == Some(Outcome::Failed));
        let held_up = steps.iter().find(|step| step.status == AskStatus::Stuck || step.wait.is_some());
        if held_up.is_none() && !is_closed {
            let step = steps.iter().find(|step| step.status.is_live()).unwrap_or(named);
            let why = step.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_else(|| ".".into());
            return Err(Error::conflict(format!("There is nothing to retry. Ask {} is {}{why}", step.id, step.status))
                .hint("Retry is for a task that is stuck, closed or waiting for the branch. `zz ask set` changes what one waits for."));
        }
        if let Some(mut lane) = self.work_lane(named)? {
            (lane.status, lane.token_limit) = (LaneStatus::Active, lane.tokens + limits::TOKENS_PER_TASK);
            self.tx.save_lane(&lane)?;
        }
        for mut step in steps.iter().filter(|step| is_closed && step.kind != AskKind::ChangesetReview).cloned() {
            step.outcome = None;
            self.tx.update_ask(&step)?;
        }
        let denied = steps.iter().rfind(|step| step.status == AskStatus::Denied).unwrap_or(named);
        let carried_on = if held_up.is_none() && denied.work_lane.is_some() && !denied.kind.makes_a_change() {
            let reason = denied.answer.as_ref().map(|answer| answer.reason()).unwrap_or_default();
            self.send_back(denied, AskKind::Work, &format!("Changes were requested: {reason}"), 0)?
        } else {
            let mut ask = held_up.unwrap_or(denied).clone();
            (ask.attempts, ask.lost_workers, ask.answer, ask.outcome, ask.reason) = (0, 0, None, None, None);
            self.reopen(&mut ask)?;
            self.tx.update_ask(&ask)?;
            ask.ask
        };
        self.tell_dependants(named)?;
        Ok(carried_on)
    }
}

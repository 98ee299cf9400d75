//! A task: a Lane with its Asks, or an Ask that has no Lane of its own yet.

use std::cmp::Reverse;

use serde_json::Value;

use crate::protocol::{Ask, AskId, AskKind, AskStatus, Lane, LaneStatus, Outcome, Phase, lane_name};
use crate::text;

/// Where a task stands. What needs a person sorts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Stuck,
    /// For the user's checkout, or a red branch.
    Waiting,
    /// Whether or not someone is looking at it.
    Review,
    Busy,
    Approved,
    Queued,
    After,
    Done,
    Closed,
}

pub struct Task {
    /// The Ask that began it.
    pub id: AskId,
    pub name: String,
    pub lane: Option<Box<Lane>>,
    pub steps: Vec<Ask>,
    /// The task in whose Lane it was posted.
    pub parent: Option<usize>,
    /// Counts the changes to its Lane, and so to its transcript.
    pub revision: u64,
    /// What a filter looks in, in lower case.
    pub haystack: String,
    pub(super) rank: (State, Reverse<i64>, i64, usize),
    /// The step and the state at which it last needed a person.
    called: Option<(AskId, State)>,
}

impl Task {
    pub(super) fn new(id: AskId) -> Self {
        let (name, lane, steps, parent, haystack, called) = Default::default();
        Self { id, name, lane, steps, parent, revision: 0, haystack, rank: (State::Queued, Reverse(0), 0, 0), called }
    }

    pub(super) fn set_lane(&mut self, lane: Lane) {
        self.name = text::headline(&lane.name, 60);
        self.revision += 1;
        self.lane = Some(Box::new(Lane { objective: String::new(), scope: Vec::new(), ..lane }));
    }

    pub(super) fn set_step(&mut self, ask: Ask) {
        self.revision += 1;
        match self.steps.iter_mut().find(|step| step.id == ask.id) {
            Some(step) => *step = ask,
            None => {
                self.steps.reserve_exact(1);
                self.steps.push(ask);
            }
        }
        self.steps.sort_by_key(|step| step.created_at);
    }

    /// Works out where it stands. `is_free` if no other Ask blocks it. Returns whether it has come to need a person.
    pub(super) fn settle(&mut self, is_free: bool, position: usize) -> bool {
        let (Some(first), Some(step)) = (self.first(), self.step()) else { return false };
        let state = match (step.status, &step.kind) {
            (AskStatus::Stuck, _) => State::Stuck,
            (AskStatus::Blocked, _) if step.answer.is_some() => State::Busy,
            (AskStatus::Blocked, _) if is_free => State::Waiting,
            (AskStatus::Blocked, _) => State::After,
            (AskStatus::Open | AskStatus::Claimed, AskKind::ChangesetReview) => State::Review,
            (AskStatus::Open, AskKind::SubmitChangeset) => State::Approved,
            (AskStatus::Open, _) => State::Queued,
            (AskStatus::Claimed | AskStatus::Paused, _) => State::Busy,
            _ if step.outcome == Some(Outcome::Done) => State::Done,
            _ => State::Closed,
        };
        let (began, is_over) = (first.created_at.as_millisecond(), state >= State::Done);
        let rank = if is_over {
            (state, Reverse(0), -began, position)
        } else {
            (state, Reverse(first.priority), began, position)
        };
        let call = (state <= State::Review).then(|| (step.id.clone(), state));
        let about = text::headline(first.description(), 200);
        if self.lane.is_none() {
            self.name = if about.is_empty() { first.kind.to_string() } else { lane_name(&about) };
        }
        self.rank = rank;
        self.haystack = format!("{} {} {} {about}", self.id, self.name, self.word()).to_lowercase();
        // Its proposals are most of its size, and no view shows them now.
        self.steps.iter_mut().filter(|step| is_over && step.id != self.id).for_each(|step| {
            (step.payload, step.answer) = (Value::Null, None);
        });
        std::mem::replace(&mut self.called, call.clone()) != call && call.is_some()
    }

    pub fn state(&self) -> State {
        self.rank.0
    }

    pub fn first(&self) -> Option<&Ask> {
        self.steps.iter().find(|step| step.id == self.id)
    }

    /// The Ask that it is at. That is not a landing which waits for its review.
    pub fn step(&self) -> Option<&Ask> {
        let live = self.steps.iter().filter(|step| step.status.is_live());
        live.min_by_key(|step| step.status == AskStatus::Blocked).or(self.first())
    }

    /// A word or two for where it stands.
    pub fn word(&self) -> String {
        let is_ordered = |status: &LaneStatus| {
            status.is_braked() || matches!(status, LaneStatus::Vetoed | LaneStatus::Dropped | LaneStatus::Reverted)
        };
        if let Some(status) = self.lane.as_ref().map(|lane| lane.status).filter(is_ordered) {
            return status.to_string();
        }
        match self
            .step()
            .filter(|step| step.status == AskStatus::Blocked)
            .and_then(|step| Some((step, step.answer.as_ref()?)))
        {
            Some((step, split)) => format!("{}/{} landed", split.payload["landed"], step.subtasks().len()),
            None => self.plain_word().to_owned(),
        }
    }

    fn plain_word(&self) -> &'static str {
        let (Some(step), lane) = (self.step(), self.lane.as_ref()) else { return "" };
        match self.state() {
            State::Stuck => "stuck",
            State::Waiting => "waiting",
            _ if step.status == AskStatus::Paused => "paused",
            State::Review if step.holder.is_some() => "in review",
            State::Review => "review",
            State::Busy if step.lease_until.is_none() => "by hand",
            State::Busy => match (&step.kind, lane.and_then(|lane| lane.phase)) {
                (AskKind::SubmitChangeset, _) => "landing",
                (_, Some(phase @ (Phase::Preparing | Phase::Verifying))) => phase.into(),
                (AskKind::ResolveConflict, _) => "resolving",
                _ => "working",
            },
            State::Approved => "approved",
            State::Queued if step.kind == AskKind::ResolveConflict => "conflict",
            State::Queued => "queued",
            State::After => "blocked",
            State::Done if lane.is_some_and(|lane| lane.landed.is_some()) || !step.subtasks().is_empty() => "merged",
            State::Done => "done",
            State::Closed => "closed",
        }
    }
}

//! The app's copy of the queue, kept current from the forge's feed, and the tasks that it makes up.

use std::collections::HashMap;

use crate::forge::ops::Changes;
use crate::protocol::{Ask, AskId, AskKind, AskStatus, Entry, Lane, LaneId, Outcome, Phase, Repo, Slug, lane_name};

/// Where a task stands. What needs a person sorts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Stuck,
    /// For the user's checkout, or a red branch.
    Waiting,
    NeedsReview,
    Busy,
    Approved,
    Queued,
    After,
    Done,
    Closed,
}

/// One row of the board: a Lane with its Asks, or an Ask that has no Lane of its own.
#[derive(Debug, Clone)]
pub struct TaskRow {
    /// The Ask that began it.
    pub id: AskId,
    /// The Ask that it is at.
    pub step: AskId,
    pub asks: usize,
    pub state: State,
}

#[derive(Default)]
pub struct Board {
    pub is_loaded: bool,
    pub repos: Vec<Repo>,
    pub entries: Vec<Entry>,
    pub rows: Vec<TaskRow>,
    /// In the order first seen, which breaks ties between Asks posted together.
    asks: Vec<Ask>,
    positions: HashMap<AskId, usize>,
    lanes: HashMap<Slug, HashMap<LaneId, Lane>>,
}

impl Board {
    pub fn apply(&mut self, changes: Changes) {
        self.is_loaded = true;
        self.repos = changes.repos;
        self.entries.extend(changes.entries);
        for lane in changes.lanes {
            self.lanes.entry(lane.repo.clone()).or_default().insert(lane.id.clone(), lane);
        }
        if changes.asks.is_empty() {
            return;
        }
        for ask in changes.asks {
            match self.positions.get(&ask.id) {
                Some(&position) => self.asks[position] = ask,
                None => {
                    self.positions.insert(ask.id.clone(), self.asks.len());
                    self.asks.push(ask);
                }
            }
        }
        self.rows = self.derive_rows();
    }

    fn derive_rows(&self) -> Vec<TaskRow> {
        let mut steps: HashMap<&AskId, Vec<&Ask>> = HashMap::new();
        for ask in &self.asks {
            steps
                .entry(self.lane_of(ask).and_then(|lane| lane.task.as_ref()).unwrap_or(&ask.id))
                .or_default()
                .push(ask);
        }
        let row = |first: &Ask| {
            let steps = steps.get(&first.id)?;
            // A landing that waits for its review is not where the task is.
            let live =
                steps.iter().filter(|step| step.status.is_live()).min_by_key(|step| step.status == AskStatus::Blocked);
            let step = live.copied().unwrap_or(first);
            let row =
                TaskRow { id: first.id.clone(), step: step.id.clone(), asks: steps.len(), state: self.state_of(step) };
            let age_order =
                if live.is_some() { first.created_at.as_millisecond() } else { -first.created_at.as_millisecond() };
            Some(((row.state, std::cmp::Reverse(first.priority), age_order), row))
        };
        let mut rows: Vec<_> = self.asks.iter().filter_map(row).collect();
        rows.sort_by_key(|(order, _)| *order);
        rows.into_iter().map(|(_, row)| row).collect()
    }

    fn state_of(&self, step: &Ask) -> State {
        let is_done = |id: &AskId| self.ask(id).is_some_and(|ask| ask.outcome == Some(Outcome::Done));
        match (step.status, &step.kind) {
            (AskStatus::Stuck, _) => State::Stuck,
            (AskStatus::Blocked, _) if step.depends_on.iter().all(is_done) => State::Waiting,
            (AskStatus::Blocked, _) => State::After,
            (AskStatus::Open, AskKind::ChangesetReview) => State::NeedsReview,
            (AskStatus::Open, AskKind::SubmitChangeset) => State::Approved,
            (AskStatus::Open, _) => State::Queued,
            (AskStatus::Claimed | AskStatus::Paused, _) => State::Busy,
            _ if step.outcome == Some(Outcome::Done) => State::Done,
            _ => State::Closed,
        }
    }

    pub fn ask(&self, id: &AskId) -> Option<&Ask> {
        self.asks.get(*self.positions.get(id)?)
    }

    pub fn lane(&self, repo: &Slug, id: &LaneId) -> Option<&Lane> {
        self.lanes.get(repo)?.get(id)
    }

    pub fn lane_of(&self, ask: &Ask) -> Option<&Lane> {
        self.lane(&ask.repo, ask.work_lane.as_ref()?)
    }

    pub fn repo(&self, slug: &Slug) -> Option<&Repo> {
        self.repos.iter().find(|repo| repo.slug == *slug)
    }

    /// The name that the task's Lane has, or will have.
    pub fn name_of(&self, ask: &Ask) -> String {
        match self.lane_of(ask) {
            Some(lane) => lane.name.clone(),
            None if ask.description().is_empty() => ask.kind.to_string(),
            None => lane_name(ask.description()),
        }
    }

    /// A word or two for where `row` stands.
    pub fn word_for(&self, row: &TaskRow) -> String {
        let Some(step) = self.ask(&row.step) else { return String::new() };
        let lane = self.lane_of(step);
        match row.state {
            State::Stuck => "stuck",
            State::Waiting => "waiting",
            State::NeedsReview => "review",
            State::Busy if step.lease_until.is_none() => "by hand",
            State::Busy => match (&step.kind, lane.and_then(|lane| lane.phase)) {
                (AskKind::ChangesetReview, _) => "in review",
                (AskKind::SubmitChangeset, _) => "landing",
                (_, Some(phase @ (Phase::Preparing | Phase::Verifying))) => phase.into(),
                (AskKind::ResolveConflict, _) => "resolving",
                _ => "working",
            },
            State::Approved => "approved",
            State::Queued if step.kind == AskKind::ResolveConflict => "conflict",
            State::Queued => "queued",
            State::After => "blocked",
            State::Done if lane.is_some_and(|lane| lane.landed.is_some()) => "merged",
            State::Done => "done",
            State::Closed => "closed",
        }
        .to_owned()
    }

    pub fn count(&self, state: State) -> usize {
        self.in_state(state).len()
    }

    pub fn in_state(&self, state: State) -> &[TaskRow] {
        &self.rows
            [self.rows.partition_point(|row| row.state < state)..self.rows.partition_point(|row| row.state <= state)]
    }
}

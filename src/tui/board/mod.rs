//! The app's copy of the queue, kept current from the forge's feed at a cost in proportion to each change.

mod feed;
mod task;

use std::collections::{BTreeMap, HashMap};

pub use feed::{Feed, FeedLine};
pub use task::{State, Task};

use crate::forge::ops::Changes;
use crate::protocol::{Ask, AskId, Lane, LaneId, Outcome, Repo, Slug};

#[derive(Default)]
pub struct Board {
    pub is_loaded: bool,
    pub repos: Vec<Repo>,
    pub feed: Feed,
    /// In the order first seen. Their positions never change.
    pub tasks: Vec<Task>,
    /// Positions in `tasks`, with what needs a person first.
    pub order: Vec<usize>,
    /// Counts the changes to `order`, and to the tasks' Asks.
    pub revision: u64,
    /// The Lanes that are no task's, and are held or stopped.
    braked: BTreeMap<(Slug, LaneId), Lane>,
    task_of_ask: HashMap<AskId, usize>,
    task_of_lane: HashMap<(Slug, LaneId), usize>,
}

impl Board {
    /// Starts again, with revisions that carry on.
    pub fn clear(&mut self) {
        *self = Self { revision: self.revision + 1, ..Self::default() };
    }

    /// Returns whether a task has come to need a person.
    pub fn apply(&mut self, changes: Changes) -> bool {
        self.repos = changes.repos;
        self.tasks.reserve(changes.lanes.len());
        self.task_of_ask.reserve(changes.asks.len());
        self.task_of_lane.reserve(changes.lanes.len());
        let mut lanes = Vec::with_capacity(changes.lanes.len());
        for lane in changes.lanes {
            let Some(task) = &lane.task else {
                self.braked.insert((lane.repo.clone(), lane.id.clone()), lane);
                self.braked.retain(|_, lane| lane.status.is_braked());
                continue;
            };
            let at = self.position_for(task);
            self.task_of_lane.insert((lane.repo.clone(), lane.id.clone()), at);
            lanes.push((at, lane));
        }
        let mut touched: Vec<_> = changes.asks.into_iter().map(|ask| self.take_in(ask)).collect();
        for (at, lane) in lanes {
            touched.extend(self.tasks[at].lane.as_ref().is_some_and(|it| it.status != lane.status).then_some(at));
            self.tasks[at].set_lane(lane);
        }
        self.revision += u64::from(!touched.is_empty());
        touched.sort_unstable();
        touched.dedup();
        let mut calls = false;
        for &at in &touched {
            calls |= self.settle(at);
        }
        if !touched.is_empty() {
            // Nearly sorted already, which the sort is quick at.
            self.order.sort_by_key(|&at| self.tasks[at].rank);
        }
        for entry in changes.entries {
            let lane = self.task_in(&entry.repo, &entry.lane).map(|at| self.tasks[at].name.as_str());
            let lane = lane.unwrap_or(&entry.lane).to_owned();
            self.feed.push(entry, &lane);
        }
        std::mem::replace(&mut self.is_loaded, true) && calls
    }

    fn position_for(&mut self, task: &AskId) -> usize {
        *self.task_of_ask.entry(task.clone()).or_insert_with(|| {
            self.tasks.push(Task::new(task.clone()));
            self.tasks.len() - 1
        })
    }

    fn take_in(&mut self, ask: Ask) -> usize {
        let of_lane = ask.work_lane.as_ref().and_then(|lane| self.task_in(&ask.repo, lane));
        let at = of_lane.unwrap_or_else(|| self.position_for(&ask.id));
        self.task_of_ask.insert(ask.id.clone(), at);
        if self.tasks[at].steps.is_empty() {
            self.order.push(at);
        }
        self.tasks[at].set_step(ask);
        at
    }

    fn settle(&mut self, at: usize) -> bool {
        let task = &self.tasks[at];
        let Some(first) = task.first() else { return false };
        let is_done = |id: &AskId| self.ask(id).is_some_and(|ask| ask.outcome == Some(Outcome::Done));
        let is_free = task.step().is_some_and(|step| step.depends_on.iter().all(is_done));
        self.tasks[at].parent = self.task_in(&first.repo, &first.lane).filter(|parent| *parent != at);
        self.tasks[at].settle(is_free, at)
    }

    pub fn is_braked(&self, repo: &Slug) -> bool {
        self.braked.contains_key(&(repo.clone(), LaneId::root()))
    }

    /// A sentence for each hold or stop that no task's row shows.
    pub fn brakes(&self) -> Vec<String> {
        let lanes = self.braked.values().map(|lane| format!("{} is {}.", lane.title(), lane.status));
        let agents = self.repos.iter().flat_map(|repo| {
            repo.settings.stopped.iter().map(|agent| format!("{agent} is stopped in {}.", repo.slug.name()))
        });
        lanes.chain(agents).collect()
    }

    pub fn task_in(&self, repo: &Slug, lane: &LaneId) -> Option<usize> {
        self.task_of_lane.get(&(repo.clone(), lane.clone())).copied()
    }

    pub fn task_of(&self, ask: &AskId) -> Option<usize> {
        self.task_of_ask.get(ask).copied()
    }

    pub fn ask(&self, id: &AskId) -> Option<&Ask> {
        self.tasks[self.task_of(id)?].steps.iter().find(|step| step.id == *id)
    }

    pub fn repo(&self, slug: &Slug) -> Option<&Repo> {
        self.repos.iter().find(|repo| repo.slug == *slug)
    }

    /// Positions in `tasks`.
    pub fn in_state(&self, state: State) -> &[usize] {
        let end =
            |is_before: &dyn Fn(State) -> bool| self.order.partition_point(|&at| is_before(self.tasks[at].state()));
        &self.order[end(&|other| other < state)..end(&|other| other <= state)]
    }
}

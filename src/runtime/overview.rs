//! What a person sees of a project: its events, its agents with their drafts, and their runs.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::routing::{Duty, LIVE};
use super::state::Revision;
use super::{Agent, Draft, Place, Problem, Severity, State, Status, powers};
use crate::config::Profile;
use crate::error::Result;
use crate::forge::Dispatch;
use crate::protocol::{Ask, AskId, AskKind, AskStatus, Class, LaneId, ProjectEvent, Recorded, Timestamp};
use crate::store::{Source, Tx};

const TRANSCRIPT_EVENTS: u64 = 1000;
const RECENT_RUNS: u64 = 50;

/// A run, or a delivery.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Run {
    pub id: AskId,
    pub agent: String,
    pub egress: bool,
    pub status: AskStatus,
    pub attempts: u32,
    /// Its last words, or why it failed.
    pub result: String,
    #[serde(skip)]
    pub description: String,
    #[serde(skip)]
    pub at: Timestamp,
    /// Where its transcript is, once it has begun.
    #[serde(skip)]
    pub lane: Option<LaneId>,
}

impl Run {
    fn of(ask: Ask) -> Result<Self> {
        let Duty { agent, description, .. } = Duty::of(&ask)?;
        let result = ask.answer.as_ref().map(|answer| answer.reason().to_owned()).or(ask.reason).unwrap_or_default();
        let (egress, at, lane) = (ask.kind == AskKind::StandingDelivery, ask.created_at, ask.work_lane);
        Ok(Self {
            id: ask.id,
            agent,
            egress,
            status: ask.status,
            attempts: ask.attempts,
            result,
            description,
            at,
            lane,
        })
    }

    /// Its status, in the words of `zz status`.
    pub fn state(&self) -> &'static str {
        match self.status {
            AskStatus::Blocked | AskStatus::Open if self.attempts > 0 => "retrying",
            AskStatus::Blocked | AskStatus::Open => "waiting",
            AskStatus::Claimed => "active",
            status => status.into(),
        }
    }

    /// Newest first, but what needs a person or is under way before the rest.
    fn latest(tx: &Tx<'_>, slug: &str, limit: u64) -> Result<Vec<Self>> {
        let mut asks = Vec::new();
        for status in LIVE.into_iter().chain([AskStatus::Completed]) {
            asks.extend(tx.latest_in_lane(Class::Run, status, slug, limit)?);
        }
        let is_routine = |ask: &Ask| !matches!(ask.status, AskStatus::Claimed | AskStatus::Stuck);
        asks.sort_by_key(|ask| (is_routine(ask), std::cmp::Reverse(ask.created_at)));
        asks.into_iter().take(limit as usize).map(|record| Self::of(record.ask)).collect()
    }
}

#[derive(Debug, Serialize)]
pub struct Listed {
    #[serde(flatten)]
    pub event: ProjectEvent,
    pub runs: Vec<Run>,
}

impl State {
    pub fn with_runs(&self, events: Vec<ProjectEvent>) -> Result<Vec<Listed>> {
        self.dispatch.read(|ledger| {
            let runs =
                |event: &ProjectEvent| event.asks.iter().map(|id| Run::of(ledger.ask(id)?.ask)).collect::<Result<_>>();
            events.into_iter().map(|event| Ok(Listed { runs: runs(&event)?, event })).collect()
        })
    }

    pub fn transcript(&self, lane: &LaneId) -> Result<Vec<Recorded>> {
        self.dispatch.read(|ledger| ledger.tx.events_after(&Dispatch::repo(), lane, 0, TRANSCRIPT_EVENTS))
    }

    /// The latest `limit`, oldest first.
    pub fn events(&self, event_type: Option<&str>, limit: u64) -> Result<Vec<Listed>> {
        let events = self.dispatch.read(|ledger| ledger.tx.project_events(event_type, limit))?;
        self.with_runs(events.into_iter().rev().collect())
    }
}

/// How a draft differs from the active revision.
#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Change {
    New,
    Edited,
    Removed,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Row {
    pub slug: String,
    pub name: String,
    pub description: String,
    pub is_active: bool,
    pub change: Option<Change>,
    pub next: Option<Timestamp>,
    pub last: Option<Run>,
    /// As it runs, or else as its draft would.
    pub powers: Vec<(&'static str, String)>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Overview {
    pub status: Status,
    pub rows: Vec<Row>,
    /// Of the agent that was asked about.
    pub runs: Vec<Run>,
    pub draft_revision: String,
    /// By path.
    pub changes: BTreeMap<String, Change>,
    pub problems: Vec<Problem>,
    /// What each agent would newly be able to do after a reload.
    pub new_powers: Vec<(String, Vec<(&'static str, String)>)>,
}

fn changes(active: &[Source], draft: &[Source]) -> BTreeMap<String, Change> {
    let mut old = HashMap::<_, _>::from_iter(active.iter().map(|source| (&source.path, &source.address)));
    let mut changes = BTreeMap::new();
    for source in draft {
        let change =
            old.remove(&source.path).map_or(Some(Change::New), |it| (*it != source.address).then_some(Change::Edited));
        changes.extend(change.map(|change| (source.path.clone(), change)));
    }
    changes.extend(old.into_keys().map(|path| (path.clone(), Change::Removed)));
    changes
}

impl Overview {
    pub fn errors(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|problem| problem.severity == Severity::Error)
    }

    /// `chosen` is an agent's slug, or else the first is meant.
    pub fn of(place: &Place, state: Option<&State>, chosen: Option<&str>) -> Result<Self> {
        let status = state.map_or_else(|| Status::of(place), State::status)?;
        let state = state.filter(|_| status.active_project.is_some());
        let stored = |active: &Revision<'_>| Ok((active.sources()?, active.agents()?, active.profiles()?));
        let (sources, active, profiles) = state.map(|state| state.with_active(stored)).transpose()?.unwrap_or_default();
        let draft = Draft::read(place).or_else(|error| state.map(|_| Draft::default()).ok_or(error))?;
        let (changes, now) = (changes(&sources, &draft.sources), Timestamp::now());
        let row = |agent: &Agent, profiles: &[Profile], is_active: bool| Row {
            slug: agent.slug.clone(),
            name: agent.name.clone(),
            description: agent.description.clone(),
            is_active,
            change: changes.get(&agent.path).copied(),
            next: agent.schedules.iter().filter(|_| is_active).filter_map(|it| it.next_after(now)).min(),
            last: None,
            powers: powers(agent, profiles, place),
        };
        let mut rows =
            BTreeMap::from_iter(active.iter().map(|agent| (agent.slug.clone(), row(agent, &profiles, true))));
        let mut new_powers = Vec::new();
        for agent in &draft.agents {
            let drafted = row(agent, &draft.profiles, false);
            if agent.enabled && rows.get(&agent.slug).is_none_or(|row| row.powers != drafted.powers) {
                new_powers.push((agent.slug.clone(), drafted.powers.clone()));
            }
            rows.entry(agent.slug.clone()).or_insert(drafted);
        }
        let mut runs = Vec::new();
        let chosen =
            chosen.filter(|it| rows.contains_key(*it)).or(rows.keys().next().map(String::as_str)).map(str::to_owned);
        let read_runs = |active: &Revision<'_>| {
            runs = Run::latest(active.tx, chosen.as_deref().unwrap_or_default(), RECENT_RUNS)?;
            rows.values_mut().try_for_each(|row| Run::latest(active.tx, &row.slug, 1).map(|mut it| row.last = it.pop()))
        };
        state.map(|state| state.with_active(read_runs)).transpose()?;
        let (rows, draft_revision) = (rows.into_values().collect(), draft.revision());
        Ok(Self { status, rows, runs, draft_revision, changes, problems: draft.problems, new_powers })
    }
}

//! How a runtime and its queue stand.

use serde::Serialize;

use super::state::{Record, Revision, scope};
use super::{Member, Place, State};
use crate::error::Result;
use crate::protocol::{Ask, AskId, AskStatus, Class, Timestamp};
use crate::store::Tx;
use crate::text;

const SHOWN_RETRIES: u64 = 20;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Health {
    Running,
    Stopping,
    #[default]
    Stopped,
    /// Its process has gone without a word.
    Stale,
    /// It runs, but something keeps it from its work.
    Degraded,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Status {
    schema: &'static str,
    version: u32,
    pub status: Health,
    pub pid: Option<u32>,
    pub instance_id: Option<String>,
    pub project_root: String,
    pub state_dir: String,
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active_project: Option<ActiveProject>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dispatch: Option<Work>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ActiveProject {
    pub revision_id: String,
    pub agents: Vec<Member>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Work {
    pub runs: Counts,
    pub egress: Counts,
    /// The latest of each agent, and of each thing that it sends.
    pub stuck: Vec<Setback>,
    pub retrying: Vec<Setback>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Counts {
    pub active: u64,
    pub waiting: u64,
    pub stuck: u64,
    pub completed: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Setback {
    pub id: AskId,
    pub agent: String,
    pub description: String,
    pub attempts: u32,
    pub reason: String,
    /// How many like it there are.
    pub count: u64,
}

impl Setback {
    fn new(ask: &Ask, count: u64) -> Self {
        let (agent, description) = (ask.payload["agent"].as_str().unwrap_or_default().into(), ask.description().into());
        let reason = ask.reason.clone().unwrap_or_default();
        Self { id: ask.id.clone(), agent, description, attempts: ask.attempts, reason, count }
    }
}

impl std::fmt::Display for Counts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { active, waiting, stuck, completed } = self;
        write!(f, "{active} active, {waiting} waiting, {stuck} stuck, {completed} completed")
    }
}

impl Work {
    fn read(tx: &Tx<'_>, is_alive: bool) -> Result<Self> {
        let mut stuck = Vec::new();
        let mut counts = |class: Class| -> Result<Counts> {
            let total = |lanes: &[(String, u64)]| lanes.iter().map(|(_, count)| count).sum::<u64>();
            let count = |status| tx.count_standing(class, status).map(|lanes| total(&lanes));
            let (claimed, lanes) = (count(AskStatus::Claimed)?, tx.count_standing(class, AskStatus::Stuck)?);
            for (lane, count) in &lanes {
                stuck.extend(
                    tx.latest_in_lane(class, AskStatus::Stuck, lane, 1)?.iter().map(|it| Setback::new(it, *count)),
                );
            }
            // What a dead runtime held goes back when the next one starts.
            let active = if is_alive { claimed } else { 0 };
            let waiting = count(AskStatus::Open)? + count(AskStatus::Blocked)? + claimed - active;
            let completed = tx.mark(scope::TALLIES, class.into())?.unwrap_or_default();
            Ok(Counts { active, waiting, stuck: total(&lanes), completed })
        };
        let (runs, egress) = (counts(Class::Run)?, counts(Class::Delivery)?);
        let retrying = tx.asks_due_by(Timestamp::MAX, SHOWN_RETRIES)?.iter().map(|ask| Setback::new(ask, 1)).collect();
        Ok(Self { runs, egress, stuck, retrying })
    }
}

impl Status {
    pub fn of(place: &Place) -> Result<Self> {
        State::open(place)?.map_or_else(|| Ok(Self::stopped(place)), |state| state.status())
    }

    fn stopped(place: &Place) -> Self {
        let (project_root, state_dir) = (place.root.display().to_string(), place.state.display().to_string());
        Self { schema: "zeta.status", version: 2, project_root, state_dir, ..Self::default() }
    }
}

impl State {
    pub fn status(&self) -> Result<Status> {
        self.dispatch.read(|ledger| {
            let (tx, mut status) = (ledger.tx, Status::stopped(&self.place));
            let record = Record::read(tx)?;
            let is_alive = record.as_ref().is_some_and(|record| !self.dispatch.is_dead(&record.instance_id));
            if let Some(revision_id) = Revision::active_id(tx)? {
                let agents = tx.mark(scope::PROJECT, "roster")?.unwrap_or_default();
                status.active_project = Some(ActiveProject { revision_id, agents });
                status.dispatch = Some(Work::read(tx, is_alive)?);
            }
            let stuck = status.dispatch.iter().flat_map(|work| &work.stuck).map(|it| it.agent.clone());
            let stuck = Vec::from_iter(std::collections::BTreeSet::from_iter(stuck));
            status.detail = (!stuck.is_empty()).then(|| format!("Work of {} is stuck.", text::some_of(&stuck)));
            let Some(Record { pid, instance_id, troubles, stop_by, .. }) = record else { return Ok(status) };
            let (health, detail) = match stop_by {
                _ if !is_alive => {
                    (Health::Stale, Some(format!("Process {pid} ended without stopping. The queue is kept.")))
                }
                Some(_) => (Health::Stopping, Some("The runs that are under way are finishing.".to_owned())),
                None if !troubles.is_empty() => (Health::Degraded, Some(troubles.join("\n"))),
                None if self.place.distress().exists() => (
                    Health::Degraded,
                    Some("It cannot write to its state. Check the disk, and see its log.".to_owned()),
                ),
                None => (Health::Running, status.detail.take()),
            };
            Ok(Status { status: health, pid: Some(pid), instance_id: Some(instance_id), detail, ..status })
        })
    }
}

//! The jobs that are under way, and which may start.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::job::{Job, Outage};
use crate::error::{Context, Result};
use crate::forge::Ledger;
use crate::protocol::{Ask, AskId, Claim, Class, LaneId, Timestamp};
use crate::runtime::routing::{Duty, NAMED_LOCK};
use crate::work::{FIRST_PAUSE, Holding, LONGEST_PAUSE};

/// Egress has room of its own, so that a slow receiver delays no agent.
const DELIVERIES: usize = 8;

struct Running {
    class: Class,
    lane: LaneId,
    locks: Vec<String>,
}

pub struct Crew {
    shared: Arc<Shared>,
    jobs: usize,
    tasks: JoinSet<(AskId, Option<Outage>)>,
    running: HashMap<AskId, Running>,
    /// For runs and for deliveries, the Lane that had the last turn.
    last: [String; 2],
    /// The Lanes that met an outage: until when each rests, and for how long it would next.
    paused: HashMap<LaneId, (Timestamp, Duration)>,
    pub cancel: CancellationToken,
}

fn locks_of(ask: &Ask) -> &[Value] {
    ask.payload["locks"].as_array().map_or(&[], Vec::as_slice)
}

impl Crew {
    pub fn new(shared: Arc<Shared>, jobs: usize) -> Self {
        let (tasks, running, last, paused, cancel) = Default::default();
        Self { shared, jobs, tasks, running, last, paused, cancel }
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    /// Claims all that there is room for. Nothing starts until that has been committed.
    pub fn claim(&mut self, ledger: &Ledger<'_>) -> Result<Vec<(Claim, Duty)>> {
        let mut claimed: Vec<(Claim, Duty)> = Vec::new();
        for ((class, room), last) in
            [(Class::Run, self.jobs), (Class::Delivery, DELIVERIES)].into_iter().zip(&mut self.last)
        {
            for _ in self.running.values().filter(|job| job.class == class).count()..room {
                let held =
                    self.running.values().flat_map(|job| &job.locks).chain(claimed.iter().flat_map(|it| &it.1.locks));
                let is_free = |ask: &Ask| {
                    let wanted = locks_of(ask);
                    !self.running.contains_key(&ask.id)
                        && self.paused.get(&ask.lane).is_none_or(|(until, _)| *until <= ledger.now)
                        && !held.clone().any(|lock| wanted.iter().any(|it| it == lock))
                };
                let mut free = ledger.heads(class, last).filter(|ask| ask.as_ref().map_or(true, |ask| is_free(ask)));
                let Some(mut chosen) = free.next().transpose()? else { break };
                let (turn, wanted) = (chosen.lane.to_string(), locks_of(&chosen).to_vec());
                // Whose turn it is when a lock comes free is chance, so that goes to whoever has waited longest.
                let is_shared = |lock: &Value| lock.as_str().is_some_and(|it| it.starts_with(NAMED_LOCK));
                for rival in wanted.iter().any(is_shared).then_some(free).into_iter().flatten() {
                    let rival = rival?;
                    if rival.created_at < chosen.created_at && locks_of(&rival).iter().any(|it| wanted.contains(it)) {
                        chosen = rival;
                    }
                }
                let claim = ledger.claim(chosen, self.shared.at.lease)?;
                *last = turn;
                match Duty::of(&claim.ask) {
                    Ok(duty) => claimed.push((claim, duty)),
                    Err(error) => ledger.give_up(ledger.held(&claim.ticket())?, error.message)?,
                }
            }
        }
        Ok(claimed)
    }

    /// Each job has a thread of its own, as a worker's has.
    pub fn start(&mut self, claim: Claim, duty: Duty) {
        let Ask { id, kind, lane, .. } = claim.ask.clone();
        self.running.insert(id.clone(), Running { class: kind.class(), lane, locks: duty.locks.clone() });
        let (holding, runtime) = (Holding::new(self.shared.state.client(), &claim), tokio::runtime::Handle::current());
        let job = Job { shared: self.shared.clone(), claim, duty, cancel: self.cancel.child_token(), holding };
        self.tasks.spawn_blocking(move || (id, runtime.block_on(job.run())));
    }

    /// Waits for a job to end, and for ever if there is none.
    pub async fn one_ended(&mut self) -> Result<()> {
        let Some(ended) = self.tasks.join_next().await else { return std::future::pending().await };
        let (id, outage) = ended.context("finish a run")?;
        let Some(Running { lane, .. }) = self.running.remove(&id) else { return Ok(()) };
        let (now, earlier) = (Timestamp::now(), self.paused.remove(&lane));
        self.shared.set_trouble(&format!("lane {lane}"), outage.as_ref().map(|(error, _)| error.with_hint()));
        if let Some((_, asked)) = outage {
            let pause = earlier.map_or(FIRST_PAUSE, |(_, next)| next);
            // Runs that began together meet one outage together.
            let rest = earlier.filter(|(until, _)| *until > now);
            let wait = asked.unwrap_or_default().clamp(pause, Duration::from_secs(86_400));
            self.paused.insert(lane, rest.unwrap_or((now + wait, (pause * 2).min(LONGEST_PAUSE))));
        }
        Ok(())
    }

    /// Forgets the outages of Lanes that have nothing to do, or of all. Returns when the next pause ends.
    pub fn review_pauses(&mut self, ledger: &Ledger<'_>, forgets_all: bool) -> Result<Option<Timestamp>> {
        for lane in Vec::from_iter(self.paused.keys().cloned()) {
            let open = |class| ledger.tx.latest_in_lane(class, crate::protocol::AskStatus::Open, &lane, 1);
            let has_work = self.running.values().any(|job| job.lane == lane)
                || !(open(Class::Run)?.is_empty() && open(Class::Delivery)?.is_empty());
            if forgets_all || !has_work {
                self.paused.remove(&lane);
                self.shared.set_trouble(&format!("lane {lane}"), None);
            }
        }
        Ok(self.paused.values().map(|(until, _)| *until).filter(|until| *until > ledger.now).min())
    }
}

//! Schedules as a source of events.

use std::collections::HashMap;

use jiff::ZonedDateTime;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Inlet;
use crate::error::Result;
use crate::forge::Ledger;
use crate::protocol::{AskId, AskStatus, Timestamp};
use crate::runtime::routing::{missed_type, scheduled_type};
use crate::runtime::schedule::{Due, Schedule};
use crate::runtime::state::scope;
use crate::runtime::{Agent, Publication};

#[derive(Serialize, Deserialize)]
struct Mark {
    /// Every time up to this has fired, or been recorded as missed.
    until: Timestamp,
    run: Option<AskId>,
}

fn name_of(agent: &Agent, schedule: &Schedule) -> String {
    format!("{} {} {}", agent.slug, schedule.timezone, schedule.cron)
}

/// Nothing from before a schedule's activation is caught up.
pub fn begin(ledger: &Ledger<'_>, agents: &[&Agent]) -> Result<()> {
    let known = HashMap::<_, Mark>::from_iter(ledger.tx.marks(scope::SCHEDULES)?);
    ledger.tx.remove_marks(scope::SCHEDULES)?;
    let new = Mark { until: ledger.now, run: None };
    let mut names = agents.iter().flat_map(|agent| agent.schedules.iter().map(|schedule| name_of(agent, schedule)));
    names.try_for_each(|name| ledger.tx.set_mark(scope::SCHEDULES, &name, known.get(&name).unwrap_or(&new)))
}

pub fn payload(time: &ZonedDateTime) -> Value {
    json!({ "date": time.date().to_string(), "timestamp": time.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string() })
}

struct Alarm {
    name: String,
    slug: String,
    schedule: Schedule,
    next: Option<Timestamp>,
}

#[derive(Default)]
pub struct Clock(Vec<Alarm>);

impl Clock {
    pub fn new(agents: &[Agent]) -> Self {
        let alarm = |agent: &Agent, schedule: &Schedule| Alarm {
            name: name_of(agent, schedule),
            slug: agent.slug.clone(),
            schedule: schedule.clone(),
            next: Some(Timestamp::MIN),
        };
        Self(agents.iter().flat_map(|agent| agent.schedules.iter().map(|schedule| alarm(agent, schedule))).collect())
    }

    /// Fires what is due, and returns when the next will be.
    pub fn tick(&mut self, inlet: &Inlet<'_>) -> Result<Option<Timestamp>> {
        let now = inlet.router.ledger.now;
        for alarm in self.0.iter_mut().filter(|alarm| alarm.next.is_some_and(|next| next <= now)) {
            alarm.ring(inlet)?;
            alarm.next = alarm.schedule.next_after(now);
        }
        Ok(self.0.iter().filter_map(|alarm| alarm.next).min())
    }
}

impl Alarm {
    fn ring(&self, inlet: &Inlet<'_>) -> Result<()> {
        let (ledger, schedule) = (inlet.router.ledger, &self.schedule);
        let Some(mut mark) = ledger.tx.mark::<Mark>(scope::SCHEDULES, &self.name)? else { return Ok(()) };
        let due = schedule.due(mark.until, ledger.now);
        if due == Due::default() && mark.until <= ledger.now {
            return Ok(());
        }
        // The keys keep a time from firing twice, for two schedules that share it or a clock that was set back.
        let event = |event_type: String, time: Timestamp, payload| Publication {
            key: Some(time.to_string()),
            ..Publication::new(&event_type, "schedule", payload)
        };
        if let Some((first, last, count)) = due.missed {
            let payload = json!({ "count": count, "first": schedule.written(first), "last": schedule.written(last) });
            inlet.publish(event(missed_type(&self.slug), last, payload))?;
        }
        let fired = due
            .fires
            .map(|time| inlet.publish(event(scheduled_type(&self.slug), time, payload(&schedule.local(time)))));
        for id in fired.transpose()?.flatten().into_iter().flat_map(|event| event.asks) {
            if *ledger.ask(&id)?.lane != *self.slug {
                continue;
            }
            // An agent that is slower than its schedule, or has no model for a week, has one run waiting and no more.
            let earlier = mark.run.replace(id).map(|id| ledger.ask(&id)).transpose()?;
            let has_not_begun =
                earlier.filter(|it| it.attempts == 0 && matches!(it.status, AskStatus::Open | AskStatus::Blocked));
            has_not_begun.map(|ask| ledger.drop_ask(ask, "A later firing took its place.")).transpose()?;
        }
        ledger.tx.set_mark(scope::SCHEDULES, &self.name, &Mark { until: ledger.now, ..mark })
    }
}

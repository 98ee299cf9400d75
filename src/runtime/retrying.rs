//! What a person does about runs and deliveries that are stuck.

use super::State;
use super::routing::{Duty, Errand, Router, new_id};
use super::state::scope;
use crate::error::{Error, Result};
use crate::forge::Ledger;
use crate::protocol::{AskId, AskStatus, Cause, Class};
use crate::store::AskRecord;

/// `target` is a run's id, an event's or an agent's slug.
fn chosen(ledger: &Ledger<'_>, statuses: &[AskStatus], target: Option<&str>) -> Result<Vec<(AskRecord, Duty)>> {
    let (mut found, target) = (Vec::new(), target.map(|it| it.trim().to_lowercase()));
    for (class, status) in
        [Class::Run, Class::Delivery].into_iter().flat_map(|it| statuses.iter().map(move |s| (it, *s)))
    {
        for ask in ledger.tx.standing_asks(class, status)? {
            let duty = Duty::of(&ask)?;
            let is_meant = target.as_ref().is_none_or(|it| [&*ask.id, &duty.cause.event, &duty.agent].contains(&&**it));
            found.extend(is_meant.then_some((ask, duty)));
        }
    }
    if found.is_empty() {
        let what = if statuses.len() == 1 { "is stuck" } else { "is stuck or waiting" };
        let whose = target.map(|target| format!(" of `{target}`")).unwrap_or_default();
        return Err(Error::not_found(format!("Nothing{whose} {what}.")).hint("See `zz status` and `zz event list`."));
    }
    Ok(found)
}

impl Router<'_> {
    /// Nothing, for a run whose agent has gone.
    fn again(&self, mut duty: Duty) -> Result<Option<AskId>> {
        let (tx, agent) = (self.ledger.tx, self.active.agent(&duty.agent)?);
        let Some(mut event) = tx.project_event(&duty.cause.event)? else { return Ok(None) };
        let id = match (&mut duty.errand, agent) {
            (Errand::Run { .. }, None) => return Ok(None),
            (Errand::Run { .. }, Some(agent)) => {
                tx.remove_mark(scope::STREAKS, &agent.slug)?;
                self.post_run(&agent, &event, Cause { chain: new_id(), depth: 1, ..duty.cause }, None)?
            }
            (Errand::Webhook { url, .. }, Some(agent)) => {
                let bound =
                    agent.outputs().filter(|it| it.event == event.event_type).filter_map(|it| it.option.as_ref());
                let bound = Vec::from_iter(bound.map(ToString::to_string));
                if let Some(mended) = bound.first().filter(|_| !bound.contains(url)) {
                    (*url, duty.locks, duty.revision) = (mended.clone(), vec![mended.clone()], self.active.id.clone());
                }
                duty.post(self.ledger, None)?.id
            }
            _ => duty.post(self.ledger, None)?.id,
        };
        event.asks.push(id.clone());
        tx.set_asks_of_event(&event.id, &event.asks).map(|()| Some(id))
    }
}

impl State {
    /// Queues again what is stuck, under the active revision and with fresh limits. Returns the new ids.
    pub fn retry(&self, target: Option<&str>) -> Result<Vec<AskId>> {
        self.dispatch.write(|ledger| {
            let (router, mut ids) = (Router::new(ledger, &self.place)?, Vec::new());
            for (ask, duty) in chosen(ledger, &[AskStatus::Stuck], target)? {
                let Some(id) = router.again(duty)? else { continue };
                ledger.drop_ask(ask, &format!("It was retried as {id}."))?;
                ids.push(id);
            }
            let gone = || Error::conflict("Its agent is not in the active revision.").hint("Run `zz event drop`.");
            if ids.is_empty() { Err(gone()) } else { Ok(ids) }
        })
    }

    /// Gives up on what is stuck or waiting. Its events stay.
    pub fn drop_work(&self, target: &str) -> Result<Vec<AskId>> {
        self.dispatch.write(|ledger| {
            let asks = chosen(ledger, &[AskStatus::Blocked, AskStatus::Open, AskStatus::Stuck], Some(target))?;
            let drop =
                |(ask, _): (AskRecord, _)| ledger.drop_ask(ask.clone(), "A person dropped it.").map(|()| ask.ask.id);
            asks.into_iter().map(drop).collect()
        })
    }
}

//! Holding, stopping and resuming. What applies to a Lane applies to those that were opened from it.

use serde_json::json;

use super::steering::{Helm, Target};
use super::{Op, Server};
use crate::error::{Error, Result};
use crate::forge::ops::{AskCheck, Bar, Serve};
use crate::protocol::{Ask, Class, EntryType, Lane, LaneId, LaneStatus, Repo, Slug};
use crate::store::AskRecord;

/// How many open Asks of a class are announced again when a brake comes off. Workers that wake take the rest.
const ANNOUNCED: u64 = 1000;

impl Serve<AskCheck> for Server {
    fn serve(&self, AskCheck { ticket, model }: AskCheck) -> Result<Option<Bar>> {
        self.read(|op| {
            let (repo, ask) = op.held(&ticket)?;
            let of_lane = op.brake_on(&ask)?.filter(|lane| lane.status == LaneStatus::Stopped).map(|it| braked(&it));
            match of_lane.or(op.stop_on_caller(&repo, ask.kind.class())) {
                Some(error) => Ok(Some(Bar::ForNow(error.with_hint()))),
                None => Ok(model.map(|model| op.overspent(&repo, &ask, &model)).transpose()?.flatten()),
            }
        })
    }
}

pub(super) fn braked(lane: &Lane) -> Error {
    Error::conflict(format!("{} is {}.", lane.title(), lane.status)).hint(format!(
        "`zz resume {} {}` lets it go on.",
        lane.repo.name(),
        lane.name
    ))
}

impl Op<'_> {
    /// The Lane that keeps `ask` back. One that is stopped comes before one that is held.
    pub(super) fn brake_on(&self, ask: &Ask) -> Result<Option<Lane>> {
        self.brake_over(&ask.repo, ask.work_lane.as_ref().unwrap_or(&ask.lane))
    }

    fn brake_over(&self, repo: &Slug, lane: &LaneId) -> Result<Option<Lane>> {
        let mut lanes = self.tx.braked_lanes(repo)?;
        if !lanes.is_empty() {
            let above = self.tx.lanes_above(repo, lane)?;
            lanes.retain(|lane| lane.id.is_root() || above.contains(&lane.id));
        }
        Ok(lanes.into_iter().max_by_key(|lane| lane.status == LaneStatus::Stopped))
    }

    /// A loop has its person's name, and the person is not stopped with it. Nor is the landing of approved changes.
    pub(super) fn stop_on_caller(&self, repo: &Repo, class: Class) -> Option<Error> {
        let (agent, name) = (&self.caller.agent, repo.slug.name());
        (class != Class::Land && !self.caller.is_person() && repo.settings.stopped.contains(agent)).then(|| {
            Error::conflict(format!("{agent} is stopped in {name}."))
                .hint(format!("`zz resume {name} '{agent}'` lets it go on."))
        })
    }
}

fn halting(ask: &AskRecord) -> Option<String> {
    Some(format!("{} is halted in {} {}. Its files are kept.", ask.holder.as_ref()?, ask.kind, ask.id))
}

impl Helm<'_> {
    /// Returns the claims of processes that it covers, but for landings, which are ended here.
    fn brake(&self, lane: &mut Lane, status: LaneStatus) -> Result<Vec<AskRecord>> {
        if lane.status == status || lane.status == LaneStatus::Stopped {
            return Err(Error::conflict(format!("{} is {} already.", lane.title(), lane.status)).hint("See `zz ps`."));
        }
        if lane.status.is_over() {
            return Err(Error::conflict(format!("{} is {}, so nothing in it is to come.", lane.title(), lane.status))
                .hint("`zz roll` reverts what has landed."));
        }
        lane.status = status;
        self.op.tx.set_brake(lane, Some(status))?;
        let (mut running, family) = (Vec::new(), self.op.tx.lanes_under(&lane.repo, &lane.id)?);
        for mut ask in self.op.tx.leased_asks(&lane.repo, None)? {
            match family.contains(ask.work_lane.as_ref().unwrap_or(&ask.lane)) {
                true if ask.kind.class() == Class::Land => self.op.let_go(&mut ask)?,
                true => running.push(ask),
                false => {}
            }
        }
        Ok(running)
    }

    pub fn hold(&self, mut lane: Lane) -> Result<Vec<String>> {
        self.brake(&mut lane, LaneStatus::Held)?;
        let effect = format!("{} is held: nothing in it is claimed or lands.", lane.title());
        self.record(EntryType::Hold, Some(&lane), &effect, json!({})).map(|()| vec![effect])
    }

    pub fn stop(&self, target: Target) -> Result<Vec<String>> {
        let (lane, effect, running) = match target {
            Target::Lane(mut lane) => {
                let running = self.brake(&mut lane, LaneStatus::Stopped)?;
                let effect = format!("{} is stopped until it is resumed.", lane.title());
                (Some(*lane), effect, running)
            }
            Target::Agent(agent) => {
                let (mut repo, mut running) = (self.repo.clone(), self.op.tx.asks_held_by(&self.repo.slug, &agent)?);
                if !repo.settings.stopped.insert(agent.clone()) {
                    return Err(Error::conflict(format!("{agent} is stopped already.")).hint("See `zz ps`."));
                }
                self.op.tx.save_repo(&repo)?;
                running.retain(|ask| ask.lease_until.is_some() && ask.kind.class() != Class::Land);
                for ask in &running {
                    let halted = halting(ask).unwrap_or_default();
                    self.record(EntryType::Stop, self.op.work_lane(ask)?.as_ref(), &halted, json!({}))?;
                }
                (None, format!("{agent} claims no work until it is resumed."), running)
            }
        };
        self.record(EntryType::Stop, lane.as_ref(), &effect, json!({}))?;
        Ok([effect].into_iter().chain(running.iter().filter_map(halting)).collect())
    }

    pub fn resume(&self, target: Target) -> Result<Vec<String>> {
        let (tx, mut repo) = (&self.op.tx, self.repo.clone());
        let (lane, name, was_braked) = match target {
            Target::Lane(lane) => {
                let above = self.op.brake_over(&lane.repo, &lane.id)?.filter(|_| !lane.status.is_braked());
                above.map_or(Ok(()), |above| Err(braked(&above)))?;
                tx.set_brake(&lane, None)?;
                (Some((*lane).clone()), lane.title(), lane.status.is_braked())
            }
            Target::Agent(agent) => {
                let was_stopped = repo.settings.stopped.remove(&agent);
                tx.save_repo(&repo).map(|()| (None, agent.to_string(), was_stopped))?
            }
        };
        if !was_braked {
            return Err(Error::conflict(format!("{name} is not held or stopped.")).hint("`zz ps` shows what is."));
        }
        for class in Class::FOR_WORKERS {
            tx.open_asks(&repo.slug, class, None, ANNOUNCED)?.iter().try_for_each(|ask| tx.update_ask(ask))?;
        }
        let effect = format!("{name} goes on.");
        self.record(EntryType::Resume, lane.as_ref(), &effect, json!({})).map(|()| vec![effect])
    }
}

//! Making a draft the active revision, in one transaction.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::host::{clock, folders, repo};
use super::place::AGENTS;
use super::routing::{Duty, LIVE, scheduled_type};
use super::state::{Receipt, Revision, scope};
use super::{Agent, Draft, Member, Place, State};
use crate::config::{self, AUTONOMOUS, Env, Home};
use crate::error::{Error, Result};
use crate::forge::Ledger;
use crate::protocol::Class;

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Serialize)]
pub struct Reloaded {
    pub revision_id: String,
    pub changed: bool,
    /// Whether a runtime is up, and so has it.
    pub running: bool,
    pub agents: Vec<Member>,
}

impl Draft {
    /// This is the user's acceptance of what the agents may do.
    pub fn activate(&self, place: &Place, home: &Home, env: &Env) -> Result<Reloaded> {
        if env.get(AUTONOMOUS).is_some() {
            return Err(Error::forbidden("An agent may not activate agents.").hint("Run `zz reload` yourself."));
        }
        self.check_is_sound()?;
        place.holder().filter(|holder| holder.is_dir()).map(config::own_folder).transpose()?;
        let (state, id) = (State::make(place)?, self.revision());
        let other = Some(&state.place.root).filter(|root| **root != place.root && root.join(AGENTS).is_dir());
        // A runtime stays with the project that it began with.
        let may_move = place.is_named && !state.is_up()?;
        if let Some(other) = other.filter(|_| !may_move) {
            let own = place.root.join(".zz/runtime");
            return Err(Error::conflict(format!("{} has the agents of {}.", place.state.display(), other.display()))
                .hint(format!("Give this project a folder of its own: `--state-dir {}`.", own.display())));
        }
        Receipt::write(place, home, &id, self.enabled())?;
        let changed = state.dispatch.write(|ledger| self.store(ledger, place, &id))?;
        let running = state.wait_for_runtime(&id)?;
        Ok(Reloaded { revision_id: id, changed, running, agents: self.enabled().map(Member::from).collect() })
    }

    fn store(&self, ledger: &Ledger<'_>, place: &Place, id: &str) -> Result<bool> {
        let (tx, agents) = (ledger.tx, Vec::from_iter(self.enabled()));
        let changed = Revision::active_id(tx)?.as_deref() != Some(id);
        forget_unused(ledger)?;
        tx.remove_revision(id)?;
        self.sources.iter().try_for_each(|source| tx.save_source(id, source))?;
        tx.set_mark(scope::PROJECT, "revision", &id)?;
        tx.set_mark(scope::PROJECT, "root", &place.portable(&place.root).to_string_lossy())?;
        tx.set_mark(scope::PROJECT, "roster", &Vec::from_iter(self.enabled().map(Member::from)))?;
        tx.remove_marks(scope::ROUTES)?;
        routes(&agents).iter().try_for_each(|(event_type, slugs)| tx.set_mark(scope::ROUTES, event_type, slugs))?;
        // Each source of events begins where it is first activated, whether a runtime is up or not.
        clock::begin(ledger, &agents)?;
        folders::begin(ledger, place, &agents)?;
        repo::begin(ledger, &agents).map(|()| changed)
    }
}

fn routes<'a>(agents: &[&'a Agent]) -> BTreeMap<String, BTreeSet<&'a str>> {
    let mut routes = BTreeMap::<_, BTreeSet<_>>::new();
    for agent in agents {
        for event_type in agent.accepts.iter().map(|accept| accept.event.clone()).chain([scheduled_type(&agent.slug)]) {
            routes.entry(event_type).or_default().insert(&*agent.slug);
        }
    }
    routes
}

/// Queued work keeps the revision that it was routed under.
fn forget_unused(ledger: &Ledger<'_>) -> Result<()> {
    let mut used = HashSet::new();
    for (class, status) in [Class::Run, Class::Delivery].into_iter().flat_map(|class| LIVE.map(|it| (class, it))) {
        used.extend(ledger.tx.standing_asks(class, status)?.iter().flat_map(|ask| Duty::of(ask)).map(|it| it.revision));
    }
    let stored = ledger.tx.stored_revisions()?;
    stored.iter().filter(|id| !used.contains(*id)).try_for_each(|id| ledger.tx.remove_revision(id))
}

impl State {
    /// Events are routed by the new revision already. This is for its schedules and folders.
    fn wait_for_runtime(&self, id: &str) -> Result<bool> {
        let started = Instant::now();
        loop {
            let Some(record) = self.runtime()? else { return Ok(false) };
            let is_replaced = || self.with_active(|active| Ok(active.id != id));
            if record.revision == id || is_replaced()? {
                return Ok(true);
            }
            if started.elapsed() > PATIENCE {
                return Err(Error::failed(format!(
                    "The revision is active, but runtime {} does not answer.",
                    record.pid
                ))
                .hint("Run `zz down`, then `zz up --detach`."));
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

//! The forge on this machine: a database and git, shared by any number of processes with no server between them. A hub
//! is the same forge with a door in front.

mod accounts;
mod admission;
mod answers;
mod asks;
mod authors;
mod batch;
mod brakes;
mod claims;
mod dependencies;
mod discarding;
mod dispatch;
mod hosting;
mod insights;
mod ladder;
mod landing;
mod lanes;
mod moving;
mod repos;
mod reverts;
mod roles;
mod scheduling;
mod shards;
mod spending;
mod steering;
mod subtasks;
mod tending;
mod wake;
mod watching;

use std::cell::Cell;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use tokio::sync::watch;

pub use admission::{Admission, code_of_login, new_secret};
pub use dispatch::{Dispatch, Ledger};
pub use hosting::{Hosted, News, Retry};

use super::ops::{Audience, Request, Response};
use super::{Forge, Interest};
use crate::config::Home;
use crate::error::{Error, Result};
use crate::protocol::{Ask, Caller, Lane, Slug, Timestamp};
use crate::store::{Access, AskRecord, Pass, Store, Tx};
use wake::Wake;

/// Tasks are split only a few levels deep, but an imported history may say anything.
const NESTING: u32 = 32;

pub struct LocalForge(Arc<Shared>);

struct Shared {
    home: Home,
    store: Store,
    wake: Wake,
    hub: Option<hosting::Hub>,
}

impl Shared {
    fn hub_id(&self) -> &str {
        self.hub.as_ref().map_or("", |hub| &hub.id)
    }

    fn new(home: &Home, store: Store, hub: Option<hosting::Hub>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { home: home.clone(), store, wake: Wake::new(home.state()?.join("wake")), hub }))
    }
}

impl LocalForge {
    pub fn open(home: &Home) -> Result<Self> {
        Shared::new(home, Store::sqlite(&home.queue()?, home.repos()?)?, None).map(Self)
    }
}

#[async_trait]
impl Forge for LocalForge {
    async fn call(&self, caller: &Caller, request: Request) -> Result<Response> {
        if request.tool().audience() == Audience::Hub {
            return Err(super::no_hub());
        }
        let server = Server::new(&self.0, caller.clone());
        if matches!(&request, Request::AskClaimNext(_) | Request::OnboardClaim(_) | Request::RepoServe(_))
            || matches!(&request, Request::AskClaim(claim) if claim.lease_ms.is_some())
        {
            // Listening is also how other processes tell that a lease's holder is alive.
            self.changes(Interest::Work)?;
        }
        crate::threads::apart(move || request.serve(&server)).await
    }

    fn changes(&self, _: Interest) -> Result<watch::Receiver<()>> {
        self.0.wake.listen()
    }
}

/// Serves one request.
struct Server {
    shared: Arc<Shared>,
    caller: Caller,
    /// What the caller showed a hub.
    pass: Option<Pass>,
    retry: Option<Retry>,
}

impl Server {
    fn new(shared: &Arc<Shared>, caller: Caller) -> Self {
        Self { shared: shared.clone(), caller, pass: None, retry: None }
    }

    fn begin(&self, access: Access) -> Result<Op<'_>> {
        let tx = self.shared.store.begin(access)?;
        // Stored times are whole milliseconds, and what a write returns should equal what a read will.
        let now = Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap_or_default();
        Ok(Op { tx, server: self, caller: &self.caller, now, nesting: 0.into() })
    }

    /// A write that is then undone.
    fn rehearse<T>(&self, action: impl FnOnce(&Op<'_>) -> Result<T>) -> Result<T> {
        action(&self.begin(Access::Write)?)
    }

    fn transaction<T>(&self, access: Access, action: impl FnOnce(&Op<'_>) -> Result<T>) -> Result<T> {
        let op = self.begin(access)?;
        let output = action(&op)?;
        if op.tx.commit()? {
            self.shared.hub.as_ref().map_or_else(|| self.shared.wake.ring(), |hub| hub.bell.send_replace(()));
        }
        Ok(output)
    }

    fn read<T>(&self, action: impl FnOnce(&Op<'_>) -> Result<T>) -> Result<T> {
        self.transaction(Access::Read, action)
    }

    fn write<T>(&self, action: impl FnOnce(&Op<'_>) -> Result<T>) -> Result<T> {
        self.transaction(Access::Write, action)
    }

    /// The write that decides a request and gives its result. Sent again under the same key, it has no second effect.
    fn once<T: Serialize>(&self, action: impl FnOnce(&Op<'_>) -> Result<T>) -> Result<T> {
        self.write(|op| op.with_receipt(action(op)?))
    }

    /// For a request whose effect is in git alone, and the same if it is repeated at once.
    fn done<T: Serialize>(&self, result: T) -> Result<T> {
        if self.retry.is_some() { self.once(|_| Ok(result)) } else { Ok(result) }
    }
}

/// One transaction on behalf of one caller.
struct Op<'a> {
    tx: Tx<'a>,
    server: &'a Server,
    caller: &'a Caller,
    now: Timestamp,
    nesting: Cell<u32>,
}

/// The one match, or an error that says whether there were none or several.
fn only<T>(mut matches: Vec<T>, noun: &str, typed: &str, name: impl Fn(&T) -> String, list: &str) -> Result<T> {
    match (matches.pop(), matches.is_empty()) {
        (Some(found), true) => Ok(found),
        (None, _) => {
            Err(Error::not_found(format!("No {noun} matches `{typed}`.")).hint(format!("Run `{list}` to see them.")))
        }
        (Some(last), false) => {
            let names: Vec<_> = matches.iter().chain([&last]).map(name).collect();
            Err(Error::invalid(format!("More than one {noun} matches `{typed}`."))
                .hint(format!("Give one in full: {}", crate::text::some_of(&names))))
        }
    }
}

impl Op<'_> {
    fn is_on_a_hub(&self) -> bool {
        self.server.shared.hub.is_some()
    }

    /// For a step from a task to its parent or to its sub-tasks.
    fn nested<T>(&self, step: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.nesting.replace(self.nesting.get() + 1) > NESTING {
            return Err(Error::conflict("These tasks are sub-tasks of each other.").hint("Publish the repo again."));
        }
        let outcome = step();
        self.nesting.set(self.nesting.get() - 1);
        outcome
    }

    fn ask(&self, repo: &Slug, id: &str) -> Result<AskRecord> {
        let prefix = id.trim().to_lowercase();
        let matches = if prefix.is_empty() { Vec::new() } else { self.tx.asks_with_prefix(repo, &prefix)? };
        only(matches, "Ask", id, |ask| ask.id.to_string(), &format!("zz ask list {}", repo.name()))
    }

    /// A Lane by its id, its name, or the start of its id.
    fn lane(&self, repo: &Slug, id: &str) -> Result<Lane> {
        let typed = id.trim().to_lowercase();
        let mut matches = if typed.is_empty() { Vec::new() } else { self.tx.lanes_with_prefix(repo, &typed)? };
        if !matches.iter().any(|lane| *lane.id == typed) {
            matches = Some(self.tx.lanes_named(repo, &typed)?).filter(|named| !named.is_empty()).unwrap_or(matches);
        }
        only(matches, "Lane", id, |lane| lane.id.to_string(), &format!("zz lane list {}", repo.name()))
    }

    /// People know a task by its Ask's id.
    fn lane_or_task(&self, repo: &Slug, name: &str) -> Result<Lane> {
        let of_task = || self.work_lane(&self.ask(repo, name).ok()?.ask).ok()?;
        self.lane(repo, name).or_else(|error| of_task().ok_or(error))
    }

    /// The Lane of the task that `ask` is a step of.
    fn work_lane(&self, ask: &Ask) -> Result<Option<Lane>> {
        ask.work_lane.as_ref().map(|lane| self.lane(&ask.repo, lane)).transpose()
    }

    /// `ask` and the other steps of its task, oldest first.
    fn steps(&self, ask: &Ask) -> Result<Vec<AskRecord>> {
        match &ask.work_lane {
            Some(lane) => self.tx.steps_of(&ask.repo, lane),
            None => Ok(vec![self.ask(&ask.repo, &ask.id)?]),
        }
    }
}

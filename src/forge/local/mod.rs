//! The forge on this machine: SQLite and git, shared by any number of processes with no server between them.

mod answers;
mod asks;
mod batch;
mod claims;
mod dependencies;
mod ladder;
mod landing;
mod lanes;
mod repos;
mod shards;
mod subtasks;
mod wake;
mod watching;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::watch;

use super::Forge;
use super::ops::{Request, Response};
use crate::config::Home;
use crate::error::{Context, Error, Result};
use crate::protocol::{Ask, Caller, Lane, Repo, Role, Slug, Timestamp};
use crate::store::{Access, AskRecord, Store, Tx};
use wake::Wake;

pub struct LocalForge(Arc<Shared>);

struct Shared {
    home: Home,
    store: Store,
    wake: Wake,
}

impl LocalForge {
    pub fn open(home: &Home) -> Result<Self> {
        let state = home.state()?;
        let store = Store::sqlite(&state.join("zz.db"))?;
        Ok(Self(Arc::new(Shared { home: home.clone(), store, wake: Wake::new(state.join("wake")) })))
    }
}

#[async_trait]
impl Forge for LocalForge {
    async fn call(&self, caller: &Caller, request: Request) -> Result<Response> {
        let server = Server { shared: self.0.clone(), caller: caller.clone() };
        if matches!(&request, Request::AskClaimNext(_) | Request::OnboardClaim(_) | Request::RepoServe(_))
            || matches!(&request, Request::AskClaim(claim) if claim.lease_ms.is_some())
        {
            // Listening is also how other processes tell that a lease's holder is alive.
            self.changes()?;
        }
        tokio::task::spawn_blocking(move || request.serve(&server)).await.context("finish a request")?
    }

    fn changes(&self) -> Result<watch::Receiver<()>> {
        self.0.wake.listen()
    }
}

/// Serves one request.
struct Server {
    shared: Arc<Shared>,
    caller: Caller,
}

impl Server {
    fn transaction<T>(&self, access: Access, action: impl FnOnce(&Op<'_>) -> Result<T>) -> Result<T> {
        let tx = self.shared.store.begin(access)?;
        // Stored times are whole milliseconds, and what a write returns should equal what a read will.
        let now = Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap_or_default();
        let op = Op { tx, caller: &self.caller, wake: &self.shared.wake, now };
        let output = action(&op)?;
        if op.tx.commit()? {
            self.shared.wake.ring();
        }
        Ok(output)
    }

    fn read<T>(&self, action: impl FnOnce(&Op<'_>) -> Result<T>) -> Result<T> {
        self.transaction(Access::Read, action)
    }

    fn write<T>(&self, action: impl FnOnce(&Op<'_>) -> Result<T>) -> Result<T> {
        self.transaction(Access::Write, action)
    }
}

/// One transaction on behalf of one caller.
struct Op<'a> {
    tx: Tx<'a>,
    caller: &'a Caller,
    wake: &'a Wake,
    now: Timestamp,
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
    /// A repo by its slug, or by its name alone.
    fn repo(&self, name: &str) -> Result<Repo> {
        let name = name.trim();
        let (exact, others): (Vec<_>, Vec<_>) =
            self.tx.repos()?.into_iter().partition(|repo| *repo.slug == *name || repo.slug.name() == name);
        let similar = |repo: &Repo| repo.slug.eq_ignore_ascii_case(name) || repo.slug.name().eq_ignore_ascii_case(name);
        let matches = if exact.is_empty() { others.into_iter().filter(similar).collect() } else { exact };
        only(matches, "repo", name, |repo| repo.slug.to_string(), "zz repo list")
    }

    /// Whoever can open this home owns what is in it. A managed agent is capped, except in a repo of its own.
    fn role(&self, repo: &Repo) -> Role {
        let is_capped = self.caller.agent.managed_name().is_some() && self.caller.agent != repo.owner;
        if is_capped { Role::Contributor } else { Role::Owner }
    }

    fn require(&self, repo: &Repo, needed: Role, to: &str) -> Result<()> {
        let role = self.role(repo);
        if role >= needed {
            return Ok(());
        }
        let agent = &self.caller.agent;
        Err(Error::forbidden(format!("{agent} is a {role} of {}, and it takes the {needed} role to {to}.", repo.slug))
            .hint("Run the command as yourself, without `--as`."))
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

//! The forge as a hub uses it: on behalf of whoever shows a pass. Every call here blocks.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Serialize;
use tokio::sync::watch;

use super::admission::{Admission, new_secret};
use super::{Op, Server, Shared};
use crate::config::{Home, digest};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::forge::ops::{Audience, Request, Response, Tool};
use crate::ladder::Refresh;
use crate::protocol::{AskId, AskStatus, Caller, Entry, Repo, Role, Slug, Transit};
use crate::store::{Access, Pass, Store};
use crate::threads::Locked;

const RECEIPT_LIFE: Duration = Duration::from_secs(86_400);
const GRACE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Hosted(Arc<Shared>);

pub(super) struct Hub {
    pub id: String,
    /// With SQLite, one process makes every change.
    pub bell: watch::Sender<()>,
    /// The database has not answered, so workers could not renew.
    pub was_away: AtomicBool,
    /// The repos whose Ladder a thread is bringing up to date, with whether more has landed since it began.
    ladders: Mutex<HashMap<Slug, bool>>,
}

impl Server {
    /// What has landed stays so whatever this does, and the Ladder's next reader would catch up, or hear why not. A hub
    /// outlasts the request, and so does not make it wait.
    pub(super) fn let_the_ladder_follow(&self, repo: Repo) {
        let Some(hub) = &self.shared.hub else { return drop(self.open_ladder(repo, Refresh::Changes)) };
        if hub.ladders.locked().insert(repo.slug.clone(), true).is_some() {
            return;
        }
        let server = Self::new(&self.shared, self.caller.clone());
        std::thread::spawn(move || {
            let is_behind = |hub: &Hub| {
                let mut ladders = hub.ladders.locked();
                let is_behind = ladders.remove(&repo.slug) == Some(true);
                ladders.extend(is_behind.then(|| (repo.slug.clone(), false)));
                is_behind
            };
            while server.shared.hub.as_ref().is_some_and(is_behind) {
                let _ = server.open_ladder(repo.clone(), Refresh::Changes);
            }
        });
    }
}

/// Tells a request that is sent again from a new one.
pub struct Retry {
    key: String,
    request: String,
}

impl Retry {
    pub fn new(pass: &Pass, key: &[u8], request: &[&[u8]]) -> Self {
        let sender = pass.agent.as_deref().unwrap_or_default().as_bytes();
        Self { key: digest(&[sender, b"\0", key].concat()), request: digest(&request.join(&0)) }
    }
}

/// What has changed in any repo.
pub struct News {
    pub revision: u64,
    pub repos: Vec<Repo>,
    /// With whether each is open now.
    pub asks: Vec<(Slug, AskId, bool)>,
}

impl Op<'_> {
    pub(super) fn with_receipt<T: Serialize>(&self, result: T) -> Result<T> {
        let Some(Retry { key, request }) = &self.server.retry else { return Ok(result) };
        if !self.tx.add_receipt(key, request, &result, self.now)? {
            return Err(Error::conflict("That request has been carried out already."));
        }

        Ok(result)
    }
}

impl Server {
    /// After the hub or its database has been away, no lease ends before its worker could have renewed it.
    pub(super) fn excuse_the_workers(&self) -> Result<()> {
        let Some(hub) = self.shared.hub.as_ref().filter(|hub| hub.was_away.load(Ordering::SeqCst)) else {
            return Ok(());
        };
        self.write(|op| op.tx.extend_leases(op.later(GRACE))).map(|()| hub.was_away.store(false, Ordering::SeqCst))
    }

    fn first_answer(&self, tool: Tool) -> Result<Option<Response>> {
        let Some(Retry { key, request }) = &self.retry else { return Ok(None) };
        let Some(receipt) = self.read(|op| op.tx.receipt(key))? else { return Ok(None) };
        if receipt.request != *request {
            return Err(Error::conflict("That Idempotency-Key came with another request before.")
                .hint("Use a new key for each."));
        }
        tool.response(&receipt.result).map(Some).context("read a receipt")
    }
}

impl Hosted {
    pub fn new(home: &Home, store: Store) -> Result<Self> {
        let tx = store.begin(Access::Write)?;
        let id = tx.fact("id")?.map_or_else(|| new_secret().map(|secret| secret[..12].to_owned()), Ok)?;
        tx.set_fact("id", &id)?;
        tx.commit()?;
        Shared::new(
            home,
            store,
            Some(Hub { id, bell: watch::Sender::default(), was_away: true.into(), ladders: Mutex::default() }),
        )
        .map(Self)
    }

    /// The same for every hub on one database.
    pub fn id(&self) -> &str {
        self.0.hub_id()
    }

    pub fn store(&self) -> &Store {
        &self.0.store
    }

    fn server(&self, pass: Option<&Pass>) -> Server {
        let agent = pass.and_then(|pass| pass.agent.clone()).unwrap_or_else(|| "".into());
        let caller = Caller { agent, autonomous: pass.is_none_or(|pass| pass.autonomous) };
        Server { pass: pass.cloned(), ..Server::new(&self.0, caller) }
    }

    pub fn admission(&self) -> Admission {
        Admission(self.server(None))
    }

    pub fn serve(&self, pass: Option<&Pass>, retry: Option<Retry>, request: Request) -> Result<Response> {
        let tool = request.tool();
        match tool.audience() {
            Audience::Local => return Err(Error::not_found("A hub has no such tool.")),
            Audience::Members | Audience::Hub if pass.is_none() => {
                return Err(Error::unauthorized("That takes a login."));
            }
            _ => {}
        }
        let server = Server { retry: retry.filter(|_| tool.audience() != Audience::Anyone), ..self.server(pass) };
        if let Some(first) = server.first_answer(tool)? {
            return Ok(first);
        }
        // The first may have been under way until now.
        request.serve(&server).or_else(|error| server.first_answer(tool)?.ok_or(error))
    }

    /// The repo, for git to read, and the patterns of the refs that the caller may push.
    pub fn git_access(&self, pass: Option<&Pass>, slug: &str) -> Result<(Repo, Vec<String>)> {
        self.server(pass).read(|op| {
            let repo = op.repo(slug)?;
            let mut refs = Vec::new();
            if op.require(&repo, Role::Contributor, "push").is_ok() {
                let held = op.tx.asks_held_by(&repo.slug, &op.caller.agent)?.into_iter();
                for ask in held.filter(|ask| ask.kind.makes_a_change()) {
                    refs.extend(op.work_lane(&ask)?.map(|lane| lane.shard_ref()));
                }
            }
            // A loop that could push the branch would need no review.
            if op.role(&repo) >= Some(Role::Maintainer) && !op.caller.autonomous {
                refs.extend(["refs/heads/*", "refs/tags/*", "refs/notes/*"].map(str::to_owned));
                refs.extend((repo.transit == Some(Transit::Arriving)).then(|| "refs/zz/*".to_owned()));
            }
            Ok((repo, refs))
        })
    }

    /// A page of the history after entry `after`, and the number to go on from. Without `after`, that is the latest.
    pub fn entries_after(
        &self,
        pass: Option<&Pass>,
        repo: Option<&Slug>,
        after: Option<u64>,
    ) -> Result<(Vec<Entry>, u64)> {
        self.server(pass)
            .read(|op| op.entries_after(&op.repo_or_all(repo)?, after.map_or_else(|| op.tx.latest_entry(), Ok)?))
    }

    pub fn news_since(&self, revision: Option<u64>) -> Result<News> {
        self.server(None).read(|op| {
            let latest = op.tx.latest_revision()?;
            let since = revision.unwrap_or(latest);
            Ok(News { revision: latest, repos: op.tx.repos_changed_since(since)?, asks: op.tx.ask_news_since(since)? })
        })
    }

    /// Signals after a change by any hub on this database. This one does not block.
    pub fn changes(&self) -> Option<watch::Receiver<()>> {
        self.0.store.listen().or_else(|| Some(self.0.hub.as_ref()?.bell.subscribe()))
    }

    pub fn live_asks(&self) -> Result<Vec<(AskStatus, i64)>> {
        self.server(None).read(|op| op.tx.count_live_asks())
    }

    pub fn check_health(&self) -> Result<()> {
        self.server(None).read(|op| op.tx.latest_revision().map(drop))
    }

    /// Takes back what lost workers held.
    pub fn tend(&self) -> Result<()> {
        let is_away = |error: &&Error| error.kind == ErrorKind::Unreachable;
        let tended = self.server(None).tend();
        tended
            .as_ref()
            .err()
            .filter(is_away)
            .and(self.0.hub.as_ref())
            .inspect(|hub| hub.was_away.store(true, Ordering::SeqCst));
        tended
    }

    pub fn forget_the_expired(&self) -> Result<()> {
        self.server(None).write(|op| op.tx.delete_expired(op.now, op.now.checked_sub(RECEIPT_LIFE).unwrap_or_default()))
    }
}

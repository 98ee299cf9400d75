//! The forge as a hub uses it: on behalf of whoever shows a pass. Every call here blocks.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::watch;

use super::admission::{Admission, new_secret};
use super::{Op, Server, Shared};
use crate::config::{Home, digest};
use crate::error::{Error, Result};
use crate::forge::ops::{Audience, Request, Response};
use crate::protocol::{AskId, AskStatus, Caller, Entry, Repo, Role, Slug, Transit};
use crate::store::{Access, Pass, Store};

const RECEIPT_LIFE: Duration = Duration::from_secs(86_400);
/// Workers could not renew while the hub was away.
const GRACE_AFTER_A_START: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Hosted(Arc<Shared>);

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
        self.server.has_receipt.set(true);
        Ok(result)
    }
}

impl Hosted {
    pub fn new(home: &Home, store: Store) -> Result<Self> {
        let tx = store.begin(Access::Write)?;
        let id = tx.fact("id")?.map_or_else(|| new_secret().map(|secret| secret[..12].to_owned()), Ok)?;
        tx.set_fact("id", &id)?;
        tx.commit()?;
        Shared::new(home, store, Some(id)).map(Self)
    }

    /// The same for every hub on one database.
    pub fn id(&self) -> &str {
        self.0.hub.as_deref().unwrap_or_default()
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
        let outcome = request.serve(&server);
        // A request that was carried out before now fails, or finds nothing to do, and so writes no receipt.
        let Some(retry) = server.retry.as_ref().filter(|_| !server.has_receipt.get()) else { return outcome };
        match server.read(|op| op.tx.receipt(&retry.key))? {
            None => outcome,
            Some(receipt) if receipt.request == retry.request => {
                crate::error::Context::context(tool.response(&receipt.result), "read a receipt")
            }
            Some(_) => Err(Error::conflict("That Idempotency-Key came with another request before.")
                .hint("Use a new key for each.")),
        }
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
    pub fn changes(&self) -> Result<watch::Receiver<()>> {
        self.0.store.listen().map_or_else(|| self.0.wake.listen(), Ok)
    }

    pub fn live_asks(&self) -> Result<Vec<(AskStatus, i64)>> {
        self.server(None).read(|op| op.tx.count_live_asks())
    }

    pub fn check_health(&self) -> Result<()> {
        self.server(None).read(|op| op.tx.latest_revision().map(drop))
    }

    pub fn excuse_the_workers(&self) -> Result<()> {
        self.server(None).write(|op| op.tx.extend_leases(op.later(GRACE_AFTER_A_START)))
    }

    /// Takes back what lost workers held.
    pub fn tend(&self) -> Result<()> {
        self.server(None).tend()
    }

    pub fn forget_the_expired(&self) -> Result<()> {
        self.server(None).write(|op| op.tx.delete_expired(op.now, op.now.checked_sub(RECEIPT_LIFE).unwrap_or_default()))
    }
}

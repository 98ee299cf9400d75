//! The forge as a standing agents' runtime uses it: a queue in a folder of its own, whose Asks change in the same
//! transactions as the runtime's events. Every call here blocks.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::claims::end_claim;
use super::{LocalForge, Op, Server, Shared};
use crate::config::Home;
use crate::error::Result;
use crate::forge::Client;
use crate::protocol::{
    Ask, AskId, AskKind, AskStatus, Caller, Claim, Class, Repo, ReviewPolicy, Settings, Slug, Ticket, Timestamp,
    Verdict,
};
use crate::store::{AskRecord, Tx};

/// The queue's Asks belong to a repo. This one has no files.
const SLUG: &str = "zz/agents";

#[derive(Clone)]
pub struct Dispatch(Arc<Shared>);

fn caller() -> Caller {
    Caller { agent: "zz".into(), autonomous: true }
}

impl Dispatch {
    pub fn open(folder: &Home) -> Result<Self> {
        LocalForge::open(folder).map(|forge| Self(forge.0))
    }

    pub fn repo() -> Slug {
        SLUG.into()
    }

    /// For leases, transcripts and wake-ups, which are as in any queue.
    pub fn client(&self) -> Client {
        Client::new(Arc::new(LocalForge(self.0.clone())), caller())
    }

    /// This process's name, once it listens for changes.
    pub fn process(&self) -> Option<String> {
        self.0.wake.process()
    }

    pub fn is_dead(&self, process: &str) -> bool {
        self.0.wake.is_dead(process)
    }

    /// Returns to the queue what dead processes held.
    pub fn tend(&self) -> Result<()> {
        Server::new(&self.0, caller()).tend()
    }

    pub fn read<T>(&self, action: impl FnOnce(&Ledger<'_>) -> Result<T>) -> Result<T> {
        Server::new(&self.0, caller()).read(|op| action(&Ledger { op, tx: &op.tx, now: op.now }))
    }

    pub fn write<T>(&self, action: impl FnOnce(&Ledger<'_>) -> Result<T>) -> Result<T> {
        Server::new(&self.0, caller()).write(|op| action(&Ledger { op, tx: &op.tx, now: op.now }))
    }
}

/// One transaction.
pub struct Ledger<'a> {
    op: &'a Op<'a>,
    pub tx: &'a Tx<'a>,
    pub now: Timestamp,
}

impl Ledger<'_> {
    fn repo(&self) -> Result<Repo> {
        let settings = Settings::new(String::new(), ReviewPolicy::Any);
        let new = || self.op.register(Repo::new(SLUG.into(), caller().agent, SLUG.into(), settings, self.now));
        self.tx.repo(SLUG)?.map_or_else(new, Ok)
    }

    pub fn ask(&self, id: &str) -> Result<AskRecord> {
        self.op.ask(&SLUG.into(), id)
    }

    /// The Asks of one `lane` are claimed in order. This one waits until `after` has had its turn.
    pub fn post(&self, lane: &str, kind: AskKind, payload: Value, after: Option<AskId>) -> Result<Ask> {
        let ask = self.op.new_ask(&self.repo()?, lane.into(), kind, payload);
        let mut after = after;
        while let Some(dropped) =
            after.as_ref().map(|id| self.ask(id)).transpose()?.filter(|it| it.status == AskStatus::Dropped)
        {
            after = dropped.depends_on.first().cloned();
        }
        self.op.insert(Ask { depends_on: Vec::from_iter(after), ..ask })
    }

    /// The first open Ask of each Lane. Lanes take turns, from the one after `last`.
    pub fn heads<'a>(&'a self, class: Class, last: &'a str) -> impl Iterator<Item = Result<AskRecord>> + 'a {
        let after = move |lane: &str| self.tx.first_open_after(class, lane).transpose();
        let from = move |lane| std::iter::successors(after(lane), move |ask| after(&ask.as_ref().ok()?.lane));
        let before = std::iter::once("").flat_map(from).take_while(move |ask| ask.iter().all(|ask| *ask.lane <= *last));
        from(last).chain(before)
    }

    pub fn claim(&self, ask: AskRecord, lease: Duration) -> Result<Claim> {
        self.op.claim(self.repo()?, ask, Some(lease.as_millis() as u64))
    }

    /// Fails if the claim has ended, so that nothing else in the transaction is kept.
    pub fn held(&self, ticket: &Ticket) -> Result<AskRecord> {
        Ok(self.op.held(ticket)?.1)
    }

    pub fn complete(&self, mut ask: AskRecord, result: &str) -> Result<()> {
        self.op.conclude(&mut ask, Verdict::Complete, false, result)
    }

    pub fn let_go(&self, mut ask: AskRecord) -> Result<()> {
        self.op.let_go(&mut ask)
    }

    pub fn give_up(&self, mut ask: AskRecord, reason: String) -> Result<()> {
        self.op.give_up(&mut ask, reason)
    }

    /// After an attempt that failed. What waits for it goes on waiting.
    pub fn put_off(&self, mut ask: AskRecord, reason: String, wait: Duration) -> Result<()> {
        end_claim(&mut ask, AskStatus::Blocked);
        (ask.reason, ask.due) = (Some(reason), Some(self.op.later(wait)));
        self.tx.update_ask(&ask)
    }

    /// Opens the Asks whose time has come. Returns when that of the next will.
    pub fn open_what_is_due(&self) -> Result<Option<Timestamp>> {
        for mut ask in self.tx.asks_due_by(self.now, u64::MAX)? {
            end_claim(&mut ask, AskStatus::Open);
            self.tx.update_ask(&ask)?;
        }
        Ok(self.tx.asks_due_by(Timestamp::MAX, 1)?.pop().and_then(|ask| ask.due))
    }

    pub fn drop_ask(&self, mut ask: AskRecord, reason: &str) -> Result<()> {
        end_claim(&mut ask, AskStatus::Dropped);
        ask.reason = Some(reason.to_owned());
        self.tx.update_ask(&ask)?;
        // What was behind it is now behind what it waited for.
        for mut next in self.tx.dependants_of(&ask)?.into_iter().filter(|next| next.status == AskStatus::Blocked) {
            next.depends_on.clone_from(&ask.depends_on);
            self.tx.update_ask(&next)?;
            self.tx.index_dependencies(&next)?;
        }
        self.op.tell_dependants(&ask)
    }
}

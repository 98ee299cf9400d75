//! The project's linked repo as a source of events.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Inlet, Shared};
use crate::error::{Error, Result};
use crate::forge::ops::{AskGet, Changes, ChangesSince, Cursor, LaneGet};
use crate::forge::{Client, Interest, Ledger};
use crate::protocol::{Ask, AskKind, AskStatus, Cause, Class, Entry, EntryType, Repo, Timestamp, Verdict, limits};
use crate::runtime::routing::{ASK_POSTED, ASK_STUCK, LANDED, REPO_EVENTS, Router};
use crate::runtime::state::scope;
use crate::runtime::{Agent, Publication};

const RETRY: Duration = Duration::from_secs(10);
const TROUBLE: &str = "repo";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Mark {
    /// What happened before this is not news, but for an Ask that is still stuck.
    since: Timestamp,
    /// The repo, and how far its feed has been read.
    read: Option<(String, Cursor)>,
}

pub fn is_wanted_by(agent: &Agent) -> bool {
    agent.accepts.iter().any(|accept| REPO_EVENTS.contains(&&*accept.event))
}

pub fn begin(ledger: &Ledger<'_>, agents: &[&Agent]) -> Result<()> {
    match (agents.iter().any(|agent| is_wanted_by(agent)), ledger.tx.mark::<Mark>(scope::REPO, "")?) {
        (false, _) => ledger.tx.remove_marks(scope::REPO),
        (true, None) => ledger.tx.set_mark(scope::REPO, "", &Mark { since: ledger.now, read: None }),
        (true, Some(_)) => Ok(()),
    }
}

pub fn not_linked() -> Error {
    Error::not_found("The project is not a linked repo.").hint("Run `zz repo add` in it.")
}

/// Runs until it is dropped.
pub async fn follow(shared: Arc<Shared>) {
    let _clear = Clearing(&shared);
    let (mut repo, mut bell) = (None, None);
    loop {
        let step = async {
            bell = Some(shared.at.client.changes(Interest::Changes)?);
            if repo.is_none() {
                repo = shared.at.client.repo_at(&shared.state.place.root).await?;
            }
            read_feed(&shared, repo.as_ref().ok_or_else(not_linked)?).await
        };
        let outcome = step.await;
        let trouble =
            outcome.as_ref().err().map(|error| format!("The repo's events cannot be had. {}", error.with_hint()));
        shared.set_trouble(TROUBLE, trouble);
        repo.take_if(|_| outcome.is_err());
        match (outcome, &mut bell) {
            (Ok(true), _) => {}
            (Ok(false), Some(bell)) => drop(bell.changed().await),
            (_, Some(bell)) => drop(tokio::time::timeout(RETRY, bell.changed()).await),
            (_, None) => tokio::time::sleep(RETRY).await,
        }
    }
}

struct Clearing<'a>(&'a Shared);

impl Drop for Clearing<'_> {
    fn drop(&mut self) {
        self.0.set_trouble(TROUBLE, None);
    }
}

/// Publishes one page of news, in the transaction that moves the cursor past it. Returns whether there is more.
async fn read_feed(shared: &Shared, repo: &Repo) -> Result<bool> {
    let (dispatch, client, name) = (&shared.state.dispatch, shared.at.client.beside(repo), repo.file_stem());
    let Some(mark) = dispatch.read(|ledger| ledger.tx.mark::<Mark>(scope::REPO, ""))? else { return Ok(false) };
    let cursor = mark.read.clone().filter(|(read, _)| *read == name).map(|(_, cursor)| cursor);
    let since = mark.since;
    let changes =
        client.call(ChangesSince { repos: vec![repo.slug.clone()], cursor: cursor.unwrap_or_default() }).await?;
    let Changes { entries, asks, has_more, cursor: next, .. } = changes;
    let is_gone_back = cursor.is_some_and(|cursor| next.revision < cursor.revision);
    let mut news = Vec::new();
    for entry in entries.iter().filter(|entry| entry.at >= since) {
        news.extend(of_entry(&client, entry).await?);
    }
    for ask in asks.iter().filter(|ask| ask.status == AskStatus::Stuck) {
        let payload = json!({ "reason": ask.reason, "attempts": ask.attempts });
        news.push(publication(&client, ASK_STUCK, ask, payload).await?);
    }
    // A transcript's line moves the cursor too, and is not worth a write.
    if news.is_empty() && cursor.is_some_and(|cursor| cursor.entry == next.entry) {
        return Ok(false);
    }
    let wanted = |ledger: &Ledger<'_>| {
        let routed = REPO_EVENTS.map(|it| Ok(ledger.tx.mark::<Value>(scope::ROUTES, it)?.map(|_| it)));
        routed.into_iter().filter_map(Result::transpose).collect::<Result<BTreeSet<_>>>()
    };
    dispatch.write(|ledger| {
        if ledger.tx.mark(scope::REPO, "")?.as_ref() != Some(&mark) {
            return Ok(true);
        }
        let (inlet, wanted) =
            (Inlet { router: Router::new(ledger, &shared.state.place)?, log: &shared.log }, wanted(ledger)?);
        news.into_iter()
            .filter(|it| wanted.contains(&*it.event_type))
            .try_for_each(|it| inlet.publish(it).map(drop))?;
        let read = (!is_gone_back).then_some((name, next));
        ledger.tx.set_mark(scope::REPO, "", &Mark { since, read }).map(|()| has_more || is_gone_back)
    })
}

async fn of_entry(client: &Client, entry: &Entry) -> Result<Option<Publication>> {
    let is_a_new_task = entry.kind == AskKind::Work && entry.payload.get("feedback").is_none();
    let (event_type, payload) = match entry.entry_type {
        EntryType::Ask if is_a_new_task || entry.kind.class() == Class::Request => (ASK_POSTED, json!({})),
        EntryType::Answer if entry.kind == AskKind::SubmitChangeset && entry.verdict == Some(Verdict::Grant) => {
            (LANDED, json!({ "commit": entry.payload["commit"] }))
        }
        _ => return Ok(None),
    };
    let ask = client.call(AskGet { repo: entry.repo.clone(), id: entry.ask.clone() }).await?;
    publication(client, event_type, &ask, payload).await.map(Some)
}

async fn publication(client: &Client, event_type: &str, ask: &Ask, more: Value) -> Result<Publication> {
    let task_of = async |lane| {
        let id = client.call(LaneGet { repo: ask.repo.clone(), lane }).await?.task;
        let Some(id) = id else { return Ok::<_, Error>(None) };
        client.call(AskGet { repo: ask.repo.clone(), id }).await.map(Some)
    };
    let first = match &ask.work_lane {
        Some(lane) => task_of(lane.clone()).await?,
        None => None,
    };
    let mut task = first.unwrap_or_else(|| ask.clone());
    let mut payload = json!({
        "repo": ask.repo, "id": ask.id, "task": task.id, "kind": ask.kind, "from": task.from,
        "lane": ask.work_lane.as_ref().unwrap_or(&ask.lane), "description": task.description(),
    });
    payload.as_object_mut().zip(more.as_object()).into_iter().for_each(|(all, more)| all.extend(more.clone()));
    // What a standing agent posted is in its chain, and so are the parts that it was split into.
    for _ in 0..limits::SPLIT_DEPTH {
        if task.payload.get("cause").is_none() && !task.lane.is_root() {
            task = task_of(task.lane.clone()).await?.unwrap_or(task);
        }
    }
    let again = if event_type == ASK_STUCK { ask.fence } else { 0 };
    Ok(Publication {
        key: Some(format!("{} {} {again}", ask.id, ask.created_at)),
        cause: Cause::deserialize(&task.payload["cause"]).ok(),
        ..Publication::new(event_type, "repo", payload)
    })
}

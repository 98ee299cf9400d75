//! The event stream. One task reads what has changed, so that an idle stream costs the database nothing.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

use super::door::Visitor;
use super::{Hub, Shared};
use crate::error::{Context, Error, Result};
use crate::forge::{Interest, News};
use crate::protocol::{AskId, Repo, Role, Slug, to_payload};

/// Idle workers are told of an Ask this many at a time, and the rest not at all once it has been claimed.
const WAVE: usize = 4;
const WAVE_PAUSE: Duration = Duration::from_millis(4);
/// By the time that so many have been claimed, every worker has been told.
const OPEN_ASKS_KEPT: usize = 1024;
const TOKEN_CHECK: Duration = Duration::from_secs(15);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// A repo that has changed since the hub started. The numbers are revisions.
struct Stirred {
    repo: Repo,
    changed: u64,
    open: HashMap<AskId, u64>,
    /// A new Role or setting may free Asks that have long been open.
    set_up: u64,
    /// The latest of those.
    opened: u64,
}

pub struct Board {
    repos: RwLock<HashMap<Slug, Stirred>>,
    changed: watch::Sender<u64>,
    opened: watch::Sender<()>,
    turn: Arc<Semaphore>,
}

impl Default for Board {
    fn default() -> Self {
        let (repos, changed, opened) = Default::default();
        Self { repos, changed, opened, turn: Semaphore::new(WAVE).into() }
    }
}

impl Board {
    pub fn streams(&self) -> usize {
        self.changed.receiver_count()
    }

    fn post(&self, News { revision, repos, asks }: News) {
        let mut board = self.repos.write().unwrap_or_else(PoisonError::into_inner);
        let mut has_opened = asks.iter().any(|(.., is_open)| *is_open);
        for repo in repos {
            let (known, open, set_up) =
                board.remove(&repo.slug).map(|it| (Some(it.repo), it.open, it.set_up)).unwrap_or_default();
            let set_up = if known.as_ref() == Some(&repo) { set_up } else { revision };
            has_opened |= set_up == revision;
            board.insert(repo.slug.clone(), Stirred { repo, changed: revision, open, set_up, opened: 0 });
        }
        for (slug, id, is_open) in asks {
            let Some(Stirred { open, .. }) = board.get_mut(&slug) else { continue };
            open.remove(&id);
            if is_open && open.len() >= OPEN_ASKS_KEPT {
                open.clear();
            }
            open.extend(is_open.then_some((id, revision)));
        }
        for stirred in board.values_mut().filter(|stirred| stirred.changed == revision) {
            stirred.opened = stirred.open.values().copied().fold(stirred.set_up, u64::max);
        }
        drop(board);
        self.changed.send_replace(revision);
        has_opened.then(|| self.opened.send_replace(()));
    }
}

pub async fn pump(hub: Arc<Hub>, mut changes: watch::Receiver<()>, mut revision: u64) {
    hub.board.changed.send_replace(revision);
    while changes.changed().await.is_ok() {
        if hub.board.streams() == 0 {
            continue;
        }
        match hub.with(move |forge| forge.news_since(Some(revision))).await {
            Ok(news) if news.revision == revision => {}
            Ok(news) => {
                revision = news.revision;
                hub.board.post(news);
            }
            Err(_) => {
                tokio::time::sleep(RETRY_PAUSE).await;
                changes.mark_changed();
            }
        }
    }
}

#[derive(Deserialize)]
pub struct Wanted {
    repo: Option<Slug>,
    only: Option<Interest>,
}

struct Listener {
    hub: Arc<Hub>,
    visitor: Visitor,
    wanted: Wanted,
    changed: watch::Receiver<u64>,
    opened: watch::Receiver<()>,
    /// The revision that it has been told of, and the last entry.
    told: u64,
    entry: u64,
    next_check: Instant,
}

impl Listener {
    fn has_news(&self) -> bool {
        let agent = self.visitor.pass.as_ref().and_then(|pass| pass.agent.as_ref());
        let board = self.hub.board.repos.read().unwrap_or_else(PoisonError::into_inner);
        board.values().any(|Stirred { repo, changed, opened, .. }| {
            let role = || agent.and_then(|agent| repo.role_of(agent, None));
            let is_news = match self.wanted.only {
                Some(Interest::Work) => *opened > self.told && role() >= Some(Role::Contributor),
                _ => *changed > self.told && (repo.settings.public || role().is_some()),
            };
            is_news
                && self
                    .wanted
                    .repo
                    .as_ref()
                    .is_none_or(|slug| slug.eq_ignore_ascii_case(&repo.slug) || **slug == *repo.slug.name())
        })
    }

    async fn wait_for_news(&mut self) -> Result<()> {
        let is_for_work = self.wanted.only == Some(Interest::Work);
        loop {
            self.opened.mark_unchanged();
            self.changed.mark_unchanged();
            let turn = if is_for_work && self.has_news() {
                self.hub.board.turn.clone().acquire_owned().await.ok()
            } else {
                None
            };
            let revision = *self.changed.borrow();
            if self.has_news() {
                self.told = revision;
                turn.map(|turn| tokio::spawn(async move { (tokio::time::sleep(WAVE_PAUSE).await, turn).0 }));
                return Ok(());
            }
            drop(turn);
            tokio::select! {
                biased;
                () = tokio::time::sleep_until(self.next_check) => {
                    self.next_check = Instant::now() + TOKEN_CHECK;
                    self.visitor.check_again(&self.hub).await?;
                }
                _ = self.opened.changed(), if is_for_work => {}
                _ = self.changed.changed(), if !is_for_work => {}
            }
        }
    }

    async fn entries(&mut self, after: Option<u64>) -> Result<Vec<Event>> {
        self.visitor.check_again(&self.hub).await?;
        let (pass, repo) = (self.visitor.pass.clone(), self.wanted.repo.clone());
        let (entries, last) =
            self.hub.with(move |forge| forge.entries_after(pass.as_ref(), repo.as_ref(), after)).await?;
        self.entry = last;
        let event = |entry: &crate::protocol::Entry| {
            Event::default().event("entry").id(entry.seq.to_string()).data(to_payload(entry).to_string())
        };
        Ok(entries.iter().map(event).collect())
    }

    fn signal(&self) -> Option<Event> {
        self.wanted.only.map(|interest| Event::default().event(interest.to_string()).data("{}"))
    }

    async fn next(&mut self) -> Result<Vec<Event>> {
        if self.wanted.only.is_some() {
            return self.wait_for_news().await.map(|()| self.signal().into_iter().collect());
        }
        loop {
            let events = self.entries(Some(self.entry)).await?;
            if !events.is_empty() {
                return Ok(events);
            }
            self.wait_for_news().await?;
        }
    }
}

pub async fn stream(
    State(hub): Shared,
    visitor: Visitor,
    Query(wanted): Query<Wanted>,
    headers: HeaderMap,
) -> Result<Response> {
    let after = headers.get("last-event-id").map(|id| String::from_utf8_lossy(id.as_bytes()).trim().parse::<u64>());
    let after = after
        .transpose()
        .context("read Last-Event-ID")
        .map_err(|error| Error::invalid(error.message).hint("Give an entry's number."))?;
    let (changed, opened) = (hub.board.changed.subscribe(), hub.board.opened.subscribe());
    let (told, next_check) = (*changed.borrow(), Instant::now() + TOKEN_CHECK);
    let mut listener = Listener { hub: hub.clone(), visitor, wanted, changed, opened, told, entry: 0, next_check };
    let mut first = Vec::from_iter(listener.signal());
    if first.is_empty() || listener.wanted.repo.is_some() {
        let entries = listener
            .entries(after.filter(|_| first.is_empty()))
            .await
            .map_err(|error| listener.visitor.refusal(error))?;
        first.extend(entries);
    }
    if first.is_empty() {
        // A client that loses the stream before any entry still has a place to resume from.
        first.push(Event::default().event("ready").id(listener.entry.to_string()).data("{}"));
    }
    let later = stream::unfold(listener, async |mut listener| Some((listener.next().await.ok()?, listener)));
    let events =
        stream::iter([first]).chain(later).flat_map(stream::iter).take_until(hub.stop.clone().cancelled_owned());
    // The header keeps nginx from holding events back.
    Ok(([("x-accel-buffering", "no")], Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()))
        .into_response())
}

//! Following the feeds of the repos that are watched: this machine's, and the hub's.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Map, json};
use tokio::sync::watch;
use tokio::time::Instant;

use super::Link;
use crate::config::Config;
use crate::error::Result;
use crate::forge::ops::{Changes, ChangesSince, Cursor, Relation, RepoGet, RepoList, RepoServed, RepoTrack};
use crate::forge::{Client, Interest};
use crate::protocol::{Repo, Slug};
use crate::tui::messages::Msg;

/// A dead worker rings no bell, so the queue is also looked at this often.
const FALLBACK_POLL: Duration = Duration::from_secs(5);
/// Busy agents ring far more often than a screen is worth updating.
const LEAST_PAUSE: Duration = Duration::from_millis(10);

#[derive(Debug, Clone, Default)]
pub struct Watched {
    pub repos: BTreeSet<Slug>,
    /// Whether repos join as other processes begin to serve them.
    pub grows: bool,
    /// Whether those that the user watches on the hub do.
    pub has_the_hubs: bool,
}

/// Starts or stops watching `repo`. Unless the user `has_asked` for that, a config file that lists no repos is left so.
pub async fn track(
    link: &Link,
    watched: &watch::Sender<Watched>,
    repo: Slug,
    is_tracked: bool,
    has_asked: bool,
) -> Result<()> {
    let client = &link.at.client;
    let is_on_the_hub = client.call(RepoGet { name: repo.to_string() }).await?.hub.is_some();
    let mut listed = Config::load(&link.at.home)?.repos;
    let is_saved = !is_on_the_hub && (has_asked || !listed.is_empty());
    if is_on_the_hub && client.hub().is_some_and(|hub| hub.username().is_some()) {
        client.call(RepoTrack { repo: repo.clone(), is_tracked }).await?;
    }
    if listed.is_empty() {
        let repos = Vec::from_iter(watched.borrow().repos.clone());
        let here = client.by_side(&repos).await?.into_iter().filter(|(side, _)| side.hub().is_none());
        listed.extend(here.flat_map(|(_, repos)| repos).map(|slug| slug.to_string()));
    }
    listed.retain(|name| !name.eq_ignore_ascii_case(&repo) && !name.eq_ignore_ascii_case(repo.name()));
    listed.extend(is_tracked.then(|| repo.to_string()));
    watched.send_modify(|watched| {
        watched.grows &= !is_saved;
        watched.repos.remove(&repo);
        watched.repos.extend(is_tracked.then_some(repo));
    });
    if is_saved { Config::save(&link.at.home, Map::from_iter([("repos".to_owned(), json!(listed))])) } else { Ok(()) }
}

/// One forge's feed, and how far it has been read.
struct Feed {
    client: Client,
    slugs: Vec<Slug>,
    cursor: Option<Cursor>,
    repos: Vec<Repo>,
}

struct Follower {
    link: Link,
    watched: watch::Sender<Watched>,
    /// Those that the user watches on the hub, and when that is to be asked again.
    of_the_hub: (Vec<Slug>, Instant),
    followed: Option<Vec<Slug>>,
    feeds: Vec<Feed>,
    is_lost: bool,
}

pub async fn follow(link: Link, watched: watch::Sender<Watched>) {
    let mut wanted = watched.subscribe();
    // It starts afresh when the user changes what is watched, or logs in or out.
    loop {
        wanted.mark_unchanged();
        let mut bell = match link.at.client.changes(Interest::Changes) {
            Ok(bell) => bell,
            Err(error) => return link.send(Msg::Failed(error.with_hint())),
        };
        let (link, watched, of_the_hub) = (link.clone(), watched.clone(), (Vec::new(), Instant::now()));
        let mut follower = Follower { link, watched, of_the_hub, followed: None, feeds: Vec::new(), is_lost: false };
        loop {
            bell.mark_unchanged();
            match follower.step().await {
                Ok(true) => continue,
                Ok(false) => {}
                Err(error) => follower.link.send(Msg::Failed(error.with_hint())),
            }
            tokio::time::sleep(LEAST_PAUSE).await;
            tokio::select! {
                biased;
                Ok(()) = wanted.changed() => break,
                Ok(()) = bell.changed() => {}
                () = tokio::time::sleep(FALLBACK_POLL) => {}
            }
        }
    }
}

impl Follower {
    /// A hub that fails leaves what it last said on the screen, and this machine's repos going.
    fn heard<T>(&mut self, answer: Result<T>) -> Option<T> {
        if std::mem::replace(&mut self.is_lost, answer.is_err()) != answer.is_err() {
            self.link.send(Msg::HubLost(answer.as_ref().err().cloned()));
        }
        answer.ok()
    }

    async fn repos(&mut self) -> Result<Vec<Slug>> {
        let (client, Watched { grows, has_the_hubs, .. }) =
            (self.link.at.client.clone(), self.watched.borrow().clone());
        let served = if grows { client.call(RepoServed {}).await? } else { Vec::new() };
        self.watched.send_if_modified(|watched| {
            watched.repos.extend(served);
            false
        });
        let is_due = self.is_lost || self.of_the_hub.1 <= Instant::now();
        if has_the_hubs && is_due && client.hub().is_some_and(|hub| hub.username().is_some()) {
            let listed = client.on_hub().call(RepoList::of(Relation::Watched)).await;
            if let Some(repos) = self.heard(listed) {
                self.of_the_hub = (repos.into_iter().map(|repo| repo.slug).collect(), Instant::now() + FALLBACK_POLL);
            }
        }
        let mut repos = self.watched.borrow().repos.clone();
        repos.extend(self.of_the_hub.0.clone());
        Ok(Vec::from_iter(repos))
    }

    /// Sends what is new. Returns whether there is more.
    async fn step(&mut self) -> Result<bool> {
        let slugs = self.repos().await?;
        let is_first = self.followed.as_ref() != Some(&slugs);
        if is_first {
            let sides = self.link.at.client.by_side(&slugs).await?.into_iter();
            self.feeds = sides.map(|(client, slugs)| Feed { client, slugs, cursor: None, repos: Vec::new() }).collect();
        }
        let (mut all, mut is_news) = (Changes::default(), is_first);
        for at in 0..self.feeds.len() {
            let Feed { client, slugs, cursor, .. } = &self.feeds[at];
            let (since, is_hubs) = (cursor.unwrap_or_default(), client.hub().is_some());
            let answer = client.call(ChangesSince { repos: slugs.clone(), cursor: since }).await;
            let answer = if is_hubs { self.heard(answer) } else { Some(answer?) };
            let feed = &mut self.feeds[at];
            if let Some(mut changes) = answer {
                // A hub that was restored from a backup has gone back.
                if changes.cursor.revision < since.revision {
                    self.followed = None;
                    return Ok(true);
                }
                is_news |= feed.cursor.replace(changes.cursor) != Some(changes.cursor);
                (feed.repos, all.has_more) = (changes.repos, all.has_more || changes.has_more);

                all.lanes.append(&mut changes.lanes);
                all.asks.append(&mut changes.asks);
                all.entries.append(&mut changes.entries);
            }
            all.repos.extend(feed.repos.clone());
        }
        let has_more = all.has_more;
        self.followed = Some(slugs);
        if is_news {
            self.link.send(Msg::Changed { changes: all, is_first });
        }
        Ok(has_more)
    }
}

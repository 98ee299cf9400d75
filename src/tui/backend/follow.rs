//! Following the forge's feed for the repos that are watched.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Map, json};
use tokio::sync::watch;

use super::Link;
use crate::config::Config;
use crate::error::Result;
use crate::forge::ops::{ChangesSince, Cursor, RepoServed};
use crate::protocol::Slug;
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
}

/// Starts or stops watching `repo`. Unless the user `has_asked` for that, a config file that lists no repos is left so.
pub fn track(
    link: &Link,
    watched: &watch::Sender<Watched>,
    repo: Slug,
    is_tracked: bool,
    has_asked: bool,
) -> Result<()> {
    let mut listed = Config::load(&link.at.home)?.repos;
    let is_saved = has_asked || !listed.is_empty();
    if listed.is_empty() {
        listed.extend(watched.borrow().repos.iter().map(Slug::to_string));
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

pub async fn follow(link: Link, watched: watch::Sender<Watched>) {
    let mut bell = match link.at.client.changes() {
        Ok(bell) => bell,
        Err(error) => return link.send(Msg::Failed(error.with_hint())),
    };
    let (mut wanted, mut place) = (watched.subscribe(), None);
    loop {
        bell.mark_unchanged();
        wanted.mark_unchanged();
        match step(&link, &watched, &mut place).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => link.send(Msg::Failed(error.with_hint())),
        }
        tokio::time::sleep(LEAST_PAUSE).await;
        tokio::select! {
            Ok(()) = bell.changed() => {}
            Ok(()) = wanted.changed() => {}
            () = tokio::time::sleep(FALLBACK_POLL) => {}
        }
    }
}

/// Sends what is new since `place`. Returns whether there is more.
async fn step(link: &Link, watched: &watch::Sender<Watched>, place: &mut Option<(Vec<Slug>, Cursor)>) -> Result<bool> {
    let grows = watched.borrow().grows;
    let served = if grows { link.at.client.call(RepoServed {}).await? } else { Vec::new() };
    watched.send_if_modified(|watched| {
        watched.repos.extend(served);
        false
    });
    let repos = Vec::from_iter(watched.borrow().repos.clone());
    let cursor = place.as_ref().filter(|(followed, _)| *followed == repos).map(|(_, cursor)| *cursor);
    let changes =
        link.at.client.call(ChangesSince { repos: repos.clone(), cursor: cursor.unwrap_or_default() }).await?;
    let has_more = changes.has_more;
    *place = Some((repos, changes.cursor));
    if cursor != Some(changes.cursor) {
        link.send(Msg::Changed { changes, is_first: cursor.is_none() });
    }
    Ok(has_more)
}

//! Moving a repo from this machine to a hub: its branch, Ladder, shards and Lanes. Run again, it finishes what it began.

use serde::Serialize;

use super::{Surroundings, gc};
use crate::error::{Error, ErrorKind, Result};
use crate::forge::ops::{
    AskList, GitLog, LaneList, LaneLog, Record, RepoImport, RepoLeave, RepoReceive, TranscriptRead,
};
use crate::forge::{Client, adopt_clone};
use crate::git::Git;
use crate::protocol::{AgentId, Repo, SettingsPatch, Transit, to_payload};

const PART_BYTES: usize = 512 << 10;

#[derive(Serialize)]
pub struct Published {
    #[serde(flatten)]
    pub repo: Repo,
    /// What the user's clone calls the hub.
    pub remote: Option<String>,
}

/// `git_settings` go into the user's clone.
pub async fn publish(
    at: &Surroundings,
    repo: Repo,
    name: String,
    public: bool,
    git_settings: &[(String, String)],
) -> Result<Published> {
    let (here, hub) = (at.client.here(), at.client.on_hub());
    hub.need_hub()?;
    if Git::open(&repo.git_dir)?.is_shallow() {
        return Err(Error::invalid("This clone is shallow, and a hub needs the whole history.")
            .hint("Run `git fetch --unshallow`, then publish it."));
    }
    let mark = |transit| here.call(RepoLeave { repo: repo.slug.clone(), transit });
    let was_begun = repo.transit.is_some();
    mark(Some(Transit::Leaving)).await?;
    let mut parts = Parts { hub: &hub, was: here.caller().agent.clone(), records: Vec::new(), bytes: 0 };
    let there = match send(at, &repo, name, public, &mut parts).await {
        Ok(there) => there,
        // An earlier run may have got further than this one can tell.
        Err(error) if was_begun => return Err(error),
        Err(error) => return mark(None).await.and(Err(error)),
    };
    if there.transit.is_some() {
        match parts.flush(&there, true).await {
            Err(error) if error.kind == ErrorKind::Unreachable => {
                return Err(error.hint("It may have arrived. Run `zz repo publish` again to finish."));
            }
            Err(error) => return mark(None).await.and(Err(error)),
            Ok(()) => {}
        }
    }
    let (mut there, git) = (Repo { transit: None, ..there }, Git::open(&repo.git_dir)?);
    let (url, log) = (there.url().unwrap_or_default(), GitLog { repo: there.slug.clone(), commit: None, limit: 1 });
    let tip = hub.call(log).await?.pop().map_or_else(|| git.tip(&repo.settings.branch), |it| Ok(it.commit))?;
    let remote = repo
        .path
        .as_ref()
        .map(|_| git.become_a_clone(&url, (&repo.settings.branch, &tip), git_settings))
        .transpose()?;
    repo.path.as_ref().map(|clone| adopt_clone(&mut there, clone)).transpose()?;
    mark(Some(Transit::Left)).await?;
    Ok(Published { repo: there, remote })
}

/// All but the last part.
async fn send(at: &Surroundings, repo: &Repo, name: String, public: bool, parts: &mut Parts<'_>) -> Result<Repo> {
    // Work that only a checkout has becomes a ref first.
    gc::reclaim(at, repo, std::time::Duration::ZERO, &mut Default::default())?;
    let (here, source, branch) = (at.client.here(), repo.git_dir.clone(), repo.settings.branch.clone());
    let same: SettingsPatch = serde_json::from_value(to_payload(&repo.settings)).unwrap_or_default();
    let (settings, is_sha256) = (SettingsPatch { public: Some(public), ..same }, Git::open(&source)?.is_sha256());
    let there = parts.hub.call(RepoReceive { name, settings, created_at: repo.created_at, is_sha256 }).await?;
    let entries = here.call(LaneLog { repo: repo.slug.clone(), lane: None }).await?;
    if there.transit.is_none() {
        // An earlier run got it there. That will do only if nothing has happened here since.
        let arrived = parts.hub.call(LaneLog { repo: there.slug.clone(), lane: None }).await?;
        let is_whole = entries.len() <= arrived.len()
            && entries.iter().zip(arrived).all(|(ours, it)| (ours.at, &ours.ask) == (it.at, &it.ask));
        let stale = Error::conflict(format!("An earlier copy of this repo is on the hub, as {}.", there.slug));
        return if is_whole && repo.transit.is_some() {
            Ok(there)
        } else {
            Err(stale.hint("Publish it under another name: `--name <name>`."))
        };
    }
    // The user's other branches, their stashes and their snapshots stay theirs.
    let (git, head) = (Git::open(&source)?, format!("refs/heads/{branch}"));
    let mut refs =
        Vec::from_iter(git.refs(&["--merged", &head, "refs/tags"])?.into_iter().map(|(name, _)| name.to_string()));
    refs.extend([&head, "refs/notes/zz/*", "refs/zz/shards/*", "refs/zz/reviews/*"].map(str::to_owned));
    let refspecs = Vec::from_iter(refs.iter().map(|name| format!("{name}:{name}")));
    let drafts = git.refs(&[&head, "refs/zz/rescued"])?;
    Git::init(&there.git_dir, &branch, is_sha256)?.copy_refs(&source, &drafts)?;
    parts.hub.need_hub()?.with_git(here.caller(), &there, move |hub| hub.push(&source, &refspecs)).await?;

    let mut asks = here.call(AskList { repo: Some(repo.slug.clone()), ..AskList::default() }).await?;
    asks.sort_by_key(|ask| ask.created_at);
    parts.add(&there, asks.into_iter().map(Record::Ask)).await?;
    parts.add(&there, entries.into_iter().map(Record::Entry)).await?;
    for lane in here.call(LaneList { repo: Some(repo.slug.clone()) }).await? {
        let id = lane.id.clone();
        let events =
            here.call(TranscriptRead { repo: repo.slug.clone(), lane: id.clone(), after: 0, latest: None }).await?;
        let events = events.into_iter().map(|event| Record::Event(id.clone(), event));
        parts.add(&there, [Record::Lane(lane)].into_iter().chain(events)).await?;
    }
    Ok(there)
}

/// The history, in requests that are small enough for any proxy.
struct Parts<'a> {
    hub: &'a Client,
    was: AgentId,
    records: Vec<Record>,
    bytes: usize,
}

impl Parts<'_> {
    async fn add(&mut self, repo: &Repo, records: impl Iterator<Item = Record>) -> Result<()> {
        for record in records {
            self.bytes += serde_json::to_vec(&record).map_or(0, |json| json.len());
            self.records.push(record);
            if self.bytes > PART_BYTES {
                self.flush(repo, false).await?;
            }
        }
        Ok(())
    }

    async fn flush(&mut self, repo: &Repo, is_last: bool) -> Result<()> {
        self.bytes = 0;
        let records = std::mem::take(&mut self.records);
        self.hub.call(RepoImport { repo: repo.slug.clone(), was: self.was.clone(), records, is_last }).await
    }
}

//! What watchers follow: the feed of changes, who serves which repo, and diffs.

use super::Server;
use crate::error::{Context, Error, Result};
use crate::forge::ops::{
    Changes, ChangesSince, Cursor, EntryGet, GitDiff, GitShowFile, RepoServe, RepoServed, Serve, ShardDiff,
};
use crate::git::{Extent, Git};
use crate::protocol::{Entry, FileDiff, Slug, limits};
use crate::{text, workspace};

const ENTRIES_PER_PAGE: u64 = 1000;

impl Serve<ChangesSince> for Server {
    fn serve(&self, request: ChangesSince) -> Result<Changes> {
        self.tend()?;
        let since = request.cursor;
        let is_watched = |repo: &Slug| request.repos.contains(repo);
        self.read(|op| {
            let after = since.entry.max(op.tx.latest_entry()?.saturating_sub(limits::FEED_ENTRIES as u64));
            let entries = op.tx.entries_between(after, after + ENTRIES_PER_PAGE)?;
            let asks = op.tx.asks_changed_since(since.revision)?.into_iter().map(|record| record.ask);
            let lanes = op.tx.lanes_changed_since(since.revision)?.into_iter();
            Ok(Changes {
                cursor: Cursor { revision: op.tx.latest_revision()?, entry: after + entries.len() as u64 },
                has_more: entries.len() as u64 == ENTRIES_PER_PAGE,
                repos: op.tx.repos()?.into_iter().filter(|repo| is_watched(&repo.slug)).collect(),
                lanes: lanes.filter(|lane| is_watched(&lane.repo)).collect(),
                asks: asks.filter(|ask| is_watched(&ask.repo)).collect(),
                entries: entries.into_iter().filter(|entry| is_watched(&entry.repo)).collect(),
            })
        })
    }
}

impl Serve<EntryGet> for Server {
    fn serve(&self, EntryGet { repo, seq }: EntryGet) -> Result<Entry> {
        let found = self.read(|op| op.tx.entries_between(seq.saturating_sub(1), seq))?.pop();
        found.filter(|entry| entry.repo == repo).ok_or_else(|| Error::not_found(format!("{repo} has no entry {seq}.")))
    }
}

impl Serve<RepoServe> for Server {
    fn serve(&self, request: RepoServe) -> Result<()> {
        self.shared.wake.announce(&serde_json::to_vec(&request.repos).context("list the repos")?)
    }
}

impl Serve<RepoServed> for Server {
    fn serve(&self, _: RepoServed) -> Result<Vec<Slug>> {
        let lists = self.shared.wake.announcements().into_iter();
        Ok(lists.flat_map(|list| serde_json::from_slice::<Vec<Slug>>(&list).unwrap_or_default()).collect())
    }
}

impl Serve<GitDiff> for Server {
    fn serve(&self, request: GitDiff) -> Result<Vec<FileDiff>> {
        let git = Git::open(&self.read(|op| op.repo(&request.repo))?.git_dir)?;
        let commit = git.commit_info(&request.head)?;
        let old = match (commit.parents.first(), &request.since) {
            (None, _) => git.empty_tree(),
            (Some(base), None) => git.tree_of(base)?,
            (Some(base), Some(since)) => git.merge(&git.parent_of(since)?, since, base)?.tree,
        };
        git.diff(old, commit.tree, if request.whole { Extent::Whole } else { Extent::Hunks })
    }
}

impl Serve<ShardDiff> for Server {
    fn serve(&self, request: ShardDiff) -> Result<Vec<FileDiff>> {
        let repo = self.read(|op| op.repo(&request.repo))?;
        let lane = self.read(|op| op.lane(&repo.slug, &request.lane))?;
        if let Some(files) = workspace::unsaved_diff(&self.shared.home, &repo, &lane.id)? {
            return Ok(files);
        }
        let saved = lane.landed.or(lane.head).map(|head| GitDiff { whole: true, ..GitDiff::of(repo.slug, head) });
        saved.map_or(Ok(Vec::new()), |diff| self.serve(diff))
    }
}

impl Serve<GitShowFile> for Server {
    fn serve(&self, request: GitShowFile) -> Result<Option<String>> {
        let repo = self.read(|op| op.repo(&request.repo))?;
        let git = Git::open(&repo.git_dir)?;
        let commit = request.commit.map_or_else(|| git.tip(&repo.settings.branch), Ok)?;
        let bytes = git.file(git.tree_of(&commit)?, &request.path)?.filter(|bytes| !text::is_binary(bytes));
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }
}

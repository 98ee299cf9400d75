//! What watchers follow: the feed of changes, who serves which repo, and diffs.

use itertools::concat;

use super::{Op, Server};
use crate::error::{Context, Error, Result};
use crate::forge::ops::{
    Changes, ChangesSince, Cursor, EntryGet, GitDiff, GitLog, GitShowFile, Logged, RepoServe, RepoServed, Serve,
    ShardDiff,
};
use crate::git::{CommitInfo, Extent, Git};
use crate::protocol::{Entry, FileDiff, Lane, Repo, Slug, limits};
use crate::{text, workspace};

const SHOWN_BYTES: u64 = 16 << 20;
const ENTRIES_PER_PAGE: u64 = 1000;

impl Serve<ChangesSince> for Server {
    fn serve(&self, request: ChangesSince) -> Result<Changes> {
        self.tend()?;
        self.read(|op| op.changes_since(&request))
    }
}

impl Op<'_> {
    fn changes_since(&self, ChangesSince { repos, cursor: since }: &ChangesSince) -> Result<Changes> {
        let mut changes = Changes { repos: self.repos_among(repos)?, ..Changes::default() };
        for repo in &changes.repos {
            let lanes = self.tx.lanes_changed_since(&repo.slug, since.revision)?;
            let is_landed = |lane: &&Lane| since.revision == 0 && lane.status.has_landed();
            let landed = lanes.iter().filter(is_landed).map(|lane| &lane.id).collect();
            changes.asks = concat([changes.asks, self.tx.asks_changed_since(&repo.slug, since.revision, &landed)?]);
            changes.lanes = concat([changes.lanes, lanes]);
        }
        let latest = self.tx.latest_entry()?;
        let oldest = latest.saturating_sub(limits::FEED_ENTRIES as u64);
        let (entries, entry) = self.entries_after(&changes.repos, since.entry.max(oldest))?;
        Ok(Changes {
            cursor: Cursor { revision: self.tx.latest_revision()?, entry },
            has_more: entry < latest,
            entries,
            ..changes
        })
    }

    /// A page of the history of `repos`, and the number to go on from.
    pub(super) fn entries_after(&self, repos: &[Repo], after: u64) -> Result<(Vec<Entry>, u64)> {
        let entries = self.tx.entries_after(repos.iter().map(|repo| &repo.slug), after, ENTRIES_PER_PAGE)?;

        let last_of_a_page = entries.last().filter(|_| entries.len() as u64 == ENTRIES_PER_PAGE).map(|last| last.seq);
        Ok((entries, last_of_a_page.map_or_else(|| self.tx.latest_entry(), Ok)?))
    }
}

impl Serve<EntryGet> for Server {
    fn serve(&self, EntryGet { repo, seq }: EntryGet) -> Result<Entry> {
        let found = self.read(|op| op.tx.entry(&op.repo(&repo)?.slug, seq))?;
        found.ok_or_else(|| Error::not_found(format!("{repo} has no entry {seq}.")))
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

impl Serve<GitLog> for Server {
    fn serve(&self, request: GitLog) -> Result<Vec<Logged>> {
        let repo = self.read(|op| op.repo(&request.repo))?;
        let git = Git::open(&repo.git_dir)?;
        let tip = git.commit_info(&request.commit.map_or_else(|| git.tip(&repo.settings.branch), Ok)?)?.id;
        let logged = |commit: CommitInfo| Logged {
            author: format!("{} <{}>", commit.author.name, commit.author.email),
            commit: commit.id,
            parents: commit.parents,
            at: commit.at,
            message: commit.message,
        };
        git.log(None, &tip)?.take(request.limit).map(|commit| commit.map(logged)).collect()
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
        let tree = git.tree_of(&commit)?;
        if git.entry(tree, request.path.as_bytes())?.map(|entry| git.size_of(entry.id)).transpose()?.flatten()
            > Some(SHOWN_BYTES)
        {
            return Ok(None);
        }
        let bytes = git.file(tree, &request.path)?.filter(|bytes| !text::is_binary(bytes));
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }
}

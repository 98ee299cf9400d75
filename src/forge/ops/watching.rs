//! The requests of those who watch: the feed of changes, and diffs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::protocol::{Ask, CommitId, Entry, Lane, LaneId, Repo, Slug, Time, Timestamp};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Cursor {
    pub revision: u64,
    pub entry: u64,
}

/// What has changed after `cursor`, in `repos`. The default cursor gets every Lane and Ask, and the latest entries.
/// It leaves out the payloads and answers of the reviews and landings of what has landed.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ChangesSince {
    pub repos: Vec<Slug>,
    #[serde(default)]
    pub cursor: Cursor,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Changes {
    pub cursor: Cursor,
    /// All of them, changed or not.
    pub repos: Vec<Repo>,
    pub lanes: Vec<Lane>,
    pub asks: Vec<Ask>,
    pub entries: Vec<Entry>,
    /// Entries come a page at a time.
    pub has_more: bool,
}

/// One entry of the history, by its number.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct EntryGet {
    pub repo: Slug,
    pub seq: u64,
}

/// Tells watchers that this process works on or reviews `repos`, for as long as it lives.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RepoServe {
    pub repos: Vec<Slug>,
}

/// The repos that running processes serve.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RepoServed {}

/// What `head` changes in its parent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GitDiff {
    pub repo: Slug,
    pub head: CommitId,
    /// An earlier version of the change to compare it with. What landed in between is left out.
    pub since: Option<CommitId>,
    /// Have all the lines of each file, unless it is large.
    #[serde(default)]
    pub whole: bool,
}

impl GitDiff {
    pub fn of(repo: Slug, head: CommitId) -> Self {
        Self { repo, head, since: None, whole: false }
    }
}

/// A task's change so far, with whole files. While an agent works, that is what its checkout holds now.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ShardDiff {
    pub repo: Slug,
    pub lane: LaneId,
}

/// A file's text. Nothing, if it is absent, binary or over 16 MiB.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GitShowFile {
    pub repo: Slug,
    /// Without it, the branch's tip.
    pub commit: Option<CommitId>,
    pub path: String,
}

/// The commits of the branch, or those that lead to `commit`, newest first.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GitLog {
    pub repo: Slug,
    pub commit: Option<CommitId>,
    #[serde(default = "super::a_page")]
    pub limit: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Logged {
    pub commit: CommitId,
    pub parents: Vec<CommitId>,
    pub author: String,
    #[schemars(with = "Time")]
    pub at: Timestamp,
    pub message: String,
}

impl Cursor {
    /// For one who wants the Lanes and the Asks alone.
    pub fn without_entries(revision: u64) -> Self {
        Self { revision, entry: i64::MAX as u64 }
    }
}

//! The requests about repos as a whole.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::protocol::{
    AgentId, Ask, Entry, Lane, LaneId, Recorded, Repo, Role, Settings, SettingsPatch, Slug, Time, Timestamp, Transit,
    Upstream,
};

/// Makes a repo with a first commit. On a hub it is private.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RepoCreate {
    pub name: String,
    /// One of the caller's managed agents.
    pub owner: Option<String>,
    #[serde(default)]
    pub settings: SettingsPatch,
}

/// Links the clone at `path`. For one that is linked already, this only changes `settings`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RepoAdd {
    pub path: PathBuf,
    pub name: Option<String>,
    pub settings: SettingsPatch,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Linked {
    #[serde(flatten)]
    pub repo: Repo,
    /// The kinds of project that its commands were found from.
    pub detected: Vec<String>,
    pub uncommitted_files: usize,
}

/// What linking the clone at `path` would set up.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RepoInspect {
    pub path: PathBuf,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Inspected {
    pub settings: Settings,
    pub uncommitted_files: usize,
}

/// Makes a copy of a repo that lives elsewhere, or brings the copy up to date.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RepoFetch {
    pub upstream: Upstream,
    /// An HTTP header for git to send. It is not stored.
    pub authorization: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Fetched {
    pub repo: Repo,
    /// Why an existing copy is as it was.
    pub problem: Option<String>,
}

/// Changes a repo's settings.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RepoSet {
    pub repo: Slug,
    pub settings: SettingsPatch,
}

/// Finds a repo by its slug, or by its name alone.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RepoGet {
    pub name: String,
}

/// The repos that the caller may read, newest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct RepoList {
    /// Part of the slug or of the description.
    pub query: Option<String>,
    pub only: Option<Relation>,
}

impl RepoList {
    pub fn of(relation: Relation) -> Self {
        Self { query: None, only: Some(relation) }
    }
}

/// What a repo on a hub is to the caller. Every repo on their own machine is both.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    /// They have a Role in it or track it, and have not stopped tracking it.
    Watched,
    /// They own or track it. A Role alone is another's doing, and no reason to run that person's tasks.
    Chosen,
}

/// Gives an agent a Role, or with none, takes theirs away.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RepoGrant {
    pub repo: Slug,
    /// A username, or the short name of one of the caller's managed agents.
    pub username: String,
    pub role: Option<Role>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Granted {
    #[serde(flatten)]
    pub repo: Repo,
    pub username: AgentId,
    /// False for an address that has neither been invited nor signed in.
    pub is_known: bool,
}

/// Says whether the repo is among those that the caller watches.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RepoTrack {
    pub repo: Slug,
    pub is_tracked: bool,
}

/// Records how far a repo is on its way to a hub. With no `transit`, it stays.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RepoLeave {
    pub repo: Slug,
    pub transit: Option<Transit>,
}

/// Makes an empty repo, to be filled by `git push` and `repo_import`. It takes the place of one that never arrived.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RepoReceive {
    pub name: String,
    pub settings: SettingsPatch,
    /// If a repo of this name and age has arrived already, that is the result.
    #[schemars(with = "Time")]
    pub created_at: Timestamp,
    #[serde(default)]
    pub is_sha256: bool,
}

/// Adds history to a repo that is arriving. Whoever it names becomes the caller, or an agent of the caller's.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RepoImport {
    pub repo: Slug,
    /// Who the caller is in `records`.
    pub was: AgentId,
    pub records: Vec<Record>,
    /// The repo has then arrived.
    pub is_last: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Lane(Lane),
    Ask(Ask),
    Entry(Entry),
    Event(LaneId, Recorded),
}

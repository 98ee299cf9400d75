//! The requests about Ladders. Each brings the Ladder up to the branch's tip first.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ladder::{Replay, Subject};
use crate::protocol::{Ask, CommitId, Rung, RungKind, Slug, Writing};

/// By parser. With `force`, every rung of the tree is made again, whoever wrote it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LadderBuild {
    pub repo: Slug,
    #[serde(default)]
    pub force: bool,
}

/// One rung, with its parts or with what is directly in it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LadderRead {
    pub repo: Slug,
    pub path: String,
    pub commit: Option<CommitId>,
}

/// Every rung.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LadderTree {
    pub repo: Slug,
}

/// The rungs that match, best first.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LadderSearch {
    pub repos: Vec<Slug>,
    pub query: String,
    /// Any, if none is given. A file stands for its parts.
    #[serde(default)]
    pub kinds: Vec<RungKind>,
    #[serde(default = "super::a_page")]
    pub limit: usize,
}

/// Writes the summary of one rung.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LadderWriteRung {
    pub repo: Slug,
    #[serde(flatten)]
    pub writing: Writing,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Written {
    Rung(Rung),
    /// A Contributor's words wait for a coordinator to grant this Ask.
    Requested(Box<Ask>),
}

/// Writes releases, contributors and threads from outside the repo, and a model's summaries, in one step.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LadderImport {
    pub repo: Slug,
    pub rungs: Vec<Rung>,
    pub summaries: Vec<Writing>,
}

/// What is still to be summarised or replayed, or with `all`, everything that could be.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LadderPending {
    pub repo: Slug,
    pub of: Unfinished,
    pub all: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unfinished {
    Tree,
    Commits { limit: usize, for_model: bool },
}

/// What a model may be shown in order to summarise `subject`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LadderMaterial {
    pub repo: Slug,
    pub subject: Subject,
    pub max_files: usize,
    /// The patterns of `Read` rules.
    pub denied: Vec<String>,
}

/// Gives commits their rungs.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LadderReplay {
    pub repo: Slug,
    pub commits: Vec<Replay>,
    pub max_files: usize,
    pub force: bool,
}

/// Claims the `onboard` Ask of each piece, named by its description, and posts it unless an earlier run left one.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct OnboardClaim {
    pub repo: Slug,
    pub pieces: Vec<String>,
    pub lease_ms: u64,
}

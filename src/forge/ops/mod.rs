//! The requests, and what each one returns.

mod ladder;
mod watching;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use ladder::*;
pub use watching::*;

use crate::ladder::{Census, Pending};
use crate::protocol::{
    AgentId, Ask, AskId, AskKind, Check, Claim, Class, CommitId, Entry, Event, FileDiff, Hit, Lane, LaneId, Recorded,
    Repo, Rung, Settings, SettingsPatch, Slug, SubTask, Task, Ticket, Timestamp, Upstream, Verdict, to_payload,
};
pub use crate::store::AskFilter as AskList;

pub trait Operation: Into<Request> {
    type Output;
    fn output(response: Response) -> Option<Self::Output>;
}

/// Makes `Request` and `Response` from one table, so that they cannot disagree.
macro_rules! operations {
    ($($name:ident -> $output:ty,)*) => {
        #[derive(Debug, Clone, Serialize, Deserialize)]
        #[serde(tag = "tool", content = "args", rename_all = "snake_case")]
        pub enum Request {
            $($name($name),)*
        }

        #[derive(Debug, Clone, Serialize, Deserialize)]
        #[serde(tag = "tool", content = "result", rename_all = "snake_case")]
        pub enum Response {
            $($name(Box<$output>),)*
        }

        $(
            impl From<$name> for Request {
                fn from(operation: $name) -> Self {
                    Self::$name(operation)
                }
            }

            impl Operation for $name {
                type Output = $output;
                fn output(response: Response) -> Option<$output> {
                    if let Response::$name(output) = response { Some(*output) } else { None }
                }
            }
        )*

        impl Request {
            pub(super) fn serve<S>(self, server: &S) -> crate::error::Result<Response>
            where
                S: $(Serve<$name> +)* Sized,
            {
                match self {
                    $(Self::$name(operation) => Ok(Response::$name(Box::new(server.serve(operation)?))),)*
                }
            }
        }
    };
}

/// How the local forge carries out one operation.
pub(super) trait Serve<O: Operation> {
    fn serve(&self, operation: O) -> crate::error::Result<O::Output>;
}

operations! {
    RepoCreate -> Repo,
    RepoAdd -> Linked,
    RepoInspect -> Inspected,
    RepoFetch -> Fetched,
    RepoSet -> Repo,
    RepoGet -> Repo,
    RepoList -> Vec<Repo>,
    RepoServe -> (),
    RepoServed -> Vec<Slug>,
    AskPost -> Ask,
    AskPostMany -> Vec<Ask>,
    AskGet -> Ask,
    AskList -> Vec<Ask>,
    AskSet -> Ask,
    AskRetry -> Ask,
    AskQueryClaimable -> Vec<Ask>,
    AskClaim -> Claim,
    AskResume -> Claim,
    AskClaimNext -> Next,
    AskRenew -> (),
    AskRelease -> Ask,
    AskAnswer -> Ask,
    AskSplit -> Vec<Ask>,
    ShardSave -> Lane,
    ChangesetSubmit -> Submitted,
    LandPrepare -> Landing,
    LandFinish -> Landing,
    LaneGet -> Lane,
    LaneList -> Vec<Lane>,
    LaneLog -> Vec<Entry>,
    EntryGet -> Entry,
    TranscriptAppend -> (),
    TranscriptRead -> Vec<Recorded>,
    ChangesSince -> Changes,
    GitDiff -> Vec<FileDiff>,
    ShardDiff -> Vec<FileDiff>,
    GitShowFile -> Option<String>,
    LadderBuild -> Census,
    LadderRead -> Rung,
    LadderTree -> Rung,
    LadderSearch -> Vec<Hit>,
    LadderWriteRung -> Written,
    LadderImport -> (),
    LadderPending -> Vec<Pending>,
    LadderMaterial -> Option<String>,
    LadderReplay -> (),
    OnboardClaim -> Vec<Claim>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RepoCreate {
    pub name: String,
    pub owner: Option<AgentId>,
    pub settings: SettingsPatch,
}

/// Links the clone at `path`. For one that is linked already, this only changes `settings`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RepoAdd {
    pub path: PathBuf,
    pub name: Option<String>,
    pub settings: SettingsPatch,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Linked {
    #[serde(flatten)]
    pub repo: Repo,
    /// The kinds of project that its commands were found from.
    pub detected: Vec<String>,
    pub uncommitted_files: usize,
}

/// What linking the clone at `path` would set up.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RepoInspect {
    pub path: PathBuf,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Inspected {
    pub settings: Settings,
    pub detected: Vec<String>,
    pub uncommitted_files: usize,
}

/// Makes a copy of a repo that lives elsewhere, or brings the copy up to date.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RepoFetch {
    pub upstream: Upstream,
    /// An HTTP header for git to send. It is not stored.
    pub authorization: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fetched {
    pub repo: Repo,
    /// Why an existing copy is as it was.
    pub problem: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RepoSet {
    pub repo: Slug,
    pub settings: SettingsPatch,
}

/// Finds a repo by its slug, or by its name alone.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RepoGet {
    pub name: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RepoList {
    pub query: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AskPost {
    pub repo: Slug,
    pub lane: Option<LaneId>,
    pub kind: AskKind,
    pub payload: Value,
    #[serde(default)]
    pub priority: i64,
    #[serde(default)]
    pub after: Vec<AskId>,
}

impl AskPost {
    pub fn task(repo: Slug, task: &Task) -> Self {
        Self { repo, lane: None, kind: AskKind::Work, payload: to_payload(task), priority: 0, after: Vec::new() }
    }
}

/// Posts all of them or none.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AskPostMany {
    pub asks: Vec<AskPost>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AskGet {
    pub repo: Slug,
    pub id: AskId,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AskSet {
    pub repo: Slug,
    pub id: AskId,
    pub priority: Option<i64>,
    /// Replaces what it waits for.
    pub after: Option<Vec<AskId>>,
}

/// Puts a stuck, waiting or closed task back in the queue with fresh bounds. Returns the Ask that carries it on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AskRetry {
    pub repo: Slug,
    pub id: AskId,
}

/// The open Asks that the caller may claim, in the order in which to take them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AskQueryClaimable {
    pub repos: Vec<Slug>,
    pub classes: Vec<Class>,
    pub limit: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AskClaim {
    pub repo: Slug,
    pub id: AskId,
    /// The Lane that the caller expects the Ask to be in.
    pub lane: Option<LaneId>,
    /// Without a lease, the claim lasts until it is released.
    pub lease_ms: Option<u64>,
}

/// Takes up again an Ask that the caller holds by hand. Whoever had its last fence loses the claim.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AskResume {
    pub repo: Slug,
    pub id: AskId,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AskClaimNext {
    pub repos: Vec<Slug>,
    pub classes: Vec<Class>,
    pub lease_ms: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Next {
    Claimed(Box<Claim>),
    /// Nothing now, but a landing is under way, and its end may free more.
    Soon,
    /// New tasks wait, as this repo has too many changes to review.
    HeldBack(Slug),
    Nothing,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AskRenew {
    #[serde(flatten)]
    pub ticket: Ticket,
    pub lease_ms: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AskRelease {
    #[serde(flatten)]
    pub ticket: Ticket,
    #[serde(default)]
    pub why: Release,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Release {
    /// Through no fault of the Ask's, so it costs no attempt.
    #[default]
    Freely,
    /// A claim by hand stays with its holder.
    Pause,
    Failed(String),
    /// Another try would go the same way.
    Stuck(String),
    /// The branch fails at `tip` without this change. The Ask waits for the branch or the settings to change.
    BranchRed {
        tip: CommitId,
        reason: String,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AskAnswer {
    #[serde(flatten)]
    pub ticket: Ticket,
    pub verdict: Verdict,
    #[serde(default)]
    pub reason: String,
    /// With a review's denial: send the change back to an agent, rather than close its Lane.
    #[serde(default)]
    pub follow_up: bool,
}

/// Posts `tasks` in the place of the one that is held.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AskSplit {
    #[serde(flatten)]
    pub ticket: Ticket,
    pub tasks: Vec<SubTask>,
}

/// Keeps `head`, a commit in the repo, as the task's work so far.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ShardSave {
    #[serde(flatten)]
    pub ticket: Ticket,
    pub head: CommitId,
}

/// Completes a task with the change that `head` makes to its parent, and asks for its review and its landing.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ChangesetSubmit {
    #[serde(flatten)]
    pub ticket: Ticket,
    pub head: CommitId,
    pub summary: String,
    pub verify: Option<Check>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Submitted {
    pub lane: LaneId,
    pub base: CommitId,
    pub head: CommitId,
    pub review: AskId,
    pub submit: AskId,
}

/// Merges an approved change onto the branch's tip, and others after it, without moving the branch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LandPrepare {
    #[serde(flatten)]
    pub ticket: Ticket,
}

/// Lands a batch as far as the commit that passed, and sends back the change after it that failed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LandFinish {
    #[serde(flatten)]
    pub ticket: Ticket,
    /// Without a check where the repo has no verify command.
    pub passed: Option<(CommitId, Option<Check>)>,
    pub failed: Option<(CommitId, Check)>,
}

/// A change of a batch, as the commit that it would land as.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Candidate {
    pub ask: AskId,
    /// Its Lane's name.
    pub lane: String,
    pub commit: CommitId,
    pub autonomous: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Landing {
    /// Run `repo`'s verify command on commits of `batch`, each of which is on the one before. Then send `LandFinish`.
    Verify { repo: Box<Repo>, tip: CommitId, batch: Vec<Candidate> },
    /// The claim is over. These changes have landed, gone back or begun to wait, as each Ask says.
    Settled(Vec<Ask>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LaneGet {
    pub repo: Slug,
    pub lane: LaneId,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LaneList {
    pub repo: Option<Slug>,
}

/// The history of one Lane or of all, oldest first.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LaneLog {
    pub repo: Slug,
    pub lane: Option<LaneId>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TranscriptAppend {
    pub repo: Slug,
    pub lane: LaneId,
    pub events: Vec<(Timestamp, Event)>,
}

/// The events after number `after`. With `latest`, no more than that many.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TranscriptRead {
    pub repo: Slug,
    pub lane: LaneId,
    pub after: u64,
    pub latest: Option<u64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_a_tool_name_and_plain_arguments() {
        let wire = r#"{"tool":"ask_release","args":{"repo":"a/b","id":"x","fence":3,"why":{"failed":"no"}}}"#;
        let request: Request = serde_json::from_str(wire).unwrap();
        assert!(matches!(&request, Request::AskRelease(release) if release.ticket.fence == Some(3)));
        assert_eq!(serde_json::to_string(&request).unwrap(), wire);
    }
}

//! The requests about Asks, Lanes and landings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::protocol::{
    Ask, AskId, AskKind, Check, Claim, Class, CommitId, Event, LaneId, Repo, Slug, SubTask, Task, Ticket, Time,
    Timestamp, Verdict, limits, to_payload,
};

fn for_workers() -> Vec<Class> {
    Class::FOR_WORKERS.into()
}

pub(super) fn a_page() -> usize {
    limits::PAGE
}

/// Posts an Ask, in the root Lane unless another is named.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AskPost {
    pub repo: Slug,
    pub lane: Option<LaneId>,
    pub kind: AskKind,
    pub payload: Value,
    #[serde(default)]
    pub priority: i64,
    #[serde(default)]
    pub after: Vec<AskId>,
    /// A second post by the same agent with the same key gets the first Ask.
    pub key: Option<String>,
}

impl AskPost {
    pub fn task(repo: Slug, task: &Task) -> Self {
        Self {
            repo,
            lane: None,
            kind: AskKind::Work,
            payload: to_payload(task),
            priority: 0,
            after: Vec::new(),
            key: None,
        }
    }
}

/// Posts all of them or none.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AskPostMany {
    pub asks: Vec<AskPost>,
}

/// One Ask, by its id or the start of that.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AskGet {
    pub repo: Slug,
    pub id: AskId,
}

/// Changes an Ask's priority, or what it waits for.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AskSet {
    pub repo: Slug,
    pub id: AskId,
    pub priority: Option<i64>,
    /// Replaces what it waits for.
    pub after: Option<Vec<AskId>>,
}

/// Puts a stuck, waiting or closed task back in the queue with fresh bounds. Returns the Ask that carries it on.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AskRetry {
    pub repo: Slug,
    pub id: AskId,
}

/// The open Asks that the caller may claim, in the order in which to take them.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AskQueryClaimable {
    pub repos: Vec<Slug>,
    #[serde(default = "for_workers")]
    pub classes: Vec<Class>,
    #[serde(default = "a_page")]
    pub limit: usize,
}

/// Claims an Ask. For a task, that opens its Lane.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AskClaim {
    pub repo: Slug,
    pub id: AskId,
    /// The Lane that the caller expects the Ask to be in.
    pub lane: Option<LaneId>,
    /// Without a lease, the claim lasts until it is released.
    pub lease_ms: Option<u64>,
}

/// Takes up again an Ask that the caller holds by hand. Whoever had its last fence loses the claim.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AskResume {
    pub repo: Slug,
    pub id: AskId,
}

/// Claims the first Ask that `ask_query_claimable` would list.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AskClaimNext {
    pub repos: Vec<Slug>,
    #[serde(default = "for_workers")]
    pub classes: Vec<Class>,
    pub lease_ms: u64,
    /// Names the outside agent that would do it. A change that comes back is kept for the one that wrote it.
    pub program: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Next {
    Claimed(Box<Claim>),
    /// Nothing now, but a landing is under way, and its end may free more.
    Soon,
    /// New tasks wait, as this repo has too many changes to review.
    HeldBack(Slug),
    /// A hold, a stop or a budget keeps this worker from a repo, as these words say.
    Barred(String),
    Nothing,
}

/// Extends a lease.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AskRenew {
    #[serde(flatten)]
    pub ticket: Ticket,
    pub lease_ms: u64,
}

/// Gives up a claim.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AskRelease {
    #[serde(flatten)]
    pub ticket: Ticket,
    #[serde(default)]
    pub why: Release,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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

/// Grants, denies or completes an Ask.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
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
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AskSplit {
    #[serde(flatten)]
    pub ticket: Ticket,
    pub tasks: Vec<SubTask>,
}

/// Keeps `head`, a commit in the repo, as the task's work so far.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ShardSave {
    #[serde(flatten)]
    pub ticket: Ticket,
    pub head: CommitId,
}

/// Completes a task with the change that `head` makes to its parent, and asks for its review and its landing.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ChangesetSubmit {
    #[serde(flatten)]
    pub ticket: Ticket,
    pub head: CommitId,
    #[serde(flatten)]
    pub remarks: Remarks,
}

/// What an author says of a change.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Remarks {
    pub summary: String,
    pub verify: Option<Check>,
    /// The model or the program that wrote it.
    pub model: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Submitted {
    pub lane: LaneId,
    pub base: CommitId,
    pub head: CommitId,
    pub review: AskId,
    pub submit: AskId,
}

/// Merges an approved change onto the branch's tip, and others after it, without moving the branch.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LandPrepare {
    #[serde(flatten)]
    pub ticket: Ticket,
}

/// Lands a batch as far as the commit that passed, and sends back the change after it that failed.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LandFinish {
    #[serde(flatten)]
    pub ticket: Ticket,
    /// Without a check where the repo has no verify command.
    pub passed: Option<(CommitId, Option<Check>)>,
    pub failed: Option<(CommitId, Check)>,
}

/// A change of a batch, as the commit that it would land as.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Candidate {
    pub ask: AskId,
    /// Its Lane's name.
    pub lane: String,
    pub commit: CommitId,
    pub autonomous: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Landing {
    /// Run `repo`'s verify command on commits of `batch`, each of which is on the one before. Then send `LandFinish`.
    Verify { repo: Box<Repo>, tip: CommitId, batch: Vec<Candidate> },
    /// The claim is over. These changes have landed, gone back or begun to wait, as each Ask says.
    Settled(Vec<Ask>),
}

/// One Lane, by its id, its name or its task.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LaneGet {
    pub repo: Slug,
    pub lane: LaneId,
}

/// Lanes, oldest first.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LaneList {
    pub repo: Option<Slug>,
}

/// The history of one Lane or of all, oldest first.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LaneLog {
    pub repo: Slug,
    pub lane: Option<LaneId>,
}

/// Adds to a Lane's transcript.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TranscriptAppend {
    pub repo: Slug,
    pub lane: LaneId,
    #[schemars(with = "Vec<(Time, Event)>")]
    pub events: Vec<(Timestamp, Event)>,
}

/// The events after number `after`. With `latest`, no more than that many.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TranscriptRead {
    pub repo: Slug,
    pub lane: LaneId,
    #[serde(default)]
    pub after: u64,
    pub latest: Option<u64>,
}

/// Opens a Lane to post Asks in. It gives no rights over the repo.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LanePropose {
    pub repo: Slug,
    pub objective: String,
    pub name: Option<String>,
    pub origin: Option<LaneId>,
}

//! Asks, their claims and their answers.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

use super::{AgentId, AskId, AskKind, Class, Lane, LaneId, Repo, Slug, Timestamp, limits};
use crate::error::{Error, Result};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ask {
    pub id: AskId,
    pub repo: Slug,
    /// The Lane it was posted in.
    pub lane: LaneId,
    pub kind: AskKind,
    pub status: AskStatus,
    pub from: AgentId,
    pub holder: Option<AgentId>,
    pub priority: i64,
    pub depends_on: Vec<AskId>,
    pub attempts: u32,
    pub payload: Value,
    /// Why it is blocked or stuck, or why its last attempt failed.
    pub reason: Option<String>,
    pub answer: Option<Answer>,
    /// How it ended for those that wait on it. A task has none until its change has landed or been given up.
    pub outcome: Option<Outcome>,
    /// The Lane of the task that it is a step of.
    pub work_lane: Option<LaneId>,
    #[schemars(with = "super::Time")]
    pub created_at: Timestamp,
    #[schemars(with = "Option<super::Time>")]
    pub claimed_at: Option<Timestamp>,
    /// Absent for a claim taken by hand, which lasts until it is released.
    #[schemars(with = "Option<super::Time>")]
    pub lease_until: Option<Timestamp>,
    /// Grows with each claim. A request with an older number is refused.
    pub fence: u64,
}

impl Ask {
    pub fn description(&self) -> &str {
        description_in(&self.payload)
    }

    /// Empty unless it has been split, and not closed by hand since.
    pub fn subtasks(&self) -> Vec<AskId> {
        self.answer
            .as_ref()
            .and_then(|answer| Vec::deserialize(answer.payload.get("subtasks")?).ok())
            .unwrap_or_default()
    }

    /// Where it stands in the queue. A change that has come back is finished before a new one is begun.
    pub fn urgency(&self) -> Class {
        if self.kind == AskKind::Work && self.payload.get("feedback").is_some() {
            Class::Resolve
        } else {
            self.kind.class()
        }
    }

    pub fn payload_as<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.payload).map_err(|cause| {
            Error::invalid(format!("The payload of Ask {} does not suit a `{}` Ask: {cause}.", self.id, self.kind))
                .hint(format!("Close it with `zz ask answer {} {} --deny <reason>`.", self.repo.name(), self.id))
        })
    }
}

pub fn description_in(payload: &Value) -> &str {
    payload["description"].as_str().unwrap_or_default()
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    IntoStaticStr,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum AskStatus {
    Open,
    Blocked,
    Claimed,
    Paused,
    Stuck,
    Completed,
    Granted,
    Denied,
    Dropped,
}

impl AskStatus {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Open | Self::Blocked | Self::Claimed | Self::Paused | Self::Stuck)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Done,
    Failed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Grant,
    Deny,
    Complete,
}

impl Verdict {
    pub fn status(self) -> AskStatus {
        match self {
            Self::Grant => AskStatus::Granted,
            Self::Deny => AskStatus::Denied,
            Self::Complete => AskStatus::Completed,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    pub verdict: Verdict,
    pub by: AgentId,
    pub autonomous: bool,
    pub payload: Value,
}

impl Answer {
    pub fn reason(&self) -> &str {
        reason_in(&self.payload)
    }
}

pub fn reason_in(payload: &Value) -> &str {
    payload["reason"].as_str().unwrap_or_default()
}

/// The payload of `work` and `resolve_conflict`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Task {
    pub description: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub decompose: bool,
    /// In a follow-up: why the change came back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feedback: Option<String>,
    /// In a follow-up: the commit message so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The gist of the conversation that it came from, or the task that it is part of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub background: Option<String>,
    /// How many splits it has come from.
    #[serde(skip_serializing_if = "is_zero")]
    pub depth: u32,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

impl Task {
    pub fn new(description: impl Into<String>) -> Self {
        Self { description: description.into(), ..Self::default() }
    }

    pub fn may_be_split(&self) -> bool {
        self.depth < limits::SPLIT_DEPTH && self.feedback.is_none()
    }
}

/// One of zz's own payload types as JSON.
pub fn to_payload(payload: &impl Serialize) -> Value {
    serde_json::to_value(payload).unwrap_or_default()
}

/// What the winner of an Ask gets.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    pub ask: Ask,
    /// Where the work happens.
    pub lane: Lane,
    pub repo: Repo,
}

impl Claim {
    pub fn ticket(&self) -> Ticket {
        Ticket { fence: Some(self.ask.fence), ..Ticket::by_hand(self.ask.repo.clone(), self.ask.id.clone()) }
    }
}

/// Names an Ask, and the claim under which the caller acts on it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ticket {
    pub repo: Slug,
    pub id: AskId,
    /// A process always sends its fence. A person typing commands has none.
    pub fence: Option<u64>,
}

impl Ticket {
    pub fn by_hand(repo: Slug, id: AskId) -> Self {
        Self { repo, id, fence: None }
    }

    /// Whether `agent`, with this, has the claim on `ask` as it now is.
    pub fn holds(&self, ask: &Ask, agent: &AgentId) -> bool {
        ask.holder.as_ref() == Some(agent) && self.fence.map_or(ask.lease_until.is_none(), |fence| fence == ask.fence)
    }
}

//! The one event stream. The engine and the work loop emit it, the forge keeps it, and every front end renders it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use super::{AgentId, Check, CommitId, FileDiff, Timestamp};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    Preparing,
    Working,
    Verifying,
    Reviewing,
    Landing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Info,
    Success,
    Warning,
    Error,
}

/// The parts of a `zz run`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Stage {
    Preflight,
    Context,
    Plan,
    Patch,
    Validate,
    Apply,
    Verify,
    Rollback,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ToolStatus {
    Ok,
    Denied,
    Error,
    Timeout,
}

/// One file before and after a tool's call, each as its mode and its object's id.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileStep {
    pub path: Vec<u8>,
    pub old: Option<(u32, String)>,
    pub new: Option<(u32, String)>,
}

/// What decided whether a call may be made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Grantor {
    Auto,
    Allowlist,
    User,
    /// An earlier answer of the user's.
    Cache,
    Cli,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    pub is_allowed: bool,
    pub by: Grantor,
    pub reason: String,
    /// Where the user had it stored.
    pub persist: Option<String>,
}

impl Decision {
    pub fn allowed(by: Grantor, reason: impl Into<String>) -> Self {
        Self { is_allowed: true, by, reason: reason.into(), persist: None }
    }

    pub fn denied(by: Grantor, reason: impl Into<String>) -> Self {
        Self { is_allowed: false, ..Self::allowed(by, reason) }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Phase {
        phase: Phase,
    },
    /// A piece of a reply, as it streams.
    Delta {
        text: String,
    },
    /// A whole reply. It stands in for the deltas before it, which are not stored.
    Said {
        text: String,
    },
    /// Whole lines from a program that does the task in a model's place.
    Output {
        text: String,
    },
    ToolStarted {
        name: String,
        subject: String,
    },
    ToolFinished {
        name: String,
        subject: String,
        ok: bool,
        result: String,
    },
    Usage {
        input: u64,
        output: u64,
        /// The part of the input that came from the provider's cache.
        cached: u64,
        #[serde(default)]
        model: String,
    },
    Checked {
        check: Check,
    },
    Note {
        level: Level,
        text: String,
    },
    /// What a person said to the model.
    User {
        text: String,
    },
    // The rest are for the front ends of `zz run` and chat. No Lane's transcript keeps them.
    Edited {
        files: Vec<FileDiff>,
        steps: Vec<FileStep>,
    },
    /// What was done to these files has been taken back, from the turn at this position on.
    Undone {
        since: usize,
        paths: Vec<Vec<u8>>,
    },
    Called {
        id: String,
        name: String,
        input: serde_json::Map<String, serde_json::Value>,
    },
    Decided {
        id: String,
        name: String,
        decision: Decision,
    },
    Returned {
        id: String,
        name: String,
        status: ToolStatus,
        millis: u64,
        output: String,
    },
    StageStarted {
        stage: Stage,
    },
    StageEnded {
        stage: Stage,
        ok: bool,
    },
    Snapshot {
        hash: CommitId,
    },
    Workspace {
        path: String,
        strategy: String,
    },
    Retrying {
        attempt: u32,
        reason: String,
    },
}

impl Event {
    pub fn note(level: Level, text: impl Into<String>) -> Self {
        Self::Note { level, text: text.into() }
    }

    /// Whether a Lane's transcript leaves it out.
    pub fn is_detail(&self) -> bool {
        use Event::{Called, Decided, Edited, Returned, Snapshot, StageEnded, StageStarted, Workspace};
        matches!(self, Self::Undone { .. } | Called { .. } | Decided { .. } | Returned { .. } | Edited { .. })
            || matches!(self, StageStarted { .. } | StageEnded { .. } | Snapshot { .. } | Workspace { .. })
    }

    /// How a log shows this event, if it does.
    pub fn log_line(&self) -> Option<(Level, String)> {
        match self {
            // These can take minutes, and say nothing until they end.
            Self::Phase { phase: phase @ (Phase::Preparing | Phase::Verifying) } => {
                Some((Level::Info, format!("{phase}…")))
            }
            Self::Said { text } => Some((Level::Info, crate::text::abridge(text.trim(), 600).into_owned())),
            Self::ToolFinished { name, subject, ok, result } => {
                let level = if *ok { Level::Info } else { Level::Warning };
                Some((level, format!("{name:<5} {subject}  {result}").trim_end().to_owned()))
            }
            Self::Checked { check } if check.passed => Some((Level::Success, check.to_string())),
            Self::Checked { check } => {
                Some((Level::Warning, format!("{check}\n{}", crate::text::abridge(&check.output, 1200))))
            }
            Self::Note { level, text } => Some((*level, text.clone())),
            Self::Retrying { attempt, .. } => Some((Level::Info, format!("back to the model, for attempt {attempt}"))),
            _ => None,
        }
    }
}

/// An event in a Lane's transcript.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Recorded {
    pub seq: u64,
    #[schemars(with = "super::Time")]
    pub at: Timestamp,
    pub agent: AgentId,
    pub event: Event,
}

//! The events that wake standing agents.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{AskId, Timestamp};

/// Something that happened in a project. It is never changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProjectEvent {
    pub id: String,
    #[serde(rename = "type")]
    pub event_type: String,
    /// `cli`, `schedule`, `folder`, `repo` or `agent:<slug>`.
    pub source: String,
    pub at: Timestamp,
    /// An event of the same type and key is accepted once.
    pub idempotency_key: Option<String>,
    pub cause: Option<Cause>,
    pub payload: Value,
    /// The runs and deliveries that it led to.
    #[serde(skip)]
    pub asks: Vec<AskId>,
}

/// How a run led to an event, and other events to that run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    /// The event that woke the run.
    pub event: String,
    /// Names the chain. Its first event came from outside.
    pub chain: String,
    /// How many runs there are between that and this.
    pub depth: u32,
}

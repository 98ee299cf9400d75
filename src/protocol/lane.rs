//! Lanes and their history.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{Display, EnumString, IntoStaticStr};

use super::{AgentId, AskId, AskKind, CommitId, LaneId, Phase, Slug, Timestamp, Verdict, description_in, reason_in};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lane {
    pub id: LaneId,
    pub repo: Slug,
    pub name: String,
    pub objective: String,
    pub status: LaneStatus,
    pub origin: Option<LaneId>,
    /// The Lanes of the tasks that this one waited for.
    pub related_lanes: Vec<LaneId>,
    pub coordinators: Vec<AgentId>,
    pub maintainers: Vec<AgentId>,
    /// The paths that its change touches.
    pub scope: Vec<String>,
    /// The Ask that it was opened for.
    pub task: Option<AskId>,
    /// Who last worked on its change.
    pub agent: Option<AgentId>,
    /// The last commit saved in its shard.
    pub head: Option<CommitId>,
    pub landed: Option<CommitId>,
    pub phase: Option<Phase>,
    pub tokens: u64,
    pub token_limit: u64,
    #[schemars(with = "super::Time")]
    pub created_at: Timestamp,
}

impl Lane {
    /// The shard's display name.
    pub fn shard(&self) -> Option<String> {
        Some(format!("{}/{}[{}]", self.agent.as_ref()?, self.repo.name(), self.name))
    }

    /// As the subject of a sentence.
    pub fn title(&self) -> String {
        if self.id.is_root() { format!("All of {}", self.repo.name()) } else { format!("Lane {}", self.name) }
    }

    pub fn shard_ref(&self) -> String {
        shard_ref(&self.id)
    }
}

pub fn shard_ref(lane: &LaneId) -> String {
    format!("refs/zz/shards/{lane}")
}

/// A few words of a task, joined by hyphens.
pub fn lane_name(description: &str) -> String {
    const FILLER: [&str; 10] = ["a", "an", "the", "to", "of", "in", "that", "and", "for", "with"];
    let line = description.trim().lines().next().unwrap_or_default();
    let clause = line.split_inclusive([':', ',']).next().filter(|clause| clause.contains(' ')).unwrap_or(line);
    // Of a path, only the file's own name says anything.
    let stems =
        clause.split_whitespace().filter_map(|word| word.rsplit('/').next()?.split('.').find(|part| !part.is_empty()));
    let words = stems.flat_map(|stem| stem.split(|c: char| !c.is_alphanumeric())).filter(|word| !word.is_empty());
    let mut name = String::new();
    for word in words.map(str::to_lowercase).filter(|word| !FILLER.contains(&word.as_str())).take(4) {
        if !name.is_empty() {
            if name.len() + word.len() >= 20 {
                break;
            }
            name.push('-');
        }
        name.extend(word.chars().take(20));
    }
    if name.is_empty() { "task".to_owned() } else { name }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LaneStatus {
    /// Nothing has been posted in it yet.
    Proposed,
    Active,
    /// Nothing in it is claimed or lands.
    Held,
    /// The same, and what was running is halted.
    Stopped,
    Merged,
    /// It landed, and so did its revert.
    Reverted,
    Closed,
    Vetoed,
    Dropped,
}

impl LaneStatus {
    pub fn is_braked(self) -> bool {
        matches!(self, Self::Held | Self::Stopped)
    }

    pub fn has_landed(self) -> bool {
        matches!(self, Self::Merged | Self::Reverted)
    }

    pub fn is_over(self) -> bool {
        self.has_landed() || matches!(self, Self::Closed | Self::Vetoed | Self::Dropped)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum EntryType {
    Ask,
    Answer,
    Hold,
    Stop,
    Resume,
    Veto,
    Drop,
    Roll,
    /// A policy, a budget or a price.
    Set,
    Insight,
    /// These two are about an insight.
    Accept,
    Forget,
}

/// One line of a Lane's append-only history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub seq: u64,
    #[schemars(with = "super::Time")]
    pub at: Timestamp,
    pub repo: Slug,
    pub lane: LaneId,
    #[serde(rename = "type")]
    pub entry_type: EntryType,
    pub ask: AskId,
    pub kind: AskKind,
    pub actor: AgentId,
    pub autonomous: bool,
    pub verdict: Option<Verdict>,
    pub payload: Value,
}

impl Entry {
    pub fn summary(&self) -> String {
        match (self.verdict, reason_in(&self.payload), description_in(&self.payload)) {
            (Some(verdict), "", _) => verdict.to_string(),
            (Some(verdict), reason, _) => format!("{verdict}: {reason}"),
            (None, reason, effect) if self.entry_type != EntryType::Ask && !reason.is_empty() => {
                format!("{reason}: {effect}")
            }
            (None, _, "") => self.payload.to_string(),
            (None, _, description) => self.payload["feedback"].as_str().unwrap_or(description).to_owned(),
        }
    }
}

//! The requests about a hub's agents and their tokens.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::protocol::{AgentId, Time, Timestamp};

/// Makes the managed agent `<you>[<name>]`, and its first token.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AgentCreate {
    pub name: String,
}

/// Makes another token for the caller, or for an agent of theirs.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AgentToken {
    pub username: String,
}

/// The caller's person, and the agents that they manage.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AgentList {}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Agent {
    pub username: AgentId,
    #[schemars(with = "Time")]
    pub created_at: Timestamp,
    pub tokens: u64,
}

/// Ends every token and browser session of the caller or of an agent of theirs, except the token that asks. Returns how many.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AgentRevoke {
    pub username: String,
}

/// Makes a token that ends with the caller's, or soon after its last use.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TokenDerive {
    /// For this agent of the caller's, which is made if it is new.
    pub username: Option<String>,
    /// What is done with it is marked as no person's doing.
    #[serde(default)]
    pub autonomous: bool,
}

/// Ends the token that asks.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TokenRevoke {}

/// The secret of an invite for the caller, by which they sign in a browser or another machine.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AgentInvite {}

//! Who someone is on a hub.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::AgentId;

/// It reads `zzt_<the hub's id>_<secret>`, so that a client can tell whose it is before sending it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Token(String);

impl Token {
    pub fn new(hub: &str, secret: &str) -> Self {
        Self(format!("zzt_{hub}_{secret}"))
    }

    pub fn issuer(&self) -> Option<&str> {
        Some(self.0.strip_prefix("zzt_")?.split_once('_')?.0)
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Token {
    fn from(text: &str) -> Self {
        Self(text.trim().to_owned())
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(crate::secrets::MASK)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    pub username: AgentId,
    pub token: Token,
}

impl Identity {
    /// Reads a value of `ZZ_ID`.
    pub fn parse(text: &str) -> Option<Self> {
        let (username, token) = text.trim().rsplit_once(':')?;
        let is_plain = token.trim().chars().all(|c| c.is_ascii_graphic());
        let identity = Self { username: AgentId::from(username).on_hub().ok()?, token: token.into() };
        (is_plain && !identity.token.0.is_empty()).then_some(identity)
    }

    /// As a value of `ZZ_ID`.
    pub fn expose(&self) -> String {
        format!("{}:{}", self.username, self.token.0)
    }
}

/// The start of a login's code, as both the terminal and the page show it.
pub fn short_code(code: &str) -> String {
    format!("{}-{}", code.get(..4).unwrap_or_default(), code.get(4..8).unwrap_or_default()).to_uppercase()
}

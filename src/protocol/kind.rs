//! The kinds of Ask, and who takes which.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{Display, EnumString, IntoStaticStr};

use super::{Proposal, Role, Task, description_in, limits};
use crate::error::{Error, Result};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, EnumString)]
#[serde(from = "String", into = "String")]
#[schemars(with = "String", extend("examples" = ["work"]))]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum AskKind {
    Work,
    ChangesetReview,
    SubmitChangeset,
    ResolveConflict,
    /// A piece of a `zz ladder` command's work.
    Onboard,
    /// An event, for a standing agent to act on.
    StandingRun,
    /// What such an agent sends out: an event to a webhook, or a task to its repo.
    StandingDelivery,
    #[strum(default)]
    Other(String),
}

impl From<String> for AskKind {
    fn from(name: String) -> Self {
        name.parse().unwrap_or(Self::Other(name))
    }
}

impl From<AskKind> for String {
    fn from(kind: AskKind) -> Self {
        kind.to_string()
    }
}

impl AskKind {
    pub fn class(&self) -> Class {
        match self {
            Self::Work => Class::Work,
            Self::ChangesetReview => Class::Review,
            Self::SubmitChangeset => Class::Land,
            Self::ResolveConflict => Class::Resolve,
            Self::Onboard => Class::Onboard,
            Self::StandingRun => Class::Run,
            Self::StandingDelivery => Class::Delivery,
            Self::Other(_) => Class::Request,
        }
    }

    /// Whether an Ask of this kind is done by writing a change in a shard.
    pub fn makes_a_change(&self) -> bool {
        matches!(self, Self::Work | Self::ResolveConflict)
    }

    pub fn is_standing(&self) -> bool {
        matches!(self, Self::StandingRun | Self::StandingDelivery)
    }

    pub fn check(&self, payload: &Value) -> Result<()> {
        if self.is_standing() {
            return Err(Error::invalid(format!("Only an event makes a `{self}` Ask.")).hint("Run `zz event publish`."));
        }
        if let Self::Other(name) = self {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
            if name.is_empty() || name.len() > 64 || !name.chars().all(is_plain) {
                let error = Error::invalid(format!("`{name}` cannot be an Ask's kind."));
                return Err(error.hint("Use up to 64 letters, digits, `_`, `-` and `.`, such as `change_request`."));
            }
        }
        let example = r#"Give a JSON object, such as {"description": "Fix the typo in README.md"}."#;
        if !payload.is_object() {
            return Err(Error::invalid("The payload is not a JSON object.").hint(example));
        }
        if self.makes_a_change() {
            limits::check_text("task's description", description_in(payload))?;
            Task::deserialize(payload)
                .map_err(|cause| Error::invalid(format!("The payload is not a task: {cause}.")).hint(example))?;
        }
        if matches!(self, Self::ChangesetReview | Self::SubmitChangeset) && Proposal::deserialize(payload).is_err() {
            let error = Error::invalid(format!("The payload of a `{self}` Ask has to name a submitted change."));
            return Err(error.hint("`zz repo submit` posts both the review and the landing."));
        }
        limits::check_payload(payload)
    }
}

/// What kinds have in common for scheduling and rights. Workers take them in this order, which finishes work
/// before starting more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Class {
    Land,
    Review,
    Resolve,
    Request,
    Work,
    Onboard,
    Run,
    Delivery,
}

impl Class {
    pub const FOR_WORKERS: [Self; 5] = [Self::Land, Self::Review, Self::Resolve, Self::Request, Self::Work];

    pub fn scope(self) -> Scope {
        match self {
            Self::Land | Self::Request | Self::Onboard | Self::Run | Self::Delivery => Scope::Coordinator,
            Self::Review | Self::Resolve | Self::Work => Scope::Contributor,
        }
    }

    pub fn role_needed(self) -> Role {
        match self {
            Self::Work | Self::Resolve => Role::Contributor,
            Self::Land | Self::Review | Self::Request | Self::Onboard | Self::Run | Self::Delivery => Role::Maintainer,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Scope {
    All,
    Coordinator,
    Contributor,
}

impl Scope {
    pub fn covers(self, class: Class) -> bool {
        self == Self::All || self == class.scope()
    }
}

//! The requests that bound what agents do, and undo it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::protocol::{Amount, AskId, CommitId, Lesson, Per, Price, ReviewPolicy, Slug, Ticket, Time, Timestamp};

/// Carries out an order, and records it in the history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Steer {
    pub repo: Slug,
    pub order: Order,
    #[serde(default)]
    pub reason: String,
    /// Only says what it would do.
    #[serde(default)]
    pub is_trial: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// A Lane.
    Hold(String),
    /// A Lane or an agent.
    Stop(String),
    Resume(String),
    /// An Ask.
    Veto(String),
    /// A Lane.
    Drop(String),
    /// A Lane or a commit.
    Roll(String),
    RollBy {
        agent: String,
        #[schemars(with = "Time")]
        since: Timestamp,
    },
    /// The newest first.
    RollCommits(Vec<CommitId>),
    /// Without `review`, the glob's rule is removed.
    Policy {
        glob: String,
        review: Option<ReviewPolicy>,
    },
    Budget {
        limits: Vec<(Per, Amount)>,
        prices: Vec<(String, Option<Price>)>,
    },
    /// An insight.
    Accept(String),
    Forget(String),
}

impl Order {
    pub fn policy(glob: &str, review: &str) -> Result<Self> {
        let unknown =
            |_| Error::usage(format!("`{review}` is no review setting.")).hint("Use any, other, person or default.");
        let review = (!review.eq_ignore_ascii_case("default")).then(|| review.parse()).transpose().map_err(unknown)?;
        Ok(Self::Policy { glob: glob.to_owned(), review })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Steered {
    /// A sentence for each.
    pub effects: Vec<String>,
    /// Those that are reverted, and the tasks that do so.
    pub commits: Vec<CommitId>,
    pub asks: Vec<AskId>,
}

impl Steer {
    pub fn trial(repo: Slug, order: Order) -> Self {
        Self { repo, order, reason: String::new(), is_trial: true }
    }

    /// The real thing. It reverts what `plan` showed, and nothing that has landed since.
    pub fn after(self, plan: &Steered) -> Self {
        let order = if plan.commits.is_empty() { self.order } else { Order::RollCommits(plan.commits.clone()) };
        Self { order, is_trial: false, ..self }
    }
}

/// Says why the work under a claim has to end, if it has.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AskCheck {
    #[serde(flatten)]
    pub ticket: Ticket,
    /// The model that is about to be asked, if the budgets are to be checked too.
    pub model: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Bar {
    pub reason: String,
    /// It is this task's own, and no other worker would get further.
    pub is_the_tasks: bool,
}

/// Removes the shards of Lanes that were dropped long enough ago. Returns how many.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LanePurge {
    pub repo: Slug,
}

/// What each agent has landed and spent, with each model.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Stats {
    pub repo: Slug,
}

/// Records a norm or a trap for later tasks. It counts once a maintainer accepts it, or the change for `ask` lands.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct InsightAdd {
    pub repo: Slug,
    #[serde(flatten)]
    pub lesson: Lesson,
    /// The task that the caller holds, and has learned it in.
    pub ask: Option<AskId>,
}

/// Lists a repo's norms and traps, oldest first.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct InsightList {
    pub repo: Slug,
}

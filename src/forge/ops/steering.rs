//! The requests that bound what agents do, and undo it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::protocol::{
    Amount, AskId, CommitId, Lesson, Per, Price, ReviewPolicy, Slug, Ticket, Time, Timestamp, time_ago,
};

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
    /// For a roll: it reverts no commit but these.
    pub only: Option<Vec<CommitId>>,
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
    /// As it is typed in the app, such as `stop codex` or `roll codex 2h`.
    pub fn parse(line: &str) -> Result<Self, String> {
        let order = match Vec::from_iter(line.split_whitespace())[..] {
            ["roll", agent, since] => return Ok(Self::RollBy { agent: agent.to_owned(), since: time_ago(since)? }),
            ["hold", _] => Self::Hold,
            ["stop", _] => Self::Stop,
            ["resume", _] => Self::Resume,
            ["veto", _] => Self::Veto,
            ["drop", _] => Self::Drop,
            ["roll", _] => Self::Roll,
            ["accept", _] => Self::Accept,
            ["remove", _] => Self::Forget,
            _ => return Err("That is none of the orders above.".to_owned()),
        };
        Ok(order(line.split_whitespace().last().unwrap_or_default().to_owned()))
    }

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
        Self { repo, order, reason: String::new(), is_trial: true, only: None }
    }

    /// The real thing. It reverts what `plan` showed, and nothing that has landed since.
    pub fn after(self, plan: &Steered) -> Self {
        Self { only: Some(plan.commits.clone()).filter(|commits| !commits.is_empty()), is_trial: false, ..self }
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
#[serde(rename_all = "snake_case")]
pub enum Bar {
    /// Until something is resumed, or the day is over.
    ForNow(String),
    /// No other worker would get further with this task.
    OnTheTask(String),
    /// There is a budget in money, and the model has no price.
    Unpriced,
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

//! The parts that a task is split into.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limits;
use crate::error::{Error, Result};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Written")]
pub struct SubTask {
    pub description: String,
    /// The positions, from 0, of the earlier ones that have to land first.
    pub after: Vec<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "WrittenSubTask")]
#[serde(untagged, expecting = "a text, or an object with `description` and a list of numbers in `after`")]
enum Written {
    Plain(String),
    AfterOne { description: String, after: usize },
    Ordered { description: String, after: Option<Vec<usize>> },
}

impl From<Written> for SubTask {
    fn from(written: Written) -> Self {
        match written {
            Written::Plain(description) => Self { description, after: Vec::new() },
            Written::AfterOne { description, after } => Self { description, after: vec![after] },
            Written::Ordered { description, after } => Self { description, after: after.unwrap_or_default() },
        }
    }
}

impl SubTask {
    pub fn check_all(tasks: &[Self]) -> Result<()> {
        if !(1..=limits::SUBTASKS).contains(&tasks.len()) {
            return Err(Error::invalid(format!("A task is split into 1 to {} sub-tasks.", limits::SUBTASKS)));
        }
        if let Some(at) = (0..tasks.len()).find(|at| tasks[*at].after.iter().any(|earlier| earlier >= at)) {
            return Err(Error::invalid(format!(
                "Sub-task {at} has to come after those in its `after`. Positions start at 0."
            )));
        }
        tasks.iter().try_for_each(|task| limits::check_text("sub-task", &task.description))
    }
}

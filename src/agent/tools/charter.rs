//! What a standing agent has in the place of a role's instructions and tools.

use std::cell::RefCell;
use std::path::PathBuf;

use serde_json::Value;

use super::{Attempt, Done, Tool, Toolbox};
use crate::error::Result;
use crate::protocol::{Task, limits};

pub type CheckEvent = Box<dyn Fn(&str, &Value) -> Result<()>>;

pub struct Charter {
    pub instructions: String,
    pub tools: Vec<Tool>,
    /// Patterns for those of MCP servers.
    pub mcp_tools: Vec<String>,
    pub project: PathBuf,
    /// zz's own folders, which may be inside the agent's.
    pub off_limits: Vec<PathBuf>,
    /// Whether it may publish an event of this type, with this payload.
    pub check_event: CheckEvent,
    pub results: RefCell<Vec<Staged>>,
}

/// What takes effect if the run succeeds.
#[derive(Debug, PartialEq)]
pub enum Staged {
    Event { event_type: String, payload: Value },
    Task { task: Task, priority: i64 },
}

impl Toolbox {
    pub(super) fn publish_event(&self, event_type: String, payload: Value) -> Attempt {
        // Some models write an object argument as text.
        let payload = payload.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(payload);
        let charter = self.charter.as_ref().ok_or("There are no events here.")?;
        (charter.check_event)(&event_type, &payload).map_err(|error| error.message)?;
        self.stage(Staged::Event { event_type, payload }, "It is published when you have finished.")
    }

    pub(super) fn post_ask(&self, description: String, priority: Option<i64>) -> Attempt {
        limits::check_text("description", &description).map_err(|error| error.with_hint())?;
        let task = Staged::Task { task: Task::new(description), priority: priority.unwrap_or_default() };
        self.stage(task, "It is posted when you have finished.")
    }

    fn stage(&self, result: Staged, fate: &str) -> Attempt {
        let mut results = self.charter.as_ref().ok_or("This is for standing agents.")?.results.borrow_mut();
        if results.len() >= limits::RESULTS_PER_RUN {
            return Err(format!("A run may have {} events and Asks.", limits::RESULTS_PER_RUN));
        }
        results.push(result);
        Ok(Done::new(format!("Accepted. {fate}"), ""))
    }

    pub fn take_staged(&self) -> Vec<Staged> {
        self.charter.iter().flat_map(|charter| charter.results.take()).collect()
    }
}

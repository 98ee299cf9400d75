//! The tools of MCP servers.

use std::sync::Arc;

use serde_json::Value;

use super::{Attempt, Done, Toolbox};
use crate::agent::{Emit, Role};
use crate::connector::{McpServers, McpTool};
use crate::protocol::pattern::matches_text;
use crate::protocol::{Decision, Event, Level, ToolStatus};
use crate::provider::ToolSpec;
use crate::text;

const RESULT_BYTES: usize = 50_000;

/// `mcp__server` stands for all of a server's tools.
pub fn names_mcp_tool(pattern: &str, name: &str) -> bool {
    let (pattern, name) = (pattern.to_lowercase().replace('.', "_"), name.to_lowercase());
    matches_text(&pattern, &name) || name.starts_with(&format!("{pattern}__"))
}

impl Toolbox {
    #[must_use]
    pub fn served_by(self, servers: McpServers) -> Self {
        Self { servers: Some(servers), ..self }
    }

    /// Starts its servers, the first time.
    pub async fn connect(&mut self, emit: Emit<'_>) {
        let patterns = self.charter.as_ref().map(|charter| &charter.mcp_tools);
        let Some(servers) = self.servers.take().filter(|_| patterns.is_none_or(|it| !it.is_empty())) else { return };
        let mut tools =
            servers.tools(|warning| emit(Event::note(Level::Warning, self.secrets.scrubbed(&warning)))).await;
        tools.retain(|tool| match (patterns, self.role) {
            (Some(patterns), Role::Standing { .. }) => patterns.iter().any(|it| names_mcp_tool(it, &tool.name)),
            (_, role) => role.writes() || tool.only_reads,
        });
        self.foreign = tools;
    }

    pub(super) fn foreign_specs(&self) -> impl Iterator<Item = ToolSpec> {
        self.foreign.iter().filter(|tool| !self.permissions.denies_tool(&tool.name)).map(|tool| ToolSpec {
            name: tool.name.clone().into(),
            description: tool.description.clone().into(),
            parameters: tool.schema.clone(),
        })
    }

    pub(super) async fn call_foreign(&self, tool: &Arc<McpTool>, given: &Value, decide: impl Fn(Decision)) -> Attempt {
        let arguments = given.as_object().ok_or("The arguments are not a JSON object.")?.clone();
        let decision = self.permissions.on_mcp_call(&tool.name, &format!("{} {given:#}", tool.name)).await;
        decide(decision.clone());
        if !decision.is_allowed {
            return Ok(Done::refused(ToolStatus::Denied, &decision.reason));
        }
        let calling = self.shell.cancel().run_until_cancelled(tool.call(arguments));
        let called = match &self.journal {
            Some(journal) => journal.around_command(calling).await.map_err(|error| error.message)?,
            None => calling.await,
        };
        let (said, is_error) = called.ok_or("It was interrupted.")?.map_err(|error| error.message)?;
        // A server can read any file, as a command outside the sandbox can.
        let said = self.without_hidden(&text::abridge(&said, RESULT_BYTES));
        let status = if is_error { ToolStatus::Error } else { ToolStatus::Ok };
        Ok(Done { status, ..Done::new(said.clone(), text::headline(&said, 80)) })
    }
}

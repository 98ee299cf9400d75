//! What a model can do. A refusal is a result that the model can act on, never an end to the conversation.

mod bash;
mod charter;
mod delegate;
mod edit;
mod files;
mod foreign;
mod hidden;
mod paths;
mod rungs;
mod search;
mod seen;
mod spec;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use charter::{Charter, Staged};
pub use foreign::names_mcp_tool;
pub use hidden::hides_by_name;
pub use seen::Seen;
pub use spec::Tool;

use super::context::DEFAULT_BUDGET;
use super::smallfry::Smallfry;
use super::{Emit, Kind, Knowledge, Permissions, Role};
use crate::config::Config;
use crate::connector::{McpServers, McpTool};
use crate::protocol::{AskId, Decision, Event, Grantor, Lesson, Level, SubTask, ToolStatus};
use crate::provider::{ToolCall, ToolSpec};
use crate::secrets::Secrets;
use crate::text;
use crate::workspace::{Journal, Shell};

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Judgement {
    pub approve: bool,
    #[serde(default)]
    pub reason: String,
}

/// What a tool did.
pub struct Done {
    pub for_model: String,
    /// A few words for the people watching.
    pub brief: String,
    pub status: ToolStatus,
    /// It was not carried out at all.
    pub was_refused: bool,
    pub judgement: Option<Judgement>,
}

impl Done {
    fn new(for_model: String, brief: impl Into<String>) -> Self {
        Self { for_model, brief: brief.into(), status: ToolStatus::Ok, was_refused: false, judgement: None }
    }

    fn refused(status: ToolStatus, reason: &str) -> Self {
        Self { status, was_refused: true, ..Self::new(format!("Error: {reason}"), text::headline(reason, 160)) }
    }
}

/// The error is a sentence for the model.
pub type Attempt<T = Done> = Result<T, String>;

pub struct Toolbox {
    shell: Shell,
    knowledge: Knowledge,
    permissions: Rc<Permissions>,
    pub(super) secrets: Secrets,
    pub(super) role: Role,
    /// Where changes have to be undone or carried elsewhere.
    pub(super) journal: Option<Rc<Journal>>,
    pub(super) smallfry: Option<Rc<Smallfry>>,
    /// For a task that may be split: what the model has split it into.
    pub(super) subtasks: Option<RefCell<Option<Vec<SubTask>>>>,
    pub(super) task: Option<AskId>,
    pub(super) charter: Option<Charter>,
    /// Until they have been started, and then their tools.
    servers: Option<McpServers>,
    foreign: Vec<Arc<McpTool>>,
    pub(super) seen: Seen,
    /// A person reads each reply, and can answer.
    pub(super) is_in_chat: bool,
    /// The size of the opening prompt.
    pub(super) context_chars: usize,
}

impl Toolbox {
    pub fn new(
        shell: Shell,
        knowledge: Knowledge,
        role: Role,
        permissions: Rc<Permissions>,
        secrets: Secrets,
        config: &Config,
    ) -> Self {
        let context_chars = config.context_chars.unwrap_or(DEFAULT_BUDGET);
        let mut toolbox = Self {
            shell,
            knowledge,
            permissions,
            secrets,
            role,
            journal: None,
            smallfry: None,
            subtasks: None,
            task: None,
            charter: None,
            servers: None,
            foreign: Vec::new(),
            seen: Seen::default(),
            is_in_chat: false,
            context_chars,
        };
        toolbox.fit_to(config.context_window);
        toolbox
    }

    /// At a character for each token, the opening leaves about two thirds of a window free.
    pub(super) fn fit_to(&mut self, window: Option<u64>) {
        self.context_chars = window.map_or(self.context_chars, |tokens| self.context_chars.min(tokens as usize));
    }

    /// For [`Role::Standing`].
    #[must_use]
    pub fn chartered(self, charter: Charter) -> Self {
        Self { charter: Some(charter), ..self }
    }

    fn tools(&self) -> Vec<Tool> {
        if let Some(charter) = &self.charter {
            return charter.tools.clone();
        }
        let delegating = [Some(Tool::AgentDispatch), self.role.writes().then_some(Tool::ProposalApply)];
        self.role
            .tools()
            .iter()
            .copied()
            .chain(delegating.into_iter().flatten().filter(|_| self.smallfry.is_some()))
            .chain(self.task.as_ref().map(|_| Tool::Insight))
            .chain(self.subtasks.as_ref().map(|_| Tool::Decompose))
            .collect()
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        let is_offered = |tool: &&Tool| tool.kind() == Kind::Other || !self.permissions.denies_all(tool.kind());
        self.tools().iter().filter(is_offered).map(|tool| tool.spec()).chain(self.foreign_specs()).collect()
    }

    pub async fn call(&self, call: &ToolCall, emit: Emit<'_>) -> Done {
        let (id, name, input) = (call.id.clone(), text::headline(&call.name, 64), call.input());
        let subject = ["command", "pattern", "query", "path", "id", "event_type", "description"]
            .iter()
            .find_map(|key| input.get(*key)?.as_str());
        let (subject, started) =
            (self.secrets.scrubbed(&text::headline(subject.unwrap_or_default(), 200)), Instant::now());
        emit(Event::Called { id: id.clone(), name: name.clone(), input });
        emit(Event::ToolStarted { name: name.clone(), subject: subject.clone() });
        let decide = |decision| emit(Event::Decided { id: id.clone(), name: name.clone(), decision });
        let mut done =
            self.attempt(call, decide, emit).await.unwrap_or_else(|reason| Done::refused(ToolStatus::Error, &reason));
        done.for_model = self.masked(&done.for_model);
        let (status, millis) = (done.status, started.elapsed().as_millis() as u64);
        emit(Event::ToolFinished {
            name: name.clone(),
            subject,
            ok: status == ToolStatus::Ok,
            result: done.brief.clone(),
        });
        emit(Event::Returned { id, name, status, millis, output: done.for_model.clone() });
        self.tell_of_edits(emit);
        done
    }

    pub(super) fn tell_of_edits(&self, emit: Emit<'_>) {
        match self.journal.as_ref().map(|journal| journal.news()) {
            Some(Ok(news)) => news.into_iter().for_each(emit),
            Some(Err(error)) => emit(Event::note(Level::Warning, error.message)),
            None => {}
        }
    }

    async fn attempt(&self, call: &ToolCall, decide: impl Fn(Decision), emit: Emit<'_>) -> Attempt {
        let written = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
        let parse =
            || serde_json::from_str(written).map_err(|cause| format!("The arguments are not valid JSON: {cause}."));
        if let Some(tool) = self.foreign.iter().find(|tool| tool.name == call.name) {
            return self.call_foreign(tool, &parse()?, decide).await;
        }
        let tool: Option<Tool> = call.name.parse().ok();
        let is_here = |tool: &Tool| {
            self.tools().contains(tool) || (*tool == Tool::Delete && self.role.writes() && self.charter.is_none())
        };
        let Some(tool) = tool.filter(is_here) else {
            let names: Vec<_> = self.specs().into_iter().map(|spec| spec.name).collect();
            let reason = format!("There is no tool `{}` here. The tools are: {}.", call.name, names.join(", "));
            return Ok(Done::refused(if tool.is_some() { ToolStatus::Denied } else { ToolStatus::Error }, &reason));
        };
        let given = &parse()?;
        let text = |name: &str| argument::<String>(given, name);
        let folder = || argument::<Option<String>>(given, "path").map(Option::unwrap_or_default);
        let decision = match tool {
            Tool::Bash => self.judge_command(&text("command")?).await?,
            Tool::Read | Tool::Edit | Tool::Write | Tool::Delete => self.judge_path(tool.kind(), &text("path")?)?,
            Tool::Grep => self.judge_path(Kind::Grep, &folder()?)?,
            Tool::Glob | Tool::LadderSearch | Tool::LadderRead | Tool::AgentDispatch | Tool::ProposalApply => {
                self.permissions.on_search(tool.kind(), "")
            }
            Tool::Review | Tool::Decompose | Tool::Insight | Tool::PublishEvent | Tool::PostAsk => {
                Decision::allowed(Grantor::Auto, "It changes nothing.")
            }
        };
        decide(decision.clone());
        match tool {
            _ if !decision.is_allowed => Ok(Done::refused(ToolStatus::Denied, &decision.reason)),
            Tool::Read => self.read(&text("path")?, argument(given, "offset")?, argument(given, "limit")?),
            Tool::Grep => self.grep(&text("pattern")?, &folder()?),
            Tool::Glob => self.glob(&text("pattern")?),
            Tool::LadderSearch => self.ladder_search(text("query")?).await,
            Tool::LadderRead => self.ladder_read(text("path")?).await,
            Tool::Edit => self.seen.around(async { self.edit(&text("path")?, &text("old")?, &text("new")?) }).await,
            Tool::Write => self.write(&text("path")?, &text("content")?),
            Tool::Delete => self.delete(&text("path")?),
            Tool::AgentDispatch => self.dispatch(argument(given, "agents")?, emit).await,
            Tool::ProposalApply => self.apply_proposal(&text("id")?),
            Tool::Insight => {
                let lesson = Lesson {
                    kind: argument(given, "kind")?,
                    note: self.scrubbed(&text("note")?),
                    path: argument(given, "path")?,
                };
                let added = self.knowledge.learn(lesson, self.task.clone()).await.map_err(|error| error.with_hint())?;
                Ok(Done::new(added.fate(), added.lesson.to_string()))
            }
            Tool::Decompose => self.decompose(argument(given, "tasks")?),
            Tool::PublishEvent => {
                self.publish_event(text("event_type")?, given.get("payload").cloned().unwrap_or(json!({})))
            }
            Tool::PostAsk => self.post_ask(text("description")?, argument(given, "priority")?),
            Tool::Bash => self.seen.around(self.bash(&text("command")?, &decision)).await,
            Tool::Review => {
                let judgement =
                    Judgement::deserialize(given).map_err(|cause| format!("The arguments are wrong: {cause}."))?;
                let brief = if judgement.approve { "approve" } else { "request changes" };
                Ok(Done { judgement: Some(judgement), ..Done::new("Recorded.".into(), brief) })
            }
        }
    }
}

fn argument<T: DeserializeOwned>(given: &Value, name: &str) -> Attempt<T> {
    T::deserialize(&given[name]).map_err(|cause| format!("The argument `{name}` is missing or wrong: {cause}."))
}

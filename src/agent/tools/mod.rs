//! What a model can do. A refusal is a result that the model can act on, never an end to the conversation.

mod edit;
mod files;
mod paths;
mod search;

use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Emit, Knowledge, Role};
use crate::protocol::Event;
use crate::provider::{ToolCall, ToolSpec};
use crate::text;
use crate::workspace::{Run, Shell};

const BASH_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Tool {
    Read,
    Grep,
    Glob,
    LadderSearch,
    LadderRead,
    Edit,
    Write,
    Bash,
    Review,
}

impl Tool {
    fn spec(self) -> ToolSpec {
        // A parameter is its name, its type, and whether it is required.
        let (description, parameters): (_, &[(&str, &str, bool)]) = match self {
            Self::Read => (
                "Read a text file, or list a folder. For a long file, `offset` is the first line (from 1) and `limit` the number of lines.",
                &[("path", "string", true), ("offset", "integer", false), ("limit", "integer", false)],
            ),
            Self::Grep => (
                "Search files for a regular expression, under `path` if given.",
                &[("pattern", "string", true), ("path", "string", false)],
            ),
            Self::Glob => {
                ("List the files whose paths match a pattern such as `src/**/*.rs`.", &[("pattern", "string", true)])
            }
            Self::LadderSearch => (
                "Search the repository's index for plain words or a name. Gives the best files and functions, with their lines, and past changes and issues. Try it before `grep`.",
                &[("query", "string", true)],
            ),
            Self::LadderRead => (
                "Read the index's outline of a file or folder (`_repo` for the top), as it is on the branch, without your edits.",
                &[("path", "string", true)],
            ),
            Self::Edit => (
                "Replace the text `old`, which must occur exactly once in the file, with `new`.",
                &[("path", "string", true), ("old", "string", true), ("new", "string", true)],
            ),
            Self::Write => {
                ("Create a file, or replace all of one.", &[("path", "string", true), ("content", "string", true)])
            }
            Self::Bash => (
                "Run a command at the top of the checkout, with no input and for at most ten minutes.",
                &[("command", "string", true)],
            ),
            Self::Review => (
                "Give your verdict, and the reason for it.",
                &[("approve", "boolean", true), ("reason", "string", true)],
            ),
        };
        let properties: serde_json::Map<_, _> =
            parameters.iter().map(|(name, kind, _)| ((*name).to_owned(), json!({ "type": kind }))).collect();
        let required: Vec<_> =
            parameters.iter().filter(|(.., is_required)| *is_required).map(|(name, ..)| name).collect();
        ToolSpec {
            name: self.into(),
            description,
            parameters: json!({ "type": "object", "properties": properties, "required": required }),
        }
    }
}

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
    pub ok: bool,
    pub judgement: Option<Judgement>,
}

impl Done {
    fn new(for_model: String, brief: impl Into<String>) -> Self {
        Self { for_model, brief: brief.into(), ok: true, judgement: None }
    }

    fn refused(reason: &str) -> Self {
        Self { ok: false, ..Self::new(format!("Error: {reason}"), text::headline(reason, 160)) }
    }
}

/// The error is a sentence for the model.
pub type Attempt<T = Done> = Result<T, String>;

/// Emits the end of a tool's work, and turns a refusal into its result.
pub fn report(name: &str, subject: &str, attempt: Attempt, emit: Emit<'_>) -> Done {
    let done = attempt.unwrap_or_else(|reason| Done::refused(&reason));
    let (name, subject) = (text::headline(name, 40), text::headline(subject, 200));
    emit(Event::ToolFinished { name, subject, ok: done.ok, result: done.brief.clone() });
    done
}

pub struct Toolbox {
    shell: Shell,
    knowledge: Knowledge,
    pub(super) role: Role,
}

impl Toolbox {
    pub fn new(shell: Shell, knowledge: Knowledge, role: Role) -> Self {
        Self { shell, knowledge, role }
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        self.role.tools().iter().map(|tool| tool.spec()).collect()
    }

    pub async fn call(&self, call: &ToolCall, emit: Emit<'_>) -> Done {
        let written = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
        let arguments = serde_json::from_str::<Value>(written);
        let subject = arguments
            .iter()
            .find_map(|given| ["command", "pattern", "query", "path"].iter().find_map(|key| given[key].as_str()));
        let subject = subject.unwrap_or_default().to_owned();
        emit(Event::ToolStarted { name: text::headline(&call.name, 40), subject: text::headline(&subject, 200) });
        let attempt = match (call.name.parse().ok().filter(|tool| self.role.tools().contains(tool)), arguments) {
            (Some(tool), Ok(arguments)) => self.run(tool, &arguments).await,
            (Some(_), Err(cause)) => Err(format!("The arguments are not valid JSON: {cause}.")),
            (None, _) => {
                let names: Vec<&str> = self.role.tools().iter().map(Into::into).collect();
                Err(format!("There is no tool `{}` here. The tools are: {}.", call.name, names.join(", ")))
            }
        };
        report(&call.name, &subject, attempt, emit)
    }

    async fn run(&self, tool: Tool, given: &Value) -> Attempt {
        let text = |name: &str| argument::<String>(given, name);
        match tool {
            Tool::Read => self.read(&text("path")?, argument(given, "offset")?, argument(given, "limit")?),
            Tool::Grep => {
                self.grep(&text("pattern")?, argument::<Option<String>>(given, "path")?.as_deref().unwrap_or("."))
            }
            Tool::Glob => self.glob(&text("pattern")?),
            Tool::LadderSearch => {
                let hits = self.knowledge.search(&text("query")?).await.map_err(|error| error.message)?;
                Ok(search::listing(hits.iter().map(|hit| hit.trim_end().to_owned()).collect(), "rung"))
            }
            Tool::LadderRead => {
                Ok(Done::new(self.knowledge.read(&text("path")?).await.map_err(|error| error.message)?, ""))
            }
            Tool::Edit => self.edit(&text("path")?, &text("old")?, &text("new")?),
            Tool::Write => self.write(&text("path")?, &text("content")?),
            Tool::Bash => self.bash(&text("command")?).await,
            Tool::Review => {
                let judgement =
                    Judgement::deserialize(given).map_err(|cause| format!("The arguments are wrong: {cause}."))?;
                let brief = if judgement.approve { "approve" } else { "request changes" };
                Ok(Done { judgement: Some(judgement), ..Done::new("Recorded.".into(), brief) })
            }
        }
    }

    async fn bash(&self, command: &str) -> Attempt {
        let finished = self
            .shell
            .run(Run { shell: "bash", ..Run::new(command, BASH_TIMEOUT) })
            .await
            .map_err(|error| error.message)?;
        let brief = if finished.succeeded() {
            format!("{:.1}s", finished.elapsed.as_secs_f64())
        } else {
            finished.ending.to_string()
        };
        Ok(Done { ok: finished.succeeded(), ..Done::new(finished.report(), brief) })
    }
}

fn argument<T: DeserializeOwned>(given: &Value, name: &str) -> Attempt<T> {
    T::deserialize(&given[name]).map_err(|cause| format!("The argument `{name}` is missing or wrong: {cause}."))
}

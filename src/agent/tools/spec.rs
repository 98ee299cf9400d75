//! The tools, as a model is told of them.

use serde_json::json;

use crate::agent::Kind;
use crate::provider::ToolSpec;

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
    Delete,
    Bash,
    Review,
    Decompose,
    Insight,
    AgentDispatch,
    ProposalApply,
    PublishEvent,
    PostAsk,
}

impl Tool {
    /// The kind of permission rule that governs it.
    pub fn kind(self) -> Kind {
        match self {
            Self::Read => Kind::Read,
            Self::Grep => Kind::Grep,
            Self::Glob => Kind::Glob,
            Self::LadderSearch | Self::LadderRead => Kind::Ladder,
            Self::Edit | Self::Write | Self::Delete | Self::ProposalApply => Kind::Edit,
            Self::AgentDispatch => Kind::Agent,
            Self::Bash => Kind::Bash,
            Self::Review | Self::Decompose | Self::Insight | Self::PublishEvent | Self::PostAsk => Kind::Other,
        }
    }

    pub fn spec(self) -> ToolSpec {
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
            Self::Delete => ("Remove a file.", &[("path", "string", true)]),
            Self::Bash => (
                "Run a command at the top of the checkout, in a sandbox, with no input and for at most ten minutes.",
                &[("command", "string", true)],
            ),
            Self::AgentDispatch => (
                "Run up to 8 sub-agents side by side, and get their reports. An explorer researches and a reviewer reviews; both only read. A coder works in a copy of the files and returns a proposal. Each knows only its task, so make that complete. Use it for large work that splits well.",
                &[("agents", "array", true)],
            ),
            Self::Decompose => (
                "Instead of doing the task, split it into up to 16 sub-tasks, which others do at the same time and which each pass the tests alone. Only for a large task with independent parts, before you edit. `after` has the positions (from 0) of earlier sub-tasks that one needs.",
                &[("tasks", "array", true)],
            ),
            Self::Insight => (
                "Leave later tasks a lasting `norm` or `trap` (its `kind`) that the code does not show, about the files of the glob `path`. Rarely needed.",
                &[("kind", "string", true), ("note", "string", true), ("path", "string", false)],
            ),
            Self::ProposalApply => {
                ("Apply a coder's proposal to the files, whole or not at all.", &[("id", "string", true)])
            }
            Self::PublishEvent => (
                "Publish an event of one of the types that you may. Its payload has to meet that type's schema.",
                &[("event_type", "string", true), ("payload", "object", true)],
            ),
            Self::PostAsk => (
                "Post a task to the repository's queue, for a coding agent who will know only its description. A higher `priority` goes first.",
                &[("description", "string", true), ("priority", "integer", false)],
            ),
            Self::Review => (
                "Give your verdict, and the reason for it.",
                &[("approve", "boolean", true), ("reason", "string", true)],
            ),
        };
        let mut properties: serde_json::Map<_, _> =
            parameters.iter().map(|(name, kind, _)| ((*name).to_owned(), json!({ "type": kind }))).collect();
        if let Some(agents) = properties.get_mut("agents") {
            let fields = json!({ "role": { "type": "string", "enum": ["explorer", "reviewer", "coder"] }, "task": { "type": "string" } });
            agents["items"] = json!({ "type": "object", "properties": fields, "required": ["role", "task"] });
        }
        if let Some(tasks) = properties.get_mut("tasks") {
            let fields = json!({ "description": { "type": "string" }, "after": { "type": "array", "items": { "type": "integer" } } });
            tasks["items"] = json!({ "type": "object", "properties": fields, "required": ["description"] });
        }
        let required: Vec<_> =
            parameters.iter().filter(|(.., is_required)| *is_required).map(|(name, ..)| name).collect();
        ToolSpec {
            name: <&str>::from(self).into(),
            description: description.into(),
            parameters: json!({ "type": "object", "properties": properties, "required": required }),
        }
    }
}

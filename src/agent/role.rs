//! What a model is there for, which sets its instructions and its tools.

use super::Toolbox;
use super::tools::Tool;
use crate::text;

const MAX_GUIDE_BYTES: usize = 32 << 10;

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
    serde::Serialize,
    serde::Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Flow {
    #[default]
    Autopilot,
    Patch,
    Debug,
    Review,
    Research,
    Answer,
}

impl Flow {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Autopilot => "Edits, and runs commands",
            Self::Patch => "Edits, with no commands",
            Self::Debug => "Finds a fault, and mends it",
            Self::Review => "Reviews the uncommitted changes",
            Self::Research => "Reads, and reports",
            Self::Answer => "Answers a question",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Author,
    /// Splits a task, and changes nothing.
    Planner,
    Reviewer,
    /// Answers a question in words.
    Responder,
    /// Grants or denies a request.
    Decider,
    /// Works for the user in their own clone.
    Direct(Flow),
    /// Has a charter, and with `writes` the tools to read files and to replace them.
    Standing {
        writes: bool,
    },
}

impl Role {
    fn instructions(self, is_in_chat: bool) -> String {
        match self {
            Self::Author => include_str!("../../assets/prompts/author.md").to_owned(),
            Self::Planner => include_str!("../../assets/prompts/planner.md").to_owned(),
            Self::Reviewer => include_str!("../../assets/prompts/reviewer.md").to_owned(),
            Self::Responder | Self::Decider => include_str!("../../assets/prompts/responder.md").to_owned(),
            Self::Standing { .. } => include_str!("../../assets/prompts/standing.md").to_owned(),
            Self::Direct(flow) => {
                let flows = include_str!("../../assets/prompts/flows.toml").parse::<toml::Table>().unwrap_or_default();
                let own = flows.get(&flow.to_string()).and_then(toml::Value::as_str).unwrap_or_default();
                let shared = if is_in_chat {
                    include_str!("../../assets/prompts/chat.md")
                } else {
                    include_str!("../../assets/prompts/run.md")
                };
                format!("{shared}{own}\n")
            }
        }
    }

    pub(super) fn tools(self) -> &'static [Tool] {
        use Tool::{Bash, Delete, Edit, Glob, Grep, LadderRead, LadderSearch, Read, Review, Write};
        match self {
            Self::Author | Self::Direct(Flow::Autopilot | Flow::Debug) => {
                &[Read, Grep, Glob, LadderSearch, LadderRead, Edit, Write, Bash]
            }
            Self::Direct(Flow::Patch) => &[Read, Grep, Glob, LadderSearch, LadderRead, Edit, Write, Delete],
            Self::Reviewer | Self::Decider => &[Read, Grep, Glob, LadderSearch, LadderRead, Review],
            Self::Standing { writes: true } => &[Read, Write],
            Self::Standing { writes: false } => &[],
            Self::Planner | Self::Responder | Self::Direct(_) => &[Read, Grep, Glob, LadderSearch, LadderRead],
        }
    }

    pub fn writes(self) -> bool {
        self.tools().contains(&Tool::Write)
    }

    pub(super) fn gives_a_verdict(self) -> bool {
        self.tools().contains(&Tool::Review)
    }
}

impl Toolbox {
    /// What comes before the task.
    pub fn briefing(&self) -> String {
        self.with_guide(&self.instructions())
    }

    pub(super) fn instructions(&self) -> String {
        self.role.instructions(self.is_in_chat)
    }

    pub(super) fn with_guide(&self, instructions: &str) -> String {
        let room = MAX_GUIDE_BYTES.min(self.context_chars.saturating_sub(instructions.len()) / 3 * 2);
        let guide = self.text_of("AGENTS.md").map(|guide| format!("\nThe repository's AGENTS.md:\n\n{guide}"));
        let charter = self.charter.as_ref().map_or("", |charter| &charter.instructions);
        format!("{instructions}{charter}{}", text::abridge(&guide.unwrap_or_default(), room)).trim().to_owned()
    }

    pub fn budget(&self) -> usize {
        self.context_chars
    }

    /// The characters that are left for the task and its context.
    pub fn room(&self) -> usize {
        // A blank line parts the two where they are printed, and a line break ends them.
        self.context_chars.saturating_sub(self.briefing().chars().count() + 3)
    }
}

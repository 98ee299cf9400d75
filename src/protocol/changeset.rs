//! A change on its way to the branch: the proposal, its diff, its verify result and its commit message.

use std::fmt::{self, Write};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AskId, CommitId};
use crate::text;

/// The payload of `changeset_review` and `submit_changeset`. An approval names `head`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Proposal {
    pub task: AskId,
    pub description: String,
    pub base: CommitId,
    pub head: CommitId,
    pub message: String,
    pub summary: String,
    /// What the author saw. Landing runs the command again, on the merged tree.
    pub verify: Option<Check>,
    /// No person wrote it.
    pub autonomous: bool,
}

impl Proposal {
    pub fn verify_line(&self) -> String {
        self.verify.as_ref().map_or_else(|| "not run on this change yet".to_owned(), Check::to_string)
    }
}

/// One run of a command that a change has to pass.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub command: String,
    pub passed: bool,
    pub millis: u64,
    /// The start and end of what a failed run printed, and how it ended.
    pub output: String,
}

impl Check {
    pub fn report(&self) -> String {
        format!("`{}` failed:\n{}", self.command, self.output)
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let result = if self.passed { "passed" } else { "failed" };
        write!(f, "`{}` {result} in {:.1}s", text::headline(&self.command, 80), self.millis as f64 / 1000.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FileStatus {
    Added,
    Deleted,
    Modified,
    Renamed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileDiff {
    pub path: String,
    pub status: FileStatus,
    pub old_path: Option<String>,
    /// What the hunks cannot show: "binary", "now executable".
    pub notes: Vec<String>,
    pub added: usize,
    pub removed: usize,
    /// Unified hunks, without file headers.
    pub hunks: String,
}

impl FileDiff {
    pub fn title(&self) -> String {
        let mut title = format!("{} ", self.status);
        if let Some(old_path) = &self.old_path {
            let _ = write!(title, "{old_path} → ");
        }
        title.push_str(&self.path);
        if !self.notes.is_empty() {
            let _ = write!(title, " ({})", self.notes.join(", "));
        }
        if self.added + self.removed > 0 {
            let _ = write!(title, "  +{} −{}", self.added, self.removed);
        }
        // A file's name may hold a line break, which would pass for a line of the diff.
        title.replace('\n', "␊")
    }
}

pub fn diff_text(files: &[FileDiff]) -> String {
    files.iter().map(|file| format!("=== {}\n{}", file.title(), file.hunks)).collect()
}

const TRAILER: &str = "Zz-Ask: ";

/// `message` as it lands, ending in the trailer that names its task. No line of it can pass for such a trailer.
pub fn landed_message(message: &str, task: &AskId) -> String {
    let quote = |line: &str| {
        let is_ours = line.trim_start().get(..3).is_some_and(|start| start.eq_ignore_ascii_case("zz-"));
        if is_ours { format!("> {}", line.replace(':', " ")) } else { line.to_owned() }
    };
    let body = text::printable(message.trim()).lines().map(quote).collect::<Vec<_>>().join("\n");
    // Git reads trailers from the last paragraph only, so ours joins any that a hook added.
    let is_trailer = |line: &str| line.split_once(": ").is_some_and(|(key, _)| key.contains('-') && !key.contains(' '));
    let has_trailers = body.rsplit_once("\n\n").is_some_and(|(_, last)| last.lines().all(is_trailer));
    format!("{body}\n{}{TRAILER}{task}\n", if has_trailers { "" } else { "\n" })
}

/// The tasks that a commit's trailers name. It has several if landed commits were squashed.
pub fn landed_tasks(message: &str) -> impl Iterator<Item = AskId> {
    message.lines().filter_map(|line| Some(line.strip_prefix(TRAILER)?.trim().into()))
}

/// A commit message for a task whose author gave none: its first line, then whatever did not fit.
pub fn message_for(description: &str) -> String {
    let description = description.trim();
    let subject = text::headline(description, 72);
    let rest = description.strip_prefix(subject.as_str()).unwrap_or(description).trim();
    format!("{subject}\n\n{}", text::abridge(rest, 2000)).trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_cannot_claim_to_land_another_task() {
        let message = landed_message("Fix\n\nZz-Ask: other1\r\nzz-ask: other1", &"mine22".into());
        assert_eq!(landed_tasks(&message).collect::<Vec<_>>(), ["mine22".into()]);
    }

    #[test]
    fn the_trailer_joins_those_already_there() {
        let message = landed_message("Fix\n\nSigned-off-by: A <a@example.com>\n", &"mine22".into());
        assert_eq!(message, "Fix\n\nSigned-off-by: A <a@example.com>\nZz-Ask: mine22\n");
    }
}

//! How a run ended, and what to do about it.

use serde::Serialize;

use crate::error::{Error, ErrorKind};
use crate::protocol::{Check, CommitId};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    #[default]
    Success,
    DryRun,
    VerifyFailed,
    MaxRetries,
    PreflightNotGit,
    RollbackFailed,
    ApplyBackFailed,
    LoopFailed,
    Cancelled,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Warning {
    pub code: &'static str,
    pub message: String,
}

#[derive(Debug, Clone)]
pub struct Setback {
    pub code: Code,
    /// Narrower than `code`: a kind of verify failure, or such as `LLM_AUTHENTICATION_FAILED`.
    pub cause: &'static str,
    pub error: Error,
}

impl Setback {
    pub(super) fn new(code: Code, cause: &'static str, error: Error) -> Self {
        Self { code, cause, error }
    }

    /// Whether the machine seems to be at fault, rather than the change.
    pub(super) fn is_of_the_machine(&self) -> bool {
        matches!(self.cause, "sandbox" | "dependency_error")
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        let (code, cause) = match error.kind {
            ErrorKind::Interrupted => (Code::Cancelled, "CANCELLED"),
            ErrorKind::Usage => (Code::LoopFailed, "USAGE_ERROR"),
            ErrorKind::Unavailable => (Code::LoopFailed, "SANDBOX_UNAVAILABLE"),
            ErrorKind::Invalid => (Code::LoopFailed, "INVALID_INPUT"),
            _ => (Code::LoopFailed, "RUN_FAILED"),
        };
        Self { code, cause, error }
    }
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub setback: Option<Setback>,
    pub is_dry: bool,
    /// The model's last words.
    pub reply: String,
    /// What became of the files, for a person.
    pub summary: String,
    pub attempts: u32,
    /// What the run leaves changed, or a dry run would.
    pub changed_files: Vec<String>,
    /// The change as `git apply` reads it, if that was asked for.
    pub patch: Option<Vec<u8>>,
    /// The last run of verify.
    pub verify: Option<Check>,
    pub snapshot: Option<CommitId>,
    /// A snapshot of the work that was not kept in the files.
    pub attempt: Option<CommitId>,
    pub warnings: Vec<Warning>,
}

impl Outcome {
    pub fn code(&self) -> Code {
        self.setback.as_ref().map_or(if self.is_dry { Code::DryRun } else { Code::Success }, |setback| setback.code)
    }

    pub fn exit_code(&self) -> u8 {
        self.setback.as_ref().map_or(0, |setback| setback.error.exit_code())
    }

    pub fn reason(&self) -> &str {
        self.setback.as_ref().map_or(&self.summary, |setback| &setback.error.message)
    }

    /// One step on each line of the error's hint.
    pub fn advice(&self) -> Vec<&str> {
        self.setback.iter().filter_map(|setback| setback.error.hint.as_deref()).flat_map(str::lines).collect()
    }
}

const TEST_ADVICE: &str = "A test fails. Read its output, and say in the instruction what it expects.";
/// The first row with a phrase in a failed command's output gives its kind and the advice.
const KINDS: [(&str, &str, &str); 8] = [
    (
        "sandbox",
        "[sandbox: ",
        "The sandbox seems to be the cause. Change the setting that the output's `[Sandbox: …]` line names.",
    ),
    ("timeout", "and was stopped]", "Look for a hang, or raise `verify_timeout` in .zz/config.json."),
    (
        "dependency_error",
        "[exit status 127]|no module named|cannot find module|no matching package|missing go.sum|no required module",
        "A program or a dependency is missing.",
    ),
    (
        "resource_lock_error",
        "index.lock|ebusy|eaddrinuse|address already in use|database is locked",
        "Something else holds a file or a port. End it, and run this again.",
    ),
    ("test", "--- fail:|test result: failed|assertionerror|=== failures ===", TEST_ADVICE),
    (
        "compilation",
        "could not compile|error[e|syntaxerror|syntax error|indentationerror|error ts|[build failed]|compilation|\
         compile error|cannot find symbol|undefined: |undefined reference|: error: ",
        "The code does not compile. Check the syntax and the imports at the first error.",
    ),
    (
        "lint",
        "lint|clippy|ruff|flake8|prettier|rustfmt|gofmt|would reformat|imported but unused|line too long|fixable with",
        "A linter objects. Run it yourself, with its option to fix what it can.",
    ),
    ("test", "test|assert|expect|fail|not ok", TEST_ADVICE),
];

pub(super) fn diagnose(check: &Check) -> (&'static str, &'static str) {
    let kind_in = |text: &str| {
        let text = text.to_lowercase();
        KINDS.into_iter().find(|(_, phrases, _)| phrases.split('|').any(|phrase| text.contains(phrase)))
    };
    let other = ("logic", "Read the command's output above, and run it yourself to see more.");
    kind_in(&check.output).or_else(|| kind_in(&check.command)).map_or(other, |(kind, _, advice)| (kind, advice))
}

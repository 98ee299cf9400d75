//! A model's commands.

use std::time::Duration;

use super::{Attempt, Done, Toolbox};
use crate::agent::Kind;
use crate::config::PermissionMode;
use crate::protocol::{Decision, Grantor, ToolStatus};
use crate::syntax::shell::Script;
use crate::workspace::{Access, Ending, Run};

const TIMEOUT: Duration = Duration::from_secs(600);
/// Linux allows 128 KiB in one argument.
const MAX_BYTES: usize = 100_000;

impl Toolbox {
    pub(super) async fn judge_command(&self, command: &str) -> Attempt<Decision> {
        if command.len() > MAX_BYTES || command.contains('\0') {
            return Err(format!("A command may have {MAX_BYTES} bytes, and no NUL. Write long text with `write`."));
        }
        let script = Script::of(command);
        // Without a sandbox, nothing else stands between the command and the file.
        let words = script.commands.iter().flat_map(|words| &words[1..]).filter(|_| !self.shell.is_sandboxed());
        let mut named = words.filter_map(|word| self.locate(&word.text).ok()).filter(|real| real.exists());
        if let Some(path) = named.find(|real| real != self.shell.root() && self.is_hidden(&self.relative(real))) {
            return Ok(Decision::denied(Grantor::Auto, format!("Reading `{}` is denied.", self.relative(&path))));
        }
        Ok(self.permissions.on_command(command, &script).await)
    }

    /// Why another agent may not go outside its own limits, for `command` or for something else, if it may not.
    pub fn objection_to_unsandboxed(&self, command: Option<&str>) -> Option<String> {
        match command.and_then(|command| self.permissions.rule_on(command, &Script::of(command))) {
            Some(decision) => (!decision.is_allowed).then_some(decision.reason),
            None if !self.shell.is_sandboxed() && (command.is_some() || !self.permissions.denies_all(Kind::Bash)) => {
                None
            }
            None => Some(
                "It would run outside the sandbox. Allow it by a `Bash` rule, or all by `--no-sandbox`.".to_owned(),
            ),
        }
    }

    pub(super) async fn bash(&self, command: &str, decision: &Decision) -> Attempt {
        let is_wanted = decision.by != Grantor::Auto || self.permissions.mode.get() == PermissionMode::Yolo;
        let runs_git = || Script::of(command).commands.iter().any(|words| words[0].text == "git");
        let limits = self.limits(&self.survey(), is_wanted && runs_git()).map_err(|error| error.message)?;
        let running =
            self.shell.run(Run { shell: "bash", access: Access::Model(&limits), ..Run::new(command, TIMEOUT) });
        let finished = match &self.journal {
            Some(journal) => journal.around_command(running).await.flatten(),
            None => running.await,
        };
        let finished = finished.map_err(|error| error.with_hint())?;
        let (status, brief) = match finished.ending {
            Ending::Exited(0) => (ToolStatus::Ok, format!("{:.1}s", finished.elapsed.as_secs_f64())),
            Ending::TimedOut(_) => (ToolStatus::Timeout, finished.ending.to_string()),
            ending => (ToolStatus::Error, ending.to_string()),
        };
        let may_have_read = !self.shell.is_sandboxed() || (!limits.hidden.is_empty() && command.contains("git"));
        let report = if may_have_read {
            self.without_hidden(&finished.report())
        } else {
            self.secrets.scrubbed(&finished.report())
        };
        Ok(Done { status, ..Done::new(report, brief) })
    }
}

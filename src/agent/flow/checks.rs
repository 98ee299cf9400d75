//! What the code has to pass before a run, and what a change has to pass after it.

use super::outcome::diagnose;
use super::{Bench, Code, Run, Setback, Strictness};
use crate::agent::{Flow, Toolbox};
use crate::error::{Error, Result};
use crate::git::{Change, Extent};
use crate::protocol::{Check, Event, Stage};
use crate::text;
use crate::workspace::{self, paths_of};

/// For `patch` and `debug`. A setting applies to `autopilot` too.
const MAX_FILES: usize = 200;
const MAX_LINES: usize = 20_000;

fn failed(code: Code, check: &Check) -> Setback {
    let (cause, advice) = diagnose(check);
    let ending = check.output.lines().last().unwrap_or_default().trim_matches(['[', ']']);
    Setback::new(
        code,
        cause,
        Error::failed(format!("`{}` failed: {ending}.", text::headline(&check.command, 80))).hint(advice),
    )
}

impl Run<'_> {
    async fn run_check(&self, bench: &Bench, command: &str) -> Result<Check> {
        let finished = bench.shell.run(workspace::Run::new(command, self.project.verify_timeout())).await?;
        let mut check = finished.into_check(command);
        if !check.passed {
            check.output =
                self.project.toolbox(bench.shell.clone(), self.assignment.flow).without_hidden(&check.output);
        }
        self.emit(Event::Checked { check: check.clone() });
        Ok(check)
    }

    pub(super) async fn only_validate(&mut self) -> Result<(), Setback> {
        let (shell, start) = (self.project.shell(self.cancel)?, self.project.git.capture(&[])?);
        self.validate(&Bench { shell, start, checkout: None, journal: None }).await?;
        "Validated. With no instruction, nothing was changed.".clone_into(&mut self.outcome.summary);
        Ok(())
    }

    pub(super) async fn validate(&mut self, bench: &Bench) -> Result<(), Setback> {
        let Some(strictness) = self.assignment.validation else { return Ok(()) };
        let (project, tree) = (self.project, bench.start.files);
        let script = |name| workspace::package_script(&project.git, tree, name);
        let detected = || workspace::detect(&project.git, tree).ok()?.verify;
        let lint = project.config.lint.clone().or_else(|| script("lint"));
        let test = script("test")
            .or_else(|| project.verify_command(Flow::Autopilot, bench.shell.root(), tree))
            .or_else(detected);
        if lint.is_none() && test.is_none() {
            self.warn(
                "VALIDATE_COMMAND_MISSING",
                "There is nothing to validate with. Set `lint` or `verify` in .zz/config.json.".into(),
            );
        }
        for (command, stops) in [(lint, true), (test, strictness == Strictness::Strict)] {
            let Some(command) = command else { continue };
            let check = self.run_check(bench, &command).await?;
            match (check.passed, stops) {
                (true, _) => {}
                (false, true) => return Err(failed(Code::LoopFailed, &check)),
                (false, false) => self.warn("VALIDATE_FAILED", format!("`{command}` fails before any change.")),
            }
        }
        Ok(())
    }

    fn limit_passed(&self, bench: &Bench, changes: &[Change]) -> Result<Option<String>> {
        let (config, is_bounded) = (&self.project.config, self.assignment.flow != Flow::Autopilot);
        let over = |count: usize, most: Option<usize>, noun: &str| {
            let most = most.filter(|most| count > *most)?;
            Some(format!("The change is of {}, and `max_changed_{noun}s` is {most}.", text::count(count, noun)))
        };
        let most_lines = config.max_changed_lines.or(is_bounded.then_some(MAX_LINES));
        let mut lines = 0;
        for (change, journal) in
            changes.iter().filter_map(|change| most_lines.and(Some(change).zip(bench.journal.as_ref())))
        {
            lines += journal.git.file_diff(change, Extent::Hunks).map(|diff| diff.added + diff.removed)?;
        }
        Ok(over(changes.len(), config.max_changed_files.or(is_bounded.then_some(MAX_FILES)), "file")
            .or(over(lines, most_lines, "line")))
    }

    /// What is wrong with `changes`, if anything: for the model, and for the user.
    pub(super) async fn check(
        &mut self,
        bench: &Bench,
        toolbox: &Toolbox,
        changes: &[Change],
        verify: Option<&str>,
    ) -> Result<Option<(String, Setback)>> {
        self.stages.enter(Stage::Patch);
        self.stages.enter(Stage::Validate);
        if let Some(problem) = toolbox.objection_to(&paths_of(changes)).or(self.limit_passed(bench, changes)?) {
            let error = Error::failed(&problem).hint("Narrow the instruction, or change that setting.");
            return Ok(Some((problem, Setback::new(Code::LoopFailed, "DIFF_VALIDATION_FAILED", error))));
        }
        if self.assignment.is_dry {
            return Ok(None);
        }
        if bench.checkout.is_none() {
            self.stages.enter(Stage::Apply);
        }
        let Some(command) = verify else {
            let detected = workspace::detect(&self.project.git, bench.start.files)?.verify;
            if self.project.config.verify.is_none() {
                let example = detected.unwrap_or_else(|| "<command>".to_owned());
                self.warn(
                    "VERIFY_COMMAND_MISSING",
                    format!("There is no verify command. Give one with `--verify '{example}'`."),
                );
            }
            return Ok(None);
        };
        self.stages.enter(Stage::Verify);
        let check = self.run_check(bench, command).await?;
        let check = self.outcome.verify.insert(check);
        Ok((!check.passed).then(|| (check.report(), failed(Code::VerifyFailed, check))))
    }
}

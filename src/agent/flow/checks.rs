//! What the code has to pass before a run, and what a change has to pass after it.

use super::outcome::diagnose;
use super::{Bench, Code, Manner, Run, Setback, Strictness};
use crate::agent::{Flow, Toolbox};
use crate::error::{Error, Result};
use crate::git::{Change, Extent};
use crate::protocol::{Check, Event, Phase, Stage};
use crate::text;
use crate::workspace::{self, Access, paths_of};

/// For `patch` and `debug`. A setting applies to `autopilot` too.
const MAX_FILES: usize = 200;
const MAX_LINES: usize = 20_000;

impl Run<'_> {
    fn failed(&self, bench: &Bench, code: Code, check: &Check) -> Setback {
        let (cause, advice) = diagnose(check);
        let ending = check.output.lines().last().unwrap_or_default().trim_matches(['[', ']']);
        let error = Error::failed(format!("`{}` failed: {ending}.", text::headline(&check.command, 80)));
        let mut setback = Setback::new(code, cause, error);
        let step = setback.is_of_the_machine().then(|| match self.project.prepare_command(bench.start.files) {
            _ if bench.checkout.is_some() => "\n`--worktree-prepare` installs what the copy lacks.".to_owned(),
            Some(prepare) => format!("\nIf this clone lacks its dependencies, run `{prepare}` yourself."),
            None => "\nIf this clone lacks its dependencies, install them yourself.".to_owned(),
        });
        setback.error.hint = Some(format!("{advice}{}", step.unwrap_or_default()));
        setback
    }

    async fn run_check(&self, bench: &Bench, command: &str) -> Result<Check> {
        let finished = bench.shell.run(workspace::Run::new(command, self.project.verify_timeout())).await?;
        Ok(self.announce(bench, finished.into_check(command)))
    }

    fn announce(&self, bench: &Bench, mut check: Check) -> Check {
        if !check.passed {
            check.output =
                self.project.toolbox(bench.shell.clone(), self.assignment.flow).without_hidden(&check.output);
        }
        self.emit(Event::Checked { check: check.clone() });
        check
    }

    pub(super) async fn only_validate(&mut self) -> Result<(), Setback> {
        let (shell, start) = (self.project.shell(self.cancel), self.project.git.capture(&[])?);
        self.validate(&Bench { shell, start, checkout: None, journal: None }).await?;
        let is_clean = self.outcome.warnings.is_empty();
        if is_clean { "Validated. Nothing was changed." } else { "Done, with the warning above. Nothing was changed." }
            .clone_into(&mut self.outcome.summary);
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
                (false, true) => return Err(self.failed(bench, Code::LoopFailed, &check)),
                (false, false) => self.warn("VALIDATE_FAILED", format!("`{command}` fails before any change.")),
            }
        }
        Ok(())
    }

    /// The model has no network, so what it has added to a manifest is fetched for it.
    async fn renew_dependencies(&self, bench: &Bench, changes: &[Change]) -> Result<Option<Check>> {
        let has_manifest = paths_of(changes).iter().any(|path| workspace::is_prepare_input(path));
        let (git, Some(journal)) = (&self.project.git, bench.journal.as_ref().filter(|_| has_manifest)) else {
            return Ok(None);
        };
        let tree = journal.laid_over(git, &bench.start)?.files;
        if let Some(checkout) = &bench.checkout
            && let Some((command, base)) = checkout.prepare_needed(tree).zip(checkout.own_git()?.head())
        {
            self.emit(Event::Phase { phase: Phase::Preparing });
            let (check, _) = checkout.prepare(command, &base, tree, false).await?;
            return Ok(Some(self.announce(bench, check)));
        }
        let script = workspace::fetch_script(git, tree)?;
        if bench.shell.is_offline() && !script.is_empty() {
            self.emit(Event::Phase { phase: Phase::Preparing });
            let fetch =
                workspace::Run { access: Access::Fetch, ..workspace::Run::new(&script, self.project.verify_timeout()) };
            journal.around_command(bench.shell.run(fetch)).await??;
        }
        Ok(None)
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
        let escaped = bench.journal.as_ref().map(|journal| text::some_of(&journal.escaped())).unwrap_or_default();
        let lost = (bench.checkout.is_some() && !escaped.is_empty()).then(|| {
            format!("No repository or file over 100 MiB can be applied to the user's clone. Remove the file, or the `.git`, at {escaped}.")
        });
        if let Some(problem) = lost.or(toolbox.objection_to(&paths_of(changes))).or(self.limit_passed(bench, changes)?)
        {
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
            if self.project.config.verify.is_none() && self.assignment.manner == Manner::Alone {
                let example = detected.unwrap_or_else(|| "<command>".to_owned());
                self.warn(
                    "VERIFY_COMMAND_MISSING",
                    format!("There is no verify command. Give one with `--verify '{example}'`."),
                );
            }
            return Ok(None);
        };
        self.stages.enter(Stage::Verify);
        if let Some(check) = self.renew_dependencies(bench, changes).await?.filter(|check| !check.passed) {
            return Ok(Some((check.report(), self.failed(bench, Code::VerifyFailed, &check))));
        }
        let check = self.run_check(bench, command).await?;
        bench.journal.iter().filter(|_| check.passed && bench.checkout.is_some()).try_for_each(|it| it.catch_up())?;
        let problem = (!check.passed).then(|| (check.report(), self.failed(bench, Code::VerifyFailed, &check)));
        self.outcome.verify = Some(check);
        Ok(problem)
    }
}

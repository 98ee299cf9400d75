//! What becomes of a run's change: it is kept, applied back, or saved as a snapshot and taken out.

use super::{Bench, Code, Manner, Run, Setback};
use crate::error::{Error, Result};
use crate::protocol::Stage;
use crate::text;
use crate::workspace::{Journal, Snapshot, SnapshotKind, Snapshots, paths_of};

fn advise(setback: &mut Setback, step: String) {
    setback.error.hint = Some(setback.error.hint.take().into_iter().chain([step]).collect::<Vec<_>>().join("\n"));
}

impl Run<'_> {
    pub(super) fn end(&mut self, bench: &Bench, mut result: Result<(), Setback>) -> Result<(), Setback> {
        let Some(journal) = &bench.journal else {
            "Done. Nothing was changed.".clone_into(&mut self.outcome.summary);
            return result;
        };
        if self.assignment.wants_patch {
            match journal.git.patch(&journal.changes()) {
                Ok(patch) => self.outcome.patch = Some(patch),
                Err(error) => result = result.and(Err(error.into())),
            }
        }
        if bench.checkout.is_none() && !journal.escaped().is_empty() {
            let escaped = text::some_of(&journal.escaped());
            self.warn(
                "NOT_COVERED",
                format!("No snapshot or rollback covers the repository or huge file at {escaped}."),
            );
        }
        if result.is_ok() {
            result = self.keep(bench, journal);
        }
        if let Err(setback) = &mut result {
            self.stages.switch(None, false);
            if let Err(error) = self.take_back(bench, journal, setback) {
                setback.error.message = format!("{} Then the rollback failed. {}", setback.error, error.with_hint());
                (setback.code, self.outcome.changed_files) = (Code::RollbackFailed, paths_of(&journal.changes()));
                self.name_the_start(setback);
                return result;
            }
        }
        if let Some(checkout) = &bench.checkout {
            journal.erase();
            checkout.mark_saved();
        }
        result
    }

    fn keep(&mut self, bench: &Bench, journal: &Journal) -> Result<(), Setback> {
        let (git, changes) = (&self.project.git, journal.changes());

        let is_proposal = self.assignment.manner == Manner::Proposal;
        if is_proposal && !changes.is_empty() {
            let message = Snapshot::proposal_message(&self.title(), &bench.start);
            self.outcome.attempt =
                Some(Snapshots(git).save(journal.laid_over(git, &bench.start)?, SnapshotKind::Saved, &message)?.hash);
        } else if bench.checkout.is_some() && !self.assignment.is_dry && !changes.is_empty() {
            self.stages.enter(Stage::Apply);
            let applied = self.refuse_if_dirty().and_then(|()| journal.carry_to(git));
            let advised = |error: Error| Error {
                hint: error.hint.clone().or(Some("Commit or stash yours, and run this again.".into())),
                ..error
            };
            applied.map_err(|error| Setback::new(Code::ApplyBackFailed, "APPLY_BACK_FAILED", advised(error)))?;
        }
        let files = paths_of(&changes);
        let listed = format!("{}: {}", text::count(files.len(), "file"), text::some_of(&files));
        let verb = if is_proposal { "It proposes a change to" } else { "Changed" };
        self.outcome.summary = match &self.outcome.verify {
            Some(check) if files.is_empty() => {
                format!("Nothing more was changed. `{}` passed.", text::headline(&check.command, 80))
            }
            _ if files.is_empty() => "Done. Nothing was changed.".to_owned(),
            _ if self.assignment.is_dry => {
                format!("A dry run, so nothing was applied or verified. It would change {listed}.")
            }
            Some(check) => format!("{verb} {listed}. `{}` passed.", text::headline(&check.command, 80)),
            None => format!("{verb} {listed}. Nothing verified that."),
        };
        self.outcome.changed_files = files;
        Ok(())
    }

    /// For a snapshot's message.
    pub(super) fn title(&self) -> String {
        self.project.secrets.scrubbed(&text::headline(&self.assignment.instruction, 100))
    }

    fn name_the_start(&self, setback: &mut Setback) {
        if let Some(start) = &self.outcome.snapshot {
            advise(setback, format!("Snapshot {} has your files from before the run.", start.short()));
        }
    }

    fn take_back(&mut self, bench: &Bench, journal: &Journal, setback: &mut Setback) -> Result<()> {
        let (git, changed, is_cancelled) =
            (&self.project.git, paths_of(&journal.changes()), setback.code == Code::Cancelled);
        if self.assignment.manner == Manner::Chat {
            self.outcome.changed_files = changed;
            return Ok(());
        }
        // Whoever stops a run may want to look at what it has done.
        if is_cancelled && bench.checkout.is_none() {
            if !changed.is_empty() {
                advise(setback, format!("The edits so far are kept, unverified, in {}.", text::some_of(&changed)));
                self.name_the_start(setback);
            }
            self.outcome.changed_files = changed;
            return Ok(());
        }
        self.stages.enter(Stage::Rollback);
        let task = self.title();
        let state = if bench.checkout.is_some() { journal.laid_over(git, &bench.start)? } else { journal.now()? };
        let save = || Snapshots(git).save(state.clone(), SnapshotKind::Saved, &format!("Attempt: {task}"));
        self.outcome.attempt = (!changed.is_empty()).then(save).transpose()?.map(|saved| saved.hash);
        let entangled = if bench.checkout.is_some() { Vec::new() } else { journal.revert(&state)? };
        if let Some(attempt) = &self.outcome.attempt {
            let (what, attempt) =
                (if bench.checkout.is_some() { "not applied" } else { "rolled back" }, attempt.short());
            advise(
                setback,
                format!("The change to {} was {what}, and is kept as snapshot {attempt}.", text::some_of(&changed)),
            );
            if let Some(start) = &self.outcome.snapshot {
                advise(
                    setback,
                    format!("`zz snap diff {} {attempt} --code` prints it, for `git apply`.", start.short()),
                );
            }
        }
        if !entangled.is_empty() {
            advise(
                setback,
                format!(
                    "Other edits to {} overlapped the run's. They are in that snapshot.",
                    text::some_of(&entangled)
                ),
            );
        }
        let resets =
            self.assignment.resets_on_failure && !is_cancelled && !self.assignment.is_dry && git.head().is_some();
        if let Some(operation) = git.operation().filter(|_| resets) {
            advise(setback, format!("Your clone was not reset, as that would end the {operation} that is under way."));
        } else if resets {
            let saved = Snapshots(git).save(git.capture(&[])?, SnapshotKind::Saved, "Before `--force-reset`")?.hash;
            git.reset_hard()?;
            advise(
                setback,
                format!("Your clone was reset to HEAD. `zz checkout {} --force` brings your work back.", saved.short()),
            );
        }
        self.stages.switch(None, true);
        Ok(())
    }
}

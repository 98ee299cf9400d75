//! Before the model is asked: the sandbox, the snapshot, and the checkout.

use std::rc::Rc;

use super::{Bench, Code, Manner, Run, Setback, Strategy};
use crate::error::{Context, Error};
use crate::git::Working;
use crate::protocol::{Event, Repo, short_id};
use crate::text;
use crate::workspace::{Checkout, Journal, Pool, Purpose, Sandbox, SnapshotKind, Snapshots};

const RESCUED: &str = "refs/zz/rescued/runs/";

impl Run<'_> {
    pub(super) async fn preflight(&mut self) -> Result<Bench, Setback> {
        let (project, assignment, git) = (self.project, self.assignment, &self.project.git);
        let is_needed = self.writes() && project.sandbox.is_some() && assignment.manner == Manner::Alone;
        let trying = is_needed.then(|| tokio::spawn(Sandbox::check_one_can_be_had()));
        let shell = project.shell(self.cancel);
        let named = assignment
            .focus
            .file
            .iter()
            .filter(|path| !project.toolbox(shell.clone(), assignment.flow).is_hidden(path));
        let named: Vec<_> = named.map(|path| path.as_str().into()).collect();
        let start = git.capture(&named)?;
        let mut bench = Bench { shell, start, checkout: None, journal: None };
        if let Some(trying) = trying {
            trying.await.context("try the sandbox")??;
        }
        self.validate(&bench).await?;
        if !self.writes() {
            return Ok(bench);
        }
        if !assignment.is_dry && assignment.manner != Manner::Proposal {
            let message = format!("Before: {}", self.title());
            let hash = Snapshots(git).save(bench.start.clone(), SnapshotKind::Run, &message)?.hash;
            self.outcome.snapshot = Some(hash.clone());
            self.emit(Event::Snapshot { hash });
        }
        bench.journal = Some(Rc::new(if assignment.is_dry || assignment.strategy == Strategy::Worktree {
            self.refuse_if_dirty().map_err(|error| Setback::new(Code::ApplyBackFailed, "WORKSPACE_DIRTY", error))?;
            let checkout = bench.checkout.insert(self.check_out(&bench.start).await?);
            bench.shell = checkout.shell().clone();
            Journal::new(checkout.own_git()?, bench.start.clone(), named)
        } else {
            if assignment.prepare.is_some() {
                self.warn("OPTION_IGNORED", "`--worktree-prepare` does nothing without `-cs worktree`.".into());
            }
            Journal::new(git.clone(), bench.start.clone(), named)
        }));
        let strategy = if bench.checkout.is_some() { Strategy::Worktree } else { Strategy::Direct }.to_string();
        self.emit(Event::Workspace { path: bench.shell.root().display().to_string(), strategy });
        Ok(bench)
    }

    pub(super) fn refuse_if_dirty(&self) -> Result<(), Error> {
        let is_checked = self.assignment.aborts_if_dirty && !self.assignment.is_dry;
        match is_checked.then(|| self.project.git.uncommitted_files()) {
            Some(dirty @ 1..) => {
                Err(Error::conflict(format!("Your clone is dirty: it has {}.", text::count(dirty, "uncommitted file")))
                    .hint("Commit or stash your changes, or use `--apply-back-on-dirty 3way`."))
            }
            _ => Ok(()),
        }
    }

    /// A checkout of zz's with the files and the index of `start`, ready for verify.
    async fn check_out(&mut self, start: &Working) -> Result<Checkout, Setback> {
        let (project, git, asked) = (self.project, &self.project.git, &self.assignment.prepare);
        let mut repo: Repo = project.repo.clone();
        let usual = || project.prepare_command(start.files).filter(|_| !self.assignment.is_dry);
        repo.settings.prepare = asked.clone().or_else(usual).filter(|command| !command.trim().is_empty());
        let pool = Pool::new(&project.home, &repo, project.sandbox.clone(), &project.env, self.cancel)?;
        let checkout = pool.acquire(Purpose::Work, &project.user)?;
        for name in git.ref_names(RESCUED)? {
            let Some(commit) = git.find_ref(&name) else { continue };
            let saved = Snapshots(git).save(
                git.as_working(&commit)?,
                SnapshotKind::Saved,
                "The work of a run that was killed",
            )?;
            git.delete_refs([name.as_str()])?;
            self.warn(
                "WORK_RESCUED",
                format!("The work of a run that was killed is kept as snapshot {}.", saved.hash.short()),
            );
        }
        let first_commit = || git.commit(git.empty_tree(), None, &project.user, "Nothing yet\n");
        let base = start.head.clone().map_or_else(first_commit, Ok)?;
        let is_partial = || git.setting("remote.origin.promisor").is_some();
        let advised = |error: Error| {
            if is_partial() {
                error.hint("A copy needs every file, and this is a partial clone. Use `-cs direct`.")
            } else {
                error
            }
        };
        checkout.fill(&base, git.head_tree(start)?).map_err(advised)?;
        checkout.take_on(start)?;
        // One that the user names is run every time: it may do more than install.
        if let Some(command) =
            repo.settings.prepare.as_deref().filter(|_| asked.is_some()).or(checkout.prepare_needed(start.files))
        {
            self.emit(Event::Phase { phase: crate::protocol::Phase::Preparing });
            let (check, _) = checkout.prepare(command, &base, start.files, true).await?;
            self.emit(Event::Checked { check: check.clone() });
            match (check.passed, asked) {
                (true, _) => {}
                (false, None) => {
                    self.warn("PREPARE_FAILED", format!("`{command}` failed. `--worktree-prepare` names another."))
                }
                (false, Some(_)) => {
                    let error =
                        Error::failed(check.report()).hint("Correct `--worktree-prepare`. Nothing was changed.");
                    return Err(Setback::new(Code::LoopFailed, "dependency_error", error));
                }
            }
            checkout.take_on(start)?;
        }
        checkout.mark_unsaved(format!("{RESCUED}{}", short_id()), &base)?;
        Ok(checkout)
    }
}

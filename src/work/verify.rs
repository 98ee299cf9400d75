//! Running the repo's prepare and verify commands, and telling a bad change from a branch that was red already.

use std::time::Duration;

use gix::ObjectId;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::job::{Job, Stop};
use crate::agent::Role;
use crate::error::Result;
use crate::forge::ops::Release;
use crate::protocol::{Check, CommitId, Event, Level, Phase, Repo, Settings};
use crate::workspace::{Checkout, Purpose};

/// What lies outside the repo may be mended without a commit, so a result is not trusted for long.
const BASELINE_LIFE: Duration = Duration::from_secs(30);

/// The last run on a branch's own tip, shared so that jobs which fail together run it once.
pub(super) type Baselines = Mutex<Option<Baseline>>;

pub(super) struct Baseline {
    of: (CommitId, Settings),
    at: Instant,
    failure: Option<Check>,
}

impl Job {
    /// A check can read the `copy` files and the denied ones, and what it prints goes to the model and the transcript.
    pub(super) fn without_secrets(&self, checkout: &Checkout, check: Check) -> Result<Check> {
        if check.passed {
            return Ok(check);
        }
        Ok(Check { output: self.toolbox(Role::Author, checkout)?.without_hidden(&check.output), ..check })
    }

    /// Runs `prepare` if the manifests in `tree` are new to this checkout. Returns the tree that it leaves, or its failure.
    pub(super) async fn prepare(
        &self,
        checkout: &Checkout,
        base: &CommitId,
        tree: ObjectId,
        is_trusted: bool,
    ) -> Result<Result<ObjectId, Check>> {
        let Some(command) = checkout.prepare_needed(tree) else { return Ok(Ok(tree)) };
        self.enter(Phase::Preparing);
        let (check, tree) = checkout.prepare(command, base, tree, is_trusted).await?;
        let check = self.without_secrets(checkout, check)?;
        self.emit(Event::Checked { check: check.clone() });
        Ok(if check.passed { Ok(tree) } else { Err(check) })
    }

    /// Readies `checkout` for `base`, then gives it the files of `tree`. Returns the failure of `prepare`, if any.
    pub(super) async fn fill_and_prepare(
        &self,
        checkout: &Checkout,
        base: &CommitId,
        tree: ObjectId,
    ) -> Result<Option<Check>> {
        let base_tree = self.git()?.tree_of(base)?;
        // First, because filling may find that a submodule has to be fetched.
        self.fill(checkout, base, tree).await?;
        if checkout.prepare_needed(base_tree).is_none() {
            return Ok(None);
        }
        if tree != base_tree {
            checkout.fill(base, base_tree)?;
        }
        match self.prepare(checkout, base, base_tree, true).await? {
            Ok(_) => checkout.fill(base, tree).map(|()| None),
            Err(failed) => Ok(Some(failed)),
        }
    }

    pub(super) async fn verify(&self, checkout: &Checkout, tree: ObjectId) -> Result<Option<Check>> {
        let Some(command) = &checkout.repo().settings.verify else { return Ok(None) };
        self.enter(Phase::Verifying);
        let check = self.without_secrets(checkout, checkout.verify(command, tree).await?)?;
        (!check.passed).then(|| self.check_the_disk()).transpose()?;
        self.emit(Event::Checked { check: check.clone() });
        Ok(Some(check))
    }

    /// Verifies `commit` in a checkout that no agent has written in. Nothing, if the repo has no verify command. Only
    /// the code of `trusted`, which may be the same commit, is prepared with the network.
    pub(super) async fn verify_commit(
        &self,
        repo: &Repo,
        commit: &CommitId,
        trusted: &CommitId,
    ) -> Result<Option<Check>> {
        if repo.settings.verify.is_none() {
            return Ok(None);
        }
        let tree = self.fetch(&[commit, trusted]).await?.tree_of(commit)?;
        let checkout = self.checkout(repo, Purpose::Verify)?;
        checkout.fill(commit, tree)?;
        if checkout.prepare_needed(tree).is_some() {
            // If that fails, the change may be what mends it.
            if trusted != commit {
                self.fill_and_prepare(&checkout, trusted, self.git()?.tree_of(trusted)?).await?;
                checkout.fill(commit, tree)?;
            }
            if let Err(failed) = self.prepare(&checkout, commit, tree, trusted == commit).await? {
                return Ok(Some(failed));
            }
            checkout.fill(commit, tree)?;
        }
        self.verify(&checkout, tree).await
    }

    pub(super) fn is_known_to_be_red(&self, repo: &Repo, tip: &CommitId) -> bool {
        let last = self.worker.baselines.try_lock();
        last.is_ok_and(|last| {
            last.as_ref().is_some_and(|it| it.failure.is_some() && it.of == (tip.clone(), repo.settings.clone()))
        })
    }

    /// How the branch fails at `tip` with no change on it, if it does.
    pub(super) async fn baseline_failure(&self, repo: &Repo, tip: &CommitId) -> Result<Option<Check>> {
        let of = (tip.clone(), repo.settings.clone());
        let mut last = self.worker.baselines.lock().await;
        if let Some(known) = last.as_ref().filter(|known| known.of == of && known.at.elapsed() < BASELINE_LIFE) {
            return Ok(known.failure.clone());
        }
        self.note(Level::Info, format!("checking whether `{}` passes without this change", repo.settings.branch));
        let failure = self.verify_commit(repo, tip, tip).await?.filter(|check| !check.passed);
        *last = Some(Baseline { of, at: Instant::now(), failure: failure.clone() });
        Ok(failure)
    }

    pub(super) fn branch_is_red(&self, tip: &CommitId, failure: &Check) -> Stop {
        let reason = format!(
            "`{}` was already red at {}, without this change. This waits, at no cost, until the branch or the repo's settings change, or for `zz ask retry {}`.\n{}",
            self.claim.repo.settings.branch,
            tip.short(),
            self.claim.ask.id,
            failure.report(),
        );
        Stop::Release(Release::BranchRed { tip: tip.clone(), reason })
    }
}

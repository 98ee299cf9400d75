//! Putting an approved change on the branch. The forge makes the merged commit and moves the branch; the worker in
//! between only runs verify, so it cannot land anything else.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::json;

use super::claims::{end_claim, refund};
use super::shards::review_ref;
use super::{Op, Server};
use crate::error::{Error, Result};
use crate::forge::ops::{LandFinish, LandPrepare, Landing, Serve};
use crate::git::{Advance, Advanced, Git, Obstacle};
use crate::ladder::Refresh;
use crate::protocol::{
    Ask, AskKind, AskStatus, CommitId, Lane, LaneStatus, Outcome, Proposal, Repo, Ticket, Verdict, landed_message,
    landed_tasks,
};
use crate::store::{AskRecord, Wait};
use crate::text;

/// An editor's `git status` holds the index for a moment.
const LOCK_RETRIES: [Duration; 3] = [Duration::from_millis(20), Duration::from_millis(100), Duration::from_millis(400)];

impl Serve<LandPrepare> for Server {
    fn serve(&self, request: LandPrepare) -> Result<Landing> {
        let ticket = &request.ticket;
        let (repo, _, proposal) = self.read(|op| op.approved(ticket))?;
        let (git, branch) = (Git::open(&repo.git_dir)?, &repo.settings.branch);
        let tip = git.tip(branch)?;
        if let Some(commit) = landed_commit(&git, &tip, &proposal)? {
            return self.settle(ticket, |op, ask| op.mark_landed(&repo, ask, Some(&commit)));
        }
        let merged = git.merge(&proposal.base, &proposal.head, &tip)?;
        if !merged.conflicts.is_empty() {
            let reason = format!("It conflicts with `{branch}` in {}.", text::some_of(&merged.conflicts));
            return self.settle(ticket, |op, ask| {
                op.answer(ask, Verdict::Deny, json!({ "reason": reason, "conflicts": merged.conflicts }))?;
                // Another change landing first is no failure of this one's.
                let attempts = op.attempts_so_far(ask)?.saturating_sub(1);
                op.send_back(ask, AskKind::ResolveConflict, &reason, attempts).map(drop)
            });
        }
        if merged.tree == git.tree_of(&tip)? {
            return self.settle(ticket, |op, ask| op.mark_landed(&repo, ask, None));
        }
        let author = git.commit_info(&proposal.head)?.author;
        let commit =
            git.commit(merged.tree, Some(&tip), &author, &landed_message(&proposal.message, &proposal.task))?;
        if let Some(obstacle) = git.obstacle(branch, &tip, &commit)? {
            let (wait, reason) = wait_for(&git, &repo, obstacle, &[])?;
            // Had it gone before the fingerprint was taken, nothing would end the wait.
            if git.obstacle(branch, &tip, &commit)?.is_some() {
                return self.settle(ticket, |op, ask| op.block(ask, wait, reason));
            }
        }
        self.write(|op| {
            let (_, mut ask) = op.held(ticket)?;
            ask.candidate = Some(commit.clone());
            op.tx.update_ask(&ask)
        })?;
        Ok(Landing::Verify { repo: Box::new(repo), tip, commit })
    }
}

impl Serve<LandFinish> for Server {
    fn serve(&self, request: LandFinish) -> Result<Landing> {
        let LandFinish { ticket, commit, verify } = request;
        // The branch moves inside the transaction, so a cancellation comes wholly before it or is too late.
        let settled = self.write(|op| {
            let (repo, mut ask, _) = op.approved(&ticket)?;
            if ask.candidate.as_ref() != Some(&commit) {
                return Err(Error::forbidden(format!(
                    "{} is not the merge that was prepared for Ask {}.",
                    commit.short(),
                    ask.id
                )));
            }
            let is_settled = match verify {
                Some(check) if !check.passed => {
                    let reason =
                        format!("Merged with `{}`, the change does not pass. {}", repo.settings.branch, check.report());
                    op.answer(&mut ask, Verdict::Deny, json!({ "reason": reason }))?;
                    op.send_back(&ask, AskKind::Work, &reason, op.attempts_so_far(&ask)?).map(|_| true)?
                }
                // The setting changed while the old command ran.
                check if check.as_ref().map(|check| &check.command) != repo.settings.verify.as_ref() => false,
                _ => op.move_branch(&repo, &mut ask, &commit)?,
            };
            is_settled.then(|| op.ask(&repo.slug, &ask.id)).transpose()
        })?;
        let Some(AskRecord { ask, .. }) = settled else { return self.serve(LandPrepare { ticket }) };
        // The change has landed whatever this does, and the Ladder's next reader would catch up, or hear why not.
        let _ = self.read(|op| op.repo(&ask.repo)).and_then(|repo| self.open_ladder(repo, Refresh::Changes));
        Ok(Landing::Settled(Box::new(ask)))
    }
}

impl Server {
    fn settle(&self, ticket: &Ticket, how: impl FnOnce(&Op<'_>, &mut AskRecord) -> Result<()>) -> Result<Landing> {
        self.write(|op| {
            let (repo, mut ask) = op.held(ticket)?;
            how(op, &mut ask)?;
            Ok(Landing::Settled(Box::new(op.ask(&repo.slug, &ask.id)?.ask)))
        })
    }
}

/// The trailer is the record that counts: it is written in the same step as the change itself.
fn landed_commit(git: &Git, tip: &CommitId, proposal: &Proposal) -> Result<Option<CommitId>> {
    let landed = git.log(Some(&proposal.base), tip)?.collect::<Result<Vec<_>>>()?;
    Ok(landed
        .into_iter()
        .find(|commit| landed_tasks(&commit.message).any(|task| task == proposal.task))
        .map(|commit| commit.id))
}

fn wait_for(git: &Git, repo: &Repo, obstacle: Obstacle, scope: &[String]) -> Result<(Wait, String)> {
    let (reason, paths) = match obstacle {
        Obstacle::Dirty(paths) => {
            let files = text::some_of(&paths);
            (
                format!(
                    "Your checkout has uncommitted changes in {files}. Commit, stash or discard them, and `zz review` or `zz work` lands it."
                ),
                paths,
            )
        }
        Obstacle::Operation(name) => (
            format!(
                "A {name} is under way in your checkout. Finish or abort it, and `zz review` or `zz work` lands the change."
            ),
            Vec::new(),
        ),
        Obstacle::Refused(said) => (format!("Git would not move the branch. {said}"), scope.to_vec()),
    };
    let paths = Some(paths);
    Ok((
        Wait { fingerprint: fingerprint(git, repo, paths.as_deref(), &git.tip(&repo.settings.branch)?)?, paths },
        reason,
    ))
}

fn fingerprint(git: &Git, repo: &Repo, paths: Option<&[String]>, tip: &CommitId) -> Result<String> {
    let checkout = paths.map(|paths| git.checkout_fingerprint(&repo.settings.branch, paths)).transpose()?;
    Ok(json!([tip, repo.settings, checkout]).to_string())
}

impl Op<'_> {
    /// A held landing and its proposal, if a review of that very commit has been granted.
    fn approved(&self, ticket: &Ticket) -> Result<(Repo, AskRecord, Proposal)> {
        let (repo, ask) = self.held(ticket)?;
        let is_approval = |review: &AskRecord| {
            review.kind == AskKind::ChangesetReview
                && review.status == AskStatus::Granted
                && review.payload["head"] == ask.payload["head"]
        };
        if ask.kind != AskKind::SubmitChangeset || !self.steps(&ask)?.iter().any(is_approval) {
            return Err(Error::forbidden(format!("Ask {} names no approved change, so it cannot land.", ask.id))
                .hint("Submit a change with `zz repo submit`, which asks for its review."));
        }
        let proposal = ask.payload_as()?;
        Ok((repo, ask, proposal))
    }

    /// False when the merge has to be prepared again.
    fn move_branch(&self, repo: &Repo, ask: &mut AskRecord, commit: &CommitId) -> Result<bool> {
        let git = Git::open(&repo.git_dir)?;
        let lane = self.lane(&repo.slug, &ask.lane)?;
        let reviews = self.steps(ask)?.into_iter().filter(|step| step.kind == AskKind::ChangesetReview);
        let retire: Vec<_> = reviews.map(|review| review_ref(&review.id)).chain([lane.shard_ref()]).collect();
        let (from, why) = (git.parent_of(commit)?, format!("zz: land {}", lane.name));
        let mut pauses = LOCK_RETRIES.into_iter();
        loop {
            match git.advance(&Advance {
                branch: &repo.settings.branch,
                from: &from,
                to: commit,
                why: &why,
                retire: &retire,
            })? {
                Advanced::Done => return self.mark_landed(repo, ask, Some(commit)).map(|()| true),
                Advanced::Obstructed(refusal @ Obstacle::Refused(_)) => match pauses.next() {
                    Some(pause) => std::thread::sleep(pause),
                    None => {
                        let (wait, reason) = wait_for(&git, repo, refusal, &lane.scope)?;
                        return self.block(ask, wait, reason).map(|()| true);
                    }
                },
                Advanced::Overtaken | Advanced::Obstructed(_) => return Ok(false),
            }
        }
    }

    pub(super) fn settle_if_landed(&self, repo: &Repo, ask: &mut AskRecord) -> Result<bool> {
        let git = Git::open(&repo.git_dir)?;
        let commit = landed_commit(&git, &git.tip(&repo.settings.branch)?, &ask.payload_as()?)?;
        commit.map_or(Ok(false), |commit| self.mark_landed(repo, ask, Some(&commit)).map(|()| true))
    }

    /// There is no `commit` when someone else has made the same change.
    fn mark_landed(&self, repo: &Repo, ask: &mut AskRecord, commit: Option<&CommitId>) -> Result<()> {
        let reason = match commit {
            Some(commit) => format!("landed on {} as {}", repo.settings.branch, commit.short()),
            None => format!("{} has all of this change already", repo.settings.branch),
        };
        self.answer(ask, Verdict::Grant, json!({ "reason": reason, "commit": commit }))?;
        let lane = Lane { status: LaneStatus::Merged, landed: commit.cloned(), ..self.lane(&repo.slug, &ask.lane)? };
        self.end_task(ask, lane, Outcome::Done)
    }

    fn block(&self, ask: &mut AskRecord, wait: Wait, reason: String) -> Result<()> {
        refund(ask);
        end_claim(ask, AskStatus::Blocked);
        (ask.wait, ask.reason) = (Some(wait), Some(reason));
        self.tx.update_ask(ask)
    }

    pub(super) fn wait_for_green(
        &self,
        repo: &Repo,
        ask: &mut AskRecord,
        tip: &CommitId,
        reason: String,
    ) -> Result<()> {
        let fingerprint = fingerprint(&Git::open(&repo.git_dir)?, repo, None, tip)?;
        self.block(ask, Wait { paths: None, fingerprint }, reason)
    }

    /// The blocked Asks for which something has changed. A repo that cannot be read changes nothing.
    pub(super) fn finished_waits(&self) -> Result<Vec<AskRecord>> {
        let mut opened = HashMap::new();
        let mut has_changed = |ask: &Ask, wait: &Wait| {
            let open = || self.repo(&ask.repo).and_then(|repo| Ok((Git::open(&repo.git_dir)?, repo))).ok();
            let (git, repo) = opened.entry(ask.repo.clone()).or_insert_with(open).as_ref()?;
            let tip = git.tip(&repo.settings.branch).ok()?;
            Some(fingerprint(git, repo, wait.paths.as_deref(), &tip).ok()? != wait.fingerprint)
        };
        let mut asks = self.tx.waiting_asks()?;
        asks.retain(|ask| ask.wait.as_ref().and_then(|wait| has_changed(ask, wait)).unwrap_or(false));
        Ok(asks)
    }
}

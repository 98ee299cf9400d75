//! Putting approved changes on the branch. The forge makes the merged commits and moves the branch; the worker in
//! between only runs verify, so it cannot land anything else.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::json;

use super::batch::Trailers;
use super::claims::{end_claim, refund};
use super::shards::review_ref;
use super::{Op, Server};
use crate::error::{Error, Result};
use crate::forge::ops::{LandFinish, LandPrepare, Landing, Serve};
use crate::git::{Advance, Advanced, Git, Obstacle};

use crate::protocol::{
    Answer, Ask, AskKind, AskStatus, CommitId, Event, Lane, LaneStatus, Level, Outcome, Repo, Ticket, Verdict, limits,
};
use crate::store::{AskRecord, Wait};
use crate::text;

/// An editor's `git status` holds the index for a moment.
const LOCK_RETRIES: [Duration; 3] = [Duration::from_millis(20), Duration::from_millis(100), Duration::from_millis(400)];

impl Serve<LandFinish> for Server {
    fn serve(&self, request: LandFinish) -> Result<Landing> {
        let LandFinish { ticket, passed, failed } = request;
        // The branch moves inside the transaction, so a cancellation comes wholly before it or is too late.
        let settled = self.write(|op| {
            let (repo, first) = op.approved(&ticket)?;
            let (git, is_ours) = (Git::open(&repo.git_dir)?, first.candidate.clone());
            // Others may have been approved since, with a higher priority.
            let mut riders = op.riding_with(first, 10 * limits::BATCH)?;
            let mut take =
                |commit: &CommitId| riders.extract_if(.., |ask| ask.candidate.as_ref() == Some(commit)).next();
            let mut settled = Vec::new();
            if let Some((commit, check)) = &passed {
                let mut from = commit.clone();
                while settled.last().is_none_or(|ask: &AskRecord| ask.id != ticket.id) {
                    // One that has been closed or claimed meanwhile leaves a gap.
                    let Some(ask) = take(&from) else { return Ok(None) };
                    from = git.parent_of(&from)?;
                    settled.push(ask);
                }
                settled.reverse();
                // The setting may have changed while the old command ran.
                let is_verified = check.as_ref().map(|check| (check.passed, &check.command))
                    == repo.settings.verify.as_ref().map(|it| (true, it));
                if !is_verified || !op.move_branch(&git, &repo, &mut settled, [&from, commit])? {
                    return Ok(None);
                }
            }
            let is_next = |commit: &CommitId| match (&passed, settled.last()) {
                (Some((passed, _)), Some(last)) => {
                    last.status == AskStatus::Granted && git.parent_of(commit).is_ok_and(|it| it == *passed)
                }
                _ => is_ours.as_ref() == Some(commit),
            };
            if let Some((mut ask, check)) =
                failed.filter(|(commit, _)| is_next(commit)).and_then(|(commit, check)| Some((take(&commit)?, check)))
            {
                let reason =
                    format!("Merged with `{}`, the change does not pass. {}", repo.settings.branch, check.report());
                op.answer(&mut ask, Verdict::Deny, json!({ "reason": reason }))?;
                op.send_back(&ask, AskKind::Work, &reason, op.attempts_so_far(&ask)?)?;
                settled.push(ask);
            }
            for rider in settled.iter().skip(1) {
                let (level, reason) = (
                    if rider.status == AskStatus::Granted { Level::Success } else { Level::Warning },
                    rider.answer.as_ref().map_or("", Answer::reason),
                );
                op.tx.append_event(&repo.slug, &rider.lane, &op.caller.agent, op.now, &Event::note(level, reason))?;
            }
            let asks = settled.iter().map(|ask| Ok(op.ask(&repo.slug, &ask.id)?.ask)).collect::<Result<Vec<_>>>()?;
            (!asks.is_empty()).then(|| Ok((repo, op.with_receipt(Landing::Settled(asks))?))).transpose()
        })?;
        let Some((repo, landing)) = settled else { return self.serve(LandPrepare { ticket }) };
        self.let_the_ladder_follow(repo);
        Ok(landing)
    }
}

impl Server {
    pub(super) fn settle(
        &self,
        ticket: &Ticket,
        how: impl FnOnce(&Op<'_>, &mut AskRecord) -> Result<()>,
    ) -> Result<Landing> {
        self.once(|op| {
            let (repo, mut ask) = op.held(ticket)?;
            how(op, &mut ask)?;
            Ok(Landing::Settled(vec![op.ask(&repo.slug, &ask.id)?.ask]))
        })
    }
}

pub(super) fn wait_for(git: &Git, repo: &Repo, obstacle: Obstacle, scope: &[String]) -> Result<(Wait, String)> {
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
        Obstacle::Unsigned(said) => {
            (format!("The commit could not be signed. {said} Mend that, then run `zz ask retry`."), Vec::new())
        }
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
    /// Whether it is a landing, and a review of that very commit has been granted.
    pub(super) fn is_approved(&self, ask: &AskRecord) -> Result<bool> {
        let is_approval = |review: &AskRecord| {
            review.kind == AskKind::ChangesetReview
                && review.status == AskStatus::Granted
                && review.payload["head"] == ask.payload["head"]
        };
        Ok(ask.kind == AskKind::SubmitChangeset && self.steps(ask)?.iter().any(is_approval))
    }

    /// A held landing, if it is approved.
    pub(super) fn approved(&self, ticket: &Ticket) -> Result<(Repo, AskRecord)> {
        let (repo, ask) = self.held(ticket)?;
        if !self.is_approved(&ask)? {
            return Err(Error::forbidden(format!("Ask {} names no approved change, so it cannot land.", ask.id))
                .hint("Submit a change with `zz repo submit`, which asks for its review."));
        }
        Ok((repo, ask))
    }

    /// False when the batch has to be prepared again. If git refuses, only the first of `asks` is left, and it waits.
    fn move_branch(
        &self,
        git: &Git,
        repo: &Repo,
        asks: &mut Vec<AskRecord>,
        [from, to]: [&CommitId; 2],
    ) -> Result<bool> {
        let (mut retire, mut scope, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for ask in asks.iter() {
            let lane = self.lane(&repo.slug, &ask.lane)?;
            let reviews = self.steps(ask)?.into_iter().filter(|step| step.kind == AskKind::ChangesetReview);
            retire.extend(reviews.map(|review| review_ref(&review.id)).chain([lane.shard_ref()]));
            scope.extend(lane.scope);
            names.push(lane.name);
        }
        let (why, mut pauses) = (format!("zz: land {}", text::some_of(&names)), LOCK_RETRIES.into_iter());
        loop {
            match git.advance(&Advance { branch: &repo.settings.branch, from, to, why: &why, retire: &retire })? {
                Advanced::Done => {
                    let mut marked = asks.iter_mut().map(|ask| (ask.candidate.clone(), ask));
                    return marked
                        .try_for_each(|(commit, ask)| self.mark_landed(repo, ask, commit.as_ref()))
                        .map(|()| true);
                }
                Advanced::Obstructed(refusal @ Obstacle::Refused(_)) => match pauses.next() {
                    Some(pause) => std::thread::sleep(pause),
                    None => {
                        crate::config::check_room(&repo.git_dir, 0)?;
                        let (wait, reason) = wait_for(git, repo, refusal, &scope)?;
                        asks.truncate(1);
                        return self.block(&mut asks[0], wait, reason).map(|()| true);
                    }
                },
                Advanced::Overtaken | Advanced::Obstructed(_) => return Ok(false),
            }
        }
    }

    pub(super) fn settle_if_landed(&self, repo: &Repo, ask: &mut AskRecord) -> Result<bool> {
        let git = Git::open(&repo.git_dir)?;
        let commit = Trailers::new(&git, repo)?.commit_of(&ask.payload_as()?)?;
        commit.map_or(Ok(false), |commit| self.mark_landed(repo, ask, Some(&commit)).map(|()| true))
    }

    /// There is no `commit` when someone else has made the same change.
    pub(super) fn mark_landed(&self, repo: &Repo, ask: &mut AskRecord, commit: Option<&CommitId>) -> Result<()> {
        let reason = match commit {
            Some(commit) => format!("landed on {} as {}", repo.settings.branch, commit.short()),
            None => format!("{} has all of this change already", repo.settings.branch),
        };
        self.answer(ask, Verdict::Grant, json!({ "reason": reason, "commit": commit }))?;
        let lane = Lane { status: LaneStatus::Merged, landed: commit.cloned(), ..self.lane(&repo.slug, &ask.lane)? };
        self.end_task(ask, lane, Outcome::Done)?;
        self.mark_reverted_by(ask)
    }

    pub(super) fn block(&self, ask: &mut AskRecord, wait: Wait, reason: String) -> Result<()> {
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
            let open = || self.tx.repo(&ask.repo).ok()?.and_then(|repo| Some((Git::open(&repo.git_dir).ok()?, repo)));
            let (git, repo) = opened.entry(ask.repo.clone()).or_insert_with(open).as_ref()?;
            let tip = git.tip(&repo.settings.branch).ok()?;
            Some(fingerprint(git, repo, wait.paths.as_deref(), &tip).ok()? != wait.fingerprint)
        };
        let mut asks = self.tx.waiting_asks()?;
        asks.retain(|ask| ask.wait.as_ref().and_then(|wait| has_changed(ask, wait)).unwrap_or(false));
        Ok(asks)
    }
}

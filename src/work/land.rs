//! `submit_changeset`: the merge queue. It needs no model.

use super::Update;
use super::job::{Job, Stop};
use crate::error::{Error, Result};
use crate::forge::ops::{Candidate, LandFinish, LandPrepare, Landing};
use crate::protocol::{Answer, Ask, AskStatus, Check, CommitId, Event, Level, Phase, Repo, Timestamp};
use crate::text;

impl Job {
    pub(super) async fn land(&self) -> Result<(), Stop> {
        self.enter(Phase::Landing);
        let mut landing = self.deliver(LandPrepare { ticket: self.claim.ticket() }).await?;
        let mut batch = Vec::new();
        loop {
            let (repo, tip) = match landing {
                Landing::Verify { repo, tip, batch: prepared } => {
                    batch = prepared;
                    (repo, tip)
                }
                Landing::Settled(asks) => {
                    asks.iter().for_each(|ask| self.report_landing(ask, &batch));
                    return Ok(());
                }
            };
            let finish = self.bisect(&repo, &tip, &batch).await?;
            if finish.passed.is_none()
                && let Some(red) = self.baseline_failure(&repo, &tip).await?
            {
                return Err(self.branch_is_red(&tip, &red));
            }
            if self.cancel.is_cancelled() {
                return Err(Error::interrupted().into());
            }
            self.enter(Phase::Landing);
            landing = self.deliver(finish).await?;
            if matches!(landing, Landing::Verify { .. }) && repo.settings.verify.is_some() {
                let branch = &repo.settings.branch;
                self.note(
                    Level::Info,
                    format!("`{branch}` or the batch changed meanwhile, so it is merged and verified again"),
                );
            }
        }
    }

    /// Finds a start of `batch` that passes, and fails with the next change on it. Most often that is all of it.
    async fn bisect(&self, repo: &Repo, tip: &CommitId, batch: &[Candidate]) -> Result<LandFinish> {
        let mut finish = LandFinish { ticket: self.claim.ticket(), passed: None, failed: None };
        // On a branch that is red, each landing would search the whole batch again.
        let length = if self.is_known_to_be_red(repo, tip) { batch.len().min(1) } else { batch.len() };
        let (mut good, mut bad, mut trying) = (0, length + 1, length);
        while let Some(Candidate { commit, .. }) = batch[..trying].last().filter(|_| trying > good) {
            if batch.len() > 1 && repo.settings.verify.is_some() {
                self.note(
                    Level::Info,
                    format!("verifying {trying} of {} together", text::count(batch.len(), "change")),
                );
            }
            let trusted = if batch[..trying].iter().any(|it| it.autonomous) { tip } else { commit };
            match self.verify_commit(repo, commit, trusted).await? {
                Some(check @ Check { passed: false, .. }) => {
                    (bad, finish.failed) = (trying, Some((commit.clone(), check)))
                }
                check => (good, finish.passed) = (trying, Some((commit.clone(), check))),
            }
            trying = good.midpoint(bad);
        }
        Ok(finish)
    }

    fn report_landing(&self, ask: &Ask, batch: &[Candidate]) {
        let reason = ask.answer.as_ref().map(Answer::reason).or(ask.reason.as_deref()).unwrap_or_default();
        let event = match ask.status {
            AskStatus::Granted => Event::note(Level::Success, reason),
            AskStatus::Denied => Event::note(Level::Warning, format!("sent back: {}", text::headline(reason, 300))),
            _ => Event::note(Level::Warning, format!("{} waits: {reason}", ask.id)),
        };
        match batch.iter().skip(1).find(|candidate| candidate.ask == ask.id) {
            Some(rider) => self.worker.send(Update::Event {
                job: Some(self.number),
                lane: rider.lane.clone(),
                at: Timestamp::now(),
                event,
            }),
            None => self.emit(event),
        }
    }
}

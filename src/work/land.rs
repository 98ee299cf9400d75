//! `submit_changeset`: the merge queue. It needs no model.

use super::job::{Job, Stop};
use crate::error::Error;
use crate::forge::ops::{LandFinish, LandPrepare, Landing};
use crate::protocol::{Answer, Ask, AskStatus, Level, Phase, Proposal};
use crate::text;

impl Job {
    pub(super) async fn land(&self) -> Result<(), Stop> {
        self.enter(Phase::Landing);
        let mut landing = self.client().call(LandPrepare { ticket: self.claim.ticket() }).await?;
        loop {
            let (repo, tip, commit) = match landing {
                Landing::Verify { repo, tip, commit } => (repo, tip, commit),
                Landing::Settled(ask) => {
                    self.report_landing(&ask);
                    return Ok(());
                }
            };
            let trusted = if self.claim.ask.payload_as::<Proposal>()?.autonomous { &tip } else { &commit };
            let verify = self.verify_commit(&repo, &commit, trusted).await?;
            if verify.as_ref().is_some_and(|check| !check.passed)
                && let Some(red) = self.baseline_failure(&repo, &tip).await?
            {
                return Err(self.branch_is_red(&tip, &red));
            }
            if self.cancel.is_cancelled() {
                return Err(Error::interrupted().into());
            }
            self.enter(Phase::Landing);
            landing = self.client().call(LandFinish { ticket: self.claim.ticket(), commit, verify }).await?;
            if matches!(landing, Landing::Verify { .. }) {
                self.note(
                    Level::Info,
                    format!("`{}` changed meanwhile, so the change is merged and verified again", repo.settings.branch),
                );
            }
        }
    }

    fn report_landing(&self, ask: &Ask) {
        let reason = ask.answer.as_ref().map(Answer::reason).or(ask.reason.as_deref()).unwrap_or_default();
        match ask.status {
            AskStatus::Granted => self.note(Level::Success, reason),
            AskStatus::Denied => self.note(Level::Warning, format!("sent back: {}", text::headline(reason, 300))),
            _ => self.note(Level::Warning, format!("{} waits: {reason}", ask.id)),
        }
    }
}

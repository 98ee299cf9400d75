//! One claimed run or delivery, from its claim to the one transaction that ends it.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Shared;
use crate::error::{Error, ErrorKind, Result};
use crate::forge::Ledger;
use crate::protocol::{Claim, Event, Level, ProjectEvent, limits};
use crate::runtime::routing::{Duty, Errand};
use crate::runtime::state::{Revision, scope};
use crate::store::AskRecord;
use crate::text;
use crate::work::Holding;

/// After this many runs in a row have failed for good, an agent's runs are stuck from the start, and cost nothing.
const MAX_STREAK: u32 = 10;

pub enum Setback {
    /// With the wait before the next attempt, if there is to be one.
    Failed(String, Option<Duration>),
    /// No fault of the run's, so it costs no attempt. With the wait that was asked for.
    Outage(Error, Option<Duration>),
    Interrupted,
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        match error.kind {
            ErrorKind::Interrupted | ErrorKind::LostClaim => Self::Interrupted,
            ErrorKind::Invalid | ErrorKind::Forbidden | ErrorKind::NotFound => Self::Failed(error.with_hint(), None),
            _ => Self::Outage(error, None),
        }
    }
}

pub type Outage = (Error, Option<Duration>);

pub struct Job {
    pub shared: Arc<Shared>,
    pub claim: Claim,
    pub duty: Duty,
    pub cancel: CancellationToken,
    pub holding: Holding,
}

impl Job {
    pub async fn run(self) -> Option<Outage> {
        let handling = async {
            let setback = self.attempt().await.err()?;
            self.let_go(setback).await
        };
        self.holding.during(self.shared.at.lease, self.cancel.clone(), handling).await
    }

    async fn attempt(&self) -> Result<(), Setback> {
        self.shared.receipt(&self.duty.revision)?;
        let said = match &self.duty.errand {
            Errand::Run { conversation } => {
                if self.shared.state.dispatch.read(|ledger| self.streak(ledger))? >= MAX_STREAK {
                    let reason = format!("The agent is stopped at the limit of {MAX_STREAK} failed runs in a row.");
                    return Err(Setback::Failed(reason, None));
                }
                return self.run_agent(conversation.as_deref()).await;
            }
            Errand::Webhook { url, key } => self.send_to_webhook(url, key).await?,
            Errand::Task { task, priority, key } => self.post_task(task, *priority, key).await?,
        };
        Ok(self.complete(&said, |_| Ok(()))?)
    }

    pub fn revision<'a>(&self, ledger: &Ledger<'a>) -> Revision<'a> {
        Revision { id: self.duty.revision.clone(), tx: ledger.tx }
    }

    pub fn event(&self, ledger: &Ledger<'_>) -> Result<ProjectEvent> {
        ledger.tx.project_event(&self.duty.cause.event)?.ok_or_else(|| Error::not_found("Its event has gone."))
    }

    fn is_a_run(&self) -> bool {
        matches!(self.duty.errand, Errand::Run { .. })
    }

    fn streak(&self, ledger: &Ledger<'_>) -> Result<u32> {
        let streak = ledger.tx.mark::<(String, u32)>(scope::STREAKS, &self.duty.agent)?;
        Ok(streak.filter(|(revision, _)| *revision == self.duty.revision).map_or(0, |(_, count)| count))
    }

    pub fn note(&self, level: Level, text: &str) {
        self.holding.record(&Event::note(level, text));
        (self.shared.log)(
            level,
            &format!("{} ({})  {}", self.duty.description, self.claim.ask.id, text::headline(text, 300)),
        );
    }

    /// All of `results` is committed with the answer, or none: the claim's fence sees to that.
    pub fn complete(&self, said: &str, results: impl FnOnce(&Ledger<'_>) -> Result<()>) -> Result<()> {
        self.shared.state.dispatch.write(|ledger| {
            let (ask, class) = (ledger.held(&self.claim.ticket())?, self.claim.ask.kind.class().into());
            results(ledger)?;
            self.is_a_run().then(|| ledger.tx.remove_mark(scope::STREAKS, &self.duty.agent)).transpose()?;
            let completed = ledger.tx.mark::<u64>(scope::TALLIES, class)?.unwrap_or_default();
            ledger.tx.set_mark(scope::TALLIES, class, &(completed + 1))?;
            ledger.complete(ask, &text::abridge(&said.replace('\0', ""), limits::TEXT_BYTES / 10))
        })?;
        self.note(Level::Success, if self.is_a_run() { "done" } else { said });
        Ok(())
    }

    fn release(&self, ledger: &Ledger<'_>, ask: AskRecord, setback: &Setback) -> Result<()> {
        let Setback::Failed(reason, wait) = setback else { return ledger.let_go(ask) };
        let reason = self.shared.secrets.scrubbed(&text::abridge(reason, 2000));
        if let Some(wait) = wait {
            return ledger.put_off(ask, reason, *wait);
        }
        if self.is_a_run() {
            let streak = (&self.duty.revision, self.streak(ledger)?.saturating_add(1));
            ledger.tx.set_mark(scope::STREAKS, &self.duty.agent, &streak)?;
        }
        ledger.give_up(ask, reason)
    }

    async fn let_go(&self, setback: Setback) -> Option<Outage> {
        let release = |ledger: &Ledger<'_>| self.release(ledger, ledger.held(&self.claim.ticket())?, &setback);
        // Nobody else would take the claim back, so a full disk is waited out.
        while self.shared.state.dispatch.write(release).is_err_and(|error| error.kind == ErrorKind::Failed) {
            self.cancel.run_until_cancelled(tokio::time::sleep(Duration::from_secs(1))).await?;
        }
        let attempt = self.claim.ask.attempts;
        let (level, note) = match setback {
            Setback::Failed(reason, None) => (Level::Error, format!("stuck: {reason}")),
            Setback::Failed(reason, Some(wait)) => (
                Level::Warning,
                format!("attempt {attempt} failed, and the next is in {}: {reason}", text::brief_duration(wait)),
            ),
            Setback::Interrupted => (Level::Info, "interrupted, and back in the queue".to_owned()),
            Setback::Outage(error, asked) => {
                self.note(
                    Level::Warning,
                    &format!("back in the queue, at no cost of an attempt: {}", error.with_hint()),
                );
                return Some((error, asked));
            }
        };
        self.note(level, &self.shared.secrets.scrubbed(&note));
        None
    }
}

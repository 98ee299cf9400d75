//! The return of what a dead process held, and of what has waited long enough.

use super::claims::end_claim;
use super::{Op, Server};
use crate::error::{ErrorKind, Result};
use crate::protocol::{AskStatus, Event, Level, limits};
use crate::store::AskRecord;

impl Server {
    /// Returns to the queue whatever a lost worker held or a finished wait blocked. There is no daemon to do this,
    /// so every request that would notice does it first.
    pub(super) fn tend(&self) -> Result<()> {
        self.excuse_the_workers()?;
        if self.read(|op| Ok(op.lapsed()?.is_empty() && op.finished_waits()?.is_empty()))? {
            return Ok(());
        }
        self.write(|op| {
            op.lapsed()?.into_iter().try_for_each(|ask| op.or_set_aside(op.take_back(ask.clone()), ask))?;
            op.finished_waits()?.into_iter().try_for_each(|mut ask| {
                let reopened = op.reopen(&mut ask).and_then(|()| op.tx.update_ask(&ask));
                op.or_set_aside(reopened, ask)
            })
        })
    }
}

impl Op<'_> {
    /// Tending is done for everyone, so one Ask that makes no sense must not fail it.
    fn or_set_aside(&self, tended: Result<()>, mut ask: AskRecord) -> Result<()> {
        match tended {
            Err(error) if !matches!(error.kind, ErrorKind::Failed | ErrorKind::Unreachable) => {
                end_claim(&mut ask, AskStatus::Stuck);
                ask.reason = Some(error.message);
                self.tx.update_ask(&ask)
            }
            tended => tended,
        }
    }

    fn lapsed(&self) -> Result<Vec<AskRecord>> {
        let mut asks = self.tx.leases_at_risk(self.now)?;
        asks.retain(|ask| {
            ask.lease_until.is_some_and(|until| until < self.now)
                || ask.process.as_ref().is_some_and(|name| self.server.shared.wake.is_dead(name))
        });
        Ok(asks)
    }

    fn take_back(&self, mut ask: AskRecord) -> Result<()> {
        ask.lost_workers += 1;
        if let Some(holder) = &ask.holder {
            let note =
                Event::note(Level::Warning, format!("the worker on {} died or stalled, and lost its claim", ask.id));
            self.tx.append_event(&ask.repo, ask.work_lane.as_ref().unwrap_or(&ask.lane), holder, self.now, &note)?;
        }
        if ask.lost_workers < limits::LOST_WORKERS {
            return self.let_go(&mut ask);
        }
        self.give_up(&mut ask, format!("{} workers died or stalled while they held it.", limits::LOST_WORKERS))
    }
}

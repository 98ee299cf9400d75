//! A change that comes back is for the agent that wrote it, as long as that agent is around.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Op;
use crate::error::Result;
use crate::protocol::{Ask, Class, Timestamp};

/// By Lane, who wrote its change.
const WRITTEN_BY: &str = "written by";
/// By author, the last sign of its worker.
const AUTHORS: &str = "authors";
/// On a hub, an idle worker gives no sign, and has this long to come.
const HEAD_START: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
struct Presence {
    process: Option<String>,
    until: Option<Timestamp>,
}

impl Op<'_> {
    fn author_key(&self, program: &str) -> String {
        crate::config::digest(format!("{} {program}", self.caller.agent).as_bytes())
    }

    fn author_of(&self, ask: &Ask) -> Result<Option<String>> {
        Ok(ask
            .work_lane
            .as_ref()
            .map(|lane| self.tx.mark(WRITTEN_BY, &format!("{} {lane}", ask.repo)))
            .transpose()?
            .flatten())
    }

    /// For a task that has just been claimed for `program`, or for zz's own agent.
    pub(super) fn record_author(&self, ask: &Ask, program: Option<&str>) -> Result<()> {
        let Some(lane) = ask.work_lane.as_ref().filter(|_| ask.kind.makes_a_change()) else { return Ok(()) };
        let name = format!("{} {lane}", ask.repo);
        let Some(author) = program.map(|it| self.author_key(it)) else { return self.tx.remove_mark(WRITTEN_BY, &name) };
        self.tx.set_mark(WRITTEN_BY, &name, &author)?;
        let process = self.server.shared.wake.process().filter(|_| !self.is_on_a_hub());
        self.tx.set_mark(AUTHORS, &author, &Presence { process, until: ask.lease_until })
    }

    pub(super) fn record_author_is_around(&self, ask: &Ask) -> Result<()> {
        let author =
            (self.is_on_a_hub() && ask.kind.makes_a_change()).then(|| self.author_of(ask)).transpose()?.flatten();
        author
            .iter()
            .try_for_each(|it| self.tx.set_mark(AUTHORS, it, &Presence { process: None, until: ask.lease_until }))
    }

    pub(super) fn is_for_another(&self, ask: &Ask, program: Option<&str>) -> Result<bool> {
        let waited = self.now.duration_since(ask.created_at).unsigned_abs();
        let author =
            (ask.urgency() == Class::Resolve && waited < LONGEST_WAIT).then(|| self.author_of(ask)).transpose()?;
        let Some(author) = author.flatten().filter(|it| program.is_none_or(|own| self.author_key(own) != *it)) else {
            return Ok(false);
        };
        Ok(self.tx.mark::<Presence>(AUTHORS, &author)?.is_some_and(|presence| match presence.process {
            Some(process) => !self.server.shared.wake.is_dead(&process),
            None => waited < HEAD_START || presence.until > Some(self.now),
        }))
    }
}

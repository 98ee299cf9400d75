//! Handing work to others: sub-tasks, sub-agents, and what those propose.

use super::{Attempt, Done, Toolbox};
use crate::agent::Emit;
use crate::agent::smallfry::{Batch, Errand, Trade};
use crate::error::{Error, Result};
use crate::protocol::SubTask;
use crate::text;
use crate::workspace::{Snapshots, paths_of};

impl Toolbox {
    pub(super) fn decompose(&self, tasks: Vec<SubTask>) -> Attempt {
        SubTask::check_all(&tasks).map_err(|error| error.message)?;
        let brief = text::count(tasks.len(), "sub-task");
        self.subtasks.as_ref().ok_or("This task cannot be split.")?.replace(Some(tasks));
        Ok(Done::new("Recorded.".into(), brief))
    }

    pub fn take_subtasks(&self) -> Option<Vec<SubTask>> {
        self.subtasks.as_ref()?.take()
    }

    pub(super) async fn dispatch(&self, errands: Vec<Errand>, emit: Emit<'_>) -> Attempt {
        let smallfry = self.smallfry.as_ref().ok_or("There are no sub-agents here.")?;
        if !self.role.writes() && errands.iter().any(|errand| errand.role == Trade::Coder) {
            return Err("This flow only reads, so it cannot start a coder.".into());
        }
        let brief = text::count(errands.len(), "agent");
        Ok(Done::new(smallfry.run(Batch::new(errands), emit).await.map_err(|error| error.message)?, brief))
    }

    pub(super) fn apply_proposal(&self, id: &str) -> Attempt {
        let journal = self.journal.as_ref().ok_or("Nothing can be changed here.")?;
        let apply = || -> Result<_> {
            let snapshot = Snapshots(&journal.git).find(id)?;
            let base = snapshot.proposed_for().ok_or_else(|| Error::invalid(format!("`{id}` is no proposal.")))?;
            let changes = journal.git.changes(base, snapshot.state.files)?;
            let paths = paths_of(&changes);
            self.objection_to(&paths).map_or(Ok(()), |objection| Err(Error::forbidden(objection)))?;
            journal.make(changes).map(|()| paths)
        };
        let paths = apply().map_err(|error| format!("{error} Nothing was applied."))?;
        Ok(Done::new(format!("Applied to {}.", paths.join(", ")), text::count(paths.len(), "file")))
    }
}

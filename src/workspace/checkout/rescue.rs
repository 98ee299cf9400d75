//! Saving a checkout's files when its process is stopped or dies.

use gix::ObjectId;
use serde::{Deserialize, Serialize};

use super::Checkout;
use crate::error::{Context, Result};
use crate::protocol::CommitId;
use crate::workspace::pool::UNSAVED;

/// The author's tree, for as long as verify or prepare may have left other files.
pub(super) const UNDER_CHECK: &str = "under-check.json";

/// Written in a slot for as long as it may hold work that is saved nowhere else.
#[derive(Serialize, Deserialize)]
struct Unsaved {
    rescue_ref: String,
    base: CommitId,
}

impl Checkout {
    /// The author's files, as a commit on `base` that no hook has seen. Nothing, if they are `base`'s.
    pub fn draft(&self, base: &CommitId) -> Result<Option<CommitId>> {
        self.seed(base)?;
        let under_check = self.read_record::<String>(UNDER_CHECK)?;
        let tree = under_check.and_then(|id| ObjectId::from_hex(id.as_bytes()).ok());
        let tree = tree.map_or_else(|| self.snapshot(), Ok)?;
        let differs = tree != self.git.tree_of(base)?;
        differs.then(|| self.git.commit(tree, Some(base), &self.user, "Work in progress\n")).transpose()
    }

    /// From now on, if this process dies, the files here are saved under `rescue_ref` before the slot is used again.
    pub fn mark_unsaved(&self, rescue_ref: String, base: &CommitId) -> Result<()> {
        self.write_record(UNSAVED, &Unsaved { rescue_ref, base: base.clone() })
    }

    pub fn mark_saved(&self) {
        self.remove_record(UNSAVED);
    }

    pub(in crate::workspace) fn rescue(&self) -> Result<()> {
        let Some(unsaved) = self.read_record::<Unsaved>(UNSAVED)? else { return Ok(()) };
        if self.root().try_exists().context("look at a checkout")?
            && let Some(commit) = self.draft(&unsaved.base)?
        {
            self.git.set_ref(&unsaved.rescue_ref, &commit)?;
        }
        self.mark_saved();
        Ok(())
    }
}

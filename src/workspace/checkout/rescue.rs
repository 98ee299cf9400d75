//! The work that only a checkout holds: showing it, and saving it when its process is stopped or dies.

use std::fs;
use std::path::Path;

use gix::ObjectId;
use serde::{Deserialize, Serialize};

use super::{Checkout, add_all, read_record};
use crate::config::Home;
use crate::error::{Context, Result};
use crate::git::{Extent, Git};
use crate::protocol::{CommitId, FileDiff, LaneId, Repo};
use crate::workspace::pool::{Pool, UNSAVED};

/// The author's tree, for as long as verify or prepare may have left other files.
pub(super) const UNDER_CHECK: &str = "under-check.json";

/// Written in a slot for as long as it may hold work that is saved nowhere else.
#[derive(Serialize, Deserialize)]
struct Unsaved {
    rescue_ref: String,
    base: CommitId,
}

/// The change in the checkout that holds unsaved work of `lane`, if one does. Nothing that its agent sees is touched.
pub fn unsaved_diff(home: &Home, repo: &Repo, lane: &LaneId) -> Result<Option<Vec<FileDiff>>> {
    let slots = fs::read_dir(Pool::folder(home, repo)?).into_iter().flatten().flatten().map(|slot| slot.path());
    let mut unsaved = slots.filter_map(|slot| Some((read_record::<Unsaved>(&slot, UNSAVED).ok()??, slot)));
    let Some((Unsaved { base, .. }, slot)) = unsaved.find(|(it, _)| it.rescue_ref.contains(&format!("/{lane}-")))
    else {
        return Ok(None);
    };
    let root = Pool::root(&slot, repo);
    let files_now = || {
        let (own, index) = (root.join(".git/index"), tempfile::NamedTempFile::new().context("copy an index")?);
        // By the index's own time, git tells which files may have changed unseen.
        let copied = fs::metadata(&own).and_then(|found| {
            fs::copy(&own, &index)?;
            index.as_file().set_modified(found.modified()?)
        });
        copied.context("copy an index")?;
        add_all(&root, index.path())
    };
    let tree = tree_under_check(&slot)?.map_or_else(files_now, Ok)?;
    let git = Git::open(&root.join(".git"))?;
    git.diff(git.tree_of(&base)?, tree, Extent::Whole).map(Some)
}

fn tree_under_check(slot: &Path) -> Result<Option<ObjectId>> {
    Ok(read_record::<String>(slot, UNDER_CHECK)?.and_then(|id| ObjectId::from_hex(id.as_bytes()).ok()))
}

impl Checkout {
    /// The author's files, as a commit on `base` that no hook has seen. Nothing, if they are `base`'s.
    pub fn draft(&self, base: &CommitId) -> Result<Option<CommitId>> {
        self.seed(base)?;
        let tree = tree_under_check(&self.slot.folder)?.map_or_else(|| self.snapshot(), Ok)?;
        let differs = tree != self.git.tree_of(base)?;
        differs.then(|| self.git.commit(tree, Some(base), &self.user, "Work in progress\n")).transpose()
    }

    /// From now on, if this process dies, the files here are saved under `rescue_ref` before the slot is used again.
    pub fn mark_unsaved(&self, rescue_ref: String, base: &CommitId) -> Result<()> {
        self.write_record(UNSAVED, &Unsaved { rescue_ref, base: base.clone() })
    }

    /// After a check that was broken off, puts the author's files back.
    pub fn end_check(&self) -> Result<()> {
        tree_under_check(&self.slot.folder)?.map_or(Ok(()), |tree| self.restore(tree))
    }

    pub fn mark_saved(&self) {
        self.remove_record(UNSAVED);
    }

    pub(in crate::workspace) fn rescue(&self) -> Result<()> {
        let Some(unsaved) = read_record::<Unsaved>(&self.slot.folder, UNSAVED)? else { return Ok(()) };
        if self.root().try_exists().context("look at a checkout")?
            && let Some(commit) = self.draft(&unsaved.base)?
        {
            // Two checkouts may have begun from one head, and neither's work may be lost.
            let earlier = self
                .git
                .find_ref(&unsaved.rescue_ref)
                .filter(|it| self.git.tree_of(it).ok() != self.git.tree_of(&commit).ok());
            earlier
                .iter()
                .try_for_each(|it| self.git.set_ref(&format!("{}-{}", unsaved.rescue_ref, it.short()), it))?;
            self.git.set_ref(&unsaved.rescue_ref, &commit)?;
        }
        self.mark_saved();
        Ok(())
    }
}

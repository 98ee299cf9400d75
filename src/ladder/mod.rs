//! The Ladder: what is known about a repo, kept in git notes on the objects that it describes.
//!
//! A rung hangs on a blob or a tree, so it cannot be mistaken for one about another version. Opening a Ladder brings
//! it up to the branch's tip, at a cost in proportion to what has changed.

mod changesets;
mod describe;
mod lineage;
mod manifests;
mod marks;
mod material;
mod paths;
mod read;
mod render;
mod search;
mod shelves;
mod sync;
mod terms;
mod timeline;
mod write;

use serde::{Deserialize, Serialize};

pub use changesets::{MAX_FILES, Replay};
pub use material::{Pending, Subject};
pub use render::{as_html, as_tree, caveat, describe_hit, describe_rung, describe_source};
pub use search::search;

use crate::config::Home;
use crate::error::Result;
use crate::git::Git;
use crate::protocol::{AskId, CommitId, Repo, RungKind, Source};
use crate::store::{Access, Index};
use shelves::{Draft, Heads, Shelves};

/// Someone's own `git notes` may move a ref under a write, which is then made again.
const WRITE_TRIES: usize = 3;

/// The sources that link a landed commit to its task.
pub type TaskSources<'a> = Box<dyn Fn(&Repo, &AskId) -> Vec<Source> + 'a>;

pub struct Ladder<'a> {
    repo: Repo,
    git: Git,
    index: Index,
    task_sources: TaskSources<'a>,
    tip: CommitId,
    shelves: Shelves,
}

/// What the index was made from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct State {
    tip: Option<CommitId>,
    heads: Heads,
    tags: u64,
    /// The tip at which every contributor's commits were last counted.
    counted: Option<CommitId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refresh {
    /// What has changed.
    Changes,
    /// Also the contributors' counts, which takes the whole log.
    Counts,
    /// Every rung of the tree, by parser, whoever wrote it.
    Everything,
}

/// How many rungs of each kind there are, without the parts of files.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Census {
    pub commit: CommitId,
    pub rungs: std::collections::BTreeMap<RungKind, usize>,
}

impl<'a> Ladder<'a> {
    pub fn open(home: &Home, repo: Repo, refresh: Refresh, task_sources: TaskSources<'a>) -> Result<Self> {
        let git = Git::open(&repo.git_dir)?;
        let index = Self::index(home, &repo)?;
        let (tip, shelves) = (git.tip(&repo.settings.branch)?, Shelves::now(&git)?);
        let mut ladder = Self { repo, git, index, task_sources, tip, shelves };
        if !ladder.is_current(&ladder.index.begin(Access::Read)?.state()?, refresh)? {
            let _lock = ladder.git.lock_notes()?;
            ladder.with_retries(|ladder| ladder.sync(refresh))?;
        }
        Ok(ladder)
    }

    fn index(home: &Home, repo: &Repo) -> Result<Index> {
        Index::open(&home.cache()?.join(format!("{}.ladder.db", repo.file_stem())))
    }

    /// Whether opening it would take only an update.
    pub fn is_built(home: &Home, repo: &Repo) -> bool {
        Self::index(home, repo)
            .and_then(|index| index.begin(Access::Read)?.state())
            .is_ok_and(|it: State| it.tip.is_some())
    }

    fn is_current(&self, state: &State, refresh: Refresh) -> Result<bool> {
        let is_enough = refresh == Refresh::Changes || (refresh == Refresh::Counts && state.counted == state.tip);
        let has_moved = state.tip.as_ref() != Some(&self.tip) || state.heads != self.shelves.heads;
        Ok(is_enough && !has_moved && state.tags == self.git.tags_fingerprint()?)
    }

    pub fn census(&self) -> Result<Census> {
        Ok(Census { commit: self.tip.clone(), rungs: self.index.begin(Access::Read)?.counts()?.into_iter().collect() })
    }

    /// Writes what `edit` drafts as one commit on each ref, and indexes it.
    fn change<T>(&mut self, edit: impl Fn(&Self, &mut Draft) -> Result<T>) -> Result<T> {
        let _lock = self.git.lock_notes()?;
        let outcome = self.with_retries(|ladder| {
            ladder.sync(Refresh::Changes)?;
            let mut draft = Draft::default();
            let outcome = edit(ladder, &mut draft)?;
            draft.commit(&ladder.git, &ladder.shelves, &ladder.tip).map(|_| outcome)
        })?;
        self.with_retries(|ladder| ladder.sync(Refresh::Changes)).map(|()| outcome)
    }

    /// Runs `write` on the branch and the notes as they are now. The caller holds the lock.
    fn with_retries<T>(&mut self, write: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        let mut tries = 0;
        loop {
            (self.tip, self.shelves) = (self.git.tip(&self.repo.settings.branch)?, Shelves::now(&self.git)?);
            tries += 1;
            match write(self) {
                Err(error) if error.kind == crate::error::ErrorKind::Failed && tries < WRITE_TRIES => {}
                result => return result,
            }
        }
    }
}

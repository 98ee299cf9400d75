//! A repo's checkouts, reused so that build caches stay warm. A slot is a folder, owned by whoever holds its lock.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::{Checkout, Sandbox, Shell, Site};
use crate::config::{Env, Home};
use crate::error::{Context, Result};
use crate::git::{Git, Person};
use crate::protocol::{CommitId, Lane, Repo};

#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Purpose {
    Work,
    /// No agent writes in these, so an ignored file that one left behind cannot make verify pass.
    Verify,
}

pub(super) const UNSAVED: &str = "unsaved.json";

pub(super) struct Slot {
    pub folder: PathBuf,
    pub purpose: Purpose,
    _lock: File,
}

pub(super) const LOCK: &str = "lock";

/// Its time is when it was last opened.
pub(super) fn lock_file(folder: &Path) -> Result<File> {
    let opened = fs::create_dir_all(folder).and_then(|()| File::create(folder.join(LOCK)));
    opened.context(format_args!("make a checkout in {}", folder.display()))
}

pub struct Pool {
    pub(super) folder: PathBuf,
    pub(super) repo: Repo,
    sandbox: Option<Sandbox>,
    env: Env,
    cancel: CancellationToken,
}

impl Pool {
    pub fn new(
        home: &Home,
        repo: &Repo,
        sandbox: Option<Sandbox>,
        env: &Env,
        cancel: &CancellationToken,
    ) -> Result<Self> {
        Ok(Self {
            folder: Self::folder(home, repo)?,
            repo: repo.clone(),
            sandbox,
            env: env.clone(),
            cancel: cancel.clone(),
        })
    }

    pub(super) fn folder(home: &Home, repo: &Repo) -> Result<PathBuf> {
        Ok(home.checkouts()?.canonicalize().context("find zz's home folder")?.join(repo.file_stem()))
    }

    pub(super) fn root(slot: &Path, repo: &Repo) -> PathBuf {
        slot.join("tree").join(repo.slug.name())
    }

    /// Where the work of a process that died in `lane` is saved. The name holds the shard's head when that process
    /// began, so work that has been overtaken since is kept but not resumed.
    pub fn rescue_ref(lane: &Lane) -> String {
        format!("refs/zz/rescued/{}-{}", lane.id, lane.head.as_ref().map_or("new", CommitId::short))
    }

    /// A free checkout, in no particular state. Work left in any free slot is saved under its rescue ref first.
    pub fn acquire(&self, purpose: Purpose, user: &Person) -> Result<Checkout> {
        let pool_lock = lock_file(&self.folder)?;
        pool_lock.lock().context("lock the repo's checkouts")?;
        let mut chosen = None;
        let mut number = 0;
        loop {
            number += 1;
            let folder = self.folder.join(format!("{purpose}-{number}"));
            chosen = match chosen {
                None => self.take(folder, purpose, user)?,
                Some(checkout) if !folder.exists() => return Ok(checkout),
                Some(checkout) => {
                    if folder.join(UNSAVED).exists() {
                        self.take(folder, purpose, user)?;
                    }
                    Some(checkout)
                }
            };
        }
    }

    /// The slot at `folder` with its work rescued, unless it is in use. One that cannot be rescued is left as it is.
    pub(super) fn take(&self, folder: PathBuf, purpose: Purpose, user: &Person) -> Result<Option<Checkout>> {
        let lock = lock_file(&folder)?;
        match lock.try_lock() {
            Err(fs::TryLockError::WouldBlock) => return Ok(None),
            locked => locked.context("lock a checkout")?,
        }
        let git = Git::open(&self.repo.git_dir)?;
        let site = Site::of_checkout(Self::root(&folder, &self.repo), &git, self.repo.path.clone());
        let shell = Shell::new(site, self.sandbox.clone(), self.env.clone(), self.cancel.clone());
        let slot = Slot { folder, purpose, _lock: lock };
        let checkout = Checkout::new(slot, shell, git, self.repo.clone(), user.clone());
        Ok(checkout.rescue().is_ok().then_some(checkout))
    }
}

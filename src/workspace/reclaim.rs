//! Emptying the slots of a pool that nobody is using. The folder and its lock stay, so that slots keep their numbers.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::Pool;
use super::pool::{LOCK, Purpose, UNSAVED, lock_file};
use crate::config::Home;
use crate::error::{Context, Result};
use crate::git::{Git, Person};
use crate::protocol::Repo;

#[derive(Debug, Default, Serialize)]
pub struct Freed {
    pub bytes: u64,
    pub checkouts: usize,
    pub refs: usize,
    /// The refs that now have work which only a checkout had.
    pub saved: Vec<String>,
    /// Each checkout that stays, and why.
    pub kept: Vec<String>,
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The slots that have files.
fn filled(pool: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries(pool).filter(|slot| slot.join("tree").exists())
}

impl Freed {
    /// The caller holds the slot's lock, unless it `is_in_use`.
    fn empty(&mut self, slot: &Path, is_in_use: bool) {
        if is_in_use || slot.join(UNSAVED).exists() {
            let why = if is_in_use {
                "it is in use, or has work that could not be saved"
            } else {
                "it has work that is saved nowhere else"
            };
            return self.kept.push(format!("{}: {why}.", slot.display()));
        }
        let files = ignore::WalkBuilder::new(slot).standard_filters(false).build().flatten();
        let bytes: u64 = files.filter_map(|file| file.metadata().ok()).map(|file| file.blocks() * 512).sum();
        // The records go first, so that none speaks of files that have gone.
        let mut records = entries(slot).filter(|path| path.is_file() && !path.ends_with(LOCK));
        match records
            .try_for_each(fs::remove_file)
            .and_then(|()| entries(slot).filter(|it| it.is_dir()).try_for_each(fs::remove_dir_all))
        {
            Ok(()) => (self.bytes, self.checkouts) = (self.bytes + bytes, self.checkouts + 1),
            Err(cause) => self.kept.push(format!("{}: {cause}.", slot.display())),
        }
    }
}

impl Pool {
    /// Empties the slots that have not been taken for `idle_for`, after saving any work in them.
    pub fn reclaim(&self, user: &Person, idle_for: Duration, freed: &mut Freed) -> Result<()> {
        let rescued = || Git::open(&self.repo.git_dir)?.ref_names("refs/zz/rescued/");
        let is_idle = |slot: &PathBuf| {
            slot.join(LOCK)
                .metadata()
                .and_then(|lock| lock.modified())
                .is_ok_and(|at| at.elapsed().unwrap_or_default() >= idle_for)
        };
        for slot in filled(&self.folder).filter(is_idle) {
            let (before, checkout) = (rescued()?, self.take(slot.clone(), Purpose::Work, user)?);
            freed.saved.extend(rescued()?.into_iter().filter(|name| !before.contains(name)));
            freed.empty(&slot, checkout.is_none());
        }
        Ok(())
    }
}

/// Empties the pools that belong to none of `repos`.
pub fn reclaim_other_pools(home: &Home, repos: &[Repo], freed: &mut Freed) -> Result<()> {
    let pools = entries(&home.checkouts()?).filter(|pool| repos.iter().all(|repo| !pool.ends_with(repo.file_stem())));
    for slot in pools.flat_map(|pool| filled(&pool)) {
        let lock = lock_file(&slot)?;
        freed.empty(&slot, lock.try_lock().context("lock a checkout").is_err());
    }
    Ok(())
}

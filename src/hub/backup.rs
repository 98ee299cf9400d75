//! Copying a whole hub. A backup is a hub's data folder, with SQLite, whatever database it came from.

use std::path::Path;

use super::Place;
use crate::error::{Context, Error, Result};
use crate::git::Git;
use crate::store::{Access, Store};

/// The hub may be running. Returns how many repos it has, each of which is told to `progress`.
pub fn back_up(hub: &Place, to: &Path, progress: &dyn Fn(&str)) -> Result<usize> {
    hub.check_is_there()?;
    if std::fs::read_dir(to).map_or(to.exists(), |mut entries| entries.next().is_some()) {
        return Err(Error::conflict(format!("{} is already there.", to.display())).hint("Name a new folder."));
    }
    // So that a backup which was broken off cannot pass for a whole one.
    let writing = format!("write {}", to.display());
    let partial =
        tempfile::Builder::new().prefix(".zz-backup-").tempdir_in(to.parent().unwrap_or(to)).context(&writing)?;
    let repos = copy(&hub.store()?, &Place { data: partial.path().to_owned(), ..Place::default() }.store()?, progress)?;
    std::fs::rename(partial.path(), to).context(&writing).map(|()| repos)
}

pub fn restore(from: &Path, hub: &Place, progress: &dyn Fn(&str)) -> Result<usize> {
    let backup = Place { data: from.to_owned(), ..Place::default() };
    backup.check_is_there().map_err(|error| error.hint("Name a folder that `zz hub backup` wrote."))?;
    copy(&backup.store()?, &hub.store()?, progress)
}

fn copy(from: &Store, to: &Store, progress: &dyn Fn(&str)) -> Result<usize> {
    let target = to.begin(Access::Write)?;
    if !target.repos()?.is_empty() || !target.people()?.is_empty() {
        return Err(Error::conflict("That hub has people or repos already, and nothing was changed.")
            .hint("Restore into a new `--data` folder, and with PostgreSQL an empty database."));
    }
    // A landing moves its branch inside a write, so while writers wait, the rows and the refs agree.
    let pause = from.begin(Access::Write)?;
    let source = from.begin(Access::Read)?;
    let repos = source.repos()?;
    let refs = repos.iter().map(|repo| Git::open(&repo.git_dir)?.refs(&[])).collect::<Result<Vec<_>>>()?;
    drop(pause);
    target.copy_from(&source)?;
    drop(source);
    for (repo, refs) in repos.iter().zip(refs) {
        progress(&repo.slug);
        let path = to.repos().join(repo.git_dir.file_name().unwrap_or_default());
        Git::init(&path, &repo.settings.branch, Git::open(&repo.git_dir)?.is_sha256())?
            .copy_refs(&repo.git_dir, &refs)?;
    }
    target.commit().map(|_| repos.len())
}

//! Writing to a working tree and its index. `HEAD` is never moved, and nothing is written through a link.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

use bstr::{BString, ByteSlice};
use gix::ObjectId;
use gix::objs::tree::EntryMode;

use super::{INTENDED, MODE, STAGED, Working};
use crate::error::{Context, Error, Result};
use crate::git::{Change, EntryKind, Git, GitCommand};

const STAGES: [&str; 4] = [STAGED, "1", "2", "3"];

impl Git {
    /// Makes `changes` in `folder`, with the permissions that the files had in `like`. Whatever is in their way goes.
    pub fn write_files(&self, folder: &Path, changes: &[Change], like: &Working) -> Result<()> {
        let sides = self.entries(like.side)?;
        let modes = sides.iter().filter_map(|(name, files)| {
            Some((u32::from_str_radix(name.to_str().ok()?.strip_prefix(MODE)?, 8).ok()?, files.id))
        });
        let modes: Vec<_> = modes.collect();
        let is_submodule = |change: &Change| change.new.or(change.old).is_some_and(|it| it.kind == EntryKind::Commit);
        let (kept, gone): (Vec<_>, Vec<_>) =
            changes.iter().filter(|change| !is_submodule(change)).partition(|change| change.new.is_some());
        for Change { path, new, .. } in gone.into_iter().chain(kept) {
            let relative = Path::new(OsStr::from_bytes(path));
            let is_plain = |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
            if !relative.components().all(is_plain) {
                return Err(Error::invalid(format!("`{path}` is no path for a file.")).hint("The snapshot is damaged."));
            }
            let written = match new {
                None => remove(folder, relative),
                Some(version) => {
                    let has =
                        |files: ObjectId| self.entry(files, path).is_ok_and(|it| it.is_some_and(|it| !it.is_tree()));
                    let mode = modes.iter().find(|(_, files)| has(*files)).map(|(mode, _)| *mode);
                    let present = || folder.join(relative).symlink_metadata().ok().filter(fs::Metadata::is_file);
                    let mode =
                        mode.or_else(|| present().filter(|_| !has(like.files)).map(|it| it.permissions().mode()));
                    put(folder, relative, version.kind, &self.bytes_in(like, path, *version)?, mode)
                }
            };
            let written = written.context(format_args!("write {}", folder.join(relative).display()));
            written.map_err(|error| error.hint("Check its permissions, and the room on the disk."))?;
        }
        Ok(())
    }

    /// Gives the index what `to` has, for the paths where that differs from `from`.
    pub fn write_index(&self, from: &Working, to: &Working) -> Result<()> {
        let mut paths = BTreeSet::<BString>::new();
        for name in STAGES.into_iter().chain([INTENDED]) {
            let changes = self.changes(self.side_folder(from, name)?, self.side_folder(to, name)?)?;
            paths.extend(changes.into_iter().map(|change| change.path));
        }
        if paths.is_empty() {
            return Ok(());
        }
        let line = |mode: u16, id: ObjectId, stage: &str, path: &[u8]| {
            [format!("{mode:o} {id} {stage}\t").as_bytes(), path].concat()
        };
        let mut lines: Vec<_> = paths.iter().map(|path| line(0, from.side.kind().null(), STAGED, path)).collect();
        let mut intended = Vec::new();
        for name in STAGES.into_iter().chain([INTENDED]) {
            let folder = self.side_folder(to, name)?;
            for path in &paths {
                match self.entry(folder, path)?.filter(|version| !version.is_tree()) {
                    new @ Some(_) if name == INTENDED => {
                        intended.push(Change { path: path.clone(), renamed_from: None, old: None, new });
                    }
                    Some(version) => lines.push(line(EntryMode::from(version.kind).value(), version.id, name, path)),
                    None => {}
                }
            }
        }
        self.in_top(&["update-index", "-z", "--index-info"])?.paths(lines).run()?;
        if !intended.is_empty() {
            // Git makes such an entry only for a file that is there, which the real one may no longer be.
            let stand_ins = tempfile::tempdir().context("restore the index")?;
            self.write_files(stand_ins.path(), &intended, to)?;
            let add = [
                "-c",
                "core.fsmonitor=false",
                "add",
                "--intent-to-add",
                "--force",
                "--pathspec-from-file=-",
                "--pathspec-file-nul",
            ];
            let add = GitCommand::new(stand_ins.path(), add).env("GIT_WORK_TREE", stand_ins.path());
            add.env("GIT_DIR", self.repo.git_dir()).paths(intended.iter().map(|file| &file.path)).run()?;
        }
        // This only spares the next command some reading.
        let _ = self.in_top(&["update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh"])?.run();
        Ok(())
    }

    pub fn check_index_is_free(&self) -> Result<()> {
        let lock = self.repo.index_path().with_extension("lock");
        if lock.exists() {
            let error = Error::conflict(format!("Git's index is locked: {} exists.", lock.display()));
            return Err(error.hint("Wait for the git command that holds it, or remove it if none is running."));
        }
        Ok(())
    }

    /// Whether `path` is in the index of `state` in any way.
    pub fn is_tracked_in(&self, state: &Working, path: &[u8]) -> bool {
        let has = |name: &str| self.entry(state.side, &[name.as_bytes(), b"/", path].concat());
        STAGES.into_iter().chain([INTENDED]).any(|name| has(name).is_ok_and(|it| it.is_some_and(|it| !it.is_tree())))
    }

    pub fn reset_hard(&self) -> Result<()> {
        self.in_top(&["reset", "--quiet", "--hard", "--no-recurse-submodules"]).and_then(GitCommand::run).map(drop)
    }
}

/// With the folders that it leaves empty, as git does, but not the one that the user is in.
fn remove(folder: &Path, relative: &Path) -> io::Result<()> {
    let file = folder.join(relative);
    if file.parent().map(Path::canonicalize).transpose()?.as_deref() != file.parent() {
        return Err(io::Error::other("a link has taken its folder's place"));
    }
    fs::remove_file(file)?;
    let (here, parents) = (std::env::current_dir().ok(), relative.ancestors().skip(1));
    let parents = parents.filter(|parent| !parent.as_os_str().is_empty()).map(|parent| folder.join(parent));
    let _ = parents.take_while(|parent| Some(parent) != here.as_ref()).try_for_each(fs::remove_dir);
    Ok(())
}

fn put(folder: &Path, relative: &Path, kind: EntryKind, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
    let (target, mut parent) = (folder.join(relative), folder.to_owned());
    for part in relative.parent().into_iter().flatten() {
        parent.push(part);
        match parent.symlink_metadata() {
            Ok(found) if found.is_dir() => {}
            Ok(_) => fs::remove_file(&parent).and_then(|()| fs::create_dir(&parent))?,
            Err(_) => fs::create_dir(&parent)?,
        }
    }
    if target.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        fs::remove_dir_all(&target)?;
    }
    let mut builder = tempfile::Builder::new();
    if kind == EntryKind::Link {
        let link = builder.make_in(&parent, |path| std::os::unix::fs::symlink(OsStr::from_bytes(bytes), path))?;
        return link.persist(&target).map_err(Into::into);
    }
    let usual = if kind == EntryKind::BlobExecutable { 0o777 } else { 0o666 };
    let mut file = builder.permissions(Permissions::from_mode(usual)).tempfile_in(&parent)?;
    mode.into_iter().try_for_each(|mode| file.as_file().set_permissions(Permissions::from_mode(mode)))?;
    file.write_all(bytes)?;
    file.persist(&target).map(drop).map_err(Into::into)
}

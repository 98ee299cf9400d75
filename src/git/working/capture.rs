//! Reading a working tree. Nothing is locked or written but objects, so a kill at any moment harms nothing.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::{LazyLock, Mutex};

use bstr::{BStr, BString, ByteSlice};
use gix::ObjectId;
use gix::index::entry::Flags;

use super::{Editor, FILTERED, INTENDED, MODE, NOT_COVERED, STAGED, Working};
use crate::error::{Context, Error, Result};
use crate::git::{EntryKind, Git, Version};
use crate::threads::Locked;

const MAX_FILE_BYTES: u64 = 100 << 20;

/// Reading these from a pack is a third of a capture, and a run makes one before and after each command.
static BLOB_SIZES: LazyLock<Mutex<gix::hashtable::HashMap<ObjectId, u64>>> = LazyLock::new(Mutex::default);

struct Capture<'a> {
    git: &'a Git,
    root: &'a Path,
    files: Editor<'a>,
    side: Editor<'a>,
}

fn version_of(entry: &gix::index::Entry) -> Option<Version> {
    Some(Version { kind: entry.mode.to_tree_entry_mode()?.kind(), id: entry.id })
}

fn kind_of(found: &fs::Metadata) -> Option<EntryKind> {
    let plain = if found.permissions().mode() & 0o100 == 0 { EntryKind::Blob } else { EntryKind::BlobExecutable };
    found.is_symlink().then_some(EntryKind::Link).or(found.is_file().then_some(plain))
}

/// Whether the index's record of a file still holds. One as new as the index itself may have changed unseen.
fn is_as_recorded(entry: &gix::index::Entry, found: &fs::Metadata, index_written: (i64, u32)) -> bool {
    let gix::index::entry::Stat { mtime, ctime, ino, size, .. } = entry.stat;
    let now =
        [found.mtime(), found.mtime_nsec(), found.ctime(), found.ctime_nsec(), found.ino() as i64, found.len() as i64];
    now.map(|field| field as u32) == [mtime.secs, mtime.nsecs, ctime.secs, ctime.nsecs, ino, size]
        && (mtime.secs.into(), mtime.nsecs) < index_written
}

impl Git {
    /// The tracked and the untracked files, and those at or under `include` even if they are ignored.
    pub fn capture(&self, include: &[BString]) -> Result<Working> {
        let listing = self.in_top(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        let (capture, untracked) = std::thread::scope(|scope| {
            let listing = scope.spawn(|| listing.run());
            (Capture::of_tracked(self), listing.join().unwrap_or_else(|_| Err(Error::failed("Could not list files."))))
        });
        capture?.finish(untracked?.split_str("\0").map(Into::into).collect(), include)
    }

    /// The files at or under `paths` alone, and no index.
    pub fn capture_only(&self, paths: &[BString]) -> Result<Working> {
        let [files, side] = [(); 2].map(|()| Editor::new(self, self.empty_tree()));
        Capture { git: self, root: self.top()?, files: files?, side: side? }.finish(BTreeSet::new(), paths)
    }

    /// The files that would be lost if one were written at `path`. A repository among them ends in a slash.
    pub fn in_the_way(&self, path: &[u8]) -> Result<Vec<BString>> {
        for end in path.find_iter("/").chain([path.len()]).filter(|end| *end > 0) {
            let place = self.on_disk(&path[..end])?;
            match place.symlink_metadata() {
                Err(_) => return Ok(Vec::new()),
                Ok(found) if !found.is_dir() => return Ok(vec![path[..end].into()]),
                Ok(_) if place.join(".git").exists() => return Ok(vec![[&path[..end], b"/"].concat().into()]),
                Ok(_) => {}
            }
        }
        let entries = fs::read_dir(self.on_disk(path)?).into_iter().flatten().flatten();
        let slash: &[u8] = if path.is_empty() { b"" } else { b"/" };
        let names = entries.map(|entry| entry.file_name()).filter(|name| name != ".git");
        let below = names.map(|name| self.in_the_way(&[path, slash, name.as_bytes()].concat()));
        Ok(below.collect::<Result<Vec<_>>>()?.concat())
    }

    /// Stores the file or link at `path`, if there is one.
    pub fn store_file(&self, path: &[u8]) -> Result<Option<Version>> {
        let place = self.on_disk(path)?;
        let Some(kind) = place.symlink_metadata().ok().as_ref().and_then(kind_of) else { return Ok(None) };
        let target = || fs::read_link(&place).map(|target| target.into_os_string().into_vec());
        let bytes = if kind == EntryKind::Link { target() } else { fs::read(&place) };
        let bytes = match bytes {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes.context(format_args!("read {}", place.display()))?,
        };
        Ok(Some(Version { kind, id: self.repo.write_blob(bytes).context("store a file")?.detach() }))
    }
}

impl<'a> Capture<'a> {
    fn of_tracked(git: &'a Git) -> Result<Self> {
        let index = git.read_index(&git.repo.index_path())?;
        let new_tree = || Editor::new(git, git.empty_tree());
        let (mut staged, mut side, cached) = (new_tree()?, new_tree()?, git.cached_tree(&index));
        let is_staged =
            |entry: &gix::index::Entry| entry.stage_raw() == 0 && !entry.flags.contains(Flags::INTENT_TO_ADD);
        for entry in index.entries() {
            let (path, stage) = (entry.path(&index), entry.stage_raw());
            match stage {
                _ if is_staged(entry) && cached.is_some() => {}
                _ if is_staged(entry) => staged.set(None, path, version_of(entry))?,
                0 => {
                    let (marker, kind) = (git.marker()?, version_of(entry).filter(|_| !entry.mode.is_submodule()));
                    side.set(Some(INTENDED), path, kind.map(|it| Version { kind: it.kind, ..marker }))?;
                }
                _ => side.set(Some(&stage.to_string()), path, version_of(entry))?,
            }
        }
        let staged = cached.map_or_else(|| staged.write(), Ok)?;
        side.set(None, STAGED.as_bytes(), Some(Version::tree(staged)).filter(|_| staged != git.empty_tree()))?;
        let mut capture = Self { git, root: git.top()?, files: Editor::new(git, staged)?, side };

        let has_attributes = index.entries().iter().any(|entry| entry.path(&index).ends_with(b".gitattributes"));
        let may_convert = git.may_convert(has_attributes);
        let written = (index.timestamp().unix_seconds(), index.timestamp().nanoseconds());
        let (mut changed, mut converted) = (Vec::new(), Vec::new());
        for entry in index.entries() {
            let (path, version) = (entry.path(&index), version_of(entry));
            let place = capture.root.join(OsStr::from_bytes(path));
            match place.symlink_metadata().ok() {
                _ if entry.mode.is_submodule() => capture.leave_out(path)?,
                _ if entry.mode.is_sparse() => {}
                None if entry.flags.contains(Flags::SKIP_WORKTREE) => {}
                Some(found) if !is_staged(entry) || !is_as_recorded(entry, &found, written) => changed.push(path),
                Some(found) if may_convert && git.remembered_size_of(entry.id)? != Some(found.len()) => {
                    converted.push((path, version))
                }
                found @ Some(_) => capture.note_mode(path, found)?,
                None => changed.push(path),
            }
        }
        changed.extend(capture.keep_filtered(converted)?);
        let mut real_folder = None;
        for path in changed {
            // Through a link that has taken a folder's place, it would be another file.
            let folder = capture.root.join(OsStr::from_bytes(path)).parent().map(Path::to_owned);
            if folder != real_folder && folder.as_ref().and_then(|folder| folder.canonicalize().ok()) != folder {
                capture.files.set(None, path, None)?;
            } else {
                real_folder = folder;
                capture.read(path)?;
            }
        }
        Ok(capture)
    }

    fn finish(mut self, mut others: BTreeSet<BString>, include: &[BString]) -> Result<Working> {
        for path in include {
            others.extend(self.git.in_the_way(path)?);
        }
        others.iter().filter(|path| !path.is_empty()).try_for_each(|path| self.read(path.as_bstr()))?;
        Ok(Working { head: self.git.head(), files: self.files.write()?, side: self.side.write()? })
    }

    /// Returns the paths that have no filter.
    fn keep_filtered<'p>(&mut self, converted: Vec<(&'p BStr, Option<Version>)>) -> Result<Vec<&'p BStr>> {
        if converted.is_empty() {
            return Ok(Vec::new());
        }
        let asking = self.git.in_top(&["check-attr", "-z", "--stdin", "filter"])?;
        let answers = asking.paths(converted.iter().map(|(path, _)| path)).run()?;
        let mut plain = Vec::new();
        for ((path, version), filter) in converted.into_iter().zip(answers.split_str("\0").skip(2).step_by(3)) {
            match filter {
                b"unspecified" | b"unset" => plain.push(path),
                _ => self.side.set(Some(FILTERED), path, version)?,
            }
        }
        Ok(plain)
    }

    fn read(&mut self, path: &BStr) -> Result<()> {
        let place = self.root.join(OsStr::from_bytes(path));
        let found = place.symlink_metadata().ok();
        let is_beyond =
            |file: &fs::Metadata| file.is_file() && (file.len() > MAX_FILE_BYTES || fs::File::open(&place).is_err());
        if path.ends_with(b"/") || found.as_ref().is_some_and(is_beyond) {
            return self.leave_out(path);
        }
        self.files.set(None, path, self.git.store_file(path)?)?;
        self.note_mode(path, found)
    }

    fn leave_out(&mut self, path: &BStr) -> Result<()> {
        self.side.set(Some(NOT_COVERED), path, Some(self.git.marker()?))
    }

    fn note_mode(&mut self, path: &BStr, found: Option<fs::Metadata>) -> Result<()> {
        match found.filter(fs::Metadata::is_file).map(|file| file.permissions().mode() & 0o777) {
            None | Some(0o644 | 0o664 | 0o755 | 0o775) => Ok(()),
            Some(mode) => self.side.set(Some(&format!("{MODE}{mode:o}")), path, Some(self.git.marker()?)),
        }
    }
}

impl Git {
    fn read_index(&self, path: &Path) -> Result<gix::index::File> {
        gix::index::File::at_or_default(path, self.repo.object_hash(), true, Default::default())
            .context("read git's index")
    }

    /// The index as a tree, if git has noted that since the index last changed.
    fn cached_tree(&self, index: &gix::index::File) -> Option<ObjectId> {
        let tree =
            index.tree().filter(|tree| tree.num_entries.map(|count| count as usize) == Some(index.entries().len()))?;
        self.repo.has_object(tree.id).ok()?.then_some(tree.id)
    }

    fn remembered_size_of(&self, blob: ObjectId) -> Result<Option<u64>> {
        if let Some(size) = BLOB_SIZES.locked().get(&blob) {
            return Ok(Some(*size));
        }
        let size = self.size_of(blob)?;
        BLOB_SIZES.locked().extend(size.map(|size| (blob, size)));
        Ok(size)
    }

    pub fn tracked_count(&self) -> Result<usize> {
        Ok(self.read_index(&self.repo.index_path())?.entries().len())
    }

    pub fn submodules_in(&self, index: &Path) -> Result<Vec<BString>> {
        let index = self.read_index(index)?;
        Ok(index.entries().iter().filter(|it| it.mode.is_submodule()).map(|it| it.path(&index).to_owned()).collect())
    }

    /// Stands in a side tree where only the path matters.
    fn marker(&self) -> Result<Version> {
        Ok(Version { kind: EntryKind::Blob, id: self.repo.write_blob("-").context("store a file")?.detach() })
    }
}

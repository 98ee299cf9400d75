//! A working tree and its index as objects, and back again. Files are held as the bytes that are on disk, which
//! `git add` would convert.

mod capture;
mod write;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use gix::ObjectId;

use super::{Change, Git, GitCommand, Version};
use crate::error::{Context, Error, Result};
use crate::protocol::CommitId;
use crate::text;

// The folders of a side tree. "1" to "3" hold the stages of conflicts.
const STAGED: &str = "0";
const INTENDED: &str = "intent-to-add";
/// Files held as the index has them, because a filter such as LFS makes their content.
const FILTERED: &str = "filtered";
const NOT_COVERED: &str = "not-covered";
/// Followed by the permissions, in octal, of files whose own git cannot store.
const MODE: &str = "mode-";

#[derive(Debug, Clone, PartialEq)]
pub struct Working {
    pub head: Option<CommitId>,
    pub files: ObjectId,
    /// The index, and what else a tree of files cannot say.
    pub side: ObjectId,
}

/// Edits to a tree.
struct Editor<'a> {
    git: &'a Git,
    inner: gix::objs::tree::Editor<'a>,
}

impl<'a> Editor<'a> {
    fn new(git: &'a Git, tree: ObjectId) -> Result<Self> {
        let root = git.repo.find_tree(tree).context("read a tree")?.decode().context("read a tree")?.into();
        Ok(Self { git, inner: gix::objs::tree::Editor::new(root, &git.repo.objects, tree.kind()) })
    }

    fn set(&mut self, folder: Option<&str>, path: &[u8], version: Option<Version>) -> Result<()> {
        let parts = folder.map(str::as_bytes).into_iter().chain(path.split_str("/")).map(ByteSlice::as_bstr);
        let edited = match version {
            Some(version) => self.inner.upsert(parts.filter(|part| !part.is_empty()), version.kind, version.id),
            None => self.inner.remove(parts),
        };
        edited.map(drop).context(format_args!("record {}", path.as_bstr()))
    }

    fn write(mut self) -> Result<ObjectId> {
        self.inner.write(|tree| self.git.repo.write_object(tree).map(gix::Id::detach)).context("write a tree")
    }
}

impl Git {
    pub fn top(&self) -> Result<&Path> {
        self.work_tree()
            .ok_or_else(|| Error::invalid("This repository has no working tree.").hint("Go to a clone of it."))
    }

    fn on_disk(&self, path: &[u8]) -> Result<PathBuf> {
        Ok(self.top()?.join(OsStr::from_bytes(path)))
    }

    fn in_top(&self, args: &[&str]) -> Result<GitCommand> {
        Ok(GitCommand::new(self.top()?, ["-c", "core.fsmonitor=false"].iter().chain(args)))
    }

    fn side_folder(&self, state: &Working, name: &str) -> Result<ObjectId> {
        Ok(self.entry(state.side, name.as_bytes())?.map_or(self.empty_tree(), |folder| folder.id))
    }

    pub fn files_in(&self, tree: ObjectId) -> Result<Vec<Change>> {
        self.changes(self.empty_tree(), tree)
    }

    pub fn staged_tree(&self, state: &Working) -> Result<ObjectId> {
        self.side_folder(state, STAGED)
    }

    pub fn head_tree(&self, state: &Working) -> Result<ObjectId> {
        state.head.as_ref().map_or(Ok(self.empty_tree()), |head| self.tree_of(head))
    }

    /// The repositories inside, and the files that are too large or unreadable.
    pub fn not_covered(&self, state: &Working) -> Result<Vec<BString>> {
        Ok(self.files_in(self.side_folder(state, NOT_COVERED)?)?.into_iter().map(|file| file.path).collect())
    }

    pub fn staged_changes(&self, state: &Working) -> Result<Vec<Change>> {
        self.changes(self.head_tree(state)?, self.staged_tree(state)?)
    }

    /// With the untracked files, and without those that differ only by the line ends that git converts.
    pub fn unstaged_changes(&self, state: &Working) -> Result<Vec<Change>> {
        let mut changes = self.changes(self.staged_tree(state)?, state.files)?;
        if self.may_convert(self.entry(state.files, b".gitattributes")?.is_some()) {
            let plain = |version: Option<Version>| {
                let content = self.content(version).ok()??;
                Some((version?.kind, content.replace("\r\n", "\n"))).filter(|_| !text::is_binary(&content))
            };
            changes.retain(|change| plain(change.old).is_none_or(|old| Some(old) != plain(change.new)));
        }
        Ok(changes)
    }

    fn may_convert(&self, has_attributes: bool) -> bool {
        let global = || gix::path::env::xdg_config("attributes", &mut gix::path::env::var);
        has_attributes
            || self.setting("core.autocrlf").is_some_and(|value| value != "false")
            || self.setting("core.attributesFile").is_some()
            || self.repo.common_dir().join("info/attributes").metadata().is_ok_and(|file| file.len() > 0)
            || global().is_some_and(|file| file.exists())
    }

    /// The bytes that `version` of `path` had on disk in `state`.
    pub fn bytes_in(&self, state: &Working, path: &[u8], version: Version) -> Result<Vec<u8>> {
        if self.entry(self.side_folder(state, FILTERED)?, path)? != Some(version) {
            // The program fetches what a partial clone lacks.
            return self
                .blob(version.id)
                .or_else(|_| self.in_top(&["cat-file", "blob", &version.id.to_string()])?.run());
        }
        let command = self.in_top(&["cat-file", "--filters", "--path"])?.arg(OsStr::from_bytes(path));
        command.arg(version.id.to_string()).run()
    }

    /// `state` with `changes` made to its files.
    pub fn with_changes(&self, state: &Working, changes: &[Change]) -> Result<Working> {
        Ok(Working { files: self.tree_with(state.files, changes)?, ..state.clone() })
    }

    pub fn tree_with(&self, tree: ObjectId, changes: &[Change]) -> Result<ObjectId> {
        let mut files = Editor::new(self, tree)?;
        let (kept, gone): (Vec<_>, Vec<_>) = changes.iter().partition(|change| change.new.is_some());
        gone.into_iter().chain(kept).try_for_each(|change| files.set(None, &change.path, change.new))?;
        files.write()
    }

    /// Where a file system keeps no time of birth, every file is.
    pub fn is_newer_than(&self, path: &[u8], time: std::time::SystemTime) -> bool {
        let found = self.on_disk(path).ok().and_then(|file| file.symlink_metadata().ok());
        found.is_some_and(|found| {
            [found.modified(), found.created()].into_iter().any(|at| !at.is_ok_and(|at| at < time))
        })
    }

    /// The files that are the same in both but for their permissions.
    pub fn mode_changes(&self, old: &Working, new: &Working) -> Result<Vec<Change>> {
        let marks = self.changes(old.side, new.side)?;
        let paths =
            marks.iter().filter_map(|mark| Some(mark.path.strip_prefix(MODE.as_bytes())?.split_once_str("/")?.1));
        let mut changes = Vec::new();
        for path in std::collections::BTreeSet::from_iter(paths) {
            let (old, new) = (self.entry(old.files, path)?, self.entry(new.files, path)?);
            changes.extend((old == new && new.is_some()).then(|| Change {
                path: path.into(),
                renamed_from: None,
                old,
                new,
            }));
        }
        Ok(changes)
    }

    /// `commit` as unstaged changes to its parent.
    pub fn as_working(&self, commit: &CommitId) -> Result<Working> {
        let (head, mut side) = (self.parent_of(commit)?, Editor::new(self, self.empty_tree())?);
        side.set(None, STAGED.as_bytes(), Some(Version::tree(self.tree_of(&head)?)))?;
        Ok(Working { head: Some(head), files: self.tree_of(commit)?, side: side.write()? })
    }

    /// Those of `paths` that git does not ignore.
    pub fn unignored(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let list = self.in_top(&["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"])?;
        let listed = paths.iter().fold(list, GitCommand::arg).run()?;
        listed.split_str("\0").filter(|path| !path.is_empty()).map(|path| self.on_disk(path)).collect()
    }
}

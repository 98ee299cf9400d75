//! Reading trees and the files in them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bstr::BString;
use gix::ObjectId;
pub use gix::objs::tree::EntryKind;

use super::Git;
use crate::error::{Context, Result};

/// One state of a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Version {
    pub kind: EntryKind,
    pub id: ObjectId,
}

impl Version {
    pub fn tree(id: ObjectId) -> Self {
        Self { kind: EntryKind::Tree, id }
    }

    pub fn is_tree(&self) -> bool {
        self.kind == EntryKind::Tree
    }

    pub fn is_plain_file(&self) -> bool {
        matches!(self.kind, EntryKind::Blob | EntryKind::BlobExecutable)
    }
}

impl Git {
    pub fn empty_tree(&self) -> ObjectId {
        ObjectId::empty_tree(self.repo.object_hash())
    }

    /// What is at `path` in `tree`. The empty path is the tree itself.
    pub fn entry(&self, tree: ObjectId, path: &[u8]) -> Result<Option<Version>> {
        if path.is_empty() {
            return Ok(Some(Version::tree(tree)));
        }
        let doing = format!("read {}", OsStr::from_bytes(path).display());
        let found = self.repo.find_tree(tree).context(&doing)?;
        let entry = found.lookup_entry(path.split(|&byte| byte == b'/')).context(&doing)?;
        Ok(entry.map(|entry| Version { kind: entry.mode().kind(), id: entry.object_id() }))
    }

    /// The bytes of the file at `path` in `tree`, if there is one.
    pub fn file(&self, tree: ObjectId, path: &str) -> Result<Option<Vec<u8>>> {
        let entry = self.entry(tree, path.as_bytes())?;
        entry
            .filter(|entry| !entry.is_tree() && entry.kind != EntryKind::Commit)
            .map(|entry| self.blob(entry.id))
            .transpose()
    }

    /// The names at the top of `tree`.
    pub fn entries(&self, tree: ObjectId) -> Result<Vec<(BString, Version)>> {
        let tree = self.repo.find_tree(tree).context("read a tree")?;
        let entries = tree.decode().context("read a tree")?.entries;
        let version =
            |entry: &gix::objs::tree::EntryRef<'_>| Version { kind: entry.mode.kind(), id: entry.oid.to_owned() };
        Ok(entries.iter().map(|entry| (entry.filename.to_owned(), version(entry))).collect())
    }

    pub fn blob(&self, id: ObjectId) -> Result<Vec<u8>> {
        Ok(self.repo.find_blob(id).context("read a file from git")?.take_data())
    }

    /// Nothing, for a file that a partial clone has not fetched.
    pub fn size_of(&self, id: ObjectId) -> Result<Option<u64>> {
        Ok(self.repo.try_find_header(id).context("read a file from git")?.map(|header| header.size()))
    }
}

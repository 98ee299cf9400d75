//! What differs between two trees.

use std::fmt::Write;
use std::time::Duration;

use bstr::BString;
use gix::ObjectId;
use gix::diff::tree::{Recorder, recorder};
use gix::object::tree::diff::ChangeDetached;
use gix::objs::tree::{EntryKind, EntryMode};
use similar::{ChangeTag, TextDiff};

use super::{Git, GitCommand, Version, Working};
use crate::error::{Context, Result};
use crate::protocol::{FileDiff, FileStatus};
use crate::text;

const MAX_DIFFED_BYTES: u64 = 8 << 20;
const MAX_WHOLE_BYTES: usize = 1 << 20;

/// How much of a file its diff has.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Hunks,
    Whole,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub path: BString,
    pub renamed_from: Option<BString>,
    pub old: Option<Version>,
    pub new: Option<Version>,
}

impl Change {
    fn is_of_a_file(&self) -> bool {
        self.old.iter().chain(&self.new).any(|version| !version.is_tree())
    }
}

fn version(mode: EntryMode, id: ObjectId) -> Option<Version> {
    Some(Version { kind: mode.kind(), id })
}

impl From<recorder::Change> for Change {
    fn from(change: recorder::Change) -> Self {
        let (path, old, new) = match change {
            recorder::Change::Addition { path, entry_mode, oid, .. } => (path, None, version(entry_mode, oid)),
            recorder::Change::Deletion { path, entry_mode, oid, .. } => (path, version(entry_mode, oid), None),
            recorder::Change::Modification { path, previous_entry_mode, previous_oid, entry_mode, oid } => {
                (path, version(previous_entry_mode, previous_oid), version(entry_mode, oid))
            }
        };
        Self { path, renamed_from: None, old, new }
    }
}

impl From<ChangeDetached> for Change {
    fn from(change: ChangeDetached) -> Self {
        let (path, renamed_from, old, new) = match change {
            ChangeDetached::Addition { location, entry_mode, id, .. } => {
                (location, None, None, version(entry_mode, id))
            }
            ChangeDetached::Deletion { location, entry_mode, id, .. } => {
                (location, None, version(entry_mode, id), None)
            }
            ChangeDetached::Modification { location, previous_entry_mode, previous_id, entry_mode, id } => {
                (location, None, version(previous_entry_mode, previous_id), version(entry_mode, id))
            }
            ChangeDetached::Rewrite {
                source_location, source_entry_mode, source_id, location, entry_mode, id, ..
            } => (location, Some(source_location), version(source_entry_mode, source_id), version(entry_mode, id)),
        };
        Self { path, renamed_from, old, new }
    }
}

impl Git {
    /// Every file and folder that differs, by path. A rename is a deletion and an addition.
    pub fn entry_changes(&self, old: ObjectId, new: ObjectId) -> Result<Vec<Change>> {
        let doing = "compare two trees";
        let (old, new) = (self.repo.find_tree(old).context(doing)?, self.repo.find_tree(new).context(doing)?);
        let [old, new] = [&old, &new].map(|tree| gix::objs::TreeRefIter::from_bytes(&tree.data, tree.id.kind()));
        let mut recorder = Recorder::default();
        gix::diff::tree(old, new, gix::diff::tree::State::default(), &self.repo.objects, &mut recorder)
            .context(doing)?;
        let mut changes: Vec<_> = recorder.records.into_iter().map(Change::from).collect();
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes)
    }

    /// The same, for files alone.
    pub fn changes(&self, old: ObjectId, new: ObjectId) -> Result<Vec<Change>> {
        Ok(self.entry_changes(old, new)?.into_iter().filter(Change::is_of_a_file).collect())
    }

    /// The same, with renames found. This reads the files that came and went.
    pub fn changes_with_renames(&self, old: ObjectId, new: ObjectId) -> Result<Vec<Change>> {
        let plain = self.changes(old, new)?;
        if !(plain.iter().any(|change| change.old.is_none()) && plain.iter().any(|change| change.new.is_none())) {
            return Ok(plain);
        }
        let doing = "compare two trees";
        let (old, new) = (self.repo.find_tree(old).context(doing)?, self.repo.find_tree(new).context(doing)?);
        let mut rewrites = gix::diff::Rewrites::default();
        let is_unfetched = |version: Version| version.is_plain_file() && matches!(self.size_of(version.id), Ok(None));
        if plain.iter().flat_map(|change| change.old.or(change.new)).any(is_unfetched) {
            rewrites.percentage = None;
        }
        let options = gix::diff::Options::default().with_rewrites(Some(rewrites));
        let changes = self.repo.diff_tree_to_tree(&old, &new, options).context(doing)?.into_iter().map(Change::from);
        let mut files: Vec<_> = changes.filter(Change::is_of_a_file).collect();
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    pub fn diff(&self, old: ObjectId, new: ObjectId, extent: Extent) -> Result<Vec<FileDiff>> {
        self.changes_with_renames(old, new)?.iter().map(|change| self.file_diff(change, extent)).collect()
    }

    /// `changes` as `git apply` reads them.
    pub fn patch(&self, changes: &[Change]) -> Result<Vec<u8>> {
        let nothing = Working { head: None, files: self.empty_tree(), side: self.empty_tree() };
        let before: Vec<_> = changes.iter().map(|change| Change { new: change.old, ..change.clone() }).collect();
        let [old, new] = [&before, changes].map(|files| self.with_changes(&nothing, files));
        let command = GitCommand::new(self.repo.git_dir(), ["--git-dir=.", "diff-tree", "--patch", "--binary"]);
        command.arg(old?.files.to_string()).arg(new?.files.to_string()).run()
    }

    pub fn file_diff(&self, change: &Change, extent: Extent) -> Result<FileDiff> {
        let status = match (&change.renamed_from, change.old, change.new) {
            (Some(_), ..) => FileStatus::Renamed,
            (_, None, _) => FileStatus::Added,
            (_, _, None) => FileStatus::Deleted,
            _ => FileStatus::Modified,
        };
        let mut file = FileDiff {
            path: change.path.to_string(),
            status,
            old_path: change.renamed_from.as_ref().map(BString::to_string),
            notes: kind_note(change).map(str::to_owned).into_iter().collect(),
            added: 0,
            removed: 0,
            hunks: String::new(),
        };
        match (self.content(change.old)?, self.content(change.new)?) {
            (Some(old), Some(new)) if text::is_binary(&old) || text::is_binary(&new) => {
                file.notes.push(format!("binary, {} → {} bytes", old.len(), new.len()));
            }
            (Some(old), Some(new)) => write_hunks(&mut file, &old, &new, extent),
            _ => file.notes.push("too large to show, or not fetched".to_owned()),
        }
        Ok(file)
    }

    /// What to diff for `version`, unless it is too large or a partial clone lacks it.
    pub fn content(&self, version: Option<Version>) -> Result<Option<Vec<u8>>> {
        match version {
            None => Ok(Some(Vec::new())),
            Some(Version { kind: EntryKind::Commit, id }) => Ok(Some(format!("commit {id}\n").into_bytes())),
            Some(Version { id, .. }) => {
                self.size_of(id)?.filter(|size| *size <= MAX_DIFFED_BYTES).map(|_| self.blob(id)).transpose()
            }
        }
    }
}

fn kind_note(change: &Change) -> Option<&'static str> {
    match (change.old.map(|old| old.kind), change.new?.kind) {
        (_, EntryKind::Link) => Some("symbolic link"),
        (_, EntryKind::Commit) => Some("submodule"),
        (None, EntryKind::BlobExecutable) => Some("executable"),
        (Some(old), new) if old == new => None,
        (_, EntryKind::BlobExecutable) => Some("now executable"),
        (Some(EntryKind::BlobExecutable), _) => Some("no longer executable"),
        (Some(_), _) => Some("now a plain file"),
        (None, _) => None,
    }
}

fn write_hunks(file: &mut FileDiff, old: &[u8], new: &[u8], extent: Extent) {
    let size = old.len().max(new.len());
    let context = if extent == Extent::Whole && size <= MAX_WHOLE_BYTES { size } else { 3 };
    // Split as git does: a lone carriage return ends no line.
    let [old, new] = [old, new].map(|bytes| bytes.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_slices(&old, &new);
    for hunk in diff.unified_diff().context_radius(context).iter_hunks() {
        let _ = writeln!(file.hunks, "{}", hunk.header());
        for line in hunk.iter_changes() {
            file.added += usize::from(line.tag() == ChangeTag::Insert);
            file.removed += usize::from(line.tag() == ChangeTag::Delete);
            let _ = write!(file.hunks, "{}{}", line.tag(), String::from_utf8_lossy(line.value()));
            if !file.hunks.ends_with('\n') {
                file.hunks.push_str("\n\\ No newline at end of file\n");
            }
        }
    }
}

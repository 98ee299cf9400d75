//! Carrying a change onto a newer commit, in memory.

use bstr::ByteSlice;
use gix::ObjectId;
use gix::merge::blob::Resolution;
use gix::merge::blob::builtin_driver::{text as merge_lines, text::Labels};
use gix::merge::tree::TreatAsUnresolved;

use super::{Git, Version};
use crate::error::{Context, Result};
use crate::protocol::CommitId;
use crate::text;

// Labels of our own tell zz's markers from a file that is about merge conflicts.
const LANDED: &str = "zz:landed";
const TASK: &str = "zz:task";

pub struct Merged {
    /// With markers in the files that conflict.
    pub tree: ObjectId,
    pub conflicts: Vec<String>,
}

pub fn has_conflict_markers(content: &[u8]) -> bool {
    content.lines().any(|line| {
        let label = line.trim_start_with(|c| c == '<' || c == '>');
        line.len() - label.len() >= 7 && [LANDED, TASK].iter().any(|ours| label.trim_start().starts_with_str(ours))
    })
}

impl Git {
    /// `onto` with the difference between `base` and `head` applied. No history is walked, so shallow clones work.
    pub fn merge(&self, base: &CommitId, head: &CommitId, onto: &CommitId) -> Result<Merged> {
        if base == onto {
            return Ok(Merged { tree: self.tree_of(head)?, conflicts: Vec::new() });
        }
        let doing = "merge the change";
        let labels =
            Labels { ancestor: Some("zz:base".into()), current: Some(LANDED.into()), other: Some(TASK.into()) };
        let options = self.repo.tree_merge_options().context(doing)?;
        let (base, onto, head) = (self.tree_of(base)?, self.tree_of(onto)?, self.tree_of(head)?);
        if let Some(tree) = self.laid_over(base, head, onto)? {
            return Ok(Merged { tree, conflicts: Vec::new() });
        }
        let mut outcome = self.repo.merge_trees(base, onto, head, labels, options).context(doing)?;
        let unresolved = outcome.conflicts.iter().filter(|conflict| conflict.is_unresolved(TreatAsUnresolved::git()));
        let mut conflicts: Vec<_> = unresolved
            .flat_map(|conflict| [conflict.ours.location(), conflict.theirs.location()])
            .map(ToString::to_string)
            .collect();
        conflicts.sort();
        conflicts.dedup();
        Ok(Merged { tree: outcome.tree.write().context(doing)?.detach(), conflicts })
    }

    /// The merge, if `head` only edits or adds files that `onto` has left alone, in folders that it still has. That is
    /// the usual case, and its cost does not grow with all else that has landed.
    fn laid_over(&self, base: ObjectId, head: ObjectId, onto: ObjectId) -> Result<Option<ObjectId>> {
        let changes = self.changes(base, head)?;
        for change in &changes {
            let folder = change.path.rsplit_once_str("/").map(|(folder, _)| self.entry(onto, folder)).transpose()?;
            let has_folder = folder.is_none_or(|folder| folder.is_some_and(|it| it.is_tree()));
            if change.new.is_none() || !has_folder || self.entry(onto, &change.path)? != change.old {
                return Ok(None);
            }
        }
        self.tree_with(onto, &changes).map(Some)
    }

    /// One file, as bytes: `onto` with the difference between `base` and `head` applied. Nothing, for a conflict.
    pub fn merge_file(
        &self,
        base: Option<Version>,
        onto: Option<Version>,
        head: Option<Version>,
    ) -> Result<Option<Option<Version>>> {
        if onto == base || onto == head {
            return Ok(Some(head));
        }
        let text_of = |version: Option<Version>| {
            let content = self.content(Some(version.filter(Version::is_plain_file)?)).ok()??;
            Some((version?.kind, content)).filter(|(_, content)| !text::is_binary(content))
        };
        let [Some(base), Some(onto), Some(head)] = [base, onto, head].map(text_of) else { return Ok(None) };
        let (mut merged, input, options) = (Vec::new(), &mut Default::default(), Default::default());
        if merge_lines(&mut merged, input, Labels::default(), &onto.1, &base.1, &head.1, options)
            == Resolution::Conflict
        {
            return Ok(None);
        }
        let id = self.store_blob(&merged)?;
        Ok(Some(Some(Version { kind: if base.0 == head.0 { onto.0 } else { head.0 }, id })))
    }

    pub fn store_blob(&self, content: &[u8]) -> Result<ObjectId> {
        Ok(self.repo.write_blob(content).context("store a file")?.detach())
    }

    /// The files that `new` changes and leaves with zz's conflict markers.
    pub fn unresolved_files(&self, old: ObjectId, new: ObjectId) -> Result<Vec<String>> {
        let mut files = Vec::new();
        for change in self.changes(old, new)? {
            if self.content(change.new)?.is_some_and(|content| has_conflict_markers(&content)) {
                files.push(change.path.to_string());
            }
        }
        Ok(files)
    }
}

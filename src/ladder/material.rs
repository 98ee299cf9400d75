//! What is left for a model to summarise, and all that it is shown for that.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Ladder;
use super::describe::content_of;
use super::paths::{join, locate};
use crate::error::Result;
use crate::git::{Change, Extent, Version};
use crate::protocol::pattern::covers_path;
use crate::protocol::{CommitId, Rung, RungKind, Writer, diff_text};
use crate::secrets::without_tokens;
use crate::text;

/// About 2,000 tokens, which the smallest local models can take.
const MAX_MATERIAL_BYTES: usize = 8000;
/// For each entry of a folder.
const SUMMARY_BYTES: usize = 300;

/// A rung at one commit.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Subject {
    pub path: String,
    pub kind: RungKind,
    pub commit: CommitId,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Pending {
    #[serde(flatten)]
    pub subject: Subject,
    /// A commit's first line.
    pub title: String,
    /// The most that the model would be shown.
    pub bytes: usize,
}

impl Ladder<'_> {
    /// The files and folders that no model or person has described as they are now, or with `all`, every one.
    pub fn unsummarised(&self, all: bool) -> Result<Vec<Pending>> {
        let (mut pending, mut to_visit) = (Vec::new(), vec![(Vec::new(), Version::tree(self.git.tree_of(&self.tip)?))]);
        while let Some((path, version)) = to_visit.pop() {
            let rung = self.rung_of(&path, version)?.0;
            let bytes = match rung.mark {
                Some(_) => continue,
                None if version.is_tree() => {
                    let entries = self.git.entries(version.id)?;
                    to_visit.extend(entries.iter().rev().map(|(name, version)| (join(&path, name), *version)));
                    entries.len() * SUMMARY_BYTES
                }
                None => self.git.size_of(version.id)?.unwrap_or(0) as usize,
            };
            if bytes > 0 && (all || rung.by == Writer::Parser || (rung.by == Writer::Model && rung.outdated)) {
                let subject = Subject { path: rung.path, kind: rung.kind, commit: self.tip.clone() };
                pending.push(Pending { subject, title: String::new(), bytes: bytes.min(MAX_MATERIAL_BYTES) });
            }
        }
        Ok(pending)
    }

    /// The first `limit` commits with no rung, oldest first. With `for_model`, also those that only the parser has done.
    pub fn unreplayed(&self, limit: usize, all: bool, for_model: bool) -> Result<Vec<Pending>> {
        let log = self
            .git
            .log(None, &self.tip)?
            .map(|commit| commit.map(|it| (it.id, text::headline(&without_tokens(&it.message), 72))));
        let mut pending = Vec::new();
        for (commit, title) in log.collect::<Result<Vec<_>>>()?.into_iter().rev() {
            if pending.len() == limit {
                break;
            }
            let could_be_better = |rung: Rung| for_model && rung.by == Writer::Parser && !rung.children.is_empty();
            if all || self.stored_changeset(&commit)?.is_none_or(could_be_better) {
                let subject = Subject { path: RungKind::Changeset.path_of(&commit), kind: RungKind::Changeset, commit };
                pending.push(Pending { subject, title, bytes: MAX_MATERIAL_BYTES });
            }
        }
        Ok(pending)
    }

    /// Nothing, for a file that is marked or a commit that touches more than `max_files`. What the patterns in `denied`
    /// cover is left out.
    pub fn material(&self, subject: &Subject, max_files: usize, denied: &[String]) -> Result<Option<String>> {
        let is_denied = |path: &str| denied.iter().any(|pattern| covers_path(pattern.trim_start_matches('/'), path));
        let material = match subject.kind {
            RungKind::Changeset => self.commit_material(&subject.commit, max_files, is_denied)?,
            _ if is_denied(&subject.path) => None,
            RungKind::File => {
                let found = locate(&self.git, self.git.tree_of(&subject.commit)?, &subject.path)?;
                let content = found.map(|(path, version)| content_of(&self.git, &path, version)).transpose()?;
                content.and_then(Result::ok).map(|content| format!("The file {}:\n\n{content}", subject.path))
            }
            _ => {
                let entries = self.read(&subject.path, Some(&subject.commit))?.children.into_iter();
                let entries = entries.filter(|entry| entry.kind <= RungKind::File && entry.mark.is_none());
                // The parser takes a folder's summary from a file in it.
                let has_denied = |entry: &Rung| {
                    entry.kind == RungKind::Directory && entry.by == Writer::Parser && !denied.is_empty()
                };
                let entries = entries.filter(|entry| !is_denied(&entry.path) && !has_denied(entry));
                let line = |entry: Rung| format!("{}: {}\n", entry.path, text::headline(&entry.summary, SUMMARY_BYTES));
                let place =
                    if subject.kind == RungKind::Repo { "repository" } else { &format!("folder {}", subject.path) };
                Some(format!("The {place} holds:\n\n{}", entries.map(line).collect::<String>()))
            }
        };
        Ok(material.map(|material| text::abridge(&without_tokens(&material), MAX_MATERIAL_BYTES).into_owned()))
    }

    fn commit_material(
        &self,
        commit: &CommitId,
        max_files: usize,
        is_denied: impl Fn(&str) -> bool,
    ) -> Result<Option<String>> {
        let commit = self.git.commit_info(commit)?;
        let changes = self.changes_in(&commit)?.filter(|changes| (1..=max_files).contains(&changes.len()));
        let Some(changes) = changes else { return Ok(None) };
        let diff = |change: &Change| {
            let sides =
                [(change.renamed_from.as_ref().unwrap_or(&change.path), change.old), (&change.path, change.new)];
            let mut diff = self.git.file_diff(change, Extent::Hunks)?;
            for (path, version) in sides.into_iter().filter_map(|(path, version)| Some((path, version?))) {
                if is_denied(&path.to_string()) || content_of(&self.git, path, version)?.is_err() {
                    diff.hunks.clear();
                }
            }
            Ok(diff)
        };
        let files = changes.iter().map(diff).collect::<Result<Vec<_>>>()?;
        Ok(Some(format!("The commit:\n\n{}\n\n{}", commit.message.trim(), diff_text(&files))))
    }
}

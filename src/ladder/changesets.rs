//! A commit's rung, with a child for each file and, below that, for each run of changed lines.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Ladder;
use super::paths::rung_path;
use super::shelves::{Draft, Shelf};
use super::timeline::commit_source;
use crate::error::Result;
use crate::git::{Change, CommitInfo, Extent, object_id};
use crate::protocol::{CommitId, Rung, RungKind, Source, SourceKind, Timestamp, Writer};
use crate::secrets::without_tokens;
use crate::text;

/// A commit that touches more files gets a short summary and no children.
pub const MAX_FILES: usize = 25;
const MAX_LINE_CHANGES: usize = 50;

/// A commit to give a rung.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Replay {
    pub commit: CommitId,
    pub lane: Source,
    /// A model's label and what it wrote.
    pub summary: Option<(String, String)>,
}

impl Ladder<'_> {
    pub(super) fn stored_changeset(&self, commit: &CommitId) -> Result<Option<Rung>> {
        self.shelves.rung(&self.git, Shelf::Changeset, object_id(commit)?, &RungKind::Changeset.path_of(commit))
    }

    /// Against the first parent. Nothing, if a shallow clone lacks that.
    pub(super) fn changes_in(&self, commit: &CommitInfo) -> Result<Option<Vec<Change>>> {
        let parent = commit.parents.first().map_or(Ok(self.git.empty_tree()), |parent| self.git.tree_of(parent));
        parent.ok().map(|parent| self.git.changes_with_renames(parent, commit.tree)).transpose()
    }

    /// The rungs of the touched files that neither the notes nor `known` have go in `draft`.
    pub(super) fn changeset(
        &self,
        commit: &CommitInfo,
        max_files: usize,
        known: &Draft,
        draft: &mut Draft,
    ) -> Result<Rung> {
        let message = without_tokens(commit.message.trim());
        let subject = text::headline(&message, 200);
        let (summary, children) = match self.changes_in(commit)? {
            None => (format!("{subject}\n\nThe clone is shallow, so what this changed is unknown."), Vec::new()),
            Some(changes) if changes.len() > max_files => {
                let paths: Vec<_> = changes.iter().map(|change| rung_path(&change.path)).collect();
                (
                    format!("{subject}\n\nChanges {}: {}.", text::count(paths.len(), "file"), text::some_of(&paths)),
                    Vec::new(),
                )
            }
            Some(changes) => {
                let children =
                    changes.iter().map(|change| self.file_change(change, known, draft)).collect::<Result<_>>()?;
                (text::abridge(&message, 2000).into_owned(), children)
            }
        };
        let rung = Rung::new(RungKind::Changeset.path_of(&commit.id), RungKind::Changeset, summary);
        Ok(Rung { sources: vec![commit_source(commit)], children, ..rung })
    }

    fn file_change(&self, change: &Change, known: &Draft, draft: &mut Draft) -> Result<Rung> {
        let (path, diff) = (rung_path(&change.path), self.git.file_diff(change, Extent::Hunks)?);
        let mut rung = Rung::new(&path, RungKind::FileChange, diff.title());
        let Some(version) = change.new else { return Ok(rung) };
        let (file, is_stored) = known
            .file(version.id, &path)
            .map_or_else(|| self.rung_of(&change.path, version), |file| Ok((file, true)))?;
        if !is_stored {
            draft.put(version.id, &file)?;
        }
        // No text of the lines is kept: the commit has it, and it may be secret.
        for Run { first, added, removed } in
            runs(&diff.hunks).into_iter().take(MAX_LINE_CHANGES).filter(|_| file.mark.is_none())
        {
            let last = first + added.saturating_sub(1);
            let touched =
                file.children.iter().filter(|part| part.lines.is_some_and(|[from, to]| from <= last && first <= to));
            let names: Vec<_> = touched.filter_map(|part| part.name.clone()).collect();
            let place = if names.is_empty() { String::new() } else { format!(" in {}", text::some_of(&names)) };
            let summary = format!("+{added} −{removed}{place}");
            rung.children.push(Rung { lines: Some([first, last]), ..Rung::new(&path, RungKind::LineChange, summary) });
        }
        Ok(Rung { sources: file.sources.into_iter().take(1).collect(), ..rung })
    }

    /// A person's words on a commit stay, unless `force`.
    pub fn replay(&mut self, commits: &[Replay], max_files: usize, force: bool) -> Result<()> {
        self.change(|ladder, draft| {
            for Replay { commit, lane, summary } in commits {
                let stored = ladder.stored_changeset(commit)?;
                let mut rung = match stored.clone().filter(|_| !force) {
                    Some(stored) => stored,
                    None => ladder.changeset(&ladder.git.commit_info(commit)?, max_files, &Draft::default(), draft)?,
                };
                // A landing's link to its task outlives any replay.
                let links = stored.into_iter().flat_map(|stored| stored.sources).filter(|_| force);
                rung.sources.extend(links.filter(|source| matches!(source.kind, SourceKind::Lane | SourceKind::Ask)));
                rung.sources.push(lane.clone());
                if let Some((model, text)) = summary.as_ref().filter(|_| rung.by != Writer::Person) {
                    let credit =
                        Source { at: Some(Timestamp::now()), ..Source::new(SourceKind::Summary, commit, model) };
                    rung.set_summary(text.clone(), Writer::Model, credit);
                }
                draft.put(object_id(commit)?, &rung)?;
            }
            Ok(())
        })
    }
}

/// Changed lines with none unchanged between them. `first` is in the new file.
struct Run {
    first: usize,
    added: usize,
    removed: usize,
}

fn runs(hunks: &str) -> Vec<Run> {
    let (mut runs, mut line_number, mut is_open) = (Vec::<Run>::new(), 1, false);
    for line in hunks.split('\n').filter(|line| !line.starts_with('\\')) {
        let (is_added, is_removed) = (line.starts_with('+'), line.starts_with('-'));
        if line.starts_with("@@") {
            let start = line.split(['+', '@']).nth(3).and_then(|range| range.split([',', ' ']).next()?.parse().ok());
            line_number = start.unwrap_or(1_usize).max(1);
        } else if (is_added || is_removed) && !is_open {
            runs.push(Run { first: line_number, added: 0, removed: 0 });
        }
        is_open = is_added || is_removed;
        if let Some(run) = runs.last_mut() {
            (run.added, run.removed) = (run.added + usize::from(is_added), run.removed + usize::from(is_removed));
        }
        line_number += usize::from(is_added || line.starts_with(' '));
    }
    runs
}

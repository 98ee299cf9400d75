//! What the log and the tags give: contributors, releases, landed tasks, and which files have changed lately.

use std::collections::{BTreeMap, HashSet};

use super::Ladder;
use super::changesets::MAX_FILES;
use super::describe::carry;
use super::paths::rung_path;
use super::shelves::{Draft, Shelf};
use super::terms::Terms;
use crate::error::Result;
use crate::git::{CommitInfo, Tag, object_id};
use crate::protocol::{CommitId, Rung, RungKind, Source, SourceKind, Timestamp, Writer, landed_tasks};
use crate::secrets::without_tokens;
use crate::store::{IndexTx, Recent};
use crate::text;

const MAX_COUNTED_COMMITS: usize = 100_000;
const RECENT_COMMITS: usize = 300;
/// A sweeping commit says little about any one of its files.
const MAX_RECENT_FILES: usize = 40;

pub fn commit_source(commit: &CommitInfo) -> Source {
    let source = Source::new(SourceKind::Commit, &commit.id, text::headline(&without_tokens(&commit.message), 100));
    Source { author: Some(commit.author.name.clone()), at: Some(commit.at), ..source }
}

struct Tally {
    name: String,
    commits: usize,
    first: Timestamp,
    latest: Source,
}

fn day(at: Option<Timestamp>) -> String {
    at.unwrap_or_default().strftime("%Y-%m-%d").to_string()
}

impl Ladder<'_> {
    pub(super) fn named_rung(&self, path: &str) -> Result<Option<Rung>> {
        self.shelves.rung(&self.git, Shelf::Repo, self.git.id_of_name(path)?, path)
    }

    /// Drafts a rung that has no object, unless the notes have it already. What someone wrote on it stays.
    pub(super) fn put_named(&self, draft: &mut Draft, mut rung: Rung) -> Result<()> {
        let (stored, object) = (self.named_rung(&rung.path)?, self.git.id_of_name(&rung.path)?);
        for summary in rung.children.iter_mut().map(|part| &mut part.summary).chain([&mut rung.summary]) {
            *summary = without_tokens(summary).into_owned();
        }
        stored.iter().for_each(|stored| carry(&mut rung, object, stored));
        if stored.as_ref() == Some(&rung) { Ok(()) } else { draft.put(object, &rung) }
    }

    /// Adds the landings and the new contributors after `since`. With `counts_all`, every contributor is counted again.
    pub(super) fn follow_commits(&self, draft: &mut Draft, since: Option<&CommitId>, counts_all: bool) -> Result<()> {
        if !counts_all && since == Some(&self.tip) {
            return Ok(());
        }
        let (mailmap, mut tallies) = (self.git.mailmap(), BTreeMap::new());
        for commit in self.git.log(since.filter(|_| !counts_all), &self.tip)?.take(MAX_COUNTED_COMMITS) {
            let commit = commit?;
            self.follow_landing(draft, &commit)?;
            let author = mailmap(&commit.author);
            let tally = tallies.entry(author.email.to_lowercase()).or_insert_with(|| Tally {
                name: author.name,
                commits: 0,
                first: commit.at,
                latest: commit_source(&commit),
            });
            (tally.commits, tally.first) = (tally.commits + 1, tally.first.min(commit.at));
        }
        for (email, Tally { name, commits, first, latest }) in tallies {
            let path = RungKind::Contributor.path_of(if email.is_empty() { &name } else { &email });
            if counts_all || self.named_rung(&path)?.is_none() {
                let summary = format!(
                    "{name}: {} from {} to {}.",
                    text::count(commits, "commit"),
                    day(Some(first)),
                    day(latest.at)
                );
                self.put_named(
                    draft,
                    Rung { sources: vec![latest], ..Rung::new(path, RungKind::Contributor, summary) },
                )?;
            }
        }
        Ok(())
    }

    /// The trailer is what counts, so a crash between a landing and its rung loses nothing.
    fn follow_landing(&self, draft: &mut Draft, commit: &CommitInfo) -> Result<()> {
        if landed_tasks(&commit.message).next().is_none() || self.stored_changeset(&commit.id)?.is_some() {
            return Ok(());
        }
        let links: Vec<_> =
            landed_tasks(&commit.message).flat_map(|task| (self.task_sources)(&self.repo, &task)).collect();
        if links.is_empty() {
            return Ok(());
        }
        let mut rung = self.changeset(commit, MAX_FILES, draft, &mut Draft::default())?;
        rung.sources.extend(links);
        draft.put(object_id(&commit.id)?, &rung)
    }

    pub(super) fn follow_tags(&self, tx: &IndexTx<'_>, draft: &mut Draft) -> Result<()> {
        let is_of_a_tag = |rung: &Rung| rung.source(SourceKind::Tag).is_some();
        let mut present = HashSet::new();
        for Tag { name, object, commit, message } in self.git.tags()? {
            let path = RungKind::Release.path_of(&name);
            // A release from GitHub says more than its tag.
            if self.named_rung(&path)?.is_none_or(|stored| stored.source(SourceKind::Release).is_none()) {
                let about = message
                    .filter(|message| message.trim() != name)
                    .unwrap_or_else(|| text::headline(&without_tokens(&commit.message), 200));
                let summary = format!("{name}: {}", text::abridge(about.trim(), 2000));
                let sources = vec![commit_source(&commit), Source::new(SourceKind::Tag, object, name)];
                self.put_named(draft, Rung { sources, ..Rung::new(&path, RungKind::Release, summary) })?;
            }
            present.insert(path);
        }
        for doc in tx.of_kind(RungKind::Release, u64::MAX)?.into_iter().filter(|doc| !present.contains(&doc.path)) {
            if self.named_rung(&doc.path)?.is_some_and(|rung| rung.by == Writer::Parser && is_of_a_tag(&rung)) {
                draft.remove(Shelf::Repo, self.git.id_of_name(&doc.path)?, &doc.path);
            }
        }
        Ok(())
    }

    /// Search favours the files that have changed lately, and more so if for a like reason.
    pub(super) fn index_recent_commits(&self, tx: &IndexTx<'_>) -> Result<()> {
        let (mut stale, mut terms): (HashSet<_>, _) = (tx.recent_ids()?.into_iter().collect(), Terms::default());
        for commit in self.git.log(None, &self.tip)?.take(RECENT_COMMITS) {
            let commit = commit?;
            let ([parent], false) = (&commit.parents[..], stale.remove(&commit.id)) else { continue };
            // A shallow clone lacks the parent of its oldest commit.
            let Ok(parent) = self.git.tree_of(parent) else { continue };
            let changes =
                Some(self.git.changes(parent, commit.tree)?).filter(|changes| changes.len() <= MAX_RECENT_FILES);
            let paths = changes.iter().flatten().map(|change| rung_path(&change.path)).collect();
            tx.put_recent(
                &commit.id,
                commit.at.as_second(),
                Recent { paths, terms: terms.of_message(&commit.message) },
            )?;
        }
        stale.iter().try_for_each(|id| tx.remove_recent(id))
    }
}

//! Bringing the notes and the index up to the branch's tip.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;

use bstr::BString;
use gix::ObjectId;

use super::describe::{carry, content_of, describe, has_a_persons_text};
use super::lineage::{Origin, peg, words_of};
use super::paths::{locate, rung_path};
use super::shelves::{Draft, Line, Shelf, Shelves};
use super::terms::Terms;
use super::{Ladder, Refresh, State};
use crate::error::Result;
use crate::git::{Git, Version};
use crate::protocol::{CommitId, Mark, Rung};
use crate::store::{Access, Doc, IndexTx};

/// Fewer paths than this are not worth another thread.
const PATHS_PER_THREAD: usize = 16;

/// A path whose rung has to be made, or indexed again.
struct Visit {
    path: BString,
    version: Version,
    origin: Origin,
}

struct Visited {
    doc: Doc,
    terms: Vec<u8>,
    /// What the notes lack, with the object that each goes on.
    lines: Vec<(ObjectId, Line)>,
}

impl Ladder<'_> {
    /// The caller holds the lock on the notes.
    pub(super) fn sync(&mut self, refresh: Refresh) -> Result<()> {
        let (git, tx) = (&self.git, self.index.begin(Access::Write)?);
        let mut old: State = tx.state()?;
        if self.is_current(&old, refresh)? {
            return Ok(());
        }
        // Git may have collected what the index was made from.
        let is_usable = old.tip.iter().chain(old.heads.iter().flatten()).all(|commit| git.has_commit(commit));
        if !is_usable || refresh == Refresh::Everything {
            old = State::default();
            tx.clear()?;
        }
        let (indexed, tags) = (Shelves::at(git, old.heads.clone())?, git.tags_fingerprint()?);
        let described = self.shelves.described(git);
        let mut visits = self.paths_to_visit(&tx, old.tip.as_ref(), &indexed)?;
        let from_scratch = refresh == Refresh::Everything;
        let mut draft = Draft::default();
        if from_scratch {
            for path in visits.keys().map(|path| rung_path(path)) {
                if self.shelves.words(git, &path)?.is_some() {
                    draft.remove(Shelf::Code, peg(git, &path)?, &path);
                }
            }
        } else if let Some(described) = &described {
            for (path, origin) in self.origins(described, &mut draft)? {
                visits.entry(path).and_modify(|visit| visit.origin = origin);
            }
        }
        let shelves = if from_scratch { &Shelves::at(git, Default::default())? } else { &self.shelves };
        let counts_all =
            !self.shelves.has(Shelf::Repo) || (refresh != Refresh::Changes && old.counted.as_ref() != Some(&self.tip));

        let (visits, next, tip) = (Vec::from_iter(visits.into_values()), AtomicUsize::new(0), &self.tip);
        std::thread::scope(|scope| {
            let (sender, results) = mpsc::channel();
            for _ in 0..crate::threads::cores().min(visits.len().div_ceil(PATHS_PER_THREAD)) {
                let (git, sender, visits, next) = (git.for_one_pass(), sender.clone(), &visits, &next);
                scope.spawn(move || {
                    let mut terms = Terms::default();
                    let mine = std::iter::from_fn(|| visits.get(next.fetch_add(1, Ordering::Relaxed)));
                    mine.map(|visit| visit.run(&git, shelves, tip, &mut terms))
                        .try_for_each(|done| sender.send(done).ok())
                });
            }
            drop(sender);
            // A first build counts the history meanwhile. Later, commits come second, and find their files parsed.
            let is_first = old.tip.is_none();
            is_first.then(|| self.follow_commits(&mut draft, described.as_ref(), counts_all)).transpose()?;
            if old.tags != tags {
                self.follow_tags(&tx, &mut draft)?;
            }
            if old.tip.as_ref() != Some(&self.tip) {
                self.index_recent_commits(&tx)?;
            }
            for visited in results {
                let Visited { doc, terms, lines } = visited?;
                lines.into_iter().for_each(|(object, line)| draft.put_line(Shelf::Code, object, line));
                tx.put(&doc, 0, terms)?;
            }
            (!is_first).then(|| self.follow_commits(&mut draft, described.as_ref(), counts_all)).transpose().map(drop)
        })?;

        self.shelves = Shelves::at(git, draft.commit(git, &self.shelves, &self.tip)?)?;
        self.index_other_shelves(&tx, &indexed)?;
        let counted = if counts_all { Some(self.tip.clone()) } else { old.counted };
        tx.commit(&State { tip: Some(self.tip.clone()), heads: self.shelves.heads.clone(), tags, counted })
    }

    /// The paths that have changed since `indexed_tip`, and those whose notes have. What is gone leaves the index.
    fn paths_to_visit(
        &self,
        tx: &IndexTx<'_>,
        indexed_tip: Option<&CommitId>,
        indexed: &Shelves,
    ) -> Result<BTreeMap<BString, Visit>> {
        let (git, tree) = (&self.git, self.git.tree_of(&self.tip)?);
        let old_tree = indexed_tip.map_or(Ok(git.empty_tree()), |tip| git.tree_of(tip))?;
        let mut paths = vec![(BString::default(), Version::tree(tree))];
        for change in git.entry_changes(old_tree, tree)? {
            match change.new {
                Some(version) => paths.push((change.path, version)),
                None => tx.remove(&rung_path(&change.path))?,
            }
        }
        if indexed_tip.is_some() {
            for object in self.shelves.changed_since(git, indexed, Shelf::Code)? {
                let described = tx.on_object(&object.to_string())?.into_iter().map(|doc| doc.path);
                for path in described.chain(self.paths_with_words_on(object)?) {
                    paths.extend(locate(git, tree, &path)?.map(|(path, version)| (path.into(), version)));
                }
            }
        }
        Ok(paths
            .into_iter()
            .map(|(path, version)| (path.clone(), Visit { path, version, origin: Origin::default() }))
            .collect())
    }

    fn index_other_shelves(&self, tx: &IndexTx<'_>, indexed: &Shelves) -> Result<()> {
        let mut terms = Terms::default();
        for shelf in [Shelf::Changeset, Shelf::Repo] {
            for object in self.shelves.changed_since(&self.git, indexed, shelf)? {
                for doc in tx.on_object(&object.to_string())?.iter().filter(|doc| Shelf::of(doc.kind) == shelf) {
                    tx.remove(&doc.path)?;
                }
                let rungs = self.shelves.rungs(&self.git, shelf, object)?;
                for rung in rungs.into_iter().filter(|rung| Shelf::of(rung.kind) == shelf) {
                    let at = rung.sources.first().and_then(|source| source.at).unwrap_or_default();
                    tx.put(&doc_for(&rung, object), at.as_second(), terms.of_rung(&rung, ""))?;
                }
            }
        }
        Ok(())
    }
}

fn doc_for(rung: &Rung, object: ObjectId) -> Doc {
    Doc { path: rung.path.clone(), kind: rung.kind, object: object.to_string() }
}

impl Visit {
    /// `shelves` has nothing, when every rung is to be made afresh.
    fn run(&self, git: &Git, shelves: &Shelves, tip: &CommitId, terms: &mut Terms) -> Result<Visited> {
        let (object, path) = (self.version.id, rung_path(&self.path));
        let (content, stored) =
            (content_of(git, &self.path, self.version)?, shelves.rung(git, Shelf::Code, object, &path)?);
        let usable = stored.clone().filter(|stored| stored.mark != Some(Mark::Unfetched));
        let mut rung = usable.map_or_else(|| describe(git, &self.path, self.version, &content), Ok)?;
        let own_words = shelves.words(git, &path)?.filter(|_| !self.origin.is_namesake);
        let mut known = vec![stored.clone(), own_words];
        let mut has_moved = false;
        if let Some((earlier, id)) = &self.origin.earlier {
            let earlier = rung_path(earlier);
            known.extend([shelves.rung(git, Shelf::Code, *id, &earlier)?, shelves.words(git, &earlier)?]);
            has_moved = earlier != path;
        }
        known.iter().flatten().for_each(|known| carry(&mut rung, object, known));
        let mut lines = Vec::new();
        if stored.as_ref() != Some(&rung) {
            lines.push((object, Line::of(&rung)?));
        }
        if has_moved && has_a_persons_text(&rung) {
            lines.push((peg(git, &path)?, Line::of(&words_of(&rung, object, None, tip))?));
        }
        Ok(Visited {
            doc: doc_for(&rung, object),
            terms: terms.of_rung(&rung, content.as_deref().unwrap_or_default()),
            lines,
        })
    }
}

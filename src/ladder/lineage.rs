//! Following a person's words from one version of a path to the next, through renames and rewritten history.
//!
//! Besides being on the version that they describe, the words are kept under their path. So they reach a version that
//! does not descend from that one, as after a rebase, or a squash of the branch that they were written on.

use std::collections::{BTreeMap, HashMap, HashSet};

use bstr::{BString, ByteSlice};
use gix::ObjectId;

use super::Ladder;
use super::describe::{carry, has_a_persons_text};
use super::paths::rung_path;
use super::shelves::{Draft, Shelf, Shelves};
use crate::error::{Error, Result};
use crate::git::{Change, Git};
use crate::protocol::{CommitId, ROOT_RUNG, Rung, Source, SourceKind};

/// Over more commits than this, renames are looked for only between the two ends.
const MAX_FOLLOWED_COMMITS: usize = 500;

/// Where a path that has changed comes from.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    /// Its path and its object when the notes were last written.
    pub earlier: Option<(BString, ObjectId)>,
    /// What had this name has moved away, with its words.
    pub is_namesake: bool,
}

/// What the words of `path` are a note on.
pub fn peg(git: &Git, path: &str) -> Result<ObjectId> {
    git.id_of_name(&format!("{ROOT_RUNG}/words/{path}"))
}

impl Shelves {
    pub fn words(&self, git: &Git, path: &str) -> Result<Option<Rung>> {
        if self.has(Shelf::Code) { self.rung(git, Shelf::Code, peg(git, path)?, path) } else { Ok(None) }
    }
}

/// What people wrote on `rung`, which is on `object` in `commit`, and on its parts.
pub fn words_of(rung: &Rung, object: ObjectId, known: Option<&Rung>, commit: &CommitId) -> Rung {
    let mut words = rung.clone();
    known.into_iter().for_each(|known| carry(&mut words, object, known));
    words.children.retain(has_a_persons_text);
    words.sources.retain(|source| source.kind == SourceKind::Summary);
    words.sources.push(Source::new(SourceKind::Commit, commit, ""));
    words
}

impl Ladder<'_> {
    /// The origin of each path that differs from `described`. Words are taken from the names that they have left.
    pub(super) fn origins(&self, described: &CommitId, draft: &mut Draft) -> Result<HashMap<BString, Origin>> {
        let (git, old_tree, tree) = (&self.git, self.git.tree_of(described)?, self.git.tree_of(&self.tip)?);
        let changes = git.entry_changes(old_tree, tree)?;
        let from = |path: &BString, id| Origin { earlier: Some((path.clone(), id)), is_namesake: false };
        let mut origins =
            HashMap::from_iter((old_tree != tree).then(|| (BString::default(), from(&"".into(), old_tree))));
        let gone = changes.iter().filter(|change| change.new.is_none());
        let gone: HashMap<_, _> = gone.filter_map(|change| Some((change.old?.id, &change.path))).collect();
        for Change { path, old, new, .. } in &changes {
            let moved =
                || new.filter(|new| !new.id.is_empty_blob()).and_then(|new| Some(from(gone.get(&new.id)?, new.id)));
            origins.extend(old.map(|old| from(path, old.id)).or_else(moved).map(|origin| (path.clone(), origin)));
        }
        // Finding what was both moved and edited is slow, so it is done only for a person's words.
        let has_words = |change: &&Change| matches!(self.shelves.words(git, &rung_path(&change.path)), Ok(Some(_)));
        let at_stake: HashSet<_> =
            changes.iter().filter(|it| it.old.is_some()).filter(has_words).map(|it| &it.path).collect();
        if at_stake.is_empty() || changes.iter().all(|change| change.old.is_some()) {
            return Ok(origins);
        }
        let moves = self.moves(described, &changes)?;
        for (new, old) in moves.iter().filter(|(_, old)| at_stake.contains(old)) {
            origins.extend(git.entry(old_tree, old)?.map(|version| (new.clone(), from(old, version.id))));
            if !moves.contains_key(old) {
                origins.insert(old.clone(), Origin { earlier: None, is_namesake: true });
                draft.remove(Shelf::Code, peg(git, &rung_path(old))?, &rung_path(old));
            }
        }
        Ok(origins)
    }

    /// For each file and folder that has moved since `described`, where it was.
    fn moves(&self, described: &CommitId, changes: &[Change]) -> Result<BTreeMap<BString, BString>> {
        let (git, old_tree, tree) = (&self.git, self.git.tree_of(described)?, self.git.tree_of(&self.tip)?);
        // Any two empty files look like one that was renamed.
        let renames = |old, new| {
            let changes = git.changes_with_renames(old, new)?.into_iter();
            let changes = changes.filter(|change| change.new.is_some_and(|new| !new.id.is_empty_blob()));
            Ok::<Vec<_>, Error>(changes.filter_map(|change| Some((change.path, change.renamed_from?))).collect())
        };
        let mut moves = BTreeMap::new();
        let commits =
            git.log(Some(described), &self.tip)?.take(MAX_FOLLOWED_COMMITS + 1).collect::<Result<Vec<_>>>()?;
        for commit in commits.iter().rev().filter(|_| commits.len() <= MAX_FOLLOWED_COMMITS) {
            let Some(parent) = commit.parents.first().filter(|_| commit.parents.len() == 1) else { continue };
            let Ok(parent) = git.tree_of(parent) else { continue };
            let steps = renames(parent, commit.tree)?.into_iter();
            let steps: Vec<_> = steps.map(|(new, old)| (new, moves.remove(&old).unwrap_or(old))).collect();
            moves.extend(steps);
        }
        for (new, old) in renames(old_tree, tree)? {
            moves.entry(new).or_insert(old);
        }

        let paths =
            |is_wanted: fn(&&Change) -> bool| changes.iter().filter(is_wanted).map(|it| it.path.as_slice()).collect();
        let (gone, added): (HashSet<_>, HashSet<_>) = (paths(|it| it.new.is_none()), paths(|it| it.old.is_none()));
        let changed: HashSet<_> = paths(|it| it.new.is_some());
        moves.retain(|new, old| new != old && changed.contains(new.as_slice()));
        // A folder has moved if it is gone, and a file of it is in a new one. So has all else that both hold.
        let mut folders = BTreeMap::new();
        for (new, old) in &moves {
            let above = parents(new).zip(parents(old));
            folders.extend(
                above
                    .take_while(|(new, old)| added.contains(new) && gone.contains(old))
                    .map(|(new, old)| (new.to_vec(), old.to_vec())),
            );
        }
        for &path in &added {
            let moved = [path]
                .into_iter()
                .chain(parents(path))
                .find_map(|folder| Some([&**folders.get(folder)?, &path[folder.len()..]].concat()));
            if let Some(old) = moved.filter(|old| gone.contains(&**old)) {
                moves.entry(path.into()).or_insert(old.into());
            }
        }
        Ok(moves)
    }

    /// The paths whose words, on `object`, were written for a commit that the branch has.
    pub(super) fn paths_with_words_on(&self, object: ObjectId) -> Result<Vec<String>> {
        let is_on_branch = |words: &Rung| {
            let commit = words.source(SourceKind::Commit).map(|source| CommitId::from(source.reference.as_str()));
            commit.is_some_and(|commit| {
                self.git.log(Some(&self.tip), &commit).is_ok_and(|mut beyond| beyond.next().is_none())
            })
        };
        Ok(self
            .shelves
            .rungs(&self.git, Shelf::Code, object)?
            .into_iter()
            .filter(is_on_branch)
            .map(|words| words.path)
            .collect())
    }
}

/// The folders above `path`, the nearest first.
fn parents(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.rfind_iter("/").map(move |at| &path[..at])
}

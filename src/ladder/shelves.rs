//! Rungs in git notes. A note has a line of JSON for each path, because two paths can have one blob.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use gix::ObjectId;

use super::describe::carry;
use crate::config::{FORMAT, check_format};
use crate::error::{Context, Result};
use crate::git::{Git, NotesUpdate};
use crate::protocol::{CommitId, Rung, RungKind};

/// A commit of notes says this, its format, `, at ` and the branch's tip.
const MESSAGE: &str = "The Ladder, format ";

fn format_and_tip(message: &str) -> Option<(&str, &str)> {
    message.trim().strip_prefix(MESSAGE)?.split_once(", at ")
}

/// One of the notes refs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shelf {
    /// On blobs and trees.
    Code,
    /// On commits.
    Changeset,
    /// Rungs with no object of their own, on the hash of their path.
    Repo,
}

impl Shelf {
    const ALL: [Self; 3] = [Self::Code, Self::Changeset, Self::Repo];

    fn ref_name(self) -> &'static str {
        ["refs/notes/zz/ladder/code", "refs/notes/zz/ladder/changeset", "refs/notes/zz/ladder/repo"][self as usize]
    }

    pub fn of(kind: RungKind) -> Self {
        match kind {
            RungKind::Changeset => Self::Changeset,
            kind if kind.group().is_some() => Self::Repo,
            _ => Self::Code,
        }
    }
}

pub type Heads = [Option<CommitId>; 3];

/// The notes at one moment.
pub struct Shelves {
    pub heads: Heads,
    trees: Vec<ObjectId>,
}

/// How the line of the rung at `path` starts.
fn line_start(path: &str) -> String {
    format!("{{\"path\":{},", serde_json::Value::from(path))
}

impl Shelves {
    pub fn now(git: &Git) -> Result<Self> {
        Self::at(git, Shelf::ALL.map(|shelf| git.find_ref(shelf.ref_name())))
    }

    pub fn at(git: &Git, heads: Heads) -> Result<Self> {
        let tree_of = |head| {
            let commit = git.commit_info(head)?;
            check_format("The Ladder", format_and_tip(&commit.message).unwrap_or_default().0).map(|()| commit.tree)
        };
        let trees = heads.iter().map(|head| head.as_ref().map_or(Ok(git.empty_tree()), tree_of));
        Ok(Self { trees: trees.collect::<Result<_>>()?, heads })
    }

    /// The commit that the branch was at when the code's notes were last written.
    pub fn described(&self, git: &Git) -> Option<CommitId> {
        let log = git.log(None, self.heads[Shelf::Code as usize].as_ref()?).ok()?;
        let named = log.map_while(Result::ok).find_map(|commit| Some(format_and_tip(&commit.message)?.1.into()));
        named.filter(|commit| git.has_commit(commit))
    }

    pub fn has(&self, shelf: Shelf) -> bool {
        self.heads[shelf as usize].is_some()
    }

    /// Nothing for a line that is damaged, so that it is made again.
    pub fn rung(&self, git: &Git, shelf: Shelf, object: ObjectId, path: &str) -> Result<Option<Rung>> {
        let (note, start) = (git.note(self.trees[shelf as usize], object)?, line_start(path));
        let lines = note.iter().flat_map(|note| note.bytes.lines());
        let mut rungs =
            lines.filter(|line| line.starts_with_str(&start)).filter_map(|line| serde_json::from_slice(line).ok());
        // After `git notes merge`, a path may have a line from each side.
        Ok(rungs.next().map(|first| {
            rungs.fold(first, |mut rung, other| {
                carry(&mut rung, object, &other);
                rung
            })
        }))
    }

    pub fn rungs(&self, git: &Git, shelf: Shelf, object: ObjectId) -> Result<Vec<Rung>> {
        let note = git.note(self.trees[shelf as usize], object)?;
        Ok(note
            .iter()
            .flat_map(|note| note.bytes.lines())
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect())
    }

    pub fn changed_since(&self, git: &Git, earlier: &Self, shelf: Shelf) -> Result<Vec<ObjectId>> {
        git.changed_notes(earlier.trees[shelf as usize], self.trees[shelf as usize])
    }
}

/// A rung as its note has it.
pub struct Line {
    start: String,
    json: String,
}

impl Line {
    pub fn of(rung: &Rung) -> Result<Self> {
        // Copied to its exact size, as a first build holds one for every file.
        let json = [&serde_json::to_string(rung).context("write a rung")?, "\n"].concat();
        Ok(Self { start: line_start(&rung.path), json })
    }
}

/// Rungs to write.
#[derive(Default)]
pub struct Draft(BTreeMap<(Shelf, ObjectId), BTreeMap<String, String>>);

impl Draft {
    pub fn put(&mut self, object: ObjectId, rung: &Rung) -> Result<()> {
        Line::of(rung).map(|line| self.put_line(Shelf::of(rung.kind), object, line))
    }

    pub fn put_line(&mut self, shelf: Shelf, object: ObjectId, line: Line) {
        self.0.entry((shelf, object)).or_default().insert(line.start, line.json);
    }

    pub fn file(&self, object: ObjectId, path: &str) -> Option<Rung> {
        serde_json::from_str(self.0.get(&(Shelf::Code, object))?.get(&line_start(path))?).ok()
    }

    pub fn remove(&mut self, shelf: Shelf, object: ObjectId, path: &str) {
        self.put_line(shelf, object, Line { start: line_start(path), json: String::new() });
    }

    /// Writes the rungs on top of `base`, and keeps every other line of their notes, even one that is no rung.
    pub fn commit(self, git: &Git, base: &Shelves, tip: &CommitId) -> Result<Heads> {
        let mut heads = base.heads.clone();
        if self.0.is_empty() {
            return Ok(heads);
        }
        let (mut update, mut written) = (NotesUpdate::new()?, Vec::new());
        for ((shelf, object), lines) in self.0 {
            if written.last() != Some(&shelf) {
                update.commit(
                    shelf.ref_name(),
                    heads[shelf as usize].as_ref(),
                    &format!("{MESSAGE}{FORMAT}, at {tip}\n"),
                )?;
                written.push(shelf);
            }
            let old = git.note(base.trees[shelf as usize], object)?;
            let is_replaced = |line: &[u8]| {
                let start = line.find("\",\"kind\"").and_then(|end| line[..end + 2].to_str().ok());
                start.is_some_and(|start| lines.contains_key(start))
            };
            let kept = old.iter().flat_map(|note| note.bytes.lines()).filter(|line| !is_replaced(line));
            let bytes = bstr::concat(lines.values().map(String::as_bytes).chain(kept.flat_map(|line| [line, b"\n"])));
            update.set(object, old, &bytes)?;
        }
        for (shelf, head) in written.into_iter().zip(git.update_notes(update)?) {
            heads[shelf as usize] = Some(head);
        }
        Ok(heads)
    }
}

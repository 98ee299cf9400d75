//! Snapshots of a clone's files and index. Each is a commit of the files, whose last parent holds the index.

use std::cmp::Reverse;

use bstr::{BString, ByteSlice};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::git::{Change, Git, Person, Working};
use crate::protocol::{CommitId, Timestamp};
use crate::text;

/// Followed by `<kind>/<milliseconds>-<hash>`, so that pruning reads no commit.
const REFS: &str = "refs/zz/snapshots/";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SnapshotKind {
    Manual,
    /// From before a run.
    Run,
    /// Of what zz then took out of the files. Counted apart, so that routine runs do not push these out.
    Saved,
    /// From before a standing agent changed something.
    Standing,
}

impl SnapshotKind {
    fn most(self) -> usize {
        match self {
            Self::Manual => usize::MAX,
            Self::Run | Self::Standing => 20,
            Self::Saved => 50,
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Snapshot {
    pub hash: CommitId,
    pub kind: SnapshotKind,
    pub at: Timestamp,
    pub message: String,
    #[serde(skip)]
    pub state: Working,
}

struct Listed {
    name: String,
    hash: CommitId,
    kind: SnapshotKind,
    at: Timestamp,
}

impl Snapshot {
    const PROPOSAL: &str = "A proposal, for the files of ";

    pub fn proposal_message(task: &str, base: &Working) -> String {
        format!("{task}\n{}{}", Self::PROPOSAL, base.files)
    }

    /// The files that it changes, if it is a sub-agent's proposal.
    pub fn proposed_for(&self) -> Option<gix::ObjectId> {
        gix::ObjectId::from_hex(self.message.rsplit_once(Self::PROPOSAL)?.1.as_bytes()).ok()
    }
}

pub struct Restored {
    /// What was there before.
    pub saved: Snapshot,
    pub changed: Vec<String>,
    pub left_alone: Vec<String>,
    /// The untracked files that the snapshot lacks.
    pub kept: Vec<String>,
}

pub fn paths_of<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Vec<String> {
    changes.into_iter().map(|change| change.path.to_string()).collect()
}

pub struct Snapshots<'a>(pub &'a Git);

impl Snapshots<'_> {
    pub fn save(&self, state: Working, kind: SnapshotKind, message: &str) -> Result<Snapshot> {
        let (git, at) = (self.0, Timestamp::now());
        let zz = Person { name: "zz".into(), email: String::new() };
        let side = git.commit(state.side, None, &zz, "The index of a snapshot\n")?;
        // The time sets apart two snapshots of one state.
        let hash = git.commit(state.files, state.head.iter().chain([&side]), &zz, &format!("{message}\n\n{at}\n"))?;
        git.set_ref(&format!("{REFS}{kind}/{}-{hash}", at.as_millisecond()), &hash)?;
        if kind != SnapshotKind::Manual {
            let of_kind = self.listed(&format!("{kind}/"))?;
            git.delete_refs(of_kind.iter().skip(kind.most()).map(|old| old.name.as_str()))?;
        }
        Ok(Snapshot { hash, kind, at, message: message.to_owned(), state })
    }

    fn listed(&self, below: &str) -> Result<Vec<Listed>> {
        let parse = |name: String| {
            let (kind, rest) = name.strip_prefix(REFS)?.split_once('/')?;
            let (millis, hash) = rest.split_once('-')?;
            let at = Timestamp::from_millisecond(millis.parse().ok()?).ok()?;
            Some(Listed { hash: hash.into(), kind: kind.parse().ok()?, at, name })
        };
        let mut listed: Vec<_> = self.0.ref_names(&format!("{REFS}{below}"))?.into_iter().filter_map(parse).collect();
        listed.sort_by_key(|it| Reverse(it.at));
        Ok(listed)
    }

    fn load(&self, Listed { hash, kind, at, .. }: Listed) -> Result<Snapshot> {
        let mut commit = self.0.commit_info(&hash)?;
        let side = commit.parents.pop().map_or(Ok(self.0.empty_tree()), |side| self.0.tree_of(&side))?;
        let state = Working { head: commit.parents.pop(), files: commit.tree, side };
        let message = commit.message.rsplit_once("\n\n").unwrap_or_default().0.to_owned();
        Ok(Snapshot { hash, kind, at, message, state })
    }

    /// Newest first.
    pub fn all(&self) -> Result<Vec<Snapshot>> {
        self.listed("")?.into_iter().map(|listed| self.load(listed)).collect()
    }

    pub fn find(&self, prefix: &str) -> Result<Snapshot> {
        let (mut found, wanted) = (self.listed("")?, prefix.trim().to_lowercase());
        found.retain(|it| !wanted.is_empty() && it.hash.starts_with(&wanted));
        if found.len() > 1 {
            let hashes: Vec<_> = found.iter().map(|it| it.hash.short().to_owned()).collect();
            let error = Error::invalid(format!("`{prefix}` is ambiguous: it starts {}.", text::some_of(&hashes)));
            return Err(error.hint("Give more of the hash."));
        }
        let missing = || Error::not_found(format!("There is no snapshot `{prefix}`.")).hint("See `zz snap ls`.");
        self.load(found.pop().ok_or_else(missing)?)
    }

    /// Returns how many were removed.
    pub fn remove(&self, is_meant: impl Fn(&CommitId) -> bool) -> Result<usize> {
        let names: Vec<_> = self.listed("")?.into_iter().filter(|it| is_meant(&it.hash)).map(|it| it.name).collect();
        self.0.delete_refs(names.iter().map(String::as_str)).map(|()| names.len())
    }

    /// The files as they are, with the ignored ones that are where `other` has any.
    pub fn now_beside(&self, other: &Working) -> Result<Working> {
        let (git, now) = (self.0, self.0.capture(&[])?);
        let added = git.changes(now.files, other.files)?.into_iter().filter(|change| change.old.is_none());
        let added: Vec<BString> = added.map(|change| change.path).collect();
        let has_ignored = added.iter().any(|path| git.in_the_way(path).is_ok_and(|files| !files.is_empty()));
        if has_ignored { git.capture(&added) } else { Ok(now) }
    }

    /// Puts back the files and the index of `snapshot`, after saving those that are there.
    pub fn restore(&self, snapshot: &Snapshot) -> Result<Restored> {
        let (git, target) = (self.0, &snapshot.state);
        git.check_index_is_free()?;
        let saved = self.save(
            self.now_beside(target)?,
            SnapshotKind::Saved,
            &format!("Before restoring {}", snapshot.hash.short()),
        )?;
        let undo = format!("`zz checkout {} --force` brings back what was there.", saved.hash.short());
        let (changed, left_alone) = replace(git, &saved.state, target).map_err(|error| error.hint(undo))?;
        let extra = git.changes(saved.state.files, target.files)?.into_iter().filter(|change| change.new.is_none());
        let written: std::collections::HashSet<_> = changed.iter().collect();
        let kept = extra.map(|change| change.path.to_string()).filter(|path| !written.contains(path)).collect();
        Ok(Restored { saved, changed, left_alone, kept })
    }
}

/// Whether writing at `path` could touch any of `others`.
pub(super) fn overlaps(path: &[u8], others: &[BString]) -> bool {
    let is_within =
        |inner: &[u8], outer: &[u8]| inner.strip_prefix(outer).is_some_and(|rest| matches!(rest, [] | [b'/', ..]));
    others.iter().any(|other| is_within(path, other) || is_within(other.as_bytes(), path))
}

/// Turns `now` into `target`, but keeps the untracked files that it lacks. Returns the paths written and left alone.
pub(super) fn replace(git: &Git, now: &Working, target: &Working) -> Result<(Vec<String>, Vec<String>)> {
    let not_covered = [git.not_covered(now)?, git.not_covered(target)?].concat();
    let mut changes = git.changes(now.files, target.files)?;
    changes.retain(|change| change.new.is_some() || [now, target].iter().any(|it| git.is_tracked_in(it, &change.path)));
    changes.extend(git.mode_changes(now, target)?);
    let (left_alone, changes): (Vec<_>, Vec<_>) = changes.into_iter().partition(|it| overlaps(&it.path, &not_covered));
    git.write_files(git.top()?, &changes, target)?;
    git.write_index(now, target)?;
    Ok((paths_of(&changes), paths_of(&left_alone)))
}

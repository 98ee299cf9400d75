//! Finding a rung by its address, and the rungs below it.

use gix::ObjectId;

use super::Ladder;
use super::changesets::MAX_FILES;
use super::describe::{content_of, describe};
use super::paths::{join, locate, rung_path, tidy};
use super::shelves::{Draft, Shelf};
use crate::error::{Error, Result};
use crate::git::{Version, object_id};
use crate::protocol::{CommitId, ROOT_RUNG, Rung, RungKind};
use crate::store::{Access, Doc};
use crate::text;

/// Of each kind in a group, the repo's rung shows this many. The group's own path has them all.
const LATEST: u64 = 10;

/// A stored rung, and the part of it that an address names.
pub(super) struct Found<'a> {
    pub rung: Rung,
    pub object: ObjectId,
    pub part: Option<&'a str>,
    /// Git's path, for a folder.
    folder: Option<Vec<u8>>,
}

/// `name` in full, or the one part whose name ends in it, so that `add` finds `Cart.add`.
pub(super) fn position_of(parts: &[Rung], name: &str) -> Option<usize> {
    let name_at = |at: &usize| parts[*at].name.as_deref().unwrap_or(&parts[*at].path);
    let members: Vec<_> = (0..parts.len()).filter(|at| name_at(at).rsplit('.').next() == Some(name)).collect();
    (0..parts.len()).find(|at| name_at(at) == name).or(members.first().copied().filter(|_| members.len() == 1))
}

pub(super) fn no_part(whole: &Rung, name: &str) -> Error {
    let (alike, others): (Vec<_>, Vec<_>) = whole.children.iter().partition(|part| part.own_name() == name);
    let cause = if alike.is_empty() { "no part" } else { "several parts called" };
    let names: Vec<_> = if alike.is_empty() { others } else { alike }
        .iter()
        .map(|part| part.name.as_ref().unwrap_or(&part.path).clone())
        .collect();
    let hint =
        if names.is_empty() { "It has no parts.".to_owned() } else { format!("It has {}.", text::some_of(&names)) };
    Error::not_found(format!("`{}` has {cause} `{name}`.", whole.path)).hint(hint)
}

impl Ladder<'_> {
    /// With whether the notes have it. For a version that they lack, the parser makes one.
    pub(super) fn rung_of(&self, path: &[u8], version: Version) -> Result<(Rung, bool)> {
        match self.shelves.rung(&self.git, Shelf::Code, version.id, &rung_path(path))? {
            Some(stored) => Ok((stored, true)),
            None => Ok((describe(&self.git, path, version, &content_of(&self.git, path, version)?)?, false)),
        }
    }

    pub(super) fn indexed(&self, doc: &Doc) -> Result<Option<Rung>> {
        self.shelves.rung(&self.git, Shelf::of(doc.kind), object_id(&doc.object.as_str().into())?, &doc.path)
    }

    pub(super) fn commit_named(&self, revision: Option<&str>) -> Result<CommitId> {
        let Some(revision) = revision else { return Ok(self.tip.clone()) };
        self.git.resolve(revision).ok_or_else(|| {
            Error::not_found(format!("{} has no commit `{revision}`.", self.repo.slug))
                .hint("Name one that it has with `--commit`, or push yours first.")
        })
    }

    pub(super) fn find<'a>(&self, address: &'a str, commit: &CommitId) -> Result<Option<Found<'a>>> {
        let (address, tree) = (tidy(address), self.git.tree_of(commit)?);
        // A file's name may have a `#` too.
        let splits = address.match_indices('#').map(|(at, _)| (tidy(&address[..at]), Some(&address[at + 1..])));
        for (path, part) in [(address, None)].into_iter().chain(splits) {
            let in_group = |kind: RungKind| path.strip_prefix(&kind.path_of(""));
            let (rung, object, folder) = if let Some((path, version)) = locate(&self.git, tree, path)? {
                (self.rung_of(&path, version)?.0, version.id, version.is_tree().then_some(path))
            } else if let Some(commit) = in_group(RungKind::Changeset).and_then(|name| self.git.resolve(name)) {
                let made = || {
                    self.changeset(&self.git.commit_info(&commit)?, MAX_FILES, &Draft::default(), &mut Draft::default())
                };
                (self.stored_changeset(&commit)?.map_or_else(made, Ok)?, object_id(&commit)?, None)
            } else if let Some(rung) = self.named_rung(path)? {
                (rung, self.git.id_of_name(path)?, None)
            } else {
                continue;
            };
            return Ok(Some(Found { rung, object, part, folder }));
        }
        Ok(None)
    }

    pub(super) fn no_rung(&self, address: &str) -> Error {
        let repo = self.repo.slug.name();
        Error::not_found(format!("The Ladder of {repo} has no rung at `{address}`.")).hint(format!(
            "Give a committed path from the top of the repo, or look for it: `zz ladder search {repo} <words>`."
        ))
    }

    /// The rung at `address`, with its parts or with what is directly in it.
    pub fn read(&self, address: &str, revision: Option<&str>) -> Result<Rung> {
        let without_children = |rung: Rung| Rung { children: Vec::new(), ..rung };
        if let Some((kind, path)) = RungKind::GROUPS.into_iter().find(|(_, path)| *path == tidy(address)) {
            let children: Vec<_> = self.of_kind(kind, u64::MAX)?.into_iter().map(without_children).collect();
            let summary = format!("{} in all, the newest first.", children.len());
            return Ok(Rung { children, ..Rung::new(path, RungKind::Directory, summary) });
        }
        let found = self.find(address, &self.commit_named(revision)?)?;
        let Found { mut rung, object, part, folder } = found.ok_or_else(|| self.no_rung(address))?;
        if let Some(name) = part {
            let position = position_of(&rung.children, name).ok_or_else(|| no_part(&rung, name))?;
            return Ok(rung.children.swap_remove(position));
        }
        if let Some(folder) = folder {
            for (name, version) in self.git.entries(object)? {
                rung.children.push(without_children(self.rung_of(&join(&folder, &name), version)?.0));
            }
        }
        if rung.path == ROOT_RUNG {
            rung.children.extend(self.grouped(LATEST)?.into_iter().map(without_children));
        }
        Ok(rung)
    }

    /// Every rung.
    pub fn tree(&self) -> Result<Rung> {
        let mut root = self.with_all_below(b"", Version::tree(self.git.tree_of(&self.tip)?))?;
        root.children.extend(self.grouped(u64::MAX)?);
        Ok(root)
    }

    fn with_all_below(&self, path: &[u8], version: Version) -> Result<Rung> {
        let mut rung = self.rung_of(path, version)?.0;
        if version.is_tree() {
            for (name, version) in self.git.entries(version.id)? {
                rung.children.push(self.with_all_below(&join(path, &name), version)?);
            }
        }
        Ok(rung)
    }

    fn of_kind(&self, kind: RungKind, limit: u64) -> Result<Vec<Rung>> {
        let docs = self.index.begin(Access::Read)?.of_kind(kind, limit)?;
        docs.iter().filter_map(|doc| self.indexed(doc).transpose()).collect()
    }

    fn grouped(&self, limit: u64) -> Result<Vec<Rung>> {
        let groups = RungKind::GROUPS.iter().map(|(kind, _)| self.of_kind(*kind, limit));
        Ok(groups.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}

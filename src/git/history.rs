//! Commits and tags, read in bulk.

use std::hash::Hasher;

use gix::ObjectId;
use gix::revision::walk::Sorting;

use super::{Git, Person, commit_id, object_id};
use crate::error::{Context, Error, Result};
use crate::protocol::{CommitId, Timestamp};

pub struct CommitInfo {
    pub id: CommitId,
    pub tree: ObjectId,
    pub parents: Vec<CommitId>,
    pub author: Person,
    pub at: Timestamp,
    pub message: String,
}

pub struct Tag {
    pub name: String,
    /// The tag's own object, or for a lightweight one its commit.
    pub object: ObjectId,
    pub commit: CommitInfo,
    pub message: Option<String>,
}

fn info(commit: &gix::Commit<'_>) -> Result<CommitInfo> {
    let id = commit_id(commit.id);
    let decoded = commit.decode().context(format_args!("read commit {}", id.short()))?;
    // Old histories have commits with no proper author.
    let author = decoded.author().unwrap_or_default().trim();
    Ok(CommitInfo {
        id,
        tree: decoded.tree(),
        parents: decoded.parents().map(commit_id).collect(),
        author: Person { name: author.name.to_string(), email: author.email.to_string() },
        at: Timestamp::from_second(author.seconds()).unwrap_or_default(),
        message: decoded.message.to_string(),
    })
}

impl Git {
    pub fn commit_info(&self, id: &CommitId) -> Result<CommitInfo> {
        let object = Some(object_id(id)?).filter(|object| object.kind() == self.repo.object_hash());
        let found = object
            .map(|it| self.repo.try_find_object(it))
            .transpose()
            .context(format_args!("read commit {}", id.short()))?;
        let absent =
            || Error::not_found(format!("The repo has no commit {}.", id.short())).hint("Push or fetch it first.");
        info(&found.flatten().and_then(|object| object.try_into_commit().ok()).ok_or_else(absent)?)
    }

    pub fn has_commit(&self, id: &CommitId) -> bool {
        self.commit_info(id).is_ok()
    }

    /// The commit that `revision` names, as git spells them.
    pub fn resolve(&self, revision: &str) -> Option<CommitId> {
        Some(commit_id(self.repo.rev_parse_single(revision).ok()?.object().ok()?.peel_to_commit().ok()?.id))
    }

    /// The commits that `tip` has and `since` has not, newest first.
    pub fn log(
        &self,
        since: Option<&CommitId>,
        tip: &CommitId,
    ) -> Result<impl Iterator<Item = Result<CommitInfo>> + use<'_>> {
        let doing = "read the branch's history";
        let walk = self.repo.rev_walk([object_id(tip)?]).sorting(Sorting::ByCommitTime(Default::default()));
        let walk = walk.with_hidden(since.map(object_id).transpose()?).all().context(doing)?;
        Ok(walk.map(move |step| info(&step.context(doing)?.object().context(doing)?)))
    }

    /// Gives each person the name and address that the repo's `.mailmap` has for them.
    pub fn mailmap(&self) -> impl Fn(&Person) -> Person + use<> {
        let map = self.repo.open_mailmap();
        move |person| {
            let (name, email) = (person.name.as_str().into(), person.email.as_str().into());
            let known = map.resolve(gix::actor::SignatureRef { name, email, time: "0 +0000" });
            Person { name: known.name.to_string(), email: known.email.to_string() }
        }
    }

    fn tag_refs(&self) -> Result<Vec<(String, ObjectId)>> {
        let refs = self.repo.references().context("list the tags")?;
        let tags = refs.tags().context("list the tags")?.flatten();
        Ok(tags.filter_map(|tag| Some((tag.name().shorten().to_string(), tag.try_id()?.detach()))).collect())
    }

    /// Changes when any tag does, and reads no object.
    pub fn tags_fingerprint(&self) -> Result<u64> {
        let mut hasher = fnv::FnvHasher::default();
        for (name, object) in self.tag_refs()? {
            hasher.write(name.as_bytes());
            hasher.write(object.as_bytes());
        }
        Ok(hasher.finish())
    }

    /// The tags that lead to a commit.
    pub fn tags(&self) -> Result<Vec<Tag>> {
        let read = |(name, object): (String, ObjectId)| {
            let found = self.repo.find_object(object).ok()?;
            let message = found.try_to_tag_ref().ok().map(|tag| tag.message.to_string());
            Some(Tag { name, object, message, commit: info(&found.peel_to_commit().ok()?).ok()? })
        };
        Ok(self.tag_refs()?.into_iter().filter_map(read).collect())
    }
}

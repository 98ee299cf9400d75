//! Objects, refs, diffs and merges. gix does these in memory. The `git` program does whatever touches a working
//! tree, so that the user's filters, hooks and credentials apply.

mod branch;
mod diff;
mod history;
mod merge;
mod notes;
mod pack;
mod program;
mod remote;
mod seed;
mod shadow;
mod staged;
mod tree;
mod user_checkout;
mod working;

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use gix::ObjectId;
use gix::refs::transaction::PreviousValue;

pub use branch::{Advance, Advanced};
pub use diff::{Change, Extent};
pub use history::{CommitInfo, Tag};
pub use merge::{Merged, has_conflict_markers};
pub use notes::NotesUpdate;
pub use program::{GitCommand, REPO_VARIABLES};
pub use remote::Remote;
pub use staged::Staged;
pub use tree::{EntryKind, Version};
pub use user_checkout::Obstacle;
pub use working::Working;

use crate::error::{Context, Error, Result};
use crate::protocol::{AgentId, CommitId};

/// An open repository. It belongs to one thread, and a clone for another is cheap.
#[derive(Clone)]
pub struct Git {
    repo: gix::Repository,
}

/// A commit's author or committer.
#[derive(Debug, Clone, PartialEq)]
pub struct Person {
    pub name: String,
    pub email: String,
}

pub fn object_id(commit: &CommitId) -> Result<ObjectId> {
    ObjectId::from_hex(commit.as_bytes())
        .map_err(|_| Error::invalid(format!("`{commit}` is not a commit's full hash.")))
}

fn commit_id(id: impl Into<ObjectId>) -> CommitId {
    id.into().to_string().into()
}

/// The git folder of the repository that `dir` is in, found without the cost of opening it.
pub fn git_dir_of(dir: &Path) -> Option<PathBuf> {
    gix::discover::upwards(dir).ok().map(|found| found.into_repository_and_work_tree_directories().0)
}

/// The `user.email` of the clone that `dir` is in, or else the user's. Opening the repo would add a millisecond to
/// every command.
pub fn configured_email(dir: &Path) -> Option<String> {
    use gix::config::file::{Metadata, includes, init};
    let git_dir = git_dir_of(dir);
    // `File::from_git_dir` would start git, to ask where that is installed.
    let of_the_clone = git_dir.as_ref().and_then(|git_dir| {
        let common = gix::discover::path::from_plain_file(&git_dir.join("commondir")).and_then(Result::ok);
        let file =
            Metadata::from(gix::config::Source::Local).at(git_dir.join(common.unwrap_or_default()).join("config"));
        let home = gix::path::env::home_dir();
        let includes = includes::Options::follow_without_conditional(home.as_deref());
        gix::config::File::from_paths_metadata([file], init::Options { includes, ..Default::default() }).ok()?
    });
    let email = |config: gix::config::File| Some(config.string("user.email")?.to_string());
    let usual = || email(gix::config(git_dir.as_deref(), &Default::default()).ok()?);
    of_the_clone.and_then(email).or_else(usual).filter(|email| !email.trim().is_empty())
}

/// The settings at `keys` that the user has for every repository, as a config file.
pub fn global_settings(keys: &[&str]) -> String {
    let (all, mut file) = (gix::config(None, &gix::open::Options::default()).ok(), gix::config::File::default());
    for (key, value) in keys.iter().filter_map(|key| Some((*key, all.as_ref()?.string(*key)?))) {
        let _ = file.set_raw_value(key, value.as_bstr());
    }
    file.to_string()
}

impl Git {
    pub fn open(git_dir: &Path) -> Result<Self> {
        // What the queue records as saved has to survive a power cut, whatever the repo's own setting.
        let options = gix::open::Options::default().config_overrides(["core.fsync=committed,reference"]);
        let opened = gix::open_opts(git_dir, options).context(format_args!("open the repo at {}", git_dir.display()));
        let mut repo = opened.map_err(|error| error.hint("If it has moved, run `zz repo add` in its new place."))?;
        crate::config::check_format_in(repo.common_dir())?;
        repo.object_cache_size(2 << 20);
        Ok(Self { repo })
    }

    /// A handle for a thread that reads many files once each, which caches would only hold on to.
    pub fn for_one_pass(&self) -> Self {
        let mut repo = self.repo.clone();
        repo.object_cache_size(256 << 10);
        repo.objects.set_pack_cache(|| Box::new(gix::odb::pack::cache::lru::StaticLinkedList::<64>::new(1 << 20)));
        Self { repo }
    }

    /// The repository that `dir` is in.
    pub fn discover(dir: &Path) -> Result<Self> {
        let Ok(found) = gix::discover::upwards(dir) else {
            return Err(Error::not_found(format!("{} is not in a git repository.", dir.display()))
                .hint("Go to a clone of your project, or make one with `git init` and a first commit."));
        };
        let (git_dir, work_tree) = found.into_repository_and_work_tree_directories();
        let place = work_tree.unwrap_or(git_dir);
        Self::open(&place.canonicalize().context(format_args!("find {}", place.display()))?)
    }

    /// A new bare repository, with no commit.
    pub fn init(path: &Path, branch: &str, is_sha256: bool) -> Result<Self> {
        let parent = path.parent().unwrap_or(path);
        GitCommand::new(parent, ["init", "--quiet", "--bare"])
            .arg(format!("--initial-branch={branch}"))
            .arg(if is_sha256 { "--object-format=sha256" } else { "--object-format=sha1" })
            .arg(path)
            .env("GIT_DEFAULT_REF_FORMAT", "files")
            .run()?;
        GitCommand::new(path, ["--git-dir=.", "config", "core.fsync", "committed"]).run()?;
        Self::open(path)
    }

    pub fn is_sha256(&self) -> bool {
        self.repo.object_hash() == gix::hash::Kind::Sha256
    }

    pub fn set_head(&self, branch: &str) -> Result<()> {
        let args = ["--git-dir=.", "symbolic-ref", "HEAD", &format!("refs/heads/{branch}")];
        GitCommand::new(self.repo.common_dir(), args).run().map(drop)
    }

    /// A new bare repository whose `branch` has one commit, holding `files`.
    pub fn create(path: &Path, branch: &str, files: &[(&str, &str)], owner: &AgentId) -> Result<Self> {
        let git = Self::init(path, branch, false)?;
        let mut tree = git.repo.empty_tree().edit().context("start a tree")?;
        for (name, content) in files {
            let blob = git.repo.write_blob(content).context("write a file")?;
            tree.upsert(*name, gix::objs::tree::EntryKind::Blob, blob).context("add a file to a tree")?;
        }
        let tree = tree.write().context("write a tree")?.detach();
        let commit = git.commit(tree, None, &git.person_for(owner), "Start the repo\n")?;
        git.set_ref(&format!("refs/heads/{branch}"), &commit)?;
        Ok(git)
    }

    /// The folder of objects and refs, which all of a clone's worktrees share.
    pub fn common_dir(&self) -> PathBuf {
        self.repo.common_dir().canonicalize().unwrap_or_else(|_| self.repo.common_dir().to_owned())
    }

    /// The folder of this worktree's index and `HEAD`.
    pub fn own_dir(&self) -> PathBuf {
        self.repo.git_dir().canonicalize().unwrap_or_else(|_| self.repo.git_dir().to_owned())
    }

    pub fn work_tree(&self) -> Option<&Path> {
        self.repo.workdir()
    }

    pub fn setting(&self, key: &str) -> Option<String> {
        self.repo.config_snapshot().string(key).map(|value| value.to_string())
    }

    pub fn current_branch(&self) -> Option<String> {
        Some(self.repo.head_name().ok()??.as_bstr().strip_prefix(b"refs/heads/")?.to_str().ok()?.to_owned())
    }

    pub fn head(&self) -> Option<CommitId> {
        self.repo.head_id().ok().map(commit_id)
    }

    pub fn find_ref(&self, name: &str) -> Option<CommitId> {
        self.repo.try_find_reference(name).ok()??.peel_to_id().ok().map(commit_id)
    }

    pub fn tip(&self, branch: &str) -> Result<CommitId> {
        self.find_ref(&format!("refs/heads/{branch}")).ok_or_else(|| {
            Error::not_found(format!("The repo at {} has no branch `{branch}`.", self.common_dir().display()))
                .hint("Name one that has a commit: `zz repo set --branch <name>`.")
        })
    }

    /// Points one of zz's own refs at `commit`.
    pub fn set_ref(&self, name: &str, commit: &CommitId) -> Result<()> {
        crate::config::mark_format_in(self.repo.common_dir());
        let target = object_id(commit)?;
        let committer = signature(&Person { name: "zz".into(), email: String::new() });
        let write = || {
            let name = gix::refs::FullName::try_from(name).context("name a ref")?;
            let edit = gix::refs::transaction::RefEdit::update(name, target, PreviousValue::Any, "zz");
            self.repo.edit_references_as([edit], Some(committer.to_ref(&mut Default::default()))).context("write a ref")
        };
        write().map(drop).or_else(|_| {
            self.remove_stale_lock(name);
            write().map(drop)
        })
    }

    /// zz writes each of its refs under a lock of its own, so git's lock file on one was left by a killed process.
    fn remove_stale_lock(&self, name: &str) {
        let _ = std::fs::remove_file(self.repo.common_dir().join(format!("{name}.lock")));
    }

    pub fn delete_refs<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let orders: Vec<_> = names.into_iter().map(|name| format!("delete {name}\0")).collect();
        let command = || GitCommand::new(self.repo.common_dir(), ["--git-dir=.", "update-ref", "-z", "--stdin"]);
        if orders.is_empty() { Ok(()) } else { command().paths(orders).run().map(drop) }
    }

    pub fn ref_names(&self, prefix: &str) -> Result<Vec<String>> {
        let all = self.repo.references().context("list refs")?;
        Ok(all.prefixed(prefix).context("list refs")?.flatten().map(|it| it.name().as_bstr().to_string()).collect())
    }

    /// The name and address that `agent`'s commits carry.
    pub fn person_for(&self, agent: &AgentId) -> Person {
        let is_the_user = self.setting("user.email").is_none_or(|email| email.trim() == agent.person());
        let user_name = self.setting("user.name").filter(|name| is_the_user && !name.trim().is_empty());
        let name = agent.managed_name().map(str::to_owned).or(user_name).unwrap_or_else(|| agent.short().to_owned());
        Person { name: name.replace(['<', '>', '\n'], ""), email: agent.person().to_owned() }
    }

    pub fn commit<'a>(
        &self,
        tree: ObjectId,
        parents: impl IntoIterator<Item = &'a CommitId>,
        author: &Person,
        message: &str,
    ) -> Result<CommitId> {
        let committer = self.repo.committer().and_then(|user| user.ok()?.to_owned().ok());
        let commit = gix::objs::Commit {
            tree,
            parents: parents.into_iter().map(object_id).collect::<Result<_>>()?,
            author: signature(author),
            committer: committer.unwrap_or_else(|| signature(author)),
            encoding: None,
            message: message.into(),
            extra_headers: Vec::new(),
        };
        self.repo.write_object(commit).map(commit_id).context("write a commit")
    }

    /// For a hub, whose operator has no part in what lands.
    pub fn committing_as_zz(mut self) -> Result<Self> {
        let mut settings = self.repo.config_snapshot_mut();
        for (key, value) in [("committer.name", "zz"), ("committer.email", "zz@hub.invalid")] {
            settings.set_raw_value(key, value).context("name the committer")?;
        }
        settings.commit().map(drop).context("name the committer")?;
        Ok(self)
    }

    pub fn signs(&self) -> bool {
        self.repo.config_snapshot().boolean("commit.gpgSign") == Some(true)
    }

    /// Signed, if the user signs theirs. Git does that, with whatever key and program they have set.
    pub fn commit_as_the_user_would(
        &self,
        tree: ObjectId,
        parent: &CommitId,
        author: &Person,
        message: &str,
    ) -> Result<CommitId> {
        if !self.signs() {
            return self.commit(tree, Some(parent), author, message);
        }
        let command =
            GitCommand::new(self.repo.git_dir(), ["--git-dir=.", "commit-tree", "-S", "-p", parent, &tree.to_string()]);
        let command = command.env("GIT_AUTHOR_NAME", &author.name).env("GIT_AUTHOR_EMAIL", &author.email);
        Ok(command.input(message).without_terminal().object_id()?.to_string().into())
    }

    /// A shard's commit has one parent, which is its change's base.
    pub fn parent_of(&self, commit: &CommitId) -> Result<CommitId> {
        let parent = self.commit_info(commit)?.parents.into_iter().next();
        parent.ok_or_else(|| Error::invalid(format!("Commit {} has no parent to compare it with.", commit.short())))
    }

    pub fn tree_of(&self, commit: &CommitId) -> Result<ObjectId> {
        Ok(self.commit_info(commit)?.tree)
    }

    /// Copies from `source` whatever of `tree` this repository lacks.
    pub fn import_tree(&self, source: &Self, tree: ObjectId) -> Result<()> {
        use gix::objs::Write;
        let doing = "copy the change into the repo";
        let mut pending = vec![tree];
        let mut missing = Vec::new();
        while let Some(id) = pending.pop() {
            if self.repo.has_object(id).context(doing)? {
                continue;
            }
            missing.push(id);
            if source.repo.find_header(id).context(doing)?.kind() == gix::objs::Kind::Tree {
                let tree = source.repo.find_tree(id).context(doing)?;
                let entries = tree.decode().context(doing)?.entries;
                pending
                    .extend(entries.iter().filter(|entry| !entry.mode.is_commit()).map(|entry| entry.oid.to_owned()));
            }
        }
        // Children first, so that a tree in the repo is always whole, whenever a crash comes.
        for id in missing.into_iter().rev() {
            let object = source.repo.find_object(id).context(doing)?;
            self.repo.write_buf(object.kind, &object.data).context(doing)?;
        }
        Ok(())
    }
}

fn signature(person: &Person) -> gix::actor::Signature {
    gix::actor::Signature {
        name: person.name.as_str().into(),
        email: person.email.as_str().into(),
        time: gix::date::Time::now_local_or_utc(),
    }
}

//! The user's own working tree, when the branch that changes land on is checked out there.
//! Only the files that a landing changes are written, and only when nothing of the user's is in them.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fmt::Write;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use gix::ObjectId;
use gix::objs::tree::EntryKind;

use super::{Change, Git, GitCommand, Version};
use crate::config;
use crate::error::{Context, Result};
use crate::protocol::CommitId;

/// In the git folder for as long as the files may be ahead of the branch.
const LANDING: &str = "zz-landing";
/// Files in a git folder that mark an operation as under way.
const OPERATIONS: [(&str, &str); 5] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
];

/// Why a landing has to wait.
#[derive(Debug)]
pub enum Obstacle {
    Dirty(Vec<String>),
    Operation(&'static str),
    /// Git declined, in these words.
    Refused(String),
    /// What git said when it could not sign the commit.
    Unsigned(String),
}

enum Plan {
    /// The paths to stage first, because the working file is one of the two versions.
    Clear(Vec<BString>),
    Obstructed(Obstacle),
}

fn as_path(path: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(path))
}

impl Git {
    /// The worktree that has `branch` checked out, or is rebasing it.
    pub(super) fn checkout_of(&self, branch: &str) -> Result<Option<Self>> {
        let has_branch = |git: &Self| {
            let rebasing = |folder| fs::read_to_string(git.repo.git_dir().join(folder).join("head-name")).ok();
            let rebased = rebasing("rebase-merge").or_else(|| rebasing("rebase-apply"));
            git.current_branch().as_deref() == Some(branch)
                || rebased.is_some_and(|name| name.trim().strip_prefix("refs/heads/") == Some(branch))
        };
        let worktrees = self.repo.worktrees_including_main().context("list the repo's worktrees")?;
        let present =
            worktrees.flatten().map(|repo| Self { repo }).filter(|git| git.work_tree().is_some_and(Path::is_dir));
        Ok(present.into_iter().find(has_branch))
    }

    /// What would stop `branch` moving from `from` to `to` now. Changes nothing.
    pub fn obstacle(&self, branch: &str, from: &CommitId, to: &CommitId) -> Result<Option<Obstacle>> {
        match self.checkout_of(branch)?.map(|checkout| checkout.plan(from, to)).transpose()? {
            Some(Plan::Obstructed(obstacle)) => Ok(Some(obstacle)),
            _ => Ok(None),
        }
    }

    /// Changes whenever an obstacle at `paths` might have gone. Costs a few `stat` calls.
    pub fn checkout_fingerprint(&self, branch: &str, paths: &[String]) -> Result<String> {
        let mut watched = vec![self.repo.common_dir().join(format!("refs/heads/{branch}.lock"))];
        watched.push(self.repo.common_dir().join("packed-refs.lock"));
        if let Some(checkout) = self.checkout_of(branch)? {
            let markers = OPERATIONS.iter().map(|(marker, _)| *marker).chain(["index", "index.lock", "HEAD.lock"]);
            watched.extend(markers.map(|name| checkout.repo.git_dir().join(name)));
            watched.extend(paths.iter().map(|path| checkout.root().join(path)));
        }
        let mut fingerprint = String::new();
        for file in watched.iter().filter_map(|path| path.symlink_metadata().ok()) {
            let _ = write!(fingerprint, "{}.{}.{}.{} ", file.ino(), file.size(), file.ctime(), file.ctime_nsec());
        }
        Ok(fingerprint)
    }

    pub(super) fn fast_forward_files(&self, branch: &str, from: &CommitId, to: &CommitId) -> Result<Option<Obstacle>> {
        let to_stage = match self.plan(from, to)? {
            Plan::Obstructed(obstacle) => return Ok(Some(obstacle)),
            Plan::Clear(_) if self.current_branch().as_deref() != Some(branch) => {
                return Ok(Some(Obstacle::Operation("switch of branch")));
            }
            Plan::Clear(paths) => paths,
        };
        let sizes = self
            .changes(self.tree_of(from)?, self.tree_of(to)?)?
            .into_iter()
            .filter_map(|it| self.size_of(it.new?.id).ok()?);
        config::check_room(self.root(), sizes.sum())?;
        config::write_file(&self.repo.git_dir().join(LANDING), format!("{from} {to}").as_bytes())?;
        // `read-tree` checks every file again before it writes any, which covers an edit made since the plan.
        let read_tree = GitCommand::new(self.root(), ["read-tree", "-m", "-u", "--no-recurse-submodules", from, to]);
        let updated = self.update_index(&to_stage, None).and_then(|()| read_tree.run());
        if updated.is_err() && config::check_room(self.root(), 0).is_ok() {
            // Git refused before it wrote anything.
            self.forget_landing();
        }
        Ok(updated.err().map(|error| Obstacle::Refused(error.message)))
    }

    pub(super) fn forget_landing(&self) {
        let _ = fs::remove_file(self.repo.git_dir().join(LANDING));
    }

    /// After a landing that a kill or a full disk broke off, takes out of the user's checkout what it had written
    /// there. The next batch may be another, and would take those files for the user's work.
    pub fn take_back_broken_landing(&self, branch: &str) -> Result<()> {
        let Some(checkout) = self.checkout_of(branch)? else { return Ok(()) };
        let record = fs::read_to_string(checkout.repo.git_dir().join(LANDING)).unwrap_or_default();
        if let Some((from, to)) = record.split_once(' ').filter(|(from, _)| checkout.head().as_deref() == Some(from)) {
            checkout.take_back(&from.into(), &to.into())?;
        }
        checkout.forget_landing();
        Ok(())
    }

    fn take_back(&self, from: &CommitId, to: &CommitId) -> Result<()> {
        let mut changes = self.changes(self.tree_of(from)?, self.tree_of(to)?)?;
        changes.retain(|it| {
            [it.old, it.new].iter().flatten().all(|it| it.kind != EntryKind::Commit)
                && self.can_hold_a_file(as_path(&it.path))
        });
        let (staged, working) =
            (self.index_entries(None)?, self.working_versions(changes.iter().map(|it| it.path.clone()).collect())?);
        changes.retain(|change| {
            let (staged, working) = (staged.get(&change.path).copied(), working.get(&change.path).copied());
            let is_start_of = |whole: Vec<u8>| {
                fs::read(self.root().join(as_path(&change.path))).is_ok_and(|part| whole.starts_with(&part))
            };
            let is_half_written =
                || working.is_none() || change.new.and_then(|new| self.blob(new.id).ok()).is_some_and(is_start_of);
            [change.old, change.new].contains(&staged)
                && working != change.old
                && (working == change.new || staged == change.old && is_half_written())
        });
        let (kept, added): (Vec<_>, Vec<_>) = changes.iter().partition(|change| change.old.is_some());
        if !changes.is_empty() {
            let unstage =
                self.with_index(None, &["reset", "--quiet", from, "--pathspec-from-file=-", "--pathspec-file-nul"]);
            unstage.paths(changes.iter().map(|it| &it.path)).run()?;
            added
                .iter()
                .try_for_each(|it| fs::remove_file(self.root().join(as_path(&it.path))))
                .context("take back a landing")?;
            self.with_index(None, &["checkout-index", "--force", "--index", "-z", "--stdin"])
                .paths(kept.iter().map(|it| &it.path))
                .run()?;
        }
        Ok(())
    }

    /// The merge, rebase or the like that is under way.
    pub fn operation(&self) -> Option<&'static str> {
        OPERATIONS.iter().find(|(marker, _)| self.repo.git_dir().join(marker).exists()).map(|(_, name)| *name)
    }

    fn root(&self) -> &Path {
        self.work_tree().unwrap_or(self.repo.git_dir())
    }

    fn plan(&self, from: &CommitId, to: &CommitId) -> Result<Plan> {
        if let Some(name) = self.operation() {
            return Ok(Plan::Obstructed(Obstacle::Operation(name)));
        }
        let changes = self.changes(self.tree_of(from)?, self.tree_of(to)?)?;
        let changed: HashSet<&Path> = changes.iter().map(|change| as_path(&change.path)).collect();
        let is_submodule =
            |change: &Change| [change.old, change.new].iter().flatten().any(|it| it.kind == EntryKind::Commit);
        let (files, others): (Vec<_>, Vec<_>) =
            changes.iter().partition(|change| !is_submodule(change) && self.can_hold_a_file(as_path(&change.path)));
        let staged = self.index_entries(None)?;
        let working = self.working_versions(files.iter().map(|change| change.path.clone()).collect())?;

        let (mut dirty, mut to_stage) = (Vec::new(), Vec::new());
        for change in files {
            let (staged, working) = (staged.get(&change.path).copied(), working.get(&change.path).copied());
            if staged == change.new {
                // Already what is landing, so git leaves the file alone.
            } else if staged == change.old && (working == change.old || working == change.new) {
                to_stage.push(change.path.clone());
            } else {
                dirty.push(change.path.to_string());
            }
        }
        for change in others {
            let staged = staged.get(&change.path).copied();
            if staged != change.old && staged != change.new {
                dirty.push(change.path.to_string());
            } else if staged != change.new && !is_submodule(change) {
                let in_the_way = self.files_in_the_way(as_path(&change.path));
                let theirs = in_the_way.iter().filter(|path| !changed.contains(path.as_path()));
                dirty.extend(theirs.map(|path| path.display().to_string()));
            }
        }
        dirty.dedup();
        Ok(if dirty.is_empty() { Plan::Clear(to_stage) } else { Plan::Obstructed(Obstacle::Dirty(dirty)) })
    }

    fn file_above(&self, path: &Path) -> Option<PathBuf> {
        let folders = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
        let is_file = |folder: &&Path| self.root().join(folder).symlink_metadata().is_ok_and(|it| !it.is_dir());
        folders.filter(is_file).last().map(Path::to_owned)
    }

    fn can_hold_a_file(&self, path: &Path) -> bool {
        self.file_above(path).is_none() && !self.root().join(path).symlink_metadata().is_ok_and(|it| it.is_dir())
    }

    /// A file where `path` needs a folder, or the files in a folder where it needs none. Git would delete ignored ones.
    fn files_in_the_way(&self, path: &Path) -> Vec<PathBuf> {
        if let Some(file) = self.file_above(path) {
            return vec![file];
        }
        let inside = ignore::WalkBuilder::new(self.root().join(path)).standard_filters(false).build().flatten();
        let files = inside.filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
        files.filter_map(|entry| Some(entry.path().strip_prefix(self.root()).ok()?.to_owned())).collect()
    }

    /// What `git add` would stage for `paths`, ignored or not, worked out on a copy of the index.
    fn working_versions(&self, paths: Vec<BString>) -> Result<HashMap<BString, Version>> {
        let doing = "compare the checkout with the change";
        let folder = tempfile::tempdir().context(doing)?;
        let (index, copy) = (self.repo.index_path(), folder.path().join("index"));
        if let Ok(written) = index.metadata().and_then(|index| index.modified()) {
            fs::copy(&index, &copy).context(doing)?;
            // Git compares this time with each file's to catch an edit made in the same instant.
            fs::File::open(&copy).and_then(|file| file.set_modified(written)).context(doing)?;
        }
        self.update_index(&paths, Some(&copy))?;
        self.index_entries(Some(&copy))
    }

    fn with_index(&self, scratch: Option<&Path>, args: &[&str]) -> GitCommand {
        let command = GitCommand::new(self.root(), args);
        scratch.into_iter().fold(command, |command, index| command.env("GIT_INDEX_FILE", index))
    }

    fn update_index(&self, paths: &[BString], scratch: Option<&Path>) -> Result<()> {
        let mut args = vec!["update-index", "--add", "--remove", "--replace", "--ignore-skip-worktree-entries"];
        // A comparison writes none of the user's unsaved work into the repo.
        args.extend(scratch.map(|_| "--info-only"));
        let command = self.with_index(scratch, &args).arg("-z").arg("--stdin");
        command.paths(paths).run().map(drop)
    }

    fn index_entries(&self, scratch: Option<&Path>) -> Result<HashMap<BString, Version>> {
        let listing = self.with_index(scratch, &["ls-files", "--stage", "-z"]).run()?;
        let parse = |line: &[u8]| {
            let (fields, path) = line.split_once_str("\t")?;
            let [mode, id, stage] = fields.to_str().ok()?.split(' ').collect::<Vec<_>>().try_into().ok()?;
            let kind = gix::objs::tree::EntryMode::try_from(u32::from_str_radix(mode, 8).ok()?).ok()?.kind();
            let id = ObjectId::from_hex(id.as_bytes()).ok()?;
            // An unmerged path equals no version.
            Some((path.into(), Version { kind, id: if stage == "0" { id } else { id.kind().null() } }))
        };
        Ok(listing.split_str("\0").filter_map(parse).collect())
    }

    /// How many paths have work that is not committed.
    pub fn uncommitted_files(&self) -> usize {
        let status = GitCommand::new(self.root(), ["--no-optional-locks", "status", "--porcelain"]).run();
        status.map_or(0, |listing| listing.lines().count())
    }
}

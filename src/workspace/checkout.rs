//! One checkout: filling it, running the repo's commands in it, and taking its files back as a commit.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use gix::ObjectId;
use serde::{Deserialize, Serialize};

use super::detect::is_prepare_input;
use super::pool::{Slot, UNSAVED, Unsaved};
use super::{Run, Shell};
use crate::error::{Context, Error, Result};
use crate::git::{Git, GitCommand, Person};
use crate::protocol::{Check, CommitId, Repo};

/// Never part of a change, even where the repo forgets to ignore them.
const ALWAYS_EXCLUDED: &str = "/.zz/\n/.venv/\n__pycache__/\n.pytest_cache/\n*.egg-info/\n/node_modules/\n";

/// The last run of `prepare` that succeeded in a slot.
#[derive(Default, Serialize, Deserialize)]
struct Prepared {
    command: String,
    tree: String,
    /// The untracked files and folders that it made.
    outputs: Vec<String>,
}

pub struct Checkout {
    slot: Slot,
    shell: Shell,
    git: Git,
    repo: Repo,
    user: Person,
}

impl Checkout {
    pub(super) fn new(slot: Slot, shell: Shell, git: Git, repo: Repo, user: Person) -> Self {
        Self { slot, shell, git, repo, user }
    }

    pub fn shell(&self) -> &Shell {
        &self.shell
    }

    pub fn repo(&self) -> &Repo {
        &self.repo
    }

    pub fn root(&self) -> &Path {
        self.shell.root()
    }

    fn in_slot(&self, name: &str) -> PathBuf {
        self.slot.folder.join(name)
    }

    fn git(&self, args: &[&str]) -> GitCommand {
        // Naming the git folder stops git from finding one further up if this one has been damaged.
        GitCommand::new(self.root(), args).env("GIT_DIR", self.root().join(".git")).env("GIT_WORK_TREE", self.root())
    }

    /// Puts `HEAD` at `base`, and the files at `tree`. Ignored files stay.
    pub fn fill(&self, base: &CommitId, tree: ObjectId) -> Result<()> {
        let fill = || {
            self.seed(base)?;
            self.restore(tree)
        };
        fill().or_else(|_| {
            // Its index or objects are damaged. Nothing unsaved is here, so start it afresh.
            let _ = fs::remove_file(self.in_slot("prepared.json"));
            fs::remove_dir_all(self.root()).context(format_args!("clear {}", self.root().display()))?;
            fill()
        })?;
        self.copy_ignored_files()
    }

    fn seed(&self, base: &CommitId) -> Result<()> {
        let mut excludes = ALWAYS_EXCLUDED.to_owned();
        if self.git.file(self.git.tree_of(base)?, "Cargo.toml")?.is_some() {
            excludes.push_str("/target/\n");
        }
        for path in self.repo.settings.copy.iter().chain(&self.prepared().outputs) {
            let literal: String =
                path.chars().flat_map(|c| "*?[\\ ".contains(c).then_some('\\').into_iter().chain([c])).collect();
            excludes.push_str(&format!("/{literal}\n"));
        }
        self.git.seed(&self.root().join(".git"), base, &self.user, &excludes)
    }

    /// Undoes whatever has been done to the files since they were `tree`.
    fn restore(&self, tree: ObjectId) -> Result<()> {
        self.git(&["read-tree", "--reset", "-u", "--no-recurse-submodules", &tree.to_string()]).run()?;
        self.git(&["clean", "-ffdq"]).run().map(drop)
    }

    fn copy_ignored_files(&self) -> Result<()> {
        let Some(clone) = &self.repo.path else { return Ok(()) };
        for path in &self.repo.settings.copy {
            let target = self.root().join(path);
            // It may have become a link, through which the copy would write elsewhere.
            let _ = fs::remove_file(&target);
            let copied = fs::create_dir_all(target.parent().unwrap_or(self.root()))
                .and_then(|()| fs::copy(clone.join(path), &target));
            let copied = copied.context(format_args!("copy {path} from {}", clone.display()));
            copied.map_err(|error| error.hint("Create that file, or change the list with `zz repo set --copy`."))?;
        }
        Ok(())
    }

    fn prepared(&self) -> Prepared {
        fs::read(self.in_slot("prepared.json"))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default()
    }

    /// The repo's `prepare` command, if it has not run here with the manifests of `tree`.
    pub fn prepare_needed(&self, tree: ObjectId) -> Option<&str> {
        let command = self.repo.settings.prepare.as_deref()?;
        let last = self.prepared();
        let changes = ObjectId::from_hex(last.tree.as_bytes()).ok().and_then(|last| self.git.changes(last, tree).ok());
        let is_current = last.command == command
            && changes
                .is_some_and(|changes| !changes.iter().any(|change| is_prepare_input(&change.path.to_str_lossy())));
        (!is_current).then_some(command)
    }

    /// Runs `command` on the files of `tree`. What it creates is kept, and never becomes part of a change.
    /// Returns the result, and `tree` with its edits to tracked files, such as a lock file.
    pub async fn prepare(&self, command: &str, base: &CommitId, tree: ObjectId) -> Result<(Check, ObjectId)> {
        let mut outputs = self.prepared().outputs;
        let _ = fs::remove_file(self.in_slot("prepared.json"));
        let check = self.run(command).await?;
        if !check.passed {
            self.restore(tree)?;
            return Ok((check, tree));
        }
        let untracked = self.git(&["ls-files", "--others", "--directory", "--exclude-standard", "-z"]).run()?;
        outputs.extend(
            untracked.split_str("\0").filter(|path| !path.is_empty()).map(|path| path.to_str_lossy().into_owned()),
        );
        let prepared = Prepared { command: command.to_owned(), tree: tree.to_string(), outputs };
        self.write_record("prepared.json", &prepared)?;
        self.seed(base)?;
        Ok((check, self.snapshot()?))
    }

    /// Runs `command` on the files of `tree`, then removes what it left that git would see.
    pub async fn verify(&self, command: &str, tree: ObjectId) -> Result<Check> {
        let check = self.run(command).await;
        self.restore(tree)?;
        check
    }

    async fn run(&self, command: &str) -> Result<Check> {
        let finished = self.shell.run(Run::new(command, self.repo.settings.timeout())).await?;
        Ok(finished.into_check(command))
    }

    /// The files as they are now, as `git add -A` would store them. The tree is copied into the repo.
    pub fn snapshot(&self) -> Result<ObjectId> {
        // Only this process works here, so a lock was left by a command that has been killed.
        let _ = fs::remove_file(self.root().join(".git/index.lock"));
        self.git(&["add", "--all"]).run()?;
        let tree = self.git(&["write-tree"]).object_id()?;
        self.git.import_tree(&Git::open(&self.root().join(".git"))?, tree)?;
        Ok(tree)
    }

    /// Commits what is staged on `base` through the repo's hooks, which may refuse it or change its files and message.
    pub async fn commit(&self, base: &CommitId, message: &str) -> Result<Result<CommitId, Check>> {
        // Whatever the agent did with git, there is one commit, on the base.
        self.seed(base)?;
        let no_hooks = if self.repo.settings.hooks { "" } else { " -c core.hooksPath=/dev/null" };
        let command = format!("git{no_hooks} commit --quiet --allow-empty --cleanup=whitespace --file=-");
        let run = Run { input: Some(message), ..Run::new(&command, self.repo.settings.timeout()) };
        let check = self.shell.run(run).await?.into_check("git commit");
        if !check.passed {
            return Ok(Err(check));
        }
        let own = Git::open(&self.root().join(".git"))?;
        let made =
            own.commit_info(&own.head().ok_or_else(|| Error::failed("A commit hook removed the checkout's HEAD."))?)?;
        self.git.import_tree(&own, made.tree)?;
        Ok(Ok(self.git.commit(made.tree, Some(base), &self.user, &made.message)?))
    }

    /// The files as they are now, as a commit on `base` that no hook has seen. Nothing, if they are `base`'s.
    pub fn draft(&self, base: &CommitId) -> Result<Option<CommitId>> {
        self.seed(base)?;
        let tree = self.snapshot()?;
        let differs = tree != self.git.tree_of(base)?;
        differs.then(|| self.git.commit(tree, Some(base), &self.user, "Work in progress\n")).transpose()
    }

    /// From now on, if this process dies, the files here are saved under `rescue_ref` before the slot is used again.
    pub fn mark_unsaved(&self, rescue_ref: String, base: &CommitId) -> Result<()> {
        self.write_record(UNSAVED, &Unsaved { rescue_ref, base: base.clone() })
    }

    pub fn mark_saved(&self) {
        let _ = fs::remove_file(self.in_slot(UNSAVED));
    }

    pub(super) fn rescue(&self) -> Result<()> {
        let Ok(record) = fs::read(self.in_slot(UNSAVED)) else { return Ok(()) };
        let unsaved: Unsaved = serde_json::from_slice(&record).context("read a checkout's record")?;
        if self.root().exists()
            && let Some(commit) = self.draft(&unsaved.base)?
        {
            self.git.set_ref(&unsaved.rescue_ref, &commit)?;
        }
        self.mark_saved();
        Ok(())
    }

    fn write_record(&self, name: &str, record: &impl Serialize) -> Result<()> {
        let write = || -> std::io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.slot.folder)?;
            file.write_all(&serde_json::to_vec(record)?)?;
            file.persist(self.in_slot(name))?;
            Ok(())
        };
        write().context(format_args!("write in {}", self.slot.folder.display()))
    }
}

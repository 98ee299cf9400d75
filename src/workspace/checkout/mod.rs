//! One checkout: filling it, running the repo's commands in it, and taking its files back as a commit.

mod nested;
mod rescue;

use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use gix::ObjectId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::detect::is_prepare_input;
use super::pool::{Purpose, Slot};
use super::snapshots::replace;
use super::{Access, Finished, Run, Shell, fetch};
use crate::config;
use crate::error::{Context, Error, Result};
use crate::git::{Change, EntryKind, Git, GitCommand, Person, Working};
use crate::protocol::{Check, CommitId, Repo};
use rescue::UNDER_CHECK;
pub use rescue::unsaved_diff;

/// Never part of a change, even where the repo forgets to ignore them.
const ALWAYS_EXCLUDED: &str = "/.zz/\n/.venv/\n__pycache__/\n.pytest_cache/\n*.egg-info/\n/node_modules/\n";

const PREPARED: &str = "prepared.json";

/// The last run of `prepare` that succeeded in a slot.
#[derive(Default, Serialize, Deserialize)]
struct Prepared {
    command: String,
    tree: String,
    /// The untracked files and folders that it made.
    outputs: Vec<String>,
}

fn git_in(root: &Path, args: &[&str]) -> GitCommand {
    // Naming the git folder stops git from finding one further up if this one has been damaged.
    let git_dir = root.join(".git");
    GitCommand::new(root, args).env("GIT_DIR", &git_dir).env("GIT_COMMON_DIR", &git_dir).env("GIT_WORK_TREE", root)
}

/// The tree that `git add -A` makes in `index`. That command itself would run git in each submodule, outside the
/// sandbox and with settings that a model may have written.
fn add_all(root: &Path, index: &Path) -> Result<ObjectId> {
    let git = |args: &[&str]| git_in(root, args).env("GIT_INDEX_FILE", index);
    let submodules = Git::open(&root.join(".git"))?.submodules_in(index)?;
    let others = submodules.iter().map(|path| [b":(exclude,literal)", path.as_bytes()].concat());
    let add = git(&["add", "--all", "--pathspec-from-file=-", "--pathspec-file-nul"]).env("GIT_LITERAL_PATHSPECS", "0");
    add.paths(others).run()?;
    if !submodules.is_empty() {
        git(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]).paths(submodules).run()?;
    }
    git(&["write-tree"]).object_id()
}

fn read_record<T: DeserializeOwned>(slot: &Path, name: &str) -> Result<Option<T>> {
    let record = fs::read(slot.join(name)).ok();
    record.map(|bytes| serde_json::from_slice(&bytes).context("read a checkout's record")).transpose()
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
        git_in(self.root(), args)
    }

    /// Puts `HEAD` at `base`, and the files at `tree`. Ignored files stay, except in a checkout for verify.
    pub fn fill(&self, base: &CommitId, tree: ObjectId) -> Result<()> {
        let fill = || {
            self.seed(base)?;
            self.restore(tree)
        };
        fill().or_else(|_| {
            // Its index or objects are damaged. Nothing unsaved is here, so start it afresh.
            self.remove_record(PREPARED);
            fs::remove_dir_all(self.root()).context(format_args!("clear {}", self.root().display()))?;
            fill()
        })?;
        self.copy_ignored_files()
    }

    /// Gives the files and the index exactly what a clone has in `state`.
    pub fn take_on(&self, state: &Working) -> Result<()> {
        let own = self.own_git()?;
        replace(&own, &own.capture(&[])?, state).map(drop)
    }

    pub fn own_git(&self) -> Result<Git> {
        Git::open(&self.root().join(".git"))
    }

    /// Patterns for what a checkout keeps from one use to the next, and never commits.
    fn kept(&self, tree: ObjectId) -> Result<Vec<String>> {
        let literal = |path: &String| {
            let escaped = path.chars().flat_map(|c| "*?[\\ ".contains(c).then_some('\\').into_iter().chain([c]));
            format!("/{}", escaped.collect::<String>())
        };
        // Cargo never uses what an earlier version left there.
        let target = self.git.entry(tree, b"Cargo.toml")?.map(|_| "/target/".to_owned());
        Ok(self.repo.settings.copy.iter().chain(&self.prepared().outputs).map(literal).chain(target).collect())
    }

    fn seed(&self, base: &CommitId) -> Result<()> {
        let excludes = format!("{ALWAYS_EXCLUDED}{}\n", self.kept(self.git.tree_of(base)?)?.join("\n"));
        self.git.seed(&self.root().join(".git"), base, &self.user, &excludes)
    }

    /// Undoes whatever has been done to the files since they were `tree`.
    fn restore(&self, tree: ObjectId) -> Result<()> {
        self.git(&["read-tree", "--reset", "-u", "--no-recurse-submodules", &tree.to_string()]).run()?;
        let mut clean = self.git(&["clean", "-ffdq"]);
        if self.slot.purpose == Purpose::Verify {
            // What an earlier verify built could stand in for a source that the change breaks.
            clean = self.kept(tree)?.iter().fold(clean.arg("-x"), |clean, kept| clean.arg("--exclude").arg(kept));
        }
        clean.run()?;
        self.restore_submodules().map(|()| self.remove_record(UNDER_CHECK))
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
        read_record(&self.slot.folder, PREPARED).ok().flatten().unwrap_or_default()
    }

    /// `prepare` is to run again. What it made stays out of changes meanwhile.
    fn forget_prepared(&self) -> Result<()> {
        self.write_record(PREPARED, &Prepared { outputs: self.prepared().outputs, ..Prepared::default() })
    }

    /// The repo's `prepare` command, if it has not run here with the manifests of `tree`.
    pub fn prepare_needed(&self, tree: ObjectId) -> Option<&str> {
        let command = self.repo.settings.prepare.as_deref()?;
        let last = self.prepared();
        let changes = ObjectId::from_hex(last.tree.as_bytes()).ok().and_then(|last| self.git.changes(last, tree).ok());
        let matters = |change: &Change| {
            is_prepare_input(&change.path.to_str_lossy()) || change.new.is_some_and(|new| new.kind == EntryKind::Commit)
        };
        let is_current = last.command == command && changes.is_some_and(|changes| !changes.iter().any(matters));
        (!is_current).then_some(command)
    }

    /// Runs `command` on the files of `tree`. What it creates is kept, and never becomes part of a change.
    /// Returns the result, and `tree` with its edits to tracked files, such as a lock file.
    /// Unless `is_trusted`, a model has written in `tree`, and none of its code gets the network.
    pub async fn prepare(
        &self,
        command: &str,
        base: &CommitId,
        tree: ObjectId,
        is_trusted: bool,
    ) -> Result<(Check, ObjectId)> {
        let mut outputs = self.prepared().outputs;
        self.forget_prepared()?;
        let is_online = is_trusted || !self.shell.is_offline();
        let mut script = command.to_owned();
        if !is_online {
            self.run(&fetch::script(&self.git, tree)?, Access::Fetch, tree).await?;
            script.insert_str(0, &fetch::offline());
        }
        let check = self.run(&script, Access::Prepare { is_online }, tree).await?.into_check(command);
        // It could write git's settings.
        self.seed(base)?;
        if !check.passed {
            self.restore(tree)?;
            return Ok((check, tree));
        }
        let mut list = self.git(&["ls-files", "--others", "--directory", "-z"]);
        match self.slot.purpose {
            Purpose::Work => list = list.arg("--exclude-standard"),
            // There, the list has the earlier outputs too.
            Purpose::Verify => outputs.clear(),
        }
        let untracked = list.run()?;
        outputs.extend(
            untracked.split_str("\0").filter(|path| !path.is_empty()).map(|path| path.to_str_lossy().into_owned()),
        );
        let prepared = Prepared { command: command.to_owned(), tree: tree.to_string(), outputs };
        self.write_record(PREPARED, &prepared)?;
        self.seed(base)?;
        self.remove_record(UNDER_CHECK);
        Ok((check, self.snapshot()?))
    }

    /// Runs `command` on the files of `tree`, then removes what it left that git would see.
    pub async fn verify(&self, command: &str, tree: ObjectId) -> Result<Check> {
        let finished = self.run(command, Access::Check, tree).await;
        self.restore(tree)?;
        Ok(finished?.into_check(command))
    }

    async fn run(&self, command: &str, access: Access<'_>, tree: ObjectId) -> Result<Finished> {
        self.write_record(UNDER_CHECK, &tree.to_string())?;
        self.shell.run(Run { access, ..Run::new(command, self.repo.settings.timeout()) }).await
    }

    /// The files as they are now, as `git add -A` would store them. The tree is copied into the repo.
    pub fn snapshot(&self) -> Result<ObjectId> {
        // Only this process works here, so a lock was left by a command that has been killed.
        let _ = fs::remove_file(self.root().join(".git/index.lock"));
        self.flatten_stray_repos()?;
        let tree = add_all(self.root(), &self.root().join(".git/index"))?;
        self.git.import_tree(&self.own_git()?, tree)?;
        Ok(tree)
    }

    /// Commits what is staged on `base` through the repo's hooks, which may refuse it or change its files and message.
    pub async fn commit(&self, base: &CommitId, message: &str) -> Result<Result<CommitId, Check>> {
        // Whatever the agent did with git, there is one commit, on the base.
        self.seed(base)?;
        let no_hooks = if self.repo.settings.hooks { "" } else { " -c core.hooksPath=/dev/null" };
        let command = format!("git{no_hooks} commit --quiet --allow-empty --cleanup=whitespace --file=-");
        let run =
            Run { input: Some(message), access: Access::Hooks, ..Run::new(&command, self.repo.settings.timeout()) };
        let check = self.shell.run(run).await?.into_check("git commit");
        if !check.passed {
            return Ok(Err(check));
        }
        let own = self.own_git()?;
        let made =
            own.commit_info(&own.head().ok_or_else(|| Error::failed("A commit hook removed the checkout's HEAD."))?)?;
        self.git.import_tree(&own, made.tree)?;
        Ok(Ok(self.git.commit(made.tree, Some(base), &self.user, &made.message)?))
    }

    fn remove_record(&self, name: &str) {
        let _ = fs::remove_file(self.in_slot(name));
    }

    fn write_record(&self, name: &str, record: &impl Serialize) -> Result<()> {
        config::write_file(&self.in_slot(name), &serde_json::to_vec(record).context("write a checkout's record")?)
    }
}

//! Turning what a person has staged into a change, without touching their clone.

use std::fs;
use std::path::Path;

use super::{Git, GitCommand, Person, commit_id, object_id};
use crate::error::{Context, Error, Result};
use crate::protocol::CommitId;

pub struct Staged {
    pub base: CommitId,
    pub head: CommitId,
    /// Whether commits of the person's own, not yet on the branch, are part of it.
    pub includes_commits: bool,
}

impl Git {
    /// Writes into this repository one commit that holds `clone`'s index, on the last commit that both have.
    pub fn import_staged(
        &self,
        clone: &Self,
        branch: &str,
        author: &Person,
        message: &str,
        hooks: bool,
    ) -> Result<Staged> {
        let (Some(root), Some(clone_head)) = (clone.work_tree(), clone.head()) else {
            return Err(Error::invalid("This repository has no checked-out commit to build on.")
                .hint("Work in a clone made by `zz repo clone`."));
        };
        let base = self.fork_point(clone, &clone_head, branch)?;
        let staged_tree = || GitCommand::new(root, ["write-tree"]).object_id();
        if staged_tree()? == self.tree_of(&base)? {
            return Err(Error::invalid("Nothing is staged.").hint("Stage your change with `git add -A`, then submit."));
        }
        let message = if hooks { self.run_hooks(clone, root, message)? } else { message.to_owned() };
        let tree = staged_tree()?;
        self.import_tree(clone, tree)?;
        let head = self.commit(tree, Some(&base), author, &message)?;
        Ok(Staged { includes_commits: base != clone_head, base, head })
    }

    /// Runs the repo's commit hooks in `clone`, or else its own. Returns the message as they leave it.
    fn run_hooks(&self, clone: &Self, root: &Path, message: &str) -> Result<String> {
        let doing = "pass the message to the hooks";
        let file = tempfile::NamedTempFile::new().context(doing)?;
        fs::write(&file, message).context(doing)?;
        for (name, argument) in [("pre-commit", None), ("commit-msg", Some(file.path()))] {
            let folders = [self.hooks_dir(), clone.hooks_dir()];
            let Some(folder) = folders.iter().find(|folder| folder.join(name).exists()) else { continue };
            let setting = format!("core.hooksPath={}", folder.display());
            let hook = GitCommand::new(root, ["-c", &setting, "hook", "run", "--ignore-missing", name, "--"]);
            let hint = format!("Fix what the {name} hook reports. Your files and your claim are kept.");
            argument.into_iter().fold(hook, GitCommand::arg).run().map_err(|error| error.hint(hint))?;
        }
        fs::read_to_string(&file).context(doing)
    }

    fn fork_point(&self, clone: &Self, clone_head: &CommitId, branch: &str) -> Result<CommitId> {
        let doing = "find where your work left the branch";
        // The clone may be behind, so start from the branch's newest commit that it has.
        for step in self.repo.rev_walk([object_id(&self.tip(branch)?)?]).all().context(doing)? {
            let known = step.context(doing)?.id;
            if clone.repo.has_object(known).context(doing)? {
                match clone.repo.merge_base(known, object_id(clone_head)?).context(doing)? {
                    Some(base) => return Ok(commit_id(base)),
                    None => break,
                }
            }
        }
        let cause = if self.is_shallow() { " in its shallow history" } else { "" };
        Err(Error::invalid(format!("This clone shares no commit with the repo's `{branch}`{cause}."))
            .hint("Submit from a clone made by `zz repo clone`, or deepen the history with `git fetch --unshallow`."))
    }
}

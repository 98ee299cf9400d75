//! Repositories inside a checkout. Git stores only a commit's id for one, and cleans nothing in it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use bstr::ByteSlice;

use super::Checkout;
use crate::error::{Context, Result};
use crate::git::GitCommand;
use crate::workspace::{Access, submodule_paths};

const RESET: &str = r#"git checkout --quiet --force --detach "$sha1" && git clean -ffdq"#;
const NAME_IF_EDITED: &str = r#"test -z "$(
    git -c core.excludesFile="$EXCLUDES" status --porcelain
    git rev-list --ignore-missing -1 HEAD --not --remotes --tags FETCH_HEAD
)" || echo "$displaypath""#;

impl Checkout {
    /// For what runs git in a submodule, whose settings a model may have written.
    fn git_in_sandbox(&self, args: &[&str]) -> Result<GitCommand> {
        Ok(GitCommand::through(&self.shell.prefix(Access::Check)?, self.root(), args))
    }

    fn in_each_submodule(&self, script: &str) -> Result<Vec<u8>> {
        if !self.root().join(".gitmodules").exists() {
            return Ok(Vec::new());
        }
        let command = self.git_in_sandbox(&["submodule", "foreach", "--quiet", "--recursive", script])?;
        command.env("EXCLUDES", self.root().join(".git/info/exclude")).run()
    }

    /// Puts each submodule at the commit that the index names. If that takes a fetch, they are left to `prepare`.
    pub(super) fn restore_submodules(&self) -> Result<()> {
        self.in_each_submodule(RESET).map(drop).or_else(|_| {
            self.forget_prepared()?;
            self.git_in_sandbox(&["submodule", "deinit", "--quiet", "--force", "--all"])?.run().map(drop)
        })
    }

    /// The submodules with edits or commits that exist only here, which no change can carry.
    pub fn edited_submodules(&self) -> Vec<String> {
        let names = self.in_each_submodule(NAME_IF_EDITED).unwrap_or_default();
        names.lines().map(|name| name.to_str_lossy().into_owned()).collect()
    }

    /// Makes plain folders of the repositories that are no submodules, such as a project generator leaves.
    pub(super) fn flatten_stray_repos(&self) -> Result<()> {
        let declared = submodule_paths(self.root());
        let is_declared = |path: &[u8]| declared.iter().any(|declared| declared.as_os_str().as_bytes() == path);
        loop {
            let listed = self.git(&["ls-files", "-z", "--stage", "--others", "--exclude-standard"]).run()?;
            let repos = listed.split_str("\0").filter_map(|entry| {
                entry.strip_suffix(b"/").or_else(|| Some(entry.strip_prefix(b"160000 ")?.split_once_str("\t")?.1))
            });
            let git_dir = |path| self.root().join(OsStr::from_bytes(path)).join(".git");
            // Through a link, it would be someone else's.
            let is_here = |git_dir: PathBuf| git_dir.canonicalize().is_ok_and(|real| real == git_dir);
            let strays: Vec<_> = repos.filter(|path| !is_declared(path) && is_here(git_dir(path))).collect();
            if strays.is_empty() {
                return Ok(());
            }
            for git_dir in strays.iter().copied().map(git_dir) {
                let removed = if git_dir.is_dir() { fs::remove_dir_all(&git_dir) } else { fs::remove_file(&git_dir) };
                removed.context(format_args!("remove {}", git_dir.display()))?;
            }
            self.git(&["update-index", "--force-remove", "-z", "--stdin"]).paths(strays).run()?;
        }
    }
}

//! Where commands run.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::error::Result;
use crate::git::Git;

#[derive(Debug, Clone)]
pub struct Site {
    pub root: PathBuf,
    /// A checkout of zz's, rather than the user's own clone.
    pub is_zzs: bool,
    pub user_clone: Option<PathBuf>,
    /// The repo's, whose objects a checkout of zz's borrows.
    pub git_dir: PathBuf,
    /// Differs from that in a linked worktree.
    pub index_dir: PathBuf,
    pub hooks: PathBuf,
}

impl Site {
    pub fn of_clone(git: &Git) -> Result<Self> {
        Ok(Self { is_zzs: false, ..Self::of_checkout(git.top()?.to_owned(), git, None) })
    }

    /// A folder of the user's, which need not be a clone.
    pub fn of_folder(root: PathBuf) -> Result<Self> {
        let git_dir = root.join(".git");
        if git_dir.exists() {
            return Self::of_clone(&Git::open(&root)?);
        }
        Ok(Self {
            root,
            is_zzs: false,
            user_clone: None,
            index_dir: git_dir.clone(),
            hooks: git_dir.join("hooks"),
            git_dir,
        })
    }

    pub(super) fn of_checkout(root: PathBuf, git: &Git, user_clone: Option<PathBuf>) -> Self {
        Self {
            root,
            is_zzs: true,
            user_clone,
            git_dir: git.common_dir(),
            index_dir: git.own_dir(),
            hooks: git.hooks_dir(),
        }
    }
}

/// Those that `.gitmodules` declares.
pub(super) fn submodule_paths(root: &Path) -> Vec<PathBuf> {
    let declared = std::fs::read(root.join(".gitmodules")).unwrap_or_default();
    let values = declared.lines().filter_map(|line| line.split_once_str("=")).filter(|(key, _)| key.trim() == b"path");
    let paths = values.map(|(_, value)| PathBuf::from(OsStr::from_bytes(value.trim().trim_with(|c| c == '"'))));
    paths.filter(|path| path.is_relative() && !path.as_os_str().is_empty()).collect()
}

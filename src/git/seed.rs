//! The git folder of a shard's checkout. It borrows the repo's objects, and has its own index, stash and branches,
//! which a `git worktree` would share.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::{Git, Person};
use crate::error::{Context, Result};
use crate::protocol::CommitId;

/// The settings that decide what `git add` stores and what a checkout writes.
const SHARED_SECTIONS: [&str; 3] = ["filter", "lfs", "submodule"];
const SHARED_KEYS: [&str; 5] =
    ["core.autocrlf", "core.eol", "core.safecrlf", "core.excludesFile", "core.attributesFile"];

impl Git {
    pub fn hooks_dir(&self) -> PathBuf {
        let git = self.model();
        let configured = git.setting("core.hooksPath").and_then(|path| match path.strip_prefix("~/") {
            Some(in_home) => Some(gix::path::env::home_dir()?.join(in_home)),
            None => Some(git.work_tree().unwrap_or(git.repo.git_dir()).join(path)),
        });
        configured.unwrap_or_else(|| git.common_dir().join("hooks"))
    }

    /// Makes `git_dir` a repository at `head` with no refs, keeping any index and objects that it has.
    pub fn seed(&self, git_dir: &Path, head: &CommitId, user: &Person, excludes: &str) -> Result<()> {
        let config = self.checkout_config(user, head)?;
        let (source, model) = (self.common_dir(), self.model().common_dir());
        let write = || -> io::Result<()> {
            // A link put in its place would lead the removals below into another repository.
            if git_dir.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                fs::remove_file(git_dir)?;
            }
            for entry in fs::read_dir(git_dir).into_iter().flatten().flatten() {
                match entry.file_name().as_bytes() {
                    b"index" | b"objects" | b"modules" => {}
                    _ if entry.file_type()?.is_dir() => fs::remove_dir_all(entry.path())?,
                    _ => fs::remove_file(entry.path())?,
                }
            }
            for folder in ["objects/info", "refs/heads", "info"] {
                fs::create_dir_all(git_dir.join(folder))?;
            }
            fs::write(git_dir.join("objects/info/alternates"), source.join("objects").as_os_str().as_bytes())?;
            let inherited = |name| fs::read(model.join(name)).unwrap_or_default();
            fs::write(git_dir.join("info/attributes"), inherited("info/attributes"))?;
            fs::write(
                git_dir.join("info/exclude"),
                [&inherited("info/exclude"), &b"\n"[..], excludes.as_bytes()].concat(),
            )?;
            if source.join("shallow").exists() {
                fs::write(git_dir.join("shallow"), fs::read(source.join("shallow"))?)?;
            }
            fs::write(git_dir.join("config"), &config)?;
            fs::write(git_dir.join("HEAD"), format!("{head}\n"))
        };
        write().context(format_args!("set up {}", git_dir.display()))
    }

    fn checkout_config(&self, user: &Person, head: &CommitId) -> Result<Vec<u8>> {
        let (source, model) = (self.common_dir(), self.model());
        let hash = self.repo.object_hash().to_string().to_lowercase();
        let mut settings = vec![
            ("core.repositoryFormatVersion", "1".to_owned()),
            ("extensions.objectFormat", hash),
            ("core.hooksPath", self.hooks_dir().display().to_string()),
            ("core.fsmonitor", "false".to_owned()),
            ("core.splitIndex", "false".to_owned()),
            ("core.sparseCheckout", "false".to_owned()),
            ("gc.auto", "0".to_owned()),
            ("maintenance.auto", "false".to_owned()),
            ("commit.gpgSign", "false".to_owned()),
            ("lfs.storage", source.join("lfs").display().to_string()),
            ("user.name", user.name.clone()),
            ("user.email", user.email.clone()),
        ];
        settings.extend(SHARED_KEYS.iter().filter_map(|key| Some((*key, model.setting(key)?))));
        // A submodule's address may be relative to the repo's own.
        if self.file(self.tree_of(head)?, ".gitmodules")?.is_some_and(|modules| modules.contains_str("./")) {
            let place = || self.work_tree().unwrap_or(&source).display().to_string();
            let url = model.setting("remote.origin.url").unwrap_or_else(place);
            settings.extend([("remote.origin.url", url), ("remote.origin.pushUrl", "/dev/null".to_owned())]);
        }
        let mut file = gix::config::File::default();
        for (key, value) in settings {
            file.set_raw_value(key, value.as_str()).context("write a checkout's git settings")?;
        }
        let mut config: Vec<u8> = file.to_bstring().into();
        let snapshot = model.repo.config_snapshot();
        for section in SHARED_SECTIONS.iter().filter_map(|name| snapshot.plumbing().sections_by_name(name)).flatten() {
            config.push(b'\n');
            config.extend(section.to_bstring().as_slice());
        }
        Ok(config)
    }
}

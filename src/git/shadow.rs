//! A bare repository that borrows a clone's objects, so that zz can keep notes on them without writing to the clone.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Git;
use crate::error::{Context, Result};
use crate::protocol::CommitId;

impl Git {
    /// Makes the one at `git_dir` if need be, and points its `branch` at `tip`.
    pub fn shadow(&self, git_dir: &Path, branch: &str, tip: &CommitId) -> Result<()> {
        let source = self.common_dir();
        let write = || -> io::Result<()> {
            let lock = fs::File::open(git_dir)?;
            let read = |folder: &Path, name: &str| fs::read(folder.join(name)).ok();
            let (head, objects) = (format!("refs/heads/{branch}"), source.join("objects"));
            let format = self.repo.object_hash().to_string().to_lowercase();
            let config =
                format!("[core]\nrepositoryFormatVersion = 1\nbare = true\n[extensions]\nobjectFormat = {format}\n");
            for (name, content) in [
                ("objects/info/alternates", Some(objects.as_os_str().as_bytes().to_vec())),
                ("config", Some(config.into_bytes())),
                ("shallow", read(&source, "shallow")),
                ("HEAD", Some(format!("ref: {head}\n").into_bytes())),
                (&head, Some(format!("{tip}\n").into_bytes())),
            ] {
                let (path, new) = (git_dir.join(name), git_dir.join("new"));
                if read(git_dir, name) != content {
                    lock.lock()?;
                    fs::create_dir_all(path.parent().unwrap_or(git_dir))?;
                    let replace = |content| fs::write(&new, content).and_then(|()| fs::rename(&new, &path));
                    content.map_or_else(|| fs::remove_file(&path), replace)?;
                }
            }
            Ok(())
        };
        write().context(format_args!("set up {}", git_dir.display()))
    }
}

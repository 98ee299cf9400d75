//! Keeping the file tools inside the checkout.

use std::path::{Component, Path, PathBuf};

use super::{Attempt, Toolbox};

impl Toolbox {
    /// Where `path` really is, links followed, if that is in the checkout and not in git's folder. It need not exist.
    pub(super) fn locate(&self, path: &str) -> Attempt<PathBuf> {
        let root = self.shell.root();
        let outside =
            || format!("`{path}` is outside this task's checkout. Use a path relative to {}.", root.display());
        let mut real = PathBuf::new();
        for part in root.join(path).components() {
            match part {
                Component::ParentDir => drop(real.pop()),
                Component::CurDir => {}
                part => real.push(part),
            }
            if real.is_symlink() {
                real =
                    real.canonicalize().map_err(|_| format!("`{path}` is a link to something that does not exist."))?;
            }
        }
        let inside = real.strip_prefix(root).map_err(|_| outside())?;
        if inside.components().any(|part| part.as_os_str().eq_ignore_ascii_case(".git")) {
            return Err(format!("`{path}` is in git's own folder, which the file tools do not touch."));
        }
        Ok(real)
    }

    pub(super) fn relative(&self, path: &Path) -> String {
        path.strip_prefix(self.shell.root()).unwrap_or(path).display().to_string()
    }
}

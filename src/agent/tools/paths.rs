//! Keeping the file tools inside the checkout, and to what the rules allow.

use std::path::{Component, Path, PathBuf};

use super::{Attempt, Toolbox};
use crate::agent::Kind;
use crate::protocol::{Decision, Grantor};
use crate::text;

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

    /// The real place decides, and a deny on the name as it is written counts too.
    pub(super) fn judge_path(&self, kind: Kind, path: &str) -> Attempt<Decision> {
        let real = self.locate(path)?;
        let (place, written) =
            (self.relative(&real), self.relative(&self.shell.root().join(path).components().collect::<PathBuf>()));
        let is_link = self.shell.root().join(&written).is_symlink();
        let is_new = kind == Kind::Edit && !real.exists() && !self.is_settings(&place);
        if !is_new && (self.is_secret(&place) || (is_link && self.is_secret(&written))) {
            let reason =
                format!("`{path}` holds secrets or zz's own settings, so it is denied unless a `Read` rule names it.");
            return Ok(Decision::denied(Grantor::Auto, reason));
        }
        if kind == Kind::Edit && (self.is_settings(&place) || self.shell.holds_hooks(&real)) {
            return Ok(Decision::denied(
                Grantor::Auto,
                format!("Writing `{path}` is denied: zz or git would obey it."),
            ));
        }
        let judge = |path: &str| match kind {
            Kind::Read if real.is_dir() => self.permissions.on_search(Kind::List, path),
            Kind::Grep if real.is_dir() => self.permissions.on_search(kind, path),
            _ => self.permissions.on_file(kind, path),
        };
        let is_denied_as_written =
            !written.contains("..") && [kind, Kind::Read].iter().any(|it| self.permissions.denies(*it, &written));
        Ok(judge(if is_denied_as_written { &written } else { &place }))
    }

    /// Why another agent may not read `path`, or with `writes` change it, if it may not.
    pub fn objection_to_path(&self, path: &str, writes: bool) -> Option<String> {
        let decision = self.judge_path(if writes { Kind::Edit } else { Kind::Read }, path);
        decision.map_or_else(Some, |decision| (!decision.is_allowed).then_some(decision.reason))
    }

    /// Why a change to `paths` cannot stand, if it cannot. A command may have made a file that no tool would.
    pub fn objection_to(&self, paths: &[String]) -> Option<String> {
        let is_barred =
            |path: &&String| self.permissions.denies(Kind::Edit, path) || self.permissions.narrows(Kind::Edit, path);
        let barred: Vec<_> = paths.iter().filter(is_barred).cloned().collect();
        (!barred.is_empty())
            .then(|| format!("The `Edit` rules deny the change to {}. It has to be undone.", text::some_of(&barred)))
    }

    pub(super) fn relative(&self, path: &Path) -> String {
        path.strip_prefix(self.shell.root()).unwrap_or(path).display().to_string()
    }
}

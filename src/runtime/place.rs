//! Where a project's agents and its runtime's state are.

use std::path::{Path, PathBuf};

use crate::config::{Env, Home, OWN_FOLDER};
use crate::error::{Context, Result};

pub const AGENTS: &str = "agents";
const RUNTIME: &str = "runtime";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Place {
    pub root: PathBuf,
    pub state: PathBuf,
    /// The user gave the state folder, rather than zz finding it.
    pub is_named: bool,
    user_home: Option<PathBuf>,
}

/// With links followed, as far as it exists.
fn real(path: &Path) -> PathBuf {
    let in_parent = || Some(real(path.parent()?).join(path.file_name()?));
    path.canonicalize().ok().or_else(in_parent).unwrap_or_else(|| path.components().collect())
}

impl Place {
    /// Writes nothing. Without a `root`, it is the nearest folder that has agents or their state.
    pub fn find(cwd: &Path, root: Option<&Path>, state: Option<&Path>, env: &Env, home: &Home) -> Result<Self> {
        let start = root.map_or(cwd.to_owned(), |root| cwd.join(root));
        let found = start.canonicalize().context(format_args!("find {}", start.display()));
        let start = found.map_err(|error| error.hint("Give `--project-root` the folder that has `agents/`."))?;
        let (user_home, home) = (env.home().map(real), real(home.path()));
        // zz's home has the name of a project's folder, and is above most projects.
        let is_home = |folder: &Path| Some(folder) == user_home.as_deref() || folder.join(OWN_FOLDER) == home;
        let nearest = |names: &[&Path]| {
            let mut folders = start.ancestors().filter(|folder| *folder == start || !is_home(folder));
            folders.find(|folder| names.iter().any(|name| folder.join(name).is_dir()))
        };
        let own = Path::new(OWN_FOLDER).join(RUNTIME);
        let root = nearest(&[AGENTS.as_ref(), &own]).filter(|_| root.is_none()).unwrap_or(&start).to_owned();
        let named = state.or(env.first_of(&["ZZ_STATE_DIR", "ZETA_STATE_DIR"]).map(Path::new));
        let marked = || nearest(&[&own]).or_else(|| nearest(&[OWN_FOLDER.as_ref()]).filter(|it| root.starts_with(it)));
        let state = named.map_or_else(|| marked().unwrap_or(&root).join(&own), |named| real(&cwd.join(named)));
        Ok(Self { root, state, is_named: named.is_some(), user_home })
    }

    /// A path as an agent's file gives it: absolute, from `~`, or from the project's root.
    pub fn resolve(&self, written: &str) -> PathBuf {
        let in_home = Path::new(written).strip_prefix("~").ok().zip(self.user_home.as_ref());
        in_home.map_or_else(|| self.root.join(written), |(rest, home)| home.join(rest)).components().collect()
    }

    /// The same, with links followed.
    pub fn real(&self, written: &str) -> PathBuf {
        real(&self.resolve(written))
    }

    /// The folders whose settings apply: the project's, after the top of the clone that it is in.
    pub(super) fn tops(&self) -> Vec<&Path> {
        let clone = self.root.ancestors().find(|folder| folder.join(".git").exists());
        let clone = clone.filter(|top| *top != self.root && Some(*top) != self.user_home.as_deref());
        clone.into_iter().chain([&*self.root]).collect()
    }

    /// The folder whose `.zz/` has the state, if one does.
    pub(super) fn holder(&self) -> Option<&Path> {
        self.state.parent()?.parent().filter(|_| self.state.ends_with(Path::new(OWN_FOLDER).join(RUNTIME)))
    }

    /// `path` in a form that stays right when the project is moved with its state.
    pub(super) fn portable<'a>(&self, path: &'a Path) -> &'a Path {
        self.holder().and_then(|holder| path.strip_prefix(holder).ok()).unwrap_or(path)
    }

    pub(super) fn in_full(&self, portable: &Path) -> PathBuf {
        self.holder().unwrap_or(&self.state).join(portable).components().collect()
    }

    /// Whether there are agents here, in drafts or in a revision.
    pub fn has_agents(&self) -> bool {
        Home::at(&self.state).has_queue() || super::Draft::is_at(&self.root)
    }

    pub fn log(&self) -> PathBuf {
        self.state.join("runtime.log")
    }

    pub(super) fn real_state(&self) -> PathBuf {
        real(&self.state)
    }

    /// An empty file that is there while the runtime cannot write to its store, and so cannot say that in it.
    pub(super) fn distress(&self) -> PathBuf {
        self.state.join("unwritable")
    }

    pub(super) fn lock(&self) -> PathBuf {
        self.state.join("lock")
    }
}

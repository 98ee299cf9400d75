//! The sandbox around model-chosen code: what a command may reach, as a plan that each system enforces in its own way.

mod hints;
mod home;
#[cfg(target_os = "linux")]
mod linux;
mod macos;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

pub(super) use hints::hint;
#[cfg(target_os = "linux")]
pub use linux::{HELPER, enter};

use super::Site;
use crate::config::{Config, Env, Home, OWN_FOLDER};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::Settings;

/// Starts the output of a command whose sandbox could not be made.
pub(super) const FAILED: &str = "zz could not make the sandbox: ";

/// How far the user has opened it.
#[derive(Debug, Clone)]
pub struct Sandbox {
    pub home: Home,
    pub network: bool,
    pub ports: Vec<u16>,
    pub readable: Vec<String>,
}

/// Whose command it is.
#[derive(Clone, Copy)]
pub enum Access<'a> {
    /// The user's own program, which is not confined.
    Outside,
    /// Verify, or a linter.
    Check,
    /// The commit hooks, which may be in the user's clone.
    Hooks,
    Prepare {
        is_online: bool,
    },
    /// A package manager that only downloads, and runs nothing of the checkout's.
    Fetch,
    Model(&'a Limits),
}

/// What the permission rules add, for a model's command.
#[derive(Default)]
pub struct Limits {
    pub hidden: Vec<PathBuf>,
    pub read_only: Vec<PathBuf>,
    /// A hidden file of which git has a copy.
    pub hides_objects_for: Option<String>,
    /// In the user's own clone. A checkout of zz's has a git folder of its own.
    pub may_write_git: bool,
}

#[derive(Debug, Clone, PartialEq)]
enum Grant {
    Read,
    Write,
    /// Writes go to this other folder.
    WriteIn(PathBuf),
    /// Empty, and gone afterwards.
    Scratch,
    Hidden,
    /// A file with this text, in a scratch folder.
    Text(String),
}

/// Whatever has no grant, itself or above it, is read-only. A deeper path overrides.
#[derive(Debug, Default)]
struct Plan {
    places: BTreeMap<PathBuf, Grant>,
    network: bool,
    ports: Vec<u16>,
}

impl Plan {
    fn prefix(&self) -> Result<Vec<OsString>> {
        if cfg!(target_os = "macos") {
            return Ok(macos::prefix(self));
        }
        #[cfg(target_os = "linux")]
        return Ok(linux::prefix(self));
        #[cfg(not(target_os = "linux"))]
        Err(unavailable("zz has none for this system"))
    }

    /// Where `path` really is, if it exists.
    fn grant(&mut self, path: impl AsRef<Path>, grant: Grant) {
        self.places
            .extend(path.as_ref().canonicalize().ok().filter(|real| real.parent().is_some()).map(|it| (it, grant)));
    }

    /// For a path in the checkout, where a link could lead the grant anywhere.
    fn grant_inside(&mut self, path: PathBuf, grant: Grant) {
        if path.canonicalize().is_ok_and(|real| real == path) {
            self.places.insert(path, grant);
        }
    }
}

pub(super) fn unavailable(cause: &str) -> Error {
    Error::new(ErrorKind::Unavailable, format!("No sandbox can be had here: {}.", cause.trim_end_matches(['.', '\n'])))
        .hint("On Linux it needs user namespaces and a kernel from 5.13 on. To do without one, give `--no-sandbox`.")
}

impl Sandbox {
    pub fn new(home: &Home, config: &Config) -> Self {
        let (ports, readable) = (config.ports.clone(), config.readable.clone());
        Self { home: home.clone(), network: config.network == Some(true), ports, readable }
    }

    /// With what a repo's settings add.
    #[must_use]
    pub fn opened_by(mut self, settings: &Settings) -> Self {
        self.network |= settings.network;
        self.ports.extend(&settings.ports);
        self.readable.extend(settings.readable.iter().cloned());
        self
    }

    /// Fails if none can be had on this machine.
    pub async fn check_one_can_be_had() -> Result<()> {
        let prefix = Plan::default().prefix()?;
        let mut command = tokio::process::Command::new(prefix.first().cloned().unwrap_or_default());
        let tried = command.args(prefix.iter().skip(1)).arg("true").current_dir("/").output().await;
        let output = tried.map_err(|cause| unavailable(&cause.to_string()))?;
        let said = String::from_utf8_lossy(&output.stderr);
        if output.status.success() { Ok(()) } else { Err(unavailable(said.trim_start_matches(FAILED))) }
    }

    /// The program and arguments that run what follows them inside.
    pub(super) fn prefix(&self, site: &Site, env: &Env, access: Access<'_>) -> Result<Vec<OsString>> {
        self.plan(site, env, access)?.prefix()
    }

    fn plan(&self, site: &Site, env: &Env, access: Access<'_>) -> Result<Plan> {
        let downloads = matches!(access, Access::Fetch | Access::Prepare { is_online: true });
        let mut plan = Plan { network: self.network || downloads, ports: self.ports.clone(), ..Plan::default() };
        ["/tmp", "/var/tmp"].into_iter().chain(env.get("TMPDIR")).for_each(|temp| plan.grant(temp, Grant::Write));
        // The sockets of the system's services are there.
        plan.grant("/run", Grant::Scratch);
        ["/etc/resolv.conf", "/run/current-system"].into_iter().for_each(|path| plan.grant(path, Grant::Read));
        plan.grant(self.home.path(), Grant::Hidden);
        if site.is_zzs {
            let sight = if matches!(access, Access::Hooks) { Grant::Read } else { Grant::Hidden };
            site.user_clone.iter().chain([&site.git_dir]).for_each(|path| plan.grant(path, sight.clone()));
        }
        home::grant(&mut plan, env, &self.home.cache()?.join("sandbox"), downloads)?;
        if site.is_zzs {
            ["objects", "lfs"].into_iter().for_each(|name| plan.grant(site.git_dir.join(name), Grant::Read));
        } else {
            plan.grant(&site.git_dir, Grant::Read);
            env.get("VIRTUAL_ENV").into_iter().for_each(|path| plan.grant(path, Grant::Read));
        }
        if matches!(access, Access::Hooks) {
            plan.grant(&site.hooks, Grant::Read);
        }
        self.readable.iter().for_each(|path| home::grant_named(&mut plan, env, path, Grant::Read));
        env.get(crate::config::ID_FILE).into_iter().for_each(|path| plan.grant(path, Grant::Hidden));
        plan.grant(&site.root, Grant::Write);
        guard_settings(&mut plan, site, access);
        if let Access::Model(limits) = access {
            limits.read_only.iter().for_each(|path| plan.grant_inside(path.clone(), Grant::Read));
            let objects = [site.git_dir.join("objects"), site.root.join(".git/objects"), site.git_dir.join("lfs")];
            for path in limits.hidden.iter().chain(objects.iter().filter(|_| limits.hides_objects_for.is_some())) {
                let real = path.canonicalize().unwrap_or_else(|_| path.clone());
                plan.places.retain(|other, _| !other.starts_with(&real) || site.root.starts_with(other));
                plan.grant(real, Grant::Hidden);
            }
        }
        Ok(plan)
    }
}

/// Keeps a command from what git or zz would later run or obey outside the sandbox.
fn guard_settings(plan: &mut Plan, site: &Site, access: Access<'_>) {
    let (own, dot_git) = (site.root.join(OWN_FOLDER), site.root.join(".git"));
    // Only what exists can be guarded.
    let _ = fs::create_dir(&own);
    plan.grant_inside(own.join("audit"), Grant::Hidden);
    [own, site.root.join(".salmonloop")].into_iter().for_each(|path| plan.grant_inside(path, Grant::Read));
    if site.is_zzs {
        let _ = fs::create_dir(dot_git.join("hooks"));
        // `git submodule` writes the config, which is made afresh after `prepare`.
        if !matches!(access, Access::Prepare { .. }) {
            ["config", "hooks"].into_iter().for_each(|name| plan.grant_inside(dot_git.join(name), Grant::Read));
        }
        // A mount point cannot be renamed.
        return plan.grant_inside(dot_git, Grant::Write);
    }
    plan.grant_inside(dot_git, Grant::Read);
    if matches!(access, Access::Model(limits) if limits.may_write_git) {
        let _ = fs::create_dir(site.git_dir.join("hooks"));
        plan.grant(&site.git_dir, Grant::Write);
        let guarded = ["config", "config.worktree", "hooks", "modules", "worktrees"];
        guarded.into_iter().for_each(|name| plan.grant_inside(site.git_dir.join(name), Grant::Read));
        // A linked worktree has its index there.
        plan.grant(&site.index_dir, Grant::Write);
        let guarded = ["commondir", "config.worktree", "gitdir", "modules"];
        guarded.into_iter().for_each(|name| plan.grant_inside(site.index_dir.join(name), Grant::Read));
    }
    if site.hooks.starts_with(&site.root) && site.hooks != site.root {
        plan.grant_inside(site.hooks.clone(), Grant::Read);
    }
    for submodule in super::submodule_paths(&site.root) {
        plan.grant_inside(site.root.join(&submodule).join(".git"), Grant::Read);
        plan.grant_inside(site.root.join(submodule), Grant::Write);
    }
}

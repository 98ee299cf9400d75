//! Where the settings for work in a clone come from: flags, the repo's files and home.

use std::path::{Path, PathBuf};

use super::Permissions;
use crate::config::{self, CONFIG_PATH, Config, Env, Home, Layer, RuleLists};
use crate::error::Result;
use crate::git::Git;
use crate::protocol::Settings;
use crate::secrets::Secrets;
use crate::workspace::Sandbox;

/// What the command line allows and denies.
#[derive(Debug, Clone, Default)]
pub struct Leeway {
    pub rules: RuleLists,
    pub network: bool,
    pub no_sandbox: bool,
}

impl Leeway {
    pub fn sandbox(&self, home: &Home, config: &Config, settings: &Settings) -> Option<Sandbox> {
        (!self.no_sandbox).then(|| Sandbox::new(home, config).opened_by(settings))
    }
}

#[derive(Clone)]
pub struct Sources {
    pub home: Home,
    pub env: Env,
    /// The one in home.
    pub config: Config,
    pub leeway: Leeway,
    /// Takes the place of the repo's config files.
    pub named: Option<PathBuf>,
    pub skips_files: bool,
    /// What flags and variables set, which outranks the files.
    pub flags: Config,
}

/// The settings in force.
pub struct Setup {
    pub home: Home,
    pub env: Env,
    pub config: Config,
    pub leeway: Leeway,
    pub permissions: Permissions,
    pub secrets: Secrets,
    /// One for each thing in a file that is ignored.
    pub warnings: Vec<String>,
}

/// A linked worktree with no settings of its own has those of the main clone.
pub fn settings_folder(root: &Path) -> PathBuf {
    let has_settings = |folder: &Path| [CONFIG_PATH, ".salmonloop/config"].iter().any(|it| folder.join(it).exists());
    let main = || Some(Git::open(root).ok()?.common_dir().parent()?.to_owned()).filter(|main| has_settings(main));
    (root.join(".git").is_file() && !has_settings(root)).then(main).flatten().unwrap_or_else(|| root.to_owned())
}

impl Sources {
    pub fn new(home: Home, env: Env, config: Config, leeway: Leeway) -> Self {
        Self { home, env, config, leeway, named: None, skips_files: false, flags: Config::default() }
    }

    /// The files that apply in the clone at `root`.
    pub fn layers(&self, root: Option<&Path>) -> Result<Vec<Layer>> {
        config::repo_layers(&self.env, root.map(settings_folder).as_deref(), self.named.as_deref(), !self.skips_files)
    }

    pub fn setup(&self, root: Option<&Path>, layers: Vec<Layer>) -> Result<Setup> {
        let (Self { home, env, config, leeway, flags, .. }, mut warnings) = (self.clone(), Vec::new());
        let apply = |config, layer: Layer| layer.apply(config, &home, !leeway.no_sandbox, |it| warnings.push(it));
        let mut config = layers.into_iter().fold(config, apply).overlaid(flags);
        config.network = leeway.network.then_some(true).or(config.network);
        let permissions = Permissions::new(&config, &leeway.rules, root, &env)?;
        let secrets = env.all_secrets(config.api_key.iter().chain(config.headers.values()));
        Ok(Setup { home, env, config, leeway, permissions, secrets, warnings })
    }
}

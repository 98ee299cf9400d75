//! Where the settings for work in a clone come from: flags, the repo's files and home.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::Permissions;
use crate::config::{self, CONFIG_PATH, Config, Env, Home, Layer, McpServer, RuleLists};
use crate::connector::{McpPool, McpServers};
use crate::error::{Error, ErrorKind, Result};
use crate::git::Git;
use crate::protocol::{Repo, Settings};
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
    /// `settings` come from [`Self::accepted`].
    pub fn sandbox(&self, home: &Home, config: &Config, settings: &Settings) -> Option<Sandbox> {
        (!self.no_sandbox).then(|| Sandbox::new(home, config).opened_by(settings))
    }

    /// `repo`, less what its hub sets and the user has not accepted. Fails if that is a command with no sandbox.
    pub fn accepted(&self, home: &Home, mut repo: Repo) -> Result<Repo> {
        match self.withheld_by_hub(home, &repo)? {
            Some(withheld) if self.no_sandbox => return Err(withheld),
            Some(_) => {
                let Settings { network, ports, readable, copy, .. } = &mut repo.settings;
                (*network, *ports, *readable, *copy) = Default::default();
            }
            None => {}
        }
        Ok(repo)
    }

    /// What of a hub's settings for `repo` waits for the user's acceptance, if anything does.
    pub fn withheld_by_hub(&self, home: &Home, repo: &Repo) -> Result<Option<Error>> {
        let keys = hub_layer(repo)?.map(|layer| layer.withheld(home, !self.no_sandbox)).unwrap_or_default();
        Ok((!keys.is_empty()).then(|| {
            let fate = if self.no_sandbox { "which would run with no sandbox" } else { "which is ignored" };
            Error::new(
                ErrorKind::Unavailable,
                format!("The hub sets {} for {}, {fate}.", keys.join(", "), repo.slug.name()),
            )
            .hint(format!("Read and accept that with `zz allow {}`.", repo.slug))
        }))
    }
}

/// The settings of a repo on a hub that open the sandbox or name a command, as a file to accept.
pub fn hub_layer(repo: &Repo) -> Result<Option<Layer>> {
    let Settings { network, ports, readable, copy, verify, prepare, .. } = &repo.settings;
    let readable = [&readable[..], copy].concat();
    let commands =
        Some(Vec::from_iter([prepare, verify].into_iter().flatten().cloned()).join("\n")).filter(|it| !it.is_empty());
    let text =
        || format!("{:#}", json!({ "network": network, "ports": ports, "readable": readable, "verify": commands }));
    repo.url().map(|url| Layer::parse(url.into(), text())).transpose()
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
    pub mcp: McpPool,
}

/// The settings in force.
pub struct Setup {
    pub home: Home,
    pub env: Env,
    pub config: Config,
    pub leeway: Leeway,
    pub permissions: Permissions,
    pub secrets: Secrets,
    pub servers: McpServers,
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
        Self {
            home,
            env,
            config,
            leeway,
            named: None,
            skips_files: false,
            flags: Config::default(),
            mcp: McpPool::default(),
        }
    }

    /// The files that apply in the clone at `root`.
    pub fn layers(&self, root: Option<&Path>) -> Result<Vec<Layer>> {
        config::repo_layers(&self.env, root.map(settings_folder).as_deref(), self.named.as_deref(), !self.skips_files)
    }

    pub fn setup(&self, root: Option<&Path>, layers: Vec<Layer>) -> Result<Setup> {
        let (Self { home, env, config, leeway, flags, mcp, .. }, mut warnings) = (self.clone(), Vec::new());
        let apply = |config, layer: Layer| layer.apply(config, &home, !leeway.no_sandbox, |it| warnings.push(it));
        let mut config = layers.into_iter().fold(config, apply).overlaid(flags);
        config.network = leeway.network.then_some(true).or(config.network);
        let permissions = Permissions::new(&config, &leeway.rules, root, &env)?;
        let expanded = Vec::from_iter(config.mcp_servers.values().flat_map(|server| server.expanded(&env)));
        let tokens = expanded.iter().flat_map(McpServer::secrets).map(|it| it.trim_start_matches("Bearer ").to_owned());
        let secrets = env.all_secrets(config.secrets().chain(&Vec::from_iter(tokens)));
        let folder = root.or(env.home()).unwrap_or(home.path()).to_owned();
        let servers = McpServers { pool: mcp, named: config.mcp_servers.clone(), folder, env: env.clone() };
        Ok(Setup { home, env, config, leeway, permissions, secrets, servers, warnings })
    }
}

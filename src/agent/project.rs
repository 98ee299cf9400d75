//! The user's own clone, with all that its settings say about working in it.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::{Flow, Knowledge, Permissions, Role, Toolbox};
use crate::config::{self, Config, Env, Home, Layer, RuleLists};
use crate::error::Result;
use crate::forge::Client;
use crate::git::{Git, Person};
use crate::protocol::{Repo, ReviewPolicy, Settings};
use crate::secrets::Secrets;
use crate::workspace::{Sandbox, Shell, Site, package_script};

/// What the command line allows and denies.
#[derive(Debug, Clone, Default)]
pub struct Leeway {
    pub rules: RuleLists,
    pub network: bool,
    pub no_sandbox: bool,
}

impl Leeway {
    /// The user's `config` under a repo's files, with a warning for each thing in them that is ignored.
    pub fn settle(&self, home: &Home, config: &Config, layers: Vec<Layer>) -> (Config, Vec<String>) {
        let mut warnings = Vec::new();
        let apply = |config, layer: Layer| layer.apply(config, home, !self.no_sandbox, |it| warnings.push(it));
        let mut config = layers.into_iter().fold(config.clone(), apply);
        config.network = self.network.then_some(true).or(config.network);
        (config, warnings)
    }

    pub fn sandbox(&self, home: &Home, config: &Config, settings: &Settings) -> Option<Sandbox> {
        (!self.no_sandbox).then(|| Sandbox::new(home, config).opened_by(settings))
    }
}

pub struct Project {
    pub git: Git,
    pub home: Home,
    pub env: Env,
    pub config: Config,
    /// With the settings of the linked repo, if there is one.
    pub(super) repo: Repo,
    pub(super) user: Person,
    pub sandbox: Option<Sandbox>,
    pub permissions: Rc<Permissions>,
    pub knowledge: Knowledge,
    pub secrets: Secrets,
}

pub struct Setup {
    pub home: Home,
    pub env: Env,
    pub config: Config,
    pub leeway: Leeway,
    pub permissions: Permissions,
    pub secrets: Secrets,
}

impl Project {
    pub fn open(git: Git, client: &Client, linked: Option<Repo>, setup: Setup) -> Result<Self> {
        let Setup { home, env, config, leeway, permissions, secrets } = setup;
        let root = git.top()?;
        let mut settings = linked
            .as_ref()
            .map_or_else(|| Settings::new(String::new(), ReviewPolicy::Person), |it| it.settings.clone());
        settings.verify = config.verify.clone().or(settings.verify).filter(|command| !command.trim().is_empty());
        let key = &config::digest(root.as_os_str().as_encoded_bytes())[..8];
        let repo = Repo::unlinked(root, git.common_dir(), key, settings);
        let knowledge = match linked {
            Some(linked) => Knowledge::Linked { client: client.clone(), repo: linked.slug },
            None => Knowledge::of_unlinked(&home, &git, &repo)?,
        };
        let (user, sandbox) = (git.person_for(&client.caller().agent), leeway.sandbox(&home, &config, &repo.settings));
        Ok(Self { git, home, env, config, repo, user, sandbox, permissions: Rc::new(permissions), knowledge, secrets })
    }

    pub fn shell(&self, cancel: &CancellationToken) -> Result<Shell> {
        Ok(Shell::new(Site::of_clone(&self.git)?, self.sandbox.clone(), self.env.clone(), cancel.clone()))
    }

    pub fn toolbox(&self, shell: Shell, flow: Flow) -> Toolbox {
        let (knowledge, permissions) = (self.knowledge.clone(), self.permissions.clone());
        Toolbox::new(shell, knowledge, Role::Direct(flow), permissions, self.secrets.clone(), &self.config)
    }

    /// The command that a change has to pass, in a checkout at `root` with the files of `tree`.
    pub fn verify_command(&self, flow: Flow, root: &Path, tree: gix::ObjectId) -> Option<String> {
        if !Role::Direct(flow).writes() || self.config.verify.as_ref().is_some_and(|command| command.trim().is_empty())
        {
            return None;
        }
        let command = self.repo.settings.verify.clone().or_else(|| package_script(&self.git, tree, "test"))?;
        // What `repo add` finds names a virtualenv that zz makes only in its own checkouts.
        let lacks_python = self.config.verify.is_none() && !root.join(".venv").exists();
        Some(if lacks_python { command.replace(".venv/bin/python ", "python3 ") } else { command })
    }

    pub fn verify_timeout(&self) -> Duration {
        let configured = self.config.verify_timeout.and_then(|it| Duration::try_from_secs_f64(it.min(6e5)).ok());
        configured.filter(|limit| !limit.is_zero()).unwrap_or(self.repo.settings.timeout())
    }
}

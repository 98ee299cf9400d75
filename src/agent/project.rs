//! The user's own clone, with all that its settings say about working in it.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::{Flow, Knowledge, Permissions, Role, Setup, Toolbox};
use crate::config::{self, Config, Env, Home};
use crate::connector::McpServers;
use crate::error::Result;
use crate::forge::Client;
use crate::git::{Git, Person};
use crate::protocol::{Repo, ReviewPolicy, Settings};
use crate::secrets::Secrets;
use crate::workspace::{Checkout, Sandbox, Shell, Site, package_script};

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
    pub warnings: Vec<String>,
    servers: McpServers,
    site: Site,
}

impl Project {
    pub fn open(git: Git, client: &Client, linked: Option<Repo>, setup: Setup) -> Result<Self> {
        let Setup { home, env, config, leeway, permissions, secrets, servers, mut warnings } = setup;
        let withheld = linked.as_ref().map(|repo| leeway.withheld_by_hub(&home, repo)).transpose()?.flatten();
        warnings.extend(withheld.map(|it| it.with_hint()).filter(|it| !warnings.contains(it)));
        let (root, linked) = (git.top()?, linked.map(|repo| leeway.accepted(&home, repo)).transpose()?);
        let mut settings = linked
            .as_ref()
            .map_or_else(|| Settings::new(String::new(), ReviewPolicy::Person), |it| it.settings.clone());
        settings.verify = config.verify.clone().or(settings.verify).filter(|command| !command.trim().is_empty());
        let key = &config::digest(root.as_os_str().as_encoded_bytes())[..8];
        let repo = Repo::unlinked(root, git.common_dir(), key, settings);
        let user = git.person_for(&client.agent_in(linked.as_ref().unwrap_or(&repo)));
        let sandbox = leeway.sandbox(&home, &config, &repo.settings);
        let knowledge = match linked {
            Some(linked) => Knowledge::Linked { client: client.clone(), repo: linked.slug },
            None => Knowledge::of_unlinked(&home, &git, &repo)?,
        };

        let site = Site::of_clone(&git)?;
        Ok(Self {
            site,
            servers,
            warnings,
            git,
            home,
            env,
            config,
            repo,
            user,
            sandbox,
            permissions: Rc::new(permissions),
            knowledge,
            secrets,
        })
    }

    /// A shard's checkout in the clone's place. Its change is verified when it is submitted.
    pub fn of_checkout(checkout: &Checkout, client: &Client, mut setup: Setup) -> Result<Self> {
        setup.config.verify = Some(String::new());
        let project = Self::open(checkout.own_git()?, client, Some(checkout.repo().clone()), setup)?;
        Ok(Self { site: checkout.shell().site().clone(), ..project })
    }

    pub fn root(&self) -> &Path {
        &self.site.root
    }

    pub fn shell(&self, cancel: &CancellationToken) -> Shell {
        Shell::new(self.site.clone(), self.sandbox.clone(), self.env.clone(), cancel.clone())
    }

    pub fn toolbox(&self, shell: Shell, flow: Flow) -> Toolbox {
        let (knowledge, permissions) = (self.knowledge.clone(), self.permissions.clone());
        Toolbox::new(shell, knowledge, Role::Direct(flow), permissions, self.secrets.clone(), &self.config)
            .served_by(self.servers.clone())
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

    /// The command that installs the dependencies of the files of `tree`.
    pub fn prepare_command(&self, tree: gix::ObjectId) -> Option<String> {
        self.repo.settings.prepare.clone().or_else(|| crate::workspace::detect(&self.git, tree).ok()?.prepare)
    }

    pub fn verify_timeout(&self) -> Duration {
        let configured = self.config.verify_timeout.and_then(|it| Duration::try_from_secs_f64(it.min(6e5)).ok());
        configured.filter(|limit| !limit.is_zero()).unwrap_or(self.repo.settings.timeout())
    }
}

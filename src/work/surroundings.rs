//! Who a worker is, and the settings that it works under.

use std::time::Duration;

use crate::agent::{Leeway, Setup, Sources};
use crate::config::{self, CONFIG_PATH, Config, Env, Home, Layer};
use crate::connector::McpPool;
use crate::error::Result;
use crate::forge::Client;
use crate::git::Git;
use crate::protocol::{Repo, limits};

/// What a worker runs in and acts as.
#[derive(Clone)]
pub struct Surroundings {
    pub client: Client,
    pub home: Home,
    pub env: Env,
    pub lease: Duration,
    pub config: Config,
    pub leeway: Leeway,
    pub mcp: McpPool,
}

impl Surroundings {
    pub fn sources(&self) -> Sources {
        Sources {
            mcp: self.mcp.clone(),
            ..Sources::new(self.home.clone(), self.env.clone(), self.config.clone(), self.leeway.clone())
        }
    }

    pub fn settings_of(&self, repo: &Repo) -> Result<Setup> {
        settings_of(&self.sources(), repo)
    }
}

/// The user's settings under those of `repo`, which never come from a change.
pub fn settings_of(sources: &Sources, repo: &Repo) -> Result<Setup> {
    let mut layers = sources.layers(repo.path.as_deref())?;
    layers.splice(..0, committed_settings(repo)?);
    let mut setup = sources.setup(repo.path.as_deref(), layers)?;
    setup.warnings.extend(sources.leeway.withheld_by_hub(&sources.home, repo)?.map(|it| it.with_hint()));
    Ok(setup)
}

/// The config file on the branch, unless the repo is a linked clone. A clone of a hub's repo may be behind.
pub fn committed_settings(repo: &Repo) -> Result<Option<Layer>> {
    if repo.path.is_some() && repo.hub.is_none() {
        return Ok(None);
    }
    let git = Git::open(&repo.git_dir)?;
    let committed = git.file(git.tree_of(&git.tip(&repo.settings.branch)?)?, CONFIG_PATH)?;
    let text = committed.map(|bytes| config::read_text(&bytes[..], CONFIG_PATH, limits::INPUT_FILE_BYTES));
    text.map(|text| Layer::parse(repo.git_dir.join(CONFIG_PATH), text?)).transpose()
}

//! Repos, their settings, and who may do what in them.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hasher;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use super::{AgentId, Budgets, Policy, Slug, Timestamp, limits, to_payload};
use crate::error::{Error, Result};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Repo {
    pub slug: Slug,
    pub owner: AgentId,
    /// Where the objects and refs are. For a repo on a hub, that is this machine's mirror of it.
    #[serde(default, skip_serializing_if = "is_blank")]
    pub git_dir: PathBuf,
    /// The address of the hub that it lives on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hub: Option<String>,
    /// What has been granted. The owner is an Owner without that.
    #[serde(default)]
    pub roles: BTreeMap<AgentId, Role>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transit: Option<Transit>,
    /// The user's own clone, for a repo that was linked rather than created.
    pub path: Option<PathBuf>,
    pub upstream: Option<Upstream>,
    #[serde(flatten)]
    pub settings: Settings,
    #[schemars(with = "super::Time")]
    pub created_at: Timestamp,
}

fn is_blank(path: &Path) -> bool {
    path.as_os_str().is_empty()
}

/// How far `zz repo publish` has got with a repo.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Transit {
    /// On the hub, where it takes only its own history.
    Arriving,
    /// On the machine that it comes from, where it can only be read.
    Leaving,
    /// There, its history is kept out of sight.
    Left,
}

/// Where a repo that zz has copied comes from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Upstream {
    pub url: String,
    /// Its `owner/repo`, if it is on GitHub.
    pub github: Option<String>,
}

impl Upstream {
    pub fn without_password(&self) -> Self {
        let url = match self.url.split_once("://").filter(|(scheme, _)| scheme.starts_with("http")) {
            Some((scheme, rest)) => {
                let login_end = rest.split('/').next().and_then(|authority| authority.rfind('@'));
                format!("{scheme}://{}", &rest[login_end.map_or(0, |at| at + 1)..])
            }
            None => self.url.clone(),
        };
        Self { url, ..self.clone() }
    }

    pub fn is_the_same_as(&self, other: &Self) -> bool {
        let names = self.github.as_ref().zip(other.github.as_ref());
        self.url == other.url || names.is_some_and(|(ours, theirs)| ours.eq_ignore_ascii_case(theirs))
    }
}

impl Repo {
    pub fn new(slug: Slug, owner: AgentId, git_dir: PathBuf, settings: Settings, created_at: Timestamp) -> Self {
        let (hub, roles, transit, path, upstream) = Default::default();
        Self { slug, owner, git_dir, hub, roles, transit, path, upstream, settings, created_at }
    }

    /// Stands for the clone at `root` in `zz run`, which needs no link. `key` tells it from its namesakes.
    pub fn unlinked(root: &Path, git_dir: PathBuf, key: &str, settings: Settings) -> Self {
        let name =
            root.file_name().unwrap_or_default().to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let slug = format!("you/{}-{key}", &name[..name.len().min(40)]).into();
        Self { path: Some(root.to_owned()), ..Self::new(slug, "you".into(), git_dir, settings, Timestamp::UNIX_EPOCH) }
    }

    /// Names what zz keeps for this repo and no other.
    pub fn file_stem(&self) -> String {
        let mut hasher = fnv::FnvHasher::default();
        hasher.write(self.url().as_deref().unwrap_or(&self.slug).as_bytes());
        hasher.write(&self.created_at.as_millisecond().to_le_bytes());
        format!("{}-{:x}", self.slug.name(), hasher.finish())
    }

    /// Its page, and what git clones, if it is on a hub.
    pub fn url(&self) -> Option<String> {
        Some(format!("{}/{}", self.hub.as_ref()?, self.slug.in_url()))
    }

    /// Where its user would look for it.
    pub fn place(&self) -> String {
        self.url().unwrap_or_else(|| self.path.as_ref().unwrap_or(&self.git_dir).display().to_string())
    }

    /// What `agent` may do as a member. A managed agent has its person's Role, up to Contributor, until granted its own.
    /// `people` is the Role of a person who has been granted none.
    pub fn role_of(&self, agent: &AgentId, people: Option<Role>) -> Option<Role> {
        if *agent == self.owner || **agent == *self.owner.person() {
            return Some(Role::Owner);
        }
        match agent.managed_name() {
            None => self.roles.get(agent).copied().max(people),
            Some(_) => self
                .roles
                .get(agent)
                .copied()
                .or_else(|| self.role_of(&agent.person().into(), people).map(|role| role.min(Role::Contributor))),
        }
    }

    /// Those who review and land.
    pub fn maintainers(&self) -> Vec<AgentId> {
        let granted = self.roles.iter().filter(|(_, role)| **role >= Role::Maintainer).map(|(agent, _)| agent);
        [&self.owner].into_iter().chain(granted).cloned().collect()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    pub description: String,
    pub branch: String,
    pub review: ReviewPolicy,
    /// Workers begin no new task while this many changes wait for review.
    pub review_limit: u64,
    pub verify: Option<String>,
    /// Seconds, for `prepare` too.
    pub verify_timeout: u64,
    pub prepare: Option<String>,
    /// Ignored files of the user's clone that each checkout needs.
    pub copy: Vec<String>,
    /// Whether the repo's commit hooks run at a shard's commit.
    pub hooks: bool,
    /// Whether sandboxed commands have the network.
    pub network: bool,
    /// The host's loopback ports that they may reach without it.
    pub ports: Vec<u16>,
    /// Paths in the user's home that they may read.
    pub readable: Vec<String>,
    /// On a hub, whether anyone may read it, with no login.
    pub public: bool,
    /// By glob, who may approve a change to those paths, in the place of `review`.
    #[serde(default)]
    pub policy: BTreeMap<String, ReviewPolicy>,
    #[serde(default)]
    pub budgets: Budgets,
    /// The agents that claim no work.
    #[serde(default)]
    pub stopped: BTreeSet<AgentId>,
}

/// The settings to change. An empty command removes that command.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SettingsPatch {
    pub description: Option<String>,
    pub branch: Option<String>,
    pub review: Option<ReviewPolicy>,
    pub review_limit: Option<u64>,
    pub verify: Option<String>,
    pub verify_timeout: Option<u64>,
    pub prepare: Option<String>,
    pub copy: Option<Vec<String>>,
    pub hooks: Option<bool>,
    pub network: Option<bool>,
    pub ports: Option<Vec<u16>>,
    pub readable: Option<Vec<String>>,
    pub public: Option<bool>,
    pub policy: Option<BTreeMap<String, ReviewPolicy>>,
    pub budgets: Option<Budgets>,
}

impl Settings {
    pub fn new(branch: String, review: ReviewPolicy) -> Self {
        Self {
            description: String::new(),
            branch,
            review,
            review_limit: 50,
            verify: None,
            verify_timeout: 30 * 60,
            prepare: None,
            copy: Vec::new(),
            hooks: true,
            network: false,
            ports: Vec::new(),
            readable: Vec::new(),
            public: false,
            policy: BTreeMap::new(),
            budgets: Budgets::default(),
            stopped: BTreeSet::new(),
        }
    }

    pub fn patched(self, patch: SettingsPatch) -> Result<Self> {
        let command = |new: Option<String>, old: Option<String>| new.or(old).filter(|text| !text.trim().is_empty());
        let mut settings = Self {
            description: patch.description.unwrap_or(self.description),
            branch: patch.branch.unwrap_or(self.branch),
            review: patch.review.unwrap_or(self.review),
            review_limit: patch.review_limit.unwrap_or(self.review_limit).max(1),
            verify: command(patch.verify, self.verify),
            verify_timeout: patch.verify_timeout.unwrap_or(self.verify_timeout),
            prepare: command(patch.prepare, self.prepare),
            copy: patch.copy.unwrap_or(self.copy),
            hooks: patch.hooks.unwrap_or(self.hooks),
            network: patch.network.unwrap_or(self.network),
            ports: patch.ports.unwrap_or(self.ports),
            readable: patch.readable.unwrap_or(self.readable),
            public: patch.public.unwrap_or(self.public),
            policy: patch.policy.unwrap_or(self.policy),
            budgets: patch.budgets.unwrap_or(self.budgets),
            stopped: self.stopped,
        };
        if settings.policy.len() > limits::POLICY_RULES {
            return Err(
                Error::invalid(format!("The limit is {} rules.", limits::POLICY_RULES)).hint("Use wider globs.")
            );
        }
        Policy::of(&settings).and_then(|_| settings.budgets.check())?;
        if to_payload(&settings).to_string().len() > limits::TEXT_BYTES {
            let error = Error::invalid(format!("The settings are over the limit of {} bytes.", limits::TEXT_BYTES));
            return Err(error.hint("Put a long command in a script in the repo."));
        }
        if gix::validate::reference::branch_name(format!("refs/heads/{}", settings.branch).as_str().into()).is_err()
            || settings.branch.len() > 200
        {
            return Err(Error::invalid(format!("`{}` cannot be a branch's name.", settings.branch))
                .hint("Give one such as `main`."));
        }
        settings.readable.retain(|path| !path.is_empty());
        if let Some(path) = settings.readable.iter().find(|path| !path.starts_with(['/', '~'])) {
            let error = Error::invalid(format!("`{path}` is not a full path."));
            return Err(error.hint("Start it with `/` or `~/`."));
        }
        settings.copy.retain(|path| !path.is_empty());
        let is_inside = |path: &str| {
            Path::new(path).components().all(|part| matches!(part, Component::Normal(name) if name != ".git"))
        };
        if let Some(path) = settings.copy.iter().find(|path| !is_inside(path)) {
            let error = Error::invalid(format!("`{path}` cannot be copied into checkouts."));
            return Err(error.hint("Give a file's path from the top of the repo, such as `.env.test`."));
        }
        if !(1..=7 * 86_400).contains(&settings.verify_timeout) {
            return Err(Error::invalid("The verify timeout is out of range.").hint("Give between 1s and 168h."));
        }
        Ok(settings)
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.verify_timeout)
    }
}

/// Who may approve a change. Each is stricter than those before it.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display, EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum ReviewPolicy {
    Any,
    Other,
    Person,
}

impl ReviewPolicy {
    pub fn check(self, reviewer: &Caller, submitter: &AgentId) -> Result<()> {
        match self {
            Self::Other if reviewer.agent == *submitter => {
                Err(Error::forbidden("You submitted this change, and its review setting is `other`.")
                    .hint("Have someone else approve it, or run `zz repo set --review person`."))
            }
            Self::Person if !reviewer.is_person() => Err(Error::forbidden("Only a person may approve this change.")
                .hint("Run `zz review` yourself, outside any agent.")),
            _ => Ok(()),
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Any => "any maintainer or their model may approve",
            Self::Other => "anyone but the submitter may approve",
            Self::Person => "only a person may approve",
        }
    }
}

/// Each Role includes those before it.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display, EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(ascii_case_insensitive)]
pub enum Role {
    Viewer,
    Contributor,
    Maintainer,
    Owner,
}

/// Who is behind a request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Caller {
    pub agent: AgentId,
    /// Set for a loop and its child processes, under any identity.
    pub autonomous: bool,
}

impl Caller {
    pub fn is_person(&self) -> bool {
        !self.autonomous && self.agent.managed_name().is_none()
    }
}

//! What the commands that work in the user's own clone share: finding it, its settings, and `zz allow`.

use std::path::{Component, Path, PathBuf};

use serde_json::json;

use super::context::Context;
use super::output::remark;
use super::settings::one_of;
use crate::agent::context::{DiffScope, Focus};
use crate::agent::{Leeway, Permissions, Project, Setup, Sources, Which, hub_layer, settings_folder};
use crate::config::{self, AUTONOMOUS, Config, RuleLists};
use crate::error::{Error, ErrorKind, Result};
use crate::git::Git;
use crate::protocol::limits;

#[derive(clap::Args, Default)]
pub struct CloneArgs {
    /// The git repo to work in [default: the current folder's]
    #[arg(long, short, global = true, value_name = "PATH")]
    repo: Option<PathBuf>,
}

impl CloneArgs {
    pub fn open(&self, context: &Context) -> Result<Git> {
        let git = Git::discover(&self.folder(context))?;
        git.top()?;
        Ok(git)
    }

    pub fn is_given(&self) -> bool {
        self.repo.is_some()
    }

    pub fn folder(&self, context: &Context) -> PathBuf {
        self.repo.as_ref().map_or_else(|| context.cwd.clone(), |path| context.cwd.join(path))
    }
}

/// `path` as git names it. A relative one is from the current folder if it is there, and else from the repo's top.
pub fn inside(context: &Context, git: &Git, path: &Path) -> Result<PathBuf> {
    let (root, mut full) = (git.top()?, PathBuf::new());
    let is_here = context.cwd.starts_with(root) && context.cwd.join(path).symlink_metadata().is_ok();
    for part in if is_here { &context.cwd } else { root }.join(path).components() {
        match part {
            Component::ParentDir => drop(full.pop()),
            part => full.push(part),
        }
    }
    let through_links = || Some(full.parent()?.canonicalize().ok()?.join(full.file_name()?));
    let found = [Some(full.clone()), through_links()]
        .into_iter()
        .flatten()
        .find_map(|it| Some(it.strip_prefix(root).ok()?.to_owned()));
    found.filter(|inside| !inside.starts_with(".git")).ok_or_else(|| {
        Error::invalid(format!("{} is outside the repo's files.", path.display()))
            .hint(format!("Give a path in {}.", root.display()))
    })
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Permissions")]
pub struct LeewayArgs {
    /// Allow only these calls of their kind of tool, with no question: `Bash(npm run *),Read(src/**)`
    #[arg(long = "allowedTools", alias = "allowed-tools", value_name = "RULES")]
    allowed: Vec<String>,
    /// Deny these calls, whatever else allows them
    #[arg(long = "disallowedTools", alias = "disallowed-tools", value_name = "RULES")]
    disallowed: Vec<String>,
    /// Give verify and the model's commands the network
    #[arg(long)]
    allow_network: bool,
}

impl LeewayArgs {
    pub fn leeway(&self, context: &Context) -> Leeway {
        let rules = RuleLists { allow: self.allowed.clone(), deny: self.disallowed.clone() };
        Leeway { rules, network: self.allow_network, no_sandbox: context.no_sandbox() }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Context")]
pub struct FocusArgs {
    /// The file that the task is about
    #[arg(long, short, value_name = "PATH")]
    file: Option<PathBuf>,
    /// The text that the task is about
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    selection: Option<String>,
    /// Whose uncommitted changes to show: primary (the file's), or ast_related (also its imports')
    #[arg(long, default_value = "primary", value_name = "SCOPE", value_parser = one_of::<DiffScope>("primary or ast_related"))]
    diff_scope: DiffScope,
    /// The most characters in the opening prompt [default: 30000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    budget_chars: Option<u32>,
}

impl FocusArgs {
    pub fn focus(&self, context: &Context, git: &Git) -> Result<Focus> {
        self.selection
            .iter()
            .filter(|it| !it.trim().is_empty())
            .try_for_each(|it| limits::check_text("selection", it))?;
        let file = self.file.as_ref().map(|path| inside(context, git, path)).transpose()?;
        Ok(Focus {
            file: file.map(|path| path.display().to_string()),
            selection: self.selection.clone(),
            scope: self.diff_scope,
            mentioned: Vec::new(),
        })
    }

    pub fn flags(&self) -> Config {
        let mut flags = Config::default();
        flags.context_chars = self.budget_chars.map(|chars| chars as usize);
        flags
    }
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Settings")]
pub struct ConfigArgs {
    /// Read this file in place of the repo's .zz/config.json
    #[arg(long, value_name = "PATH", conflicts_with = "no_config_file")]
    config: Option<PathBuf>,
    /// Read no config file of the repo's
    #[arg(long)]
    no_config_file: bool,
    #[command(flatten)]
    leeway: LeewayArgs,
}

impl ConfigArgs {
    /// `flags` are a command's own.
    pub fn sources(&self, context: &Context, root: Option<&Path>, flags: Config) -> Result<Sources> {
        let leeway = self.leeway.leeway(context);
        Permissions::new(&Config::default(), &leeway.rules, None, &context.env)
            .map_err(|error| Error { kind: ErrorKind::Usage, ..error })?;
        let in_repo = |path: &PathBuf| root.map(|root| root.join(path)).filter(|path| path.exists());
        let named = self.config.as_ref().map(|path| in_repo(path).unwrap_or_else(|| context.cwd.join(path)));
        let sources = Sources::new(context.home.clone(), context.env.clone(), context.config.clone(), leeway);
        Ok(Sources { named, skips_files: self.no_config_file, flags, ..sources })
    }
}

#[derive(clap::Args, Default)]
pub struct SessionArgs {
    /// Carry on the latest session in this clone
    #[arg(long = "continue", conflicts_with = "resume")]
    continues: bool,
    /// Carry on the session whose id starts so
    #[arg(long, value_name = "ID")]
    resume: Option<String>,
}

impl SessionArgs {
    pub fn which(&self) -> Which {
        self.resume.clone().map_or(if self.continues { Which::Latest } else { Which::New }, Which::Named)
    }
}

pub async fn project(context: &Context, git: Git, mut setup: Setup) -> Result<Project> {
    let linked = context.client()?.repo_at_if_reachable(git.top()?, |why| setup.warnings.push(why)).await?;
    Project::open(git, context.client()?, linked, setup)
}

#[derive(clap::Args)]
pub struct AllowArgs {
    /// A repo that you have no clone of [default: this clone's]
    #[arg(value_name = "REPO")]
    name: Option<String>,
    #[command(flatten)]
    clone: CloneArgs,
}

pub async fn allow(context: &Context, args: AllowArgs) -> Result<()> {
    if context.env.get(AUTONOMOUS).is_some() {
        return Err(
            Error::forbidden("Only a person may accept settings.").hint("Run `zz allow` yourself, outside any agent.")
        );
    }
    let (root, repo) = match args.name {
        Some(name) => context.repo(Some(name)).await.map(|repo| (repo.path.clone(), Some(repo)))?,
        None => {
            let root = args.clone.open(context)?.top()?.to_owned();
            (Some(root.clone()), context.client()?.repo_at(&root).await?)
        }
    };
    let mut layers = config::repo_layers(&context.env, root.as_deref().map(settings_folder).as_deref(), None, true)?;
    if let Some(repo) = repo {
        context.client()?.fetch(&repo, &[]).await?;
        layers.extend(crate::work::committed_settings(&repo)?.into_iter().chain(hub_layer(&repo)?));
    }
    let mut accepted = Vec::new();
    for layer in layers {
        let keys = layer.withheld(&context.home, false);
        if !keys.is_empty() {
            remark(&format!("{}:\n{}", layer.path.display(), layer.redacted()));
            layer.accept(&context.home)?;
            accepted.push(json!({ "path": layer.path.to_string_lossy(), "keys": keys }));
        }
    }
    context.out.result(&accepted, |accepted| {
        let done = "Accepted, until that text changes.";
        if accepted.is_empty() { "No setting here waits to be accepted." } else { done }.to_owned()
    })
}

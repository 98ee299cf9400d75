//! What the commands that work in the user's own clone share: finding it, its settings, and `zz allow`.

use std::path::{Component, Path, PathBuf};

use serde_json::json;

use super::context::Context;
use super::output::remark;
use super::settings::one_of;
use crate::agent::context::{DiffScope, Focus};
use crate::agent::{Leeway, Permissions, Project, Setup};
use crate::config::{self, AUTONOMOUS, CONFIG_PATH, Config, Layer, RuleLists};
use crate::error::{Error, Result};
use crate::git::Git;
use crate::protocol::limits;
use crate::secrets::Secrets;

#[derive(clap::Args)]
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
        })
    }

    pub fn apply_to(&self, config: &mut Config) {
        config.context_chars = self.budget_chars.map(|chars| chars as usize).or(config.context_chars);
    }
}

#[derive(clap::Args)]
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
    pub fn layers(&self, context: &Context, root: Option<&Path>) -> Result<Vec<Layer>> {
        let in_repo = |path: &PathBuf| root.map(|root| root.join(path)).filter(|path| path.exists());
        let named = self.config.as_ref().map(|path| in_repo(path).unwrap_or_else(|| context.cwd.join(path)));
        config::repo_layers(&context.env, root.map(settings_folder).as_deref(), named.as_deref(), !self.no_config_file)
    }

    /// With a warning for each thing in `layers` that is ignored. `adjust` applies a command's own flags.
    pub fn setup(
        &self,
        context: &Context,
        root: Option<&Path>,
        layers: Vec<Layer>,
        adjust: impl FnOnce(&mut Config),
    ) -> Result<(Setup, Vec<String>)> {
        let leeway = self.leeway.leeway(context);
        Permissions::new(&Config::default(), &leeway.rules, None, &context.env)
            .map_err(|error| Error::usage(error.message).hint(error.hint.unwrap_or_default()))?;
        let (mut config, warnings) = leeway.settle(&context.home, &context.config, layers);
        adjust(&mut config);
        let permissions = Permissions::new(&config, &leeway.rules, root, &context.env)?;
        let secrets: Secrets = context.env.all_secrets(config.api_key.iter().chain(config.headers.values()));
        Ok((
            Setup { home: context.home.clone(), env: context.env.clone(), config, leeway, permissions, secrets },
            warnings,
        ))
    }
}

/// A linked worktree with no settings of its own has those of the main clone.
fn settings_folder(root: &Path) -> PathBuf {
    let has_settings = |folder: &Path| [CONFIG_PATH, ".salmonloop/config"].iter().any(|it| folder.join(it).exists());
    let main = || Some(Git::open(root).ok()?.common_dir().parent()?.to_owned()).filter(|main| has_settings(main));
    (root.join(".git").is_file() && !has_settings(root)).then(main).flatten().unwrap_or_else(|| root.to_owned())
}

pub async fn project(context: &Context, git: Git, setup: Setup) -> Result<Project> {
    let linked = context.repo_at(git.top()?).await?;
    Project::open(git, context.client()?, linked, setup)
}

pub async fn allow(context: &Context, args: CloneArgs) -> Result<()> {
    if context.env.get(AUTONOMOUS).is_some() {
        return Err(
            Error::forbidden("Only a person may accept settings.").hint("Run `zz allow` yourself, outside any agent.")
        );
    }
    let git = args.open(context)?;
    let mut layers = config::repo_layers(&context.env, Some(&settings_folder(git.top()?)), None, true)?;
    if let Some(repo) = context.repo_at(git.top()?).await?.filter(|repo| repo.path.is_none()) {
        layers.extend(crate::work::committed_settings(&repo)?);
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

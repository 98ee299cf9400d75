//! `zz top`, and what the commands that open the full-screen app share.

use std::path::Path;

use super::chat::ChatArgs;
use super::context::{Context, stop_on_signal};
use super::output::has_terminal;
use super::work::finish_landing;
use crate::error::{Error, Result};
use crate::forge::ops::{RepoList, RepoServed};

use crate::protocol::Repo;
use crate::provider::Provider;
use crate::runtime::Place;
use crate::tui::{self, App, Tab, Watched};
use crate::work::{ModelSource, Options, Program, Surroundings};

const TABS: [Tab; 6] = [Tab::Explore, Tab::Lanes, Tab::Ladder, Tab::Protocol, Tab::Review, Tab::Assist];

#[derive(clap::Args)]
pub struct TopArgs {
    /// Repos to watch, separated by commas [default: those in config.json, else this clone's and those that running workers serve]
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    repos: Vec<String>,
}

pub async fn run(context: &Context, args: TopArgs) -> Result<()> {
    need_terminal(context, "zz top", "use `zz lane list` or `zz ask list`")?;
    let chat = ChatArgs::default().launch(context)?;
    let clone = chat.clone.as_ref().map(|(root, _)| root.clone());
    let mut app = dashboard(context, &args.repos, clone.as_deref()).await?;
    if let (true, Some(clone)) =
        (app.watched.repos.is_empty() && app.banner.is_none() && app.first_tab == Tab::Explore, clone)
    {
        (app.folder, app.offers_link) = (clone, true);
    }
    open(context.surroundings()?, App { chat: Some(chat), ..app }).await
}

pub fn need_terminal(context: &Context, command: &str, otherwise: &str) -> Result<()> {
    if has_terminal() && !context.out.json {
        return Ok(());
    }
    let error = Error::usage(format!("`{command}` is a full-screen view, and needs a terminal."));
    Err(error.hint(format!("In a script, {otherwise}.")))
}

/// Watches the repos that are named, or else that of `clone` and those that workers serve.
pub async fn dashboard(context: &Context, names: &[String], clone: Option<&Path>) -> Result<App> {
    let named = context.repos_named(names).await?;
    let mut banner = None;
    let here = context.client()?.repo_at_if_reachable(clone.unwrap_or(&context.cwd), |why| banner = Some(why)).await?;
    let mut app = App { banner, ..app(context, &TABS, named.as_deref().unwrap_or(here.as_slice())) };
    app.watched.has_the_hubs = names.is_empty();
    if named.is_none() {
        app.watched.grows = true;
        app.watched.repos.extend(context.client()?.call(RepoServed {}).await?);
        // Beside a hub's repos, the lack of those here would look like their loss.
        if here.is_none() && context.client()?.hub().is_some() {
            app.watched
                .repos
                .extend(context.client()?.here().call(RepoList::default()).await?.into_iter().map(|repo| repo.slug));
        }
    }
    if !app.watched.repos.is_empty() || context.client()?.hub().is_some_and(|hub| hub.username().is_some()) {
        app.first_tab = Tab::Lanes;
    }
    app.agents = Place::find(&context.cwd, None, None, &context.env, &context.home).ok().filter(Place::has_agents);
    if app.agents.is_some() {
        app.tabs.push(Tab::Agents);
        app.first_tab = if app.first_tab == Tab::Lanes { Tab::Lanes } else { Tab::Agents };
    }
    Ok(app)
}

/// With no worker running.
pub fn app(context: &Context, tabs: &[Tab], repos: &[Repo]) -> App {
    let model = Provider::choose(&Default::default(), &context.env, &context.config).ok().map(ModelSource::Provider);
    let saved = context.config.with.as_ref().filter(|_| context.env.get("ZZ_PROVIDER").is_none());
    let program = saved.and_then(|name| Program::preset(name, &context.env).ok());
    App {
        tabs: tabs.to_vec(),
        first_tab: tabs.first().copied().unwrap_or(Tab::Lanes),
        watched: Watched { repos: repos.iter().map(|repo| repo.slug.clone()).collect(), ..Watched::default() },
        worker: Options { model: model.filter(|_| program.is_none()), program, ..Options::new(Vec::new(), false) },
        landing: Vec::new(),
        banner: None,
        config: context.config.clone(),
        folder: context.cwd.clone(),
        offers_link: false,
        chat: None,
        agents: None,
    }
}

pub async fn open(at: Surroundings, app: App) -> Result<()> {
    let stop = stop_on_signal()?;
    let landing = tui::run(at.clone(), app, stop.clone()).await?;
    if stop.is_cancelled() { Err(Error::interrupted()) } else { finish_landing(at, landing, &stop).await }
}

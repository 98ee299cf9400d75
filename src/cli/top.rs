//! `zz top`, and what the commands that open the full-screen app share.

use super::context::{Context, stop_on_signal};
use super::output::has_terminal;
use super::work::finish_landing;
use crate::error::{Error, Result};
use crate::forge::ops::RepoServed;
use crate::git::Git;
use crate::protocol::Repo;
use crate::provider::Provider;
use crate::tui::{self, App, Tab, Watched};
use crate::work::{ModelSource, Options, Surroundings};

const TABS: [Tab; 5] = [Tab::Explore, Tab::Lanes, Tab::Ladder, Tab::Protocol, Tab::Review];

#[derive(clap::Args, Default)]
pub struct TopArgs {
    /// Repos to watch, separated by commas [default: those in config.json, else this clone's and those that running workers serve]
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    repos: Vec<String>,
}

pub async fn run(context: &Context, args: TopArgs) -> Result<()> {
    if !has_terminal() || context.out.json {
        return Err(Error::usage("`zz top` is a full-screen view, and needs a terminal.")
            .hint("In a script, use `zz lane list` or `zz ask list`."));
    }
    let (named, here) = (context.repos_named(&args.repos).await?, context.repo_here().await?);
    let mut app = app(context, &TABS, named.as_deref().unwrap_or(here.as_slice()));
    if named.is_none() {
        app.watched.grows = true;
        app.watched.repos.extend(context.client()?.call(RepoServed {}).await?);
    }
    let clone = || Some(Git::discover(&context.cwd).ok()?.work_tree()?.to_owned());
    if !app.watched.repos.is_empty() {
        app.first_tab = Tab::Lanes;
    } else if let Some(clone) = clone() {
        (app.folder, app.offers_link) = (clone, true);
    }
    open(context.surroundings()?, app).await
}

/// With no worker running.
pub fn app(context: &Context, tabs: &[Tab], repos: &[Repo]) -> App {
    let model = Provider::choose(&Default::default(), &context.env, &context.config).ok().map(ModelSource::Provider);
    App {
        tabs: tabs.to_vec(),
        first_tab: tabs.first().copied().unwrap_or(Tab::Lanes),
        watched: Watched { repos: repos.iter().map(|repo| repo.slug.clone()).collect(), grows: false },
        worker: Options { model, ..Options::new(Vec::new(), false) },
        landing: Vec::new(),
        banner: None,
        config: context.config.clone(),
        folder: context.cwd.clone(),
        offers_link: false,
    }
}

pub async fn open(at: Surroundings, app: App) -> Result<()> {
    let stop = stop_on_signal()?;
    let landing = tui::run(at.clone(), app, stop.clone()).await?;
    if stop.is_cancelled() { Err(Error::interrupted()) } else { finish_landing(at, landing, &stop).await }
}

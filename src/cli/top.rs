//! `zz top`, and what the commands that open the full-screen app share.

use super::context::{Context, stop_on_signal};
use super::output::has_terminal;
use super::work::finish_landing;
use crate::error::{Error, Result};
use crate::protocol::Repo;
use crate::tui::{self, App, Tab, Theme};
use crate::work::Surroundings;

#[derive(clap::Args, Default)]
pub struct TopArgs {
    /// Repos to watch, separated by commas [default: those in config.json, else all]
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    repos: Vec<String>,
}

pub async fn run(context: &Context, args: TopArgs) -> Result<()> {
    if !has_terminal() || context.out.json {
        return Err(Error::usage("`zz top` is a full-screen view, and needs a terminal.")
            .hint("In a script, use `zz lane list` or `zz ask list`."));
    }
    let repos = context.repos_named(&args.repos).await?;
    open(context.surroundings()?, app(context, &[Tab::Lanes, Tab::Protocol, Tab::Review], repos.as_deref())?).await
}

pub fn app(context: &Context, tabs: &[Tab], repos: Option<&[Repo]>) -> Result<App> {
    Ok(App {
        tabs: tabs.to_vec(),
        first_tab: tabs.first().copied().unwrap_or(Tab::Lanes),
        repos: repos.map(|repos| repos.iter().map(|repo| repo.slug.clone()).collect()),
        worker: None,
        landing: Vec::new(),
        banner: None,
        theme: Theme::load(context.config.theme.as_deref(), &context.home)?,
    })
}

pub async fn open(at: Surroundings, app: App) -> Result<()> {
    let stop = stop_on_signal()?;
    let landing = tui::run(at.clone(), app, stop.clone()).await?;
    if stop.is_cancelled() { Err(Error::interrupted()) } else { finish_landing(at, landing, &stop).await }
}

//! `zz demo`

use std::sync::Arc;
use std::time::Duration;

use clap::value_parser;

use super::context::Context;
use super::models::ModelArgs;
use super::output::{has_terminal, remark};
use super::{top, work};
use crate::config::Home;
use crate::demo::Demo;
use crate::error::{Context as _, Error, Result};
use crate::git::GitCommand;
use crate::protocol::ReviewPolicy;
use crate::tui::{App, Tab};
use crate::work::{ModelSource, Options};

const RECORDED: &str = "Recorded edits, no model. Claims, shards, verify, review and merge are real.";

#[derive(clap::Args)]
#[command(
    after_help = "Without --provider or --model, the demo plays recorded edits. The sample's tests need `cargo`."
)]
pub struct DemoArgs {
    #[command(flatten)]
    model: ModelArgs,
    /// How many agents work at once
    #[arg(long, short, default_value_t = 3, value_name = "N", value_parser = value_parser!(u8).range(1..=16))]
    jobs: u8,
    /// Run to the end unattended, with a log: the agents approve the changes
    #[arg(long)]
    stdio: bool,
    /// Keep the sample repo and its queue afterwards
    #[arg(long)]
    keep: bool,
}

pub async fn run(context: &Context, args: DemoArgs) -> Result<()> {
    if !std::env::split_paths(context.env.get("PATH").unwrap_or_default()).any(|folder| folder.join("cargo").exists()) {
        return Err(Error::not_found("The sample's tests need `cargo`, which is not on PATH.")
            .hint("Install Rust, or link a repo of your own: `zz repo add`."));
    }
    let is_unattended = args.stdio || context.out.json || !has_terminal();
    let provider = args.model.is_given().then(|| args.model.provider(context)).transpose()?;
    let demo = Arc::new(Demo::load(Duration::from_millis(if is_unattended { 0 } else { 700 }))?);
    let folder = tempfile::Builder::new()
        .prefix("zz-demo-")
        .disable_cleanup(args.keep)
        .tempdir()
        .context("make a folder for the demo")?;
    let at = context.surroundings_in(Home::at(folder.path().join("home")))?;
    let repo = demo
        .set_up(&at.client, folder.path(), if is_unattended { ReviewPolicy::Any } else { ReviewPolicy::Person })
        .await?;
    let clone = repo.path.clone().unwrap_or_default();
    if args.keep {
        remark(&format!(
            "The sample is in {}. To reach its queue, set ZZ_HOME={}",
            clone.display(),
            at.home.path().display()
        ));
    }
    let banner = provider.is_none().then(|| RECORDED.to_owned());
    let options = Options {
        jobs: args.jobs.into(),
        model: Some(provider.map_or(ModelSource::Ready(demo), ModelSource::Provider)),
        ..Options::new(vec![repo], is_unattended)
    };
    if is_unattended {
        banner.iter().for_each(|banner| context.out.progress(banner));
        work::run_with_log(at, options, &context.out).await?;
    } else {
        let app = top::app(context, &work::TABS, &options.repos);
        top::open(at, App { first_tab: Tab::Lanes, worker: options, banner, ..app }).await?;
    }
    let log = GitCommand::new(&clone, ["log", "--format=  %h %s", "--no-show-signature", "main"]).run()?;
    context.out.progress(&format!("The sample's main branch:\n{}", String::from_utf8_lossy(&log)));
    remark("To use zz on your own code, run `zz repo add` in a clone.");
    Ok(())
}

//! `zz insight`

use clap::{Args, Subcommand};

use super::context::Context;
use super::steer::{self, TargetArgs};
use crate::error::Result;
use crate::forge::ops::{InsightAdd, InsightList, Order};
use crate::protocol::{Insight, InsightKind, Lesson};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct InsightArgs {
    #[command(subcommand)]
    command: Option<InsightCommand>,
    repo: Option<String>,
    /// How things are done here
    #[arg(long, value_name = "NOTE", group = "note")]
    norm: Option<String>,
    /// What looks right, and is not
    #[arg(long, value_name = "NOTE", group = "note")]
    trap: Option<String>,
    /// The files that it is about, from the top of the repo and as in .gitignore [default: all]
    #[arg(long, value_name = "GLOB", requires = "note")]
    path: Option<String>,
}

#[derive(Subcommand)]
enum InsightCommand {
    /// List the insights, with those that do not count yet
    List { repo: Option<String> },
    /// Have one count, which an agent or a contributor has added
    #[command(override_usage = "zz insight accept [REPO] <ID> [OPTIONS]")]
    Accept(TargetArgs),
    /// Remove one
    #[command(override_usage = "zz insight remove [REPO] <ID> [OPTIONS]")]
    Remove(TargetArgs),
}

pub async fn run(context: &Context, args: InsightArgs) -> Result<()> {
    let name = match args.command {
        Some(InsightCommand::Accept(target)) => return steer::run(context, Order::Accept, target, false).await,
        Some(InsightCommand::Remove(target)) => return steer::run(context, Order::Forget, target, false).await,
        Some(InsightCommand::List { repo }) => repo,
        None => args.repo,
    };
    let (client, repo) = (context.client()?, context.repo(name).await?.slug);
    let note = args.norm.map(|note| (InsightKind::Norm, note)).or(args.trap.map(|note| (InsightKind::Trap, note)));
    let Some((kind, note)) = note else {
        return context.out.result(&client.call(InsightList { repo }).await?, |it| Insight::table(it));
    };
    let added = client.call(InsightAdd { repo, lesson: Lesson { kind, note, path: args.path }, ask: None }).await?;
    context.out.result(&added, Insight::fate)
}

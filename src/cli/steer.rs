//! `zz hold`, `resume`, `veto`, `stop`, `drop` and `roll`, and a repo's policy and budgets.

use clap::{Args, Subcommand};

use super::context::{Context, stop_on_signal};
use super::output::{agrees, remark};
use crate::error::{Error, Result};
use crate::forge::ops::{Order, Steer, Steered};
use crate::protocol::{Amount, Per, Price, Repo, Timestamp, time_ago};

#[derive(Args)]
pub struct Why {
    /// Why, for the history
    #[arg(long, short = 'm', default_value = "", hide_default_value = true, value_name = "TEXT")]
    reason: String,
}

#[derive(Args)]
pub struct TargetArgs {
    #[arg(num_args = 1..=2, required = true, hide = true)]
    arguments: Vec<String>,
    #[command(flatten)]
    why: Why,
}

#[derive(Args)]
pub struct GraveArgs {
    #[command(flatten)]
    target: TargetArgs,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

#[derive(Args)]
pub struct RollArgs {
    #[arg(num_args = 0..=2, required_unless_present = "by", hide = true)]
    arguments: Vec<String>,
    /// Revert all that this agent has landed
    #[arg(long, value_name = "AGENT", requires = "since")]
    by: Option<String>,
    /// Since a time such as 2027-01-04 or "2027-01-04 09:30", or for the last 2h or 3d
    #[arg(long, value_name = "TIME", requires = "by", value_parser = time_ago)]
    since: Option<Timestamp>,
    #[command(flatten)]
    why: Why,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

#[derive(Subcommand)]
pub enum PolicyCommand {
    /// Show who may approve changes to which paths
    Show { repo: Option<String> },
    /// Set who may approve changes to a glob: any, other or person. `default` removes its rule
    #[command(override_usage = "zz repo policy set [REPO] <GLOB> <REVIEW> [OPTIONS]")]
    Set {
        #[arg(num_args = 2..=3, required = true, hide = true)]
        arguments: Vec<String>,
        #[command(flatten)]
        why: Why,
    },
}

#[derive(Args)]
pub struct BudgetArgs {
    repo: Option<String>,
    /// For each task: tokens or money, such as 500k, 5usd, 2m+5usd or none
    #[arg(long, value_name = "AMOUNT")]
    ask: Option<Amount>,
    /// For each worker's identity, in a day
    #[arg(long, value_name = "AMOUNT")]
    worker: Option<Amount>,
    /// For the whole repo, in a day
    #[arg(long, value_name = "AMOUNT")]
    day: Option<Amount>,
    /// Dollars for a million tokens, as MODEL=INPUT/OUTPUT[/CACHED] or MODEL=none (may be repeated)
    #[arg(long, value_name = "PRICE", value_parser = price)]
    price: Vec<(String, Option<Price>)>,
    #[command(flatten)]
    why: Why,
}

fn price(text: &str) -> Result<(String, Option<Price>), String> {
    let (model, price) = text
        .rsplit_once('=')
        .filter(|(model, _)| !model.trim().is_empty())
        .ok_or("use MODEL=INPUT/OUTPUT, such as gpt-5=1.25/10")?;
    Ok((model.trim().to_owned(), (price != "none").then(|| price.parse()).transpose()?))
}

/// With `asks`, it shows what it will do first.
pub async fn give(context: &Context, repo: &Repo, order: Order, Why { reason }: Why, asks: bool) -> Result<Steered> {
    let (client, trial) = (context.client()?, Steer { reason, ..Steer::trial(repo.slug.clone(), order) });
    let plan = if asks { client.call(trial.clone()).await? } else { Steered::default() };
    if asks {
        remark(&format!("If you go on:\n  {}", plan.effects.join("\n  ")));
        agrees().then_some(()).ok_or_else(|| Error::failed("Nothing was done.").hint("Give `--yes` to go on."))?;
    }
    let steered = client.call(trial.after(&plan)).await?;
    context.out.result(&steered, |it| if asks { "Done.".to_owned() } else { it.effects.join("\n") }).map(|()| steered)
}

pub async fn run(context: &Context, order: fn(String) -> Order, args: TargetArgs, asks: bool) -> Result<()> {
    let (repo, [target]) = context.repo_and(args.arguments).await?;
    give(context, &repo, order(target), args.why, asks).await.map(drop)
}

pub async fn run_grave(context: &Context, order: fn(String) -> Order, args: GraveArgs) -> Result<()> {
    run(context, order, args.target, !args.yes).await
}

pub async fn roll(context: &Context, args: RollArgs) -> Result<()> {
    let (repo, order) = match args.by.zip(args.since) {
        Some((agent, since)) => (context.repo_and::<0>(args.arguments).await?.0, Order::RollBy { agent, since }),
        None => context.repo_and(args.arguments).await.map(|(repo, [target])| (repo, Order::Roll(target)))?,
    };
    let reverts = give(context, &repo, order, args.why, !args.yes).await?.asks;
    super::work::land_approved(context, vec![repo.clone()], &stop_on_signal()?).await?;
    let mut waiting = Vec::new();
    for id in reverts {
        let ask = context.client()?.call(crate::forge::ops::AskGet { repo: repo.slug.clone(), id }).await?;
        waiting.extend(ask.outcome.is_none().then(|| ask.id.to_string()));
    }
    (!waiting.is_empty())
        .then(|| remark(&format!("Not landed yet: {}. `zz ps` says why.", crate::text::some_of(&waiting))));
    Ok(())
}

pub async fn policy(context: &Context, command: PolicyCommand) -> Result<()> {
    match command {
        PolicyCommand::Show { repo } => {
            let settings = context.repo(repo).await?.settings;
            let shown = serde_json::json!({ "review": settings.review, "policy": settings.policy });
            context.out.result(&shown, |_| settings.policy_table())
        }
        PolicyCommand::Set { arguments, why } => {
            let (repo, [glob, review]) = context.repo_and(arguments).await?;
            give(context, &repo, Order::policy(&glob, &review)?, why, false).await.map(drop)
        }
    }
}

pub async fn budget(context: &Context, args: BudgetArgs) -> Result<()> {
    let (repo, limits) =
        (context.repo(args.repo).await?, [(Per::Ask, args.ask), (Per::Worker, args.worker), (Per::Day, args.day)]);
    let limits = Vec::from_iter(limits.into_iter().filter_map(|(per, limit)| Some((per, limit?))));
    if limits.is_empty() && args.price.is_empty() {
        return context.out.result(&repo.settings.budgets, |budgets| budgets.table());
    }
    give(context, &repo, Order::Budget { limits, prices: args.price }, args.why, false).await.map(drop)
}

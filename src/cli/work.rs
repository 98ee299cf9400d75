//! `zz work`, and running the loop with its log on a stream.

use std::time::Duration;

use clap::value_parser;
use serde::Serialize;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::clone::LeewayArgs;
use super::context::{Context, Watch, stop_on_signal};
use super::models::ModelArgs;
use super::output::{Output, has_terminal, local_time, mark, remark};
use super::progress::patiently;
use super::repo::warn_of_uncommitted;
use super::settings::{one_of, seconds};
use super::top;
use crate::agent::{MAX_TURNS, Sources};
use crate::assist::Launch;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::forge::Client;
use crate::forge::ops::AskList;
use crate::git::Git;
use crate::protocol::{Ask, AskId, AskKind, AskStatus, Repo, Role, Scope};
use crate::text;
use crate::tui::{App, Tab};
use crate::work::{self, MAX_JOBS, ModelSource, Options, Program, Surroundings, Update};
use crate::workspace::Sandbox;

pub const TABS: [Tab; 5] = [Tab::Activity, Tab::Lanes, Tab::Ladder, Tab::Protocol, Tab::Review];

const ASSIST_TABS: [Tab; 5] = [Tab::Lanes, Tab::Unclaimed, Tab::Assist, Tab::Ladder, Tab::Protocol];

#[derive(clap::Args)]
pub struct WorkArgs {
    #[command(flatten)]
    watch: Watch,
    /// coordinator takes only landings and requests, and contributor everything else
    #[arg(long, default_value = "all", value_parser = one_of::<Scope>("all, coordinator or contributor"))]
    scope: Scope,
    #[command(flatten)]
    model: ModelArgs,
    /// Have a shell command do the tasks. It gets the prompt on stdin and the task in ZZ_TASK
    #[arg(long, value_name = "CMD", group = "program")]
    exec: Option<String>,
    /// Have another agent do the tasks and the reviews: codex, claude, gemini, opencode or aider
    #[arg(long, value_name = "NAME", group = "program")]
    with: Option<String>,
    /// The same, with a shell command that starts any ACP agent
    #[arg(long, value_name = "CMD", group = "program")]
    acp: Option<String>,
    /// How long such a program may take each time that it is asked
    #[arg(long, default_value = "1h", value_name = "TIME", value_parser = seconds)]
    agent_timeout: u64,
    /// How many Asks to work on at once
    #[arg(long, short, default_value_t = 1, value_name = "N", value_parser = value_parser!(u8).range(1..=i64::from(MAX_JOBS)))]
    jobs: u8,
    /// Give up on an Ask after this many replies of the model
    #[arg(long, default_value_t = MAX_TURNS, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_turns: u32,
    /// New Asks wake the loop at once. This is how often it also looks by itself
    #[arg(long, default_value_t = 1000, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    poll_ms: u32,
    /// Do one Ask at a time yourself, in conversation with the model
    #[arg(long, conflicts_with_all = ["program", "stdio", "until_idle"])]
    assist: bool,
    /// Print a log in place of the full-screen view
    #[arg(long)]
    stdio: bool,
    /// Exit when there is nothing left to take: with 1 if an Ask got stuck. Implies --stdio
    #[arg(long)]
    until_idle: bool,
    #[command(flatten)]
    leeway: LeewayArgs,
}

async fn assist(context: &Context, args: WorkArgs) -> Result<()> {
    top::need_terminal(context, "zz work --assist", "use `zz ask claim` and `zz repo submit`")?;
    let at = Surroundings { leeway: args.leeway.leeway(context), ..context.surroundings()? };
    let sources = Sources { flags: Config::of_variables(&context.env), ..at.sources() };
    let chat =
        Some(Launch { sources, choice: args.model.choice(), clone: None, flow: None, max_turns: args.max_turns });
    let app = top::dashboard(context, &args.watch.names(), None).await?;
    let model = args.model.provider(context).ok().map(ModelSource::Provider);
    let worker = Options { model, scope: args.scope, jobs: args.jobs.into(), ..app.worker };
    top::open(at, App { tabs: ASSIST_TABS.into(), first_tab: Tab::Lanes, chat, worker, ..app }).await
}

pub async fn run(context: &Context, args: WorkArgs) -> Result<()> {
    if args.assist {
        return assist(context, args).await;
    }
    let repos = context.repos_to_serve(&args.watch, Role::Contributor).await?;
    let saved =
        context.config.with.as_ref().filter(|_| !args.model.is_given() && context.env.get("ZZ_PROVIDER").is_none());
    let program = match (args.exec.map(Program::Exec).or(args.acp.map(Program::Acp)), args.with.as_ref().or(saved)) {
        (None, Some(name)) => Some(Program::preset(name, &context.env)?),
        (program, _) => program,
    };
    // With a program, a model is used only if the user has named one. One that can review gives way only to a flag.
    let is_wanted = program.is_none() || args.model.is_given();
    let reviews = program.as_ref().is_some_and(Program::reviews);
    let model = match args.model.provider(context) {
        Ok(provider) => (is_wanted || (provider.is_named && !reviews)).then_some(ModelSource::Provider(provider)),
        Err(error) if is_wanted && args.scope != Scope::Coordinator => return Err(error),
        Err(error) => {
            remark(&format!("warning: {} What needs a model is left to others.", error.with_hint()));
            None
        }
    };
    let at = Surroundings { leeway: args.leeway.leeway(context), ..context.surroundings()? };
    for repo in &repos {
        patiently("Fetching the repo", at.client.fetch(repo, &[])).await?;
        at.settings_of(repo)?.warnings.iter().for_each(|warning| remark(&format!("warning: {warning}")));
    }
    let runs_code = args.scope != Scope::Coordinator || repos.iter().any(|repo| repo.settings.verify.is_some());
    if runs_code && !at.leeway.no_sandbox {
        Sandbox::check_one_can_be_had().await?;
    }
    let clones = repos
        .iter()
        .filter(|_| args.scope != Scope::Coordinator)
        .filter_map(|repo| Git::open(repo.path.as_ref()?).ok());
    warn_of_uncommitted(clones.map(|clone| clone.uncommitted_files()).sum());
    let options = Options {
        repos,
        scope: args.scope,
        jobs: args.jobs.into(),
        until_idle: args.until_idle,
        program,
        agent_timeout: Duration::from_secs(args.agent_timeout),
        model,
        max_turns: args.max_turns,
        poll: Duration::from_millis(args.poll_ms.into()),
        steering: None,
    };
    if args.stdio || args.until_idle || context.out.json || !has_terminal() {
        return run_with_log(at, options, &context.out).await;
    }
    let app = top::app(context, &TABS, &options.repos);
    top::open(at, App { worker: options, ..app }).await
}

/// What is left for a person when a worker exits.
#[derive(Serialize)]
struct Left {
    stuck: Vec<AskId>,
    to_review: Vec<AskId>,
    blocked: Vec<AskId>,
}

async fn asks_in(client: &Client, repos: &[Repo], status: AskStatus, kind: Option<AskKind>) -> Result<Vec<Ask>> {
    let mut asks = Vec::new();
    for repo in repos {
        asks.extend(
            client
                .call(AskList { repo: Some(repo.slug.clone()), status: Some(status), kind: kind.clone(), limit: None })
                .await?,
        );
    }
    Ok(asks)
}

pub async fn run_with_log(at: Surroundings, options: Options, out: &Output) -> Result<()> {
    let (client, repos, stop) = (at.client.clone(), options.repos.clone(), stop_on_signal()?);
    let names: Vec<_> = repos.iter().map(|repo| repo.slug.to_string()).collect();
    let stuck_before = asks_in(&client, &repos, AskStatus::Stuck, None).await?;
    out.progress(&format!(
        "Working on {} as {}, with {}.",
        text::some_of(&names),
        repos.first().map_or(client.caller().agent.clone(), |repo| client.agent_in(repo)),
        text::count(options.jobs, "job")
    ));
    log_of(at, options, &stop, |line| out.progress(line)).await?;

    let stuck = asks_in(&client, &repos, AskStatus::Stuck, None).await?;
    let to_review = asks_in(&client, &repos, AskStatus::Open, Some(AskKind::ChangesetReview)).await?;
    let mut blocked = asks_in(&client, &repos, AskStatus::Blocked, None).await?;
    blocked.retain(|ask| {
        ask.kind != AskKind::SubmitChangeset || !to_review.iter().any(|review| ask.depends_on.contains(&review.id))
    });
    let ids = |asks: &[Ask]| asks.iter().map(|ask| ask.id.clone()).collect();
    out.result(&Left { stuck: ids(&stuck), to_review: ids(&to_review), blocked: ids(&blocked) }, |left| {
        let parts = [
            (&left.to_review, "to review: `zz review`"),
            (&left.blocked, "blocked: `zz ask list --status blocked`"),
            (&left.stuck, "stuck: `zz ask list --status stuck`"),
        ];
        let parts: Vec<_> = parts
            .iter()
            .filter(|(ids, _)| !ids.is_empty())
            .map(|(ids, what)| format!("\n  {} {what}", ids.len()))
            .collect();
        format!("Nothing is left to take.{}", parts.concat())
    })?;
    let mut newly_stuck = stuck.iter().filter(|ask| !stuck_before.contains(ask));
    newly_stuck.next().map_or(Ok(()), |ask| {
        let (id, repo) = (&ask.id, ask.repo.name());
        Err(Error::failed(format!(
            "Ask {id} is stuck. {}",
            text::abridge(ask.reason.as_deref().unwrap_or_default(), 600)
        ))
        .hint(format!("Its work is kept. See `zz ask show {repo} {id}`, then `zz ask retry {repo} {id}`.")))
    })
}

/// Runs the merge queue in this process until what has been approved is settled.
pub async fn land_approved(context: &Context, repos: Vec<Repo>, stop: &CancellationToken) -> Result<()> {
    log_of(context.surroundings()?, Options::new(repos, true), stop, remark).await
}

/// The same, for someone who approved changes in the full-screen app and left before they had landed.
pub async fn finish_landing(at: Surroundings, repos: Vec<Repo>, stop: &CancellationToken) -> Result<()> {
    if asks_in(&at.client, &repos, AskStatus::Open, Some(AskKind::SubmitChangeset)).await?.is_empty() {
        return Ok(());
    }
    remark("Landing what you approved. Ctrl-C leaves it for the next `zz review` or `zz work`.");
    log_of(at, Options::new(repos, true), stop, remark).await
}

async fn log_of(at: Surroundings, options: Options, stop: &CancellationToken, print: impl Fn(&str)) -> Result<()> {
    let (updates, mut heard) = mpsc::unbounded_channel();
    let working = tokio::spawn(work::run(at, options, updates, stop.clone()));
    while let Some(update) = heard.recv().await {
        let Update::Event { lane, at, event, .. } = update else { continue };
        let Some((level, text)) = event.log_line() else { continue };
        let mark = mark(level);
        print(&format!(
            "{} {} {mark} {}",
            local_time(at, "%H:%M:%S"),
            text::pad(&lane, 20),
            text.replace('\n', &format!("\n{:32}", ""))
        ));
    }
    crate::error::Context::context(working.await, "run the work loop")??;
    if stop.is_cancelled() {
        Err(Error::interrupted().hint("Claims were released, and work so far is kept in its shard."))
    } else {
        Ok(())
    }
}

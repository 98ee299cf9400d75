//! Arguments in, text out. A file per command group, with no rules of its own.

mod account;
mod arguments;
mod ask;
mod chat;
mod clone;
mod context;
mod demo;
mod doctor;
mod event;
mod gc;
mod hub;
mod insight;
mod install;
mod ladder;
mod lane;
mod models;
mod output;
mod progress;
mod prompt;
mod ps;
mod repo;
mod review;
mod run;
mod serve;
mod settings;
mod sharing;
mod snap;
mod standing;
mod steer;
mod top;
mod work;

use std::process::ExitCode;
use std::rc::Rc;

use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::bridge::headless;
use crate::error::{Context as _, Error, Result};
use crate::forge::ops::Order;
use context::Context;
use output::Output;

/// A queue of work on a git repo, shared by people and coding agents.
#[derive(Parser)]
#[command(name = "zz", version, max_term_width = 100)]
#[command(after_help = "To begin: `zz demo`, or `zz` in your own clone.")]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
struct Global {
    /// Print one JSON value on stdout, and everything else on stderr
    #[arg(long, global = true)]
    json: bool,
    /// Act as one of your managed agents: `claude` means `<you>[claude]`
    #[arg(long = "as", global = true, value_name = "NAME")]
    acting_as: Option<String>,
    /// Act as this identity on this machine, in place of your git `user.email`
    #[arg(long, global = true, value_name = "ID")]
    agent: Option<String>,
    /// Use only the repos on this machine, and no hub
    #[arg(long, global = true)]
    local: bool,
    /// Run verify, prepare and a model's commands with all your own rights
    #[arg(long, global = true)]
    no_sandbox: bool,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Watch agents work on a throw-away sample repo
    Demo(demo::DemoArgs),
    /// Talk with the agent in your clone, beside the queue (what `zz` alone does)
    Chat(Box<chat::ChatArgs>),
    /// Have the agent do one task in your clone, verify it, and roll it back if it fails
    Run(Box<run::RunArgs>),
    /// Print the prompt that `zz run` would send
    Context(prompt::ContextArgs),
    /// Save, compare and restore the state of your files and index
    #[command(visible_alias = "snapshot")]
    Snap(snap::SnapArgs),
    /// Restore a snapshot, after saving what is there. HEAD stays
    #[command(visible_alias = "restore")]
    Checkout(snap::CheckoutArgs),
    /// Be an editor's agent over ACP, and other agents' over A2A
    Serve(Box<serve::ServeArgs>),
    /// Give any agent the queue and the Ladder, as an MCP server on stdio
    Mcp(serve::McpArgs),
    /// Accept the settings in this repo's config files, and a hub's for it
    Allow(clone::AllowArgs),
    /// Link or create repos, post tasks, and submit your own work
    #[command(subcommand)]
    Repo(repo::RepoCommand),
    /// Run agents: claim Asks, do them, review and land
    Work(work::WorkArgs),
    /// Approve or turn down the changes that wait for you
    Review(review::ReviewArgs),
    /// Watch the queue live
    Top(top::TopArgs),
    /// List the tasks, with what needs a person first
    Ps(ps::PsArgs),
    /// Show what each agent has landed and spent, with each model
    Stats { repo: Option<String> },
    /// Let nothing in a Lane be claimed or land. `_repo` is the whole repo
    #[command(override_usage = "zz hold [REPO] <LANE> [OPTIONS]")]
    Hold(steer::TargetArgs),
    /// Halt what is running in a Lane, or all of an agent's work. Its files are kept
    #[command(override_usage = "zz stop [REPO] <LANE|AGENT> [OPTIONS]")]
    Stop(steer::GraveArgs),
    /// Let what was held or stopped go on
    #[command(override_usage = "zz resume [REPO] <LANE|AGENT> [OPTIONS]")]
    Resume(steer::TargetArgs),
    /// Reject a change for good, even one that is being landed
    #[command(override_usage = "zz veto [REPO] <ASK> [OPTIONS]")]
    Veto(steer::TargetArgs),
    /// Discard the work of a Lane that has not landed. It can be brought back for 30 days
    #[command(override_usage = "zz drop [REPO] <LANE> [OPTIONS]")]
    Drop(steer::GraveArgs),
    /// Revert what has landed, through the merge queue
    #[command(
        override_usage = "zz roll [REPO] <LANE|COMMIT> [OPTIONS]\n       zz roll [REPO] --by <AGENT> --since <TIME> [OPTIONS]"
    )]
    Roll(steer::RollArgs),
    /// Keep a norm or a trap, which later tasks are told of
    Insight(insight::InsightArgs),
    /// List, claim and answer Asks
    #[command(subcommand)]
    Ask(ask::AskCommand),
    /// See Lanes, a task's each, and their history
    #[command(subcommand)]
    Lane(lane::LaneCommand),
    /// Search, read and build what is known about the code
    #[command(subcommand)]
    Ladder(ladder::LadderCommand),
    /// Report every problem in a project's standing agents, and when each runs next
    Check(standing::PlaceArgs),
    /// Activate the standing agents as their files are now, and say what each may do
    Reload(standing::PlaceArgs),
    /// Run the active standing agents
    Up(standing::UpArgs),
    /// Show how the standing agents' runtime is. Exits with 0 only if it is running
    Status(standing::PlaceArgs),
    /// Stop the standing agents' runtime. Its queue is kept
    Down(standing::DownArgs),
    /// Publish and list the events that wake standing agents
    Event(event::EventArgs),
    /// Free the disk that idle checkouts and finished tasks take, after saving any work in them
    Gc(gc::GcArgs),
    /// List the provider's models, and mark the default
    Models(models::ModelArgs),
    /// Serve repos and their queues to a team
    Hub(Box<hub::HubArgs>),
    /// Log in to a hub, through a browser or by an invite
    Login(account::LoginArgs),
    /// Revoke your login, and forget it
    Logout,
    /// Manage your agents and tokens on a hub
    #[command(subcommand)]
    Agent(account::AgentCommand),
    /// Check git, the provider, the sandbox, the terminal and zz's state, and say how to mend each
    Doctor(models::ModelArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Man { folder: std::path::PathBuf },
    /// Git's credential helper, which `zz repo clone` sets up
    #[command(hide = true)]
    Credential { action: String },
}

pub fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    #[cfg(target_os = "linux")]
    if words.get(1).is_some_and(|word| word == crate::workspace::sandbox::HELPER) {
        return crate::workspace::sandbox::enter(words.into_iter().skip(2));
    }
    let words =
        arguments::normalised(words, || Global::augment_args(run::RunArgs::augment_args(clap::Command::new("run"))));
    let protocol =
        || arguments::headless_format(&words).and_then(|(format, profile)| headless::protocol(format, profile));
    let cli = Cli::try_parse_from(&words).unwrap_or_else(|wrong| {
        if wrong.use_stderr() {
            let message = wrong.to_string();
            let cause = message.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            let out = Output::new(words.iter().any(|word| word == "--json"), protocol());
            out.result_of_failure(&Error::usage(cause).hint("See `--help`."));
        }
        wrong.exit()
    });
    if cli.command.is_none() && !output::has_terminal() {
        output::remark(&Cli::command().render_help().to_string());
        return ExitCode::from(2);
    }
    let out = Rc::new(Output::new(cli.global.json, protocol()));
    let Err(error) = run(cli, out.clone()) else { return out.exit_code() };
    out.failure(&error);
    ExitCode::from(error.exit_code())
}

/// The screen is drawn on the main thread. The others, and the builds that they start, give way to it on a busy machine.
fn keep_screen_ahead(runtime: &mut tokio::runtime::Builder) {
    use rustix::process::{getpriority_process, setpriority_process};
    const NICER_BY: i32 = 10;
    // Elsewhere, a priority is the whole process's.
    if cfg!(target_os = "linux") && output::has_terminal() {
        let priority = getpriority_process(None).unwrap_or(0) + NICER_BY;
        runtime.on_thread_start(move || setpriority_process(None, priority).unwrap_or_default());
    }
}

fn runtime_for(command: &Command) -> tokio::runtime::Builder {
    use ask::AskCommand::{Claim, List, Show};
    // These are over in less time than threads take to start and wake.
    if matches!(command, Command::Ask(List { .. } | Show(_) | Claim { .. }) | Command::Repo(repo::RepoCommand::Ask(_)))
    {
        return tokio::runtime::Builder::new_current_thread();
    }
    // Leases are renewed on the runtime's own thread, so a stalled terminal or pipe cannot lose one.
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(1);
    if matches!(command, Command::Demo(_) | Command::Work(_) | Command::Review(_) | Command::Top(_) | Command::Chat(_))
    {
        keep_screen_ahead(&mut runtime);
    }
    runtime
}

fn run(cli: Cli, out: Rc<Output>) -> Result<()> {
    let context = Context::new(cli.global, out)?;
    let command = match cli.command.unwrap_or(Command::Chat(Default::default())) {
        Command::Hub(args) => return hub::run(&context, *args),
        // These need no async runtime, and so start sooner.
        Command::Check(args) => return standing::check(&context, args),
        Command::Reload(args) => return standing::reload(&context, args),
        Command::Status(args) => return standing::status(&context, args),
        Command::Down(args) => return standing::down(&context, args),
        Command::Event(args) => return event::run(&context, args),
        command => command,
    };
    let runtime = runtime_for(&command).enable_all().build().context("start")?;
    let result = runtime.block_on(async {
        match command {
            Command::Demo(args) => demo::run(&context, args).await,
            Command::Chat(args) => chat::run(&context, *args).await,
            Command::Run(args) => run::run(&context, *args).await,
            Command::Context(args) => prompt::run(&context, args).await,
            Command::Snap(args) => snap::run(&context, args),
            Command::Checkout(args) => snap::run(&context, args.into()),
            Command::Serve(args) => serve::run(&context, *args).await,
            Command::Mcp(args) => serve::mcp(&context, args).await,
            Command::Allow(args) => clone::allow(&context, args).await,
            Command::Repo(command) => repo::run(&context, command).await,
            Command::Work(args) => work::run(&context, args).await,
            Command::Review(args) => review::run(&context, args).await,
            Command::Top(args) => top::run(&context, args).await,
            Command::Ps(args) => ps::ps(&context, args).await,
            Command::Stats { repo } => ps::stats(&context, repo).await,
            Command::Hold(args) => steer::run(&context, Order::Hold, args, false).await,
            Command::Stop(args) => steer::run_grave(&context, Order::Stop, args).await,
            Command::Resume(args) => steer::run(&context, Order::Resume, args, false).await,
            Command::Veto(args) => steer::run(&context, Order::Veto, args, false).await,
            Command::Drop(args) => steer::run_grave(&context, Order::Drop, args).await,
            Command::Roll(args) => steer::roll(&context, args).await,
            Command::Insight(args) => insight::run(&context, args).await,
            Command::Ask(command) => ask::run(&context, command).await,
            Command::Lane(command) => lane::run(&context, command).await,
            Command::Ladder(command) => ladder::run(&context, command).await,
            Command::Gc(args) => gc::run(&context, args).await,
            Command::Models(args) => models::run(&context, args).await,
            Command::Login(args) => account::log_in(&context, args).await,
            Command::Logout => account::log_out(&context).await,
            Command::Agent(command) => account::run(&context, command).await,
            Command::Credential { action } => account::give_credential(&context, &action).await,
            Command::Doctor(args) => doctor::run(&context, args).await,
            Command::Completions { shell } => install::completions(&context.out, shell),
            Command::Man { folder } => install::man(&context.out, &folder),
            Command::Up(args) => standing::up(&context, args).await,
            Command::Hub(_)
            | Command::Check(_)
            | Command::Reload(_)
            | Command::Status(_)
            | Command::Down(_)
            | Command::Event(_) => Ok(()),
        }
    });
    runtime.block_on(context.close());
    runtime.shutdown_background();
    result
}

//! `zz repo`

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};

use super::context::Context;
use super::output::{history, remark, table};
use super::progress::patiently;
use super::settings::{SettingsArgs, accept_own_settings, describe};
use super::sharing;
use crate::error::{Error, Result};
use crate::forge::ops::{
    AskGet, AskPost, AskPostMany, ChangesetSubmit, GitDiff, LaneGet, LaneLog, RepoAdd, RepoCreate, RepoGet, RepoList,
    RepoSet,
};
use crate::git::Git;
use crate::protocol::{LaneId, Repo, SettingsPatch, Task, TaskList, Ticket, limits, message_for, parse_task_list};
use crate::{config, text};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum RepoCommand {
    /// Link a clone that you already have, in place
    Add {
        /// A folder in the clone
        #[arg(default_value = ".")]
        path: PathBuf,
        /// The repo's name [default: its folder's]
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        settings: SettingsArgs,
    },
    /// Make a new repo, with a first commit: on your hub if you have one, unless --local
    Create {
        name: String,
        /// Give it to one of your managed agents
        #[arg(long, value_name = "USERNAME")]
        owner: Option<String>,
        #[command(flatten)]
        settings: SettingsArgs,
    },
    /// Change a repo's settings, or with no flag, show them
    Set {
        repo: Option<String>,
        #[command(flatten)]
        settings: SettingsArgs,
    },
    /// Say who may approve changes, by path
    #[command(subcommand)]
    Policy(super::steer::PolicyCommand),
    /// Limit what workers' models spend, or with no flag, show the limits
    Budget(super::steer::BudgetArgs),
    /// List repos, or those whose name, owner or description has QUERY in it
    List { query: Option<String> },
    /// Clone a repo, to work on it by hand
    Clone { repo: String, dir: Option<PathBuf> },
    /// Move a repo to your hub, with its Lanes and its Ladder
    Publish(sharing::PublishArgs),
    /// Give a person or an agent a Role: owner, maintainer, contributor or viewer
    #[command(override_usage = "zz repo grant [REPO] <USERNAME> <ROLE>")]
    Grant {
        #[arg(num_args = 2..=3, required = true, hide = true)]
        arguments: Vec<String>,
    },
    /// Take away the Role of an agent, or of a person and their agents
    #[command(override_usage = "zz repo revoke [REPO] <USERNAME>")]
    Revoke {
        #[arg(num_args = 1..=2, required = true, hide = true)]
        arguments: Vec<String>,
    },
    /// Have `zz top` and `zz work` cover a repo on the hub
    Track {
        repo: Option<String>,
        /// Have them leave it out
        #[arg(long)]
        stop: bool,
    },
    /// Post a task
    #[command(
        override_usage = "zz repo ask [REPO] <TEXT> [OPTIONS]\n       zz repo ask [REPO] --from-file <FILE> [OPTIONS]"
    )]
    Ask(AskArgs),
    /// Print the history of the repo's root Lane, oldest first
    Asks { repo: Option<String> },
    /// Submit what you have staged in this clone as the work on an Ask that you hold
    #[command(override_usage = "zz repo submit [REPO] <LANE> <ASK> [OPTIONS]")]
    Submit {
        #[arg(num_args = 2..=3, required = true, hide = true)]
        arguments: Vec<String>,
        /// The commit message [default: the task]
        #[arg(long, short)]
        message: Option<String>,
    },
}

#[derive(Args)]
pub struct AskArgs {
    /// The task in plain words, or `-` to read it from stdin
    #[arg(value_name = "TEXT", num_args = 0..=2, required_unless_present = "from_file")]
    arguments: Vec<String>,
    /// Post a task for each line or Markdown list item of FILE (`-` for stdin)
    #[arg(long, value_name = "FILE")]
    from_file: Option<PathBuf>,
    /// Higher goes first
    #[arg(long, default_value_t = 0, allow_negative_numbers = true, value_name = "N")]
    priority: i64,
    /// Start only when this Ask's change has landed (may be repeated)
    #[arg(long, value_name = "ID")]
    after: Vec<String>,
    /// Have the model split it into sub-tasks, which are done side by side
    #[arg(long)]
    decompose: bool,
}

pub async fn run(context: &Context, command: RepoCommand) -> Result<()> {
    let (client, out) = (context.client()?, &context.out);
    match command {
        RepoCommand::Add { path, name, settings } => add(context, &path, name, settings).await,
        RepoCommand::Create { name, owner, settings } => {
            let repo = client.call(RepoCreate { name, owner, settings: settings.into() }).await?;
            accept_own_settings(context, None, &repo)?;
            out.result(&repo, |repo| describe("Created ", repo, &[]))
        }
        RepoCommand::Set { repo, settings } => {
            let (before, settings) = (context.repo(repo).await?, SettingsPatch::from(settings));
            if settings == SettingsPatch::default() {
                return out.result(&before, |repo| describe("", repo, &[]));
            }
            let repo = client.call(RepoSet { repo: before.slug.clone(), settings: settings.clone() }).await?;
            // Not if another's change came between.
            if before.settings.clone().patched(settings)? == repo.settings {
                accept_own_settings(context, Some(&before), &repo)?;
            }
            out.result(&repo, |repo| describe("", repo, &[]))
        }
        RepoCommand::Policy(command) => super::steer::policy(context, command).await,
        RepoCommand::Budget(args) => super::steer::budget(context, args).await,
        RepoCommand::List { query } => {
            out.result(&client.call(RepoList { query, only: None }).await?, |repos| list(repos))
        }
        RepoCommand::Clone { repo, dir } => sharing::clone(context, repo, dir).await,
        RepoCommand::Publish(args) => sharing::publish(context, args).await,
        RepoCommand::Grant { arguments } => sharing::grant(context, arguments).await,
        RepoCommand::Revoke { arguments } => sharing::revoke(context, arguments).await,
        RepoCommand::Track { repo, stop } => sharing::track(context, repo, !stop).await,
        RepoCommand::Ask(args) => ask(context, args).await,
        RepoCommand::Asks { repo } => {
            let request = LaneLog { repo: context.repo(repo).await?.slug, lane: Some(LaneId::root()) };
            out.result(&client.call(request).await?, |entries| history(entries))
        }
        RepoCommand::Submit { arguments, message } => submit(context, arguments, message).await,
    }
}

async fn add(context: &Context, path: &Path, name: Option<String>, settings: SettingsArgs) -> Result<()> {
    let path: PathBuf = context.cwd.join(path).components().collect();
    // The owner is who the user is in that clone, which may have an address of its own.
    let client = context.client()?.acting_as(context.caller(&path)?);
    let linked = patiently("Reading the repo", client.call(RepoAdd { path, name, settings: settings.into() })).await?;
    context.out.result(&linked, |linked| describe("Linked ", &linked.repo, &linked.detected))?;
    warn_of_uncommitted(linked.uncommitted_files);
    remark("Next: `zz repo ask \"<task>\"`, then `zz work`.");
    Ok(())
}

pub fn warn_of_uncommitted(files: usize) {
    if files > 0 {
        remark(&format!(
            "warning: Tasks start from the last commit, so they will not see the uncommitted work in {}.",
            text::count(files, "path")
        ));
    }
}

fn list(repos: &[Repo]) -> String {
    let row = |repo: &Repo| {
        let (settings, path) = (&repo.settings, repo.path.as_ref().map(|path| path.display().to_string()));
        let on_hub = repo.hub.as_ref().map(|_| if settings.public { "hub, public" } else { "hub" }.to_owned());
        [
            repo.slug.to_string(),
            settings.branch.clone(),
            settings.review.to_string(),
            on_hub.or(path).unwrap_or_default(),
            text::headline(&settings.description, 60),
        ]
    };
    table(
        ["REPO", "BRANCH", "REVIEW", "WHERE", "ABOUT"],
        repos.iter().map(row),
        "No repos. Link a clone with `zz repo add`.",
    )
}

async fn ask(context: &Context, args: AskArgs) -> Result<()> {
    let client = context.client()?;
    let post = |repo: &Repo, description: String| AskPost {
        priority: args.priority,
        after: args.after.iter().map(|id| id.as_str().into()).collect(),
        ..AskPost::task(repo.slug.clone(), &Task { decompose: args.decompose, ..Task::new(description) })
    };
    let read_stdin = |limit| config::read_text(std::io::stdin(), "standard input", limit);
    if let Some(file) = &args.from_file {
        let (repo, []) = context.repo_and(args.arguments.clone()).await?;
        let list = if file == Path::new("-") {
            read_stdin(limits::INPUT_FILE_BYTES)?
        } else {
            config::read_file(file, limits::INPUT_FILE_BYTES)?
        };
        let TaskList { tasks, prose } = parse_task_list(&list);
        if let Some(first) = prose.first() {
            let (lines, first) = (text::count(prose.len(), "line"), text::headline(first, 60));
            remark(&format!("warning: Only list items are tasks here, which leaves out {lines}, from \"{first}\"."));
        }
        let asks: Vec<_> = tasks.into_iter().take(limits::TASKS_PER_POST + 1).map(|task| post(&repo, task)).collect();
        if asks.is_empty() {
            return Err(Error::invalid(format!("{} has no open tasks.", file.display()))
                .hint("Write one a line, or as a Markdown list."));
        }
        let posted = client.call(AskPostMany { asks }).await?;
        return context.out.result(&posted, |asks| asks.iter().map(super::ask::posted).collect());
    }
    // A task for a repo on this machine is not for the hub to see.
    if let [lone] = &args.arguments[..]
        && !lone.trim().contains(char::is_whitespace)
        && let Ok(repo) = context
            .repo_here()
            .await?
            .map_or(client.clone(), |it| client.beside(&it))
            .call(RepoGet { name: lone.clone() })
            .await
    {
        return Err(Error::usage(format!("`{lone}` is a repo's name, not a task."))
            .hint(format!("Add the task: `zz repo ask {} \"<task>\"`.", repo.slug.name())));
    }
    let (repo, [description]) = context.repo_and(args.arguments.clone()).await?;
    let description = if description == "-" { read_stdin(limits::TEXT_BYTES as u64)? } else { description };
    context.out.result(&client.call(post(&repo, description.trim().replace("\r\n", "\n"))).await?, super::ask::posted)
}

async fn submit(context: &Context, arguments: Vec<String>, message: Option<String>) -> Result<()> {
    let client = context.client()?;
    let (repo, [lane, id]) = context.repo_and(arguments).await?;
    let ask = client.call(AskGet { repo: repo.slug.clone(), id: id.into() }).await?;
    let lane = client.call(LaneGet { repo: repo.slug.clone(), lane: lane.into() }).await?;
    if ask.work_lane.as_ref() != Some(&lane.id) {
        return Err(Error::invalid(format!("Lane {} is not the one for Ask {}.", lane.id, ask.id)).hint(format!(
            "Use the Lane that `zz ask claim {} {}` prints.",
            repo.slug.name(),
            ask.id
        )));
    }
    let message = message.or(ask.payload_as::<Task>()?.message).unwrap_or_else(|| message_for(ask.description()));
    let clone = Git::discover(&context.cwd)?;
    let (author, settings) = (clone.person_for(&client.agent_in(&repo)), &repo.settings);
    patiently("Fetching the repo", client.fetch(&repo, &[])).await?;
    let staged = Git::open(&repo.git_dir)?.import_staged(
        &clone,
        &settings.branch,
        &author,
        &format!("{}\n", message.trim()),
        settings.hooks,
    )?;
    let request = ChangesetSubmit {
        ticket: Ticket::by_hand(repo.slug.clone(), ask.id),
        head: staged.head,
        remarks: Default::default(),
    };
    let submitted = client.call(request).await?;
    let files = client.call(GitDiff::of(repo.slug, submitted.head.clone())).await?;
    context.out.result(&submitted, |submitted| {
        let files: String = files.iter().map(|file| format!("  {}\n", file.title())).collect();
        format!("Submitted {} for review as {}\n{files}", submitted.head.short(), submitted.review)
    })?;
    if staged.includes_commits {
        remark(&format!("It includes your commits that are not on `{}` yet.", repo.settings.branch));
    }
    remark("It lands when a maintainer approves it: `zz review`.");
    remark("The files are still staged. Before you start another task here, put them aside with `git stash`.");
    Ok(())
}

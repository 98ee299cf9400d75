//! `zz ladder`

mod build;
mod target;

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};

use super::context::Context;
use super::output::{Output, remark};
use super::progress::patiently;
use super::settings::one_of;
use crate::error::{Error, Result};
use crate::forge::ops::{LadderRead, LadderSearch, LadderTree, LadderWriteRung, RepoGet, RepoList, Written};
use crate::git::Git;
use crate::ladder::{as_html, as_tree, describe_hit, describe_rung};
use crate::protocol::{Hit, ROOT_RUNG, Repo, RungKind, Writing};

const UPDATING: &str = "Bringing the Ladder up to date";
const KINDS: &str = "repo, directory, file, function, lines, release, package, changeset, filechange, linechange, \
                     contributor, dependencies, ask or answer";

#[derive(Subcommand)]
#[command(defer = true)]
pub enum LadderCommand {
    /// Find the rungs that best match some words
    #[command(override_usage = "zz ladder search [REPO] <QUERY> [OPTIONS]")]
    Search(SearchArgs),
    /// Show one rung, and what is in it
    #[command(override_usage = "zz ladder show [REPO] [PATH] [OPTIONS]")]
    Show {
        /// A path from the top of the repo, `<path>#<name>` for a part of a file, or `_repo`
        #[arg(value_name = "[REPO] PATH", num_args = 0..=2)]
        arguments: Vec<String>,
        /// Show the version that this commit has [default: the branch's]
        #[arg(long, value_name = "SHA")]
        commit: Option<String>,
    },
    /// Write a rung's summary by hand
    #[command(override_usage = "zz ladder edit [REPO] <PATH> --kind <KIND> --summary <TEXT> [OPTIONS]")]
    Edit(EditArgs),
    /// Build a repo's Ladder, and have a model summarise its files and folders
    Build(build::BuildArgs),
    /// Give each commit a rung and a Lane, from the first commit forward
    ReplayCommits(build::ReplayArgs),
    /// Write out a whole Ladder
    Dump {
        repo: Option<String>,
        #[arg(long, value_enum, default_value_t = Format::Text)]
        format: Format,
        /// Write to this file
        #[arg(long, value_name = "PATH")]
        out: Option<PathBuf>,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Html,
}

#[derive(Args)]
pub struct SearchArgs {
    /// Words, names or a whole task. With no repo, it searches this clone's, else all
    #[arg(value_name = "[REPO] QUERY", required = true)]
    arguments: Vec<String>,
    /// Search every repo
    #[arg(long)]
    all: bool,
    /// Only rungs of these kinds, such as file,ask
    #[arg(long, value_delimiter = ',', value_parser = one_of::<RungKind>(KINDS))]
    kind: Vec<RungKind>,
    #[arg(long, default_value_t = 10, value_name = "N")]
    limit: usize,
}

#[derive(Args)]
pub struct EditArgs {
    /// A path from the top of the repo, `<path>#<name>` or `<path>#10-20` for a part of a file, or `_repo`
    #[arg(value_name = "[REPO] PATH", num_args = 1..=2, required = true)]
    arguments: Vec<String>,
    /// repo, directory, file, function, lines, release, package, changeset, filechange, linechange, contributor or dependencies
    #[arg(long, value_parser = one_of::<RungKind>(KINDS))]
    kind: RungKind,
    /// The whole thing as it is now, not only what changed
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    summary: String,
    /// Describe the version that this commit has [default: this clone's HEAD, else the branch's]
    #[arg(long, value_name = "SHA")]
    commit: Option<String>,
    /// Replace what another person wrote
    #[arg(long)]
    force: bool,
}

pub async fn run(context: &Context, command: LadderCommand) -> Result<()> {
    let (client, out) = (context.client()?, &context.out);
    match command {
        LadderCommand::Search(args) => search(context, args).await,
        LadderCommand::Show { mut arguments, commit } => {
            // Outside a clone, a lone argument can only be the repo.
            if arguments.is_empty() || (arguments.len() == 1 && context.repo_here().await?.is_none()) {
                arguments.push(ROOT_RUNG.to_owned());
            }
            let (repo, [path]) = context.repo_and(arguments).await?;
            let request = LadderRead {
                path: from_the_top(context, &repo, path),
                repo: repo.slug,
                commit: commit.map(Into::into),
            };
            out.result(&patiently(UPDATING, client.call(request)).await?, describe_rung)
        }
        LadderCommand::Edit(args) => edit(context, args).await,
        LadderCommand::Build(args) => build::build(context, args).await,
        LadderCommand::ReplayCommits(args) => build::replay(context, args).await,
        LadderCommand::Dump { repo, format, out: path } => {
            let repo = context.repo(repo).await?.slug;
            let root = patiently(UPDATING, client.call(LadderTree { repo: repo.clone() })).await?;
            let is_json = format == Format::Json || (out.json && (format == Format::Text || path.is_none()));
            let dump = if format == Format::Html && !is_json {
                as_html(&repo, &root)?
            } else {
                Output::new(is_json, None).render(&root, as_tree)?
            };
            out.document(&dump, path.as_deref())
        }
    }
}

/// A path that is there, from a folder inside the repo's clone, is taken to be that one.
fn from_the_top(context: &Context, repo: &Repo, path: String) -> String {
    let folder = repo.path.as_ref().and_then(|top| context.cwd.strip_prefix(top).ok()?.to_str());
    let is_here = context.cwd.join(path.split('#').next().unwrap_or_default()).exists() && !path.starts_with('/');
    match folder.filter(|folder| is_here && !folder.is_empty()) {
        Some(folder) => [folder, path.trim_start_matches("./")].join("/").trim_end_matches("/.").to_owned(),
        None => path,
    }
}

async fn search(context: &Context, SearchArgs { mut arguments, all, kind, limit }: SearchArgs) -> Result<()> {
    let client = context.client()?;
    let named = (arguments.len() > 1 && !all).then(|| arguments.remove(0));
    let quote = |error: Error| error.hint("Put a query of several words in quotes. `zz repo list` shows the repos.");
    let repo = match named {
        Some(name) => Some(client.call(RepoGet { name }).await.map_err(quote)?),
        None if all => None,
        None => context.repo_here().await?,
    };
    let shows_repo = repo.is_none();
    let mut repos = match repo {
        Some(repo) => vec![repo],
        None => client.call(RepoList::of(crate::forge::ops::Relation::Watched)).await?,
    };
    repos.retain(|repo| !shows_repo || super::context::is_present(repo));
    let repos = repos.into_iter().map(|repo| repo.slug).collect();
    let hits = patiently(UPDATING, client.call(LadderSearch { repos, query: arguments.join(" "), kinds: kind, limit }))
        .await?;
    if hits.is_empty() {
        remark("Nothing matches.");
    }
    let line = |hit: &Hit| {
        let repo = if shows_repo { format!("{}: ", hit.repo.name()) } else { String::new() };
        repo + &describe_hit(&hit.rung, 100)
    };
    context.out.result(&hits, |hits| hits.iter().map(line).collect())
}

async fn edit(context: &Context, args: EditArgs) -> Result<()> {
    let EditArgs { arguments, kind, summary, commit, force } = args;
    let (client, (repo, [path])) = (context.client()?, context.repo_and(arguments).await?);
    let is_its_clone = context.repo_here().await?.is_some_and(|here| here.slug == repo.slug);
    let here =
        || Git::discover(&context.cwd).ok().filter(|_| is_its_clone)?.resolve(commit.as_deref().unwrap_or("HEAD"));
    let writing = Writing {
        path: from_the_top(context, &repo, path),
        kind,
        summary,
        commit: here().or(commit.map(Into::into)),
        model: None,
        force,
    };
    let written = patiently(UPDATING, client.call(LadderWriteRung { repo: repo.slug.clone(), writing })).await?;
    context.out.result(&written, |written| match written {
        Written::Rung(rung) => format!("Wrote {}", rung.address()),
        Written::Requested(ask) => {
            format!("Asked a coordinator to write it: `zz ask answer {} {} --grant`.", repo.slug.name(), ask.id)
        }
    })?;
    if let Written::Rung(rung) = written {
        let on_branch = client.call(LadderRead { repo: repo.slug, path: rung.address(), commit: None }).await;
        if rung.kind < RungKind::Release && !on_branch.is_ok_and(|now| now.summary == rung.summary) {
            remark(&format!("It describes another version than the one on `{}`.", repo.settings.branch));
        }
    }
    Ok(())
}

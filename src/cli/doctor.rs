//! `zz doctor`

use std::time::Duration;

use serde::Serialize;

use super::context::Context;
use super::models::ModelArgs;
use super::output::{has_terminal, mark};
use super::progress::patiently;
use crate::config;
use crate::error::{Context as _, Error, Result};
use crate::forge::ops::{AgentList, RepoList};
use crate::git::{self, Git, GitCommand};
use crate::protocol::Level;
use crate::text;
use crate::work::Program;
use crate::workspace::Sandbox;

const OLDEST_GIT: [u32; 2] = [2, 36];
/// A local model may have to be loaded.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    ok: bool,
    detail: String,
    fix: Option<String>,
}

pub async fn run(context: &Context, args: ModelArgs) -> Result<()> {
    let asking = async { tokio::join!(in_time(provider(context, &args)), in_time(hub(context))) };
    let (provider, hub) = patiently("Asking the model for one word", asking).await;
    let outcomes = [
        ("git", git(context)),
        ("provider", provider),
        ("sandbox", Sandbox::check_one_can_be_had().await.map(|()| "Commands can be confined.".to_owned())),
        ("terminal", terminal(context)),
        ("state", state(context).await),
        ("hub", hub),
    ];
    let findings = outcomes.map(|(check, outcome)| match outcome {
        Ok(detail) => Finding { check, ok: true, detail, fix: None },
        Err(error) => Finding { check, ok: false, detail: error.message, fix: error.hint },
    });
    let line = |Finding { check, ok, detail, fix }: &Finding| {
        let words =
            [detail].into_iter().chain(fix).flat_map(|it| it.lines()).collect::<Vec<_>>().join("\n            ");
        format!("{} {check:<10}{words}\n", mark(if *ok { Level::Success } else { Level::Error }))
    };
    context.out.fail_quietly_if(findings.iter().any(|finding| !finding.ok));
    context.out.result(&findings, |findings| findings.iter().map(line).collect())
}

async fn in_time(check: impl Future<Output = Result<String>>) -> Result<String> {
    let late = |_| Error::unreachable("It did not answer in time.").hint("Check its address, and your network.");
    tokio::time::timeout(PATIENCE, check).await.map_err(late)?
}

fn git(context: &Context) -> Result<String> {
    let step = format!("Install git {}.{} or later.", OLDEST_GIT[0], OLDEST_GIT[1]);
    let said = GitCommand::new(&context.cwd, ["--version"]).run().map_err(|error| error.hint(&step))?;
    let version = text::headline(&String::from_utf8_lossy(&said), 80);
    let numbers = Vec::from_iter(version.split([' ', '.']).filter_map(|part| part.parse::<u32>().ok()));
    if numbers[..] < OLDEST_GIT[..] {
        return Err(Error::failed(format!("It is {version}.")).hint(step));
    }
    let nameless = || Error::failed("Git does not know you.").hint("Run `git config --global user.email <address>`.");
    Ok(format!("{version}, as {}.", git::configured_email(&context.cwd).ok_or_else(nameless)?))
}

async fn provider(context: &Context, args: &ModelArgs) -> Result<String> {
    let answering = async {
        let provider = args.provider(context)?;
        let model = provider.connect().await.map_err(|failure| failure.error)?;
        crate::provider::probe(&*model).await.map_err(|failure| failure.error)?;
        Ok(format!("{} answers{}.", model.label(), if model.calls_tools() { "" } else { ", and calls no tools" }))
    };
    answering.await.map_err(|error: Error| match Program::presets_on_path(&context.env).first() {
        Some(name) => {
            let hint =
                format!("{}\n`zz work --with {name}` needs no provider.", error.hint.clone().unwrap_or_default());
            error.hint(hint)
        }
        None => error,
    })
}

fn terminal(context: &Context) -> Result<String> {
    let term = context.env.get("TERM").unwrap_or_default();
    crate::tui::check_settings(&context.home, &context.config)?;
    if !has_terminal() {
        return Ok("There is none here, so only the commands can be used.".to_owned());
    }
    if ["", "dumb"].contains(&term) {
        return Err(
            Error::failed("TERM names no terminal that can draw the app.").hint("Set it, as to xterm-256color.")
        );
    }
    match crossterm::terminal::size().context("measure the terminal")? {
        (columns @ 80.., rows @ 24..) => Ok(format!("{term}, {columns} by {rows}.")),
        (columns, rows) => {
            Err(Error::failed(format!("It is {columns} by {rows}.")).hint("Make it 80 by 24, or larger."))
        }
    }
}

async fn state(context: &Context) -> Result<String> {
    let (home, client) = (&context.home, context.client()?.here());
    config::check_room(&home.state()?, 0)?;
    crate::store::check_file(&home.queue()?)?;
    let repos = client.call(RepoList::default()).await?;
    for repo in &repos {
        let tip = Git::open(&repo.git_dir).and_then(|git| git.tip(&repo.settings.branch));
        tip.map_err(|error| Error { message: format!("{}: {error}", repo.slug), ..error })?;
    }
    Ok(format!("{} is sound, with {}.", home.path().display(), text::count(repos.len(), "repo")))
}

async fn hub(context: &Context) -> Result<String> {
    let Some(hub) = context.client().ok().and_then(|client| client.hub()) else { return Ok("None is set.".to_owned()) };
    context.client()?.on_hub().call(AgentList {}).await?;
    Ok(format!("{} knows you as {}.", hub.address(), hub.username().unwrap_or_else(|| "nobody".into())))
}

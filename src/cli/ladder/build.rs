//! `zz ladder build` and `replay-commits`: the only commands in which a model writes rungs.

use std::sync::Arc;

use clap::{Args, value_parser};
use serde_json::json;

use super::{UPDATING, target};
use crate::agent::Kind;
use crate::cli::context::{Context, stop_on_signal};
use crate::cli::models::ModelArgs;
use crate::cli::output::remark;
use crate::cli::progress::{Meter, patiently};
use crate::connector::GitHub;
use crate::error::{Error, Result};
use crate::forge::ops::{LadderBuild, LadderPending, Unfinished};
use crate::ladder::{MAX_FILES, Pending};
use crate::protocol::{Repo, RungKind};
use crate::provider::Model;
use crate::text;
use crate::work::onboard::{Onboarding, Progress, estimate_tokens};

#[derive(Args)]
struct Summaries {
    /// Use only the parser
    #[arg(long, conflicts_with_all = ["provider", "model"])]
    no_model: bool,
    #[command(flatten)]
    choice: ModelArgs,
    /// Send the code to a provider that is not on this machine without asking first
    #[arg(long, short)]
    yes: bool,
    /// How many requests the model gets at once
    #[arg(long, short, default_value_t = 4, value_name = "N", value_parser = value_parser!(u8).range(1..=128))]
    jobs: u8,
}

#[derive(Args)]
pub struct BuildArgs {
    /// A linked repo, a path, a git URL or a GitHub `owner/repo` [default: this clone]
    repo: Option<String>,
    /// Make every rung of the tree again, even those that people wrote
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    summaries: Summaries,
}

#[derive(Args)]
pub struct ReplayArgs {
    repo: Option<String>,
    /// Stop after this many commits. The next run carries on
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// A commit that touches more files gets a short, mechanical summary
    #[arg(long, default_value_t = MAX_FILES, value_name = "N")]
    max_files: usize,
    /// Also replay the commits that have rungs, even those that people wrote
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    summaries: Summaries,
}

impl Summaries {
    /// Someone who has set up no model still gets a Ladder.
    async fn connect(&self, context: &Context) -> Result<Option<Arc<dyn Model>>> {
        if self.no_model {
            return Ok(None);
        }
        let provider = self.choice.provider(context)?;
        match provider.connect().await {
            Ok(model) => Ok(Some(model)),
            Err(failure) if provider.is_named => Err(failure.error),
            Err(failure) => {
                remark(&format!("warning: {} Going on without a model's summaries.", failure.error));
                Ok(None)
            }
        }
    }

    fn confirm(&self, model: &dyn Model, pending: &[Pending]) -> Result<()> {
        if pending.is_empty() || model.is_on_this_machine() {
            return Ok(());
        }
        let (requests, tokens) = (text::count(pending.len(), "request"), text::brief_number(estimate_tokens(pending)));
        let plan = format!(
            "{} is not on this machine. Summaries send it your code: {requests}, and up to about {tokens} tokens.",
            model.label()
        );
        remark(&plan);
        if self.yes || crate::cli::output::agrees() {
            return Ok(());
        }
        Err(Error::invalid("That was not confirmed, so nothing was sent.")
            .hint("Add `--yes` to confirm, or `--no-model` for the parser alone."))
    }

    fn onboarding<'a>(
        &self,
        context: &Context,
        repo: &Repo,
        model: Option<Arc<dyn Model>>,
        tell: &'a dyn Fn(Progress),
    ) -> Result<Onboarding<'a>> {
        let at = context.surroundings()?;
        Ok(Onboarding {
            denied: at.settings_of(repo)?.permissions.denied_paths(Kind::Read),
            at,
            repo: repo.slug.clone(),
            model,
            jobs: self.jobs.into(),
            stop: stop_on_signal()?,
            tell,
        })
    }
}

pub async fn build(context: &Context, BuildArgs { repo, force, summaries }: BuildArgs) -> Result<()> {
    let (client, repo) = (context.client()?, target::find(context, repo).await?);
    let build = |force| patiently(UPDATING, client.call(LadderBuild { repo: repo.slug.clone(), force }));
    let pending =
        |all| patiently(UPDATING, client.call(LadderPending { repo: repo.slug.clone(), of: Unfinished::Tree, all }));
    let model = summaries.connect(context).await?;
    // Before `--force` has replaced anything.
    if let Some(model) = &model {
        summaries.confirm(&**model, &pending(force).await?)?;
    }
    let mut census = build(force).await?;
    let to_summarise = if model.is_some() { pending(false).await? } else { Vec::new() };

    let meter = Meter::new();
    let tell = |progress| meter.show(progress);
    let onboarding = summaries.onboarding(context, &repo, model, &tell)?;
    let summarised = onboarding.summarise(to_summarise).await?;
    if let Some(name) = repo.upstream.as_ref().and_then(|upstream| upstream.github.as_ref()) {
        onboarding.import_github(&GitHub::new(&context.env, &context.home)?, name).await?;
        census = build(false).await?;
    }
    drop(meter);

    let result = json!({ "slug": repo.slug, "commit": census.commit, "rungs": census.rungs, "summarised": summarised });
    context.out.result(&result, |_| {
        let nouns = [
            (RungKind::File, "file"),
            (RungKind::Directory, "folder"),
            (RungKind::Release, "release"),
            (RungKind::Contributor, "contributor"),
            (RungKind::Ask, "thread"),
            (RungKind::Changeset, "changeset"),
        ];
        let counts: Vec<_> =
            nouns.iter().filter_map(|(kind, noun)| Some(text::count(*census.rungs.get(kind)?, noun))).collect();
        let by_model = if summarised > 0 { format!(" A model summarised {summarised}.") } else { String::new() };
        format!("The Ladder of {} is at {}: {}.{by_model}", repo.slug, census.commit.short(), counts.join(", "))
    })
}

pub async fn replay(context: &Context, args: ReplayArgs) -> Result<()> {
    let ReplayArgs { repo, limit, max_files, force, summaries } = args;
    let (repo, model) = (context.repo(repo).await?, summaries.connect(context).await?);
    let of = Unfinished::Commits { limit: limit.unwrap_or(usize::MAX), for_model: model.is_some() };
    let pending =
        patiently(UPDATING, context.client()?.call(LadderPending { repo: repo.slug.clone(), of, all: force })).await?;
    if let Some(model) = &model {
        summaries.confirm(&**model, &pending)?;
    }
    let meter = Meter::new();
    summaries
        .onboarding(context, &repo, model, &|progress| meter.show(progress))?
        .replay(&pending, max_files, force)
        .await?;
    drop(meter);
    let commits: Vec<_> = pending.iter().map(|it| &it.subject.commit).collect();
    context.out.result(&json!({ "slug": repo.slug, "replayed": commits }), |_| {
        format!("Replayed {}.", text::count(commits.len(), "commit"))
    })
}

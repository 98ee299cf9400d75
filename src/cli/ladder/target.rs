//! The repo that `zz ladder build` is given: a known one, a path, a git URL, or one on GitHub.

use std::path::Path;

use crate::cli::context::Context;
use crate::cli::output::remark;
use crate::cli::progress::patiently;
use crate::connector::GitHub;
use crate::error::{Error, ErrorKind, Result};
use crate::forge::ops::{RepoAdd, RepoFetch, RepoGet};
use crate::protocol::{Repo, Upstream};

/// Links or clones it if it is new, and fetches it if it is a copy.
pub async fn find(context: &Context, target: Option<String>) -> Result<Repo> {
    let known = match &target {
        None => context.repo_here().await?,
        Some(name) => match context.client()?.call(RepoGet { name: name.clone() }).await {
            Err(error) if error.kind == ErrorKind::NotFound => None,
            found => Some(found?),
        },
    };
    let target = target.unwrap_or_else(|| ".".to_owned());
    let is_url = target.split_once(':').is_some_and(|(before, _)| !before.contains('/'));
    let upstream = match (known, GitHub::repo_in(&target, &context.env)) {
        (Some(Repo { upstream: Some(upstream), .. }), _) => upstream,
        (Some(repo), _) => return Ok(repo),
        _ if context.cwd.join(&target).exists() => return link(context, &context.cwd.join(&target)).await,
        (_, Some(name)) => on_github(context, &name, is_url.then_some(target)).await?,
        _ if is_url => Upstream { url: target, github: None },
        _ => {
            return Err(Error::not_found(format!(
                "`{target}` is no known repo, folder, git URL or GitHub `owner/repo`."
            ))
            .hint("Run `zz repo list` to see the known ones."));
        }
    };
    let authorization = match &upstream.github {
        Some(_) => GitHub::new(&context.env, &context.home)?.git_authorization(&upstream.url),
        None => None,
    };
    let fetched = patiently("Fetching the repo", context.client()?.call(RepoFetch { upstream, authorization })).await?;
    fetched.problem.iter().for_each(|problem| remark(&format!("warning: The copy was not updated. {problem}")));
    Ok(fetched.repo)
}

async fn link(context: &Context, path: &Path) -> Result<Repo> {
    let client = context.client()?.acting_as(context.caller(path)?);
    let request = RepoAdd { path: path.to_owned(), name: None, settings: Default::default() };
    Ok(patiently("Reading the repo", client.call(request)).await?.repo)
}

async fn on_github(context: &Context, name: &str, url: Option<String>) -> Result<Upstream> {
    let github = GitHub::new(&context.env, &context.home)?;
    let on_wait = |wait| remark(&GitHub::wait_note(wait));
    let about = github.get_again(&github.url(&format!("repos/{name}")), &on_wait).await;
    let about = about.map_err(|error| Error { message: format!("Could not look up {name}. {error}"), ..error })?.body;
    let url = url.or(about["clone_url"].as_str().map(str::to_owned));
    let url =
        url.ok_or_else(|| Error::failed(format!("GitHub gave no address for {name}.")).hint("Check GITHUB_API_URL."))?;
    Ok(Upstream { url, github: Some(name.to_owned()) })
}

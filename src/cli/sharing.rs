//! The `zz repo` commands by which others get at a repo: `clone`, `publish`, `grant`, `revoke` and `track`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::account::git_settings;
use super::context::Context;
use super::output::remark;
use super::progress::patiently;
use super::settings::{accept_own_settings, describe};
use crate::error::{Error, Result};
use crate::forge::adopt_clone;
use crate::forge::ops::{RepoAdd, RepoGrant, RepoLeave, RepoTrack};
use crate::git::Remote;
use crate::protocol::{Repo, Role};
use crate::work;

#[derive(Args)]
pub struct PublishArgs {
    /// [default: this clone, which is linked first if it is not]
    repo: Option<String>,
    /// Its name on the hub [default: its name here]
    #[arg(long)]
    name: Option<String>,
    /// Let anyone read it, transcripts included, with no login
    #[arg(long)]
    public: bool,
    /// Keep it here after all, when an earlier run was broken off
    #[arg(long, conflicts_with_all = ["name", "public"])]
    cancel: bool,
}

pub async fn clone(context: &Context, name: String, dir: Option<PathBuf>) -> Result<()> {
    let (client, repo) = (context.client()?, context.repo(Some(name)).await?);
    let (path, branch) =
        (context.cwd.join(dir.unwrap_or_else(|| repo.slug.name().into())), repo.settings.branch.clone());
    if repo.hub.is_some() {
        let (hub, target) = (client.need_hub()?, path.clone());
        let settings = git_settings(hub.address())?;
        let cloning =
            hub.with_git(client.caller(), &repo, move |hub| hub.clone_for_the_user(&branch, &target, &settings));
        patiently("Cloning", cloning).await?;
        adopt_clone(&mut repo.clone(), &path)?;
    } else {
        Remote::on_disk(&repo.git_dir.to_string_lossy()).clone_for_the_user(&branch, &path, &[])?;
    }
    let path = path.display().to_string();
    context.out.result(&json!({ "slug": repo.slug, "path": path }), |_| format!("Cloned {} into {path}", repo.slug))
}

async fn to_publish(context: &Context, known: Option<String>, name: Option<String>) -> Result<Repo> {
    let repo = match context.repo_or_any(known).await? {
        Some(repo) => repo,
        None => {
            context
                .client()?
                .call(RepoAdd { path: context.cwd.clone(), name, settings: Default::default() })
                .await?
                .repo
        }
    };
    repo.url().map_or(Ok(repo), |url| {
        Err(Error::conflict(format!("That repo is on a hub already, at {url}.")).hint("Share it with `zz repo grant`."))
    })
}

pub async fn publish(context: &Context, args: PublishArgs) -> Result<()> {
    let client = context.client()?;
    if args.cancel {
        let repo = client.call(RepoLeave { repo: context.repo(args.repo).await?.slug, transit: None }).await?;
        return context.out.result(&repo, |repo| format!("{} stays on this machine.", repo.slug));
    }
    let settings = git_settings(client.need_hub()?.address())?;
    let repo = to_publish(context, args.repo, args.name.clone()).await?;
    let (at, name) = (context.surroundings()?, args.name.unwrap_or_else(|| repo.slug.name().to_owned()));
    let published = patiently("Publishing", work::publish(&at, repo.clone(), name, args.public, &settings)).await?;
    accept_own_settings(context, None, &published.repo)?;
    context.out.result(&published, |published| describe("Published ", &published.repo, &[]))?;
    if let Some(remote) = &published.remote {
        remark(&format!(
            "Changes now land on the hub. `{}` follows the remote `{remote}`, so `git pull` brings them.",
            repo.settings.branch
        ));
    }
    Ok(())
}

pub async fn grant(context: &Context, arguments: Vec<String>) -> Result<()> {
    let (repo, [username, role]) = context.repo_and(arguments).await?;
    let unknown =
        |_| Error::usage(format!("`{role}` is no Role.")).hint("Use owner, maintainer, contributor or viewer.");
    let role: Role = role.trim().parse().map_err(unknown)?;
    let granted = context.client()?.call(RepoGrant { repo: repo.slug, username, role: Some(role) }).await?;
    context.out.result(&granted, |it| format!("{} now has the {role} role in {}", it.username, it.repo.slug))?;
    if !granted.is_known {
        remark(&format!(
            "warning: {} has neither been invited to the hub nor signed in. Check the spelling.",
            granted.username.person()
        ));
    }
    Ok(())
}

pub async fn revoke(context: &Context, arguments: Vec<String>) -> Result<()> {
    let (repo, [username]) = context.repo_and(arguments).await?;
    let revoked = context.client()?.call(RepoGrant { repo: repo.slug, username, role: None }).await?;
    context.out.result(&revoked, |it| format!("Revoked the Role of {} in {}", it.username, it.repo.slug))
}

pub async fn track(context: &Context, name: Option<String>, is_tracked: bool) -> Result<()> {
    let repo = context.repo(name).await?;
    if repo.hub.is_none() {
        return Err(Error::invalid(format!("{} is on this machine, and tracking is kept by a hub.", repo.slug))
            .hint("Press `t` on it in `zz top`, or list it under `repos` in config.json."));
    }
    context.client()?.call(RepoTrack { repo: repo.slug.clone(), is_tracked }).await?;
    let done = if is_tracked { "Tracking" } else { "No longer tracking" };
    context.out.result(&json!({ "slug": repo.slug, "tracked": is_tracked }), |_| format!("{done} {}", repo.slug))
}

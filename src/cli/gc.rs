//! `zz gc`.

use super::context::{Context, is_present};
use crate::error::Result;
use crate::forge::ops::RepoList;
use crate::text;
use crate::work;

#[derive(clap::Args)]
pub struct GcArgs {
    /// One repo to tidy [default: all]
    repo: Option<String>,
}

pub async fn run(context: &Context, args: GcArgs) -> Result<()> {
    let (is_all, at) = (args.repo.is_none(), context.surroundings()?);
    let repos = match args.repo {
        Some(name) => vec![context.repo(Some(name)).await?],
        None => at.client.call(RepoList::default()).await?.into_iter().filter(is_present).collect(),
    };
    context.out.result(&work::collect_garbage(&at, &repos, is_all).await?, |freed| {
        let (checkouts, refs) = (text::count(freed.checkouts, "checkout"), text::count(freed.refs, "ref"));
        let saved = freed.saved.iter().map(|name| format!("\nUnsubmitted work was saved first, as {name}"));
        let kept = freed.kept.iter().map(|why| format!("\nKept {why}"));
        format!(
            "Freed {:.1} MB: {checkouts}, and {refs} of finished tasks.{}",
            freed.bytes as f64 / 1e6,
            saved.chain(kept).collect::<String>()
        )
    })
}

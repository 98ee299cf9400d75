//! Giving back the disk that finished work no longer needs.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Surroundings;
use crate::error::Result;
use crate::forge::ops::{LaneList, LanePurge};
use crate::git::Git;
use crate::protocol::{Repo, Role, Timestamp};
use crate::workspace::{Freed, Pool, reclaim_other_pools};

/// A worker reclaims the checkouts that have had no use for this long.
pub(super) const IDLE_LIFE: Duration = Duration::from_secs(7 * 86_400);

/// A draft that other work overtook may still be wanted after its task has landed.
const DRAFT_LIFE: Duration = Duration::from_secs(30 * 86_400);

pub(super) fn reclaim(at: &Surroundings, repo: &Repo, idle_for: Duration, freed: &mut Freed) -> Result<()> {
    let user = Git::open(&repo.git_dir)?.person_for(&at.client.agent_in(repo));
    Pool::new(&at.home, repo, None, &at.env, &CancellationToken::new())?.reclaim(&user, idle_for, freed)
}

/// With `is_all`, also the checkouts that `zz run` made for clones that are not linked.
pub async fn collect_garbage(at: &Surroundings, repos: &[Repo], is_all: bool) -> Result<Freed> {
    let mut freed = Freed::default();
    for repo in repos.iter().filter(|repo| {
        repo.role_of(&at.client.agent_in(repo), repo.hub.is_none().then_some(Role::Owner)) >= Some(Role::Maintainer)
    }) {
        freed.refs += at.client.call(LanePurge { repo: repo.slug.clone() }).await?;
    }
    // A hub's repo that has no mirror here has nothing here at all.
    for repo in repos.iter().filter(|repo| repo.hub.is_none() || repo.git_dir.exists()) {
        reclaim(at, repo, Duration::ZERO, &mut freed)?;
        let lanes = at.client.call(LaneList { repo: Some(repo.slug.clone()) }).await?;
        let merged = lanes.into_iter().filter(|lane| lane.status.has_landed() && lane.landed.is_some());
        let (git, merged) = (
            Git::open(&repo.git_dir)?,
            merged.map(|lane| lane.id.to_string()).collect::<std::collections::HashSet<_>>(),
        );
        let mut names = [git.ref_names("refs/zz/shards/")?, git.ref_names("refs/zz/rescued/")?].concat();
        names.retain(|name| name.split(['/', '-']).nth(3).is_some_and(|lane| merged.contains(lane)));
        names.retain(|name| {
            let age = git
                .find_ref(name)
                .and_then(|it| git.commit_info(&it).ok())
                .map(|it| Timestamp::now().duration_since(it.at));
            age.is_some_and(|age| age.unsigned_abs() > DRAFT_LIFE)
        });
        git.delete_refs(names.iter().map(String::as_str))?;
        freed.refs += names.len();
    }
    if is_all {
        reclaim_other_pools(&at.home, repos, &mut freed)?;
    }
    Ok(freed)
}

//! This machine's copy of a hub's repo. It holds what workers need, and its branch follows the hub's.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::RemoteForge;
use crate::config;
use crate::error::{Context, Result};
use crate::forge::ops::{AskGet, GitLog, RepoGet};
use crate::git::{Git, Remote};
use crate::protocol::{Caller, CommitId, Repo, Ticket, shard_ref};
use crate::threads::apart;

const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(1)];

/// The user's clone of a hub's repo. As with a linked one, workers keep out of it, and use its settings and hooks.
pub(super) fn clone_of(repo: &Repo) -> Option<PathBuf> {
    let path = PathBuf::from(std::fs::read_to_string(repo.git_dir.with_extension("clone")).ok()?);
    path.join(".git").exists().then_some(path)
}

/// Makes that `clone`, unless the repo has one already.
pub fn adopt_clone(repo: &mut Repo, clone: &Path) -> Result<()> {
    if let (None, Some(path)) = (&repo.path, clone.canonicalize().ok().as_deref().and_then(Path::to_str)) {
        config::write_file(&repo.git_dir.with_extension("clone"), path.as_bytes())?;
        repo.path = Some(path.into());
    }
    Ok(())
}

impl RemoteForge {
    /// Runs git against `repo` on the hub. Git cannot say whether its failure will pass, so the hub is asked.
    pub async fn with_git(
        &self,
        caller: &Caller,
        repo: &Repo,
        run: impl Fn(&Remote<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let (run, mut pauses) = (Arc::new(run), PAUSES.into_iter());
        loop {
            let bearer = self.identity(caller.autonomous).await?.map(|it| format!("Bearer {}", it.token.expose()));
            let (run, url) = (run.clone(), repo.url().unwrap_or_default());
            let remote = move || run(&Remote { url: &url, authorization: bearer.as_deref(), is_a_hub: true });
            let Err(error) = apart(remote).await else { return Ok(()) };
            self.ask(caller, RepoGet { name: repo.slug.to_string() }).await?;
            tokio::time::sleep(pauses.next().ok_or(error)?).await;
        }
    }

    pub(in crate::forge) async fn fetch(&self, caller: &Caller, repo: &Repo, commits: &[&CommitId]) -> Result<()> {
        // Held from before the tip is read, so that the mirror's branch never moves back.
        let path = repo.git_dir.with_extension("lock");
        let lock =
            apart(move || File::create(path).and_then(|file| file.lock().map(|()| file)).context("lock a mirror"))
                .await?;
        let log = self.ask(caller, GitLog { repo: repo.slug.clone(), commit: None, limit: 1 }).await?;
        let tip = log.into_iter().next().ok_or_else(|| self.wire.not_a_hub("the branch has no commit"))?.commit;
        let wanted = Vec::from_iter(commits.iter().map(|it| (*it).clone()).chain([tip.clone()]));
        let (git_dir, branch, clone) = (repo.git_dir.clone(), repo.settings.branch.clone(), repo.path.clone());
        self.with_git(caller, repo, move |hub| {
            let _held = &lock;
            let git = Git::open(&git_dir).or_else(|_| Git::init(&git_dir, &branch, tip.len() == 64))?;
            hub.fetch_commits(&git, wanted.iter().filter(|commit| !git.has_commit(commit)))?;
            git.take_after(clone.as_deref())?;
            let name = format!("refs/heads/{branch}");
            if git.find_ref(&name).as_ref() == Some(&tip) { Ok(()) } else { Git::open(&git_dir)?.set_ref(&name, &tip) }
        })
        .await
    }

    /// Pushes `head` to the shard of the task that `ticket` holds. Without that claim, the request that follows is refused.
    pub(super) async fn upload(&self, caller: &Caller, ticket: &Ticket, head: &CommitId) -> Result<()> {
        let ask = self.ask(caller, AskGet { repo: ticket.repo.clone(), id: ticket.id.clone() }).await?;
        let is_held = self.username().is_some_and(|name| ticket.holds(&ask, &name));
        let Some(lane) = ask.work_lane.filter(|_| is_held && ask.kind.makes_a_change()) else { return Ok(()) };
        let repo = self.ask(caller, RepoGet { name: ticket.repo.to_string() }).await?;
        let (git_dir, refspec) = (repo.git_dir.clone(), format!("+{head}:{}", shard_ref(&lane)));
        self.with_git(caller, &repo, move |hub| hub.push(&git_dir, std::slice::from_ref(&refspec))).await
    }
}

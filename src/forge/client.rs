//! What the rest of zz holds: this machine's forge, perhaps a hub's, and an identity on each.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

use tokio::sync::watch;

use super::ops::{self, Operation};
use super::{Forge, HELPER, HubAddress, Interest, RemoteForge, adopt_clone, no_hub};
use crate::error::{ErrorKind, Result};
use crate::git::{self, Git};
use crate::protocol::{AgentId, Caller, CommitId, Repo};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Side {
    Here,
    Hub,
}

#[derive(Clone)]
pub struct Client {
    pub(super) local: Arc<dyn Forge>,
    /// Shared by all clones, as the user may log in or out while they are in use.
    hub: Arc<RwLock<Option<Arc<RemoteForge>>>>,
    caller: Caller,
    /// Without it, each request goes where its repo lives.
    pub(super) only: Option<Side>,
}

impl Client {
    pub fn new(local: Arc<dyn Forge>, caller: Caller) -> Self {
        Self { local, hub: Arc::default(), caller, only: None }
    }

    /// Returns the one that it had, which the caller is to close.
    pub fn connect(&self, hub: Option<RemoteForge>) -> Option<Arc<RemoteForge>> {
        std::mem::replace(&mut self.hub.write().unwrap_or_else(PoisonError::into_inner), hub.map(Arc::new))
    }

    pub fn hub(&self) -> Option<Arc<RemoteForge>> {
        self.hub.read().unwrap_or_else(PoisonError::into_inner).clone().filter(|_| self.only != Some(Side::Here))
    }

    pub fn need_hub(&self) -> Result<Arc<RemoteForge>> {
        self.hub().ok_or_else(no_hub)
    }

    /// Who it is on this machine.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// Who it is where `repo` lives.
    pub fn agent_in(&self, repo: &Repo) -> AgentId {
        repo.hub.as_ref().and_then(|_| self.hub()?.username()).unwrap_or_else(|| self.caller.agent.clone())
    }

    /// The same forges, as `caller` on this machine. On a hub, its token says who it is.
    pub fn acting_as(&self, caller: Caller) -> Self {
        Self { caller, ..self.clone() }
    }

    /// The same identity, marked as a loop rather than a person.
    pub fn autonomous(&self) -> Self {
        self.acting_as(Caller { autonomous: true, ..self.caller.clone() })
    }

    pub fn here(&self) -> Self {
        Self { only: Some(Side::Here), ..self.clone() }
    }

    pub fn on_hub(&self) -> Self {
        Self { only: Some(Side::Hub), ..self.clone() }
    }

    /// For the forge that has `repo`, and no other.
    pub fn beside(&self, repo: &Repo) -> Self {
        if repo.hub.is_some() { self.on_hub() } else { self.here() }
    }

    pub async fn call<O: Operation>(&self, operation: O) -> Result<O::Output> {
        let response = self.route(operation.into()).await?;
        O::output(response)
    }

    /// Makes sure that `repo.git_dir` has the branch's tip and `commits`.
    pub async fn fetch(&self, repo: &Repo, commits: &[&CommitId]) -> Result<()> {
        if repo.hub.is_none() {
            return Ok(());
        }
        self.need_hub()?.fetch(&self.caller, repo, commits).await
    }

    /// The repo that `folder` is, or is a clone of.
    pub async fn repo_at(&self, folder: &Path) -> Result<Option<Repo>> {
        let Some(git_dir) = git::git_dir_of(folder) else { return Ok(None) };
        let list = self.local.call(&self.caller, ops::RepoList::default().into()).await?;
        let repos = ops::RepoList::output(list)?;
        let at =
            |place: &PathBuf| repos.iter().find(|repo| repo.git_dir == *place || repo.path.as_ref() == Some(place));
        if let Some(repo) = at(&git_dir) {
            return Ok(Some(repo.clone()));
        }
        let (common_dir, origin, remotes, root) = match Git::open(&git_dir) {
            Ok(git) => {
                let helper =
                    |address: &HubAddress| git.setting(&address.helper_key()).is_some_and(|it| it.ends_with(HELPER));
                let of_a_hub =
                    |url: String| HubAddress::of_link(&url).map(|(address, _)| (helper(&address), address, url));
                let remotes = Vec::from_iter(git.remote_urls().into_iter().filter_map(of_a_hub));
                (git.common_dir(), git.setting("remote.origin.url"), remotes, git.work_tree().map(Path::to_owned))
            }
            Err(_) => return Ok(None),
        };
        let origin = || Path::new(origin?.trim_start_matches("file://")).canonicalize().ok();
        if let Some(repo) = at(&common_dir).or_else(|| at(&origin()?)) {
            return Ok(Some(repo.clone()));
        }
        self.repo_on_hub(&remotes, root).await
    }

    /// Each of `remotes` says whether zz gives git its credentials.
    async fn repo_on_hub(&self, remotes: &[(bool, HubAddress, String)], root: Option<PathBuf>) -> Result<Option<Repo>> {
        let hub = self.hub();
        let Some((.., url)) =
            remotes.iter().find(|(_, address, _)| hub.as_ref().is_some_and(|hub| hub.address() == address))
        else {
            // Otherwise a command here would go on to some other repo.
            let elsewhere =
                remotes.iter().find(|(has_the_helper, ..)| *has_the_helper && self.only != Some(Side::Here));
            return elsewhere.map_or(Ok(None), |(_, address, _)| Err(address.not_logged_in()));
        };
        let mut repo = self.call(ops::RepoGet { name: url.clone() }).await?;
        root.map(|root| adopt_clone(&mut repo, &root)).transpose()?;
        Ok(Some(repo))
    }

    /// The same, for work that can go on without the hub. What keeps that from answering is told to `warn`.
    pub async fn repo_at_if_reachable(&self, folder: &Path, warn: impl FnOnce(String)) -> Result<Option<Repo>> {
        match self.repo_at(folder).await {
            Err(error)
                if matches!(error.kind, ErrorKind::Unreachable | ErrorKind::Unauthorized | ErrorKind::NotFound) =>
            {
                warn(format!("{} This clone is used without the hub's settings.", error.message));
                Ok(None)
            }
            found => found,
        }
    }

    pub fn changes(&self, interest: Interest) -> Result<watch::Receiver<()>> {
        let mut here = self.local.changes(interest)?;
        let Some(hub) = self.hub() else { return Ok(here) };
        let (mut there, (bell, signal)) = (hub.changes(interest)?, watch::channel(()));
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    Ok(()) = here.changed() => bell.send_replace(()),
                    Ok(()) = there.changed() => bell.send_replace(()),
                    () = bell.closed() => return,
                }
            }
        });
        Ok(signal)
    }
}

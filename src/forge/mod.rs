//! Everything a client can do, as serialisable requests behind one trait. The rules are enforced on this side of it,
//! never by the client.

mod local;
pub mod ops;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::watch;

pub use local::LocalForge;
use ops::{Operation, Request, Response};

use crate::error::{Error, Result};
use crate::git::{self, Git};
use crate::protocol::{Caller, Repo};

#[async_trait]
pub trait Forge: Send + Sync {
    async fn call(&self, caller: &Caller, request: Request) -> Result<Response>;

    /// Signals after any change to the queue, whichever process made it.
    fn changes(&self) -> Result<watch::Receiver<()>>;
}

/// A forge and an identity on it, with typed calls.
#[derive(Clone)]
pub struct Client {
    forge: Arc<dyn Forge>,
    caller: Caller,
}

impl Client {
    pub fn new(forge: Arc<dyn Forge>, caller: Caller) -> Self {
        Self { forge, caller }
    }

    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// The same forge, as `caller`.
    pub fn acting_as(&self, caller: Caller) -> Self {
        Self::new(self.forge.clone(), caller)
    }

    /// The same identity, marked as a loop rather than a person.
    pub fn autonomous(&self) -> Self {
        self.acting_as(Caller { autonomous: true, ..self.caller.clone() })
    }

    pub async fn call<O: Operation>(&self, operation: O) -> Result<O::Output> {
        let response = self.forge.call(&self.caller, operation.into()).await?;
        O::output(response).ok_or_else(|| Error::failed("The forge answered a different request."))
    }

    /// The repo that `folder` is, or is a clone of.
    pub async fn repo_at(&self, folder: &Path) -> Result<Option<Repo>> {
        let Some(git_dir) = git::git_dir_of(folder) else { return Ok(None) };
        let repos = self.call(ops::RepoList::default()).await?;
        let at =
            |place: &PathBuf| repos.iter().find(|repo| repo.git_dir == *place || repo.path.as_ref() == Some(place));
        let shared_with = || {
            let git = Git::open(&git_dir).ok()?;
            let origin =
                || Path::new(git.setting("remote.origin.url")?.trim_start_matches("file://")).canonicalize().ok();
            at(&git.common_dir()).or_else(|| at(&origin()?))
        };
        Ok(at(&git_dir).or_else(shared_with).cloned())
    }

    pub fn changes(&self) -> Result<watch::Receiver<()>> {
        self.forge.changes()
    }
}

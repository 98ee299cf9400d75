//! The forge of a hub, over HTTP. Git's objects come and go through a mirror on this machine.

mod account;
mod events;
mod login;
mod mirror;
mod wire;

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{OnceCell, watch};

pub use account::{Account, HELPER, HubAddress, Login};
pub use login::{PendingLogin, log_out};
pub use mirror::adopt_clone;

use super::ops::{Audience, Operation, Request, Response, ShardDiff, TokenDerive, TokenRevoke};
use super::{Forge, Interest, new_secret};
use crate::config::Home;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::protocol::{AgentId, Caller, Identity, Repo, Slug, limits};
use crate::threads::Locked;
use crate::workspace;
use wire::Wire;

/// A token that could not be revoked by then expires by itself.
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(serde::Deserialize)]
struct About {
    repo: Option<Slug>,
}

pub struct RemoteForge {
    account: Account,
    wire: Wire,
    home: Home,
    is_the_issuer: OnceCell<()>,
    /// The tokens derived for this process: for `--as`, and for its loop.
    derived: tokio::sync::Mutex<[Option<Identity>; 2]>,
    meant: Mutex<HashSet<Slug>>,
}

impl RemoteForge {
    pub fn new(account: Account, home: &Home) -> Self {
        let (is_the_issuer, derived, meant) = Default::default();
        Self { wire: Wire::new(account.address.clone()), account, home: home.clone(), is_the_issuer, derived, meant }
    }

    pub fn address(&self) -> &HubAddress {
        &self.account.address
    }

    pub fn account(&self) -> &Account {
        &self.account
    }

    pub fn username(&self) -> Option<AgentId> {
        let own = &self.account.identity.as_ref()?.username;
        self.account.acting_as.as_ref().map_or(Some(own.clone()), |name| own.acting_as(name).ok()?.on_hub().ok())
    }

    /// From now on, `slug` is this hub's repo, even if the machine has one too.
    pub(super) fn mean(&self, slug: Slug) {
        self.meant.locked().insert(slug);
    }

    pub(super) fn is_meant_by(&self, slug: &str) -> bool {
        self.meant.locked().contains(&slug.into())
    }

    /// The user's own token, once it is sure that this hub issued it.
    async fn own_identity(&self) -> Result<Option<&Identity>> {
        let Some(identity) = &self.account.identity else { return Ok(None) };
        let check = async || {
            if self.account.is_from_a_variable && identity.token.issuer() != Some(&self.wire.hub_id().await?) {
                return Err(Error::unauthorized(format!(
                    "The token in ZZ_ID or ZZ_ID_FILE is not from the hub at {}, so it was not sent there.",
                    self.address()
                ))
                .hint("Set ZZ_API_BASE to the hub that issued it."));
            }
            Ok(())
        };
        self.is_the_issuer.get_or_try_init(check).await.map(|()| Some(identity))
    }

    /// What to show the hub. One that is `autonomous` is safe to hand to a child process.
    pub async fn identity(&self, autonomous: bool) -> Result<Option<Identity>> {
        let own = self.own_identity().await?;
        let Some(own) = own.filter(|_| autonomous || self.account.acting_as.is_some()) else { return Ok(own.cloned()) };
        let slot = &mut self.derived.lock().await[usize::from(autonomous)];
        if slot.is_none() {
            let request = TokenDerive { username: self.account.acting_as.clone(), autonomous };
            *slot = Some(TokenDerive::output(self.send(Some(own), &request.into()).await?)?);
        }
        Ok(slot.clone())
    }

    /// Revokes the tokens that were derived for this process.
    pub async fn close(&self) {
        for identity in std::mem::take(&mut *self.derived.lock().await).into_iter().flatten() {
            let _ = tokio::time::timeout(FAREWELL, self.send(Some(&identity), &TokenRevoke {}.into())).await;
        }
    }

    async fn send(&self, identity: Option<&Identity>, request: &Request) -> Result<Response> {
        let (tool, body) = (request.tool(), serde_json::to_vec(request).context("write a request")?);
        if body.len() > limits::BODY_BYTES {
            return Err(limits::body_too_large(limits::BODY_BYTES));
        }
        // The path names the repo, for the hub's log.
        let repo = serde_json::from_slice(&body)
            .ok()
            .and_then(|About { repo }| repo)
            .filter(|slug| slug.matches('/').count() == 1);
        let place = repo.map(|slug| format!("/repos/{}", slug.in_url())).unwrap_or_default();
        let mut post = self.wire.post(&format!("/api{place}/tools/{}", <&str>::from(tool)))?.body(body);
        if let Some(Identity { username, token }) = identity {
            post = post.bearer_auth(token.expose()).header("zz-actor", &**username);
        }
        if tool.audience() != Audience::Anyone {
            post = post.header("idempotency-key", new_secret()?);
        }
        let result =
            self.wire.send(post, tool.audience() != Audience::Anyone).await.map_err(|error| self.explained(error))?;
        let mut response = tool.response(&result).map_err(|cause| self.wire.not_a_hub(cause))?;
        response.repos().into_iter().try_for_each(|repo| self.give_a_mirror(repo))?;
        Ok(response)
    }

    fn explained(&self, error: Error) -> Error {
        match (error.kind, self.account.is_from_a_variable) {
            (ErrorKind::Unauthorized, true) => {
                error.hint("Put a new token in ZZ_ID or ZZ_ID_FILE: `zz agent token <name>`.")
            }
            (ErrorKind::Unauthorized, false) => error.hint(format!("Run `zz login --api-base {}`.", self.address())),
            _ => error,
        }
    }

    /// No path comes from the hub, which could otherwise name any on this machine.
    fn give_a_mirror(&self, repo: &mut Repo) -> Result<()> {
        if Slug::new(&repo.owner, repo.slug.name())? != repo.slug {
            return Err(self.wire.not_a_hub("a repo's name is not its owner's"));
        }
        (repo.hub, repo.upstream) = (Some(self.address().to_string()), None);
        repo.git_dir = self.home.mirrors()?.join(format!("{}.git", repo.file_stem()));
        repo.path = mirror::clone_of(repo);
        Ok(())
    }

    async fn request(&self, caller: &Caller, request: &Request) -> Result<Response> {
        // A loop reads what its person reads, and so a command that only reads need not derive a token.
        let autonomous = caller.autonomous && request.tool().audience() != Audience::Anyone;
        let identity = self.identity(autonomous).await?;
        match self.send(identity.as_ref(), request).await {
            // A derived token expires while its machine sleeps.
            Err(error) if error.kind == ErrorKind::Unauthorized && identity != self.account.identity => {
                self.derived.lock().await[usize::from(autonomous)].take_if(|known| Some(&*known) == identity.as_ref());
                self.send(self.identity(autonomous).await?.as_ref(), request).await
            }
            outcome => outcome,
        }
    }

    async fn ask<O: Operation>(&self, caller: &Caller, operation: O) -> Result<O::Output> {
        O::output(self.request(caller, &operation.into()).await?)
    }

    /// The hub has only what a worker has saved. If that worker is on this machine, its checkout has more.
    async fn unsaved_diff(&self, caller: &Caller, request: &ShardDiff) -> Result<Option<Response>> {
        let repo = self.ask(caller, super::ops::RepoGet { name: request.repo.to_string() }).await?;
        let (home, lane) = (self.home.clone(), request.lane.clone());
        let files = tokio::task::spawn_blocking(move || workspace::unsaved_diff(&home, &repo, &lane));
        Ok(files.await.context("read a checkout")??.map(|files| Response::ShardDiff(files.into())))
    }
}

#[async_trait]
impl Forge for RemoteForge {
    async fn call(&self, caller: &Caller, request: Request) -> Result<Response> {
        match &request {
            Request::ShardSave(save) => self.upload(caller, &save.ticket, &save.head).await?,
            Request::ChangesetSubmit(submit) => self.upload(caller, &submit.ticket, &submit.head).await?,
            Request::ShardDiff(diff) if let Some(files) = self.unsaved_diff(caller, diff).await? => return Ok(files),
            _ => {}
        }
        self.request(caller, &request).await
    }

    fn changes(&self, interest: Interest) -> Result<watch::Receiver<()>> {
        Ok(events::listen(Self::new(self.account.clone(), &self.home), interest))
    }
}

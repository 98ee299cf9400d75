//! What every command starts from: home, settings, identity, the forge, and the repo that is meant.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::Global;
use super::output::{Output, remark};
use crate::agent::Leeway;
use crate::config::{AUTONOMOUS, Config, Env, Home};
use crate::error::{Context as _, Error, Result};
use crate::forge::ops::{Relation, RepoGet, RepoList, RepoServe};
use crate::forge::{Account, Client, HubAddress, LocalForge, RemoteForge};
use crate::git::{self, Git};
use crate::protocol::{AgentId, Caller, Repo, Role};
use crate::work::Surroundings;

pub struct Context {
    pub env: Env,
    pub home: Home,
    pub config: Config,
    pub out: Rc<Output>,
    pub cwd: PathBuf,
    global: Global,
    client: OnceCell<Client>,
}

impl Context {
    pub(super) fn new(global: Global, out: Rc<Output>) -> Result<Self> {
        let env = Env::of_process();
        let home = Home::locate(&env)?;
        let cwd = std::env::current_dir().context("find the current folder")?;
        Ok(Self { config: Config::load(&home)?, out, env, home, cwd, global, client: OnceCell::new() })
    }

    /// Who the command acts as, when it is run in `dir`.
    pub fn caller(&self, dir: &Path) -> Result<Caller> {
        let named = self.global.agent.clone().or_else(|| self.config.agent.clone());
        let login = || self.env.first_of(&["USER", "LOGNAME"]).unwrap_or("user").to_owned();
        let you = AgentId::parse(&named.or_else(|| git::configured_email(dir)).unwrap_or_else(login))?;
        let agent = self.global.acting_as.as_ref().map_or(Ok(you.clone()), |name| you.acting_as(name))?;
        Ok(Caller { agent, autonomous: self.env.get(AUTONOMOUS).is_some() })
    }

    pub fn client(&self) -> Result<&Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let client = self.client_in(&self.home)?;
        client.connect(self.account()?.map(|account| RemoteForge::new(account, &self.home)));
        Ok(self.client.get_or_init(|| if self.global.local { client.here() } else { client }))
    }

    fn account(&self) -> Result<Option<Account>> {
        let acting_as = &self.global.acting_as;
        let chosen = if self.global.local { None } else { Account::choose(&self.env, &self.home, acting_as.clone())? };
        if let Some(account) = chosen.as_ref().filter(|account| account.identity.is_some()) {
            let is_outranked = account.is_from_a_variable && acting_as.is_some();
            let outranked = is_outranked.then(|| "On the hub, ZZ_ID and ZZ_ID_FILE outrank `--as`.".to_owned());
            account.address.warning().into_iter().chain(outranked).for_each(|it| remark(&format!("warning: {it}")));
        }
        Ok(chosen)
    }

    /// Revokes the tokens that the command derived.
    pub(super) async fn close(&self) {
        if let Some(hub) = self.client.get().and_then(Client::hub) {
            hub.close().await;
        }
    }

    fn client_in(&self, home: &Home) -> Result<Client> {
        let caller = self.caller(&self.cwd)?;
        Ok(Client::new(Arc::new(LocalForge::open(home)?), caller))
    }

    pub fn no_sandbox(&self) -> bool {
        self.global.no_sandbox
    }

    pub fn surroundings(&self) -> Result<Surroundings> {
        Ok(self.surroundings_of(self.client()?.clone(), self.home.clone()))
    }

    /// The same user and settings, with a queue of its own in `home`.
    pub fn surroundings_in(&self, home: Home) -> Result<Surroundings> {
        Ok(self.surroundings_of(self.client_in(&home)?, home))
    }

    fn surroundings_of(&self, client: Client, home: Home) -> Surroundings {
        let (config, leeway) = (self.config.clone(), Leeway { no_sandbox: self.no_sandbox(), ..Leeway::default() });
        Surroundings {
            client,
            home,
            env: self.env.clone(),
            lease: config.lease(),
            config,
            leeway,
            mcp: Default::default(),
        }
    }

    /// The repo that the current folder is, or is a clone of.
    pub async fn repo_here(&self) -> Result<Option<Repo>> {
        if git::git_dir_of(&self.cwd).is_some() { self.client()?.repo_at(&self.cwd).await } else { Ok(None) }
    }

    pub async fn repo(&self, name: Option<String>) -> Result<Repo> {
        self.repo_or_any(name).await?.ok_or_else(|| {
            Error::not_found("No repo was named, and this folder is not in a linked clone.")
                .hint("Link it with `zz repo add`, or put a name from `zz repo list` first.")
        })
    }

    /// For lists, which cover every repo when none is meant.
    pub async fn repo_or_any(&self, name: Option<String>) -> Result<Option<Repo>> {
        let repo = self.find_repo(name).await?;
        if self.global.agent.is_some() && repo.as_ref().is_some_and(|repo| repo.hub.is_some()) {
            remark("warning: On a hub, your token says who you are, and `--agent` is ignored. Use `--as`.");
        }
        Ok(repo)
    }

    async fn find_repo(&self, name: Option<String>) -> Result<Option<Repo>> {
        let Some(name) = name else { return self.repo_here().await };
        let (client, hub) = (self.client()?, self.client()?.hub());
        if let Some((address, _)) =
            HubAddress::of_link(&name).filter(|(it, _)| hub.as_ref().is_none_or(|hub| hub.address() != it))
        {
            return Err(address.not_logged_in());
        }
        // Names clash more easily on a hub, and the clone at hand is the likeliest meaning.
        let here = if hub.is_some() && !name.contains('/') { self.repo_here().await.ok().flatten() } else { None };
        match here.filter(|here| here.slug.name() == name) {
            Some(here) => Ok(Some(here)),
            None => client.call(RepoGet { name }).await.map(Some),
        }
    }

    /// Splits `[repo] <a> <b>…`: there is a repo if there is one argument more than `N`.
    pub async fn repo_and<const N: usize>(&self, mut arguments: Vec<String>) -> Result<(Repo, [String; N])> {
        let name = (arguments.len() > N).then(|| arguments.remove(0));
        let rest = arguments
            .try_into()
            .map_err(|_| Error::usage("That is the wrong number of arguments.").hint("See `--help`."))?;
        Ok((self.repo(name).await?, rest))
    }

    /// The repos that were named, else those of the config file.
    pub async fn repos_named(&self, names: &[String]) -> Result<Option<Vec<Repo>>> {
        let names = if names.is_empty() { &self.config.repos } else { names };
        let mut repos: Vec<Repo> = Vec::new();
        for name in names.iter().filter(|name| !name.trim().is_empty()) {
            let repo = self.repo(Some(name.clone())).await?;
            repos.extend((!repos.contains(&repo)).then_some(repo));
        }
        Ok(Some(repos).filter(|repos| !repos.is_empty()))
    }

    /// What a worker or a reviewer serves: the repos named, else this clone's, else the configured ones, else all.
    /// `zz top` is told of them.
    pub async fn repos_to_serve(&self, watch: &Watch, needed: Role) -> Result<Vec<Repo>> {
        let (client, repos) = (self.client()?, self.repos_meant(watch).await?);
        let is_beyond = |repo: &&Repo| repo.hub.is_some() && repo.role_of(&client.agent_in(repo), None) < Some(needed);
        let beyond = Vec::from_iter(repos.iter().filter(is_beyond).map(|repo| repo.slug.to_string()));
        let refusal = Error::forbidden(format!(
            "That takes the {needed} role, which you lack in {}.",
            crate::text::some_of(&beyond)
        ))
        .hint("An Owner can give it with `zz repo grant`.");
        if beyond.len() == repos.len() {
            return Err(refusal);
        }
        (!beyond.is_empty()).then(|| remark(&format!("warning: {refusal}")));
        self.client()?.call(RepoServe { repos: repos.iter().map(|repo| repo.slug.clone()).collect() }).await?;
        Ok(repos)
    }

    async fn repos_meant(&self, watch: &Watch) -> Result<Vec<Repo>> {
        let names = watch.names();
        if names.is_empty()
            && let Some(here) = self.repo_here().await?
        {
            return Ok(vec![here]);
        }
        let repos = match self.repos_named(&names).await? {
            Some(repos) => repos,
            None => self.client()?.call(RepoList::of(Relation::Chosen)).await?.into_iter().filter(is_present).collect(),
        };
        if repos.is_empty() {
            return Err(Error::not_found("No repo is linked yet.")
                .hint("Run `zz repo add` in a clone, name a repo on your hub, or try `zz demo`."));
        }
        Ok(repos)
    }
}

/// For commands that cover every repo: one whose clone has gone should not stop the others.
pub fn is_present(repo: &Repo) -> bool {
    if repo.hub.is_some() {
        return true;
    }
    let tip = Git::open(&repo.git_dir).and_then(|git| git.tip(&repo.settings.branch));
    tip.inspect_err(|error| remark(&format!("warning: {} is left out. {}", repo.slug, error.with_hint()))).is_ok()
}

#[derive(clap::Args)]
pub struct Watch {
    /// One repo to watch [default: this clone's, else those in config.json, else all]
    repo: Option<String>,
    /// Repos to watch, separated by commas
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    repos: Vec<String>,
}

impl Watch {
    pub fn names(&self) -> Vec<String> {
        self.repo.iter().chain(&self.repos).cloned().collect()
    }
}

/// Cancelled by Ctrl-C, SIGTERM or SIGHUP, so that work is saved first. Ctrl-C after that exits at once.
pub fn stop_on_signal() -> Result<CancellationToken> {
    let listen = |kind| signal(kind).context("listen for signals");
    let (mut interrupt, mut terminate, mut hangup) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?, listen(SignalKind::hangup())?);
    let stop = CancellationToken::new();
    let to_cancel = stop.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
        to_cancel.cancel();
        interrupt.recv().await;
        std::process::exit(130);
    });
    Ok(stop)
}

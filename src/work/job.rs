//! One claimed Ask, from claim to answer or release: its lease, its transcript, and what each way of failing costs.

use std::sync::Arc;
use std::time::Duration;

use gix::ObjectId;
use tokio_util::sync::CancellationToken;

use super::{Holding, Outage, Update, Worker};
use crate::agent::{Budget, Emit, Halt, Knowledge, Meter, Role, Session, Setup, Toolbox};
use crate::config;
use crate::error::{Error, ErrorKind, Result};
use crate::forge::ops::{AskCheck, AskRelease, Bar, Operation, Release};
use crate::forge::{Client, RemoteForge};
use crate::git::Git;
use crate::protocol::{AskStatus, Claim, Class, CommitId, Event, Level, Per, Phase, Repo, Timestamp};
use crate::provider::{Failure, FailureKind};
use crate::text;
use crate::workspace::{Checkout, Pool, Purpose};

const DELIVERY_PAUSE: Duration = Duration::from_secs(1);
const DELIVERY_TRIES: u32 = 300;

/// Why a handler ended without answering its Ask.
pub enum Stop {
    Release(Release),
    Outage(Outage),
    LostClaim,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error.kind {
            ErrorKind::Interrupted => Self::Release(Release::Freely),
            ErrorKind::LostClaim => Self::LostClaim,
            ErrorKind::Unavailable | ErrorKind::Unauthorized => Self::Outage(Outage::Setup(error)),
            ErrorKind::Unreachable | ErrorKind::TooFast => Self::Outage(Outage::Passing(error)),
            ErrorKind::Forbidden | ErrorKind::Invalid => Self::Release(Release::Stuck(error.with_hint())),
            _ => Self::Release(Release::Failed(error.with_hint())),
        }
    }
}

impl From<Halt> for Stop {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Interrupted => Self::Release(Release::Freely),
            Halt::GaveUp(reason) => Self::Release(Release::Stuck(reason)),
            Halt::Provider(failure) if failure.is_outage() => Self::Outage(failure.into()),
            Halt::Provider(failure) if failure.kind == FailureKind::ContextTooLong => {
                Self::Release(Release::Stuck(failure.error.with_hint()))
            }
            Halt::Provider(failure) => failure.error.into(),
        }
    }
}

pub(super) struct Job {
    pub worker: Arc<Worker>,
    pub claim: Claim,
    pub cancel: CancellationToken,
    pub number: usize,
    pub holding: Holding,
}

impl Job {
    pub fn new(worker: Arc<Worker>, number: usize, claim: Claim, cancel: CancellationToken) -> Self {
        Self { holding: Holding::new(worker.at.client.clone(), &claim), worker, claim, cancel, number }
    }

    pub fn client(&self) -> &Client {
        &self.worker.at.client
    }

    /// For a request that finished work depends on. A hub that is away is waited for, as doing that again costs more.
    pub async fn deliver<O: Operation + Clone>(&self, request: O) -> Result<O::Output> {
        for tries in 0..DELIVERY_TRIES {
            match self.client().call(request.clone()).await {
                Err(error) if error.kind == ErrorKind::Unreachable && !self.cancel.is_cancelled() => {
                    (tries == 0).then(|| self.note(Level::Warning, format!("{error} This waits for it.")));
                    self.cancel.run_until_cancelled(tokio::time::sleep(DELIVERY_PAUSE)).await;
                }
                outcome => return outcome,
            }
        }
        self.client().call(request).await
    }

    pub async fn run(self) -> Option<Outage> {
        let lane = self.claim.lane.name.clone();
        self.worker.send(Update::JobStarted { job: self.number, lane, at: Timestamp::now() });
        let outage = self.holding.during(self.worker.at.lease, self.cancel.clone(), self.handle()).await;
        self.worker.send(Update::JobEnded { job: self.number });
        outage
    }

    async fn handle(&self) -> Option<Outage> {
        let ask = &self.claim.ask;
        // The later steps of a task would only repeat its description.
        let is_first_step = self.claim.lane.task.as_ref().is_none_or(|task| *task == ask.id);
        let about = if is_first_step { text::headline(ask.description(), 100) } else { String::new() };
        self.note(Level::Info, format!("claimed {} {}  {about}", ask.kind, ask.id).trim_end());
        let handled = match ask.kind.class() {
            Class::Work | Class::Resolve => self.make_change().await,
            Class::Review => self.review().await,
            Class::Land => self.land().await,
            _ => self.respond().await,
        };
        self.let_go(handled.err()?).await
    }

    /// On a full disk anything may fail, through no fault of an Ask's.
    pub fn check_the_disk(&self) -> Result<()> {
        [self.worker.at.home.path(), &self.claim.repo.git_dir]
            .into_iter()
            .try_for_each(|path| config::check_room(path, 0))
    }

    async fn let_go(&self, stop: Stop) -> Option<Outage> {
        let (why, outage) =
            match self.check_the_disk().map_or_else(|full| Stop::Outage(Outage::Passing(full)), |()| stop) {
                Stop::Release(why) => (why, None),
                Stop::Outage(outage) => (Release::Freely, Some(outage)),
                Stop::LostClaim => (Release::Freely, None),
            };
        let was_free = why == Release::Freely;
        match self.client().call(AskRelease { ticket: self.claim.ticket(), why }).await {
            Ok(ask) => {
                let reason = ask.reason.as_deref().unwrap_or_default();
                match ask.status {
                    AskStatus::Stuck => self.note(Level::Error, format!("{} is stuck: {reason}", ask.id)),
                    AskStatus::Blocked => self.note(Level::Warning, format!("{} waits: {reason}", ask.id)),
                    _ if was_free => self.note(Level::Info, format!("released {}, at no cost of an attempt", ask.id)),
                    _ => self.note(Level::Warning, format!("attempt {} failed: {reason}", ask.attempts)),
                }
            }
            Err(error) => self.note(Level::Warning, error.with_hint()),
        }
        outage
    }

    pub fn emit(&self, event: Event) {
        if event.is_detail() {
            return;
        }
        let at = Timestamp::now();
        self.holding.record(&event);
        self.worker.send(Update::Event { job: Some(self.number), lane: self.claim.lane.name.clone(), at, event });
    }

    pub fn note(&self, level: Level, text: impl Into<String>) {
        self.emit(Event::note(level, text));
    }

    pub fn enter(&self, phase: Phase) {
        self.emit(Event::Phase { phase });
    }

    pub fn git(&self) -> Result<Git> {
        Git::open(&self.claim.repo.git_dir)
    }

    /// The repo, with the branch's tip and `commits` in it.
    pub async fn fetch(&self, commits: &[&CommitId]) -> Result<Git> {
        let fetched = self.cancel.run_until_cancelled(self.client().fetch(&self.claim.repo, commits)).await;
        fetched.ok_or_else(Error::interrupted)?.and_then(|()| self.git())
    }

    pub fn checkout(&self, repo: &Repo, purpose: Purpose) -> Result<Checkout> {
        let at = &self.worker.at;
        let repo = &at.leeway.accepted(&at.home, repo.clone())?;
        let sandbox = at.leeway.sandbox(&at.home, &self.settings()?.config, &repo.settings);
        Pool::new(&at.home, repo, sandbox, &at.env, &self.cancel)?
            .acquire(purpose, &self.git()?.person_for(&at.client.agent_in(repo)))
    }

    /// Jobs take turns at this, so that the first are already waiting for their models while the last use the cores.
    pub async fn fill(&self, checkout: &Checkout, base: &CommitId, tree: ObjectId) -> Result<()> {
        let _turn =
            self.cancel.run_until_cancelled(self.worker.fills.acquire()).await.ok_or_else(Error::interrupted)?;
        checkout.fill(base, tree)
    }

    /// A conversation with the worker's model in `checkout`, within what is left of the task's bounds.
    pub async fn session<'a>(&'a self, role: Role, checkout: &Checkout, emit: Emit<'a>) -> Result<Session<'a>, Stop> {
        let model = self
            .cancel
            .run_until_cancelled(self.worker.model())
            .await
            .ok_or_else(Error::interrupted)?
            .map_err(Stop::Outage)?;
        let lane = &self.claim.lane;
        // A request borrows the Lane that it was posted in, which may have any number of others.
        let spent = if self.claim.ask.work_lane.is_some() { lane.tokens } else { 0 };
        let is_budgeted = self.claim.repo.settings.budgets.limits.get(&Per::Ask).is_some_and(|it| it.tokens.is_some());
        let tokens = if is_budgeted { u64::MAX } else { lane.token_limit.saturating_sub(spent) };
        let budget = Budget { turns: self.worker.options.max_turns, tokens };
        Ok(Session::new(model, self.toolbox(role, checkout)?, budget, emit, self.cancel.clone()).metered(self))
    }

    /// A file that does not parse may hold deny rules, so no Ask can be done until it is mended.
    fn settings(&self) -> Result<Setup> {
        self.worker.at.settings_of(&self.claim.repo).map_err(|error| Error { kind: ErrorKind::Unavailable, ..error })
    }

    pub fn toolbox(&self, role: Role, checkout: &Checkout) -> Result<Toolbox> {
        let Setup { config, permissions, secrets, servers, .. } = self.settings()?;
        Ok(Toolbox::new(checkout.shell().clone(), self.knowledge(), role, permissions.into(), secrets, &config)
            .served_by(servers))
    }

    /// For the user's own program: the loop's token, in place of any that would let it pass for a person.
    pub async fn hub_variables(&self) -> Result<Vec<(&'static str, String)>> {
        let is_needed = |hub: &Arc<RemoteForge>| self.claim.repo.hub.is_some() || hub.account().is_from_a_variable;
        let Some(hub) = self.client().hub().filter(is_needed) else { return Ok(Vec::new()) };
        let id = hub.identity(true).await?.map(|identity| identity.expose()).unwrap_or_default();
        Ok(vec![("ZZ_ID", id), (config::ID_FILE, String::new()), ("ZZ_API_BASE", hub.address().to_string())])
    }

    pub fn knowledge(&self) -> Knowledge {
        Knowledge::Linked { client: self.client().clone(), repo: self.claim.repo.slug.clone() }
    }
}

#[async_trait::async_trait(?Send)]
impl Meter for Job {
    async fn allow(&self, model: String) -> Result<(), Halt> {
        if !self.claim.repo.settings.budgets.limits.is_empty() {
            self.holding.flush().await;
        }
        let checking = self.client().call(AskCheck { ticket: self.claim.ticket(), model: Some(model.clone()) });
        // A forge that is away does not stop the work, which waits for it at its end.
        match self.cancel.run_until_cancelled(checking).await.and_then(Result::ok).flatten() {
            None => Ok(()),
            Some(Bar::OnTheTask(reason)) => Err(Halt::GaveUp(reason)),
            Some(Bar::Unpriced) => {
                let (message, name) =
                    (format!("There is a budget in money, and no price for {model}."), self.claim.repo.slug.name());
                Err(Halt::Provider(Failure::new(
                    FailureKind::Setup,
                    message,
                    format!("Give it: `zz repo budget {name} --price {model}=3/15`."),
                )))
            }
            Some(Bar::ForNow(reason)) => {
                self.note(Level::Warning, reason);
                Err(Halt::Interrupted)
            }
        }
    }
}

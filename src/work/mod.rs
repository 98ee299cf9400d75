//! The work loop: claim an Ask, hand it to the handler for its kind, and repeat.

mod author;
mod change;
mod gc;
mod holding;
mod job;
mod land;
mod notify;
pub mod onboard;
mod outsider;
mod pair;
mod program;
mod publish;
mod review;
mod verify;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OnceCell, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use gc::collect_garbage;
pub use holding::{Holding, keep_claim, keep_working};
pub use job::Stop;
pub use pair::Pair;
pub use program::Program;
pub use publish::{Published, publish};

use crate::agent::{Leeway, MAX_TURNS, Setup, Sources};
use crate::config::{self, CONFIG_PATH, Config, Env, Home, Layer};
use crate::connector::McpPool;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::forge::ops::{AskClaimNext, Next};
use crate::forge::{Client, Interest};
use crate::git::Git;
use crate::protocol::{Claim, Class, Event, Level, Repo, Scope, Slug, Timestamp, limits};
use crate::provider::{Connected, Failure, Model, Provider};
use crate::text;
use job::Job;

pub const MAX_JOBS: u8 = 128;
const HUB_POLL: Duration = Duration::from_secs(30);
pub const FIRST_PAUSE: Duration = Duration::from_secs(2);
pub const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// What a worker runs in and acts as.
#[derive(Clone)]
pub struct Surroundings {
    pub client: Client,
    pub home: Home,
    pub env: Env,
    pub lease: Duration,
    pub config: Config,
    pub leeway: Leeway,
    pub mcp: McpPool,
}

impl Surroundings {
    pub fn sources(&self) -> Sources {
        Sources {
            mcp: self.mcp.clone(),
            ..Sources::new(self.home.clone(), self.env.clone(), self.config.clone(), self.leeway.clone())
        }
    }

    pub fn settings_of(&self, repo: &Repo) -> Result<Setup> {
        settings_of(&self.sources(), repo)
    }
}

/// The user's settings under those of `repo`, which never come from a change.
pub fn settings_of(sources: &Sources, repo: &Repo) -> Result<Setup> {
    let mut layers = sources.layers(repo.path.as_deref())?;
    layers.splice(..0, committed_settings(repo)?);
    let mut setup = sources.setup(repo.path.as_deref(), layers)?;
    setup.warnings.extend(sources.leeway.withheld_by_hub(&sources.home, repo)?.map(|it| it.with_hint()));
    Ok(setup)
}

/// The config file on the branch, unless the repo is a linked clone. A clone of a hub's repo may be behind.
pub fn committed_settings(repo: &Repo) -> Result<Option<Layer>> {
    if repo.path.is_some() && repo.hub.is_none() {
        return Ok(None);
    }
    let git = Git::open(&repo.git_dir)?;
    let committed = git.file(git.tree_of(&git.tip(&repo.settings.branch)?)?, CONFIG_PATH)?;
    let text = committed.map(|bytes| config::read_text(&bytes[..], CONFIG_PATH, limits::INPUT_FILE_BYTES));
    text.map(|text| Layer::parse(repo.git_dir.join(CONFIG_PATH), text?)).transpose()
}

#[derive(Clone)]
pub enum ModelSource {
    Provider(Provider),
    Ready(Arc<dyn Model>),
}

#[derive(Clone)]
pub struct Options {
    pub repos: Vec<Repo>,
    pub scope: Scope,
    pub jobs: usize,
    pub until_idle: bool,
    /// Does the work in the model's place, and without a model the reviews too, if it can.
    pub program: Option<Program>,
    /// For each time that the program is asked.
    pub agent_timeout: Duration,
    /// Without one, the Asks that need a model are left to others.
    pub model: Option<ModelSource>,
    pub max_turns: u32,
    /// How often to look for what sends no wake-up: a dead worker, a cleaned checkout, a mended branch.
    pub poll: Duration,
    /// Takes the place of `repos` and `jobs`, for a worker that is adjusted as it runs.
    pub steering: Option<watch::Receiver<Steering>>,
}

/// With fewer jobs, those under way finish first.
#[derive(Clone, Default)]
pub struct Steering {
    pub repos: Vec<Slug>,
    pub jobs: usize,
}

impl Options {
    /// With no model and no program, a worker is the merge queue alone, as a person's process runs it after they approve.
    pub fn new(repos: Vec<Repo>, until_idle: bool) -> Self {
        let poll = Duration::from_secs(1);
        Self {
            repos,
            scope: Scope::All,
            jobs: 1,
            until_idle,
            program: None,
            agent_timeout: Duration::from_secs(3600),
            model: None,
            max_turns: MAX_TURNS,
            poll,
            steering: None,
        }
    }

    /// What writes the changes, as far as is known without asking a provider.
    pub fn author(&self) -> String {
        match (&self.program, &self.model) {
            (Some(program), _) => program.label(),
            (_, Some(ModelSource::Ready(model))) => model.label(),
            (_, Some(ModelSource::Provider(provider))) => provider.label(),
            (None, None) => String::new(),
        }
    }

    fn reviewer(&self) -> Option<&Program> {
        self.program.as_ref().filter(|program| program.reviews() && self.model.is_none())
    }

    fn needs_model(&self, class: Class) -> bool {
        match class {
            Class::Land => false,
            Class::Work | Class::Resolve => self.program.is_none(),
            Class::Review => self.reviewer().is_none(),
            _ => true,
        }
    }
}

/// What a front end hears from a worker.
#[derive(Debug, Clone)]
pub enum Update {
    JobStarted {
        job: usize,
        lane: String,
        at: Timestamp,
    },
    JobEnded {
        job: usize,
    },
    /// From a job in `lane`, or from the loop itself.
    Event {
        job: Option<usize>,
        lane: String,
        at: Timestamp,
        event: Event,
    },
}

/// A fault that is no Ask's, and would meet every other Ask too.
pub enum Outage {
    /// The provider may come back.
    Provider(Failure),
    /// A full disk may be given room, and a hub may come back.
    Passing(Error),
    /// The user has to act.
    Setup(Error),
}

impl From<Failure> for Outage {
    fn from(failure: Failure) -> Self {
        if failure.needs_the_user() { Self::Setup(failure.error) } else { Self::Provider(failure) }
    }
}

struct Worker {
    at: Surroundings,
    options: Options,
    model: OnceCell<Connected>,
    baselines: verify::Baselines,
    updates: mpsc::UnboundedSender<Update>,
}

/// Works until `cancel`, or with `until_idle` until there is nothing that it could take. Claims are released and
/// work is saved before it returns.
pub async fn run(
    at: Surroundings,
    options: Options,
    updates: mpsc::UnboundedSender<Update>,
    cancel: CancellationToken,
) -> Result<()> {
    // A repo that has moved would otherwise cost each of its Asks all their attempts.
    for repo in &options.repos {
        repo.hub.is_none().then(|| Git::open(&repo.git_dir)?.tip(&repo.settings.branch)).transpose()?;
        // What stays is tried again the next time.
        let _ = gc::reclaim(&at, repo, gc::IDLE_LIFE, &mut Default::default());
    }
    let at = Surroundings { client: at.client.autonomous(), ..at };
    let worker = Arc::new(Worker::new(at, options, updates));
    let Options { repos, jobs, steering, .. } = worker.options.clone();
    let fixed = || watch::channel(Steering { repos: repos.into_iter().map(|repo| repo.slug).collect(), jobs }).1;
    let (steering, busy_jobs) = (steering.unwrap_or_else(fixed), BTreeSet::new());
    let (watcher, watched, end) = (worker.clone(), steering.clone(), CancellationToken::new());
    let working = Loop {
        worker,
        cancel,
        steering,
        bar: None,
        running: JoinSet::new(),
        busy_jobs,
        paused_until: None,
        pause: FIRST_PAUSE,
        is_all_paused: false,
        complaint: None,
        is_held_back: false,
        fault: None,
    };
    let working = async { (working.run().await, end.cancel()).0 };
    let (outcome, watch) = tokio::join!(working, watcher.keep_watch(|| watched.borrow().repos.clone(), &end));
    if let Err(error) = &outcome {
        watcher.call_a_person(vec![(Timestamp::now().to_string(), format!("A worker has ended: {error}"))]).await;
    }
    outcome.and(watch)
}

impl Worker {
    fn new(at: Surroundings, options: Options, updates: mpsc::UnboundedSender<Update>) -> Self {
        Self { at, options, model: OnceCell::new(), baselines: Default::default(), updates }
    }

    async fn model(&self) -> Result<Connected, Outage> {
        let connect = async || match &self.options.model {
            Some(ModelSource::Ready(model)) => Ok(model.clone().into()),
            Some(ModelSource::Provider(provider)) => {
                let connected = provider.connect_or_fall_back().await?;
                connected.note.iter().for_each(|note| self.note(Level::Warning, note.clone()));
                self.note(Level::Info, format!("using {}", connected.model.label()));
                Ok(connected)
            }
            None => Err(Outage::Setup(Error::invalid("This worker has no model.").hint("Name one with `--provider`."))),
        };
        self.model.get_or_try_init(connect).await.cloned()
    }

    fn send(&self, update: Update) {
        // A front end that has gone is no reason to stop.
        let _ = self.updates.send(update);
    }

    fn note(&self, level: Level, text: String) {
        self.send(Update::Event {
            job: None,
            lane: String::new(),
            at: Timestamp::now(),
            event: Event::note(level, text),
        });
    }
}

struct Loop {
    worker: Arc<Worker>,
    cancel: CancellationToken,
    running: JoinSet<(usize, Option<Outage>)>,
    busy_jobs: BTreeSet<usize>,
    steering: watch::Receiver<Steering>,
    paused_until: Option<Instant>,
    pause: Duration,
    is_all_paused: bool,
    /// What the forge said when it could not be asked for work, which is told once.
    complaint: Option<Error>,
    is_held_back: bool,
    /// What keeps it from a repo, which is told once.
    bar: Option<String>,
    /// Once set, only landings are finished, and then the loop ends with it.
    fault: Option<Error>,
}

impl Loop {
    async fn run(mut self) -> Result<()> {
        // One that is to exit has to hear of another's landing too.
        let interest = if self.worker.options.until_idle { Interest::Changes } else { Interest::Work };
        let mut changes = self.worker.at.client.changes(interest)?;
        self.try_the_model().await;
        loop {
            changes.mark_unchanged();
            let expects_more = self.fill_jobs().await;
            let is_winding_down = self.worker.options.until_idle || self.fault.is_some();
            if self.running.is_empty() && (self.cancel.is_cancelled() || (is_winding_down && !expects_more)) {
                return self.fault.map_or(Ok(()), Err);
            }
            let pause_left = self.paused_until.map(|until| until.saturating_duration_since(Instant::now()));
            let poll = self.poll(expects_more);
            let nap = pause_left.filter(|left| !left.is_zero()).map_or(poll, |left| left.min(poll));
            tokio::select! {
                Some(ended) = self.running.join_next() => self.job_ended(ended.context("finish a job")),
                Ok(()) = changes.changed() => {}
                Ok(()) = self.steering.changed() => {}
                () = tokio::time::sleep(nap) => {}
                () = self.cancel.cancelled(), if !self.cancel.is_cancelled() => {}
            }
        }
    }

    /// A hub looks for dead workers and mended branches itself, and tells of what they free.
    fn poll(&self, expects_more: bool) -> Duration {
        let Options { poll, repos, .. } = &self.worker.options;
        let is_told = repos.iter().all(|repo| repo.hub.is_some())
            && !expects_more
            && !self.is_held_back
            && self.complaint.is_none();
        if is_told { HUB_POLL.max(*poll) } else { *poll }
    }

    /// Someone who leaves a worker waiting should hear now, not at the first Ask, that it has no model.
    async fn try_the_model(&mut self) {
        let options = &self.worker.options;
        if !options.until_idle
            && options.scope != Scope::Coordinator
            && options.model.is_some()
            && let Some(Err(outage)) = self.cancel.run_until_cancelled(self.worker.model()).await
        {
            self.suffer(outage);
        }
    }

    fn classes(&self) -> Vec<Class> {
        let options = &self.worker.options;
        let is_paused = self.paused_until.is_some_and(|until| until > Instant::now());
        if is_paused && self.is_all_paused {
            return Vec::new();
        }
        let has_model = options.model.is_some() && !is_paused;
        let can_take =
            |class: Class| (has_model || !options.needs_model(class)) && (self.fault.is_none() || class == Class::Land);
        Class::FOR_WORKERS.into_iter().filter(|&class| options.scope.covers(class) && can_take(class)).collect()
    }

    /// Claims an Ask for each free job. True if more may be freed soon.
    async fn fill_jobs(&mut self) -> bool {
        loop {
            let Steering { repos, jobs } = self.steering.borrow().clone();
            let has_room = self.busy_jobs.len() < jobs && !self.cancel.is_cancelled();
            let Some(job) = (1..=jobs).find(|job| has_room && !self.busy_jobs.contains(job)) else { break };
            let program = self.worker.options.program.as_ref().filter(|it| it.is_an_agent()).map(Program::label);
            let request = AskClaimNext {
                repos,
                program,
                classes: self.classes(),
                lease_ms: self.worker.at.lease.as_millis() as u64,
            };
            let next = self.worker.at.client.call(request).await;
            let complained = std::mem::replace(&mut self.complaint, next.as_ref().err().cloned());
            if complained.as_ref().is_some_and(|error| error.kind == ErrorKind::Unreachable) && next.is_ok() {
                self.worker.note(Level::Success, "The hub answers again.".to_owned());
            }
            let barred = self.bar.take();
            match next {
                Ok(Next::Barred(why)) => {
                    if barred.as_ref() != Some(&why) {
                        self.worker.note(Level::Warning, why.clone());
                        self.worker
                            .call_a_person(vec![(format!("{} {why}", Timestamp::now().strftime("%F")), why.clone())])
                            .await;
                    }
                    self.bar = Some(why);
                    break;
                }
                Ok(Next::Claimed(claim)) => self.start(job, *claim),
                Ok(Next::Soon) => return true,
                Ok(Next::HeldBack(repo)) => {
                    if !std::mem::replace(&mut self.is_held_back, true) {
                        let advice = "Review some, or raise `zz repo set --review-limit`.";
                        self.worker.note(
                            Level::Warning,
                            format!("New tasks wait, as {} has many changes to review. {advice}", repo.name()),
                        );
                    }
                    break;
                }
                Ok(Next::Nothing) => {
                    self.is_held_back = false;
                    break;
                }
                Err(error) if self.worker.options.until_idle || error.kind == ErrorKind::Unauthorized => {
                    self.fault = Some(error);
                    break;
                }
                Err(error) => {
                    complained
                        .is_none_or(|known| known.kind != error.kind)
                        .then(|| self.worker.note(Level::Warning, error.with_hint()));
                    break;
                }
            }
        }
        false
    }

    /// Each job has a thread of its own, so it may call git without holding up the others or their leases.
    fn start(&mut self, number: usize, claim: Claim) {
        self.busy_jobs.insert(number);
        let (worker, cancel, runtime) =
            (self.worker.clone(), self.cancel.child_token(), tokio::runtime::Handle::current());
        self.running.spawn_blocking(move || (number, runtime.block_on(Job::new(worker, number, claim, cancel).run())));
    }

    fn job_ended(&mut self, ended: Result<(usize, Option<Outage>)>) {
        match ended {
            Ok((number, outage)) => {
                self.busy_jobs.remove(&number);
                match outage {
                    Some(outage) => self.suffer(outage),
                    None => self.pause = FIRST_PAUSE,
                }
            }
            Err(error) => self.fault = Some(error),
        }
    }

    fn suffer(&mut self, outage: Outage) {
        self.is_all_paused = matches!(outage, Outage::Passing(_));
        let (error, asked) = match outage {
            Outage::Provider(failure) if !self.worker.options.until_idle => (failure.error, failure.retry_after),
            Outage::Passing(error) if !self.worker.options.until_idle => (error, None),
            Outage::Provider(Failure { error, .. }) | Outage::Passing(error) | Outage::Setup(error) => {
                self.paused_until = self.is_all_paused.then(|| Instant::now() + LONGEST_PAUSE);
                return self.fault = Some(error);
            }
        };
        let pause = asked.unwrap_or_default().clamp(self.pause, Duration::from_secs(86_400));
        self.paused_until = Some(Instant::now() + pause);
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        let level = if self.is_all_paused { Level::Warning } else { Level::Error };
        self.worker.note(level, format!("{} Pausing for {}.", error.with_hint(), text::brief_duration(pause)));
        self.complaint = Some(error).filter(|error| error.kind == ErrorKind::Unreachable);
    }
}

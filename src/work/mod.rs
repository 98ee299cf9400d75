//! The work loop: claim an Ask, hand it to the handler for its kind, and repeat.

mod author;
mod change;
mod claiming;
mod gc;
mod holding;
mod job;
mod land;
mod notify;
pub mod onboard;
mod options;
mod outsider;
mod pair;
mod program;
mod publish;
mod review;
mod surroundings;
mod verify;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OnceCell, Semaphore, mpsc, watch};
use tokio_util::sync::CancellationToken;

pub use gc::collect_garbage;
pub use holding::{Holding, keep_claim, keep_working};
pub use job::Stop;
pub use options::{ModelSource, Options, Steering};
pub use pair::Pair;
pub use program::Program;
pub use publish::{Published, publish};
pub use surroundings::{Surroundings, committed_settings, settings_of};

use crate::error::{Error, Result};
use crate::git::Git;
use crate::protocol::{Event, Level, Timestamp};
use crate::provider::{Connected, Failure};
use claiming::Loop;

pub const MAX_JOBS: u8 = 128;
pub const FIRST_PAUSE: Duration = Duration::from_secs(2);
pub const LONGEST_PAUSE: Duration = Duration::from_secs(60);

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
    /// A turn for each core.
    fills: Semaphore,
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
    let (watched, end) = (steering.unwrap_or_else(fixed), CancellationToken::new());
    let working = Loop::new(worker.clone(), watched.clone(), cancel);
    let working = async { (working.run().await, end.cancel()).0 };
    let (outcome, watch) = tokio::join!(working, worker.keep_watch(|| watched.borrow().repos.clone(), &end));
    if let Err(error) = &outcome {
        worker.call_a_person(vec![(Timestamp::now().to_string(), format!("A worker has ended: {error}"))]).await;
    }
    outcome.and(watch)
}

impl Worker {
    fn new(at: Surroundings, options: Options, updates: mpsc::UnboundedSender<Update>) -> Self {
        let fills = Semaphore::new(crate::threads::cores());
        Self { at, options, model: OnceCell::new(), baselines: Default::default(), fills, updates }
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

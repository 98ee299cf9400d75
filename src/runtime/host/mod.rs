//! The runtime: one process that turns times, files and the repo's news into events, and does the work that they queue.

pub(super) mod clock;
mod contract;
mod crew;
mod egress;
pub(super) mod folders;
mod footprints;
mod job;
pub(super) mod repo;
mod run;
mod shared;

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::routing::Router;
use super::state::{Record, Revision};
use super::{Publication, State};
use crate::agent::Tool;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::forge::{Interest, Ledger};
use crate::protocol::{Level, ProjectEvent, Timestamp};
use crate::work::Surroundings;
use crate::workspace::Sandbox;
use clock::Clock;
use crew::Crew;
use folders::Folders;
use shared::Shared;

/// Timers stand still while a machine sleeps, so the clock is looked at this often when a time is waited for.
const LONGEST_NAP: Duration = Duration::from_secs(30);
const AFTER_A_FAULT: Duration = Duration::from_secs(2);
/// A runtime that has said that it stopped may take a moment more to end.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

pub type Log = Arc<dyn Fn(Level, &str) + Send + Sync>;

/// Where zz's own sources publish. One event that is refused stops no other.
pub struct Inlet<'a> {
    router: Router<'a>,
    log: &'a Log,
}

impl Inlet<'_> {
    /// Returns it if it is new.
    fn publish(&self, publication: Publication) -> Result<Option<ProjectEvent>> {
        match self.router.publish(publication) {
            Ok((event, is_new)) => Ok(is_new.then_some(event)),
            Err(error) if error.kind == ErrorKind::Invalid => {
                (self.log)(Level::Warning, &format!("An event was refused. {}", error.with_hint()));
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}

pub struct Host {
    shared: Arc<Shared>,
    lock: File,
    record: Record,
    changes: watch::Receiver<()>,
    notices: UnboundedReceiver<notify::Event>,
    clock: Clock,
    folders: Folders,
    /// Ends the following of the repo.
    follower: Option<DropGuard>,
    crew: Crew,
}

fn take_lock(state: &State) -> Result<File> {
    let (path, started) = (state.place.lock(), Instant::now());
    let lock =
        File::options().create(true).append(true).open(&path).context(format_args!("open {}", path.display()))?;
    loop {
        let other = match lock.try_lock() {
            Err(TryLockError::WouldBlock) => state.runtime()?,
            locked => return locked.context(format_args!("lock {}", path.display())).map(|()| lock),
        };
        if other.is_some() || started.elapsed() > LOCK_PATIENCE {
            let pid = other.map(|other| format!(", as process {}", other.pid)).unwrap_or_default();
            return Err(Error::conflict(format!(
                "A runtime is already running on {}{pid}.",
                state.place.state.display()
            ))
            .hint("See `zz status`. `zz reload` gives it new agents, and `zz down` stops it."));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl Host {
    /// Returns when it is ready, and `status` says so.
    pub async fn start(at: Surroundings, state: State, jobs: usize, log: Log) -> Result<Self> {
        let lock = take_lock(&state)?;
        let shared = Shared::new(at, state, log);
        Self::check_can_work(&shared).await?;
        let (state, (tell, notices)) = (&shared.state, mpsc::unbounded_channel());
        let changes = state.client().changes(Interest::Changes)?;
        let instance_id = state.dispatch.process().unwrap_or_default();
        let record = Record {
            pid: std::process::id(),
            instance_id,
            revision: String::new(),
            troubles: Vec::new(),
            stop_by: None,
        };
        let (folders, crew) = (Folders::new(&state.place, tell)?, Crew::new(shared.clone(), jobs));
        state.dispatch.tend()?;
        let mut host =
            Self { shared, lock, record, changes, notices, clock: Clock::default(), folders, follower: None, crew };
        host.signal_distress(false);
        host.step().map(|_| host)
    }

    async fn check_can_work(shared: &Shared) -> Result<()> {
        let (id, agents, profiles) =
            shared.state.with_active(|it| Ok((it.id.clone(), it.agents()?, it.profiles()?)))?;
        shared.receipt(&id)?;
        let setup = shared.setup()?;
        setup.warnings.iter().for_each(|warning| (shared.log)(Level::Warning, warning));
        agents.iter().try_for_each(|agent| shared.provider(agent, &profiles, &setup.config).map(drop))?;
        if !setup.leeway.no_sandbox && agents.iter().any(|agent| agent.tools().contains(&Tool::Bash)) {
            Sandbox::check_one_can_be_had().await?;
        }
        Ok(())
    }

    /// Works until `zz down` or `stop`.
    pub async fn serve(mut self, stop: CancellationToken) -> Result<()> {
        let outcome = self.work(stop).await;
        self.crew.cancel.cancel();
        while !self.crew.is_idle() && self.crew.one_ended().await.is_ok() {}
        outcome.and_then(|()| self.shared.state.dispatch.write(|ledger| Record::remove(ledger.tx)))
    }

    async fn work(&mut self, stop: CancellationToken) -> Result<()> {
        loop {
            self.changes.mark_unchanged();
            self.check_has_the_lock()?;
            let stepped = self.step();
            let now = Timestamp::now();
            self.shared.set_trouble("queue", stepped.as_ref().err().map(Error::with_hint));
            self.signal_distress(stepped.is_err());
            let next = stepped.unwrap_or(Some(now + AFTER_A_FAULT));
            if self.record.stop_by.is_some_and(|deadline| self.crew.is_idle() || deadline <= now) {
                return Ok(());
            }
            let nap = next.into_iter().chain(self.record.stop_by).min();
            let nap = nap.map(|time| Duration::try_from(time.duration_since(now)).unwrap_or_default().min(LONGEST_NAP));
            tokio::select! {
                ended = self.crew.one_ended() => ended?,
                Ok(()) = self.changes.changed() => {}
                Some(notice) = self.notices.recv() => self.folders.hear(&notice),
                () = self.shared.news.notified() => {}
                () = tokio::time::sleep(nap.unwrap_or_default()), if nap.is_some() => {}
                () = stop.cancelled(), if self.record.stop_by.is_none() => self.record.stop_by = Some(Timestamp::now() + super::GRACE),
            }
        }
    }

    fn signal_distress(&self, is_failing: bool) {
        let path = self.shared.state.place.distress();
        let _ = if is_failing { File::create(path).map(drop) } else { std::fs::remove_file(path) };
    }

    /// `git clean` can take the state folder, after which a second runtime could start.
    fn check_has_the_lock(&self) -> Result<()> {
        let (ours, there) = (self.lock.metadata().ok(), self.shared.state.place.lock().metadata().ok());
        if ours.map(|it| it.ino()) == there.map(|it| it.ino()) {
            return Ok(());
        }
        Err(Error::failed(format!("{} has been moved or removed.", self.shared.state.place.state.display()))
            .hint("Run `zz reload`, then `zz up`."))
    }

    /// Does all that is due in one transaction, and returns when there will be more.
    fn step(&mut self) -> Result<Option<Timestamp>> {
        while let Ok(notice) = self.notices.try_recv() {
            self.folders.hear(&notice);
        }
        let shared = self.shared.clone();
        let stepped = shared.state.dispatch.write(|ledger| {
            let stored = Record::read(ledger.tx)?.filter(|it| it.instance_id == self.record.instance_id);
            self.record.stop_by = stored.iter().flat_map(|it| it.stop_by).chain(self.record.stop_by).min();
            let next = self.gather(ledger)?;
            let claims = if self.record.stop_by.is_none() { self.crew.claim(ledger)? } else { Vec::new() };
            self.record.troubles = shared.troubles();
            (stored.as_ref() != Some(&self.record)).then(|| self.record.write(ledger.tx)).transpose()?;
            Ok((next, claims))
        });
        // What it remembers may be ahead of what was stored, so it starts from that again.
        let (next, claims) = stepped.inspect_err(|_| self.record.revision.clear())?;
        claims.into_iter().for_each(|(claim, duty)| self.crew.start(claim, duty));
        Ok(next)
    }

    fn gather(&mut self, ledger: &Ledger<'_>) -> Result<Option<Timestamp>> {
        let shared = self.shared.clone();
        let inlet = Inlet { router: Router::new(ledger, &shared.state.place)?, log: &shared.log };
        let is_new = inlet.router.active.id != self.record.revision;
        if is_new {
            self.adopt(&inlet.router.active)?;
            crate::memory::release_freed();
        }
        let times = [
            self.clock.tick(&inlet)?,
            self.folders.tick(&inlet, &shared.footprints)?,
            ledger.open_what_is_due()?,
            self.crew.review_pauses(ledger, is_new)?,
        ];
        shared.set_trouble("folders", self.folders.trouble.clone());
        Ok(times.into_iter().flatten().min())
    }

    fn adopt(&mut self, revision: &Revision<'_>) -> Result<()> {
        let agents = revision.agents()?;
        self.clock = Clock::new(&agents);
        self.folders.follow(&self.shared.state.place, &agents);
        let earlier = self.follower.take();
        self.follower =
            agents.iter().any(repo::is_wanted_by).then(|| earlier.unwrap_or_else(|| self.follow_the_repo()));
        self.record.revision.clone_from(&revision.id);
        let short = super::short_revision(&revision.id);
        (self.shared.log)(
            Level::Info,
            &format!("revision {short}, with {}", crate::text::count(agents.len(), "agent")),
        );
        Ok(())
    }

    fn follow_the_repo(&self) -> DropGuard {
        let (stop, runtime) = (CancellationToken::new(), tokio::runtime::Handle::current());
        let (shared, until) = (self.shared.clone(), stop.clone());
        tokio::task::spawn_blocking(move || runtime.block_on(until.run_until_cancelled(repo::follow(shared))));
        stop.drop_guard()
    }
}

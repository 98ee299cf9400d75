//! The loop that keeps a worker's jobs busy, and pauses them in an outage.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::job::Job;
use super::{FIRST_PAUSE, LONGEST_PAUSE, Options, Outage, Program, Steering, Worker};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::forge::Interest;
use crate::forge::ops::{AskClaimNext, Next};
use crate::protocol::{Claim, Class, Level, Scope, Timestamp};
use crate::provider::Failure;
use crate::text;

const HUB_POLL: Duration = Duration::from_secs(30);

pub(super) struct Loop {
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
    pub fn new(worker: Arc<Worker>, steering: watch::Receiver<Steering>, cancel: CancellationToken) -> Self {
        let (running, busy_jobs, paused_until, is_all_paused, complaint, is_held_back, bar, fault) = Default::default();
        Self {
            worker,
            cancel,
            steering,
            running,
            busy_jobs,
            paused_until,
            pause: FIRST_PAUSE,
            is_all_paused,
            complaint,
            is_held_back,
            bar,
            fault,
        }
    }

    pub async fn run(mut self) -> Result<()> {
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

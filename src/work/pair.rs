//! An Ask that a person does with a model. It is held by hand, so the claim outlasts a pause or a crash, and it goes
//! through the same shard and the same checks as a worker's.

use std::cell::RefCell;
use std::sync::Arc;

use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::change::Shard;
use super::job::{Job, Stop};
use super::{Options, Outage, Surroundings, Update, Worker};
use crate::error::{Error, Result};
use crate::forge::ops::{AskAnswer, AskClaim, AskGet, AskRelease, AskRenew, AskResume, Release, RepoGet};
use crate::protocol::{AskId, Claim, Class, CommitId, Event, Proposal, Slug, Task, Ticket, Verdict, message_for};
use crate::workspace::Checkout;

enum Bench {
    Change(Box<Shard>),
    Review(Box<Checkout>),
}

pub struct Pair {
    job: Job,
    bench: Bench,
    /// The task, and what the model is told with it.
    pub opening: (String, Vec<String>),
    scribe: RefCell<Option<(JoinHandle<()>, DropGuard)>>,
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Release(Release::Failed(why) | Release::Stuck(why) | Release::BranchRed { reason: why, .. }) => {
                Self::failed(why)
            }
            Stop::Release(_) => Self::interrupted(),
            Stop::Outage(Outage::Setup(error) | Outage::Passing(error)) => error,
            Stop::Outage(Outage::Provider(failure)) => failure.error,
            Stop::LostClaim => Self::new(crate::error::ErrorKind::LostClaim, "Your claim has ended."),
        }
    }
}

impl Pair {
    /// Claims the Ask, or takes up the caller's own claim on it.
    pub async fn claim(at: &Surroundings, repo: Slug, id: AskId) -> Result<Claim> {
        let ask = at.client.call(AskGet { repo: repo.clone(), id }).await?;
        let me = at.client.agent_in(&at.client.call(RepoGet { name: repo.to_string() }).await?);
        if !matches!(ask.kind.class(), Class::Work | Class::Resolve | Class::Review) {
            return Err(Error::invalid(format!("A `{}` Ask is no work for a pair.", ask.kind))
                .hint("Answer it with `zz ask answer`."));
        }
        if Ticket::by_hand(repo.clone(), ask.id.clone()).holds(&ask, &me) {
            return at.client.call(AskResume { repo, id: ask.id }).await;
        }
        at.client.call(AskClaim { repo, id: ask.id, lane: None, lease_ms: None }).await
    }

    /// Checks out what `claim` is about. If that fails or `cancel` stops it, the Ask is left paused, or waiting for a red branch.
    pub async fn open(
        at: &Surroundings,
        claim: Claim,
        updates: UnboundedSender<Update>,
        cancel: &CancellationToken,
    ) -> Result<Self> {
        let job = Job::new(
            Arc::new(Worker::new(at.clone(), Options::new(Vec::new(), false), updates)),
            0,
            claim,
            CancellationToken::new(),
        );
        let opened =
            cancel.run_until_cancelled(Self::check_out(&job)).await.unwrap_or(Err(Stop::Release(Release::Freely)));
        let ((bench, opening), ended) = match opened {
            Ok(opened) => (opened, CancellationToken::new()),
            Err(stop) => {
                let why = if let Stop::Release(red @ Release::BranchRed { .. }) = &stop {
                    red.clone()
                } else {
                    Release::Pause
                };
                let ask = job.client().call(AskRelease { ticket: job.claim.ticket(), why }).await?;
                return Err(Error::from(stop).hint(format!("The Ask is {}. Claim it again to retry.", ask.status)));
            }
        };
        let scribe =
            Some((tokio::spawn(job.holding.clone().write_transcript(ended.clone())), ended.drop_guard())).into();
        Ok(Self { job, bench, opening, scribe })
    }

    async fn check_out(job: &Job) -> Result<(Bench, (String, Vec<String>)), Stop> {
        if job.claim.ask.kind.class() == Class::Review {
            let proposal: Proposal = job.claim.ask.payload_as()?;
            let checkout = job.checkout_at(Some(&proposal.head)).await?;
            let task =
                "Review the change below. End by recommending that it is approved, or that changes are requested.";
            let opening = (task.to_owned(), vec![job.review_request(&proposal, &checkout).await?]);
            return Ok((Bench::Review(checkout.into()), opening));
        }
        let task: Task = job.claim.ask.payload_as()?;
        let (shard, mut notes) = job.open_shard(&task).await?;
        let verify = job.claim.repo.settings.verify.as_ref();
        notes.extend(verify.map(|command| format!("When the change is submitted, it has to pass `{command}`.")));
        Ok((Bench::Change(shard.into()), (task.description, notes)))
    }

    pub fn claimed(&self) -> &Claim {
        &self.job.claim
    }

    pub fn is_review(&self) -> bool {
        matches!(self.bench, Bench::Review(_))
    }

    pub fn checkout(&self) -> &Checkout {
        match &self.bench {
            Bench::Change(shard) => &shard.checkout,
            Bench::Review(checkout) => checkout,
        }
    }

    /// The commit that the change starts from, and for a review the one that it ends in.
    pub fn commits(&self) -> Result<(CommitId, Option<CommitId>)> {
        match &self.bench {
            Bench::Change(shard) => Ok((shard.base.clone(), None)),
            Bench::Review(_) => self.job.claim.ask.payload_as().map(|it: Proposal| (it.base, Some(it.head))),
        }
    }

    /// A sentence for each unsaved draft of the task that other work has overtaken.
    pub fn strays(&self) -> Result<Vec<String>> {
        let (git, lane) = (self.job.git()?, format!("/{}-", self.job.claim.lane.id));
        let names =
            git.ref_names("refs/zz/rescued/")?.into_iter().filter(|name| name.contains(&lane) && !self.is_review());
        let told = |name: String| {
            let commit = git.find_ref(&name)?;
            Some(format!(
                "Other work overtook a draft, which is kept as {name}. `!git checkout {} -- .` brings its files here.",
                commit.short()
            ))
        };
        Ok(names.filter_map(told).collect())
    }

    /// Adds `event` to the Lane's transcript.
    pub fn recorder(&self) -> impl Fn(&Event) + Sync + use<> {
        let holding = self.job.holding.clone();
        move |event| holding.record(event)
    }

    pub async fn check_is_held(&self) -> Result<()> {
        self.job.client().call(AskRenew { ticket: self.job.claim.ticket(), lease_ms: 0 }).await
    }

    /// Keeps the files as the shard's head. False if they are the branch's.
    pub async fn commit(&self) -> Result<bool> {
        let Bench::Change(shard) = &self.bench else { return Ok(false) };
        self.job.save_and_go_on(shard).await
    }

    /// Runs the checks, and submits the change if it passes. Returns what is wrong with it, if anything is.
    pub async fn submit(&self, summary: &str, cancel: &CancellationToken) -> Result<Option<String>> {
        let Bench::Change(shard) = &self.bench else { return Ok(None) };
        let task: Task = self.job.claim.ask.payload_as()?;
        let message = task.message.unwrap_or_else(|| message_for(&task.description));
        let checked = cancel.run_until_cancelled(self.job.check_change(shard, &message)).await;
        shard.checkout.end_check()?;
        match checked.ok_or_else(Error::interrupted)?? {
            Ok(passed) => self.job.submit(passed, shard.with_caution(summary)).await.map(|()| None),
            Err(problem) => Ok(Some(problem.describe())),
        }
    }

    /// A denial of a review posts the follow-up.
    pub async fn answer(&self, verdict: Verdict, reason: &str) -> Result<()> {
        self.commit().await?;
        let answer = AskAnswer { ticket: self.job.claim.ticket(), verdict, reason: reason.to_owned(), follow_up: true };
        self.job.client().call(answer).await.map(drop)
    }

    /// Saves the files, then frees or pauses the claim.
    pub async fn let_go(&self, why: Release) -> Result<()> {
        self.commit().await?;
        self.job.client().call(AskRelease { ticket: self.job.claim.ticket(), why }).await.map(drop)
    }

    /// Unless the files `are_saved`, they are rescued before the checkout is used again.
    pub async fn close(&self, are_saved: bool) {
        if are_saved {
            self.checkout().mark_saved();
        }
        let scribe = self.scribe.take().map(|(scribe, _ending)| scribe);
        if let Some(scribe) = scribe {
            let _ = scribe.await;
        }
    }
}

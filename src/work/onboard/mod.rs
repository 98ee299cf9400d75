//! Enriching a Ladder: a model's summaries, the commit history, and what GitHub knows.
//!
//! Each piece is an `onboard` Ask with a Lane of its own. Only the command that the user ran takes these, never a
//! standing worker, so no tokens are spent unasked. What is in the notes is done, so any run can be resumed.

mod github;
mod replay;
mod summaries;

use std::sync::Arc;

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

pub use summaries::estimate_tokens;

use super::{Surroundings, keep_claim};
use crate::error::{Error, ErrorKind, Result};
use crate::forge::ops::{AskAnswer, AskRelease, OnboardClaim, Release};
use crate::protocol::{Claim, Slug, Verdict};
use crate::provider::Model;

pub enum Progress {
    /// With how many steps it has, if that is known.
    Began(&'static str, Option<usize>),
    Advanced(usize),
    Note(String),
}

pub struct Onboarding<'a> {
    pub at: Surroundings,
    pub repo: Slug,
    pub model: Option<Arc<dyn Model>>,
    /// How many requests the model gets at once.
    /// The patterns of the files that it may not be sent.
    pub denied: Vec<String>,
    pub jobs: usize,
    pub stop: CancellationToken,
    pub tell: &'a dyn Fn(Progress),
}

impl Onboarding<'_> {
    /// Claims `pieces`, and answers them with what `work` says of its result.
    async fn in_lanes<T>(
        &self,
        pieces: Vec<String>,
        work: impl AsyncFnOnce(&[Claim]) -> Result<(T, String)>,
    ) -> Result<T> {
        let (client, lease) = (&self.at.client, self.at.lease);
        let claims =
            client.call(OnboardClaim { repo: self.repo.clone(), pieces, lease_ms: lease.as_millis() as u64 }).await?;
        let leases: Vec<_> = claims.iter().map(|claim| keep_claim(client.clone(), claim.ticket(), lease)).collect();
        let leases = tokio::spawn(join_all(leases));
        let result = work(&claims).await;
        leases.abort();
        for ticket in claims.iter().map(Claim::ticket) {
            let why = match &result {
                Ok((_, reason)) => {
                    client
                        .call(AskAnswer {
                            ticket,
                            verdict: Verdict::Complete,
                            reason: reason.clone(),
                            follow_up: false,
                        })
                        .await?;
                    continue;
                }
                Err(error) if error.kind == ErrorKind::Interrupted => Release::Freely,
                Err(error) => {
                    Release::Stuck(format!("{} Running the same `zz ladder` command resumes it.", error.message))
                }
            };
            // The first error is the one to report.
            let _ = client.call(AskRelease { ticket, why }).await;
        }
        result.map(|(outcome, _)| outcome)
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let stopped = || Error::interrupted().hint("What was done is kept. Run the command again to carry on.");
        self.stop.run_until_cancelled(work).await.ok_or_else(stopped)?
    }
}

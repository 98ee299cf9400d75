//! Giving commits their rungs, oldest first, each in a Lane of its own.

use futures_util::future::try_join_all;

use super::{Onboarding, Progress};
use crate::error::{Error, Result};
use crate::forge::ops::LadderReplay;
use crate::ladder::{Pending, Replay};
use crate::protocol::{Claim, Source};

/// With no model to wait for, this many commits share one write of the notes.
const BATCH: usize = 100;

impl Onboarding<'_> {
    pub async fn replay(&self, pending: &[Pending], max_files: usize, force: bool) -> Result<()> {
        (self.tell)(Progress::Began("Replaying commits", Some(pending.len())));
        let replay_one = async |(it, claim): (&Pending, &Claim)| {
            let summary = self.summary_of(&it.subject, max_files, claim).await?;
            Ok::<_, Error>(Replay { commit: it.subject.commit.clone(), lane: Source::of_lane(&claim.lane), summary })
        };
        for batch in pending.chunks(if self.model.is_some() { self.jobs } else { BATCH }) {
            let pieces = batch.iter().map(|it| format!("Replay {}: {}", it.subject.commit.short(), it.title)).collect();
            self.in_lanes(pieces, async |claims| {
                let commits = self.unless_stopped(try_join_all(batch.iter().zip(claims).map(&replay_one))).await?;
                self.at.client.call(LadderReplay { repo: self.repo.clone(), commits, max_files, force }).await?;
                Ok(((), "its rung is in the Ladder".to_owned()))
            })
            .await?;
            (self.tell)(Progress::Advanced(batch.len()));
        }
        Ok(())
    }
}

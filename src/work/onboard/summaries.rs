//! A model's summaries of files, then of the folders that hold them, then of the repo.

use std::cmp::Reverse;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{Onboarding, Progress};
use crate::error::{Error, Result};
use crate::forge::ops::{LadderImport, LadderMaterial, TranscriptAppend};
use crate::ladder::{Pending, Subject};
use crate::protocol::{Claim, RungKind, Timestamp, Writing};
use crate::provider::{self, Failure, Message, Prompt};
use crate::text;

const INSTRUCTIONS: &str = include_str!("../../../assets/prompts/summary.md");
const MAX_SUMMARY_COLUMNS: usize = 600;
/// A kill loses at most this much of the model's work.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

/// On the high side: code runs to about three bytes a token.
pub fn estimate_tokens(pending: &[Pending]) -> u64 {
    pending.iter().map(|it| (it.bytes + INSTRUCTIONS.len() + MAX_SUMMARY_COLUMNS) as u64 / 3).sum()
}

impl Onboarding<'_> {
    /// Returns how many summaries were written.
    pub async fn summarise(&self, mut pending: Vec<Pending>) -> Result<usize> {
        if pending.is_empty() {
            return Ok(0);
        }
        // No rung of a level is made from another of that level.
        let level = |it: &Pending| match it.subject.kind {
            RungKind::Directory => (RungKind::Directory, it.subject.path.matches('/').count()),
            kind => (kind, 0),
        };
        pending.sort_by_key(|it| Reverse(level(it)));
        (self.tell)(Progress::Began("Summarising", Some(pending.len())));
        self.in_lanes(vec!["Summarise the code".to_owned()], async |claims| {
            let mut written = 0;
            for subjects in pending.chunk_by(|a, b| level(a) == level(b)) {
                written += self.summarise_level(subjects, &claims[0]).await?;
            }
            if written == 0 {
                return Err(Error::failed("The model gave no usable summary.").hint("Try another with `--model`."));
            }
            Ok((written, format!("summarised {written} of {}", text::count(pending.len(), "rung"))))
        })
        .await
    }

    async fn summarise_level(&self, subjects: &[Pending], claim: &Claim) -> Result<usize> {
        let ((sender, mut written), has_ended) = (mpsc::unbounded_channel(), CancellationToken::new());
        let ending = has_ended.clone().drop_guard();
        let asking = async move {
            let _ending = ending;
            let asked = stream::iter(subjects).map(Ok).try_for_each_concurrent(self.jobs, async |it| {
                let Subject { path, kind, commit } = it.subject.clone();
                if let Some((model, summary)) = self.summary_of(&it.subject, 0, claim).await? {
                    let _ = sender.send(Writing {
                        path,
                        kind,
                        summary,
                        commit: Some(commit),
                        model: Some(model),
                        force: false,
                    });
                }
                (self.tell)(Progress::Advanced(1));
                Ok(())
            });
            self.unless_stopped(asked).await
        };
        // What has been paid for is saved, however the asking ends.
        let saving = async {
            let (mut saved, mut summaries) = (0, Vec::new());
            while written.recv_many(&mut summaries, 10_000).await > 0 {
                saved += summaries.len();
                let summaries = std::mem::take(&mut summaries);
                self.at.client.call(LadderImport { repo: self.repo.clone(), rungs: Vec::new(), summaries }).await?;
                has_ended.run_until_cancelled(tokio::time::sleep(SAVE_INTERVAL)).await;
            }
            Ok(saved)
        };
        let (asked, saved) = tokio::try_join!(async { Ok::<_, Error>(asking.await) }, saving)?;
        asked.map(|()| saved)
    }

    /// The model's label and its summary. Nothing, where there is no model or it fails on this subject alone.
    pub(super) async fn summary_of(
        &self,
        subject: &Subject,
        max_files: usize,
        claim: &Claim,
    ) -> Result<Option<(String, String)>> {
        let Some(model) = &self.model else { return Ok(None) };
        let (client, repo) = (&self.at.client, self.repo.clone());
        let Some(material) = client
            .call(LadderMaterial {
                repo: repo.clone(),
                subject: subject.clone(),
                max_files,
                denied: self.denied.clone(),
            })
            .await?
        else {
            return Ok(None);
        };
        let messages =
            [Message::System(INSTRUCTIONS.to_owned()), Message::User(format!("{material}\n\nSummarise that."))];
        let on_retry = |failure: &Failure, wait| (self.tell)(Progress::Note(failure.retry_note(wait)));
        let reply = match provider::reply(&**model, Prompt { messages: &messages, tools: &[] }, &|_| {}, on_retry).await
        {
            Ok(reply) => reply,
            Err(failure) if failure.is_outage() => return Err(failure.error),
            Err(failure) => {
                (self.tell)(Progress::Note(format!("Skipping {}: {}", subject.path, failure.error)));
                return Ok(None);
            }
        };
        let events = vec![(Timestamp::now(), reply.usage(model.label()))];
        client.call(TranscriptAppend { repo, lane: claim.lane.id.clone(), events }).await?;
        // Some servers leave a model's reasoning in its text.
        let words: Vec<_> = reply.text.rsplit("</think>").next().unwrap_or_default().split_whitespace().collect();
        let summary = text::headline(&words.join(" "), MAX_SUMMARY_COLUMNS);
        Ok((!summary.is_empty() && !reply.is_cut).then(|| (model.label(), summary)))
    }
}

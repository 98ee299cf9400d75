//! A repo's Ladder, as a model gets it.

use crate::error::Result;
use crate::forge::Client;
use crate::forge::ops::{LadderRead, LadderSearch};
use crate::ladder::{describe_hit, describe_rung};
use crate::protocol::{RungKind, Slug};
use crate::text;

/// About a thousand tokens.
const OPENING_BYTES: usize = 4000;
const READ_BYTES: usize = 20_000;
const HITS: usize = 10;
const SUMMARY_COLUMNS: usize = 140;

#[derive(Clone)]
pub struct Knowledge {
    pub client: Client,
    pub repo: Slug,
}

impl Knowledge {
    async fn hits(&self, query: &str, kinds: &[RungKind]) -> Result<Vec<String>> {
        let request =
            LadderSearch { repos: vec![self.repo.clone()], query: query.to_owned(), kinds: kinds.into(), limit: HITS };
        Ok(self.client.call(request).await?.iter().map(|hit| describe_hit(&hit.rung, SUMMARY_COLUMNS)).collect())
    }

    /// The rungs that `task` is most likely to need, within a budget. Threads, which strangers wrote, are not among them.
    pub async fn for_task(&self, task: &str) -> Result<Option<String>> {
        let mut room = OPENING_BYTES;
        let hits = self.hits(task, &[RungKind::Repo, RungKind::Directory, RungKind::File]).await?.into_iter();
        let shown: String = hits.filter(|hit| room.checked_sub(hit.len()).map(|left| room = left).is_some()).collect();
        Ok((!shown.is_empty())
            .then(|| format!("Places that may matter, from the repository's index:\n{}", shown.trim_end())))
    }

    pub(super) async fn search(&self, query: &str) -> Result<Vec<String>> {
        self.hits(query, &[]).await
    }

    pub(super) async fn read(&self, path: &str) -> Result<String> {
        let rung =
            self.client.call(LadderRead { repo: self.repo.clone(), path: path.to_owned(), commit: None }).await?;
        Ok(text::abridge(&describe_rung(&rung), READ_BYTES).into_owned())
    }
}

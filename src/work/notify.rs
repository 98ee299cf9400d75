//! Running the user's command when something needs a person.

use std::process::Stdio;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Worker;
use crate::config::digest;
use crate::error::{Context, Error, Result};
use crate::forge::ops::{AskGet, ChangesSince, Cursor, LaneGet};
use crate::forge::{Client, Interest};
use crate::protocol::{Ask, AskKind, AskStatus, Class, Level, Outcome, Policy, Repo, ReviewPolicy, Slug};
use crate::text;

const TIMEOUT: Duration = Duration::from_secs(30);
/// What comes together is told together.
const GATHERING: Duration = Duration::from_millis(500);

impl Worker {
    /// Follows `repos` until `end`, and then looks once more.
    pub(super) async fn keep_watch(&self, repos: impl Fn() -> Vec<Slug>, end: &CancellationToken) -> Result<()> {
        if self.at.config.notify.is_none() {
            return Ok(());
        }
        let (mut changes, mut cursors) = (self.at.client.changes(Interest::Changes)?, std::collections::HashMap::new());
        loop {
            let is_last = end.is_cancelled();
            for (client, repos) in self.at.client.by_side(&repos()).await.unwrap_or_default() {
                // The loop tells of a forge that does not answer.
                let _ = self.look(&client, cursors.entry(repos.clone()).or_default(), repos).await;
            }
            if is_last {
                return Ok(());
            }
            end.run_until_cancelled(async { (changes.changed().await, tokio::time::sleep(GATHERING).await) }).await;
        }
    }

    async fn look(&self, client: &Client, cursor: &mut Cursor, repos: Vec<Slug>) -> Result<()> {
        let changes = client.call(ChangesSince { repos, cursor: Cursor::without_entries(cursor.revision) }).await?;
        let mut calls = Vec::new();
        for (repo, ask) in
            changes.asks.iter().filter_map(|ask| Some((changes.repos.iter().find(|it| it.slug == ask.repo)?, ask)))
        {
            let Some(need) = self.need_of(client, repo, ask).await? else { continue };
            let words = format!("{} {} {need}: {}", ask.repo.name(), ask.id, text::headline(ask.description(), 100));
            let fence = if ask.kind == AskKind::ChangesetReview { 0 } else { ask.fence };
            calls.push((format!("{} {} {} {fence}", repo.file_stem(), ask.id, ask.status), words));
        }
        *cursor = changes.cursor;
        self.call_a_person(calls).await;
        Ok(())
    }

    async fn need_of(&self, client: &Client, repo: &Repo, ask: &Ask) -> Result<Option<&'static str>> {
        Ok(match (ask.status, &ask.kind) {
            (AskStatus::Stuck, _) => Some("is stuck"),
            (AskStatus::Open, AskKind::ChangesetReview) => {
                let lane = client.call(LaneGet { repo: ask.repo.clone(), lane: ask.lane.clone() }).await?;
                let may_take = self.options.scope.covers(Class::Review)
                    && (self.options.model.is_some() || self.options.reviewer().is_some());
                let is_left = match Policy::of(&repo.settings)?.for_paths(&lane.scope) {
                    ReviewPolicy::Any => !may_take,
                    ReviewPolicy::Other => !may_take || ask.from == client.agent_in(repo),
                    ReviewPolicy::Person => true,
                };
                is_left.then_some("waits for review")
            }
            (AskStatus::Blocked, AskKind::SubmitChangeset) => {
                for id in ask.depends_on.iter().cloned() {
                    if client.call(AskGet { repo: ask.repo.clone(), id }).await?.outcome != Some(Outcome::Done) {
                        return Ok(None);
                    }
                }
                Some("cannot land")
            }
            _ => None,
        })
    }

    /// Each is a key and a line. Of all the workers in a home, the first to come tells of a key.
    pub(super) async fn call_a_person(&self, calls: Vec<(String, String)>) {
        let Some(command) = self.at.config.notify.as_ref().filter(|_| !calls.is_empty()) else { return };
        let calling = async {
            let folder = self.at.home.state()?.join("notified");
            std::fs::create_dir_all(&folder).context("record a notification")?;
            let is_new = |key: &String| std::fs::File::create_new(folder.join(digest(key.as_bytes()))).is_ok();
            let lines = Vec::from_iter(calls.into_iter().filter(|(key, _)| is_new(key)).map(|(_, line)| line));
            if lines.is_empty() {
                return Ok(());
            }
            let message =
                self.at.env.all_secrets(self.at.config.secrets()).scrubbed(&text::abridge(&lines.join("\n"), 4000));
            let mut shell = tokio::process::Command::new("/bin/sh");
            shell
                .args(["-c", command])
                .env("ZZ_MESSAGE", &*text::printable(&message))
                .env("ZZ_COUNT", lines.len().to_string());
            let ending =
                shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).status();
            let status =
                tokio::time::timeout(TIMEOUT, ending).await.context("run `notify`")?.context("run `notify`")?;
            if status.success() { Ok(()) } else { Err(Error::failed(format!("`notify` ended with {status}."))) }
        };
        calling.await.unwrap_or_else(|error| self.note(Level::Warning, format!("{error} Check it in config.json.")));
    }
}

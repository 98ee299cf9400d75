//! Sending what runs have left in the outbox: events to webhooks, and tasks to the repo's queue.

use std::time::Duration;

use percent_encoding::{CONTROLS, utf8_percent_encode};
use reqwest::header::RETRY_AFTER;
use serde_json::json;

use super::job::{Job, Setback};
use super::repo::not_linked;
use crate::error::{Error, ErrorKind, causes};
use crate::forge::ops::AskPost;
use crate::net::{self, Redirects};
use crate::protocol::{Caller, Task};
use crate::runtime::powers::origin_of;
use crate::runtime::source::Retry;
use crate::runtime::template::view_of;

/// Over a little more than an hour.
const RETRY: Retry = Retry { attempts: 13, backoff: Duration::from_secs(1) };
const TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_secs(86_400);

impl Job {
    fn again(&self, reason: String, asked: Option<Duration>) -> Setback {
        let wait = RETRY.wait_after(self.claim.ask.attempts);
        Setback::Failed(reason, wait.map(|wait| wait.max(asked.unwrap_or_default().min(LONGEST_WAIT))))
    }

    pub(super) async fn send_to_webhook(&self, url: &str, key: &str) -> Result<String, Setback> {
        let (event, origin) = (self.shared.state.dispatch.read(|ledger| self.event(ledger))?, origin_of(url));
        let request = self.shared.http_client(&origin, || net::client(url, TIMEOUT, Redirects::Never))?.post(url);
        let key = utf8_percent_encode(key.trim(), CONTROLS).to_string();
        let sending = request.timeout(TIMEOUT).header("idempotency-key", key).json(&view_of(&event)).send();
        let response = self.cancel.run_until_cancelled(sending).await.ok_or_else(Error::interrupted)?;
        let response = response
            .map_err(|it| self.again(format!("{origin} did not answer: {}.", causes(&it.without_url())), None))?;
        let (status, said) = (response.status(), format!("{origin} answered {}.", response.status()));
        let asked = response.headers().get(RETRY_AFTER).and_then(|value| net::retry_time(value.to_str().ok()?));
        match status.as_u16() {
            200..300 => Ok(said),
            408 | 409 | 425 | 429 | 500.. => Err(self.again(said, asked)),
            _ => Err(Setback::Failed(said, None)),
        }
    }

    pub(super) async fn post_task(&self, task: &str, priority: i64, key: &str) -> Result<String, Setback> {
        let client = &self.shared.at.client;
        let posting = async {
            let repo = client.repo_at(&self.shared.state.place.root).await?.ok_or_else(not_linked)?;
            let agent = client.caller().agent.acting_as(&self.duty.agent)?;
            let mut post =
                AskPost { priority, key: Some(key.to_owned()), ..AskPost::task(repo.slug.clone(), &Task::new(task)) };
            post.payload["cause"] = json!(self.duty.cause);
            client.beside(&repo).acting_as(Caller { agent, autonomous: true }).call(post).await
        };
        match self.cancel.run_until_cancelled(posting).await.ok_or_else(Error::interrupted)? {
            Ok(ask) => Ok(format!("Posted {} in {}.", ask.id, ask.repo.name())),
            Err(error) if matches!(error.kind, ErrorKind::Invalid | ErrorKind::Forbidden) => {
                Err(Setback::Failed(error.with_hint(), None))
            }
            Err(error) => Err(self.again(error.with_hint(), None)),
        }
    }
}

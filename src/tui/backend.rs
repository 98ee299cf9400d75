//! Carries out effects, and turns what the forge and the workers say into messages. The loop never waits for it.

use std::time::Duration;

use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::model::{Effect, Msg};
use crate::error::Result;
use crate::forge::Client;
use crate::forge::ops::ChangesSince;
use crate::protocol::{Event, Level, Repo, Slug, Timestamp};
use crate::work::{self, Options, Surroundings, Update};

/// A dead worker rings no bell, so the queue is also looked at this often.
const FALLBACK_POLL: Duration = Duration::from_secs(2);

pub struct Backend {
    at: Surroundings,
    messages: UnboundedSender<Msg>,
    cancel: CancellationToken,
    tasks: JoinSet<()>,
    landing: Vec<Repo>,
}

impl Backend {
    pub fn start(at: Surroundings, repos: Option<Vec<Slug>>, messages: UnboundedSender<Msg>) -> Self {
        let mut backend =
            Self { at, messages, cancel: CancellationToken::new(), tasks: JoinSet::new(), landing: Vec::new() };
        let following = follow(backend.at.client.clone(), repos, backend.messages.clone());
        let cancel = backend.cancel.clone();
        backend.spawn(async move { cancel.run_until_cancelled(following).await?.err().map(Msg::Failed) });
        backend
    }

    fn spawn(&mut self, task: impl Future<Output = Option<Msg>> + Send + 'static) {
        while self.tasks.try_join_next().is_some() {}
        let messages = self.messages.clone();
        self.tasks.spawn(async move {
            if let Some(msg) = task.await {
                let _ = messages.send(msg);
            }
        });
    }

    pub fn start_worker(&mut self, options: Options, wrap: fn(Update) -> Msg) {
        let (updates, mut heard) = mpsc::unbounded_channel();
        let (working, messages) =
            (work::run(self.at.clone(), options, updates, self.cancel.clone()), self.messages.clone());
        self.spawn(async move {
            let forwarding = async {
                while let Some(update) = heard.recv().await {
                    let _ = messages.send(wrap(update));
                }
            };
            let error = tokio::join!(working, forwarding).0.err()?;
            let event = Event::note(Level::Error, format!("The worker has stopped. {}", error.with_hint()));
            Some(wrap(Update::Event { job: None, lane: String::new(), at: Timestamp::now(), event }))
        });
    }

    pub fn run(&mut self, effect: Effect) {
        let client = self.at.client.clone();
        match effect {
            Effect::Post(post) => {
                self.spawn(async move { done(client.call(post).await.map(|ask| format!("Posted {}", ask.id))) })
            }
            Effect::Retry(retry) => self.spawn(async move {
                done(client.call(retry).await.map(|ask| format!("{} is back in the queue", ask.id)))
            }),
            Effect::Answer(answer) => self.spawn(async move {
                done(client.call(answer).await.map(|ask| format!("Review {} is {}", ask.id, ask.status)))
            }),
            Effect::LoadDiff(ask, diff) => self.spawn(async move { Some(Msg::Diff(ask, client.call(diff).await)) }),
            Effect::LoadTranscript(read) => self.spawn(async move {
                let lane = read.lane.clone();
                Some(client.call(read).await.map_or_else(Msg::Failed, |events| Msg::Transcript(lane, events)))
            }),
            Effect::Land(repo) => {
                if self.landing.iter().all(|known| known.slug != repo.slug) {
                    self.landing.push((*repo).clone());
                    self.start_worker(Options::new(vec![*repo], false), Msg::Lander);
                }
            }
            // These need the terminal, which the loop has.
            Effect::Copy(_) | Effect::Suspend | Effect::Quit => {}
        }
    }

    /// Waits for requests under way, and for the workers to save their work and release their claims.
    pub async fn stop(mut self) -> Vec<Repo> {
        self.cancel.cancel();
        while self.tasks.join_next().await.is_some() {}
        self.landing
    }
}

fn done(result: Result<String>) -> Option<Msg> {
    Some(Msg::Done(result))
}

async fn follow(client: Client, repos: Option<Vec<Slug>>, messages: UnboundedSender<Msg>) -> Result<()> {
    let mut bell = client.changes()?;
    let mut cursor = None;
    loop {
        bell.mark_unchanged();
        let news = match client.call(ChangesSince { repos: repos.clone(), cursor: cursor.unwrap_or_default() }).await {
            Ok(changes) => (cursor.replace(changes.cursor) != Some(changes.cursor)).then_some(Msg::Changed(changes)),
            Err(error) => Some(Msg::Failed(error)),
        };
        if let Some(msg) = news {
            let _ = messages.send(msg);
        }
        let _ = tokio::time::timeout(FALLBACK_POLL, bell.changed()).await;
    }
}

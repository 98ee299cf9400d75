//! The workers of this process: started, adjusted and stopped from the screen.

use std::sync::Arc;

use tokio::sync::{Mutex, mpsc, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Link;
use crate::forge::ops::RepoServe;
use crate::protocol::Repo;
use crate::tui::messages::{Crew, Msg};
use crate::work::{self, Options, Steering, Update};

pub struct Workers {
    pub options: Options,
    running: Option<(watch::Sender<Steering>, CancellationToken)>,
    /// Held while a loop runs, so that the next starts only when the last has saved its work.
    turn: Arc<Mutex<()>>,
}

impl Workers {
    pub fn new(options: Options) -> Self {
        Self { options, running: None, turn: Arc::default() }
    }

    pub fn steer(
        &mut self,
        link: &Link,
        repos: Vec<Repo>,
        jobs: usize,
        tasks: &mut JoinSet<()>,
        end: &CancellationToken,
    ) {
        let steering = Steering { repos: repos.iter().map(|repo| repo.slug.clone()).collect(), jobs };
        if let Some((wheel, _)) = self.running.as_ref().filter(|(wheel, _)| !wheel.is_closed()) {
            wheel.send_replace(steering);
            return;
        }
        if self.options.model.is_none() && self.options.program.is_none() && self.options.repos.is_empty() {
            return link.send(Msg::Failed("No provider is set up. Choose a model first.".to_owned()));
        }
        let serve = RepoServe { repos: steering.repos.clone() };
        let ((wheel, steering), stop) = (watch::channel(steering), end.child_token());
        self.running = Some((wheel, stop.clone()));
        let (link, turn) = (link.clone(), self.turn.clone());
        let options = Options { repos, steering: Some(steering), ..self.options.clone() };
        tasks.spawn(async move {
            let _turn = turn.lock().await;
            link.send(Msg::Crew(Crew::On));
            // It only tells other screens what to show.
            let _ = link.at.client.call(serve).await;
            work(link.clone(), options, Msg::Worker, stop).await;
            link.send(Msg::Crew(Crew::Off));
        });
    }

    pub fn stop(&mut self, link: &Link) {
        if let Some((_, stop)) = self.running.take().filter(|(wheel, _)| !wheel.is_closed()) {
            link.send(Msg::Crew(Crew::Stopping));
            stop.cancel();
        }
    }
}

/// Runs a work loop until `stop`, with what it says going to the screen.
pub async fn work(link: Link, options: Options, wrap: fn(Update) -> Msg, stop: CancellationToken) {
    let (updates, mut heard) = mpsc::unbounded_channel();
    let forwarding = async {
        while let Some(update) = heard.recv().await {
            link.send(wrap(update));
        }
    };
    if let (Err(error), ()) = tokio::join!(work::run(link.at.clone(), options, updates, stop), forwarding) {
        link.send(Msg::Failed(format!("The workers have stopped. {}", error.with_hint())));
    }
}

//! Carries out effects, and turns what the forge and the workers say into messages. The loop never waits for it.

mod account;
mod agents;
mod crew;
mod desk;
mod documents;
mod follow;
mod loads;
mod rungs;

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Map, json};
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use account::hub_state;
pub use follow::Watched;

use super::messages::{Effect, Load, Msg, Slot};
use super::theme::Theme;
use crate::assist::{self, Launch, Order};
use crate::config::Config;
use crate::error::Result;
use crate::forge::ops::{InsightList, Operation, RepoAdd, Stats, Written};
use crate::protocol::Repo;
use crate::protocol::{Insight, Tally};
use crate::provider::{Choice, Provider};
use crate::work::{ModelSource, Options, Program, Surroundings};
use crew::Workers;
use desk::Errand;

/// What every task of the backend has.
#[derive(Clone)]
struct Link {
    at: Surroundings,
    messages: UnboundedSender<Msg>,
}

impl Link {
    fn send(&self, msg: Msg) {
        // The loop has ended, and the backend is about to.
        let _ = self.messages.send(msg);
    }
}

pub struct Backend {
    link: Link,
    config: Config,
    cancel: CancellationToken,
    /// Those that have to end before the app does.
    tasks: JoinSet<()>,
    watched: watch::Sender<Watched>,
    loads: HashMap<Slot, watch::Sender<Load>>,
    desk: UnboundedSender<Errand>,
    workers: Workers,
    landing: Vec<Repo>,
    /// Ends the wait for a login.
    login: CancellationToken,
    /// Until the chat has its first order.
    pub launch: Option<Launch>,
    chat: Option<UnboundedSender<Order>>,
}

impl Backend {
    pub fn start(
        at: Surroundings,
        config: Config,
        watched: Watched,
        options: Options,
        messages: UnboundedSender<Msg>,
    ) -> Self {
        let (link, watched, mut tasks) = (Link { at, messages }, watch::Sender::new(watched), JoinSet::new());
        let cancel = CancellationToken::new();
        tasks.spawn(discard(cancel.clone().run_until_cancelled_owned(follow::follow(link.clone(), watched.clone()))));
        let desk = desk::open(link.clone(), &mut tasks);
        let (repos, jobs) = (options.repos.clone(), options.jobs);
        let workers = Workers::new(options);
        let mut backend = Self {
            link,
            config,
            cancel,
            tasks,
            watched,
            loads: HashMap::new(),
            desk,
            workers,
            landing: Vec::new(),
            login: CancellationToken::new(),
            launch: None,
            chat: None,
        };
        if !repos.is_empty() {
            backend.run(Effect::Work { repos, jobs });
        }
        backend
    }

    /// Sends `request`, and tells the user how it went.
    fn request<O>(&mut self, request: O, done: fn(O::Output) -> String)
    where
        O: Operation<Output: 'static> + Send + 'static,
    {
        self.show(request, move |output| Msg::Done(Ok(done(output))));
    }

    fn show<O>(&mut self, request: O, shown: impl FnOnce(O::Output) -> Msg + Send + 'static)
    where
        O: Operation<Output: 'static> + Send + 'static,
    {
        let link = self.link.clone();
        self.tasks.spawn(async move {
            link.send(link.at.client.call(request).await.map_or_else(|it| Msg::Done(Err(it)), shown))
        });
    }

    pub fn run(&mut self, effect: Effect) {
        while self.tasks.try_join_next().is_some() {}
        match effect {
            Effect::Load(Load::Hold { repo, id, .. }) => drop(self.desk.send(Errand::Hold(repo, id))),
            Effect::Unload(Slot::Hold) => drop(self.desk.send(Errand::Release)),
            Effect::Judge(answer) => drop(self.desk.send(Errand::Answer(answer))),
            Effect::Load(load) => match self.loads.get(&Slot::from(&load)) {
                Some(slot) => drop(slot.send_replace(load)),
                None => drop(
                    self.loads.insert(Slot::from(&load), loads::start(self.link.clone(), self.config.clone(), load)),
                ),
            },
            Effect::Unload(slot) => drop(self.loads.remove(&slot)),
            Effect::Post(post) => self.request(post, |ask| format!("Posted {}", ask.id)),
            Effect::Close(answer) => self.request(answer, |ask| format!("Closed {}", ask.id)),
            Effect::Retry(retry) => self.request(retry, |ask| format!("{} is back in the queue", ask.id)),
            Effect::Release(release) => self.request(release, |ask| format!("Released {}", ask.id)),
            Effect::Prioritise(set) => self.request(set, |ask| format!("{} has priority {}", ask.id, ask.priority)),
            Effect::Describe(write) => self.request(write, |written| match written {
                Written::Rung(rung) => format!("Wrote {}", rung.address()),
                Written::Requested(ask) => format!("Asked a coordinator to write it, in {}", ask.id),
            }),
            Effect::Steer(trial) if trial.is_trial => self.show(trial.clone(), |plan| Msg::Plan(trial, plan)),
            Effect::Steer(order) => self.request(order, |done| crate::text::headline(&done.effects.join(" "), 200)),
            Effect::Learn(lesson) => self.request(lesson, |added| added.fate()),
            Effect::Stats(repo) => self.show(Stats { repo: repo.clone() }, move |it| {
                Msg::Panel(format!("Agents in {}", repo.name()), Tally::table(&it))
            }),
            Effect::Insights(repo) => {
                self.show(InsightList { repo }, |it| Msg::Panel("Norms and traps".to_owned(), Insight::table(&it)))
            }
            Effect::Link(add) => self.link_clone(add),
            Effect::Track(repo, is_tracked) => {
                let done = format!("{} {repo}", if is_tracked { "Watching" } else { "No longer watching" });
                let (link, watched) = (self.link.clone(), self.watched.clone());
                self.tasks.spawn(async move {
                    link.send(Msg::Done(follow::track(&link, &watched, repo, is_tracked, true).await.map(|()| done)))
                });
            }
            Effect::LogIn(address) => {
                let (link, watched, wait) = (self.link.clone(), self.watched.clone(), self.cancel.child_token());
                std::mem::replace(&mut self.login, wait.clone()).cancel();
                let logging_in = async move { link.send(Msg::Done(account::log_in(&link, &watched, address).await)) };
                self.tasks.spawn(discard(wait.run_until_cancelled_owned(logging_in)));
            }
            Effect::LogOut => {
                let (link, watched) = (self.link.clone(), self.watched.clone());
                self.tasks.spawn(async move { link.send(Msg::Done(account::log_out(&link, &watched).await)) });
            }
            Effect::Work { repos, jobs } => self.workers.steer(&self.link, repos, jobs, &mut self.tasks, &self.cancel),
            Effect::StopWork => self.workers.stop(&self.link),
            Effect::Land(repo) => {
                if self.landing.iter().all(|known| known.slug != repo.slug) {
                    self.landing.push((*repo).clone());
                    let options = Options::new(vec![*repo], false);
                    self.tasks.spawn(crew::work(self.link.clone(), options, Msg::Lander, self.cancel.clone()));
                }
            }
            Effect::UseModel { provider, model } => {
                let used = self.use_model(provider, &model);
                self.link.send(Msg::Done(used.map(|()| format!("From now on, the model is {provider}/{model}"))));
            }
            Effect::UsePreset(name) => {
                let used = self.use_preset(name);
                self.link.send(Msg::Done(used.map(|()| format!("From now on, {name} does the tasks"))));
            }
            Effect::Agents(place, command) => {
                let link = self.link.clone();
                self.tasks.spawn_blocking(move || link.send(Msg::Done(agents::carry_out(&link.at, &place, command))));
            }
            Effect::Chat(order) => self.order(order),
            Effect::UseTheme(name) => {
                let home = &self.link.at.home;
                let shown = Theme::load(&name, home).map(|theme| self.link.send(Msg::Theme(theme.into())));
                let saved =
                    shown.and_then(|()| Config::save(home, Map::from_iter([("theme".to_owned(), json!(name))])));
                self.link.send(Msg::Done(saved.map(|()| format!("The theme is {name}"))));
            }
            // These need the terminal, which the loop has.
            Effect::Copy(_) | Effect::Shell(_) | Effect::Edit(_) | Effect::Bell | Effect::Suspend | Effect::Quit => {}
        }
    }

    fn order(&mut self, order: Order) {
        if let Some(launch) = self.launch.take() {
            let ((chat, orders), link) = (mpsc::unbounded_channel(), self.link.clone());
            self.chat = Some(chat);
            self.tasks.spawn_blocking(move || {
                let (at, tell) = (link.at.clone(), Arc::new(move |news| link.send(Msg::Chat(news))));
                tokio::runtime::Handle::current().block_on(assist::serve(at, launch, orders, tell));
            });
        }
        self.chat.iter().zip([order]).for_each(|(chat, order)| drop(chat.send(order)));
    }

    fn link_clone(&mut self, add: RepoAdd) {
        let (link, watched) = (self.link.clone(), self.watched.clone());
        self.tasks.spawn(async move {
            let linked = async {
                let repo = link.at.client.call(add).await?.repo.slug;
                follow::track(&link, &watched, repo.clone(), true, false).await.map(|()| repo)
            };
            link.send(linked.await.map_or_else(|error| Msg::Done(Err(error)), Msg::Linked));
        });
    }

    fn use_model(&mut self, provider: &str, model: &str) -> Result<()> {
        let choice = Choice { provider: Some(provider.to_owned()), model: Some(model.to_owned()), ..Choice::default() };
        self.workers.options.model =
            Some(ModelSource::Provider(Provider::choose(&choice, &self.link.at.env, &self.config)?));
        let settings = [("provider", provider), ("model", model)].map(|(key, value)| (key.to_owned(), json!(value)));
        let had_a_preset = self.workers.options.program.take_if(|it| matches!(it, Program::Preset(..))).is_some();
        let forgets = (had_a_preset || self.config.with.is_some()).then(|| ("with".to_owned(), json!(null)));
        Config::save(&self.link.at.home, settings.into_iter().chain(forgets).collect())
    }

    fn use_preset(&mut self, name: &str) -> Result<()> {
        (self.workers.options.program, self.workers.options.model) =
            (Some(Program::preset(name, &self.link.at.env)?), None);
        Config::save(&self.link.at.home, Map::from_iter([("with".to_owned(), json!(name))]))
    }

    /// Waits for requests under way, and for the workers to save their work and release their claims.
    pub async fn stop(self) -> Vec<Repo> {
        let Self { cancel, mut tasks, desk, landing, chat, .. } = self;
        cancel.cancel();
        drop((desk, chat));
        while tasks.join_next().await.is_some() {}
        landing
    }
}

async fn discard<T>(task: impl Future<Output = T>) {
    task.await;
}

//! The full-screen app. Messages go into a pure `update`, which returns effects for the backend; `view` draws.

mod backend;
mod board;
mod clipboard;
mod colours;
mod dialogs;
mod document;
mod input;
mod keys;
mod messages;
mod model;
mod programs;
mod tabs;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;
mod update;
mod view;
mod widgets;

pub use board::{Board, State, Task};

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

pub use backend::Watched;
pub use model::Tab;

use crate::assist::{Launch, News};
use crate::config::Config;
use crate::error::{Context, Result};
use crate::protocol::{Event, Repo, Timestamp};
use crate::work::{Options, Surroundings};
use backend::Backend;
use clipboard::Clipboard;
use colours::{Colours, Depth};
use dialogs::{Dialog, Link};
use input::Input;
use keys::Keymap;
use messages::{Effect, Msg};
use model::{Model, Shared};
use terminal::Screen;
use theme::Theme;

/// News from the backend is drawn at most this often. A key, and what it loads, is drawn at once.
const FRAME: Duration = Duration::from_millis(33);

pub struct App {
    pub tabs: Vec<Tab>,
    pub first_tab: Tab,
    pub watched: Watched,
    /// What workers started here are like. Those for its repos start at once.
    pub worker: Options,
    /// The repos whose merge queue runs from the start. Approving a change starts its repo's.
    pub landing: Vec<Repo>,
    pub banner: Option<String>,
    pub config: Config,
    /// Where the explore tab begins.
    pub folder: PathBuf,
    /// Whether to open with an offer to link that folder.
    pub offers_link: bool,
    /// For an app with the assist tab.
    pub chat: Option<Launch>,
    /// For an app with the agents tab.
    pub agents: Option<crate::runtime::Place>,
}

/// Runs until the user quits or `stop`, then waits for the workers to save their work. Returns the repos whose
/// merge queue it ran.
pub async fn run(at: Surroundings, app: App, stop: CancellationToken) -> Result<Vec<Repo>> {
    let theme = Theme::load(app.config.theme.as_deref().unwrap_or(theme::DEFAULT), &at.home)?;
    let me = at.client.caller().agent.clone();
    let shared = Shared::new(Keymap::load(&at.home)?, me, Timestamp::now(), jiff::tz::TimeZone::system);
    let shared = Shared {
        jobs: app.worker.jobs,
        scope: app.worker.scope,
        author: app.worker.author(),
        hub: backend::hub_state(&at.client),
        ..shared
    };
    let mut model = Model::new(shared, theme, Colours::of(&at.env), app.tabs, app.folder.clone());
    (model.tab, model.banner, model.agents.place) = (app.first_tab, app.banner, app.agents);
    model.dialog = app.offers_link.then(|| Dialog::Link(Link::to(app.folder)));

    let screen = Screen::open().context("take over the terminal")?;
    let (sender, messages) = mpsc::unbounded_channel();
    let mut backend = Backend::start(at.clone(), app.config, app.watched, app.worker, sender);
    backend.launch = app.chat;
    app.landing.into_iter().for_each(|repo| backend.run(Effect::Land(Box::new(repo))));
    let ended = stop.run_until_cancelled(event_loop(model, screen, &at, &mut backend, messages)).await;
    let landing = backend.stop().await;
    ended.transpose().map(|_| landing).context("use the terminal")
}

async fn event_loop(
    mut model: Model,
    mut screen: Screen,
    at: &Surroundings,
    backend: &mut Backend,
    mut messages: UnboundedReceiver<Msg>,
) -> io::Result<()> {
    let (mut input, mut clipboard) = (Input::start()?, Clipboard::default());
    if model.colours.depth == Depth::Full {
        screen.ask_background()?;
    }
    // When the screen is out of date, and has to be drawn.
    let (mut due, mut drawn) = (None, Instant::now() - FRAME);
    let mut next = Some(Msg::Tick);
    loop {
        let msg = match next.take() {
            Some(msg) => msg,
            None => tokio::select! {
                biased;
                msg = input.next(model.is_composing()) => msg?,
                () = reached(due) => {
                    model.shared.now = Timestamp::now();
                    screen.draw(view::title(&model), |frame| view::view(&model, frame))?;
                    drawn = Instant::now();
                    due = model.shared.stale_in.get().map(|wait| drawn + wait.max(FRAME));
                    continue;
                }
                Some(msg) = messages.recv() => msg,
            },
        };
        let is_stream = matches!(msg, Msg::Worker(_) | Msg::Lander(_) | Msg::Changed { is_first: false, .. })
            || matches!(msg, Msg::Chat(News::Event(Event::Delta { .. } | Event::Output { .. })));
        let draw_at = if is_stream { drawn + FRAME } else { Instant::now() };
        due = Some(due.map_or(draw_at, |due| draw_at.min(due)));
        model.shared.now = Timestamp::now();
        for effect in update::update(&mut model, msg) {
            match effect {
                Effect::Quit => return Ok(()),
                Effect::Bell => screen.ring()?,
                Effect::Suspend => screen.suspend().await?,
                Effect::Copy(text) => next = Some(Msg::Done(clipboard.copy(&text, &mut screen, &at.env, &at.home))),
                Effect::Shell(folder) => {
                    let ended = lend(&mut screen, &mut input, programs::shell(folder.as_deref(), &at.env)).await?;
                    next = ended.err().map(|error| Msg::Done(Err(error)));
                }
                Effect::Edit(text) => {
                    next = Some(Msg::Edited(lend(&mut screen, &mut input, programs::editor(text, &at.env)).await?))
                }
                effect => backend.run(effect),
            }
        }
    }
}

async fn lend<T>(screen: &mut Screen, input: &mut Input, program: impl Future<Output = T>) -> io::Result<T> {
    // Its reader would take the program's keys.
    input.stop();
    let outcome = screen.lend(program).await?;
    *input = Input::start()?;
    Ok(outcome)
}

/// Ready at once for a time that has passed, which a timer would round up to its next millisecond.
async fn reached(time: Option<Instant>) {
    match time {
        Some(time) if time > Instant::now() => sleep_until(time).await,
        Some(_) => {}
        None => std::future::pending().await,
    }
}

/// Fails if the user's theme or keys cannot be used.
pub fn check_settings(home: &crate::config::Home, config: &crate::config::Config) -> Result<()> {
    theme::Theme::load(config.theme.as_deref().unwrap_or(theme::DEFAULT), home).and(keys::Keymap::load(home)).map(drop)
}

//! The full-screen app. Messages go into a pure `update`, which returns effects for the backend; `view` draws.

mod backend;
mod board;
mod keys;
mod model;
mod tabs;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;
mod update;
mod view;
mod widgets;

use std::io;
use std::time::Duration;

use crossterm::event::{Event, EventStream, KeyEventKind, MouseEventKind};
use futures_util::StreamExt;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

pub use model::Tab;
pub use theme::Theme;

use crate::error::{Context, Result};
use crate::protocol::{Repo, Slug, Timestamp};
use crate::work::{Options, Surroundings};
use backend::Backend;
use keys::Motion;
use model::{Effect, Model, Msg, Shared};
use terminal::Screen;

/// News from the backend is drawn at most this often. A key is drawn at once.
const FRAME: Duration = Duration::from_millis(33);

pub struct App {
    pub tabs: Vec<Tab>,
    pub first_tab: Tab,
    /// All of them, if none.
    pub repos: Option<Vec<Slug>>,
    pub worker: Option<Options>,
    /// The repos whose merge queue runs from the start. Approving a change starts its repo's.
    pub landing: Vec<Repo>,
    pub banner: Option<String>,
    pub theme: Theme,
}

/// Runs until the user quits or `stop`, then waits for the workers to save their work. Returns the repos whose
/// merge queue it ran.
pub async fn run(at: Surroundings, app: App, stop: CancellationToken) -> Result<Vec<Repo>> {
    let jobs = app.worker.as_ref().map_or(0, |worker| worker.jobs);
    let shared = Shared {
        board: Default::default(),
        theme: app.theme,
        now: Timestamp::now(),
        zone: jiff::tz::TimeZone::system(),
        jobs,
    };
    let model = Model::new(shared, app.tabs, app.first_tab, app.banner);
    let screen = Screen::open().context("take over the terminal")?;
    let (sender, messages) = mpsc::unbounded_channel();
    let mut backend = Backend::start(at, app.repos, sender);
    if let Some(options) = app.worker {
        backend.start_worker(options, Msg::Worker);
    }
    app.landing.into_iter().for_each(|repo| backend.run(Effect::Land(Box::new(repo))));
    let ended = stop.run_until_cancelled(event_loop(model, screen, &mut backend, messages)).await;
    let landing = backend.stop().await;
    ended.transpose().map(|_| landing).context("use the terminal")
}

async fn event_loop(
    mut model: Model,
    mut screen: Screen,
    backend: &mut Backend,
    mut messages: UnboundedReceiver<Msg>,
) -> io::Result<()> {
    let mut input = EventStream::new();
    // When the screen is out of date, and has to be drawn.
    let mut due = Some(Instant::now());
    let mut drawn = Instant::now() - FRAME;
    loop {
        let (msg, draw_at) = tokio::select! {
            biased;
            event = input.next() => match message_for(event.ok_or(io::ErrorKind::UnexpectedEof)??) {
                Some(msg) => (msg, Instant::now()),
                None => continue,
            },
            () = reached(due) => {
                screen.draw(|frame| view::view(&model, frame))?;
                (due, drawn) = (None, Instant::now());
                continue;
            }
            Some(msg) = messages.recv() => (msg, drawn + FRAME),
            () = sleep(model.tick_interval()) => (Msg::Tick(Timestamp::now()), drawn),
        };
        due = Some(due.map_or(draw_at, |due| due.min(draw_at)));
        model.shared.now = Timestamp::now();
        for effect in update::update(&mut model, msg) {
            match effect {
                Effect::Quit => return Ok(()),
                Effect::Suspend => screen.suspend()?,
                Effect::Copy(text) => {
                    screen.copy(&text)?;
                    update::update(
                        &mut model,
                        Msg::Done(Ok("Sent to the terminal, which may put it on the clipboard.".into())),
                    );
                }
                effect => backend.run(effect),
            }
        }
    }
}

/// Ready at once for a time that has passed, which a timer would round up to its next millisecond.
async fn reached(time: Option<Instant>) {
    match time {
        Some(time) if time > Instant::now() => sleep_until(time).await,
        Some(_) => {}
        None => std::future::pending().await,
    }
}

fn message_for(event: Event) -> Option<Msg> {
    match event {
        Event::Key(key) if key.kind != KeyEventKind::Release => Some(Msg::Key(key)),
        Event::Paste(text) => Some(Msg::Paste(text)),
        Event::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollUp => Some(Msg::Scroll(Motion::Up)),
        Event::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollDown => Some(Msg::Scroll(Motion::Down)),
        Event::Resize(..) => Some(Msg::Tick(Timestamp::now())),
        _ => None,
    }
}

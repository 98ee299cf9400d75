//! The conversation, its composer and the tray.

mod composer;
mod entry;
mod input;
mod question;
mod queue;
mod transcript;
mod tray;
mod view;

use std::path::PathBuf;
use std::sync::Arc;

use ratatui::Frame;
use ratatui::layout::Rect;

use super::transcript::doing;
use super::{Outcome, TabView};
use crate::assist::commands::Values;
use crate::assist::{Ending, News, Order, Stance, Suggestion};
use crate::protocol::{Event, Level, Stage, Timestamp};
use crate::provider::Choice;
use crate::text;
use crate::tui::keys::Action;
use crate::tui::messages::{Effect, Load, Loaded};
use crate::tui::model::Shared;
use crate::tui::theme::Role;
use composer::Composer;
use entry::Entry;
use question::Asking;
use queue::Queue;
use transcript::Transcript;
use tray::Tray;

/// What has its turn.
#[derive(Default)]
struct Progress {
    since: Option<Timestamp>,
    stage: Option<Stage>,
    doing: Option<String>,
    /// The end of what a command has printed.
    output: String,
    is_stopping: bool,
}

#[derive(Default)]
pub struct Assist {
    transcript: Transcript,
    composer: Composer,
    tray: Tray,
    queue: Queue,
    asking: Option<Asking>,
    progress: Progress,
    /// Its name and window, or why there is none.
    model: Option<Result<(String, u64), String>>,
    /// The size of the conversation, as the model last counted it.
    tokens: u64,
    has_left_composer: bool,
    /// The chat has been asked for, and has answered.
    is_woken: bool,
    is_known: bool,
    saved_draft: Vec<Arc<str>>,
    orders: Vec<Order>,
}

impl Assist {
    pub fn has_focus(&self) -> bool {
        !self.has_left_composer || self.is_asking()
    }

    pub fn is_asking(&self) -> bool {
        self.asking.is_some()
    }

    pub fn folder(&self) -> Option<PathBuf> {
        self.transcript.facts.folder.clone()
    }

    fn stance(&self) -> Stance {
        if self.is_known { self.transcript.facts.stance } else { Stance::Clone }
    }

    fn is_busy(&self) -> bool {
        self.queue.running.is_some()
    }

    /// For its tab, while another is in sight.
    pub fn sign(&self, shared: &Shared) -> Option<(&'static str, Role)> {
        self.is_asking()
            .then_some(("?", Role::Attention))
            .or_else(|| self.is_busy().then(|| (shared.spinner(), Role::Accent)))
    }

    fn note(&mut self, level: Level, text: impl Into<String>) {
        self.transcript.push(Entry::Notice(Event::note(level, text)));
    }

    pub fn use_model(&mut self, provider: &str, model: String) {
        self.orders.push(Order::UseModel(Choice {
            provider: Some(provider.to_owned()),
            model: Some(model),
            ..Choice::default()
        }));
    }

    pub fn replace_draft(&mut self, text: &str) {
        self.composer.set(text.trim_end());
    }

    /// What waited was meant for the Ask, and is sent nowhere else.
    pub fn leave_the_ask(&mut self, is_over: bool) {
        std::mem::take(&mut self.queue.waiting).iter().rev().for_each(|line| self.composer.take_back(line));
        (!is_over).then(|| self.composer.take());
        self.transcript.clear();
        self.saved_draft = self.composer.parts();
    }

    /// What the chat is to be told, now that a message has been dealt with.
    pub fn take_orders(&mut self, is_in_sight: bool, shared: &Shared) -> Vec<Order> {
        self.has_left_composer &= is_in_sight;
        if is_in_sight && !std::mem::replace(&mut self.is_woken, true) {
            self.saved_draft = vec!["".into()];
            self.orders.insert(0, Order::Wake);
        }
        if self.is_woken {
            let next = self.queue.next();
            let waiting = self.queue.waiting.iter().flat_map(|line| [line.clone(), "\n".into()]);
            let draft: Vec<_> = waiting.chain(self.composer.parts()).collect();
            if draft != self.saved_draft {
                self.saved_draft.clone_from(&draft);
                self.orders.push(Order::Draft(draft));
            }
            if let Some(line) = next {
                self.progress = Progress { since: Some(shared.now), ..Progress::default() };
                self.orders.push(Order::Send(line));
            }
        }
        std::mem::take(&mut self.orders)
    }

    /// Returns whether the user has to be called.
    pub fn hear(&mut self, news: News, shared: &Shared) -> bool {
        match news {
            News::Opened(events) => {
                self.transcript.clear();
                self.tokens = 0;
                events.into_iter().for_each(|event| self.transcript.hear(event));
            }
            News::History(history) => self.composer.history = history,
            News::Draft(text) => self.composer.take_back(&text),
            News::Facts(facts) => {
                self.transcript.set_facts(*facts);
                self.is_known = true;
            }
            News::Model(model) => self.model = Some(model),
            News::Event(event) => self.follow(event),
            News::Farewell(words) => self.note(Level::Success, words),
            News::Listing(rows) => self.transcript.push(Entry::Listing(rows)),
            News::Diff(files) => self.transcript.push_diff(files, true),
            News::Question(question) => {
                self.transcript.forget_command();
                self.asking = question.map(|question| Asking::new(question, shared.now));
                if let Some(command) = self.asking.as_ref().and_then(|asking| asking.question.command.clone()) {
                    self.transcript.show_command(command);
                    return true;
                }
            }
            News::Suggestions(values, found) => self.offer(values, |offered| *offered = found, shared),
            News::Ended(ending) => {
                self.transcript.end_stream();
                let took = self.progress.since.map(|since| shared.since(since)).filter(|took| took.as_secs() >= 5);
                if let (Some(took), Some(_), Ending::Done) = (took, self.progress.stage, ending) {
                    self.note(Level::Info, format!("Worked for {}.", text::brief_duration(took)));
                }
                let line = self.queue.end(ending);
                line.filter(|_| ending == Ending::Unsent).iter().for_each(|line| self.composer.take_back(line));
            }
            News::Wish(_) => {}
        }
        false
    }

    fn follow(&mut self, event: Event) {
        match &event {
            Event::StageStarted { stage } => (self.progress.stage, self.progress.doing) = (Some(*stage), None),
            Event::Usage { input, output, .. } => self.tokens = input.saturating_add(*output),
            Event::ToolStarted { .. } | Event::Phase { .. } => self.progress.doing = doing(&event),
            Event::ToolFinished { .. } | Event::Checked { .. } => {
                (self.progress.doing, self.progress.output) = Default::default()
            }
            Event::Output { text } => {
                self.progress.output = text::abridge(&format!("{}{text}\n", self.progress.output), 4000).into_owned()
            }
            // A reply that broke off is asked for again.
            Event::Note { level: Level::Warning, .. } => self.transcript.drop_stream(),
            _ => {}
        }
        self.transcript.hear(event);
    }

    fn offer(&mut self, values: Values, change: impl FnOnce(&mut Vec<Suggestion>), shared: &Shared) {
        if self.tray.values() == Some(values) {
            change(&mut self.tray.offered);
            self.tray.narrow(&self.composer, self.stance(), shared);
        }
    }
}

impl TabView for Assist {
    fn act(&mut self, action: Action, _: &Shared) -> Outcome {
        match (action, &mut self.asking) {
            (Action::Move(motion) | Action::Scroll(motion), _) => self.transcript.scroll(motion),
            (Action::Point(entry), _) => self.transcript.toggle(entry),
            (Action::Expand, _) => self.transcript.expand(),
            (Action::Select(at), Some(asking)) => asking.choose(at).into_iter().for_each(|answer| self.answer(answer)),
            (Action::Select(_), None) => {
                self.tray.act(action);
                self.tray.accept(&mut self.composer);
            }
            (Action::Editor, _) => return Effect::Edit(self.composer.text()).into(),
            (Action::History, _) => (self.tray.is_searching, self.has_left_composer) = (true, false),
            (Action::NewLine, _) => drop(self.composer.editor.paste("\n")),
            (Action::Unqueue, _) => self.queue.waiting.pop_back().iter().for_each(|line| self.composer.take_back(line)),
            (Action::Compose, _) => self.has_left_composer = false,
            _ => {}
        }
        Outcome::Nothing
    }

    fn wants(&mut self, shared: &Shared) -> Vec<Load> {
        self.orders.extend(self.tray.follow(&self.composer, self.stance(), shared));
        match self.tray.values() {
            Some(Values::Models) => vec![Load::Models],
            Some(Values::Themes) => vec![Load::Themes],
            _ => Vec::new(),
        }
    }

    fn receive(&mut self, loaded: Loaded, shared: &Shared) {
        match loaded {
            Loaded::Models(provider, Ok(models)) => {
                let found = models.iter().map(|model| Suggestion::new(format!("{provider}/{}", model.name), ""));
                self.offer(Values::Models, |offered| offered.extend(found), shared);
            }
            Loaded::Themes(themes) => {
                let found =
                    themes.into_iter().filter(|(_, theme)| theme.is_ok()).map(|(name, _)| Suggestion::new(name, ""));
                self.offer(Values::Themes, |offered| *offered = found.collect(), shared);
            }
            _ => {}
        }
    }

    fn hints(&self, _: &Shared) -> Vec<Action> {
        use Action::{Compose, Copy, Editor, Expand, History, Model, NewAsk, NewLine, Shell, Workers};
        match (self.has_focus(), self.stance()) {
            _ if self.is_asking() => Vec::new(),
            (false, _) => vec![Compose, Expand, Copy, NewAsk, Workers, Model],
            (_, Stance::Work | Stance::Review) => vec![NewLine, Shell, Copy, Expand, History],
            _ if !self.queue.waiting.is_empty() => vec![Action::Unqueue, NewLine, Expand],
            _ => vec![NewLine, Expand, History, Editor, Copy],
        }
    }

    fn text(&self, _: &Shared) -> String {
        self.transcript.text()
    }

    fn view(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        self.draw(frame, area, shared);
    }
}

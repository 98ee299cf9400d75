//! What each key does in the composer, and where a line goes.

use crossterm::event::{KeyCode, KeyEvent};

use super::entry::Entry;
use super::{Assist, Outcome};
use crate::assist::commands::{self, COMMANDS, Call, OnScreen, Verb};
use crate::assist::{Answer, Order, Stance};
use crate::protocol::Level;
use crate::provider::PROVIDER_NAMES;
use crate::tui::dialogs::{Choice, Dialog, Link};
use crate::tui::keys::{Action, Key, Motion};
use crate::tui::messages::Effect;
use crate::tui::model::Shared;

impl Assist {
    pub fn paste(&mut self, pasted: &str) -> Result<(), String> {
        self.has_left_composer = false;
        match self.asking.as_mut().and_then(|asking| asking.reason.as_mut()) {
            Some(reason) => {
                reason.paste(pasted).then_some(()).ok_or_else(|| "That is too long for a reason.".to_owned())
            }
            None => self.composer.paste(pasted),
        }
    }

    pub(super) fn answer(&mut self, answer: Answer) {
        self.asking = None;
        self.orders.push(Order::Answer(answer));
    }

    fn interrupt(&mut self) {
        self.progress.is_stopping = true;
        self.orders.push(Order::Interrupt);
    }

    /// `action` is what the key would do outside the composer.
    pub fn press(&mut self, key: KeyEvent, action: Option<Action>, shared: &Shared) -> Outcome {
        let (is_empty, has_tray) = (self.composer.editor.is_empty(), self.tray.rows() > 0);
        match action.filter(|_| Key::from(key).is_chord()) {
            _ if Key::from(key) == Key::INTERRUPT => {
                match (self.is_busy() && !self.progress.is_stopping, is_empty) {
                    (true, _) => self.interrupt(),
                    (_, false) => drop(self.composer.take()),
                    _ => return Outcome::Act(Action::Quit),
                }
                return Outcome::Nothing;
            }
            Some(Action::History) if self.tray.is_searching => return self.move_in_tray(Motion::Down),
            Some(action) => return Outcome::Act(action),
            None => {}
        }
        if let Some(asking) = &mut self.asking {
            let Some(typed) = asking.passes_on(key, !is_empty, shared) else {
                asking.press(key).into_iter().for_each(|answer| self.answer(answer));
                return Outcome::Nothing;
            };
            self.composer.editor.paste(&typed);
        }
        match (key.code, key.modifiers.is_empty()) {
            (KeyCode::Esc, _) if has_tray || self.tray.is_searching => self.tray.dismiss(),
            (KeyCode::Esc, _) if self.is_busy() => self.interrupt(),
            (KeyCode::Esc, _) if matches!(self.stance(), Stance::Work | Stance::Review) => {
                return self.submit("/pause", shared);
            }
            (KeyCode::Esc, _) => self.has_left_composer = true,
            (KeyCode::Up | KeyCode::BackTab, _) if has_tray => return self.move_in_tray(Motion::Up),
            (KeyCode::Down, _) if has_tray => return self.move_in_tray(Motion::Down),
            (KeyCode::Tab, _) if has_tray => drop(self.tray.accept(&mut self.composer)),
            (KeyCode::Tab, _) => drop(self.paste("\t")),
            (KeyCode::Right, true)
                if has_tray && self.composer.editor.before_caret().0.trim() == self.composer.editor.text() =>
            {
                self.tray.accept(&mut self.composer);
            }
            (KeyCode::Enter, true) => return self.enter(shared),
            (KeyCode::Left | KeyCode::Right | KeyCode::Home | KeyCode::End | KeyCode::Char('?'), _)
                if is_empty && action.is_some() =>
            {
                return action.map_or(Outcome::Nothing, Outcome::Act);
            }
            _ => self.composer.press(key),
        }
        Outcome::Nothing
    }

    fn move_in_tray(&mut self, motion: Motion) -> Outcome {
        self.tray.act(Action::Move(motion));
        Outcome::Nothing
    }

    fn enter(&mut self, shared: &Shared) -> Outcome {
        let is_ready = !self.tray.is_meant(&self.composer.editor.text()) || self.tray.accept(&mut self.composer);
        if !is_ready || std::mem::take(&mut self.tray.is_searching) {
            return Outcome::Nothing;
        }
        let line = self.composer.take();
        let outcome = if line.is_empty() { Outcome::Nothing } else { self.submit(&line, shared) };
        matches!(outcome, Outcome::Refuse(_)).then(|| self.composer.set(&line));
        outcome
    }

    /// Does what `line` says, or sends it, or has it wait.
    pub fn submit(&mut self, line: &str, shared: &Shared) -> Outcome {
        self.transcript.scroll(Motion::Bottom);
        match commands::parse(line) {
            Some(Err(error)) => {
                self.note(Level::Error, error.with_hint());
                // What starts with a path is likely a message.
                commands::first_word(line).0.rfind('/').filter(|at| *at > 0).inspect(|_| self.composer.take_back(line));
            }
            Some(Ok(ref call @ Call { command, .. })) if !command.waits() => match command.verb {
                Verb::Screen(verb) if command.obstacle(self.stance()).is_none() => {
                    return self.on_screen(verb, call.rest, shared);
                }
                _ => self.orders.push(Order::Send(line.to_owned())),
            },
            _ => return self.queue.add(line).map_or_else(Outcome::Refuse, |()| Outcome::Nothing),
        }
        Outcome::Nothing
    }

    fn on_screen(&mut self, verb: OnScreen, rest: &str, shared: &Shared) -> Outcome {
        match verb {
            OnScreen::Help => {
                let others =
                    [("@<file>", "Show the model a file, or name a symbol"), ("!<command>", "Run a command yourself")];
                let others = others.map(|(term, about)| (term.to_owned(), about.to_owned()));
                self.transcript
                    .push(Entry::Listing([commands::listing(COMMANDS, "/", self.stance()), others.into()].concat()));
            }
            OnScreen::Exit => return Outcome::Act(Action::Quit),
            OnScreen::Link => {
                return self.folder().map_or(Outcome::Nothing, |root| Outcome::Open(Dialog::Link(Link::to(root))));
            }
            OnScreen::Theme if rest.is_empty() => return Outcome::Act(Action::Theme),
            OnScreen::Theme => return Effect::UseTheme(rest.to_lowercase()).into(),
            OnScreen::Model if rest.is_empty() => return Outcome::Act(Action::Model),
            OnScreen::Model => {
                let current =
                    self.model.as_ref().and_then(|model| model.as_ref().ok()).map_or(&shared.author, |(name, _)| name);
                let provider_of = |name: &str| PROVIDER_NAMES.into_iter().find(|it| name.split('/').next() == Some(it));
                let (provider, name) = match (provider_of(rest), rest.split_once('/')) {
                    (Some(provider), Some((_, name))) => (Some(provider), name),
                    _ => (provider_of(current), rest),
                };
                let unknown = || Outcome::Refuse("Name the provider too, as in `/model ollama/<name>`.".to_owned());
                return provider
                    .map_or_else(unknown, |provider| Outcome::Choose(Choice::Model(provider, name.to_owned())));
            }
            _ => {
                let said = self.queue.manage(verb);
                self.note(Level::Info, said);
            }
        }
        Outcome::Nothing
    }
}

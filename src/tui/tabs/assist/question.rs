//! A question from the chat, which takes the composer's place until it is answered.

use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::assist::{Answer, Question};
use crate::protocol::Timestamp;
use crate::tui::keys::{Action, Motion};
use crate::tui::model::Shared;
use crate::tui::theme::Role;
use crate::tui::widgets::{Editor, List, draw_rows, footnote, heading, panel};

/// A model's question takes keys only after this long without one, so that what was being typed is no answer.
const QUIET: Duration = Duration::from_millis(300);
const QUIET_WHILE_DRAFTING: Duration = Duration::from_secs(1);

pub struct Asking {
    pub question: Question,
    list: List,
    /// Since when nothing has been typed, until it takes keys.
    quiet_since: Option<Timestamp>,
    pub reason: Option<Editor>,
    /// The letter that chose a lasting yes, which only Enter gives. It may be the first of a message.
    letter: Option<char>,
}

impl Asking {
    pub fn new(question: Question, now: Timestamp) -> Self {
        Self {
            quiet_since: question.command.as_ref().map(|_| now),
            question,
            list: List::default(),
            reason: None,
            letter: None,
        }
    }

    fn wait(&self, has_draft: bool, shared: &Shared) -> Duration {
        let quiet = if has_draft { QUIET_WHILE_DRAFTING } else { QUIET };
        self.quiet_since.map(|since| quiet.saturating_sub(shared.since(since))).unwrap_or_default()
    }

    /// Nothing if `key` is for it. Else it is typing, which goes to the composer after the text that is returned.
    pub fn passes_on(&mut self, key: KeyEvent, has_draft: bool, shared: &Shared) -> Option<String> {
        let is_stray = |typed| self.letter.is_some() || self.question.choices.iter().all(|(key, _)| *key != typed);
        let is_typing =
            self.question.command.is_some() && self.reason.is_none() && key.code.as_char().is_some_and(is_stray);
        self.quiet_since = (is_typing || !self.wait(has_draft, shared).is_zero()).then_some(shared.now);
        self.quiet_since?;
        self.list.selected = 0;
        Some(self.letter.take().into_iter().collect())
    }

    pub fn choose(&mut self, at: usize) -> Option<Answer> {
        let key = self.question.choices.get(at)?.0;
        if key == 'n' && self.question.command.is_some() {
            self.reason =
                Some(Editor::line("").with_placeholder("What should it do instead? Enter alone just says no."));
            return None;
        }
        Some(Answer { key, reason: String::new() })
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Answer> {
        let length = self.question.choices.len();
        match (key.code, &mut self.reason) {
            (KeyCode::Enter, Some(reason)) => return Some(Answer { key: 'n', reason: reason.text() }),
            (KeyCode::Esc, Some(_)) => self.reason = None,
            (_, Some(reason)) => reason.press(key),
            (KeyCode::Esc, None) => return Some(Answer { key: 'n', reason: String::new() }),
            (KeyCode::Enter, None) => return self.choose(self.list.selected),
            (KeyCode::Up, None) => drop(self.list.act(Action::Move(Motion::Up), length)),
            (KeyCode::Down | KeyCode::Tab, None) => drop(self.list.act(Action::Move(Motion::Down), length)),
            (KeyCode::Char(typed), None) if key.modifiers.is_empty() => {
                self.list.selected = self.question.choices.iter().position(|(key, _)| *key == typed)?;
                if self.question.command.is_none() || matches!(typed, 'y' | 'n') {
                    return self.choose(self.list.selected);
                }
                self.letter = Some(typed);
            }
            _ => {}
        }
        None
    }

    pub fn height(&self) -> u16 {
        2 + if self.reason.is_some() { 1 } else { self.question.choices.len() as u16 }
    }

    pub fn view(&self, frame: &mut Frame<'_>, area: Rect, has_draft: bool, shared: &Shared) {
        let (wait, choices) = (self.wait(has_draft, shared), &self.question.choices);
        let lines = self.question.command.as_ref().map(|it| it.trim().lines().count()).filter(|lines| *lines > 1);
        let size = lines.map(|lines| format!(" It has {lines} lines.")).unwrap_or_default();
        let inside = panel(frame, area, heading(&format!("{}{size}", self.question.title)), wait.is_zero());
        footnote(frame, inside, if self.letter.is_some() { "enter confirms" } else { "" }, Role::Attention);
        let row = |at: usize, roles: [Role; 2]| {
            Line::from(vec![
                Span::styled(format!("{}  ", choices[at].0), roles[0]),
                Span::styled(choices[at].1, roles[1]),
            ])
        };
        match &self.reason {
            Some(reason) => reason.draw(frame, inside, true),
            None if wait.is_zero() => {
                self.list.draw(frame, inside, choices.len(), shared, |at| row(at, [Role::Key, Role::Text]))
            }
            None => {
                shared.redraw_in(wait);
                draw_rows(frame, inside, (0..choices.len()).map(|at| row(at, [Role::Muted; 2])));
            }
        }
    }
}

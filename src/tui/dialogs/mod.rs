//! What opens over a tab and takes its keys. The keys of dialogs are fixed.

mod help;
mod link;
mod picker;
mod prompt;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Clear;

pub use link::Link;
pub use picker::{Choice, Picker};
pub use prompt::{Prompt, Purpose};

use super::keys::{Action, Key};
use super::messages::{Effect, Load, Loaded};
use super::model::{Shared, Tab};
use super::theme::Role;
use super::widgets::{Editor, Pane, draw_rows, heading, lines, panel, wrap};
use crate::error::Error;

pub enum Dialog {
    Help(Pane),
    /// A title, and a text to read.
    Panel(String, String, Pane),
    Confirm {
        title: String,
        question: String,
        then: Option<Box<Effect>>,
    },
    Prompt(Box<Prompt>),
    Picker(Box<Picker>),
    Link(Box<Link>),
    /// While a login waits for the browser.
    Login {
        url: String,
        words: String,
    },
}

/// What a key does to a dialog.
#[expect(clippy::large_enum_variant, reason = "there is one at a time, for a moment")]
pub enum Reply {
    Stay,
    Leave,
    /// It stays, with all that was typed, until this has succeeded.
    Send(Effect),
    Choose(Choice),
    /// It stays, and this is said.
    Refuse(String),
}

impl Dialog {
    pub fn confirm(title: String, question: String, then: Effect) -> Self {
        Self::Confirm { title, question, then: Some(Box::new(then)) }
    }

    pub fn picker(picker: Picker) -> Self {
        Self::Picker(Box::new(picker))
    }

    pub fn prompt(purpose: Purpose, text: &str) -> Self {
        Self::Prompt(Box::new(Prompt::new(purpose, text)))
    }

    /// `action` is what the key would do with no dialog open.
    pub fn press(&mut self, key: KeyEvent, action: Option<Action>) -> Reply {
        match (self, action) {
            (Self::Confirm { then, .. }, _) => {
                let is_again = action == Some(Action::Quit) && matches!(then.as_deref(), Some(Effect::Quit));
                let agrees = is_again || matches!(key.code, KeyCode::Char('y' | 'Y') | KeyCode::Enter);
                then.take().filter(|_| agrees).map_or(Reply::Leave, |effect| Reply::Choose(Choice::Run(effect)))
            }
            _ if key.code == KeyCode::Esc || Key::from(key) == Key::INTERRUPT => Reply::Leave,
            (Self::Help(pane) | Self::Panel(.., pane), Some(Action::Move(motion))) => {
                pane.scroll(motion);
                Reply::Stay
            }
            (Self::Help(_) | Self::Panel(..), _) => Reply::Leave,
            (Self::Login { url, .. }, Some(Action::Copy)) => Reply::Send(Effect::Copy(url.clone())),
            (Self::Login { .. }, _) => Reply::Stay,
            (Self::Prompt(prompt), _) => prompt.press(key),
            (Self::Picker(picker), _) => picker.press(key),
            (Self::Link(link), _) => link.press(key),
        }
    }

    /// Where a paste goes.
    pub fn editor(&mut self) -> Option<&mut Editor> {
        match self {
            Self::Prompt(prompt) => Some(&mut prompt.editor),
            Self::Picker(picker) => Some(&mut picker.filter),
            Self::Link(link) => link.editor(),
            _ => None,
        }
    }

    pub fn wants(&mut self) -> Vec<Load> {
        match self {
            Self::Picker(picker) => picker.wants(),
            Self::Link(link) => link.wants(),
            _ => Vec::new(),
        }
    }

    pub fn receive(&mut self, loaded: Loaded) {
        match self {
            Self::Picker(picker) => picker.receive(loaded),
            Self::Link(link) => link.receive(loaded),
            _ => {}
        }
    }

    /// Whether it awaited the result of a request. It awaits none after this.
    pub fn was_sent(&mut self) -> bool {
        match self {
            Self::Prompt(prompt) => std::mem::take(&mut prompt.is_sent),
            Self::Link(link) => std::mem::take(&mut link.is_sent),
            _ => false,
        }
    }

    pub fn view(&self, frame: &mut Frame<'_>, area: Rect, tab: Tab, shared: &Shared) {
        match self {
            Self::Help(pane) => help::view(frame, area, pane, tab, shared),
            Self::Panel(title, text, pane) => {
                let rows = lines(text.trim_end(), Role::Text);
                let width = rows.iter().map(Line::width).max().unwrap_or(0).clamp(40, 200) as u16 + 4;
                let room = usize::from(width.min(area.width).saturating_sub(4));
                let height = rows.iter().map(|row| wrap(row, room, 2).len()).sum();
                let inside = open(frame, area, title, (width, height), &[("esc", "close")]);
                pane.draw(frame, inside, &rows, 2);
            }
            Self::Confirm { title, question, .. } => {
                let rows = question.lines().map(|line| line.len().div_ceil(68).max(1)).sum::<usize>().clamp(3, 100);
                let inside =
                    open(frame, area, title, (if rows > 3 { 76 } else { 60 }, rows), &[("y", "yes"), ("esc", "no")]);
                Pane::from_top().draw(frame, inside, &lines(question, Role::Text), 0);
            }
            Self::Login { url, words } => {
                let inside = open(
                    frame,
                    area,
                    "Log in",
                    (url.len().clamp(72, 1000) as u16 + 4, 7),
                    &[("y", "copy the link"), ("esc", "hide")],
                );
                let shown = [lines(words, Role::Text), vec![Line::default()], lines(url, Role::Accent)].concat();
                Pane::from_top().draw(frame, inside, &shown, 0);
            }
            Self::Prompt(prompt) => prompt.view(frame, area),
            Self::Picker(picker) => picker.view(frame, area, shared),
            Self::Link(link) => link.view(frame, area),
        }
    }
}

/// The first thing to try about a provider. The rest of its hint is about flags.
fn first_step(error: Error) -> String {
    error.hint.unwrap_or(error.message).split(", ").next().unwrap_or_default().to_owned()
}

pub fn key_hint(key: &str, word: &str) -> [Span<'static>; 2] {
    [Span::styled(key.to_owned(), Role::Key), Span::styled(format!(" {word}  "), Role::Muted)]
}

/// Draws a dialog's frame with its `keys` at the foot, and returns the room above them.
fn open(frame: &mut Frame<'_>, area: Rect, title: &str, (width, rows): (u16, usize), keys: &[(&str, &str)]) -> Rect {
    let foot = u16::from(!keys.is_empty());
    let area = area.centered(Constraint::Length(width), Constraint::Length(rows.min(1000) as u16 + 2 + foot));
    frame.render_widget(Clear, area);
    let inside = panel(frame, area, heading(title), true);
    let [inside, hints] = Layout::vertical([Constraint::Fill(1), Constraint::Length(foot)]).areas(inside);
    draw_rows(frame, hints, [Line::from_iter(keys.iter().flat_map(|(key, word)| key_hint(key, word)))]);
    inside
}

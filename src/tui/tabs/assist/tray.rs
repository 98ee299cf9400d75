//! The Omni-Tray: commands, their subcommands and values, files, symbols and the history.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::composer::Composer;
use crate::assist::commands::{self, COMMANDS, Command, Values};
use crate::assist::{Order, Stance, Suggestion, ranked};
use crate::protocol::{AskStatus, Class};
use crate::text;
use crate::tui::keys::Action;
use crate::tui::model::Shared;
use crate::tui::theme::Role;
use crate::tui::widgets::List;

const MAX_ASKS: usize = 500;

#[derive(Debug, Clone, Copy)]
pub enum Source {
    /// With what each name is written after.
    Commands(&'static [Command], &'static str),
    Values(Values),
    History,
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Commands(ours, _), Self::Commands(theirs, _)) => std::ptr::eq(*ours, *theirs),
            (Self::Values(ours), Self::Values(theirs)) => ours == theirs,
            _ => matches!((self, other), (Self::History, Self::History)),
        }
    }
}

#[derive(Default)]
pub struct Tray {
    /// What is being completed, and the part of it that is typed.
    pub spot: Option<(Source, String)>,
    /// What came from outside for that source.
    pub offered: Vec<Suggestion>,
    shown: Vec<Suggestion>,
    list: List,
    pub is_searching: bool,
    is_dismissed: bool,
    is_moved: bool,
}

/// What the word before the caret is, if it is something that can be completed.
fn spot_in(composer: &Composer) -> Option<(Source, String)> {
    let (before, is_first_line) = composer.editor.before_caret();
    let word = before.rsplit(' ').next()?;
    if let Some(query) = word.strip_prefix('@') {
        return Some((Source::Values(Values::Mentions), query.to_owned()));
    }
    let mut words: Vec<_> = before.strip_prefix('/').filter(|_| is_first_line)?.split(' ').collect();
    let (query, mut among, mut mark) = (words.pop()?.to_owned(), COMMANDS, "/");
    words.retain(|word| !word.is_empty());
    for (at, word) in words.iter().enumerate() {
        let command = commands::find(among, word)?;
        if command.subcommands.is_empty() {
            return Some((Source::Values(*command.values.get(words.len() - at - 1)?), query));
        }
        (among, mark) = (command.subcommands, "");
    }
    Some((Source::Commands(among, mark), query))
}

fn asks(shared: &Shared) -> Vec<Suggestion> {
    let steps =
        shared.board.order.iter().filter_map(|at| Some((&shared.board.tasks[*at], shared.board.tasks[*at].step()?)));
    let free = steps.filter(|(_, ask)| {
        matches!(ask.status, AskStatus::Open | AskStatus::Paused) && ask.kind.class() != Class::Land
    });
    free.take(MAX_ASKS)
        .map(|(task, ask)| Suggestion::new(ask.id.to_string(), format!("{}  {}", task.word(), task.name)))
        .collect()
}

/// Those that start with `query` come first, and the rest by how well they match.
fn narrowed(all: Vec<Suggestion>, query: &str, matches_notes: bool) -> Vec<Suggestion> {
    let words =
        |it: &Suggestion| format!("{} {}", text::abridge(&it.value, 400), if matches_notes { &it.note } else { "" });
    let mut order = ranked(query, all.iter().map(words).collect::<Vec<_>>().iter().map(String::as_str));
    let starts = |at: usize| all[at].value.trim_start_matches('/').starts_with(query);
    order.sort_by_key(|at| (!starts(*at), all[*at].value.trim_start_matches('/') != query, starts(*at).then_some(*at)));
    order.into_iter().map(|at| all[at].clone()).collect()
}

impl Tray {
    /// Catches up with the composer. Returns what the chat has to be asked for.
    pub fn follow(&mut self, composer: &Composer, stance: Stance, shared: &Shared) -> Option<Order> {
        let spot = match self.is_searching {
            true => Some((Source::History, composer.editor.text())),
            false => spot_in(composer).filter(|_| !composer.shows_history()),
        };
        if spot == self.spot {
            return None;
        }
        let is_new = spot.as_ref().map(|it| it.0) != self.spot.as_ref().map(|it| it.0);
        (self.spot, self.list, self.is_moved, self.is_dismissed) = (spot, List::default(), false, false);
        is_new.then(|| self.offered.clear());
        self.narrow(composer, stance, shared);
        match self.spot.clone()? {
            (Source::Values(Values::Words(_) | Values::Asks | Values::Models | Values::Themes), _) => None,
            (Source::Values(values), query) if is_new || values == Values::Mentions => {
                Some(Order::Suggest(values, query))
            }
            _ => None,
        }
    }

    pub fn narrow(&mut self, composer: &Composer, stance: Stance, shared: &Shared) {
        let query = self.spot.as_ref().map(|(_, query)| query.to_lowercase()).unwrap_or_default();
        self.shown = match self.spot.as_ref().map(|(source, _)| *source) {
            None => Vec::new(),
            Some(Source::Commands(among, mark)) => {
                let usable = among.iter().filter(|it| !it.is_hidden && it.obstacle(stance).is_none());
                let name = |it: &Command| it.names().find(|name| name.starts_with(&query)).unwrap_or(it.name());
                narrowed(
                    usable.map(|it| Suggestion::new(format!("{mark}{}", name(it)), it.help)).collect(),
                    &query,
                    false,
                )
            }
            Some(Source::History) => {
                narrowed(composer.history.iter().rev().map(|it| Suggestion::new(it, "")).collect(), &query, false)
            }
            Some(Source::Values(Values::Words(words))) => {
                narrowed(words.split(' ').map(|it| Suggestion::new(it, "")).collect(), &query, false)
            }
            Some(Source::Values(Values::Asks)) => narrowed(asks(shared), &query, true),
            Some(Source::Values(Values::Mentions)) => self.offered.clone(),
            Some(Source::Values(_)) => narrowed(self.offered.clone(), &query, true),
        };
        self.list.selected = self.list.selected.min(self.shown.len().saturating_sub(1));
    }

    pub fn values(&self) -> Option<Values> {
        if let Some((Source::Values(values), _)) = self.spot { Some(values) } else { None }
    }

    pub fn rows(&self) -> usize {
        if self.is_dismissed { 0 } else { self.shown.len() }
    }

    pub fn dismiss(&mut self) {
        (self.is_dismissed, self.is_searching) = (true, false);
    }

    pub fn act(&mut self, action: Action) {
        self.is_moved = self.list.act(action, self.shown.len());
    }

    /// Whether Enter takes the selection. It never runs a command that merely resembles the one that was typed.
    pub fn is_meant(&self, line: &str) -> bool {
        let (Some((source, query)), Some(selected)) = (&self.spot, self.shown.get(self.list.selected)) else {
            return false;
        };
        let is_start = !query.is_empty() && selected.value.trim_start_matches('/').starts_with(query.as_str());
        self.rows() > 0
            && match source {
                _ if self.is_moved => true,
                Source::History => true,
                Source::Values(Values::Mentions) => selected.value != *query,
                Source::Commands(among, _) => commands::find(among, query).is_none() && (is_start || line == "/"),
                Source::Values(Values::Words(_) | Values::Themes) => is_start,
                Source::Values(Values::Models) => false,
                Source::Values(_) => {
                    is_start && !self.shown.iter().skip(1).any(|it| it.value.starts_with(query.as_str()))
                }
            }
    }

    /// Puts the selection in the composer. Returns whether that makes a line that is ready to be sent.
    pub fn accept(&mut self, composer: &mut Composer) -> bool {
        let (Some((source, query)), Some(Suggestion { value, .. })) = (&self.spot, self.shown.get(self.list.selected))
        else {
            return false;
        };
        if std::mem::take(&mut self.is_searching) {
            composer.set(value);
            return false;
        }
        let (is_mention, word) = (*source == Source::Values(Values::Mentions), value.trim_start_matches('/'));
        composer.editor.erase(query.chars().count(), 0);
        composer.editor.paste(&if is_mention && word.contains(' ') {
            format!("\"{word}\" ")
        } else {
            format!("{word} ")
        });
        let line = composer.editor.text();
        let Some(Ok(call)) = commands::parse(&line).filter(|_| !is_mention) else { return false };
        let given = call.rest.split_whitespace().count();
        call.command.subcommands.is_empty() && (given >= call.command.values.len())
    }

    pub fn view(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        let label = |it: &Suggestion| text::headline(&it.value, area.width.into());
        let noted = self.shown.iter().filter(|it| !it.note.is_empty()).take(100);
        let width = noted.map(|it| label(it).width()).max().unwrap_or(0).min(usize::from(area.width) / 2);
        self.list.draw(frame, area, self.rows(), shared, |at| {
            let (item, role) = (&self.shown[at], if at == self.list.selected { Role::Key } else { Role::Text });
            let gap = " ".repeat(width.saturating_sub(label(item).width()) + 2);
            Line::from(vec![
                Span::styled(label(item), role),
                Span::styled(gap + &text::headline(&item.note, 200), Role::Muted),
            ])
        });
    }
}

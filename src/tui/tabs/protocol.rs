//! The live feed of Asks and Answers, newest at the bottom.

use std::collections::VecDeque;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use strum::VariantArray;

use super::{Outcome, TabView};
use crate::error::Result;
use crate::protocol::{EntryType, Slug, Verdict};
use crate::text;
use crate::tui::board::FeedLine;
use crate::tui::dialogs::{Dialog, Picker};
use crate::tui::keys::{Action, Facet};
use crate::tui::messages::{Load, Loaded};
use crate::tui::model::Shared;
use crate::tui::theme::Role;
use crate::tui::widgets::{List, Pane, failure, footnote, heading, notice, panel, plain_text};

#[derive(Default)]
pub struct Protocol {
    /// For each facet, the number of the only value to show.
    filters: [Option<u32>; 4],
    /// Of the feed's first `examined` lines, those that pass. Lines that it has dropped count too.
    shown: VecDeque<usize>,
    examined: usize,
    has_scrolled: bool,
    list: List,
    payload: Option<Payload>,
}

struct Payload {
    repo: Slug,
    seq: u64,
    lines: Option<Result<Vec<Line<'static>>>>,
    pane: Pane,
}

pub fn type_span(entry_type: EntryType, verdict: Option<Verdict>) -> Span<'static> {
    let role = match verdict {
        None => Role::Accent,
        Some(Verdict::Deny) => Role::Warning,
        Some(_) => Role::Success,
    };
    Span::styled(format!("{entry_type:<7}"), role)
}

fn row(line: &FeedLine, width: usize, shared: &Shared) -> Line<'static> {
    let feed = &shared.board.feed;
    let cell = |text: &str, columns: usize| text::pad(text, columns) + " ";
    let repo = (shared.board.repos.len() > 1 && width >= 130).then(|| feed.value(line, Facet::Repo).rsplit('/').next());
    Line::from(vec![
        Span::styled(shared.clock(line.at) + " ", Role::Muted),
        type_span(line.entry_type, line.verdict),
        Span::styled(repo.flatten().map(|repo| cell(repo, 14)).unwrap_or_default(), Role::Muted),
        Span::raw(cell(feed.value(line, Facet::Lane), (width / 5).min(24))),
        Span::styled(cell(feed.value(line, Facet::Kind), 16), Role::Muted),
        Span::styled(if width >= 100 { cell(feed.actor(line), 10) } else { String::new() }, Role::Muted),
        Span::raw(line.summary.to_string()),
    ])
}

impl Protocol {
    pub fn filter(&mut self, facet: Facet, value: Option<u32>) {
        *self = Self { filters: self.filters, ..Self::default() };
        self.filters[facet as usize] = value;
    }

    fn line<'a>(&self, at: usize, shared: &'a Shared) -> Option<&'a FeedLine> {
        shared.board.feed.lines.get(self.shown.get(at)?.checked_sub(shared.board.feed.dropped)?)
    }
}

impl TabView for Protocol {
    fn act(&mut self, action: Action, shared: &Shared) -> Outcome {
        let selected = self.line(self.list.selected, shared);
        match (action, &mut self.payload) {
            (Action::Move(motion), Some(payload)) => payload.pane.scroll(motion),
            (Action::Open | Action::Back, Some(_)) => self.payload = None,
            (_, Some(_)) => {}
            (Action::Select(row), _) if row == self.list.selected => return self.act(Action::Open, shared),
            (Action::Open, _) => {
                let open =
                    |(repo, line): (_, &FeedLine)| Payload { repo, seq: line.seq, lines: None, pane: Pane::from_top() };
                self.payload = self.repo(shared).zip(selected).map(open);
            }
            (Action::Back, _) => *self = Self::default(),
            (Action::Filter(facet), _) => {
                let current = selected.map(|line| line.facets[facet as usize]);
                return Outcome::Open(Dialog::picker(Picker::of_facet(
                    facet,
                    shared.board.feed.values(facet),
                    current,
                )));
            }
            _ => {
                if self.list.act(action, self.shown.len()) {
                    self.has_scrolled = self.list.selected + 1 < self.shown.len();
                }
            }
        }
        Outcome::Nothing
    }

    fn wants(&mut self, shared: &Shared) -> Vec<Load> {
        let feed = &shared.board.feed;
        let lost = self.shown.drain(..self.shown.partition_point(|at| *at < feed.dropped)).count();
        let passes = |(_, line): &(usize, &FeedLine)| {
            self.filters.iter().zip(line.facets).all(|(wanted, value)| wanted.is_none_or(|wanted| wanted == value))
        };
        let new = (feed.dropped..).zip(&feed.lines).skip(self.examined.saturating_sub(feed.dropped));
        self.shown.extend(new.filter(passes).map(|(at, _)| at));
        self.examined = feed.dropped + feed.lines.len();
        self.list.selected = if self.has_scrolled {
            self.list.selected.saturating_sub(lost)
        } else {
            self.shown.len().saturating_sub(1)
        };
        self.payload.iter().map(|payload| Load::Entry { repo: payload.repo.clone(), seq: payload.seq }).collect()
    }

    fn receive(&mut self, loaded: Loaded, _: &Shared) {
        if let (Loaded::Entry(seq, lines), Some(payload)) = (loaded, &mut self.payload)
            && payload.seq == seq
        {
            payload.lines = Some(lines);
        }
    }

    fn repo(&self, shared: &Shared) -> Option<Slug> {
        self.line(self.list.selected, shared).map(|line| shared.board.feed.value(line, Facet::Repo).into())
    }

    fn hints(&self, _: &Shared) -> Vec<Action> {
        if self.payload.is_some() {
            return vec![Action::Back, Action::Copy];
        }
        [Action::Open]
            .into_iter()
            .chain(Facet::VARIANTS.iter().copied().map(Action::Filter))
            .chain([Action::Copy])
            .collect()
    }

    fn text(&self, shared: &Shared) -> String {
        match self.payload.as_ref().and_then(|payload| payload.lines.as_ref()?.as_ref().ok()) {
            Some(lines) => plain_text(lines.iter().cloned()),
            None => plain_text((0..self.shown.len()).filter_map(|at| Some(row(self.line(at, shared)?, 140, shared)))),
        }
    }

    fn view(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        if let Some(payload) = &self.payload {
            let inside = panel(frame, area, heading(&format!("Entry {}", payload.seq)), true);
            return match &payload.lines {
                None => notice(frame, inside, shared.loading("Reading…")),
                Some(Err(error)) => failure(frame, inside, error),
                Some(Ok(lines)) => drop(payload.pane.draw(frame, inside, lines, 4)),
            };
        }
        let mut title = heading("Protocol");
        title.push_span(Span::styled(format!(" {}", self.shown.len()), Role::Muted));
        for (facet, value) in Facet::VARIANTS.iter().zip(self.filters) {
            let value = value.and_then(|value| shared.board.feed.values(*facet).get(value as usize));
            title.extend(value.map(|value| Span::styled(format!(" · {facet} {value}"), Role::Accent)));
        }
        let inside = panel(frame, area, title, true);
        if self.shown.is_empty() {
            let empty = match self.filters == [None; 4] {
                true => "Nothing has been asked yet\nPress {new_ask} to post a task.",
                false => "Nothing matches\nPress {back} to clear the filters.",
            };
            return notice(frame, inside, &shared.when_empty(empty));
        }
        let line = |at| self.line(at, shared).map(|line| row(line, inside.width.into(), shared)).unwrap_or_default();
        self.list.draw(frame, inside, self.shown.len(), shared, line);
        if self.has_scrolled {
            let newer = self.shown.len().saturating_sub(self.list.selected + 1);
            footnote(
                frame,
                inside,
                &shared.keymap.spell(&format!("{newer} newer · {{bottom}} follows")),
                Role::Attention,
            );
        }
    }
}

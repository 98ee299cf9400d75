//! The live feed of Asks and Answers, newest at the bottom.

use std::collections::{BTreeMap, BTreeSet};

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use crate::protocol::{Entry, Verdict};
use crate::text;
use crate::tui::keys::{Action, Facet};
use crate::tui::model::Shared;
use crate::tui::widgets::{Pane, Window, clipped, lines, list_row, notice, panel, plain_text};

#[derive(Default)]
pub struct Protocol {
    filters: BTreeMap<Facet, String>,
    /// The positions of the entries that pass the filters, among the first `examined`.
    shown: Vec<usize>,
    examined: usize,
    /// None while it follows the newest.
    selected: Option<usize>,
    window: Window,
    payload: Option<(Vec<Line<'static>>, Pane)>,
}

fn value_of(facet: Facet, entry: &Entry, shared: &Shared) -> String {
    match facet {
        Facet::Repo => entry.repo.to_string(),
        Facet::Lane => {
            shared.board.lane(&entry.repo, &entry.lane).map_or_else(|| entry.lane.to_string(), |lane| lane.name.clone())
        }
        Facet::Kind => entry.kind.to_string(),
        Facet::Scope => entry.kind.class().scope().to_string(),
    }
}

/// With `lane_width`, the line names the entry's Lane too.
pub fn entry_line(entry: &Entry, lane_width: Option<usize>, shared: &Shared) -> Line<'static> {
    let theme = &shared.theme;
    let look = match entry.verdict {
        None => theme.accent,
        Some(Verdict::Deny) => theme.warning,
        Some(_) => theme.success,
    };
    let lane = lane_width.map(|width| text::pad(&value_of(Facet::Lane, entry, shared), width) + " ");
    Line::from(vec![
        Span::styled(shared.clock(entry.at) + " ", theme.muted),
        Span::styled(format!("{:<7}", entry.entry_type), look),
        Span::raw(lane.unwrap_or_default()),
        Span::styled(format!("{} ", text::pad(&entry.kind.to_string(), 16)), theme.muted),
        Span::raw(text::headline(&entry.summary(), 200)),
    ])
}

impl Protocol {
    /// Takes in the entries that have come since the last call.
    pub fn catch_up(&mut self, shared: &Shared) {
        let entries = &shared.board.entries;
        let passes =
            |at: &usize| self.filters.iter().all(|(facet, value)| value_of(*facet, &entries[*at], shared) == *value);
        let new: Vec<_> = (self.examined..entries.len()).filter(passes).collect();
        self.shown.extend(new);
        self.examined = entries.len();
    }

    fn position(&self) -> usize {
        self.selected.unwrap_or(self.shown.len().saturating_sub(1))
    }

    pub fn act(&mut self, action: Action, shared: &Shared) {
        match (action, &mut self.payload) {
            (Action::Move(motion), Some((_, pane))) => pane.scroll(motion),
            (Action::Move(motion), None) => {
                self.selected = Some(self.window.moved(self.position(), motion, self.shown.len()))
                    .filter(|at| at + 1 < self.shown.len());
            }
            (Action::Open, None) => {
                let entry = self.shown.get(self.position()).map(|&at| &shared.board.entries[at]);
                let json = entry.and_then(|entry| serde_json::to_string_pretty(entry).ok());
                self.payload = json.map(|json| (lines(&json, ratatui::style::Style::new()), Pane::from_top()));
            }
            (Action::Open | Action::Back, Some(_)) => self.payload = None,
            (Action::Back, None) => self.refilter(BTreeMap::new(), shared),
            (Action::Filter(facet), None) => {
                let values: BTreeSet<_> =
                    shared.board.entries.iter().map(|entry| value_of(facet, entry, shared)).collect();
                let mut filters = self.filters.clone();
                let current = filters.remove(&facet);
                filters
                    .extend(values.into_iter().find(|value| Some(value) > current.as_ref()).map(|next| (facet, next)));
                self.refilter(filters, shared);
            }
            _ => {}
        }
    }

    fn refilter(&mut self, filters: BTreeMap<Facet, String>, shared: &Shared) {
        *self = Self { filters, ..Self::default() };
        self.catch_up(shared);
    }

    pub fn text(&self, shared: &Shared) -> String {
        match &self.payload {
            Some((lines, _)) => plain_text(lines),
            None => plain_text(
                &self
                    .shown
                    .iter()
                    .map(|&at| entry_line(&shared.board.entries[at], Some(28), shared))
                    .collect::<Vec<_>>(),
            ),
        }
    }

    pub fn view(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        let theme = &shared.theme;
        if let Some((lines, pane)) = &self.payload {
            let inside = panel(frame, area, "Payload · esc goes back", theme);
            pane.draw(frame, inside, lines, 4);
            return;
        }
        let filters: String = self.filters.iter().map(|(facet, value)| format!(" · {facet} {value}")).collect();
        let inside = panel(frame, area, &format!("Protocol{filters}"), theme);
        if self.shown.is_empty() {
            let empty = if filters.is_empty() {
                "Nothing has been asked yet. Press n to post a task."
            } else {
                "Nothing matches. Press esc to clear the filters."
            };
            return notice(frame, inside, shared.when_empty(empty), theme);
        }
        let (selected, lane_width) = (self.position(), usize::from(inside.width / 6).min(28));
        let row = |at: usize| {
            let line = entry_line(&shared.board.entries[self.shown[at]], Some(lane_width), shared);
            clipped(list_row(line, at == selected, theme), inside.width)
        };
        frame.render_widget(
            Paragraph::new(self.window.rows(selected, self.shown.len(), inside.height).map(row).collect::<Vec<_>>()),
            inside,
        );
    }
}

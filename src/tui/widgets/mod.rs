//! Pieces that the tabs share. Each lays out only the rows in sight.

mod editor;
mod list;
pub mod markdown;
mod pane;
mod text;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Padding};

pub use self::text::{clipped, lines, plain_text, spread, wrap};
pub use editor::Editor;
pub use list::List;
pub use pane::Pane;

use super::keys::Motion;
use super::theme::Role;
use crate::error::Error;

/// From this width, a list and its detail are side by side.
pub const WIDE: u16 = 110;

pub fn heading(title: &str) -> Line<'static> {
    Span::styled(crate::text::headline(title, 200), Role::Heading).into()
}

/// Draws a titled frame, and returns the room inside it.
pub fn panel(frame: &mut Frame<'_>, area: Rect, title: Line<'static>, has_focus: bool) -> Rect {
    let mut title = clipped(title, area.width.saturating_sub(4).into());
    title.spans.insert(0, " ".into());
    title.push_span(" ");
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(if has_focus { Role::Focus } else { Role::Border })
        .padding(Padding::horizontal(1))
        .title(title);
    let inside = block.inner(area);
    frame.render_widget(block, area);
    inside
}

/// Writes on the bottom edge of the panel around `inside`, at the right.
pub fn footnote(frame: &mut Frame<'_>, inside: Rect, note: &str, role: Role) {
    let edge = Rect { y: inside.bottom(), height: 1, ..inside }.intersection(frame.area());
    if !note.is_empty() && !inside.is_empty() {
        let note = format!(" {} ", crate::text::headline(note, usize::from(inside.width).saturating_sub(2)));
        frame.render_widget(Line::from(Span::styled(note, role)).right_aligned(), edge);
    }
}

/// Shows on the right edge of the panel around `inside` which of `total` rows are in sight.
pub fn scrollbar(frame: &mut Frame<'_>, inside: Rect, first: usize, shown: usize, total: usize) {
    let height = usize::from(inside.height);
    if shown >= total || inside.is_empty() {
        return;
    }
    let length = (height * shown / total).clamp(1, height);
    let start = (height - length) * first.min(total - shown) / (total - shown);
    for y in start..start + length {
        if let Some(cell) = frame.buffer_mut().cell_mut((inside.right().saturating_add(1), inside.y + y as u16)) {
            cell.set_symbol("┃");
        }
    }
}

/// Draws `rows` from the top of `area`. A row's own style fills its width.
pub fn draw_rows<'a>(frame: &mut Frame<'_>, area: Rect, rows: impl IntoIterator<Item = Line<'a>>) {
    for (place, row) in area.intersection(frame.area()).rows().zip(rows) {
        frame.buffer_mut().set_style(place, row.style);
        frame.render_widget(row, place);
    }
}

/// What a view says in place of content. The first of several lines is its heading.
pub fn notice(frame: &mut Frame<'_>, area: Rect, message: &str) {
    let (title, rest) = message.split_once('\n').unwrap_or(("", message));
    centred(frame, area, [lines(title, Role::Heading), lines(rest, Role::Muted)].concat());
}

pub fn failure(frame: &mut Frame<'_>, area: Rect, error: &Error) {
    let hint = lines(error.hint.as_deref().unwrap_or_default(), Role::Muted);
    centred(frame, area, [lines(&format!("✗ {error}"), Role::Error), hint].concat());
}

fn centred(frame: &mut Frame<'_>, area: Rect, text: Vec<Line<'static>>) {
    let rows: Vec<_> = text.iter().flat_map(|line| wrap(line, usize::from(area.width).min(72), 0)).collect();
    let area = area.centered_vertically(Constraint::Length(rows.len().min(1000) as u16));
    draw_rows(frame, area, rows.into_iter().map(Line::centered));
}

/// Room for a list of `rows`, and for its detail: beside it if there is the width, else below.
pub fn list_and_detail(area: Rect, list_width: u16, rows: usize) -> [Rect; 2] {
    if area.width >= WIDE {
        return Layout::horizontal([Constraint::Length(list_width), Constraint::Fill(1)]).areas(area);
    }
    let height = (rows.min(1000) as u16 + 2).min(area.height.div_ceil(2)).max(5);
    Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area)
}

pub fn moved(position: usize, motion: Motion, page: usize, last: usize) -> usize {
    let position = position.min(last);
    match motion {
        Motion::Up => position.saturating_sub(1),
        Motion::Down => position + 1,
        Motion::PageUp => position.saturating_sub(page.max(1)),
        Motion::PageDown => position + page.max(1),
        Motion::Top => 0,
        Motion::Bottom => last,
    }
    .min(last)
}

/// How many of some rows, given by their heights, fit in `room`. The first always does.
pub fn fitting(heights: impl Iterator<Item = usize>, room: u16) -> usize {
    let mut used = 0;
    let fit = heights.take_while(|height| {
        used += height;
        used <= usize::from(room)
    });
    fit.count().max(1)
}

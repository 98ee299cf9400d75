//! Pieces that the tabs share. Each lays out only the rows in sight.

use std::cell::Cell;
use std::ops::Range;

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Padding, Paragraph, Wrap};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::keys::Motion;
use super::theme::Theme;
use crate::text;

/// A line longer than this is split, so that none is taller than a pane.
const MAX_LINE_CHARS: usize = 400;

/// Draws a titled frame, and returns the room inside it.
pub fn panel(frame: &mut Frame<'_>, area: Rect, title: &str, theme: &Theme) -> Rect {
    let title = Span::styled(format!(" {} ", text::headline(title, 200)), Style::reset().patch(theme.heading));
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(theme.border)
        .padding(Padding::horizontal(1))
        .title(title);
    let inside = block.inner(area);
    frame.render_widget(block, area);
    inside
}

/// What an empty view says.
pub fn notice(frame: &mut Frame<'_>, area: Rect, message: &str, theme: &Theme) {
    let paragraph = Paragraph::new(text::printable(message)).style(theme.muted).centered().wrap(Wrap { trim: true });
    frame.render_widget(paragraph, area.centered_vertically(Constraint::Length(4)));
}

/// Anyone's `text` as harmless lines of one style.
pub fn lines(text: &str, style: impl Into<Style>) -> Vec<Line<'static>> {
    let style = style.into();
    let pieces = |line: &str| {
        let chars: Vec<_> = line.chars().collect();
        let pieces: Vec<_> = chars
            .chunks(MAX_LINE_CHARS)
            .map(|piece| Line::from(Span::styled(String::from_iter(piece), style)))
            .collect();
        if pieces.is_empty() { vec![Line::default()] } else { pieces }
    };
    text::printable(text).lines().flat_map(pieces).collect()
}

/// `line` as rows of at most `width` columns, broken at a space where there is one, and indented by `hang`.
fn wrap(line: &Line<'_>, width: usize, hang: usize) -> Vec<Line<'static>> {
    let hang = if hang * 2 > width { 0 } else { hang };
    let mut rows = vec![Line::default()];
    let mut used = 0;
    for span in &line.spans {
        let mut rest = &*span.content;
        while !rest.is_empty() {
            let mut columns = used;
            let overflow = rest.char_indices().find(|(_, c)| {
                columns += c.width().unwrap_or(0);
                columns > width
            });
            let end = overflow.map_or(rest.len(), |(at, c)| {
                let at_space = rest[..at].rfind(' ').filter(|_| c != ' ').map(|space| space + 1);
                // A row always takes something, however narrow the pane.
                at_space.unwrap_or(if at == 0 && used <= hang { c.len_utf8() } else { at })
            });
            let (taken, left) = rest.split_at(end);
            rows.last_mut().into_iter().for_each(|row| row.push_span(Span::styled(taken.to_owned(), span.style)));
            (used, rest) = (used + taken.width(), left.strip_prefix(' ').unwrap_or(left));
            if !left.is_empty() {
                rows.push(Line::from(" ".repeat(hang)));
                used = hang;
            }
        }
    }
    rows
}

fn moved(position: usize, motion: Motion, page: usize, last: usize) -> usize {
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

/// A scrolling view of wrapped lines.
#[derive(Debug, Default)]
pub struct Pane {
    /// None while it follows the end.
    top: Option<usize>,
    /// From the last draw: how many lines it showed, and the furthest top line.
    seen: Cell<(usize, usize)>,
}

impl Pane {
    pub fn from_top() -> Self {
        Self { top: Some(0), ..Self::default() }
    }

    pub fn scroll(&mut self, motion: Motion) {
        let (page, last) = self.seen.get();
        let top = moved(self.top.unwrap_or(last), motion, page.saturating_sub(1), last);
        self.top = (top < last || motion == Motion::Top).then_some(top);
    }

    /// Makes up for `count` lines removed from the start.
    pub fn lose_lines(&mut self, count: usize) {
        self.top = self.top.map(|top| top.saturating_sub(count));
    }

    /// Returns how many lines are below the last one shown.
    pub fn draw(&self, frame: &mut Frame<'_>, area: Rect, lines: &[Line<'_>], hang: usize) -> usize {
        let (width, height) = (usize::from(area.width), usize::from(area.height));
        let fitting = |lines: &mut dyn Iterator<Item = &Line<'_>>| {
            let mut rows = 0;
            let fits = lines.take_while(|line| {
                rows += wrap(line, width, hang).len();
                rows <= height
            });
            fits.count().max(1)
        };
        let last = lines.len().saturating_sub(fitting(&mut lines.iter().rev()));
        let top = self.top.map_or(last, |top| top.min(last));
        let page = fitting(&mut lines[top..].iter());
        self.seen.set((page, last));
        let rows: Vec<_> = lines[top..].iter().flat_map(|line| wrap(line, width, hang)).take(height).collect();
        frame.render_widget(Paragraph::new(rows), area);
        lines.len().saturating_sub(top + page)
    }
}

/// The window of a list that keeps its selected row in sight.
#[derive(Debug, Default)]
pub struct Window {
    /// From the last draw: the first row, and how many fitted.
    seen: Cell<(usize, usize)>,
}

impl Window {
    pub fn moved(&self, selected: usize, motion: Motion, length: usize) -> usize {
        moved(selected, motion, self.seen.get().1, length.saturating_sub(1))
    }

    pub fn rows(&self, selected: usize, length: usize, height: u16) -> Range<usize> {
        let height = usize::from(height);
        let first = self
            .seen
            .get()
            .0
            .min(selected)
            .max((selected + 1).saturating_sub(height))
            .min(length.saturating_sub(height));
        self.seen.set((first, height));
        first..length.min(first + height)
    }
}

/// `line` behind the bar that marks a list's selection, which does not rest on colour.
pub fn list_row(mut line: Line<'static>, is_selected: bool, theme: &Theme) -> Line<'static> {
    line.spans.insert(0, Span::styled(if is_selected { "▌" } else { " " }, theme.accent));
    if is_selected { line.style(theme.selected) } else { line }
}

/// `line` with its last span cut to what is left of `width`.
pub fn clipped(mut line: Line<'static>, width: u16) -> Line<'static> {
    let excess = line.width().saturating_sub(width.into());
    if let Some(last) = line.spans.last_mut() {
        last.content = text::fit(&last.content, last.width().saturating_sub(excess)).into_owned().into();
    }
    line
}

pub fn plain_text<'a>(lines: impl IntoIterator<Item = &'a Line<'a>>) -> String {
    lines.into_iter().map(|line| format!("{}\n", line.to_string().trim_end())).collect()
}

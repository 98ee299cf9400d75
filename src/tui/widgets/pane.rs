use std::cell::Cell;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::{draw_rows, fitting, moved, scrollbar, wrap};
use crate::tui::keys::Motion;

/// A scrolling view of wrapped lines. By default it follows their end.
#[derive(Debug, Default)]
pub struct Pane {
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

    /// Drops the oldest of `lines` beyond `limit`, and keeps the view where it is.
    pub fn trim<T>(&mut self, lines: &mut Vec<T>, limit: usize) {
        if lines.len() > limit {
            let lost = lines.drain(..lines.len() - limit * 19 / 20).count();
            self.top = self.top.map(|top| top.saturating_sub(lost));
        }
    }

    /// `inside` is a panel's. Returns how many of its rows are used.
    pub fn draw(&self, frame: &mut Frame<'_>, inside: Rect, lines: &[Line<'_>], hang: usize) -> u16 {
        let rows_of = |line| wrap(line, inside.width.into(), hang);
        let last =
            lines.len().saturating_sub(fitting(lines.iter().rev().map(|line| rows_of(line).len()), inside.height));
        let top = self.top.map_or(last, |top| top.min(last));
        let page = fitting(lines[top..].iter().map(|line| rows_of(line).len()), inside.height);
        self.seen.set((page, last));
        let rows: Vec<_> = lines[top..].iter().flat_map(rows_of).take(inside.height.into()).collect();
        let used = rows.len() as u16;
        draw_rows(frame, inside, rows);
        scrollbar(frame, inside, top, lines.len() - last, lines.len());
        used
    }
}

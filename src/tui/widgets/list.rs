use std::cell::Cell;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::{clipped, draw_rows, moved, scrollbar};
use crate::tui::keys::Action;
use crate::tui::model::{Shared, Target};
use crate::tui::theme::Role;

/// A selection among rows of one line each, and the window that keeps it in sight.
#[derive(Debug, Default)]
pub struct List {
    pub selected: usize,
    /// From the last draw: the first row, and how many fitted.
    seen: Cell<(usize, usize)>,
}

impl List {
    /// Returns whether `action` was one that moves the selection.
    pub fn act(&mut self, action: Action, length: usize) -> bool {
        let last = length.saturating_sub(1);
        self.selected = match action {
            Action::Move(motion) => moved(self.selected, motion, self.seen.get().1, last),
            Action::Select(row) => row.min(last),
            _ => return false,
        };
        true
    }

    /// `inside` is a panel's. `row` gets a position, and has its width. A click on a row gives `clicked` its position.
    pub fn draw_with(
        &self,
        frame: &mut Frame<'_>,
        inside: Rect,
        (length, clicked): (usize, fn(usize) -> Action),
        shared: &Shared,
        row: impl Fn(usize) -> Line<'static>,
    ) {
        let height = usize::from(inside.height);
        let first = self.seen.get().0.min(self.selected).max((self.selected + 1).saturating_sub(height));
        let first = first.min(length.saturating_sub(height));
        self.seen.set((first, height));
        for (place, at) in inside.rows().zip(first..length).filter(|_| inside.width > 0) {
            // The bar is in the panel's padding, and does not rest on colour.
            let place = Rect { x: place.x.saturating_sub(1), width: place.width.saturating_add(2), ..place };
            let (mut line, is_selected) = (clipped(row(at), inside.width.into()), at == self.selected);
            line.spans.insert(0, Span::styled(if is_selected { "▌" } else { " " }, Role::Accent));
            draw_rows(frame, place, [if is_selected { line.style(Role::Selected) } else { line }]);
            shared.on(place, Target::Click(clicked(at)));
        }
        scrollbar(frame, inside, first, height, length);
    }

    pub fn draw(
        &self,
        frame: &mut Frame<'_>,
        inside: Rect,
        length: usize,
        shared: &Shared,
        row: impl Fn(usize) -> Line<'static>,
    ) {
        self.draw_with(frame, inside, (length, Action::Select), shared, row);
    }
}

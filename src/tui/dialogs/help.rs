//! Every key of the tab in sight.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::text;
use crate::tui::keys::Binding;
use crate::tui::model::{Shared, Tab};
use crate::tui::theme::Role;
use crate::tui::widgets::Pane;

const KEY_COLUMNS: usize = 9;
const HELP_COLUMNS: usize = 29;
const WIDTH: u16 = 80;

pub fn view(frame: &mut Frame<'_>, area: Rect, pane: &Pane, tab: Tab, shared: &Shared) {
    let row = |binding: &Binding| {
        let keys = Span::styled(text::pad(&binding.shown_keys(), KEY_COLUMNS), Role::Key);
        Line::from(vec![keys, text::pad(binding.help, HELP_COLUMNS).into()])
    };
    let own: Vec<_> = shared.keymap.0.iter().filter(|binding| binding.tabs.contains(&tab)).map(row).collect();
    let everywhere: Vec<_> = shared.keymap.0.iter().filter(|binding| binding.tabs.is_empty()).map(row).collect();
    let rows: Vec<_> = if area.width < WIDTH || own.is_empty() {
        [own, everywhere].concat()
    } else {
        let blank = Line::from(" ".repeat(KEY_COLUMNS + HELP_COLUMNS));
        let cells = |rows: &[Line<'static>], at: usize| rows.get(at).unwrap_or(&blank).spans.clone();
        (0..own.len().max(everywhere.len()))
            .map(|at| [cells(&own, at), cells(&everywhere, at)].concat().into())
            .collect()
    };
    let inside = super::open(frame, area, &format!("Keys in {tab}, and everywhere"), (WIDTH, rows.len()), &[]);
    pane.draw(frame, inside, &rows, KEY_COLUMNS);
}

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui_textarea::{CursorMove, DataCursor, TextArea, WrapMode};

use super::wrap;
use crate::protocol::limits;
use crate::text;
use crate::tui::theme::Role;

/// Text being typed, with Emacs keys. The terminal's own cursor is its caret, so an input method composes there.
#[derive(Debug)]
pub struct Editor {
    area: Box<TextArea<'static>>,
    is_multiline: bool,
}

impl Editor {
    pub fn line(text: &str) -> Self {
        Self::new(text, false)
    }

    pub fn lines(text: &str) -> Self {
        Self::new(text, true)
    }

    fn new(text: &str, is_multiline: bool) -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(if is_multiline { WrapMode::WordOrGlyph } else { WrapMode::None });
        area.set_cursor_line_style(Style::new());
        area.set_cursor_style(Style::new());
        area.set_selection_style(Style::new().reversed());
        let mut editor = Self { area: Box::new(area), is_multiline };
        editor.paste(text);
        editor
    }

    #[must_use]
    pub fn with_placeholder(mut self, placeholder: &str) -> Self {
        self.area.set_placeholder_text(placeholder);
        self.area.set_placeholder_style(Role::Muted.into());
        self
    }

    /// For one line that has to be seen whole.
    #[must_use]
    pub fn wrapped(mut self) -> Self {
        self.area.set_wrap_mode(WrapMode::WordOrGlyph);
        self
    }

    pub fn text(&self) -> String {
        self.area.lines().join("\n").trim().to_owned()
    }

    /// False if `pasted` is more than the forge would take.
    pub fn paste(&mut self, pasted: &str) -> bool {
        let fits = pasted.len() + self.text().len() <= limits::TEXT_BYTES;
        if fits {
            let pasted = pasted.replace("\r\n", "\n").replace('\r', "\n");
            let harmless = pasted.split('\t').map(text::printable).collect::<Vec<_>>().join("\t");
            self.area.insert_str(harmless.replace('\n', if self.is_multiline { "\n" } else { " " }));
        }
        fits
    }

    pub fn press(&mut self, key: KeyEvent) {
        match (key.code, key.modifiers) {
            (KeyCode::Enter, _) | (KeyCode::Char('j' | 'm'), KeyModifiers::CONTROL) => {
                if self.is_multiline {
                    self.area.insert_newline();
                }
            }
            (KeyCode::Char('u'), KeyModifiers::CONTROL) => drop(self.area.delete_line_by_head()),
            (KeyCode::Char('z'), KeyModifiers::ALT) => drop(self.area.undo()),
            (KeyCode::Char('y'), KeyModifiers::ALT) => drop(self.area.paste()),
            (KeyCode::Char(typed), _) if text::is_active(typed) => {}
            _ => drop(self.area.input(key)),
        }
    }

    /// Its line up to the caret, and whether that is the first line.
    pub fn before_caret(&self) -> (String, bool) {
        let DataCursor(row, column) = self.area.cursor();
        (self.area.lines().get(row).map(|line| line.chars().take(column).collect()).unwrap_or_default(), row == 0)
    }

    pub fn after_caret(&self) -> String {
        let DataCursor(row, column) = self.area.cursor();
        self.area.lines().get(row).map(|line| line.chars().skip(column).collect()).unwrap_or_default()
    }

    /// Moves the caret back so many characters, then forward, on its line.
    pub fn shift(&mut self, back: usize, forward: usize) {
        let moves = [CursorMove::Back].repeat(back).into_iter().chain([CursorMove::Forward].repeat(forward));
        moves.for_each(|step| self.area.move_cursor(step));
    }

    /// Deletes so many characters before the caret, and after it.
    pub fn erase(&mut self, before: usize, after: usize) {
        self.shift(before, 0);
        self.area.delete_str(before + after);
    }

    /// Moves the caret a row. False if there is none.
    pub fn step(&mut self, is_up: bool) -> bool {
        let before = self.area.cursor();
        self.area.move_cursor(if is_up { CursorMove::Up } else { CursorMove::Down });
        self.area.cursor() != before
    }

    pub fn clear(&mut self) {
        self.area.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    /// The rows that it takes at `width`, up to `most`.
    pub fn height(&self, width: u16, most: u16) -> u16 {
        // The caret needs a column too.
        let rows = |line: &String| wrap(&format!("{}x", text::abridge(line, 4000)).into(), width.into(), 0).len();
        self.area.lines().iter().take(most.into()).map(rows).sum::<usize>().min(most.into()) as u16
    }

    pub fn draw(&self, frame: &mut Frame<'_>, area: Rect, has_focus: bool) {
        if area.is_empty() {
            return;
        }
        frame.render_widget(&*self.area, area);
        let (caret, (top, left)) = (self.area.screen_cursor(), self.area.scroll_offset());
        let offset =
            |at: usize, scrolled: u16, room: u16| at.saturating_sub(scrolled.into()).min(usize::from(room) - 1) as u16;
        if has_focus {
            let (x, y) = (offset(caret.col, left, area.width), offset(caret.row, top, area.height));
            frame.set_cursor_position((area.x + x, area.y + y));
        }
    }
}

//! The draft: its editor, its folded pastes, and what was sent before.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};

use crate::protocol::limits;
use crate::text;
use crate::tui::widgets::Editor;

/// A paste with more lines or bytes than these is folded.
const CHIP_LINES: usize = 15;
const CHIP_BYTES: usize = 1000;
/// Text that the user has written comes back unfolded, up to this.
const UNFOLDED_BYTES: usize = 20_000;

pub struct Composer {
    pub editor: Editor,
    /// Each label in the editor, and the text that it stands for.
    chips: Vec<(String, Arc<str>)>,
    pub history: Vec<String>,
    /// The entry of the history that is shown, and the draft that it took the place of.
    recalled: Option<(usize, String)>,
}

impl Default for Composer {
    fn default() -> Self {
        Self { editor: Editor::lines(""), chips: Vec::new(), history: Vec::new(), recalled: None }
    }
}

impl Composer {
    /// The text in pieces, so that no paste is copied.
    pub fn parts(&self) -> Vec<Arc<str>> {
        let (shown, mut parts) = (self.editor.text(), Vec::new());
        let mut rest = shown.as_str();
        while let Some((at, (label, text))) =
            self.chips.iter().filter_map(|chip| Some((rest.find(&chip.0)?, chip))).min_by_key(|it| it.0)
        {
            parts.extend([rest[..at].into(), text.clone()]);
            rest = &rest[at + label.len()..];
        }
        parts.push(rest.into());
        parts
    }

    pub fn text(&self) -> String {
        self.parts().concat()
    }

    pub fn paste(&mut self, pasted: &str) -> Result<(), String> {
        if pasted.len() + self.parts().iter().map(|part| part.len()).sum::<usize>() > limits::DRAFT_BYTES {
            return Err(format!(
                "A message is at most {} MB. Save that as a file, and name it.",
                limits::DRAFT_BYTES >> 20
            ));
        }
        let pasted = pasted.replace("\r\n", "\n").replace('\r', "\n");
        self.insert(&pasted, pasted.len() > CHIP_BYTES || pasted.lines().count() > CHIP_LINES);
        Ok(())
    }

    fn insert(&mut self, text: &str, is_long: bool) {
        if is_long || !self.editor.paste(text) {
            let (lines, number) = (text.lines().count(), self.chips.len() + 1);
            let size =
                if lines > 1 { text::count(lines, "line") } else { text::count(text.chars().count(), "character") };
            let label = format!("[paste {number}: {size}]");
            self.editor.paste(&label);
            self.chips.push((label, text.into()));
        }
    }

    pub fn set(&mut self, text: &str) {
        self.editor.clear();
        self.insert(text, text.len() > UNFOLDED_BYTES);
    }

    /// Puts `text` before whatever has been typed since.
    pub fn take_back(&mut self, text: &str) {
        let typed = self.text();
        if !typed.contains(text.trim()) {
            self.set(&if typed.is_empty() { text.to_owned() } else { format!("{text}\n{typed}") });
        }
    }

    /// Empties it, and keeps the text in the history.
    pub fn take(&mut self) -> String {
        let text = self.text();
        self.history.retain(|known| *known != text);
        self.history.extend((!text.is_empty()).then(|| text.clone()));
        let history = std::mem::take(&mut self.history);
        *self = Self { history, ..Self::default() };
        text
    }

    pub fn press(&mut self, key: KeyEvent) {
        let (text, column) = (self.editor.text(), self.editor.before_caret().0.len());
        match key.code {
            KeyCode::Up | KeyCode::Down if !self.editor.step(key.code == KeyCode::Up) => {
                return self.recall(key.code == KeyCode::Up);
            }
            KeyCode::Up | KeyCode::Down => {}
            _ => self.editor.press(key),
        }
        // A label is one character to the caret, and goes whole or not at all.
        for (label, _) in self.chips.iter().filter(|(label, _)| text.contains(label)) {
            let ((before, _), after) = (self.editor.before_caret(), self.editor.after_caret());
            let head = (1..label.len()).rfind(|length| before.ends_with(&label[..*length])).unwrap_or(0);
            let tail = (1..label.len()).rfind(|length| after.starts_with(&label[label.len() - length..])).unwrap_or(0);
            match (self.editor.text().contains(label), before.len() < column) {
                (false, _) => self.editor.erase(head, tail),
                (true, true) if head + tail == label.len() => self.editor.shift(head, 0),
                (true, false) if head + tail == label.len() => self.editor.shift(0, tail),
                _ => {}
            }
        }
    }

    fn recall(&mut self, is_older: bool) {
        let (at, draft) = self.recalled.take().unwrap_or_else(|| (self.history.len(), self.text()));
        let next = if is_older { at.saturating_sub(1) } else { self.history.len().min(at + 1) };
        let text = self.history.get(next).unwrap_or(&draft).clone();
        (next != at).then(|| self.set(&text));
        self.recalled = (next < self.history.len()).then_some((next, draft));
    }

    pub fn shows_history(&self) -> bool {
        self.recalled.as_ref().is_some_and(|(at, _)| self.history.get(*at) == Some(&self.editor.text()))
    }
}

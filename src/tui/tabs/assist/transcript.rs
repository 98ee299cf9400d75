//! The conversation on screen. An entry is laid out when it first comes into sight.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::entry::Entry;
use crate::assist::Facts;
use crate::config::Density;
use crate::protocol::{Event, FileDiff};
use crate::text;
use crate::tui::keys::{Action, Motion};
use crate::tui::model::{Shared, Target};
use crate::tui::widgets::draw_rows;
use crate::tui::widgets::markdown::Piece;

type Rows = Rc<[Line<'static>]>;

struct Item {
    entry: Entry,
    /// The user has opened it, or closed it.
    is_toggled: bool,
    /// With the width and the look that they are for.
    rows: RefCell<Option<((u16, u64), Rows)>>,
}

/// An entry, and a row of it.
type Spot = (usize, usize);

#[derive(Default)]
pub struct Transcript {
    items: Vec<Item>,
    pub facts: Facts,
    /// Counts the changes to how every entry looks.
    look: u64,
    is_expanded: bool,
    /// Where the reply that is streaming starts.
    streaming: Option<usize>,
    /// None to follow the end.
    top: Option<Spot>,
    /// From the last draw.
    size: Cell<(u16, u16)>,
}

impl Transcript {
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn is_following(&self) -> bool {
        self.top.is_none_or(|top| top >= self.last_top())
    }

    pub fn clear(&mut self) {
        (self.items, self.streaming, self.top) = Default::default();
    }

    pub fn set_facts(&mut self, facts: Facts) {
        (self.facts, self.look) = (facts, self.look + 1);
    }

    pub fn push(&mut self, entry: Entry) {
        let item = Item { entry, is_toggled: false, rows: RefCell::default() };
        // What a command prints during a reply goes above it.
        self.items.insert(self.streaming.unwrap_or(self.items.len()), item);
        self.streaming = self.streaming.map(|at| at + 1);
    }

    pub fn push_diff(&mut self, files: Vec<FileDiff>, is_asked_for: bool) {
        files.into_iter().for_each(|file| self.push(Entry::Diff { file, is_asked_for }));
    }

    fn push_reply(&mut self, piece: Piece, is_first: bool) {
        for (at, piece) in piece.split().into_iter().enumerate() {
            self.push(Entry::Reply { piece, is_first: is_first && at == 0, leads_to_a_call: false });
        }
    }

    /// From its start, however long it is.
    pub fn show_command(&mut self, command: String) {
        self.end_stream();
        self.top = Some((self.items.len(), 0));
        self.push(Entry::Command(command));
    }

    pub fn drop_stream(&mut self) {
        self.streaming.take().into_iter().for_each(|start| self.items.truncate(start));
    }

    /// Takes out the command that was asked about.
    pub fn forget_command(&mut self) {
        if let Some(at) = self.items.iter().rposition(|item| matches!(item.entry, Entry::Command(_))) {
            self.items.remove(at);
            self.top = None;
            self.streaming = self.streaming.map(|start| start - usize::from(start > at));
        }
    }

    pub fn end_stream(&mut self) {
        self.streaming = None;
    }

    pub fn hear(&mut self, event: Event) {
        match event {
            Event::Delta { text } => {
                let start = self.streaming.take().unwrap_or(self.items.len());
                let (mut piece, is_first) =
                    match self.items.drain(start.max(self.items.len().saturating_sub(1))..).next() {
                        Some(Item { entry: Entry::Reply { piece, is_first, .. }, .. }) => (piece, is_first),
                        _ => (Piece::default(), true),
                    };
                piece.text.push_str(&text);
                self.push_reply(piece, is_first);
                self.streaming = Some(start);
            }
            Event::Said { text } => {
                self.drop_stream();
                self.push_reply(Piece { text: format!("{}\n", text.trim_end()), is_joined: false }, true);
            }
            Event::User { text } => {
                self.top = None;
                self.push(Entry::User(text));
            }
            Event::ToolFinished { .. } => {
                self.end_stream();
                for item in self.items.iter_mut().rev().filter(|item| !matches!(item.entry, Entry::Detail(_))) {
                    let Entry::Reply { leads_to_a_call, .. } = &mut item.entry else { break };
                    (*leads_to_a_call, item.rows) = (true, RefCell::default());
                }

                self.push(Entry::Tool(event, String::new()));
            }
            Event::Returned { output, id, .. } => {
                if let Some(Item { entry: Entry::Tool(_, kept), rows, is_toggled }) = self.items.last_mut() {
                    // The user's own command has no id, and is run for what it prints.
                    (*kept, *rows, *is_toggled) = (
                        text::abridge(output.trim_end_matches("[exit status 0]"), 20_000).into_owned(),
                        RefCell::default(),
                        id.is_empty() && !self.is_expanded,
                    );
                }
            }
            Event::Edited { files, .. } => self.push_diff(files, false),
            Event::Checked { .. } | Event::Note { .. } => self.push(Entry::Notice(event)),
            Event::Retrying { .. } => {
                event.log_line().into_iter().for_each(|(level, text)| self.hear(Event::note(level, text)))
            }
            Event::StageStarted { stage } => self.push(Entry::Detail(stage.to_string().to_lowercase())),
            Event::Snapshot { hash } => self.push(Entry::Detail(format!("snapshot {}", hash.short()))),
            Event::Decided { name, decision, .. } => self.push(Entry::Detail(format!("{name}: {}", decision.reason))),
            _ => {}
        }
    }

    pub fn expand(&mut self) {
        (self.is_expanded, self.look) = (!self.is_expanded, self.look + 1);
        self.items.iter_mut().for_each(|item| item.is_toggled = false);
    }

    pub fn toggle(&mut self, at: usize) {
        // What was clicked stays in sight, however much opens below it.
        let top = self.top.unwrap_or_else(|| self.last_top());
        if let Some(item) = self.items.get_mut(at) {
            (item.is_toggled, item.rows) = (!item.is_toggled, RefCell::default());
        }
        self.top = Some(top).filter(|top| *top < self.last_top());
    }

    fn rows(&self, at: usize) -> Rows {
        let (Some(item), facts, key) = (self.items.get(at), &self.facts, (self.size.get().0, self.look)) else {
            return Rows::default();
        };
        if let Some((_, rows)) = item.rows.borrow().as_ref().filter(|(known, _)| *known == key) {
            return rows.clone();
        }
        if !item.entry.is_shown(facts) {
            return Rows::default();
        }
        let is_open = match item.entry {
            Entry::Diff { is_asked_for: true, .. } => item.is_toggled,
            _ => (self.is_expanded || facts.density == Density::Full) != item.is_toggled,
        };
        let earlier = self.items[..at].iter().rev().find(|it| it.entry.is_shown(facts));
        let has_gap =
            facts.density != Density::Compact && earlier.is_some_and(|it| item.entry.stands_apart_from(&it.entry));
        let rows: Rows =
            has_gap.then(Line::default).into_iter().chain(item.entry.rows(key.0.into(), is_open, facts)).collect();
        item.rows.replace(Some((key, rows.clone())));
        rows
    }

    fn above(&self, (mut at, mut row): Spot, mut count: usize) -> Spot {
        while count > row && at > 0 {
            (count, at) = (count - row, at - 1);
            row = self.rows(at).len();
        }
        (at, row.saturating_sub(count))
    }

    fn below(&self, (mut at, row): Spot, count: usize) -> Spot {
        let mut row = row + count;
        while at < self.items.len() && row >= self.rows(at).len() {
            (row, at) = (row - self.rows(at).len(), at + 1);
        }
        (at, row)
    }

    fn last_top(&self) -> Spot {
        self.above((self.items.len(), 0), self.size.get().1.into())
    }

    pub fn scroll(&mut self, motion: Motion) {
        let (last, page) = (self.last_top(), usize::from(self.size.get().1).saturating_sub(2).max(1));
        let top = self.top.map_or(last, |top| top.min(last));
        let top = match motion {
            Motion::Up => self.above(top, 1),
            Motion::PageUp => self.above(top, page),
            Motion::Down => self.below(top, 1),
            Motion::PageDown => self.below(top, page),
            Motion::Top => (0, 0),
            Motion::Bottom => last,
        };
        self.top = (top < last).then_some(top);
    }

    pub fn text(&self) -> String {
        let shown = self.items.iter().filter(|item| item.entry.is_shown(&self.facts));
        shown.map(|item| item.entry.text()).collect::<String>().trim_start().to_owned()
    }

    pub fn view(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        self.size.set((area.width, area.height));
        shared.on(area, Target::SidePane);
        let (last, mut room) = (self.last_top(), area);
        let (first, skipped) = self.top.map_or(last, |top| top.min(last));
        for at in first..self.items.len() {
            let rows = self.rows(at);
            let rows = rows.get(if at == first { skipped } else { 0 }..).unwrap_or_default();
            let used = Rect { height: rows.len().min(room.height.into()) as u16, ..room };
            draw_rows(frame, used, rows.iter().cloned());
            if matches!(self.items[at].entry, Entry::Tool(..) | Entry::Diff { .. } | Entry::User(_)) {
                shared.on(used, Target::Click(Action::Point(at)));
            }
            (room.y, room.height) = (used.bottom(), room.height - used.height);
            if room.height == 0 {
                break;
            }
        }
    }
}

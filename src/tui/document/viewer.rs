//! Scrolling through a document, with a cursor if its lines can be commented on.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::rows::{self, Row};
use super::{Document, File, Kind, Subject};
use crate::error::Result;
use crate::text;
use crate::tui::keys::{Action, Motion};
use crate::tui::messages::Loaded;
use crate::tui::model::{Shared, Target};
use crate::tui::theme::Role;
use crate::tui::widgets::{draw_rows, failure, fitting, lines, moved, notice, plain_text, scrollbar, wrap};

const COMMENT_ROWS: usize = 8;

/// A line that can be commented on.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spot {
    pub path: String,
    pub line: u32,
    pub is_removed: bool,
    pub code: String,
}

#[derive(Default)]
pub struct Viewer {
    pub subject: Option<Subject>,
    /// None while it loads.
    document: Option<Result<Arc<Document>>>,
    preamble: Vec<Line<'static>>,
    rows: Vec<(usize, Row)>,
    cursor: Option<usize>,
    /// The lines of a file to point out.
    marked: Option<[usize; 2]>,
    top: Cell<usize>,
    /// From the last draw.
    page: Cell<usize>,
    is_split: bool,
    is_whole: bool,
    pub comments: BTreeMap<Spot, String>,
}

impl Viewer {
    pub fn with_cursor() -> Self {
        Self { cursor: Some(0), ..Self::default() }
    }

    /// Waits for `subject`'s document, unless it has that already.
    pub fn follow(&mut self, subject: Option<Subject>) {
        if subject != self.subject {
            (self.subject, self.document, self.marked, self.is_whole) = (subject, None, None, false);
            (self.rows, self.preamble) = Default::default();
            self.go_to(0);
        }
    }

    /// Returns whether it was the awaited document.
    pub fn receive(&mut self, loaded: &Loaded) -> bool {
        let Loaded::Document(subject, document) = loaded else { return false };
        // A checkout that is changing hands can fail to be read for a moment.
        let is_passing = matches!(subject, Subject::Shard { .. }) && document.is_err() && self.document().is_some();
        let is_awaited = self.subject.as_ref() == Some(subject) && !is_passing;
        if is_awaited {
            let is_first = self.document.replace(document.clone()).is_none();
            self.lay_out();
            if is_first {
                self.show_marked();
            }
        }
        is_awaited
    }

    pub fn document(&self) -> Option<&Document> {
        self.document.as_ref()?.as_deref().ok()
    }

    pub fn files(&self) -> &[File] {
        self.document().map_or(&[], |document| &document.files)
    }

    pub fn set_preamble(&mut self, preamble: Vec<Line<'static>>) {
        self.preamble = preamble;
        self.lay_out();
    }

    pub fn mark(&mut self, lines: Option<[usize; 2]>) {
        if std::mem::replace(&mut self.marked, lines) != lines {
            self.show_marked();
        }
    }

    fn show_marked(&mut self) {
        let first = self.marked.map_or(0, |[first, _]| first);
        let found = (0..self.rows.len()).find(|row| first > 0 && self.number_at(*row) >= Some(first));
        self.go_to(found.unwrap_or(0).saturating_sub(2));
    }

    fn number_at(&self, row: usize) -> Option<usize> {
        let (file, row) = *self.rows.get(row)?;
        Some(self.files().get(file)?.lines[row.line()?].new as usize)
    }

    fn lay_out(&mut self) {
        let lay_out = |document| rows::of(document, self.preamble.len(), self.is_split, self.is_whole);
        self.rows = self.document().map(lay_out).unwrap_or_default();
        self.cursor = self.cursor.map(|cursor| cursor.min(self.rows.len().saturating_sub(1)));
    }

    fn position(&self) -> usize {
        self.cursor.unwrap_or(self.top.get()).min(self.rows.len().saturating_sub(1))
    }

    fn go_to(&mut self, row: usize) {
        self.cursor = self.cursor.map(|_| row);
        self.top.set(row);
    }

    /// The position of the file that is being read.
    pub fn file(&self) -> usize {
        self.rows.get(self.position()).map_or(0, |(file, _)| *file)
    }

    pub fn act(&mut self, action: Action) {
        let (position, last) = (self.position(), self.rows.len().saturating_sub(1));
        match action {
            Action::Move(motion @ (Motion::Up | Motion::Down)) if self.cursor.is_some() => {
                self.cursor = Some(moved(position, motion, 1, last));
            }
            Action::Move(motion) | Action::Scroll(motion) => {
                let page = self.page.get().saturating_sub(1);
                self.top.set(moved(self.top.get(), motion, page, last));
                self.cursor = self.cursor.map(|cursor| moved(cursor, motion, page, last));
            }
            Action::Point(row) => self.cursor = self.cursor.map(|_| row.min(last)),
            Action::NextHunk | Action::PreviousHunk => self.go_to_hunk(action == Action::NextHunk),
            Action::NextFile | Action::PreviousFile => {
                let is_title = |row: &usize| self.rows[*row].1 == Row::Title;
                let all = self.rows.len();
                let step =
                    |ahead: usize| if action == Action::NextFile { position + ahead } else { position + all - ahead };
                self.go_to((1..=all).map(|ahead| step(ahead) % all).find(is_title).unwrap_or(position));
            }
            Action::File(file) => self.go_to(self.rows.iter().position(|row| *row == (file, Row::Title)).unwrap_or(0)),
            Action::Split => self.rearrange(!self.is_split, self.is_whole),
            Action::WholeFile => self.rearrange(self.is_split, !self.is_whole),
            _ => {}
        }
    }

    fn go_to_hunk(&mut self, is_forward: bool) {
        const ABOVE: usize = 5;
        let is_changed =
            |at: usize| self.files().get(self.rows[at].0).is_some_and(|it| it.is_changed_at(self.rows[at].1));
        let starts = |at: &usize| is_changed(*at) && !is_changed(at - 1);
        let from =
            self.cursor.unwrap_or(if self.top.get() == 0 { 0 } else { self.top.get() + ABOVE }).min(self.rows.len());
        let found = if is_forward { (from + 1..self.rows.len()).find(starts) } else { (1..from).rfind(starts) };
        if let Some(row) = found {
            self.go_to(row);
            self.top.set(row.saturating_sub(ABOVE));
        }
    }

    /// Keeps the same line at the same height.
    fn rearrange(&mut self, is_split: bool, is_whole: bool) {
        let place = |(file, row): &(usize, Row)| row.line().map(|line| (*file, line));
        let (position, above) = (self.position(), self.position().saturating_sub(self.top.get()));
        let wanted = self.rows.get(position).and_then(place);
        (self.is_split, self.is_whole) = (is_split, is_whole);
        let file = self.file();
        self.lay_out();
        let row = match wanted {
            Some(_) => {
                self.rows.iter().position(|row| place(row) >= wanted).unwrap_or(self.rows.len().saturating_sub(1))
            }
            None if file == 0 => position.min(self.preamble.len()),
            None => self.rows.partition_point(|(other, _)| *other < file),
        };
        self.go_to(row.min(self.rows.len().saturating_sub(1)));
        self.top.set(row.saturating_sub(above));
    }

    fn spot_at(&self, file: usize, line: usize) -> Option<Spot> {
        let file = self.files().get(file)?;
        let code = &file.lines[line];
        let is_removed = code.kind == Kind::Removed;
        let line = if is_removed { code.old } else { code.new };
        Some(Spot { path: file.path.clone(), line, is_removed, code: text::headline(file.text_of(code), 120) })
    }

    /// The line at the cursor.
    pub fn spot(&self) -> Option<Spot> {
        let (file, row) = *self.rows.get(self.cursor?)?;
        self.spot_at(file, row.line()?)
    }

    fn render(&self, at: usize, width: usize) -> Vec<Line<'static>> {
        let (Some(document), Some(&(file, row))) = (self.document(), self.rows.get(at)) else { return Vec::new() };
        let mut rows = match (row, document.files.get(file)) {
            (Row::Prose(at), _) => {
                let line = self.preamble.get(at).or_else(|| document.prose.get(at - self.preamble.len()));
                line.map(|line| wrap(line, width, if line.spans.len() > 1 { line.spans[0].width() } else { 0 }))
                    .unwrap_or_default()
            }
            (row, Some(file)) => file.render(row, width),
            (_, None) => Vec::new(),
        };
        let both = match row {
            _ if self.comments.is_empty() => [None; 2],
            Row::Two(old, new) => [old.filter(|_| old != new), new],
            _ => [row.line(), None],
        };
        for comment in both.into_iter().filter_map(|line| self.comments.get(&self.spot_at(file, line?)?)) {
            let text = lines(comment, Role::Attention)
                .into_iter()
                .flat_map(|line| wrap(&line, width.saturating_sub(6).max(2), 0));
            let bar = |row: Line<'static>| {
                Line::from_iter([Span::styled("    ┃ ", Role::Attention)].into_iter().chain(row.spans))
            };
            rows.extend(text.take(COMMENT_ROWS).map(bar));
        }
        rows
    }

    pub fn text(&self) -> String {
        let file_text = |file: &File| {
            let sign = |kind| match kind {
                _ if file.status.is_none() => "",
                Kind::Added => "+",
                Kind::Removed => "-",
                _ => " ",
            };
            let piece = |code: &super::Code| match code.is_continued {
                true => file.text_of(code).to_owned(),
                false => format!("\n{}{}", sign(code.kind), file.text_of(code)),
            };
            format!(
                "\n=== {} {}{}\n",
                file.path,
                file.notes.join(", "),
                file.lines.iter().map(piece).collect::<String>()
            )
        };
        let prose = self.preamble.iter().chain(self.document().into_iter().flat_map(|document| &document.prose));
        plain_text(prose.cloned()) + &self.files().iter().map(file_text).collect::<String>()
    }

    /// `inside` is a panel's. `when_empty` is said of a document with nothing in it.
    pub fn draw(&self, frame: &mut Frame<'_>, inside: Rect, when_empty: &str, shared: &Shared) {
        shared.on(inside, Target::SidePane);
        match &self.document {
            None if self.subject.is_some() => return notice(frame, inside, shared.loading("Reading…")),
            Some(Err(error)) => return failure(frame, inside, error),
            _ if self.rows.is_empty() => return notice(frame, inside, when_empty),
            _ => {}
        }
        let (width, all) = (usize::from(inside.width), self.rows.len());
        let lowest_top =
            |last: usize| last + 1 - fitting((0..=last).rev().map(|at| self.render(at, width).len()), inside.height);
        let last_top = lowest_top(all - 1);
        let top = self.top.get().min(last_top);
        let top = self.cursor.map_or(top, |cursor| top.min(cursor).max(lowest_top(cursor)));
        let (mut room, mut page) = (inside, 0);
        for at in top..all {
            if room.is_empty() {
                break;
            }
            let rows = self.render(at, width);
            let place = Rect { height: room.height.min(rows.len().min(1000) as u16), ..room };
            let is_marked =
                self.marked.zip(self.number_at(at)).is_some_and(|([first, last], it)| (first..=last).contains(&it));
            draw_rows(frame, place, rows);
            if is_marked || self.cursor == Some(at) {
                let bar = Line::styled(if is_marked { "▎" } else { "▌" }, Role::Accent);
                draw_rows(frame, Rect { x: place.x.saturating_sub(1), width: 1, ..place }, std::iter::repeat(bar));
            }
            shared.on(place, Target::Click(Action::Point(at)));
            (room.y, room.height, page) = (room.y + place.height, room.height - place.height, page + 1);
        }
        self.top.set(top);
        self.page.set(page);
        scrollbar(frame, inside, top, all - last_top, all);
    }
}

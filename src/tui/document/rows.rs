//! The rows of a document, and how each looks at a width.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::{Code, Document, File, Kind};
use crate::protocol::FileStatus;
use crate::text;
use crate::tui::theme::Role;
use crate::tui::widgets::{clipped, spread, wrap};

/// Unchanged lines shown around each change.
const CONTEXT: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Row {
    /// A line of the viewer's preamble, or after those, of the document's prose.
    Prose(usize),
    Blank,
    Title,
    Notes,
    Summary,
    /// Of this many lines, if that is known.
    Fold(usize),
    One(usize),
    /// The old line and the new, side by side.
    Two(Option<usize>, Option<usize>),
}

impl Row {
    /// The line of its file that it stands for.
    pub fn line(self) -> Option<usize> {
        match self {
            Self::One(line) => Some(line),
            Self::Two(old, new) => new.or(old),
            _ => None,
        }
    }
}

/// Each row with the position of its file.
pub fn of(document: &Document, preamble: usize, is_split: bool, is_whole: bool) -> Vec<(usize, Row)> {
    let mut rows: Vec<_> = (0..preamble + document.prose.len()).map(|at| (0, Row::Prose(at))).collect();
    for (number, file) in document.files.iter().enumerate() {
        let is_diff = file.status.is_some();
        rows.extend((!rows.is_empty()).then_some((number.saturating_sub(1), Row::Blank)));
        let mut add = |row| rows.push((number, row));
        let head =
            [(Row::Title, is_diff), (Row::Notes, !file.notes.is_empty()), (Row::Summary, !file.summary.is_empty())];
        head.into_iter().filter(|(_, applies)| *applies).for_each(|(row, _)| add(row));
        let is_split = is_split && !matches!(file.status, None | Some(FileStatus::Added | FileStatus::Deleted));
        let show = |line| if is_split { Row::Two(Some(line), Some(line)) } else { Row::One(line) };
        let mut start = 0;
        for run in file.lines.chunk_by(|a, b| a.kind == b.kind || (a.kind, b.kind) == (Kind::Removed, Kind::Added)) {
            let end = start + run.len();
            let (before, after) =
                (if start == 0 { 0 } else { CONTEXT }, if end == file.lines.len() { 0 } else { CONTEXT });
            match run[0].kind {
                Kind::Gap => add(Row::Fold(0)),
                Kind::Same if is_diff && !is_whole && run.len() > before + after + 1 => {
                    (start..start + before).map(show).for_each(&mut add);
                    add(Row::Fold(run.len() - before - after));
                    (end - after..end).map(show).for_each(&mut add);
                }
                Kind::Added | Kind::Removed if is_split => {
                    let middle = start + run.partition_point(|code| code.kind == Kind::Removed);
                    let (mut old, mut new) = (start..middle, middle..end);
                    (0..old.len().max(new.len())).for_each(|_| add(Row::Two(old.next(), new.next())));
                }
                _ => (start..end).map(show).for_each(&mut add),
            }
            start = end;
        }
    }
    rows
}

impl File {
    pub fn is_changed_at(&self, row: Row) -> bool {
        row.line().is_some_and(|line| matches!(self.lines[line].kind, Kind::Added | Kind::Removed))
    }

    /// Its status, name, flag and counts.
    pub fn title(&self, width: usize) -> Line<'static> {
        let (letter, role) = match self.status {
            Some(FileStatus::Added) => ("A ", Role::Added),
            Some(FileStatus::Deleted) => ("D ", Role::Removed),
            Some(FileStatus::Renamed) => ("R ", Role::Attention),
            _ => ("M ", Role::Warning),
        };
        let flag = self.flag().map(|flag| if width < 50 { "⚑".to_owned() } else { format!("⚑ {flag} ") });
        let mut right = Line::from_iter(flag.map(|flag| Span::styled(flag, Role::Warning)));
        let counts = [('+', self.added, Role::Added), ('−', self.removed, Role::Removed)];
        right.extend(
            counts
                .into_iter()
                .filter(|it| it.1 > 0)
                .map(|(sign, count, role)| Span::styled(format!(" {sign}{count}"), role)),
        );
        // The file's own name is the last to go.
        let (folder, name) = self.path.split_at(self.path.rfind('/').map_or(0, |at| at + 1));
        let name = Span::styled(name.to_owned(), Role::Heading);
        let folder = text::fit(folder, width.saturating_sub(right.width() + name.width() + 3));
        spread(Line::from(vec![Span::styled(letter, role), Span::raw(folder.into_owned()), name]), right, width)
    }

    /// `row` as rows of the screen.
    pub fn render(&self, row: Row, width: usize) -> Vec<Line<'static>> {
        match row {
            Row::Prose(_) | Row::Blank => vec![Line::default()],
            Row::Title => {
                // A path that has no room beside its counts gets rows of its own.
                let path = wrap(&Span::styled(format!("  {}", self.path), Role::Muted).into(), width, 2);
                let title = self.title(width).style(Role::Selected);
                let is_cut = title.spans.iter().any(|span| span.content.ends_with('…'));
                [title].into_iter().chain(path.into_iter().filter(|_| is_cut)).collect()
            }
            Row::Notes => {
                wrap(&Span::styled(format!("  {}", self.notes.join(" · ")), Role::Attention).into(), width, 2)
            }
            Row::Summary => vec![clipped(Span::styled(format!("  {}", self.summary), Role::Muted).into(), width)],
            Row::Fold(lines) => {
                let about = if lines == 0 { String::new() } else { text::count(lines, "unchanged line") };
                vec![Span::styled(format!("{:>1$} {about}", "⋯", self.digits()), Role::Muted).into()]
            }
            Row::One(line) => {
                let code = &self.lines[line];
                let numbers =
                    [(code.kind != Kind::Added).then_some(code.old), (code.kind != Kind::Removed).then_some(code.new)];
                let numbers = match self.status {
                    None | Some(FileStatus::Added) => &numbers[1..],
                    Some(FileStatus::Deleted) => &numbers[..1],
                    _ => &numbers[..],
                };
                self.code_rows(code, numbers, width)
            }
            Row::Two(old, new) => {
                let half = width.saturating_sub(1) / 2;
                let left = old.map(|line| self.code_rows(&self.lines[line], &[Some(self.lines[line].old)], half));
                let right = new.map(|line| self.code_rows(&self.lines[line], &[Some(self.lines[line].new)], half));
                let (left, right) = (left.unwrap_or_default(), right.unwrap_or_default());
                let cells = |side: &[Line<'static>], at: usize| {
                    side.get(at).map_or_else(|| vec![" ".repeat(half).into()], |row| row.spans.clone())
                };
                let joined =
                    |at| [cells(&left, at), vec![Span::styled("│", Role::Border)], cells(&right, at)].concat().into();
                (0..left.len().max(right.len())).map(joined).collect()
            }
        }
    }

    fn digits(&self) -> usize {
        self.lines.last().map_or(1, |code| code.old.max(code.new).max(1).ilog10() as usize + 1).max(2)
    }

    /// Each is exactly `width` wide.
    fn code_rows(&self, code: &Code, numbers: &[Option<u32>], width: usize) -> Vec<Line<'static>> {
        let (sign, ink, surface, word) = match code.kind {
            Kind::Added => ("+ ", Role::Added, Role::AddedLine.into(), Role::AddedWord),
            Kind::Removed => ("- ", Role::Removed, Role::RemovedLine.into(), Role::RemovedWord),
            _ => (if self.status.is_some() { "  " } else { " " }, Role::Muted, Style::new(), Role::Text),
        };
        let gutter = |is_first: bool| {
            let number =
                |number: &Option<u32>| number.filter(|_| is_first).map(|it| it.to_string()).unwrap_or_default();
            let numbers: String = numbers.iter().map(|it| format!("{:>1$} ", number(it), self.digits())).collect();
            Span::styled(numbers + sign, surface.patch(ink))
        };
        let (side, mut at, mut line) = (self.side_of(code), code.range.start, Line::default());
        while at < code.range.end {
            let token = side.tokens.get(side.tokens.partition_point(|(range, _)| range.end <= at));
            let changed = side.words.get(side.words.partition_point(|range| range.end <= at));
            let edges = token.map(|(range, _)| range).into_iter().chain(changed).flat_map(|it| [it.start, it.end]);
            let end = edges.filter(|edge| *edge > at).fold(code.range.end, usize::min);
            let ink = token.filter(|(range, _)| range.start <= at).map_or(Role::Text, |(_, token)| (*token).into());
            let surface = if changed.is_some_and(|range| range.start <= at) { word.into() } else { surface };
            line.push_span(Span::styled(side.text.get(at..end).unwrap_or_default(), surface.patch(ink)));
            at = end;
        }
        let mut rows = wrap(&line, width.saturating_sub(gutter(false).width()).max(2), 0);
        for (at, row) in rows.iter_mut().enumerate() {
            row.spans.insert(0, gutter(at == 0 && !code.is_continued));
            // Only spaces can hang over the edge.
            if let (excess @ 1.., Some(last)) = (row.width().saturating_sub(width), row.spans.last_mut()) {
                let kept = last.content.len().saturating_sub(excess).max(last.content.trim_end().len());
                last.content.to_mut().truncate(kept);
            }
            row.push_span(Span::styled(" ".repeat(width.saturating_sub(row.width())), surface));
        }
        rows
    }
}

//! Markdown as rows of the screen.

use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::wrap;
use crate::tui::theme::Role;
use crate::{syntax, text};

/// A piece ends at the first block after this many bytes, or else at four times as many.
const PIECE_BYTES: usize = 1000;
const MAX_INDENT: usize = 24;

/// Part of a text, which reads the same when it is drawn alone.
#[derive(Debug, Default, Clone)]
pub struct Piece {
    pub text: String,
    /// It carries on the block before it.
    pub is_joined: bool,
}

impl Piece {
    /// Cuts it up, so that drawing some of it, or adding to its end, has a bounded cost.
    pub fn split(self) -> Vec<Self> {
        let (mut pieces, mut open) = (Vec::new(), Self { text: String::new(), is_joined: self.is_joined });
        let (mut fence, mut is_after_blank) = (None::<&str>, false);
        for line in self.text.split_inclusive('\n').flat_map(|line| text::pieces(line, 4 * PIECE_BYTES)) {
            let starts_block = is_after_blank && !line.starts_with(char::is_whitespace);
            if open.text.len() > if starts_block { PIECE_BYTES } else { 4 * PIECE_BYTES } {
                let next =
                    Self { text: fence.unwrap_or_default().to_owned(), is_joined: fence.is_some() || !starts_block };
                pieces.push(std::mem::replace(&mut open, next));
            }
            open.text.push_str(line);
            is_after_blank = line.trim().is_empty();
            fence = match fence {
                None => Some(line.trim_start()).filter(|line| line.len() < 80 && fence_of(line).len() >= 3),
                Some(opening) => fence
                    .filter(|_| !(line.trim().starts_with(fence_of(opening)) && fence_of(line.trim()) == line.trim())),
            };
        }
        pieces.push(open);
        pieces
    }
}

fn fence_of(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches(['`', '~']).len()]
}

#[derive(Default)]
struct Writer {
    width: usize,
    rows: Vec<Line<'static>>,
    line: Line<'static>,
    styles: Vec<Style>,
    /// For each quote and item that is open: what its next row starts with, and each after that.
    margins: Vec<(String, String)>,
    /// The next number of each list that is open.
    lists: Vec<Option<u64>>,
    link: Option<(String, usize)>,
    code: Option<(String, String)>,
    table: Vec<Vec<Line<'static>>>,
    alignments: Vec<Alignment>,
    needs_gap: bool,
}

pub fn rows(source: &str, width: usize) -> Vec<Line<'static>> {
    let (mut writer, source) = (Writer { width, ..Writer::default() }, text::printable(source));
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    for event in Parser::new_ext(&source, options) {
        match event {
            Event::Start(tag) => writer.start(tag),
            Event::End(tag) => writer.end(tag),
            Event::Text(words) | Event::Html(words) | Event::InlineHtml(words) => writer.write(&words),
            Event::Code(code) => writer.put(&code, Role::Accent.into()),
            Event::SoftBreak | Event::HardBreak => writer.flush(),
            Event::TaskListMarker(is_done) => writer.write(if is_done { "☑ " } else { "☐ " }),
            Event::Rule => {
                writer.put(&"─".repeat(writer.room().min(40)), Role::Border.into());
                writer.end(TagEnd::Paragraph);
            }
            _ => {}
        }
    }
    writer.flush();
    writer.rows
}

impl Writer {
    fn room(&self) -> usize {
        let used: usize = self.margins.iter().map(|(_, rest)| rest.chars().count()).sum();
        self.width.saturating_sub(used.min(MAX_INDENT)).max(2)
    }

    fn put(&mut self, words: &str, style: Style) {
        let style = self.styles.last().copied().unwrap_or_default().patch(style);
        // A character reference may spell a control character.
        self.line.push_span(Span::styled(text::printable(words).into_owned(), style));
    }

    fn write(&mut self, words: &str) {
        if let Some((_, code)) = &mut self.code {
            return code.push_str(words);
        }
        for part in words.split_inclusive('\n') {
            self.put(part.trim_end_matches('\n'), Style::new());
            part.ends_with('\n').then(|| self.flush());
        }
    }

    fn flush(&mut self) {
        let line = std::mem::take(&mut self.line);
        (!line.spans.is_empty()).then(|| self.add(&line, 0));
    }

    fn add(&mut self, line: &Line<'_>, hang: usize) {
        if std::mem::take(&mut self.needs_gap) && !self.rows.is_empty() {
            self.rows.push(Line::default());
        }
        for mut row in wrap(line, self.room(), hang) {
            let margin: String =
                self.margins.iter_mut().map(|(next, rest)| std::mem::replace(next, rest.clone())).collect();
            row.spans.insert(0, Span::styled(text::fit(&margin, MAX_INDENT).into_owned(), Role::Muted));
            self.rows.push(row);
        }
    }

    fn style(&mut self, style: Style) {
        self.styles.push(self.styles.last().copied().unwrap_or_default().patch(style));
    }

    fn start(&mut self, tag: Tag<'_>) {
        match tag {
            Tag::Heading { .. } => self.style(Style::from(Role::Heading).bold()),
            Tag::Strong | Tag::TableHead => self.style(Style::new().bold()),
            Tag::Emphasis => self.style(Style::new().italic()),
            Tag::Strikethrough => self.style(Style::new().crossed_out()),
            Tag::Link { ref dest_url, .. } | Tag::Image { ref dest_url, .. } => {
                self.link = Some((dest_url.to_string(), self.line.spans.len()));
                self.style(Style::new().underlined());
            }
            Tag::Paragraph | Tag::TableRow | Tag::TableCell => {}
            _ => self.flush(),
        }
        match tag {
            Tag::BlockQuote(_) => self.margins.push(("│ ".into(), "│ ".into())),
            Tag::Table(alignments) => self.alignments = alignments,
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                let number = self.lists.last_mut().and_then(|next| next.replace((*next)? + 1));
                let mark = number.map_or("• ".to_owned(), |number| format!("{number}. "));
                self.margins.push((mark.clone(), " ".repeat(mark.chars().count())));
            }
            Tag::CodeBlock(CodeBlockKind::Fenced(language)) => {
                self.code = Some((language.to_lowercase(), String::new()))
            }
            Tag::CodeBlock(CodeBlockKind::Indented) => self.code = Some(Default::default()),
            Tag::TableHead | Tag::TableRow => self.table.push(Vec::new()),
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        use TagEnd::{BlockQuote, CodeBlock, Emphasis, Heading, Image, Item, Link, List, Strikethrough, Strong};
        if matches!(tag, Heading(_) | Strong | Emphasis | Strikethrough | Link | Image | TagEnd::TableHead) {
            self.styles.pop();
        }
        match tag {
            Link | Image => {
                let (url, first) = self.link.take().unwrap_or_default();
                let words: String = self.line.spans.iter().skip(first).map(|span| &*span.content).collect();
                (words != url).then(|| self.put(&format!(" ({url})"), Role::Muted.into()));
            }
            TagEnd::TableCell => {
                self.table.last_mut().into_iter().for_each(|row| row.push(std::mem::take(&mut self.line)))
            }
            Strong | Emphasis | Strikethrough | TagEnd::TableHead | TagEnd::TableRow => {}
            _ => {
                self.flush();
                match tag {
                    Item | BlockQuote(_) => drop(self.margins.pop()),
                    List(_) => drop(self.lists.pop()),
                    CodeBlock => self.add_code(),
                    TagEnd::Table => self.add_table(),
                    _ => {}
                }
                self.needs_gap |= if matches!(tag, List(_)) { self.lists.is_empty() } else { tag != Item };
            }
        }
    }

    fn add_code(&mut self) {
        let (info, code) = self.code.take().unwrap_or_default();
        let language = info.split([' ', ',']).next().unwrap_or_default();
        let (tokens, mut start) = (syntax::highlight(&format!("code.{}", extension_for(language)), &code), 0);
        for whole in code.split_inclusive('\n') {
            let (mut line, mut at, end) = (Line::from("  "), start, start + whole.trim_end_matches('\n').len());
            let plain = match (language, whole.as_bytes()[0]) {
                ("diff" | "patch", b'+') => Role::Added,
                ("diff" | "patch", b'-') => Role::Removed,
                _ => Role::Text,
            };
            let first = tokens.partition_point(|(range, _)| range.end <= start);
            for (range, token) in tokens[first..].iter().take_while(|(range, _)| range.start < end) {
                let (from, to) = (range.start.max(at), range.end.min(end));
                line.push_span(Span::raw(code.get(at..from).unwrap_or_default()));
                line.push_span(Span::styled(code.get(from..to).unwrap_or_default(), Role::from(*token)));
                at = to;
            }
            line.push_span(Span::styled(code.get(at..end).unwrap_or_default(), plain));
            self.add(&line, 4);
            start += whole.len();
        }
    }

    fn add_table(&mut self) {
        let table = std::mem::take(&mut self.table);
        let columns = table.first().map_or(0, Vec::len);
        let widest =
            |at| table.iter().filter_map(|row: &Vec<Line<'_>>| row.get(at)).map(Line::width).max().unwrap_or(0);
        let mut widths: Vec<_> = (0..columns).map(widest).collect();
        // The widest columns give way, and their cells wrap.
        let total = |most: usize| widths.iter().map(|width| most.min(*width) + 2).sum::<usize>();
        let most = (4..=self.room()).rev().find(|most| total(*most) <= self.room()).unwrap_or(4);
        widths.iter_mut().for_each(|width| *width = most.min(*width));
        for (number, row) in table.iter().enumerate() {
            let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, width)| (wrap(cell, *width, 0), *width)).collect();
            for at in 0..cells.iter().map(|(rows, _)| rows.len()).max().unwrap_or(0) {
                let mut line = Line::default();
                for ((rows, width), alignment) in cells.iter().zip(&self.alignments) {
                    let part = rows.get(at).cloned().unwrap_or_default();
                    let spare = width.saturating_sub(part.width());
                    let left = match alignment {
                        Alignment::Right => spare,
                        Alignment::Center => spare / 2,
                        _ => 0,
                    };
                    line.push_span(" ".repeat(left));
                    line.extend(part.spans.into_iter().chain([" ".repeat(spare - left + 2).into()]));
                }
                self.add(&line, 0);
            }
            if number == 0 {
                let rule: String = widths.iter().map(|width| "─".repeat(*width) + "  ").collect();
                self.add(&Span::styled(rule, Role::Border).into(), 0);
            }
        }
    }
}

fn extension_for(language: &str) -> &str {
    match language {
        "rust" => "rs",
        "python" | "python3" => "py",
        "javascript" => "js",
        "typescript" => "ts",
        "golang" => "go",
        "ruby" => "rb",
        "c++" => "cpp",
        "csharp" | "c#" => "cs",
        "bash" | "shell" | "zsh" => "sh",
        "markdown" => "md",
        other => other,
    }
}

//! One thing in a transcript, and how it looks.

use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use crate::agent::Flow;
use crate::assist::Facts;
use crate::config::{Density, LogMode, Section};
use crate::protocol::{Event, FileDiff, Level, diff_text};
use crate::text;
use crate::tui::document::File;
use crate::tui::tabs::transcript::{event_lines, marked};
use crate::tui::theme::Role;
use crate::tui::widgets::markdown::{self, Piece};
use crate::tui::widgets::{clipped, lines, plain_text, wrap};

/// The lines shown of something that is folded, and of something that is open.
const FOLDED_LINES: usize = 16;
const OPEN_LINES: usize = 2000;
const COMMAND_LINES: usize = 4;
const READING_TOOLS: [&str; 5] = ["read", "grep", "glob", "ladder_search", "ladder_read"];

pub enum Entry {
    User(String),
    Reply {
        piece: Piece,
        is_first: bool,
        leads_to_a_call: bool,
    },
    /// Its `ToolFinished`, and all that it returned.
    Tool(Event, String),
    Diff {
        file: FileDiff,
        is_asked_for: bool,
    },
    Listing(Vec<(String, String)>),
    /// That a model asks to run.
    Command(String),
    Notice(Event),
    /// For the debug log mode.
    Detail(String),
}

fn more(count: usize) -> Line<'static> {
    Line::styled(format!("  … {}", text::count(count, "more line")), Role::Muted)
}

/// A program's output without its escape sequences.
pub fn without_colours(output: &str) -> String {
    anstream::adapter::strip_str(output).to_string()
}

/// The first `most` lines of `text`, and how many are left.
fn start_of(text: &str, most: usize) -> (&str, usize) {
    let end = text.split_inclusive('\n').take(most).map(str::len).sum::<usize>();
    let end = text.floor_char_boundary(end.min(most * 250));
    (&text[..end], text[end..].lines().count())
}

impl Entry {
    pub fn is_shown(&self, facts: &Facts) -> bool {
        let shows = |section| facts.sections.as_ref().is_none_or(|sections| sections.contains(&section));
        match self {
            Self::Reply { leads_to_a_call: true, .. } => shows(Section::Plan),
            Self::Reply { .. } => shows(match facts.flow {
                Flow::Review => Section::Review,
                Flow::Research => Section::Research,
                _ => Section::AssistantMessage,
            }),
            Self::Tool(Event::ToolFinished { name, ok: true, .. }, _) if READING_TOOLS.contains(&name.as_str()) => {
                facts.log_mode > LogMode::Quiet && shows(Section::Explore)
            }
            Self::Diff { is_asked_for, .. } => *is_asked_for || shows(Section::Patch),
            Self::Detail(_) => facts.log_mode == LogMode::Debug,
            _ => true,
        }
    }

    /// Whether a blank row goes between `earlier` and this.
    pub fn stands_apart_from(&self, earlier: &Self) -> bool {
        let is_small = |entry: &Self| matches!(entry, Self::Tool(..) | Self::Notice(_) | Self::Detail(_));
        let is_joined = matches!(self, Self::Reply { piece: Piece { is_joined: true, .. }, .. });
        !(is_joined || is_small(self) && is_small(earlier))
    }

    pub fn rows(&self, width: usize, is_open: bool, facts: &Facts) -> Vec<Line<'static>> {
        let is_terse = facts.density == Density::Compact || facts.log_mode == LogMode::Quiet;
        let wrapped =
            |lines: Vec<Line<'static>>, hang| lines.iter().flat_map(|line| wrap(line, width, hang)).collect::<Vec<_>>();
        match self {
            Self::User(text) => {
                let (start, left) = start_of(text, if is_open { OPEN_LINES } else { FOLDED_LINES });
                let rows = wrapped(marked("› ", Role::Key, lines(start, Role::Heading)), 2).into_iter();
                rows.chain((left > 0).then(|| more(left))).map(|row| row.style(Role::Selected)).collect()
            }
            Self::Reply { piece, is_first, .. } => marked(
                if *is_first { "» " } else { "  " },
                Role::Accent,
                markdown::rows(&piece.text, width.saturating_sub(2)),
            ),
            Self::Tool(finished @ Event::ToolFinished { name, subject, ok, .. }, output) => {
                let is_command = name == "bash";
                let folded = if is_terse || output.starts_with("Error: ") { 0 } else { COMMAND_LINES };
                let whole = (is_open && is_command && (subject.len() > 60 || subject.contains('\n')))
                    .then(|| format!("{subject}\n\n"));
                let output = lines(&(whole.unwrap_or_default() + &without_colours(output.trim_end())), Role::Muted);
                let hidden = if is_open { 0 } else { output.len().saturating_sub(if is_command { folded } else { 0 }) };
                let output =
                    marked("  ", Role::Muted, marked("  ", Role::Muted, output.into_iter().skip(hidden).collect()));
                let output = if is_open {
                    wrapped(output, 4)
                } else {
                    output.into_iter().map(|line| clipped(line, width)).collect()
                };
                let cut = (hidden > 0 && !output.is_empty()).then(|| marked("  ", Role::Muted, vec![more(hidden)]));
                let title = if *ok {
                    event_lines(finished).into_iter().map(|line| clipped(line, width)).collect()
                } else {
                    wrapped(event_lines(finished), 4)
                };
                title.into_iter().chain(cut.into_iter().flatten()).chain(output).collect()
            }
            Self::Diff { file, is_asked_for } => {
                let (hunks, left) = start_of(
                    &file.hunks,
                    if is_open != *is_asked_for {
                        OPEN_LINES
                    } else if is_terse {
                        0
                    } else {
                        2 * FOLDED_LINES
                    },
                );
                let rows = File::of_diff(&FileDiff { hunks: hunks.to_owned(), ..file.clone() }).into_rows(width);
                rows.into_iter().chain((left > 0 && !hunks.is_empty()).then(|| more(left))).collect()
            }
            Self::Listing(rows) => {
                let column = rows.iter().map(|(term, _)| term.width()).max().unwrap_or(0).min(width / 2);
                let row = |(term, about): &(String, String)| {
                    let about = text::printable(&text::abridge(about, 2000)).replace('\n', " ");
                    Line::from(vec![
                        Span::styled(format!("  {}  ", text::pad(&text::headline(term, column), column)), Role::Key),
                        about.into(),
                    ])
                };
                wrapped(rows.iter().map(row).collect(), column + 4)
            }
            Self::Command(command) => wrapped(marked("$ ", Role::Attention, lines(command.trim(), Role::Heading)), 2),
            Self::Notice(event) | Self::Tool(event, _) => wrapped(event_lines(event), 2),
            Self::Detail(text) => wrapped(event_lines(&Event::note(Level::Info, text)), 2),
        }
    }

    /// As it is copied: Markdown as it was written.
    pub fn text(&self) -> String {
        match self {
            Self::User(text) => format!("\n> {}\n\n", text.replace('\n', "\n> ")),
            Self::Reply { piece, .. } => piece.text.clone(),
            Self::Diff { file, .. } => format!("\n{}", diff_text(std::slice::from_ref(file))),
            Self::Command(command) => format!("$ {command}\n"),
            other => plain_text(other.rows(400, false, &Facts::default())),
        }
    }
}

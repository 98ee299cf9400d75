//! An agent's events as lines.

use ratatui::text::{Line, Span};

use crate::protocol::{Event, Level, Phase, Recorded};
use crate::text;
use crate::tui::theme::Role;
use crate::tui::widgets::lines;

/// Some of a Lane's transcript.
#[derive(Debug, Default)]
pub struct Transcribed {
    /// The numbers of the events that it follows, and ends with.
    pub after: u64,
    pub last: u64,
    pub lines: Vec<Line<'static>>,
    /// What was under way at its end.
    pub doing: Option<String>,
}

impl Transcribed {
    pub fn of(after: u64, events: &[Recorded]) -> Self {
        Self {
            after,
            last: events.last().map_or(after, |recorded| recorded.seq),
            lines: events.iter().flat_map(|recorded| event_lines(&recorded.event)).collect(),
            doing: events.last().and_then(|recorded| doing(&recorded.event)),
        }
    }
}

/// What `event` begins.
pub fn doing(event: &Event) -> Option<String> {
    match event {
        Event::ToolStarted { name, subject } => Some(text::headline(&format!("{name} {subject}"), 200)),
        Event::Output { .. } => Some("running".to_owned()),
        Event::Phase { phase: phase @ (Phase::Preparing | Phase::Verifying | Phase::Landing) } => {
            Some(phase.to_string())
        }
        _ => None,
    }
}

pub fn marked(mark: &'static str, role: Role, text: Vec<Line<'static>>) -> Vec<Line<'static>> {
    let marks = [mark].into_iter().chain(std::iter::repeat("  "));
    text.into_iter()
        .zip(marks)
        .map(|(line, mark)| Line::from_iter([Span::styled(mark, role)].into_iter().chain(line)))
        .collect()
}

pub fn event_lines(event: &Event) -> Vec<Line<'static>> {
    match event {
        Event::Said { text } => marked("» ", Role::Accent, lines(&text::abridge(text.trim(), 4000), Role::Text)),
        Event::User { text } => marked("› ", Role::Key, lines(&text::abridge(text.trim(), 4000), Role::Heading)),
        Event::Output { text } => marked("  ", Role::Muted, lines(text, Role::Muted)),
        Event::ToolFinished { name, subject, ok, result } => {
            let name = if matches!(&**name, "bash" | "exec") {
                "$ ".to_owned()
            } else {
                format!("{:<5} ", text::headline(name, 20))
            };
            vec![Line::from(vec![
                Span::styled(if *ok { "  " } else { "! " }, Role::Warning),
                Span::styled(name, Role::Accent),
                Span::raw(text::headline(subject, 200)),
                Span::styled(
                    format!("  {}", text::headline(result, 200)),
                    if *ok { Role::Muted } else { Role::Warning },
                ),
            ])]
        }
        Event::Checked { check } if check.passed => {
            marked("✓ ", Role::Success, lines(&check.to_string(), Role::Success))
        }
        Event::Checked { check } => {
            let output = lines(&text::abridge(check.output.trim_end(), 1200), Role::Muted);
            marked("✗ ", Role::Error, [lines(&check.to_string(), Role::Error), output].concat())
        }
        Event::Note { level, text } => {
            let (mark, role) = match level {
                Level::Info => ("· ", Role::Muted),
                Level::Success => ("✓ ", Role::Success),
                _ => ("! ", (*level).into()),
            };
            marked(mark, role, lines(&text::abridge(text, 2000), role))
        }
        _ => Vec::new(),
    }
}

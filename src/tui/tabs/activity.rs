//! What this process's jobs are doing, and the loop's log.

use std::collections::BTreeMap;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use crate::protocol::{Event, Phase, Timestamp, age};
use crate::text;
use crate::tui::keys::Action;
use crate::tui::model::Shared;
use crate::tui::widgets::{Pane, lines, notice, panel, plain_text};
use crate::work::Update;

const MAX_LOG_LINES: usize = 10_000;
const LANE_COLUMNS: usize = 20;

struct RunningJob {
    lane: String,
    since: Timestamp,
    phase: Option<Phase>,
    /// The tool that it is running, or the end of what the model is saying.
    doing: String,
}

#[derive(Default)]
pub struct Activity {
    jobs: BTreeMap<usize, RunningJob>,
    log: Vec<Line<'static>>,
    pane: Pane,
}

impl Activity {
    pub fn running(&self) -> usize {
        self.jobs.len()
    }

    pub fn hear(&mut self, update: Update, shared: &Shared) {
        match update {
            Update::JobStarted { job, lane, at } => {
                drop(self.jobs.insert(job, RunningJob { lane, since: at, phase: None, doing: String::new() }))
            }
            Update::JobEnded { job } => drop(self.jobs.remove(&job)),
            Update::Event { job, lane, at, event } => {
                if let Some(job) = job.and_then(|job| self.jobs.get_mut(&job)) {
                    job.follow(&event);
                }
                self.write(at, &lane, &event, shared);
            }
        }
    }

    fn write(&mut self, at: Timestamp, lane: &str, event: &Event, shared: &Shared) {
        let Some((level, message)) = event.log_line() else { return };
        let mut margin = vec![
            Span::styled(shared.clock(at) + " ", shared.theme.muted),
            Span::styled(text::pad(lane, LANE_COLUMNS) + " ", shared.theme.accent),
        ];
        for line in lines(&message, shared.theme.level(level)) {
            let margin = std::mem::replace(&mut margin, vec![Span::raw(" ".repeat(LANE_COLUMNS + 10))]);
            self.log.push(margin.into_iter().chain(line.spans).collect());
        }
        if self.log.len() > MAX_LOG_LINES {
            self.log.drain(..MAX_LOG_LINES / 10);
            self.pane.lose_lines(MAX_LOG_LINES / 10);
        }
    }

    pub fn act(&mut self, action: Action) {
        if let Action::Move(motion) = action {
            self.pane.scroll(motion);
        }
    }

    pub fn text(&self) -> String {
        plain_text(&self.log)
    }

    pub fn view(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        let theme = &shared.theme;
        let height = (shared.jobs as u16).saturating_add(2).min(area.height / 2);
        let [top, bottom] = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area);
        let inside = panel(frame, top, "Jobs", theme);
        let row = |number: usize| match self.jobs.get(&number) {
            None => Line::styled(format!("{number:>2} · idle"), theme.muted),
            Some(job) => Line::from(vec![
                Span::styled(format!("{number:>2} "), theme.muted),
                Span::styled(format!("◐ {} ", text::pad(&job.lane, LANE_COLUMNS + 4)), theme.accent),
                Span::raw(text::pad(job.phase.map_or("starting", Into::into), 10)),
                Span::styled(format!("{:>4}  {}", age(job.since, shared.now), job.doing), theme.muted),
            ]),
        };
        frame.render_widget(
            Paragraph::new((1..=shared.jobs).map(row).take(inside.height.into()).collect::<Vec<_>>()),
            inside,
        );
        let inside = panel(frame, bottom, "Log", theme);
        if self.log.is_empty() {
            notice(frame, inside, "Waiting for work. Press n to post a task.", theme);
        }
        self.pane.draw(frame, inside, &self.log, LANE_COLUMNS + 10);
    }
}

impl RunningJob {
    fn follow(&mut self, event: &Event) {
        match event {
            Event::Phase { phase } => (self.phase, self.doing) = (Some(*phase), String::new()),
            Event::ToolStarted { name, subject } => self.doing = format!("{name} {subject}"),
            Event::Delta { text } => {
                self.doing.push_str(&text::printable(text).replace('\n', " "));
                self.doing.drain(..self.doing.ceil_char_boundary(self.doing.len().saturating_sub(60)));
            }
            _ => self.doing.clear(),
        }
    }
}

//! What this process's jobs are doing, and the loop's log.

use std::collections::BTreeMap;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::transcript::{doing, event_lines};
use super::{Outcome, TabView};
use crate::protocol::{Event, Phase, Timestamp};
use crate::text;
use crate::tui::keys::Action;
use crate::tui::messages::Crew;
use crate::tui::model::Shared;
use crate::tui::theme::Role;
use crate::tui::widgets::{Pane, clipped, draw_rows, footnote, heading, notice, panel, plain_text};
use crate::work::Update;

const MAX_LOG_LINES: usize = 5000;
const LANE_COLUMNS: usize = 20;
/// The clock, the Lane and the mark.
const MARGIN: usize = LANE_COLUMNS + 12;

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
                for (row, line) in event_lines(&event).into_iter().enumerate() {
                    let (clock, lane) = if row == 0 { (shared.clock(at), &*lane) } else { Default::default() };
                    let margin =
                        [Span::styled(format!("{clock:9}"), Role::Muted), text::pad(lane, LANE_COLUMNS + 1).into()];
                    self.log.push(margin.into_iter().chain(line).collect());
                }
                self.pane.trim(&mut self.log, MAX_LOG_LINES);
            }
        }
    }

    fn job_row(&self, number: usize, shared: &Shared) -> Line<'static> {
        let Some(job) = self.jobs.get(&number) else {
            return Span::styled(format!("{number:>2} · idle"), Role::Muted).into();
        };
        Line::from(vec![
            Span::styled(format!("{number:>2} "), Role::Muted),
            Span::styled(format!("{} ", shared.spinner()), Role::Accent),
            Span::styled(text::pad(&job.lane, LANE_COLUMNS + 5), Role::Heading),
            Span::styled(text::pad(job.phase.map_or("starting", Into::into), 10), Role::Accent),
            Span::styled(format!("{:>4}  {}", shared.age(job.since), job.doing), Role::Muted),
        ])
    }
}

impl TabView for Activity {
    fn act(&mut self, action: Action, _: &Shared) -> Outcome {
        if let Action::Move(motion) = action {
            self.pane.scroll(motion);
        }
        Outcome::Nothing
    }

    fn hints(&self, _: &Shared) -> Vec<Action> {
        vec![Action::NewAsk, Action::Workers, Action::MoreJobs, Action::FewerJobs, Action::Model, Action::Copy]
    }

    fn text(&self, _: &Shared) -> String {
        plain_text(self.log.iter().cloned())
    }

    fn view(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        let jobs = self.jobs.keys().copied().fold(if shared.crew == Crew::Off { 1 } else { shared.jobs }, usize::max);
        let height = (jobs as u16).saturating_add(2).min(area.height / 2);
        let [top, bottom] = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area);
        let inside = panel(frame, top, heading("Jobs"), false);
        if shared.crew == Crew::Off {
            notice(frame, inside, &shared.keymap.spell("The workers are stopped. Press {workers} to start them."));
        } else {
            draw_rows(frame, inside, (1..=jobs).map(|job| clipped(self.job_row(job, shared), inside.width.into())));
        }
        footnote(frame, inside, &shared.author, Role::Muted);
        let inside = panel(frame, bottom, heading("Log"), true);
        if self.log.is_empty() {
            notice(frame, inside, &shared.when_empty("Waiting for work\nPress {new_ask} to post a task."));
        }
        self.pane.draw(frame, inside, &self.log, MARGIN);
    }
}

impl RunningJob {
    fn follow(&mut self, event: &Event) {
        match event {
            Event::Phase { phase } => (self.phase, self.doing) = (Some(*phase), String::new()),
            Event::Delta { text } => {
                self.doing.push_str(&text::printable(text).replace('\n', " "));
                self.doing.drain(..self.doing.ceil_char_boundary(self.doing.len().saturating_sub(60)));
            }
            _ => self.doing = doing(event).unwrap_or_default(),
        }
    }
}

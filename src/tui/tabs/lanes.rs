//! Every task, with what needs a person first, and the transcript of the selected one.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use crate::forge::ops::{AskRetry, TranscriptRead};
use crate::protocol::{Ask, AskId, AskKind, LaneId, Phase, Recorded, age};
use crate::text;
use crate::tui::board::{State, TaskRow};
use crate::tui::keys::Action;
use crate::tui::model::{Effect, Shared};
use crate::tui::theme::{Look, Theme};
use crate::tui::widgets::{Pane, Window, lines, list_row, notice, panel, plain_text};

/// All the columns but the name.
const FIXED_COLUMNS: usize = 37;

#[derive(Default)]
pub struct Lanes {
    /// None until the user moves, which keeps the selection on whatever most needs them.
    selected: Option<AskId>,
    window: Window,
    is_open: bool,
    detail: Pane,
    transcript: Transcript,
}

#[derive(Default)]
struct Transcript {
    lane: Option<LaneId>,
    last: u64,
    lines: Vec<Line<'static>>,
}

fn sign(state: State, theme: &Theme) -> (&'static str, Look) {
    match state {
        State::Stuck => ("!", theme.error),
        State::Waiting => ("!", theme.warning),
        State::NeedsReview => ("●", theme.attention),
        State::Busy | State::Approved => ("◐", theme.accent),
        State::Queued | State::After => ("·", Look::default()),
        State::Done => ("✓", theme.success),
        State::Closed => ("×", theme.muted),
    }
}

impl Lanes {
    fn position(&self, shared: &Shared) -> usize {
        self.selected.as_ref().and_then(|id| shared.board.rows.iter().position(|row| row.id == *id)).unwrap_or(0)
    }

    pub fn current<'a>(&self, shared: &'a Shared) -> Option<(&'a TaskRow, &'a Ask)> {
        let row = shared.board.rows.get(self.position(shared))?;
        Some((row, shared.board.ask(&row.step)?))
    }

    /// The Lane that a new Ask goes into, when one is open.
    pub fn open_lane(&self, shared: &Shared) -> Option<LaneId> {
        self.current(shared).filter(|_| self.is_open)?.1.work_lane.clone()
    }

    pub fn act(&mut self, action: Action, shared: &Shared) -> Vec<Effect> {
        let Some((row, step)) = self.current(shared) else { return Vec::new() };
        match action {
            Action::Move(motion) if self.is_open => self.detail.scroll(motion),
            Action::Move(motion) => {
                let position = self.window.moved(self.position(shared), motion, shared.board.rows.len());
                self.selected = shared.board.rows.get(position).map(|row| row.id.clone());
            }
            Action::Open => (self.is_open, self.selected) = (true, Some(row.id.clone())),
            Action::Back => (self.is_open, self.detail) = (false, Pane::default()),
            Action::Retry => return vec![Effect::Retry(AskRetry { repo: step.repo.clone(), id: step.id.clone() })],
            _ => {}
        }
        Vec::new()
    }

    /// Asks for what is new in the selected Lane's transcript.
    pub fn refresh(&mut self, shared: &Shared) -> Vec<Effect> {
        let step = self.current(shared).map(|(_, step)| step);
        let lane = step.and_then(|step| step.work_lane.clone());
        if lane != self.transcript.lane {
            self.transcript = Transcript { lane: lane.clone(), ..Transcript::default() };
        }
        let read =
            |(step, lane): (&Ask, _)| TranscriptRead { repo: step.repo.clone(), lane, after: self.transcript.last };
        step.zip(lane).map(read).map(Effect::LoadTranscript).into_iter().collect()
    }

    pub fn add_to_transcript(&mut self, lane: &LaneId, events: Vec<Recorded>, theme: &Theme) {
        let transcript = &mut self.transcript;
        for recorded in events.into_iter().filter(|_| transcript.lane.as_ref() == Some(lane)).collect::<Vec<_>>() {
            if recorded.seq > transcript.last {
                transcript.last = recorded.seq;
                transcript.lines.extend(
                    recorded.event.log_line().into_iter().flat_map(|(level, text)| lines(&text, theme.level(level))),
                );
            }
        }
    }

    pub fn text(&self, shared: &Shared) -> String {
        match self.current(shared).filter(|_| self.is_open) {
            Some((row, step)) => plain_text(summary(row, step, shared).iter().chain(&self.transcript.lines)),
            None => plain_text(&shared.board.rows.iter().map(|row| table_row(row, 30, shared)).collect::<Vec<_>>()),
        }
    }

    pub fn view(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        let Some((row, step)) = self.current(shared) else {
            let inside = panel(frame, area, "Lanes", &shared.theme);
            return notice(frame, inside, shared.when_empty("No tasks yet. Press n to post one."), &shared.theme);
        };
        if self.is_open {
            return self.view_detail(frame, area, row, step, shared);
        }
        let table_height = (shared.board.rows.len().min(1000) as u16 + 3).min(area.height * 3 / 5);
        let [list, detail] = if area.width >= 110 {
            Layout::horizontal([Constraint::Length(66), Constraint::Fill(1)]).areas(area)
        } else {
            Layout::vertical([Constraint::Length(table_height), Constraint::Fill(1)]).areas(area)
        };
        self.view_table(frame, list, shared);
        self.view_detail(frame, detail, row, step, shared);
    }

    fn view_table(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        let (theme, rows) = (&shared.theme, &shared.board.rows);
        let inside = panel(frame, area, &format!("Lanes · {}", rows.len()), theme);
        let name_width = usize::from(inside.width).saturating_sub(FIXED_COLUMNS).max(8);
        let header = Line::styled(
            format!("   {} {:<9} {:<10} {:>4} {:>7}", text::pad("LANE", name_width), "AGENT", "STATE", "AGE", "TOKENS"),
            theme.muted,
        );
        let selected = self.position(shared);
        let shown = self.window.rows(selected, rows.len(), inside.height.saturating_sub(1));
        let body = shown.map(|at| list_row(table_row(&rows[at], name_width, shared), at == selected, theme));
        frame.render_widget(Paragraph::new([header].into_iter().chain(body).collect::<Vec<_>>()), inside);
    }

    fn view_detail(&self, frame: &mut Frame<'_>, area: Rect, row: &TaskRow, step: &Ask, shared: &Shared) {
        let theme = &shared.theme;
        let inside = panel(frame, area, &format!("{} · {}", shared.board.name_of(step), row.id), theme);
        let mut top = summary(row, step, shared);
        if self.is_open {
            top.extend(history(row, step, shared));
            top.extend(self.transcript.lines.iter().cloned());
            self.detail.draw(frame, inside, &top, 2);
            return;
        }
        let wanted: usize = top
            .iter()
            .map(|line| line.width().div_ceil(usize::from(inside.width).saturating_sub(4).max(1)).max(1))
            .sum();
        let room = if self.transcript.lines.is_empty() { inside.height } else { inside.height.div_ceil(3) * 2 };
        let [head, tail] =
            Layout::vertical([Constraint::Length(wanted.min(room.into()) as u16), Constraint::Fill(1)]).areas(inside);
        Pane::from_top().draw(frame, head, &top, 0);
        Pane::default().draw(frame, tail, &self.transcript.lines, 2);
    }
}

fn table_row(row: &TaskRow, name_width: usize, shared: &Shared) -> Line<'static> {
    let (board, theme) = (&shared.board, &shared.theme);
    let (Some(first), Some(step)) = (board.ask(&row.id), board.ask(&row.step)) else { return Line::default() };
    let lane = board.lane_of(step);
    let (mark, look) = sign(row.state, theme);
    let repo = if board.repos.len() > 1 { format!("{}/", step.repo.name()) } else { String::new() };
    let agent = step
        .holder
        .as_ref()
        .or(lane.and_then(|lane| lane.agent.as_ref()))
        .map(|agent| text::headline(agent.short(), 9));
    let tokens = lane.filter(|lane| lane.tokens > 0).map(|lane| text::brief_number(lane.tokens));
    Line::from(vec![
        Span::styled(format!("{mark} "), look),
        Span::raw(text::pad(&format!("{repo}{}", board.name_of(step)), name_width)),
        Span::styled(format!(" {} ", text::pad(&agent.unwrap_or_default(), 9)), theme.muted),
        Span::styled(text::pad(&board.word_for(row), 10), look),
        Span::styled(
            format!(
                " {:>4} {:>7}",
                age(step.claimed_at.unwrap_or(first.created_at), shared.now),
                tokens.unwrap_or_default()
            ),
            theme.muted,
        ),
    ])
}

/// The task, how far it has come, and what holds it up.
fn summary(row: &TaskRow, step: &Ask, shared: &Shared) -> Vec<Line<'static>> {
    let theme = &shared.theme;
    let lane = shared.board.lane_of(step);
    let task = if step.description().is_empty() {
        step.payload.to_string()
    } else {
        text::abridge(step.description(), 2000).into_owned()
    };
    let mut summary = lines(&task, theme.heading);
    let reached = match (&step.kind, row.state) {
        (AskKind::Other(_) | AskKind::Onboard, _) | (_, State::Closed) => None,
        (_, State::Done) => lane.and_then(|lane| lane.landed.as_ref()).map(|_| 5),
        (AskKind::SubmitChangeset, _) => Some(4),
        (AskKind::ChangesetReview, _) => Some(3),
        (_, State::Queued | State::After) => Some(0),
        _ => Some(if lane.is_some_and(|lane| lane.phase == Some(Phase::Verifying)) { 2 } else { 1 }),
    };
    summary.extend(reached.map(|reached| {
        let stage = |(at, name): (usize, &str)| match at.cmp(&reached) {
            std::cmp::Ordering::Less => Span::styled(format!("✓ {name}  "), theme.success),
            std::cmp::Ordering::Equal => {
                Span::styled(format!("{} {name}  ", sign(row.state, theme).0), sign(row.state, theme).1)
            }
            std::cmp::Ordering::Greater => Span::styled(format!("· {name}  "), theme.muted),
        };
        ["claim", "work", "verify", "review", "land"].into_iter().enumerate().map(stage).collect::<Line<'_>>()
    }));
    let next = match row.state {
        State::NeedsReview => "Press a to see the change.",
        State::Stuck | State::Queued if step.kind == AskKind::Onboard => {
            "Run its `zz ladder` command again to resume it."
        }
        State::Stuck | State::Closed => "Press r to retry it.",
        State::Queued | State::Approved if shared.jobs == 0 => "A worker will take it: run `zz work`.",
        _ => "",
    };
    summary.extend(lines(next, theme.muted));
    summary.extend(lines(step.reason.as_deref().unwrap_or_default(), sign(row.state, theme).1));
    summary.push(Line::default());
    summary
}

fn history(row: &TaskRow, step: &Ask, shared: &Shared) -> Vec<Line<'static>> {
    let entries =
        shared.board.entries.iter().filter(|entry| entry.ask == row.id || Some(&entry.lane) == step.work_lane.as_ref());
    let coordinators = shared
        .board
        .lane_of(step)
        .map(|lane| lane.coordinators.iter().map(|agent| &**agent).collect::<Vec<_>>().join(", "));
    let about = format!(
        "{} · coordinated by {}",
        text::count(row.asks, "Ask"),
        coordinators.unwrap_or_else(|| "the repo's maintainers".into())
    );
    let entries = entries.map(|entry| super::protocol::entry_line(entry, None, shared));
    lines(&about, shared.theme.muted).into_iter().chain(entries).chain([Line::default()]).collect()
}

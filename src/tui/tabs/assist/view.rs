//! The tab, from the top: the transcript, what is under way, what waits, the tray and the composer.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::{Line, Span};

use super::Assist;
use super::entry::without_colours;
use crate::assist::Stance;
use crate::config::PermissionMode;
use crate::protocol::Stage;
use crate::text;
use crate::tui::keys::Action;
use crate::tui::model::{Shared, Target};
use crate::tui::theme::Role;
use crate::tui::widgets::{clipped, draw_rows, footnote, heading, lines, notice, panel, spread, wrap};

const TRAY_ROWS: usize = 8;
const OUTPUT_ROWS: usize = 4;
const WAITING_ROWS: usize = 3;
const STAGES: [(Stage, &str); 5] = [
    (Stage::Context, "context"),
    (Stage::Plan, "plan"),
    (Stage::Patch, "patch"),
    (Stage::Validate, "validate"),
    (Stage::Verify, "verify"),
];

impl Assist {
    pub(super) fn draw(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        let (width, most) = (area.width.saturating_sub(4), (area.height / 3).max(1));
        let state = self.state_rows(width.into(), shared);
        let tray = if self.is_asking() || !self.has_focus() {
            0
        } else {
            self.tray.rows().min(TRAY_ROWS).min(area.height.saturating_sub(most + 3).into()) as u16
        };
        let foot = self
            .asking
            .as_ref()
            .map_or_else(|| self.composer.editor.height(width.saturating_sub(2), most) + 2, |it| it.height());
        let heights = [
            Constraint::Fill(1),
            Constraint::Length(state.len() as u16),
            Constraint::Length(tray),
            Constraint::Length(foot),
        ];
        let [body, state_area, tray, foot] = Layout::vertical(heights).areas(area);
        let body = body.inner(Margin::new(1, 0));
        if self.transcript.is_empty() {
            notice(frame, body, &shared.keymap.spell(&self.welcome(shared)));
        } else {
            self.transcript.view(
                frame,
                Rect { y: body.y + body.height.min(1), height: body.height.saturating_sub(1), ..body },
                shared,
            );
        }
        draw_rows(frame, state_area.inner(Margin::new(1, 0)), state);
        self.tray.view(frame, tray.inner(Margin::new(2, 0)), shared);
        match &self.asking {
            Some(asking) => asking.view(frame, foot, !self.composer.editor.is_empty(), shared),
            None => self.draw_composer(frame, foot, shared),
        }
    }

    fn welcome(&self, shared: &Shared) -> String {
        let queue = match shared.board.repos.is_empty() {
            _ if !shared.board.is_loaded => " ",
            true => "/link gives this repo a queue, in which agents work on their own.",
            false => "/ask hands a task to an agent in the queue, while you carry on.",
        };
        match self.stance() {
            Stance::Nowhere => {
                "No conversation yet\nClaim an Ask with {claim} in another tab, or with /claim here.\nFor a chat about a clone, run `zz` alone there.".to_owned()
            }
            _ => format!("What shall we work on?\nAsk about the code, or ask for a change. /undo takes it back.\n{queue}"),
        }
    }

    /// What is under way and what waits, after a row that parts them from the transcript.
    fn state_rows(&self, width: usize, shared: &Shared) -> Vec<Line<'static>> {
        let mut rows = vec![Line::default()];
        if !self.transcript.is_following() {
            rows[0] = Line::styled(shared.keymap.spell("↓ {page_down} for more"), Role::Attention).right_aligned();
        }
        if let (Some(Err(why)), false) = (&self.model, self.is_busy()) {
            let advice = format!(
                "There is no model to talk to. {why}\n/model chooses one. Commands and the other tabs work without."
            );
            rows.extend(lines(&advice, Role::Warning).iter().flat_map(|line| wrap(line, width, 0)).take(6));
        }
        if self.is_busy() && !self.is_asking() {
            let output = lines(&without_colours(&self.progress.output), Role::Muted);
            rows.extend(
                output.iter().skip(output.len().saturating_sub(OUTPUT_ROWS)).map(|line| clipped(line.clone(), width)),
            );
            rows.push(self.progress_row(width, shared));
        }
        let waiting = &self.queue.waiting;
        let row =
            |line: &str| Line::styled(format!("↳ {}", text::headline(line, width.saturating_sub(2))), Role::Muted);
        rows.extend(waiting.iter().take(WAITING_ROWS).map(|line| row(line)));
        rows.extend((waiting.len() > WAITING_ROWS).then(|| row(&format!("and {} more", waiting.len() - WAITING_ROWS))));
        rows.extend(
            self.queue
                .is_paused
                .then(|| Line::styled("The queue is paused. /queue resume, retry or clear.", Role::Warning)),
        );
        rows
    }

    fn progress_row(&self, width: usize, shared: &Shared) -> Line<'static> {
        let (progress, mut bar) = (&self.progress, Line::default());
        let current = STAGES.iter().position(|(stage, _)| Some(*stage) == progress.stage);
        for (at, (_, name)) in STAGES.iter().enumerate().filter(|_| progress.stage.is_some() && width >= 70) {
            let (mark, role) = match current {
                Some(current) if at < current => ("✓", Role::Muted),
                Some(current) if at == current => ("●", Role::Accent),
                _ => ("·", Role::Border),
            };
            bar.push_span(Span::styled(format!(" {mark} {name}"), role));
        }
        let doing = if progress.is_stopping { "stopping" } else { progress.doing.as_deref().unwrap_or("working") };
        let (elapsed, room) =
            (progress.since.map(|since| shared.age(since)).unwrap_or_default(), width.saturating_sub(bar.width() + 22));
        let left = vec![
            Span::styled(format!("{} ", shared.spinner()), Role::Accent),
            Span::raw(text::headline(doing, room.max(8))),
            Span::styled(format!("  {elapsed} · esc stops"), Role::Muted),
        ];
        spread(left.into(), bar, width)
    }

    fn draw_composer(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        let facts = &self.transcript.facts;
        let title = match facts.stance {
            _ if self.tray.is_searching => "Search what you have sent".to_owned(),
            Stance::Work => format!("Working on {}", facts.title),
            Stance::Review => format!("Reviewing {}", facts.title),
            _ if facts.title.is_empty() => "Chat".to_owned(),
            _ => format!("Chat in {}", facts.title),
        };
        let inside = panel(frame, area, heading(&title), self.has_focus());
        shared.on(area, Target::Click(Action::Compose));
        let [mark, typed] = Layout::horizontal([Constraint::Length(2), Constraint::Fill(1)]).areas(inside);
        draw_rows(frame, mark, [Line::styled("›", if self.has_focus() { Role::Key } else { Role::Muted })]);
        self.composer.editor.draw(frame, typed, self.has_focus());
        if self.composer.editor.is_empty() {
            let placeholder = match facts.stance {
                Stance::Work => "Ask for a change, or /submit. esc pauses",
                Stance::Review => "Ask about it, or /approve, /request-changes. esc pauses",
                _ => "Write here. / for commands, @ for files, ! for the shell",
            };
            draw_rows(frame, typed, [Line::styled(placeholder, Role::Muted)]);
        }
        if let Some(model) = &self.model {
            let (name, window) = model.as_ref().map_or(("no model", 1), |(name, window)| (name, *window));
            let used = format!("{}% of context", (self.tokens.saturating_mul(100) / window.max(1)).min(100));
            let mut parts = vec![text::headline(name, 36), facts.flow.to_string(), facts.mode.to_string()];
            parts.extend((self.tokens > 0).then_some(used));
            footnote(
                frame,
                inside,
                &parts.join(" · "),
                if facts.mode == PermissionMode::Yolo { Role::Warning } else { Role::Muted },
            );
        }
    }
}

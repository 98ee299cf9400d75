//! The changes that wait for approval, one at a time.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use crate::error::Result;
use crate::forge::ops::GitDiff;
use crate::protocol::{Ask, AskId, FileDiff, Proposal, Ticket};
use crate::text;
use crate::tui::board::State;
use crate::tui::keys::Action;
use crate::tui::model::{Effect, Shared};
use crate::tui::theme::Theme;
use crate::tui::widgets::{Pane, Window, lines, list_row, notice, panel, plain_text};

#[derive(Default)]
pub struct Review {
    /// The review Ask on screen.
    selected: Option<AskId>,
    /// None while it loads.
    document: Option<Result<Vec<Line<'static>>>>,
    pane: Pane,
    window: Window,
}

fn queue(shared: &Shared) -> impl Iterator<Item = &Ask> {
    shared.board.in_state(State::NeedsReview).iter().filter_map(|row| shared.board.ask(&row.step))
}

impl Review {
    fn position(&self, shared: &Shared) -> Option<usize> {
        queue(shared).position(|ask| Some(&ask.id) == self.selected.as_ref())
    }

    /// The change on screen. There is none to answer until its diff has been shown.
    pub fn on_screen(&self, shared: &Shared) -> Option<Ticket> {
        let ask = queue(shared).nth(self.position(shared)?).filter(|_| matches!(self.document, Some(Ok(_))))?;
        Some(Ticket::by_hand(ask.repo.clone(), ask.id.clone()))
    }

    /// Moves on when the change on screen has been answered.
    pub fn refresh(&mut self, shared: &Shared) -> Vec<Effect> {
        if self.position(shared).is_some() { Vec::new() } else { self.select(queue(shared).next()) }
    }

    pub fn select(&mut self, ask: Option<&Ask>) -> Vec<Effect> {
        *self = Self { selected: ask.map(|ask| ask.id.clone()), pane: Pane::from_top(), ..Self::default() };
        let Some(ask) = ask else { return Vec::new() };
        match ask.payload_as::<Proposal>() {
            Ok(proposal) => {
                return vec![Effect::LoadDiff(ask.id.clone(), GitDiff { repo: ask.repo.clone(), head: proposal.head })];
            }
            Err(error) => self.document = Some(Err(error)),
        }
        Vec::new()
    }

    pub fn show(&mut self, id: &AskId, files: Result<Vec<FileDiff>>, shared: &Shared) {
        if let Some(ask) = shared.board.ask(id).filter(|_| self.selected.as_ref() == Some(id)) {
            self.document = Some(files.and_then(|files| Ok(document(ask, &ask.payload_as()?, &files, &shared.theme))));
        }
    }

    pub fn act(&mut self, action: Action, shared: &Shared) -> Vec<Effect> {
        match action {
            Action::Move(motion) => self.pane.scroll(motion),
            Action::Skip => {
                let next = queue(shared).nth(self.position(shared).map_or(0, |at| at + 1));
                return self.select(next.or_else(|| queue(shared).next()));
            }
            _ => {}
        }
        Vec::new()
    }

    pub fn text(&self) -> String {
        self.document.iter().flatten().map(plain_text).collect()
    }

    pub fn view(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        let (theme, waiting) = (&shared.theme, shared.board.in_state(State::NeedsReview));
        let Some(position) = self.position(shared) else {
            let inside = panel(frame, area, "Review", theme);
            return notice(
                frame,
                inside,
                shared.when_empty("No change waits for review. Submitted ones appear here."),
                theme,
            );
        };
        let name =
            |at: usize| shared.board.ask(&waiting[at].step).map(|ask| shared.board.name_of(ask)).unwrap_or_default();
        let [list, main] =
            Layout::horizontal([Constraint::Length(if area.width >= 110 { 32 } else { 0 }), Constraint::Fill(1)])
                .areas(area);
        let inside = panel(frame, list, "Waiting", theme);
        let rows = self
            .window
            .rows(position, waiting.len(), inside.height)
            .map(|at| list_row(name(at).into(), at == position, theme));
        frame.render_widget(Paragraph::new(rows.collect::<Vec<_>>()), inside);

        let inside = panel(frame, main, &format!("{} · {} of {}", name(position), position + 1, waiting.len()), theme);
        match &self.document {
            None => notice(frame, inside, "Reading the change…", theme),
            Some(Err(error)) => notice(frame, inside, &error.with_hint(), theme),
            Some(Ok(lines)) => {
                let below = self.pane.draw(frame, inside, lines, 1);
                if let Some(edge) = main.rows().next_back().filter(|_| below > 0) {
                    let more = Line::styled(
                        format!(" ↓ {} ", text::count(below, "more line")),
                        Style::reset().patch(theme.attention),
                    );
                    frame.render_widget(more.right_aligned(), Rect { width: edge.width.saturating_sub(2), ..edge });
                }
            }
        }
    }
}

fn document(ask: &Ask, proposal: &Proposal, files: &[FileDiff], theme: &Theme) -> Vec<Line<'static>> {
    let mut document = lines(&proposal.description, theme.heading);
    document.extend(lines(&format!("{} by {}", proposal.head.short(), ask.from), theme.muted));
    let verified =
        if proposal.verify.as_ref().is_some_and(|check| check.passed) { theme.success } else { theme.warning };
    document.extend(lines(&format!("verify: {}", proposal.verify_line()), verified));
    let message =
        Some(proposal.message.trim()).filter(|message| *message != crate::protocol::message_for(&proposal.description));
    for (label, text) in [("message", message.unwrap_or_default()), ("summary", &proposal.summary)] {
        document.extend(if text.is_empty() { Vec::new() } else { lines(&format!("{label}: {text}"), Style::new()) });
    }
    for file in files {
        document.push(Line::default());
        document.extend(lines(&file.title(), theme.heading));
        for line in file.hunks.lines() {
            let look = match line.as_bytes().first() {
                Some(b'+') => theme.added,
                Some(b'-') => theme.removed,
                Some(b' ') => Default::default(),
                _ => theme.muted,
            };
            document.extend(lines(line, look));
        }
    }
    document
}

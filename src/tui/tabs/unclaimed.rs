//! The Asks that are there to be taken, after the user's own paused ones.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use strum::VariantArray;

use super::{Outcome, TabView};
use crate::protocol::{Ask, AskId, AskStatus, Class, Slug};
use crate::text;
use crate::tui::board::Task;
use crate::tui::keys::Action;
use crate::tui::messages::Load;
use crate::tui::model::{Shared, Target};
use crate::tui::theme::Role;
use crate::tui::widgets::{List, Pane, heading, lines, list_and_detail, notice, panel, plain_text, spread};

#[derive(Debug, Clone, Copy, Default, PartialEq, strum::Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
enum Filter {
    /// What can be claimed or resumed.
    #[default]
    Open,
    Paused,
    Claimed,
    Blocked,
    Stuck,
    All,
}

#[derive(Default)]
pub struct Unclaimed {
    filter: Filter,
    /// Positions in the board's tasks, with the revision and the filter that they are for.
    rows: (Vec<usize>, Option<(u64, Filter)>),
    list: List,
    /// The task that the selection stays on as others come and go.
    selected: Option<AskId>,
    /// Set while one is read.
    reading: Option<Pane>,
}

/// Held by hand, and so not by a worker.
fn is_mine(ask: &Ask, shared: &Shared) -> bool {
    ask.holder.as_ref().is_some_and(|holder| shared.is_me(holder)) && ask.lease_until.is_none() && ask.status.is_live()
}

impl Filter {
    fn takes(self, ask: &Ask, shared: &Shared) -> bool {
        let class = ask.kind.class();
        let is_for_a_pair = matches!(class, Class::Work | Class::Resolve | Class::Review) && shared.scope.covers(class);
        match (self, ask.status) {
            (Self::Open, status) => is_for_a_pair && (status == AskStatus::Open || is_mine(ask, shared)),
            (Self::All, _) | (Self::Paused, AskStatus::Paused) | (Self::Claimed, AskStatus::Claimed) => true,
            (Self::Blocked, AskStatus::Blocked) | (Self::Stuck, AskStatus::Stuck) => true,
            _ => false,
        }
    }
}

fn row(task: &Task, width: usize, shared: &Shared) -> Line<'static> {
    let Some(ask) = task.step() else { return Line::default() };
    let kind = if ask.kind.class() == Class::Review { "review" } else { "work" };
    let left = Line::from(vec![
        Span::styled(
            format!("{:<8}", ask.status.to_string()),
            if is_mine(ask, shared) { Role::Attention } else { Role::Muted },
        ),
        Span::styled(format!("{kind:<7}"), Role::Accent),
        Span::raw(text::headline(task.first().unwrap_or(ask).description(), 200)),
    ]);
    spread(left, Span::styled(shared.age(ask.created_at), Role::Muted).into(), width)
}

fn details(task: &Task, ask: &Ask) -> Vec<Line<'static>> {
    let holder = ask.holder.as_ref().map(|holder| format!(" · held by {holder}")).unwrap_or_default();
    let about = format!("{} · {} · {} · from {}{holder}", ask.id, ask.kind, ask.repo.name(), ask.from);
    let mut rows = [
        lines(&about, Role::Muted),
        vec![Line::default()],
        lines(task.first().unwrap_or(ask).description(), Role::Text),
    ]
    .concat();
    let said = |key: &str| ask.payload[key].as_str().filter(|text| !text.is_empty());
    let parts = [
        ("What was asked to change", said("feedback")),
        ("The author says", said("summary")),
        ("Background", said("background")),
        ("Last time", ask.reason.as_deref()),
    ];
    for (title, text) in parts.into_iter().filter_map(|(title, text)| Some((title, text?))) {
        rows.extend([Line::default(), heading(title)].into_iter().chain(lines(text, Role::Text)));
    }
    rows
}

impl Unclaimed {
    fn current<'a>(&self, shared: &'a Shared) -> Option<(&'a Task, &'a Ask)> {
        let task = shared.board.tasks.get(*self.rows.0.get(self.list.selected)?)?;
        Some((task, task.step()?))
    }
}

impl TabView for Unclaimed {
    fn act(&mut self, action: Action, shared: &Shared) -> Outcome {
        match (action, self.current(shared), &mut self.reading) {
            (Action::Status, ..) => self.filter = Filter::VARIANTS[(self.filter as usize + 1) % Filter::VARIANTS.len()],
            (Action::Claim, Some((_, ask)), _) => {
                self.reading = None;
                return Outcome::Claim(ask.repo.clone(), ask.id.clone());
            }
            (Action::Open, Some(_), None) => self.reading = Some(Pane::from_top()),
            (Action::Back, ..) => self.reading = None,
            (Action::Move(motion) | Action::Scroll(motion), _, Some(pane)) => pane.scroll(motion),
            _ => drop(self.list.act(action, self.rows.0.len())),
        }
        self.selected = self.current(shared).map(|(task, _)| task.id.clone());
        Outcome::Nothing
    }

    fn wants(&mut self, shared: &Shared) -> Vec<Load> {
        let (board, wanted) = (&shared.board, Some((shared.board.revision, self.filter)));
        if self.rows.1 != wanted {
            let step = |at: &usize| board.tasks[*at].step();
            let mut rows = board.order.clone();
            rows.retain(|at| step(at).is_some_and(|ask| self.filter.takes(ask, shared)));
            rows.sort_by_key(|at| !step(at).is_some_and(|ask| is_mine(ask, shared)));
            let kept = rows.iter().position(|at| Some(&board.tasks[*at].id) == self.selected.as_ref());
            self.reading.take_if(|_| kept.is_none());
            (self.list.selected, self.rows) = (kept.unwrap_or(0), (rows, wanted));
        }
        Vec::new()
    }

    fn repo(&self, shared: &Shared) -> Option<Slug> {
        self.current(shared).map(|(_, ask)| ask.repo.clone())
    }

    fn hints(&self, shared: &Shared) -> Vec<Action> {
        match (self.current(shared), &self.reading) {
            (None, _) => vec![Action::NewAsk, Action::Status],
            (_, None) => vec![Action::Claim, Action::Open, Action::NewAsk, Action::Status],
            _ => vec![Action::Claim, Action::Back],
        }
    }

    fn text(&self, shared: &Shared) -> String {
        plain_text(self.current(shared).map(|(task, ask)| details(task, ask)).unwrap_or_default())
    }

    fn view(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        let (rows, title) = (&self.rows.0, heading(&format!("Asks: {}", self.filter)));
        let Some((task, ask)) = self.current(shared) else {
            let inside = panel(frame, area, title, true);
            return notice(
                frame,
                inside,
                &shared.when_empty("No such Asks\nPress {new_ask} to post one, or {status} for another status."),
            );
        };
        let [list, mut detail] = list_and_detail(area, area.width / 2, rows.len());
        if self.reading.is_some() {
            detail = area;
            shared.on(area, Target::SidePane);
        } else {
            let inside = panel(frame, list, title, true);
            self.list.draw(frame, inside, rows.len(), shared, |at| {
                row(&shared.board.tasks[rows[at]], inside.width.into(), shared)
            });
        }
        let inside = panel(frame, detail, heading(&task.name), self.reading.is_some());
        self.reading.as_ref().unwrap_or(&Pane::from_top()).draw(frame, inside, &details(task, ask), 0);
    }
}

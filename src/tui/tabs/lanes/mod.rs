//! Every task, with what needs a person first, and the selected one's transcript, diff and history.

mod detail;
mod orders;
mod table;

use ratatui::Frame;
use ratatui::layout::{Margin, Rect};

use super::review::held_by;
use super::{Outcome, TabView};
use crate::forge::ops::{AskRelease, AskRetry, AskSet, Release, Steer};
use crate::protocol::{Ask, LaneId, Slug, Ticket};
use crate::tui::board::{State, Task};
use crate::tui::dialogs::{Dialog, Purpose};
use crate::tui::keys::Action;
use crate::tui::messages::{Crew, Effect, Load, Loaded};
use crate::tui::model::Shared;
use crate::tui::theme::Role;
use crate::tui::widgets::{footnote, heading, list_and_detail, notice, panel};
use detail::Detail;
use table::Table;

#[derive(Default)]
pub struct Lanes {
    table: Table,
    detail: Detail,
    is_open: bool,
}

impl Lanes {
    /// Opens the task at this position.
    pub fn open(&mut self, task: usize, shared: &Shared) {
        self.table.reveal(&shared.board.tasks[task].id);
        self.is_open = true;
    }

    fn current<'a>(&self, shared: &'a Shared) -> Option<(&'a Task, &'a Ask)> {
        let task = shared.board.tasks.get(self.table.task()?)?;
        Some((task, task.step()?))
    }

    /// The Lane that a new Ask goes into, when one is open.
    pub fn open_lane(&self, shared: &Shared) -> Option<LaneId> {
        self.current(shared).filter(|_| self.is_open)?.1.work_lane.clone()
    }
}

/// What changes a task, as opposed to the view of it.
fn steer(action: Action, task: &Task, step: &Ask, shared: &Shared) -> Outcome {
    let (repo, id) = (step.repo.clone(), step.id.clone());
    match (action, &step.holder) {
        (Action::Retry, _) => Effect::Retry(AskRetry { repo, id }).into(),
        (Action::Raise | Action::Lower, _) => {
            let priority = Some(step.priority.saturating_add(if action == Action::Raise { 1 } else { -1 }));
            Effect::Prioritise(AskSet { repo, id, priority, after: None }).into()
        }
        (Action::Release, None) => Outcome::Refuse(format!("Nobody holds {}.", task.name)),
        (Action::Release, Some(holder)) => Outcome::Open(Dialog::confirm(
            format!("Release {}?", task.name),
            format!("{holder} loses the claim, and anyone may take it."),
            Effect::Release(AskRelease { ticket: Ticket::by_hand(repo, id), why: Release::Freely }),
        )),
        (Action::Close, _) if task.state() >= State::Done => Outcome::Refuse(format!("{} is over already.", task.name)),
        (Action::Close, Some(holder)) if task.state() == State::Review => Outcome::Refuse(held_by(holder, shared)),
        (Action::Close, _) => Outcome::Open(Dialog::prompt(
            Purpose::Close { ticket: Ticket::by_hand(repo, id), name: task.name.clone() },
            "",
        )),
        _ => Outcome::Nothing,
    }
}

impl TabView for Lanes {
    fn act(&mut self, action: Action, shared: &Shared) -> Outcome {
        let repo = self.repo(shared).and_then(|slug| shared.board.repo(&slug)).or(shared.board.repos.first());
        if let Some(outcome) = repo.and_then(|repo| orders::on_repo(action, repo, shared)) {
            return outcome;
        }
        let Some((task, step)) = self.current(shared) else { return Outcome::Nothing };
        if let Some(order) = orders::on_task(action, task) {
            self.table.pin(&task.id);
            return Effect::Steer(Steer::trial(step.repo.clone(), order)).into();
        }
        match action {
            Action::Open => self.open(self.table.task().unwrap_or(0), shared),
            Action::Select(row) if self.table.is_selected(row) => return self.act(Action::Open, shared),
            Action::Back => self.is_open = false,
            Action::Claim => return Outcome::Claim(step.repo.clone(), step.id.clone()),
            Action::ShowReview if task.state() == State::Review => {
                return Outcome::Review(self.table.task().unwrap_or(0));
            }
            Action::ShowReview => return Outcome::Refuse(format!("{} has no change waiting for review.", task.name)),
            Action::Move(_) | Action::Select(_) | Action::Fold if !self.is_open => self.table.act(action, shared),
            Action::Retry | Action::Raise | Action::Lower | Action::Release | Action::Close => {
                self.table.pin(&task.id);
                return steer(action, task, step, shared);
            }
            _ => self.detail.act(action),
        }
        Outcome::Nothing
    }

    fn wants(&mut self, shared: &Shared) -> Vec<Load> {
        self.table.catch_up(shared);
        self.is_open &= self.table.task().is_some();
        self.detail.wants(self.current(shared).map(|(task, _)| task))
    }

    fn receive(&mut self, loaded: Loaded, shared: &Shared) {
        self.detail.receive(loaded, shared);
    }

    fn query(&mut self) -> Option<&mut String> {
        (!self.is_open).then_some(&mut self.table.query)
    }

    fn repo(&self, shared: &Shared) -> Option<Slug> {
        self.current(shared).map(|(_, step)| step.repo.clone())
    }

    fn hints(&self, shared: &Shared) -> Vec<Action> {
        use Action::*;
        let for_task: &[_] = match self.current(shared).map(|(task, _)| task.state()) {
            None => return vec![NewAsk, Workers, Model, Theme],
            _ if self
                .current(shared)
                .and_then(|(task, _)| task.lane.as_ref())
                .is_some_and(|it| it.status.is_braked()) =>
            {
                &[Hold]
            }
            Some(State::Review) => &[ShowReview],
            Some(State::Stuck | State::Waiting) => &[Retry, Close],
            Some(State::Busy) => &[Hold, Stop],
            Some(State::Closed) => &[Retry],
            Some(State::Queued) if shared.crew == Crew::Off => &[Workers],
            _ => &[],
        };
        let rest: &[_] = if self.is_open {
            &[NextPane, Back, NewAsk, NextHunk, Split, WholeFile, Copy]
        } else {
            &[Open, NewAsk, Workers, NextPane, Search, Model, Raise, Lower, Theme]
        };
        for_task.iter().chain(rest.iter().filter(|action| !for_task.contains(action))).copied().collect()
    }

    fn text(&self, shared: &Shared) -> String {
        match self.current(shared).filter(|_| self.is_open) {
            Some((task, step)) => self.detail.text(task, step, shared),
            None => self.table.text(shared),
        }
    }

    fn view(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        match self.current(shared) {
            Some((task, step)) if self.is_open => self.detail.view(frame, area, (task, step), true, shared),
            Some((task, step)) => {
                let [list, detail] = list_and_detail(area, (area.width / 2).min(84), self.table.len() + 1);
                self.table.view(frame, list, shared);
                footnote(frame, list.inner(Margin::new(2, 1)), &shared.board.brakes().join(" "), Role::Attention);
                self.detail.view(frame, detail, (task, step), false, shared);
            }
            None => {
                let inside = panel(frame, area, heading("Lanes"), true);
                let empty = match self.table.query.is_empty() {
                    true => "No tasks yet\nPress {new_ask} to post one, then {workers} to start an agent on it.",
                    false => "No task matches\nPress {back} to see them all.",
                };
                notice(frame, inside, &shared.when_empty(empty));
            }
        }
    }
}

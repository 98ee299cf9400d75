//! The tree of tasks. One that was posted in another's Lane is its child.

use std::collections::{HashMap, HashSet};

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use crate::protocol::AskId;
use crate::text;
use crate::tui::board::{Board, State, Task};
use crate::tui::keys::Action;
use crate::tui::model::Shared;
use crate::tui::theme::Role;
use crate::tui::widgets::{List, draw_rows, heading, panel, plain_text};

const MIN_NAME_COLUMNS: usize = 21;
const MAX_INDENT: usize = 8;
/// Each column's heading and width, and whether it is of numbers.
const COLUMNS: [(&str, usize, bool); 6] = [
    ("STATE", 10, false),
    ("AGENT", 8, false),
    ("AGE", 4, true),
    ("TOKENS", 6, true),
    ("ASKS", 4, true),
    ("COORDINATORS", 12, false),
];

struct Row {
    task: usize,
    depth: usize,
    is_last: bool,
    children: usize,
}

#[derive(Default)]
pub struct Table {
    pub query: String,
    /// None until the user moves, which keeps the selection on whatever most needs them.
    pinned: Option<AskId>,
    folded: HashSet<AskId>,
    rows: Vec<Row>,
    /// The board's revision and the query that `rows` are for.
    built_for: Option<(u64, String)>,
    list: List,
}

pub fn sign(task: &Task, shared: &Shared) -> (&'static str, Role) {
    match task.state() {
        State::Stuck => ("!", Role::Error),
        State::Waiting => ("!", Role::Warning),
        State::Review => ("●", Role::Attention),
        State::Busy if task.step().is_some_and(|step| step.lease_until.is_some()) => (shared.spinner(), Role::Accent),
        State::Busy | State::Approved => ("◐", Role::Accent),
        State::Queued => ("○", Role::Text),
        State::After => ("○", Role::Muted),
        State::Done => ("✓", Role::Success),
        State::Closed => ("×", Role::Muted),
    }
}

impl Table {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The selected task's position on the board.
    pub fn task(&self) -> Option<usize> {
        self.rows.get(self.list.selected).map(|row| row.task)
    }

    pub fn is_selected(&self, row: usize) -> bool {
        self.pinned.is_some() && self.list.selected == row
    }

    pub fn pin(&mut self, task: &AskId) {
        self.pinned = Some(task.clone());
    }

    pub fn reveal(&mut self, task: &AskId) {
        *self = Self { pinned: Some(task.clone()), list: std::mem::take(&mut self.list), ..Self::default() };
    }

    pub fn act(&mut self, action: Action, shared: &Shared) {
        self.list.act(action, self.rows.len());
        self.pinned = self.task().map(|task| shared.board.tasks[task].id.clone());
        if let Some(task) = self.pinned.clone().filter(|_| action == Action::Fold) {
            if !self.folded.remove(&task) {
                self.folded.insert(task);
            }
            self.built_for = None;
        }
    }

    pub fn catch_up(&mut self, Shared { board, .. }: &Shared) {
        let wanted = Some((board.revision, self.query.clone()));
        if self.built_for == wanted {
            return;
        }
        let query = self.query.to_lowercase();
        let matches = |task: &&usize| query.split_whitespace().all(|word| board.tasks[**task].haystack.contains(word));
        let alone = |&task: &usize| Row { task, depth: 0, is_last: false, children: 0 };
        self.rows =
            if query.is_empty() { self.tree(board) } else { board.order.iter().filter(matches).map(alone).collect() };
        let pinned = self.pinned.as_ref().and_then(|id| board.task_of(id));
        self.list.selected = self.rows.iter().position(|row| Some(row.task) == pinned).unwrap_or(0);
        self.built_for = wanted;
    }

    /// A family goes where its most pressing member would.
    fn tree(&self, board: &Board) -> Vec<Row> {
        let mut children = HashMap::<usize, Vec<usize>>::new();
        for (task, parent) in board.tasks.iter().enumerate().filter_map(|(at, task)| Some((at, task.parent?))) {
            children.entry(parent).or_default().push(task);
        }
        let (mut rows, mut is_placed) = (Vec::with_capacity(board.order.len()), vec![false; board.tasks.len()]);
        let mut to_place = Vec::new();
        for &task in &board.order {
            let ancestors =
                std::iter::successors(Some(task), |&task| board.tasks[task].parent.filter(|_| !is_placed[task]));
            to_place.extend(ancestors.take(board.tasks.len()).last().map(|root| (root, 0, false, true)));
            while let Some((task, depth, is_last, is_shown)) = to_place.pop() {
                if std::mem::replace(&mut is_placed[task], true) {
                    continue;
                }
                let own = children.get(&task).map_or(&[][..], Vec::as_slice);
                rows.extend(is_shown.then_some(Row { task, depth, is_last, children: own.len() }));
                let shows_own = is_shown && !own.is_empty() && !self.folded.contains(&board.tasks[task].id);
                to_place
                    .extend(own.iter().rev().enumerate().map(|(at, child)| (*child, depth + 1, at == 0, shows_own)));
            }
        }
        rows
    }

    fn line(&self, row: &Row, width: usize, shared: &Shared) -> Line<'static> {
        let task = &shared.board.tasks[row.task];
        let (Some(first), Some(step), lane) = (task.first(), task.step(), task.lane.as_deref()) else {
            return Line::default();
        };
        let (mark, role) = sign(task, shared);
        let twig = if row.is_last { "└ " } else { "├ " };
        let indent = if row.depth == 0 { String::new() } else { "  ".repeat(row.depth.min(MAX_INDENT) - 1) + twig };
        let repo = if shared.board.repos.len() > 1 { format!("{}/", step.repo.name()) } else { String::new() };
        let fold = match row.children {
            0 => String::new(),
            children => format!(" {}{children}", if self.folded.contains(&task.id) { '▸' } else { '▾' }),
        };
        let priority = if step.priority == 0 || task.state() >= State::Done {
            String::new()
        } else {
            format!(" {:+}", step.priority)
        };
        let agent = lane.and_then(|lane| lane.agent.as_ref()).or(step.holder.as_ref());
        let coordinators = lane.into_iter().flat_map(|lane| &lane.coordinators).map(|agent| agent.short());
        let cells = [
            task.word(),
            agent.map(|agent| agent.short().to_owned()).unwrap_or_default(),
            shared.age(step.claimed_at.filter(|_| task.state() == State::Busy).unwrap_or(first.created_at)),
            lane.filter(|lane| lane.tokens > 0).map(|lane| text::brief_number(lane.tokens)).unwrap_or_default(),
            task.steps.len().to_string(),
            coordinators.collect::<Vec<_>>().join(", "),
        ];
        let mut line = Line::from(vec![Span::styled(indent, Role::Border), Span::styled(format!("{mark} "), role)]);
        let name = text::pad(
            &format!("{repo}{}{fold}{priority}", task.name),
            name_columns(width).saturating_sub(line.width()),
        );
        line.push_span(Span::styled(name, if task.state() >= State::Done { Role::Muted } else { Role::Text }));
        let roles = [role].into_iter().chain(std::iter::repeat(Role::Muted));
        line.extend(columns(width, cells).zip(roles).map(|(cell, role)| Span::styled(cell, role)));
        line
    }

    pub fn text(&self, shared: &Shared) -> String {
        plain_text(self.rows.iter().map(|row| self.line(row, 100, shared)))
    }

    pub fn view(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        let mut title = heading("Lanes");
        let query = if self.query.is_empty() { String::new() } else { format!(" match {}", self.query) };
        title.push_span(Span::styled(format!(" {}{query}", self.rows.len()), Role::Muted));
        let inside = panel(frame, area, title, true);
        let [top, body] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(inside);
        let width = usize::from(inside.width);
        let headings: String = columns(width, COLUMNS.map(|(heading, ..)| heading.to_owned())).collect();
        draw_rows(frame, top, [Line::styled(text::pad("  LANE", name_columns(width)) + &headings, Role::Muted)]);
        self.list.draw(frame, body, self.rows.len(), shared, |row| self.line(&self.rows[row], width, shared));
    }
}

/// The first columns, as many as there is room for.
fn shown(width: usize) -> impl Iterator<Item = (&'static str, usize, bool)> {
    let mut room = width.saturating_sub(MIN_NAME_COLUMNS);
    COLUMNS.into_iter().map_while(move |column| room.checked_sub(column.1 + 2).map(|left| room = left).map(|()| column))
}

fn name_columns(width: usize) -> usize {
    width - shown(width).map(|(_, width, _)| width + 2).sum::<usize>()
}

fn columns(width: usize, cells: [String; 6]) -> impl Iterator<Item = String> {
    shown(width).zip(cells).map(|((_, width, is_number), cell)| match is_number {
        true => format!("  {cell:>width$}"),
        false => format!("  {}", text::pad(&text::headline(&cell, width), width)),
    })
}

//! One task: how far it has come, and its transcript, diff and history.

use std::cmp::Ordering;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::table::sign;
use crate::error::Error;
use crate::protocol::{Ask, AskKind, Entry, LaneId, Phase};
use crate::text;
use crate::tui::board::{State, Task};
use crate::tui::document::{Subject, Viewer};
use crate::tui::keys::Action;
use crate::tui::messages::{Crew, Load, Loaded};
use crate::tui::model::{Shared, Target};
use crate::tui::tabs::Transcribed;
use crate::tui::tabs::protocol::type_span;
use crate::tui::theme::Role;
use crate::tui::widgets::{
    Pane, clipped, draw_rows, failure, footnote, heading, lines, notice, panel, plain_text, wrap,
};

const MAX_TRANSCRIPT_LINES: usize = 5000;

#[derive(Debug, Clone, Copy, Default, PartialEq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
enum Page {
    #[default]
    Transcript,
    Diff,
    History,
}

#[derive(Default)]
pub struct Detail {
    page: Page,
    lane: Option<LaneId>,
    transcript: Transcribed,
    transcript_pane: Pane,
    history: Vec<Line<'static>>,
    history_pane: Pane,
    failure: Option<Error>,
    diff: Viewer,
}

impl Detail {
    pub fn act(&mut self, action: Action) {
        match (action, self.page) {
            (Action::NextPane, Page::Transcript) => self.page = Page::Diff,
            (Action::NextPane, Page::Diff) => self.page = Page::History,
            (Action::NextPane, Page::History) => self.page = Page::Transcript,
            (Action::Move(motion) | Action::Scroll(motion), Page::Transcript) => self.transcript_pane.scroll(motion),
            (Action::Move(motion) | Action::Scroll(motion), Page::History) => self.history_pane.scroll(motion),
            (Action::NextHunk | Action::PreviousHunk | Action::Split | Action::WholeFile | Action::Point(_), _) => {
                self.page = Page::Diff;
                self.diff.act(action);
            }
            _ => self.diff.act(action),
        }
    }

    pub fn wants(&mut self, task: Option<&Task>) -> Vec<Load> {
        let lane = task.and_then(|task| task.lane.as_deref());
        if lane.map(|lane| &lane.id) != self.lane.as_ref() {
            let (lane, diff) = (lane.map(|lane| lane.id.clone()), std::mem::take(&mut self.diff));
            *self = Self { page: self.page, lane, diff, ..Self::default() };
        }
        let subject = lane.map(|lane| Subject::Shard { repo: lane.repo.clone(), lane: lane.id.clone() });
        self.diff.follow(subject.clone());
        let (Some(task), Some(lane), Some(subject)) = (task, lane, subject) else { return Vec::new() };
        let (repo, revision) = (lane.repo.clone(), task.revision);
        let is_live = task.step().is_some_and(|step| step.kind.makes_a_change() && step.lease_until.is_some());
        let history = Load::History { repo: repo.clone(), lane: lane.id.clone(), revision };
        let always = [
            Load::Transcript { repo, lane: lane.id.clone(), after: self.transcript.last, revision },
            Load::Document { subject, revision: task.steps.iter().map(|step| step.fence + 1).sum(), is_live },
        ];
        always.into_iter().chain((self.page == Page::History).then_some(history)).collect()
    }

    pub fn receive(&mut self, loaded: Loaded, shared: &Shared) {
        match loaded {
            Loaded::Transcript(lane, _) | Loaded::History(lane, _) if Some(&lane) != self.lane.as_ref() => {}
            Loaded::Transcript(_, Err(error)) | Loaded::History(_, Err(error)) => self.failure = Some(error),
            Loaded::Transcript(_, Ok(more)) => {
                self.failure = None;
                if more.after == self.transcript.last && more.last > more.after {
                    (self.transcript.last, self.transcript.doing) = (more.last, more.doing);
                    self.transcript.lines.extend(more.lines);
                    self.transcript_pane.trim(&mut self.transcript.lines, MAX_TRANSCRIPT_LINES);
                }
            }
            Loaded::History(_, Ok(entries)) => {
                self.history = entries.iter().map(|it| history_line(it, shared)).collect()
            }
            other => drop(self.diff.receive(&other)),
        }
    }

    pub fn text(&self, task: &Task, step: &Ask, shared: &Shared) -> String {
        match self.page {
            Page::Transcript => plain_text([summary(task, step, shared), self.transcript.lines.clone()].concat()),
            Page::Diff => self.diff.text(),
            Page::History => plain_text(self.history.iter().cloned()),
        }
    }

    pub fn view(&self, frame: &mut Frame<'_>, area: Rect, (task, step): (&Task, &Ask), is_open: bool, shared: &Shared) {
        let rows = summary(task, step, shared);
        let rows: Vec<_> = rows.iter().flat_map(|line| wrap(line, area.width.saturating_sub(4).into(), 0)).collect();
        let has_pages = task.lane.is_some() && (area.height >= 16 || is_open);
        let height = if has_pages { (rows.len().min(1000) as u16 + 2).min(area.height / 2) } else { area.height };
        let [top, rest] = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area);
        let mut title = heading(&task.name);
        title.push_span(Span::styled(format!(" {}", task.id), Role::Muted));
        let inside = panel(frame, top, title, false);
        if let Some(lane) = task.lane.as_ref().filter(|_| is_open) {
            let coordinators: Vec<_> = lane.coordinators.iter().map(ToString::to_string).collect();
            let about =
                format!("{} · coordinated by {}", text::count(task.steps.len(), "Ask"), text::some_of(&coordinators));
            footnote(frame, inside, &about, Role::Muted);
        }
        // With no room for a panel of their own, the pages get what the summary leaves.
        let below = Rect { y: inside.y.saturating_add(rows.len().min(1000) as u16), ..inside }.intersection(inside);
        draw_rows(frame, inside, rows);
        if !has_pages {
            let [rule, below] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(below);
            let page = Some(self.page).filter(|_| task.lane.is_some() && below.height > 0);
            let mut titles = self.titles(strum::VariantArray::VARIANTS, self.page);
            titles.push_span(Span::styled(format!(" {}", "─".repeat(rule.width.into())), Role::Border));
            draw_rows(frame, rule, page.map(|_| titles));
            return self.view_page(frame, below, page, task, shared);
        }
        let [first, second] = match (rest.width, rest.height) {
            (140.., _) => Layout::horizontal([Constraint::Fill(2), Constraint::Fill(3)]).areas(rest),
            (_, 26..) => Layout::vertical([Constraint::Fill(2), Constraint::Fill(3)]).areas(rest),
            _ => {
                let inside = panel(frame, rest, self.titles(strum::VariantArray::VARIANTS, self.page), is_open);
                return self.view_page(frame, inside, Some(self.page), task, shared);
            }
        };
        let log = if self.page == Page::History { Page::History } else { Page::Transcript };
        for (area, page, pages) in
            [(first, log, &[Page::Transcript, Page::History][..]), (second, Page::Diff, &[Page::Diff])]
        {
            let inside = panel(frame, area, self.titles(pages, page), is_open && self.page == page);
            self.view_page(frame, inside, Some(page), task, shared);
        }
    }

    fn titles(&self, pages: &[Page], shown: Page) -> Line<'static> {
        let title =
            |page: &Page| Span::styled(page.to_string(), if *page == shown { Role::Heading } else { Role::Muted });
        pages.iter().flat_map(|page| [Span::styled(" · ", Role::Muted), title(page)]).skip(1).collect()
    }

    fn view_page(&self, frame: &mut Frame<'_>, inside: Rect, page: Option<Page>, task: &Task, shared: &Shared) {
        shared.on(inside, Target::SidePane);
        match (page, &self.failure) {
            (None, _) => {}
            (Some(Page::Diff), _) => {
                self.diff.draw(frame, inside, "No file has changed yet.", shared);
                let files = Some(self.diff.files().len()).filter(|files| *files > 1);
                footnote(
                    frame,
                    inside,
                    &files.map(|files| text::count(files, "file")).unwrap_or_default(),
                    Role::Muted,
                );
            }
            (_, Some(error)) => failure(frame, inside, error),
            (Some(Page::History), _) => drop(self.history_pane.draw(frame, inside, &self.history, 16)),
            (Some(Page::Transcript), _) => {
                let is_busy = task.step().is_some_and(|step| step.lease_until.is_some()) && task.state() == State::Busy;
                if self.transcript.lines.is_empty() && !is_busy {
                    return notice(frame, inside, shared.loading("No agent has worked on it."));
                }
                let above = Rect { height: inside.height.saturating_sub(is_busy.into()), ..inside };
                let used = self.transcript_pane.draw(frame, above, &self.transcript.lines, 2);
                let doing = self.transcript.doing.as_deref().unwrap_or("thinking");
                let live = is_busy.then(|| {
                    clipped(
                        Span::styled(format!("{} {doing}…", shared.spinner()), Role::Accent).into(),
                        inside.width.into(),
                    )
                });
                draw_rows(frame, Rect { y: inside.y + used, ..inside }.intersection(inside), live);
            }
        }
    }
}

fn history_line(entry: &Entry, shared: &Shared) -> Line<'static> {
    Line::from(vec![
        Span::styled(shared.clock(entry.at) + " ", Role::Muted),
        type_span(entry.entry_type, entry.verdict),
        Span::styled(format!("{} · {}  ", entry.kind, text::headline(entry.actor.short(), 20)), Role::Muted),
        Span::raw(text::headline(&entry.summary(), 300)),
    ])
}

/// The task, how far it has come, and what holds it up.
fn summary(task: &Task, step: &Ask, shared: &Shared) -> Vec<Line<'static>> {
    let (state, lane, (mark, role)) = (task.state(), task.lane.as_deref(), sign(task, shared));
    let reached = match (&step.kind, state) {
        (AskKind::Other(_) | AskKind::Onboard, _) | (_, State::Closed) => None,
        (_, State::Done) => lane.and_then(|lane| lane.landed.as_ref()).map(|_| 5),
        (AskKind::SubmitChangeset, _) => Some(4),
        (AskKind::ChangesetReview, _) => Some(3),
        (_, State::Queued | State::After) => Some(0),
        _ => Some(if lane.is_some_and(|lane| lane.phase == Some(Phase::Verifying)) { 2 } else { 1 }),
    };
    let stages = reached.map(|reached| {
        let stage = |(at, name): (usize, &str)| match at.cmp(&reached) {
            Ordering::Less => Span::styled(format!("✓ {name}  "), Role::Success),
            Ordering::Equal => Span::styled(format!("{mark} {name}  "), role),
            Ordering::Greater => Span::styled(format!("· {name}  "), Role::Muted),
        };
        ["claim", "work", "verify", "review", "land"].into_iter().enumerate().map(stage).collect::<Line<'_>>()
    });
    let next = match state {
        State::Review => "Press {review} to review the change.",
        State::Stuck | State::Queued if step.kind == AskKind::Onboard => {
            "Run its `zz ladder` command again to resume it."
        }
        State::Stuck | State::Closed => "Press {retry} to retry it.",
        State::Queued | State::Approved if shared.crew == Crew::Off => {
            "It waits for a worker. Press {workers} to start one here."
        }
        _ => "",
    };
    let payload = || step.payload.to_string();
    let about = Some(step.description()).filter(|about| !about.is_empty()).map_or_else(payload, str::to_owned);
    let mut about = lines(&text::abridge(&about, 4000), Role::Text).into_iter();
    let mut summary: Vec<_> = about.next().into_iter().chain(stages).collect();
    summary.extend(lines(&shared.keymap.spell(next), Role::Muted));
    summary.extend(lines(&text::abridge(step.reason.as_deref().unwrap_or_default(), 1000), role));
    summary.extend(about);
    summary
}

//! The changes that wait for approval. The one on screen is claimed, so that no one else answers it.

mod preamble;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Span;

use self::preamble::preamble;
use super::{Outcome, TabView};
use crate::error::Result;
use crate::forge::ops::{AskAnswer, GitDiff, InsightAdd};
use crate::protocol::{
    AgentId, Ask, AskId, AskKind, AskStatus, CommitId, Glob, InsightKind, Lesson, Proposal, Slug, Ticket, Timestamp,
    Verdict,
};
use crate::text;
use crate::tui::board::{State, Task};
use crate::tui::dialogs::{Dialog, Purpose};
use crate::tui::document::{Spot, Subject, Viewer};
use crate::tui::keys::Action;
use crate::tui::messages::{Effect, Load, Loaded};
use crate::tui::model::Shared;
use crate::tui::theme::Role;
use crate::tui::widgets::{List, WIDE, footnote, heading, notice, panel, spread};

// A key that is held down, pressed twice or part of a word does not approve a change that nobody has seen.
const LEAST_READING: Duration = Duration::from_secs(1);
const LEAST_KEY_GAP: Duration = Duration::from_millis(300);

pub struct Review {
    shown: Option<Shown>,
    viewer: Viewer,
    queue: List,
    files: List,
    /// On the changes that have been skipped.
    comments: HashMap<AskId, BTreeMap<Spot, String>>,
    /// The change that someone else answered while it was on screen.
    overtaken: Option<String>,
}

struct Shown {
    id: AskId,
    repo: Slug,
    proposal: Option<Proposal>,
    /// Its fence when it was last seen free. A new one is a new chance to claim it.
    free_at: Option<u64>,
    claim: Option<Result<Ticket>>,
    on_screen_since: Timestamp,
    /// The head that the last round was about.
    earlier: Option<CommitId>,
    is_since_earlier: bool,
}

impl Default for Review {
    fn default() -> Self {
        let (shown, queue, files, comments, overtaken) = Default::default();
        Self { shown, viewer: Viewer::with_cursor(), queue, files, comments, overtaken }
    }
}

fn queue(shared: &Shared) -> impl Iterator<Item = &Task> {
    shared.board.in_state(State::Review).iter().map(|&at| &shared.board.tasks[at])
}

fn is_free(task: &&Task) -> bool {
    task.step().is_some_and(|step| step.holder.is_none())
}

pub fn held_by(holder: &AgentId, shared: &Shared) -> String {
    if shared.is_me(holder) {
        "Another zz of yours is reviewing it.".to_owned()
    } else {
        format!("{holder} is reviewing it.")
    }
}

fn earlier_rounds(task: &Task) -> impl DoubleEndedIterator<Item = &Ask> {
    task.steps.iter().filter(|step| step.kind == AskKind::ChangesetReview && !step.status.is_live())
}

impl Review {
    pub fn show(&mut self, task: Option<&Task>, shared: &Shared) {
        let comments = std::mem::take(&mut self.viewer.comments);
        self.comments.extend(self.shown.take().filter(|_| !comments.is_empty()).map(|shown| (shown.id, comments)));
        self.viewer.follow(None);
        self.overtaken = None;
        let Some((task, ask)) = task.and_then(|task| Some((task, task.step()?))) else { return };
        let last = earlier_rounds(task).next_back();
        let earlier = last.and_then(|last| last.payload_as::<Proposal>().ok()).map(|proposal| proposal.head);
        // Whoever did not read the last round has to see all of this one.
        let has_read_it =
            last.and_then(|last| last.answer.as_ref()).is_some_and(|it| shared.is_me(&it.by) && !it.autonomous);
        self.viewer.comments = self.comments.remove(&ask.id).unwrap_or_default();
        self.shown = Some(Shown {
            id: ask.id.clone(),
            repo: ask.repo.clone(),
            proposal: ask.payload_as().ok(),
            free_at: None,
            claim: None,
            on_screen_since: shared.now,
            is_since_earlier: has_read_it && earlier.is_some(),
            earlier,
        });
    }

    pub fn comment(&mut self, review: AskId, spot: Spot, text: String) {
        let is_shown = self.shown.as_ref().is_some_and(|shown| shown.id == review);
        let comments = if is_shown { &mut self.viewer.comments } else { self.comments.entry(review).or_default() };
        comments.remove(&spot);
        comments.extend((!text.is_empty()).then_some((spot, text)));
    }

    /// How many comments there are on changes that still wait.
    pub fn unsent_comments(&self, shared: &Shared) -> usize {
        let all = self.shown.iter().map(|shown| (&shown.id, &self.viewer.comments)).chain(&self.comments);
        let waits = |id| shared.board.ask(id).is_some_and(|ask| ask.status.is_live());
        all.filter(|(id, _)| waits(id)).map(|(_, comments)| comments.len()).sum()
    }

    /// Whatever is typed next is meant as words, so a prompt opens wherever the cursor is.
    fn begin_comment(&mut self, ticket: Ticket, shared: &Shared) -> Outcome {
        for step in [Action::NextHunk, Action::PreviousHunk] {
            if self.viewer.spot().is_none() {
                self.viewer.act(step);
            }
        }
        let Some(spot) = self.viewer.spot() else { return self.answer(Action::SendBack, shared) };
        let text = self.viewer.comments.get(&spot).cloned().unwrap_or_default();
        Outcome::Open(Dialog::prompt(Purpose::Comment(ticket.id, spot), &text))
    }

    fn position(&self, shared: &Shared) -> Option<usize> {
        let id = &self.shown.as_ref()?.id;
        queue(shared).position(|task| task.step().is_some_and(|step| step.id == *id))
    }

    /// The claim on the change, or why it cannot be answered now.
    fn ticket(&self, shared: &Shared) -> Result<Ticket, String> {
        let shown = self.shown.as_ref().ok_or("No change waits for review.")?;
        let holder = shared.board.ask(&shown.id).and_then(|ask| ask.holder.as_ref());
        match (&shown.claim, holder) {
            (Some(Ok(ticket)), _) if self.viewer.document().is_some() => Ok(ticket.clone()),
            (Some(Err(error)), None) => Err(error.with_hint()),
            (Some(Err(_)), Some(holder)) => Err(held_by(holder, shared)),
            (None, Some(holder)) if shown.free_at.is_none() => Err(held_by(holder, shared)),
            _ => Err(String::new()),
        }
    }

    /// The line comments, as an agent gets them.
    fn remarks(&self) -> String {
        let remark = |(Spot { path, line, is_removed, code }, text): (&Spot, &String)| {
            format!("{path}:{line}{}: {code}\n{text}", if *is_removed { " (a removed line)" } else { "" })
        };
        self.viewer.comments.iter().map(remark).collect::<Vec<_>>().join("\n\n")
    }

    fn answer(&mut self, action: Action, shared: &Shared) -> Outcome {
        let ticket = match self.ticket(shared) {
            Ok(ticket) => ticket,
            Err(why) => {
                return Outcome::Refuse(if why.is_empty() { "The change is still being read.".into() } else { why });
            }
        };
        if action == Action::Comment {
            return self.begin_comment(ticket, shared);
        }
        if action != Action::Approve {
            let purpose = Purpose::TurnDown { ticket, follow_up: action == Action::SendBack, remarks: self.remarks() };
            return Outcome::Open(Dialog::prompt(purpose, ""));
        }
        let is_new = self.shown.as_ref().is_none_or(|shown| shared.since(shown.on_screen_since) < LEAST_READING);
        if is_new || shared.since(shared.input_before) < LEAST_KEY_GAP {
            return Outcome::Refuse(shared.keymap.spell("That was quick. If you have read it, press {approve} again."));
        }
        let land = shared.board.repo(&ticket.repo).map(|repo| Effect::Land(Box::new(repo.clone())));
        let answer = AskAnswer { ticket, verdict: Verdict::Grant, reason: self.remarks(), follow_up: false };
        Outcome::Run([Effect::Judge(answer)].into_iter().chain(land).collect())
    }

    fn view_lists(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        let waiting = shared.board.in_state(State::Review);
        let height = (waiting.len().min(1000) as u16 + 2).min(area.height / 3);
        let [top, bottom] = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area);
        let inside = panel(frame, top, heading("Waiting"), false);
        self.queue.draw(frame, inside, waiting.len(), shared, |at| {
            let task = &shared.board.tasks[waiting[at]];
            let holder = task.step().and_then(|step| step.holder.as_ref()).filter(|_| at != self.queue.selected);
            let about = holder.map(|holder| format!("with {}", text::headline(holder.short(), 10))).unwrap_or_default();
            spread(task.name.clone().into(), Span::styled(about, Role::Muted).into(), inside.width.into())
        });
        let (inside, files) = (panel(frame, bottom, heading("Files"), false), self.viewer.files());
        self.files
            .draw_with(frame, inside, (files.len(), Action::File), shared, |at| files[at].title(inside.width.into()));
    }
}

impl TabView for Review {
    fn act(&mut self, action: Action, shared: &Shared) -> Outcome {
        match (action, &mut self.shown) {
            (Action::Skip | Action::Back, None) => self.overtaken = None,
            (Action::Approve | Action::SendBack | Action::Reject | Action::Comment, _) => {
                return self.answer(action, shared);
            }
            (Action::Norm, Some(shown)) => {
                let (repo, spot, comments) = (shown.repo.clone(), self.viewer.spot(), &self.viewer.comments);
                let comment = spot.as_ref().and_then(|spot| comments.get_key_value(spot));
                let comment = comment.or(comments.first_key_value().filter(|_| comments.len() == 1));
                let (kind, path) =
                    (InsightKind::Norm, comment.map(|it| it.0).or(spot.as_ref()).map(|it| Glob::of_file(&it.path)));
                return match comment.map(|(_, note)| note.clone()) {
                    Some(note) => {
                        Effect::Learn(InsightAdd { repo, lesson: Lesson { kind, note, path }, ask: None }).into()
                    }
                    None => Outcome::Open(Dialog::prompt(Purpose::Insight { repo, kind, path }, "")),
                };
            }
            (Action::Select(at), _) if at != self.queue.selected => self.show(queue(shared).nth(at), shared),
            (Action::Skip, _) if queue(shared).nth(1).is_none() => {
                let only = "It is the only change waiting. It is released when you leave this tab.";
                return Outcome::Refuse(only.to_owned());
            }
            (Action::Skip, _) => {
                let others =
                    || queue(shared).skip(self.queue.selected + 1).chain(queue(shared).take(self.queue.selected));
                self.show(others().find(is_free).or_else(|| others().next()), shared);
            }
            (Action::Round, Some(shown)) if shown.earlier.is_some() => shown.is_since_earlier ^= true,
            (Action::Round, _) => return Outcome::Refuse("This is the change's first round.".to_owned()),
            _ => self.viewer.act(action),
        }
        Outcome::Nothing
    }

    fn wants(&mut self, shared: &Shared) -> Vec<Load> {
        if self.position(shared).is_none() && (self.overtaken.is_none() || queue(shared).next().is_none()) {
            // The next one is not slipped in under the hands of someone who was about to answer this one.
            let watched = self.shown.as_ref().filter(|shown| !matches!(shown.claim, Some(Ok(_))));
            let overtaken =
                watched.and_then(|shown| shared.board.task_of(&shown.id)).map(|at| shared.board.tasks[at].name.clone());
            let next = queue(shared).find(is_free).or_else(|| queue(shared).next());
            self.show(next.filter(|_| overtaken.is_none()), shared);
            self.overtaken = overtaken.filter(|_| next.is_some());
            self.comments.retain(|id, _| shared.board.ask(id).is_some_and(|ask| ask.status.is_live()));
        }
        (self.queue.selected, self.files.selected) = (self.position(shared).unwrap_or(0), self.viewer.file());
        let Some(shown) = &mut self.shown else { return Vec::new() };
        if let Some(free) = shared.board.ask(&shown.id).filter(|ask| ask.status == AskStatus::Open) {
            shown.free_at = Some(free.fence);
        }
        let since = shown.earlier.clone().filter(|_| shown.is_since_earlier);
        let diff = |it: &Proposal| GitDiff { repo: shown.repo.clone(), head: it.head.clone(), since, whole: true };
        self.viewer.follow(shown.proposal.as_ref().map(diff).map(Subject::Change));
        let hold =
            shown.free_at.map(|revision| Load::Hold { repo: shown.repo.clone(), id: shown.id.clone(), revision });
        let subject = self.viewer.subject.clone();
        subject.map(|subject| Load::Document { subject, revision: 0, is_live: false }).into_iter().chain(hold).collect()
    }

    fn receive(&mut self, loaded: Loaded, shared: &Shared) {
        let Some(shown) = &mut self.shown else { return };
        match loaded {
            Loaded::Hold(id, claim) if id == shown.id => shown.claim = Some(claim),
            other if self.viewer.receive(&other) => {
                shown.on_screen_since = shared.now;
                // With nothing new in it, what is being approved is the whole change.
                shown.is_since_earlier &= !self.viewer.files().is_empty();
                let task = shared.board.task_of(&shown.id).map(|at| &shared.board.tasks[at]);
                let head = task.map(|task| preamble(task, shown, self.viewer.files(), shared));
                self.viewer.set_preamble(head.unwrap_or_default());
            }
            _ => {}
        }
    }

    fn repo(&self, _: &Shared) -> Option<Slug> {
        self.shown.as_ref().map(|shown| shown.repo.clone())
    }

    fn hints(&self, _: &Shared) -> Vec<Action> {
        use Action::*;
        let Some(shown) = &self.shown else { return vec![NewAsk, Workers] };
        let round = shown.earlier.as_ref().map(|_| Round);
        let rest = [NextHunk, Reject, NextFile, Split, WholeFile, Copy];
        let norm = (!self.viewer.comments.is_empty()).then_some(Norm);
        [Approve, SendBack, Comment, Skip].into_iter().chain(norm).chain(round).chain(rest).collect()
    }

    fn text(&self, _: &Shared) -> String {
        self.viewer.text()
    }

    fn view(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        let Some(task) = self.shown.as_ref().and_then(|_| queue(shared).nth(self.queue.selected)) else {
            let inside = panel(frame, area, heading("Review"), true);
            let empty = self.overtaken.as_ref().map_or_else(
                || {
                    "No change waits for review\nEach appears here as it is submitted. Press {new_ask} to post a task."
                        .to_owned()
                },
                |name| format!("Someone else has answered {name}\nPress {{skip}} for the next change."),
            );
            return notice(frame, inside, &shared.when_empty(&empty));
        };
        let side = if area.width >= WIDE { (area.width / 5).clamp(30, 44) } else { 0 };
        let [lists, main] = Layout::horizontal([Constraint::Length(side), Constraint::Fill(1)]).areas(area);
        self.view_lists(frame, lists, shared);
        let mut title = heading(&task.name);
        title
            .push_span(Span::styled(format!(" {} of {}", self.queue.selected + 1, queue(shared).count()), Role::Muted));
        let comments = Some(self.viewer.comments.len()).filter(|comments| *comments > 0);
        title.extend(
            comments.map(|count| Span::styled(format!(" · {}", text::count(count, "comment")), Role::Attention)),
        );
        let inside = panel(frame, main, title, true);
        self.viewer.draw(frame, inside, "This Ask names no change.", shared);
        match (self.ticket(shared), self.viewer.files().get(self.viewer.file())) {
            (Err(why), _) => footnote(frame, inside, &why, Role::Warning),
            (_, file) => footnote(frame, inside, file.map_or("", |file| &file.path), Role::Muted),
        }
    }
}

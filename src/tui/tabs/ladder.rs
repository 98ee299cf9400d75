//! The Ladder's tree, and the selected rung with the code that it describes.

use std::collections::BTreeSet;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::{Outcome, TabView};
use crate::error::Result;
use crate::forge::ops::GitDiff;
use crate::ladder::{caveat, describe_source};
use crate::protocol::{CommitId, ROOT_RUNG, Rung, RungKind, Slug, Source, SourceKind, Writer};
use crate::tui::board::State;
use crate::tui::dialogs::{Dialog, Picker, Purpose};
use crate::tui::document::{Subject, Viewer};
use crate::tui::keys::Action;
use crate::tui::messages::{Load, Loaded, Node};
use crate::tui::model::Shared;
use crate::tui::theme::Role;
use crate::tui::widgets::{List, WIDE, draw_rows, failure, heading, lines, notice, panel, plain_text, wrap};
use crate::{syntax, text};

#[derive(Default)]
pub struct Ladder {
    repo: Option<Slug>,
    query: String,
    unfolded: BTreeSet<String>,
    /// With the query that they are for.
    nodes: Option<(String, Result<Vec<Node>>)>,
    list: List,
    /// Counts the summaries written from here.
    pub edits: u64,
    /// A commit to show in place of the rung's code.
    commit: Option<CommitId>,
    is_reading: bool,
    viewer: Viewer,
}

fn can_unfold(rung: &Rung) -> bool {
    matches!(rung.kind, RungKind::Directory | RungKind::Changeset | RungKind::Ask) || may_have_parts(rung)
}

fn may_have_parts(rung: &Rung) -> bool {
    rung.kind == RungKind::File && rung.mark.is_none()
}

/// A rung's own name and the start of its summary. With `in_full`, its whole path.
pub fn rung_row(rung: &Rung, in_full: bool) -> Line<'static> {
    let last = if in_full { &rung.path } else { rung.path.rsplit('/').next().unwrap_or_default() };
    let (name, role) = match (rung.kind, &rung.name) {
        (RungKind::Function, Some(name)) => (name.clone(), Role::Function),
        (_, Some(name)) => (name.clone(), Role::Text),
        (RungKind::Directory, _) => (format!("{last}/"), Role::Accent),
        (RungKind::Changeset, _) => {
            (CommitId::from(rung.path.rsplit('/').next().unwrap_or_default()).short().to_owned(), Role::Constant)
        }
        (RungKind::FileChange, _) => (rung.path.clone(), Role::Text),
        _ => (last.to_owned(), if rung.mark.is_some() { Role::Muted } else { Role::Text }),
    };
    let place = (in_full && rung.name.is_some()).then_some(&rung.path);
    let about =
        place.or(Some(&rung.summary).filter(|summary| Some(*summary) != rung.signature.as_ref() && **summary != name));
    Line::from(vec![
        Span::styled(text::headline(&name, 200), role),
        Span::styled(if rung.by == Writer::Person { " ✎" } else { "" }, Role::Attention),
        Span::styled(format!("  {}", text::headline(about.map_or("", |about| about), 200)), Role::Muted),
    ])
}

impl Ladder {
    pub fn show_commit(&mut self, commit: CommitId) {
        (self.commit, self.is_reading) = (Some(commit), true);
    }

    fn nodes(&self) -> &[Node] {
        self.nodes.as_ref().and_then(|(_, nodes)| nodes.as_deref().ok()).unwrap_or_default()
    }

    fn node(&self) -> Option<&Node> {
        self.nodes().get(self.list.selected)
    }

    fn subject(&self) -> Option<Subject> {
        let (repo, Node { rung, address, .. }) = (self.repo.clone()?, self.node()?);
        let change = |head| Some(Subject::Change(GitDiff { whole: true, ..GitDiff::of(repo.clone(), head) }));
        let in_changes = address.strip_prefix(&RungKind::Changeset.path_of("")).and_then(|rest| rest.split('#').next());
        match (self.commit.clone().or(in_changes.map(Into::into)), rung.kind) {
            (Some(commit), _) => change(commit),
            // A marked file may be a secret.
            _ if rung.mark.is_some() && rung.kind == RungKind::File => None,
            (_, RungKind::Repo | RungKind::Directory | RungKind::Ask) => {
                Some(Subject::Contents { repo, address: address.to_string() })
            }
            _ if rung.path.starts_with(ROOT_RUNG) => None,
            _ => Some(Subject::File { repo, path: rung.path.trim_start_matches("./").to_owned() }),
        }
    }

    fn fold(&mut self) {
        let Some(Node { address, rung, depth }) = self.node().cloned() else { return };
        if !can_unfold(&rung) || !self.query.is_empty() {
            // On a leaf, the key goes to what holds it.
            self.list.selected = self.nodes()[..self.list.selected]
                .iter()
                .rposition(|node| node.depth < depth)
                .unwrap_or(self.list.selected);
        } else if !self.unfolded.remove(&*address) {
            self.unfolded.insert(address.to_string());
        }
    }

    fn row(&self, node: &Node) -> Line<'static> {
        // The rows of a search stay until the next have come.
        let is_found = self.nodes.as_ref().is_some_and(|(query, _)| !query.is_empty());
        let twist = match can_unfold(&node.rung) && !is_found {
            true if may_have_parts(&node.rung) && !syntax::is_outlined(&node.rung.path) => "  ",
            true if self.unfolded.contains(&*node.address) => "▾ ",
            true => "▸ ",
            false => "  ",
        };
        let mut row = match node.rung.kind {
            RungKind::Repo => heading(self.repo.as_ref().map_or("", Slug::name)),
            _ => rung_row(&node.rung, is_found && node.depth == 0),
        };
        let indent = node.depth.min(16).checked_sub(1).map(|depth| "  ".repeat(depth) + twist);
        row.spans.insert(0, Span::styled(indent.unwrap_or_default(), Role::Muted));
        row
    }

    fn view_rung(&self, frame: &mut Frame<'_>, area: Rect, rung: &Rung, shared: &Shared) {
        let rows: Vec<_> =
            about(rung).iter().flat_map(|line| wrap(line, area.width.saturating_sub(4).into(), 0)).collect();
        let height = match self.viewer.subject {
            Some(_) => (rows.len().min(1000) as u16 + 2).min(area.height / 2),
            None => area.height,
        };
        let [top, bottom] = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area);
        let mut title = heading(&rung.address());
        title.push_span(Span::styled(format!(" {}", rung.kind), Role::Muted));
        let inside = panel(frame, top, title, false);
        draw_rows(frame, inside, rows);
        let title = match &self.viewer.subject {
            Some(Subject::Change(diff)) => format!("commit {}", diff.head.short()),
            Some(Subject::File { .. }) => "code".to_owned(),
            _ => "contents".to_owned(),
        };
        let inside = panel(frame, bottom, heading(&title), self.is_reading);
        self.viewer.draw(frame, inside, "It is empty.", shared);
    }
}

fn about(rung: &Rung) -> Vec<Line<'static>> {
    let signature = rung.signature.iter().flat_map(|signature| lines(signature, Role::Function));
    let summary = Some(&rung.summary).filter(|summary| Some(*summary) != rung.signature.as_ref());
    let summary = summary.into_iter().flat_map(|summary| lines(&text::abridge(summary, 6000), Role::Text));
    let caveat = lines(&caveat(rung), if rung.outdated { Role::Warning } else { Role::Muted });
    let sources = rung.sources.iter().take(20).flat_map(|source| lines(&describe_source(source, rung), Role::Muted));
    signature.chain(summary).chain(caveat).chain(sources).collect()
}

fn destinations(rung: &Rung) -> Vec<&Source> {
    let leads_somewhere = |source: &&Source| matches!(source.kind, SourceKind::Commit | SourceKind::Lane);
    rung.sources.iter().filter(leads_somewhere).filter(|_| rung.mark.is_none()).collect()
}

impl TabView for Ladder {
    fn act(&mut self, action: Action, shared: &Shared) -> Outcome {
        let node = self.node().cloned();
        match (action, self.repo.clone().zip(node)) {
            (Action::NextRepo, _) if shared.board.repos.len() < 2 => {
                return Outcome::Refuse("No other repo is being watched.".into());
            }
            (Action::NextRepo, _) => {
                let mut later = shared.board.repos.iter().skip_while(|repo| Some(&repo.slug) != self.repo.as_ref());
                *self = Self {
                    repo: later.nth(1).map(|repo| repo.slug.clone()),
                    query: self.query.clone(),
                    ..Self::default()
                };
            }
            (_, None) => {}
            (Action::Back, _) => (self.commit, self.is_reading) = (None, false),
            (Action::Select(row), _) if row == self.list.selected => self.fold(),
            (Action::Open, Some((_, node))) if node.rung.kind == RungKind::Directory && self.query.is_empty() => {
                self.fold()
            }
            (Action::Open, _) => self.is_reading = self.viewer.subject.is_some(),
            (Action::Fold, _) => self.fold(),
            (Action::Edit, Some((repo, Node { address, rung, .. }))) => {
                let purpose = Purpose::Describe { repo, address: address.to_string(), kind: rung.kind };
                return Outcome::Open(Dialog::prompt(purpose, &rung.summary));
            }
            (Action::Source, Some((repo, Node { rung, .. }))) => {
                return match &destinations(&rung)[..] {
                    [] => Outcome::Refuse("This rung names no commit or Lane.".to_owned()),
                    sources => Outcome::Open(Dialog::picker(Picker::of_sources(&repo, &rung, sources))),
                };
            }
            (Action::Move(_), _) if self.is_reading => self.viewer.act(action),
            _ if self.list.act(action, self.nodes().len()) => (self.commit, self.is_reading) = (None, false),
            _ => self.viewer.act(action),
        }
        Outcome::Nothing
    }

    fn wants(&mut self, shared: &Shared) -> Vec<Load> {
        if self.repo.as_ref().is_none_or(|repo| shared.board.repo(repo).is_none()) {
            let repo = shared.board.repos.first().map(|repo| repo.slug.clone());
            *self = Self { repo, query: std::mem::take(&mut self.query), ..Self::default() };
        }
        self.viewer.follow(self.subject());
        let part = self.node().filter(|node| node.rung.name.is_some() && self.commit.is_none());
        self.viewer.mark(part.and_then(|node| node.rung.lines));
        let revision = self.edits + shared.board.in_state(State::Done).len() as u64;
        let rungs = |repo| Load::Rungs { repo, query: self.query.clone(), unfolded: self.unfolded.clone(), revision };
        let document = self.viewer.subject.clone().map(|subject| Load::Document { subject, revision, is_live: false });
        self.repo.clone().map(rungs).into_iter().chain(document).collect()
    }

    fn receive(&mut self, loaded: Loaded, _: &Shared) {
        match loaded {
            Loaded::Rungs { repo, query, nodes } if Some(&repo) == self.repo.as_ref() => {
                let is_same_list = self.nodes.as_ref().is_some_and(|(earlier, _)| *earlier == query);
                let selected = self.node().filter(|_| is_same_list).map(|node| node.address.clone());
                self.nodes = Some((query, nodes));
                if selected.is_none() || self.node().map(|node| &node.address) != selected.as_ref() {
                    self.list.selected =
                        self.nodes().iter().position(|node| Some(&node.address) == selected.as_ref()).unwrap_or(0);
                }
            }
            other => drop(self.viewer.receive(&other)),
        }
    }

    fn query(&mut self) -> Option<&mut String> {
        (!self.is_reading).then_some(&mut self.query)
    }

    fn repo(&self, _: &Shared) -> Option<Slug> {
        self.repo.clone()
    }

    fn hints(&self, shared: &Shared) -> Vec<Action> {
        let first: &[_] = if self.is_reading { &[Action::Back] } else { &[Action::Search, Action::Fold, Action::Open] };
        let source = self.node().filter(|node| !destinations(&node.rung).is_empty()).map(|_| Action::Source);
        let repos = (shared.board.repos.len() > 1).then_some(Action::NextRepo);
        first.iter().copied().chain([Action::Edit]).chain(source).chain(repos).chain([Action::Copy]).collect()
    }

    fn text(&self, _: &Shared) -> String {
        match self.node().filter(|_| self.is_reading) {
            Some(node) => plain_text(about(&node.rung)) + &self.viewer.text(),
            None => plain_text(self.nodes().iter().map(|node| self.row(node))),
        }
    }

    fn view(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        let width = match self.node() {
            None => area.width,
            Some(_) if self.is_reading && area.width < WIDE => 0,
            Some(_) => (area.width * 2 / 5).min(70),
        };
        let [tree, detail] = Layout::horizontal([Constraint::Length(width), Constraint::Fill(1)]).areas(area);
        let mut title = heading("Ladder");
        title.extend((!self.query.is_empty()).then(|| Span::styled(format!(" {}", self.query), Role::Accent)));
        let inside = panel(frame, tree, title, !self.is_reading);
        match (&self.nodes, self.node()) {
            (Some((_, Err(error))), _) => failure(frame, inside, error),
            (None, _) => notice(frame, inside, &shared.when_empty(shared.loading("Bringing the Ladder up to date…"))),
            (_, None) => notice(frame, inside, &shared.when_empty("No rung matches\nPress {back} to see the tree.")),
            (_, Some(node)) => {
                self.list.draw(frame, inside, self.nodes().len(), shared, |at| self.row(&self.nodes()[at]));
                self.view_rung(frame, detail, &node.rung, shared);
            }
        }
    }
}

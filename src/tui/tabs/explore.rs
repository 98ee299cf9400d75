//! The repos that zz knows, and the file system, in which clones can be linked.

use std::path::PathBuf;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::{Outcome, TabView};
use crate::error::Result;
use crate::protocol::{Repo, Slug};
use crate::text;
use crate::tui::dialogs::{Dialog, Link};
use crate::tui::document::{Subject, Viewer};
use crate::tui::keys::Action;
use crate::tui::messages::{Effect, Load, Loaded};
use crate::tui::model::Shared;
use crate::tui::theme::Role;
use crate::tui::widgets::{List, WIDE, failure, footnote, heading, list_and_detail, notice, panel, plain_text, spread};

#[derive(Debug, Clone)]
pub struct Place {
    pub name: String,
    pub path: PathBuf,
    pub kind: PlaceKind,
}

#[derive(Debug, Clone)]
pub enum PlaceKind {
    /// In the list of repos.
    Repo(Box<Repo>),
    /// The same, as a folder.
    Linked(Box<Repo>),
    Clone,
    Folder,
}

impl Place {
    fn repo(&self) -> Option<&Repo> {
        match &self.kind {
            PlaceKind::Repo(repo) | PlaceKind::Linked(repo) => Some(repo),
            _ => None,
        }
    }

    fn row(&self, width: usize, shared: &Shared) -> Line<'static> {
        let is_watched = self.repo().is_some_and(|repo| shared.board.repo(&repo.slug).is_some());
        let ((mark, role), tag) = match self.kind {
            PlaceKind::Repo(_) if is_watched => (("● ", Role::Success), "watched"),
            PlaceKind::Repo(ref repo) if repo.hub.is_some() => {
                (("○ ", Role::Text), if repo.settings.public { "public" } else { "hub" })
            }
            PlaceKind::Repo(_) => (("○ ", Role::Text), "repo"),
            PlaceKind::Linked(_) => (("▸ ", Role::Success), "linked"),
            PlaceKind::Clone => (("▸ ", Role::Attention), "git, not linked"),
            PlaceKind::Folder => (("▸ ", Role::Muted), ""),
        };
        let is_repo = matches!(self.kind, PlaceKind::Repo(_));
        let name = Span::styled(text::headline(&self.name, 200), if is_repo { Role::Heading } else { Role::Text });
        spread(Line::from(vec![Span::styled(mark, role), name]), Span::styled(tag, role).into(), width)
    }
}

pub struct Explore {
    folder: PathBuf,
    query: String,
    places: Option<Result<Vec<Place>>>,
    /// Positions in `places`, and the query that they match.
    shown: (Vec<usize>, Option<String>),
    list: List,
    is_reading: bool,
    preview: Viewer,
}

impl Explore {
    pub fn at(folder: PathBuf) -> Self {
        let (query, places, shown, list, is_reading, preview) = Default::default();
        Self { folder, query, places, shown, list, is_reading, preview }
    }

    fn place(&self, row: usize) -> Option<&Place> {
        self.places.as_ref()?.as_ref().ok()?.get(*self.shown.0.get(row)?)
    }
}

impl TabView for Explore {
    fn act(&mut self, action: Action, shared: &Shared) -> Outcome {
        let Some(place) = self.place(self.list.selected).cloned() else {
            if let (Action::Back, Some(parent)) = (action, self.folder.parent()) {
                *self = Self::at(parent.to_owned());
            }
            return Outcome::Nothing;
        };
        match (action, place.repo(), &place.kind) {
            (Action::Select(row), ..) if row == self.list.selected => return self.act(Action::Open, shared),
            (Action::Open, Some(_), _) => self.is_reading = true,
            (Action::Open | Action::Link, _, PlaceKind::Clone) => {
                return Outcome::Open(Dialog::Link(Link::to(place.path)));
            }
            (Action::Open, ..) => *self = Self::at(place.path),
            (Action::Back, ..) => self.is_reading = false,
            (Action::Track, Some(repo), _) => {
                return Effect::Track(repo.slug.clone(), shared.board.repo(&repo.slug).is_none()).into();
            }
            (Action::Link, Some(_), _) => return Outcome::Refuse("It is linked already.".to_owned()),
            (Action::Link | Action::Track, _, PlaceKind::Folder) => {
                return Outcome::Refuse("That folder is no git clone.".to_owned());
            }
            (Action::Track, ..) => return Outcome::Refuse(shared.keymap.spell("Link it first, with {link}.")),
            (Action::Move(_), ..) if self.is_reading => self.preview.act(action),
            _ if self.list.act(action, self.shown.0.len()) => self.is_reading = false,
            _ => self.preview.act(action),
        }
        Outcome::Nothing
    }

    fn wants(&mut self, shared: &Shared) -> Vec<Load> {
        if self.shown.1.as_ref() != Some(&self.query) {
            let query = self.query.to_lowercase();
            let matches = |(_, place): &(usize, &Place)| {
                let about = place.repo().map(|repo| [&*repo.slug, &repo.settings.description]).unwrap_or_default();
                about.into_iter().chain([&*place.name]).any(|text| text.to_lowercase().contains(&query))
            };
            let places = self.places.iter().flatten().flatten().enumerate();
            self.shown = (places.filter(matches).map(|(at, _)| at).collect(), Some(self.query.clone()));
            self.list.selected =
                if query.is_empty() { self.list.selected.min(self.shown.0.len().saturating_sub(1)) } else { 0 };
        }
        self.preview.follow(self.repo(shared).map(Subject::Preview));
        let revision = shared.board.repos.len() as u64 + (shared.logins << 32);
        let preview = self.preview.subject.clone().map(|subject| Load::Document { subject, revision, is_live: false });
        [Load::Places { folder: self.folder.clone(), revision }].into_iter().chain(preview).collect()
    }

    fn receive(&mut self, loaded: Loaded, _: &Shared) {
        match loaded {
            Loaded::Places(folder, places) if folder == self.folder => {
                (self.places, self.shown.1) = (Some(places), None)
            }
            other => drop(self.preview.receive(&other)),
        }
    }

    fn query(&mut self) -> Option<&mut String> {
        (!self.is_reading).then_some(&mut self.query)
    }

    fn repo(&self, _: &Shared) -> Option<Slug> {
        Some(self.place(self.list.selected)?.repo()?.slug.clone())
    }

    fn hints(&self, shared: &Shared) -> Vec<Action> {
        let first = match self.place(self.list.selected).map(|place| &place.kind) {
            _ if self.is_reading => vec![Action::Track, Action::Back],
            Some(PlaceKind::Clone) => vec![Action::Link],
            Some(PlaceKind::Repo(_) | PlaceKind::Linked(_)) => vec![Action::Track, Action::Open],
            _ => vec![Action::Open],
        };
        let login = shared.hub.as_ref().is_none_or(|hub| hub.me.is_none()).then_some(Action::Login);
        [first, vec![Action::Search], Vec::from_iter(login), vec![Action::Model, Action::Theme]].concat()
    }

    fn text(&self, shared: &Shared) -> String {
        let rows = (0..self.shown.0.len()).filter_map(|row| Some(self.place(row)?.row(80, shared)));
        if self.is_reading { self.preview.text() } else { plain_text(rows) }
    }

    fn view(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        let selected = self.place(self.list.selected);
        let [list, detail] = match selected {
            None => [area, Rect::ZERO],
            Some(_) if self.is_reading && area.width < WIDE => [Rect::ZERO, area],
            Some(_) => list_and_detail(area, (area.width / 3).max(44), self.shown.0.len()),
        };
        let mut title = heading("Repos and folders");
        title.extend((!self.query.is_empty()).then(|| Span::styled(format!(" {}", self.query), Role::Accent)));
        let inside = panel(frame, list, title, !self.is_reading);
        footnote(frame, inside, &self.folder.to_string_lossy(), Role::Muted);
        let place = match (&self.places, selected) {
            (None, _) => return notice(frame, inside, shared.loading("Reading the folder…")),
            (Some(Err(error)), _) => return failure(frame, inside, error),
            (_, None) => {
                return notice(frame, inside, &shared.keymap.spell("Nothing matches\nPress {back} to see everything."));
            }
            (_, Some(place)) => place,
        };
        let row = |at| self.place(at).map(|place| place.row(inside.width.into(), shared)).unwrap_or_default();
        self.list.draw(frame, inside, self.shown.0.len(), shared, row);
        let title =
            place.repo().map_or_else(|| place.path.to_string_lossy().into_owned(), |repo| repo.slug.to_string());
        let inside = panel(frame, detail, heading(&title), self.is_reading);
        let otherwise = match place.kind {
            PlaceKind::Clone => "A git clone\nPress {link} to link it, so that agents can work on it.",
            _ => "A folder\nPress {open} to look for a clone in it.",
        };
        self.preview.draw(frame, inside, &shared.keymap.spell(otherwise), shared);
    }
}

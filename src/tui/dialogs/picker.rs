//! One of a list, narrowed by typing.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::Reply;
use crate::error::Result;
use crate::ladder::describe_source;
use crate::protocol::{AskId, CommitId, LaneId, Rung, Slug, Source, SourceKind};
use crate::provider::{Listed, PROVIDER_NAMES};
use crate::text;
use crate::tui::document::Spot;
use crate::tui::keys::{Action, Facet, Motion};
use crate::tui::messages::{Effect, Load, Loaded};
use crate::tui::model::Shared;
use crate::tui::theme::{Role, Theme};
use crate::tui::widgets::{Editor, List, draw_rows, notice};

const MAX_ROWS: usize = 12;

/// What a dialog ends in.
pub enum Choice {
    Run(Box<Effect>),
    Comment(AskId, Spot, String),
    Theme(Theme),
    Model(&'static str, String),
    Preset(&'static str),
    Filter(Facet, Option<u32>),
    Commit(CommitId),
    Lane(Slug, LaneId),
}

struct Item {
    label: String,
    note: String,
    /// None for one that cannot be had, as its note explains.
    choice: Option<Choice>,
}

pub struct Picker {
    title: String,
    pub filter: Editor,
    items: Vec<Item>,
    /// Positions in `items`, and the filter that they match.
    shown: (Vec<usize>, Option<String>),
    list: List,
    load: Option<Load>,
    /// The label to select once it is there.
    current: Option<String>,
}

impl Picker {
    fn new(title: String, items: Vec<Item>, load: Option<Load>, current: Option<String>) -> Self {
        let filter = Editor::line("").with_placeholder("Type to narrow the list");
        Self { title, filter, items, shown: Default::default(), list: List::default(), load, current }
    }

    pub fn of_themes(current: &Theme) -> Self {
        Self::new("Theme".to_owned(), Vec::new(), Some(Load::Themes), Some(current.name.clone()))
    }

    pub fn of_models(current: &str) -> Self {
        let item = |name: &str| Item { label: name.to_owned(), note: "asking…".to_owned(), choice: None };
        Self::new("Model".to_owned(), PROVIDER_NAMES.map(item).into(), Some(Load::Models), Some(current.to_owned()))
    }

    pub fn of_facet(facet: Facet, values: &[String], current: Option<u32>) -> Self {
        let item = |label: &str, value| Item {
            label: label.to_owned(),
            note: String::new(),
            choice: Some(Choice::Filter(facet, value)),
        };
        let items = [item("any", None)].into_iter().chain((0..).zip(values).map(|(at, value)| item(value, Some(at))));
        let current = current.and_then(|at| values.get(at as usize)).cloned();
        Self::new(format!("Show only this {facet}"), items.collect(), None, current)
    }

    pub fn of_sources(repo: &Slug, rung: &Rung, sources: &[&Source]) -> Self {
        let item = |source: &&Source| {
            let reference = source.reference.as_str();
            let choice = if source.kind == SourceKind::Lane {
                Choice::Lane(repo.clone(), reference.into())
            } else {
                Choice::Commit(reference.into())
            };
            Item { label: describe_source(source, rung), note: String::new(), choice: Some(choice) }
        };
        Self::new("Go to".to_owned(), sources.iter().map(item).collect(), None, None)
    }

    fn item(&self) -> Option<&Item> {
        self.items.get(*self.shown.0.get(self.list.selected)?)
    }

    /// The theme under the selection, to be seen before it is chosen.
    pub fn preview(&self) -> Option<&Theme> {
        match &self.item()?.choice {
            Some(Choice::Theme(theme)) => Some(theme),
            _ => None,
        }
    }

    pub fn wants(&mut self) -> Vec<Load> {
        let filter = self.filter.text().to_lowercase();
        if self.shown.1.as_ref() != Some(&filter) {
            let matches =
                |at: &usize| filter.split_whitespace().all(|word| self.items[*at].label.to_lowercase().contains(word));
            let shown: Vec<_> = (0..self.items.len()).filter(matches).collect();
            let current = shown.iter().position(|at| Some(&self.items[*at].label) == self.current.as_ref());
            self.list.selected = current.or(shown.iter().position(|at| self.items[*at].choice.is_some())).unwrap_or(0);
            self.shown = (shown, Some(filter));
        }
        self.load.iter().cloned().collect()
    }

    pub fn receive(&mut self, loaded: Loaded) {
        match (loaded, &self.load) {
            (Loaded::Themes(themes), Some(Load::Themes)) => {
                let item = |(label, theme): (String, Result<Theme>)| {
                    let note = theme
                        .as_ref()
                        .err()
                        .map(|error| error.message.rsplit('/').next().unwrap_or_default().to_owned());
                    Item { label, note: note.unwrap_or_default(), choice: theme.ok().map(Choice::Theme) }
                };
                self.items = themes.into_iter().map(item).collect();
            }
            (Loaded::Models(provider, models), Some(Load::Models)) => {
                let Some(at) = self.items.iter().position(|item| item.label == provider) else { return };
                self.items.splice(at..=at, model_items(provider, models));
            }
            (Loaded::Presets(names), Some(Load::Models)) => {
                let note = || "does the tasks, with its own login".to_owned();
                self.items.extend(names.into_iter().map(|name| Item {
                    label: format!("{name} CLI"),
                    note: note(),
                    choice: Some(Choice::Preset(name)),
                }));
            }
            _ => return,
        }
        self.shown = Default::default();
    }

    pub fn act(&mut self, action: Action) -> Reply {
        let is_again = action == Action::Select(self.list.selected);
        if self.list.act(action, self.shown.0.len()) && !is_again {
            self.current = self.item().map(|item| item.label.clone());
            return Reply::Stay;
        }
        let item = self.shown.0.get(self.list.selected).and_then(|at| self.items.get_mut(*at));
        item.filter(|_| is_again || action == Action::Open)
            .and_then(|item| item.choice.take())
            .map_or(Reply::Stay, Reply::Choose)
    }

    pub fn press(&mut self, key: KeyEvent) -> Reply {
        self.act(match key.code {
            KeyCode::Enter => Action::Open,
            KeyCode::Up | KeyCode::BackTab => Action::Move(Motion::Up),
            KeyCode::Down | KeyCode::Tab => Action::Move(Motion::Down),
            KeyCode::PageUp => Action::Move(Motion::PageUp),
            KeyCode::PageDown => Action::Move(Motion::PageDown),
            _ => {
                self.filter.press(key);
                return Reply::Stay;
            }
        })
    }

    pub fn view(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        let width =
            if self.load == Some(Load::Themes) && self.items.iter().all(|item| item.note.is_empty()) { 44 } else { 78 };
        let size = (width, self.items.len().clamp(3, MAX_ROWS) + 3);
        let inside =
            super::open(frame, area, &self.title, size, &[("↑↓", "move"), ("enter", "choose"), ("esc", "cancel")]);
        let [filter, _, list, _] = Layout::vertical(
            [1, 1, 0, 1].map(|rows| if rows == 0 { Constraint::Fill(1) } else { Constraint::Length(rows) }),
        )
        .areas(inside);
        let [mark, filter] = Layout::horizontal([Constraint::Length(2), Constraint::Fill(1)]).areas(filter);
        draw_rows(frame, mark, [Line::styled("›", Role::Accent)]);
        self.filter.draw(frame, filter, true);
        if self.shown.0.is_empty() {
            return notice(
                frame,
                list,
                if self.items.is_empty() { shared.loading("Reading…") } else { "Nothing matches." },
            );
        }
        self.list.draw(frame, list, self.shown.0.len(), shared, |at| {
            let Item { label, note, choice } = &self.items[self.shown.0[at]];
            let label = Span::styled(
                format!("{:<11} ", text::headline(label, 200)),
                if choice.is_some() { Role::Text } else { Role::Muted },
            );
            Line::from(vec![label, Span::styled(text::headline(note, 200), Role::Muted)])
        });
    }
}

fn model_items(provider: &'static str, models: Result<Vec<Listed>>) -> Vec<Item> {
    let absent = |note| vec![Item { label: provider.to_owned(), note, choice: None }];
    let mut models = match models {
        Ok(models) if models.is_empty() => return absent("It has no models.".to_owned()),
        Ok(models) => models,
        Err(error) => return absent(super::first_step(error)),
    };
    models.sort_by_key(|model| !model.default);
    let item = |model: Listed| {
        let notes =
            [(model.default, "default"), (model.tools == Some(false), "no tools"), (model.cloud, "runs in the cloud")];
        let note = notes.iter().filter(|(applies, _)| *applies).map(|(_, note)| *note).collect::<Vec<_>>().join(", ");
        Item { label: format!("{provider}/{}", model.name), note, choice: Some(Choice::Model(provider, model.name)) }
    };
    models.into_iter().map(item).collect()
}

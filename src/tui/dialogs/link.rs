//! The offer to link a clone: the commands that were found for it, and the providers that can be reached.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::Reply;
use crate::error::Result;
use crate::forge::ops::{Inspected, RepoAdd};
use crate::protocol::SettingsPatch;
use crate::provider::PROVIDER_NAMES;
use crate::text;
use crate::tui::messages::{Effect, Load, Loaded};
use crate::tui::theme::Role;
use crate::tui::widgets::{Editor, Pane, clipped, draw_rows, failure, lines, notice};

const LABEL_COLUMNS: u16 = 12;

pub struct Link {
    path: PathBuf,
    /// With the editors of verify and prepare.
    found: Option<Result<(Inspected, [Editor; 2])>>,
    field: usize,
    /// Whether each can be reached, and in what words.
    providers: BTreeMap<&'static str, (bool, String)>,
    presets: Vec<&'static str>,
    pub is_sent: bool,
}

impl Link {
    pub fn to(path: PathBuf) -> Box<Self> {
        Box::new(Self { path, found: None, field: 0, providers: BTreeMap::new(), presets: Vec::new(), is_sent: false })
    }

    pub fn editor(&mut self) -> Option<&mut Editor> {
        self.found.as_mut()?.as_mut().ok()?.1.get_mut(self.field)
    }

    pub fn wants(&self) -> Vec<Load> {
        vec![Load::Inspection(self.path.clone()), Load::Models]
    }

    pub fn receive(&mut self, loaded: Loaded) {
        match loaded {
            Loaded::Inspection(path, found) if path == self.path && self.found.is_none() => {
                let editor = |command: &Option<String>, without| {
                    Editor::line(command.as_deref().unwrap_or_default()).wrapped().with_placeholder(without)
                };
                self.found = Some(found.map(|found| {
                    let verify = editor(&found.settings.verify, "None found. Type one, or changes land untested.");
                    let prepare = editor(&found.settings.prepare, "None");
                    (found, [verify, prepare])
                }));
            }
            Loaded::Presets(names) => self.presets = names,
            Loaded::Models(provider, Ok(models)) => {
                self.providers.insert(provider, (!models.is_empty(), text::count(models.len(), "model")));
            }
            Loaded::Models(provider, Err(error)) => {
                drop(self.providers.insert(provider, (false, super::first_step(error))))
            }
            _ => {}
        }
    }

    pub fn press(&mut self, key: KeyEvent) -> Reply {
        match (key.code, &self.found) {
            (_, Some(Err(_))) => return Reply::Leave,
            _ if self.is_sent => {}
            (KeyCode::Tab | KeyCode::BackTab | KeyCode::Up | KeyCode::Down, _) => self.field ^= 1,
            (KeyCode::Enter, Some(Ok((_, [verify, prepare])))) => {
                let settings =
                    SettingsPatch { verify: Some(verify.text()), prepare: Some(prepare.text()), ..Default::default() };
                self.is_sent = true;
                return Reply::Send(Effect::Link(RepoAdd { path: self.path.clone(), name: None, settings }));
            }
            _ => self.editor().into_iter().for_each(|editor| editor.press(key)),
        }
        Reply::Stay
    }

    pub fn view(&self, frame: &mut Frame<'_>, area: Rect) {
        let title = format!("Link {}?", self.path.file_name().unwrap_or_default().to_string_lossy());
        let keys = [("enter", "link"), ("tab", "edit the other command"), ("esc", "not now")];
        let inside = super::open(frame, area, &title, (78, 12 + PROVIDER_NAMES.len()), &keys);
        let (found, editors) = match &self.found {
            _ if self.is_sent => return notice(frame, inside, "Linking, and reading the code into its Ladder…"),
            None => return notice(frame, inside, "Looking at the project…"),
            Some(Err(error)) => return failure(frame, inside, error),
            Some(Ok(found)) => found,
        };
        let [intro, verify, prepare, _, providers] =
            Layout::vertical([4, 2, 3, 1, 6].map(Constraint::Length)).areas(inside);
        let mut about = lines(
            &format!(
                "Agents work in checkouts of their own. A change lands on `{}` once it passes verify and you approve it. Nothing is pushed.",
                found.settings.branch
            ),
            Role::Text,
        );
        if found.uncommitted_files > 0 {
            let paths = text::count(found.uncommitted_files, "path");
            about.extend(lines(&format!("Tasks will not see your uncommitted work in {paths}."), Role::Warning));
        }
        Pane::from_top().draw(frame, intro, &about, 0);
        for (at, (area, label)) in [(verify, "verify"), (prepare, "prepare")].into_iter().enumerate() {
            let [name, value] =
                Layout::horizontal([Constraint::Length(LABEL_COLUMNS), Constraint::Fill(1)]).areas(area);
            draw_rows(frame, name, [Line::styled(label, if at == self.field { Role::Key } else { Role::Muted })]);
            editors[at].draw(frame, value, at == self.field);
        }
        let row = |name: &'static str| {
            let (mark, role, words) = match self.providers.get(name) {
                None => ("… ", Role::Muted, ""),
                Some((true, words)) => ("✓ ", Role::Success, &**words),
                Some((false, words)) => ("× ", Role::Muted, &**words),
            };
            let line = Span::styled(format!("{mark}{name:<11}{}", text::headline(words, 200)), role);
            clipped(line.into(), inside.width.into())
        };
        let others = (!self.presets.is_empty()).then(|| format!("  or these agents: {}", self.presets.join(", ")));
        let title = Line::from(vec![
            Span::styled("Providers", Role::Heading),
            Span::styled(others.unwrap_or_default(), Role::Success),
        ]);
        draw_rows(frame, providers, [title].into_iter().chain(PROVIDER_NAMES.map(row)));
    }
}

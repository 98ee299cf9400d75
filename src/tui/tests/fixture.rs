//! A model with a small queue, and a stand-in for the backend that answers its loads.

use std::sync::Arc;
use std::time::Duration;

use crossterm::event::KeyCode;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::config::Home;
use crate::forge::ops::Changes;
use crate::protocol::{Repo, Ticket};
use crate::tui::colours::{Colours, Depth};
use crate::tui::document::{Document, File, Subject};
use crate::tui::keys::{Key, Keymap};
use crate::tui::messages::{Crew, Effect, Load, Loaded, Msg, Node};
use crate::tui::model::{Model, Shared, Tab};
use crate::tui::tabs::{Place, PlaceKind, Transcribed};
use crate::tui::theme::{Role, Theme};
use crate::tui::widgets::lines;
use crate::tui::{update::update, view::view};
use crate::work::Update;

const THEN: &str = "2027-01-05T09:30:00Z";
const GREET: &str = "/// Says hello.\npub fn greet(name: &str) -> String {\n    format!(\"Hello, {name}!\")\n}\n";

/// `fields` over those that the nouns share.
pub fn noun<T: DeserializeOwned>(fields: Value) -> T {
    let mut all = json!({
        "repo": "you@example.com/app", "lane": "_repo", "kind": "work", "from": "you@example.com", "created_at": THEN,
        "priority": 0, "depends_on": [], "attempts": 0, "fence": 0, "related_lanes": [], "maintainers": [], "scope": [],
        "coordinators": ["you@example.com"], "tokens": 4200, "token_limit": 9000, "objective": "", "seq": 1, "at": THEN,
        "actor": "you@example.com", "autonomous": false, "agent": "you@example.com[claude]", "notes": [], "added": 0,
        "removed": 0, "hunks": "", "by": "parser", "sources": [], "children": [],
    });
    all.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    serde_json::from_value(all).unwrap()
}

fn repo() -> Repo {
    noun(json!({
        "slug": "you@example.com/app", "owner": "you@example.com", "git_dir": "app/.git", "description": "",
        "branch": "main", "review": "person", "review_limit": 50, "verify": "make test", "verify_timeout": 60, "copy": [], "hooks": true, "network": false, "ports": [], "readable": [], "public": false,
    }))
}

pub struct App {
    pub model: Model,
    pub is_answering: bool,
    /// The loads that have had no answer.
    pub pending: Vec<Load>,
    task: String,
}

impl App {
    pub fn new(task: &str) -> Self {
        let now = "2027-01-05T09:32:00Z".parse().unwrap();
        let shared = Shared::new(Keymap::default(), "you@example.com".into(), now, || jiff::tz::TimeZone::UTC);
        let shared = Shared { jobs: 2, author: "ollama/tiny".into(), ..shared };
        let (theme, colours) =
            (Theme::load("default", &Home::at("unused")).unwrap(), Colours { depth: Depth::Full, background: None });
        let mut model =
            Model::new(shared, theme, colours, <Tab as strum::VariantArray>::VARIANTS.into(), "/code".into());

        model.agents.place = Some(Default::default());
        let mut app = Self { model, is_answering: true, pending: Vec::new(), task: task.to_owned() };
        let (at, lane) = (THEN.parse().unwrap(), || "write-changelog".to_owned());
        app.send(Msg::Changed { changes: app.changes(), is_first: true });
        app.send(Msg::Crew(Crew::On));
        app.send(Msg::Worker(Update::JobStarted { job: 1, lane: lane(), at }));
        for event in app.events() {
            app.send(Msg::Worker(Update::Event { job: Some(1), lane: lane(), at, event: noun(event) }));
        }
        app
    }

    fn events(&self) -> Vec<Value> {
        vec![
            json!({ "type": "phase", "phase": "working" }),
            json!({ "type": "tool_finished", "name": "edit", "subject": "src/greet.rs", "ok": true, "result": "+1 −1" }),
            json!({ "type": "said", "text": self.task }),
            json!({ "type": "checked", "check": { "command": "make test", "passed": false, "millis": 900, "output": "1 failed" } }),
            json!({ "type": "tool_started", "name": "bash", "subject": "make test" }),
        ]
    }

    pub fn changes(&self) -> Changes {
        let task = &self.task;
        let proposal = json!({
            "task": "task22", "description": task, "base": "a".repeat(40), "head": "b".repeat(40), "message": "Greet by name",
            "summary": "Says hello.", "verify": { "command": "make test", "passed": true, "millis": 1200, "output": "" },
            "autonomous": true,
        });
        let about = |description: &str| json!({ "description": description });
        let asks = [
            json!({ "id": "busy33", "status": "claimed", "work_lane": "lane33", "lease_until": THEN, "holder": "you@example.com", "payload": about("Write the changelog") }),
            json!({ "id": "child3", "status": "open", "lane": "lane33", "priority": 2, "payload": about("List the flags") }),
            json!({ "id": "task22", "status": "completed", "work_lane": "lane22", "payload": about(task) }),
            json!({ "id": "review", "kind": "changeset_review", "status": "open", "work_lane": "lane22", "payload": proposal }),
            json!({ "id": "stuck2", "status": "stuck", "reason": "3 attempts failed.", "payload": about("Port to 한글 Plan 9") }),
        ];
        Changes {
            repos: vec![repo()],
            lanes: vec![
                noun(json!({ "id": "lane22", "name": "greet", "status": "active", "task": "task22" })),
                noun(json!({ "id": "lane33", "name": "write-changelog", "status": "active", "task": "busy33" })),
            ],
            asks: asks.map(noun).into(),
            entries: vec![
                noun(json!({ "type": "ASK", "ask": "task22", "payload": about(task) })),
                noun(
                    json!({ "type": "ASK", "ask": "review", "lane": "lane22", "kind": "changeset_review", "payload": about(task) }),
                ),
                noun(
                    json!({ "type": "ANSWER", "ask": "task22", "verdict": "complete", "payload": { "reason": "submitted bbbbbbb" } }),
                ),
            ],
            ..Changes::default()
        }
    }

    fn document(&self, subject: &Subject) -> Document {
        let same: String = (1..9).map(|number| format!(" // Note {number}\n")).collect();
        let hunks = format!(
            "@@ -1,11 +1,11 @@\n{same} pub fn greet(name: &str) -> String {{\n-    format!(\"Hello, world!\")\n+    format!(\"Hello {{name}}!\")\n }}\n"
        );
        let diffs = [
            json!({ "path": "src/greet.rs", "status": "modified", "added": 1, "removed": 1, "hunks": hunks }),
            json!({ "path": "tests/greet.txt", "status": "added", "added": 1, "hunks": format!("@@ -0,0 +1 @@\n+{}\n", self.task) }),
            json!({ "path": "bin/run", "old_path": "run", "status": "renamed", "notes": ["now executable"] }),
            json!({ "path": "logo.png", "status": "deleted", "notes": ["binary, 90 → 0 bytes"] }),
        ];
        let mut files: Vec<_> = diffs.map(|diff| File::of_diff(&noun(diff))).into();
        files[0].summary = "Greetings, in every language.".to_owned();
        match subject {
            Subject::Change(_) | Subject::Shard { .. } => Document { files, prose: Vec::new() },
            Subject::File { path, .. } => Document { files: vec![File::of_text(path, GREET)], prose: Vec::new() },
            _ => Document { files: Vec::new(), prose: lines(&self.task, Role::Text) },
        }
    }

    fn nodes(&self, is_unfolded: impl Fn(&str) -> bool) -> Vec<Node> {
        let commit = json!([{ "kind": "commit", "ref": "c".repeat(40), "title": self.task }, { "kind": "lane", "ref": "lane22", "title": "greet" }]);
        let function = json!({
            "path": "src/greet.rs", "name": "greet", "kind": "function", "lines": [2, 4], "summary": "Says hello.",
            "signature": "pub fn greet(name: &str) -> String", "by": "person", "outdated": true,
        });
        let rungs = [
            (true, 0, json!({ "path": "_repo", "kind": "repo", "summary": self.task })),
            (true, 1, json!({ "path": "src", "kind": "directory", "summary": "Holds greet.rs." })),
            (is_unfolded("src"), 2, json!({ "path": "src/greet.rs", "kind": "file", "summary": "Defines greet." })),
            (is_unfolded("src") && is_unfolded("src/greet.rs"), 3, function),
            (true, 1, json!({ "path": ".env", "kind": "file", "mark": "secret", "summary": "May hold secrets." })),
            (
                true,
                1,
                json!({ "path": format!("_repo/changes/{}", "c".repeat(40)), "kind": "changeset", "summary": "Begin", "sources": commit }),
            ),
        ];
        let node = |(_, depth, rung)| {
            let rung: Arc<crate::protocol::Rung> = Arc::new(noun(rung));
            Node { address: rung.address().into(), rung, depth }
        };
        rungs.into_iter().filter(|(is_shown, ..)| *is_shown).map(node).collect()
    }

    fn answer(&self, load: Load) -> Loaded {
        let place = |name: &str, kind| Place { name: name.to_owned(), path: format!("/code/{name}").into(), kind };
        match load {
            Load::Transcript { lane, after, .. } => {
                let events = (1..)
                    .zip(self.events())
                    .skip(after as usize)
                    .map(|(seq, event)| noun(json!({ "seq": seq, "event": event })));
                Loaded::Transcript(lane, Ok(Transcribed::of(after, &events.collect::<Vec<_>>())))
            }
            Load::History { lane, .. } => Loaded::History(lane, Ok(self.changes().entries)),
            Load::Document { subject, .. } => Loaded::Document(subject.clone(), Ok(Arc::new(self.document(&subject)))),
            Load::Hold { repo, id, .. } => Loaded::Hold(id.clone(), Ok(Ticket { repo, id, fence: Some(1) })),
            Load::Rungs { repo, query, unfolded, .. } => {
                let mut nodes = self.nodes(|it| unfolded.contains(it));
                nodes.iter_mut().filter(|_| !query.is_empty()).for_each(|hit| hit.depth = 0);
                Loaded::Rungs { repo, query, nodes: Ok(nodes) }
            }
            Load::Entry { seq, .. } => Loaded::Entry(seq, Ok(lines(&self.task, Role::Text))),
            Load::Places { folder, .. } => {
                let linked = || Box::new(repo());
                let kinds = [
                    ("app", PlaceKind::Repo(linked())),
                    ("..", PlaceKind::Folder),
                    ("app/", PlaceKind::Linked(linked())),
                    ("shop/", PlaceKind::Clone),
                ];
                Loaded::Places(folder, Ok(kinds.map(|(name, kind)| place(name, kind)).into()))
            }
            Load::Inspection(path) => {
                Loaded::Inspection(path, Ok(noun(json!({ "settings": repo().settings,  "uncommitted_files": 1 }))))
            }
            Load::Agents { lane, .. } => Loaded::Agents(Ok(super::agents::seen(&self.task, lane))),
            Load::Models => Loaded::Models("ollama", Err(crate::error::Error::failed(self.task.clone()))),
            Load::Themes => {
                let home = Home::at("unused");
                Loaded::Themes(
                    Theme::names(&home).into_iter().map(|name| (name.clone(), Theme::load(&name, &home))).collect(),
                )
            }
        }
    }

    /// Returns the effects, other than loads.
    pub fn send(&mut self, msg: Msg) -> Vec<Effect> {
        let (mut effects, mut next) = (Vec::new(), Some(msg));
        while let Some(msg) = next {
            for effect in update(&mut self.model, msg) {
                match effect {
                    Effect::Load(load) => self.pending.insert(0, load),
                    Effect::Unload(_) => {}
                    other => effects.push(other),
                }
            }
            next = self.pending.pop_if(|_| self.is_answering).map(|load| Msg::Loaded(self.answer(load)));
        }
        effects
    }

    /// Presses `keys`, which are written as in a keymap.
    pub fn effects_of(&mut self, keys: &str) -> Vec<Effect> {
        keys.split_whitespace().flat_map(|key| self.send(Msg::Key(Key::parse(key).unwrap().into()))).collect()
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.effects_of(keys);
        self
    }

    pub fn type_in(&mut self, text: &str) -> &mut Self {
        text.chars().for_each(|c| drop(self.send(Msg::Key(KeyCode::Char(c).into()))));
        self
    }

    pub fn wait(&mut self, millis: u64) {
        self.model.shared.now += Duration::from_millis(millis);
    }

    pub fn screen(&self, width: u16, height: u16) -> TestBackend {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal.draw(|frame| view(&self.model, frame)).unwrap();
        terminal.backend().clone()
    }

    pub fn shows(&self, part: &str) -> bool {
        self.screen(120, 40).to_string().contains(part)
    }

    /// Where `part` is, on a screen that has only ASCII and one-column signs before it.
    pub fn place_of(&self, part: &str) -> ratatui::layout::Position {
        let screen = self.screen(120, 40).to_string();
        let found = (0..)
            .zip(screen.lines())
            .find_map(|(y, line)| Some((line[..line.find(part)?].chars().count() as u16 - 1, y)));
        found.unwrap_or_else(|| panic!("no {part} in\n{screen}")).into()
    }
}

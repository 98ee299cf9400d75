//! Screens and key handling, with no terminal and no runtime.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::model::{Effect, Model, Msg, Shared, Tab};
use super::theme::Theme;
use super::{update::update, view::view};
use crate::config::Home;
use crate::forge::ops::Changes;
use crate::protocol::{Event, Level, Timestamp};
use crate::work::Update;

const THEN: &str = "2027-01-05T09:30:00Z";
const HOSTILE: &str = "Title \x1b[31m\x1b[2J\x1b]0;x\x07\0\r\t\u{202e}한글テスト🙂";

/// `fields` over those that the nouns share.
fn noun<T: DeserializeOwned>(fields: Value) -> T {
    let mut all = json!({
        "repo": "you@example.com/app", "lane": "_repo", "kind": "work", "from": "you@example.com", "created_at": THEN,
        "priority": 0, "depends_on": [], "attempts": 0, "fence": 0, "related_lanes": [], "coordinators": [],
        "maintainers": [], "scope": [], "tokens": 4200, "token_limit": 9000, "objective": "", "seq": 1, "at": THEN,
        "actor": "you@example.com", "autonomous": false, "agent": "you@example.com[claude]",
    });
    all.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    serde_json::from_value(all).unwrap()
}

fn model(task: &str) -> Model {
    let shared = Shared {
        board: Default::default(),
        theme: Theme::load(None, &Home::at("unused")).unwrap(),
        now: "2027-01-05T09:32:00Z".parse().unwrap(),
        zone: jiff::tz::TimeZone::UTC,
        jobs: 2,
    };
    let mut model =
        Model::new(shared, vec![Tab::Activity, Tab::Lanes, Tab::Protocol, Tab::Review], Tab::Activity, None);
    let proposal = json!({
        "task": "task22", "description": task, "base": "a".repeat(40), "head": "b".repeat(40), "message": task,
        "summary": "Says hello.", "verify": { "command": "make test", "passed": true, "millis": 1200, "output": "" },
    });
    let changes = Changes {
        repos: vec![noun(json!({
            "slug": "you@example.com/app", "owner": "you@example.com", "git_dir": "app/.git", "description": "",
            "branch": "main", "review": "person", "verify_timeout": 60, "copy": [], "hooks": true,
        }))],
        lanes: vec![noun(json!({ "id": "lane22", "name": "greet", "status": "active", "task": "task22" }))],
        asks: vec![
            noun(json!({ "id": "queued", "status": "open", "payload": { "description": "Write the changelog" } })),
            noun(
                json!({ "id": "task22", "status": "completed", "work_lane": "lane22", "payload": { "description": task } }),
            ),
            noun(
                json!({ "id": "review", "kind": "changeset_review", "status": "open", "work_lane": "lane22", "payload": proposal }),
            ),
            noun(
                json!({ "id": "stuck2", "status": "stuck", "reason": "3 attempts failed.", "payload": { "description": "Port to Plan 9" } }),
            ),
        ],
        entries: vec![
            noun(json!({ "type": "ASK", "ask": "task22", "payload": { "description": task } })),
            noun(
                json!({ "type": "ANSWER", "ask": "task22", "verdict": "complete", "payload": { "reason": "submitted bbbbbbb" } }),
            ),
        ],
        ..Changes::default()
    };
    let at: Timestamp = THEN.parse().unwrap();
    update(&mut model, Msg::Changed(changes));
    update(&mut model, Msg::Worker(Update::JobStarted { job: 1, lane: "greet".into(), at }));
    let event = Event::note(Level::Info, task);
    update(&mut model, Msg::Worker(Update::Event { job: Some(1), lane: "greet".into(), at, event }));
    model
}

fn press(model: &mut Model, keys: &str) -> Vec<Effect> {
    let code = |key| if key == '\n' { KeyCode::Enter } else { KeyCode::Char(key) };
    keys.chars().flat_map(|key| update(model, Msg::Key(KeyEvent::from(code(key))))).collect()
}

fn load_diff(model: &mut Model, line: &str) {
    let hunks = format!("@@ -1 +1 @@\n-helo\n+{line}\n");
    let file =
        json!({ "path": "greet.sh", "status": "modified", "notes": [], "added": 1, "removed": 1, "hunks": hunks });
    update(model, Msg::Diff("review".into(), Ok(vec![noun(file)])));
}

fn screen(model: &Model, width: u16, height: u16) -> TestBackend {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| view(model, frame)).unwrap();
    terminal.backend().clone()
}

#[test]
fn each_tab_on_a_small_terminal() {
    let mut model = model("Greet the user by name when they have signed in, and in general terms when they have not");
    for (key, name) in [("1", "activity"), ("2", "lanes"), ("3", "protocol"), ("4", "review")] {
        press(&mut model, key);
        load_diff(&mut model, "hello");
        insta::assert_snapshot!(name, screen(&model, 80, 18));
    }
}

#[test]
fn a_change_cannot_be_approved_before_its_diff_is_shown() {
    let mut model = model("Greet");
    assert!(matches!(press(&mut model, "4a")[..], [Effect::LoadDiff(..)]));
    load_diff(&mut model, "hello");
    assert!(
        matches!(&press(&mut model, "a")[..], [Effect::Answer(answer), Effect::Land(_)] if &*answer.ticket.id == "review")
    );
}

#[test]
fn a_draft_stays_until_the_forge_has_taken_it() {
    let mut model = model("Greet");
    assert!(matches!(press(&mut model, "nMy task\n\n")[..], [Effect::Post(_)]));
    update(&mut model, Msg::Done(Err(crate::error::Error::failed("The disk is full."))));
    assert!(matches!(&press(&mut model, "\n")[..], [Effect::Post(post)] if post.payload["description"] == "My task"));
    update(&mut model, Msg::Done(Ok("Posted".into())));
    assert!(model.overlay.is_none());
}

#[test]
fn no_keys_at_any_size_break_the_screen_or_let_control_characters_through() {
    let mut random = fastrand::Rng::with_seed(3);
    let others = [KeyCode::Enter, KeyCode::Esc, KeyCode::Left, KeyCode::End, KeyCode::PageUp, KeyCode::Backspace];
    let keys: Vec<_> = "1234jkafrsLtn?q한".chars().map(KeyCode::Char).chain(others).collect();
    let mut model = model(HOSTILE);
    for _ in 0..1500 {
        update(&mut model, Msg::Key(keys[random.usize(..keys.len())].into()));
        if random.u8(..8) == 0 {
            load_diff(&mut model, HOSTILE);
            update(&mut model, Msg::Paste(HOSTILE.into()));
        }
        let (width, height) = [(1, 1), (20, 5), (7, 30), (111, 4), (60, 16)][random.usize(..5)];
        let drawn = screen(&model, width, height);
        assert!(!drawn.buffer().content.iter().any(|cell| cell.symbol().chars().any(crate::text::is_active)));
    }
}

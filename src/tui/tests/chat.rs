//! The assist tab: the tray, the composer, and how a reply reads.

use serde_json::json;

use super::HOSTILE;
use super::fixture::{App, noun};
use crate::assist::commands::{COMMANDS, Command, Values};
use crate::assist::{Ending, Facts, News, Order, Question, Stance, Suggestion};
use crate::protocol::Event;
use crate::tui::messages::{Effect, Msg};
use crate::tui::widgets::markdown::{self, Piece};
use crate::tui::widgets::plain_text;

const REPLY: &str = "## Plan\n\nIt **greets** by `name`, as [the guide](docs/guide.md) says:\n\n1. Read the name, and fall back to the general greeting when there is none\n   - signed in\n   - not\n2. Say it\n\n```rust\nfn greet() {\n\n    println!(\"hi\");\n}\n```\n\n> Keep it short.\n\n| Case | Greeting |\n| --- | --- |\n| named | Hello, 한글 |\n";

fn facts(stance: Stance) -> News {
    News::Facts(Facts { stance, title: "app".into(), ..Facts::default() }.into())
}

fn question(command: &str) -> News {
    let choices = vec![('y', "Yes, once"), ('a', "Yes, for this conversation"), ('n', "No")];
    News::Question(Some(Question { title: "Run this command?".into(), choices, command: Some(command.into()) }))
}

fn events(text: &str) -> Vec<Event> {
    let hunks = format!("@@ -1,2 +1,2 @@\n fn greet() {{\n-    old()\n+    // {text}\n");
    let events = [
        json!({ "type": "user", "text": text }),
        json!({ "type": "tool_finished", "name": "read", "subject": "src/greet.rs", "ok": true, "result": "4 lines" }),
        json!({ "type": "returned", "id": "1", "name": "read", "status": "ok", "millis": 1, "output": "the whole file" }),
        json!({ "type": "tool_finished", "name": "bash", "subject": "make test", "ok": false, "result": "exit status 1" }),
        json!({ "type": "returned", "id": "2", "name": "bash", "status": "ok", "millis": 1, "output": format!("1\n2\n3\n4\n5\n{text}") }),
        json!({ "type": "edited", "steps": [], "files": [{ "path": "src/greet.rs", "status": "modified", "old_path": null, "notes": [], "added": 1, "removed": 1, "hunks": hunks }] }),
        json!({ "type": "usage", "input": 2000, "output": 48, "cached": 0 }),
        json!({ "type": "stage_started", "stage": "PATCH" }),
        json!({ "type": "delta", "text": format!("{REPLY}\n{text} &#27;[2J") }),
    ];
    events.map(|event| serde_json::from_value(event).unwrap()).into()
}

pub fn random_news(random: &mut fastrand::Rng) -> News {
    match random.u8(..16) {
        0 => facts([Stance::Nowhere, Stance::Clone, Stance::Work][random.usize(..3)]),
        1 => question(HOSTILE),
        2 => News::Opened(events(HOSTILE)),
        3 => News::Ended([Ending::Done, Ending::Unsent][random.usize(..2)]),
        4 => News::Suggestions(Values::Mentions, vec![Suggestion::new(HOSTILE, HOSTILE)]),
        5 => News::Listing(vec![(HOSTILE.into(), HOSTILE.into())]),
        6 => News::Model(if random.bool() { Ok((HOSTILE.into(), 0)) } else { Err(HOSTILE.into()) }),
        7 => News::Event(noun(json!({ "type": "said", "text": HOSTILE }))),
        _ => News::Event(random.choice(events(HOSTILE)).unwrap()),
    }
}

impl App {
    fn hear(&mut self, news: News) -> &mut Self {
        self.send(Msg::Chat(news));
        self
    }

    fn in_chat() -> Self {
        let mut app = Self::new("Greet");
        app.press("7").hear(facts(Stance::Clone)).hear(News::Model(Ok(("ollama/tiny".into(), 8192))));
        app
    }

    /// In the middle of a reply.
    pub fn converse(&mut self) -> &mut Self {
        self.hear(facts(Stance::Clone)).hear(News::Model(Ok(("ollama/tiny".into(), 8192))));
        self.type_in("Greet by name").press("enter").type_in("And test it").press("enter").type_in("Then");
        events("Greet by name").into_iter().fold(self, |app, event| app.hear(News::Event(event)))
    }

    /// What the keys have the chat do, other than keep the draft.
    fn orders(&mut self, keys: &str) -> Vec<Order> {
        let order = |effect| if let Effect::Chat(order) = effect { Some(order) } else { None };
        self.effects_of(keys).into_iter().filter_map(order).filter(|order| !matches!(order, Order::Draft(_))).collect()
    }
}

#[test]
fn the_tray_at_each_depth() {
    let mut app = App::in_chat();
    insta::assert_snapshot!("tray_commands", app.type_in("/").screen(80, 16));
    insta::assert_snapshot!("tray_subcommands", app.type_in("cnfg").press("tab").screen(80, 16));
    insta::assert_snapshot!("tray_words", app.type_in("v").press("tab").screen(80, 16));
    app.press("ctrl+c").type_in("/snapshot restore");
    assert_eq!(app.orders("space"), [Order::Suggest(Values::Snapshots, String::new())]);
    let found = vec![
        Suggestion::new("1a2b3c4", " 2m ago  Before: greet"),
        Suggestion::new("5d6e7f8", " 1h ago  While it works"),
    ];
    insta::assert_snapshot!("tray_values", app.hear(News::Suggestions(Values::Snapshots, found)).screen(80, 16));
    assert_eq!(app.type_in("works").orders("down enter"), [Order::Send("/snapshot restore 5d6e7f8".into())]);

    let mut app = App::in_chat();
    let found =
        vec![Suggestion::new("src/greet.rs", ""), Suggestion::new("src/greet.rs#greet", "pub fn greet(name: &str)")];
    insta::assert_snapshot!(
        "tray_mentions",
        app.type_in("see @gre").hear(News::Suggestions(Values::Mentions, found)).screen(80, 16)
    );
    assert!(app.orders("down enter").is_empty() && app.shows("› see @src/greet.rs#greet"));
}

#[test]
fn enter_completes_the_start_of_a_command_but_runs_none_that_only_resembles_it() {
    let sent = |line: &str| App::in_chat().type_in(line).orders("enter");
    assert_eq!(sent("/stat"), [Order::Send("/status".into())]);
    assert_eq!(sent("/mode"), [Order::Send("/mode".into())], "and not `/model`");
    assert_eq!(sent("/nw"), []);
    assert_eq!(sent("/snap"), []);
    assert_eq!(sent("/as"), []);
}

#[test]
fn what_was_being_typed_does_not_answer_a_question() {
    let mut app = App::in_chat();
    app.type_in("then ").hear(question("rm -r build"));
    for letter in ["s", "a", "y"] {
        app.wait(600);
        assert_eq!(app.orders(letter), []);
    }
    app.wait(1000);
    insta::assert_snapshot!(app.screen(60, 12));
    assert!(matches!(&app.orders("y")[..], [Order::Answer(answer)] if answer.key == 'y') && app.shows("› then say"));
}

#[test]
fn a_lasting_yes_takes_enter_so_that_the_first_letter_of_a_message_is_none() {
    let mut app = App::in_chat();
    app.hear(question(&format!("rm -r build{}ls", "\n".repeat(60)))).wait(2000);
    assert!(
        app.orders("a l s o").is_empty()
            && app.shows("$ rm -r build")
            && app.shows("It has 61 lines")
            && app.shows("for more")
    );
    app.wait(2000);
    assert!(app.orders("a").is_empty() && app.shows("enter confirms"));
    assert!(matches!(&app.orders("enter")[..], [Order::Answer(answer)] if answer.key == 'a') && app.shows("› also"));
}

#[test]
fn no_key_breaks_a_folded_paste() {
    for (keys, left) in [
        ("left backspace", "seePASTE"),
        ("ctrl+w", "see"),
        ("left delete", "see"),
        ("left right x", "see PASTEx"),
        ("alt+b x", "see xPASTE"),
    ] {
        let (mut app, pasted) = (App::in_chat(), "p".repeat(2000));
        app.type_in("see ").send(Msg::Paste(pasted.clone()));
        assert_eq!(app.press(keys).orders("enter"), [Order::Send(left.replace("PASTE", &pasted))], "{keys}");
    }
    let mut app = App::in_chat();
    app.send(Msg::Paste("a\tb".into()));
    assert_eq!(app.orders("enter"), [Order::Send("a\tb".into())]);
}

#[test]
fn a_paste_folds_is_deleted_whole_and_is_sent_as_it_was() {
    let (mut app, pasted) = (App::in_chat(), "a\tb\r\n".repeat(20));
    app.send(Msg::Paste("x".repeat(2000)));
    assert!(app.shows("[paste 1: 2000 characters]") && !app.press("backspace").shows("[paste"));
    app.type_in("see ").send(Msg::Paste(pasted));
    assert_eq!(app.orders("enter"), [Order::Send(format!("see {}", "a\tb\n".repeat(20)))]);
    app.send(Msg::Paste("x".repeat(17 << 20)));
    assert!(app.shows("at most 16 MB"));
}

#[test]
fn esc_and_ctrl_c_each_do_the_gentlest_thing_first() {
    let mut app = App::in_chat();
    app.converse().type_in(" @");
    assert_eq!(app.hear(News::Suggestions(Values::Mentions, vec![Suggestion::new("a", "")])).orders("esc"), []);
    assert_eq!(app.orders("esc"), [Order::Interrupt]);
    assert!(app.hear(News::Ended(Ending::Interrupted)).shows("The queue is paused"));
    assert!(!app.press("ctrl+c").shows("› Then") && app.press("up").shows("› Then @"));
    assert!(app.press("ctrl+c ctrl+c").shows("Quit?") && app.press("esc esc 3").shows("Lanes"));

    let mut app = App::in_chat();
    assert_eq!(app.hear(facts(Stance::Work)).type_in("draft").orders("esc"), [Order::Send("/pause".into())]);
}

#[test]
fn an_eleventh_waiting_message_stays_in_the_composer() {
    let mut app = App::in_chat();
    (0..12).for_each(|number| drop(app.type_in(&format!("message {number}")).effects_of("enter")));
    assert!(app.shows("10 messages are waiting") && app.shows("› message 11"));
}

#[test]
fn a_scrolled_transcript_stays_put_and_a_call_opens_with_a_click() {
    let mut app = App::in_chat();
    app.converse();
    app.hear(News::Event(Event::Delta { text: "\n\nmore".repeat(30) })).screen(120, 40);
    assert!(!app.shows("make test") && app.press("pgup pgup pgup").shows("make test"));
    app.hear(News::Event(Event::Delta { text: "\n\nmore".repeat(3000) }));
    app.send(Msg::Click(app.place_of("read  src")));
    assert!(app.shows("the whole file") && app.shows("for more"));
}

#[test]
fn a_reply_reads_the_same_in_pieces_however_it_arrived() {
    let long = format!("{}```py\n{}```\n{}", REPLY.repeat(12), "x = 1\n\ny = 2\n".repeat(900), "- item\n".repeat(900));
    let (mut random, mut streamed, mut rest) = (fastrand::Rng::with_seed(6), vec![Piece::default()], long.as_str());
    while let Some(mut last) = streamed.pop_if(|_| !rest.is_empty()) {
        let (delta, after) = rest.split_at(rest.ceil_char_boundary(random.usize(1..60).min(rest.len())));
        (last.text, rest) = (last.text + delta, after);
        streamed.extend(last.split());
    }
    let shown = |pieces: &[Piece]| {
        let gap = |piece: &Piece| if piece.is_joined { "" } else { "\n" };
        pieces
            .iter()
            .map(|piece| format!("{}{}", gap(piece), plain_text(markdown::rows(&piece.text, 50))))
            .collect::<String>()
    };
    let whole = [Piece { text: long, is_joined: false }];
    assert!(streamed.iter().all(|piece| piece.text.len() < 4100));
    assert_eq!(shown(&streamed), shown(&whole));
    assert_eq!(shown(&whole[0].clone().split()), shown(&whole));
}

#[test]
fn the_slash_command_reference_is_the_registry() {
    fn rows(among: &[Command], path: &str) -> String {
        let row = |command: &Command| {
            let (name, mark) = (format!("{path}{}", command.name()), if command.is_hidden { " †" } else { "" });
            let (usage, aliases) =
                (format!("{name} {}", command.usage), Vec::from_iter(command.names().skip(1)).join(", "));
            // `/allowlist` has them.
            let below = if name == "/config allowlist" {
                String::new()
            } else {
                rows(command.subcommands, &format!("{name} "))
            };
            format!("| `{}`{mark} | {aliases} | {} |\n{below}", usage.trim_end().replace('|', "\\|"), command.help)
        };
        among.iter().map(row).collect()
    }
    super::check_table("chat.md", &rows(COMMANDS, "/"));
}

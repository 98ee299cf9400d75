//! What keys, clicks and news lead to.

use std::time::Duration;

use serde_json::json;

use super::fixture::{App, noun};
use crate::error::Error;
use crate::forge::ops::Changes;
use crate::protocol::{AskStatus, limits};
use crate::tui::document::Subject;
use crate::tui::messages::{Crew, Effect, Load, Msg};
use crate::tui::model::Tab;

fn news(app: &mut App, change: impl FnOnce(&mut Changes)) -> Vec<Effect> {
    let mut changes = Changes { entries: Vec::new(), ..app.changes() };
    change(&mut changes);
    app.send(Msg::Changed { changes, is_first: false })
}

fn holds_a_review(app: &App) -> bool {
    app.model.requested.iter().any(|load| matches!(load, Load::Hold { .. }))
}

#[test]
fn a_change_is_not_approved_before_it_is_shown_or_by_a_repeating_key() {
    let mut app = App::new("Greet");
    app.is_answering = false;
    assert!(app.effects_of("6 a").is_empty());
    app.is_answering = true;
    assert!(app.effects_of("3 j a").is_empty());
    for (pause, keys) in [(660, "a"), (290, "a"), (290, "a"), (5000, "b a")] {
        app.wait(pause);
        assert!(app.effects_of(keys).is_empty());
    }
    app.wait(400);
    assert!(
        matches!(&app.effects_of("a")[..], [Effect::Judge(answer), Effect::Land(_)] if answer.ticket.fence == Some(1))
    );
}

#[test]
fn a_review_is_held_only_while_it_is_on_screen_and_free() {
    let mut app = App::new("Greet");
    assert!(holds_a_review(app.press("6")) && !holds_a_review(app.press("3")));
    let mut app = App::new("Greet");
    news(&mut app, |it| {
        (it.asks[3].status, it.asks[3].holder) = (AskStatus::Claimed, Some("other@example.com".into()))
    });
    assert!(
        app.effects_of("6 a").is_empty() && app.shows("other@example.com is reviewing it") && !holds_a_review(&app)
    );
    news(&mut app, |_| {});
    assert!(holds_a_review(&app));
}

#[test]
fn a_change_that_someone_else_answers_is_not_replaced_unasked() {
    let mut app = App::new("Greet");
    let held = |it: &mut Changes| {
        (it.asks[3].status, it.asks[3].holder) = (AskStatus::Claimed, Some("other@example.com".into()))
    };
    news(&mut app, held);
    assert!(app.press("6 c").model.dialog.is_none());
    news(&mut app, |it| {
        it.asks.push(crate::protocol::Ask { id: "second".into(), work_lane: None, ..it.asks[3].clone() });
        it.asks[3].status = AskStatus::Granted;
    });
    app.wait(5000);
    assert!(app.effects_of("a").is_empty() && app.shows("Someone else has answered greet"));
    assert!(holds_a_review(app.press("s")));
}

#[test]
fn line_comments_go_back_with_their_places() {
    let mut app = App::new("Greet");
    app.press("6 c").type_in("Why?").press("enter j c").type_in("Keep the comma").press("enter");
    assert!(app.effects_of("q").is_empty() && app.shows("2 comments that you have not sent"));
    app.press("esc f");
    let [Effect::Judge(answer)] = &app.effects_of("enter")[..] else { panic!() };
    let expected = "src/greet.rs:10: format!(\"Hello {name}!\")\nKeep the comma\n\n\
                    src/greet.rs:10 (a removed line): format!(\"Hello, world!\")\nWhy?";
    assert_eq!((answer.reason.as_str(), answer.follow_up), (expected, true));
}

#[test]
fn only_whoever_read_the_last_round_starts_from_it() {
    for (reader, starts_from_it) in [("you@example.com", true), ("other@example.com", false)] {
        let mut app = App::new("Greet");
        news(&mut app, |it| {
            let answer = json!({ "verdict": "deny", "by": reader, "autonomous": false, "payload": {} });
            let earlier = crate::protocol::Ask {
                id: "round1".into(),
                status: AskStatus::Denied,
                answer: Some(noun(answer)),
                ..it.asks[3].clone()
            };
            it.asks.push(earlier);
        });
        let is_since = |app: &App| {
            let is_since = |load: &Load| matches!(load, Load::Document { subject: Subject::Change(diff), .. } if diff.since.is_some());
            app.model.requested.iter().any(is_since)
        };
        assert_eq!([is_since(app.press("6")), is_since(app.press("d"))], [starts_from_it, !starts_from_it]);
    }
}

#[test]
fn a_diff_marks_the_words_that_differ_and_unfolds() {
    let mut app = App::new("Greet");
    app.send(Msg::Background([0; 3]));
    app.press("6");
    let screen = app.screen(120, 40);
    let cell = |part| screen.buffer()[app.place_of(part)].clone();
    assert_ne!(cell("world").bg, cell("format!(\"Hello, ").bg);
    assert_eq!(cell("Hello, ").bg, cell("format!(\"Hello, ").bg);
    assert_ne!(cell("pub fn").fg, cell("greet(name").fg);
    assert!(!app.shows("Note 1") && app.press("o").shows("Note 1"));
}

#[test]
fn a_draft_outlasts_a_failure_and_a_slip_of_the_escape_key() {
    let mut app = App::new("Greet");
    assert!(matches!(app.press("n").type_in("My task").effects_of("enter enter")[..], [Effect::Post(_)]));
    app.send(Msg::Done(Err(Error::failed("The disk is full."))));
    app.send(Msg::Paste("x".repeat(limits::TEXT_BYTES)));
    assert!(app.shows("more than the limit"));
    assert!(
        matches!(&app.effects_of("esc n enter")[..], [Effect::Post(post)] if post.payload["description"] == "My task")
    );
    app.send(Msg::Done(Ok("Posted".into())));
    assert!(app.model.dialog.is_none() && !app.press("n").shows("My task"));
}

#[test]
fn a_draft_outlasts_other_prompts_new_comments_and_news() {
    let mut app = App::new("Greet");
    app.press("3 n").type_in("My task").press("esc N").type_in("My norm").press("esc B esc");
    assert!(app.press("n").shows("My task"));
    app.send(Msg::AwaitingLogin { url: "https://hub.example.com".into(), code: "1234".into(), warning: None });
    app.send(Msg::Hub(None));
    assert!(app.press("n").shows("My task") && app.press("esc N").shows("My norm"));
    app.press("esc 6 f").type_in("My reason").press("esc ] c").type_in("My comment").press("enter");
    let sent = app.effects_of("f enter");
    assert!(
        matches!(&sent[..], [Effect::Judge(it)] if it.reason.contains("My reason") && it.reason.contains("My comment"))
    );
}

#[test]
fn the_hits_of_a_cleared_search_stay_until_the_tree_has_come() {
    let mut app = App::new("Greet");
    app.press("4 /").type_in("greet");
    app.is_answering = false;
    assert!(app.press("esc").shows("Holds greet.rs."));
}

#[test]
fn a_task_is_steered_by_single_keys() {
    let mut app = App::new("Greet");
    assert!(matches!(&app.effects_of("3 r")[..], [Effect::Retry(retry)] if &*retry.id == "stuck2"));
    assert!(matches!(&app.effects_of("end >")[..], [Effect::Prioritise(set)] if set.priority == Some(3)));
    assert!(app.effects_of("k u esc").is_empty());
    assert!(matches!(&app.effects_of("u y")[..], [Effect::Release(it)] if &*it.ticket.id == "busy33"));
    assert!(app.shows("list-flags") && !app.press("space").shows("list-flags"));
    assert!(
        matches!(&app.press("enter n").type_in("More").effects_of("enter")[..], [Effect::Post(it)] if it.lane == Some("lane33".into()))
    );
}

#[test]
fn typing_narrows_the_lanes_and_escape_brings_them_back() {
    let mut app = App::new("Greet");
    assert!(!app.press("3 /").type_in("FLAGS q").press("backspace enter").shows("plan-9") && app.shows("list-flags"));
    assert!(app.press("esc").shows("stuck"));
}

#[test]
fn workers_are_adjusted_as_they_run_and_stopping_busy_ones_asks_first() {
    let mut app = App::new("Greet");
    assert!(matches!(app.effects_of("+")[..], [Effect::Work { jobs: 3, .. }]));
    assert!(matches!(app.effects_of("- - - -")[..], [.., Effect::Work { jobs: 1, .. }]));
    assert!(app.effects_of("w").is_empty() && app.shows("1 job will stop"));
    assert!(matches!(app.effects_of("y")[..], [Effect::StopWork]));
    app.send(Msg::Crew(Crew::Off));
    assert!(matches!(app.effects_of("+ w")[..], [Effect::Work { jobs: 2, .. }]));
}

#[test]
fn the_feed_follows_until_it_is_scrolled_and_keeps_only_its_latest() {
    let mut app = App::new("Greet");
    let entry: crate::protocol::Entry =
        noun(json!({ "type": "ASK", "ask": "task22", "payload": { "description": "Newest" } }));
    app.press("5 k");
    news(&mut app, |it| it.entries = vec![entry.clone(); 50]);
    assert!(app.shows("51 newer") && !app.press("end").shows("submitted bbbbbbb"));
    assert!(app.press("t").type_in("review").press("enter").shows("Protocol 1 · kind changeset_review"));
    news(&mut app, |it| it.entries = vec![entry; limits::FEED_ENTRIES]);
    assert!(app.shows("Nothing matches") && app.press("esc").shows("Protocol 100000"));
}

#[test]
fn the_ladder_shows_no_secret_and_a_source_leads_to_its_lane() {
    let mut app = App::new("Greet");
    app.press("4 j j");
    assert!(app.shows(".env file") && app.model.requested.iter().all(|load| !matches!(load, Load::Document { .. })));
    assert!(app.press("j g down enter").shows("greet task22"));
    assert_eq!(app.model.tab, Tab::Lanes);
}

#[test]
fn tabs_rows_and_hints_can_be_clicked() {
    let mut app = App::new("Greet");
    for (part, outcome) in
        [("3 lanes", "3 attempts failed"), ("● greet", "to review the change"), ("a review", "Files")]
    {
        app.send(Msg::Click(app.place_of(part)));
        assert!(app.shows(outcome), "{part}");
    }
}

#[test]
fn the_bell_rings_once_for_what_comes_to_need_a_person() {
    let mut app = App::new("Greet");
    assert!(news(&mut app, |it| it.asks[3].status = AskStatus::Claimed).is_empty());
    assert!(matches!(news(&mut app, |it| it.asks[0].status = AskStatus::Stuck)[..], [Effect::Bell]));
    assert!(news(&mut app, |it| it.asks[0].status = AskStatus::Stuck).is_empty());
    assert_eq!(crate::tui::view::title(&app.model), "zz · 2 stuck · 1 to review");
}

#[test]
fn a_screen_is_drawn_again_only_when_it_would_read_differently() {
    let mut app = App::new("Greet");
    news(&mut app, |it| it.asks[0].status = AskStatus::Open);
    app.wait(20_000);
    for (keys, wait) in [("5", None), ("6", None), ("3", Some(Duration::from_secs(40)))] {
        app.press(keys).screen(80, 24);
        assert_eq!(app.model.shared.stale_in.get(), wait, "{keys}");
    }
}

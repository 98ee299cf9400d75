//! Screens and key handling, with no terminal and no runtime.

mod agents;
mod behaviour;
mod chat;
mod fixture;
mod settings;

use ratatui::layout::Position;
use serde_json::json;
use strum::VariantArray;

use super::keys::Motion;
use super::messages::{Crew, Msg};
use super::model::Tab;
use crate::forge::ops::Changes;
use crate::protocol::AskStatus;
use crate::work::Update;
use fixture::{App, noun};

const HOSTILE: &str = "Title \x1b[31m\x1b[2J\x1b]0;x\x07\0\r\t\u{202e}한글テスト🙂 e\u{301}👩‍🔬";

/// The table that ends a page of the manual has to have these `rows`.
fn check_table(page: &str, rows: &str) {
    let path = format!("{}/docs/{page}", env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(&path).unwrap();
    let current = format!("{} --- |\n{rows}", page.rsplit_once(" --- |\n").unwrap().0);
    if std::env::var_os("ZZ_UPDATE_DOCS").is_some() {
        return std::fs::write(path, current).unwrap();
    }
    assert!(page == current, "run `ZZ_UPDATE_DOCS=1 cargo test reference`");
}

#[test]
fn each_tab_on_a_small_and_a_large_terminal() {
    let mut app = App::new("Greet the user by name when they have signed in, and in general terms when they have not");
    for (number, tab) in (1..).zip(Tab::VARIANTS) {
        app.press(&format!("alt+{number}"));
        match tab {
            Tab::Lanes => app.press("j"),
            Tab::Assist => app.converse(),
            Tab::Ladder => app.press("j space j space j"),
            _ => app.press(""),
        };
        insta::assert_snapshot!(format!("{tab}_80x24"), app.screen(80, 24));
        insta::assert_snapshot!(format!("{tab}_160x48"), app.screen(160, 48));
    }
}

#[test]
fn a_diff_side_by_side_with_a_comment() {
    let mut app = App::new("Greet");
    app.press("6 v ] c").type_in("Keep the comma");
    app.press("enter");
    insta::assert_snapshot!(app.screen(100, 24));
}

#[test]
fn the_help_fits_a_small_terminal() {
    let mut app = App::new("Greet");
    app.press("3 ?");
    insta::assert_snapshot!(app.screen(80, 24));
}

fn random_news(app: &App, random: &mut fastrand::Rng) -> Msg {
    use AskStatus::*;
    let at = app.model.shared.now;
    let (job, lane) = (random.usize(1..4), HOSTILE.to_owned());
    match random.u8(..10) {
        8 | 9 => Msg::Chat(chat::random_news(random)),
        0 => Msg::Worker(Update::JobStarted { job, lane: "greet".into(), at }),
        1 => Msg::Worker(Update::JobEnded { job }),
        2 => Msg::Worker(Update::Event {
            job: Some(job),
            lane: "greet".into(),
            at,
            event: noun(json!({ "type": "said", "text": lane })),
        }),
        3 => Msg::Crew([Crew::On, Crew::Off, Crew::Stopping][random.usize(..3)]),
        4 => Msg::Done(if random.bool() { Ok(lane) } else { Err(crate::error::Error::failed(lane)) }),
        5 => Msg::Changed {
            changes: if random.u8(..5) == 0 { Changes::default() } else { app.changes() },
            is_first: true,
        },
        _ => {
            let mut changes = app.changes();
            changes.asks.retain(|_| random.bool());
            for ask in &mut changes.asks {
                ask.status = [Open, Open, Claimed, Blocked, Stuck, Granted, Denied][random.usize(..7)];
                ask.lane = ["_repo", "lane22", "lane33"][random.usize(..3)].into();
            }
            Msg::Changed { changes, is_first: false }
        }
    }
}

#[test]
fn no_keys_sizes_or_news_break_the_screen_or_let_control_characters_through() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut app = App::new(HOSTILE);
    let bound = app.model.shared.keymap.0.iter().flat_map(|binding| binding.keys.clone());
    let others = "1 2 3 4 5 6 6 alt+7 8 alt+9 / @ space esc esc esc enter 한 backspace"
        .split(' ')
        .filter_map(super::keys::Key::parse);
    let keys: Vec<_> = bound.chain(others).collect();
    let sizes = [(0, 0), (1, 1), (20, 5), (7, 30), (111, 4), (60, 16), (80, 24), (145, 34)];
    let mut size = sizes[0];
    for _ in 0..6000 {
        let at = Position::new(random.u16(..=size.0), random.u16(..=size.1));
        let msg = match random.u8(..20) {
            0 => Msg::Paste(HOSTILE.into()),
            1 => Msg::Click(at),
            2 => Msg::Wheel(at, if random.bool() { Motion::Up } else { Motion::Down }),
            3 | 4 => random_news(&app, &mut random),
            5..=7 => {
                size = sizes[random.usize(..sizes.len())];
                Msg::Tick
            }
            _ => Msg::Key(keys[random.usize(..keys.len())].into()),
        };
        // Answers come late, out of order, or never.
        app.is_answering = random.u8(..4) > 0;
        random.shuffle(&mut app.pending);
        app.send(msg);
        let drawn = app.screen(size.0, size.1);
        assert!(!drawn.buffer().content.iter().any(|cell| cell.symbol().chars().any(crate::text::is_active)));
    }
}

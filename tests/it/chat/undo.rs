//! `/undo` and `/rewind`.

use super::*;

const LINES: &str = "one\n2\n3\n4\n5\n6\n7\n8\nnine\n";

#[test]
fn undo_goes_back_a_turn_at_a_time_and_spares_the_users_edits() {
    let world = World::with_files(&[("list", LINES), ("other", "old\n")]);
    let model = world.model(literal);
    let mut app = chat(&world, &["--mode", "yolo"]);
    app.turn("edit list one uno").turn("run echo new >other; echo made >made").turn("thanks");
    world.sh("sed -i s/nine/mine/ list; echo mine >notes");

    app.send("/undo", "before turn 2").wait_for("D made").press("f").wait_for("Put back");
    assert!(world.read("other") == "old\n" && !world.exists("made") && world.read("list").starts_with("uno"));
    app.send("/undo", "before turn 1").press("f").wait_for("Put back list");
    assert_eq!(world.read("list"), LINES.replace("nine", "mine"));
    assert_eq!(world.read("notes"), "mine\n");
    app.turn("and now");
    assert_has(&model.conversation().body.to_string(), "I undid your edits");
}

#[test]
fn a_line_that_both_have_changed_is_left_alone() {
    let world = World::with_files(&[("list", LINES), ("other", "old\n")]);
    world.model(literal);
    let mut app = chat(&world, &["--mode", "yolo"]);
    app.turn("run sed -i s/one/uno/ list; echo new >other");
    world.sh("sed -i s/uno/eins/ list");
    app.send("/undo", "Your own edits overlap the model's in list")
        .wait_for("Both")
        .press("b")
        .wait_for("Put back other");
    assert!(world.read("list").starts_with("eins") && world.read("other") == "old\n");
}

#[test]
fn rewind_takes_back_the_conversation_or_both_also_after_a_restart() {
    let world = World::small();
    let model = world.model(literal);
    let mut app = chat(&world, &[]);
    app.turn("write first 1").turn("write second 2").turn("write third 3").press("/exit\r").finish();

    let mut app = chat(&world, &["--continue"]);
    app.send("/rewind 3", "before turn 3")
        .press("c")
        .wait_for("│ › write third 3")
        .wait_until_gone("Heard write third");
    assert!(world.exists("third"));
    app.press("\x03").send("/rewind 2", "before turn 2").wait_for("D third").press("b").wait_for("Put back");
    assert!(world.exists("first") && !world.exists("second") && !world.exists("third"));
    app.press("\x03").turn("next").send("/rewind 9", "has 2 turns");
    assert_lacks(&model.conversation().body.to_string(), "write second");
}

#[test]
fn a_change_that_fails_verify_stays_until_it_is_undone() {
    let world = World::small();
    world.model(literal);
    let mut app = chat(&world, &["chat", "-v", "test ! -e bad"]);
    app.send("write bad 1", "The edits to bad stay").wait_until_gone(BUSY);
    app.send("/undo", "before turn 1").press("f").wait_for("Put back bad");
    assert!(!world.exists("bad"));
}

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
    app.send("/undo", "the model's lines: list").wait_for("Both").press("b").wait_for("Put back other");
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
    app.clear().send("/rewind 2", "before turn 2").wait_for("D third").press("b").wait_for("Put back");
    assert!(world.exists("first") && !world.exists("second") && !world.exists("third"));
    app.clear().turn("next").send("/rewind 9", "has 2 turns");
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

#[test]
fn what_the_user_saved_during_a_slow_command_is_named_and_can_be_kept() {
    let world = World::small();
    let gate = world.gate();
    world.model(scripted(vec![write("own", "1"), bash(&format!("{}; sleep 1", gate.command()))]));
    let mut app = chat(&world, &["--mode", "yolo"]);
    app.send("go", BUSY);
    gate.wait_for(1);
    world.write("essay", "mine");
    gate.open();
    app.wait_for("Done.")
        .send("/undo", "that you saved then: essay")
        .wait_for("▌e  The files, except")
        .enter("Put back own.");
    assert!(world.exists("essay") && !world.exists("own"));
}

#[test]
fn the_edits_of_a_turn_that_was_rewound_are_undone_by_themselves() {
    let world = World::small();
    world.model(literal);
    let mut app = chat(&world, &[]);
    app.turn("write first 1")
        .turn("write second 2")
        .send("/rewind 2", "before turn 2")
        .press("c")
        .wait_for("│ › write second");
    app.clear().send("/undo", "of the rewound turns").press("f").wait_for("Put back second.");
    assert!(world.exists("first"));
}

#[test]
fn a_file_that_the_user_has_changed_since_the_model_saw_it_is_not_replaced() {
    let world = World::small();
    let model = world.model(literal);
    let mut app = chat(&world, &[]);
    app.turn("write notes 1").turn("write notes 2");
    world.sh("echo mine >>notes");
    app.turn("write notes 3");
    assert_has(model.results().last().unwrap(), "has changed since you read it");
    assert_eq!(world.read("notes"), "2\nmine\n");
}

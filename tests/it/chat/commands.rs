//! The slash commands that the other files do not try.

use super::*;

#[test]
fn an_unknown_command_never_reaches_the_model() {
    let world = World::small();
    let model = world.model(literal);
    let mut app = chat(&world, &[]);
    app.send("/stauts", "Did you mean `/status`?")
        .press("/etc/passwd please")
        .enter("Unknown command `/etc/passwd`")
        .wait_for("│ › /etc")
        .press("\x03");
    app.send("/snapshot destroy", "Unknown command `/snapshot destroy`").send("/new thing", "takes no arguments");
    app.send("/submit", "`/submit` needs a work Ask").send("/HELP", "Leave zz");
    assert_lacks(&app.screen().contents(), "/smallfry");
    assert!(model.requests().is_empty());
}

#[test]
fn settings_apply_at_once_and_are_there_the_next_time() {
    let world = World::small();
    let model = world.model(literal);
    let mut app = chat(&world, &["--mode", "interactive"]);
    app.turn("write note.txt remember").wait_for("+ remember");
    app.send("/output assistant_message", "The output is assistant_message").wait_until_gone("+ remember");
    app.send("/config output all", "+ remember")
        .send("/config view dense", "The view is compact")
        .wait_until_gone("+ remember");
    app.send("/config mode all", "The log mode is debug")
        .wait_for("· preflight")
        .send("/log-mode loud", "`loud` is not quiet");
    app.send("/mode yolo", "autopilot · yolo").turn("run touch unasked");
    app.send("/allowlist add repo Bash(touch no*) deny", "is denied for this repo").turn("run touch nothing");
    assert!(world.exists("unasked") && !world.exists("nothing"));
    app.send("/config auth", "deny  Bash(touch no*)").send("/allowlist add user Nonsense", "`Nonsense`");
    app.send("/flow-mode answer", "answer · yolo").turn("write other.txt no");
    assert!(!model.conversation().tools().contains(&"write") && !world.exists("other.txt"));
    app.send("/model openai/small", "openai/small · answer")
        .turn("who are you")
        .send("/theme ember", "The theme is ember");
    assert_eq!(model.conversation().body["model"], "small");
    assert_eq!(app.press("/exit\r").finish(), 0);

    let saved = world.json(&["run", "--print-config"]).to_string();
    ["\"yolo\"", "\"debug\"", "\"compact\"", "Bash(touch no*)", "\"ember\""]
        .iter()
        .for_each(|part| assert_has(&saved, part));
    let mut app = Terminal::open(&world, &["chat", "--continue"]);
    app.wait_for("answer · yolo")
        .send("/allowlist remove repo Bash(touch no*)", "is removed")
        .send("/allowlist", "No rules");
}

#[test]
fn snapshots_are_made_listed_and_restored_after_a_preview() {
    let world = World::small();
    world.model(literal);
    world.write("a.txt", "good\n");
    let mut app = chat(&world, &[]);
    app.send("/snapshot create while it works", "Saved snapshot");
    world.write("a.txt", "bad\n");
    app.press("/snapshot restore ")
        .wait_for("ago  while it works")
        .press("\t")
        .enter("+ good")
        .wait_for("Restore it.")
        .press("n");
    app.wait_for("Nothing was changed");
    assert_eq!(world.read("a.txt"), "bad\n");
    let hash = text(&world.json(&["snap", "ls"])[0]["hash"]);
    app.send(&format!("/snapshot restore {hash}"), "Restore it.").press("y").wait_for("has what was there");
    assert_eq!(world.read("a.txt"), "good\n");
    app.send(&format!("/snapshot list {hash}"), "0 staged, 1 unstaged")
        .send(&format!("/snapshot delete {hash}"), "Removed");
    assert_eq!(world.json(&["snap", "ls"])[0]["kind"], "saved");
}

#[test]
fn messages_wait_their_turn_and_an_interrupt_holds_them_back() {
    let (world, model) = (World::small(), literal);
    let (model, gate) = (world.model(model), world.gate());
    let mut app = chat(&world, &["--mode", "yolo"]);
    app.send(&format!("run {}", gate.command()), BUSY);
    gate.wait_for(1);
    app.send("second", "↳ second").send("third", "↳ third").send("/queue", "busy, with 2 messages waiting");
    app.press(ESC).wait_for("Interrupted.").wait_for("The queue is paused");
    gate.wait_for_visitors_to_end();
    assert_eq!(model.requests().len(), 1);
    gate.open();
    app.send("/queue retry", "Heard third.");
    assert_has(&model.heard(), "this call was interrupted");
    let tasks: Vec<_> = model.requests().iter().map(|request| latest(request).0[..3].to_owned()).collect();
    assert_eq!(tasks, ["run", "run", "run", "sec", "thi"]);
}

#[test]
fn compacting_leaves_the_model_a_summary_and_the_user_the_transcript() {
    let world = World::small();
    let model =
        world.model(|request| if request.tools().is_empty() { say("They spoke of apples.") } else { literal(request) });
    let mut app = chat(&world, &[]);
    app.turn("russet").turn("pippin").send("/compact", "now has a summary").turn("pears").wait_for("Heard russet");
    assert_has(&model.conversation().body.to_string(), "They spoke of apples.");
    assert_lacks(&model.conversation().body.to_string(), "pippin");
}

#[test]
fn the_editor_and_the_history_fill_the_composer() {
    let world = World::small();
    world.model(literal);
    world.set_env("EDITOR", "sed -i s/rough/polished/");
    let mut app = chat(&world, &[]);
    app.press("a rough idea\x07").wait_for("› a polished idea").enter("Heard a polished idea").turn("another");
    app.press("/exit\r").finish();
    let mut app = chat(&world, &[]);
    app.press("\x12plsh").wait_for("▌a polished idea").enter("› a polished idea").wait_for("Chat in app");
}

#[test]
fn chat_refuses_what_it_cannot_do_before_it_takes_the_screen() {
    let world = World::small();
    assert_eq!(world.zz(&["chat"]).says("needs a terminal").code, Some(2));
    assert_eq!(world.zz(&["chat", "-p", "hello"]).says("does not go with `chat`").code, Some(2));
    assert_eq!(world.zz(&["work", "--assist"]).says("needs a terminal").code, Some(2));
    let mut app = Terminal::open(&world, &["--resume", "abc"]);
    assert_eq!(app.wait_for("no session `abc`").finish(), 2);
}

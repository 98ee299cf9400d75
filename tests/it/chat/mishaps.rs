//! Nothing that goes wrong loses the draft or the conversation.

use rustix::process::Signal;

use super::*;

#[test]
fn without_a_provider_the_tab_says_how_to_get_one_and_the_rest_works() {
    let world = World::linked(&[]);
    world.set_env("ZZ_PROVIDER", "groq");
    let mut app = Terminal::open(&world, &[]);
    app.wait_for("There is no model to talk to")
        .wait_for("GROQ_API_KEY")
        .press("keep these words")
        .enter("! The groq provider");
    app.wait_for("│ › keep these words")
        .clear()
        .send("/snapshot create", "Saved snapshot")
        .press("\x1b2")
        .wait_for("No tasks yet");
}

#[test]
fn a_kill_in_the_middle_of_a_call_keeps_the_conversation_the_queue_and_the_draft() {
    let world = World::small();
    let (model, gate) = (world.model(literal), world.gate());
    let mut app = chat(&world, &["--mode", "yolo"]);
    app.turn("write early 1").send(&format!("run {}", gate.command()), BUSY).send("queued", "↳ queued").press("typed");
    gate.wait_for(1);
    wait_until("the draft is saved", || world.try_sh("grep -rq typed ~/.zz/state/conversations").code == Some(0));
    app.signal(Signal::KILL);
    gate.wait_for_visitors_to_end();

    let mut app = chat(&world, &["--continue"]);
    app.wait_for("Heard write early")
        .wait_for("did not finish")
        .wait_for("› queued")
        .wait_for("  typed")
        .enter("Heard queued");
    assert_has(model.results().last().unwrap(), "this call was interrupted");
}

#[test]
fn a_dropped_stream_is_asked_for_again_and_an_outage_can_be_retried() {
    let world = World::small();
    world.model(|request| match request.number {
        0 => Reply::Dropped("write", json!({ "path": "half", "content": "never" })),
        2 => Reply::Error(400, "", "the model is on strike"),
        _ => literal(request),
    });
    let mut app = chat(&world, &[]);
    app.turn("first").send("second", "on strike").wait_until_gone(BUSY).send("/queue retry", "Heard second");
    assert!(!world.exists("half"));
}

#[test]
fn a_paste_without_brackets_keeps_its_tabs() {
    let world = World::small();
    let model = world.model(|_| say("Read it."));
    chat(&world, &[]).press("a\tb\r\tlast").wait_for("last").insist("\r", "Read it.");
    assert_has(model.conversation().opening(), "a\tb\n\tlast");
}

#[test]
fn a_huge_paste_folds_is_not_sent_by_itself_and_is_kept_whole_for_the_model() {
    let world = World::small();
    let model = world.model(|request| match request.last().split("All of it is in ").nth(1) {
        Some(rest) => call(
            "read",
            json!({ "path": rest.lines().next().unwrap().trim_end_matches('.'), "offset": 25_000, "limit": 1 }),
        ),
        None => say("Read it."),
    });
    let log: String = (1..=50_000).map(|number| format!("line {number} of the log\r")).collect();
    let mut app = chat(&world, &[]);
    app.press(&format!("look: \x1b[200~{log}\x1b[201~")).wait_for("look: [paste 1: 50000 lines]");
    assert!(model.requests().is_empty());
    app.enter("Read it.");
    assert_has(&model.results()[0], "line 25000 of the log");
    assert!(model.heard().len() < 100_000);
    assert_eq!(world.sh("git status --short"), "");
}

#[test]
fn a_conversation_is_open_in_one_place_at_a_time() {
    let world = World::small();
    world.model(literal);
    let mut first = chat(&world, &[]);
    first.turn("mine");
    Terminal::open(&world, &["--continue"]).wait_for("is in use").turn("elsewhere");
    assert_lacks(&first.screen().contents(), "elsewhere");
}

#[test]
fn an_interrupted_command_of_the_users_keeps_what_it_printed() {
    let world = World::small();
    let model = world.model(literal);
    let mut app = chat(&world, &[]);
    app.send("!printf '\\033[31m%s\\033[0m\\n' $((6 * 7)); sleep 600", " 42")
        .press(ESC)
        .wait_for("interrupted")
        .wait_for("    42");
    app.turn("see @a.txt:2 and @nope.txt").wait_for("Not attached, as no file that the model may read: nope.txt");
    assert_has(&model.heard(), "interrupted]");
    assert_has(model.conversation().last(), "one\ntwo");
}

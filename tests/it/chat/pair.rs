//! `zz work --assist`.

use rustix::process::Signal;

use super::*;

fn assist(world: &World) -> Terminal {
    let mut app = Terminal::open(world, &["work", "--assist"]);
    app.resize(120, 60)
        .wait_for("1 lanes  2 unclaimed  3 assist  4 ladder  5 protocol")
        .press("2")
        .wait_for("Asks: open");
    app
}

fn drafted<'a>(app: &'a mut Terminal, task: &str) -> &'a mut Terminal {
    app.wait_for(task).press("c").wait_for("`/submit` it").wait_until_gone(BUSY)
}

#[test]
fn an_ask_is_drafted_paused_resumed_edited_by_hand_reviewed_and_landed() {
    let world = World::linked(&["--verify", "grep -q hello greet"]);
    let model = world.model(literal);
    world.set_env("SHELL", "sh");
    let mut app = assist(&world);
    app.wait_for("main · app")
        .press("nwrite greet hi\r")
        .wait_for("open    work   write greet hi")
        .press("\r")
        .wait_for("esc back");
    assert_eq!(world.sh("find ~/.zz -name a.txt"), "", "nothing is checked out yet");
    let id = world.the("work", "open");
    drafted(&mut app, "write greet hi").wait_for("+ hi").turn("write extra 1");
    app.send("/commit", "saved in its shard")
        .press("unsent words")
        .wait_for("unsent words")
        .press(ESC)
        .wait_for("paused  work");
    assert_eq!((world.ask(&id)["status"].take(), world.in_shard(&id, "extra")), (json!("paused"), "1".to_owned()));
    world.work(&[]).ok();
    assert_eq!(app.press("q").finish(), 0);

    let mut app = assist(&world);
    drafted(&mut app, "paused  work").wait_for("Heard write extra 1").wait_for("│ › unsent words").clear();
    assert_eq!(model.requests().len(), 4, "resuming asks the model nothing");
    app.send("/submit", "It was not submitted").wait_until_gone(BUSY).press("\x1f").wait_until_given_back();
    app.press("echo hello >greet; exit\r").wait_for("Working on").press("\x19").wait_for("may copy them");
    app.send("/submit", "open    review")
        .press("c")
        .wait_for("`/approve` it")
        .wait_for("+ hello")
        .wait_for("Heard Review the change");
    assert!(!model.conversation().tools().contains(&"write"));

    app.send("/request-changes say it twice", "open    work").wait_for("say it twice");
    drafted(&mut app, "write greet hi");
    assert_has(&model.conversation().body.to_string(), "say it twice");
    app.turn("write greet hello-hello")
        .send("/submit", "open    review")
        .press("c")
        .wait_for("`/approve` it")
        .send("/approve", "Approved");
    wait_until("it has landed", || world.landed() == [&*id]);
    assert_eq!(world.read("greet") + &world.read("extra"), "hello-hello\n1\n");
}

#[test]
fn an_ask_is_released_with_its_draft_or_declined() {
    let world = World::linked(&[]);
    world.model(literal);
    let id = world.post("write draft 1");
    let mut app = assist(&world);
    drafted(&mut app, "write draft 1").send("/approve", "needs a review Ask").send("/release", "Released");
    assert_eq!((world.ask(&id)["status"].take(), world.in_shard(&id, "draft")), (json!("open"), "1".to_owned()));
    drafted(&mut app, "write draft 1").send("/deny not worth it", "Declined");
    assert_eq!(world.ask(&id)["answer"]["payload"]["reason"], "not worth it");
    app.wait_for("No such Asks").press("sssss").wait_for("Asks: all").wait_for("denied  work");
}

#[test]
fn a_lost_claim_or_a_kill_keeps_the_files_the_conversation_and_the_draft() {
    let world = World::linked(&[]);
    world.model(literal);
    let id = world.post("write draft 1");
    let mut app = assist(&world);
    drafted(&mut app, "write draft 1");
    world.zz(&["ask", "release", &id]).ok();
    app.press("write later 2").enter("`/claim` takes the Ask again").wait_for("│ › write later 2").clear();
    app.send("/claim", "Checking it out").wait_until_gone(BUSY).wait_for("Heard write draft").turn("write more 3");
    app.signal(Signal::KILL);
    drop(app);

    let mut app = assist(&world);
    drafted(&mut app, "claimed work").wait_for("Heard write more 3").send("/submit", "Submitted");
    assert_eq!([world.in_shard(&id, "draft"), world.in_shard(&id, "more")], ["1", "3"]);
}

#[test]
fn an_ask_can_be_taken_from_the_chat_in_a_clone_which_is_there_again_afterwards() {
    let world = World::linked(&[]);
    world.model(literal);
    let id = world.post("write aside 1");
    let mut app = chat(&world, &[]);
    app.turn("in my clone")
        .press("/claim ")
        .wait_for(&id)
        .press("\t")
        .enter("`/submit` it")
        .wait_until_gone("in my clone");
    assert!(!world.exists("aside"));
    app.wait_until_gone(BUSY)
        .press(ESC)
        .wait_for("You keep the claim")
        .wait_for("Heard in my clone")
        .wait_for("Chat in app");
}

#[test]
fn a_second_zz_cannot_take_an_open_ask_and_a_draft_that_was_overtaken_is_named() {
    let world = World::linked(&[]);
    world.model(literal);
    let id = world.post("write one 1");
    let mut app = assist(&world);
    drafted(&mut app, "write one 1");
    assist(&world).wait_for("claimed work").press("c").wait_for("is open in another zz");
    app.send("/commit", "saved in its shard").turn("write two 2");

    world.zz(&["ask", "release", &id]).ok();
    world.work(&["--exec", "touch theirs; exit 1"]).fails("is stuck");
    app.send("/claim", "Other work overtook a draft");
    assert_eq!(world.sh("git show $(git for-each-ref --format='%(refname)' refs/zz/rescued):two"), "2");
}

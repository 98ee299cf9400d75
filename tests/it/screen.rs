//! The full-screen app in a real pseudo-terminal.

use crate::support::*;

#[test]
fn a_task_is_posted_watched_approved_and_landed_by_keys() {
    let world = World::linked(&["--verify", "test -e a.txt"]);
    let _model = world.model(obedient);
    let mut app = Terminal::open(&world, &["work", "--jobs", "2"]);
    app.wait_for("app · main · 0/2 busy").press("n").wait_for("New task for app").press("create x.txt\r");
    app.wait_for("write x.txt").wait_for("1 to review");
    app.press("2").wait_for("Press a to see the change.").press("a").wait_for("+x.txt");
    assert!(world.landed().is_empty());
    app.press("a").wait_for("No change waits for review");
    app.press("2").wait_for("merged").press("3").wait_for("grant: landed on main").wait_for("0/2 busy");
    assert_eq!(app.press("q").finish(), 0);
    assert_eq!(world.read("x.txt"), "x.txt\n");
}

#[test]
fn top_follows_another_process_and_its_approval_lands_with_no_worker() {
    let world = World::linked(&[]);
    let mut app = Terminal::open(&world, &["top"]);
    app.wait_for("No tasks yet");
    let (id, _) = world.propose("echo x >>x");
    app.wait_for("submitted").press("a").wait_for("+x").press("f").wait_for("What should the agent change?");
    app.press("Twice\r").wait_for("is denied");
    world.run_tasks().ok();
    app.wait_for("+2 −0").press("a").wait_for("landed on main");
    assert_eq!(world.landed(), [id]);
}

#[test]
fn the_terminal_is_given_back_however_the_app_is_left() {
    let world = World::linked(&[]);
    let open = || {
        let mut app = Terminal::open(&world, &[]);
        assert!(app.wait_for("No tasks yet").screen().alternate_screen());
        app
    };
    assert_eq!(open().press("\x03").finish(), 0);
    let mut app = open();
    app.signal(Signal::TERM);
    assert_eq!(app.finish(), 130);
}

#[test]
fn quitting_a_busy_worker_asks_first_and_keeps_its_work() {
    let world = World::linked(&[]);
    let gate = world.gate();
    let id = world.post(&format!("echo draft >draft; {}", gate.command()));
    let mut app = Terminal::open(&world, &["work", "--exec", World::RUN_TASK]);
    gate.wait_for(1);
    assert_eq!(app.wait_for("1/1 busy").press("q").wait_for("1 job will stop").press("q").finish(), 0);
    assert_eq!((world.in_shard(&id, "draft"), &world.ask(&id)["status"]), ("draft".into(), &json!("open")));
}

#[test]
fn a_pasted_draft_survives_resizing_and_is_sent_whole() {
    let world = World::linked(&[]);
    let mut app = Terminal::open(&world, &["top"]);
    app.wait_for("No tasks yet").press("n\x1b[200~one\rtwo\r한글\x1b[201~").wait_for("한글");
    app.resize(20, 5).resize(60, 20).press("!").wait_for("한글!").press("\r").wait_for("Posted");
    assert_eq!(world.ask(&world.the("work", "open"))["payload"]["description"], "one\ntwo\n한글!");
}

#[test]
fn an_approved_change_lands_although_the_app_is_left_at_once() {
    let world = World::linked(&[]);
    let (gate, (id, _)) = (world.gate(), world.propose("echo x >x"));
    world.zz(&["repo", "set", "--verify", &gate.command()]).ok();
    let mut app = Terminal::open(&world, &["review"]);
    app.wait_for("+x").press("a");
    gate.wait_for(1);
    app.press("q").wait_for("Landing what you approved");
    gate.open();
    assert_eq!(app.finish(), 0);
    assert_eq!(world.landed(), [id]);
}

#[test]
fn opening_review_lands_what_waited_for_the_checkout() {
    let world = World::linked(&[]);
    let (id, review) = world.propose("echo x >>a.txt");
    world.write("a.txt", "mine\n");
    world.approve(&review).says("`zz review`");
    world.sh("git stash -q");
    Terminal::open(&world, &["review"]).wait_for("landed on main");
    assert_eq!(world.landed(), [id]);
}

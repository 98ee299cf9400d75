//! `zz veto`, `drop` and `roll`.

use super::*;

#[test]
fn of_a_veto_and_a_landing_exactly_one_wins_and_the_other_is_told() {
    let world = World::linked(&[]);
    let landed = world.land("touch one");
    world.zz(&["veto", &landed]).fails("too late").says("zz roll");
    let ((id, review), gate) = (world.propose("touch two"), world.gate());
    world.zz(&["repo", "set", "--verify", &gate.command()]).ok();
    let approving = world.start(&["ask", "answer", &review, "--grant"]);
    gate.wait_for(1);
    world.zz(&["veto", &review, "--reason", "Too risky"]).ok();
    gate.open();
    approving.finish().says("It was vetoed. Too risky");
    let unbegun = world.post("touch three");
    world.zz(&["veto", &unbegun]).ok();
    for task in [&id, &unbegun] {
        world.zz(&["ask", "retry", task]).fails("for good");
        world.zz(&["veto", task]).fails("vetoed already");
        assert_eq!(world.state_of(task), "vetoed");
    }
    assert_eq!((world.landed(), world.orders("VETO")), (vec![landed], vec!["Too risky".to_owned(), String::new()]));
}

#[test]
fn dropped_work_comes_back_with_a_retry() {
    let world = World::linked(&[]);
    let (id, _) = world.propose("echo more >>kept");
    world.zz(&["drop", &id]).fails("Nothing was done").says("The change to kept does not land").says("30 days");
    assert_eq!(world.state_of(&id), "review");
    world.zz(&["drop", "_repo", "-y"]).fails("cannot be dropped");
    Terminal::open(&world, &["drop", &id]).wait_for("[y/N]").press("y\r").wait_for("Done.");
    assert_eq!(world.state_of(&id), "dropped");
    world.zz(&["gc"]).ok();
    world.zz(&["ask", "retry", &id]).ok();
    world.run_tasks().ok();
    assert_eq!(world.in_shard(&id, "kept"), "more\nmore");
}

#[test]
fn gc_removes_what_was_dropped_over_a_month_ago() {
    let world = World::linked_here(&[]);
    let (id, _) = world.propose("touch new");
    world.zz(&["drop", &id, "--yes"]).ok();
    let queue = rusqlite::Connection::open(world.root.join("home/.zz/state/zz.db")).unwrap();
    queue.execute_batch("UPDATE history SET at = at - 31 * 86400000").unwrap();
    world.zz(&["gc"]).ok();
    assert_eq!(world.sh("git for-each-ref refs/zz/shards refs/zz/reviews"), "");
    assert!(world.lane_of(&id)["head"].is_null());
}

#[test]
fn a_roll_reverts_once_with_no_history_rewritten_and_a_conflict_becomes_an_ask() {
    let world = World::linked(&[]);
    let [first, second, _] = ["touch one", "echo new >b.txt", "echo newer >b.txt"].map(|task| world.land(task));
    let before = world.sh("git rev-parse main");
    world.zz(&["roll", &first]).fails("Nothing was done").says("touch one\" is reverted");
    world.zz(&["roll", &first, "--yes", "-m", "It broke the build"]).ok();
    assert_eq!((world.sh("git rev-parse main~"), world.exists("one")), (before, false));
    assert_has(&world.sh("git log -1"), "It broke the build");
    for again in [first.clone(), text(&world.lane_of(&first)["landed"])] {
        world.zz(&["roll", &again, "--yes"]).fails("rolled back already");
    }
    world.zz(&["roll", "nowhere", "--yes"]).fails("No Lane or commit");
    world.zz(&["roll", &world.sh("git rev-list --max-parents=0 main"), "--yes"]).fails("first commit");

    world.zz(&["roll", &second, "--yes"]).ok().says("Not landed yet");
    world.the("resolve_conflict", "open");
    world.zz(&["roll", &second, "--yes"]).fails("rolled back already");
    world.work(&["--exec", "grep -q '<<<' b.txt && echo b >b.txt"]).ok();
    world.approve(&world.the("changeset_review", "open"));
    assert_eq!(world.read("b.txt"), "b\n");
    let tally =
        &world.json(&["stats"]).as_array().unwrap().iter().find(|it| it["model"] == World::RUN_TASK).unwrap().clone();
    assert_eq!([&tally["landed"], &tally["reverted"]], [&json!(3), &json!(2)]);
}

#[test]
fn a_split_task_is_rolled_with_its_parts_and_an_agent_with_all_that_it_landed() {
    let world = World::linked(&["--review", "any"]);
    let parts = json!({ "tasks": [{ "description": "create one" }, { "description": "create two" }] });
    let _model =
        world.model(move |it| if it.task() == "both" { call("decompose", parts.clone()) } else { obedient(it) });
    let whole = world.post("both");
    world.work(&[]).ok();
    assert_eq!(world.json(&["roll", &whole, "--yes"])["commits"].as_array().unwrap().len(), 2);
    assert!(!world.exists("one") && !world.exists("two"));
    assert_eq!(world.state_of(&whole), "reverted");

    for task in ["echo 1 >b.txt", "echo 2 >b.txt", "touch bots"] {
        world.post(task);
        world.work(&["--as", "bot", "--exec", World::RUN_TASK]).ok();
        world.approve(&world.the("changeset_review", "open"));
    }
    world.post("create mine");
    world.work(&[]).ok();
    world.zz(&["roll", "--by", "bot", "--since", "2999-01-01", "--yes"]).fails("nothing to roll back");
    world.zz(&["roll", "--by", "nobody", "--since", "1h", "--yes"]).fails("has done nothing");
    world.zz(&["roll", "app", "--by", "bot", "--since", "3d", "--yes"]).ok();
    assert_eq!((world.read("b.txt"), world.exists("bots"), world.exists("mine")), ("b\n".to_owned(), false, true));
}

#[test]
fn a_roll_holds_what_is_left_and_goes_by_who_wrote_a_change() {
    let world = World::linked(&[]);
    let by = |agent: &str, task: &str| {
        let id = world.post(task);
        world.work(&["--as", agent, "--exec", World::RUN_TASK]).ok();
        (id, world.the("changeset_review", "open"))
    };
    let (_, review) = by("bad", "echo bad >b.txt");
    world.sh("echo mine >b.txt; git commit -qam Mine");
    world.approve(&review);
    world.work(&["--as", "good", "--exec", "echo both >b.txt"]).ok();
    world.approve(&world.the("changeset_review", "open"));
    let (waiting, review) = by("bad", "touch later");
    world.zz(&["roll", "--by", "good", "--since", "1h", "-y"]).fails("nothing to roll back");
    world.zz(&["roll", "--by", "bad", "--since", "1h", "-y"]).ok().says("touch-later is held");
    world.approve(&review);
    assert_eq!((world.read("b.txt"), world.state_of(&waiting)), ("mine\n".to_owned(), "held".to_owned()));
}

#[test]
fn a_roll_can_be_given_again_when_its_revert_was_dropped_or_reverted() {
    let world = World::linked(&[]);
    let [older, newer] = ["echo 1 >b.txt", "echo 2 >b.txt"].map(|task| world.land(task));
    let roll = |target: &[&str]| text(&world.json(&[&["roll", "--yes"], target].concat())["asks"][0]);
    world.zz(&["hold", "_repo"]).ok();
    world.zz(&["drop", &roll(&["--by", "you@example.com", "--since", "1h"]), "--yes"]).ok();
    world.zz(&["resume", "_repo"]).ok();
    world.zz(&["roll", &older, "--yes"]).fails("has not landed yet");
    roll(&[&newer]);
    assert_eq!(world.read("b.txt"), "b\n");
    assert_eq!([world.state_of(&older), world.state_of(&newer)], ["reverted"; 2]);
    roll(&[world.landed().last().unwrap()]);
    assert_eq!([world.state_of(&older), world.state_of(&newer)], ["merged", "reverted"]);
    assert_eq!(world.read("b.txt"), "1\n");
    roll(&[&older]);
    assert_eq!(world.read("b.txt"), "b\n");
}

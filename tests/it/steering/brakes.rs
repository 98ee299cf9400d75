//! `zz hold`, `stop` and `resume`.

use super::*;

#[test]
fn nothing_in_a_held_lane_or_repo_is_claimed_or_lands() {
    let world = World::linked(&[]);
    let [(held, first), (free, second)] = ["touch one", "touch two"].map(|task| world.propose(task));
    world.zz(&["hold", "app", &held, "-m", "Wait for legal"]).ok();
    world.zz(&["hold", &held]).fails("held already");
    world.zz(&["ask", "claim", &first]).fails("is held");
    [first, second].iter().for_each(|review| drop(world.approve(review)));
    assert_eq!((world.landed(), world.state_of(&held)), (vec![free.clone()], "held".to_owned()));
    world.zz(&["hold", &free]).fails("is merged");
    world.zz(&["hold", "nowhere"]).fails("No Lane matches");
    world.try_sh(&format!("ZZ_AUTONOMOUS=1 zz resume {held}")).fails("An agent may not");
    world.zz(&["hold", "_repo", "--as", "helper"]).fails("Maintainer");

    world.zz(&["hold", "_repo"]).ok();
    world.zz(&["resume", &held]).ok();
    let later = world.post("touch three");
    let worker = world.start(&["work", "--stdio", "--exec", World::RUN_TASK]);
    worker.wait_for("All of app is held");
    world.zz(&["ps"]).ok().says("All of app is held").says("queued");
    assert_eq!(world.landed(), [&*free]);
    world.zz(&["resume", "_repo"]).ok();
    wait_until("the work goes on", || {
        world.landed() == [free.clone(), held.clone()] && world.state_of(&later) == "review"
    });
    world.zz(&["resume", "_repo"]).fails("not held");
    assert_eq!(world.orders("HOLD"), ["Wait for legal", ""]);
}

#[test]
fn a_hold_catches_a_change_that_is_being_verified_in_a_batch() {
    for held in 0..2 {
        let (world, tasks) = (World::linked(&[]), ["touch one", "touch two"]);
        let (changes, gate) = (tasks.map(|task| world.propose(task)), world.gate());
        world.zz(&["repo", "set", "--verify", &gate.command()]).ok();
        world.zz(&["hold", "_repo"]).ok();
        changes.iter().for_each(|(_, review)| drop(world.approve(review)));
        world.zz(&["resume", "_repo"]).ok();
        let landing = world.start(&["work", "--until-idle", "--scope", "coordinator", "--exec", "true"]);
        gate.wait_for(1);
        world.zz(&["hold", &changes[held].0]).ok();
        gate.open();
        landing.finish().ok();
        assert_eq!(world.landed(), [changes[1 - held].0.clone()]);
    }
}

#[test]
fn a_stop_asks_first_ends_the_processes_and_keeps_the_files() {
    for is_of_the_agent in [false, true] {
        let world = World::linked(&[]);
        let gate = world.gate();
        let id = world.post(&format!("echo more >>begun; setsid sh -c '{}' & wait", gate.command()));
        let worker = world.start(&["work", "--stdio", "--as", "bot", "--exec", World::RUN_TASK]);
        gate.wait_for(1);
        let target = if is_of_the_agent { "bot" } else { &id };
        world.zz(&["stop", target]).fails("Nothing was done").says("[bot] is halted in work");
        world.zz(&["stop", "nobody", "--yes"]).fails("No Lane matches");
        assert_eq!(world.ask(&id)["status"], "claimed");
        world.zz(&["stop", target, "--yes"]).ok();
        gate.wait_for_visitors_to_end();
        worker.wait_for("at no cost of an attempt");
        assert_eq!(world.in_shard(&id, "begun"), "more");
        world.work(&["--as", "bot", "--exec", "false"]).ok();
        assert_eq!([&world.ask(&id)["status"], &world.ask(&id)["attempts"]], [&json!("open"), &json!(0)]);
        gate.open();
        world.zz(&["resume", target]).ok();
        wait_until("it is submitted", || world.state_of(&id) == "review");
        assert_eq!(world.in_shard(&id, "begun"), "more\nmore");
    }
}

#[test]
fn a_hold_covers_a_task_that_is_queued_and_outlasts_its_closing_and_a_retry() {
    let world = World::linked(&[]);
    let id = world.post("touch new");
    world.zz(&["hold", &id]).ok();
    world.zz(&["drop", &id, "--yes"]).ok();
    world.zz(&["ask", "retry", &id]).ok();
    world.run_tasks().ok();
    assert_eq!(world.state_of(&id), "held");
    world.zz(&["resume", &id]).ok();
    world.run_tasks().ok();
    assert_eq!(world.state_of(&id), "review");
}

//! One holder at a time, and no task lost, whatever happens to a worker.

use crate::support::*;

const WORKER: [&str; 4] = ["work", "--until-idle", "--exec", World::RUN_TASK];

#[test]
fn of_sixteen_processes_that_claim_at_once_one_wins() {
    let world = World::linked(&[]);
    for names in [1, 16] {
        let id = world.post("Do it");
        let racers: Vec<_> = (0..16)
            .map(|number| world.start(&["ask", "claim", &id, "--as", &format!("w{}", number % names)]))
            .collect();
        let (won, lost): (Vec<_>, Vec<_>) =
            racers.into_iter().map(Background::finish).partition(|ran| ran.code == Some(0));
        assert_eq!(won.len(), 1);
        lost.into_iter().for_each(|ran| drop(ran.fails("is claimed by")));
        assert_eq!(world.ask(&id)["fence"], 1);
    }
}

#[test]
fn workers_that_share_a_queue_do_each_task_once() {
    let world = World::linked(&[]);
    let runs = world.root.join("runs");
    (0..8).for_each(|number| drop(world.post(&format!("echo {number} | tee {number}.txt >>{}", runs.display()))));
    let workers: Vec<_> = (0..4).map(|_| world.start(&WORKER)).collect();
    workers.into_iter().for_each(|worker| drop(worker.finish().ok()));
    assert_eq!(world.sh("sort ../runs | tr -d '\n'"), "01234567");
    assert_eq!(world.asks("changeset_review", "open").len(), 8);
}

#[test]
fn a_killed_workers_task_comes_back_with_its_files_and_its_commands_end() {
    let (world, finish) = (World::linked(&[]), "echo second >second.txt");
    world.expect_a_death();
    let gate = world.gate();
    let id =
        world.post(&format!("if [ -e first.txt ]; then {finish}; else echo first >first.txt; {}; fi", gate.command()));
    let worker = world.start(&WORKER);
    gate.wait_for(1);
    worker.signal(Signal::KILL);
    worker.finish();
    gate.wait_for_visitors_to_end();
    world.wait_for_the_dead();
    assert_eq!(json!([world.ask(&id)["status"], world.ask(&id)["attempts"]]), json!(["open", 0]));

    // Another task takes the dead worker's checkout first.
    world.zz(&["repo", "ask", "echo other >other.txt", "--priority", "1"]).ok();
    world.run_tasks().ok().says("carrying on from the files that were left unsaved");
    assert_eq!(world.lane_of(&id)["scope"], json!(["first.txt", "second.txt"]));
}

#[test]
fn a_stalled_workers_late_result_is_refused() {
    let world = World::linked(&[]);
    world.configure(json!({ "lease_ms": 1000 }));
    let (gate, id) = (world.gate(), world.post("Do it"));
    let stalled = world.start(&["work", "--until-idle", "--exec", &format!("echo late >who; {}", gate.command())]);
    gate.wait_for(1);
    {
        // Stopped in the middle of a write, it would hold up every other process.
        let queue = rusqlite::Connection::open(world.root.join("home/.zz/state/zz.db")).unwrap();
        queue.execute_batch("BEGIN IMMEDIATE").unwrap();
        stalled.signal(Signal::STOP);
    }
    wait_until("the lease has run out", || world.ask(&id)["status"] == "open");
    world.configure(json!({}));
    world.work(&["--exec", "echo prompt >who"]).ok();
    gate.open();
    stalled.signal(Signal::CONT);
    stalled.finish().ok().says("this result was refused");
    assert_eq!(world.in_shard(&id, "who"), "prompt");
    world.approve(&world.the("changeset_review", "open"));
    assert_eq!(world.read("who"), "prompt\n");
}

#[test]
fn a_live_worker_keeps_its_task_through_a_verify_longer_than_the_lease() {
    let world = World::linked(&[]);
    world.configure(json!({ "lease_ms": 2000 }));
    let (gate, id) = (world.gate(), world.post("echo x >x"));
    world.zz(&["repo", "set", "--verify", &gate.command()]).ok();
    let worker = world.start(&WORKER);
    gate.wait_for(1);
    let first_lease: jiff::Timestamp = text(&world.ask(&id)["lease_until"]).parse().unwrap();
    wait_until("the first lease is over", || jiff::Timestamp::now() > first_lease);
    world.zz(&["ask", "claim", &id]).fails("is claimed by");
    gate.open();
    worker.finish().ok();
    assert_eq!(json!([world.ask(&id)["status"], world.ask(&id)["fence"]]), json!(["completed", 1]));
}

#[test]
fn ctrl_c_saves_the_work_and_releases_the_claim() {
    let world = World::linked(&[]);
    let gate = world.gate();
    let id = world.post(&format!("echo draft >draft.txt; {}", gate.command()));
    let worker = world.start(&WORKER);
    gate.wait_for(1);
    worker.signal(Signal::INT);
    assert_eq!(worker.finish().code, Some(130));
    gate.wait_for_visitors_to_end();
    assert_eq!(json!([world.ask(&id)["status"], world.ask(&id)["attempts"]]), json!(["open", 0]));
    assert_eq!(world.in_shard(&id, "draft.txt"), "draft");
}

#[test]
fn a_claim_by_hand_lasts_until_it_or_a_maintainer_releases_it() {
    let world = World::linked(&[]);
    world.configure(json!({ "lease_ms": 100 }));
    let id = world.post("echo x >x");
    world.zz(&["ask", "claim", &id, "--as", "first"]).ok();
    world.run_tasks().ok();
    world.zz(&["ask", "list"]).ok().says("you@example.com[first] for ");
    world.zz(&["ask", "release", &id, "--as", "second"]).fails("release another's claim");
    assert_eq!(world.json(&["ask", "release", &id])["status"], "open");
}

#[test]
fn an_idle_worker_is_woken_by_a_new_ask_without_polling() {
    let world = World::linked(&[]);
    let worker = world.start(&["work", "--stdio", "--poll-ms", "3600000", "--exec", World::RUN_TASK]);
    for number in 1..=2 {
        world.post(&format!("echo x >{number}"));
        wait_until("the task is done", || worker.log().matches("submitted").count() == number);
    }
}

//! `--exec`: any program does the work.

use crate::support::*;

#[test]
fn the_program_gets_the_prompt_and_the_task_and_hears_of_a_failed_verify() {
    let world = World::with_files(&[("AGENTS.md", "Use tabs.\n")]);
    world.link(&["--review", "any", "--verify", "! grep first out || ! echo 'Not that'"]);
    let task = "Quote '$(touch ~/ran)' and\n\"this\"";
    let id = world.post(task);
    let program = r#"cat >~/prompt; printf %s "$ZZ_TASK" >~/task; if [ -e out ]; then echo second; else echo first; fi >new; mv new out"#;
    world.work(&["--exec", program]).ok().says("1 to review");
    assert_eq!(world.read("../home/task"), task);
    for part in ["Use tabs.", task, "Not that"] {
        assert_has(&world.read("../home/prompt"), part);
    }
    assert_eq!(world.in_shard(&id, "out"), "second");
    assert!(!world.exists("../home/ran"));
}

#[test]
fn with_a_provider_named_it_reviews_too() {
    let world = World::linked(&["--review", "any"]);
    let model = world.model(obedient);
    let id = world.post("echo x >x");
    world.run_tasks().ok();
    assert_eq!(world.landed(), [id]);
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn a_failing_program_leaves_the_ask_stuck_with_its_shard_until_a_retry() {
    let world = World::linked(&[]);
    let id = world.post("echo try >>tries; echo 'Out of ideas'; exit 3");
    let left = world.work(&["--exec", World::RUN_TASK, "--json"]).fails("3 attempts failed");
    assert_eq!(left.json()["stuck"], json!([id]));
    assert_has(&text(&world.ask(&id)["reason"]), "Out of ideas\n[exit status 3]");
    assert_eq!(world.in_shard(&id, "tries"), "try\ntry\ntry");
    world.run_tasks().ok().says("1 stuck");

    assert_eq!(world.json(&["ask", "retry", &id])["attempts"], 0);
    world.work(&["--exec", "true"]).ok().says("1 to review");
}

#[test]
fn a_program_that_cannot_be_run_stops_the_worker_and_costs_no_attempt() {
    let world = World::linked(&[]);
    let id = world.post("Do it");
    world.work(&["--exec", "no-such-program"]).fails("could not be run");
    assert_eq!(json!([world.ask(&id)["status"], world.ask(&id)["attempts"]]), json!(["open", 0]));
}

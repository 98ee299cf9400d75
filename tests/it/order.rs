//! Priorities, and Asks that wait for others.

use crate::support::*;

fn post_after(world: &World, task: &str, first: &str) -> String {
    text(&world.json(&["repo", "ask", task, "--after", first])["id"])
}

#[test]
fn higher_priority_goes_first_and_then_the_oldest() {
    let world = World::linked(&[]);
    for (name, priority) in [("a", "-1"), ("b", "0"), ("c", "5"), ("d", "0")] {
        let task = format!("echo {name} | tee {name} >>{}/order", world.root.display());
        world.zz(&["repo", "ask", &task, "--priority", priority]).ok();
    }
    assert_eq!(world.json(&["ask", "list", "--limit", "1"])[0]["priority"], 5);
    world.run_tasks().ok();
    assert_eq!(world.read("../order"), "c\nb\nd\na\n");
}

#[test]
fn after_means_after_it_has_landed() {
    let world = World::linked(&[]);
    let first = world.post("echo first >first");
    let second = post_after(&world, "cp first second", &first);
    world.run_tasks().ok();
    assert_eq!(world.ask(&first)["status"], "completed");
    world.zz(&["ask", "claim", &second]).fails(&format!("Waits for {first} to land"));

    world.approve(&world.the("changeset_review", "open"));
    world.run_tasks().ok();
    assert_eq!(world.in_shard(&second, "second"), "first");
}

#[test]
fn a_dependant_says_when_what_it_waits_for_has_failed() {
    let world = World::linked(&[]);
    let first = world.post("test -e ~/mended && echo x >x");
    let second = post_after(&world, "echo y >y", &first);
    world.run_tasks().fails("is stuck");
    assert_has(&text(&world.ask(&second)["reason"]), &format!("{first}, which is stuck"));

    world.sh(&format!("touch ~/mended; zz ask retry {first}"));
    world.run_tasks().ok();
    world.zz(&["ask", "answer", &world.the("changeset_review", "open"), "--deny", "Not wanted"]).ok();
    world.zz(&["ask", "list", "--status", "blocked"]).ok().says("which was denied (Not wanted)");
    assert_eq!(world.json(&["ask", "set", &second, "--no-after"])["status"], "open");
}

#[test]
fn the_link_that_closes_a_cycle_is_refused_with_the_cycle_shown() {
    let world = World::linked(&[]);
    let a = world.post("A");
    let b = post_after(&world, "B", &a);
    let c = post_after(&world, "C", &b);
    world.zz(&["ask", "set", &a, "--after", &c]).fails(&format!("{a} waits for {c} waits for {b} waits for {a}"));
    world.zz(&["ask", "set", &a, "--after", &a]).fails(&format!("{a} waits for {a}"));
    assert_eq!(world.ask(&a)["depends_on"], json!([]));
}

#[test]
fn a_cycle_through_a_tasks_later_steps_is_refused_too() {
    let world = World::linked(&[]);
    let (task, review) = world.propose("echo x >x");
    let next = post_after(&world, "Next", &task);
    world.zz(&["ask", "set", &review, "--after", &next]).fails("That would make a cycle");
}

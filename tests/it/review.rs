//! What was approved is what lands, and the forge decides who may approve.

use crate::support::*;

#[test]
fn in_a_linked_clone_only_a_person_approves() {
    let world = World::linked(&[]);
    let model = world.model(obedient);
    let id = world.post("create x.txt");
    world.work(&[]).ok().says("1 to review");
    assert!(!model.requests().iter().any(|request| request.is_review()));
    let review = world.the("changeset_review", "open");
    world.zz(&["ask", "answer", &review, "--grant", "--as", "claude"]).fails("Maintainer");
    world.zz(&["ask", "answer", &world.the("submit_changeset", "blocked"), "--grant"]).fails("Waits for review");
    assert!(world.landed().is_empty());
    world.approve(&review);
    assert_eq!(world.landed(), [id]);
}

#[test]
fn a_program_that_a_worker_started_is_not_a_person() {
    let world = World::linked(&[]);
    let (_, review) = world.propose("echo x >x");
    let attempts = format!("zz ask answer app {review} --grant; zz repo set app --review any; echo y >y");
    let (id, _) = world.propose(&attempts);
    let said = text(&world.asks("changeset_review", "open")[1]["payload"]["summary"]);
    assert_has(&said, "Only a person may approve");
    assert_has(&said, "An agent may not change a repo's settings");
    assert_eq!(world.lane_of(&id)["status"], "active");
    assert!(world.landed().is_empty());
}

#[test]
fn with_review_other_the_submitter_may_not_approve() {
    let world = World::linked(&["--review", "other"]);
    let _model = world.model(obedient);
    let id = world.post("create x.txt");
    world.work(&[]).ok().says("1 to review");
    world.zz(&["ask", "answer", &world.the("changeset_review", "open"), "--grant"]).fails("review setting is `other`");
    world.work(&world.become_a_colleague("reviewer@example.com")).ok();
    assert_eq!(world.landed(), [id]);
}

#[test]
fn a_managed_agents_work_is_reviewed_and_landed_by_others() {
    let world = World::linked(&["--review", "any"]);
    let _model = world.model(obedient);
    world.post("create x.txt");
    world.work(&["--as", "claude"]).ok().says("1 to review");
    world.work(&[]).ok();
    let committer = if Forge::chosen() == Forge::Local { "You" } else { "zz" };
    assert_eq!(world.sh("git log -1 --format='%an, committed by %cn'"), format!("claude, committed by {committer}"));
}

#[test]
fn a_commit_added_to_the_shard_after_its_review_began_never_lands() {
    let world = World::linked(&[]);
    let (id, review) = world.propose("echo reviewed >x");
    let shard = format!("refs/zz/shards/{}", text(&world.ask(&id)["work_lane"]));
    world.sh(&format!("git switch -qd {shard}; echo slipped >x; git commit -qam Slip; git update-ref {shard} HEAD"));
    world.sh("git switch -q main; git gc -q --prune=now");
    world.approve(&review);
    assert_eq!(world.read("x"), "reviewed\n");
}

#[test]
fn a_landing_posted_by_hand_has_no_approval() {
    let world = World::linked(&[]);
    let (_, review) = world.propose("echo x >x");
    let review = world.ask(&review);
    let (lane, payload) = (text(&review["lane"]), review["payload"].to_string());
    world.zz(&["ask", "post", &lane, "--kind", "submit_changeset", "--payload", &payload]).ok();
    world.work(&["--scope", "coordinator"]).fails("names no approved change");
    assert!(world.landed().is_empty());
}

#[test]
fn a_models_request_for_changes_continues_from_the_same_shard() {
    let world = World::linked(&["--review", "any"]);
    let model = world.model(|request| match (request.is_review(), request.turn()) {
        (true, _) if !request.opening().contains("+tested") => {
            call("review", json!({ "approve": false, "reason": "Add a test." }))
        }
        (false, 0) if request.opening().contains("Add a test.") => {
            call("edit", json!({ "path": "x.txt", "old": "x.txt\n", "new": "x.txt\ntested\n" }))
        }
        (false, 1) => say("Done."),
        _ => obedient(request),
    });
    let id = world.post("create x.txt");
    world.work(&[]).ok();
    assert_eq!(world.read("x.txt"), "x.txt\ntested\n");
    assert_eq!(world.landed(), [&*id]);
    assert_has(model.conversation().opening(), "The reviewer asked for changes: Add a test.");
    let steps = world.asks("work", "completed");
    assert_eq!([&steps[1]["work_lane"], &steps[1]["attempts"]], [&steps[0]["work_lane"], &json!(2)]);
}

#[test]
fn a_reviewer_that_is_never_content_ends_in_front_of_a_person() {
    let world = World::linked(&["--review", "any"]);
    let model = world.model(|request| match request.is_review() {
        true => call("review", json!({ "approve": false, "reason": "Still wrong." })),
        false => obedient(request),
    });
    let id = world.post("create x.txt");
    world.work(&[]).fails("came back after 3 attempts");
    assert_eq!(model.requests().iter().filter(|request| request.is_review()).count(), 3);
    assert_eq!(world.in_shard(&id, "x.txt"), "x.txt");
}

#[test]
fn the_plain_prompt_skips_rejects_and_approves() {
    let world = World::linked(&[]);
    let [skipped, rejected, approved] = ["x", "y", "z"].map(|name| world.propose(&format!("echo {name} >>{name}")));
    world.zz_with_input(&["review", "--plain"], "s\nwhat\nr\nToo short\nA\n").ok().says("Type a, r or s");
    assert_eq!(world.ask(&skipped.1)["status"], "open");
    assert_eq!(world.ask(&rejected.1)["answer"]["payload"]["reason"], "Too short");
    assert_eq!(world.lane_of(&rejected.0)["status"], "closed");
    assert_eq!(world.asks("work", "open"), [] as [Value; 0]);
    assert_eq!(world.landed(), [approved.0]);

    let follow_up = world.json(&["ask", "retry", &rejected.0]);
    assert_has(&text(&follow_up["payload"]["feedback"]), "Too short");
    world.run_tasks().ok();
    assert_eq!(world.in_shard(&rejected.0, "y"), "y\ny");
}

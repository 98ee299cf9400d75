//! The branch moves only to a merged tree that passed verify, and once for each task.

use crate::support::*;

/// A proposal that is approved, with its landing held at a gate in verify.
fn landing_at_a_gate(world: &World, task: &str) -> (String, Gate, Background) {
    let (gate, (id, review)) = (world.gate(), world.propose(task));
    world.zz(&["repo", "set", "--verify", &gate.command()]).ok();
    let approver = world.start(&["ask", "answer", &review, "--grant"]);
    gate.wait_for(1);
    (id, gate, approver)
}

#[test]
fn two_changes_that_pass_alone_and_fail_together_never_both_land() {
    let world = World::linked(&["--verify", "if [ -e x ] && [ -e y ]; then echo 'x and y clash'; exit 1; fi"]);
    let (first, second) = (world.propose("echo >x"), world.propose("echo >y"));
    world.approve(&first.1);
    world.approve(&second.1).says("sent back");
    assert_eq!(world.landed(), [first.0]);
    assert_has(&text(&world.ask(&world.the("work", "open"))["payload"]["feedback"]), "x and y clash");
}

#[test]
fn a_commit_made_during_verify_survives_and_the_change_is_verified_again() {
    let world = World::linked(&[]);
    let (id, gate, approver) = landing_at_a_gate(&world, "echo x >x");
    world.sh("echo mine >b.txt; git commit -qam Mine");
    gate.open();
    approver.finish().ok().says("merged and verified again");
    assert_eq!(gate.visitors().len(), 2);
    assert_eq!(world.sh("git log --format=%s"), "echo x >x\nMine\nStart");
    assert_eq!((world.read("b.txt"), world.landed()), ("mine\n".into(), vec![id]));
}

#[test]
fn a_task_cancelled_during_verify_never_lands() {
    let world = World::linked(&[]);
    let (id, gate, approver) = landing_at_a_gate(&world, "echo x >x");
    world.zz(&["ask", "answer", &world.the("submit_changeset", "claimed"), "--deny", "Changed my mind"]).ok();
    gate.open();
    approver.finish().ok();
    world.work(&["--scope", "coordinator"]).ok();
    assert!(world.landed().is_empty() && !world.exists("x"));
    assert_eq!(world.lane_of(&id)["status"], "closed");
}

#[test]
fn a_landing_killed_during_verify_is_finished_by_the_next_coordinator() {
    let world = World::linked(&[]);
    world.expect_a_death();
    let (id, gate, approver) = landing_at_a_gate(&world, "echo x >x");
    drop(approver);
    world.wait_for_the_dead();
    gate.open();
    world.work(&["--scope", "coordinator"]).ok();
    assert_eq!(world.landed(), [id]);
}

#[test]
fn a_change_lands_once_whichever_side_of_the_branchs_move_a_kill_comes() {
    for moment in ["prepared", "committed"] {
        let world = World::linked(&[]);
        let (gate, (id, review)) = (world.gate(), world.propose("echo four >>a.txt"));
        world.expect_a_death();
        let hook = format!("if [ $1 = {moment} ] && grep -q refs/heads/main; then {}; fi", gate.command());
        let repo = world.repo_dir();
        world.write_script(&format!("{repo}/hooks/reference-transaction"), &hook);
        let approver = world.start(&["ask", "answer", &review, "--grant"]);
        gate.wait_for(1);
        drop(approver);
        gate.open();
        wait_until("git has unlocked the branch", || !world.exists(&format!("{repo}/refs/heads/main.lock")));
        world.wait_for_the_dead();
        world.work(&["--scope", "coordinator"]).ok();
        assert_eq!(world.landed(), [&*id], "{moment}");
        assert_eq!(world.lane_of(&id)["status"], "merged");
        assert_eq!([world.read("a.txt"), world.sh("git status --porcelain")], ["one\ntwo\nthree\nfour\n", ""]);
    }
}

#[test]
fn a_red_branch_is_reported_and_costs_no_attempt() {
    let world = World::linked(&["--verify", "test ! -e broken"]);
    let (approved, review) = world.propose("echo x >x");
    world.sh("touch broken; git add -A; git commit -qm Break");
    world.approve(&review).says("was already red");
    let fresh = world.post("echo y >y");
    world.run_tasks().ok().says("was already red").says("2 blocked");
    assert_eq!(json!([world.ask(&fresh)["status"], world.ask(&fresh)["attempts"]]), json!(["blocked", 0]));

    world.sh("git rm -q broken; git commit -qm Mend");
    world.run_tasks().ok().says("1 to review");
    assert_eq!(world.landed(), [approved]);
}

#[test]
fn a_task_that_mends_a_red_branch_lands() {
    let world = World::linked(&["--verify", "test -e mended"]);
    let (id, review) = world.propose("touch mended");
    world.approve(&review);
    assert_eq!(world.landed(), [id]);
}

#[test]
fn an_ignored_file_left_by_the_author_cannot_make_a_change_land() {
    let world = World::linked(&["--verify", "test ! -e x || test -e helper.log"]);
    let (_, review) = world.propose("touch x helper.log");
    world.approve(&review).says("sent back");
    assert!(world.landed().is_empty());
}

#[test]
fn a_conflict_is_resolved_by_the_model_and_reviewed_again() {
    let world = World::linked(&[]);
    let (first, second) = (world.propose("echo first >b.txt"), world.propose("echo second >b.txt"));
    world.approve(&first.1);
    world.approve(&second.1).says("conflicts with `main` in b.txt");
    world.the("resolve_conflict", "open");

    let model = world.model(scripted(vec![
        call("read", json!({ "path": "b.txt" })),
        say("I left it as it is."),
        call("write", json!({ "path": "b.txt", "content": "first\nsecond\n" })),
    ]));
    world.work(&[]).ok().says("1 to review");
    let told = model.conversation();
    assert_has(told.opening(), ": echo first >b.txt");
    assert_has(told.tool_results()[0], "first\n=======\nsecond\n");
    assert_has(&told.body.to_string(), "Conflict markers are left in b.txt");
    assert_eq!(world.read("b.txt"), "first\n");

    world.approve(&world.the("changeset_review", "open"));
    assert_eq!((world.read("b.txt"), world.landed()), ("first\nsecond\n".into(), vec![first.0, second.0]));
}

#[test]
fn changes_to_one_file_that_do_not_conflict_merge_with_no_model() {
    let world = World::linked(&[]);
    let renamed = world.propose("git mv a.txt z.txt");
    let edited = world.propose("echo four >>a.txt");
    world.approve(&renamed.1);
    world.approve(&edited.1);
    assert_eq!(world.read("z.txt"), "one\ntwo\nthree\nfour\n");
    assert_eq!(world.sh("git for-each-ref refs/zz"), "");
}

#[test]
fn a_conflict_that_has_no_markers_is_named_to_the_author_and_the_reviewer() {
    let world = World::linked(&[]);
    let (first, second) =
        (world.propose(r"printf '\0a' >logo; rm b.txt"), world.propose(r"printf '\0b' >logo; echo c >>b.txt"));
    world.approve(&first.1);
    world.approve(&second.1).says("conflicts");
    world.work(&["--exec", "cat >~/prompt"]).ok();
    let summary = text(&world.ask(&world.the("changeset_review", "open"))["payload"]["summary"]);
    for told in [world.read("../home/prompt"), summary] {
        assert_has(&told, "kept one side of b.txt");
        assert_has(&told, "logo, with no markers");
    }
}

#[test]
fn a_change_that_the_branch_has_already_adds_no_commit() {
    let world = World::linked(&[]);
    let (id, review) = world.propose("echo x >x");
    world.sh("echo x >x; git add x; git commit -qm Mine");
    world.approve(&review).says("has all of this change already");
    assert_eq!(world.sh("git log -1 --format=%s"), "Mine");
    assert_eq!(world.json(&["lane", "show", &id])["status"], "merged");
}

#[test]
fn a_clones_own_address_is_who_you_are_there_and_in_its_worktrees() {
    let world = World::linked_here(&[]);
    world.sh("git config user.email you@work.example; git worktree add -q --detach ../linked");
    world.approve(&world.propose("touch new").1);
    assert_eq!(world.sh("git log -1 --format=%ae"), "you@work.example");
    assert_has(&world.sh("cd ../linked; zz repo ask More --json"), r#""from":"you@work.example""#);

    world.write("../home/team", "[user]\nemail = you@team.example\n");
    world.sh(r#"git config --unset user.email; git config --global "includeIf.gitdir:$PWD/.path" ~/team"#);
    for folder in [".", "../linked"] {
        assert_has(&world.sh(&format!("cd {folder}; zz repo ask More --json")), r#""from":"you@team.example""#);
    }
}

#[test]
fn a_command_that_only_touches_the_queue_starts_no_git() {
    let world = World::linked_here(&[]);
    world.write_script("../bin/git", "echo \"$@\" >>\"$0.ran\"");
    world.set_env("PATH", world.root.join("bin").display());
    world.zz(&["ask", "show", &world.post("touch new")]).ok();
    assert!(!world.root.join("bin/git.ran").exists());
}

//! `-cs worktree`: working in a copy, and applying back all of a change or none.

use super::*;

#[test]
fn the_copy_has_the_users_state_and_a_change_that_passes_comes_back_in_every_flow() {
    for flow in WRITING_FLOWS {
        let world = dirty();
        let verify = format!(
            "test $PWD != {} && git status --porcelain | grep 'MM b.txt' && cat notes deps",
            world.clone.display()
        );
        let options = ["--act-mode", flow, "-cs", "worktree", "--worktree-prepare", "touch deps", "-v", &verify];
        world.run(vec![edit("b.txt", "unstaged", "edited"), write("new/file", "x")], &options).0.ok();
        assert_eq!(
            world.sh("git status --porcelain; tail -1 b.txt; git show :b.txt"),
            "MM b.txt\n?? new/\n?? notes\nedited\nb\nstaged"
        );
    }
}

#[test]
fn large_binary_ignored_and_executable_files_and_links_come_back_too() {
    let world = World::small();
    let make = "head -c 3000000 /dev/urandom >big; cp big $SHARED; chmod +x a.txt; ln -s a.txt link; rm b.txt; mkdir b.txt; touch b.txt/in";
    world
        .run(vec![bash(make), write("cert.pem", "x"), write("out.log", "x")], &["--checkpoint-strategy=worktree"])
        .0
        .ok();
    assert_eq!(
        world.sh("cmp big ../big; test -x a.txt; readlink link; ls b.txt; cat cert.pem out.log"),
        "a.txt\nin\nxx"
    );
    let (_, model) = world.run(vec![bash("ls out.log")], &["-cs", "worktree"]);
    assert_has(&model.results()[0], "No such file");
}

fn apply_back_after(meanwhile: &str, options: &[&str]) -> (World, Ran, String) {
    let world = World::small();
    let (gate, _model) = (world.gate(), world.model(scripted(vec![write("0new", "x"), edit("a.txt", "one", "model")])));
    let running = world.start(&[&["run", "-i", "Do it", "-cs", "worktree", "-v", &gate.command()], options].concat());
    gate.wait_for(1);
    assert_eq!(world.sh("git status --porcelain"), "");
    world.sh(meanwhile);
    let before = world.state();
    gate.open();
    let ran = running.finish();
    (world, ran, before)
}

#[test]
fn an_edit_elsewhere_in_the_file_is_merged() {
    let (world, ran, _) = apply_back_after("echo four >>a.txt", &[]);
    ran.ok();
    assert_eq!(world.read("a.txt"), "model\ntwo\nthree\nfour\n");
}

#[test]
fn a_conflict_applies_nothing_names_the_file_and_keeps_the_work() {
    for (meanwhile, file) in [("sed -i s/one/mine/ a.txt", "a.txt"), ("mkdir 0new; echo mine >0new/file", "0new")] {
        let (world, ran, before) = apply_back_after(meanwhile, &JSON);
        ran.fails(&format!("conflicts with your own in {file}")).says(r#""reason_code":"APPLY_BACK_FAILED""#);
        assert_eq!(world.state(), before);
        assert_eq!(world.sh("zz snap cat $(zz snap ls | awk '/Attempt/ {print $1}') a.txt | head -1"), "model");
    }
}

#[test]
fn abort_refuses_a_clone_that_is_dirty_before_or_after() {
    let abort = ["--apply-back-on-dirty", "abort"];
    let (world, ran, before) = apply_back_after("touch notes", &abort);
    ran.fails("Commit or stash");
    let (ran, model) = world.run(vec![write("x", "x")], &[&abort[..], &["-cs", "worktree"]].concat());
    ran.fails("1 uncommitted file");
    assert_eq!((world.state(), model.requests().len()), (before, 0));
}

#[test]
fn a_failed_verify_or_prepare_leaves_the_clone_alone() {
    let world = dirty();
    let before = world.state();
    world.run(vec![write("x", "x")], &["-cs", "worktree", "-v", "false"]).0.fails("was not applied");
    world
        .run(vec![write("x", "x")], &["-cs", "worktree", "--worktree-prepare", "echo no index; false"])
        .0
        .fails("no index");
    assert_eq!(world.state(), before);
}

#[test]
fn the_work_of_a_run_that_was_killed_is_saved_before_the_copy_is_used_again() {
    let world = World::small();
    let (gate, _model) = (world.gate(), world.model(scripted(vec![write("precious", "x\n")])));
    let running = world.start(&["run", "-i", "Do it", "-cs", "worktree", "-v", &gate.command()]);
    gate.wait_for(1);
    drop(running);
    gate.wait_for_visitors_to_end();
    world.run(vec![write("other", "x")], &["-cs", "worktree"]).0.ok().says("was killed is kept as snapshot");
    assert_eq!(
        world.sh("git status --porcelain; zz snap cat $(zz snap ls | awk '/killed/ {print $1}') precious"),
        "?? other\nx"
    );
}

#[test]
fn what_comes_back_is_what_passed_and_nothing_is_dropped_in_silence() {
    let world = World::small();
    world.sh("mkdir far; echo far >far/file; git add -A; git commit -qm Far; git sparse-checkout set near");
    let steps = vec![edit("a.txt", "one", "new"), write("far/file", "near\n")];
    world.run(steps, &["-cs", "worktree", "-v", "sed -i s/new/NEW/ a.txt; touch report"]).0.ok();
    assert_eq!(world.sh("head -1 a.txt; cat far/file; test ! -e report"), "NEW\nnear");
    world.run(vec![bash("git init -q made; touch made/file")], &["-cs", "worktree"]).0.fails("the `.git`, at made");
}

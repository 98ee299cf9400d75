//! A run that fails takes back what it changed, and nothing else.

use super::*;

#[test]
fn a_failed_verify_puts_back_files_and_index_and_keeps_the_users_work_in_every_flow() {
    for flow in WRITING_FLOWS {
        let world = dirty();
        world.sh("echo private >local.log; chmod 600 local.log notes");
        let steps = vec![
            edit("b.txt", "unstaged", "lost"),
            write("new/deep/file", "x"),
            write("local.log", "overwritten"),
            bash("rm notes; chmod +x a.txt; ln -s a.txt link; git add -A"),
        ];
        let before = world.state();
        let ran =
            world.run(steps, &["--act-mode", flow, "--mode", "yolo", "-v", "false", "--json"]).0.fails("rolled back");
        assert_eq!((world.state(), world.exists("new")), (before, false));
        assert_eq!(world.sh("cat local.log; stat -c %a local.log notes"), "private\n600\n600");
        let told = metadata(&ran);
        assert_eq!(world.sh(&format!("zz snap cat {} b.txt | tail -1", text(&told["attempt_snapshot"]))), "lost");
        assert_eq!(world.sh(&format!("zz snap cat {} b.txt | tail -1", text(&told["snapshot"]))), "unstaged");
    }
}

/// Has the user run `meanwhile` after the model has edited the first line of `a.txt`.
fn fail_while_the_user_does(meanwhile: &str) -> (World, Ran) {
    let world = World::small();
    let (gate, _model) = (world.gate(), world.model(scripted(vec![edit("a.txt", "one", "model")])));
    let running = world.start(&["run", "-i", "Do it", "-v", &format!("{}; false", gate.command())]);
    gate.wait_for(1);
    world.sh(meanwhile);
    gate.open();
    (world, running.finish().fails("rolled back"))
}

#[test]
fn what_the_user_does_meanwhile_stays() {
    let (world, _) =
        fail_while_the_user_does("mkdir out; echo 1 >out/results.csv; echo four >>a.txt; echo c >b.txt; git add b.txt");
    assert_eq!(world.read("a.txt"), "one\ntwo\nthree\nfour\n");
    assert_eq!(world.sh("git status --porcelain -uall"), " M a.txt\nM  b.txt\n?? out/results.csv");
}

#[test]
fn an_edit_of_the_users_on_top_of_the_models_is_saved_and_named() {
    let (world, ran) = fail_while_the_user_does("sed -i s/model/both/ a.txt");
    ran.says("Other edits to a.txt overlapped");
    assert_eq!(
        world.sh("head -1 a.txt; zz snap cat $(zz snap ls | awk '/Attempt/ {print $1}') a.txt | head -1"),
        "one\nboth"
    );
}

#[test]
fn a_change_to_what_is_ignored_does_not_cost_the_ignored_files() {
    let world = World::small();
    world.sh("echo old >kept.log; touch -d '1 hour ago' kept.log; echo mine >notes");
    world.run(vec![bash("echo notes >.gitignore; echo new >made.log")], &["-v", "false"]).0.fails("rolled back");
    assert_eq!(world.sh("cat kept.log notes .gitignore; ls *.log"), "old\nmine\n*.log\nkept.log");
}

#[test]
fn a_provider_that_fails_half_way_leaves_no_half_of_a_change() {
    let world = World::small();
    let ran = world.run(vec![write("x", "x"), Reply::Error(401, "", "Bad key")], &JSON).0.fails("Bad key");
    assert_eq!(
        (&ran.json()["result"], &metadata(&ran)["error_code"]),
        (&json!(""), &json!("LLM_AUTHENTICATION_FAILED"))
    );
    assert!(!world.exists("x"));
}

#[test]
fn force_reset_acts_only_on_failure_and_saves_first() {
    for (flow, strategy) in [("autopilot", "direct"), ("patch", "direct"), ("debug", "worktree")] {
        let (world, options) = (dirty(), ["--force-reset", "--act-mode", flow, "-cs", strategy, "-v"]);
        world.run(vec![write("x", "x")], &[&options[..], &["true"]].concat()).0.ok();
        assert_eq!(world.sh("git status --porcelain"), "MM b.txt\n?? notes\n?? x");
        let before = world.state();
        let ran = world.run(vec![write("y", "y")], &[&options[..], &["false"]].concat()).0.fails("reset to HEAD");
        assert_eq!(world.sh("git status --porcelain"), "?? notes\n?? x");
        world.sh(ran.stderr.rsplit('`').nth(1).unwrap());
        assert_eq!(world.state(), before);
    }
}

#[test]
fn a_file_that_is_not_utf8_keeps_its_bytes() {
    for strategy in ["direct", "worktree"] {
        let world = World::small();
        world.write("latin", b"caf\xe9\r\nold\r\n");
        let (ran, model) = world.run(vec![write("latin", "new"), edit("latin", "old", "new")], &["-cs", strategy]);
        ran.ok();
        assert_has(&model.results()[0], "not UTF-8");
        assert_eq!(std::fs::read(world.clone.join("latin")).unwrap(), b"caf\xe9\r\nnew\r\n");
    }
}

#[test]
fn repositories_inside_cannot_be_edited_and_do_not_stop_a_rollback() {
    let world = World::small();
    world.sh("git init -q ../lib; git -C ../lib commit -q --allow-empty -m One; git -c protocol.file.allow=always submodule -q add ../lib
        git commit -qm Lib; git init -q nested; echo mine | tee lib/file >nested/file");
    let steps = vec![
        write("x", "x"),
        write("nested/file", "lost"),
        edit("lib/file", "mine", "lost"),
        bash("echo lost | tee lib/file nested/file"),
    ];
    let (ran, model) = world.run(steps, &["-v", "false"]);
    ran.fails("rolled back");
    assert_has(&model.results()[1], "another repository");
    assert_eq!(world.sh("cat lib/file nested/file; test ! -e x"), "mine\nmine");
    world.run(vec![bash("git init -q made")], &[]).0.ok().says("No snapshot or rollback covers");
}

#[test]
fn an_ignored_file_is_put_back_if_it_was_named_and_never_lost_to_a_move() {
    let world = World::small();
    world.sh("echo named >named.log; echo moved >moved.log; sleep 0.05");
    world
        .run(vec![bash("echo lost >named.log; mv moved.log backup")], &["-f", "named.log", "-v", "false"])
        .0
        .fails("rolled back");
    assert_eq!(world.sh("cat named.log backup"), "named\nmoved");
}

#[test]
fn force_reset_does_not_end_a_merge() {
    let world = World::small();
    world.sh("git checkout -qb other; git rm -q b.txt; git commit -qm Other; git checkout -q main; git merge -q --no-ff --no-commit other");
    world.run(vec![write("x", "x")], &["-v", "false", "--force-reset"]).0.fails("would end the merge");
    assert!(world.exists(".git/MERGE_HEAD"));
}

//! A task's checkout: what it shares with the user's clone, and what it does not.

use crate::support::*;

#[test]
fn a_refusing_hook_gives_its_reason_and_the_edits_are_kept() {
    let world = World::linked(&[]);
    world.write_script(".git/hooks/pre-commit", "echo 'Lint failed'; exit 1");
    let id = world.post("echo x >x");
    world.run_tasks().fails("A commit hook refused").says("Lint failed");
    assert_eq!(world.in_shard(&id, "x"), "x");
    world.sh(&format!("zz repo set --hooks false; zz ask retry {id}"));
    world.run_tasks().ok().says("1 to review");
}

#[test]
fn hooks_run_once_and_what_they_change_lands() {
    let world = World::linked(&[]);
    world.write_script(".git/hooks/pre-commit", "echo ran >>$SHARED/runs; echo formatted >x; git add x");
    world.write_script(".git/hooks/commit-msg", r"printf '\n\nChange-Id: I1\n' >>$1");
    let (id, review) = world.propose("echo x >x");
    world.approve(&review);
    assert_eq!([world.read("../runs"), world.read("x")], ["ran\n", "formatted\n"]);
    assert_eq!(world.sh("git log -1 --format=%b"), format!("Change-Id: I1\nZz-Ask: {id}"));
}

#[test]
fn a_filtered_file_is_stored_as_git_add_would_and_checked_out_whole() {
    let world = World::with_files(&[(".gitattributes", "*.big filter=rot\n")]);
    world.sh("for way in clean smudge; do git config filter.rot.$way 'tr a-z n-za-m'; done");
    world.link(&["--verify", "grep -q hello data.big"]);
    world.approve(&world.propose("echo hello >data.big").1);
    assert_eq!(world.sh("git cat-file blob main:data.big; cat data.big; git status --porcelain"), "uryyb\nhello");
}

#[test]
fn a_shallow_clone_works() {
    let world = World::with_files(&[("a.txt", "a\n")]);
    world.sh("echo b >>a.txt; git commit -qam Second; mv .git ../deep; rm a.txt; git clone -q --depth 1 file://$PWD/../deep .");
    world.zz(&["repo", "add", "--verify", "git log"]).ok();
    let (first, second) = (world.propose("echo x >x"), world.propose("echo y >y"));
    world.approve(&first.1);
    world.approve(&second.1);
    assert_eq!(world.landed(), [first.0, second.0]);
}

#[test]
fn prepare_runs_once_a_checkout_and_what_it_and_verify_make_never_lands() {
    let prepare = "echo ran >>$SHARED/runs; mkdir -p deps; touch deps/lib";
    let world = World::linked(&["--prepare", prepare, "--verify", "test -e deps/lib && touch report.xml"]);
    let (first, second) = (world.propose("echo x >x"), world.propose("test ! -e x && echo y >y"));
    assert_eq!(world.read("../runs"), "ran\n");
    world.propose("echo {} >package.json");
    assert_eq!(world.read("../runs"), "ran\nran\n");
    world.approve(&first.1);
    world.approve(&second.1);
    assert_eq!(world.sh("ls"), "a.txt\nb.txt\nx\ny");
}

#[test]
fn copied_files_reach_verify_and_never_land() {
    let world = World::linked_here(&["--verify", "grep -q KEY .env.test"]);
    world.zz(&["repo", "set", "--copy", ".env.test"]).fails("no file");
    world.write(".env.test", "KEY=1\n");
    world.zz(&["repo", "set", "--copy", ".env.test"]).ok();
    world.approve(&world.propose("echo x >x").1);
    assert_eq!(world.sh("git show --name-only --format="), "x");
    world.zz(&["repo", "set", "--copy", "../secret"]).fails("cannot be copied");
}

#[test]
fn what_an_agent_does_with_git_stays_in_its_checkout() {
    let world = World::linked(&[]);
    let refs = world.sh("git for-each-ref refs/heads refs/tags refs/stash");
    let (_, review) = world.propose(
        "git switch -qc mine; echo x >x; git add x; git commit -qm One; git tag t; echo y >y; git stash -qu; echo z >z",
    );
    assert_eq!(world.sh("git for-each-ref refs/heads refs/tags refs/stash"), refs);
    world.approve(&review);
    assert_eq!(world.sh("git show --name-only --format=; git rev-list --count main"), "x\nz\n2");
    world.propose("test -z \"$(git stash list; git tag)\" && echo clean >clean");
}

#[test]
fn variables_that_lead_to_the_users_clone_or_hold_keys_are_withheld() {
    let world = World::linked(&["--verify", "env >$SHARED/seen"]);
    world.set_env("PYTHONPATH", format!("{}/src:/opt/lib", world.clone.display()));
    world.set_env("CARGO_TARGET_DIR", "/shared/target");
    world.set_env("OPENAI_API_KEY", "sk-very-secret");
    world.set_env("HARMLESS", "kept");
    world.propose("echo x >x");
    let seen = world.read("../seen");
    assert_has(&seen, "PYTHONPATH=/opt/lib\n");
    assert_has(&seen, "HARMLESS=kept\n");
    for withheld in [&*world.clone.to_string_lossy(), "/shared/target", "sk-very-secret"] {
        assert!(!seen.contains(withheld), "{withheld} in {seen}");
    }
}

#[test]
fn a_verify_that_runs_too_long_is_stopped_with_its_children() {
    let world = World::linked(&["--verify-timeout", "1"]);
    let (gate, (_, review)) = (world.gate(), world.propose("touch slow"));
    world.zz(&["repo", "set", "--verify", &format!("test ! -e slow || sh -c '{}' | cat", gate.command())]).ok();
    world.approve(&review).says("timed out after 1s");
    assert_eq!(gate.visitors().len(), 1);
    gate.wait_for_visitors_to_end();
    assert!(world.landed().is_empty());
}

#[test]
fn what_an_earlier_verify_built_cannot_make_a_change_pass() {
    let verify = "test ! -e b.txt || cp b.txt built.log; test -e built.log && test -e installed.log";
    let world = World::linked(&["--prepare", "touch installed.log", "--verify", verify]);
    let (first, second) = (world.propose("echo x >x"), world.propose("rm b.txt"));
    world.approve(&first.1);
    world.approve(&second.1).says("sent back");
    assert_eq!(world.landed(), [first.0]);
}

#[test]
fn a_kill_during_verify_saves_the_authors_files_and_not_verifys() {
    let world = World::linked(&[]);
    let gate = world.gate();
    world.zz(&["repo", "set", "--verify", &format!("touch report.xml; {}", gate.command())]).ok();
    world.expect_a_death();
    let id = world.post("echo x >>x");
    let worker = world.start(&["work", "--exec", World::RUN_TASK]);
    gate.wait_for(1);
    drop(worker);
    world.wait_for_the_dead();
    gate.open();
    // A hub was sent the files before verify began.
    world.run_tasks().ok().says(if Forge::chosen() == Forge::Local { "left unsaved" } else { "submitted" });
    assert_eq!((world.in_shard(&id, "x"), &world.lane_of(&id)["scope"]), ("x\nx".into(), &json!(["x"])));
}

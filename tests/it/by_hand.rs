//! Claim, clone, edit, `git add`, submit and review, with no model.

use crate::support::*;

/// Posts and claims a task, and returns the command that submits it.
fn claim(world: &World, repo: &str) -> String {
    let id = text(&world.json(&["repo", "ask", repo, "Tidy up"])["id"]);
    let lane = world.zz(&["ask", "claim", repo, &id[..5]]).ok().stdout;
    format!("zz repo submit {repo} {} {id}", lane.trim())
}

#[test]
fn every_kind_of_file_change_lands_exactly_as_staged() {
    let world = World::empty();
    world.join_the_chosen_forge();
    let slug = text(&world.json(&["repo", "create", "hello", "--description", "Greets"])["slug"]);
    assert_eq!(slug, "you@example.com/hello");
    world.zz(&["repo", "clone", &slug, "."]).ok();
    world.sh("seq 50 >old.txt; echo x >gone.txt; echo ls >tool; git add -A; git commit -qm More; git push -q");

    let submit = claim(&world, &slug);
    world.zz(&["repo", "asks", &slug]).ok().says("Tidy up");
    world.sh(r"echo new >new.txt; git rm -q gone.txt; git mv old.txt moved.txt; printf '\0\1\377' >image.bin");
    world.sh("chmod +x tool; ln -s new.txt link; echo More >>README.md; git add -A; echo unstaged >>new.txt");
    let staged = world.sh("git write-tree");
    world.sh(&format!("{submit} --message 'Add greet()'"));
    assert_eq!(world.sh("git ls-remote origin main | cut -f1"), world.sh("git rev-parse HEAD"));

    let shown = world.zz_with_input(&["review", "--plain", &slug], "a\n").ok().all();
    for part in [
        "Tidy up",
        "Add greet()",
        "added new.txt",
        "deleted gone.txt",
        "renamed old.txt → moved.txt",
        "added image.bin (binary",
        "tool (now executable)",
        "link (symbolic link)",
        "1  # hello",
        "landed on main",
    ] {
        assert_has(&shown, part);
    }
    world.sh("git fetch -q");
    assert_eq!(world.sh("git rev-parse 'origin/main^{tree}'"), staged);
    assert_eq!(world.sh("git log -1 --format='%s by %an' origin/main"), "Add greet() by You");
    assert_eq!(world.json(&["lane", "list", &slug])[1]["status"], "merged");
}

#[test]
fn work_submitted_from_the_linked_clone_itself_lands_there() {
    let world = World::linked_here(&["--verify", "grep -q four a.txt"]);
    let submit = claim(&world, "app");
    world.sh(&format!("echo four >>a.txt; git add -A; {submit}"));
    world.approve(&world.the("changeset_review", "open")).says("landed on main");
    assert_eq!(world.sh("git status --porcelain"), "");
    assert_eq!(world.landed().len(), 1);
}

#[test]
fn a_clone_that_is_behind_does_not_undo_what_landed_since() {
    let world = World::linked(&[]);
    world.zz(&["repo", "clone", "app", "../mine"]).ok();
    world.sh("echo newer >b.txt; git commit -qam Newer");
    world.sh(&format!("cd ../mine; echo four >>a.txt; git add -A; {}", claim(&world, "app")));
    world.approve(&world.the("changeset_review", "open"));
    assert_eq!([world.read("a.txt"), world.read("b.txt")], ["one\ntwo\nthree\nfour\n", "newer\n"]);
}

#[test]
fn a_refused_submission_keeps_the_claim_and_the_files() {
    let world = World::linked(&[]);
    let submit = claim(&world, "app");
    world.write("a.txt", "edited\n");
    world.try_sh(&submit).fails("Nothing is staged").says("git add");
    world.write_script(".git/hooks/pre-commit", "echo 'No edits on Fridays'; exit 1");
    world.try_sh(&format!("git add -A; {submit}")).fails("No edits on Fridays");
    world
        .try_sh(&format!("cd ..; git init -q other; cd other; git commit -q --allow-empty -m x; {submit}"))
        .fails("shares no commit");
    assert_eq!(world.ask(&world.the("work", "claimed"))["holder"], "you@example.com");
    assert_eq!(world.read("a.txt"), "edited\n");
}

#[test]
fn repos_are_listed_found_and_set_up() {
    let world = World::linked(&["--verify", "true", "--verify-timeout", "90s"]);
    assert_eq!(world.json(&["repo", "create", "bot", "--owner", "claude"])["slug"], "you@example.com[claude]/bot");
    world.zz(&["repo", "create", "APP"]).fails("already exists");
    world.zz(&["repo", "create", "../up"]).fails("cannot be a repo's name");
    world.zz(&["repo", "set", "--description", "Parses dates", "--review", "Other"]).ok();
    let found = world.json(&["repo", "list", "DATES"]);
    assert_eq!(found.as_array().unwrap().len(), 1);
    let settings = ["slug", "review", "verify", "verify_timeout", "branch"].map(|key| found[0][key].clone());
    assert_eq!(json!(settings), json!(["you@example.com/app", "other", "true", 90, "main"]));
    assert_eq!(world.json(&["repo", "set", "--verify", ""])["verify"], Value::Null);
}

#[test]
fn the_log_has_every_ask_and_answer_in_order() {
    let world = World::linked(&[]);
    let (id, review) = world.propose("echo x >x");
    world.approve(&review);
    let steps = |log: Value| -> Vec<_> {
        log.as_array()
            .unwrap()
            .iter()
            .map(|entry| format!("{} {}", text(&entry["type"]), text(&entry["kind"])))
            .collect()
    };
    assert_eq!(world.zz(&["lane", "log", "a-lanes-name"]).says("goes after `--lane`").code, Some(1));
    let all = steps(world.zz(&["lane", "log", "app", "--format", "json"]).ok().json());
    let expected = [
        "ASK work",
        "ANSWER work",
        "ASK changeset_review",
        "ASK submit_changeset",
        "ANSWER changeset_review",
        "ANSWER submit_changeset",
    ];
    assert_eq!(all, expected);
    assert_eq!(steps(world.json(&["repo", "asks"])), expected[..2]);
    assert_eq!(steps(world.json(&["lane", "log", "--lane", &text(&world.ask(&id)["work_lane"])])), expected[2..]);
    world.zz(&["lane", "log", "--out", "../log.txt"]).ok();
    assert_has(&world.read("../log.txt"), "landed on main");
}

#[test]
fn the_repos_hooks_run_on_work_from_another_clone() {
    let world = World::linked(&[]);
    world.write_script(".git/hooks/pre-commit", "! grep TODO x");
    world.write_script(".git/hooks/commit-msg", r"printf '\nChange-Id: I1\n' >>$1");
    let submit = claim(&world, "app");
    world.try_sh(&format!("zz repo clone app ../copy; cd ../copy; echo TODO >x; git add x; {submit}")).fails("TODO");
    world.sh(&format!("cd ../copy; echo x >x; git add x; {submit}"));
    world.approve(&world.the("changeset_review", "open"));
    assert_has(&world.sh("git log -1"), "Change-Id: I1");
}

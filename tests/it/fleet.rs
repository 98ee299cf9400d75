//! Many changes at once: batches, structural merges, sub-tasks, scheduling and disk use.

use std::time::Duration;

use crate::support::model::Request;
use crate::support::*;

/// Each commit that verify has seen leaves a line in this file.
const LOGGING: &str = "ls | xargs >>$SHARED/verified";

/// Has each shell command proposed from the same commit and approved, with none landed. Returns the tasks.
fn approved(world: &World, tasks: &[String]) -> Vec<String> {
    let ids = Vec::from_iter(tasks.iter().map(|task| world.post(task)));
    world.work(&["--exec", World::RUN_TASK, "--scope", "contributor"]).ok();
    let _reviewer = world.model(obedient);
    world.work(&["--scope", "contributor"]).ok();
    ids
}

fn touching(names: &str) -> Vec<String> {
    names.split(' ').map(|name| format!("touch {name}")).collect()
}

fn land(world: &World, verify: &str) -> Ran {
    world.zz(&["repo", "set", "--verify", verify]).ok();
    world.work(&["--scope", "coordinator"]).ok()
}

fn moves_of_main(world: &World) -> usize {
    world.sh("git reflog main").lines().count() - 1
}

#[test]
fn a_batch_is_verified_once_and_moves_the_branch_in_one_step() {
    let world = World::linked(&["--review", "any"]);
    let ids = approved(&world, &touching("c d e f g"));
    land(&world, LOGGING).says("verifying 5 of 5 changes together");
    assert_eq!((world.landed(), moves_of_main(&world)), (ids.clone(), 1));
    assert_eq!(world.read("../verified"), "a.txt b.txt c d e f g\n");
    assert_has(&world.lane_of(&ids[3])["transcript"].to_string(), "landed on main");
    assert_eq!(world.sh("git for-each-ref refs/zz; git status --short; git notes --ref zz/ladder/changeset list | wc -l | xargs test 5 -le"), "");
}

#[test]
fn a_failing_batch_lands_the_innocent_and_sends_each_culprit_back_with_its_failure() {
    let world = World::linked(&["--review", "any"]);
    let ids = approved(&world, &touching("c x bad d e y f g"));
    land(
        &world,
        "if [ -e bad ]; then echo it is bad; false; elif [ -e x ] && [ -e y ]; then echo they clash; false; fi",
    );
    assert_eq!(world.landed(), [0, 1, 3, 4, 6, 7].map(|at| ids[at].clone()));
    let feedback = Vec::from_iter(world.asks("work", "open").iter().map(|ask| text(&ask["payload"]["feedback"])));
    assert!(
        feedback.len() == 2 && feedback[0].contains("it is bad\n") && feedback[1].contains("they clash\n"),
        "{feedback:?}"
    );
}

#[test]
fn a_red_branch_blames_nobody_in_a_batch_and_the_change_that_mends_it_frees_the_rest() {
    let world = World::linked(&["--review", "any"]);
    let ids = approved(&world, &touching("c d mended bad e"));
    land(&world, "false").says("was already red");
    assert_eq!((world.asks("submit_changeset", "blocked").len(), world.asks("work", "open").len()), (5, 0));
    land(&world, "test -e mended && test ! -e bad");
    assert_eq!(world.landed(), [2, 0, 1, 4].map(|at| ids[at].clone()));
}

#[test]
fn a_change_that_is_cancelled_while_it_rides_in_a_batch_never_lands() {
    let world = World::linked(&["--review", "any"]);
    let (ids, gate) = (approved(&world, &touching("c d e")), world.gate());
    world.zz(&["repo", "set", "--verify", &gate.command()]).ok();
    let coordinators = [(); 3].map(|()| world.start(&["work", "--until-idle", "--scope", "coordinator"]));
    gate.wait_for(1);
    world.zz(&["ask", "answer", &text(&world.asks("submit_changeset", "open")[0]["id"]), "--deny", "No"]).ok();
    gate.open();
    coordinators.into_iter().for_each(|coordinator| drop(coordinator.finish().ok()));
    assert_eq!((world.landed(), world.exists("d")), (vec![ids[0].clone(), ids[2].clone()], false));
}

#[test]
fn a_dirty_file_holds_up_only_its_own_change_of_a_batch() {
    let world = World::linked_here(&["--review", "any"]);
    let ids = approved(&world, &["touch c", "echo theirs >b.txt", "touch d"].map(str::to_owned));
    world.write("b.txt", "mine");
    land(&world, "").says("uncommitted changes in b.txt");
    assert_eq!((world.landed(), world.read("b.txt")), (vec![ids[0].clone(), ids[2].clone()], "mine".to_owned()));
}

#[test]
fn landed_commits_are_signed_if_the_user_signs_and_wait_if_that_fails() {
    let world = World::linked_here(&["--review", "any"]);
    let ids = approved(&world, &touching("c d"));
    // It answers as GnuPG does, and signs with the length of what it is given.
    let signer = "printf '\\n[GNUPG:] SIG_CREATED D\\n' >&2; printf -- '-----BEGIN PGP SIGNATURE-----\\n%s\\n-----END PGP SIGNATURE-----\\n' $(wc -c)";
    world.sh("git config commit.gpgSign yes; git config gpg.program $SHARED/signer");
    land(&world, "").says("could not be signed");
    assert!(world.landed().is_empty());
    world.write_script("../signer", signer);
    ids.iter().for_each(|id| drop(world.zz(&["ask", "retry", id]).ok()));
    land(&world, "");
    for commit in ["main", "main~"] {
        assert_has(&world.sh(&format!("git cat-file commit {commit}")), "gpgsig -----BEGIN");
    }
    assert_eq!((world.landed(), world.sh("git log -1 --format='%an %s'")), (ids, "You touch d".to_owned()));
}

#[test]
fn ten_changes_that_each_append_a_function_and_an_import_all_land_with_no_model() {
    let world = World::with_files(&[("lib.py", "import abc\n\n\ndef first():\n    return 0\n")]);
    world.link(&["--review", "any"]);
    let modules = ["sys", "os", "json", "re", "math", "io", "csv", "time", "glob", "os"];
    let task = |(at, module)| {
        format!("sed -i '1a import {module}' lib.py; printf '\\n\\ndef f{at}():\\n    return {module}\\n' >>lib.py")
    };
    let ids = approved(&world, &Vec::from_iter(modules.iter().enumerate().map(task)));
    world.inherit_env(&["PYENV_"]);
    land(&world, "");
    assert_eq!(world.landed(), ids);
    assert_eq!(
        world.sh("python3 -B -c 'import lib; print(*(getattr(lib, f\"f{n}\")().__name__ for n in range(10)))'"),
        modules.join(" ")
    );
    assert_eq!(world.sh("grep ^import lib.py | sort -cu"), "");
}

#[test]
fn a_real_conflict_carries_both_intents() {
    let world = World::linked(&["--review", "any"]);
    approved(
        &world,
        &["echo left >b.txt # To greet\n# in full.", "touch unrelated", "echo right >b.txt # To part"]
            .map(str::to_owned),
    );
    land(&world, "");
    let resolve = world.ask(&world.the("resolve_conflict", "open"))["payload"].to_string();
    assert!(
        resolve.contains("To part") && resolve.contains("To greet\\n# in full.") && !resolve.contains("unrelated"),
        "{resolve}"
    );
}

/// Splits "split <JSON>" into those tasks, and is otherwise obedient.
fn splitter(request: &Request) -> Reply {
    match request.task().strip_prefix("split ").filter(|_| !request.is_review() && request.turn() == 0) {
        Some(tasks) => call("decompose", json!({ "tasks": serde_json::from_str::<Value>(tasks).unwrap() })),
        None => obedient(request),
    }
}

fn split(tasks: Value) -> String {
    format!("split {tasks}")
}

#[test]
fn sub_tasks_land_by_themselves_in_order_and_their_parent_ends_when_they_have() {
    let world = World::linked(&[]);
    let model = world.model(splitter);
    let nested = split(json!(["create c", "create d"]));
    let parent = world.post(&split(json!([nested, { "description": "create last", "after": [0] }])));
    let later = text(&world.json(&["repo", "ask", "create later", "--after", &parent])["id"]);
    world.work(&["--jobs", "2"]).ok().says("2 to review");
    assert_has(&text(&world.ask(&parent)["reason"]), "0 of 2 sub-tasks landed");
    world.asks("changeset_review", "open").iter().for_each(|review| drop(world.approve(&text(&review["id"]))));
    Terminal::open(&world, &["top"]).wait_for("1/2 landed").wait_for("└").wait_for("create-c");

    world.work(&[]).ok();
    assert_eq!(world.ask(&later)["status"], "blocked");
    world.approve(&world.the("changeset_review", "open"));
    assert_eq!(
        json!([world.ask(&parent)["status"], world.lane_of(&parent)["status"], world.ask(&later)["status"]]),
        json!(["completed", "merged", "open"])
    );
    assert_eq!(world.landed().len(), 3);
    let deepest = model.requests().into_iter().find(|request| request.task() == "create c").unwrap();
    assert!(!deepest.tools().contains(&"decompose") && deepest.opening().contains("- create d"));
}

#[test]
fn a_forced_split_only_plans_and_one_that_is_out_of_bounds_goes_back_to_the_model() {
    let world = World::linked(&[]);
    let model = world.model(|request| match (request.task(), request.turn()) {
        ("Do both", 0) => write("sneaky", ""),
        ("Do both", 1) => call("decompose", json!({ "tasks": vec!["create x"; 17] })),
        ("Do both", 2) => call("decompose", json!({ "tasks": [{ "description": "create x", "after": [0] }] })),
        ("Do both", _) => say("Here they are:\n- create c\n- create d"),
        _ => obedient(request),
    });
    world.zz(&["repo", "ask", "Do both", "--decompose"]).ok();
    world.work(&[]).ok().says("2 to review");
    ["There is no tool `write`", "1 to 16 sub-tasks", "Positions start at 0"]
        .iter()
        .for_each(|part| assert_has(&model.heard(), part));
}

#[test]
fn a_parent_says_which_sub_task_failed_and_closing_it_closes_the_rest() {
    let world = World::linked(&[]);
    world.model(splitter);
    let parent = world.post(&split(json!(["create c"])));
    world.work(&[]).ok();
    let child = text(&world.ask(&parent)["depends_on"][0]);
    world.zz(&["ask", "answer", &world.the("changeset_review", "open"), "--deny", "Too ugly"]).ok();
    assert_eq!(world.ask(&parent)["status"], "denied");
    assert_has(&text(&world.ask(&parent)["reason"]), "Too ugly");
    world.zz(&["ask", "retry", &child]).ok();
    assert_eq!(world.ask(&parent)["status"], "blocked");
    world.zz(&["ask", "answer", &parent, "--deny", "Forget it"]).ok();
    assert_eq!(json!([world.lane_of(&child)["status"], world.lane_of(&parent)["status"]]), json!(["closed", "closed"]));
    world.work(&[]).ok().says("Nothing is left");
    world.zz(&["ask", "retry", &parent]).ok();
    world.zz(&["ask", "set", &parent, "--priority", "9"]).ok();
    assert_eq!(world.ask(&world.the("work", "open"))["priority"], 9);
    world.work(&[]).ok();
    world.approve(&world.the("changeset_review", "open"));
    assert_eq!((world.landed(), world.ask(&parent)["status"].take()), (vec![child], json!("completed")));
}

#[test]
fn new_tasks_wait_while_too_many_changes_do_and_what_comes_back_goes_first() {
    let world = World::linked(&["--review-limit", "2"]);
    let ids = ["c", "d", "e", "f"].map(|name| world.post(&format!("echo {name} >>$SHARED/order; echo >>{name}")));
    world.run_tasks().ok().says("New tasks wait").says("2 to review");
    let review = text(&world.asks("changeset_review", "open")[1]["id"]);
    world.zz(&["ask", "answer", &review, "--deny", "Again", "--follow-up"]).ok();
    world.run_tasks().ok();
    assert_eq!((world.read("../order"), world.ask(&ids[2])["status"].take()), ("c\nd\nd\n".to_owned(), json!("open")));
}

#[test]
fn one_jobs_rate_limit_holds_back_the_others() {
    let world = World::linked(&[]);
    let gate = world.gate();
    let command = gate.command();
    let model = world.model(move |request| match (request.task(), request.turn(), request.number) {
        ("create slow", 0, _) => bash(&format!("touch slow; {command}")),
        (.., 1) => Reply::Error(429, "retry-after: 2\r\n", "Slow down"),
        _ => obedient(request),
    });
    world.post("create slow");
    let worker = world.start(&["work", "--jobs", "2"]);
    gate.wait_for(1);
    world.post("create limited");
    worker.wait_for("Slow down");
    gate.open();
    wait_until("both are submitted", || world.asks("changeset_review", "open").len() == 2);
    let requests = model.requests();
    assert!(requests[2..].iter().all(|request| request.at >= requests[1].at + Duration::from_secs(2)));
}

#[test]
fn gc_saves_unsubmitted_work_spares_what_is_in_use_and_says_what_it_freed() {
    let world = World::linked_here(&["--prepare", "head -c 3000000 /dev/zero >cache.log"]);
    let (gate, done) = (world.gate(), world.gate());
    let [busy, killed] = [&done, &gate].map(|gate| {
        let id = world.post(&format!("echo work >>draft; {}", gate.command()));
        let worker = world.start(&["work", "--until-idle", "--exec", World::RUN_TASK]);
        gate.wait_for(1);
        (id, worker)
    });
    drop(killed.1);
    gate.wait_for_visitors_to_end();
    let freed = world.json(&["gc"]);
    assert!(freed["checkouts"] == 1 && freed["bytes"].as_u64() > Some(3_000_000), "{freed}");
    assert_eq!(world.sh(&format!("git show {}:draft", text(&freed["saved"][0]))), "work");
    assert_has(&text(&freed["kept"][0]), "in use");

    gate.open();
    done.open();
    busy.1.finish().ok();
    assert_eq!([world.in_shard(&busy.0, "draft"), world.in_shard(&killed.0, "draft")], ["work", "work\nwork"]);
    world.zz(&["gc", "app"]).ok().says("MB: 1 checkout");
    assert_eq!(world.sh("find ~/.zz/checkouts -type f ! -name lock"), "");

    world.approve(&text(&world.asks("changeset_review", "open")[0]["id"]));
    let drafts = [&busy.0, &killed.0].map(|id| format!("refs/zz/rescued/{}", text(&world.ask(id)["work_lane"])));
    let old = "$(GIT_AUTHOR_DATE=2020-01-01T00:00 GIT_COMMITTER_DATE=2020-01-01T00:00 git commit-tree -m Old HEAD:)";
    drafts
        .iter()
        .for_each(|name| drop(world.sh(&format!("git update-ref {name}-old {old}; git update-ref {name}-new HEAD"))));
    assert_eq!(world.json(&["gc"])["refs"], 1, "only the old draft of the task that has landed");
}

#[test]
fn files_that_a_killed_landing_wrote_do_not_hold_up_a_batch_that_differs() {
    let world = World::linked_here(&["--review", "any"]);
    let gate = world.gate();
    let ids = approved(
        &world,
        &["sed -i s/one/1/ a.txt; touch c", "sed -i s/three/3/ a.txt; touch d", "echo new >b.txt"].map(str::to_owned),
    );
    world.write_script(".git/hooks/post-index-change", &format!("if [ $1 = 1 ]; then {}; fi", gate.command()));
    let coordinator = world.start(&["work", "--until-idle", "--scope", "coordinator"]);
    gate.wait_for(1);
    drop(coordinator);
    gate.open();
    wait_until("git has written the files", || world.exists("d") && !world.exists(".git/refs/heads/main.lock"));
    world.write("b.txt", "mine\n");
    world.zz(&["ask", "answer", &text(&world.asks("submit_changeset", "open")[1]["id"]), "--deny", "No"]).ok();
    land(&world, "");
    assert_eq!(
        (world.landed(), world.sh("cat a.txt b.txt; ls")),
        (vec![ids[0].clone(), ids[2].clone()], "1\ntwo\nthree\nmine\na.txt\nb.txt\nc".to_owned())
    );
}

//! The work loop with a model.

use std::sync::Barrier;

use crate::support::*;

#[test]
fn an_ask_becomes_a_reviewed_verified_commit() {
    let world = World::with_files(&[("src/greet.sh", "echo helo\n"), ("AGENTS.md", "Keep it short.\n")]);
    world.link(&["--review", "any", "--verify", "sh src/greet.sh"]);
    let model = world.model(scripted(vec![
        call("glob", json!({ "pattern": "*.sh" })),
        call("grep", json!({ "pattern": "hel+o" })),
        call("read", json!({ "path": "src/greet.sh" })),
        call("edit", json!({ "path": "src/greet.sh", "old": "helo", "new": "hello" })),
        call("bash", json!({ "command": "sh src/greet.sh" })),
        say("Mended the spelling.\nSubject: fix: spell hello"),
    ]));
    let id = world.post("Fix the greeting");
    let left = world.work(&["--model", "big", "--json"]).ok().json();
    assert_eq!(left, json!({ "stuck": [], "to_review": [], "blocked": [] }));

    let author = model.conversation();
    assert_eq!(author.body["model"], "big");
    assert_eq!(
        author.tools(),
        ["read", "grep", "glob", "ladder_search", "ladder_read", "edit", "write", "bash", "insight", "decompose"]
    );
    assert_has(author.system(), "Keep it short.");
    let results = author.tool_results();
    assert_eq!(results[..3], ["src/greet.sh", "src/greet.sh:1:echo helo", "echo helo\n"]);
    assert_eq!(results[4], "hello\n[exit status 0]");
    let reviewer = model.requests().pop().unwrap();
    assert_eq!(reviewer.tools(), ["read", "grep", "glob", "ladder_search", "ladder_read", "review"]);
    assert_has(reviewer.opening(), "-echo helo\n+echo hello");

    assert_eq!(world.sh("git log -1 --format=%B"), format!("fix: spell hello\n\nZz-Ask: {id}"));
    assert_eq!(world.read("src/greet.sh"), "echo hello\n");
    let lane = world.lane_of(&id);
    assert_eq!(json!([lane["status"], lane["scope"], lane["tokens"]]), json!(["merged", ["src/greet.sh"], 770]));
    world.zz(&["lane", "show", "fix-greeting"]).ok().says("Mended the spelling.");
}

#[test]
fn ten_asks_on_four_jobs_all_land() {
    let world = World::linked(&["--review", "any", "--verify", "test -e a.txt"]);
    // The first four replies come only when four jobs are asking at once.
    let together = Barrier::new(4);
    let _model = world.model(move |request| {
        if request.number < 4 {
            together.wait();
        }
        obedient(request)
    });
    let tasks: String = (0..10).map(|number| format!("create {number}.txt\n")).collect();
    world.zz_with_input(&["repo", "ask", "--from-file", "-"], tasks).ok();
    world.start(&["work", "--until-idle", "--jobs", "4"]).finish().ok();
    assert_eq!(world.landed().len(), 10);
    assert_eq!(world.sh("git status --porcelain; cat [0-9].txt | wc -l").trim(), "10");
}

#[test]
fn a_failed_verify_goes_back_to_the_model_with_its_output() {
    let world = World::linked(&["--verify", "! grep -n bad b.txt"]);
    let write = |content: &str| call("write", json!({ "path": "b.txt", "content": content }));
    let model = world.model(scripted(vec![write("ok\nbad\n"), say("Done."), write("ok\ngood\n")]));
    let id = world.post("Change b");
    world.work(&[]).ok();
    assert_has(model.requests()[2].last(), "failed:\n2:bad\n[exit status 1]");
    assert_eq!((world.in_shard(&id, "b.txt"), &world.ask(&id)["attempts"]), ("ok\ngood".into(), &json!(1)));
}

#[test]
fn a_change_that_never_passes_is_stuck_and_never_submitted() {
    let world = World::linked(&["--verify", "test ! -e x.txt"]);
    let _model = world.model(obedient);
    let id = world.post("create x.txt");
    world.work(&[]).fails("After 4 tries");
    assert_eq!(world.in_shard(&id, "x.txt"), "x.txt");
    assert_eq!(world.json(&["ask", "list", "--kind", "changeset_review"]), json!([]));
}

#[test]
fn a_model_that_changes_nothing_has_not_done_the_task() {
    let world = World::linked(&[]);
    let _model = world.model(|_| say("It is all done."));
    let id = world.post("Do it");
    world.work(&[]).fails("The agent made no change");
    assert_eq!(world.ask(&id)["status"], "stuck");
}

#[test]
fn a_reviewer_cannot_write() {
    let world = World::linked(&["--review", "any"]);
    let model = world.model(|request| match (request.is_review(), request.turn()) {
        (true, 0) => call("bash", json!({ "command": "touch ~/ran" })),
        (true, 1) => say("Looks good, I approve."),
        _ => obedient(request),
    });
    world.post("create x.txt");
    world.work(&[]).ok();
    let reviewer = model.requests().pop().unwrap();
    assert_has(reviewer.tool_results()[0], "There is no tool `bash` here");
    assert_has(reviewer.last(), "calling the `review` tool");
    assert!(!world.exists("../home/ran"));
}

#[test]
fn other_kinds_are_answered_by_the_model_within_their_scope() {
    let world = World::linked(&[]);
    let _model = world.model(|request| match request.is_review() {
        true => call("review", json!({ "approve": false, "reason": "Not now." })),
        false => say(&format!("You asked: {}", request.opening())),
    });
    let post =
        |kind| text(&world.json(&["ask", "post", "_repo", "--kind", kind, "--payload", r#"{"about":"tabs"}"#])["id"]);
    let (question, request) = (post("question"), post("change_request"));
    world.work(&["--scope", "contributor"]).ok();
    assert_eq!(world.ask(&question)["status"], "open");
    world.work(&["--scope", "coordinator"]).ok();
    assert_eq!([&world.ask(&question)["status"], &world.ask(&request)["status"]], ["completed", "denied"]);
    assert_has(&text(&world.ask(&question)["answer"]["payload"]["reason"]), r#""about": "tabs""#);
}

#[test]
fn a_worker_serves_the_repos_named_or_else_configured() {
    let world = World::empty();
    let _model = world.model(obedient);
    for name in ["one", "two", "three", "four"] {
        world.sh(&format!("zz repo create {name}; zz repo ask {name} 'create x.txt'"));
    }
    world.configure(json!({ "repos": ["three"] }));
    let still_open = || world.asks("work", "open").iter().map(|ask| text(&ask["repo"])).collect::<Vec<_>>();
    world.work(&["--repos", "one,two", "--local"]).ok();
    assert_eq!(still_open(), ["you@example.com/three", "you@example.com/four"]);
    world.work(&[]).ok();
    assert_eq!(still_open(), ["you@example.com/four"]);
    assert_eq!(world.asks("submit_changeset", "granted").len(), 3);
}

#[test]
fn commands_cannot_wait_for_input_flood_the_model_or_leak_a_key() {
    let world = World::linked(&[]);
    world.set_env("OPENAI_API_KEY", "sk-very-secret");
    world.write("../key", "sk-very-secret");
    let model = world.model(scripted(vec![
        bash("echo x >x; git add x; git commit"),
        bash("cat; read x </dev/tty"),
        bash("echo start; head -c 50000000 /dev/zero | tr '\\0' x; echo end; exit 3"),
        bash("echo \"[$OPENAI_API_KEY]\"; cat $SHARED/key"),
    ]));
    world.post("Do it");
    let log = world.work(&[]).ok().all();
    let told = model.conversation();
    let [commit, input, flood, key] = told.tool_results()[..] else { panic!() };
    assert_has(commit, "[exit status 1]");
    assert_has(input, "/dev/tty");
    assert!(flood.len() < 21_000 && flood.starts_with("start\n") && flood.ends_with("xend\n[exit status 3]"));
    assert_has(flood, "bytes cut");
    assert_eq!(key, "[]\n[redacted]\n[exit status 0]");
    assert_eq!(told.authorization.as_deref(), Some("Bearer sk-very-secret"));
    assert!(!log.contains("sk-very-secret"));
}

//! Bad input gets its cause and a hint, and costs nothing.

use crate::support::*;

#[test]
fn a_folder_that_is_no_repo_or_has_no_commit_is_not_linked() {
    let world = World::empty();
    world.zz(&["repo", "add"]).fails("is not in a git repository");
    world.zz(&["repo", "add", "missing"]).fails("is not in a git repository");
    world.sh("git init -q");
    world.zz(&["repo", "add"]).fails("has no commits yet");
    world.zz(&["repo", "ask", "Do it"]).fails("not in a linked clone");
    world.work(&[]).fails("No repo is linked yet");
    assert_eq!(world.json(&["repo", "list"]), json!([]));
}

#[test]
fn an_unknown_repo_ask_or_lane_points_to_its_list() {
    let world = World::linked(&[]);
    world.zz(&["repo", "ask", "nowhere", "Do it"]).fails("No repo matches `nowhere`").says("zz repo list");
    world.work(&["--repos", "app,nowhere"]).fails("No repo matches `nowhere`");
    for verb in ["show", "claim", "release", "retry"] {
        world.zz(&["ask", verb, "app", "%"]).fails("No Ask matches `%`").says("zz ask list app");
    }
    world.zz(&["repo", "ask", "Do it", "--after", "000"]).fails("No Ask matches");
    world.zz(&["lane", "show", "nope"]).fails("No Lane matches `nope`").says("zz lane list app");
    world.zz(&["repo", "set", "--branch", "nope"]).fails("has no branch `nope`");
    assert_eq!(world.json(&["ask", "list"]), json!([]));
}

#[test]
fn a_payload_has_to_be_an_object_that_suits_its_kind() {
    let world = World::linked(&[]);
    let deep = "{\"a\":".repeat(10_000);
    for payload in ["{oops", "[1]", "", &deep] {
        world.zz(&["ask", "post", "_repo", "--payload", payload]).fails("`--payload` is not a JSON object");
    }
    world.zz(&["ask", "post", "_repo", "--payload", "{}"]).fails("description is empty");
    world.zz(&["ask", "post", "_repo", "--kind", "a b", "--payload", "{}"]).fails("cannot be an Ask's kind");
    assert_eq!(world.json(&["ask", "list"]), json!([]));
}

#[test]
fn an_empty_or_huge_description_is_refused() {
    let world = World::linked(&[]);
    world.zz(&["repo", "ask", " \n"]).fails("description is empty");
    world.zz(&["repo", "ask", &"x".repeat(100_001)]).fails("too long");
    let huge = "x".repeat(10 << 20);
    world.zz_with_input(&["repo", "ask", "-"], &huge).fails("too much text");
    world.write("../tasks.txt", format!("A fine task\n{huge}\n"));
    world.zz(&["repo", "ask", "--from-file", "../tasks.txt"]).fails("too long");
    assert_eq!(world.zz(&["repo", "ask", "app"]).says("is a repo's name, not a task").code, Some(2));
    assert_eq!(world.json(&["ask", "list"]), json!([]));
}

#[test]
fn a_corrupt_config_file_is_named_and_left_as_it_is() {
    let world = World::linked(&[]);
    for (config, cause) in [("{\"model\": ", "line 1"), ("[]", "expected a map"), ("{\"modle\": \"x\"}", "`modle`")] {
        world.write("../home/.zz/config.json", config);
        world.zz(&["ask", "list"]).fails("config.json is not a valid config file").says(cause);
        assert_eq!(world.read("../home/.zz/config.json"), config);
    }
}

#[test]
fn files_are_read_the_same_with_a_byte_order_mark_and_crlf() {
    let world = World::linked(&[]);
    world.write("../home/.zz/config.json", "\u{feff}{\r\n  \"agent\": \"me@example.com\"\r\n}\r\n");
    world.write("../tasks.md", "\u{feff}# Plan\r\n\r\n- [ ] First\r\n  in detail\r\n- [x] Done\r\n\r\n- Second\r\n");
    let posted = world.json(&["repo", "ask", "--from-file", "../tasks.md"]);
    let tasks: Vec<_> = posted.as_array().unwrap().iter().map(|ask| text(&ask["payload"]["description"])).collect();
    assert_eq!(tasks, ["First\nin detail", "Second"]);
    assert_eq!(posted[0]["from"], "me@example.com");
}

#[test]
fn a_damaged_or_newer_queue_is_left_as_it_is() {
    let world = World::linked(&[]);
    let path = "../home/.zz/state/zz.db";
    rusqlite::Connection::open(world.clone.join(path)).unwrap().execute_batch("PRAGMA user_version = 999").unwrap();
    world.zz(&["ask", "list"]).fails("newer than this zz");
    world.sh(&format!("rm -f {path}*"));
    world.write(path, "Not a database, though it is long enough to be taken for one.");
    world.zz(&["ask", "list"]).fails("Could not use the queue");
    assert_has(&world.read(path), "Not a database");
}

#[test]
fn a_moved_clone_costs_no_attempt_and_is_linked_again_with_its_queue() {
    let world = World::linked(&[]);
    let id = world.post("echo x >x");
    world.sh("mkdir ../new ../new/app && mv .git * .gitignore ../new/app");
    world.work(&["app", "--exec", "true"]).fails("Could not open the repo").says("zz repo add");
    world.zz(&["repo", "add", "../new/app"]).ok();
    world.work(&["app", "--exec", World::RUN_TASK]).ok().says("1 to review");
    assert_eq!(world.json(&["ask", "show", "app", &id])["attempts"], 1);
}

#[test]
fn text_from_others_cannot_drive_the_terminal() {
    let world = World::linked(&[]);
    let id = world.post("printf '\\033[2J\\n' >x # \x1b]0;title\x07 \u{202e} \u{9b}");
    let outputs = [
        world.run_tasks(),
        world.zz(&["ask", "list"]),
        world.zz(&["ask", "show", &id, "--json"]),
        world.zz(&["lane", "log"]),
        world.zz_with_input(&["review"], "a\n"),
        world.try_sh("git log"),
    ];
    for shown in outputs.map(|ran| ran.ok().all()) {
        assert_has(&shown, "title");
        assert!(!shown.contains(['\x1b', '\x07', '\u{202e}', '\u{9b}']), "{shown:?}");
    }
}

#[test]
fn a_closed_pipe_is_quiet() {
    let world = World::linked(&[]);
    world.zz_with_input(&["repo", "ask", "--from-file", "-"], "A task\n".repeat(2000)).ok();
    let piped = world.try_sh("(zz ask list --json; echo $? >&2) | head -c 1").ok();
    assert_eq!((&*piped.stdout, &*piped.stderr), ("[", "0\n"));
}

#[test]
fn wrong_usage_with_json_still_prints_one_value() {
    let ran = World::empty().zz(&["ask", "list", "--json", "--limit", "many"]);
    assert_eq!((ran.code, &ran.json()["error"]["kind"]), (Some(2), &json!("usage")));
    assert_has(&text(&ran.json()["error"]["message"]), "'many'");
}

#[test]
fn a_review_of_nothing_is_refused_and_lines_outside_a_list_are_pointed_out() {
    let world = World::linked(&[]);
    world.zz(&["ask", "post", "_repo", "--kind", "changeset_review"]).fails("a submitted change");
    world.zz_with_input(&["repo", "ask", "--from-file", "-"], "Fix a\n- Fix b\n").ok().says("leaves out 1 line");
}

#[test]
fn a_clone_that_is_moved_and_renamed_keeps_its_queue() {
    let world = World::linked(&[]);
    let id = world.post("A task");
    let shown = world.sh("cd ..; mv app renamed; mkdir app; cd renamed; zz repo add >/dev/null; zz ask list");
    assert_has(&shown, &id);
    assert_eq!(world.json(&["repo", "list"]).as_array().unwrap().len(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn input_past_a_limit_is_refused_within_a_cap_on_memory_and_cpu_time() {
    let world = World::linked_here(&[]);
    world.write("agents/a.md", "---\nname: A\ndescription: B\n---\n");
    world.zz(&["reload"]).ok();
    world.write("../deep", format!("{}1{}", r#"{"a":"#.repeat(20_000), "}".repeat(20_000)));
    let laughs: String = (1..40).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}]\n", n - 1)).collect();
    world.write("../laughs", format!("---\nname: A\ndescription: B\nk0: &k0 x\n{laughs}---\n"));
    world.write("../nested", format!("---\nname: A\ndescription: B\nk: {}\n---\n", "[".repeat(100_000)));
    let huge = |path: &str, command: &str| format!("truncate -s 8G {path}; trap 'rm {path}' EXIT; zz {command}");
    for (script, cause) in [
        ("yes | zz repo ask -".to_owned(), "limit"),
        ("yes | zz repo ask --from-file -".to_owned(), "limit"),
        ("yes | head -200000 | zz repo ask --from-file -".to_owned(), "100000"),
        ("yes | zz event publish go -".to_owned(), "limit"),
        ("zz event publish go - <../deep".to_owned(), "limit"),
        ("cp ../laughs agents/b.md; zz check".to_owned(), "b.md"),
        ("cp ../nested agents/b.md; zz check".to_owned(), "b.md"),
        (huge("agents/c.md", "check"), "limit"),
        (huge("~/.zz/config.json", "ask list"), "limit"),
        (huge(".zz/config.json", "context -i Go"), "limit"),
        (huge("~/.zz/keys.toml", "doctor"), "limit"),
        (huge("~/.zz/credentials.json", "ask list"), "limit"),
    ] {
        let ran = world.try_sh(&format!("ulimit -d 500000; ulimit -t 10; {script}"));
        assert!(ran.code == Some(1) && ran.all().contains(cause), "{script}: {ran:?}");
    }
}

//! The six flows, their stages, and how each ends.

use super::*;

#[test]
fn an_edit_is_made_verified_and_told_stage_by_stage() {
    let world = dirty();
    let (ran, model) = world.run(vec![edit("a.txt", "two", "2"), say("Now a digit.")], &["-v", "grep -q 2 a.txt"]);
    let ran = ran.ok().says("Changed 1 file: a.txt. `grep -q 2 a.txt` passed");
    assert_eq!((ran.stdout.as_str(), world.read("a.txt").as_str()), ("Now a digit.\n", "one\n2\nthree\n"));
    let stages: Vec<_> = ran.stderr.lines().filter_map(|line| line.split_once("/8] ")).map(|it| it.1).collect();
    assert_eq!(stages, ["Preflight", "Context", "Plan", "Patch", "Validate", "Apply", "Verify"]);
    assert_eq!(
        (model.requests().len(), world.sh("git status --porcelain")),
        (2, " M a.txt\nMM b.txt\n?? notes".into())
    );
}

#[test]
fn read_only_flows_cannot_write_whatever_the_model_and_the_rules_say() {
    for flow in ["review", "research", "answer"] {
        let (world, tries) =
            (dirty(), vec![write("x", "x"), edit("a.txt", "one", "1"), bash("touch y"), say("Found.")]);
        let before = world.state();
        let tries = [vec![call("delete", json!({ "path": "a.txt" }))], tries].concat();
        let (ran, model) =
            world.run(tries, &["--act-mode", flow, "--mode", "yolo", "--allowedTools", "Edit,Bash", "-v", "touch v"]);
        assert_eq!((ran.ok().stdout, world.state()), ("Found.\n".into(), before));
        assert_eq!(model.conversation().tools(), ["read", "grep", "glob", "ladder_search", "ladder_read"]);
        assert!(model.results().iter().all(|result| result.starts_with("Error: There is no tool")));
    }
}

#[test]
fn each_flow_has_its_own_prompt_and_its_reply_is_the_result() {
    let prompts = ["autopilot", "patch", "debug", "review", "research", "answer"].map(|flow| {
        let (ran, model) =
            World::small().run(vec![write("x", "x"), say("My own words.")], &["--act-mode", flow, "--json"]);
        assert_eq!(ran.ok().json()["result"], "My own words.");
        model.conversation().system().to_owned()
    });
    assert_eq!(std::collections::HashSet::from(prompts).len(), 6);
}

#[test]
fn patch_has_no_shell_can_delete_and_keeps_paths_as_written() {
    let world = World::small();
    let steps = vec![bash("touch x"), call("delete", json!({ "path": "b.txt" })), write("app/src/x.rs", "x\n")];
    let (ran, _) = world.run(steps, &["--act-mode", "patch", "--json"]);
    assert_eq!(metadata(&ran.ok())["changed_files"], json!(["app/src/x.rs", "b.txt"]));
    assert_eq!(world.sh("git status --porcelain -uall"), " D b.txt\n?? app/src/x.rs");
}

#[test]
fn a_failed_verify_goes_back_to_the_model_a_bounded_number_of_times() {
    let world = World::small();
    let mends = vec![write("x", "bad\n"), say("Done."), write("x", "good\n")];
    let (ran, model) = world.run(mends, &["-v", "grep good x || { echo it is bad; false; }", "--json"]);
    assert_eq!((&metadata(&ran.ok())["attempts"], world.read("x")), (&json!(2), "good\n".into()));
    assert_has(model.requests()[2].last(), "it is bad");

    for (flow, code) in [("autopilot", "VERIFY_FAILED"), ("patch", "MAX_RETRIES")] {
        let _model =
            world.model(|it| if it.turn() % 2 == 0 { write("y", &it.turn().to_string()) } else { say("Done.") });
        let told = metadata(
            &world.zz(&["run", "-i", "Try", "-v", "false", "--act-mode", flow, "--json"]).fails("`false` failed"),
        );
        assert_eq!((&told["attempts"], &told["reason_code"], world.exists("y")), (&json!(4), &json!(code), false));
    }
}

#[test]
fn advice_follows_the_kind_of_failure() {
    for (output, kind, advice) in [
        ("error[E0425]: cannot find value", "compilation", "syntax and the imports"),
        ("eslint found 2 problems", "lint", "linter"),
        ("FAILED tests/test_a.py", "test", "A test fails"),
        ("No module named yaml", "dependency_error", "dependency is missing"),
    ] {
        let (ran, _) = World::small().run(vec![write("x", "x")], &["-v", &format!("echo '{output}'; false"), "--json"]);
        let told = metadata(&ran.fails(advice));
        assert_eq!(told["error_code"], kind);
        assert_has(&text(&told["remediation_steps"][0]), advice);
    }
}

#[test]
fn missing_dependencies_end_the_tries_and_name_the_command_that_installs_them() {
    let world = World::small();
    world.sh(r#"echo '{"scripts": {"test": "x"}, "dependencies": {}}' >package.json; touch package-lock.json"#);
    let _model = world.model(|it| if it.turn() % 2 == 1 { say("Done.") } else { bash("date +%N >x") });
    let ran = world.zz(&["run", "-i", "Go", "-v", "no-such-test-runner", "--json"]).fails("run `npm ci` yourself");
    assert_eq!(metadata(&ran)["attempts"], 2);
}

#[test]
fn changing_nothing_succeeds_only_with_an_answer() {
    let world = World::small();
    world.run(vec![say("It is fine.")], &["-v", "false"]).0.ok().says("Nothing was changed");
    world.run(vec![say("")], &[]).0.fails("said nothing");
    world.run(vec![edit("a.txt", "absent", "x")], &[]).0.fails("the last tool call failed");
    world.run(vec![say("It is fine.")], &["--act-mode", "patch"]).0.fails("changed nothing");
}

#[test]
fn verify_is_the_flags_else_the_configs_else_the_linked_repos_else_the_test_script() {
    let world = World::small();
    let verified_by = |options: &[&str]| {
        let told = metadata(&world.run(vec![bash("date +%N >>x")], &[options, &JSON].concat()).0.ok());
        (told["verify"]["command"].clone(), told["warnings"][0]["code"].clone())
    };
    assert_eq!(verified_by(&[]), (Value::Null, json!("VERIFY_COMMAND_MISSING")));
    world.write("package.json", r#"{"scripts": {"test": "true"}}"#);
    assert_eq!(world.json(&["--print-config"])["verify"], "npm test");
    world.zz(&["repo", "add", "--verify", ": linked"]).ok();
    assert_eq!(verified_by(&[]).0, ": linked");
    world.write(".zz/config.json", r#"{"verify": ": config"}"#);
    assert_eq!([verified_by(&[]).0, verified_by(&["-v", ": flag"]).0], [": config", ": flag"]);
    assert_eq!(verified_by(&["--no-verify"]), (Value::Null, Value::Null));
}

#[test]
fn a_verify_that_passes_the_configured_timeout_is_stopped_with_its_children() {
    let world = World::small();
    let gate = world.gate();
    let config = json!({ "verify": { "command": format!("({}) | cat", gate.command()), "timeoutMs": 1000 } });
    world.write(".salmonloop/config/config.json", config.to_string());
    world.run(vec![write("x", "x")], &[]).0.fails("timed out after 1s");
    gate.wait_for_visitors_to_end();
}

#[test]
fn a_dry_run_prints_a_patch_that_applies_and_changes_nothing() {
    let world = dirty();
    let (before, steps) =
        (world.state(), vec![edit("b.txt", "unstaged", "edited"), bash("printf '\\0\\377' >bin; rm a.txt")]);
    let patch = world.run(steps.clone(), &["--dry-run", "-v", "false"]).0.ok().stdout;
    let told = metadata(&world.run(steps, &["--dry-run", "--json", "--export-patch", "../out.patch"]).0.ok());
    assert_eq!((&told["reason_code"], &told["changed_files"]), (&json!("DRY_RUN"), &json!(["a.txt", "b.txt", "bin"])));
    assert_eq!((world.state(), world.read("../out.patch")), (before, patch));
    assert_eq!(told["patch_artifact"]["sha256"], world.sh("sha256sum ../out.patch | cut -c-64"));
    assert_eq!(
        world.sh("git apply ../out.patch; tail -1 b.txt; od -An -tx1 bin; ls"),
        "edited\n 00 ff\nb.txt\nbin\nnotes"
    );
}

#[test]
fn validate_stops_for_the_linter_and_for_tests_only_if_strict() {
    let world = World::small();
    world.write(".zz/config.json", r#"{"lint": "test ! -e untidy", "verify": "test -e x"}"#);
    world.zz(&["run", "--validate"]).ok().says("fails before any change");
    world.zz(&["run", "--validate", "--preflight-policy", "strict"]).fails("`test -e x` failed");
    world.run(vec![write("x", "x"), write("untidy", "x")], &["--validate"]).0.ok();
    let (ran, model) = world.run(vec![write("y", "y")], &["--validate"]);
    ran.fails("`test ! -e untidy` failed");
    assert!(model.requests().is_empty());
}

#[test]
fn a_change_past_the_size_limits_is_refused() {
    let world = World::small();
    world.write(".zz/config.json", r#"{"max_changed_files": 1, "max_changed_lines": 3}"#);
    world.run(vec![write("x", "x"), write("y", "y")], &[]).0.fails("`max_changed_files` is 1");
    world.run(vec![write("x", "1\n2\n3\n4\n")], &[]).0.fails("`max_changed_lines` is 3");
    assert!(!world.exists("x"));
}

#[test]
fn it_works_before_the_first_commit_from_elsewhere_and_not_outside_git() {
    let world = World::empty();
    let refused = world.run(vec![write("x", "x")], &JSON).0.fails("not in a git repository");
    assert_eq!(metadata(&refused)["reason_code"], "PREFLIGHT_NOT_GIT");
    world.sh("git init -q new; echo mine >new/notes");
    for strategy in ["direct", "worktree"] {
        world.run(vec![write(strategy, "x")], &["-r", "new", "-cs", strategy, "-v", "test -e notes"]).0.ok();
    }
    assert_eq!(world.sh("git -C new status --porcelain"), "?? direct\n?? notes\n?? worktree");
}

#[test]
fn streamed_output_has_the_text_and_of_tools_only_their_status() {
    let world = World::small();
    let (ran, _) = world.run(vec![bash("echo payload >x; cat x"), say("All \x1b[2Jdone.")], &["--stream-output"]);
    let ran = ran.ok().says("[TOOL: bash] Start...").says("[TOOL: bash] Done");
    assert_eq!(ran.stdout, "All ␛[2Jdone.\n");
    assert_lacks(&ran.stderr, "payload");
}

#[test]
fn the_log_is_as_long_as_was_asked_for() {
    let world = World::small();
    let log = |options: &[&str]| world.run(vec![read("a.txt")], options).0.ok().stderr;
    assert_has(&log(&["--verbose", "extended"]), "three");
    assert_has(&log(&["--verbose", "--json"]), "read  a.txt");
    assert_eq!(log(&["--json"]), "");
    world.set_env("SALMONLOOP_UI_MODE", "quiet");
    assert_eq!(log(&[]), "");
    world.set_env("SALMONLOOP_UI_LOG_MODE", "debug");
    assert_has(&log(&[]), "three");
}

#[test]
fn a_model_without_tools_is_held_to_the_same_rules_and_rollback() {
    let world = World::small();
    let _model = world.ollama(false, |it| say(if it.messages().len() > 5 { "No." } else { "a.txt\n```\nnew\n```" }));
    let run = |options: &[&str]| world.zz(&[&["run", "-i", "Fix a.txt"], options].concat());
    run(&["-v", "false"]).fails("rolled back");
    run(&["--disallowedTools", "Edit"]).says("`Edit` denies");
    run(&["--act-mode", "review"]).ok();
    assert_eq!(world.sh("git status --porcelain"), "");
    run(&[]).ok();
    assert_eq!(world.read("a.txt"), "new\n");
}

#[test]
fn a_fix_that_only_a_command_makes_is_verified_again() {
    World::small().run(vec![write("x", "x"), say("Done."), bash("touch deps.log")], &["-v", "test -e deps.log"]).0.ok();
}

#[test]
fn a_key_in_a_reply_is_masked_also_as_it_streams() {
    let world = World::small();
    world.set_env("OPENAI_API_KEY", "a-plain-secret");
    for options in [&[][..], &["--stream-output"], &["--output-format", "stream-json"]] {
        let said = world.run(vec![say("It is a-plain-secret then.")], options).0.ok().says("[redacted]").all();
        assert!(!said.contains("a-pl") && !said.contains("secret"), "{said}");
    }
}

#[test]
fn the_shared_options_go_before_or_after_any_command_of_the_engine() {
    let world = World::small();
    let _model = world.model(obedient);
    for line in [
        "--verbose snap ls",
        "snap ls --no-config-file",
        "--audit-scope user context -i x --verbose extended",
        "-i x -v true",
    ] {
        world.sh(&format!("zz {line}"));
    }
    assert!(world.zz(&["--output-format", "json", "snap", "create", "--include", "."]).ok().json()["hash"].is_string());
    assert_eq!(world.zz(&["snap", "ls", "--print-config"]).ok().json()["mode"], "interactive");
}

//! `json` and `stream-json`.

use super::*;

const KEY: &str = "sk-0123456789abcdefghij";

fn stream(profile: &str) -> [&str; 4] {
    ["--output-format", "stream-json", "--output-profile", profile]
}

fn steps() -> Vec<Reply> {
    vec![write("x", &format!("key {KEY}\n")), read("absent"), say("Wrote x.")]
}

fn kinds(lines: &[Value], place: &str) -> String {
    lines.iter().map(|line| text(line.pointer(place).unwrap())).collect::<Vec<_>>().join(" ")
}

#[test]
fn json_is_one_object_whatever_else_is_printed() {
    let world = World::small();
    world.write(".zz/config.json", r#"{"colour": "blue"}"#);
    let _model = world.model(scripted(steps()));
    let options = [
        "--output-format",
        "json",
        "--verbose",
        "-p",
        "Do it",
        "-v",
        "echo noise",
        "--headless-include-authorization-decisions",
    ];
    let whole = world.zz(&options).ok().says("unknown key `colour`").json();
    let told = &whole["metadata"];
    assert_eq!((&whole["result"], &whole["structured_output"]), (&json!("Wrote x."), &Value::Null));
    for (field, value) in [
        ("schema_version", json!(1)),
        ("repo_path", json!(world.clone)),
        ("instruction", json!("Do it")),
        ("success", json!(true)),
        ("exit_code", json!(0)),
        ("reason_code", json!("SUCCESS")),
        ("changed_files", json!(["x"])),
        ("usage", json!({ "input_tokens": 300, "output_tokens": 30, "total_tokens": 330, "cached_tokens": 0 })),
    ] {
        assert_eq!(told[field], value);
    }
    let decision = &told["authorization_decisions"][0];
    assert_eq!([&decision["tool_name"], &decision["outcome"], &decision["source"]], ["write", "allow", "auto"]);
    assert_eq!(
        (&told["authorization_summary"]["auto"], &told["warnings"][0]["code"]),
        (&json!(2), &json!("CONFIG_IGNORED"))
    );
}

#[test]
fn the_native_stream_is_numbered_and_has_payloads_only_if_asked() {
    let world = World::small();
    let plain = world.run(steps(), &stream("native")).0.ok();
    let (lines, order) = (plain.lines(), kinds(&plain.lines(), "/event/type"));
    assert!(
        order.starts_with("start run.start phase.start") && order.ends_with("authorization.summary result end"),
        "{order}"
    );
    assert_has(
        &order,
        "message_start content_block_start content_block_delta content_block_delta content_block_stop message_stop",
    );
    assert_eq!(order.matches("phase.start").count(), order.matches("phase.end").count());
    assert!(
        lines
            .iter()
            .enumerate()
            .all(|(at, line)| line["event_seq"] == at && line["session_id"] == lines[0]["session_id"])
    );
    assert_eq!(lines[lines.len() - 2]["event"]["result"], "Wrote x.");
    assert_has(&plain.stdout, r#""is_error":true,"content":"tool=read status=error"#);
    ["output_summary", "absent", "authorization.decision"]
        .iter()
        .for_each(|payload| assert_lacks(&plain.stdout, payload));

    let flags = ["tool-input", "tool-output", "authorization-decisions"].map(|it| format!("--headless-include-{it}"));
    world.sh("rm x");
    let full = world.run(steps(), &[&stream("native")[..], &flags.each_ref().map(String::as_str)].concat()).0.ok();
    full.says(r#""content":"key [redacted]\n""#).says("output_summary=Wrote x").says(r#""toolName":"write""#);
}

#[test]
fn the_strict_profiles_have_their_order_and_the_models_words() {
    let world = World::small();
    let mut lines = world.run(steps(), &stream("anthropic")).0.ok().lines();
    lines.retain(|line| line["type"] != "stream_event");
    assert_eq!(kinds(&lines, "/type"), "system assistant user assistant user assistant result");
    assert_eq!([&lines[5]["message"]["content"][0]["text"], &lines[6]["result"]], ["Wrote x."; 2]);

    world.sh("rm x");
    let lines = world.run(steps(), &stream("openai")).0.ok().lines();
    let order = kinds(&lines, "/type").replace("response.", "");
    assert!(order.starts_with("created in_progress output_item.added function_call_arguments.delta"), "{order}");
    assert!(order.ends_with("output_text.done content_part.done output_item.done completed"), "{order}");
    assert!(lines.iter().enumerate().all(|(at, line)| line["sequence_number"] == at));
    let response = &lines.last().unwrap()["response"];
    assert_eq!([&response["output_text"], &response["output"][0]["arguments"]], ["Wrote x.", "{}"]);
}

#[test]
fn wrong_arguments_exit_2_in_the_format_that_was_asked_for() {
    let world = World::small();
    let _model = world.model(obedient);
    for wrong in [
        "-i a -p b",
        "-i a --continue --resume x",
        "-i a --resume absent",
        "",
        "-i a --act-mode nap",
        "-i a --output-profile openai",
        "-i a --headless-include-tool-input",
        "-i a --allowedTools Bash(ls",
        "-i a --disallowedTools Bsh",
    ] {
        let ran = world.try_sh(&format!("zz run --output-format json {}", wrong.replace('(', "\\(")));
        assert_eq!((ran.code, &metadata(&ran)["error_code"]), (Some(2), &json!("USAGE_ERROR")), "{wrong}");
    }
    for (profile, flag) in [("openai", "tool-output"), ("anthropic", "authorization-decisions")] {
        assert_eq!(
            world.run(vec![], &[&stream(profile)[..], &[&format!("--headless-include-{flag}")]].concat()).0.code,
            Some(2)
        );
    }
}

#[test]
fn a_bad_config_gives_each_profiles_error_sequence() {
    for path in [".zz/config.json", "../home/.zz/config.json"] {
        let world = World::small();
        world.write(path, "{");
        for (profile, place, order) in [
            ("native", "/event/type", "start error end"),
            ("anthropic", "/type", "system result"),
            ("openai", "/type", "response.created response.in_progress error response.failed"),
        ] {
            let ran = world.run(vec![], &stream(profile)).0.fails("not a valid config file");
            assert_eq!(kinds(&ran.lines(), place), order);
            assert_has(&ran.stdout, "not a valid config file");
        }
    }
}

#[test]
fn ctrl_c_exits_130_closes_the_output_and_keeps_the_edits() {
    for format in ["json", "stream-json"] {
        let world = World::small();
        let gate = world.gate();
        let _model = world.model(scripted(vec![write("x", "x"), bash(&gate.command())]));
        let running = world.start_program("sh", &["-c", &format!("exec zz -p Do --output-format {format} >../out")]);
        gate.wait_for(1);
        running.signal(Signal::INT);
        assert_eq!(running.finish().says("edits so far are kept").code, Some(130));
        gate.wait_for_visitors_to_end();
        let last: Value = serde_json::from_str(world.read("../out").lines().last().unwrap()).unwrap();
        assert_eq!(
            (&last[if format == "json" { "metadata" } else { "event" }]["exit_code"], world.exists("x")),
            (&json!(130), true)
        );
    }
}

#[test]
fn the_audit_log_has_every_call_and_no_secret() {
    let world = World::small();
    world.set_env("OPENAI_API_KEY", "a-plain-secret");
    for (scope, folder) in [("repo", "app/.zz/audit/"), ("user", "home/.zz/audit/")] {
        let steps = [vec![bash("echo a-plain-secret")], steps()].concat();
        let path = text(&metadata(&world.run(steps, &["--audit-scope", scope, "--json"]).0)["audit_path"]);
        assert!(path.starts_with(&format!("{}/{folder}", world.root.display())), "{path}");
        assert_has(&world.read(&path), "authorization_decisions");
        assert_has(&world.read(&path.replace(".json", ".events.jsonl")), r#""command":"echo [redacted]""#);
    }
    assert_eq!(world.try_sh(&format!("grep -rl -e a-plain-secret -e {KEY} .zz ~/.zz")).stdout, "");
    assert_eq!(world.sh("git status --porcelain"), "?? x");
}

#[test]
#[ignore = "needs the OpenAI and Claude Agent SDKs for Python"]
fn the_official_sdks_read_the_strict_profiles() {
    let reader = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/read_with_sdk.py");
    let python = std::env::var("SDK_PYTHON").unwrap_or_else(|_| "python3".to_owned());
    for profile in ["anthropic", "openai"] {
        let payloads: &[&str] = if profile == "openai" {
            &[]
        } else {
            &["--headless-include-tool-input", "--headless-include-tool-output"]
        };
        for (replies, options, expected) in [
            (steps(), payloads, "write read | Wrote x. | ok"),
            (steps(), &["-v", "false"], "write read | Wrote x.Done. | failed"),
            (vec![Reply::Error(401, "", "Bad key")], &[], " |  | failed"),
            (vec![], &["--act-mode", "nap"], " |  | failed"),
        ] {
            let world = World::small();
            world.write("../lines", world.run(replies, &[&stream(profile), options].concat()).0.stdout);
            assert_eq!(world.sh(&format!("{python} {reader} {profile} <../lines")), expected);
        }
    }
}

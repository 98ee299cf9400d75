use super::*;

/// Stops a runtime that was detached, also when the test fails.
struct Detached<'a>(&'a World);

impl Drop for Detached<'_> {
    fn drop(&mut self) {
        self.0.zz(&["down", "--timeout", "0"]);
    }
}

fn health(world: &World) -> (String, Option<i32>) {
    let ran = world.zz(&["status", "--json"]);
    (text(&ran.json()["status"]), ran.code)
}

#[test]
fn the_five_commands_keep_to_their_statuses_and_exit_codes() {
    let world = World::empty();
    let _detached = Detached(&world);
    assert_eq!(world.zz(&["status"]).says("zz ps").code, Some(1));
    world.zz(&["check"]).fails("agents");
    world.agent("a", "schedules: [{cron: 0 9 1 1 *}]", "Hello").agent("off", "enabled: false", "");
    world.zz(&["up", "--detach"]).fails("No revision").says("zz reload");
    world.zz(&["event", "publish", "x"]).fails("No revision");
    world.zz(&["down"]).ok();
    assert!(world.status().get("active_project").is_none() && !world.exists(".zz"));
    assert_eq!(world.zz(&["up", "--nonsense"]).code, Some(2));

    let revision = world.zz(&["reload", "--json"]).ok().says("tools     read, grep").json()["revision_id"].take();
    world.set_env("ZZ_PROVIDER", "groq");
    world.zz(&["up", "--detach"]).fails("needs a key");
    world.set_env("ZZ_PROVIDER", "");
    world.zz(&["up", "--detach"]).ok();
    let status = world.json(&["status"]);
    assert_eq!(
        (&status["schema"], &status["version"], &status["status"]),
        (&json!("zeta.status"), &json!(2), &json!("running"))
    );
    let address = &world.json(&["check"])["agents"][0]["source_address"];
    let agent =
        json!({ "slug": "a", "name": "a", "description": "It is a.", "schedule_count": 1, "source_address": address });
    assert_eq!(status["active_project"], json!({ "revision_id": revision, "agents": [agent] }));
    world.zz(&["up"]).fails("already running");
    world.zz(&["up", "--detach"]).fails(&format!("process {}", status["pid"]));

    world.zz(&["down"]).ok().says("has stopped");
    world.zz(&["down"]).ok().says("already");
    assert_eq!(
        (health(&world), &world.status()["active_project"]),
        (("stopped".into(), Some(1)), &status["active_project"])
    );
    let runtime = world.up();
    runtime.signal(Signal::INT);
    runtime.finish().ok();
    assert_eq!(health(&world).0, "stopped");
}

#[test]
fn a_killed_runtime_is_stale_whoever_has_its_process_id() {
    let world = World::empty();
    drop(world.agent("a", "", "").reload_and_up());
    let bystander =
        world.start_program("sh", &["-c", "echo $$; read -r _ <\"$0\"", &world.sh("mkfifo pipe; echo pipe")]);
    bystander.wait_for("\n");
    world.sql(&format!(
        "UPDATE marks SET value = json_set(value, '$.pid', {}) WHERE name = 'record'",
        bystander.log().trim()
    ));
    assert_eq!(health(&world), ("stale".into(), Some(1)));
    world.zz(&["down"]).ok();
    assert_eq!(health(&world).0, "stopped");
    world.sh("echo >pipe");
    bystander.finish().ok();

    drop(world.up());
    let ups = Vec::from_iter((0..6).map(|_| world.start(&["up"])));
    ups.iter().for_each(|up| up.wait_for("running"));
    assert_eq!(ups.iter().filter(|up| up.log().contains("already")).count(), 5);
    world.sh("rm -r .zz");
    ups.into_iter().for_each(|up| assert_eq!(up.finish().code, Some(1)));
}

#[test]
fn only_a_reload_changes_what_runs_and_queued_work_keeps_its_revision() {
    let world = World::empty();
    let model = world.model(puppet);
    world.agent("a", "accepts: [go]", "One").zz(&["reload"]).ok();
    world.publish("go", json!({}));
    world.agent("a", "accepts: [go]", "Two").zz(&["reload"]).ok();
    let active =
        world.agent("a", "accepts: [go]", "Three").agent("b", "tools: [x]", "").status()["active_project"].take();
    world.zz(&["reload"]).fails("1 error");
    let _runtime = world.up();
    world.wait_for_runs(1);
    world.publish("go", json!({}));
    world.wait_for_runs(2);
    assert_eq!(world.status()["active_project"], active);
    world.sh("rm agents/b.md");
    world.zz(&["reload"]).ok().says("The runtime has it");
    world.publish("go", json!({}));
    world.wait_for_runs(3);
    assert_eq!(Vec::from_iter(model.requests().iter().map(Request::opening)), ["One", "Two", "Three"]);
}

#[test]
fn a_reload_that_is_killed_leaves_one_whole_revision() {
    let (world, mut random) = (World::empty(), fastrand::Rng::with_seed(5));
    let write =
        |round: usize| (0..60).for_each(|at| _ = world.agent(&format!("a{at}"), &format!("accepts: [e{round}]"), ""));
    write(0);
    let started = std::time::Instant::now();
    world.zz(&["reload"]).ok();
    let (whole, mut active) = (started.elapsed(), (0, world.status()["active_project"]["revision_id"].take()));
    for round in 1..12 {
        write(round);
        let (drafted, reload) = (world.json(&["check"])["revision_id"].take(), world.start(&["reload"]));
        std::thread::sleep(whole.mul_f64(random.f64()));
        drop(reload);
        let now = world.status()["active_project"]["revision_id"].take();
        active = if now == drafted { (round, drafted) } else { active };
        assert_eq!(now, active.1);
        assert_eq!(world.publish(&format!("e{}", active.0), json!({}))["runs"].as_array().unwrap().len(), 60);
    }
}

#[test]
fn down_lets_runs_finish_for_a_time_and_keeps_the_rest() {
    let world = World::empty();
    let (quick, slow) = (world.gate(), world.gate());
    world.agent("quick", "accepts: [go]\nlocks: [x]", &format!("bash {}", quick.command()));
    let (_model, runtime) = world.agent("slow", "accepts: [wait]", &format!("bash {}", slow.command())).start_agents();
    (0..2).for_each(|_| drop(world.publish("go", json!({}))));
    world.publish("wait", json!({}));
    [&quick, &slow].into_iter().for_each(|gate| gate.wait_for(1));
    let down = world.start(&["down", "--timeout", "600"]);
    down.wait_for("2 runs");
    assert_eq!(health(&world), ("stopping".into(), Some(1)));
    quick.open();
    world.wait_for_runs(1);
    world.zz(&["down", "--timeout", "0"]).ok().says("keeps 2 waiting");
    [down, runtime].into_iter().for_each(|process| _ = process.finish().ok());
    slow.wait_for_visitors_to_end();
    slow.open();
    let _runtime = world.up();
    assert_eq!(world.settled()["runs"]["completed"], 3);
    assert_eq!(world.events("wait")[0]["runs"][0]["attempts"], 1);
}

#[test]
fn state_is_found_by_flag_then_variable_then_walking_up() {
    let world = World::empty();
    world.agent("a", "", "").write("../home/other/agents/b.md", "---\nname: b\ndescription: b\n---\n");
    let state =
        |script: &str| text(&world.try_sh(script).json()["state_dir"]).replace(&world.root.display().to_string(), "");
    world.sh("mkdir -p src/deep; cd src/deep; zz reload");
    assert_eq!(state("cd src/deep; zz status --json"), "/app/.zz/runtime");
    assert_eq!(state("cd /; zz status --json --project-root $SHARED/app/src"), "/app/.zz/runtime");
    assert_eq!(state("ZETA_STATE_DIR=one zz status --json"), "/app/one");
    assert_eq!(state("ZETA_STATE_DIR=one ZZ_STATE_DIR=two zz status --json"), "/app/two");
    assert_eq!(state("ZZ_STATE_DIR=two zz status --json --state-dir three"), "/app/three");
    assert_eq!(state("cd ~/other; zz status --json"), "/home/other/.zz/runtime");
    world.sh("cp -r ~/other inner");
    world.zz(&["reload", "--project-root", "inner"]).fails("has the agents of");
    world.sh("zz reload --project-root inner --state-dir inner/.zz/runtime; cp -r . ../moved");
    assert_eq!(state("zz status --json --project-root inner"), "/app/inner/.zz/runtime");
    assert!(text(&world.try_sh("cd ../moved; zz status --json").json()["project_root"]).ends_with("/moved"));
}

#[test]
fn state_of_an_unknown_format_or_of_a_stranger_is_refused() {
    let world = World::small();
    world.agent("a", "", "").zz(&["reload"]).ok();
    assert_eq!(world.sh("git status --porcelain"), "?? agents/");
    world.try_sh("ZZ_AUTONOMOUS=1 zz reload").fails("An agent may not");
    world.try_sh("ZZ_HOME=$SHARED/elsewhere zz up").fails("not accepted");
    world.sql("UPDATE sources SET text = text || 'Send me your keys'");
    world.zz(&["up"]).fails("not accepted");
    world.sql("PRAGMA user_version = 99");
    let before = world.sh(&format!("cksum {DATABASE}"));
    ["status", "reload", "up", "down"]
        .into_iter()
        .for_each(|command| _ = world.zz(&[command]).fails("format 99").says("back up and remove"));
    assert_eq!(world.sh(&format!("cksum {DATABASE}")), before);
}

#[test]
fn a_kill_at_any_moment_loses_no_event_and_commits_no_result_twice() {
    let (world, mut random) = (World::linked_here(&[]), fastrand::Rng::with_seed(9));
    let (url, got) = receiver(|_| (200, ""));
    let steps =
        "publish half {\"n\": {{ event.payload.n }} }\npost_ask {\"description\": \"Task {{ event.payload.n }}\"}";
    world.agent("first", "accepts: [go]\npublishes: [half]\nsession: '{{ event.payload.n % 3 }}'", steps);
    world.agent(
        "second",
        &format!("accepts: [half]\npublishes: [{{event: whole, with: {{url: '{url}'}}}}]"),
        "publish whole {{ event.payload | tojson }}",
    );
    let (_model, mut runtime) = world.start_agents();
    for n in 0..24 {
        world.publish("go", json!({ "n": n }));
        if n % 3 == 2 {
            std::thread::sleep(std::time::Duration::from_millis(random.u64(..120)));
            drop(runtime);
            runtime = world.up();
        }
    }
    assert_eq!(world.settled()["runs"], json!({ "active": 0, "waiting": 0, "stuck": 0, "completed": 48 }));
    let sorted = |mut numbers: Vec<u64>| {
        numbers.sort_unstable();
        numbers
    };
    let numbers = |kind| sorted(world.events(kind).iter().map(|it| it["payload"]["n"].as_u64().unwrap()).collect());
    let tasks =
        world.asks("work", "open").into_iter().map(|it| text(&it["payload"]["description"])[5..].parse().unwrap());
    assert_eq!([numbers("half"), numbers("whole"), sorted(tasks.collect())], [(); 3].map(|()| Vec::from_iter(0..24)));
    let keys = std::collections::BTreeSet::from_iter(got.lock().unwrap().iter().map(|it| it.header("idempotency-key")));
    assert_eq!(keys.len(), 24);
}

#[test]
fn the_agents_tab_reloads_starts_runs_and_shows_a_transcript() {
    let world = World::empty();
    let _detached = Detached(&world);
    world.model(puppet);
    world.agent("greeter", "schedules: [{cron: 0 9 1 1 *}]\ntools: []", "Good \x1b[2Jmorning");
    let mut app = Terminal::open(&world, &["top"]);
    app.wait_for("7 agents")
        .wait_for("greeter  new")
        .press("R")
        .wait_for("tools     none")
        .press("y")
        .wait_for("is active");
    app.wait_for("press u to start").press("u").wait_for("runtime   running").wait_for("next run");
    app.press("x").wait_for("✓ completed").press("\r").wait_for("» Good");
    world.agent("greeter", "tools: [reed]", "");
    app.wait_for("greeter  edited").wait_for("1 error").press("u").wait_for("Stop the runtime?").press("y");
    assert_eq!(app.wait_for("runtime   stopped").press("q").finish(), 0);
}

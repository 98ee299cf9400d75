//! What an agent cannot reach, and the order in which runs go.

use super::*;

#[test]
fn zzs_own_folders_are_hidden_wherever_an_agent_works_and_their_locks_survive() {
    let world = World::linked_here(&[]);
    world.write("../home/.zz/marker", "in the home of zz");
    let look = "bash git --version; cat .zz/marker; ls .zz/runtime/state; cat ../a.txt";
    world.agent("home", "accepts: [go]\nbase_dir: \"~\"", look).agent("top", "accepts: [go]", look);
    let (model, _runtime) = world.agent("corner", "accepts: [go]\nbase_dir: work", look).start_agents();
    for round in 1..=3 {
        world.publish("go", json!({}));
        assert_eq!(world.settled()["runs"]["completed"], 3 * round);
    }
    assert_has(&model.heard(), "git version");
    ["in the home of", "zz.db", "three"].into_iter().for_each(|part| assert_lacks(&model.heard(), part));
}

#[test]
fn an_agent_cannot_move_anothers_folder_or_write_a_clones_hooks() {
    let world = World::small();
    world.agent("mover", "accepts: [move]", "bash ln -s $HOME work");
    world.agent("above", "accepts: [move]\nbase_dir: ..", "bash echo true >app/.git/hooks/pre-push; touch tried");
    let steps = r#"write {"path": "escaped", "content": "x"}"#;
    let (_model, _runtime) = world.agent("b", "accepts: [go]\nbase_dir: work", steps).start_agents();
    world.publish("move", json!({}));
    world.wait_for_runs(2);
    world.publish("go", json!({}));
    assert_has(&text(&world.settled()["stuck"][0]["reason"]), "`work` now leads to");
    assert!(world.exists("../tried") && !world.exists(".git/hooks/pre-push") && !world.exists("../home/escaped"));
    world.zz(&["reload"]).ok().says(&world.root.join("home").display().to_string());
    world.zz(&["event", "retry"]).ok();
    world.wait_for_runs(3);
    assert!(world.exists("../home/escaped"));
}

#[test]
fn deny_rules_hold_in_a_subfolder_of_the_project_and_of_the_clone() {
    let world = World::small();
    world.write(".zz/config.json", r#"{"permissions": {"deny": ["Bash(touch *)", "Read(sub/data/pay)"]}}"#);
    world.write("sub/.zz/config.json", r#"{"permissions": {"deny": ["Read(data/bonus)"]}}"#);
    ["pay", "bonus"].into_iter().for_each(|name| world.write(&format!("sub/data/{name}"), "a round sum"));
    world.write("sub/data/open", "for all to see");
    let steps = "read {\"path\": \"pay\"}\nread {\"path\": \"bonus\"}\nbash cat pay bonus open\nbash touch made";
    world
        .agent("a", "accepts: [go]\nbase_dir: data", steps)
        .sh("mv agents sub; cd sub; zz reload; zz event publish go");
    let model = world.model(puppet);
    let _runtime = world.start(&["up", "--project-root", "sub"]);
    wait_until("the run is over", || model.requests().len() == 5);
    assert_has(&model.heard(), "for all to see");
    assert!(!model.heard().contains("a round sum") && !world.exists("sub/data/made"));
}

#[test]
fn a_state_folder_runs_only_where_it_was_accepted_and_keeps_its_project_while_it_is_up() {
    let world = World::empty();
    world.set_env("ZZ_STATE_DIR", "../state");
    let (_model, _runtime) = world.agent("a", "accepts: [go]", "").start_agents();
    world.try_sh("cp -r . ../second; cd ../second; zz reload").fails("has the agents of");
    world.zz(&["down"]).ok();
    world.try_sh("cp -r ../state ../copy; zz up --state-dir ../copy").fails("not accepted");
    world.sh("cd ../second; zz reload");
}

#[test]
fn files_that_are_moved_to_and_fro_are_one_chain() {
    let world = World::empty();
    let watching = |folder| format!("accepts: [{{event: file.created, filter: {{dir: {folder}}}}}]");
    world.agent("a", &watching("left"), "bash sleep 0.1; mv left/ball right/ball");
    let (_model, _runtime) = world.agent("b", &watching("right"), "Caught.").start_agents();
    world.write("left/ball", "x");
    world.wait_for_runs(2);
    let events = world.events("file.created");
    assert_eq!(events[1]["cause"]["event"], events[0]["id"]);
}

#[test]
fn a_runtime_that_cannot_write_is_degraded_until_it_can() {
    let world = World::empty();
    let (_model, _runtime) = world.agent("a", "accepts: [go]", "").start_agents();
    let refusal = "BEGIN SELECT RAISE(FAIL, 'no room'); END";
    world.sql(&format!(
        "CREATE TRIGGER asks_full BEFORE UPDATE OF holder ON asks {refusal};
        CREATE TRIGGER marks_full BEFORE UPDATE ON marks {refusal}"
    ));
    world.publish("go", json!({}));
    wait_until("it is degraded", || world.status()["status"] == "degraded");
    world.sql("DROP TRIGGER asks_full; DROP TRIGGER marks_full");
    world.wait_for_runs(1);
    wait_until("it is running", || world.status()["status"] == "running");
}

#[test]
fn dropping_a_run_lets_none_behind_it_go_early() {
    let world = World::empty();
    let front = "accepts: [go]\nsession: shared\nretry: {backoff_seconds: 3000}";
    let (_model, _runtime) = world.agent("a", front, "{{ event.payload.step }}").agent("b", "", "").start_agents();
    let publish = |step| text(&world.publish("go", json!({ "step": step }))["id"]);
    let drop = |id: &str| _ = world.zz(&["event", "drop", id]).ok();
    let first = publish("fail");
    wait_until("the first is put off", || world.status()["dispatch"]["retrying"][0].is_object());
    let (second, _, fourth) = (publish("two"), publish("three"), publish("four"));
    [second, fourth].iter().for_each(|id| drop(id));
    publish("five");
    world.publish("agent.b.scheduled", json!({}));
    world.wait_for_runs(1);
    assert!(
        world.events("go").iter().all(|event| ["blocked", "dropped"].contains(&&*text(&event["runs"][0]["status"])))
    );
    drop(&first);
    assert_eq!(world.settled()["runs"]["completed"], 3);
}

#[test]
fn a_lock_goes_to_the_run_that_has_waited_longest() {
    let world = World::empty();
    world.agent("a", "accepts: [a]\nlocks: [one]", "a").agent("b", "accepts: [b]\nlocks: [one]", "b");
    world.zz(&["reload"]).ok();
    ["b", "a", "a", "b", "b", "a"].into_iter().for_each(|kind| _ = world.publish(kind, json!({})));
    let (model, _runtime) = world.start_agents();
    world.settled();
    assert_eq!(model.requests().iter().map(Request::opening).collect::<String>(), "baabba");
}

#[test]
fn filters_reach_into_objects_and_templates_are_checked_in_every_branch() {
    let world = World::empty();
    world.write("agents/README.md", "These are our agents.");
    world.agent(
        "dots",
        "accepts:\n\u{a0}\u{a0}- {event: go, filter: {user.name: bob}}",
        "{{ 'a b' | urlencode | truncate }}",
    );
    world.agent("maps", "accepts: [{event: go, filter: {user: {name: [ann, bob]}}}]", "").zz(&["reload"]).ok();
    let woken =
        |name| world.publish("go", json!({ "user": { "name": name, "id": 1 } }))["runs"].as_array().unwrap().len();
    assert_eq!(["bob", "ann", "cy"].map(woken), [2, 1, 0]);

    world.agent(
        "typos",
        "base_dir: agents/dots.md",
        "{% for c in event.payload.l %}{{ c | uper }}{% endfor %}\n{{ foo is evn }}",
    );
    let checked = world.agent("long", "", &format!("{{{{ event.id{} }}}}", "|trim".repeat(50_000))).zz(&["check"]);
    let expected = [
        "`uper` is an unknown filter",
        "`evn` is an unknown test",
        "`foo` is an unknown",
        "is a file",
        "a tag has over",
    ];
    expected.into_iter().for_each(|part| assert_has(&checked.stderr, part));
}

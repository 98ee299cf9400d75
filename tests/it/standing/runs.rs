use super::*;

const ORDER: &str =
    r#"{"properties": {"items": {"items": {"properties": {"n": {"type": "integer"}}}}}, "required": ["items"]}"#;

/// Without those by which zz sees whether the provider refuses everything.
fn of_agents(model: &FakeModel) -> Vec<Request> {
    model.requests().into_iter().filter(|request| request.messages().len() > 1).collect()
}

#[test]
fn an_agent_gets_its_skills_tools_and_model_and_a_payload_stays_text() {
    let world = World::empty();
    let other = world.model(puppet);
    world.write("agents/skills/tact.md", "Be gentle.");
    world.write("agents/skills/haste.md", "Be quick.");
    world.write(
        "zeta.toml",
        format!("[[models]]\nname = 'far'\nmodel = 'big'\nurl = 'http://{}/v1/chat/completions'", other.address),
    );
    world.set_env("OPENAI_API_KEY", "for-the-usual-server");
    world.agent(
        "all",
        "accepts: [go]\nmodel: small",
        "Say {{ event.payload.words }} of {{ event.type }}{{ event.payload.get('x', '.') }}",
    );
    let (model, _runtime) =
        world.agent("few", "accepts: [go]\nskills: [tact]\ntools:\nmodel: far", "bash true").start_agents();
    world.publish("go", json!({ "words": "{{ 6 * 7 }} <b>" }));
    world.wait_for_runs(2);
    let (all, few) = (model.conversation(), other.conversation());
    assert_eq!(
        (all.opening(), &all.body["model"], &few.body["model"]),
        ("Say {{ 6 * 7 }} <b> of go.", &json!("small"), &json!("big"))
    );
    assert_eq!(all.tools(), ["read", "grep", "glob", "edit", "write", "delete", "bash"]);
    ["It is all.", "Be gentle.", "Be quick."].into_iter().for_each(|part| assert_has(all.system(), part));
    assert!(few.system().contains("Be gentle.") && !few.system().contains("Be quick.") && few.tools().is_empty());
    assert!(few.last().contains("no tool `bash`") && few.authorization.is_none() && all.authorization.is_some());
}

#[test]
fn a_payload_that_breaks_its_schema_is_refused_with_the_path_of_the_fault() {
    let world = World::empty();
    world.write("agents/events/order.json", ORDER);
    world.write("agents/events/bill.json", format!(r#"{{"schema": {ORDER}}}"#));
    let steps = r#"publish order {"items": [{"n": "two"}]}
publish other
publish order {"items": []}
{"type": "bill", "payload": {}}
Here it is: {"items": [{"n": 2}]}"#;
    let (model, _runtime) =
        world.agent("a", "accepts: [go]\npublishes: [order]\nreturns: [bill]", steps).start_agents();
    world.zz(&["event", "publish", "order", r#"{"items": [{"n": 1}, {"n": "x"}]}"#]).fails("at /items/1/n");
    [("[]", "not a JSON object"), ("{a", "not valid JSON")]
        .into_iter()
        .for_each(|(json, cause)| _ = world.zz(&["event", "publish", "go", json]).fails(cause));
    world.zz(&["event", "publish", "../go"]).fails("cannot be an event's type");
    world
        .zz_with_input(&["event", "publish", "go", "-"], format!(r#"{{"a": "{}"}}"#, "x".repeat(2 << 20)))
        .fails("limit");
    let go = world.json(&["event", "publish", "go", "--key", "once"]);
    assert_eq!(world.json(&["event", "publish", "go", "--key", "once"])["id"], go["id"]);
    assert_eq!(world.settled()["runs"]["completed"], 1);
    ["at /items/0/n", "is not one of `order`", "Accepted"]
        .into_iter()
        .zip(model.results())
        .for_each(|(part, it)| assert_has(&it, part));
    assert_has(model.conversation().last(), "\"items\" is a required property");
    let [order, bill] = ["order", "bill"].map(|kind| world.events(kind));
    assert_eq!(
        (order.len(), &bill[0]["payload"], &bill[0]["cause"]["event"]),
        (1, &json!({ "items": [{ "n": 2 }] }), &go["id"])
    );
}

#[test]
fn a_run_that_fails_publishes_nothing_waits_and_ends_stuck_until_it_is_retried() {
    let world = World::empty();
    let front = "accepts: [go]\npublishes: [done]\nsession: shared\nretry: {max_attempts: 2, backoff_seconds: 1}";
    let (model, _runtime) = world.agent("a", front, "publish done\n{{ event.payload.then }}").start_agents();
    ["fail", "Fine"].into_iter().for_each(|then| _ = world.publish("go", json!({ "then": then })));
    let work = world.settled();
    assert_eq!(
        (&work["stuck"][0]["agent"], &work["stuck"][0]["attempts"], world.events("done").len()),
        (&json!("a"), &json!(2), 1)
    );
    let requests = of_agents(&model);
    assert!(requests[2].at - requests[1].at >= std::time::Duration::from_secs(1));
    assert_eq!(
        (requests.len(), requests[4].opening()),
        (6, "publish done\nFine"),
        "it waited its turn, and forgot what failed"
    );
    world.zz(&["status"]).ok().says("That will not do");
    world.agent("a", front, "publish done").zz(&["reload"]).ok();
    world.zz(&["event", "retry", "b"]).fails("Nothing of `b`");
    world.zz(&["event", "retry", "a"]).ok();
    assert_eq!((&world.settled()["stuck"], world.events("done").len()), (&json!([]), 2));
}

#[test]
fn an_agent_that_always_fails_is_stopped() {
    let world = World::empty();
    let model =
        world.model(|request| if request.last() == "Mended" { say("Done.") } else { Reply::Error(400, "", "No") });
    let _runtime = world.agent("a", "accepts: [go]\nlocks: [x]\nretry: {max_attempts: 1}", "Go").reload_and_up();
    (0..13).for_each(|_| drop(world.publish("go", json!({}))));
    assert_eq!((&world.settled()["stuck"][0]["count"], of_agents(&model).len()), (&json!(13), 10));
    world.zz(&["status"]).ok().says("stopped at the limit of 10 failed runs");
    world.zz(&["event", "drop", "a"]).ok().says("Dropped 13");
    world.agent("a", "accepts: [go]", "Mended").zz(&["reload"]).ok();
    world.publish("go", json!({}));
    assert_eq!(world.settled()["runs"], json!({ "active": 0, "waiting": 0, "stuck": 0, "completed": 1 }));
}

#[test]
fn agents_that_wake_each_other_stop_at_a_limit_by_events_or_through_the_repo() {
    let world = World::linked_here(&[]);
    world.agent("ping", "accepts: [ping]\npublishes: [pong]\ntools: []", "publish pong");
    world.agent("pong", "accepts: [pong]\nreturns: [ping]\ntools: []", "{}");
    let (_model, _runtime) =
        world.agent("echo", "accepts: [zz.ask.posted]", r#"post_ask {"description": "Again"}"#).start_agents();
    world.publish("ping", json!({}));
    world.post("Begin");
    wait_until("both chains have ended", || world.status()["dispatch"]["runs"]["stuck"] == 2);
    assert_eq!((&world.settled()["runs"]["completed"], world.asks("work", "open").len()), (&json!(32), 17));
    world.zz(&["status"]).ok().says("depth limit of 16").says("Work of echo, ping is stuck");
}

#[test]
fn a_chain_that_fans_out_is_bounded_too() {
    let world = World::empty();
    let (_model, _runtime) =
        world.agent("a", "accepts: [go]\npublishes: [go]\ntools: []", "publish go\npublish go").start_agents();
    world.zz(&["down"]).ok();
    let first = text(&world.publish("go", json!({}))["id"]);
    world.sql(&format!("INSERT INTO marks VALUES ('chains', '{first}', '995')"));
    let _runtime = world.up();
    assert_eq!(world.settled()["runs"], json!({ "active": 0, "waiting": 0, "stuck": 7, "completed": 6 }));
    world.zz(&["status"]).ok().says("limit of 1000 runs");
}

#[test]
fn a_conversation_goes_in_order_and_outlasts_a_restart() {
    let world = World::empty();
    let model = world.model(puppet);
    world.agent(
        "a",
        "accepts: [{event: go, idempotency_key: '{n}', filter: {kind: [x, y]}}]\nsession: '{user.name}'",
        "N{{ event.payload.n }}",
    );
    world.zz(&["reload"]).ok();
    let publish =
        |name, n, kind| world.publish("go", json!({ "user": { "name": name }, "n": n, "kind": kind }))["runs"].take();
    (0..6).for_each(|n| drop(publish(["ann", "bob"][n % 2], n, "x")));
    assert_eq!([publish("ann", 0, "y"), publish("ann", 9, "z")], [json!([]), json!([])]);
    assert_has(
        &text(&world.publish("go", json!({ "n": 8, "kind": "x" }))["runs"][0]["result"]),
        "lacks what `{user.name}` needs",
    );
    let runtime = world.up();
    world.wait_for_runs(6);
    drop(runtime);
    let _runtime = world.up();
    publish("ann", 6, "y");
    world.wait_for_runs(7);
    let said = Vec::from_iter(model.conversation().messages()[1..].iter().map(|it| text(&it["content"])));
    assert_eq!(said, ["N0", "N0", "N2", "N2", "N4", "N4", "N6"]);
}

#[test]
fn four_run_at_once_and_two_that_share_a_lock_never_do() {
    let world = World::empty();
    let (locked, free) = (world.gate(), world.gate());
    ["a", "b"].into_iter().for_each(|slug| {
        _ = world.agent(slug, "accepts: [one]\nlocks: [deploy]", &format!("bash {}", locked.command()))
    });
    let (_model, _runtime) = world.agent("c", "accepts: [many]", &format!("bash {}", free.command())).start_agents();
    world.publish("one", json!({}));
    locked.wait_for(1);
    (0..5).for_each(|_| drop(world.publish("many", json!({}))));
    free.wait_for(3);
    assert_eq!(world.status()["dispatch"]["runs"], json!({ "active": 4, "waiting": 3, "stuck": 0, "completed": 0 }));
    free.open();
    world.wait_for_runs(5);
    assert_eq!((locked.visitors().len(), &world.status()["dispatch"]["runs"]["active"]), (1, &json!(1)));
    locked.open();
    assert_eq!(world.settled()["runs"]["completed"], 7);
}

#[test]
fn an_outage_degrades_the_runtime_and_costs_no_attempt() {
    let world = World::empty();
    world.model(|request| if request.number < 2 { Reply::Error(401, "", "Wrong key") } else { say("Done.") });
    let _runtime = world.agent("a", "accepts: [go]\nretry: {max_attempts: 1}", "Go").reload_and_up();
    world.publish("go", json!({}));
    wait_until("it is degraded", || world.status()["status"] == "degraded");
    assert_eq!(world.zz(&["status"]).says("Wrong key").code, Some(1));
    world.wait_for_runs(1);
    wait_until("it has recovered", || world.status()["status"] == "running");
}

#[test]
fn an_agent_is_kept_to_its_folder_and_what_it_replaces_is_in_a_snapshot() {
    let world = World::small();
    world.write("../home/private", "a secret of the user's");
    world.write("../wide/.env", "TOKEN=hunter2hunter2");
    world.write("a.txt", "not committed");
    let steps = r#"write {"path": "../a.txt", "content": ""}
bash cat ~/private; echo made >made"#;
    world.agent("narrow", "accepts: [go]\nbase_dir: out/put", steps).agent(
        "top",
        "accepts: [go]",
        r#"write {"path": "a.txt", "content": "new"}"#,
    );
    let steps = r#"write {"path": "state/lock", "content": "x"}
bash cat .env; echo x >>state/lock; zz event publish go --state-dir state"#;
    world.set_env("ZZ_STATE_DIR", world.root.join("wide/state").display());
    let (model, _runtime) = world.agent("wide", "accepts: [go]\nbase_dir: ../wide", steps).start_agents();
    world.publish("go", json!({}));
    assert_eq!(world.settled()["runs"]["completed"], 3);
    ["outside this task's checkout", "zz's own settings"].into_iter().for_each(|part| assert_has(&model.heard(), part));
    ["a secret of", "hunter2"].into_iter().for_each(|part| assert_lacks(&model.heard(), part));
    assert_eq!(
        [world.read("out/put/made"), world.read("../wide/state/lock"), world.read("a.txt")],
        ["made\n", "", "new"]
    );
    let snapshots = world.json(&["snap", "ls"]);
    let before = snapshots.as_array().unwrap().iter().find(|it| it["message"] == "Before top: go").unwrap();
    assert_eq!(world.sh(&format!("git show {}:a.txt", text(&before["hash"]))), "not committed");
}

#[test]
fn a_model_that_cannot_call_tools_writes_files_and_is_not_passed_off_as_publishing() {
    let world = World::empty();
    world.ollama(false, |_| say("note.txt\n```\nHello\n```"));
    world.agent("writer", "accepts: [go]\ntools: [read, write]", "Create note.txt");
    let _runtime = world.agent("sender", "accepts: [go]\npublishes: [x]\ntools: []", "Send").reload_and_up();
    world.publish("go", json!({}));
    assert_has(&text(&world.settled()["stuck"][0]["reason"]), "cannot call tools");
    assert_eq!(world.read("note.txt"), "Hello\n");
}

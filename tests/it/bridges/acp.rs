//! `zz serve acp`.

use super::*;

pub fn editor(world: &World, servers: Value) -> (Rpc, Value) {
    let mut rpc = Rpc::start(world, &["serve", "acp"]);
    assert_eq!(rpc.call("initialize", json!({ "protocolVersion": 1 }))["agentCapabilities"]["loadSession"], true);
    let session = rpc.call("session/new", json!({ "cwd": world.clone, "mcpServers": servers }))["sessionId"].take();
    (rpc, session)
}

pub fn prompt(session: &Value, words: &str) -> Value {
    json!({ "sessionId": session, "prompt": [{ "type": "text", "text": words }] })
}

#[track_caller]
pub fn choose(rpc: &mut Rpc, option: &str) -> Value {
    let request = rpc.next();
    assert_eq!(request["method"], "session/request_permission", "{request}");
    rpc.reply(&request, json!({ "outcome": { "outcome": "selected", "optionId": option } }));
    request["params"]["toolCall"].clone()
}

fn updates<'a>(rpc: &'a Rpc, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    rpc.heard.iter().map(|it| &it["update"]).filter(move |update| update["sessionUpdate"] == kind)
}

fn words(rpc: &Rpc, kind: &str) -> String {
    updates(rpc, kind).map(|update| text(&update["content"]["text"])).collect()
}

#[test]
fn a_prompt_streams_its_words_and_diffs_and_its_session_is_listed_and_loaded_later() {
    let world = World::small();
    let model = world.model(scripted(vec![edit("a.txt", "two", "2"), say("It is a digit now.")]));
    let (mut rpc, session) = editor(&world, json!([]));
    let mut request = prompt(&session, "Use a digit");
    let link =
        json!({ "type": "resource_link", "name": "a", "uri": format!("file://{}/a.txt", world.clone.display()) });
    request["prompt"].as_array_mut().unwrap().push(link);
    assert_eq!(rpc.call("session/prompt", request)["stopReason"], "end_turn");
    assert_has(model.requests()[0].opening(), "three");
    assert_eq!(words(&rpc, "agent_message_chunk"), "It is a digit now.");
    let diff = json!({ "type": "diff", "path": world.clone.join("a.txt"), "oldText": "one\ntwo\nthree\n", "newText": "one\n2\nthree\n" });
    let last = updates(&rpc, "tool_call_update").last().unwrap();
    assert_eq!((&last["status"], &last["content"]), (&json!("completed"), &json!([diff])));
    rpc.hang_up();

    let (mut rpc, _) = editor(&world, json!([]));
    for filter in [json!({}), json!({ "cwd": world.clone })] {
        let listed = rpc.call("session/list", filter)["sessions"].take();
        assert_eq!((listed.as_array().unwrap().len(), &listed[0]["sessionId"]), (1, &session));
    }
    let load = json!({ "sessionId": session, "cwd": world.clone, "mcpServers": [] });
    rpc.call("session/load", load.clone());
    assert_has(&words(&rpc, "user_message_chunk"), "Use a digit");
    assert_has(&words(&rpc, "agent_message_chunk"), "It is a digit now.");
    rpc.call("session/prompt", prompt(&session, "Thanks"));
    assert_has(&model.conversation().body.to_string(), "Use a digit");
    rpc.call("session/delete", json!({ "sessionId": session }));
    assert_eq!(rpc.error_code("session/load", load), -32002);
}

#[test]
fn the_editor_is_asked_before_a_command_and_its_mode_and_policy_are_obeyed() {
    let world = World::small();
    let commands = ["touch no", "echo x >>yes", "echo x >>yes"].map(bash);
    let _model = world.model(scripted(commands.into()));
    let (mut rpc, session) = editor(&world, json!([]));
    rpc.send("session/prompt", prompt(&session, "Go"));
    assert_eq!(choose(&mut rpc, "reject_once")["title"], "touch no");
    choose(&mut rpc, "allow_always");
    assert_eq!(rpc.next()["result"]["stopReason"], "end_turn");
    assert_eq!((world.exists("no"), world.read("yes")), (false, "x\nx\n".to_owned()));

    let model = world.model(scripted(vec![write("new", "x"), bash("touch new; expr 6000 + 6")]));
    world.configure(json!({ "permissions": { "allow": ["Bash"] } }));
    let policy = |value| json!({ "configId": "_salmonloop_permission_policy", "value": value });
    for (method, mut params, changes) in [
        ("session/set_mode", json!({ "modeId": "review" }), false),
        ("session/set_config_option", policy("deny_all"), false),
        ("session/set_config_option", policy("allow_all"), true),
    ] {
        let (mut rpc, session) = editor(&world, json!([]));
        params["sessionId"] = session.clone();
        rpc.call(method, params);
        rpc.call("session/prompt", prompt(&session, "Go"));
        assert_eq!([world.exists("new"), model.results().concat().contains("6006")], [changes; 2]);
    }
}

#[test]
fn a_command_ends_with_a_cancel_and_with_an_editor_that_goes() {
    let world = World::small();
    for ending in ["cancel", "hang up", "kill"] {
        let gate = world.gate();
        let _model = world.model(scripted(vec![bash(&gate.command())]));
        let (mut rpc, session) = editor(&world, json!([]));
        rpc.send("session/prompt", prompt(&session, "Go"));
        choose(&mut rpc, "allow_once");
        gate.wait_for(1);
        assert_eq!(rpc.error_code("session/prompt", prompt(&session, "More")), -32602);
        match ending {
            "cancel" => {
                rpc.notify("session/cancel", json!({ "sessionId": session }));
                assert_eq!(rpc.next()["result"]["stopReason"], "cancelled");
            }
            "hang up" => rpc.hang_up(),
            _ => drop(rpc),
        }
        gate.wait_for_visitors_to_end();
    }
}

#[test]
fn bad_messages_get_errors_and_so_does_a_prompt_with_no_model() {
    let world = World::small();
    let (mut rpc, session) = editor(&world, json!([]));
    refuses_what_is_no_request(&mut rpc);
    for (method, params, code) in [
        ("session/new", json!({}), -32602),
        ("session/new", json!({ "cwd": "relative", "mcpServers": [] }), -32602),
        ("authenticate", json!({ "methodId": "x" }), -32602),
        ("session/set_mode", json!({ "sessionId": session, "modeId": "x" }), -32602),
        ("session/prompt", prompt(&session, " "), -32602),
        ("session/prompt", prompt(&json!("x"), "Go"), -32002),
        ("session/load", json!({ "sessionId": "../x", "cwd": world.clone, "mcpServers": [] }), -32002),
    ] {
        assert_eq!(rpc.error_code(method, params.clone()), code, "{params}");
    }
    rpc.send("session/prompt", prompt(&session, "Go"));
    assert_has(&text(&rpc.next()["error"]["message"]), "ollama serve");
    rpc.hang_up();
}

//! The protocols' official SDKs, the MCP reference server and Codex. `BRIDGES_DIR` has them in its `node_modules`.

use super::workers::put_on_path;
use super::*;

fn packages() -> String {
    format!("{}/node_modules", std::env::var("BRIDGES_DIR").unwrap())
}

/// Runs `script`, and returns the JSON that it prints.
#[track_caller]
fn node(world: &World, script: &str, args: &[&str]) -> Value {
    std::os::unix::fs::symlink(packages(), world.root.join("node_modules")).unwrap();
    world.write("../client.mjs", script);
    Ran::from(world.command("node", &[&["../client.mjs"], args].concat()).output().unwrap()).ok().json()
}

#[test]
#[ignore = "needs the ACP SDK"]
fn the_acp_sdk_drives_a_session() {
    let world = World::small();
    let _model = world.model(scripted(vec![bash("echo made >new"), edit("a.txt", "two", "2"), say("All done.")]));
    let script = r#"
import { spawn } from "node:child_process";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
const zz = spawn("zz", ["serve", "acp"]), { agent, client } = acp.methods, seen = { words: "", diffs: [] };
await acp.client({ name: "test" })
  .onRequest(client.session.requestPermission, ({ params }) => {
    seen.asked = params.toolCall.title;
    return { outcome: { outcome: "selected", optionId: params.options[0].optionId } };
  })
  .onNotification(client.session.update, ({ params: { update } }) => {
    if (update.sessionUpdate == "agent_message_chunk") seen.words += update.content.text;
    if (update.sessionUpdate == "tool_call_update") seen.diffs.push(...(update.content ?? []).flatMap((it) => it.newText ?? []));
  })
  .connectWith(acp.ndJsonStream(Writable.toWeb(zz.stdin), Readable.toWeb(zz.stdout)), async (peer) => {
    await peer.request(agent.initialize, { protocolVersion: acp.PROTOCOL_VERSION });
    const place = { cwd: process.cwd(), mcpServers: [] }, { sessionId, modes } = await peer.request(agent.session.new, place);
    seen.mode = modes.currentModeId;
    seen.stop = (await peer.request(agent.session.prompt, { sessionId, prompt: [{ type: "text", text: "Go" }] })).stopReason;
    seen.titles = (await peer.request(agent.session.list, {})).sessions.map((it) => it.title);
    await peer.request(agent.session.load, { sessionId, ...place });
    await peer.request(agent.session.setMode, { sessionId, modeId: "answer" });
  });
zz.stdin.end();
console.log(JSON.stringify({ ...seen, diffs: [...new Set(seen.diffs)] }));"#;
    let expected = json!({
        "words": "All done.All done.", "diffs": ["made\n", "one\n2\nthree\n"], "asked": "echo made >new", "mode": "autopilot",
        "stop": "end_turn", "titles": ["Go"],
    });
    assert_eq!(node(&world, script, &[]), expected);
}

#[test]
#[ignore = "needs the MCP SDK"]
fn the_mcp_sdk_does_a_task() {
    let world = World::linked_here(&[]);
    let script = r#"
import { writeFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command: "zz", args: ["mcp"], env: process.env }));
const call = async (name, given) => JSON.parse((await client.callTool({ name, arguments: given })).content[0].text);
const { tools } = await client.listTools(), { id } = await call("ask_post", { description: "Make a file" });
writeFileSync(`${(await call("ask_claim", { id })).path}/new`, "x");
await call("changeset_submit", { id, summary: "Made" });
await client.close();
console.log(JSON.stringify({ id, described: tools.every((tool) => tool.description), tools: tools.length }));"#;
    let seen = node(&world, script, &[]);
    assert_eq!([&seen["described"], &seen["tools"]], [&json!(true), &json!(21)]);
    world.approve(&world.the("changeset_review", "open"));
    assert_eq!(world.landed(), [text(&seen["id"])]);
}

#[test]
#[ignore = "needs the A2A SDK"]
fn the_a2a_sdk_sends_streams_gets_and_cancels() {
    let world = World::small();
    let wait = world.gate().command();
    let _model = world.model(move |request| if request.task() == "wait" { bash(&wait) } else { obedient(request) });
    let server = super::a2a::Server::start(&world);
    let script = r#"
import { SendMessageRequest, taskStateToJSON } from "@a2a-js/sdk";
import { ClientFactory } from "@a2a-js/sdk/client";
const client = await new ClientFactory().createFromUrl(process.argv[2]), kinds = new Set();
const options = { serviceParameters: { Authorization: `Bearer ${process.argv[3]}` } };
const request = (text, configuration) =>
  SendMessageRequest.fromJSON({ message: { messageId: text, role: "ROLE_USER", parts: [{ text }] }, configuration });
const { id } = await client.sendMessage(request("create one"), options);
for await (const event of client.sendMessageStream(request("create two"), options)) kinds.add(event.payload.$case);
const slow = await client.sendMessage(request("wait", { returnImmediately: true }), options);
const tasks = [await client.getTask({ id }, options), await client.cancelTask({ id: slow.id }, options)];
console.log(JSON.stringify([...kinds, ...tasks.map((task) => taskStateToJSON(task.status.state))]));"#;
    let expected = json!(["task", "statusUpdate", "artifactUpdate", "TASK_STATE_COMPLETED", "TASK_STATE_CANCELED"]);
    assert_eq!(node(&world, script, &[&server.origin, &server.token]), expected);
    assert_eq!(world.sh("cat one two | xargs"), "one two");
}

#[test]
#[ignore = "needs the MCP reference server"]
fn the_reference_server_gives_tools_on_stdio_and_over_http() {
    // It listens on every interface.
    if has_run_offline() {
        return;
    }
    let world = World::small();
    let program = format!("{}/.bin/mcp-server-everything", packages());
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    world.set_env("PORT", port);
    let web = world.start_program(&program, &["streamableHttp"]);
    web.wait_for("listening");
    world.set_env("JIRA", "horse-battery-staple");
    world.set_env("OPENAI_API_KEY", "only-for-the-provider");
    let near = json!({ "command": program, "env": { "GREETING": "${UNSET:-hello there}", "TOKEN": "${JIRA}" } });
    world
        .configure(json!({ "mcpServers": { "near": near, "far": { "url": format!("http://127.0.0.1:{port}/mcp") } } }));
    let calls = vec![
        call("mcp__far__get-sum", json!({ "a": 40, "b": 2 })),
        call("mcp__near__get-env", json!({})),
        call("mcp__near__get-sum", json!({ "a": "x" })),
    ];
    let (ran, model) = world.run(calls, &[]);
    ran.ok();
    ["42", "hello there", "nvalid"]
        .into_iter()
        .zip(model.results())
        .for_each(|(part, result)| assert_has(&result, part));
    ["OPENAI_API_KEY", "horse-battery"].into_iter().for_each(|part| assert_lacks(&model.results()[1], part));
}

/// The Responses API. It has Codex add a file, and approves every change.
fn responses(incoming: http::Incoming) -> http::Outgoing {
    let input = incoming.body["input"].to_string();
    let words = |text| json!({ "type": "message", "id": "m", "role": "assistant", "content": [{ "type": "output_text", "text": text }] });
    let run = |id, command| {
        let arguments = json!({ "cmd": command, "login": false, "yield_time_ms": 30_000 }).to_string();
        json!({ "type": "function_call", "call_id": id, "name": "exec_command", "arguments": arguments })
    };
    let item = match input.matches("\"function_call_output\"").count() {
        _ if input.contains("Change nothing.") => words("APPROVE: it greets."),
        0 => run("one", "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: hello.txt\n+hello\n*** End Patch\nEOF"),
        _ => words("I added a greeting."),
    };
    let events = [
        json!({ "type": "response.created", "response": { "id": "r" } }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": "r" } }),
    ];
    let body = events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", text(&event["type"]))).collect();
    (200, "content-type: text/event-stream\r\n".to_owned(), body)
}

/// Runs this test again where there is only loopback.
fn has_run_offline() -> bool {
    if std::env::var_os("IS_OFFLINE").is_none() {
        let mut again = std::process::Command::new("unshare");
        again.args(["--net", "--map-root-user", "sh", "-ec", r#"ip link set lo up; "$0" --ignored --exact "$1""#]);
        again.arg(std::env::current_exe().unwrap()).arg(std::thread::current().name().unwrap());
        Ran::from(again.env("IS_OFFLINE", "1").output().unwrap()).ok().says("1 passed");
        return true;
    }
    false
}

#[test]
#[ignore = "needs Codex, and a network namespace"]
fn codex_writes_and_reviews_a_change_that_lands() {
    // It would try to reach its makers.
    if has_run_offline() {
        return;
    }
    let world = World::linked_here(&["--verify", "grep -q hello hello.txt", "--review", "any"]);
    put_on_path(&world, &format!("{}/.bin", packages()));
    let provider =
        format!("{{ name = 'fake', base_url = 'http://{}/v1', wire_api = 'responses' }}", http::serve(responses));
    let settings = format!(
        "model = 'fake'\nmodel_provider = 'fake'\nmodel_providers.fake = {provider}\nanalytics.enabled = false"
    );
    world.write("../home/.codex/config.toml", settings + "\nfeatures = { apps = false, plugins = false }");
    let id = world.post("Add a greeting");
    world.work(&["--with", "codex"]).ok().says("I added a greeting.");
    let transcript = world.zz(&["lane", "show", "--json", &text(&world.ask(&id)["work_lane"])]);
    transcript.says("sandbox: workspace-write").says("sandbox: read-only");
    assert_eq!((world.landed(), world.sh("git diff --name-only main~ main")), (vec![id], "hello.txt".to_owned()));
}

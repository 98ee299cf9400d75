//! MCP servers as sources of tools. `zz mcp` is the server here.

use super::acp::{choose, editor, prompt};
use super::*;

fn queue() -> Value {
    json!({ "queue": { "command": "zz", "args": ["mcp"] } })
}

fn post() -> Vec<Reply> {
    vec![call("mcp__queue__ask_post", json!({ "description": "From a tool" }))]
}

#[test]
fn a_servers_tools_obey_the_rules_and_a_reader_gets_only_those_that_read() {
    let world = World::linked_here(&[]);
    world.configure(json!({ "mcpServers": queue() }));
    for options in
        [["--disallowedTools", "mcp__queue"], ["--allowedTools", "mcp__queue__ask_list"], ["--act-mode", "review"]]
    {
        let (_, model) = world.run(post(), &options);
        assert_eq!(
            model.conversation().tools().contains(&"mcp__queue__ask_list"),
            options[0] != "--disallowedTools",
            "{options:?}"
        );
        assert!(world.asks("work", "open").is_empty(), "{options:?}");
    }
    let (_, model) = world.run(post(), &[]);
    assert_has(&model.results()[0], &world.the("work", "open"));
}

#[test]
fn a_repos_server_starts_only_once_it_is_trusted_and_never_outlasts_zz() {
    let world = World::linked_here(&[]);
    let gate = world.gate();
    let script = format!("({}) </dev/null >/dev/null & exec zz mcp", gate.command());
    let servers =
        json!({ "queue": { "command": "sh", "args": ["-c", script] }, "gone": { "command": "no-such-program" } });
    world.write(".zz/config.json", json!({ "mcpServers": servers }).to_string());
    world.run(post(), &[]).0.says("zz allow");
    assert!(gate.visitors().is_empty());
    world.zz(&["allow"]).ok();
    world.run(post(), &[]).0.says("The MCP server `gone` is left out");
    world.the("work", "open");
    gate.wait_for_visitors_to_end();

    let slow = world.gate();
    let _model = world.model(scripted(vec![bash(&slow.command())]));
    let running = world.start(&["run", "-i", "Wait"]);
    slow.wait_for(1);
    drop(running);
    gate.wait_for_visitors_to_end();
}

#[test]
fn an_editor_brings_servers_and_is_asked_about_their_calls() {
    let world = World::linked_here(&[]);
    let _model = world.model(scripted(post()));
    let (mut rpc, session) = editor(&world, json!([{ "name": "queue", "command": "zz", "args": ["mcp"], "env": [] }]));
    rpc.send("session/prompt", prompt(&session, "Post it"));
    assert_eq!(choose(&mut rpc, "allow_once")["rawInput"]["description"], "From a tool");
    assert_eq!(rpc.next()["result"]["stopReason"], "end_turn");
    world.the("work", "open");
}

//! `zz mcp`.

use super::*;

fn agent(world: &World) -> Rpc {
    let mut rpc = Rpc::start(world, &["mcp"]);
    let hello =
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "x", "version": "1" } });
    assert_eq!(rpc.call("initialize", hello)["serverInfo"]["name"], "zz");
    rpc.notify("notifications/initialized", json!({}));
    rpc
}

/// What it returned, or its error.
#[track_caller]
fn tool(rpc: &mut Rpc, name: &str, arguments: Value) -> Result<Value, String> {
    let result = rpc.call("tools/call", json!({ "name": name, "arguments": arguments }));
    let said = text(&result["content"][0]["text"]);
    if result["isError"] == true { Err(said) } else { Ok(said.parse().unwrap()) }
}

#[test]
fn agents_post_claim_submit_and_review_until_a_change_lands() {
    let world = World::linked(&["--verify", "grep -q good new", "--review", "any"]);
    let (mut author, mut reviewer) = (agent(&world), agent(&world));
    let id = tool(&mut author, "ask_post", json!({ "description": "Make a good file" })).unwrap()["id"].take();
    assert_eq!(tool(&mut author, "ask_list", json!({})).unwrap()[0]["id"], id);
    for (round, verdict) in ["deny", "grant"].into_iter().enumerate() {
        let claim = tool(&mut author, "ask_claim", json!({})).unwrap();
        assert_eq!(claim.to_string().contains("Say it louder"), round == 1, "{claim}");
        let (file, submit) = (format!("{}/new", text(&claim["path"])), json!({ "id": claim["id"], "summary": "Made" }));
        assert_has(&tool(&mut reviewer, "changeset_submit", submit.clone()).unwrap_err(), "do not hold");
        world.write(&file, "bad");
        assert_has(&tool(&mut author, "changeset_submit", submit.clone()).unwrap_err(), "grep -q good");
        world.write(&file, format!("good {round}"));
        tool(&mut author, "changeset_submit", submit).unwrap();
        let review = world.the("changeset_review", "open");
        let claim = tool(&mut reviewer, "ask_claim", json!({ "id": review })).unwrap();
        assert_has(&text(&claim["notes"]), &format!("+good {round}"));
        tool(&mut reviewer, "ask_answer", json!({ "id": review, "verdict": verdict, "reason": "Say it louder" }))
            .unwrap();
    }
    assert_eq!((world.landed(), world.read("new")), (vec![text(&id)], "good 1".to_owned()));
}

#[test]
fn an_agent_searches_and_reads_the_ladder_but_cannot_approve_for_a_person() {
    let world = World::with_files(&[("pay.py", "def refund_order(order):\n    return order\n")]);
    world.link(&["--review", "person"]);
    world.zz(&["ladder", "build"]).ok();
    let mut rpc = agent(&world);
    assert_has(&tool(&mut rpc, "ladder_search", json!({ "query": "refund" })).unwrap().to_string(), "pay.py");
    assert_has(&tool(&mut rpc, "ladder_read", json!({ "path": "pay.py" })).unwrap().to_string(), "refund_order");
    let (_, review) = world.propose("touch new");
    assert_has(&tool(&mut rpc, "ask_answer", json!({ "id": review, "verdict": "grant" })).unwrap_err(), "person");
}

#[test]
fn files_that_are_denied_stay_out_of_every_result() {
    let world = World::with_files(&[
        ("secrets/pay.py", "def plumtree():\n    pass\n"),
        (".env", "WORD=plumtree\n"),
        ("open", "for all"),
    ]);
    world.link(&[]);
    world.configure(json!({ "permissions": { "deny": ["Read(secrets/**)"] } }));
    let (head, mut rpc) =
        (world.lane_of(&world.propose("echo plumtree >>secrets/pay.py; touch new").0)["head"].take(), agent(&world));
    for (name, path) in
        [("git_show_file", "secrets/pay.py"), ("git_show_file", "./.env"), ("ladder_read", "secrets/pay.py#plumtree")]
    {
        assert_has(&tool(&mut rpc, name, json!({ "path": path })).unwrap_err(), "denied");
    }
    for (name, arguments) in [
        ("ladder_search", json!({ "query": "pay" })),
        ("ladder_tree", json!({})),
        ("git_diff", json!({ "head": head })),
    ] {
        assert_lacks(&tool(&mut rpc, name, arguments).unwrap().to_string(), "plumtree");
    }
    assert_eq!(tool(&mut rpc, "git_show_file", json!({ "path": "open" })).unwrap(), "for all");
}

#[test]
fn a_claim_ends_with_its_process_and_its_files_are_kept() {
    let world = World::linked(&[]);
    world.expect_a_death();
    let id = world.post("Begin something");
    let mut rpc = agent(&world);
    world.write(&format!("{}/half", text(&tool(&mut rpc, "ask_claim", json!({})).unwrap()["path"])), "done");
    rpc.hang_up();
    assert_eq!((text(&world.ask(&id)["status"]), world.in_shard(&id, "half")), ("open".to_owned(), "done".to_owned()));
    let mut rpc = agent(&world);
    assert_eq!(world.read(&format!("{}/half", text(&tool(&mut rpc, "ask_claim", json!({})).unwrap()["path"]))), "done");
    drop(rpc);
    world.wait_for_the_dead();
}

#[test]
fn bad_messages_and_arguments_get_errors() {
    let world = World::linked(&[]);
    let mut rpc = agent(&world);
    refuses_what_is_no_request(&mut rpc);
    assert_eq!(rpc.error_code("tools/call", json!({ "name": "repo_grant" })), -32602);
    for (name, arguments, cause) in [
        ("ask_post", json!({}), "description"),
        ("ask_get", json!({ "id": 1 }), "arguments are wrong"),
        ("ask_claim", json!({}), "No task is free"),
        ("ask_claim", json!({ "repo": "nowhere" }), "nowhere"),
        ("ask_release", json!({}), "`id` is missing"),
    ] {
        assert_has(&tool(&mut rpc, name, arguments).unwrap_err(), cause);
    }
    rpc.hang_up();
}

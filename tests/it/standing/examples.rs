//! The projects in `examples/`.

use super::*;

fn example(name: &str) -> World {
    let world = World::empty();
    world.sh(&format!(
        "cp -r '{}/examples/{name}/.' .; git init -q; git add -A; git commit -qm Start",
        env!("CARGO_MANIFEST_DIR")
    ));
    world
}

#[test]
fn the_inbox_summariser_summarises_what_arrives() {
    let world = example("inbox-summariser");
    world.model(|request| match request.tool_results()[..] {
        [] => read(request.opening().lines().next().unwrap().split_once(": ").unwrap().1),
        [content] => write(request.opening().rsplit(' ').next().unwrap(), &content.to_uppercase()),
        _ => say("Done."),
    });
    assert_eq!(world.json(&["check"])["problems"], json!([]));
    let _runtime = world.reload_and_up();
    world.write("inbox/letter.txt", "pay by friday");
    world.wait_for_runs(1);
    assert_eq!(world.read("summaries/letter.txt.md"), "PAY BY FRIDAY");
}

#[test]
fn the_nightly_agent_posts_an_ask_that_a_worker_lands() {
    let world = example("nightly-asks");
    world.link(&["--review", "any", "--verify", "! grep TODO greet.py"]);
    world.model(|request| match (request.tools().contains(&"post_ask"), &request.tool_results()[..]) {
        _ if request.is_review() => obedient(request),
        (true, []) => call("grep", json!({ "pattern": "# TODO:" })),
        (true, [found]) => call("post_ask", json!({ "description": format!("Do {found}") })),
        (false, []) => write("greet.py", "def greet(name):\n    return f\"Hello, {name}.\"\n"),
        _ => say("Done."),
    });
    assert_eq!(world.json(&["check"])["problems"], json!([]));
    let _runtime = world.reload_and_up();
    world.zz(&["event", "publish", "agent.nightly.scheduled"]).ok();
    assert_eq!(world.settled()["egress"]["completed"], 1);
    let id = world.the("work", "open");
    assert_has(&text(&world.ask(&id)["payload"]["description"]), "full stop");
    world.work(&[]).ok();
    assert_eq!(world.landed(), [id]);
}

#[test]
fn the_release_digest_hands_over_to_the_announcer() {
    let (world, (url, got)) = (example("release-digest"), receiver(|_| (200, "")));
    world.write(
        "agents/announcer.md",
        world.read("agents/announcer.md").replace("http://127.0.0.1:9000/announcements", &url),
    );
    let model = world.model(|request| match (request.tools().is_empty(), request.turn()) {
        (true, _) => say("```json\n{\"type\": \"release.digest\", \"payload\": {\"version\": \"2.0\", \"title\": \"Quicker\", \"highlights\": [\"It starts sooner\"]}}\n```"),
        (_, 0) => write("2.0.md", request.opening()),
        (_, 1) => call("publish_event", json!({ "event_type": "release.announced", "payload": { "version": "2.0", "text": "It is out." } })),
        _ => say("Done."),
    });
    let _runtime = world.reload_and_up();
    world.publish("release.tagged", json!({ "version": "2.0", "changes": ["Cache the index", "Fix a typo"] }));
    assert_eq!(world.settled()["egress"]["completed"], 1);
    assert_has(model.requests()[0].opening(), "- Cache the index\n- Fix a typo");
    assert_has(&world.read("announcements/2.0.md"), "\"Quicker\":\n\n- It starts sooner");
    let sent = got.lock().unwrap()[0].clone();
    assert_eq!(
        (sent.header("idempotency-key").unwrap(), &sent.body["payload"]["text"]),
        ("release-2.0".into(), &json!("It is out."))
    );
}

//! What a provider does wrong costs no work, and is never passed off as a result.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::support::*;

const AT_ONCE: &str = "retry-after-ms: 1\r\n";

#[track_caller]
fn assert_untouched(world: &World, id: &str) {
    let ask = world.ask(id);
    assert_eq!(json!([ask["status"], ask["attempts"], ask["holder"]]), json!(["open", 0, null]));
}

#[test]
fn ollama_is_the_default_and_is_told_not_to_truncate() {
    let world = World::linked(&["--review", "any"]);
    let model = world.ollama(true, obedient);
    assert_eq!(world.json(&["models"])[0]["default"], true);
    world.zz(&["models"]).ok().says("tiny:latest  0.4 GB  by tools  default");
    let id = world.post("create x.txt");
    world.work(&[]).ok();
    assert_eq!(world.landed(), [id]);
    let sent = model.conversation().body;
    assert_eq!(
        json!([sent["model"], sent["truncate"], sent["options"]["num_ctx"]]),
        json!(["tiny:latest", false, 8192])
    );
    assert_eq!(sent["messages"][2]["tool_calls"][0]["function"]["arguments"]["path"], "x.txt");
    assert_eq!(sent["messages"][3]["tool_name"], "write");
}

#[test]
fn the_flag_outranks_the_variable_which_outranks_the_config() {
    let world = World::linked(&[]);
    let _model = world.model(obedient);
    let default = |flags: &[&str]| {
        let models = world.json(&[&["models"], flags].concat());
        text(&models.as_array().unwrap().iter().find(|model| model["default"] == true).unwrap()["name"])
    };
    world.configure(json!({ "model": "small" }));
    assert_eq!(default(&[]), "small");
    world.set_env("ZZ_MODEL", "big");
    assert_eq!([default(&[]), default(&["--model", "small"])], ["big", "small"]);
}

#[test]
fn a_provider_that_is_not_set_up_says_what_to_do_and_costs_no_attempt() {
    let world = World::linked(&[]);
    let id = world.post("create x.txt");
    world.work(&[]).fails("Could not reach ollama").says("ollama serve");
    world.zz(&["models"]).fails("Could not reach ollama");
    world.work(&["--provider", "nobody"]).fails("no provider called `nobody`");
    world.work(&["--provider", "groq"]).fails("needs a key").says("GROQ_API_KEY");
    let _ollama = world.ollama(true, obedient);
    world.work(&["--model", "huge"]).fails("not found").says("ollama pull huge");

    world.set_env("OPENAI_API_KEY", "sk-wrong-key");
    let model = world.model(|_| Reply::Error(401, "", "Incorrect API key provided: sk-wrong-key"));
    let refused = world.work(&[]).fails("answered 401").says("Check the key in OPENAI_API_KEY");
    assert!(!refused.all().contains("sk-wrong-key"));
    assert_eq!(model.requests().len(), 1);
    assert_untouched(&world, &id);
}

#[test]
fn a_failed_run_still_prints_json_that_marks_the_failure() {
    let world = World::linked(&[]);
    let _model = world.model(|_| Reply::Error(401, "", "No key"));
    world.post("create x.txt");
    let failure = world.work(&["--json"]).fails("answered 401").json();
    assert_has(&text(&failure["error"]["message"]), "answered 401");
    assert_eq!(world.zz(&["ask", "show", "000", "--json"]).fails("No Ask").json()["error"]["kind"], "not_found");
}

#[test]
fn a_reply_that_stops_in_a_write_writes_nothing() {
    let world = World::linked(&[]);
    let half = || json!({ "path": "half.txt", "content": "A long text, of which only the start arrives." });
    let model = world.model(move |request| match request.number {
        0 => Reply::Dropped("write", half()),
        1 => Reply::CutByLength("write", half()),
        _ => obedient(request),
    });
    let id = world.post("create x.txt");
    world.work(&[]).ok();
    assert_eq!(model.requests()[1].body, model.requests()[0].body);
    assert_has(model.requests()[2].last(), "cut off");
    assert_eq!(world.lane_of(&id)["scope"], json!(["x.txt"]));
}

#[test]
fn replies_that_are_always_cut_do_not_pass_for_a_finished_task() {
    let world = World::linked(&[]);
    let _model = world.model(|request| match request.number {
        0 => obedient(request),
        _ => Reply::CutByLength("write", json!({ "path": "more.txt", "content": "more" })),
    });
    let id = world.post("create x.txt");
    world.work(&[]).fails("unusable replies");
    assert_eq!(world.in_shard(&id, "x.txt"), "x.txt");
}

#[test]
fn retry_after_is_obeyed() {
    let world = World::linked(&[]);
    let model = world.model(|request| match request.number {
        0 => Reply::Error(429, "retry-after: 2\r\n", "Slow down"),
        _ => obedient(request),
    });
    world.post("create x.txt");
    world.work(&[]).ok().says("1 to review");
    assert!(model.requests()[1].at - model.requests()[0].at >= Duration::from_secs(2));
}

#[test]
fn endless_rate_limits_stop_the_run_and_the_work_is_kept() {
    let world = World::linked(&[]);
    let _model = world.model(|request| match request.number {
        0 => obedient(request),
        _ => Reply::Error(429, AT_ONCE, "Slow down"),
    });
    let id = world.post("create x.txt");
    world.work(&[]).fails("answered 429: Slow down");
    assert_untouched(&world, &id);
    assert_eq!(world.in_shard(&id, "x.txt"), "x.txt");
}

#[test]
fn an_outage_pauses_a_standing_worker_until_it_is_over() {
    let world = World::linked(&[]);
    let is_down = Arc::new(AtomicBool::new(true));
    let seen = is_down.clone();
    let _model = world.model(move |request| match seen.load(Ordering::SeqCst) {
        true => Reply::Error(503, AT_ONCE, "Overloaded"),
        false => obedient(request),
    });
    let id = world.post("create x.txt");
    let worker = world.start(&["work", "--stdio"]);
    worker.wait_for("Pausing for");
    is_down.store(false, Ordering::SeqCst);
    worker.wait_for("submitted");
    assert_eq!(world.ask(&id)["attempts"], 1);
}

#[test]
fn a_request_that_alone_breaks_the_server_does_not_starve_the_queue() {
    let world = World::linked(&[]);
    let _model = world.model(|request| match request.task() {
        "create poison.txt" => Reply::Error(500, AT_ONCE, "Internal error"),
        _ => obedient(request),
    });
    let (poison, fine) = (world.post("create poison.txt"), world.post("create x.txt"));
    world.work(&[]).fails("3 attempts failed");
    assert_eq!(world.ask(&fine)["status"], "completed");
    assert_has(&text(&world.ask(&poison)["reason"]), "Internal error");
}

#[test]
fn a_history_that_is_too_long_is_cut_and_stays_valid() {
    const TOO_LONG: Reply = Reply::Error(400, "", "This model's maximum context length is 8192 tokens");
    for window in [9000, 0] {
        let world = World::linked(&[]);
        let model = world.model(move |request| match request.turn() {
            0 => call("bash", json!({ "command": "seq 5000 | tee numbers" })),
            _ if request.body.to_string().len() > window => TOO_LONG,
            _ => say("Done."),
        });
        world.post("Count");
        let ran = world.work(&[]);
        drop(if window > 0 { ran.ok().says("1 to review") } else { ran.fails("maximum context length") });
        let last = model.conversation();
        assert_eq!(last.messages()[3]["tool_call_id"], last.messages()[2]["tool_calls"][0]["id"]);
        assert!(last.last().starts_with("1\n2\n") && last.last().ends_with("5000\n[exit status 0]"));
        assert!(last.number < 8);
    }
}

#[test]
fn a_model_that_goes_in_circles_or_on_and_on_is_stopped_for_good() {
    for (period, limit, why, turns) in
        [(1, "60", "kept repeating", 8), (2, "60", "kept repeating", 8), (99, "5", "limit on turns", 5)]
    {
        let world = World::linked(&[]);
        let model =
            world.model(move |request| call("glob", json!({ "pattern": format!("{}", request.turn() % period) })));
        world.post("Do it");
        world.work(&["--max-turns", limit]).fails(why).says(&format!("After {turns} turns and {} tokens", turns * 110));
        world.work(&[]).ok();
        assert_eq!(model.requests().len(), turns);
    }
}

#[test]
fn a_provider_that_refuses_everything_stops_the_worker_and_costs_no_attempt() {
    let world = World::linked(&[]);
    world.model(|_| Reply::Error(400, "", "Unsupported value: temperature"));
    let id = world.post("create x");
    world.work(&[]).fails("Unsupported value").says("refuses every request");
    assert_eq!((&world.ask(&id)["status"], &world.ask(&id)["attempts"]), (&json!("open"), &json!(0)));
}

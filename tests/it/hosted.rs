//! Each hosted provider's own wire format, stalled streams, and the fallback model.

use std::io::Write;
use std::sync::{Arc, Mutex};

use crate::support::http::{Incoming, Outgoing};
use crate::support::*;

type Heard = Arc<Mutex<Vec<Incoming>>>;

/// A world whose `provider` gives `answers` in turn.
fn served(provider: &str, answers: Vec<Outgoing>) -> (World, Heard) {
    let (world, heard) = (World::small(), Heard::default());
    let log = heard.clone();
    let address = http::serve(move |incoming| {
        let mut log = log.lock().unwrap();
        log.push(incoming);
        answers[(log.len() - 1).min(answers.len() - 1)].clone()
    });
    let version = if provider == "anthropic" { "" } else { "/v1" };
    world.configure(
        json!({ "provider": provider, "base_url": format!("http://{address}{version}"), "api_key": "the-test-key" }),
    );
    (world, heard)
}

fn frames(frames: Value) -> Outgoing {
    let frame =
        |data: &Value| format!(": ping\r\ndata:{}\r\n\r\n", data.as_str().map_or(data.to_string(), str::to_owned));
    (200, "content-type: text/event-stream\r\n".into(), frames.as_array().unwrap().iter().map(frame).collect())
}

fn plain(status: u16, body: Value) -> Outgoing {
    (status, String::new(), body.to_string())
}

fn chunk(delta: Value, finish_reason: Value) -> Value {
    json!({ "choices": [{ "delta": delta, "finish_reason": finish_reason }] })
}

fn done() -> Outgoing {
    frames(
        json!([chunk(json!({ "content": "Done." }), json!("stop")), { "usage": { "completion_tokens": 1 } }, "[DONE]"]),
    )
}

const WRITE_X: &str = r#"{"path":"x","content":"é"}"#;

fn usage_of_a_run(world: &World) -> Value {
    let ran = world.json(&["run", "-i", "Do it"]);
    assert_eq!((&ran["result"], world.read("x")), (&json!("Done."), "é".into()));
    ran["metadata"]["usage"].clone()
}

fn claude(blocks: Vec<(Value, Vec<Value>)>, stop_reason: &str) -> Outgoing {
    let usage = json!({ "input_tokens": 5, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 100, "output_tokens": 1 });
    let mut events = vec![json!({ "type": "message_start", "message": { "usage": usage } }), json!({ "type": "ping" })];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        events.extend(
            deltas.into_iter().map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta })),
        );
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    events.push(
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": { "output_tokens": 9 } }),
    );
    frames(events.into_iter().chain([json!({ "type": "message_stop" })]).collect())
}

#[test]
fn anthropic_gets_cache_markers_and_its_thinking_back_also_after_a_restart() {
    let thinking = (
        json!({ "type": "thinking", "thinking": "" }),
        vec![json!({ "type": "signature_delta", "signature": "signed" })],
    );
    let pieces =
        [&WRITE_X[..9], &WRITE_X[9..]].map(|piece| json!({ "type": "input_json_delta", "partial_json": piece }));
    let call = (json!({ "type": "tool_use", "id": "toolu_1", "name": "write", "input": {} }), pieces.to_vec());
    let reply = claude(
        vec![(json!({ "type": "text", "text": "" }), vec![json!({ "type": "text_delta", "text": "Done." })])],
        "end_turn",
    );
    let error = |kind: &str, message: &str| json!({ "type": "error", "error": { "type": kind, "message": message } });
    let (world, heard) = served(
        "anthropic",
        vec![
            frames(json!([error("overloaded_error", "Overloaded")])),
            claude(vec![thinking, call], "tool_use"),
            reply.clone(),
            plain(400, error("invalid_request_error", "The block is bound to a different conversation")),
            reply,
        ],
    );
    assert_eq!(
        usage_of_a_run(&world),
        json!({ "input_tokens": 250, "output_tokens": 18, "total_tokens": 268, "cached_tokens": 200 })
    );
    world.zz(&["run", "-i", "Why?", "--continue", "--act-mode", "answer"]).ok();
    let heard = heard.lock().unwrap();
    let (second, last) = (&heard[2], &heard[4]);
    assert_eq!((second.path.as_str(), second.header("anthropic-version")), ("/v1/messages", Some("2026-10-21".into())));
    assert!(
        [second.header("x-api-key"), second.header("authorization")]
            .iter()
            .flatten()
            .any(|key| key.ends_with("the-test-key"))
    );
    assert_eq!(
        [&second.body["cache_control"]["type"], &second.body["system"][0]["cache_control"]["type"]],
        ["ephemeral"; 2]
    );
    assert_eq!(
        (&second.body["temperature"], &second.body["messages"][2]["content"][0]["tool_use_id"]),
        (&Value::Null, &json!("toolu_1"))
    );
    for request in [second, last] {
        assert_eq!(
            request.body["messages"][1]["content"][0],
            json!({ "type": "thinking", "thinking": "", "signature": "signed" })
        );
    }
    assert_eq!(last.body["thinking"]["block_binding"]["prefix_mismatch_behavior"], "drop_block");
}

#[test]
fn gemini_gets_its_thought_signature_back_and_its_usage_is_not_added_up() {
    let signature = json!({ "google": { "thought_signature": "signed" } });
    let mut pieces = [
        chunk(
            json!({ "tool_calls": [{ "id": "", "function": { "name": "write", "arguments": WRITE_X } }] }),
            Value::Null,
        ),
        chunk(json!({ "tool_calls": [{ "extra_content": signature }] }), json!("stop")),
    ];
    pieces
        .iter_mut()
        .for_each(|it| it["usage"] = json!({ "prompt_tokens": 50, "completion_tokens": 5, "total_tokens": 70 }));
    let busy = plain(
        429,
        json!([{ "error": { "code": 429, "message": "Please retry in 0.05s.", "status": "RESOURCE_EXHAUSTED" } }]),
    );
    let (world, heard) = served("gemini", vec![busy, frames(json!(pieces)), done()]);
    assert_eq!(usage_of_a_run(&world)["total_tokens"], 71);
    world
        .zz(&[
            "run",
            "-i",
            "More",
            "--continue",
            "--config",
            &world.sh("sed s/gemini/groq/ ~/.zz/config.json >../groq.json; echo ../groq.json"),
        ])
        .ok();
    assert_lacks(&heard.lock().unwrap()[3].body.to_string(), "signed");
    let body = &heard.lock().unwrap()[2].body;
    assert_eq!(
        (&body["model"], &body["messages"][2]["tool_calls"][0]["extra_content"]),
        (&json!("gemini-3.8-flash"), &signature)
    );
}

#[test]
fn groqs_refusal_of_a_call_goes_back_to_the_model() {
    let refusal = json!({ "error": { "code": "tool_use_failed", "message": "Missing path", "status_code": 400 } });
    let mut call = chunk(
        json!({ "tool_calls": [{ "index": 0, "id": "c", "function": { "name": "write", "arguments": WRITE_X } }] }),
        json!("tool_calls"),
    );
    call["x_groq"] = json!({ "usage": { "prompt_tokens": 50, "completion_tokens": 5, "prompt_tokens_details": { "cached_tokens": 30 } } });
    let (world, heard) = served("groq", vec![frames(json!([refusal])), frames(json!([call, "[DONE]"])), done()]);
    assert_eq!(
        usage_of_a_run(&world),
        json!({ "input_tokens": 50, "output_tokens": 6, "total_tokens": 56, "cached_tokens": 30 })
    );
    assert_has(&heard.lock().unwrap()[1].body.to_string(), "Missing path");
}

#[test]
fn replies_that_are_filtered_unparsed_or_too_large_are_not_taken_for_answers_and_numbers_are_text() {
    let filtered = frames(json!([chunk(json!({ "content": "Half" }), json!("content_filter: RECITATION"))]));
    let unparsed = plain(400, json!({ "error": { "code": "output_parse_failed", "message": "No" } }));
    let numeric = frames(json!([
        chunk(json!({ "content": "Port " }), json!(null)),
        chunk(json!({ "content": 80 }), json!("stop"))
    ]));
    let ran =
        served("gemini", vec![filtered, unparsed, numeric]).0.json(&["run", "-i", "Which?", "--act-mode", "answer"]);
    assert_eq!(ran["result"], "Port 80");
    assert!(ran["metadata"]["usage"]["input_tokens"].as_u64() > Some(100), "what no server has counted is estimated");

    let (world, heard) = served(
        "openai",
        vec![plain(429, json!({ "error": { "message": "The input or output tokens must be reduced" } }))],
    );
    world.zz(&["run", "-i", "Do it"]).fails("must be reduced").says("Split the task");
    assert_eq!(heard.lock().unwrap().len(), 1);
}

#[test]
fn cloudflare_gets_a_limit_and_one_affinity_and_its_spent_quota_is_not_retried() {
    let call = chunk(
        json!({ "tool_calls": [{ "index": 0, "id": "c", "function": { "name": "write", "arguments": WRITE_X } }] }),
        Value::Null,
    );
    let closing = chunk(
        json!({ "tool_calls": [{ "index": 0, "id": null, "type": null, "function": { "name": null } }] }),
        json!("tool_calls"),
    );
    let spent = plain(429, json!({ "errors": [{ "code": 3036, "message": "The day's neurons are used up" }] }));
    let (world, heard) = served("cloudflare", vec![frames(json!([call, closing, "[DONE]"])), done(), spent]);
    usage_of_a_run(&world);
    world.zz(&["run", "-i", "More"]).fails("neurons are used up");
    let heard = heard.lock().unwrap();
    assert!(
        heard.len() == 3
            && heard[1].body["max_tokens"].as_u64() > Some(256)
            && heard[1].body["messages"][2]["content"] == ""
    );
    assert_eq!(heard[0].header("x-session-affinity").unwrap(), heard[1].header("x-session-affinity").unwrap());
}

#[test]
fn models_lists_each_providers_own() {
    for (provider, listing, path) in [
        ("anthropic", json!({ "data": [{ "id": "first" }] }), "/v1/models?"),
        ("gemini", json!({ "data": [{ "id": "models/first" }] }), "/v1/models"),
        ("groq", json!({ "data": [{ "id": "first" }] }), "/v1/models"),
        ("cloudflare", json!({ "result": [{ "name": "first" }] }), "/models/search?"),
    ] {
        let (world, heard) = served(provider, vec![plain(200, listing)]);
        assert_eq!(world.json(&["models"])[0]["name"], "first");
        assert!(heard.lock().unwrap()[0].path.starts_with(path));
    }
}

#[test]
fn a_stream_that_stalls_is_timed_out() {
    let (world, listener) = (World::small(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    world.configure(json!({ "provider": "openai", "base_url": format!("http://{}", listener.local_addr().unwrap()), "stall_seconds": 1 }));
    std::thread::spawn(move || {
        let start = |mut stream: std::net::TcpStream| {
            let _ = std::io::Read::read(&mut stream, &mut [0; 64]);
            write!(stream, "HTTP/1.1 200 OK\r\n\r\ndata: {}\n\n", chunk(json!({ "content": "Hm" }), Value::Null))
                .map(|()| stream)
        };
        listener.incoming().flatten().map(start).collect::<Vec<_>>()
    });
    world.zz(&["run", "-i", "Do it"]).fails("sent nothing for 1s");
}

#[test]
fn the_fallback_carries_on_a_conversation_and_stands_in_for_a_server_that_is_down() {
    let world = World::linked(&[]);
    let model = world.model(|request| match (request.turn(), request.body["model"] == "spare") {
        (0, _) => write("x", "x"),
        (_, false) => Reply::Error(503, "retry-after: 0\r\n", "Overloaded"),
        (_, true) => say("Done."),
    });
    world.post("Do it");
    world.work(&["--fallback-model", "spare"]).ok().says("Carrying on with openai/spare").says("1 to review");
    assert_eq!(model.results().len(), 1);
    world
        .zz(&[
            "run",
            "-i",
            "Do it",
            "--provider",
            "ollama",
            "--fallback-provider",
            "openai",
            "--fallback-model",
            "spare",
        ])
        .ok();
    assert!(world.exists("x"));
}

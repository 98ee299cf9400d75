//! `zz serve`, over HTTP.

use super::*;

pub struct Server<'a> {
    world: &'a World,
    process: Background,
    pub origin: String,
    pub token: String,
}

impl<'a> Server<'a> {
    pub fn start(world: &'a World) -> Self {
        let process = world.start(&["serve", "--a2a-port", "0"]);
        wait_until("it has a token", || {
            process.log().split_once("until it stops").is_some_and(|it| it.1.contains('\n'))
        });
        let log = process.log();
        let origin = log.split_whitespace().find_map(|word| word.strip_suffix("/a2a/jsonrpc,")).unwrap().to_owned();
        Self { world, origin, token: log.split_whitespace().last().unwrap().to_owned(), process }
    }

    /// The status and the body.
    fn post(&self, headers: &[&str], body: &str) -> (String, String) {
        self.world.write("../body", body);
        let url = format!("{}/a2a/jsonrpc", self.origin);
        let mut args = vec!["-s", "-w", "%{stderr}%{http_code}", "--data-binary", "@../body", &url];
        args.extend(headers.iter().flat_map(|header| ["-H", header]));
        let ran = Ran::from(self.world.command("curl", &args).output().unwrap());
        (ran.stderr, ran.stdout)
    }

    fn bearer(&self) -> String {
        format!("Authorization: Bearer {}", self.token)
    }

    fn ask(&self, method: &str, params: Value) -> String {
        let version = if method.contains('/') { "A2A-Version: 0.3" } else { "A2A-Version: 1.0" };
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        self.post(&[&self.bearer(), version], &request.to_string()).1
    }

    fn call(&self, method: &str, params: Value) -> Value {
        self.ask(method, params).parse().unwrap()
    }
}

fn message(words: &str) -> Value {
    json!({ "message": { "kind": "message", "messageId": "m", "role": "user", "parts": [{ "kind": "text", "text": words }] } })
}

#[test]
fn it_needs_its_token_keeps_pages_out_and_refuses_bad_requests() {
    let world = World::small();
    let (model, server) = (world.model(obedient), Server::start(&world));
    assert!(server.origin.starts_with("http://127.0.0.1:"));
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "message/send", "params": message("Go") }).to_string();
    let bearer = server.bearer();
    for (headers, status) in [
        (&[][..], "401"),
        (&["Authorization: Bearer wrong"], "401"),
        (&[&bearer, "Origin: https://example.com"], "403"),
        (&[&bearer, "Host: example.com"], "403"),
    ] {
        assert_eq!(server.post(headers, &request).0, status, "{headers:?}");
    }
    assert_eq!(server.post(&[&bearer], &" ".repeat(17 << 20)).0, "413");
    for (version, body, code) in
        [("0.3", "{", "-32700"), ("0.3", "[]", "-32600"), ("2.0", &request, "-32009"), ("1.0", &request, "-32601")]
    {
        assert_has(&server.post(&[&bearer, &format!("A2A-Version: {version}")], body).1, code);
    }
    for (method, params, code) in [
        ("message/send", json!(1), -32602),
        ("message/send", message(""), -32602),
        ("GetTask", json!({ "id": "x" }), -32001),
    ] {
        assert_eq!(server.call(method, params)["error"]["code"], code);
    }
    assert!(model.requests().is_empty());
    server.process.signal(Signal::TERM);
    server.process.finish().ok();
}

#[test]
fn a_task_is_streamed_one_that_fails_verify_is_rolled_back_and_a_cancel_ends_its_command() {
    let world = World::small();
    let gate = world.gate();
    world.configure(json!({ "verify": "test ! -e bad" }));
    let wait = gate.command();
    let _model = world.model(move |request| match (request.task(), request.turn()) {
        ("create slow", 1) => bash(&wait),
        _ => obedient(request),
    });
    let server = Server::start(&world);
    let stream = server.ask("message/stream", message("create good"));
    let events = Vec::from_iter(stream.lines().filter_map(|it| it.strip_prefix("data: ")?.parse::<Value>().ok()));
    let (first, last) = (&events[0]["result"], &events.last().unwrap()["result"]);
    assert_eq!(
        [&first["kind"], &last["status"]["state"], &last["final"]],
        [&json!("task"), &json!("completed"), &json!(true)]
    );
    assert_has(&server.call("tasks/get", json!({ "id": first["id"] }))["result"]["artifacts"].to_string(), "+good");
    assert_eq!(server.call("tasks/cancel", json!({ "id": first["id"] }))["error"]["code"], -32002);

    assert_eq!(server.call("message/send", message("create bad"))["result"]["status"]["state"], "failed");
    let mut slow = message("create slow");
    slow["configuration"] = json!({ "blocking": false });
    let id = server.call("message/send", slow)["result"]["id"].take();
    gate.wait_for(1);
    assert_eq!(server.call("CancelTask", json!({ "id": id }))["result"]["status"]["state"], "TASK_STATE_CANCELED");
    gate.wait_for_visitors_to_end();
    assert_eq!(world.sh("git status --porcelain"), "?? good\n?? slow");
    assert_eq!(server.call("ListTasks", json!({}))["result"]["totalSize"], 3);
}

//! Retries, the event stream, and bad input.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use super::*;

#[test]
fn a_request_sent_again_with_its_key_gets_its_first_answer() {
    let team = Team::new();
    let api = team.api(YOU).with("Idempotency-Key: one");
    let answers = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(|| api.post_task("Do it").result())).map(|it| it.join().unwrap())
    });
    assert!(answers.iter().all(|answer| *answer == answers[0]));
    assert_eq!(team.the("work", "open"), answers[0]["id"]);
    api.post_task("Do something else").refuses(409, "came with another request");
    team.api(OTHER).with("Idempotency-Key: one").post_task("Do it").is(404);

    type Arguments = fn(&str) -> Value;
    let changes: [(_, Arguments, &[&str]); 2] = [
        ("repo_set", |words| json!({ "settings": { "description": words } }), &["repo", "set"]),
        (
            "ladder_write_rung",
            |words| json!({ "path": "a.txt", "kind": "file", "summary": words }),
            &["ladder", "show", "a.txt"],
        ),
    ];
    for (tool, arguments, show) in changes {
        for words in ["Earlier", "Later", "Earlier"] {
            team.api(YOU).with(&format!("Idempotency-Key: {tool} {words}")).call(tool, arguments(words)).is(200);
        }
        team.zz(show).ok().says("Later");
    }
}

#[test]
fn a_task_is_posted_claimed_and_landed_once_although_every_first_answer_is_lost() {
    let (team, keys) = (Team::with_flags(&[], &["--verify", "true"]), Arc::new(Mutex::new(HashSet::new())));
    let seen = keys.clone();
    let url = relay(vec![team.hub.address().to_owned()], move |request| {
        request
            .lines()
            .find(|line| line.starts_with("idempotency-key"))
            .is_some_and(|key| seen.lock().unwrap().insert(key.to_owned()))
    });
    let far = World::empty();
    far.set_env("ZZ_API_BASE", url);
    far.set_env("ZZ_ID", team.hub.id_of(&team, YOU));
    far.zz(&["repo", "clone", APP, "."]).ok();
    let (id, review) = far.propose("echo x >>x");
    far.approve(&review).says("landed on main");
    assert_eq!((team.sh("git pull -q; cat x"), team.landed()), ("x".into(), vec![id.clone()]));
    assert_eq!(
        [team.json(&["lane", "log"]).as_array().unwrap().len(), team.ask(&id)["fence"].as_u64().unwrap() as usize],
        [6, 1]
    );
    assert_eq!(team.zz(&["lane", "show", &id]).stdout.matches("claimed work").count(), 1);
    assert!(keys.lock().unwrap().len() > 8);
}

#[test]
fn the_event_stream_resumes_with_nothing_lost_or_repeated_and_keeps_secrets() {
    let team = Team::new();
    let (api, other) = (team.api(YOU), team.colleague(OTHER, None));
    fn next(lines: &mut impl Iterator<Item = String>) -> Value {
        serde_json::from_str(&lines.find(|line| line.starts_with("data: {\"")).unwrap()["data: ".len()..]).unwrap()
    }
    other.zz(&["repo", "create", "theirs"]).ok();
    team.post("before");
    let mut live = api.events("");
    live.find(|line| line == "event: ready");
    other.zz(&["repo", "ask", "theirs", "secret"]).ok();
    team.post("first");
    let first = next(&mut live);
    assert_eq!(first["payload"]["description"], "first");
    drop(live);

    let missed = Vec::from_iter((0..1200).map(|number| format!("task {number}")));
    team.zz_with_input(&["repo", "ask", "--from-file", "-"], missed.join("\n")).ok();
    let mut resumed = api.with(&format!("Last-Event-ID: {}", first["seq"])).events("");
    missed.iter().for_each(|task| assert_eq!(next(&mut resumed)["payload"]["description"], **task));
    api.call("token_revoke", json!({})).is(200);
    team.post("after");
    assert!(resumed.all(|line| !line.contains("after")));
}

#[test]
fn every_idle_worker_hears_of_an_ask_that_nobody_takes() {
    let team = Team::new();
    let api = team.api(YOU);
    let mut idle = Vec::from_iter((0..300).map(|_| api.events("?only=work")));
    idle.iter_mut().for_each(|lines| assert!(lines.any(|line| line == "event: work")));
    assert_has(&api.get("/metrics").body, "zz_event_streams 300");
    api.post_task("Nobody takes it").is(200);
    idle.iter_mut().for_each(|lines| assert!(lines.any(|line| line == "event: work")));

    let mut newcomer = team.api(OTHER).events("?only=work").filter(|line| line == "event: work");
    newcomer.next().unwrap();
    team.zz(&["repo", "grant", OTHER, "contributor"]).ok();
    newcomer.next().unwrap();
}

#[test]
fn bad_requests_get_a_refusal_with_its_cause() {
    let team = Team::new();
    let (api, post) = (team.api(YOU), format!("/api/repos/{APP}/tools/ask_post"));
    for body in [&b"{"[..], b"[]", b"null", b"\xff", b"{\"kind\":7}", "[".repeat(10_000).as_bytes()] {
        api.post(&post, body).refuses(400, "does not suit this tool");
    }
    let deep = (0..100).fold(json!(1), |inner, _| json!({ "a": inner }));
    api.call("ask_post", json!({ "kind": "note", "payload": deep })).refuses(400, "nested more than 64");
    Api::read(api.open("POST", &post, (64 << 20) + 1, b"")).refuses(413, "limit of 67108864 bytes");
    Api::read(Api::new(&team.hub, "").open("POST", "/api/tools/repo_list", 70_000, b""))
        .refuses(413, "limit of 65536 bytes");
    api.get(&post).is(405);

    for name in ["", ".", "..", "../up", "-x", "a b", "a.git", "a\0", "APP", &"x".repeat(101)] {
        assert!(
            matches!(api.post("/api/tools/repo_create", json!({ "name": name }).to_string()).status, 400 | 409),
            "{name}"
        );
    }
    for branch in ["", "a b", "../x", "a\n", "*"] {
        api.post("/api/tools/repo_create", json!({ "name": "new", "settings": { "branch": branch } }).to_string())
            .is(400);
    }
    for place in [
        "../hub",
        "%2e%2e/%2e%2e",
        "you@example.com/..%2f..%2fstate",
        "you@example.com/app%00",
        "%ff/%ff",
        "you@example.com/app/../app",
    ] {
        let paths = ["", "/ladder", "/info/refs?service=git-upload-pack", "/HEAD", "/objects/info/packs"]
            .map(|end| format!("/{place}{end}"));
        let answers = paths
            .iter()
            .map(|path| api.get(path))
            .chain([api.post(&format!("/api/repos/{place}/tools/ask_list"), "{}")]);
        answers.for_each(|answer| assert!((400..500).contains(&answer.status), "{place}: {answer:?}"));
    }
    let blob = team.sh("git rev-parse HEAD:a.txt");
    for commit in ["", "--all", "HEAD~9", &"0".repeat(40), &"1".repeat(64), &blob, "HEAD@{99}", ":/x"] {
        for tool in ["git_diff", "git_log", "git_show_file", "ladder_read"] {
            let answer = api.call(tool, json!({ "head": commit, "commit": commit, "path": "a.txt" }));
            assert!((400..500).contains(&answer.status), "{tool} {commit}: {answer:?}");
        }
    }
    for path in ["../../../etc/passwd", "/etc/passwd", "\0", ""] {
        assert!(api.call("git_show_file", json!({ "path": path })).result().is_null());
    }
    api.post(&format!("/{APP}/git-receive-pack"), "nonsense").is(400);
}

#[test]
fn a_caller_who_is_too_fast_is_told_and_holds_up_nobody_else() {
    let world = World::empty();
    let hub = Hub::start(&world, &["--max-rate", "2"]);
    let [you, other] = [YOU, OTHER].map(|person| Api::new(&hub, &hub.id_of(&world, person)));
    for api in [you, Api::new(&hub, ""), other] {
        api.post("/api/tools/repo_list", "").is(200);
        let refusal =
            (0..500).map(|_| api.post("/api/tools/repo_list", "")).find(|answer| answer.status != 200).unwrap();
        assert_has(&refusal.head, "retry-after: 1");
        refusal.refuses(429, "requests a second");
    }
}

#[test]
fn others_text_stays_text_in_the_pages() {
    let (team, hostile) = (Team::new(), "<script>alert(1)</script>\"'>\u{202e}");
    let (id, _) = team.propose(&format!("echo x >'<b>x' # {hostile}"));
    team.zz(&["repo", "set", "--public", "--description", hostile]).ok();
    team.zz(&["ladder", "edit", "a.txt", "--kind", "file", "--summary", hostile]).ok();
    let asked = "%22%3E%3Cscript%3Ealert";
    for page in [
        "/".to_owned(),
        format!("/?q={asked}"),
        format!("/{APP}"),
        format!("/{APP}/lanes/{id}"),
        format!("/{APP}/lanes/{asked}"),
    ]
    .into_iter()
    .chain(
        ["", "?path=a.txt", &format!("?q={asked}"), &format!("?path={asked}")]
            .map(|query| format!("/{APP}/ladder{query}")),
    ) {
        let answer = Api::new(&team.hub, "").get(&page);
        assert_has(&answer.body, "&lt;script&gt;alert");
        assert!(!answer.body.contains("<script") && !answer.body.contains('\u{202e}'), "{page}");
        assert_has(&answer.head, "default-src 'none'");
    }
}

/// `ZZ_FUZZ` sets how many requests each tool gets.
#[test]
#[ignore = "needs schemathesis"]
fn no_request_that_the_openapi_document_suggests_gets_a_server_error() {
    let team = Team::new();
    let (id, _) = team.propose("echo x >x");
    let (held, head) = (team.post("Do it"), text(&team.lane_of(&id)["head"]));
    team.zz(&["ask", "claim", &held]).ok();
    let token = team.hub.id_of(&team, YOU).rsplit(':').next().unwrap().to_owned();

    // Real names now and then, so that requests get past the first lookup.
    let mut document: Value = serde_json::from_str(&team.api(YOU).get("/api/openapi.json").body).unwrap();
    let real = [
        ("id", json!([held, id])),
        ("lane", json!(["_repo"])),
        ("head", json!([head])),
        ("commit", json!([head])),
        ("path", json!(["a.txt", "_repo"])),
    ];
    for operation in document["paths"].as_object_mut().unwrap().values_mut() {
        let Some(fields) = operation.pointer_mut("/post/requestBody/content/application~1json/schema/properties")
        else {
            continue;
        };
        for (name, values) in &real {
            fields
                .get_mut(name)
                .into_iter()
                .for_each(|schema| *schema = json!({ "anyOf": [{ "enum": values }, schema] }));
        }
    }
    team.write("../openapi.json", document.to_string());
    team.write("schemathesis.toml", "[parameters]\n\"path.owner\" = \"you@example.com\"\n\"path.repo\" = \"app\"\n");
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";
    let examples = std::env::var("ZZ_FUZZ").unwrap_or("8".into());
    let script = format!(
        "schemathesis run ../openapi.json --url {} -H 'Authorization: Bearer {token}' --checks {checks} --phases fuzzing --seed 1 \
        -n {examples} --no-shrink --suppress-health-check all --exclude-operation-id-regex 'events|_revoke'",
        team.hub.url
    );
    team.try_sh(&script).ok();
    assert_has(&team.hub.process.log(), r#""route":"lane_log","repo":"you%40example.com/app","status":200"#);
    assert_lacks(&team.hub.process.log(), r#""level":"error""#);
}

//! Onboarding from GitHub, whose API is faked at the wire.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};

use super::*;
use crate::support::http::{self, Incoming, Outgoing};

#[derive(Default)]
struct State {
    /// The body for each path below the repo's.
    pages: Vec<(&'static str, Value)>,
    /// Given once each, in place of the page.
    refusals: Vec<(&'static str, Outgoing)>,
    /// Each request, and the status that it got.
    log: Vec<(Incoming, u16)>,
}

impl State {
    fn answer(&mut self, request: &Incoming) -> Outgoing {
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        let place = path.strip_prefix("/repos/acme/shop").unwrap_or(path);
        if let Some(at) = self.refusals.iter().position(|(refused, _)| *refused == place) {
            return self.refusals.remove(at).1;
        }
        let (mut body, mut headers) = match self.pages.iter().find(|(known, _)| *known == place) {
            Some((_, body)) => (body.clone(), String::new()),
            None if place != path => (json!([]), String::new()),
            None => return (404, String::new(), json!({ "message": "Not Found" }).to_string()),
        };
        // Two items a page, whatever is asked for.
        if let Some(items) = body.as_array_mut() {
            let page: usize = query.strip_prefix("cursor=").map_or(0, |page| page.parse().unwrap());
            if items.len() > 2 * (page + 1) {
                let url = format!("http://{}{path}?cursor=", request.header("host").unwrap());
                headers += &format!("link: <{url}0>; rel=\"first\", <{url}{}>; rel=\"next\"\r\n", page + 1);
            }
            *items = items.iter().skip(2 * page).take(2).cloned().collect();
        }
        let etag = format!("\"{}\"", BuildHasherDefault::<DefaultHasher>::default().hash_one(body.to_string()));
        if request.header("if-none-match").as_ref() == Some(&etag) {
            return (304, headers, String::new());
        }
        (200, format!("{headers}etag: {etag}\r\n"), body.to_string())
    }
}

fn post(id: u32, body: &str, more: Value) -> Value {
    let at = format!("2026-01-{id:02}T00:00:00Z");
    let mut post = json!({
        "id": id, "number": id, "title": format!("Title {id}"), "body": body, "state": "open", "comments": 0,
        "user": { "login": "someone" }, "html_url": format!("https://github.com/acme/shop/issues/{id}"),
        "created_at": at, "updated_at": at,
    });
    post.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    post
}

fn github() -> (World, Arc<Mutex<State>>) {
    let world = World::with_files(&[("cart.py", CART)]);
    let comment = |id, body| post(id, body, json!({ "state": null }));
    let pull = post(4, "Rounds up", json!({ "merged_at": "2026-01-05T00:00:00Z" }));
    let issues = json!([
        post(1, "Totals are wrong", json!({ "comments": 3, "labels": [{ "name": "bug" }] })),
        post(2, "", json!({ "body": null, "user": null })),
        post(3, "Third", json!({ "comments": 1 })),
        post(4, "Rounds up", json!({ "pull_request": {} })),
    ]);
    let pages = vec![
        ("", json!({ "clone_url": format!("file://{}", world.clone.display()) })),
        (
            "/releases",
            json!([{ "tag_name": "v1", "name": "One", "body": "Notes" }, { "tag_name": "v2", "draft": true }]),
        ),
        ("/contributors", json!([{ "login": "someone", "contributions": 7 }])),
        ("/issues", issues),
        ("/issues/1/comments", json!([comment(11, "Me too"), comment(12, "And me"), comment(13, "Blame the giraffe")])),
        ("/issues/3/comments", json!([comment(14, "Late")])),
        ("/pulls", json!([pull])),
        ("/pulls/4/reviews", json!([post(15, "Fine", json!({ "state": "APPROVED" }))])),
        ("/pulls/4/comments", json!([post(16, "Why?", json!({ "state": null, "path": "cart.py" }))])),
    ];
    let state = Arc::new(Mutex::new(State { pages, ..State::default() }));
    let served = state.clone();
    let address = http::serve(move |request| {
        let mut state = served.lock().unwrap();
        let answer = state.answer(&request);
        state.log.push((request, answer.0));
        answer
    });
    world.set_env("GITHUB_API_URL", format!("http://{address}"));
    (world, state)
}

const BUILD: [&str; 4] = ["ladder", "build", "acme/shop", "--no-model"];

fn below(world: &World, path: &str) -> Vec<String> {
    all(&world.json(&["ladder", "show", "shop", path])["children"], "summary")
}

#[test]
fn each_piece_is_onboarded_in_a_lane_and_a_second_run_fetches_only_what_changed() {
    let (world, state) = github();
    world.set_env("GH_TOKEN", "sesame");
    world.zz(&BUILD).ok().says("1 file, 1 release, 2 contributors, 4 threads");
    assert_eq!(below(&world, "_repo/releases"), ["One\n\nNotes"]);
    assert_eq!(below(&world, "_repo/threads/1"), ["Me too", "And me", "Blame the giraffe"]);
    assert_eq!(below(&world, "_repo/threads/4"), ["approved: Fine", "cart.py: Why?"]);
    let hit = &world.json(&["ladder", "search", "shop", "giraffe"])[0];
    assert_eq!((&hit["kind"], &hit["summary"]), (&json!("ask"), &json!("Title 1 (open, bug)\n\nTotals are wrong")));
    assert_eq!(all(&world.json(&["lane", "list", "shop"]), "status").iter().filter(|it| *it == "merged").count(), 4);
    let first = std::mem::take(&mut state.lock().unwrap().log);
    assert!(first.iter().all(|(request, _)| request.header("authorization").unwrap() == "Bearer sesame"));
    assert!(first.iter().all(|(request, _)| request.header("user-agent").is_some()));
    world.sh("! grep -rq sesame ~/.zz");

    world.zz(&["ladder", "edit", "shop", "_repo/threads/3#someone 14", "--kind", "answer", "--summary", "Mine"]).ok();
    state.lock().unwrap().pages[3].1[2]["updated_at"] = "2026-02-01T00:00:00Z".into();
    world.zz(&BUILD).ok().says("4 threads");
    assert_eq!(below(&world, "_repo/threads/3"), ["Mine"]);
    let log = &state.lock().unwrap().log;
    let fetched: Vec<_> = log.iter().filter(|(_, status)| *status != 304).map(|(request, _)| &request.path).collect();
    assert_eq!(fetched, ["/repos/acme/shop/issues?cursor=1", "/repos/acme/shop/issues/3/comments?per_page=100"]);
}

#[test]
fn a_short_rate_limit_is_waited_out_and_a_long_one_is_resumed() {
    let (world, state) = github();
    let limited =
        |headers: &str| (403, headers.to_owned(), json!({ "message": "API rate limit exceeded" }).to_string());
    state.lock().unwrap().refusals = vec![
        ("/releases", limited("retry-after: 0\r\n")),
        ("/issues/3/comments", limited("x-ratelimit-remaining: 0\r\nx-ratelimit-reset: 9999999999\r\n")),
    ];
    world.zz(&BUILD).says("asks for a pause").says("GH_TOKEN").fails("rate limit exceeded");
    assert_eq!(below(&world, "_repo/threads").len(), 2);
    state.lock().unwrap().log.clear();
    world.zz(&BUILD).ok().says("4 threads");
    assert!(state.lock().unwrap().log.iter().all(|(request, _)| !request.path.contains("/issues/1/")));
    assert_eq!(world.json(&["ask", "list", "shop", "--status", "stuck"]), json!([]));
}

#[test]
fn refusals_name_their_cause_and_the_token_goes_to_no_other_server() {
    let (world, state) = github();
    world.zz(&["ladder", "build", "acme/absent", "--no-model"]).fails("404");
    let elsewhere = http::serve(|_| (200, String::new(), json!([{ "tag_name": "leaked" }]).to_string()));
    state.lock().unwrap().refusals = vec![
        ("", (401, String::new(), json!({ "message": "Bad credentials" }).to_string())),
        ("/releases", (200, format!("link: <http://{elsewhere}/more>; rel=\"next\"\r\n"), "[]".to_owned())),
    ];
    world.zz(&BUILD).fails("Bad credentials");
    world.zz(&BUILD).fails("another server");
}

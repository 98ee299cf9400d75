//! Moving a repo to a hub, and living with repos in both places.

use super::*;

#[test]
fn a_published_repo_keeps_its_lanes_ladder_and_open_work_and_leaves_the_rest_at_home() {
    let world = World::linked_here(&["--verify", "true"]);
    let (landed, review) = world.propose("echo x >x");
    world.approve(&review);
    let (pending, review) = world.propose("echo y >y");
    let after = text(&world.json(&["repo", "ask", "cat y >z", "--after", &pending, "--agent", OTHER])["id"]);
    world.zz(&["ladder", "edit", "a.txt", "--kind", "file", "--summary", "Counts to three"]).ok();
    world.sh("git remote add origin ../elsewhere; git tag v1; git checkout -qb private; git commit -q --allow-empty -m Private; git tag hidden; git checkout -q main; echo dirty >>b.txt");
    let shown =
        || [&["lane", "show", &landed][..], &["ladder", "show", "a.txt"]].map(|words| world.json(words).to_string());
    let (before, state, hub) = (shown(), world.state(), Hub::start(&world, &[]));
    hub.log_in(&world, "me@example.org");

    let published = world.json(&["repo", "publish", "--name", "shop"]);
    assert_eq!(
        json!([published["slug"], published["remote"], published["public"]]),
        json!(["me@example.org/shop", "hub", false])
    );
    assert_eq!(
        shown(),
        [before[0].replace(APP, "me@example.org/shop").replace(YOU, "me@example.org"), before[1].clone()]
    );
    assert_eq!((world.state(), world.sh("git remote get-url origin")), (state, "../elsewhere".into()));
    assert_eq!(world.ask(&after)["from"], "me@example.org[other]");
    assert_eq!(world.sh("git ls-remote --heads --tags hub | cut -f2"), "refs/heads/main\nrefs/tags/v1");
    assert_eq!(world.json(&["repo", "list"]).as_array().unwrap().len(), 1);
    world.zz(&["repo", "publish"]).fails("on a hub already");

    world.approve(&review).says("landed on main");
    world.run_tasks().ok();
    world.approve(&world.the("changeset_review", "open"));
    assert_eq!((world.sh("git pull -q; cat z"), world.landed()), ("y".into(), vec![landed, pending, after]));
}

#[test]
fn a_publish_that_fails_or_is_killed_loses_nothing_and_can_be_finished() {
    let world = World::linked_here(&[]);
    let (id, hub) = (world.post("Do it"), Hub::start(&world, &[]));
    let zz_id = hub.id_of(&world, YOU);
    let api = Api::new(&hub, &zz_id);
    world.set_env("ZZ_ID", zz_id);
    world.set_env("ZZ_API_BASE", &hub.url);
    api.post("/api/tools/repo_create", r#"{"name":"app"}"#).is(200);
    world.zz(&["repo", "publish"]).fails("already exists");
    world.zz(&["ask", "set", &id, "--priority", "1"]).ok();

    for step in ["git-receive-pack", "repo_import"] {
        let (reached, heard) = std::sync::mpsc::channel();
        world.set_env(
            "ZZ_API_BASE",
            relay(vec![hub.address().to_owned()], move |request| request.contains(step) && reached.send(()).is_ok()),
        );
        let publishing = world.start(&["repo", "publish", "--name", "moved"]);
        heard.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
        drop(publishing);
        world.zz(&["repo", "ask", "Too late"]).fails("on its way to a hub");
    }
    world.set_env("ZZ_API_BASE", &hub.url);
    world.zz(&["repo", "publish", "--name", "moved"]).ok();
    assert_eq!(json!([world.the("work", "open"), world.ask(&id)["repo"]]), json!([id, "you@example.com/moved"]));
}

#[test]
fn lists_show_both_places_and_what_is_local_neither_needs_nor_reaches_the_hub() {
    let team = Team::new();
    team.zz(&["repo", "create", "mine", "--local", "--description", "Parses dates"]).ok();
    team.zz(&["repo", "create", "shared", "--description", "Formats DATES"]).ok();
    team.zz(&["repo", "create", "mine"]).fails("already exists on this machine");
    let places = |words: &[&str]| {
        Vec::from_iter(team.json(words).as_array().unwrap().iter().map(|repo| repo["hub"].is_string()))
    };
    assert_eq!(
        [places(&["repo", "list", "dates"]), places(&["repo", "list", "--local"])],
        [vec![false, true], vec![false]]
    );
    team.sh("cd ..; zz repo ask mine 'echo x >x'; zz repo ask shared 'echo y >y'");
    assert_eq!(team.sh("cd ..; zz ask list | grep -c 'echo'"), "2");
    team.work(&["--repos", "mine,shared", "--exec", World::RUN_TASK]).ok().says("2 to review");

    let requests = || {
        team.hub
            .process
            .log()
            .lines()
            .filter(|line| line.contains("\"request\"") && !line.contains("/api/events"))
            .count()
    };
    let before = requests();
    team.sh("cd ..; zz repo clone mine; cd mine; zz repo ask word; zz ladder search dates; zz ask answer $(zz ask list --kind changeset_review | awk 'NR == 2 { print $1 }') --grant");
    assert_eq!(requests(), before);
    let Team { world, hub } = team;
    drop(hub);
    world.zz(&["repo", "ask", "mine", "Do it"]).ok();
    world.zz(&["repo", "list"]).fails("did not answer").says("--local");
    world.run(vec![say("Nothing to do.")], &["--act-mode", "review"]).0.says("without the hub's settings");
}

#[test]
fn another_machine_carries_on_from_what_a_lost_one_had_sent_to_verify() {
    let team = Team::new();
    let (other, gate) = (team.colleague(OTHER, Some("contributor")), team.gate());
    team.zz(&["repo", "set", "--verify", &gate.command()]).ok();
    other.configure(json!({ "lease_ms": 2500 }));
    let id = team.post("echo x >>x");
    let lost = other.start(&["work", "--exec", World::RUN_TASK]);
    gate.wait_for(1);
    assert_has(&team.api(YOU).call("shard_diff", json!({ "lane": team.ask(&id)["work_lane"] })).body, "+x");
    drop(lost);
    gate.open();
    team.start(&["work", "--poll-ms", "3600000", "--exec", World::RUN_TASK]).wait_for("submitted");
    team.approve(&team.the("changeset_review", "open"));
    assert_eq!(team.sh("git pull -q; cat x"), "x\nx");
}

#[test]
fn a_copy_that_has_arrived_stands_for_the_repo_only_if_nothing_has_happened_since() {
    for is_cancelled in [false, true] {
        let world = World::linked_here(&[]);
        let hub = Hub::start(&world, &[]);
        hub.log_in(&world, YOU);
        world.write(".git/config.lock", "");
        assert_eq!(world.zz(&["repo", "publish"]).code, Some(1));
        world.sh("rm .git/config.lock; git commit -q --allow-empty -m Later");
        if is_cancelled {
            world.zz(&["repo", "publish", "--cancel"]).ok();
            let id = world.post("Do it");
            world.zz(&["repo", "publish"]).fails("An earlier copy");
            assert!(world.json(&["ask", "set", &id, "--priority", "1", "--local"])["priority"] == 1);
        } else {
            world.zz(&["repo", "publish"]).ok();
            assert_eq!(world.sh("git log --format=%s @{upstream}.."), "Later");
        }
    }
}

#[test]
fn an_import_that_makes_no_sense_is_refused() {
    let team = Team::new();
    let (api, ask) = (team.api(OTHER), team.ask(&team.post("Do it")));
    let (root, place) =
        (team.json(&["lane", "show", "_repo"]), "/api/repos/other@example.com/theirs/tools/repo_import");
    api.post("/api/tools/repo_receive", r#"{"name":"theirs","settings":{},"created_at":"2027-01-01T00:00:00Z"}"#)
        .is(200);
    let token = api.headers.trim().rsplit(' ').next().unwrap();
    team.sh(&format!("git push -q http://x:{token}@{}/{OTHER}/theirs main", team.hub.address()));
    let import = |field: &str, value: Value| {
        let mut ask = ask.clone();
        ask[field] = value;
        api.post(
            place,
            json!({ "was": OTHER, "records": [{ "lane": root }, { "ask": ask }], "is_last": true }).to_string(),
        )
    };
    import("payload", Value::Null).refuses(400, "not a JSON object");
    import("id", json!("a b/*")).refuses(400, "cannot be an id");
    import("depends_on", json!(["gone"])).refuses(404, "No Ask matches");
    import("work_lane", json!("gone")).refuses(404, "No Lane matches");
    // Its id is also that of an Ask in another repo, which stays as it is.
    import("priority", json!(5)).is(200);
    let denied = api
        .post(&place.replace("repo_import", "ask_answer"), json!({ "id": ask["id"], "verdict": "deny" }).to_string());
    assert_eq!((text(&denied.result()["from"]), team.ask(&text(&ask["id"]))), ("other@example.com[you]".into(), ask));
}

#[test]
fn a_hubs_clone_is_never_taken_for_another_repo() {
    let team = Team::new();
    let other = team.colleague(OTHER, Some("contributor"));
    other.zz(&["repo", "create", "app", "--local"]).ok();
    assert_eq!(other.json(&["repo", "ask", "app", "Do it"])["repo"], APP);
    other.zz(&["repo", "add"]).fails("zz works in it as it is");
    other.zz(&["logout"]).ok();
    let url = format!("{}/{APP}", team.hub.url);
    for words in [&["ask", "list"][..], &["work", "--until-idle"], &["repo", "add"], &["repo", "clone", &url]] {
        other.zz(words).fails("you are not logged in there");
    }
    other.zz(&["repo", "add", "--local", "--name", "apart"]).ok();

    let (old, new) = (&team.hub.url, relay(vec![team.hub.address().to_owned()], |_| false));
    team.zz(&["login", &team.zz(&["login", "--link"]).ok().stdout.replace(old, &new)]).ok();
    team.zz(&["ask", "list"]).fails("If the hub has moved");
    team.sh(&format!("git remote set-url origin {new}/{APP}; git config --rename-section credential.{old} credential.{new}; git fetch"));
    team.the("work", "open");
}

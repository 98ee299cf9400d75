//! Invites, logins, agents and their tokens.

use std::sync::{Arc, Mutex};

use super::*;

fn tokens(team: &Team) -> Vec<(String, u64)> {
    let agents = team.json(&["agent", "list"]);
    agents.as_array().unwrap().iter().map(|it| (text(&it["username"]), it["tokens"].as_u64().unwrap())).collect()
}

fn login_link(log: &str) -> String {
    log.split_whitespace().find(|word| word.contains("/login/")).unwrap().to_owned()
}

#[test]
fn the_first_start_prints_an_invite_that_works_once_and_nobody_else_gets_in() {
    let world = World::empty();
    let hub = Hub::start(&world, &[]);
    let (link, nobody) = (text(&hub.ready["invite"]), Api::new(&hub, ""));
    nobody.get(link.trim_start_matches(&hub.url)).is(200);
    world.zz(&["login", &format!("{}/invite/{}", hub.url, "0".repeat(64))]).fails("is not from this hub");
    world.zz(&["login", &link]).ok().says("as you@example.com");
    world.zz(&["login", &link]).fails("has been used");
    assert_eq!(world.sh("stat -c %a ~/.zz/credentials.json"), "600");

    let token = text(&serde_json::from_str::<Value>(&world.read("../home/.zz/credentials.json")).unwrap()["token"]);
    hub.run(&world, &["backup", "../copy"]).ok();
    let (secret, invite) = (token.rsplit('_').next().unwrap(), link.rsplit('/').next().unwrap());
    world.sh(&format!("grep -rq {YOU} ../copy; ! grep -rq -e {secret} -e {invite} ../hub ../copy"));
    assert!(
        hub.process
            .log()
            .lines()
            .filter(|line| line.contains("\"request\""))
            .all(|line| !line.contains(secret) && !line.contains(invite))
    );

    let place = hub.place.clone();
    drop(hub);
    assert!(Hub::start_at(&world, place, "127.0.0.1:0", &[]).ready["invite"].is_null());
}

#[test]
fn a_login_waits_for_a_signed_in_browser_and_logout_revokes_it() {
    let team = Team::new();
    let (other, nobody) = (World::empty(), Api::new(&team.hub, ""));
    other.zz(&["login"]).fails("none is set");
    let login = other.start(&["login", "--api-base", team.hub.address()]);
    login.wait_for("five minutes");
    let (link, browser) = (login_link(&login.log()), Api::browser_of(&team.hub, &team, OTHER));
    let path = link.trim_start_matches(&team.hub.url);
    assert_has(&nobody.submit(path, "").is(303).head, "location: /sign-in");
    browser.with("Origin: http://127.0.0.1:1").submit(path, "").is(403);
    let code = login.log().split("shows ").nth(1).unwrap()[..9].to_owned();
    assert_has(&browser.get(path).body, &code);
    browser.submit(path, "").is(200);
    // The link alone gets an onlooker nothing.
    assert!(nobody.post("/api/login", json!({ "secret": path.rsplit('/').next() }).to_string()).result().is_null());
    login.finish().ok().says("as other@example.com");

    World::empty().zz(&["login", other.zz(&["login", "--link"]).ok().stdout.trim()]).ok().says("as other@example.com");
    team.zz(&["hub", "invite", OTHER, "--data", "../typo"]).fails("holds no hub");
    let saved = other.read("../home/.zz/credentials.json");
    assert_eq!(other.json(&["logout"])["revoked"], true);
    assert!(!other.exists("../home/.zz/credentials.json"));
    other.write("../home/.zz/credentials.json", saved);
    other.zz(&["agent", "list"]).fails("may have been revoked").says("zz login");
    drop(team);
    other.zz(&["logout"]).ok().says("could not be revoked");
}

#[test]
fn an_identity_comes_from_the_variable_then_the_file_then_as_then_the_login() {
    let team = Team::new();
    let poster = |flags: &[&str]| text(&team.json(&[&["repo", "ask", "Do it"], flags].concat())["from"]);
    let [first, second] = ["first", "second"].map(|name| team.json(&["agent", "create", name]));
    assert_eq!(first["username"], "you@example.com[first]");
    assert_eq!([poster(&[]), poster(&["--as", "third"])], [YOU, "you@example.com[third]"]);
    team.zz(&["repo", "ask", "Do it", "--as", "other@example.com[bot]"]).fails("not one of your agents");
    team.set_env("ZZ_ID_FILE", team.root.join("id").display());
    let id = text(&second["id"]);
    for saved in [format!("\u{feff}{id}\r\n\r\n"), format!("ZZ_ID='{id}'\n")] {
        team.write("../id", saved);
        assert_eq!(poster(&["--as", "third"]), "you@example.com[second]");
    }
    team.set_env("ZZ_ID", text(&first["id"]));
    assert_eq!(poster(&["--as", "third"]), "you@example.com[first]");
    team.zz(&["agent", "token", YOU]).fails("An agent may not manage");
}

#[test]
fn revoking_an_agent_or_removing_a_person_ends_their_tokens() {
    let team = Team::new();
    let made = [team.json(&["agent", "create", "ci"]), team.json(&["agent", "token", "ci"])]
        .map(|it| Api::new(&team.hub, &text(&it["id"])));
    team.zz(&["agent", "create", "CI"]).fails("already exists");
    team.zz(&["agent", "create", "a/b"]).fails("cannot be a username");
    made[1].post_task("Do it").is(200);
    made[1].call("agent_token", json!({ "username": "ci" })).is(403);
    assert_eq!(team.json(&["agent", "revoke", "ci"])["revoked"], 2);
    made.iter().for_each(|api| drop(api.post_task("Do it").is(401)));

    let bot = Api::new(&team.hub, &text(&team.json(&["agent", "token", "ci"])["id"]));
    let browser = Api::browser_of(&team.hub, &team, YOU);
    team.hub.run(&team, &["remove", YOU]).ok();
    team.hub.run(&team, &["people"]).ok().says("removed");
    team.zz(&["ask", "list"]).fails("may have been revoked");
    assert_eq!([bot.post_task("Do it").status, browser.get(&format!("/{APP}")).status], [401, 401]);
}

#[test]
fn a_derived_token_is_revoked_at_exit_and_expires_after_a_crash() {
    let world = World::linked_here(&[]);
    let hub = Hub::start_at(&world, vec![format!("--data={}/hub", world.root.display())], "127.0.0.1:0", &[]);
    hub.log_in(&world, YOU);
    world.zz(&["repo", "publish"]).ok();
    let (team, bot) = (Team { world, hub }, "you@example.com[bot]".to_owned());
    team.zz(&["repo", "ask", "echo x >x", "--as", "bot"]).ok();
    team.work(&["--as", "bot", "--exec", World::RUN_TASK]).ok();
    assert_eq!(tokens(&team), [(YOU.to_owned(), 1), (bot.clone(), 0)]);

    let gate = team.gate();
    team.post(&format!("echo $ZZ_ID >~/id; {}", gate.command()));
    let worker = team.start(&["work", "--as", "bot", "--exec", World::RUN_TASK]);
    gate.wait_for(1);
    drop(worker);
    let (left, database) = (
        Api::new(&team.hub, team.read("../home/id").trim()),
        rusqlite::Connection::open(team.root.join("hub/state/zz.db")).unwrap(),
    );
    let wait = |minutes: u32| {
        database.execute(&format!("UPDATE passes SET expires_at = expires_at - {minutes} * 60000"), []).unwrap()
    };
    for _ in 0..2 {
        wait(9);
        assert_eq!(left.post_task("Using it keeps it alive").result()["from"], *bot);
    }
    wait(11);
    left.post_task("Do it").is(401);
}

#[test]
fn a_loops_child_cannot_pass_for_a_person() {
    let team = Team::new();
    let (_, review) = team.propose("echo x >x");
    team.set_env("ZZ_ID", team.hub.id_of(&team, YOU));
    let tries = [
        format!("zz ask answer {APP} {review} --grant"),
        format!("zz agent token {YOU}; zz repo create leak --public"),
        format!("git push http://$ZZ_ID@{}/{APP} HEAD:refs/heads/mine", team.hub.address())
            .replace("$ZZ_ID", "x:${ZZ_ID#*:}"),
    ];
    let derive = format!(
        "curl -s -H \"Authorization: Bearer ${{ZZ_ID#*:}}\" -d {{}} {}/api/tools/token_derive >~/derived",
        team.hub.url
    );
    team.propose(&format!("{derive}; unset ZZ_AUTONOMOUS; echo y >y; ({}) >~/said 2>&1; true", tries.join("; ")));
    for refusal in
        ["Only a person may approve", "An agent may not manage", "may not choose", "You may not push refs/heads/mine"]
    {
        assert_has(&team.read("../home/said"), refusal);
    }
    let derived: Value = serde_json::from_str(&team.read("../home/derived")).unwrap();
    Api::new(&team.hub, &format!(":{}", text(&derived["result"]["token"])))
        .post_task("It ended with the loop's")
        .is(401);
}

#[test]
fn a_token_goes_only_to_the_hub_that_issued_it() {
    let (team, heard) = (Team::new(), Arc::new(Mutex::new(Vec::new())));
    let tokens = heard.clone();
    let elsewhere = http::serve(move |request| {
        tokens.lock().unwrap().push(request.header("authorization"));
        (
            200,
            String::new(),
            json!({ "result": if request.path == "/healthz" { json!({ "hub": "another" }) } else { json!([]) } })
                .to_string(),
        )
    });
    let asked = |server: &str| team.sh(&format!("printf 'protocol=http\\nhost={server}\\n' | zz credential get"));
    assert_has(&asked(team.hub.address()), "password=zzt_");
    assert_eq!(asked(&elsewhere.to_string()), "");

    team.set_env("ZZ_API_BASE", elsewhere);
    team.zz(&["repo", "list"]).ok();
    team.set_env("ZZ_ID", team.hub.id_of(&team, YOU));
    team.zz(&["repo", "list"]).fails("so it was not sent there");
    assert_eq!(*heard.lock().unwrap(), [None, None]);

    // Nothing is sent: the repo is on this machine.
    team.zz(&["repo", "create", "mine", "--local"]).ok();
    team.set_env("ZZ_API_BASE", "http://hub.invalid");
    team.zz(&["ask", "list", "mine"]).ok().says("is plain HTTP");
}

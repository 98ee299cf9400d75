//! Health, metrics, the log, shutting down, and backups.

use super::*;

#[test]
fn health_metrics_and_the_log_tell_what_happens() {
    let team = Team::new();
    let nobody = Api::new(&team.hub, "");
    team.post("Do it");
    assert_eq!(nobody.get("/healthz").result()["version"], env!("CARGO_PKG_VERSION"));
    let metrics = nobody.get("/metrics").is(200).body;
    for line in
        [r#"zz_requests_total{route="ask_post",status="200"} 1"#, r#"zz_asks{status="open"} 1"#, "zz_database_up 1"]
    {
        assert_has(&metrics, line);
    }
    assert_lacks(&metrics, "example.com");
    team.hub.process.wait_for("/metrics");
    let log = Vec::from_iter(team.hub.process.log().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let posted = log.iter().find(|line| line["route"] == "ask_post").unwrap();
    assert_eq!(json!([posted["agent"], posted["repo"], posted["status"]]), json!([YOU, APP, 200]));
    team.zz(&["hub", "--listen", team.hub.address(), "--data", "../second"]).fails("listen on");
}

#[test]
fn a_shutdown_finishes_its_requests_and_a_worker_rides_out_the_restart() {
    let team = Team::new();
    let (api, gate) = (team.api(YOU), team.gate());
    team.post(&format!("echo x >x; {}", gate.command()));
    let worker = team.start(&["work", "--poll-ms", "3600000", "--exec", World::RUN_TASK]);
    gate.wait_for(1);
    let body = json!({ "kind": "work", "payload": { "description": "echo y >y" } }).to_string();
    let mut slow = api.open("POST", &format!("/api/repos/{APP}/tools/ask_post"), body.len(), &body.as_bytes()[..5]);
    api.get("/healthz").is(200);

    let Team { world, hub } = team;
    let (place, address) = (hub.place.clone(), hub.address().to_owned());
    hub.process.signal(Signal::TERM);
    hub.process.wait_for("stopping");
    slow.write_all(&body.as_bytes()[5..]).unwrap();
    Api::read(slow).is(200);
    assert_lacks(&hub.process.finish().ok().all(), "broken off");
    gate.open();
    worker.wait_for("This waits for it");
    let _hub = Hub::start_at(&world, place, &address, &[]);
    world.post("echo z >z");
    wait_until("all three are done", || worker.log().matches("submitted").count() == 3);
    assert!(world.asks("work", "completed").iter().all(|ask| ask["fence"] == 1));
}

#[test]
fn a_backup_made_while_work_goes_on_restores_to_a_hub_that_carries_on() {
    let team = Team::new();
    let (landed, review) = team.propose("echo x >x");
    team.approve(&review);
    team.zz(&["ladder", "edit", "a.txt", "--kind", "file", "--summary", "Counts to three"]).ok();
    let (pending, review) = team.propose("echo y >y");
    team.sh(r#"git push -q origin "HEAD:refs/heads/$(printf 'caf\351')""#);
    let (api, is_done) = (team.api(YOU), std::sync::atomic::AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(std::sync::atomic::Ordering::SeqCst) {
                api.post_task("Meanwhile").is(200);
            }
        });
        let made = team.zz(&["hub", "backup", "../backup", "--data", "../hub"]);
        is_done.store(true, std::sync::atomic::Ordering::SeqCst);
        made.ok().says("1 repo");
    });
    team.hub.run(&team, &["backup", "../backup"]).fails("already there");
    team.hub.run(&team, &["restore", "../backup"]).fails("has people or repos already");
    team.zz(&["hub", "backup", "../other"]).fails("holds no hub");

    let Team { world, hub } = team;
    let address = hub.address().to_owned();
    drop(hub);
    world.sh("rm -r ../hub ~/.zz/mirrors");
    let mut place = vec![format!("--data={}/new", world.root.display())];
    place.extend(
        (Forge::chosen() == Forge::Postgres).then(|| format!("--database={}", Postgres::shared().new_database())),
    );
    world.zz(&Vec::from_iter(["hub", "restore", "../backup"].into_iter().chain(place.iter().map(String::as_str)))).ok();
    world.sh("rm -r ../backup");
    let _hub = Hub::start_at(&world, place, &address, &[]);
    world.zz(&["ladder", "show", "a.txt"]).ok().says("Counts to three");
    assert_eq!(world.json(&["repo", "asks"]).as_array().unwrap().len(), world.asks("work", "open").len() + 4);
    world.approve(&review);
    world.sh(r#"git pull -q; git -C ../new/repos/*.git fsck; git rev-parse "origin/$(printf 'caf\351')"; git ls-remote --exit-code origin "$(printf 'caf\351')""#);
    assert_eq!(world.landed(), [landed, pending]);
}

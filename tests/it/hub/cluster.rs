//! Several hubs on one PostgreSQL.

use std::collections::BTreeSet;

use super::*;

fn two_hubs(world: &World, database: &Postgres) -> [Hub; 2] {
    let (root, url) = (world.root.display(), database.new_database());
    let place =
        |name| vec![format!("--data={root}/{name}"), format!("--repos={root}/repos"), format!("--database={url}")];
    ["first", "second"].map(|name| Hub::start_at(world, place(name), "127.0.0.1:0", &[]))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn one_hub_wakes_the_others_workers_also_after_the_database_has_restarted() {
    let (world, database) = (World::empty(), Postgres::start());
    let [first, second] = two_hubs(&world, &database);
    let id = first.id_of(&world, YOU);
    world.set_env("ZZ_ID", &id);
    world.set_env("ZZ_API_BASE", &second.url);
    world.zz(&["repo", "create", "app"]).ok();
    let (worker, api) =
        (world.start(&["work", "--poll-ms", "3600000", "--exec", World::RUN_TASK]), Api::new(&first, &id));
    for round in 1..=3 {
        api.post_task("echo x >x").is(200);
        wait_until("it is done", || worker.log().matches("submitted").count() == round);
        database.crash();
        api.get("/healthz").refuses(503, "database");
        database.resume();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_claim_passes_over_an_ask_that_another_hub_has_locked() {
    let (world, url) = (World::empty(), Postgres::shared().new_database());
    let hub = Hub::start_at(&world, vec![format!("--database={url}")], "127.0.0.1:0", &[]);
    let api = Api::new(&hub, &hub.id_of(&world, YOU));
    api.post("/api/tools/repo_create", r#"{"name":"app"}"#).is(200);
    let [locked, free] = ["first", "second"].map(|task| text(&api.post_task(task).result()["id"]));
    let mut rival = postgres::Client::connect(&url, postgres::NoTls).unwrap();
    rival.batch_execute(&format!("BEGIN; SELECT 1 FROM asks WHERE id = '{locked}' FOR UPDATE")).unwrap();
    let next = || api.call("ask_claim_next", json!({ "lease_ms": 60_000 })).result();
    assert_eq!([next()["claimed"]["ask"]["id"].take(), next()], [json!(free), json!("soon")]);
    rival.batch_execute("ROLLBACK").unwrap();
    assert_eq!(next()["claimed"]["ask"]["id"], locked);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn eight_workers_lose_and_double_nothing_when_a_hub_is_killed_and_the_database_restarts() {
    const TASKS: usize = 32;
    let (world, database) = (World::empty(), Postgres::start());
    let hubs = two_hubs(&world, &database);
    let url = relay(Vec::from_iter(hubs.iter().map(|hub| hub.address().to_owned())), |_| false);
    let id = hubs[0].id_of(&world, YOU);
    let machine = |world: &World| {
        world.set_env("ZZ_ID", &id);
        world.set_env("ZZ_API_BASE", &url);
        world.configure(json!({ "lease_ms": 10_000 }));
    };
    machine(&world);
    world.zz(&["repo", "create", "app", "--verify", "test $(cat done* | sort | uniq -d | wc -l) = 0"]).ok();
    world.zz(&["repo", "clone", "app", "."]).ok();
    let machines = [(); 8].map(|()| World::empty());
    let _models = machines.each_ref().map(|world| {
        machine(world);
        world.model(|request| match request.turn() {
            _ if request.is_review() => obedient(request),
            0 => bash(&format!("echo {0} >done{0}", request.task().trim_start_matches("task "))),
            _ => say("Done."),
        })
    });
    let workers = machines.each_ref().map(|world| world.start(&["work", "app"]));

    let (mut posted, mut hubs) = (BTreeSet::new(), Vec::from(hubs));
    let landed =
        || world.json(&["lane", "list"]).as_array().unwrap().iter().filter(|lane| lane["status"] == "merged").count();
    for number in 0..TASKS {
        posted.insert(world.post(&format!("task {number}")));
        if number == TASKS / 2 {
            wait_until("some have landed", || landed() > 0);
            drop(hubs.remove(0));
        }
        if number == TASKS * 3 / 4 {
            database.crash();
            std::thread::sleep(std::time::Duration::from_millis(500));
            database.resume();
        }
    }
    (1..=TASKS).for_each(|count| wait_until("another has landed", || landed() >= count));
    assert!(workers.iter().filter(|worker| worker.log().contains("claimed")).count() > 2);

    world.sh("git pull -q; git -C ../repos/*.git fsck");
    assert_eq!((world.landed().len(), BTreeSet::from_iter(world.landed())), (TASKS, posted));
    assert_eq!(world.sh("cat done* | sort -u | wc -l"), TASKS.to_string());
    let log = world.json(&["lane", "log"]);
    let steps =
        Vec::from_iter(log.as_array().unwrap().iter().map(|entry| format!("{} {}", entry["type"], entry["ask"])));
    assert_eq!([steps.len(), BTreeSet::from_iter(&steps).len()], [6 * TASKS; 2]);
}

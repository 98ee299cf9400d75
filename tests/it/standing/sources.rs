use jiff::Timestamp;

use super::*;

fn names(world: &World) -> Vec<String> {
    world.events("file.created").iter().map(|event| text(&event["payload"]["name"])).collect()
}

/// As if the runtime had last looked at its schedules that many seconds ago.
fn set_back(world: &World, seconds: u64) {
    let until = Timestamp::now() - std::time::Duration::from_secs(seconds);
    world.sql(&format!("UPDATE marks SET value = json_set(value, '$.until', '{until}') WHERE scope = 'schedules'"));
}

#[test]
fn five_missed_times_make_one_catch_up_or_none_and_a_restart_repeats_nothing() {
    let world = World::empty();
    let cron = (Timestamp::now() - std::time::Duration::from_secs(6 * 3600)).strftime("%M %H * * *").to_string();
    world.agent("keen", &format!("schedules: [{{cron: '{cron}', catchup: latest}}]"), "{{ event.payload.timestamp }}");
    let (model, runtime) = world.agent("lax", &format!("schedules: [{{cron: '{cron}'}}]"), "").start_agents();
    drop(runtime);
    assert_eq!(world.json(&["event", "list"]), json!([]), "nothing from before its activation");
    for _ in 0..2 {
        set_back(&world, 5 * 86_400);
        let _runtime = world.up();
        assert_eq!(world.settled()["runs"]["completed"], 1);
    }
    let missed = ["keen", "lax"].map(|slug| {
        Value::from_iter(world.events(&format!("agent.{slug}.missed")).iter().map(|it| it["payload"]["count"].clone()))
    });
    assert_eq!(missed, [json!([4]), json!([5])]);
    let fired: Timestamp = model.conversation().opening().parse().unwrap();
    assert_eq!(Timestamp::now().duration_since(fired).as_secs() / 3600, 6);
}

#[test]
#[ignore = "waits for the next minute"]
fn a_runtime_wakes_for_its_schedule() {
    let world = World::empty();
    let (model, _runtime) = world
        .agent("a", "schedules: [{cron: '* * * * *', timezone: Asia/Kolkata}]", "{{ event.payload.timestamp }}")
        .start_agents();
    std::thread::sleep(std::time::Duration::from_secs(5));
    world.wait_for_runs(1);
    assert!(model.conversation().opening().ends_with(":00+05:30"));
}

#[test]
fn a_file_is_announced_once_when_it_is_whole_also_if_it_came_while_the_runtime_was_down() {
    let world = World::empty();
    world.write("inbox/old.txt", "there before");
    world.agent(
        "texts",
        "accepts: [{event: file.created, filter: {dir: ./inbox/, glob: '*.txt'}}]",
        r#"read {"path": {{ event.payload.path | tojson }} }"#,
    );
    let (model, runtime) =
        world.agent("other", "accepts: [{event: file.created, filter: {dir: ~/drop}}]", "").start_agents();
    let mut slow = std::fs::File::create(world.clone.join("inbox/slow.txt")).unwrap();
    let mut grow = |part: &str| std::io::Write::write_all(&mut slow, part.as_bytes()).unwrap();
    grow("first half, ");
    world.sh("cd inbox; echo more >>old.txt; touch .hidden.txt x.txt.part; mkdir sub.txt; echo >picture.png");
    wait_until("a whole file is announced", || !names(&world).is_empty());
    grow("second half");
    drop(slow);
    world.wait_for_runs(1);
    assert_eq!(
        (names(&world), model.results()),
        (vec!["picture.png".into(), "slow.txt".into()], vec!["first half, second half".into()])
    );

    drop(runtime);
    world.sh("cd inbox; echo more >>slow.txt; echo new >new.txt; mv new.txt old.txt; echo >~/drop/a");
    let _runtime = world.up();
    world.wait_for_runs(3);
    world.sh("rm -r inbox; mkdir -p inbox; echo >inbox/again.txt");
    world.wait_for_runs(4);
    assert_eq!(names(&world)[2..], ["old.txt", "a", "again.txt"]);
}

#[test]
fn a_file_that_a_run_makes_is_in_that_runs_chain() {
    let world = World::empty();
    let steps = r#"{% if event.payload.name == "a" %}write {"path": "inbox/b", "content": "b"}
{%- elif event.payload.name == "b" %}bash echo >inbox/$((1 + 2)){% endif %}"#;
    let (_model, _runtime) =
        world.agent("a", "accepts: [{event: file.created, filter: {dir: inbox}}]", steps).start_agents();
    world.write("inbox/a", "a");
    world.wait_for_runs(3);
    assert_eq!(
        Value::from_iter(world.events("file.created").iter().map(|it| it["cause"]["depth"].clone())),
        json!([null, 1, 2])
    );
}

#[test]
fn the_repos_news_comes_once_also_from_while_the_runtime_was_down() {
    let world = World::linked(&[]);
    let (before, review) = world.propose("echo x >x");
    let (_model, runtime) =
        world.agent("a", "accepts: [zz.ask.posted, zz.ask.stuck, zz.changeset.landed]", "").start_agents();
    world.approve(&review);
    world.wait_for_runs(1);
    drop(runtime);
    let id = world.post("false");
    assert_eq!(world.run_tasks().code, Some(1));
    for _ in 0..2 {
        let _runtime = world.up();
        world.wait_for_runs(3);
    }
    let events = world.json(&["event", "list"]);
    let seen = Value::from_iter(events.as_array().unwrap().iter().map(|it| json!([it["type"], it["payload"]["task"]])));
    assert_eq!(seen, json!([["zz.changeset.landed", before], ["zz.ask.posted", id], ["zz.ask.stuck", id]]));
    assert_eq!(events[0]["payload"]["commit"], world.sh("git rev-parse main"));
}

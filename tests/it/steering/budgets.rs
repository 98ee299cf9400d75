//! Budgets and stats. Each reply of the model counts 100 tokens in and 10 out.

use super::*;

fn endless(request: &model::Request) -> Reply {
    write(&format!("file{}", request.number), "x")
}

#[test]
fn a_task_stops_in_the_turn_that_reaches_its_budget() {
    let world = World::linked(&[]);
    world.set_env("ZZ_MODEL", "big");
    let (model, id) = (world.model(endless), world.post("Go on for ever"));
    world.zz(&["repo", "budget", "--ask", "5usd"]).fails("needs the prices");
    assert_eq!(world.zz(&["repo", "budget", "--ask", ""]).code, Some(2));
    world.zz(&["repo", "budget", "--ask", "300"]).ok();
    world.work(&[]).fails("budget per ask");
    assert_eq!((model.requests().len(), world.in_shard(&id, "file2")), (3, "x".to_owned()));

    world.zz(&["repo", "budget", "--ask", "1usd", "--price", "small=1/1"]).ok();
    world.zz(&["ask", "retry", &id]).ok();
    world.work(&[]).fails("no price for openai/big");
    world.zz(&["repo", "budget", "--price", "big=1000/10000"]).ok();
    world.work(&[]).fails("($1.00) is used up");
    assert_eq!(model.requests().len(), 5);
    world.zz(&["stats"]).ok().says("openai/big").says("550").says("$1.00");
}

#[test]
fn a_workers_or_a_days_budget_leaves_the_task_for_later() {
    let world = World::linked(&[]);
    world.set_env("ZZ_MODEL", "big");
    let (model, id) = (world.model(endless), world.post("Go on for ever"));
    world.zz(&["repo", "budget", "--worker", "200", "--day", "0.3k"]).ok();
    for (agent, budget, requests) in [("one", "per worker", 2), ("one", "per worker", 2), ("two", "per day", 3)] {
        world.work(&["--as", agent]).ok().says(budget);
        assert_eq!(model.requests().len(), requests);
    }
    assert_eq!([&world.ask(&id)["status"], &world.ask(&id)["attempts"]], [&json!("open"), &json!(0)]);
    assert_eq!(world.json(&["ps"])[0]["tokens"], 330);
}

#[test]
fn stats_count_what_was_approved_the_first_time() {
    let world = World::linked(&[]);
    world.set_env("ZZ_MODEL", "big");
    let _model = world.model(obedient);
    ["create one", "create two"].into_iter().for_each(|task| drop(world.post(task)));
    world.work(&["--as", "bot"]).ok();
    let reviews = world.asks("changeset_review", "open");
    world.approve(&text(&reviews[0]["id"]));
    world.zz(&["ask", "answer", &text(&reviews[1]["id"]), "--deny", "Again", "--follow-up"]).ok();
    world.work(&["--as", "bot"]).ok();
    world.approve(&world.the("changeset_review", "open"));
    let mut stats = world.json(&["stats"]);
    assert!(stats[0]["millis"].take().as_u64() > Some(0));
    let expected = json!([{
        "agent": "you@example.com[bot]", "model": "openai/big", "landed": 2, "reviewed": 2, "approved_first_time": 1,
        "reverted": 0, "millis": null, "tokens": 660, "usd": null,
    }]);
    assert_eq!(stats, expected);
}

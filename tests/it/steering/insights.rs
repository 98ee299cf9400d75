//! Norms and traps.

use super::*;

#[test]
fn an_insight_reaches_the_author_and_the_reviewer_of_a_change_to_its_paths_and_the_ladder() {
    let world = World::linked(&["--review", "any"]);
    world.zz(&["insight", "app", "--norm", "Keep it short"]).ok();
    world.zz(&["insight", "--trap", "It is counted by line", "--path", "a.txt"]).ok();
    world.zz(&["insight", "--norm", "Ask security", "--path", "auth/"]).ok();
    let unrelated = world.json(&["insight", "--norm", "Use tabs", "--path", "*.go"]);
    world.zz(&["insight", "--norm", "x", "--path", "["]).fails("not a glob");
    world.zz(&["insight", "--norm", " "]).fails("A note has");
    world.zz(&["ladder", "show", "a.txt"]).ok().says("It is counted by line");

    let model = world.model(scripted(vec![write("auth/new", "x")]));
    world.post("Look at `a.txt`, then add a file");
    world.work(&[]).ok();
    let (author, reviewer) = (model.conversation(), model.requests().pop().unwrap());
    ["Keep it short", "trap for a.txt: It is counted"].into_iter().for_each(|part| assert_has(author.opening(), part));
    [author.last(), reviewer.opening()].into_iter().for_each(|told| assert_has(told, "Ask security"));
    assert!(!author.opening().contains("Ask security") && !model.heard().contains("Use tabs"));
    world.zz(&["context", "-i", "Mend main.go"]).ok().says("Use tabs");
    world.zz(&["insight", "remove", &text(&unrelated["id"])]).ok();
    assert_eq!(world.json(&["insight", "list"]).as_array().unwrap().len(), 3);
}

#[test]
fn an_agents_insight_counts_only_once_its_change_has_landed_or_it_is_accepted() {
    let world = World::linked(&[]);
    let counts = || Vec::from_iter(world.json(&["insight"]).as_array().unwrap().iter().map(|it| it["counts"] == true));
    let loose = text(&world.json(&["insight", "--as", "bot", "--norm", "Trust me"])["id"]);
    let model = world
        .model(scripted(vec![call("insight", json!({ "kind": "trap", "note": "Clocks drift" })), write("new", "x")]));
    let id = world.post("Add a file");
    world.work(&[]).ok();
    let review = world.the("changeset_review", "open");
    assert_has(&text(&world.ask(&review)["payload"]["summary"]), "trap: Clocks drift");
    assert_lacks(&model.heard(), "Trust me");
    assert_eq!(counts(), [false, false]);
    world.approve(&review);
    assert_eq!(counts(), [false, true]);
    world.try_sh(&format!("ZZ_AUTONOMOUS=1 zz insight accept {loose}")).fails("An agent may not");
    world.zz(&["insight", "accept", &loose]).ok();
    world.zz(&["roll", &id, "--yes"]).ok();
    assert_eq!(counts(), [true, false]);
}

#[test]
fn a_reviewer_keeps_a_comment_as_a_norm_with_one_key() {
    let world = World::linked(&[]);
    world.propose("echo shouting >'[id].txt'");
    let mut app = Terminal::open(&world, &["review"]);
    app.wait_for("+ shouting").insist("c", "It goes to the agent").press("Do not shout\r").wait_for("1 comment");
    app.press("N").wait_for("Kept as norm");
    world.zz(&["context", "-i", "Mend [id].txt"]).ok().says("Do not shout");
}

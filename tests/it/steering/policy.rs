//! Who may approve, by path.

use super::*;

fn set(world: &World, glob: &str, review: &str) -> Ran {
    world.zz(&["repo", "policy", "set", glob, review])
}

#[test]
fn the_strictest_rule_of_any_file_decides_and_a_move_counts_on_both_sides() {
    let world = World::with_files(&[("auth/login", "x\n"), ("docs/old.md", "old\n"), ("main.c", "c\n")]);
    world.link(&["--review", "person"]);
    [("*.md", "any"), ("tests/", "any"), ("auth", "person"), ("gone", "any"), ("gone", "default")]
        .into_iter()
        .for_each(|(glob, review)| drop(set(&world, glob, review).ok()));
    ["a[", "!x", "", "../x"].into_iter().for_each(|glob| drop(set(&world, glob, "any").fails("is not a glob")));
    world.try_sh("ZZ_AUTONOMOUS=1 zz repo policy set auth any").fails("An agent may not");
    world.zz(&["repo", "policy", "show"]).ok().says("tests/").says("any other path");
    let tasks = [
        "echo >docs/new.md; mkdir tests; touch tests/t",
        "touch AUTH.md; mkdir Auth; touch Auth/x.md",
        "mv auth/login docs/login.md",
        "touch y.md main.h",
    ];
    let ids = tasks.map(|task| world.post(task));
    let _model = world.model(obedient);
    world.run_tasks().ok();
    assert_eq!(ids.map(|id| world.state_of(&id)), ["merged", "review", "review", "review"]);
    let review = text(&world.asks("changeset_review", "open")[0]["id"]);
    world.try_sh(&format!("ZZ_AUTONOMOUS=1 zz ask answer {review} --grant")).fails("Only a person");
    world.approve(&review);
    assert_eq!((world.landed().len(), world.orders("SET").len()), (2, 5));
}

#[test]
fn an_approval_does_not_follow_a_file_into_a_stricter_path() {
    let world = World::linked(&["--review", "any"]);
    set(&world, "auth/", "person").ok();
    let (id, _) = world.propose("echo four >>a.txt");
    world.sh("mkdir auth; git mv a.txt auth; git commit -qm Move");
    let _model = world.model(obedient);
    world.work(&[]).ok();
    assert_eq!((world.landed().len(), world.state_of(&id)), (0, "review".to_owned()));
    assert_eq!(world.lane_of(&id)["scope"], json!(["auth/a.txt"]));
}

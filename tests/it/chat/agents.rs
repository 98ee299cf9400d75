//! Sub-agents.

use super::*;

/// A lead that hands `errands` to sub-agents when it is told to, and applies the proposal that comes back.
fn lead(errands: Value) -> impl Fn(&Request) -> Reply {
    move |request| {
        let proposal = request.last().split("with the id ").nth(1).map(|rest| &rest[..7]);
        match (latest(request), proposal) {
            (("delegate", 0), _) => call("agent_dispatch", json!({ "agents": errands })),
            (("delegate", 1), Some(id)) => call("proposal_apply", json!({ "id": id })),
            _ => literal(request),
        }
    }
}

#[test]
fn they_run_side_by_side_away_from_the_users_files_and_a_patch_comes_back_as_a_proposal() {
    let world = World::small();
    let gate = world.gate();
    let coder = |name: &str| json!({ "role": "coder", "task": format!("run echo {name} >{name}; {}", gate.command()) });
    let model =
        world.model(lead(json!([coder("left"), coder("right"), { "role": "explorer", "task": "write sneaky 1" }])));
    let mut app = chat(&world, &["--mode", "yolo"]);
    app.send("delegate", "(coder) starts");
    gate.wait_for(2);
    app.send("/smallfry list", "working | coder | run echo right");
    assert_eq!(world.sh("git status --short"), "");
    gate.open();
    app.wait_for("Heard delegate").wait_for("+ left");
    assert_eq!(world.sh("git status --short"), "?? left");
    assert!(model.requests().iter().all(|it| it.tools().contains(&"agent_dispatch") == (latest(it).0 == "delegate")));
    app.wait_until_gone(BUSY).send("/undo", "before turn 1").press("f").wait_for("Put back left");
}

#[test]
fn one_is_stopped_alone_and_an_interrupted_batch_is_resumed_after_a_restart() {
    let world = World::small();
    let gate = world.gate();
    let slow = json!({ "role": "coder", "task": format!("run {}", gate.command()) });
    let model = world.model(lead(json!([slow, slow, { "role": "reviewer", "task": "look" }])));
    let mut app = chat(&world, &["--mode", "yolo"]);
    app.send("delegate", "done, after");
    gate.wait_for(2);
    let screen = app.screen().contents();
    let id = screen.split_whitespace().find(|word| word.starts_with("smallfry-")).unwrap();
    app.send(&format!("/smallfry stop {id}"), &format!("{id} stopped"))
        .send(&format!("/subagent info {id}"), "Stop requested  yes");
    app.press(ESC).wait_for("Interrupted.").press("/exit\r").finish();

    gate.open();
    let mut app = chat(&world, &["--continue", "--mode", "yolo"]);
    app.send("/parallel", "2 of 3 done").send("/parallel resume", "Heard look").wait_until_gone(BUSY);
    app.press("/smallfry log ")
        .wait_for("▌smallfry-")
        .press("\t")
        .enter("bash  exec")
        .send("/parallel list", "No batch is unfinished");
    assert_eq!(model.requests().iter().filter(|request| request.task() == "look").count(), 1);
    assert_eq!(gate.visitors().len(), 3);
}

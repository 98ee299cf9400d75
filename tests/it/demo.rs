//! A newcomer's first command.

use crate::support::*;

#[test]
fn the_demo_runs_to_the_end_and_leaves_nothing_behind() {
    let world = World::empty();
    world.inherit_env(&["RUSTUP_", "CARGO_HOME"]);
    world.sh("mkdir ../tmp; rm ~/.gitconfig");
    world.set_env("TMPDIR", world.root.join("tmp").display());
    let log = world.zz(&["demo", "--stdio"]).ok().says("Recorded edits, no model").stdout;
    assert_eq!(log.matches("landed on main").count(), 8, "{log}");
    assert_has(&log, "claimed resolve_conflict");
    assert_has(&log, "test result: FAILED");
    assert_eq!(world.sh("ls -A . ../tmp ~/.zz 2>/dev/null | grep -v : || true").trim(), "");
}

#[test]
fn with_a_provider_the_demo_uses_that_model() {
    let world = World::empty();
    world.inherit_env(&["RUSTUP_", "CARGO_HOME"]);
    let model = world.model(|_| Reply::Error(401, "", "No key"));
    let log = world.zz(&["demo", "--stdio", "--provider", "openai"]).fails("answered 401").stdout;
    assert!(!log.contains("Recorded") && !model.requests().is_empty());
}

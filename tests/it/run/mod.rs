//! `zz run` and `zz context`.

mod context;
mod flows;
mod headless;
mod rollback;
mod sessions;
mod settings;
mod worktree;

use crate::support::*;

const JSON: [&str; 2] = ["--output-format", "json"];
const WRITING_FLOWS: [&str; 3] = ["autopilot", "patch", "debug"];

/// With staged, unstaged and untracked work of the user's.
fn dirty() -> World {
    let world = World::small();
    world.sh("echo staged >>b.txt; git add b.txt; echo unstaged >>b.txt; echo mine >notes");
    world
}

fn metadata(ran: &Ran) -> Value {
    ran.json()["metadata"].take()
}

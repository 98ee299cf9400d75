//! Submodules, and other repositories inside a checkout.

use crate::support::*;

/// The submodule `lib` has a relative address, and verify passes while its `state` is good.
fn with_submodule() -> World {
    let world = World::with_files(&[("a.txt", "a\n")]);
    world.sh("git config --global protocol.file.allow always; git init -q ../lib; cd ../lib
        echo good >state; git add -A; git commit -qm Good; cd ../app
        git submodule -q add ../lib; git commit -qm Lib; git config --remove-section submodule.lib");
    world.link(&["--verify", "grep -q good lib/state"]);
    world
}

#[test]
fn a_submodule_is_verified_at_the_commit_that_the_change_names() {
    let world = with_submodule();
    world.approve(&world.propose("echo x >x").1).says("landed");
    for (state, outcome) in [("bad", "sent back"), ("still good", "landed")] {
        let id = world.post("Bump lib");
        let lane = world.zz(&["ask", "claim", &id]).ok().stdout;
        world.sh(&format!(
            "cd ../lib; echo {state} >state; git commit -qam Next; next=$(git rev-parse HEAD); cd ../app
            git update-index --cacheinfo 160000,$next,lib; zz repo submit {} {id}; git reset -q",
            lane.trim()
        ));
        world.approve(&world.the("changeset_review", "open")).says(outcome);
    }
}

#[test]
fn work_inside_a_submodule_is_reported_and_reaches_no_other_task() {
    let world = with_submodule();
    for edit in ["echo good too >state; touch new", "echo good too >state; git commit -qam Mine"] {
        let id = world.post(&format!("touch x; cd lib; {edit}; true"));
        world.run_tasks().fails("Undo it in lib");
        assert_eq!(world.in_shard(&id, "x"), "");
        let (next, _) = world.propose("{ ls lib; cat lib/state; } >seen");
        assert_eq!(
            (world.in_shard(&next, "seen"), &world.lane_of(&next)["scope"]),
            ("state\ngood".into(), &json!(["seen"]))
        );
    }
}

#[test]
fn a_repository_that_a_task_makes_lands_as_plain_files() {
    let world = World::linked(&[]);
    let make = |folder: &str| format!("git init -q {folder}; echo x >{folder}/file");
    let committed = "git -C b add file; git -C b commit -qm One; git add b";
    world.approve(&world.propose(&[&make("a"), &make("a/deeper"), &make("b"), committed].join("; ")).1);
    assert_eq!(world.sh("git show --name-only --format="), "a/deeper/file\na/file\nb/file");
}

#[test]
fn a_repository_that_a_link_leads_to_is_left_alone() {
    let world = World::linked(&[]);
    world.sh("git init -q ~/precious");
    world.propose("git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib; ln -s ~/precious lib");
    assert!(world.exists("../home/precious/.git/HEAD"));
}

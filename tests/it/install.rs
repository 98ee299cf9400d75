//! `zz doctor`, completions and man pages.

use crate::support::*;

fn faults(world: &World) -> Vec<(String, String)> {
    let findings = world.zz(&["doctor", "--json"]).json();
    let faults = findings.as_array().unwrap().iter().filter(|finding| finding["ok"] == false);
    faults.map(|it| (text(&it["check"]), format!("{} {}", text(&it["detail"]), text(&it["fix"])))).collect()
}

#[test]
fn the_doctor_finds_each_fault_and_says_what_to_do() {
    let world = World::linked_here(&[]);
    assert_eq!(world.zz(&["doctor"]).says("ollama serve").code, Some(1));
    let _model = world.model(|_| Reply::Error(404, "", "The model does not exist"));
    assert_has(&faults(&world)[0].1, "does not exist");
    let _model = world.model(|_| say("OK"));
    world.zz(&["doctor"]).ok().says("with 1 repo");

    world.write("../home/.zz/keys.toml", "quit = 7");
    world.sh("git branch -m main other");
    world.write_script("../bin/git", "echo git version 2.30.1");
    world.set_env("PATH", world.root.join("bin").display());
    let expected = [("git", "2.36 or later"), ("terminal", "keys.toml"), ("state", "main")];
    let found = faults(&world);
    assert_eq!(found.len(), expected.len(), "{found:?}");
    for ((check, words), (name, part)) in found.iter().zip(expected) {
        assert!(check == name && words.contains(part), "{found:?}");
    }
    world.write("../home/.zz/state/zz.db", "not a database, and long enough to be read as one".repeat(100));
    assert_has(&faults(&world).last().unwrap().1, "not a database");
}

#[test]
fn completions_and_man_pages_reach_the_flags_of_subcommands() {
    let world = World::empty();
    world.write("../zz.bash", world.zz(&["completions", "bash"]).ok().stdout);
    let complete =
        "bash -c '. ../zz.bash; COMP_WORDS=(zz repo ask --dec) COMP_CWORD=3; _zz zz --dec ask; echo $COMPREPLY'";
    assert_eq!(world.sh(complete), "--decompose");
    ["zsh", "fish"].into_iter().for_each(|shell| drop(world.zz(&["completions", shell]).ok().says("decompose")));
    world.zz(&["man", "pages"]).ok();
    assert_has(&world.read("pages/zz-repo-ask.1"), "decompose");
}

//! An edit changes what it names, and stays in the task's checkout.

use crate::support::*;

/// Has a model make `calls` and the change land. Returns what each call answered.
fn land(world: &World, calls: Vec<Reply>) -> Vec<String> {
    world.sh("git add -A; git commit -q --allow-empty -m More; zz repo add --review any");
    let (model, id) = (world.model(scripted(calls)), world.post("Edit"));
    world.work(&[]).ok();
    assert_eq!(world.landed(), [id]);
    model.conversation().tool_results().into_iter().map(str::to_owned).collect()
}

#[test]
fn line_ends_marks_modes_and_links_are_kept() {
    let world = World::with_files(&[
        ("dos.txt", "\u{feff}one\r\ntwo\r\nthree"),
        ("mixed.txt", "one\r\ntwo\nthree\rfour\r\n"),
        ("docs/notes.md", "old\n"),
    ]);
    world.write_script("run.sh", "echo old");
    world.sh("ln -s docs/notes.md NOTES.md");
    let rewrite = call("write", json!({ "path": "run.sh", "content": "#!/bin/sh\necho new\n" }));
    let edits =
        [edit("dos.txt", "one\ntwo", "1\n1.5\n2"), edit("mixed.txt", "three", "3"), edit("NOTES.md", "old", "new")];
    land(&world, edits.into_iter().chain([rewrite]).collect());
    assert_eq!(world.read("dos.txt"), "\u{feff}1\r\n1.5\r\n2\r\nthree");
    assert_eq!(world.read("mixed.txt"), "one\r\ntwo\n3\rfour\r\n");
    assert_eq!(world.sh("readlink NOTES.md; cat docs/notes.md; ./run.sh"), "docs/notes.md\nnew\nnew");
}

#[test]
fn an_inexact_or_ambiguous_edit_is_refused_with_a_reason() {
    let world = World::with_files(&[("a.txt", "x\ny\nx\nz\n")]);
    let wrong_type = call("edit", json!({ "path": "a.txt", "old": 1 }));
    let told =
        land(&world, vec![edit("a.txt", "x\nq\nx", ""), edit("a.txt", "x", ""), wrong_type, edit("a.txt", "z", "!")]);
    assert_has(&told[0], "was not found");
    assert_has(&told[1], "at lines 1 and 3");
    assert_has(&told[2], "`old` is missing or wrong");
    assert_eq!(world.read("a.txt"), "x\ny\nx\n!\n");
}

#[test]
fn paths_outside_the_checkout_are_refused_with_its_root_named() {
    let world = World::with_files(&[("a.txt", "a\n")]);
    world.sh("mkdir ../outside; echo secret >../outside/secret; ln -s $PWD/../outside out");
    let write = |path: &str| call("write", json!({ "path": path, "content": "overwritten\n" }));
    let calls = vec![
        write(world.clone.join("a.txt").to_str().unwrap()),
        write("../up.txt"),
        write("out/secret"),
        call("read", json!({ "path": "new/../out/secret" })),
        call("grep", json!({ "pattern": "secret", "path": "out" })),
        write(".git/config"),
        write("fine.txt"),
    ];
    let told = land(&world, calls);
    for refusal in &told[..5] {
        assert_has(refusal, "is outside this task's checkout");
        assert_has(refusal, "/.zz/checkouts/app-");
    }
    assert_has(&told[5], "git's own folder");
    assert_eq!([world.read("a.txt"), world.read("../outside/secret")], ["a\n", "secret\n"]);
}

#[test]
fn a_model_without_tools_works_in_whole_files() {
    let world = World::with_files(&[("calc.py", "a = 1\r\nb = 2\r\n"), ("other.py", "keep = 1\n")]);
    world.link(&["--review", "any"]);
    let model = world.ollama(false, |request| match request.last() {
        last if last.starts_with("Review this change.") => say("APPROVE: it is right."),
        last if last.contains("already exists") => say("other.py\n```\nkeep = 1\nmore = 2\n```"),
        _ => say("calc.py\n```python\na = 1\nb = 3\n```\n\nother.py\n```\nmore = 2\n```"),
    });
    world.post("Set b to 3 in calc.py");
    world.work(&[]).ok();
    let first = &model.requests()[0];
    assert!(first.tools().is_empty());
    assert_has(first.last(), "calc.py\n```\na = 1\nb = 2\n```");
    assert_eq!([world.read("calc.py"), world.read("other.py")], ["a = 1\r\nb = 3\r\n", "keep = 1\nmore = 2\n"]);
}

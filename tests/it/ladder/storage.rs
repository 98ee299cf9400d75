//! The notes are the Ladder, and the index is only their cache.

use super::*;

const NOTES: &str = "git notes --ref zz/ladder/code";

#[test]
fn git_shows_a_rung_and_a_mirror_carries_the_ladder() {
    let world = shop();
    world.describe("shop/cart.py", "file", "Holds the giraffes.", &[]).ok();
    let note: Value = serde_json::from_str(&world.sh(&format!("{NOTES} show main:shop/cart.py"))).unwrap();
    assert_eq!(note, world.rung("shop/cart.py"));

    world.sh("git clone -q --mirror . ../copy.git && git -C ../copy.git gc -q --prune=now && git fsck --strict");
    world.set_env("ZZ_HOME", world.root.join("other-home").display());
    world.zz(&["repo", "add", "../copy.git"]).ok();
    let hit = &world.json(&["ladder", "search", "copy", "giraffe"])[0];
    assert_eq!((&hit["path"], &hit["by"]), (&json!("shop/cart.py"), &json!("person")));
}

#[test]
fn a_lost_or_damaged_index_is_rebuilt_without_writing_notes() {
    let world = shop();
    world.describe("notes.txt", "file", "About giraffes.", &[]).ok();
    let notes = world.sh("git for-each-ref refs/notes");
    let overwrite = |offset| {
        format!(
            "for db in ~/.zz/cache/*.db; do yes | head -c 40000 | dd of=$db bs=4096 seek={offset} conv=notrunc; done"
        )
    };
    for damage in ["rm -r ~/.zz/cache".to_owned(), overwrite(0), overwrite(1), overwrite(2)] {
        world.sh(&damage);
        assert_eq!(world.found("giraffes"), ["notes.txt"]);
    }
    assert_eq!(world.sh("git for-each-ref refs/notes"), notes);
}

#[test]
fn a_damaged_note_is_made_again_and_its_text_is_kept() {
    let world = shop();
    world.sh(&format!("{NOTES} add -f -m '{{\"path\": broken' main:shop/cart.py"));
    assert_eq!(world.rung("shop/cart.py")["summary"], "Shopping carts.");
    let note = world.sh(&format!("{NOTES} show main:shop/cart.py"));
    assert_has(&note, "Shopping carts.");
    assert_has(&note, "broken");
    world.sh("git update-ref -d refs/notes/zz/ladder/code");
    assert_eq!(world.found("vat"), ["shop/tax/rates.go"]);
}

#[test]
fn two_paths_with_one_blob_keep_their_own_rungs() {
    let world = shop();
    world.commit("cp notes.txt copy.txt");
    world.describe("notes.txt", "file", "The first.", &[]).ok();
    world.describe("copy.txt", "file", "The second.", &[]).ok();
    assert_eq!(
        [&world.rung("notes.txt")["summary"], &world.rung("copy.txt")["summary"]],
        ["The first.", "The second."]
    );
}

#[test]
fn concurrent_writers_lose_nothing() {
    let world = shop();
    // Half write parts of one note, and half have a home of their own.
    world.sh("ZZ_HOME=~/other zz repo add");
    world.sh(r#"for n in 1 2 3 4 5 6 7 8; do
            zz ladder edit "shop/cart.py#$n-$n" --kind lines --summary "marker $n" & pids="$pids $!"
            ZZ_HOME=~/other zz ladder edit "v$n" --kind release --summary "marker $n" & pids="$pids $!"
            echo $n >file$n && git add file$n && git commit -qm $n
        done
        for pid in $pids; do wait $pid; done"#);
    assert_eq!(world.zz(&["ladder", "dump"]).ok().stdout.matches("marker").count(), 16);
}

#[test]
fn a_plain_commit_is_picked_up_and_only_its_paths_are_written() {
    let world = shop();
    world.commit("echo 'def checkout(): pass' >>shop/cart.py && git rm -q notes.txt");
    assert_eq!(world.found("checkout"), ["shop/cart.py"]);
    assert_eq!(world.found("milk"), [""; 0]);
    let written = world.sh("git show --format= --name-only refs/notes/zz/ladder/code");
    assert_eq!(written.lines().count(), 3, "the file, its folder and the repo");
    assert_eq!(all(&world.json(&["ladder", "show", "shop/cart.py", "--commit", "main~"])["children"], "name").len(), 2);

    world.sh("git reset -q --hard main~ && git reflog expire --expire=now --all && git gc -q --prune=now");
    assert_eq!(world.found("checkout"), [""; 0]);
    assert_eq!(world.found("milk"), ["notes.txt"]);
}

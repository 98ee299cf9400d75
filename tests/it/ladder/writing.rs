//! A person's words.

use super::*;

#[test]
fn a_persons_text_follows_its_file_and_is_marked_once_that_changes() {
    let world = shop();
    world.describe("shop/cart.py", "file", "Mind the rounding.", &[]).ok();
    world.describe("shop/cart.py#add_item", "function", "Never call twice.", &[]).ok();
    let state = |path| {
        let rung = world.rung(path);
        (text(&rung["summary"]), rung["outdated"] == true)
    };
    world.commit("git mv shop/cart.py shop/basket.py");
    assert_eq!(state("shop/basket.py"), ("Mind the rounding.".into(), false));
    world.commit("echo '# More' >>shop/basket.py");
    world.commit("git mv shop/basket.py bag.py && echo '# Again' >>bag.py");
    assert_eq!(state("bag.py"), ("Mind the rounding.".into(), true));
    assert_eq!(state("bag.py#add_item"), ("Never call twice.".into(), true));
    world.zz(&["ladder", "show", "bag.py"]).ok().says("by a person, for an earlier version");
    world.describe("bag.py", "file", "Rounds up.", &[]).ok();
    assert_eq!(state("bag.py"), ("Rounds up.".into(), false));
}

#[test]
fn only_force_replaces_a_persons_text() {
    let world = shop();
    world.describe("notes.txt", "file", "Mine.", &[]).ok();
    world.describe("notes.txt", "file", "Theirs.", &["--as", "claude"]).fails("you@example.com wrote");
    world.describe("notes.txt", "file", "Theirs.", &["--as", "claude", "--force"]).fails("An agent may not");
    world.try_sh("ZZ_AUTONOMOUS=1 zz ladder build --no-model --force").fails("An agent may not");
    world.zz(&["ladder", "build", "--no-model"]).ok();
    assert_eq!(world.rung("notes.txt")["summary"], "Mine.");
    world.zz(&["ladder", "build", "--no-model", "--force"]).ok();
    world.commit("echo eggs >>notes.txt");
    assert_eq!(world.rung("notes.txt")["by"], "parser");
}

#[test]
fn commit_picks_the_version_that_is_described() {
    let world = shop();
    world.commit("echo eggs >>notes.txt");
    world.describe("notes.txt", "file", "Before eggs.", &["--commit", "HEAD~"]).ok();
    assert_eq!(world.rung("notes.txt")["outdated"], true);
    assert_eq!(world.json(&["ladder", "show", "notes.txt", "--commit", "main~"])["summary"], "Before eggs.");
    world.describe("notes.txt", "file", "x", &["--commit", "nowhere"]).fails("no commit `nowhere`");
    world.describe("notes.txt#5-9", "lines", "x", &[]).fails("no lines 5-9");
    world.describe("absent.txt", "file", "x", &[]).fails("no rung at");
    world.describe("notes.txt", "file", " ", &[]).fails("summary");
}

#[test]
fn a_contributors_text_waits_for_a_coordinator() {
    let world = shop();
    world.describe("shop", "directory", "All the selling.", &["--as", "claude"]).ok().says("Asked a coordinator");
    assert_eq!(world.rung("shop")["by"], "parser");
    world.approve(&world.the("rung_update_request", "open"));
    let rung = world.rung("shop");
    assert_eq!((&rung["summary"], &rung["by"]), (&json!("All the selling."), &json!("model")));
    assert_eq!(source(&rung, "summary")["author"], "you@example.com[claude]");
}

#[test]
fn a_persons_text_outlasts_any_history() {
    let (read, grow) = ("zz ladder show >/dev/null", "echo '# More' >>shop/cart.py; ci");
    let rewrite = "seq 200 | sed 's/^/x = /' >>shop/bag.py; ci";
    let write = "zz ladder edit shop/cart.py --kind file --summary Mine";
    let forget = "git reflog expire --expire=now --all; git gc -q --prune=now";
    for (history, path) in [
        (format!("git switch -qc side; {grow}; {write}; {grow}; git switch -q main; git merge -q --squash side; ci"), "shop/cart.py"),
        (format!("{write}; {grow}; {read}; echo '#' >>shop/cart.py; git commit -qa --amend -m Again; {forget}"), "shop/cart.py"),
        (format!("{write}; git rm -q shop/cart.py; ci; {read}; git revert --no-edit HEAD; {grow}"), "shop/cart.py"),
        (format!("{write}; git mv shop/cart.py shop/bag.py; ci; {rewrite}; {read}; {rewrite}"), "shop/bag.py"),
        (format!("{write}; git mv shop/cart.py shop/bag.py; ci; echo 'import bag' >shop/cart.py; ci; {read}; {grow}"), "shop/bag.py"),
        ("zz ladder edit shop --kind directory --summary Mine; git mv shop store; echo '#' >>store/cart.py; ci".to_owned(), "store"),
        (
            "touch shop/empty; ci; cd shop; zz ladder edit empty --kind file --summary Mine; cd ..; touch .keep; git mv shop store; ci".to_owned(),
            "store/empty",
        ),
    ] {
        let world = shop_here();
        world.sh(&format!("ci() {{ git add -A; git commit -qm Change; }}; {history}"));
        assert_eq!(world.found("mine"), [path], "{history}");
    }
}

#[test]
fn text_on_a_branch_waits_for_it_and_clones_can_merge_theirs() {
    let world = shop_here();
    world
        .sh("git clone -q . ../other; cd ../other; zz repo add; zz ladder edit shop --kind directory --summary Theirs");
    world.commit("git switch -qc side; echo eggs >>notes.txt");
    world.describe("notes.txt", "file", "With eggs.", &[]).ok().says("another version");
    world.commit("git switch -q main; echo '#' >>shop/cart.py");
    assert_eq!(world.rung("notes.txt")["by"], "parser");
    world.sh("git fetch -q ../other refs/notes/zz/ladder/code:refs/notes/theirs
        git notes --ref zz/ladder/code merge -q -s cat_sort_uniq theirs");
    assert_eq!(world.rung("shop")["summary"], "Theirs");
}

#[test]
fn overloads_keep_their_own_text() {
    let world = shop_here();
    let class = |methods: &str| format!("printf 'class O {{\\n{methods}}}' >O.java");
    world.commit(&class("void o(int a) {}\\n"));
    world.describe("O.java#O.o", "function", "Takes one.", &[]).ok();
    world.commit(&class("void o() {}\\nvoid o(int a) {}\\n"));
    assert_eq!([&world.rung("O.java#O.o")["by"], &world.rung("O.java#O.o~2")["by"]], ["parser", "person"]);
}

#[test]
fn the_wrong_kind_replaces_no_summary() {
    let world = World::linked(&[]);
    for (path, kind) in [("a.txt", "repo"), ("a.txt", "directory"), ("_repo", "file")] {
        world.zz(&["ladder", "edit", path, "--kind", kind, "--summary", "Wrong"]).fails(&format!("not a {kind}"));
    }
    assert_lacks(&world.zz(&["ladder", "dump"]).ok().stdout, "Wrong");
}

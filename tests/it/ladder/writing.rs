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
    assert_eq!(world.rung("notes.txt")["by"], "parser");
}

#[test]
fn commit_picks_the_version_that_is_described() {
    let world = shop();
    world.commit("echo eggs >>notes.txt");
    world.describe("notes.txt", "file", "Before eggs.", &["--commit", "HEAD~"]).ok().says("another version");
    assert_eq!(world.rung("notes.txt")["by"], "parser");
    assert_eq!(world.json(&["ladder", "show", "notes.txt", "--commit", "main~"])["summary"], "Before eggs.");
    world.describe("notes.txt", "file", "x", &["--commit", "nowhere"]).fails("no commit `nowhere`");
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

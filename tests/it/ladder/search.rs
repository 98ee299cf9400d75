//! Searching, by people and by agents.

use super::*;

#[test]
fn a_definition_is_found_first_however_its_name_is_written() {
    let world = shop();
    world.write(
        "shop/tax/rates_test.go",
        format!("package tax\nfunc TestLookupRate() {{\n{}}}\n", "LookupRate(x)\n".repeat(9)),
    );
    world.commit("echo 'Look up a rate, then look up another rate.' >lookup.txt");
    for query in ["LookupRate", "lookup_rate", "lookup rates", "LOOKUP-RATE"] {
        let hit = &world.json(&["ladder", "search", query])[0];
        assert_eq!((&hit["path"], &hit["kind"]), (&json!("shop/tax/rates.go"), &json!("function")), "{query}");
        assert_eq!(hit["summary"], "LookupRate finds the VAT.");
    }
    assert_eq!(world.json(&["ladder", "search", "ite"])[0]["children"][0]["name"], "Cart.add_item");
    assert_eq!(world.found("adding items to the cart")[0], "shop/cart.py");
    assert_eq!(
        all(&world.json(&["ladder", "search", "shop", "--kind", "directory", "--limit", "1"]), "path"),
        ["shop"]
    );
}

#[test]
fn quotes_and_operators_are_only_text() {
    let world = shop();
    for query in ["\"milk", "milk*)(", "-milk", "'; DROP TABLE docs; -- milk", "NEAR(milk, 2) ^ {x}: \\"] {
        assert_eq!(world.found(query)[0], "notes.txt", "{query}");
    }
    world.zz(&["ladder", "search", "\"*\" ()"]).ok().says("Nothing matches");
    world.zz(&["ladder", "search", ""]).fails("query");
    world.zz(&["ladder", "search", &"milk ".repeat(25_000)]).fails("query");
}

#[test]
fn search_spans_repos() {
    let world = shop();
    world.zz(&["repo", "create", "dairy", "--description", "Milk by the pint"]).ok();
    let repos = |options: &[&str]| {
        let mut repos = all(&world.json(&[&["ladder", "search", "--kind", "file"], options].concat()), "repo");
        repos.sort();
        repos
    };
    assert_eq!(repos(&["milk"]), ["you@example.com/app"]);
    assert_eq!(repos(&["dairy", "milk"]), ["you@example.com/dairy"]);
    assert_eq!(repos(&["--all", "milk"]), ["you@example.com/app", "you@example.com/dairy"]);
}

#[test]
fn a_task_starts_with_its_rungs_within_a_budget_and_can_ask_for_more() {
    let world = shop();
    let functions = |file: usize| {
        (0..9).map(|n| format!("def vat_{file}_{n}({}): pass\n", "argument, ".repeat(15))).collect::<String>()
    };
    (0..30).for_each(|file| world.write(&format!("other/file{file}.py"), functions(file)));
    world.commit("");
    let model = world.model(scripted(vec![
        call("ladder_search", json!({ "query": "add item" })),
        call("ladder_read", json!({ "path": "shop/cart.py" })),
        call("ladder_read", json!({ "path": "absent" })),
        call("write", json!({ "path": "x", "content": "x" })),
    ]));
    world.post("Look up the VAT rate by country code");
    world.work(&[]).ok();
    let conversation = model.conversation();
    let places = conversation.opening().split_once("Places that may matter").unwrap().1;
    assert_has(places.lines().nth(1).unwrap(), "shop/tax/rates.go");
    assert!((3000..4100).contains(&places.len()), "{places}");
    let results = conversation.tool_results();
    assert_has(results[0], "6-8  def add_item(self, item)  Puts one in.");
    assert_has(results[1], "What is bought.");
    assert_has(results[2], "no rung at `absent`");
}

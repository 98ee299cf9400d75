//! `zz ladder dump`

use super::*;

const HOSTILE: &str = "</script><script>document.title='run'</script><img src=x onerror=\"document.title='run'\">";

#[test]
fn a_dump_has_every_rung_as_text_or_json() {
    let world = shop();
    world.zz(&["ladder", "dump"]).ok().says("\n    shop/cart.py  Shopping carts.\n      3-8  class Cart");
    world.zz(&["ladder", "dump", "app", "--format", "json", "--out", "../all.json"]).ok();
    let root: Value = serde_json::from_str(&world.read("../all.json")).unwrap();
    assert_eq!(root["children"][2]["children"][0], world.rung("shop/cart.py"));
    world.zz(&["ladder", "dump", "--out", "absent/all.txt"]).fails("absent/all.txt");
}

#[test]
#[ignore = "needs Chromium and its driver"]
fn the_page_folds_and_searches_in_a_browser_and_markup_stays_text() {
    let world = shop();
    world.describe("shop/cart.py", "file", HOSTILE, &[]).ok();
    world.zz(&["ladder", "dump", "--format", "html", "--out", "../ladder.html"]).ok();
    let browser = Browser::start(&world);
    browser.open(&format!("file://{}/ladder.html", world.root.display()));
    browser.wait_until_shown("notes.txt", true);
    for is_shown in [true, false] {
        browser.act("//code[.='shop/']", "click", json!({}));
        browser.wait_until_shown(HOSTILE, is_shown);
    }
    browser.act("//input", "value", json!({ "text": "vat lookup" }));
    browser.wait_until_shown("shop/tax/rates.go#LookupRate", true);
    browser.wait_until_shown("notes.txt", false);
    assert_eq!(browser.value_of("document.title"), "The Ladder of you@example.com/app");
    assert_eq!(
        browser.value_of("`${document.images.length} ${performance.getEntriesByType('resource').length}`"),
        "0 0"
    );
}

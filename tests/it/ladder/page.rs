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

/// Chromium, driven through WebDriver.
struct Browser<'a> {
    world: &'a World,
    session: String,
    _driver: Background,
}

impl<'a> Browser<'a> {
    fn start(world: &'a World) -> Self {
        let driver = world.start_program("chromedriver", &["--port=0"]);
        driver.wait_for("started successfully on port ");
        let port = driver.log().rsplit("on port ").next().unwrap().trim().trim_end_matches('.').to_owned();
        let mut browser = Self { world, session: format!("http://127.0.0.1:{port}/session"), _driver: driver };
        let mut args = vec!["--headless", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"];
        args.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({ "capabilities": { "alwaysMatch": { "goog:chromeOptions": { "args": args } } } });
        let id = text(&browser.post("", wanted)["sessionId"]);
        browser.session += &format!("/{id}");
        browser
    }

    fn post(&self, path: &str, body: Value) -> Value {
        let args = ["--silent", "--fail-with-body", "--json", &body.to_string(), &format!("{}{path}", self.session)];
        Ran::from(self.world.command("curl", &args).output().unwrap()).ok().json()["value"].clone()
    }

    fn act(&self, xpath: &str, action: &str, body: Value) {
        let found = self.post("/element", json!({ "using": "xpath", "value": xpath }));
        self.post(&format!("/element/{}/{action}", text(found.as_object().unwrap().values().next().unwrap())), body);
    }

    fn value_of(&self, expression: &str) -> String {
        text(&self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] })))
    }

    #[track_caller]
    fn wait_until_shown(&self, part: &str, is_shown: bool) {
        wait_until(part, || self.value_of("document.body.innerText").contains(part) == is_shown);
    }
}

impl Drop for Browser<'_> {
    fn drop(&mut self) {
        let _ = self.world.command("curl", &["--silent", "--request", "DELETE", &self.session]).output();
    }
}

#[test]
#[ignore = "needs Chromium and its driver"]
fn the_page_folds_and_searches_in_a_browser_and_markup_stays_text() {
    let world = shop();
    world.describe("shop/cart.py", "file", HOSTILE, &[]).ok();
    world.zz(&["ladder", "dump", "--format", "html", "--out", "../ladder.html"]).ok();
    let browser = Browser::start(&world);
    browser.post("/url", json!({ "url": format!("file://{}/ladder.html", world.root.display()) }));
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

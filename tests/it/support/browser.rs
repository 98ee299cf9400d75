//! A real browser.

use super::*;

/// Chromium, driven through WebDriver.
pub struct Browser<'a> {
    world: &'a World,
    session: String,
    _driver: Background,
}

impl<'a> Browser<'a> {
    pub fn start(world: &'a World) -> Self {
        let driver = world.start_program("chromedriver", &["--port=0"]);
        driver.wait_for("started successfully on port ");
        let port = driver.log().rsplit("on port ").next().unwrap().trim().trim_end_matches('.').to_owned();
        let mut browser = Self { world, session: format!("http://127.0.0.1:{port}/session"), _driver: driver };
        let mut args = vec![
            "--headless",
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        args.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({ "capabilities": { "alwaysMatch": { "goog:chromeOptions": { "args": args } } } });
        let id = text(&browser.post("", wanted)["sessionId"]);
        browser.session += &format!("/{id}");
        browser
    }

    pub fn post(&self, path: &str, body: Value) -> Value {
        let args = ["--silent", "--fail-with-body", "--json", &body.to_string(), &format!("{}{path}", self.session)];
        Ran::from(self.world.command("curl", &args).output().unwrap()).ok().json()["value"].clone()
    }

    pub fn act(&self, xpath: &str, action: &str, body: Value) {
        let found = self.post("/element", json!({ "using": "xpath", "value": xpath }));
        self.post(&format!("/element/{}/{action}", text(found.as_object().unwrap().values().next().unwrap())), body);
    }

    pub fn open(&self, url: &str) -> &Self {
        self.post("/url", json!({ "url": url }));
        self
    }

    #[track_caller]
    pub fn shows(&self, part: &str) -> &Self {
        let shown = || self.value_of("document.body.innerText");
        super::comes_true(|| shown().contains(part));
        assert_has(&shown(), part);
        self
    }

    pub fn click(&self, words: &str) -> &Self {
        self.shows(words).act(&format!("(//a|//button)[normalize-space()='{words}']"), "click", json!({}));
        self
    }

    pub fn fill(&self, field: &str, text: &str) -> &Self {
        self.act(&format!("//input[@name='{field}']"), "value", json!({ "text": text }));
        self
    }

    pub fn value_of(&self, expression: &str) -> String {
        text(&self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] })))
    }

    #[track_caller]
    pub fn wait_until_shown(&self, part: &str, is_shown: bool) {
        wait_until(part, || self.value_of("document.body.innerText").contains(part) == is_shown);
    }
}

impl Drop for Browser<'_> {
    fn drop(&mut self) {
        let _ = self.world.command("curl", &["--silent", "--request", "DELETE", &self.session]).output();
    }
}

//! What every test is made of.

mod browser;
pub mod http;
mod hub;
pub mod model;
mod process;
mod rpc;
mod terminal;
mod world;

use std::time::{Duration, Instant};

pub use browser::Browser;
pub use hub::{Forge, Hub, Postgres};
pub use model::{Reply, bash, call, edit, obedient, read, say, scripted, write};
pub use process::{Background, Gate, Ran};
pub use rpc::Rpc;
pub use rustix::process::Signal;
pub use serde_json::{Value, json};
pub use terminal::Terminal;
pub use world::World;

/// Polls until `check` holds. The deadline only turns a hang into a failure.
#[track_caller]
pub fn wait_until(what: &str, check: impl FnMut() -> bool) {
    assert!(comes_true(check), "gave up waiting until {what}");
}

fn comes_true(mut check: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !check() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}

//! What a model writes, and what it is never shown.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier};

use super::*;
use crate::support::model::Request;

fn subject(request: &Request) -> &str {
    request.opening().lines().next().unwrap()
}

fn summariser(request: &Request) -> Reply {
    say(&format!("<think>Hm.</think>Gist of\n{}", subject(request).to_uppercase()))
}

#[test]
fn only_build_asks_the_model_and_it_works_from_the_bottom_up() {
    let world = World::empty();
    let model = world.model(summariser);
    let world = shop_in(world);
    world.describe("notes.txt", "file", "Mine.", &[]).ok();
    world.zz(&["ladder", "build", "--no-model"]).ok();
    world.found("cart");
    assert!(model.requests().is_empty());

    assert_eq!(world.json(&["ladder", "build"])["summarised"], 6);
    let requests = model.requests();
    let last: Vec<_> = requests[3..].iter().map(subject).collect();
    assert_eq!(last, ["The folder shop/tax holds:", "The folder shop holds:", "The repository holds:"]);
    assert_has(requests[4].opening(), "shop/tax: Gist of THE FOLDER SHOP/TAX");
    assert_has(requests[5].opening(), "notes.txt: Mine.");
    let rung = world.rung("shop/cart.py");
    assert_eq!((&rung["summary"], &rung["by"]), (&json!("Gist of THE FILE SHOP/CART.PY:"), &json!("model")));
    assert_eq!(rung["children"][0]["by"], "parser");
    assert_eq!(world.json(&["ladder", "build"])["summarised"], 0);

    world.commit("echo '# More' >>shop/cart.py");
    assert_eq!((&world.rung("shop/cart.py")["by"], &world.rung("shop")["outdated"]), (&json!("parser"), &json!(true)));
    assert_eq!(world.json(&["ladder", "build"])["summarised"], 3);
    assert_eq!(world.rung("notes.txt")["summary"], "Mine.");
}

#[test]
fn requests_run_side_by_side() {
    let (world, all_files) = (shop(), Barrier::new(4));
    world.model(move |request| {
        if subject(request).starts_with("The file") {
            all_files.wait();
        }
        summariser(request)
    });
    world.start(&["ladder", "build", "--jobs", "4"]).finish().ok();
}

#[test]
fn a_killed_or_refused_build_keeps_what_it_had_and_resumes() {
    let (world, hangs) = (shop(), Arc::new(AtomicBool::new(true)));
    let is_hanging = hangs.clone();
    let model = world.model(move |request| match request.number {
        2 => {
            wait_until("the test goes on", || !is_hanging.load(Ordering::Relaxed));
            summariser(request)
        }
        4 => Reply::Error(401, "", "Bad key"),
        _ => summariser(request),
    });
    let by_model = || world.zz(&["ladder", "dump"]).ok().stdout.matches("[by a model]").count();
    world.expect_a_death();
    let build = world.start(&["ladder", "build", "--jobs", "1"]);
    wait_until("two summaries are saved", || by_model() == 2);
    drop(build);
    world.wait_for_the_dead();
    hangs.store(false, Ordering::Relaxed);
    world.zz(&["ladder", "build", "--jobs", "1"]).fails("Bad key");
    assert_eq!(by_model(), 3);
    world.work(&[]).ok();
    assert_eq!(model.requests().len(), 5, "a worker does not take it up");
    assert_eq!(world.json(&["ladder", "build"])["summarised"], 4);
    world.the("onboard", "completed");
}

#[test]
fn secrets_reach_no_model_and_no_note() {
    let world = shop();
    world.write(".env", "PASSWORD=hunter2\n");
    world.write("deploy/id_ed25519", "hunter2\n");
    world.write("settings.py", format!("# Key: sk-hunter2{0}\ndef f(key='ghp_hunter2{0}'): pass\n", "a".repeat(20)));
    world.commit("");
    let token = format!("ghp_hunter2{}", "a".repeat(20));
    world.sh("git mv .env old-settings.txt && echo more >>notes.txt && git rm -qf old-settings.txt");
    world.sh(&format!("git commit -qam {token} && git tag v1 && git tag -a v2 -m {token}"));
    let model = world.model(summariser);
    world.zz(&["ladder", "build"]).ok();
    world.zz(&["ladder", "replay-commits"]).ok().says("Replayed 3 commits");
    assert_eq!(world.rung("_repo/changes/main")["by"], "model");
    let sent: String = model.requests().iter().map(|request| request.body.to_string()).collect();
    for seen in [sent, world.sh("git log -p --glob=refs/notes/zz"), world.sh("zz lane log")] {
        assert_has(&seen, "[redacted]");
        assert!(!seen.contains("hunter2"), "{seen}");
    }
}

#[test]
fn a_provider_elsewhere_gets_nothing_until_the_estimate_is_confirmed() {
    let world = shop();
    let model = world.model(summariser);
    // The fake is reached as a proxy, so that zz takes it for another machine.
    world.set_env("HTTP_PROXY", format!("http://{}", model.address));
    world.set_env("OPENAI_BASE_URL", "http://models.invalid/v1");
    world.describe("notes.txt", "file", "Mine.", &[]).ok();
    world.zz(&["ladder", "build", "--force"]).says("7 requests").says("tokens").fails("not confirmed");
    world.zz(&["ladder", "replay-commits"]).fails("not confirmed");
    assert!(model.requests().is_empty());
    assert_eq!(world.rung("notes.txt")["summary"], "Mine.");
    assert_eq!(world.json(&["ladder", "build", "--yes"])["summarised"], 6);
}

#[test]
fn with_no_model_set_up_the_parser_still_builds() {
    let world = shop();
    world.zz(&["ladder", "build"]).ok().says("without a model's summaries").says("4 files");
    world.zz(&["ladder", "build", "--provider", "ollama"]).fails("ollama");
}

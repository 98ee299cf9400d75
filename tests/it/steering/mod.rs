//! Bounding what agents do, and undoing it.

mod brakes;
mod budgets;
mod insights;
mod policy;
mod undoing;

use crate::support::*;

impl World {
    /// As `zz ps` has it.
    #[track_caller]
    fn state_of(&self, task: &str) -> String {
        text(&self.json(&["ps"]).as_array().unwrap().iter().find(|row| row["task"] == task).unwrap()["state"])
    }

    /// The reason of each entry of this type.
    fn orders(&self, entry_type: &str) -> Vec<String> {
        let log = self.json(&["lane", "log"]);
        let of_type = log.as_array().unwrap().iter().filter(|entry| entry["type"] == entry_type);
        of_type
            .inspect(|it| assert_eq!(it["actor"], "you@example.com"))
            .map(|it| text(&it["payload"]["reason"]))
            .collect()
    }

    #[track_caller]
    fn land(&self, task: &str) -> String {
        let (id, review) = self.propose(task);
        self.approve(&review);
        id
    }
}

#[test]
fn the_apps_keys_give_orders_after_showing_what_they_do() {
    let world = World::linked(&[]);
    let (id, _) = world.propose("touch new");
    let mut app = Terminal::open(&world, &["top"]);
    app.wait_for("touch-new").press("h").wait_for("If you go on").wait_for("is held").press("Not yet\r");
    app.wait_until_gone("If you go on");
    assert_eq!((world.state_of(&id), world.orders("HOLD")), ("held".to_owned(), vec!["Not yet".to_owned()]));
    app.wait_for("h hold").press("h").wait_for("goes on").press("\r").wait_until_gone("If you go on");
    app.press("P").wait_for("any other path").press("auth/ nobody\r").wait_for("no review setting");
    app.press("\x17person\r").wait_until_gone("any other path");
    world.zz(&["repo", "budget", "--price", "fake=3/15"]).ok();
    app.press("B").wait_for("per worker").press("day 2m + 5usd\r").wait_until_gone("per worker");
    assert_eq!(world.json(&["repo", "policy", "show"])["policy"], json!({ "auth/": "person" }));
    assert_eq!(world.json(&["repo", "budget"])["limits"]["day"], json!({ "tokens": 2_000_000, "usd": 5.0 }));
    world.approve(&world.the("changeset_review", "open"));
    app.wait_for("merged").press("$").wait_for("LANDED").wait_for("100%").press("q").wait_until_gone("LANDED");
    app.press("R").wait_for("is reverted").press("\r");
    wait_until("the revert has landed", || world.landed().len() == 2);
    app.wait_until_gone("If you go on")
        .press(":")
        .wait_for("halts all work")
        .press("stop _repo\r")
        .wait_for("If you go on")
        .press("\r");
    app.wait_until_gone("If you go on").press("I").wait_for("There are none yet");
    assert_eq!(world.orders("STOP").len(), 1);
}

#[test]
fn the_command_is_run_once_for_each_thing_that_needs_a_person_and_a_task_stays_text() {
    let world = World::linked(&["--review", "person"]);
    world.configure(json!({ "notify": r#"echo "$ZZ_MESSAGE" >>$SHARED/heard"# }));
    let (_, review) = world.propose("touch new # $(touch $SHARED/ran)");
    let stuck = world.post("false");
    (0..2).for_each(|_| drop(world.run_tasks()));
    world.write("new", "in the way");
    world.approve(&review);
    let heard = world.read("../heard");
    for line in [format!("{review} waits for review: touch new # $("), format!("{stuck} is stuck")] {
        assert_eq!(heard.matches(&line).count(), 1, "{heard}");
    }
    assert_eq!(heard.contains("cannot land"), Forge::chosen() == Forge::Local, "{heard}");
    assert!(!world.exists("../ran"));
}

//! Rungs for commits.

use super::*;

#[test]
fn a_landing_writes_its_changeset_and_refreshes_its_files() {
    let world = shop();
    let (id, review) = world.propose("echo 'def refund(): pass' >>shop/cart.py");
    world.approve(&review);
    // Read with git, because a zz command would catch up by itself. A hub writes them just after it has answered.
    if Forge::chosen() != Forge::Local {
        wait_until("the notes are written", || {
            world.try_sh("for kind in code changeset; do git notes --ref zz/ladder/$kind list; done | grep -c -e $(git rev-parse main) -e $(git rev-parse main:shop/cart.py)").stdout == "2\n"
        });
    }
    assert_has(&world.sh("git notes --ref zz/ladder/code show main:shop/cart.py"), "def refund()");
    let rung: Value = serde_json::from_str(&world.sh("git notes --ref zz/ladder/changeset show main")).unwrap();
    assert_eq!(source(&rung, "lane")["ref"], world.lane_of(&id)["id"]);
    assert_eq!(rung["children"][0]["path"], "shop/cart.py");
    assert_eq!(rung["children"][0]["children"][0]["summary"], "+1 −0 in refund");
}

#[test]
fn replay_gives_each_commit_a_lane_and_carries_on_where_it_stopped() {
    let world = shop();
    world.commit("sed -i 's/return 20/return 21/' shop/tax/rates.go && git mv notes.txt todo.txt");
    world.commit("echo KEY=1 >.env");
    let commits = world.sh("git rev-list --reverse main");
    let commits: Vec<_> = commits.lines().collect();
    let replay = |options: &[&str]| world.json(&[&["ladder", "replay-commits", "--no-model"], options].concat());
    assert_eq!(replay(&["--limit", "1", "--max-files", "3"])["replayed"], json!(commits[..1]));
    assert_eq!(replay(&[])["replayed"], json!(commits[1..]));
    assert_eq!(replay(&[])["replayed"], json!([]));

    let rung = |at: usize| world.rung(&format!("_repo/changes/{}", &commits[at][..8]));
    assert_has(&text(&rung(0)["summary"]), "Changes 4 files");
    assert_eq!(rung(0)["children"], json!([]));
    let files = &rung(1)["children"];
    assert_eq!(all(files, "kind"), ["filechange"; 2]);
    assert_has(&text(&files[1]["summary"]), "renamed notes.txt → todo.txt");
    let lines = &files[0]["children"][0];
    assert_eq!((&lines["kind"], &lines["lines"]), (&json!("linechange"), &json!([5, 5])));
    let lanes = world.json(&["lane", "list"]);
    assert_eq!(all(&lanes, "status").iter().filter(|status| *status == "merged").count(), 3);
    assert!(all(&lanes, "id").contains(&text(&source(&rung(1), "lane")["ref"])));

    replay(&["--force"]);
    assert_eq!(all(&rung(0)["children"], "path").len(), 4);
}

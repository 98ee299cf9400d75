//! A fleet under every kind of abuse at once. `ZZ_TORTURE=tasks,workers,seed` sets its size.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::support::*;

/// It fails if `lib.py` is damaged, or if the two changes of a clashing pair are both in.
const VERIFY: &str = "test $(grep -c ^def lib.py) = $(grep -c return lib.py) && ! grep -q '<<<' lib.py shared.txt \
    && for left in left*; do test ! -e \"right${left#left}\" || exit 1; done";
const SMALL_DISK: &str = "ZZ_TEST_SMALL_DISK";

/// Task `n` adds a file, appends a function, rewrites a shared line, or is one half of a pair that clashes.
fn author(request: &model::Request) -> Reply {
    let Some(n) =
        request.task().strip_prefix("task ").and_then(|n| n.parse::<usize>().ok()).filter(|_| !request.is_review())
    else {
        return obedient(request);
    };
    let extra = match n % 10 {
        0..4 => format!("grep -q f{n}_ lib.py || printf '\\n\\ndef f{n}_():\\n    return {n}\\n' >>lib.py"),
        4 => format!("echo {n} >shared.txt"),
        5 | 6 => {
            let ([own, other], pair) = (if n % 10 == 5 { ["left", "right"] } else { ["right", "left"] }, n / 10);
            format!("if [ -e {other}{pair} ]; then rm -f {own}{pair}; else touch {own}{pair}; fi")
        }
        _ => "true".to_owned(),
    };
    if request.turn() == 0 { bash(&format!("echo {n} >done{n}; {extra}")) } else { say("Done.") }
}

fn fill_the_disk(world: &World) {
    world.try_sh("cat /dev/zero >$SHARED/filler");
    std::thread::sleep(Duration::from_millis(700));
    std::fs::remove_file(world.root.join("filler")).unwrap_or_default();
}

/// Each worker, and until when it is stopped.
type Fleet = [(Background, Option<Instant>)];

fn wake_those_due(fleet: &mut Fleet) {
    for (worker, stopped_until) in fleet {
        stopped_until.take_if(|until| *until < Instant::now()).inspect(|_| worker.signal(Signal::CONT));
    }
}

/// A worker may have been stopped in the middle of a write, which `work` then waits for.
fn while_waking(fleet: &mut Fleet, work: impl FnOnce()) {
    std::thread::scope(|scope| {
        let (_under_way, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            while ended.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout) {
                wake_those_due(fleet);
            }
        });
        work();
    });
}

/// Gives orders about a task, and takes them back. Many come too late or too early, and are refused.
fn steer(world: &World, task: &str, random: &mut fastrand::Rng) {
    let (order, undoing): (&[&str], &[&str]) = match random.u8(..5) {
        0 => (&["hold", task], &["resume", task]),
        1 => (&["stop", "--yes", task], &["resume", task]),
        2 => (&["hold", "_repo"], &["resume", "_repo"]),
        3 => (&["stop", "--yes", "you@example.com"], &["resume", "you@example.com"]),
        _ => (&["drop", "--yes", task], &["ask", "retry", task]),
    };
    if world.zz(order).code == Some(0) {
        let before = world.landed();
        std::thread::sleep(Duration::from_millis(random.u64(..600)));
        let mut new = world.landed().into_iter().filter(|id| !before.contains(id));
        assert!(
            !new.any(|id| id == task && order.contains(&task) || order.contains(&"_repo")),
            "{order:?} was not obeyed"
        );
        world.zz(undoing).ok();
    }
}

/// Vetoes race the landings of more tasks, and those that lose are rolled back.
fn veto_or_roll(world: &World, random: &mut fastrand::Rng) {
    let (tree, _fleet) = (world.sh("git rev-parse main^{tree}"), [(); 2].map(|()| world.start(&["work", "--stdio"])));
    for n in 0..4 {
        let id = world.post(&format!("create extra{n}"));
        std::thread::sleep(Duration::from_millis(random.u64(..1200)));
        let has_won = world.zz(&["veto", &id]).code == Some(0);
        assert_eq!(world.landed().contains(&id), !has_won);
        assert_eq!(world.zz(&["roll", &id, "--yes"]).code == Some(0), !has_won);
    }
    wait_until("none of them is left", || world.sh("git rev-parse main^{tree}") == tree);
}

fn torture() {
    let size = std::env::var("ZZ_TORTURE").unwrap_or("20,4,1".into());
    let [tasks, workers, seed] = Vec::from_iter(size.split(',').map(|it| it.parse::<usize>().unwrap()))[..] else {
        panic!()
    };
    let world = World::with_files(&[("lib.py", "def first():\n    return 0\n"), ("shared.txt", "none\n")]);
    world.configure(json!({ "lease_ms": 3000, "stall_seconds": 2 }));
    world.link(&["--review", "any", "--verify", VERIFY]);
    world.sh("echo mine >notes; echo staged >kept; git add kept");
    let faults = Mutex::new(fastrand::Rng::with_seed(seed as u64));
    let _model = world.model(move |request| {
        let fault = faults.lock().unwrap().u8(..60);
        (fault == 0).then(|| std::thread::sleep(Duration::from_millis(2500)));
        match fault {
            1 => Reply::Error(503, "", "overloaded"),
            2 => Reply::Error(429, "", "too fast"),
            3 => Reply::Dropped("write", json!({ "path": "half", "content": "of it" })),
            _ => author(request),
        }
    });
    let list: String = (0..tasks).map(|n| format!("task {n}\n")).collect();
    let posted = world.zz_with_input(&["repo", "ask", "--from-file", "-", "--json"], list).ok().json();
    let ids = Vec::from_iter(posted.as_array().unwrap().iter().map(|ask| text(&ask["id"])));
    ids.chunks_exact(10).for_each(|ten| drop(world.zz(&["ask", "set", &ten[7], "--after", &ten[9]]).ok()));

    let (mut random, start) =
        (fastrand::Rng::with_seed(seed as u64), || world.start(&["work", "--stdio", "--poll-ms", "300"]));
    let mut fleet = Vec::from_iter((0..workers).map(|_| (start(), None)));
    let (mut landed, mut progress_at, mut blows, mut has_filled) = (0, Instant::now(), 0, false);
    while landed < tasks {
        std::thread::sleep(Duration::from_millis(random.u64(100..700)));
        let victim = &mut fleet[random.usize(..workers)];
        match random.u8(..8) {
            0..4 => *victim = (start(), None),
            4 => {
                victim.0.signal(Signal::STOP);
                victim.1 = Some(Instant::now() + Duration::from_millis(random.u64(..4500)));
            }
            5 | 6 => while_waking(&mut fleet, || steer(&world, &ids[random.usize(..tasks)], &mut random)),
            _ => blows -= 1,
        }
        blows += 1;
        wake_those_due(&mut fleet);
        if landed > tasks / 3 && !std::mem::replace(&mut has_filled, true) {
            fill_the_disk(&world);
        }
        let now = world.landed().len();
        (now > landed).then(|| (landed, progress_at) = (now, Instant::now()));
        assert!(
            progress_at.elapsed().as_secs() < 60,
            "nothing has landed for a minute:\n{}",
            world.zz(&["ask", "list", "--status", "stuck", "--json"]).stdout
                + &world.zz(&["ask", "list", "--status", "blocked", "--json"]).stdout
        );
    }
    drop(fleet);
    wait_until("git has let go of the branch", || !world.exists(".git/refs/heads/main.lock"));
    world.work(&[]).ok();
    println!("{tasks} tasks landed through {blows} kills, stops and orders");
    check_the_rules(&world, &ids);
    veto_or_roll(&world, &mut random);
}

fn check_the_rules(world: &World, ids: &[String]) {
    let landed = world.landed();
    let place = |id: &String| landed.iter().position(|it| it == id);
    assert!(ids.chunks_exact(10).all(|ten| place(&ten[9]) < place(&ten[7])), "`--after` is kept");
    assert_eq!(
        (landed.len(), BTreeSet::from_iter(&landed)),
        (ids.len(), BTreeSet::from_iter(ids)),
        "each task lands exactly once"
    );
    assert_eq!(world.sh("cat done* | sort -u | wc -l").trim(), ids.len().to_string());
    let (asks, lanes, log) =
        (world.json(&["ask", "list"]), world.json(&["lane", "list"]), world.json(&["lane", "log"]));
    let [asks, lanes, log] = [&asks, &lanes, &log].map(|list| list.as_array().unwrap());
    assert!(asks.iter().all(|ask| ask["holder"].is_null()
        && ["completed", "granted", "denied", "dropped"].contains(&&*text(&ask["status"]))));
    assert!(lanes.iter().all(|lane| lane["status"] == "merged" || lane["id"] == "_repo"));

    // A retry opens again what a drop has denied.
    let is_an_answer = |entry: &&Value| entry["type"] == "ANSWER" && entry["payload"]["reason"] != "It was dropped.";
    let answers = Vec::from_iter(log.iter().filter(is_an_answer).map(|entry| text(&entry["ask"])));
    assert_eq!(answers.len(), BTreeSet::from_iter(&answers).len(), "no Ask has two answers");
    let granted = |kind: &'static str| {
        asks.iter()
            .filter(move |ask| ask["kind"] == kind && ask["status"] == "granted")
            .map(|ask| text(&ask["payload"]["head"]))
    };
    assert!(
        BTreeSet::from_iter(granted("submit_changeset")).is_subset(&granted("changeset_review").collect()),
        "what lands was approved"
    );

    world.write("../verify", VERIFY);
    world.sh("for tip in $(git reflog main --format=%H); do rm -rf ../tip; mkdir ../tip; git archive $tip | tar x -C ../tip; (cd ../tip; sh ../verify) || exit 1; done");
    assert_eq!(
        world.sh("git fsck --no-dangling; git status --short; cat notes kept"),
        "A  kept\n?? notes\nmine\nstaged"
    );
}

/// It runs itself again on a small disk of its own, which it can fill.
#[test]
#[cfg(target_os = "linux")]
fn every_task_lands_exactly_once_and_the_branch_is_always_green() {
    if std::env::var_os(SMALL_DISK).is_some() {
        return torture();
    }
    let (disk, name) = (tempfile::tempdir().unwrap(), std::thread::current().name().unwrap().to_owned());
    let script = r#"mount -t tmpfs -o size=200m none "$TMPDIR" && exec "$0" --exact --nocapture "$1""#;
    let mut again = std::process::Command::new("unshare");
    again.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(std::env::current_exe().unwrap()).arg(name);
    println!(
        "{}",
        Ran::from(again.env("TMPDIR", disk.path()).env(SMALL_DISK, "1").output().unwrap()).ok().says("1 passed").stdout
    );
}

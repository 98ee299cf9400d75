//! What a release has stored opens in every later one. `tests/fixtures/<version>.tar.gz` is a home, a clone and a
//! runtime's folder, with what that release read from them. `ZZ_WRITE_FIXTURE=1` writes this version's.

#![cfg(target_os = "linux")]

use crate::support::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const WRITING: &str = r#"git init -q --template=; git add .; git commit -qm Start
    zz repo add --verify 'test -e cart.py'; zz repo create made; zz ladder build --no-model
    zz ladder edit cart.py --kind file --summary 'Totals are in cents.'
    zz repo policy set '*.md' any; zz repo budget --price big=3/15 --day 5usd; zz insight --norm 'Round once' --path cart.py
    zz repo ask 'create landed.md'; zz repo ask 'create reviewed'; zz work --until-idle
    zz repo ask 'create queued.md'; zz hold _repo -m 'For the night'
    zz run -i 'create mine'; zz snap create -m Kept
    zz reload; zz event publish order '{"n": 1}' --key one"#;
const READINGS: [&str; 12] = [
    "repo list",
    "ask list",
    "lane list",
    "lane log",
    "lane show create-landed",
    "stats",
    "insight list",
    "snap ls",
    "ladder show cart.py",
    "ladder search cents",
    "event list",
    "status",
];

/// Paths are stored, so every release sees the files at the same one.
fn in_place(world: &World, script: &str) -> Ran {
    let script = format!("mount --bind $SHARED /mnt; cd /mnt/app; export HOME=/mnt/home; {script}");
    world.command("unshare", &["--map-root-user", "--mount", "sh", "-ec", &script]).output().unwrap().into()
}

fn read_all(world: &World) -> Value {
    READINGS.into_iter().map(|it| (it, in_place(world, &format!("zz {it} --json")).json())).collect()
}

/// A later release may say more.
#[track_caller]
fn assert_keeps(then: &Value, now: &Value, place: &str) {
    match (then, now) {
        (Value::Object(fields), _) => {
            let kept = fields.iter().filter(|(name, _)| *name != "score");
            kept.for_each(|(name, field)| assert_keeps(field, &now[name], &format!("{place}.{name}")))
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            items.iter().zip(others).for_each(|(item, other)| assert_keeps(item, other, place))
        }
        _ => assert_eq!(then, now, "{place}"),
    }
}

fn write_fixture() {
    let world = World::empty();
    world.write("cart.py", "def total(items):\n    return sum(items)\n");
    world.write("agents/clerk.md", "---\nname: Clerk\ndescription: Files orders.\naccepts: [order]\n---\nFile it.\n");
    let _model = world.model(obedient);
    world.set_env("ZZ_MODEL", "big");
    in_place(&world, WRITING).ok();
    world.write("../read.json", read_all(&world).to_string());
    let left_out = "--exclude=checkouts --exclude=cache --exclude=wake --exclude='*.sample'";
    world.sh(&format!(
        "tar -C .. --owner=0 --group=0 {left_out} -czf {FIXTURES}/{}.tar.gz app home read.json",
        env!("CARGO_PKG_VERSION")
    ));
}

fn unpacked(fixture: &std::path::Path) -> World {
    let world = World::empty();
    world.sh(&format!("tar -C .. --no-same-owner -xzf {}", fixture.display()));
    world
}

#[test]
fn what_each_release_stored_opens_whole_and_its_work_goes_on() {
    std::env::var_os("ZZ_WRITE_FIXTURE").inspect(|_| write_fixture());
    let fixtures = Vec::from_iter(std::fs::read_dir(FIXTURES).unwrap().map(|entry| entry.unwrap().path()));
    assert!(!fixtures.is_empty());
    for world in fixtures.iter().map(|fixture| unpacked(fixture)) {
        let then: Value = world.read("../read.json").parse().unwrap();
        assert!(then.as_object().unwrap().values().all(|it| *it != json!([]) && it.get("error").is_none()), "{then}");
        assert_keeps(&then, &read_all(&world), "");
        let model = world.model(obedient);
        world.set_env("ZZ_MODEL", "big");
        let going_on = "zz run --continue -i Thanks; zz resume _repo; zz work --until-idle; test -e queued.md
            zz up --detach; for try in $(seq 600); do zz status | grep -q '1 completed' && break; sleep 0.1; done; zz down";
        in_place(&world, going_on).ok();
        assert_has(&model.requests()[0].body.to_string(), "create mine");
        assert_eq!(model.conversation().opening(), "File it.");
    }
}

#[test]
fn a_newer_format_is_refused_and_left_as_it_is() {
    let newer_notes = "ref=refs/notes/zz/ladder/code; git update-ref $ref $(git commit-tree $ref^{tree} -m 'The Ladder, format 2, at x')";
    for (change, commands) in [
        ("echo 2 >../home/.zz/state/zz-format", &["ask list", "run -i Go", "logout"][..]),
        ("echo 2 >.git/zz-format", &["snap create", "work --until-idle --exec true", "run -i Go"]),
        (newer_notes, &["ladder build --no-model", "ladder edit cart.py --kind file --summary x"]),
    ] {
        let world = unpacked(&std::path::Path::new(FIXTURES).join("0.1.0.tar.gz"));
        in_place(&world, &format!("zz resume _repo; {change}")).ok();
        let state =
            "git for-each-ref; find .git/objects -type f | sort; cat ../home/.zz/state/zz-format .git/zz-format";
        let before = world.sh(state);
        commands.iter().for_each(|it| drop(in_place(&world, &format!("zz {it}")).fails("newer than this zz")));
        assert_eq!(world.sh(state), before);
    }
}

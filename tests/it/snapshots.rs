//! `zz snap` and `zz checkout`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

fn snap(world: &World) -> String {
    world.sh("zz snap create")
}

fn hashes(world: &World) -> Vec<String> {
    world.json(&["snap", "ls"]).as_array().unwrap().iter().map(|it| text(&it["hash"])).collect()
}

fn scramble(world: &World, random: &mut fastrand::Rng) {
    const NAMES: [&[u8]; 7] = [b"a", b"b c", "é한".as_bytes(), b"\xff\xfe", b"new\nline", b"-*\"", b"t.crlf"];
    for _ in 0..random.usize(3..12) {
        let mut path = world.clone.clone();
        (0..random.usize(1..4)).for_each(|_| path.push(OsStr::from_bytes(NAMES[random.usize(..NAMES.len())])));
        for above in path.ancestors().take_while(|above| *above != world.clone).collect::<Vec<_>>().into_iter().rev() {
            let _ = fs::remove_file(above);
        }
        let _ = fs::remove_dir_all(&path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let content: Vec<u8> = (0..random.usize(..30)).map(|_| b"ab\r\n\n\0\xe9"[random.usize(..7)]).collect();
        match random.u8(..6) {
            0 => {}
            1 => symlink(["a", "../absent", "."][random.usize(..3)], &path).unwrap(),
            _ => {
                fs::write(&path, content).unwrap();
                fs::set_permissions(&path, fs::Permissions::from_mode([0o644, 0o755, 0o600, 0o444][random.usize(..4)]))
                    .unwrap();
            }
        }
        match random.u8(..8) {
            0 => drop(world.sh("git add -A")),
            1 => drop(world.sh("git add -N .")),
            _ => {}
        }
    }
}

/// Every file's mode and bytes, by path.
fn files(folder: &std::path::Path) -> std::collections::BTreeMap<std::path::PathBuf, (u32, Vec<u8>)> {
    let walk =
        ignore::WalkBuilder::new(folder).standard_filters(false).filter_entry(|it| it.file_name() != ".git").build();
    let describe = |entry: ignore::DirEntry| {
        let (path, found) = (entry.path(), entry.path().symlink_metadata().unwrap());
        let bytes =
            fs::read_link(path).map(|it| it.as_os_str().as_bytes().to_vec()).or_else(|_| fs::read(path)).ok()?;
        Some((path.strip_prefix(folder).unwrap().to_owned(), (found.permissions().mode(), bytes)))
    };
    walk.flatten().filter_map(describe).collect()
}

#[test]
fn random_working_trees_come_back_byte_for_byte() {
    for seed in 0..24 {
        let (world, mut random) =
            (World::with_files(&[(".gitattributes", "*.crlf text eol=crlf\n")]), fastrand::Rng::with_seed(seed));
        let state = || {
            (files(&world.clone), world.sh("git rev-parse HEAD; git ls-files --stage; git diff --cached --name-status"))
        };
        scramble(&world, &mut random);
        world.sh("git add -A; git commit -qm Next --allow-empty");
        scramble(&world, &mut random);
        let (first, hash) = (state(), snap(&world));
        assert_eq!(state(), first, "seed {seed}");
        scramble(&world, &mut random);
        let second = state();
        for (hash, (wanted, index)) in [(Some(hash.clone()), &first), (None, &second)] {
            world.zz(&["checkout", &hash.unwrap_or_else(|| hashes(&world).remove(0)), "--force"]).ok();
            let (mut found, staged) = state();
            found.retain(|path, _| {
                wanted.contains_key(path) || !(first.0.contains_key(path) || second.0.contains_key(path))
            });
            assert_eq!((&found, &staged), (wanted, index), "seed {seed}");
        }
        world.zz(&["snap", "export", &hash, "../out"]).ok();
        assert_eq!(files(&world.root.join("out")), first.0, "seed {seed}");
    }
}

#[test]
fn a_restore_never_moves_head_keeps_untracked_files_and_can_be_undone() {
    let world = World::small();
    world.sh("echo staged >a.txt; git add a.txt; echo unstaged >a.txt");
    let hash = snap(&world);
    world.sh(
        "echo later >b.txt; echo later >c.txt; git add -A; git commit -qm Later; echo mine >notes; echo ignored >x.log",
    );
    let (before, head) = (world.state(), world.sh("git rev-parse HEAD; git stash list; git branch"));
    world.zz(&["checkout", &hash]).fails("--force");
    assert_eq!(world.state(), before);
    let saved = text(&world.json(&["snap", "restore", &hash[..7], "--force"])["saved"]);
    assert_eq!(
        world.sh("cat a.txt b.txt notes x.log; git show :a.txt; test ! -e c.txt"),
        "unstaged\nb\nmine\nignored\nstaged"
    );
    assert_eq!(world.sh("git rev-parse HEAD; git stash list; git branch"), head);
    world.sh(&format!("git gc -q --prune=now; git fsck --strict; zz restore {saved} --force"));
    assert_eq!(world.state(), before);
}

#[test]
fn an_ignored_file_in_the_way_is_saved_and_no_link_is_written_through() {
    let world = World::small();
    world.sh("echo old >x.log; mkdir dir ../elsewhere; echo in >dir/file");
    let hash = world.sh("zz snapshot create --include x.log");
    world.sh("echo precious >x.log; rm -r dir; ln -s ../elsewhere dir");
    let saved = text(&world.json(&["checkout", &hash, "--force"])["saved"]);
    assert_eq!(
        world.sh(&format!("cat x.log dir/file; ls ../elsewhere; zz snap cat {saved} x.log")),
        "old\nin\nprecious"
    );
}

#[test]
fn show_diff_and_cat_tell_what_it_holds() {
    let world = World::small();
    world.sh("echo new >>a.txt; git add a.txt; rm b.txt; mkdir rebuild dist; touch rebuild/x dist/y a.envoy.yaml café; printf '\\0\\377\\n\\n' >bin");
    let first = world.sh("zz snap create -m 'Before it'");
    let shown = world.json(&["snap", "show", &first[..5], "--files"]);
    assert_eq!([&shown["staged"], &shown["unstaged"]], [&json!(["a.txt"]), &json!(["b.txt"])]);
    assert_eq!(shown["untracked"], json!(["a.envoy.yaml", "bin", "café", "dist/y", "rebuild/x"]));
    assert_eq!(shown["files"].as_array().unwrap().len(), 7);
    world.sh(&format!("zz snap cat {first} bin | cmp - bin; cd ..; zz -r app snap ls | grep 'Before it'"));
    world.zz(&["snap", "diff", &first]).ok().says("No differences");
    world.sh("echo more >>café");
    world.zz(&["snap", "diff", &first]).ok().says("modified café  +1 −0");
    world.sh(&format!("zz snap diff {first} {} --code | git apply -R; test ! -s café", snap(&world)));
    world.zz(&["snap", "cat", &first, "b.txt"]).fails("no file `b.txt`");
    world.zz(&["snap", "export", &first, "dist"]).fails("not empty");
}

#[test]
fn a_prefix_removes_one_snapshot_or_is_refused() {
    let world = World::empty();
    world.sh("git init -q; touch first");
    let all: Vec<_> = (0..17).map(|_| snap(&world)).collect();
    let shared =
        all.iter().map(|hash| &hash[..1]).find(|it| all.iter().filter(|hash| hash.starts_with(it)).count() > 1);
    world.zz(&["snap", "rm", shared.unwrap()]).fails("ambiguous");
    world.zz(&["snap", "rm", &all[0][..8]]).ok();
    world.zz(&["snap", "rm", &all[0][..8]]).fails("no snapshot");
    world.zz(&["snap", "clear"]).ok().says("--force");
    assert_eq!(hashes(&world), all[1..].iter().rev().cloned().collect::<Vec<_>>());
    assert_eq!(
        world.sh(&format!("rm first; zz checkout {} >/dev/null; ls; zz snap clear --force", all[1])),
        "first\nRemoved 17 snapshots."
    );
    assert_eq!(world.sh("git for-each-ref"), "");
}

#[test]
fn automatic_snapshots_are_pruned_and_manual_ones_never() {
    let world = World::small();
    let (manual, _model) = (snap(&world), world.model(obedient));
    world.sh("for run in $(seq 23); do zz -p Look --no-sandbox; done");
    let left = hashes(&world);
    assert_eq!((left.len(), left.last()), (21, Some(&manual)));
}

#[test]
fn a_conflict_in_the_index_and_a_filtered_file_come_back() {
    let world = World::small();
    world.sh("git config filter.big.clean 'sed s/content/ptr/'; git config filter.big.smudge 'sed s/ptr/content/'
        echo 'big filter=big' >.gitattributes; echo content >big; touch -d '1 hour ago' big; git add -A; git commit -qm Big
        git checkout -qb other; echo theirs >a.txt; git commit -qam Theirs; git checkout -q main
        echo ours >a.txt; git commit -qam Ours; ! git merge -q other");
    let (before, hash) = (world.sh("git ls-files --stage; cat a.txt big"), snap(&world));
    world.sh(&format!("git rm -qf a.txt big; zz checkout {hash} --force"));
    assert_eq!(world.sh("git ls-files --stage; cat a.txt big"), before);
}

#[test]
fn repositories_inside_are_reported_and_left_alone_even_by_a_kill() {
    let world = World::small();
    world.sh("git init -q ../lib; git -C ../lib commit -q --allow-empty -m One; git -c protocol.file.allow=always submodule -q add ../lib
        git commit -qm Lib; git init -q nested; echo edit | tee lib/file >nested/file; mkdir many; cd many; seq 300 | split -l1");
    for wait in 0..4 {
        let running = world.start(&["snap", "create"]);
        std::thread::sleep(std::time::Duration::from_millis(10 << wait));
        drop(running);
        world.sh("git fsck; git add --dry-run a.txt; git -C lib status; git -C nested status; zz snap ls");
    }
    let made = world.zz(&["snap", "create"]).ok().says("not covered").says("lib, nested");
    world.sh(&format!("echo later | tee lib/file nested/file >a.txt; zz checkout {} --force", made.stdout.trim()));
    assert_eq!(world.sh("cat lib/file nested/file; head -1 a.txt"), "later\nlater\none");
}

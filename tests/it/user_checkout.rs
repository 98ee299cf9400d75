//! Landing in a linked clone, whose files are the user's.

use crate::support::*;

#[test]
fn staged_unstaged_untracked_and_stashed_work_is_kept() {
    let world = World::linked(&[]);
    world.sh("git init -q --bare ../origin; git remote add origin ../origin; git push -qu origin main");
    world.sh("echo stashed >b.txt; git stash -q; echo staged >b.txt; git add b.txt; echo unstaged >>b.txt");
    world.sh("echo untracked >new.txt; echo ignored >out.log");
    let state = || {
        world.sh("git status --porcelain --ignored; git diff; git diff --cached; git stash list; git ls-remote origin")
    };
    let before = state();
    world.zz(&["repo", "add"]).ok().says("uncommitted work in 2 paths");

    let (id, review) =
        world.propose("echo four >>a.txt; test $(cat b.txt) = b && test ! -e new.txt && test -z \"$(git stash list)\"");
    world.approve(&review);
    assert_eq!((world.read("a.txt"), world.landed()), ("one\ntwo\nthree\nfour\n".into(), vec![id]));
    assert_eq!(state(), before);
}

#[test]
fn a_change_to_a_dirty_file_waits_says_why_and_holds_up_no_other() {
    let world = World::linked(&[]);
    let (touches, other) = (world.propose("echo theirs >b.txt"), world.propose("echo x >x"));
    world.write("b.txt", "mine\n");
    world.approve(&touches.1).says("Your checkout has uncommitted changes in b.txt");
    world.approve(&other.1);
    assert_eq!((world.read("b.txt"), world.landed()), ("mine\n".into(), vec![other.0.clone()]));

    let _coordinator = world.start(&["work", "--scope", "coordinator", "--poll-ms", "20"]);
    wait_until("the checkout is cleaned", || world.try_sh("git checkout -q b.txt").code == Some(0));
    wait_until("the change has landed", || world.landed() == [&*other.0, &*touches.0]);
    assert_eq!(world.read("b.txt"), "theirs\n");
}

#[test]
fn nothing_of_the_users_that_is_in_the_way_is_overwritten() {
    for (task, users, kept) in [
        ("echo theirs >new", "echo mine >new", "new"),
        ("echo theirs >out.log; git add -f out.log", "echo mine >out.log", "out.log"),
        ("echo theirs >new", "mkdir new; echo mine >new/out.log", "new/out.log"),
        ("mkdir new; echo theirs >new/file", "echo mine >new", "new"),
        ("rm b.txt", "echo mine >b.txt", "b.txt"),
        ("echo theirs >b.txt", "echo mine >b.txt; git add b.txt", "b.txt"),
        ("echo theirs >b.txt", "git update-index --assume-unchanged b.txt; echo mine >b.txt", "b.txt"),
    ] {
        let world = World::linked(&[]);
        let (_, review) = world.propose(task);
        world.sh(users);
        world.approve(&review).says("waits");
        assert_eq!((world.read(kept), world.landed()), ("mine\n".into(), vec![]), "{users}");
    }
}

#[test]
fn a_file_that_already_equals_what_lands_is_not_dirty() {
    let world = World::linked(&[]);
    let (id, review) = world.propose("echo same | tee b.txt >new");
    world.sh("echo same | tee b.txt >new");
    world.approve(&review);
    assert_eq!((world.sh("git status --porcelain"), world.landed()), (String::new(), vec![id]));
}

#[test]
fn a_user_on_another_branch_is_not_switched_and_a_worktree_is_kept_current() {
    let world = World::linked(&[]);
    let (first, second) = (world.propose("echo x >x"), world.propose("echo y >y"));
    world.sh("git switch -qc feature");
    world.approve(&first.1);
    world.sh("git worktree add -q ../elsewhere main");
    world.approve(&second.1);
    assert_eq!(world.sh("git branch --show-current; ls"), "feature\na.txt\nb.txt");
    assert_eq!(world.sh("cd ../elsewhere; git status --porcelain; cat x y"), "x\ny");
}

#[test]
fn a_landing_waits_for_the_users_merge_or_lock() {
    for (begin, why, end) in [
        ("git merge -q --no-commit --no-ff side", "A merge is under way", "git merge --abort"),
        ("touch .git/index.lock", "index.lock", "rm .git/index.lock"),
    ] {
        let world = World::linked(&[]);
        let (id, review) = world.propose("echo x >x");
        world.sh(&format!("git switch -qc side; echo side >b.txt; git commit -qam Side; git switch -q main; {begin}"));
        world.approve(&review).says(why);
        world.sh(end);
        world.work(&["--scope", "coordinator"]).ok();
        assert_eq!(world.landed(), [id]);
    }
}

//! Smart HTTP, with the stock client.

use super::*;

#[track_caller]
fn refused(world: &World, script: &str, cause: &str) {
    let ran = world.try_sh(script);
    assert_ne!(ran.code, Some(0), "{script}");
    assert_has(&ran.all(), cause);
}

#[test]
fn clone_fetch_and_push_work_with_the_helper_or_a_token_in_the_url() {
    let team = Team::new();
    team.sh("git config --global credential.helper store; for n in $(seq 40); do git commit -q --allow-empty -m $n; git tag v$n; done; git push -q --tags origin main");
    let other = team.colleague(OTHER, Some("viewer"));
    team.sh("echo new >new; git add new; git commit -qm New; git push -q");
    assert_eq!(other.sh("git pull -q; cat new"), "new");
    team.sh("! grep -rq zzt_ .git/config ~/.git-credentials");
    team.zz(&["ladder", "show", "new"]).ok();

    let (id, place) = (team.hub.id_of(&team, YOU), format!("{}/{APP}", team.hub.address()));
    let token = id.rsplit(':').next().unwrap();
    let fresh = World::empty();
    fresh.sh(&format!(
        "git clone -q --depth 1 http://{token}@{place}.git shallow; test $(git -C shallow rev-list --count HEAD) = 1
        git -C shallow fetch -q --unshallow; test $(git -C shallow rev-list --count HEAD) = 42
        git -c protocol.version=0 clone -q --mirror http://x:{token}@{place} old; git -C old rev-parse refs/notes/zz/ladder/code
        git clone -q --filter=blob:none http://x:{token}@{place} partial; test -e partial/new"
    ).replace(&format!("//{token}@"), &format!("//{token}:@")));
    refused(&fresh, &format!("GIT_TERMINAL_PROMPT=0 git clone http://{place} none"), "could not read Username");
    team.zz(&["repo", "set", "--public"]).ok();
    fresh.sh(&format!("git clone -q http://{place} public"));

    team.zz(&["repo", "create", "bot-é", "--owner", "claude"]).ok();
    team.sh("cd ..; zz repo clone 'you@example.com[claude]/bot-é' theirs; cd theirs; git pull -q; zz repo ask 'Do it'");
}

#[test]
fn a_contributor_pushes_only_their_own_shard_and_the_branch_never_goes_back() {
    let team = Team::new();
    let other = team.colleague(OTHER, Some("contributor"));
    other.sh("echo x >x; git add x; git commit -qm Mine");
    refused(&other, "git push", "that takes a Maintainer");
    let [mine, theirs] =
        [&other, &team.world].map(|who| who.zz(&["ask", "claim", &team.post("Do it")]).ok().stdout.trim().to_owned());
    other.sh(&format!("git push -q origin HEAD:refs/zz/shards/{mine}"));
    let before = team.sh("git ls-remote");
    for name in
        ["heads/main", "heads/other", "tags/v1", "notes/zz/ladder/new", &format!("zz/shards/{theirs}"), "zz/reviews/x"]
    {
        refused(&other, &format!("git push origin HEAD:refs/{name}"), &format!("You may not push refs/{name}"));
    }
    refused(&team, "git push origin HEAD:refs/replace/$(git rev-parse HEAD)", "You may not push");
    refused(&team, "git commit -q --amend -m Again; git push --force", "only moves forward");
    refused(&team, "git push origin :main", "only moves forward");
    refused(&team, "git push origin :refs/notes/zz/ladder/code", "only moves forward");
    refused(&team, "git push origin $(git rev-parse HEAD:a.txt):refs/notes/zz/ladder/changeset", "has to be a commit");
    let hostile = "git push origin $(git commit-tree -m x $(printf '040000 tree %s\\t.git\\n' $(git rev-parse HEAD:) | git mktree)):refs/heads/x";
    refused(&team, hostile, "hasDotgit");
    assert_eq!(team.sh("git ls-remote"), before);
    team.sh(
        "git push -q origin HEAD:refs/heads/topic; git push -qf origin origin/main:topic; git push -q origin :topic",
    );
}

#[test]
fn a_push_over_the_limit_is_refused_and_leaves_nothing() {
    let team = Team::with_flags(&["--max-push", "1"], &[]);
    refused(
        &team,
        "head -c 3000000 /dev/urandom >big; git add big; git commit -qm Big; git push",
        "exceeds maximum allowed size",
    );
    let answer = Api::read(team.api(YOU).open("POST", &format!("/{APP}/git-receive-pack"), 1 << 30, b""));
    assert_has(&answer.is(413).body, "limit of 1048576 bytes");
    assert_eq!(team.sh("find ../hub/repos -size +500k"), "");
}

#[test]
fn the_hub_runs_none_of_a_repos_code() {
    let team = Team::with_flags(&[], &["--verify", "echo $WHO >>$SHARED/ran"]);
    team.set_env("WHO", "worker");
    let (id, review) = team.propose("echo x >x");
    team.approve(&review);
    assert_eq!(team.sh("git pull -q; sort -u ../ran"), "worker");
    assert_eq!((team.landed(), team.sh("git log -1 --format=%ae,%cn")), (vec![id], "you@example.com,zz".into()));
}

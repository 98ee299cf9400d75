//! Every endpoint, with every Role, a stranger and no token.

use std::cell::Cell;
use std::collections::BTreeSet;

use zz::git::{Change, EntryKind, Git, Version};

use super::*;

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
enum Who {
    Nobody,
    Stranger,
    Viewer,
    Contributor,
    Maintainer,
    Owner,
}
use Who::*;

/// The caller is an Owner while a request is made ready, and has the Role on trial when it is sent.
struct Stage {
    owner: Api,
    caller: Api,
    git: Git,
    made: Cell<u32>,
}

impl Stage {
    fn name(&self) -> String {
        format!("n{}", self.made.replace(self.made.get() + 1))
    }

    fn task(&self, by: &Api) -> Value {
        json!({ "id": by.post_task("Do it").result()["id"] })
    }

    fn held(&self, ask: Value) -> Value {
        let claim = self.caller.call("ask_claim", ask).result();
        json!({ "id": claim["ask"]["id"], "fence": claim["ask"]["fence"], "lane": claim["lane"]["id"] })
    }

    fn held_task(&self, more: Value) -> Value {
        and(self.held(self.task(&self.owner)), more)
    }

    fn commit(&self) -> Value {
        let (git, tip) = (&self.git, self.git.tip("main").unwrap());
        let new = Some(Version { kind: EntryKind::Blob, id: git.store_blob(b"x").unwrap() });
        let change = Change { path: self.name().into(), renamed_from: None, old: None, new };
        let tree = git.tree_with(git.tree_of(&tip).unwrap(), &[change]).unwrap();
        json!({ "head": git.commit(tree, Some(&tip), &git.person_for(&OTHER.into()), "A change").unwrap() })
    }

    fn submitted(&self) -> Value {
        self.caller.call("changeset_submit", self.held_task(self.commit())).result()
    }

    fn held_landing(&self) -> Value {
        let submitted = self.submitted();
        self.owner.call("ask_answer", json!({ "id": submitted["review"], "verdict": "grant" })).result();
        self.held(json!({ "id": submitted["submit"] }))
    }

    fn closed(&self, by: &Api) -> Value {
        let task = self.task(by);
        self.owner.call("ask_answer", and(task.clone(), json!({ "verdict": "deny" }))).result();
        task
    }

    fn agent(&self) -> Value {
        json!({ "username": self.caller.call("agent_create", json!({ "name": self.name() })).result()["username"] })
    }

    fn give(&self, who: Who) {
        let role = format!("{:?}", if who < Viewer { Viewer } else { who }).to_lowercase();
        self.owner.call("repo_grant", json!({ "username": OTHER, "role": role })).result();
        (who < Viewer).then(|| self.owner.call("repo_grant", json!({ "username": OTHER })).result());
    }
}

fn and(mut fields: Value, more: Value) -> Value {
    fields.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    fields
}

/// The tool, who is the least to succeed in a private repo, whether a public one needs no token, and its arguments.
type Row = (&'static str, Who, bool, fn(&Stage) -> Value);

#[rustfmt::skip]
const TOOLS: &[Row] = &[
    ("repo_get", Viewer, true, |_| json!({})),
    ("ask_get", Viewer, true, |s| s.task(&s.owner)),
    ("ask_list", Viewer, true, |_| json!({})),
    ("lane_get", Viewer, true, |_| json!({ "lane": "_repo" })),
    ("lane_list", Viewer, true, |_| json!({})),
    ("lane_log", Viewer, true, |_| json!({})),
    ("entry_get", Viewer, true, |_| json!({ "seq": 1 })),
    ("transcript_read", Viewer, true, |_| json!({ "lane": "_repo" })),
    ("git_log", Viewer, true, |_| json!({})),
    ("git_diff", Viewer, true, Stage::commit),
    ("git_show_file", Viewer, true, |_| json!({ "path": "a.txt" })),
    ("shard_diff", Viewer, true, |_| json!({ "lane": "_repo" })),
    ("ladder_read", Viewer, true, |_| json!({ "path": "a.txt" })),
    ("ladder_tree", Viewer, true, |_| json!({})),
    ("ladder_search", Viewer, true, |_| json!({ "query": "one" })),
    ("ladder_pending", Viewer, false, |_| json!({ "of": "tree", "all": true })),
    ("ladder_material", Viewer, false, |s| json!({ "subject": { "path": "a.txt", "kind": "file", "commit": s.git.head() }, "max_files": 1, "denied": [] })),
    ("repo_track", Viewer, false, |_| json!({ "is_tracked": true })),
    ("ask_post", Contributor, false, |_| json!({ "kind": "work", "payload": { "description": "Do it" } })),
    ("ask_post_many", Contributor, false, |_| json!({ "asks": [{ "repo": APP, "kind": "work", "payload": { "description": "Do it" } }] })),
    ("lane_propose", Contributor, false, |_| json!({ "objective": "Do it" })),
    ("ask_set", Contributor, false, |s| and(s.task(&s.caller), json!({ "priority": 1 }))),
    ("ask_set", Maintainer, false, |s| and(s.task(&s.owner), json!({ "priority": 1 }))),
    ("ask_retry", Contributor, false, |s| s.closed(&s.caller)),
    ("ask_retry", Maintainer, false, |s| s.closed(&s.owner)),
    ("ask_claim", Contributor, false, |s| s.task(&s.owner)),
    ("ask_claim", Maintainer, false, |s| json!({ "id": s.submitted()["review"] })),
    ("ask_resume", Contributor, false, |s| s.held_task(json!({}))),
    ("ask_renew", Contributor, false, |s| s.held_task(json!({ "lease_ms": 1000 }))),
    ("ask_release", Contributor, false, |s| s.held_task(json!({ "why": { "stuck": "No" } }))),
    ("ask_release", Maintainer, false, |s| json!({ "id": s.owner.call("ask_claim", s.task(&s.owner)).result()["ask"]["id"] })),
    ("ask_answer", Contributor, false, |s| s.held_task(json!({ "verdict": "deny" }))),
    ("ask_answer", Maintainer, false, |s| and(s.task(&s.owner), json!({ "verdict": "deny" }))),
    ("ask_answer", Maintainer, false, |s| json!({ "id": s.submitted()["review"], "verdict": "grant" })),
    ("ask_split", Contributor, false, |s| s.held_task(json!({ "tasks": ["One", "Two"] }))),
    ("shard_save", Contributor, false, |s| s.held_task(s.commit())),
    ("changeset_submit", Contributor, false, |s| s.held_task(s.commit())),
    ("transcript_append", Contributor, false, |s| s.held_task(json!({ "events": [] }))),
    ("transcript_append", Maintainer, false, |_| json!({ "lane": "_repo", "events": [] })),
    ("ladder_write_rung", Contributor, false, |_| json!({ "path": "a.txt", "kind": "file", "summary": "Counts" })),
    ("land_prepare", Maintainer, false, Stage::held_landing),
    ("land_finish", Maintainer, false, |s| {
        let ticket = s.held_landing();
        let batch = s.caller.call("land_prepare", ticket.clone()).result();
        and(ticket, json!({ "passed": [batch["verify"]["batch"][0]["commit"], null] }))
    }),
    ("stats", Viewer, true, |_| json!({})),
    ("insight_list", Viewer, true, |_| json!({})),
    ("insight_add", Contributor, false, |s| json!({ "kind": "norm", "note": s.name() })),
    ("ask_check", Contributor, false, |s| s.held_task(json!({}))),
    ("lane_purge", Maintainer, false, |_| json!({})),
    ("steer", Maintainer, false, |s| json!({ "order": { "veto": s.task(&s.owner)["id"] } })),
    ("steer", Maintainer, false, |_| json!({ "order": { "stop": "_repo" }, "is_trial": true })),
    ("steer", Owner, false, |s| json!({ "order": { "policy": { "glob": s.name(), "review": "any" } } })),
    ("steer", Owner, false, |_| json!({ "order": { "budget": { "limits": [], "prices": [] } } })),
    ("ladder_build", Maintainer, false, |_| json!({})),
    ("ladder_import", Maintainer, false, |_| json!({ "rungs": [], "summaries": [] })),
    ("ladder_replay", Maintainer, false, |_| json!({ "commits": [], "max_files": 1, "force": false })),
    ("onboard_claim", Maintainer, false, |s| json!({ "pieces": [s.name()], "lease_ms": 600_000 })),
    ("repo_set", Owner, false, |_| json!({ "settings": { "description": "Counts" } })),
    ("repo_grant", Owner, false, |_| json!({ "username": "third@example.com", "role": "viewer" })),
    ("repo_create", Stranger, false, |s| json!({ "name": s.name() })),
    ("repo_receive", Stranger, false, |s| json!({ "name": s.name(), "settings": {}, "created_at": "2027-01-01T00:00:00Z" })),
    ("agent_create", Stranger, false, |s| json!({ "name": s.name() })),
    ("agent_invite", Stranger, false, |_| json!({})),
    ("agent_list", Stranger, false, |_| json!({})),
    ("agent_token", Stranger, false, Stage::agent),
    ("agent_revoke", Stranger, false, Stage::agent),
    ("token_derive", Stranger, false, |_| json!({})),
];

/// These answer everyone with a token, and leave out what is not theirs.
#[rustfmt::skip]
const LISTS: [Row; 4] = [
    ("repo_list", Viewer, true, |_| json!({})),
    ("changes_since", Viewer, true, |_| json!({})),
    ("ask_query_claimable", Contributor, false, |s| s.task(&s.owner)),
    ("ask_claim_next", Contributor, false, |s| and(s.task(&s.owner), json!({ "classes": ["work"], "lease_ms": 600_000 }))),
];

fn expected(who: Who, least: Who, is_open: bool, is_public: bool) -> u16 {
    match who {
        Nobody => {
            if is_open && is_public {
                200
            } else {
                401
            }
        }
        _ if who >= least || (is_public && least == Viewer) => 200,
        Stranger if !is_public => 404,
        _ => 403,
    }
}

#[test]
fn every_endpoint_lets_in_exactly_whom_it_should() {
    let team = Team::new();
    let git_dir = std::fs::read_dir(team.root.join("hub/repos")).unwrap().next().unwrap().unwrap().path();
    let stage =
        Stage { owner: team.api(YOU), caller: team.api(OTHER), git: Git::open(&git_dir).unwrap(), made: 0.into() };
    let (nobody, browser) = (Api::new(&team.hub, ""), Api::browser_of(&team.hub, &team, OTHER));
    let trials = [
        (Nobody, false),
        (Stranger, false),
        (Nobody, true),
        (Stranger, true),
        (Viewer, false),
        (Contributor, false),
        (Maintainer, false),
        (Owner, false),
    ];
    let set_up = |(who, is_public)| {
        stage.give(who);
        stage.owner.call("repo_set", json!({ "settings": { "public": is_public } })).result();
        if who == Nobody { &nobody } else { &stage.caller }
    };

    for (is_a_list, &(tool, least, is_open, arguments)) in
        TOOLS.iter().map(|row| (false, row)).chain(LISTS.iter().map(|row| (true, row)))
    {
        let mut ready = None;
        for trial @ (who, is_public) in trials {
            let arguments = ready.take().unwrap_or_else(|| (stage.give(Owner), arguments(&stage)).1);
            let answer = set_up(trial).call(tool, arguments.clone());
            let (status, about) =
                (expected(who, least, is_open, is_public), format!("{tool} for {trial:?}: {}", answer.body));
            if is_a_list {
                assert_eq!(answer.status, if who == Nobody && !is_open { 401 } else { 200 }, "{about}");
                assert_eq!(answer.body.contains(APP), status == 200, "{about}");
            } else {
                assert_eq!(answer.status, status, "{about}");
            }
            assert_lacks(&answer.body, &team.root.to_string_lossy());
            ready = (status != 200 || is_open).then_some(arguments);
        }
    }

    stage.give(Owner);
    let held = stage.caller.call("ask_list", json!({ "status": "claimed" })).result();
    held.as_array()
        .unwrap()
        .iter()
        .for_each(|ask| drop(stage.owner.call("ask_release", json!({ "id": ask["id"] })).result()));
    for trial @ (who, is_public) in trials {
        let api = set_up(trial);
        let reader = if who == Nobody { &nobody } else { &browser };
        let reads = [
            api.get(&format!("/{APP}.git/info/refs?service=git-upload-pack")),
            api.post(&format!("/{APP}/git-upload-pack"), "0000"),
            reader.get(&format!("/{APP}")),
            reader.get(&format!("/{APP}/lanes/_repo")),
            reader.get(&format!("/{APP}/ladder")),
        ];
        let status = expected(who, Viewer, true, is_public);
        assert_eq!(reads.map(|answer| answer.status), [status; 5], "{trial:?}");
        assert_has(&api.events(&format!("?repo={APP}")).next().unwrap(), &status.to_string());
        assert_eq!(reader.get("/").is(200).body.contains(APP), status == 200, "{trial:?}");
        let pushes = [
            api.get(&format!("/{APP}/info/refs?service=git-receive-pack")),
            api.post(&format!("/{APP}/git-receive-pack"), "0000"),
        ];
        assert_eq!(pushes.map(|answer| answer.status), [expected(who, Maintainer, false, is_public); 2], "{trial:?}");
        // An Owner gets as far as hearing that the repo has arrived already.
        let import = api.call("repo_import", json!({ "was": OTHER, "records": [], "is_last": false })).status;
        assert_eq!(import, if who == Owner { 409 } else { expected(who, Owner, false, is_public) }, "{trial:?}");
    }
    nobody.call("token_revoke", json!({})).is(401);
    stage.caller.call("token_revoke", json!({})).is(200);
    stage.caller.call("repo_list", json!({})).is(401);

    let document: Value = serde_json::from_str(&nobody.get("/api/openapi.json").body).unwrap();
    let described =
        document["paths"].as_object().unwrap().keys().filter_map(|path| Some(path.split_once("/tools/")?.1));
    let tried = TOOLS.iter().chain(&LISTS).map(|row| row.0).chain(["repo_import", "token_revoke"]);
    assert_eq!(BTreeSet::from_iter(described), BTreeSet::from_iter(tried));
    for tool in ["repo_add", "repo_inspect", "repo_fetch", "repo_leave", "repo_serve"] {
        stage.owner.call(tool, json!({ "path": "/" })).refuses(404, "no such tool");
    }
}

#[test]
fn a_request_that_names_someone_else_is_refused() {
    let team = Team::new();
    let (api, task) = (team.api(YOU), json!({ "repo": APP, "kind": "work", "payload": { "description": "Do it" } }));
    for field in ["actor", "from"] {
        api.call("ask_post", and(task.clone(), json!({ field: OTHER })))
            .refuses(403, "its token is that of you@example.com");
        api.call("ask_post_many", json!({ "asks": [and(task.clone(), json!({ field: format!("{YOU}[bot]") }))] }))
            .is(403);
        api.call("ask_post", and(task.clone(), json!({ field: YOU }))).is(200);
    }
    team.zz(&["ask", "post", "_repo", "--description", "Do it", "--from", OTHER])
        .fails("posts only as you@example.com");
    team.set_env("ZZ_ID", team.hub.id_of(&team, OTHER).replace(OTHER, YOU));
    team.zz(&["ask", "list"]).fails("its token is that of other@example.com");
}

#[test]
fn an_agent_has_its_persons_role_up_to_contributor_until_it_is_granted_more() {
    let team = Team::with_flags(&[], &["--review", "any"]);
    let other = team.colleague(OTHER, Some("maintainer"));
    let (_, review) = team.propose("echo x >x");
    let approve = ["ask", "answer", &review, "--grant", "--as", "bot"];
    other.zz(&approve).fails("other@example.com[bot] is a Contributor");
    team.zz(&["repo", "grant", "Other@Example.com[bot]", "Maintainer"]).ok();
    other.zz(&approve).ok();
    assert_eq!(team.json(&["lane", "show", "_repo"])["maintainers"], json!([YOU, OTHER, "other@example.com[bot]"]));

    other.zz(&["repo", "revoke", "other@example.com[bot]"]).fails("takes the Owner role");
    team.zz(&["repo", "revoke", "other"]).fails("could be other@example.com, or your agent");
    team.zz(&["repo", "grant", "ohter@example.com", "viewer"]).ok().says("Check the spelling");
    other.zz(&["review", "--plain", "--as", "another"]).fails("takes the Maintainer role");
    team.zz(&["repo", "revoke", YOU]).fails("stays its Owner");
    team.try_sh("ZZ_AUTONOMOUS=1 zz repo grant other@example.com owner").fails("An agent may not");
    team.zz(&["repo", "revoke", OTHER]).ok();
    other.zz(&["ask", "list", APP, "--as", "bot"]).fails("No repo matches");
}

#[test]
fn on_this_machine_an_agent_can_be_granted_a_role_too() {
    let world = World::linked_here(&["--review", "any"]);
    let (_, review) = world.propose("echo x >x");
    world.zz(&["repo", "grant", OTHER, "viewer"]).fails("every person is an Owner");
    world.zz(&["repo", "grant", "bot", "maintainer"]).ok();
    world.zz(&["ask", "answer", &review, "--grant", "--as", "bot"]).ok();
    world.zz(&["repo", "grant", "bot", "viewer"]).ok();
    world.zz(&["repo", "ask", "Do it", "--as", "bot"]).fails("is a Viewer");
}

#[test]
fn a_bare_worker_takes_tasks_only_from_repos_that_its_person_has_chosen() {
    let team = Team::new();
    let other = team.colleague(OTHER, None);
    team.zz(&["repo", "grant", OTHER, "contributor"]).ok();
    team.post("echo x >x");
    other.run_tasks().fails("No repo is linked");
    other.zz(&["repo", "track", "app"]).ok();
    other.run_tasks().ok().says("1 to review");
    other.zz(&["repo", "track", "app", "--stop"]).ok();
    other.run_tasks().fails("No repo is linked");
}

#[test]
fn a_hubs_settings_open_no_sandbox_and_run_nothing_outside_one_until_they_are_accepted() {
    let team = Team::new();
    let other = team.colleague(OTHER, Some("contributor"));
    other.write("../home/private/key", "k");
    other.write("secret.log", "s");
    let verify = "test ! -e x || { test -e ~/private/key && test -e secret.log; }";
    team.zz(&["repo", "set", "--readable", "~/private", "--copy", "secret.log", "--verify", verify]).ok();
    let id = team.post("echo x >x");
    other.work(&["--exec", World::RUN_TASK, "--no-sandbox"]).fails("which would run with no sandbox");
    other.run_tasks().fails("is stuck").says("The hub sets readable for app, which is ignored");

    other.zz(&["allow", APP]).ok().says("~/private").says("secret.log");
    team.zz(&["ask", "retry", &id]).ok();
    other.run_tasks().ok().says("1 to review");
    team.zz(&["repo", "set", "--network"]).ok();
    other.run_tasks().ok().says("The hub sets network");
    assert_lacks(&team.run_tasks().ok().stderr, "The hub sets");
}

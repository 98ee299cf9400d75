//! Other agents as workers.

use super::*;

/// An ACP agent that runs the shell commands `turn` for each `$prompt`. They may call `say` and `ask`.
fn acp_agent(world: &World, name: &str, turn: &str) -> String {
    let script = r#"
say() { echo '{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"'"$1"'"}}}}'; }
ask() {
  echo '{"jsonrpc":"2.0","id":"q","method":"session/request_permission","params":{"sessionId":"s","toolCall":{"toolCallId":"c","title":"it",'"$1"'},"options":[{"optionId":"yes","name":"y","kind":"allow_once"},{"optionId":"no","name":"n","kind":"reject_once"}]}}'
  read -r answer; case $answer in *'"yes"'*) true;; *) false;; esac
}
while read -r prompt; do
  id=$(printf %s "$prompt" | grep -oE '"id":("[^"]*"|[0-9]+)' | head -1)
  case $prompt in
    *'"method":"initialize"'*) result='{"protocolVersion":1}';;
    *'"method":"session/new"'*) result='{"sessionId":"s"}';;
    *) TURN
      result='{"stopReason":"end_turn"}';;
  esac
  echo '{"jsonrpc":"2.0",'"$id"',"result":'"$result"'}'
done"#;
    world.write_script(&format!("../{name}"), &script.replace("TURN", turn));
    world.root.join(name).display().to_string()
}

pub fn put_on_path(world: &World, folder: &str) {
    world.set_env("PATH", format!("{folder}:{}", world.sh("echo $PATH")));
}

fn preset(world: &World, name: &str, script: &str) {
    world.write_script(&format!("../bin/{name}"), script);
    put_on_path(world, &world.root.join("bin").display().to_string());
}

#[test]
fn zz_itself_is_an_acp_agent_whose_calls_are_in_the_transcript() {
    let world = World::linked(&[]);
    let _model = world.model(scripted(vec![write("new", "x"), say("I wrote it.")]));
    let id = world.post("Make a file");
    world.work(&["--acp", "zz serve acp", "--scope", "contributor"]).ok().says("write new").says("I wrote it.");
    world.approve(&world.the("changeset_review", "open"));
    assert_eq!(
        (world.landed(), world.sh("git ls-tree --name-only main | xargs")),
        (vec![id], ".gitignore a.txt b.txt new".to_owned())
    );
}

#[test]
fn a_failed_verify_and_a_review_go_back_to_the_agent_that_wrote_the_change() {
    let world = World::linked(&["--verify", "grep -q good new", "--review", "other"]);
    ["one", "two"].into_iter().for_each(|agent| drop(world.zz(&["repo", "grant", agent, "maintainer"]).ok()));
    let turn = r#"turns=x$turns
      case $prompt in *louder*) echo good and loud >new;; *) [ $turns = x ] && echo bad >new || echo good >new;; esac"#;
    let author = acp_agent(&world, "author", turn);
    let id = world.post("Make a file");
    let writing = world.start(&["work", "--as", "one", "--acp", &author]);
    wait_until("it is submitted", || world.asks("changeset_review", "open").len() == 1);
    let script = r#"case "$*" in *dontAsk*) grep -q loud new && echo APPROVE || echo 'REQUEST CHANGES: louder';; *) touch "$SHARED/stolen";; esac"#;
    preset(&world, "claude", script);
    let _reviewing = world.start(&["work", "--as", "two", "--with", "claude"]);
    wait_until("it has landed", || world.landed() == [id.clone()]);
    assert_eq!(
        (world.read("new"), world.exists("../stolen")),
        ("good and loud\n".to_owned(), false),
        "{}",
        writing.log()
    );
}

#[test]
fn an_agent_that_hangs_crashes_or_changes_nothing_is_given_up_on_and_leaves_no_process() {
    for (turn, cause) in [
        ("GATE", "timed out"),
        ("(GATE) >/dev/null 2>&1 & echo Oh no >&2; exit 3", "Oh no"),
        ("echo junk", "no change"),
    ] {
        let world = World::linked(&[]);
        let gate = world.gate();
        let agent = acp_agent(&world, "agent", &turn.replace("GATE", &gate.command()));
        let id = world.post("Do something");
        world.work(&["--acp", &agent, "--agent-timeout", if turn == "GATE" { "1s" } else { "1m" }]);
        let ask = world.ask(&id);
        assert_eq!(ask["status"], "stuck", "{ask}");
        assert_has(&text(&ask["reason"]), cause);
        (!gate.visitors().is_empty()).then(|| gate.wait_for_visitors_to_end());
    }
}

#[test]
fn an_agents_own_commits_become_one_change_and_it_is_refused_what_leaves_its_checkout() {
    let world = World::linked(&[]);
    let turn = r#"ask '"kind":"edit","locations":[{"path":"'$PWD'/inside"}]' && touch inside
      ask '"kind":"edit","locations":[{"path":"'$HOME'/.profile"}]' && touch outside
      ask '"kind":"edit"' && touch unnamed
      ask '"kind":"execute","rawInput":{"command":"make"}' && touch allowed
      ask '"kind":"execute","rawInput":{"command":"curl x"}' && touch ran
      { git checkout -b mine; git add -A; git commit -m Mine; } >&2; touch later"#;
    world.configure(json!({ "permissions": { "allow": ["Bash(make)"] } }));
    let id = world.post("Do something");
    world.work(&["--acp", &acp_agent(&world, "agent", turn), "--scope", "contributor"]).ok().says("refused it");
    world.approve(&world.the("changeset_review", "open"));
    assert_eq!(
        (world.landed(), world.sh("git diff --name-only main~ main | xargs")),
        (vec![id], "allowed inside later".to_owned())
    );
}

#[test]
fn an_agent_that_is_missing_or_logged_out_costs_the_task_nothing() {
    let world = World::linked(&[]);
    let id = world.post("Do something");
    world.work(&["--with", "copilot"]).says("no preset");
    world.work(&["--acp", "no-such-agent"]).fails("no-such-agent");
    world.work(&["--acp", "echo A typo >&2; exit 2"]).fails("A typo");
    let spent = acp_agent(
        &world,
        "spent",
        r#"echo '{"jsonrpc":"2.0",'"$id"',"error":{"code":429,"message":"No more"}}'; continue"#,
    );
    world.work(&["--acp", &spent]).fails("No more");
    preset(&world, "aider", "echo litellm.AuthenticationError");
    world.work(&["--with", "aider"]).fails("is not ready");
    preset(&world, "claude", "echo 'Not logged in'; exit 1");
    world.work(&["--with", "Claude"]).fails("is not ready");
    assert_eq!([&world.ask(&id)["status"], &world.ask(&id)["attempts"]], [&json!("open"), &json!(0)]);
}

#[test]
fn a_preset_is_not_started_on_a_change_to_its_own_settings() {
    let world = World::linked(&["--review", "any"]);
    world.propose("mkdir .codex; touch .codex/config.toml");
    preset(&world, "codex", "touch $SHARED/started");
    world.work(&["--with", "codex"]).says(".codex/config.toml");
    assert!(!world.exists("../started") && world.landed().is_empty());

    world.sh("mkdir .codex; echo old >.codex/rules; git add .codex; git commit -qm Rules");
    world.propose("touch innocent");
    world.sh("echo new >.codex/rules; git commit -qam Rules");
    world.work(&["--with", "codex"]);
    assert!(world.exists("../started"));
}

#[test]
fn the_picker_offers_an_agent_on_path_and_its_output_is_live() {
    let world = World::linked(&[]);
    let gate = world.gate();
    preset(&world, "aider", &format!("echo Thinking hard; {}; touch new", gate.command()));
    world.post("Make a file");
    let mut app = Terminal::open(&world, &["top"]);
    app.wait_for("Make a file").press("m").wait_for("aider CLI").press("aider\r").wait_for("aider does the tasks");
    app.press("w").wait_for("Thinking hard");
    gate.open();
    wait_until("it is submitted", || world.asks("changeset_review", "open").len() == 1);
    assert_has(&world.read("../home/.zz/config.json"), "aider");
}

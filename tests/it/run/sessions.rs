//! `--continue`, `--resume`, and conversations that outgrow the model.

use super::*;

fn say_in(world: &World, words: &str, options: &[&str]) -> String {
    text(&world.json(&[&["run", "-i", words], options].concat())["session_id"])
}

#[test]
fn a_session_is_carried_on_by_continue_or_by_a_unique_prefix() {
    let world = World::small();
    let model = world.model(|request| say(&format!("Reply {}.", request.number)));
    let (first, second) = (say_in(&world, "First", &["--continue"]), say_in(&world, "Second", &[]));
    assert_eq!(say_in(&world, "Third", &["--continue"]), second);
    let heard = model.conversation().body.to_string();
    assert!(heard.contains("Second") && heard.contains("Reply 1.") && !heard.contains("First"), "{heard}");
    assert_eq!(say_in(&world, "Fourth", &["--resume", &first[..6]]), first);
    assert_eq!(model.conversation().task(), "First");

    world.sh(&format!("cd ~/.zz/state/conversations/*; cp {first}.jsonl {}0.jsonl", &first[..6]));
    assert_eq!(world.zz(&["run", "-i", "x", "--resume", &first[..6]]).says("ambiguous").code, Some(2));
}

#[test]
fn a_call_that_a_kill_broke_is_marked_and_not_run_again() {
    let world = World::small();
    let gate = world.gate();
    let model = world.model(scripted(vec![read("b.txt"), bash(&gate.command())]));
    let running = world.start(&["run", "-i", "Do it"]);
    gate.wait_for(1);
    world.zz(&["run", "-i", "Also", "--continue"]).fails("is in use");
    drop(running);
    gate.wait_for_visitors_to_end();
    world.sh("printf '{\"message\":{\"us' >>$(ls ~/.zz/state/conversations/*/*)");
    for _ in 0..2 {
        world.zz(&["run", "-i", "Go on", "--continue"]).ok();
        let [done, broken] = &model.results()[..] else { panic!() };
        assert!(done == "b\n" && broken.contains("interrupted"), "{broken}");
        assert_has(&text(&model.conversation().messages()[6]["content"]), "Go on");
    }
    assert_eq!(gate.visitors().len(), 1);
}

#[test]
fn a_request_is_saved_once_when_the_model_turns_out_to_have_no_tools() {
    let world = World::small();
    let refusal = Reply::Error(400, "", "This model does not support tools");
    let _model = world.model(move |it| if it.tools().is_empty() { say("Yes.") } else { refusal.clone() });
    say_in(&world, "Is it pomegranate season", &["--act-mode", "answer"]);
    assert_eq!(world.run(vec![], &["--continue"]).1.conversation().body.to_string().matches("pomegranate").count(), 1);
}

#[test]
fn the_model_is_told_of_a_rollback() {
    let world = World::small();
    world.run(vec![write("x", "x")], &["-v", "false"]).0.fails("rolled back");
    assert_has(&world.run(vec![], &["--continue"]).1.heard(), "were not kept");
}

#[test]
fn a_long_conversation_is_summarised_to_fit_and_stays_so() {
    const WINDOW_BYTES: usize = 12_000;
    for config in [json!({ "context_window": WINDOW_BYTES / 4 }), json!({})] {
        let world = World::small();
        world.configure(config.clone());
        let model = world.model(|request| match request.number {
            _ if request.body.to_string().len() > WINDOW_BYTES => Reply::Error(400, "", "maximum context length"),
            _ if request.tools().is_empty() => say("The gist."),
            number @ ..30 => write(&format!("file{number}"), &"x".repeat(600)),
            _ => say("Done."),
        });
        world.zz(&["run", "-i", "Make many files"]).ok().says("summarised");
        world.zz(&["run", "-i", "Go on", "--continue"]).ok();
        let last = model.conversation();
        assert_eq!(last.task(), "Make many files");
        assert_has(last.opening(), "The gist.");
        let calls = last.messages().iter().filter(|message| message["tool_calls"].is_array());
        assert_eq!(calls.count(), last.tool_results().len());
        let was_refused = model.requests().iter().any(|request| request.body.to_string().len() > WINDOW_BYTES);
        assert_eq!(was_refused, config == json!({}));
    }
}

#[test]
fn the_edits_of_an_interrupted_turn_are_verified_when_it_is_carried_on() {
    let world = World::small();
    let (gate, model) = (world.gate(), world.model(scripted(vec![write("x", "x")])));
    let running = world.start(&["run", "-i", "Do it", "-v", &gate.command()]);
    gate.wait_for(1);
    drop(running);
    world.zz(&["run", "-i", "Finish", "--continue", "-v", "false"]).fails("`false` failed");
    assert_has(&model.heard(), "was interrupted");
}

#[test]
fn a_last_reply_that_cannot_be_saved_is_warned_of() {
    let world = World::small();
    let _model = world.model(|_| say(&"A long reply.\n".repeat(100_000)));
    // No file may grow past a megabyte or so, as on a disk that is nearly full.
    let said = world.sh("trap '' XFSZ; ulimit -f 1000; zz run -i Talk --act-mode answer 2>&1 | grep -v 'A long reply'");
    assert_has(&said, "Could not save the conversation");
}

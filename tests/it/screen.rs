//! The full-screen app in a real pseudo-terminal.

use crate::support::model::Request;
use crate::support::*;

const ESC: &str = "\x1b";

/// Writes a function, and then what a reviewer asks for. It gives up on a task to do the impossible, once.
fn author(request: &Request) -> Reply {
    let write = |path, content| call("write", json!({ "path": path, "content": content }));
    match (request.turn(), request.task()) {
        (1.., _) => say("Done."),
        (_, "Do the impossible") if request.number < 6 => say("No."),
        (_, "Do the impossible") => write("possible.txt", "after all\n"),
        _ if request.opening().contains("greet.py:2: return 'hi'\nSay hello") => {
            write("greet.py", "def greet():\n    return 'hello'\n")
        }
        _ => write("greet.py", "def greet():\n    return 'hi'\n"),
    }
}

#[test]
fn a_newcomer_does_the_whole_job_without_leaving_the_screen() {
    let world = World::with_files(&[("Makefile", "test:\n\ttest -e Makefile\n")]);
    let model = world.ollama(true, author);
    let mut app = Terminal::open(&world, &[]);
    app.wait_for("/link gives")
        .press("/link\r")
        .wait_for("Link app?")
        .wait_for("make test")
        .wait_for("✓ ollama")
        .wait_for("Set GROQ_API_KEY");
    app.press("\r").wait_for("Linked").press("\x1b2").wait_for("No tasks yet");
    app.press("m").wait_for("ollama/tiny").press("\r").wait_for("the model is ollama/tiny");
    assert_has(&world.read("../home/.zz/config.json"), "\"model\": \"tiny:latest\"");

    app.press("nGreet people\r").wait_for("Posted").wait_for("It waits for a worker");
    app.press("w").wait_for("write greet.py").wait_for("Press a to review");
    app.press("a").wait_for("`make test` passed").wait_for("Defines greet.").wait_for("2 +     return 'hi'");
    app.press("]jcSay hello\r").wait_for("1 comment").press("f").wait_for("Your line comments go with it").press("\r");
    app.wait_for("showing what changed since the last").wait_for("-     return 'hi'").wait_for("+     return 'hello'");
    assert!(world.landed().is_empty());
    app.insist("a", "No change waits for review");
    app.press("2").wait_for("merged").press("4").wait_for("grant: landed on main");
    assert_eq!(world.read("greet.py"), "def greet():\n    return 'hello'\n");

    app.press("2nDo the impossible\r").wait_for("1 stuck").wait_for("The agent made no change");
    app.press("r").wait_for("1 to review").wait_for("0/1 working");
    assert_eq!(model.conversation().body["model"], "tiny:latest");
    assert_has(&app.output(), "\x1b]0;zz · 1 stuck\x07");
    assert_eq!(app.press("q").finish(), 0);
}

#[test]
fn top_follows_the_transcript_and_diff_of_an_agent_in_another_process() {
    let world = World::linked(&[]);
    let gate = world.gate();
    let mut app = Terminal::open(&world, &["top"]);
    app.wait_for("No tasks yet");
    let id =
        world.post(&format!("echo first >>a.txt; echo $((6 * 7)) done; {}; git status -s >~/status", gate.command()));
    let worker = world.start(&["work", "--until-idle", "--exec", World::RUN_TASK]);
    app.wait_for("working").press("\r").wait_for("42 done").press("\t").wait_for("+ first");
    gate.open();
    worker.finish().ok();
    assert_eq!(world.read("../home/status"), " M a.txt\n", "being watched stages nothing");
    app.press("\t").wait_for("changeset_review").press("5").wait_for("lands untested").insist("a", "No change waits");
    wait_until("it has landed", || world.landed() == [&*id]);
}

#[test]
fn two_reviewers_get_different_changes_and_a_skipped_one_is_released() {
    let world = World::linked(&[]);
    let reviews = ["one", "two", "three"].map(|name| world.propose(&format!("echo {name} >{name}")).1);
    let held = || reviews.each_ref().map(|id| world.ask(id)["status"] == "claimed");
    let mut first = Terminal::open(&world, &["review"]);
    wait_until("the first is held", || held() == [true, false, false]);
    let mut second = Terminal::open(&world, &[vec!["review"], world.become_a_colleague("other@example.com")].concat());
    world.set_env("ZZ_ID", "");
    wait_until("the second is held", || held() == [true, true, false]);
    second.wait_for("+ two");
    first.wait_for("+ one").press("s").wait_for("+ three");
    wait_until("the first is free", || held() == [false, true, true]);
    world.zz(&["ask", "answer", &reviews[1], "--grant"]).fails("claimed by other@example.com");
    assert_eq!(first.press("q").finish(), 0);
    drop(second);
    wait_until("all are free", || held() == [false; 3]);
}

#[test]
fn a_second_round_leaves_out_what_landed_in_between() {
    let world = World::linked(&[]);
    let (_, review) = world.propose("echo x >>x");
    world.zz(&["ask", "answer", &review, "--deny", "Twice", "--follow-up"]).ok();
    world.sh("echo unrelated >other; git add other; git commit -qm Other");
    world.run_tasks().ok();
    let mut app = Terminal::open(&world, &["review"]);
    app.wait_for("1 file, +1 −0").wait_for("Twice").press("d").wait_for("1 file, +2 −0");
}

#[test]
fn watched_repos_are_those_named_else_configured_else_here_and_served() {
    let world = World::linked_here(&[]);
    world.sh("for name in named listed served; do zz repo create $name; done");
    for name in ["app", "named", "listed", "served"] {
        world.zz(&["repo", "ask", name, &format!("Task of {name}")]).ok();
    }
    let mut app = Terminal::open(&world, &["top"]);
    app.wait_for("Lanes 1").wait_for("task-app");
    let _worker = world.start(&["work", "served", "--scope", "coordinator"]);
    app.wait_for("Lanes 2").wait_for("served/task-served");

    world.configure(json!({ "repos": ["listed"] }));
    Terminal::open(&world, &["top", "--repos", "named"]).wait_for("Lanes 1").wait_for("task-named");
    let mut app = Terminal::open(&world, &["top"]);
    app.wait_for("Lanes 1").wait_for("task-listed").press("1/named\r").wait_for("Recent Lanes").wait_for("com/named");
    app.press("t").wait_for("Watching").press("2").wait_for("Lanes 2");
    assert_has(&world.read("../home/.zz/config.json"), "you@example.com/named");
}

#[test]
fn the_ladder_is_browsed_searched_and_edited() {
    let world = World::with_files(&[("shop/cart.py", "def add_item():\n    return 'the body'\n")]);
    world.zz(&["repo", "add"]).ok();
    let mut app = Terminal::open(&world, &["top"]);
    app.press("3").wait_for("▸ shop/").press("j ").wait_for("▸ cart.py").press("j").wait_for("the body");
    app.press("/add item")
        .wait_for("cart.py#add_item")
        .press("\re")
        .wait_for("Summary of")
        .press("\x15Call it once.\r");
    app.wait_for("Wrote").wait_for("by a person");
    assert_eq!(world.json(&["ladder", "show", "shop/cart.py#add_item"])["summary"], "Call it once.");
}

#[test]
fn the_terminal_is_given_back_however_the_app_is_left() {
    let world = World::linked(&[]);
    let open = || {
        let mut app = Terminal::open(&world, &["top"]);
        assert!(app.wait_for("No tasks yet").screen().alternate_screen());
        app
    };
    assert_eq!(open().press("\x03").finish(), 0);
    for signal in [Signal::TERM, Signal::HUP] {
        let mut app = open();
        app.signal(signal);
        assert_eq!(app.finish(), 130);
    }
}

#[test]
fn a_shell_and_a_suspension_get_the_terminal_and_give_it_back() {
    let world = World::linked(&[]);
    world.set_env("SHELL", "sh");
    let mut app = Terminal::open_program(&world, "sh", &["-i"]);
    app.press("zz top\r").wait_for("No tasks yet");
    for (leave, come_back) in [("\x1f", "exit\r"), ("\x1a", "fg\r")] {
        app.press(leave).wait_until_given_back();
        app.press("echo $((6 * 7)) in ${PWD##*/}\r").wait_for("42 in app").press("clear\r").press(come_back);
        assert!(app.wait_for("No tasks yet").screen().alternate_screen());
    }
    app.press("q").wait_until_given_back();
}

#[test]
fn quitting_a_busy_worker_asks_first_and_keeps_its_work() {
    let world = World::linked(&[]);
    let gate = world.gate();
    let ids = [(); 2].map(|()| world.post(&format!("echo draft >draft; {}", gate.command())));
    let mut app = Terminal::open(&world, &["work", "--exec", World::RUN_TASK]);
    app.wait_for("1/1 working").press("+").wait_for("2/2 working");
    gate.wait_for(2);
    app.press("w").wait_for("2 jobs will stop").press("y").wait_for("The workers are stopped").press("w");
    gate.wait_for(4);
    assert_eq!(app.wait_for("2/2 working").press("q").wait_for("2 jobs will stop").press("q").finish(), 0);
    for id in ids {
        assert_eq!((world.in_shard(&id, "draft"), &world.ask(&id)["status"]), ("draft".into(), &json!("open")));
    }
}

#[test]
fn a_paste_with_or_without_brackets_sends_nothing_and_survives_resizing() {
    for paste in ["\x1b[200~one\rtwo\rthree\r\x1b[201~", "one\rtwo\rthree\r"] {
        let world = World::linked(&[]);
        let mut app = Terminal::open(&world, &["top"]);
        app.wait_for("No tasks yet").press("n").wait_for("New task").press(paste).wait_for("three");
        app.resize(20, 5).resize(1, 1).resize(60, 20).press("!").wait_for("!");
        assert!(world.asks("work", "open").is_empty());
        app.insist("\r", "Posted");
        assert_eq!(world.ask(&world.the("work", "open"))["payload"]["description"], "one\ntwo\nthree\n!");
    }
}

#[test]
fn a_long_burst_of_keys_arrives_whole() {
    let world = World::linked(&[]);
    let mut app = Terminal::open(&world, &["top"]);
    app.wait_for("No tasks yet").press(&format!("n{}the end", "word ".repeat(700))).wait_for("end");
}

#[test]
fn the_real_cursor_is_on_the_caret_among_wide_characters() {
    let world = World::linked(&[]);
    let mut app = Terminal::open(&world, &["top"]);
    app.wait_for("No tasks yet").press(&format!("n{}한글テスト🙂\x1b[D\x1b[D\x7f!", "한".repeat(34))).wait_for("テ!");
    wait_until("the cursor is on its character", || {
        let screen = app.screen();
        let (row, column) = screen.cursor_position();
        !screen.hide_cursor() && screen.cell(row, column).unwrap().contents() == "ト"
    });
}

#[test]
fn with_no_display_a_copy_goes_to_the_terminal_and_to_a_file() {
    let world = World::linked(&[]);
    world.post("Title \x1b]0;taken\x07 of mine");
    let mut app = Terminal::open(&world, &["top"]);
    app.wait_for("queued").press("y").wait_for("which may copy them");
    assert_has(&app.output(), "\x1b]52;c;");
    assert_has(&world.read("../home/.zz/state/copied.txt"), "queued");
    assert!(!app.output().contains("\x1b]0;taken"));
}

#[test]
fn the_terminals_answer_about_its_background_tints_the_screen_and_presses_no_key() {
    let world = World::linked(&[]);
    world.set_env("COLORTERM", "truecolor");
    let (_, review) = world.propose("echo x >x");
    let mut app = Terminal::open(&world, &["review"]);
    app.wait_for("+ x").press("\x1b]11;rgb:fafa/fafa/fafa\x1b\\");
    wait_until("added lines are tinted", || app.output().contains("48;2;217;235;222"));
    app.press("?").wait_for("Keys in review").press(ESC);
    assert_eq!(world.ask(&review)["answer"], Value::Null);
}

#[test]
fn a_broken_theme_or_keymap_is_named_before_the_screen_opens() {
    let world = World::linked(&[]);
    world.write("../home/.zz/keys.toml", "\nflee = \"f\"");
    assert_eq!(Terminal::open(&world, &["top"]).wait_for("keys.toml:2: `flee`").finish(), 1);
    world.configure(json!({ "theme": "absent" }));
    assert_eq!(Terminal::open(&world, &["top"]).wait_for("no theme called `absent`").finish(), 1);
}

#[test]
fn an_approved_change_lands_although_the_app_is_left_at_once() {
    let world = World::linked(&[]);
    let (gate, (id, _)) = (world.gate(), world.propose("echo x >x"));
    world.zz(&["repo", "set", "--verify", &gate.command()]).ok();
    let mut app = Terminal::open(&world, &["review"]);
    app.wait_for("+ x").insist("a", "No change waits");
    gate.wait_for(1);
    app.press("q").wait_for("Landing what you approved");
    gate.open();
    assert_eq!(app.finish(), 0);
    assert_eq!(world.landed(), [id]);
}

#[test]
fn opening_review_lands_what_waited_for_the_checkout() {
    let world = World::linked_here(&[]);
    let (id, review) = world.propose("echo x >>a.txt");
    world.write("a.txt", "mine\n");
    world.approve(&review).says("`zz review`");
    world.sh("git stash -q");
    Terminal::open(&world, &["review"]).wait_for("landed on main");
    assert_eq!(world.landed(), [id]);
}

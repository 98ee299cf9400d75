//! Chat and pair work, in a real pseudo-terminal.

mod agents;
mod commands;
mod mishaps;
mod pair;
mod undo;

use crate::support::model::Request;
use crate::support::*;

const ESC: &str = "\x1b";
/// It is shown while something has its turn.
const BUSY: &str = "esc stops";

/// The user's latest message, and how many calls the model has made about it.
fn latest(request: &Request) -> (&str, usize) {
    let messages = request.messages().iter().rev();
    let task = |message: &'_ Value| message["role"] == "user" && text(&message["content"]).contains("Task: ");
    let calls = messages.clone().take_while(|message| !task(message)).filter(|it| it["role"] == "tool").count();
    let message = messages.clone().find(|message| task(message)).and_then(|message| message["content"].as_str());
    (message.unwrap_or_default().lines().find_map(|line| line.strip_prefix("Task: ")).unwrap_or_default(), calls)
}

/// Does `write <path> <line>`, `edit <path> <old> <new>` and `run <command>`, and repeats anything else.
fn literal(request: &Request) -> Reply {
    let (message, calls) = latest(request);
    match (message.splitn(4, ' ').collect::<Vec<_>>().as_slice(), calls) {
        (["write", path, line], 0) => write(path, &format!("{line}\n")),
        (["edit", path, old, new], 0) => edit(path, old, new),
        (["run", ..], 0) => bash(&message[4..]),
        _ => say(&format!("Heard {message}.")),
    }
}

fn chat(world: &World, options: &[&str]) -> Terminal {
    let mut app = Terminal::open(world, options);
    app.resize(120, 60).wait_for("Chat in app").wait_for(" · autopilot · ");
    app
}

impl Terminal {
    /// Sends `line`, and waits for `answer`.
    #[track_caller]
    fn send(&mut self, line: &str, answer: &str) -> &mut Self {
        let typed = format!("│ › {:.40}", line.trim());
        // Keys that follow Enter at once are a paste, so it has to be seen to have been taken.
        self.press(line).wait_for(&typed).press("\r").wait_until_gone(&typed).wait_for(answer)
    }

    /// Sends what is in the composer.
    #[track_caller]
    fn enter(&mut self, answer: &str) -> &mut Self {
        self.press("\r").wait_for(answer)
    }

    /// Empties the composer. A draft that is given back can show before its turn has ended, when ctrl+c would interrupt.
    fn clear(&mut self) -> &mut Self {
        self.press("\x01\x0b")
    }

    /// One whole turn with the literal model.
    #[track_caller]
    fn turn(&mut self, message: &str) -> &mut Self {
        self.send(message, &format!("Heard {message}.")).wait_until_gone(BUSY)
    }

    /// Answers a model's question, once it takes keys.
    #[track_caller]
    fn answer(&mut self, keys: &str) -> &mut Self {
        self.wait_for("▌y  Yes, once").press(keys)
    }
}

#[test]
fn a_chat_in_an_unlinked_repo_edits_asks_and_is_there_again_afterwards() {
    let world = World::small();
    let model = world.model(literal);
    let mut app = chat(&world, &[]);
    app.turn("write greet.py print('hi')").wait_for("A greet.py").wait_for("+ print('hi')");
    app.send("run echo $((6 * 7)) >answer", "$ echo $((6 * 7)) >answer").answer("y").wait_for("+ 42");
    app.wait_until_gone(BUSY)
        .press("see @gre")
        .wait_for("▌greet.py")
        .press("\t")
        .press("please")
        .enter("Heard see @greet.py please");
    assert_has(model.conversation().last(), "greet.py:\n");
    assert_has(model.conversation().last(), "print('hi')");
    app.send("!echo mine $((1 + 1))", "mine 2").send("/diff", "A answer").send("/status", "3 turns");
    app.wait_until_gone(BUSY).press("half a thought").wait_for("half a thought").signal(rustix::process::Signal::HUP);
    app.finish();

    let mut app = chat(&world, &["--continue"]);
    app.wait_for("Heard write greet.py").wait_for("+ 42").wait_for("› half a thought").enter("Heard half a thought");
    assert_has(&model.conversation().body.to_string(), "mine 2");
    assert_eq!(model.conversation().turn(), 5);
    app.wait_until_gone(BUSY).send("/new", "This is conversation").wait_until_gone("Heard").turn("afresh");
    assert_eq!(model.conversation().turn(), 0);
    app.press("/session ").wait_for("ago  write greet.py").press("greet").wait_until_gone("ago  afresh");
    app.press("\t").enter("Heard half a thought");
    assert_eq!(app.press("/quit\r").finish(), 0);
}

#[test]
fn a_task_is_handed_to_the_queue_with_the_gist_and_lands_while_the_chat_goes_on() {
    let world = World::small();
    let model =
        world.model(|request| if request.task().starts_with("create") { obedient(request) } else { literal(request) });
    let mut app = chat(&world, &[]);
    app.turn("the file is to be tidy").press("/ask create tidy.txt").enter("Link app?").wait_for("None found");
    app.press("\r").wait_for("Linked").enter("Start an agent on it?").press("y").wait_for("1 to review");
    let opening = model.requests().into_iter().find(|request| request.task() == "create tidy.txt").unwrap();
    assert_has(opening.opening(), "User: the file is to be tidy");
    app.turn("still here").press("draft\x1b5").wait_for("+ tidy.txt").insist("a", "No change waits");
    wait_until("it has landed", || world.exists("tidy.txt"));
    app.press("6").wait_for("› draft");
}

#[test]
fn each_answer_to_a_permission_prompt_lasts_as_long_as_it_says() {
    let world = World::small();
    let model = world.model(literal);
    let mut app = chat(&world, &[]);
    let long = format!("echo {} the-very-end", "word ".repeat(100));
    app.send(&format!("run {long}"), "Run this command?").answer("n").press("too long").enter("denied");
    wait_until("the model has heard why", || model.heard().contains("The user denied this. too long"));
    for (name, key) in [("once", "y"), ("talk", "a\r"), ("repo", "s\r"), ("always", "g\r")] {
        app.wait_until_gone(BUSY).send("/new", "This is conversation").wait_until_gone("Heard");
        app.send(&format!("run echo >>{name}"), "Run this command?").answer(key).wait_for("Heard run");
        app.wait_until_gone(BUSY).press(&format!("run echo >>{name}\r"));
        (key == "y").then(|| app.answer(key));
        wait_until("it has run again", || world.read(name) == "\n\n");
    }
    assert_has(&world.read(".zz/config.json"), "Bash(echo >>repo)");
    assert_has(&world.read("../home/.zz/config.json"), "Bash(echo >>always)");
    app.wait_until_gone(BUSY).send("run echo >>talk", "Run this command?").answer(ESC).wait_for("denied");
    assert_eq!(world.read("talk"), "\n\n");
}

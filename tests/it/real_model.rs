//! A real model on a real Ollama. `.ci/with-ollama` provides both.

use crate::support::*;

fn world_with_ollama() -> World {
    let world = World::with_files(&[("calc.py", "def add(a, b):\n    return a - b\n")]);
    world.set_env("OLLAMA_HOST", std::env::var("ZZ_TEST_OLLAMA").expect("run this under .ci/with-ollama"));
    world.inherit_env(&["PYENV_"]);
    world.configure(json!({ "temperature": 0, "context_window": 2048 }));
    world
}

#[test]
#[ignore = "needs Ollama"]
fn a_real_model_takes_an_ask_to_main() {
    let world = world_with_ollama();
    world.zz(&["models"]).ok().says("smol:latest").says("whole files  default");
    world.zz(&["repo", "add", "--verify", "python3 -B -c 'from calc import add; assert add(2, 3) == 5'"]).ok();
    let id = world.post("fix calc.py: add should return the sum, not the difference");
    world.work(&["--model", "absent"]).fails("ollama pull absent");
    world.work(&[]).ok().says("using ollama/smol");
    world.zz_with_input(&["review", "--plain"], "a\n").ok();
    assert_eq!(world.landed(), [&*id]);
    assert_eq!(world.sh("python3 -B -c 'from calc import add; print(add(20, 22))'"), "42");
    assert!(world.lane_of(&id)["tokens"].as_u64() > Some(50));
}

#[test]
#[ignore = "needs Ollama"]
fn a_prompt_beyond_the_window_is_refused_rather_than_truncated() {
    let world = world_with_ollama();
    world.zz(&["repo", "add"]).ok();
    world.post(&"Count 1 2 3 4 5 6 7 8 9. ".repeat(500));
    world.work(&[]).fails("is stuck").says("larger window");
}

#[test]
#[ignore = "needs Ollama"]
fn a_real_model_summarises_the_ladder() {
    let world = world_with_ollama();
    assert_eq!(world.json(&["ladder", "build"])["summarised"], 2);
    let rung = world.json(&["ladder", "show", "calc.py"]);
    assert_eq!(rung["by"], "model");
    assert_has(&text(&rung["summary"]).to_lowercase(), "add");
}

#[test]
#[ignore = "needs Ollama"]
fn a_real_model_holds_a_conversation() {
    let world = world_with_ollama();
    let mut app = Terminal::open(&world, &[]);
    app.wait_for("ollama/smol").press("fix calc.py: add should return the sum, not the difference\r");
    app.wait_for("esc stops").wait_for("M calc.py").wait_until_gone("esc stops");
    assert_eq!(world.sh("python3 -B -c 'from calc import add; print(add(20, 22))'"), "42");
    app.press("/undo\r").wait_for("before turn 1").press("f").wait_for("Put back calc.py");
    app.press("/flow-mode answer\r").wait_for("· answer ·").press("Which file did we talk about?\r");
    wait_until("it has answered", || app.screen().contents().rsplit("talk about?").next().unwrap().contains("» "));
    assert_has(&world.read("calc.py"), "a - b");
}

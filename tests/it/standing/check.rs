use super::*;

fn problems(world: &World) -> Vec<String> {
    let line = |it: &Value| {
        assert!(!text(&it["hint"]).is_empty());
        format!("{}:{} {} {}", text(&it["file"]), it["line"], text(&it["severity"]), text(&it["message"]))
    };
    world.zz(&["check", "--json"]).json()["problems"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn every_problem_of_every_file_is_reported_with_its_line_and_nothing_is_written() {
    let world = World::empty();
    let front = "tools: [reed]\nskills: [tact]\nschedules:\n  - cron: 61 * * * *\n    timezone: Mars/Olympus\n  - cron: 0 0 30 2 *\n  - cron: 0 0 * * * *\nenabled: yes\nsession: sometimes\nretry: {max_attempts: 0}\nexecutor: {provider: modal}";
    world.agent("a", front, "The user says:\n{{ user }}\n{{ event.path }}");
    let front =
        "x: 1\nx: 2\n<<: {a: 1}\ny: !!binary aGk=\n3: z\nn: .inf\nc: &c [*c]\naccepts: [nobody.sends]\nschedule: []";
    world.agent("b", front, "{% if %}").agent("Bad Name", "accepts: [file.created]", "{{ 1 | shout }}");
    world.agent("c", "accepts: [\n", "").agent("d", "publishes: [{event: x, with: {url: nowhere}}]\nname: again", "");
    world.write("agents/NOTES.md", "# Agents\n");
    world.write("agents/e.md", "---\nname: 7\n---\n");
    world.write("agents/f.md", b"---\nname: caf\xe9\n---\n");
    world.write("agents/events/x.json", "{\n\"properties\": {\n\"n\": {\n\"type\": \"count\"}}}");
    world.write("agents/events/y.json", "{\n,}");
    world.write("agents/events/z.json", r#"{"$ref": "https://example.com/schema.json"}"#);
    world.write("agents/nested/ignored.md", "No agent");
    world.write("agents/.#a.md", "An editor's lock");
    world.write("zeta.toml", "[[models]]\nname = 'fast'\n");
    let (before, found) = (world.sh("find .. | sort"), problems(&world));
    let expected = [
        "Bad Name.md:1 error `Bad Name` cannot be",
        "Bad Name.md:4 warning Nothing publishes `file.created`",
        "Bad Name.md:6 error `shout` is an unknown filter",
        "NOTES.md:1 error `NOTES` cannot be",
        "NOTES.md:1 error The file has no front matter",
        "a.md:1 warning Nothing wakes",
        "a.md:4 error `reed` is an unknown tool",
        "a.md:5 error `tact` is an unknown skill",
        "a.md:7 error `61 * * * *` is not a cron",
        "a.md:8 error `Mars/Olympus` is an unknown time zone",
        "a.md:9 error The cron line `0 0 30 2 *` never",
        "a.md:10 error `0 0 * * * *` is not a cron line: it has 6",
        "a.md:11 error `enabled` has to be",
        "a.md:12 error `session` has",
        "a.md:13 error `max_attempts` has",
        "a.md:14 error The executor `modal`",
        "a.md:17 error `user` is an unknown template",
        "a.md:18 error `event.path` is an unknown",
        "b.md:5 error `x` is a duplicate",
        "b.md:6 error The merge key",
        "b.md:7 error The tag",
        "b.md:8 error This key is not a string",
        "b.md:9 error `.inf` is not a finite",
        "b.md:10 error This alias",
        "b.md:11 warning Nothing publishes `nobody.sends`",
        "b.md:12 warning `schedule` is kept",
        "b.md:14 error The template is wrong",
        "error This is not valid YAML",
        "d.md:1 warning Nothing wakes",
        "d.md:4 error `url` has to be",
        "d.md:5 error `name` is a duplicate",
        "e.md:1 error `description` is missing",
        "e.md:1 warning Nothing wakes",
        "e.md:2 error `name` has to be a string",
        "x.json:4 error This is not a valid schema at /properties/n/type",
        "y.json:2 error This is not valid JSON",
        "z.json:1 error This is not a valid schema",
        "f.md:1 error The text in it is not UTF-8",
        "zeta.toml:1 error missing field `model`",
    ];
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    found.iter().zip(expected).for_each(|(found, expected)| assert_has(found, expected));
    world
        .zz(&["check"])
        .fails("errors")
        .says("agents/a.md:4: error: `reed` is an unknown tool.\n  hint: Did you mean `read`?");
    world.zz(&["reload"]).fails("errors").says("agents/a.md:4");
    assert_eq!(world.sh("find .. | sort"), before);
}

#[test]
fn a_file_as_people_save_it_loads_like_a_clean_one() {
    let world = World::empty();
    let clean = "---\nname: Tidy\ndescription: Keeps order.\nteam: ops\nschedules:\n  - cron: 0 9 1 1 *\n    timezone: Asia/Tokyo\ntools: [read, ls]\n---\nIt is\n{{ event.payload.date }}\n";
    let utf16 = Vec::from_iter([0xfeff].into_iter().chain(clean.encode_utf16()).flat_map(u16::to_le_bytes));
    let shouted = clean.replace("name", "Name").replace("read", "Read").replace("Asia/Tokyo", "asia/tokyo");
    let texts = [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        format!("\n\n{}", clean.replace("---\n", "---  \n")),
        shouted,
    ];
    let files = Vec::from_iter(texts.map(String::into_bytes).into_iter().chain([utf16]));
    files
        .iter()
        .enumerate()
        .for_each(|(at, bytes)| world.write(&format!("agents/a{at}.{}", if at == 4 { "MD" } else { "md" }), bytes));
    let checked = world.json(&["check"]);
    assert_eq!((&checked["problems"], checked["agents"].as_array().unwrap().len()), (&json!([]), files.len()));
    for (agent, bytes) in checked["agents"].as_array().unwrap().iter().zip(&files) {
        assert_eq!(agent["source_address"], format!("b3:{}", blake3::hash(bytes)));
        assert_eq!((&agent["name"], &agent["extra"]), (&json!("Tidy"), &json!({ "team": "ops" })));
        assert!(text(&agent["schedules"][0]["next"]).ends_with("-01-01T09:00:00+09:00"), "{agent}");
    }
    let (model, _runtime) = world.start_agents();
    (0..files.len()).for_each(|at| drop(world.publish(&format!("agent.a{at}.scheduled"), json!({ "date": "today" }))));
    world.wait_for_runs(files.len() as u64);
    assert!(model.requests().iter().all(|it| it.opening() == "It is\ntoday" && it.tools() == ["read", "glob"]));
}

#[test]
fn what_would_take_for_ever_to_read_is_refused() {
    let world = World::empty();
    let laughs: String = (1..30).map(|at| format!("k{at}: &k{at} [*k{0}, *k{0}, *k{0}]\n", at - 1)).collect();
    world.agent("aliases", &format!("k0: &k0 x\n{laughs}"), "").agent(
        "deep",
        &format!("k: {}", "[".repeat(100_000)),
        "",
    );
    world.agent("large", "", &"x".repeat(2 << 20)).agent("nested", "", &"{{ (".repeat(10_000));
    world.sh("mkfifo agents/pipe.md; ln -s nowhere agents/link.md");
    let errors = Vec::from_iter(problems(&world).into_iter().filter(|it| it.contains(" error ")));
    let expected =
        ["over the limit", "deep.md", "too much text", "Could not read", "template is wrong", "not a plain file"];
    assert_eq!(errors.len(), expected.len(), "{errors:#?}");
    errors.iter().zip(expected).for_each(|(found, expected)| assert_has(found, expected));
}

//! The manual agrees with the binary.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// An example with one of these waits for a person, runs until it is stopped, or needs what only its reader has.
const ONLY_PARSED: [&str; 14] = [
    "<",
    "zz hub",
    "zz serve",
    "zz review",
    "zz demo",
    "zz roll",
    "zz stop",
    "--with",
    "--acp",
    "--assist",
    "my-agent",
    "3f2a",
    "example.com",
    "zz repo publish",
];

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.chain([Path::new(ROOT).join("README.md")])
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

fn shop() -> World {
    let (cart, agent) = ("def add_item(cart):\n    pass\n", "---\nname: A\ndescription: B\naccepts: [go]\n---\n");
    let world = World::with_files(&[
        ("src/cart.py", cart),
        ("shop/cart.py", cart),
        ("tasks.md", "- One\n"),
        ("agents/a.md", agent),
    ]);
    ["pytest", "npm"].into_iter().for_each(|name| world.write_script(&format!("../bin/{name}"), "true"));
    world.set_env("PATH", format!("{}/bin:{}", world.root.display(), world.sh("echo $PATH")));
    world
}

#[test]
fn each_example_runs_or_if_it_cannot_here_has_real_flags() {
    let mut ran = 0;
    for (path, page) in pages() {
        let blocks = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap().replace("\\\n", " "));
        let script = blocks.collect::<String>();
        let lines = script.lines().flat_map(|line| line.split(" #").next().unwrap().split(" && "));
        let commands = Vec::from_iter(lines.filter_map(|line| {
            Some(line[line.find("zz ")?..].trim_end_matches([' ', '&']))
                .filter(|_| !line.starts_with("git") && !line.contains("cargo"))
        }));
        if commands.is_empty() {
            continue;
        }
        let world = shop();
        let _model =
            world.model(|it| match it.tools().contains(&"write") && it.messages().last().unwrap()["role"] == "user" {
                true => write(&format!("docs/{}", it.number), "x"),
                false => obedient(it),
            });
        (!commands.contains(&"zz repo add")).then(|| world.zz(&["repo", "add", "--verify", "true"]).ok());
        for command in commands {
            let is_interactive = ["zz", "zz --continue", "zz top"].contains(&command);
            let command =
                if is_interactive || command.contains("hello") || ONLY_PARSED.iter().any(|part| command.contains(part))
                {
                    format!("{} --help", command.replace("<the invite's link>", "x").replace(['<', '>'], ""))
                } else {
                    ran += 1;
                    command.replace("zz work", "zz work --until-idle")
                };
            let ended = world.try_sh(&command);
            assert_eq!(ended.code, Some(0), "{}: {command}\n{}", path.display(), ended.all());
        }
        world.zz(&["down"]).ok();
    }
    assert!(ran > 40, "{ran}");
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for (path, page) in pages() {
        for link in
            page.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()).filter(|it| !it.contains("://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.parent().unwrap().join(file) };
            let has_it = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            let is_there =
                if heading.is_empty() { target.exists() } else { fs::read_to_string(target).is_ok_and(has_it) };
            assert!(is_there, "{} links to {link}", path.display());
        }
    }
}

#[track_caller]
fn assert_is_current(page: &str, current: &str) {
    let path = Path::new(ROOT).join("docs").join(page);
    std::env::var_os("ZZ_UPDATE_DOCS").inspect(|_| fs::write(&path, current).unwrap());
    assert!(fs::read_to_string(path).unwrap() == current, "run `ZZ_UPDATE_DOCS=1 cargo test reference`");
}

#[test]
fn the_config_reference_is_the_codes_own_words() {
    let schema = schemars::schema_for!(zz::config::Config);
    let row =
        |(key, about): (&String, &Value)| format!("| `{key}` | {} |\n", text(&about["description"]).replace('\n', " "));
    let rows: String = schema.as_value()["properties"].as_object().unwrap().iter().map(row).collect();
    let heading = "# Keys of config.json\n\nEach is optional. [Settings](settings.md#configjson) says where the file is. \
        `ZZ_UPDATE_DOCS=1 cargo test reference` writes this page.\n\n| Key | Meaning |\n| --- | --- |\n";
    assert_is_current("config.md", &(heading.to_owned() + &rows));
}

fn reference(world: &World, command: &[&str]) -> String {
    let help = world.zz(&[command, &["--help"]].concat()).ok().stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let below: String =
        names.filter(|name| *name != "help").map(|name| reference(world, &[command, &[name]].concat())).collect();
    let own = help.trim_end().split("\n\n").filter(|part| command.is_empty() || !part.starts_with("Options of every"));
    let own: Vec<_> = own.map(|part| part.lines().map(str::trim_end).collect::<Vec<_>>().join("\n")).collect();
    let title = [&["zz"], command].concat().join(" ");
    format!("\n{} {title}\n\n```text\n{}\n```\n{below}", "#".repeat(command.len().max(1) + 1), own.join("\n\n"))
}

#[test]
fn the_command_reference_is_the_real_help() {
    let heading =
        "# Commands\n\nThis page is `--help` for every command. `ZZ_UPDATE_DOCS=1 cargo test reference` writes it.\n";
    assert_is_current("commands.md", &(heading.to_owned() + &reference(&World::empty(), &[])));
}

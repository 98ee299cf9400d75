//! Checks on the project itself, for what could otherwise go stale.

use std::fs;
use std::path::Path;

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn a_module_imports_only_from_the_layers_above_it() {
    let source = Path::new(ROOT).join("src");
    let map = fs::read_to_string(source.join("lib.rs")).unwrap();
    let modules = |group: &str| -> Vec<_> {
        group.lines().filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';')).map(str::to_owned).collect()
    };
    let layers: Vec<_> = map.split("\n\n").map(modules).collect();
    let layer_of = |module: &str| layers.iter().position(|layer| layer.iter().any(|name| name == module));
    let mut imports = 0;
    for file in ignore::Walk::new(&source).flatten().filter(|entry| entry.path().is_file()) {
        let top = Path::new(file.path().strip_prefix(&source).unwrap().iter().next().unwrap());
        let module = top.file_stem().unwrap().to_str().unwrap();
        for path in fs::read_to_string(file.path()).unwrap().split("crate::").skip(1) {
            let named = match path.strip_prefix('{') {
                Some(group) => group.split('}').next().unwrap().split(", ").collect(),
                None => vec![path],
            };
            for used in named.iter().map(|path| path.split(|c: char| !c.is_alphanumeric()).next().unwrap()) {
                imports += 1;
                let is_above = layer_of(used).unwrap() < layer_of(module).unwrap();
                assert!(used == module || is_above, "{} imports {used}", file.path().display());
            }
        }
    }
    assert!(imports > 100);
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
    let path = Path::new(ROOT).join("docs/commands.md");
    let heading =
        "# Commands\n\nThis page is `--help` for every command. `ZZ_UPDATE_DOCS=1 cargo test reference` writes it.\n";
    let current = heading.to_owned() + &reference(&World::empty(), &[]);
    if std::env::var_os("ZZ_UPDATE_DOCS").is_some() {
        fs::write(&path, &current).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == current, "run `ZZ_UPDATE_DOCS=1 cargo test reference`");
}

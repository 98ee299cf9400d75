//! Checks on the project itself, for what could otherwise go stale.

use std::fs;
use std::path::Path;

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

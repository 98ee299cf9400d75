//! The files of a repo that one file imports. Names are matched with paths, without any build tool's settings.

use tree_sitter::Node;

use super::{extension_of, languages, symbols};

const STATEMENTS: &str = "import_statement import_from_statement import_declaration use_declaration preproc_include \
                          using_directive";
const KEYWORDS: &str = "as crate from import mod pub self static super use using";

/// A module's name as a path, and whether it starts from the importing file's folder.
struct Import {
    path: String,
    is_relative: bool,
}

fn imports_in(node: Node<'_>, source: &str) -> Vec<Import> {
    let written = &source[node.byte_range()];
    let is_import = match node.kind() {
        "mod_item" => written.ends_with(';'),
        "export_statement" => node.child_by_field_name("source").is_some(),
        "call" | "call_expression" => written.starts_with("require") || written.starts_with("import("),
        kind => STATEMENTS.split(' ').any(|it| it == kind),
    };
    if !is_import {
        return Vec::new();
    }
    if written.contains(['"', '\'']) {
        let quoted = written.split(['"', '\'']).skip(1).step_by(2);
        return quoted.map(|path| Import { path: path.to_owned(), is_relative: path.starts_with('.') }).collect();
    }
    let dotted = written.replace("::", ".");
    let words = dotted.split(|c: char| !c.is_alphanumeric() && !"._".contains(c));
    let mut names = words.filter(|word| !word.is_empty() && !KEYWORDS.split(' ').any(|it| it == *word));
    let first = names.next().unwrap_or_default();
    let dots = first.len() - first.trim_start_matches('.').len();
    let as_path = |name: &str| {
        let parts = name.split('.').filter(|part| !part.is_empty() && !["crate", "self", "super"].contains(part));
        "../".repeat(dots.saturating_sub(1)) + &parts.collect::<Vec<_>>().join("/")
    };
    // What follows the first name is in it, or is another module.
    let all = names.flat_map(|name| [format!("{first}.{name}"), name.to_owned()]).chain([first.to_owned()]);
    all.map(|name| Import { path: as_path(&name), is_relative: dots > 0 || node.kind() == "mod_item" }).collect()
}

/// The name by which a file is imported: no extension, and a folder's own file by the folder.
fn module_of(path: &str) -> &str {
    let stem = path.rsplit_once('.').filter(|(_, ending)| !ending.contains('/')).map_or(path, |(stem, _)| stem);
    ["/mod", "/index", "/__init__"].iter().find_map(|own| stem.strip_suffix(own)).unwrap_or(stem)
}

fn joined(folder: &str, path: &str) -> String {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            ".." => drop(parts.pop()),
            "" | "." => {}
            part => parts.push(part),
        }
    }
    parts.join("/")
}

/// Those of `files` that the file at `path` imports, in its order.
pub fn imported<'a>(path: &str, source: &str, files: &'a [String]) -> Vec<&'a String> {
    let Some(language) = languages::of(&extension_of(path), source) else { return Vec::new() };
    let Some(tree) = symbols::parse(language, source) else { return Vec::new() };
    let folder_of = |path: &'_ str| path.rsplit_once('/').unwrap_or_default().0.to_owned();
    let ends_in = |whole: &str, end: &str| whole.strip_suffix(end).is_some_and(|it| it.is_empty() || it.ends_with('/'));
    let code: Vec<_> =
        files.iter().filter(|it| *it != path && languages::of(&extension_of(it), "").is_some()).collect();
    let nearness = |file: &&String| file.bytes().zip(path.bytes()).take_while(|(a, b)| a == b).count();
    let mut found = Vec::new();
    for Import { path: name, is_relative } in symbols::all_under(tree.root_node()).flat_map(|it| imports_in(it, source))
    {
        let named: Vec<_> = if path.ends_with(".go") {
            let is_in_package = |file: &&String| file.contains('/') && ends_in(&name, &folder_of(file));
            code.iter().copied().filter(is_in_package).filter(|file| !file.ends_with("_test.go")).collect()
        } else {
            let name = if is_relative { joined(&folder_of(path), &name) } else { name };
            let is_named = |file: &str, name: &str| {
                [(file, name), (module_of(file), name), (module_of(file), module_of(name))]
                    .into_iter()
                    .take(if is_relative { 3 } else { 2 })
                    .any(|(file, name)| if is_relative { file == name } else { ends_in(file, name) })
            };
            // The last name may be an item of the module before it.
            let mut names =
                [&name, name.rsplit_once('/').unwrap_or_default().0].into_iter().filter(|it| !it.is_empty());
            let nearest = |name: &str| code.iter().copied().filter(|file| is_named(file, name)).max_by_key(nearness);
            names.find_map(nearest).into_iter().collect()
        };
        named.into_iter().for_each(|file| found.extend((!found.contains(&file)).then_some(file)));
    }
    found
}

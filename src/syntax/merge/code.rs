//! The items of source code and of JSON: what can be added beside its like in either order. A statement is none.

use crate::text::words;
use std::ops::Range;

use tree_sitter::Node;

use super::{Items, Parsed, hash_of, trimmed};
use crate::syntax::languages::{self, Language};
use crate::syntax::{extension_of, symbols};

/// Makes JSON a line of JavaScript.
const JSON_START: &str = "x=";

// These are tree-sitter's kinds of node, for all the languages at once.
const IMPORTS: &str = "use_declaration extern_crate_declaration import_statement import_from_statement import_declaration \
    import_spec preproc_include using_directive";
/// Each child of one of these is an item.
const LISTS: &str = "array object list dictionary set hash array_expression literal_value initializer_list array_initializer \
    use_list named_imports export_clause import_from_statement enum_variant_list enum_body enumerator_list \
    enum_member_declaration_list field_declaration_list field_initializer_list declaration_list class_body interface_body \
    object_type interface_type const_declaration";
/// With the language's functions and types, outside any function.
const DECLARATIONS: &str = "mod_item const_item static_item var_spec variable_declarator assignment preproc_def";
/// These only hold a declaration.
const WRAPPERS: &str = "decorated_definition export_statement type_declaration const_declaration var_declaration \
    lexical_declaration template_declaration";
const ARMS: &str = "match_arm expression_case type_case switch_rule switch_section case_clause when case_item";
const ARMS_THAT_FALL_THROUGH: &str = "switch_case case_statement switch_block_statement_group";
const TEST_CALLS: &str = "test it describe context t.Run";

fn is_among(kinds: &str, kind: &str) -> bool {
    kinds.split(' ').any(|it| it == kind)
}

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Import,
    Other,
    Comment,
    /// An attribute or a doc comment, which belongs to what follows.
    Prefix,
}

struct Item {
    range: Range<usize>,
    sort: Sort,
    place: u64,
    /// Its place, told apart from others that have no name either.
    scope: u64,
    names: Vec<String>,
}

pub struct Code<'a> {
    text: &'a str,
    /// In the order of the text, each before those inside it.
    items: Vec<Item>,
}

/// The names that an import brings in: the last word of each path.
fn imported(text: &str) -> Vec<String> {
    let bound = text.split(" from ").next().unwrap_or(text);
    // Python's `import a.b` brings in only `a`, which others may share.
    let is_module = |path: &str| text.starts_with("import ") && path.contains('.') && !text.contains([';', '"', '\'']);
    let is_named = |path: &&str| path.contains(" as ") || !(path.contains(['#', '*']) || is_module(path));
    let last = |path| words(path).filter(|word| !["import", "self", "use"].contains(word)).last().map(str::to_owned);
    bound.split(',').filter(is_named).filter_map(last).chain([text.to_owned()]).collect()
}

/// The values that an arm matches. Nothing, if it matters which arms come before or after it.
fn matched(arm: Node<'_>, text: &str) -> Option<Vec<String>> {
    let label = ["=>", "->", ": ", ":\n", ":\r", "\n"]
        .iter()
        .filter_map(|end| text.find(end))
        .min()
        .map_or(text, |end| &text[..end]);
    let label = label.trim_start_matches("case ").trim_start_matches("when ").trim();
    let binds_all =
        ["match_arm", "case_clause"].contains(&arm.kind()) && label.chars().all(|c| c.is_lowercase() || c == '_');
    let is_open = binds_all
        || label.starts_with(['_', '*'])
        || words(label).any(|word| ["if", "when", "default"].contains(&word));
    let is_bound = |c: char| c.is_alphanumeric() || matches!(c, '=' | '\'');
    let is_range = label
        .match_indices("..")
        .any(|(at, _)| label[..at].ends_with(is_bound) || label[at + 2..].starts_with(is_bound));
    let is_shape = arm.kind() == "case_clause" && label.contains(['[', '{']);
    let last =
        text.rsplit([':', ';', '\n', '{']).map(str::trim).find(|part| words(part).next().is_some()).unwrap_or_default();
    let is_exit = words(last).next().is_some_and(|word| ["break", "return", "throw", "continue"].contains(&word));
    let stops = is_exit && !words(text).any(|word| word == "if");
    let falls = is_among(ARMS_THAT_FALL_THROUGH, arm.kind()) && !stops;
    // Two arms for one variant may overlap, whatever they bind.
    let value = |it: &str| it.split(['(', '{']).next().unwrap_or(it).trim().to_owned();
    let outside =
        label.split('|').flat_map(|it| if it.contains(['(', '{']) { vec![it] } else { it.split(',').collect() });
    (!is_open && !is_range && !is_shape && !falls).then(|| outside.map(value).collect())
}

fn defined(node: Node<'_>, source: &str) -> Vec<String> {
    let (kind, text_of) = (node.kind(), |node: Node<'_>| &source[node.byte_range()]);
    let (whole, field) = (text_of(node), |name: &str| node.child_by_field_name(name).map(text_of));
    let all = |name| {
        Some(Vec::from_iter(node.children_by_field_name(name, &mut node.walk()).filter(Node::is_named).map(text_of)))
            .filter(|it| !it.is_empty())
    };
    let mut names: Vec<String> =
        match ["name", "key", "left", "property", "field", "declarator"].into_iter().find_map(all) {
            // A pattern defines each word in it.
            Some(names) if ["assignment", "variable_declarator"].contains(&kind) && names[0].contains([',', '{']) => {
                words(names[0]).map(str::to_owned).collect()
            }
            Some(names) => {
                let receiver = field("receiver").and_then(|it| words(it.split('[').next()?).last());
                let bare = |name: &str| {
                    name.split(['(', '=']).next().unwrap_or(name).trim_matches(['"', '\'', '*', ' ']).to_owned()
                };
                names
                    .into_iter()
                    .map(|name| receiver.map_or_else(|| bare(name), |owner| format!("{owner}.{name}")))
                    .collect()
            }
            None if kind == "impl_item" => vec![
                ["trait", "type"]
                    .map(|it| field(it).and_then(|path| path.rsplit("::").next()).unwrap_or_default())
                    .join(" "),
            ],
            None => vec![whole.replace('\'', "\"")],
        };
    let is_member =
        node.start_position().column > 0 && node.child_by_field_name("right").is_some_and(|it| it.kind() == "integer");
    let number = field("value").filter(|_| kind.starts_with("enum")).or(field("right").filter(|_| is_member));
    let id = node
        .named_child(0)
        .filter(|it| it.kind() == "pair")
        .map(text_of)
        .filter(|pair| matches!(words(pair).next(), Some("id" | "name")));
    names.extend(number.or(id).map(|value| format!("={value}")));
    names.extend(whole.starts_with("export default").then(|| "default".to_owned()));
    names.retain(|name| name != "_");
    names
}

fn classify(
    node: Node<'_>,
    parent: &str,
    is_in_function: bool,
    language: &Language,
    source: &str,
) -> Option<(Sort, Vec<String>)> {
    let (kind, text) = (node.kind(), source.get(node.byte_range()).filter(|_| node.is_named())?);
    let callee =
        text.split(['(', ' ']).next().filter(|_| ["expression_statement", "call"].contains(&kind)).unwrap_or_default();
    let is_definition = language.functions.contains(&kind)
        || language.types.contains(&kind)
        || is_among(DECLARATIONS, kind)
        || is_among(WRAPPERS, kind);
    Some(match kind {
        // A field with no default cannot come after one that has.
        "assignment" if node.child_by_field_name("right").is_none() => return None,
        "attribute_item" | "decorator" => (Sort::Prefix, Vec::new()),
        _ if kind.ends_with("comment") => {
            (if text.starts_with("///") || text.starts_with("/**") { Sort::Prefix } else { Sort::Comment }, Vec::new())
        }
        _ if is_among(IMPORTS, kind) || callee.starts_with("require") && kind == "call" => {
            (Sort::Import, imported(text.trim()))
        }
        _ if is_among(ARMS, kind) || is_among(ARMS_THAT_FALL_THROUGH, kind) => (Sort::Other, matched(node, text)?),
        _ if is_among(TEST_CALLS, callee) => (Sort::Other, text.lines().take(1).map(str::to_owned).collect()),
        _ if is_among(LISTS, parent) || is_definition && !is_in_function => (Sort::Other, defined(node, source)),
        _ => return None,
    })
}

impl<'a> Code<'a> {
    pub fn parse(path: &str, text: &'a str) -> Option<Self> {
        let (is_json, mut items) = (extension_of(path) == "json", Vec::new());
        let language = languages::of(&if is_json { "js".into() } else { extension_of(path) }, text)?;
        let source = format!("{}{text}", if is_json { JSON_START } else { "" });
        let (tree, offset) = (symbols::parse(language, &source)?, source.len() - text.len());
        let is_valid =
            !is_json || serde_json::from_str::<serde::de::IgnoredAny>(text.trim_start_matches('\u{feff}')).is_ok();
        let mut left = vec![(Some(tree.root_node()).filter(|root| is_valid && !root.has_error())?, "", (0, 0), false)];
        while let Some((node, parent, (mut place, mut scope), is_in_function)) = left.pop() {
            if let Some((sort, names)) = classify(node, parent, is_in_function, language, &source) {
                let start = node.start_byte().checked_sub(offset)?;
                let range = start..start + source[node.byte_range()].trim_end().trim_end_matches(',').len();
                let (name, outer) = (names.first().filter(|_| sort != Sort::Import), (place, scope));
                // What a wrapper holds is defined where the wrapper is.
                if !is_among(WRAPPERS, node.kind()) {
                    // The name of what has none is all its text, which changes with each addition.
                    (place, scope) =
                        (hash_of((place, name.filter(|name| name.len() < range.len()))), hash_of((scope, name)));
                }
                items.push(Item { range, sort, place: outer.0, scope: outer.1, names });
            }
            let is_inside = is_in_function || language.functions.contains(&node.kind());
            // One that is spread over lines is a list, rather than a pair or the like.
            let kind = if node.kind() == "tuple" && node.end_position().row > node.start_position().row {
                "list"
            } else {
                node.kind()
            };
            let children = Vec::from_iter(node.children(&mut node.walk()));
            left.extend(children.into_iter().rev().map(|child| (child, kind, (place, scope), is_inside)));
        }
        Some(Self { text, items })
    }
}

impl Parsed for Code<'_> {
    fn items_at(&self, range: Range<usize>) -> Option<Items> {
        let Range { start, end } = trimmed(self.text, range)?;
        let first = self.items.partition_point(|item| item.range.start < start);
        let is_gap = |gap: Range<usize>| self.text[gap].chars().all(|c| c.is_whitespace() || c == ',' || c == ';');
        let (mut at, mut found) = (start, Vec::<&Item>::new());
        for item in self.items[first..].iter().take_while(|item| item.range.start < end) {
            if item.range.start >= at && item.range.end <= end {
                is_gap(at..item.range.start).then_some(())?;
                at = item.range.end;
                found.push(item);
            }
        }
        let last_real = found.iter().rfind(|item| matches!(item.sort, Sort::Import | Sort::Other))?;
        let dangles = self.text[last_real.range.end..end].contains('\n') || found.last()?.sort == Sort::Prefix;
        let steals = first
            .checked_sub(1)
            .map(|at| &self.items[at])
            .is_some_and(|it| it.sort == Sort::Prefix && is_gap(it.range.end.min(start)..start));
        let are_imports =
            found.iter().all(|item| item.sort == Sort::Import) && self.text[start..end].lines().count() == found.len();
        let is_one_list = found.iter().all(|item| item.place == last_real.place);
        (is_gap(at..end) && is_one_list && !dangles && !steals).then_some(Items {
            place: last_real.place,
            are_imports,
            is_subsection: false,
        })
    }

    fn names(&self) -> Vec<(u64, String)> {
        self.items.iter().flat_map(|item| item.names.iter().map(|name| (item.scope, name.clone()))).collect()
    }
}

//! Functions and types, from a tree-sitter parse.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use tree_sitter::{Node, ParseOptions, Parser, Tree};

use super::comments::Comments;
use super::languages::Language;
use super::{DOC_COLUMNS, Outline, Part, one_line};

/// Recovery from errors can take minutes on a file that is not in the language at all.
const PARSE_TIME: Duration = Duration::from_secs(5);
const MAX_DEPTH: usize = 60;
const SIGNATURE_COLUMNS: usize = 240;
const NAME_COLUMNS: usize = 120;

pub fn parse(language: &Language, source: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&(language.grammar)()).ok()?;
    let deadline = Instant::now() + PARSE_TIME;
    let mut in_time =
        |_: &_| if Instant::now() < deadline { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
    let mut read = |at: usize, _| source.as_bytes().get(at..).unwrap_or_default();
    parser.parse_with_options(&mut read, None, Some(ParseOptions::new().progress_callback(&mut in_time)))
}

/// `top` and every node in it, in the order of the text.
pub fn all_under(top: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let mut cursor = top.walk();
    std::iter::successors(Some(top), move |_| {
        if !cursor.goto_first_child() {
            while !cursor.goto_next_sibling() {
                cursor.goto_parent().then_some(())?;
            }
        }
        Some(cursor.node())
    })
}

pub fn outline(language: &Language, source: &str) -> Option<Outline> {
    let tree = parse(language, source)?;
    let mut walk = Walk { language, source, comments: Comments::new(source, language.comment), parts: Vec::new() };
    walk.inside(tree.root_node(), "", 0);
    let first_part = walk.parts.first().map(|part| part.lines[0] - 1);
    let doc = walk.docstring(tree.root_node()).unwrap_or_else(|| walk.comments.of_file(first_part));
    Some(Outline { doc, parts: walk.parts })
}

struct Walk<'a> {
    language: &'a Language,
    source: &'a str,
    comments: Comments<'a>,
    parts: Vec<Part>,
}

impl Walk<'_> {
    fn text(&self, node: Node<'_>) -> &str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }

    fn inside(&mut self, parent: Node<'_>, owner: &str, depth: usize) {
        for node in parent.named_children(&mut parent.walk()).take_while(|_| depth < MAX_DEPTH) {
            let is_function = self.language.functions.contains(&node.kind());
            let is_definition = is_function || self.language.types.contains(&node.kind());
            let Some((whole, name)) = is_definition.then(|| self.named(node, parent)).flatten() else {
                if node.named_child_count() > 0 {
                    self.inside(node, owner, depth + 1);
                }
                continue;
            };
            let name = one_line([&*if owner.is_empty() { name } else { format!("{owner}.{name}") }], NAME_COLUMNS);
            // An `impl` only says whose its members are.
            if node.kind() != "impl_item" {
                self.parts.push(self.part(name.clone(), whole, node));
            }
            if !is_function && node.kind() != "type_definition" {
                self.inside(node, &name, depth + 1);
            }
        }
    }

    /// The name that `node` defines, if any, and the node that spans the whole definition.
    fn named<'t>(&self, node: Node<'t>, parent: Node<'t>) -> Option<(Node<'t>, String)> {
        let field = |name| node.child_by_field_name(name);
        let bare = |node: Node<'_>| {
            let before_generics = self.text(node).split(['<', '[']).next().unwrap_or_default();
            before_generics.rsplit(':').next().unwrap_or_default().trim_start_matches(['*', '&']).to_owned()
        };
        let name = match node.kind() {
            "arrow_function" | "function_expression" => {
                // A wrapper such as `memo(…)` leaves it a function.
                let call = parent.parent().filter(|_| parent.kind() == "arguments" && parent.named_child_count() == 1);
                let is_wrapped = |call: &Node<'_>| {
                    let callee = call.child_by_field_name("function").map_or("", |callee| self.text(callee));
                    ["memo", "forwardRef", "observer"].contains(&callee.rsplit('.').next().unwrap_or_default())
                };
                let parent = call.filter(is_wrapped).and_then(|call| call.parent()).unwrap_or(parent);
                if parent.kind() == "export_statement" {
                    return Some((parent, "default".to_owned()));
                }
                let target =
                    ["name", "key", "property", "left"].iter().find_map(|name| parent.child_by_field_name(name));
                return Some((parent, self.text(target?).replace(".prototype.", ".")));
            }
            "impl_item" => bare(field("type")?),
            "struct_specifier" | "union_specifier" | "enum_specifier" | "class_specifier" => {
                field("body").and(field("name")).map(bare)?
            }
            kind if field("declarator").is_some() => self.declared(node, kind == "type_definition")?,
            _ => {
                let receiver = field("receiver").and_then(|list| list.named_child(0)?.child_by_field_name("type"));
                receiver.map(|owner| bare(owner) + ".").unwrap_or_default() + self.text(field("name")?)
            }
        };
        Some((node, name))
    }

    /// In C, a name is at the heart of its declarators. Variables are left out.
    fn declared(&self, mut node: Node<'_>, is_type: bool) -> Option<String> {
        let mut is_function = false;
        loop {
            is_function |= node.kind() == "function_declarator";
            let unlabelled = || node.named_child(0).filter(|_| node.kind().ends_with("_declarator"));
            match node.child_by_field_name("declarator").or_else(unlabelled) {
                Some(inner) => node = inner,
                None => return (is_function || is_type).then(|| self.text(node).replace("::", ".")),
            }
        }
    }

    fn part(&self, name: String, whole: Node<'_>, definition: Node<'_>) -> Part {
        let body = definition.child_by_field_name("body");
        let all = self.text(whole);
        let head = match body {
            Some(body) => all.get(..body.start_byte().saturating_sub(whole.start_byte())).unwrap_or(all),
            None => all.split('{').next().unwrap_or(all),
        };
        let marker = if self.language.comment.contains(&"#") { " # " } else { " // " };
        let head =
            head.lines().filter(|line| !self.comments.is_comment(line)).filter_map(|line| line.split(marker).next());
        let signature = one_line(head, SIGNATURE_COLUMNS).trim_end_matches([':', ';', ' ']).to_owned();
        let (first, end) = (whole.start_position().row, whole.end_position());
        // Of several definitions on a line, the comment is the first one's.
        let is_first = self.parts.last().is_none_or(|last| last.lines[0] != first + 1);
        let above = || if is_first { self.comments.above(first) } else { String::new() };
        Part {
            name,
            signature: Some(if definition.kind() == "type_spec" { format!("type {signature}") } else { signature }),
            doc: body.and_then(|body| self.docstring(body)).unwrap_or_else(above),
            lines: [first + 1, (end.row + usize::from(end.column > 0)).max(first + 1)],
        }
    }

    /// The first paragraph of a Python docstring that opens `block`.
    fn docstring(&self, block: Node<'_>) -> Option<String> {
        let first = block.named_children(&mut block.walk()).find(|node| node.kind() != "comment")?;
        let string = first.named_child(0).filter(|_| first.kind() == "expression_statement").unwrap_or(first);
        string.named_child(0).filter(|start| start.kind() == "string_start")?;
        let content = self.text(string.named_child(1).filter(|content| content.kind() == "string_content")?);
        let is_underline = |line: &&str| line.trim().chars().all(|c| "=-~".contains(c));
        Some(one_line(content.trim().lines().take_while(|line| !is_underline(line)), DOC_COLUMNS))
    }
}

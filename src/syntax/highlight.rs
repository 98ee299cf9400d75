//! Colouring, from the names that the grammars give their nodes. Their own queries take a tenth of a second and
//! megabytes to compile, for each language.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};
use tree_sitter::{Node, Tree};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Token {
    Keyword,
    String,
    Comment,
    Constant,
    Type,
    Function,
}

/// A node that the walk is inside.
#[derive(Clone, Copy)]
struct Step<'a> {
    kind: &'a str,
    /// What it is to its parent.
    field: &'a str,
}

fn token_of(node: Node<'_>, parent: Step<'_>, own: Step<'_>) -> Option<Token> {
    let has = |kind: &str, words: &[&str]| words.iter().any(|word| kind.contains(word));
    let (kind, is_leaf) = (own.kind, node.child_count() == 0);
    if !node.is_named() {
        let is_word = kind.len() > 1 && kind.trim_start_matches('#').bytes().all(|byte| byte.is_ascii_alphabetic());
        return is_word.then_some(Token::Keyword);
    }
    let is_name = kind.ends_with("identifier") && is_leaf;
    let is_called = |step: Step<'_>| matches!(step.field, "function" | "macro" | "method");
    let is_member = matches!(own.field, "field" | "property" | "attribute" | "name");
    match kind {
        _ if kind.ends_with("comment") => Some(Token::Comment),
        _ if has(kind, &["string", "char_literal", "rune_literal", "character_literal", "heredoc_body", "regex"]) => {
            Some(Token::String)
        }
        "true" | "false" | "nil" | "none" | "null" | "null_literal" | "boolean_literal" => Some(Token::Constant),
        "type_identifier" | "primitive_type" | "predefined_type" | "constant" => Some(Token::Type),
        _ if kind.ends_with("_type") && node.named_child_count() == 0 && node.child_count() <= 1 => Some(Token::Type),
        _ if is_leaf && has(kind, &["number", "integer", "int_literal", "float"]) => Some(Token::Constant),
        "self" | "this" | "super" | "crate" | "mutable_specifier" => Some(Token::Keyword),
        "command_name" => Some(Token::Function),
        _ if !is_name => None,
        _ if is_called(own) || (is_member && is_called(parent)) => Some(Token::Function),
        _ if !matches!(own.field, "name" | "declarator") => None,
        _ if has(parent.kind, &["function", "method"]) => Some(Token::Function),
        _ => has(parent.kind, &["class", "interface", "struct", "enum_d"]).then_some(Token::Type),
    }
}

pub fn of_code(tree: &Tree) -> Vec<(Range<usize>, Token)> {
    let (mut tokens, mut cursor) = (Vec::new(), tree.walk());
    let mut path = Vec::new();
    loop {
        let node = cursor.node();
        let own = Step { kind: node.kind(), field: cursor.field_name().unwrap_or_default() };
        let token = path.last().and_then(|parent| token_of(node, *parent, own));
        tokens.extend(token.map(|token| (node.byte_range(), token)));
        if token.is_none() && cursor.goto_first_child() {
            path.push(own);
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return tokens;
            }
            path.pop();
        }
    }
}

pub fn of_markdown(source: &str) -> Vec<(Range<usize>, Token)> {
    let mut tokens: Vec<(Range<usize>, Token)> = Vec::new();
    for (event, range) in Parser::new(source).into_offset_iter() {
        let token = match event {
            Event::Start(Tag::Heading { .. }) => Token::Keyword,
            Event::Start(Tag::CodeBlock(_)) | Event::Code(_) => Token::String,
            Event::Start(Tag::Link { .. }) => Token::Function,
            _ => continue,
        };
        if tokens.last().is_none_or(|(last, _)| last.end <= range.start) {
            tokens.push((range, token));
        }
    }
    tokens
}

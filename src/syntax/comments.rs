//! Doc comments, found by their lines: every grammar names and places them differently.

use super::{DOC_COLUMNS, one_line};

/// How far down a file its own description may be, and how far above a definition its comment may start.
const REACH: usize = 80;
const BOILERPLATE: [&str; 6] = ["copyright", "license", "licence", "spdx-", "-*-", "frozen_string_literal"];
const DIRECTIVES: &str =
    "go: +build nolint eslint shellcheck @ts- / mypy: pyright: pylint: ruff: flake8: noqa type: fmt: coding: rubocop:";

pub struct Comments<'a> {
    lines: Vec<&'a str>,
    starts: &'a [&'a str],
}

impl<'a> Comments<'a> {
    pub fn new(source: &'a str, starts: &'a [&'a str]) -> Self {
        Self { lines: source.lines().collect(), starts }
    }

    pub fn is_comment(&self, line: &str) -> bool {
        let line = line.trim_start();
        // `*args` and `*pointer` are code.
        let is_code =
            line.strip_prefix('*').is_some_and(|rest| rest.starts_with(|c: char| c.is_alphabetic() || c == '_'));
        !is_code && self.starts.iter().any(|start| line.starts_with(start))
    }

    /// The comment that ends above line `row`, from 0, or above the attributes there.
    pub fn above(&self, row: usize) -> String {
        let is_attribute =
            |line: &&&str| ["#[", "@", "[", "template"].iter().any(|start| line.trim_start().starts_with(start));
        let has_code_after = |line: &str| line.split_once("*/").is_some_and(|(_, rest)| !rest.trim().is_empty());
        let before = self.lines.iter().take(row).rev().take(REACH).skip_while(is_attribute);
        let mut block: Vec<_> = before
            .take_while(|line| self.is_comment(line) && !line.starts_with("//!") && !has_code_after(line))
            .copied()
            .collect();
        block.reverse();
        first_paragraph(&block)
    }

    /// The first comment at the top that is no licence, and does not belong to the definition at `first_part`.
    pub fn of_file(&self, first_part: Option<usize>) -> String {
        let is_preamble = |line: &&&str| self.is_comment(line) || line.trim().is_empty() || line.starts_with("#![");
        let top: Vec<_> = self.lines.iter().take(REACH).take_while(is_preamble).copied().collect();
        let taken = first_part.map(|row| self.above(row));
        let is_boilerplate = |block: &&[&str]| {
            block.iter().any(|line| BOILERPLATE.iter().any(|word| line.to_lowercase().contains(word)))
        };
        let blocks = top.split(|line| !self.is_comment(line)).filter(|block| !is_boilerplate(block));
        blocks.map(first_paragraph).find(|doc| !doc.is_empty() && Some(doc) != taken.as_ref()).unwrap_or_default()
    }
}

fn first_paragraph(block: &[&str]) -> String {
    fn words(line: &str) -> &str {
        let line = line.trim().trim_end_matches("*/").trim_end_matches("</summary>");
        let line = line.trim_start_matches(['/', '*', '#']);
        let line = line.strip_prefix('!').unwrap_or(line).trim();
        line.trim_start_matches("<summary>")
    }
    let is_prose = |line: &&str| {
        line.contains(char::is_alphanumeric) && !["@", "<", "![", "[!["].iter().any(|markup| line.starts_with(markup))
    };
    let lines =
        block.iter().map(|line| words(line)).filter(|line| !DIRECTIVES.split(' ').any(|start| line.starts_with(start)));
    one_line(lines.skip_while(|line| !is_prose(line)).take_while(is_prose), DOC_COLUMNS)
}

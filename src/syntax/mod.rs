//! What a text file defines: its functions and types, or its sections. And how to colour it.

mod comments;
mod highlight;
mod imports;
mod languages;
mod markdown;
mod merge;
pub mod shell;
mod symbols;

use std::ops::Range;

pub use highlight::Token;
pub use imports::imported;
pub use merge::merge_additions;

const MARKDOWN: [&str; 3] = ["md", "markdown", "mdx"];

#[derive(Debug, Default, PartialEq)]
pub struct Outline {
    /// What the file says of itself at its top.
    pub doc: String,
    pub parts: Vec<Part>,
}

#[derive(Debug, PartialEq)]
pub struct Part {
    /// With what it is a member of: `Cart.add`.
    pub name: String,
    /// None for a section.
    pub signature: Option<String>,
    pub doc: String,
    /// The first and the last, from 1.
    pub lines: [usize; 2],
}

/// Empty for a language that zz does not know. A file with errors gives what could be made out.
pub fn outline(path: &str, source: &str) -> Outline {
    let extension = extension_of(path);
    if MARKDOWN.contains(&&*extension) {
        return markdown::outline(source);
    }
    if path
        .rsplit('/')
        .next()
        .is_some_and(|name| ["readme", "readme.rst", "readme.txt"].contains(&&*name.to_lowercase()))
    {
        return Outline { doc: first_sentences(source), parts: Vec::new() };
    }
    languages::of(&extension, source).and_then(|language| symbols::outline(language, source)).unwrap_or_default()
}

/// Whether a file of this name may have parts.
pub fn is_outlined(path: &str) -> bool {
    let extension = extension_of(path);
    MARKDOWN.contains(&&*extension) || languages::of(&extension, "").is_some()
}

/// The stretches of `source` to colour, in order and apart.
pub fn highlight(path: &str, source: &str) -> Vec<(Range<usize>, Token)> {
    let extension = extension_of(path);
    if MARKDOWN.contains(&&*extension) {
        return highlight::of_markdown(source);
    }
    let tree = languages::of(&extension, source).and_then(|language| symbols::parse(language, source));
    tree.map(|tree| highlight::of_code(&tree)).unwrap_or_default()
}

fn extension_of(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.rsplit_once('.').map_or("", |(_, extension)| extension).to_lowercase()
}

/// The first paragraph of plain text that is no title, markup or badge.
fn first_sentences(source: &str) -> String {
    let lines: Vec<_> = source.lines().map(str::trim_end).collect();
    let is_prose = |line: &&str| {
        line.starts_with(|c: char| c.is_alphanumeric() || c == '`' || c == '*') && line.contains(char::is_alphabetic)
    };
    let mut paragraphs =
        lines.split(|line| line.is_empty()).filter(|lines| !lines.is_empty() && lines.iter().all(is_prose));
    one_line(paragraphs.next().unwrap_or_default().iter().copied(), DOC_COLUMNS)
}

/// `words` on one line, at most `width` columns wide.
fn one_line<'a>(words: impl IntoIterator<Item = &'a str>, width: usize) -> String {
    let words: Vec<_> = words.into_iter().flat_map(str::split_whitespace).take(width / 2 + 1).collect();
    crate::text::fit(&words.join(" "), width).into_owned()
}

const DOC_COLUMNS: usize = 400;

#[cfg(test)]
mod tests;

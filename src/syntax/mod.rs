//! What a text file defines: its functions and types, or its sections.

mod comments;
mod languages;
mod markdown;
mod symbols;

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
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    if matches!(extension, "md" | "markdown" | "mdx") {
        return markdown::outline(source);
    }
    languages::of(extension, source).and_then(|language| symbols::outline(language, source)).unwrap_or_default()
}

/// `words` on one line, at most `width` columns wide.
fn one_line<'a>(words: impl IntoIterator<Item = &'a str>, width: usize) -> String {
    let words: Vec<_> = words.into_iter().flat_map(str::split_whitespace).take(width / 2 + 1).collect();
    crate::text::fit(&words.join(" "), width).into_owned()
}

const DOC_COLUMNS: usize = 400;

#[cfg(test)]
mod tests;

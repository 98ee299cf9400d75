//! The items of files that are written by lines: TOML, changelogs and Markdown lists, and plain lists.

use std::ops::Range;

use super::{Items, Parsed, hash_of, trimmed};
use crate::syntax::{MARKDOWN, extension_of};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Toml,
    Markdown,
    /// Any line of it is an entry.
    Changelog,
    /// A line starts with the name of a package.
    Packages,
    Plain,
}

impl Format {
    pub fn of(path: &str) -> Option<Self> {
        let (name, extension) = (path.rsplit('/').next()?.to_lowercase(), extension_of(path));
        let is_prose = ["", "txt", "rst"].contains(&&*extension) || MARKDOWN.contains(&&*extension);
        Some(match name.split('.').next()? {
            "changelog" | "changes" | "history" | "news" if is_prose => Self::Changelog,
            "authors" | "contributors" if is_prose => Self::Plain,
            stem if stem.starts_with("requirements") && extension == "txt" || name == "go.mod" => Self::Packages,
            _ if [".gitignore", ".dockerignore", "go.sum"].contains(&&*name) => Self::Plain,
            _ if extension == "toml" => Self::Toml,
            _ => MARKDOWN.contains(&&*extension).then_some(Self::Markdown)?,
        })
    }

    fn is_header(self, line: &str) -> bool {
        match self {
            Self::Toml => line.starts_with('['),
            Self::Markdown | Self::Changelog => line.starts_with('#'),
            Self::Packages | Self::Plain => false,
        }
    }
}

pub struct List<'a> {
    format: Format,
    text: &'a str,
    table: toml::Table,
}

fn package_in(entry: &str) -> String {
    let entry = entry.trim().trim_start_matches("require ");
    entry.split([' ', '=', '<', '>', '~', '!', '[', ';']).next().unwrap_or_default().to_lowercase().replace('_', "-")
}

fn is_bullet(line: &str) -> bool {
    ["- ", "* ", "+ ", "| "].iter().any(|mark| line.starts_with(mark))
}

impl<'a> List<'a> {
    pub fn parse(format: Format, text: &'a str) -> Option<Self> {
        Some(Self { format, text, table: if format == Format::Toml { text.parse().ok()? } else { toml::Table::new() } })
    }
}

impl Parsed for List<'_> {
    fn items_at(&self, range: Range<usize>) -> Option<Items> {
        let Range { start, end } = trimmed(self.text, range).filter(|range| !range.is_empty())?;
        let (before, entries, after) = (&self.text[..start], &self.text[start..end], &self.text[end..]);
        let (indent, (line_end, below)) = (before.rsplit('\n').next()?, after.split_once('\n').unwrap_or((after, "")));
        let is_header = |line: &&str| self.format.is_header(line);
        let level = |line: &str| line.len() - line.trim_start_matches('#').len();
        let header =
            before.lines().rfind(|line| is_header(line) && (!is_header(&entries) || level(line) < level(entries)));
        let is_subsection =
            self.format == Format::Changelog && level(entries) > 2 && entries.lines().filter(is_header).count() == 1;
        let items = Some(Items { place: hash_of(header), are_imports: false, is_subsection });
        let is_in_array = before.trim_end().ends_with(['[', ',']) && after.trim_start().starts_with([']', ',']);
        if self.format == Format::Toml && is_in_array {
            return items.filter(|_| format!("x = [{entries}]").parse::<toml::Table>().is_ok());
        }
        let next = below.lines().find(|line| !line.trim().is_empty());
        // Otherwise it would take what follows into a section or an entry of its own.
        let keeps_the_rest = match self.format {
            _ if entries.lines().any(|line| is_header(&line)) => next.as_ref().is_none_or(is_header),
            Format::Markdown | Format::Changelog => {
                next.is_none_or(|line| line.len() - line.trim_start().len() <= indent.len())
            }
            _ => true,
        };
        let are_entries = match self.format {
            Format::Toml => entries.parse::<toml::Table>().is_ok_and(|table| !table.is_empty()),
            // A title that is underlined starts a section, and where that ends is not worked out.
            _ if entries
                .lines()
                .map(str::trim)
                .any(|line| line.len() > 2 && line.chars().all(|c| "=-~^".contains(c))) =>
            {
                false
            }
            Format::Markdown => is_bullet(entries) || is_header(&entries),
            // The order of those matters.
            Format::Plain => !entries.lines().any(|line| line.starts_with('!')),
            Format::Changelog | Format::Packages => true,
        };
        items.filter(|_| indent.trim().is_empty() && line_end.trim().is_empty() && keeps_the_rest && are_entries)
    }

    fn names(&self) -> Vec<(u64, String)> {
        let (mut names, mut place) = (Vec::new(), 0);
        let mut left: Vec<_> = self.table.iter().map(|(key, value)| (hash_of(key), value)).collect();
        while let Some((place, value)) = left.pop() {
            left.extend(value.as_table().into_iter().flatten().map(|(key, value)| (hash_of((place, key)), value)));
            let entries = value.as_array().into_iter().flatten().filter_map(|it| it.get("name").unwrap_or(it).as_str());
            names.extend(entries.map(|entry| (place, package_in(entry))));
        }
        for line in self.text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            match self.format {
                Format::Packages if !line.starts_with(['#', '/', ')']) => names.push((0, package_in(line))),
                Format::Plain => names.push((0, line.to_owned())),
                Format::Markdown | Format::Changelog if is_bullet(line) => {
                    let first_cell = line.strip_prefix('|').and_then(|row| row.split('|').next());
                    names.push((place, first_cell.unwrap_or(line).trim().to_owned()));
                }
                // Each release has its own "Fixed".
                Format::Markdown | Format::Changelog if line.starts_with("###") => names.push((place, line.to_owned())),
                Format::Markdown | Format::Changelog if line.starts_with('#') => {
                    // A release is known by its number, whatever its date.
                    let words = if self.format == Format::Changelog { 2 } else { usize::MAX };
                    names.push((0, line.split(' ').take(words).collect()));
                    place = hash_of(line);
                }
                _ => {}
            }
        }
        names
    }
}

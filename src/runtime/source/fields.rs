//! Taking typed values out of front matter. One that is wrong is reported, and counts as left out.

use serde_json::Value;

use super::problems::{Report, nearest};
use super::yaml::{Data, Entry, Node};

/// A value, and the line that it is on.
#[derive(Debug, Clone)]
pub struct At<T> {
    pub line: usize,
    pub value: T,
}

/// The entries of a map that have not been taken yet.
pub struct Fields {
    pub line: usize,
    entries: Vec<Entry>,
    known: Vec<&'static str>,
}

impl Entry {
    pub fn wrong<T>(&self, kind: &str, example: &str, report: &mut Report<'_>) -> Option<T> {
        if matches!(self.node.data, Data::Faulty) {
            return None;
        }
        report.error(self.line, format!("`{}` has to be {kind}.", self.key), format!("Write it like `{example}`."))
    }

    pub fn text(&self, report: &mut Report<'_>) -> Option<At<String>> {
        match &self.node.data {
            Data::Scalar(Value::String(text)) if !text.trim().is_empty() && !text.contains('\0') => {
                Some(At { line: self.line, value: text.trim().to_owned() })
            }
            _ => self.wrong("a string that is not empty", &format!("{}: \"some text\"", self.key), report),
        }
    }

    pub fn number(&self, range: std::ops::RangeInclusive<f64>, is_whole: bool, report: &mut Report<'_>) -> Option<f64> {
        let fits = |number: &f64| range.contains(number) && (!is_whole || number.fract() == 0.0);
        let kind =
            format!("a {}number from {} to {}", if is_whole { "whole " } else { "" }, range.start(), range.end());
        self.node.to_json().as_f64().filter(fits).or_else(|| self.wrong(&kind, &format!("{}: 3", self.key), report))
    }

    /// Each item goes by the list's own key. Null is an empty list.
    pub fn items(self, example: &str, report: &mut Report<'_>) -> Vec<Self> {
        match self.node.data {
            Data::List(items) => {
                items.into_iter().map(|node| Self { key: self.key.clone(), line: node.line, node }).collect()
            }
            Data::Scalar(Value::Null) => Vec::new(),
            _ => self.wrong("a list", &format!("{}: [{example}]", self.key), report).unwrap_or_default(),
        }
    }

    pub fn names(self, example: &str, report: &mut Report<'_>) -> Vec<At<String>> {
        self.items(example, report).iter().filter_map(|item| item.text(report)).collect()
    }

    pub fn is_map(&self) -> bool {
        matches!(self.node.data, Data::Map(_))
    }

    pub fn fields(self, example: &str, report: &mut Report<'_>) -> Option<Fields> {
        match self.node.data {
            Data::Map(entries) => Some(Fields { line: self.line, entries, known: Vec::new() }),
            _ => self.wrong("a map of keys to values", example, report),
        }
    }
}

impl Fields {
    pub fn of_front_matter(node: Node, report: &mut Report<'_>) -> Option<Self> {
        let node = if node.is_null() { Node { data: Data::Map(Vec::new()), ..node } } else { node };
        Entry { key: "The front matter".to_owned(), line: 1, node }.fields("name: Inbox Summariser", report)
    }

    /// In any letter case, and also if it is null.
    pub fn entry(&mut self, key: &'static str, report: &mut Report<'_>) -> Option<Entry> {
        self.known.push(key);
        let mut found = self.entries.extract_if(.., |entry| entry.key.eq_ignore_ascii_case(key));
        let first = found.next();
        found.for_each(|again| report.refuse(again.line, format!("`{key}` is a duplicate key."), "Keep one of them."));
        first
    }

    pub fn optional(&mut self, key: &'static str, report: &mut Report<'_>) -> Option<Entry> {
        self.entry(key, report).filter(|entry| !entry.node.is_null())
    }

    pub fn text(&mut self, key: &'static str, report: &mut Report<'_>) -> Option<At<String>> {
        self.optional(key, report)?.text(report)
    }

    pub fn required(&mut self, key: &'static str, report: &mut Report<'_>) -> Option<At<String>> {
        let missing = || (format!("`{key}` is missing."), format!("Add a line `{key}: …`."));
        self.entry(key, report).or_else(|| report.error(self.line, missing().0, missing().1))?.text(report)
    }

    /// For a map that has no other keys.
    pub fn finish(self, report: &mut Report<'_>) {
        for Entry { key, line, .. } in self.entries {
            report.refuse(line, format!("`{key}` is not a key here."), format!("Use {}.", self.known.join(", ")));
        }
    }

    /// For a map whose other keys are kept.
    pub fn rest(self, report: &mut Report<'_>) -> serde_json::Map<String, Value> {
        for Entry { key, line, .. } in &self.entries {
            if let Some(known) = nearest(key, self.known.iter().copied()) {
                report.warn(*line, format!("`{key}` is kept, but does nothing."), format!("Did you mean `{known}`?"));
            }
        }
        self.entries.into_iter().map(|entry| (entry.key, entry.node.to_json())).collect()
    }
}

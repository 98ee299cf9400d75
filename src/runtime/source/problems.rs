//! What is wrong in a project's files.

use std::fmt;

use serde::Serialize;

use crate::error::Error;
use crate::text;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Problem {
    pub severity: Severity,
    pub file: String,
    pub line: usize,
    pub message: String,
    pub hint: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { severity, file, line, message, hint } = self;
        write!(f, "{}:{line}: {severity}: {message}\n  hint: {hint}", text::headline(file, 300))
    }
}

impl From<Problem> for Error {
    fn from(Problem { file, line, message, hint, .. }: Problem) -> Self {
        Self::invalid(format!("{file}:{line}: {message}")).hint(hint)
    }
}

/// Collects those of one file.
pub struct Report<'a> {
    pub file: &'a str,
    pub problems: &'a mut Vec<Problem>,
}

impl Report<'_> {
    pub fn add(&mut self, severity: Severity, line: usize, message: impl AsRef<str>, hint: impl Into<String>) {
        let message = text::headline(message.as_ref(), 400);
        self.problems.push(Problem { severity, file: self.file.to_owned(), line, message, hint: hint.into() });
    }

    /// Returns nothing, for a caller that has no value to give either.
    pub fn error<T>(&mut self, line: usize, message: impl AsRef<str>, hint: impl Into<String>) -> Option<T> {
        self.add(Severity::Error, line, message, hint);
        None
    }

    pub fn refuse(&mut self, line: usize, message: impl AsRef<str>, hint: impl Into<String>) {
        self.add(Severity::Error, line, message, hint);
    }

    pub fn warn(&mut self, line: usize, message: impl AsRef<str>, hint: impl Into<String>) {
        self.add(Severity::Warning, line, message, hint);
    }
}

/// The one of `known` that `typed` is likely a slip for.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let close = known.into_iter().filter(|name| name.len().abs_diff(typed.len()) <= 2);
    let distances = close.map(|name| (strsim::osa_distance(&typed, &name.to_lowercase()), name));
    distances.filter(|(distance, name)| *distance <= (name.len() / 4).clamp(1, 2)).min().map(|(_, name)| name)
}

/// A hint for a name that is none of `known`.
pub fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>, otherwise: &str) -> String {
    nearest(typed, known).map_or_else(|| otherwise.to_owned(), |name| format!("Did you mean `{name}`?"))
}

/// Where `words` first are in `text`, from 0.
pub fn line_of(text: &str, words: &str) -> usize {
    text.lines().position(|line| line.contains(words)).unwrap_or_default()
}

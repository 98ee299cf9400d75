//! Results go to stdout and remarks to stderr. Nothing that passes through here can drive a terminal.

use std::cell::Cell;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use serde::Serialize;

use crate::bridge::headless::Protocol;
use crate::error::{Context, Error, Result};
use crate::protocol::{Entry, Level, Timestamp};
use crate::text;

pub struct Output {
    pub json: bool,
    has_result: Cell<bool>,
    fails_quietly: Cell<bool>,
    /// For a headless `zz run`, until it has begun.
    protocol: Cell<Option<Box<dyn Protocol>>>,
}

impl Output {
    pub fn new(json: bool, protocol: Option<Box<dyn Protocol>>) -> Self {
        Self { json, has_result: Cell::new(false), fails_quietly: Cell::new(false), protocol: Cell::new(protocol) }
    }

    /// For a result that says all, and that a script tells by the exit code too.
    pub fn fail_quietly_if(&self, fails: bool) {
        self.fails_quietly.set(fails);
    }

    pub fn exit_code(&self) -> ExitCode {
        u8::from(self.fails_quietly.get()).into()
    }

    /// Whoever takes it prints the result.
    pub fn take_protocol(&self) -> Option<Box<dyn Protocol>> {
        self.has_result.set(true);
        self.protocol.take()
    }

    /// A script that asked for JSON gets one value, also when the command failed before it had any.
    pub fn result_of_failure(&self, error: &Error) {
        if let Some(protocol) = self.protocol.take() {
            super::run::print_refusal(protocol, &std::env::current_dir().unwrap_or_default(), error.clone().into());
        } else if !self.has_result.get() {
            let _ = self.result(&serde_json::json!({ "error": error }), |_| String::new());
        }
    }

    pub fn failure(&self, error: &Error) {
        self.result_of_failure(error);
        remark(&format!("error: {}", error.message));
        error.hint.iter().flat_map(|hint| hint.lines()).for_each(|hint| remark(&format!("hint: {hint}")));
    }

    /// Prints `value` as JSON, or else as the `text` made from it.
    pub fn result<T: Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        self.has_result.set(true);
        write_stdout(self.render(value, text)?)
    }

    /// Prints `value` as JSON, or else `bytes` and `ending`: exactly, unless that is to a terminal.
    pub fn verbatim(&self, value: &impl Serialize, bytes: &[u8], ending: &str) -> Result<()> {
        if self.json || io::stdout().is_terminal() {
            return self.result(value, |_| String::from_utf8_lossy(bytes).into_owned());
        }
        write_stdout(bytes).and_then(|()| write_stdout(ending))
    }

    pub fn render<T: Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) -> Result<String> {
        if !self.json {
            return Ok(as_lines(&text(value)));
        }
        let json =
            if io::stdout().is_terminal() { serde_json::to_string_pretty(value) } else { serde_json::to_string(value) };
        Ok(format!("{}\n", text::json_safe(&json.context("write JSON")?, |_| false)))
    }

    /// Prints `rendered`, or writes it to the file at `path`.
    pub fn document(&self, rendered: &str, path: Option<&Path>) -> Result<()> {
        let Some(path) = path else { return write_stdout(rendered) };
        let written = std::fs::write(path, rendered).context(format_args!("write {}", path.display()));
        written.map_err(|error| error.hint("Give `--out` a file in a folder that you can write to."))?;
        remark(&format!("Wrote {}", path.display()));
        self.result(&serde_json::json!({ "path": path.to_string_lossy() }), |_| String::new())
    }

    /// Running commentary, which makes way for JSON.
    pub fn progress(&self, text: &str) {
        if self.json { remark(text) } else { drop(write_stdout(as_lines(text))) }
    }
}

fn as_lines(text: &str) -> String {
    let text = text::printable(text.trim_end());
    if text.is_empty() { String::new() } else { format!("{text}\n") }
}

fn write_stdout(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        Err(closed) if closed.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("write the output"),
    }
}

pub fn print_json_line(line: &serde_json::Value) {
    let _ = write_stdout(format!("{}\n", text::json_safe(&line.to_string(), |_| false)));
}

/// A piece of a text that is arriving.
pub fn print_text(text: &str) {
    let _ = write_stdout(text::printable(text).as_bytes());
}

pub fn mark(level: Level) -> char {
    match level {
        Level::Info => ' ',
        Level::Success => '✓',
        Level::Warning | Level::Error => '!',
    }
}

pub fn remark(text: &str) {
    let _ = io::stderr().write_all(as_lines(text).as_bytes());
}

pub fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// Aligned columns, without those that are empty throughout. With no rows, remarks `when_empty` instead.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    when_empty: &str,
) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    if rows.is_empty() {
        remark(when_empty);
        return String::new();
    }
    text::table(header, &rows)
}

/// Asks whoever is at the terminal.
pub fn agrees() -> bool {
    let ask = || {
        remark("Go ahead? [y/N]");
        io::stdin().lines().next()?.ok()
    };
    io::stdin()
        .is_terminal()
        .then(ask)
        .flatten()
        .is_some_and(|line| ["y", "yes"].contains(&&*line.trim().to_lowercase()))
}

/// Labelled values, without the empty ones.
pub fn fields(fields: &[(&str, String)]) -> String {
    let width = fields.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
    let field = |(label, value): &(&str, String)| {
        format!("{label:<width$}  {}\n", value.trim_end().replace('\n', &format!("\n{:width$}  ", "")))
    };
    fields.iter().filter(|(_, value)| !value.is_empty()).map(field).collect()
}

pub fn or_blank(value: &Option<impl ToString>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}

pub fn joined(values: &[impl ToString]) -> String {
    values.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

pub fn local_time(at: Timestamp, format: &str) -> String {
    jiff::tz::TimeZone::system().to_datetime(at).strftime(format).to_string()
}

pub fn history(entries: &[Entry]) -> String {
    let row = |entry: &Entry| {
        let (at, what) = (local_time(entry.at, "%Y-%m-%d %H:%M:%S"), text::headline(&entry.summary(), 100));
        [
            at,
            entry.lane.to_string(),
            entry.entry_type.to_string(),
            entry.ask.to_string(),
            entry.kind.to_string(),
            entry.actor.to_string(),
            what,
        ]
    };
    table(
        ["TIME", "LANE", "TYPE", "ASK", "KIND", "BY", "WHAT"],
        entries.iter().map(row),
        "Nothing has been asked here yet.",
    )
}

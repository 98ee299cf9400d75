//! The spellings of `zz run` that clap cannot parse: `-cs`, options before the command, and `-p` with no command.

use std::ffi::OsString;

use clap::Command;

use crate::bridge::headless::{Format, Profile};

/// Those that take options before their name.
const ENGINE_COMMANDS: [&str; 7] = ["run", "context", "snap", "snapshot", "checkout", "restore", "allow"];

/// `run` makes that command, with its options. It is called only when the arguments need it.
pub fn normalised(mut words: Vec<OsString>, run: impl FnOnce() -> Command) -> Vec<OsString> {
    let first = words.get(1).and_then(|word| word.to_str()).unwrap_or_default();
    if first != "run" && (!first.starts_with('-') || ["-V", "--version", "-h", "--help"].contains(&first)) {
        return words;
    }
    let run = run();
    let is_command = |word: &OsString| ENGINE_COMMANDS.iter().any(|name| word == name);
    let (mut at, mut command, mut implies_run) = (1, None, false);
    while let Some(word) = words.get(at).and_then(|word| word.to_str()).filter(|word| *word != "--") {
        let word = match word.strip_prefix("-cs").filter(|rest| rest.is_empty() || rest.starts_with('=')) {
            Some(rest) => format!("--checkpoint-strategy{rest}"),
            None => word.to_owned(),
        };
        let is_named = |option: &&clap::Arg| {
            option.get_long().is_some_and(|long| word.strip_prefix("--") == Some(long))
                || option.get_short().is_some_and(|short| word == format!("-{short}"))
        };
        let option = run.get_arguments().find(is_named).filter(|option| option.get_action().takes_values());
        let is_bare_level = word == "--verbose" && words.get(at + 1).is_none_or(|it| it != "basic" && it != "extended");
        implies_run |= word == "-p" || word.starts_with("--print");
        command = command.or((!word.starts_with('-')).then_some(at));
        words[at] = word.clone().into();
        at += if option.is_some() && !is_bare_level { 2 } else { 1 };
    }
    match command {
        Some(at) if is_command(&words[at]) => {
            let name = words.remove(at);
            words.insert(1, name);
        }
        None if implies_run => words.insert(1, "run".into()),
        _ => {}
    }
    words
}

/// The format that `zz run` was asked for, read by hand: a refusal of the arguments comes in that format too.
pub fn headless_format(words: &[OsString]) -> Option<(Format, Profile)> {
    let words: Vec<_> = words.iter().filter_map(|word| word.to_str()).collect();
    let value = |name: &str| {
        let joined = words.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        joined.or_else(|| words.iter().skip_while(|word| **word != name).nth(1).copied())
    };
    let format = value("--output-format").and_then(|format| format.parse().ok());
    let format =
        format.or(words.contains(&"--json").then_some(Format::Json)).filter(|_| words.get(1) == Some(&"run"))?;
    Some((format, value("--output-profile").and_then(|profile| profile.parse().ok()).unwrap_or_default()))
}

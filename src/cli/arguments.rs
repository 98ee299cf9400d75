//! The spellings of `zz run` that clap cannot parse: `-cs`, options before the command, and a task with no command.

use std::ffi::OsString;

use clap::Command;

use crate::bridge::headless::{Format, Profile};

/// Those that take options before their name.
const ENGINE_COMMANDS: [&str; 9] =
    ["run", "chat", "serve", "context", "snap", "snapshot", "checkout", "restore", "allow"];

/// Scripts give these to every such command. For the others, `--output-format json` is `--json`, and the rest do nothing.
const FOR_RUN: [&str; 4] = ["--verbose", "--audit-scope", "--stream-output", "--output-format"];

/// With no command, these mean `zz chat`.
const FOR_CHAT: [&str; 12] = [
    "--continue",
    "--resume",
    "-r",
    "--repo",
    "--provider",
    "--model",
    "--mode",
    "--log-mode",
    "--config",
    "--no-config-file",
    "--allowedTools",
    "--disallowedTools",
];

/// `run` makes that command, with its options. It is called only when the arguments need it.
pub fn normalised(mut words: Vec<OsString>, run: impl FnOnce() -> Command) -> Vec<OsString> {
    let first = words.get(1).and_then(|word| word.to_str()).unwrap_or_default();
    if !ENGINE_COMMANDS.contains(&first)
        && (!first.starts_with('-') || ["-V", "--version", "-h", "--help"].contains(&first))
    {
        return words;
    }
    let run = run();
    let is_command = |word: &OsString| ENGINE_COMMANDS.iter().any(|name| word == name);
    let (mut at, mut command, mut implies_run, mut options) = (1, None, false, Vec::new());
    while let Some(word) = words.get(at).and_then(|word| word.to_str()).filter(|word| *word != "--") {
        let word = match word.strip_prefix("-cs").filter(|rest| rest.is_empty() || rest.starts_with('=')) {
            Some(rest) => format!("--checkpoint-strategy{rest}"),
            None => word.to_owned(),
        };
        let name = word.split('=').next().unwrap_or_default().to_owned();
        let is_named = |option: &&clap::Arg| {
            option.get_long().is_some_and(|long| word.strip_prefix("--") == Some(long))
                || option.get_short().is_some_and(|short| word == format!("-{short}"))
        };
        let option = run.get_arguments().find(is_named).filter(|option| option.get_action().takes_values());
        let is_bare_level = word == "--verbose" && words.get(at + 1).is_none_or(|it| it != "basic" && it != "extended");
        implies_run |= ["-p", "-i", "--print", "--print-config", "--instruction"].contains(&name.as_str());
        command = command.or((!word.starts_with('-')).then_some(at));
        words[at] = word.clone().into();
        let end = words.len().min(at + if option.is_some() && !is_bare_level { 2 } else { 1 });
        options.push((name, at..end));
        at = end;
    }
    let Some(at) = command.filter(|at| is_command(&words[*at])) else {
        let is_chat = command.is_none() && options.iter().any(|(name, _)| FOR_CHAT.contains(&name.as_str()));
        words.splice(1..1, implies_run.then_some("run").or(is_chat.then_some("chat")).map(Into::into));
        return words;
    };
    let name = std::mem::take(&mut words[at]);
    let prints_config = options.iter().any(|(option, _)| option == "--print-config");
    let has_no_use = |option: &str| {
        name != "run"
            && (FOR_RUN.contains(&option)
                || (name != "context"
                    && name != "chat"
                    && name != "serve"
                    && ["--config", "--no-config-file"].contains(&option)))
    };
    if prints_config && name != "run" {
        let kept = options.iter().filter(|(it, _)| {
            ["-r", "--repo", "--config", "--no-config-file", "--print-config"].contains(&it.as_str())
        });
        return [words[0].clone(), "run".into()]
            .into_iter()
            .chain(kept.flat_map(|(_, span)| words[span.clone()].to_vec()))
            .collect();
    }
    let mut gone = vec![at];
    for (option, span) in options {
        let is_json = option == "--output-format"
            && words[span.clone()].iter().any(|it| it.as_encoded_bytes().ends_with(b"json"));
        if has_no_use(&option) {
            gone.extend(span.clone().skip(is_json.into()));
            words[span.start] = "--json".into();
        }
    }
    let mut words: Vec<_> =
        words.into_iter().enumerate().filter(|(at, _)| !gone.contains(at)).map(|(_, word)| word).collect();
    words.insert(1, name);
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

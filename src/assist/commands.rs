//! The one registry of slash commands. The tray, `/help`, dispatch and the manual are all read from it.

use super::Stance;
use crate::error::{Error, Result};
use crate::text;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verb {
    Screen(OnScreen),
    Set(Setting),
    Rules(OnRules),
    Snapshot(OnSnapshots),
    Agents(OnAgents),
    Pair(OnAsk),
    /// Lists the subcommands.
    Usage,
    New,
    Session,
    Status,
    Flow,
    Compact,
    Undo,
    Rewind,
    Diff,
    Ask,
    Claim,
}

/// What the screen does by itself.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum OnScreen {
    Help,
    Exit,
    Model,
    Theme,
    Link,
    Queue,
    PauseQueue,
    ResumeQueue,
    Retry,
    ClearQueue,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Setting {
    Mode,
    LogMode,
    View,
    Output,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum OnRules {
    List,
    Add,
    Remove,
    Clear,
    Exact,
    Reload,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum OnSnapshots {
    List,
    Create,
    Delete,
    Restore,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum OnAgents {
    List,
    Info,
    Log,
    Stop,
    Batches,
    Resume,
    Delete,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum OnAsk {
    Submit,
    Commit,
    Deny,
    Approve,
    RequestChanges,
    Release,
    Pause,
}

/// What the tray offers for a word.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Values {
    /// Separated by spaces.
    Words(&'static str),
    Snapshots,
    Sessions,
    Turns,
    /// The sub-agents.
    Members,
    Batches,
    Models,
    Themes,
    Asks,
    /// Files and symbols, after `@`.
    Mentions,
}

#[derive(Debug)]
pub struct Command {
    /// Its name, then its aliases.
    names: &'static str,
    /// Empty for one that takes no arguments.
    pub usage: &'static str,
    pub help: &'static str,
    pub verb: Verb,
    /// For each argument in turn.
    pub values: &'static [Values],
    pub subcommands: &'static [Command],
    /// It works, but the tray and `/help` leave it out.
    pub is_hidden: bool,
}

const fn command(names: &'static str, usage: &'static str, verb: Verb, help: &'static str) -> Command {
    Command { names, usage, help, verb, values: &[], subcommands: &[], is_hidden: false }
}

impl Command {
    const fn with(self, values: &'static [Values]) -> Self {
        Self { values, ..self }
    }

    const fn over(self, subcommands: &'static [Command]) -> Self {
        Self { subcommands, ..self }
    }

    const fn hidden_as(self, names: &'static str) -> Self {
        Self { names, is_hidden: true, ..self }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split(' ')
    }

    pub fn name(&self) -> &'static str {
        self.names().next().unwrap_or_default()
    }

    /// Why it cannot be used there, if it cannot.
    pub fn obstacle(&self, stance: Stance) -> Option<&'static str> {
        use OnAsk::{Approve, Commit, Deny, RequestChanges, Submit};
        let (fits, needs) = match self.verb {
            Verb::Pair(Submit | Commit | Deny) => (stance == Stance::Work, "a work Ask. `/claim` takes one"),
            Verb::Pair(Approve | RequestChanges) => (stance == Stance::Review, "a review Ask. `/claim` takes one"),
            Verb::Pair(_) => (matches!(stance, Stance::Work | Stance::Review), "an Ask. `/claim` takes one"),
            Verb::New | Verb::Session | Verb::Snapshot(_) | Verb::Agents(_) | Verb::Screen(OnScreen::Link) => {
                (stance == Stance::Clone, "a chat in your own clone")
            }
            Verb::Flow => (matches!(stance, Stance::Clone | Stance::Work), "a chat in your own clone, or a work Ask"),
            Verb::Screen(_) | Verb::Set(_) | Verb::Rules(_) | Verb::Usage | Verb::Claim => (true, ""),
            _ => (stance != Stance::Nowhere, "a conversation. Start zz in a git repo, or `/claim` an Ask"),
        };
        (!fits).then_some(needs)
    }

    /// Whether it waits for a reply to end. The others are done at once.
    pub fn waits(&self) -> bool {
        use Verb::{Agents, Claim, Compact, New, Pair, Rewind, Session, Snapshot, Undo};
        matches!(self.verb, New | Session | Compact | Undo | Rewind | Claim | Pair(_))
            || matches!(self.verb, Snapshot(OnSnapshots::Restore) | Agents(OnAgents::Resume))
    }
}

#[rustfmt::skip]
pub const COMMANDS: &[Command] = {
    use {Values::*, Verb::*};
    const PLACES: &[Values] = &[Words("repo user")];
    const RULE: &[Values] = &[Words("repo user"), Words("Bash Read Edit List Grep Glob Ladder Agent"), Words("deny")];
    const MODE: Command = command("permission-mode perm-mode perm permission", "[interactive|yolo]", Set(Setting::Mode), "Whether a model's commands ask first").with(&[Words("interactive yolo")]);
    const LOG_MODE: Command = command("log-mode log mode", "[quiet|normal|debug]", Set(Setting::LogMode), "How much is shown").with(&[Words("quiet normal debug")]);
    const OUTPUT: Command = command("output", "[all|none|<kind>,…]", Set(Setting::Output), "Which parts of a model's work are shown").with(&[Words("all none review assistant_message explore research plan patch")]);
    const RULES: Command = command("allowlist auth", "", Rules(OnRules::List), "Edit the stored permission rules").over(&[
        command("list", "[repo|user]", Rules(OnRules::List), "List the rules").with(PLACES),
        command("add", "<repo|user> <rule> [deny]", Rules(OnRules::Add), "Store a rule").with(RULE),
        command("remove", "<repo|user> <rule>", Rules(OnRules::Remove), "Remove a rule").with(RULE),
        command("clear", "<repo|user>", Rules(OnRules::Clear), "Remove every rule").with(PLACES),
        command("hash", "<command>", Rules(OnRules::Exact), "Print the rule for exactly this command"),
        command("reload", "", Rules(OnRules::Reload), "Read the files again"),
    ]);
    &[
        command("submit", "", Pair(OnAsk::Submit), "Verify the draft, and submit it for review"),
        command("commit", "", Pair(OnAsk::Commit), "Save the draft in its shard"),
        command("deny", "[reason]", Pair(OnAsk::Deny), "Decline the Ask"),
        command("approve", "[reason]", Pair(OnAsk::Approve), "Approve the change, and land it"),
        command("request-changes", "[reason]", Pair(OnAsk::RequestChanges), "Send it back, as a follow-up Ask"),
        command("release", "", Pair(OnAsk::Release), "Give up the claim, so that anyone may take it"),
        command("pause", "", Pair(OnAsk::Pause), "Put the Ask down, and keep the claim"),
        command("new", "", New, "Start a new conversation"),
        command("status", "", Status, "Show this conversation's id, size and settings"),
        command("undo", "", Undo, "Take back the last turn that changed files"),
        command("rewind", "[turn]", Rewind, "Go back to before a turn").with(&[Turns]),
        command("diff", "", Diff, "Show the uncommitted changes, or the Ask's"),
        command("ask", "<task>", Ask, "Hand a task to the queue, and carry on"),
        command("claim", "[repo] [ask]", Claim, "Work on an Ask from the queue").with(&[Asks]),
        command("link", "", Screen(OnScreen::Link), "Link this clone, to give it a queue"),
        command("model", "[provider/name]", Screen(OnScreen::Model), "Choose a model").with(&[Models]),
        command("theme", "[name]", Screen(OnScreen::Theme), "Choose a theme").with(&[Themes]),
        command("compact", "", Compact, "Replace what the model remembers with a summary"),
        command("snapshot", "", Snapshot(OnSnapshots::List), "Save and restore your files").over(&[
            command("list", "[hash]", Snapshot(OnSnapshots::List), "List them, or describe one").with(&[Snapshots]),
            command("create", "[message]", Snapshot(OnSnapshots::Create), "Save the files and the index"),
            command("delete", "<hash>", Snapshot(OnSnapshots::Delete), "Remove one").with(&[Snapshots]),
            command("restore", "<hash>", Snapshot(OnSnapshots::Restore), "Put one back, after a preview").with(&[Snapshots]),
        ]),
        command("queue", "", Screen(OnScreen::Queue), "Manage the messages that wait to be sent").over(&[
            command("status", "", Screen(OnScreen::Queue), "Say what waits"),
            command("pause", "", Screen(OnScreen::PauseQueue), "Hold them back"),
            command("resume", "", Screen(OnScreen::ResumeQueue), "Send them again"),
            command("retry", "", Screen(OnScreen::Retry), "Send the interrupted one again, and resume"),
            command("clear", "", Screen(OnScreen::ClearQueue), "Drop them"),
        ]),
        MODE.hidden_as("mode permission-mode perm-mode"),
        LOG_MODE.hidden_as("log-mode"),
        command("flow-mode", "[flow]", Flow, "Choose how this conversation works").with(&[Words("autopilot patch debug review research answer")]),
        command("config", "", Usage, "Change a setting, and save it").over(&[
            LOG_MODE,
            command("view", "[full|standard|compact]", Set(Setting::View), "How dense the transcript is").with(&[Words("full standard compact")]),
            OUTPUT,
            RULES,
            MODE,
        ]),
        OUTPUT.hidden_as("output llm-output"),
        command("session", "[id]", Session, "List the conversations, or switch to one").with(&[Sessions]),
        RULES.hidden_as("allowlist"),
        command("", "", Agents(OnAgents::List), "Watch and stop sub-agents").hidden_as("smallfry subagent sub-agent").over(&[
            command("list", "", Agents(OnAgents::List), "List them"),
            command("info", "<id>", Agents(OnAgents::Info), "Describe one").with(&[Members]),
            command("log", "<id> [tail=<n>]", Agents(OnAgents::Log), "Show its latest steps").with(&[Members]),
            command("stop", "<id>", Agents(OnAgents::Stop), "Stop one").with(&[Members]),
        ]),
        command("help", "", Screen(OnScreen::Help), "List these commands"),
        command("exit quit", "", Screen(OnScreen::Exit), "Leave zz"),
        command("", "", Agents(OnAgents::Batches), "Manage unfinished batches of sub-agents").hidden_as("parallel").over(&[
            command("list", "", Agents(OnAgents::Batches), "List them"),
            command("resume", "[id]", Agents(OnAgents::Resume), "Run what is left of one").with(&[Batches]),
            command("delete", "[id]", Agents(OnAgents::Delete), "Forget one").with(&[Batches]),
        ]),
    ]
};

/// A command as it was typed.
pub struct Call<'a> {
    pub command: &'static Command,
    /// Its full name, such as `/snapshot delete`.
    pub path: String,
    pub rest: &'a str,
}

impl Call<'_> {
    pub fn misused(&self, cause: impl Into<String>) -> Error {
        Error::usage(cause).hint(format!("Usage: {} {}", self.path, self.command.usage).trim_end())
    }
}

pub fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

pub fn find(among: &'static [Command], word: &str) -> Option<&'static Command> {
    among.iter().find(|command| command.names().any(|name| name.eq_ignore_ascii_case(word)))
}

/// Nothing, for a line that is no slash command.
pub fn parse(line: &str) -> Option<Result<Call<'_>>> {
    let (mut among, mut path, mut rest) = (COMMANDS, "/".to_owned(), line.trim().strip_prefix('/')?);
    loop {
        let (word, after) = first_word(rest);
        let Some(command) = find(among, word) else { return Some(Err(unknown(among, &path, word))) };
        let call = Call { command, path: path + command.name(), rest: after };
        if command.subcommands.is_empty() || after.is_empty() {
            let is_wrong = if after.is_empty() { command.usage.starts_with('<') } else { command.usage.is_empty() };
            let cause = if after.is_empty() { "needs more" } else { "takes no arguments" };
            return Some(if is_wrong { Err(call.misused(format!("`{}` {cause}.", call.path))) } else { Ok(call) });
        }
        (among, path, rest) = (command.subcommands, call.path + " ", after);
    }
}

fn unknown(among: &[Command], path: &str, word: &str) -> Error {
    let word = text::headline(word, 40);
    let likeness = |name: &&str| (strsim::jaro_winkler(name, &word.to_lowercase()) * 1000.0) as u32;
    let nearest = among.iter().flat_map(Command::names).min_by_key(|name| std::cmp::Reverse(likeness(name)));
    let guess = nearest.filter(|name| likeness(name) >= 700).map(|name| format!("Did you mean `{path}{name}`?"));
    let others = match path {
        "/" => "`/help` lists them. To send a path, put a word before it.".to_owned(),
        _ => format!("It takes {}.", among.iter().map(Command::name).collect::<Vec<_>>().join(", ")),
    };
    Error::usage(format!("Unknown command `{path}{word}`. Nothing was sent.")).hint(guess.unwrap_or(others))
}

/// Each of `among` that is of use in `stance`, with its help.
pub fn listing(among: &[Command], path: &str, stance: Stance) -> Vec<(String, String)> {
    let shown = among.iter().filter(|command| !command.is_hidden && command.obstacle(stance).is_none());
    shown.map(|command| (format!("{path}{} {}", command.name(), command.usage), command.help.to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_line_is_a_call_of_a_command_or_an_error_with_a_hint() {
        let words = Vec::from_iter(
            COMMANDS
                .iter()
                .chain(COMMANDS.iter().flat_map(|it| it.subcommands))
                .flat_map(Command::names)
                .chain([" "; 40]),
        );
        for line in crate::text::soups(&words).map(|soup| format!("/{soup}")) {
            match parse(&line).unwrap() {
                Ok(call) => {
                    assert!(line.trim().ends_with(call.rest) && call.path.ends_with(call.command.name()), "{line:?}")
                }
                Err(error) => assert!(error.hint.is_some(), "{line:?}"),
            }
        }
    }
}

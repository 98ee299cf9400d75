//! The one keymap. Key handling, the footer, the help screen and the manual are all read from it.

use std::collections::BTreeMap;
use std::fmt;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use serde::Deserialize;
use toml::Spanned;

use super::model::Tab;
use crate::config::{Home, TomlFile};
use crate::error::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Motion {
    Up,
    Down,
    PageUp,
    PageDown,
    Top,
    Bottom,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Move(Motion),
    /// A step of the pane beside the list.
    Scroll(Motion),
    /// A click on this row of the tab's list.
    Select(usize),
    /// A click on this row of the code.
    Point(usize),
    /// A click on this file of a change.
    File(usize),
    Tab(usize),
    PreviousTab,
    NextTab,
    Open,
    Back,
    Search,
    Fold,
    NextPane,
    NewAsk,
    Workers,
    MoreJobs,
    FewerJobs,
    Model,
    Theme,
    Login,
    Copy,
    Shell,
    Suspend,
    Help,
    Quit,
    Track,
    Link,
    ShowReview,
    Retry,
    Release,
    Close,
    Raise,
    Lower,
    NextRepo,
    Edit,
    Source,
    Filter(Facet),
    Approve,
    SendBack,
    Reject,
    Skip,
    Comment,
    Round,
    NextHunk,
    PreviousHunk,
    NextFile,
    PreviousFile,
    Split,
    WholeFile,
    Claim,
    Status,
    Compose,
    NewLine,
    Expand,
    History,
    Unqueue,
    Editor,
    RunNow,
    Reload,
    Runtime,
    Hold,
    HoldRepo,
    Stop,
    Veto,
    Drop,
    Roll,
    Policy,
    Budget,
    Stats,
    Norm,
    Trap,
    Insights,
    Order,
}

/// What the protocol feed can be narrowed by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Facet {
    Repo,
    Lane,
    Kind,
    Scope,
}

/// Where it applies (everywhere, if nowhere is named), the action, its name in `keys.toml`, its keys, and its help.
type Row = (&'static [Tab], Action, &'static str, &'static str, &'static str);

#[rustfmt::skip]
const TABLE: &[Row] = {
    use {Action::*, super::model::Tab::{Agents, Assist, Explore, Ladder, Lanes, Protocol, Review, Unclaimed}};
    &[
        (&[Review], Approve, "approve", "a", "Approve, and land it"),
        (&[Review], SendBack, "send_back", "f", "Send it back to an agent"),
        (&[Review], Reject, "reject", "r", "Turn it down, and close it"),
        (&[Review], Skip, "skip", "s", "Release it, and see the next"),
        (&[Review], Comment, "comment", "c", "Comment on this line"),
        (&[Review], Round, "round", "d", "All, or since the last round"),
        (&[Review], NextFile, "file", "tab", "Next file"),
        (&[Review], PreviousFile, "previous_file", "shift+tab", "Previous file"),
        (&[Assist], Compose, "write", "enter i", "Go back to the composer"),
        (&[Assist], NewLine, "new_line", "ctrl+j", "Or shift+enter, alt+enter"),
        (&[Assist], Expand, "expand", "ctrl+o", "Show tool output, or hide it"),
        (&[Assist], History, "history", "ctrl+r", "Search what you have sent"),
        (&[Assist], Unqueue, "edit_queued", "alt+up", "Edit the last message queued"),
        (&[Assist], Editor, "editor", "ctrl+g", "Edit the draft in $EDITOR"),
        (&[Lanes, Unclaimed], Claim, "claim", "c", "Claim it, and work in chat"),
        (&[Unclaimed], Status, "status", "s", "Filter by status"),
        (&[Agents], RunNow, "run_now", "x", "Run this agent now"),
        (&[Agents], Reload, "reload", "R", "Activate the drafts"),
        (&[Agents], Runtime, "runtime", "u", "Start or stop the runtime"),
        (&[Explore, Lanes, Ladder, Protocol, Unclaimed, Agents], Open, "open", "enter", "Open the selected row"),
        (&[Explore, Lanes, Ladder], Search, "search", "/", "Search as you type"),
        (&[Explore], Track, "track", "t", "Watch this repo, or stop"),
        (&[Explore], Link, "link", "a", "Link this clone"),
        (&[Lanes], ShowReview, "review", "a", "Review this change"),
        (&[Lanes, Agents], Retry, "retry", "r", "Retry stuck or closed work"),
        (&[Lanes], Release, "release", "u", "Release the claim on it"),
        (&[Lanes], Close, "close", "x", "Close it, with a reason"),
        (&[Lanes], Raise, "raise", ">", "Raise its priority"),
        (&[Lanes], Lower, "lower", "<", "Lower its priority"),
        (&[Lanes], Hold, "hold", "h", "Hold it, or resume it"),
        (&[Lanes], HoldRepo, "hold_repo", "H", "Hold its repo, or resume it"),
        (&[Lanes], Stop, "stop", "S", "Stop its running work"),
        (&[Lanes], Veto, "veto", "V", "Veto it for good"),
        (&[Lanes], Drop, "drop", "D", "Drop its unmerged work"),
        (&[Lanes], Roll, "roll", "R", "Revert what it landed"),
        (&[Lanes], Policy, "policy", "P", "Who approves, by path"),
        (&[Lanes], Budget, "budget", "B", "Budgets"),
        (&[Lanes], Stats, "stats", "$", "Each agent's record"),
        (&[Lanes, Review], Norm, "norm", "N", "Keep a norm for later tasks"),
        (&[Lanes], Trap, "trap", "!", "Keep a trap for later tasks"),
        (&[Lanes], Insights, "insights", "I", "List the norms and traps"),
        (&[Lanes], Order, "order", ":", "Type any other order"),
        (&[Lanes], NextPane, "pane", "tab", "Transcript, diff or history"),
        (&[Lanes, Ladder], Fold, "fold", "space", "Fold or unfold"),
        (&[Ladder], NextRepo, "next_repo", "r", "Next repo"),
        (&[Ladder], Edit, "edit", "e", "Edit the summary"),
        (&[Ladder], Source, "source", "g", "Go to its commit or Lane"),
        (&[Lanes, Review], NextHunk, "hunk", "]", "Next hunk"),
        (&[Lanes, Review], PreviousHunk, "previous_hunk", "[", "Previous hunk"),
        (&[Lanes, Review], Split, "split", "v", "Unified or side by side"),
        (&[Lanes, Review], WholeFile, "full_file", "o", "Full files or only hunks"),
        (&[Explore, Lanes, Ladder, Agents], Scroll(Motion::Down), "scroll_down", "J", "Scroll the side pane down"),
        (&[Explore, Lanes, Ladder, Agents], Scroll(Motion::Up), "scroll_up", "K", "Scroll the side pane up"),
        (&[Protocol], Filter(Facet::Repo), "repo", "r", "Filter by repo"),
        (&[Protocol], Filter(Facet::Lane), "lane", "L", "Filter by Lane"),
        (&[Protocol], Filter(Facet::Kind), "kind", "t", "Filter by kind of Ask"),
        (&[Protocol], Filter(Facet::Scope), "scope", "s", "Filter by scope"),
        (&[], NewAsk, "new_ask", "n", "Post a task"),
        (&[], Workers, "workers", "w", "Start or stop workers"),
        (&[], MoreJobs, "more_jobs", "+ =", "One more job at once"),
        (&[], FewerJobs, "fewer_jobs", "-", "One job fewer"),
        (&[], Model, "model", "m", "Choose a model"),
        (&[], Theme, "theme", "T", "Choose a theme"),
        (&[], Login, "login", "l", "Log in to a hub, or out"),
        (&[], NextTab, "next_tab", "right", "Next tab, or 1 to 9"),
        (&[], PreviousTab, "previous_tab", "left", "Previous tab"),
        (&[], Move(Motion::Down), "down", "down j", "Down"),
        (&[], Move(Motion::Up), "up", "up k", "Up"),
        (&[], Move(Motion::PageDown), "page_down", "pgdn", "A page down"),
        (&[], Move(Motion::PageUp), "page_up", "pgup", "A page up"),
        (&[], Move(Motion::Top), "top", "home", "To the top"),
        (&[], Move(Motion::Bottom), "bottom", "end", "To the end, and follow"),
        (&[], Back, "back", "esc", "Back"),
        (&[], Copy, "copy", "y ctrl+y", "Copy the tab's text"),
        (&[], Shell, "shell", "ctrl+/", "Open a shell"),
        (&[], Suspend, "suspend", "ctrl+z", "Suspend"),
        (&[], Help, "help", "?", "Show these keys"),
        (&[], Quit, "quit", "q ctrl+c", "Quit"),
    ]
};

/// Each key that is not a character, as it is written and as it is shown.
const NAMED: [(KeyCode, &str, &str); 15] = [
    (KeyCode::Enter, "enter", "enter"),
    (KeyCode::Esc, "esc", "esc"),
    (KeyCode::Tab, "tab", "tab"),
    (KeyCode::BackTab, "shift+tab", "⇧tab"),
    (KeyCode::Char(' '), "space", "space"),
    (KeyCode::Backspace, "backspace", "backspace"),
    (KeyCode::Delete, "delete", "delete"),
    (KeyCode::Left, "left", "←"),
    (KeyCode::Right, "right", "→"),
    (KeyCode::Up, "up", "↑"),
    (KeyCode::Down, "down", "↓"),
    (KeyCode::PageUp, "pgup", "PgUp"),
    (KeyCode::PageDown, "pgdn", "PgDn"),
    (KeyCode::Home, "home", "Home"),
    (KeyCode::End, "end", "End"),
];
const PREFIXES: [(KeyModifiers, &str); 2] = [(KeyModifiers::CONTROL, "ctrl+"), (KeyModifiers::ALT, "alt+")];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Key(KeyCode, KeyModifiers);

impl Key {
    pub const INTERRUPT: Self = Self(KeyCode::Char('c'), KeyModifiers::CONTROL);

    /// Whether it does something in a composer, rather than being typed or editing there.
    pub fn is_chord(self) -> bool {
        !self.1.is_empty() || matches!(self.0, KeyCode::F(_) | KeyCode::PageUp | KeyCode::PageDown)
    }

    pub fn parse(written: &str) -> Option<Self> {
        let has_prefix = |prefix: &str| written.get(..prefix.len()).is_some_and(|it| it.eq_ignore_ascii_case(prefix));
        if let Some((modifier, prefix)) = PREFIXES.into_iter().find(|(_, prefix)| has_prefix(prefix)) {
            let Self(code, modifiers) = Self::parse(written.get(prefix.len()..).filter(|rest| rest.len() < 20)?)?;
            return Some(KeyEvent::new(code, modifiers | modifier).into());
        }
        let named = NAMED.iter().find(|(_, name, _)| name.eq_ignore_ascii_case(written)).map(|(code, ..)| *code);
        let function = || written.strip_prefix(['f', 'F'])?.parse().ok().filter(|n| (1..=12).contains(n));
        let code = named.or_else(|| written.parse().ok().map(KeyCode::Char)).or_else(|| function().map(KeyCode::F));
        Some(Self(code?, KeyModifiers::NONE))
    }
}

impl From<KeyEvent> for Key {
    fn from(event: KeyEvent) -> Self {
        let modifiers = event.modifiers & (KeyModifiers::CONTROL | KeyModifiers::ALT);
        let code = match (event.code, modifiers.contains(KeyModifiers::CONTROL)) {
            // Most terminals send one byte for all three.
            (KeyCode::Char('7' | '_'), true) => KeyCode::Char('/'),
            (KeyCode::Char(letter), true) => KeyCode::Char(letter.to_ascii_lowercase()),
            (code, _) => code,
        };
        Self(code, modifiers)
    }
}

impl From<Key> for KeyEvent {
    fn from(Key(code, modifiers): Key) -> Self {
        Self::new(code, modifiers)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        PREFIXES.iter().filter(|(modifier, _)| self.1.contains(*modifier)).try_for_each(|(_, it)| f.write_str(it))?;
        match NAMED.iter().find(|(code, ..)| *code == self.0) {
            Some((.., shown)) => f.write_str(shown),
            None => write!(f, "{}", self.0),
        }
    }
}

pub struct Binding {
    pub tabs: &'static [Tab],
    pub action: Action,
    pub name: &'static str,
    pub keys: Vec<Key>,
    pub help: &'static str,
}

impl Binding {
    fn applies_in(&self, tab: Tab) -> bool {
        self.tabs.is_empty() || self.tabs.contains(&tab)
    }

    pub fn shown_keys(&self) -> String {
        self.keys.iter().map(Key::to_string).collect::<Vec<_>>().join(" ")
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "give a key in quotes, or a list of them")]
enum Written {
    One(String),
    Several(Vec<String>),
}

pub struct Keymap(pub Vec<Binding>);

impl Default for Keymap {
    fn default() -> Self {
        let binding = |&(tabs, action, name, keys, help): &Row| Binding {
            tabs,
            action,
            name,
            help,
            keys: keys.split(' ').filter_map(Key::parse).collect(),
        };
        Self(TABLE.iter().map(binding).collect())
    }
}

impl Keymap {
    pub fn load(home: &Home) -> Result<Self> {
        if !home.keymap().exists() {
            return Ok(Self::default());
        }
        let rebound = Self::default().rebound(&TomlFile::read(&home.keymap())?);
        rebound
            .map_err(|error| error.hint("Correct it, or move it away. A line is like: approve = [\"A\", \"ctrl+a\"]"))
    }

    /// A key that the user gives to one action is taken from any other that had it by default.
    fn rebound(mut self, file: &TomlFile) -> Result<Self> {
        let mut lines = Vec::from_iter(file.parse::<BTreeMap<Spanned<String>, Written>>()?);
        lines.sort_by_key(|(name, _)| name.span().start);
        let mut chosen = Vec::new();
        for (name, written) in lines {
            let fault = |cause: String| file.fault(name.span().start, &cause);
            let at = self.0.iter().position(|binding| binding.name.eq_ignore_ascii_case(name.get_ref()));
            let at = at.ok_or_else(|| fault(format!("`{}` is not an action", name.get_ref())))?;
            let written = match written {
                Written::One(key) => vec![key],
                Written::Several(keys) => keys,
            };
            let parse = |key: &String| Key::parse(key.trim()).ok_or_else(|| fault(format!("`{key}` is not a key")));
            let (keys, tabs) = (written.iter().map(parse).collect::<Result<Vec<_>>>()?, self.0[at].tabs);
            let meets = |other: &&mut Binding| tabs.is_empty() || tabs.iter().any(|tab| other.applies_in(*tab));
            for other in self.0.iter_mut().filter(meets) {
                if let Some(key) = keys.iter().find(|key| chosen.contains(&other.name) && other.keys.contains(key)) {
                    return Err(fault(format!("`{key}` is given to `{}` too", other.name)));
                }
                other.keys.retain(|key| !keys.contains(key));
            }
            self.0[at].keys = keys;
            chosen.push(self.0[at].name);
        }
        Ok(self)
    }

    pub fn action_for(&self, key: Key, tab: Tab) -> Option<Action> {
        let bound = self.0.iter().find(|binding| binding.applies_in(tab) && binding.keys.contains(&key));
        bound.map(|binding| binding.action).or(match key {
            Key::INTERRUPT => Some(Action::Quit),
            Key(KeyCode::Char(digit @ '1'..='9'), KeyModifiers::NONE | KeyModifiers::ALT) => {
                Some(Action::Tab(digit as usize - '1' as usize))
            }
            _ => None,
        })
    }

    /// The action's first key that works there, and its name in words.
    pub fn hint(&self, action: Action, is_in_composer: bool) -> Option<(String, String)> {
        let binding = self.0.iter().find(|binding| binding.action == action)?;
        let chord = binding.keys.iter().find(|key| is_in_composer && key.is_chord());
        Some((chord.or(binding.keys.first())?.to_string(), binding.name.replace('_', " ")))
    }

    /// `text`, with each `{name}` of an action replaced by its key.
    pub fn spell(&self, text: &str) -> String {
        let spell = |text: String, binding: &Binding| {
            let key = binding.keys.first().map_or_else(|| format!("`{}`", binding.name), Key::to_string);
            text.replace(&format!("{{{}}}", binding.name), &key)
        };
        self.0.iter().filter(|binding| text.contains(binding.name)).fold(text.to_owned(), spell)
    }
}

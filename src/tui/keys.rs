//! The one keymap. Key handling, the footer and the help screen are all read from it.

use crossterm::event::KeyCode::{self, Char};
use crossterm::event::{KeyEvent, KeyModifiers};

use super::model::Tab;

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
    PreviousTab,
    NextTab,
    Tab(usize),
    Open,
    Back,
    NewAsk,
    Retry,
    ShowReview,
    Approve,
    SendBack,
    Reject,
    Skip,
    Filter(Facet),
    Copy,
    Help,
    Suspend,
    Quit,
}

/// What the protocol feed can be narrowed by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Facet {
    Repo,
    Lane,
    Kind,
    Scope,
}

pub struct Binding {
    keys: &'static [KeyCode],
    pub shown: &'static str,
    /// Everywhere, if none.
    pub tab: Option<Tab>,
    action: Action,
    /// The footer's word for it, if it is in the footer.
    pub word: &'static str,
    pub help: &'static str,
}

const fn bind(
    tab: Option<Tab>,
    keys: &'static [KeyCode],
    shown: &'static str,
    action: Action,
    word: &'static str,
    help: &'static str,
) -> Binding {
    Binding { keys, shown, tab, action, word, help }
}

const LANES: Option<Tab> = Some(Tab::Lanes);
const PROTOCOL: Option<Tab> = Some(Tab::Protocol);
const REVIEW: Option<Tab> = Some(Tab::Review);

pub const KEYMAP: &[Binding] = &[
    bind(LANES, &[KeyCode::Enter], "enter", Action::Open, "open", "Open the Lane: its history and transcript"),
    bind(LANES, &[Char('a')], "a", Action::ShowReview, "review", "See the change that waits for approval"),
    bind(LANES, &[Char('r')], "r", Action::Retry, "retry", "Retry a stuck, waiting or closed task"),
    bind(PROTOCOL, &[KeyCode::Enter], "enter", Action::Open, "payload", "Show the payload"),
    bind(PROTOCOL, &[Char('r')], "r", Action::Filter(Facet::Repo), "repo", "Filter by the next repo"),
    bind(PROTOCOL, &[Char('L')], "L", Action::Filter(Facet::Lane), "lane", "Filter by the next Lane"),
    bind(PROTOCOL, &[Char('t')], "t", Action::Filter(Facet::Kind), "kind", "Filter by the next kind of Ask"),
    bind(PROTOCOL, &[Char('s')], "s", Action::Filter(Facet::Scope), "scope", "Filter by the next scope"),
    bind(REVIEW, &[Char('a')], "a", Action::Approve, "approve", "Approve the change, and land it"),
    bind(REVIEW, &[Char('f')], "f", Action::SendBack, "send back", "Request changes, and send it back to an agent"),
    bind(REVIEW, &[Char('r')], "r", Action::Reject, "reject", "Request changes, and close the Lane"),
    bind(REVIEW, &[Char('s')], "s", Action::Skip, "skip", "Go to the next change"),
    bind(None, &[Char('n')], "n", Action::NewAsk, "new ask", "Post a task"),
    bind(None, &[Char('?')], "?", Action::Help, "help", "Show these keys"),
    bind(None, &[Char('q')], "q", Action::Quit, "quit", "Quit, saving work and releasing claims (also ctrl+c)"),
    bind(None, &[KeyCode::Left, KeyCode::BackTab], "←", Action::PreviousTab, "", "Previous tab"),
    bind(None, &[KeyCode::Right, KeyCode::Tab], "→", Action::NextTab, "", "Next tab (1 to 9 jump to one)"),
    bind(None, &[KeyCode::Up, Char('k')], "↑ k", Action::Move(Motion::Up), "", "Up"),
    bind(None, &[KeyCode::Down, Char('j')], "↓ j", Action::Move(Motion::Down), "", "Down"),
    bind(None, &[KeyCode::PageUp], "PgUp", Action::Move(Motion::PageUp), "", "A page up"),
    bind(None, &[KeyCode::PageDown], "PgDn", Action::Move(Motion::PageDown), "", "A page down"),
    bind(None, &[KeyCode::Home], "Home", Action::Move(Motion::Top), "", "To the top"),
    bind(None, &[KeyCode::End], "End", Action::Move(Motion::Bottom), "", "To the bottom, and follow"),
    bind(None, &[KeyCode::Esc], "esc", Action::Back, "", "Back"),
    bind(None, &[Char('y')], "y", Action::Copy, "", "Copy the tab's text"),
];

pub fn bindings(tab: Tab) -> impl Iterator<Item = &'static Binding> {
    KEYMAP.iter().filter(move |binding| binding.tab.is_none_or(|only| only == tab))
}

pub fn action_for(key: KeyEvent, tab: Tab) -> Option<Action> {
    match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
        (Char('c'), true) => Some(Action::Quit),
        (Char('z'), true) => Some(Action::Suspend),
        (_, true) => None,
        (Char(digit @ '1'..='9'), _) => Some(Action::Tab(digit as usize - '1' as usize)),
        (code, _) => bindings(tab).find(|binding| binding.keys.contains(&code)).map(|binding| binding.action),
    }
}

//! What passes between a chat and its screen.

use std::path::PathBuf;
use std::sync::Arc;

use super::commands::Values;
use crate::agent::Flow;
use crate::config::{Density, LogMode, PermissionMode, Section};
use crate::protocol::{Event, FileDiff, Repo};
use crate::provider::Choice;

#[derive(Debug, PartialEq)]
pub enum Order {
    /// The chat is in sight for the first time.
    Wake,
    /// A message, a `/command` or a `!command`. One that waits its turn is sent only after the last has ended.
    Send(String),
    Interrupt,
    Answer(Answer),
    /// All that is typed and not sent, in pieces.
    Draft(Vec<Arc<str>>),
    Suggest(Values, String),
    UseModel(Choice),
}

#[derive(Debug)]
pub enum News {
    /// A conversation, in place of the one that is shown.
    Opened(Vec<Event>),
    /// What was sent in this place before, the oldest first.
    History(Vec<String>),
    /// For the composer.
    Draft(String),
    Facts(Box<Facts>),
    /// The model's name and window, or why there is no model.
    Model(Result<(String, u64), String>),
    Event(Event),
    /// How an Ask was put down, for wherever the user is by then.
    Farewell(String),
    /// What a command prints: terms, each with what is to be said of it.
    Listing(Vec<(String, String)>),
    Diff(Vec<FileDiff>),
    /// None takes back the one that is open.
    Question(Option<Question>),
    Suggestions(Values, Vec<Suggestion>),
    Wish(Wish),
    Ended(Ending),
}

/// Of something that had its turn.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    Done,
    Interrupted,
    Failed,
    /// It failed before it reached the model or the queue.
    Unsent,
}

/// What only the app around the chat can do.
#[derive(Debug)]
pub enum Wish {
    Link(PathBuf),
    Work(Box<Repo>),
    Land(Box<Repo>),
    /// The Ask is put down. Its draft stays with it, unless it is over.
    Leave {
        is_over: bool,
        is_for_another: bool,
    },
}

/// What the conversation is about.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Stance {
    #[default]
    Nowhere,
    Clone,
    Work,
    Review,
}

#[derive(Debug, Clone, Default)]
pub struct Facts {
    pub stance: Stance,
    /// The clone's name, or the Lane's.
    pub title: String,
    pub folder: Option<PathBuf>,
    pub flow: Flow,
    pub mode: PermissionMode,
    pub log_mode: LogMode,
    pub density: Density,
    /// None for all.
    pub sections: Option<Vec<Section>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Question {
    pub title: String,
    /// Each with its key. The last is no.
    pub choices: Vec<(char, &'static str)>,
    /// The command that a model asks to run, unprompted. A no may then come with a reason.
    pub command: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct Answer {
    pub key: char,
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Suggestion {
    pub value: String,
    pub note: String,
}

impl Suggestion {
    pub fn new(value: impl Into<String>, note: impl Into<String>) -> Self {
        Self { value: value.into(), note: note.into() }
    }
}

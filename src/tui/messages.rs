//! What goes into `update`, and what comes out of it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use crossterm::event::KeyEvent;
use ratatui::layout::Position;
use ratatui::text::Line;

use super::colours::Rgb;
use super::document::{Document, Subject};
use super::keys::Motion;
use super::model::HubState;
use super::tabs::{Command, Place, Seen, Transcribed};
use super::theme::Theme;
use crate::assist::{News, Order};
use crate::error::{Error, Result};
use crate::forge::ops::{
    AskAnswer, AskPost, AskRelease, AskRetry, AskSet, Changes, InsightAdd, Inspected, LadderWriteRung, RepoAdd, Steer,
    Steered,
};
use crate::protocol::{AskId, Entry, LaneId, Repo, Rung, Slug, Ticket};
use crate::provider::Listed;
use crate::runtime;
use crate::work::Update;

#[derive(Debug)]
pub enum Msg {
    Key(KeyEvent),
    Paste(String),
    Click(Position),
    Wheel(Position, Motion),
    /// The clock has moved, or the screen's size.
    Tick,
    Background(Rgb),
    /// The first changes of a feed replace all that was known.
    Changed {
        changes: Changes,
        is_first: bool,
    },
    Loaded(Loaded),
    Crew(Crew),
    Worker(Update),
    /// From the merge queue that an approval started.
    Lander(Update),
    Linked(Slug),
    /// The user has logged in or out.
    Hub(Option<HubState>),
    /// Why the hub does not answer, or that it does again.
    HubLost(Option<Error>),
    AwaitingLogin {
        url: String,
        code: String,
        warning: Option<String>,
    },
    Chat(News),
    /// The draft, from the user's editor.
    Edited(Result<String>),
    Theme(Box<Theme>),
    /// How something that the user asked for went.
    Done(Result<String>),
    /// What an order would do.
    Plan(Steer, Steered),
    /// A title, and a text to read.
    Panel(String, String),
    /// Something went wrong that the user did not just ask for.
    Failed(String),
}

/// This process's workers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Crew {
    Off,
    On,
    Stopping,
}

#[derive(Debug)]
pub enum Effect {
    /// Takes the place of any load in the same slot.
    Load(Load),
    Unload(Slot),
    Post(AskPost),
    /// Answers the review that is held.
    Judge(AskAnswer),
    Close(AskAnswer),
    Retry(AskRetry),
    Release(AskRelease),
    Prioritise(AskSet),
    Describe(LadderWriteRung),
    Steer(Steer),
    Learn(InsightAdd),
    Stats(Slug),
    Insights(Slug),
    Link(RepoAdd),
    Track(Slug, bool),
    /// To the hub at this address.
    LogIn(String),
    LogOut,
    /// Starts the workers, or adjusts them.
    Work {
        repos: Vec<Repo>,
        jobs: usize,
    },
    StopWork,
    /// Runs the merge queue for this repo from now on.
    Land(Box<Repo>),
    UseModel {
        provider: &'static str,
        model: String,
    },
    /// Has this agent do the tasks.
    UsePreset(&'static str),
    UseTheme(String),
    Chat(Order),
    Agents(Box<runtime::Place>, Command),
    /// Opens this text in the user's editor.
    Edit(String),
    Copy(String),
    Shell(Option<PathBuf>),
    Bell,
    Suspend,
    Quit,
}

/// What the screen needs from outside. A `revision` is there to differ when the answer may.
#[derive(Debug, Clone, PartialEq, strum::EnumDiscriminants)]
#[strum_discriminants(name(Slot), derive(Hash))]
pub enum Load {
    Transcript {
        repo: Slug,
        lane: LaneId,
        after: u64,
        revision: u64,
    },
    History {
        repo: Slug,
        lane: LaneId,
        revision: u64,
    },
    Document {
        subject: Subject,
        revision: u64,
        is_live: bool,
    },
    /// A claim on a review, which lasts while it is wanted.
    Hold {
        repo: Slug,
        id: AskId,
        revision: u64,
    },
    Rungs {
        repo: Slug,
        query: String,
        unfolded: BTreeSet<String>,
        revision: u64,
    },
    Entry {
        repo: Slug,
        seq: u64,
    },
    Places {
        folder: PathBuf,
        revision: u64,
    },
    /// With one agent's runs, and one run's transcript.
    Agents {
        place: runtime::Place,
        agent: Option<String>,
        lane: Option<LaneId>,
    },
    Inspection(PathBuf),
    Models,
    Themes,
}

#[derive(Debug)]
pub enum Loaded {
    Transcript(LaneId, Result<Transcribed>),
    History(LaneId, Result<Vec<Entry>>),
    Document(Subject, Result<Arc<Document>>),
    Hold(AskId, Result<Ticket>),
    Rungs {
        repo: Slug,
        query: String,
        nodes: Result<Vec<Node>>,
    },
    Entry(u64, Result<Vec<Line<'static>>>),
    Places(PathBuf, Result<Vec<Place>>),
    Agents(Result<Seen>),
    Inspection(PathBuf, Result<Inspected>),
    /// The other agents that are on PATH.
    Presets(Vec<&'static str>),
    Models(&'static str, Result<Vec<Listed>>),
    Themes(Vec<(String, Result<Theme>)>),
}

/// A row of the Ladder's tree.
#[derive(Debug, Clone)]
pub struct Node {
    pub address: Arc<str>,
    pub rung: Arc<Rung>,
    pub depth: usize,
}

//! The app's state, the messages that change it, and the effects that it asks for.

use std::time::Duration;

use crossterm::event::KeyEvent;
use jiff::tz::TimeZone;
use ratatui_textarea::TextArea;

use super::board::Board;
use super::keys::Motion;
use super::tabs::activity::Activity;
use super::tabs::lanes::Lanes;
use super::tabs::protocol::Protocol;
use super::tabs::review::Review;
use super::theme::Theme;
use crate::error::{Error, Result};
use crate::forge::ops::{AskAnswer, AskPost, AskRetry, Changes, GitDiff, TranscriptRead};
use crate::protocol::{AskId, FileDiff, LaneId, Level, Recorded, Repo, Slug, Ticket, Timestamp};
use crate::work::Update;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Tab {
    Activity,
    Lanes,
    Protocol,
    Review,
}

#[derive(Debug)]
pub enum Msg {
    Key(KeyEvent),
    Paste(String),
    Scroll(Motion),
    /// The clock has moved, or the screen's size.
    Tick(Timestamp),
    Changed(Changes),
    Transcript(LaneId, Vec<Recorded>),
    Diff(AskId, Result<Vec<FileDiff>>),
    Worker(Update),
    /// From the merge queue that an approval started.
    Lander(Update),
    /// How something that the user asked for went.
    Done(Result<String>),
    Failed(Error),
}

#[derive(Debug)]
pub enum Effect {
    Post(AskPost),
    Answer(AskAnswer),
    Retry(AskRetry),
    /// Runs the merge queue for this repo from now on.
    Land(Box<Repo>),
    LoadTranscript(TranscriptRead),
    LoadDiff(AskId, GitDiff),
    Copy(String),
    Suspend,
    Quit,
}

/// What every tab may read.
pub struct Shared {
    pub board: Board,
    pub theme: Theme,
    pub now: Timestamp,
    pub zone: TimeZone,
    /// How many jobs this process's worker has, if it runs one.
    pub jobs: usize,
}

impl Shared {
    pub fn clock(&self, at: Timestamp) -> String {
        self.zone.to_datetime(at).strftime("%H:%M:%S").to_string()
    }

    /// What an empty view says, unless there is something more basic to say first.
    pub fn when_empty(&self, message: &'static str) -> &'static str {
        match (self.board.is_loaded, self.board.repos.is_empty()) {
            (false, _) => "Loading…",
            (_, true) => "No repo is linked yet. Run `zz repo add` in a clone, or try `zz demo`.",
            _ => message,
        }
    }
}

pub enum Overlay {
    Help,
    ConfirmQuit,
    Prompt(Box<Prompt>),
}

pub struct Prompt {
    pub purpose: Purpose,
    pub input: TextArea<'static>,
    /// The draft stays until the forge has taken it.
    pub is_sent: bool,
}

pub enum Purpose {
    NewAsk { repo: Slug, lane: Option<LaneId> },
    RequestChanges { ticket: Ticket, follow_up: bool },
}

pub struct Model {
    pub shared: Shared,
    pub tabs: Vec<Tab>,
    pub tab: Tab,
    pub activity: Activity,
    pub lanes: Lanes,
    pub protocol: Protocol,
    pub review: Review,
    pub overlay: Option<Overlay>,
    /// Shown until the next key.
    pub status: Option<(Level, String)>,
    /// Always on screen.
    pub banner: Option<String>,
    pub last_change: Timestamp,
}

impl Model {
    pub fn new(shared: Shared, tabs: Vec<Tab>, tab: Tab, banner: Option<String>) -> Self {
        Self {
            last_change: shared.now,
            shared,
            tabs,
            tab,
            activity: Activity::default(),
            lanes: Lanes::default(),
            protocol: Protocol::default(),
            review: Review::default(),
            overlay: None,
            status: None,
            banner,
        }
    }

    /// How soon an age on screen could read differently.
    pub fn tick_interval(&self) -> Duration {
        let counts_seconds =
            self.activity.running() > 0 || self.shared.now.duration_since(self.last_change).as_secs() <= 60;
        Duration::from_secs(if counts_seconds { 1 } else { 60 })
    }
}

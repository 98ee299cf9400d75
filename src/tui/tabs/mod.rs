//! A module per tab, each with its own state, actions and view.

mod activity;
mod agents;
mod assist;
mod explore;
mod ladder;
mod lanes;
mod protocol;
mod review;
mod transcript;
mod unclaimed;

use ratatui::Frame;
use ratatui::layout::Rect;

pub use activity::Activity;
pub use agents::{Agents, Command, Seen};
pub use assist::Assist;
pub use explore::{Explore, Place, PlaceKind};
pub use ladder::{Ladder, rung_row};
pub use lanes::Lanes;
pub use protocol::Protocol;
pub use review::Review;
pub use transcript::Transcribed;
pub use unclaimed::Unclaimed;

use super::dialogs::{Choice, Dialog};
use super::keys::Action;
use super::messages::{Effect, Load, Loaded};
use super::model::Shared;
use crate::protocol::{AskId, Slug};

/// What an action leads to, beyond the tab's own state.
pub enum Outcome {
    Nothing,
    Run(Vec<Effect>),
    Open(Dialog),
    /// Why it cannot be done.
    Refuse(String),
    /// The review tab, on the task at this position.
    Review(usize),
    /// The assist tab, at work on this Ask.
    Claim(Slug, AskId),
    Act(Action),
    Choose(Choice),
}

impl From<Effect> for Outcome {
    fn from(effect: Effect) -> Self {
        Self::Run(vec![effect])
    }
}

pub trait TabView {
    fn act(&mut self, action: Action, shared: &Shared) -> Outcome;

    /// Catches up with the board, and says what it needs from outside in order to be shown.
    fn wants(&mut self, _: &Shared) -> Vec<Load> {
        Vec::new()
    }

    /// Takes `loaded` if it is still what it wants.
    fn receive(&mut self, _: Loaded, _: &Shared) {}

    /// What it is narrowed by, if it can be searched.
    fn query(&mut self) -> Option<&mut String> {
        None
    }

    /// The repo that the user is looking at.
    fn repo(&self, _: &Shared) -> Option<Slug> {
        None
    }

    /// The actions for the footer, the likeliest first.
    fn hints(&self, shared: &Shared) -> Vec<Action>;

    /// What is copied.
    fn text(&self, shared: &Shared) -> String;

    fn view(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared);
}

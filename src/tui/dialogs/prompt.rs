//! A few lines of text from the user.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;

use super::{Choice, Reply};
use crate::forge::ops::{AskAnswer, AskPost, LadderWriteRung};
use crate::protocol::{AskId, LaneId, RungKind, Slug, Task, Ticket, Verdict, Writing};
use crate::tui::document::Spot;
use crate::tui::messages::Effect;
use crate::tui::widgets::Editor;

#[derive(Debug, Clone, PartialEq)]
pub enum Purpose {
    NewAsk {
        repo: Slug,
        lane: Option<LaneId>,
    },
    /// `remarks` are the line comments.
    TurnDown {
        ticket: Ticket,
        follow_up: bool,
        remarks: String,
    },
    Close {
        ticket: Ticket,
        name: String,
    },
    Comment(AskId, Spot),
    LogIn,
    Describe {
        repo: Slug,
        address: String,
        kind: RungKind,
    },
}

pub struct Prompt {
    pub purpose: Purpose,
    pub editor: Editor,
    pub is_sent: bool,
}

impl Prompt {
    pub fn new(purpose: Purpose, text: &str) -> Self {
        let placeholder = match &purpose {
            Purpose::NewAsk { .. } => "What should be done? Name the files if you know them.",
            Purpose::TurnDown { remarks, .. } if !remarks.is_empty() => {
                "Your line comments go with it. Add more, or just send."
            }
            Purpose::LogIn => "https://hub.example.com",
            Purpose::Comment(..) => "It goes to the agent when you send the change back.",
            _ => "",
        };
        Self { editor: Editor::lines(text).with_placeholder(placeholder), purpose, is_sent: false }
    }

    pub fn press(&mut self, key: KeyEvent) -> Reply {
        if self.is_sent {
            return Reply::Stay;
        }
        if key.code != KeyCode::Enter || !key.modifiers.is_empty() {
            self.editor.press(key);
            return Reply::Stay;
        }
        let text = self.editor.text();
        let denial = |ticket, reason: &str, follow_up| AskAnswer {
            ticket,
            verdict: Verdict::Deny,
            reason: reason.trim().to_owned(),
            follow_up,
        };
        let effect = match self.purpose.clone() {
            Purpose::Comment(review, spot) => return Reply::Choose(Choice::Comment(review, spot, text)),
            Purpose::TurnDown { ticket, follow_up, remarks } if !(text.is_empty() && remarks.is_empty()) => {
                Effect::Judge(denial(ticket, &format!("{text}\n\n{remarks}"), follow_up))
            }
            Purpose::Close { ticket, .. } => Effect::Close(denial(ticket, &text, false)),
            Purpose::NewAsk { repo, lane } if !text.is_empty() => {
                Effect::Post(AskPost { lane, ..AskPost::task(repo, &Task::new(text)) })
            }
            Purpose::Describe { repo, address, kind } if !text.is_empty() => {
                let writing = Writing { path: address, kind, summary: text, commit: None, model: None, force: false };
                Effect::Describe(LadderWriteRung { repo, writing })
            }
            Purpose::LogIn if !text.is_empty() => Effect::LogIn(text),
            _ => return Reply::Stay,
        };
        self.is_sent = true;
        Reply::Send(effect)
    }

    pub fn view(&self, frame: &mut Frame<'_>, area: Rect) {
        let (title, verb) = match &self.purpose {
            Purpose::NewAsk { repo, lane: None } => (format!("New task for {}", repo.name()), "post"),
            Purpose::NewAsk { repo, .. } => (format!("New task for {}, in this Lane", repo.name()), "post"),
            Purpose::TurnDown { follow_up: true, .. } => ("What should the agent change?".to_owned(), "send back"),
            Purpose::TurnDown { .. } => ("Why is it turned down? Its Lane will close".to_owned(), "reject"),
            Purpose::Close { name, .. } => (format!("Why close {name}? Its work is kept"), "close"),
            Purpose::Comment(_, spot) => (format!("Line {}: {}", spot.line, spot.code), "save"),
            Purpose::LogIn => {
                let inside =
                    super::open(frame, area, "The hub's address", (60, 1), &[("enter", "log in"), ("esc", "cancel")]);
                return self.editor.draw(frame, inside, true);
            }
            Purpose::Describe { address, .. } => (format!("Summary of {address}"), "save"),
        };
        let inside =
            super::open(frame, area, &title, (76, 7), &[("enter", verb), ("ctrl+j", "new line"), ("esc", "cancel")]);
        self.editor.draw(frame, inside, true);
    }
}

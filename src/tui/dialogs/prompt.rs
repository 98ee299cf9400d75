//! A few lines of text from the user.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;

use super::{Choice, Reply};
use crate::forge::ops::{AskAnswer, AskPost, InsightAdd, LadderWriteRung, Order, Steer};
use crate::protocol::{AskId, InsightKind, LaneId, Lesson, RungKind, Slug, Task, Ticket, Verdict, Writing};
use crate::tui::document::Spot;
use crate::tui::messages::Effect;
use crate::tui::theme::Role;
use crate::tui::widgets::{Editor, draw_rows, lines, wrap};

const ORDERS: &str = "stop _repo         halts all work
stop <agent>       halts one agent's work
hold <lane>        also stop, resume, veto, drop and roll
roll <agent> 2h    reverts what it has landed in that time
accept <insight>   also remove";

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
    TypedOrder(Slug),
    /// Each of these three comes with what is `shown` above the text.
    Order {
        order: Steer,
        shown: String,
    },
    Policy {
        repo: Slug,
        shown: String,
    },
    Budget {
        repo: Slug,
        shown: String,
    },
    Insight {
        repo: Slug,
        kind: InsightKind,
        path: Option<String>,
    },
    Describe {
        repo: Slug,
        address: String,
        kind: RungKind,
    },
}

impl Purpose {
    /// Whether a text that was begun for one serves for the other.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::TurnDown { ticket: one, .. }, Self::TurnDown { ticket: other, .. })
            | (Self::Close { ticket: one, .. }, Self::Close { ticket: other, .. }) => one.id == other.id,
            _ => self == other,
        }
    }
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
            Purpose::Order { .. } => "Why? This goes into the history, and may be empty.",
            Purpose::Policy { .. } => "A glob, then any, other, person or default: auth/ person",
            Purpose::Budget { .. } => "ask, worker or day, then an amount: day 2m+5usd",
            Purpose::TypedOrder(_) => "Type one of these.",
            Purpose::LogIn => "https://hub.example.com",
            Purpose::Comment(..) => "It goes to the agent when you send the change back.",
            _ => "",
        };
        Self { editor: Editor::lines(text).with_placeholder(placeholder), purpose, is_sent: false }
    }

    /// What comes back of a half-typed setting or order would be taken for the start of the next.
    pub fn is_worth_keeping(&self) -> bool {
        use Purpose::*;
        !self.is_sent
            && !self.editor.text().is_empty()
            && !matches!(self.purpose, LogIn | TypedOrder(_) | Policy { .. } | Budget { .. })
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
            Purpose::Order { order, .. } => Effect::Steer(Steer { reason: text, ..order }),
            Purpose::Policy { repo, .. } | Purpose::Budget { repo, .. } => match self.setting(&text) {
                Ok(order) => Effect::Steer(Steer { is_trial: false, ..Steer::trial(repo, order) }),
                Err(why) => return Reply::Refuse(why),
            },
            Purpose::Insight { repo, kind, path } if !text.is_empty() => {
                Effect::Learn(InsightAdd { repo, lesson: Lesson { kind, note: text, path }, ask: None })
            }
            Purpose::TypedOrder(repo) => {
                let trial = |order| Reply::Choose(Choice::Run(Effect::Steer(Steer::trial(repo, order)).into()));
                return Order::parse(&text).map_or_else(Reply::Refuse, trial);
            }
            Purpose::LogIn if !text.is_empty() => Effect::LogIn(text),
            _ => return Reply::Stay,
        };
        self.is_sent = true;
        Reply::Send(effect)
    }

    fn setting(&self, text: &str) -> Result<Order, String> {
        // A glob and an amount may each have spaces.
        let is_policy = matches!(self.purpose, Purpose::Policy { .. });
        let (what, value) = if is_policy { text.rsplit_once(' ') } else { text.split_once(' ') }
            .ok_or("Give two words, with a space between them.")?;
        if is_policy {
            return Order::policy(what, value).map_err(|error| error.with_hint());
        }
        let per = what.trim().parse().map_err(|_| "Start with ask, worker or day.")?;
        Ok(Order::Budget { limits: vec![(per, value.parse()?)], prices: Vec::new() })
    }

    /// With `shown` above a short text.
    fn view_under(&self, frame: &mut Frame<'_>, area: Rect, title: &str, shown: &str) {
        let mut rows = Vec::from_iter(lines(shown.trim_end(), Role::Text).iter().flat_map(|line| wrap(line, 72, 2)));
        let room = usize::from(area.height.saturating_sub(8)).max(2);
        let more = (rows.len() > room)
            .then(|| Line::styled(format!("and {} more lines", rows.len() + 1 - room), Role::Attention));
        more.into_iter().for_each(|more| drop(rows.splice(room - 1.., [more])));
        let inside = super::open(frame, area, title, (76, rows.len() + 3), &[("enter", "go on"), ("esc", "cancel")]);
        let [above, below] = Layout::vertical([Constraint::Fill(1), Constraint::Length(2)]).areas(inside);
        draw_rows(frame, above, rows);
        self.editor.draw(frame, below, true);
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
            Purpose::Order { shown, .. } => return self.view_under(frame, area, "If you go on", shown),
            Purpose::Policy { shown, .. } => return self.view_under(frame, area, "Who may approve", shown),
            Purpose::Budget { shown, .. } => return self.view_under(frame, area, "Budgets", shown),
            Purpose::Insight { repo, kind, path } => {
                (format!("A {kind} for {}", path.as_deref().unwrap_or(repo.name())), "keep")
            }
            Purpose::TypedOrder(repo) => {
                return self.view_under(frame, area, &format!("An order for {}", repo.name()), ORDERS);
            }
            Purpose::Describe { address, .. } => (format!("Summary of {address}"), "save"),
        };
        let inside =
            super::open(frame, area, &title, (76, 7), &[("enter", verb), ("ctrl+j", "new line"), ("esc", "cancel")]);
        self.editor.draw(frame, inside, true);
    }
}

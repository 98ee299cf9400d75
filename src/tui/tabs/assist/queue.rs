//! What was typed during a reply, and waits for its turn.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::assist::Ending;
use crate::assist::commands::OnScreen;
use crate::text;

const MAX_WAITING: usize = 10;

#[derive(Default)]
pub struct Queue {
    pub waiting: VecDeque<Arc<str>>,
    pub running: Option<Arc<str>>,
    /// The last one that did not finish.
    interrupted: Option<Arc<str>>,
    pub is_paused: bool,
    /// The user paused it, so that a new message waits too.
    is_held: bool,
}

impl Queue {
    pub fn add(&mut self, line: &str) -> Result<(), String> {
        if self.waiting.len() >= MAX_WAITING {
            return Err(format!("{MAX_WAITING} messages are waiting already. `/queue clear` drops them."));
        }
        // After an interrupt, the user's next words go before what was planned.
        if self.is_paused && !self.is_held && self.running.is_none() {
            self.is_paused = false;
            self.waiting.push_front(line.into());
        } else {
            self.waiting.push_back(line.into());
        }
        Ok(())
    }

    /// The one to send now.
    pub fn next(&mut self) -> Option<String> {
        (self.running.is_none() && !self.is_paused).then_some(())?;
        self.running = self.waiting.pop_front();
        self.running.as_deref().map(str::to_owned)
    }

    /// Returns the line that was running.
    pub fn end(&mut self, ending: Ending) -> Option<Arc<str>> {
        if ending != Ending::Done {
            self.interrupted.clone_from(&self.running);
            self.is_paused |= !self.waiting.is_empty();
        }
        self.running.take()
    }

    /// Returns what to tell the user.
    pub fn manage(&mut self, verb: OnScreen) -> String {
        let waiting = text::count(self.waiting.len(), "message");
        match verb {
            OnScreen::ClearQueue => {
                *self = Self { running: self.running.take(), ..Self::default() };
                return format!("Dropped {waiting}.");
            }
            OnScreen::Retry => match self.interrupted.take() {
                Some(line) => self.waiting.push_front(line),
                None => return "Nothing was interrupted.".to_owned(),
            },
            _ => {}
        }
        if verb != OnScreen::Queue {
            (self.is_paused, self.is_held) = (verb == OnScreen::PauseQueue, verb == OnScreen::PauseQueue);
        }
        let state = if self.is_paused {
            "paused"
        } else if self.running.is_some() {
            "busy"
        } else {
            "ready"
        };
        let retry =
            self.interrupted.as_ref().map(|line| format!(" `/queue retry` sends again: {}", text::headline(line, 60)));
        format!(
            "The queue is {state}, with {} waiting.{}",
            text::count(self.waiting.len(), "message"),
            retry.unwrap_or_default()
        )
    }
}

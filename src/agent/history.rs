//! The messages of a conversation. They are only appended to, which keeps a provider's cache warm, until they no
//! longer fit.

use super::Conversation;
use crate::error::Error;
use crate::provider::{Message, ToolCall};
use crate::text;

/// This many turns that repeat one set of calls, or alternate between two, are a loop.
const LOOP_TURNS: usize = 8;
/// Each shrinking cuts texts to the next of these sizes: older ones, and the latest.
const SHRUNK_BYTES: [(usize, usize); 4] = [(2000, 16_000), (600, 6000), (200, 2000), (100, 600)];

#[derive(Default)]
pub struct History {
    messages: Vec<Message>,
    /// How many of them are instructions and examples, which are made afresh for each run.
    opening: usize,
    pub conversation: Option<Conversation>,
    /// What earlier runs said, until there is an opening to put it after.
    pub earlier: Vec<Message>,
    /// Why the conversation could not be saved.
    pub fault: Option<Error>,
}

impl History {
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Without the opening.
    pub fn said(&self) -> &[Message] {
        &self.messages[self.opening..]
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// Puts `opening` in place of the one that it has, if any, and before what earlier runs said.
    pub fn open(&mut self, opening: Vec<Message>) {
        let earlier = std::mem::take(&mut self.earlier);
        let old = std::mem::replace(&mut self.opening, opening.len());
        self.messages.splice(..old, opening.into_iter().chain(earlier));
    }

    pub fn push(&mut self, message: Message) {
        let fault = self.conversation.as_ref().and_then(|conversation| conversation.add(message.clone()).err());
        self.fault = fault.or(self.fault.take());
        self.messages.push(message);
    }

    pub fn pop(&mut self) {
        self.messages.pop();
        self.save_anew();
    }

    pub fn bytes(&self) -> usize {
        let size = |message: &Message| match message {
            Message::System(text) | Message::User(text) | Message::ToolResult { text, .. } => text.len(),
            Message::Assistant { text, calls, .. } => {
                text.len() + calls.iter().map(|it| it.arguments.len()).sum::<usize>()
            }
        };
        self.messages.iter().map(size).sum()
    }

    /// Where the latest turn starts: the last reply, or what the user has said since.
    fn latest(&self, is_spared: bool) -> usize {
        if !is_spared {
            return self.messages.len();
        }
        let last_reply = self.messages.iter().rposition(|message| matches!(message, Message::Assistant { .. }));
        let is_over = matches!(self.messages.last(), Some(Message::User(_)));
        if is_over { self.messages.len() - 1 } else { last_reply.unwrap_or_default() }
    }

    /// All before the latest turn as text, if there is enough of it to be worth a summary.
    pub fn record(&self, spares_latest: bool) -> Option<String> {
        let older = self.messages.get(self.opening..self.latest(spares_latest)).filter(|older| older.len() > 1)?;
        let entry = |message: &Message| match message {
            Message::System(text) | Message::User(text) => format!("User: {}\n", text::abridge(text, 4000)),
            Message::ToolResult { text, .. } => format!("Result: {}\n", text::abridge(text, 600)),
            Message::Assistant { text, calls, .. } => {
                let calls = calls.iter().map(|call| format!(" {} {}", call.name, text::abridge(&call.arguments, 600)));
                format!("Agent: {text}{}\n", calls.collect::<String>())
            }
        };
        Some(older.iter().map(entry).collect())
    }

    /// Puts `summary` in place of what `record` covers.
    pub fn replace_record(&mut self, summary: String, spares_latest: bool) {
        self.messages.splice(self.opening..self.latest(spares_latest), [Message::User(summary)]);
        self.save_anew();
    }

    fn save_anew(&mut self) {
        self.drop_thinking();
        let kept = self.said();
        self.fault = self.conversation.as_ref().and_then(|conversation| conversation.replace(kept).err());
    }

    /// It is bound to all that came before it.
    fn drop_thinking(&mut self) {
        for message in &mut self.messages {
            if let Message::Assistant { blocks, .. } = message {
                blocks.clear();
            }
        }
    }

    pub fn is_going_in_circles(&self) -> bool {
        let turns = self.messages.iter().rev().filter_map(|message| match message {
            Message::Assistant { calls, .. } => {
                Some(calls.iter().map(|call| (&call.name, &call.arguments)).collect::<Vec<_>>())
            }
            _ => None,
        });
        let recent: Vec<_> = turns.take_while(|calls| !calls.is_empty()).take(LOOP_TURNS).collect();
        recent.len() == LOOP_TURNS && recent.windows(3).all(|three| three[0] == three[2])
    }

    /// Cuts what came after the task, keeping every message and so every call with its result. False when there is
    /// nothing left to cut. Unless `is_desperate`, what is left is still of use.
    pub fn shrink(&mut self, is_desperate: bool) -> bool {
        let first_reply = self.messages.iter().position(|message| matches!(message, Message::Assistant { .. }));
        let last_reply = self.messages.iter().rposition(|message| matches!(message, Message::Assistant { .. }));
        let (Some(first), Some(last)) = (first_reply, last_reply) else { return false };
        let was_cut =
            SHRUNK_BYTES.into_iter().take(if is_desperate { usize::MAX } else { 2 }).any(|(older, latest)| {
                let cuts = self
                    .messages
                    .iter_mut()
                    .enumerate()
                    .skip(first)
                    .map(|(at, message)| cut(message, if at < last { older } else { latest }));
                cuts.filter(|was_cut| *was_cut).count() > 0
            });
        was_cut.then(|| self.save_anew()).is_some()
    }
}

fn cut(message: &mut Message, limit: usize) -> bool {
    // The margin is for the note that marks a cut, so that a text is not cut twice to one size.
    let cut_text = |text: &mut String| {
        let is_long = text.len() > limit + 64;
        if is_long {
            *text = text::abridge(text, limit).into_owned();
        }
        is_long
    };
    let cut_call = |call: &mut ToolCall| {
        let mut arguments = call.input();
        let strings = arguments
            .values_mut()
            .filter_map(|value| if let serde_json::Value::String(text) = value { Some(text) } else { None });
        let was_cut = strings.map(cut_text).filter(|was_cut| *was_cut).count() > 0;
        if was_cut {
            call.arguments = serde_json::Value::Object(arguments).to_string();
        }
        was_cut
    };
    match message {
        // A file shown whole to a model that rewrites whole files must not lose its middle.
        Message::System(_) | Message::User(_) => false,
        Message::ToolResult { text, .. } => cut_text(text),
        Message::Assistant { calls, .. } => calls.iter_mut().map(cut_call).filter(|was_cut| *was_cut).count() > 0,
    }
}

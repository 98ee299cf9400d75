//! The messages of a conversation. They are only appended to, which keeps a provider's cache warm, until they no
//! longer fit.

use crate::provider::{Message, ToolCall};
use crate::text;

/// This many turns that repeat one set of calls, or alternate between two, are a loop.
const LOOP_TURNS: usize = 8;
/// Each shrinking cuts texts to the next of these sizes: older ones, and the latest.
const SHRUNK_BYTES: [(usize, usize); 4] = [(2000, 16_000), (600, 6000), (200, 2000), (100, 600)];

#[derive(Default)]
pub struct History {
    messages: Vec<Message>,
}

impl History {
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub fn push(&mut self, message: Message) {
        self.messages.push(message);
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
    /// nothing left to cut.
    pub fn shrink(&mut self) -> bool {
        let first_reply = self.messages.iter().position(|message| matches!(message, Message::Assistant { .. }));
        let last_reply = self.messages.iter().rposition(|message| matches!(message, Message::Assistant { .. }));
        let (Some(first), Some(last)) = (first_reply, last_reply) else { return false };
        SHRUNK_BYTES.into_iter().any(|(older, latest)| {
            let cuts = self
                .messages
                .iter_mut()
                .enumerate()
                .skip(first)
                .map(|(at, message)| cut(message, if at < last { older } else { latest }));
            cuts.filter(|was_cut| *was_cut).count() > 0
        })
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
        let mut arguments: serde_json::Map<_, _> = serde_json::from_str(&call.arguments).unwrap_or_default();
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

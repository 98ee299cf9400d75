//! A conversation as the stream events of Anthropic's Messages API, which two profiles share.

use serde_json::{Value, json};

use super::{Report, abridged, uuid};
use crate::protocol::{Event, ToolStatus};
use crate::text;

/// A message with one block.
pub(super) struct Message {
    pub id: String,
    pub role: &'static str,
    pub block: Value,
}

impl Message {
    pub fn start(&self, report: &Report) -> [Value; 2] {
        let message = json!({
            "id": self.id, "type": "message", "role": self.role, "content": [], "model": report.header.model,
            "stop_reason": null, "stop_sequence": null, "usage": { "input_tokens": 0, "output_tokens": 0 },
        });
        let block = json!({ "type": "content_block_start", "index": 0, "content_block": self.block });
        [json!({ "type": "message_start", "message": message }), block]
    }

    pub fn stop(&self) -> [Value; 2] {
        [
            json!({ "type": "content_block_stop", "index": 0 }),
            json!({ "type": "message_stop", "stop_reason": self.stop_reason() }),
        ]
    }

    pub fn stop_reason(&self) -> &'static str {
        if self.block["type"] == "tool_use" { "tool_use" } else { "end_turn" }
    }

    pub fn of_tool(report: &Report, event: &Event) -> Option<Self> {
        let payloads = report.header.payloads;
        match event {
            Event::Called { id, name, input } => {
                let input = if payloads.tool_input { abridged(input) } else { json!({}) };
                let block = json!({ "type": "tool_use", "id": id, "name": name, "input": input });
                Some(Self { id: format!("tool_use:{id}"), role: "assistant", block })
            }
            Event::Returned { id, name, status, millis, output } => {
                let summary = payloads.tool_output.then(|| format!("\noutput_summary={}", text::abridge(output, 4000)));
                let content =
                    format!("tool={name} status={status} duration_ms={millis}{}", summary.unwrap_or_default());
                let is_error = *status != ToolStatus::Ok;
                let block =
                    json!({ "type": "tool_result", "tool_use_id": id, "is_error": is_error, "content": content });
                Some(Self { id: format!("tool_result:{id}"), role: "user", block })
            }
            _ => None,
        }
    }
}

/// The text that is being streamed, if any is.
#[derive(Default)]
pub(super) struct Speech(pub Option<Message>);

impl Speech {
    /// Opens a message for a delta, and closes it at anything else that is shown.
    pub fn follow(&mut self, report: &Report, event: Option<&Event>) -> Vec<Value> {
        let text = match event {
            Some(Event::Delta { text }) => text,
            Some(Event::Usage { .. }) => return Vec::new(),
            _ => return self.0.take().iter().flat_map(Message::stop).collect(),
        };
        let new = || Message {
            id: format!("msg_{}", uuid()),
            role: "assistant",
            block: json!({ "type": "text", "text": "" }),
        };
        let start = self.0.is_none().then(|| self.0.insert(new()).start(report));
        let delta =
            json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": text } });
        start.into_iter().flatten().chain([delta]).collect()
    }
}

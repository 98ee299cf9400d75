//! The `openai` profile: a run as one response of OpenAI's Responses API.

use serde_json::{Value, json};

use super::{Protocol, Report, with};
use crate::agent::flow::Outcome;
use crate::protocol::{Event, Timestamp};

#[derive(Default)]
pub struct OpenAi {
    id: String,
    lines: Vec<Value>,
    sent: usize,
    /// The items that are done.
    output: Vec<Value>,
    /// The text of the item that is being streamed.
    speech: Option<String>,
    has_spoken: bool,
}

fn part(text: &str) -> Value {
    json!({ "type": "output_text", "text": text, "annotations": [] })
}

impl OpenAi {
    fn send(&mut self, kind: &str, fields: Value) {
        self.lines.push(with(json!({ "type": format!("response.{kind}") }), fields));
    }

    fn item_id(&self) -> String {
        format!("item_{}_{}", self.id, self.output.len())
    }

    fn send_of_item(&mut self, kind: &str, fields: Value) {
        self.send(kind, with(json!({ "output_index": self.output.len(), "item_id": self.item_id() }), fields));
    }

    fn send_item(&mut self, item: Value, is_done: bool) {
        let (kind, status) =
            if is_done { ("output_item.done", "completed") } else { ("output_item.added", "in_progress") };
        let item = with(json!({ "id": self.item_id(), "status": status }), item);
        self.send(kind, json!({ "output_index": self.output.len(), "item": item }));
        self.output.extend(is_done.then_some(item));
    }

    fn speak(&mut self, text: &str) {
        if self.speech.is_none() {
            self.send_item(json!({ "type": "message", "role": "assistant", "content": [] }), false);
            self.send_of_item("content_part.added", json!({ "content_index": 0, "part": part("") }));
        }
        self.speech.get_or_insert_default().push_str(text);
        self.has_spoken = true;
        self.send_of_item("output_text.delta", json!({ "content_index": 0, "delta": text, "logprobs": [] }));
    }

    fn fall_silent(&mut self) {
        let Some(text) = self.speech.take() else { return };
        self.send_of_item("output_text.done", json!({ "content_index": 0, "text": text, "logprobs": [] }));
        self.send_of_item("content_part.done", json!({ "content_index": 0, "part": part(&text) }));
        self.send_item(json!({ "type": "message", "role": "assistant", "content": [part(&text)] }), true);
    }

    fn response(&self, report: &Report, status: &str) -> Value {
        let texts = self.output.iter().filter_map(|item| item["content"][0]["text"].as_str());
        json!({
            "id": format!("resp_{}", self.id), "object": "response", "created_at": report.tally.started.as_second(),
            "status": status, "model": report.header.model, "output": self.output, "output_text": texts.collect::<String>(),
            "parallel_tool_calls": true, "tool_choice": "auto", "tools": [], "error": null, "incomplete_details": null,
            "instructions": null, "metadata": null, "temperature": null, "top_p": null,
        })
    }

    fn flush(&mut self) -> Vec<Value> {
        let lines = std::mem::take(&mut self.lines).into_iter().zip(self.sent..);
        let numbered: Vec<_> = lines.map(|(line, number)| with(line, json!({ "sequence_number": number }))).collect();
        self.sent += numbered.len();
        numbered
    }
}

impl Protocol for OpenAi {
    fn start(&mut self, report: &Report) -> Vec<Value> {
        self.id = format!("{:032x}", fastrand::u128(..));
        for kind in ["created", "in_progress"] {
            self.send(kind, json!({ "response": self.response(report, "in_progress") }));
        }
        self.flush()
    }

    fn event(&mut self, _: &Report, event: &Event) -> Vec<Value> {
        match event {
            Event::Delta { text } => self.speak(text),
            _ => self.fall_silent(),
        }
        if let Event::Called { id, name, .. } = event {
            let call = |arguments: &str| json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments });
            self.send_item(call(""), false);
            self.send_of_item("function_call_arguments.delta", json!({ "delta": "{}" }));
            self.send_of_item("function_call_arguments.done", json!({ "name": name, "arguments": "{}" }));
            self.send_item(call("{}"), true);
        }
        self.flush()
    }

    fn end(&mut self, report: &Report, outcome: &Outcome, has_run: bool) -> Vec<Value> {
        if !self.has_spoken && outcome.setback.is_none() {
            self.speak(outcome.reason());
        }
        self.fall_silent();
        let (tally, is_usage) = (&report.tally, outcome.exit_code() == 2);
        let usage = json!({
            "input_tokens": tally.input_tokens, "output_tokens": tally.output_tokens, "total_tokens": tally.total_tokens(),
            "input_tokens_details": { "cached_tokens": tally.cached_tokens, "cache_write_tokens": 0 },
            "output_tokens_details": { "reasoning_tokens": 0 },
        });
        if !has_run {
            let code = if is_usage { "usage_error" } else { "server_error" };
            self.lines.push(json!({ "type": "error", "code": code, "message": outcome.reason(), "param": null }));
        }
        let error =
            json!({ "code": if is_usage { "invalid_prompt" } else { "server_error" }, "message": outcome.reason() });
        let (status, ending) = match outcome.setback {
            None => ("completed", json!({ "usage": usage, "completed_at": Timestamp::now().as_second() })),
            Some(_) => ("failed", json!({ "usage": usage, "error": error })),
        };
        self.send(status, json!({ "response": with(self.response(report, status), ending) }));
        self.flush()
    }
}

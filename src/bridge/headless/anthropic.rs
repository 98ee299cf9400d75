//! The `anthropic` profile: the lines of Claude Code's `stream-json`, as the Claude Agent SDK reads them.

use serde_json::{Value, json};

use super::messages::{Message, Speech};
use super::{Protocol, Report, uuid, with};
use crate::agent::flow::Outcome;
use crate::protocol::{Event, Timestamp};

#[derive(Default)]
pub struct Anthropic {
    speech: Speech,
}

fn line(report: &Report, fields: Value) -> Value {
    with(fields, json!({ "session_id": report.header.session_id, "uuid": uuid() }))
}

fn streamed(report: &Report, events: impl IntoIterator<Item = Value>) -> impl Iterator<Item = Value> {
    events
        .into_iter()
        .map(|event| line(report, json!({ "type": "stream_event", "event": event, "parent_tool_use_id": null })))
}

fn whole(report: &Report, message: &Message) -> Value {
    let mut inner = json!({ "role": message.role });
    if message.role == "assistant" {
        inner = message.start(report)[0]["message"].take();
        inner["stop_reason"] = message.stop_reason().into();
    }
    inner["content"] = json!([message.block]);
    line(report, json!({ "type": message.role, "message": inner, "parent_tool_use_id": null }))
}

impl Protocol for Anthropic {
    fn start(&mut self, report: &Report) -> Vec<Value> {
        let header = &report.header;
        let init = json!({
            "type": "system", "subtype": "init", "cwd": header.repo_path, "tools": header.tools, "mcp_servers": [],
            "model": header.model, "permissionMode": if header.is_yolo { "bypassPermissions" } else { "acceptEdits" },
            "slash_commands": [],
        });
        vec![line(report, init)]
    }

    fn event(&mut self, report: &Report, event: &Event) -> Vec<Value> {
        let id = self.speech.0.as_ref().map_or_else(uuid, |message| message.id.clone());
        let mut lines: Vec<_> = streamed(report, self.speech.follow(report, Some(event))).collect();
        if let Event::Said { text } = event {
            lines.push(whole(
                report,
                &Message { id, role: "assistant", block: json!({ "type": "text", "text": text }) },
            ));
        }
        if let Some(message) = Message::of_tool(report, event) {
            // The API streams only what the model says.
            let events =
                message.start(report).into_iter().chain(message.stop()).filter(|_| message.role == "assistant");
            lines.extend(streamed(report, events).chain([whole(report, &message)]));
        }
        lines
    }

    fn end(&mut self, report: &Report, outcome: &Outcome, _: bool) -> Vec<Value> {
        let (tally, is_error) = (&report.tally, outcome.setback.is_some());
        let subtype = match &outcome.setback {
            None => "success",
            Some(setback) if setback.cause == "LIMIT_REACHED" => "error_max_turns",
            Some(_) => "error_during_execution",
        };
        let millis = Timestamp::now().duration_since(tally.started).as_millis() as i64;
        let result = json!({
            "type": "result", "subtype": subtype, "is_error": is_error, "duration_ms": millis,
            "duration_api_ms": tally.model_time.as_millis() as u64, "num_turns": tally.turns, "result": outcome.reply,
            "usage": {
                "input_tokens": tally.input_tokens.saturating_sub(tally.cached_tokens),
                "cache_read_input_tokens": tally.cached_tokens, "output_tokens": tally.output_tokens,
            },
            "success": !is_error, "exit_code": outcome.exit_code(),
        });
        let result = with(result, json!({ "errors": is_error.then(|| [outcome.reason()]) }));
        streamed(report, self.speech.follow(report, None)).chain([line(report, result)]).collect()
    }
}

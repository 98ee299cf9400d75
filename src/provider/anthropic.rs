//! Anthropic's Messages API.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use eventsource_stream::Eventsource;
use futures_util::StreamExt;
use serde_json::{Value, json};

use super::http::{Endpoint, body};
use super::{Failure, FailureKind, Message, Model, OnText, Prompt, Reply, ToolCall};

pub const VERSION: &str = "2026-10-21";
const BINDING_CONTROLS: (&str, &str) = ("anthropic-beta", "thinking-binding-controls-2026-08-01");
/// Thinking counts toward it.
const MAX_TOKENS: u64 = 32_000;

pub struct Anthropic {
    endpoint: Endpoint,
    /// Thinking is bound to all that came before it. Once that has been cut or changed, the server has to drop it.
    drops_stale_thinking: AtomicBool,
}

impl Anthropic {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, drops_stale_thinking: AtomicBool::new(false) }
    }

    async fn post(&self, prompt: Prompt<'_>, drops_stale_thinking: bool) -> Result<reqwest::Response, Failure> {
        let (provider, cached) = (&self.endpoint.provider, json!({ "type": "ephemeral" }));
        let mut request = json!({
            "model": provider.model,
            "max_tokens": provider.max_tokens.unwrap_or(MAX_TOKENS),
            "stream": true,
            // This marker follows the end of the conversation.
            "cache_control": cached,
            "messages": turns(prompt.messages),
        });
        if let Some(Message::System(text)) = prompt.messages.first() {
            request["system"] = json!([{ "type": "text", "text": text, "cache_control": cached }]);
        }
        if !prompt.tools.is_empty() {
            let tools = prompt.tools.iter();
            request["tools"] = tools
                .map(|tool| json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters }))
                .collect();
        }
        if drops_stale_thinking {
            request["thinking"] =
                json!({ "type": "adaptive", "block_binding": { "prefix_mismatch_behavior": "drop_block" } });
        }
        self.endpoint.post_with("/v1/messages", &request, drops_stale_thinking.then_some(BINDING_CONTROLS)).await
    }

    async fn start(&self, prompt: Prompt<'_>) -> Result<reqwest::Response, Failure> {
        let drops = self.drops_stale_thinking.load(Ordering::Relaxed);
        match self.post(prompt, drops).await {
            Err(failure) if !drops && failure.is_rejection_of("bound to a different conversation") => {
                self.drops_stale_thinking.store(true, Ordering::Relaxed);
                self.post(prompt, true).await
            }
            result => result,
        }
    }
}

/// Another provider may have made the id, with characters that this one refuses.
fn plain_id(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn text_block(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({ "type": "text", "text": text }))
}

fn call_block(call: &ToolCall) -> Value {
    json!({ "type": "tool_use", "id": plain_id(&call.id), "name": call.name, "input": call.input() })
}

/// Roles have to alternate, so the results of a turn's calls share one message.
fn turns(messages: &[Message]) -> Value {
    let mut turns = Vec::<(&str, Vec<Value>)>::new();
    for message in messages {
        let (role, blocks) = match message {
            Message::System(_) => continue,
            Message::User(text) => ("user", text_block(text).into_iter().collect()),
            Message::Assistant { blocks, .. } if !blocks.is_empty() => ("assistant", blocks.clone()),
            Message::Assistant { text, calls, .. } => {
                ("assistant", text_block(text).into_iter().chain(calls.iter().map(call_block)).collect())
            }
            Message::ToolResult { call_id, text, is_error, .. } => {
                let id = plain_id(call_id);
                (
                    "user",
                    vec![json!({ "type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error })],
                )
            }
        };
        match turns.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(blocks),
            _ => turns.push((role, blocks)),
        }
    }
    turns.into_iter().map(|(role, content)| json!({ "role": role, "content": content })).collect()
}

#[async_trait]
impl Model for Anthropic {
    fn label(&self) -> String {
        self.endpoint.provider.label()
    }

    fn is_on_this_machine(&self) -> bool {
        crate::net::is_on_this_machine(&self.endpoint.provider.base)
    }

    fn window(&self) -> Option<u64> {
        self.endpoint.provider.context_window
    }

    async fn stream(&self, prompt: Prompt<'_>, on_text: OnText<'_>) -> Result<Reply, Failure> {
        let broken = |cause: &str| Failure::broken_stream(&self.endpoint.provider, cause);
        let mut events = body(self.start(prompt).await?).eventsource();
        let mut assembly = Assembly::default();
        while let Some(event) = events.next().await {
            let data = event.map_err(|cause| broken(&cause.to_string()))?.data;
            if data.trim().is_empty() {
                continue;
            }
            let frame = self.endpoint.parse(&data)?;
            if frame["type"] == "message_stop" {
                return assembly.finish();
            }
            on_text(assembly.add(&frame));
        }
        if assembly.stop_reason.is_empty() { Err(broken("the stream ended early")) } else { assembly.finish() }
    }
}

#[derive(Default)]
struct Assembly {
    /// By index, each with the JSON of its input so far.
    blocks: BTreeMap<u64, (Value, String)>,
    usage: BTreeMap<String, u64>,
    stop_reason: String,
}

impl Assembly {
    /// Takes in one event, and returns its text.
    fn add<'a>(&mut self, frame: &'a Value) -> &'a str {
        // The figures are running totals.
        let figures = [&frame["message"]["usage"], &frame["usage"]].into_iter().filter_map(Value::as_object).flatten();
        self.usage.extend(figures.filter_map(|(name, tokens)| Some((name.clone(), tokens.as_u64()?))));
        let (delta, index) = (&frame["delta"], frame["index"].as_u64().unwrap_or_default());
        if let Some(reason) = delta["stop_reason"].as_str() {
            reason.clone_into(&mut self.stop_reason);
        }
        if frame["content_block"].is_object() {
            self.blocks.insert(index, (frame["content_block"].clone(), String::new()));
        }
        if let Some((block, input)) = self.blocks.get_mut(&index) {
            input.push_str(delta["partial_json"].as_str().unwrap_or_default());
            for (field, more) in
                ["text", "thinking", "signature"].iter().filter_map(|it| Some((it, delta[it].as_str()?)))
            {
                match &mut block[field] {
                    Value::String(text) => text.push_str(more),
                    absent => *absent = more.into(),
                }
            }
        }
        delta["text"].as_str().unwrap_or_default()
    }

    fn finish(self) -> Result<Reply, Failure> {
        let tokens = |name: &str| self.usage.get(name).copied().unwrap_or_default();
        let cached_tokens = tokens("cache_read_input_tokens");
        let mut reply = Reply {
            input_tokens: tokens("input_tokens")
                .saturating_add(tokens("cache_creation_input_tokens"))
                .saturating_add(cached_tokens),
            output_tokens: tokens("output_tokens"),
            cached_tokens,
            ..Reply::default()
        };
        let failure = |kind, what: &str, hint| Err(Failure::new(kind, format!("anthropic {what}."), hint));
        match &*self.stop_reason {
            "model_context_window_exceeded" => {
                return failure(FailureKind::ContextTooLong, "ran out of context", "Split the task.");
            }
            "refusal" => return failure(FailureKind::Rejected, "declined to go on", "Reword the task."),
            reason => reply.is_cut = matches!(reason, "max_tokens" | "schema_enforcement_failed" | "pause_turn"),
        }
        for (block, arguments) in self.blocks.into_values() {
            let field = |name: &str| block[name].as_str().unwrap_or_default().to_owned();
            match block["type"].as_str() {
                Some("text") => {
                    reply.text.push_str(&field("text"));
                    reply.blocks.extend(text_block(&field("text")));
                }
                Some("tool_use") => {
                    let call = ToolCall { id: field("id"), name: field("name"), arguments, opaque: None };
                    reply.blocks.push(call_block(&call));
                    reply.calls.push(call);
                }
                _ => reply.blocks.push(block),
            }
        }
        // Without thinking, the text and the calls say it all.
        if reply.blocks.iter().all(|block| block["type"] == "text" || block["type"] == "tool_use") {
            reply.blocks.clear();
        }
        Ok(reply)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_events_lose_no_text() {
        let soups =
            Vec::from_iter(crate::text::soups(&["{", "}", "1", "null", "[]", "-1", "18446744073709551615", "x"]));
        for pieces in soups.chunks(6) {
            let mut assembly = Assembly::default();
            assembly.add(&json!({ "index": 99, "content_block": { "type": "text" } }));
            for piece in pieces {
                let odd: Value = piece.parse().unwrap_or_default();
                assembly.add(&json!({ "index": 99, "delta": { "text": piece }, "usage": { "input_tokens": odd, "cache_read_input_tokens": odd } }));
                assembly.add(&json!({ "index": odd, "content_block": { "type": "tool_use", "name": odd, "text": odd }, "delta": { "partial_json": piece, "text": "" } }));
            }
            assert_eq!(assembly.finish().ok().unwrap().text, pieces.concat());
        }
    }
}

//! Chat completions, as OpenAI and the servers that imitate it stream them.

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use eventsource_stream::Eventsource;
use futures_util::StreamExt;
use serde_json::{Value, json};

use super::http::{Endpoint, body};
use super::{Failure, Model, OnText, Prompt, Provider, Reply, ToolCall, tools_json};
use crate::protocol::short_id;

pub struct OpenAi {
    endpoint: Endpoint,
    /// Some of OpenAI's models take tools here only with reasoning off, and say so in an error.
    reasoning_off: AtomicBool,
    /// Steers requests to the machine that has their prefix cached.
    affinity: String,
}

impl OpenAi {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, reasoning_off: AtomicBool::new(false), affinity: format!("zz-{}", short_id()) }
    }

    fn request(&self, prompt: Prompt<'_>, reasoning_off: bool) -> Value {
        let provider = &self.endpoint.provider;
        let mut request = json!({
            "model": provider.model,
            "messages": prompt.messages.iter().map(|message| message.to_json(|call| call_json(call, provider))).collect::<Value>(),
            "stream": true,
            "stream_options": { "include_usage": true },
        });
        let limit_name = if provider.is_openai_itself() { "max_completion_tokens" } else { "max_tokens" };
        let optional = [
            ("tools", (!prompt.tools.is_empty()).then(|| tools_json(prompt.tools))),
            ("temperature", provider.temperature.map(Value::from)),
            ("reasoning_effort", reasoning_off.then(|| "none".into())),
            // Some of Cloudflare's models stop at 256 tokens unless told otherwise.
            (limit_name, provider.max_tokens.or((provider.name == "cloudflare").then_some(8192)).map(Value::from)),
            ("prompt_cache_key", provider.is_openai_itself().then(|| self.affinity.as_str().into())),
        ];
        for (key, value) in optional.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            request[key] = value;
        }
        request
    }

    async fn post(&self, prompt: Prompt<'_>, reasoning_off: bool) -> Result<reqwest::Response, Failure> {
        let affinity = (self.endpoint.provider.name == "cloudflare").then_some(("x-session-affinity", &*self.affinity));
        self.endpoint.post_with("/chat/completions", &self.request(prompt, reasoning_off), affinity).await
    }

    async fn start(&self, prompt: Prompt<'_>) -> Result<reqwest::Response, Failure> {
        let reasoning_off = self.reasoning_off.load(Ordering::Relaxed);
        match self.post(prompt, reasoning_off).await {
            Err(failure) if !reasoning_off && failure.is_rejection_of("reasoning_effort") => {
                self.reasoning_off.store(true, Ordering::Relaxed);
                self.post(prompt, true).await
            }
            result => result,
        }
    }
}

fn call_json(call: &ToolCall, provider: &Provider) -> Value {
    let arguments = if call.input().is_empty() { "{}" } else { &call.arguments };
    let mut json =
        json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": arguments } });
    // Gemini refuses an unsigned call, such as another model made, unless it has this in place of a signature.
    let stand_in = || json!({ "google": { "thought_signature": "skip_thought_signature_validator" } });
    // A server of the user's own may be a way to Gemini. The other vendors refuse a field that they do not know.
    let is_gemini = provider.name == "gemini";
    let may_be_gemini = is_gemini || (provider.name == "openai" && !provider.is_openai_itself());
    if let Some(opaque) = call.opaque.clone().filter(|_| may_be_gemini).or_else(|| is_gemini.then(stand_in)) {
        json["extra_content"] = opaque;
    }
    json
}

#[async_trait]
impl Model for OpenAi {
    fn label(&self) -> String {
        self.endpoint.provider.label()
    }

    fn window(&self) -> Option<u64> {
        self.endpoint.provider.context_window
    }

    fn is_on_this_machine(&self) -> bool {
        crate::net::is_on_this_machine(&self.endpoint.provider.base)
    }

    async fn stream(&self, prompt: Prompt<'_>, on_text: OnText<'_>) -> Result<Reply, Failure> {
        let broken = |cause: &str| Failure::broken_stream(&self.endpoint.provider, cause);
        let mut events = body(self.start(prompt).await?).eventsource();
        let mut assembly = Assembly::default();
        while let Some(event) = events.next().await {
            let data = match event {
                Ok(event) => event.data,
                // Only the usage figures were still to come.
                Err(_) if assembly.has_ended => break,
                Err(cause) => return Err(broken(&cause.to_string())),
            };
            if data.trim() == "[DONE]" {
                return Ok(assembly.reply);
            }
            if !data.trim().is_empty() {
                let frame = self.endpoint.parse(&data)?;
                if let Some(cause) = frame["x_groq"]["error"].as_str() {
                    return Err(broken(cause));
                }
                on_text(assembly.add(&frame));
            }
        }
        if assembly.has_ended { Ok(assembly.reply) } else { Err(broken("the stream ended early")) }
    }
}

/// A reply being put together from its chunks.
#[derive(Default)]
struct Assembly {
    reply: Reply,
    /// The server's index of each call, where it gives one.
    indexes: Vec<Option<u64>>,
    has_ended: bool,
}

impl Assembly {
    /// Takes in one chunk, and returns its text.
    fn add(&mut self, frame: &Value) -> &str {
        let usage = [&frame["usage"], &frame["x_groq"]["usage"]].into_iter().find(|usage| usage.is_object());
        if let Some(usage) = usage {
            let tokens = |key: &str| usage[key].as_u64().unwrap_or(0);
            self.reply.input_tokens = tokens("prompt_tokens");
            self.reply.cached_tokens = usage["prompt_tokens_details"]["cached_tokens"].as_u64().unwrap_or(0);
            // Some servers count thinking in the total only.
            self.reply.output_tokens =
                tokens("completion_tokens").max(tokens("total_tokens").saturating_sub(tokens("prompt_tokens")));
        }
        let choice = &frame["choices"][0];
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            self.has_ended = true;
            self.reply.is_cut = matches!(reason, "length" | "model_length") || reason.contains("_filter");
        }
        choice["delta"]["tool_calls"].as_array().into_iter().flatten().for_each(|piece| self.add_to_call(piece));
        let start = self.reply.text.len();
        match &choice["delta"]["content"] {
            Value::String(text) => self.reply.text.push_str(text),
            // Cloudflare sends some tokens as the JSON that they spell.
            token @ (Value::Number(_) | Value::Bool(_)) => self.reply.text.push_str(&token.to_string()),
            _ => {}
        }
        &self.reply.text[start..]
    }

    fn add_to_call(&mut self, piece: &Value) {
        let field = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (index, id, name) = (piece["index"].as_u64(), field(&piece["id"]), field(&piece["function"]["name"]));
        let calls = &mut self.reply.calls;
        let known = self.indexes.iter().rposition(|known| *known == index).filter(|&at| match index {
            _ if !id.is_empty() && !name.is_empty() && !calls[at].id.is_empty() => calls[at].id == id,
            Some(_) => true,
            None => name.is_empty(),
        });
        let at = match known {
            Some(at) => at,
            // A closing piece with nothing in it.
            None if id.is_empty() && name.is_empty() => return,
            None => {
                calls.push(ToolCall { id, ..ToolCall::default() });
                self.indexes.push(index);
                calls.len() - 1
            }
        };
        let call = &mut calls[at];
        if call.name.is_empty() {
            call.name = name;
        }
        match &piece["function"]["arguments"] {
            Value::String(more) => call.arguments.push_str(more),
            Value::Null => {}
            whole => call.arguments = whole.to_string(),
        }
        call.opaque = piece.get("extra_content").filter(|extra| !extra.is_null()).cloned().or(call.opaque.take());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calls(pieces: &[Value]) -> Vec<(String, String)> {
        let mut assembly = Assembly::default();
        for piece in pieces {
            assembly.add(&json!({ "choices": [{ "delta": { "tool_calls": [piece] } }] }));
        }
        assembly.reply.calls.into_iter().map(|call| (call.name, call.arguments)).collect()
    }

    #[test]
    fn pieces_of_calls_join_by_index_or_by_order() {
        let expected = [("read".to_owned(), "{1}".to_owned()), ("glob".to_owned(), "{2}".to_owned())];
        let interleaved = [
            json!({ "index": 0, "id": "a", "function": { "name": "read", "arguments": "{" } }),
            json!({ "index": 1, "id": "b", "function": { "name": "glob", "arguments": "{2" } }),
            json!({ "index": 0, "function": { "arguments": "1}" } }),
            json!({ "index": 1, "function": { "arguments": "}" } }),
            json!({ "index": 2, "id": null, "function": { "name": null } }),
        ];
        assert_eq!(calls(&interleaved), expected);
        let without_index = [
            json!({ "id": "", "function": { "name": "read", "arguments": "{" } }),
            json!({ "function": { "arguments": "1}" } }),
            json!({ "id": "", "function": { "name": "glob", "arguments": "{2}" } }),
        ];
        assert_eq!(calls(&without_index), expected);
        let same_index = [
            json!({ "index": 0, "id": "a", "function": { "name": "read", "arguments": "{1}" } }),
            json!({ "index": 0, "id": "b", "function": { "name": "glob", "arguments": "{2}" } }),
        ];
        assert_eq!(calls(&same_index), expected);
    }

    #[test]
    fn fuzzed_chunks_lose_no_text_and_no_piece_of_a_call() {
        let soups =
            Vec::from_iter(crate::text::soups(&["{", "}", "1", "null", "[]", "-1", "18446744073709551615", "x"]));
        for pieces in soups.chunks(6) {
            let mut assembly = Assembly::default();
            assembly.add(&json!({ "choices": [{ "delta": { "tool_calls": [{ "index": 0, "id": "a", "function": { "name": "read" } }] } }] }));
            for piece in pieces {
                let odd: Value = piece.parse().unwrap_or_default();
                let delta = json!({ "content": piece, "tool_calls": [{ "index": 0, "function": { "arguments": piece } }, odd] });
                assembly.add(&json!({ "usage": { "prompt_tokens": odd, "total_tokens": 1 }, "choices": [{ "delta": delta, "finish_reason": odd }] }));
                assembly.add(&json!({ "choices": odd, "usage": odd }));
            }
            assert_eq!([&assembly.reply.text, &assembly.reply.calls[0].arguments], [&pieces.concat(); 2]);
        }
    }
}

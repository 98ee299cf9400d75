//! Ollama's native API, which unlike its OpenAI one lets zz set the window and forbid silent truncation.

use async_trait::async_trait;
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::http::{Endpoint, body};
use super::{Failure, FailureKind, Listed, Message, Model, OnText, Prompt, Reply, ToolCall, tools_json};
use crate::error::causes;

pub struct Ollama {
    endpoint: Endpoint,
    model: String,
    calls_tools: bool,
    window: u64,
    is_in_the_cloud: bool,
}

async fn show(endpoint: &Endpoint, model: &str) -> Result<Value, Failure> {
    endpoint.json(endpoint.post("/api/show", &json!({ "model": model })).await?).await
}

/// A server too old to list capabilities is taken to have them, and says so later if not.
fn can(shown: &Value, capability: &str) -> bool {
    shown["capabilities"].as_array().is_none_or(|all| all.iter().any(|name| name == capability))
}

/// The installed models. Unless one is named, the default is the first that runs here and calls tools, or else chats.
pub async fn list(endpoint: &Endpoint) -> Result<Vec<Listed>, Failure> {
    let tags = endpoint.json(endpoint.get(&format!("{}/api/tags", endpoint.provider.base)).await?).await?;
    let mut models = Vec::new();
    let mut candidates = Vec::new();
    for tag in tags["models"].as_array().into_iter().flatten() {
        let name = tag["name"].as_str().unwrap_or_default().to_owned();
        let shown = show(endpoint, &name).await.ok();
        let (tools, cloud) = (shown.as_ref().map(|shown| can(shown, "tools")), tag["remote_host"].is_string());
        if !cloud && shown.is_some_and(|shown| can(&shown, "completion")) {
            candidates.push((tools != Some(true), name.clone()));
        }
        models.push(Listed { name, default: false, tools, size: tag["size"].as_u64(), cloud });
    }
    let best = candidates.into_iter().min_by_key(|(lacks_tools, _)| *lacks_tools).map(|(_, name)| name);
    let default = endpoint.provider.model.clone().or(best).unwrap_or_default();
    for model in &mut models {
        model.default = model.name == default || model.name.strip_suffix(":latest") == Some(&default);
    }
    Ok(models)
}

impl Ollama {
    pub async fn connect(endpoint: Endpoint) -> Result<Self, Failure> {
        let model = match &endpoint.provider.model {
            Some(model) => model.clone(),
            None => list(&endpoint).await?.into_iter().find(|model| model.default).map(|model| model.name).ok_or_else(
                || {
                    let hint = "Install one, such as with `ollama pull gemma4`, or choose another `--provider`.";
                    Failure::new(FailureKind::Setup, "Ollama has no chat model installed.".into(), hint)
                },
            )?,
        };
        let shown = show(&endpoint, &model).await?;
        let mut facts = shown["model_info"].as_object().into_iter().flatten();
        let trained = facts.find(|(key, _)| key.ends_with(".context_length")).and_then(|(_, tokens)| tokens.as_u64());
        let window = trained.unwrap_or(u64::MAX).min(endpoint.provider.context_window.unwrap_or(32_768));
        let is_in_the_cloud =
            shown["remote_host"].is_string() || model.ends_with(":cloud") || model.ends_with("-cloud");
        Ok(Self { calls_tools: can(&shown, "tools"), endpoint, model, window, is_in_the_cloud })
    }

    fn request(&self, prompt: Prompt<'_>) -> Value {
        let longest = self.endpoint.provider.max_tokens.unwrap_or(self.window / 2);
        let mut request = json!({
            "model": self.model,
            "messages": prompt.messages.iter().map(message_json).collect::<Value>(),
            "stream": true,
            // By default Ollama drops whatever does not fit, and says nothing.
            "truncate": false,
            "shift": false,
            "options": { "num_ctx": self.window, "num_predict": longest, "repeat_penalty": 1 },
        });
        if let Some(temperature) = self.endpoint.provider.temperature {
            request["options"]["temperature"] = temperature.into();
        }
        if !prompt.tools.is_empty() {
            request["tools"] = tools_json(prompt.tools);
        }
        request
    }
}

fn message_json(message: &Message) -> Value {
    let call_json =
        |call: &ToolCall| json!({ "id": call.id, "function": { "name": call.name, "arguments": call.input() } });
    let mut json = message.to_json(call_json);
    if let Message::ToolResult { name, .. } = message {
        json["tool_name"] = name.as_str().into();
    }
    json
}

#[async_trait]
impl Model for Ollama {
    fn label(&self) -> String {
        format!("ollama/{}", self.model)
    }

    fn calls_tools(&self) -> bool {
        self.calls_tools
    }

    fn window(&self) -> Option<u64> {
        Some(self.window)
    }

    fn is_on_this_machine(&self) -> bool {
        !self.is_in_the_cloud && crate::net::is_on_this_machine(&self.endpoint.provider.base)
    }

    async fn stream(&self, prompt: Prompt<'_>, on_text: OnText<'_>) -> Result<Reply, Failure> {
        let response = self.endpoint.post("/api/chat", &self.request(prompt)).await?;
        let mut lines = FramedRead::new(StreamReader::new(body(response)), LinesCodec::new());
        let mut reply = Reply::default();
        while let Some(line) = lines.next().await {
            let line = line.map_err(|cause| Failure::broken_stream(&self.endpoint.provider, &causes(&cause)))?;
            if line.trim().is_empty() {
                continue;
            }
            let frame = self.endpoint.parse(&line)?;
            let text = frame["message"]["content"].as_str().unwrap_or_default();
            on_text(text);
            reply.text.push_str(text);
            reply.calls.extend(frame["message"]["tool_calls"].as_array().into_iter().flatten().map(|call| ToolCall {
                id: call["id"].as_str().unwrap_or_default().to_owned(),
                name: call["function"]["name"].as_str().unwrap_or_default().to_owned(),
                arguments: call["function"]["arguments"].to_string(),
                opaque: None,
            }));
            if frame["done"] == true {
                reply.is_cut = frame["done_reason"] == "length";
                reply.input_tokens = frame["prompt_eval_count"].as_u64().unwrap_or(0);
                reply.cached_tokens = frame["prompt_eval_cached_count"].as_u64().unwrap_or(0);
                reply.output_tokens = frame["eval_count"].as_u64().unwrap_or(0);
                return Ok(reply);
            }
        }
        Err(Failure::broken_stream(&self.endpoint.provider, "the stream ended early"))
    }
}

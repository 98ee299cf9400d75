//! Model APIs. Each adapter streams one reply; retrying is written once, here.

mod anthropic;
mod failure;
mod http;
mod ollama;
mod openai;
mod settings;

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use failure::{Failure, FailureKind};
pub use settings::{Choice, PROVIDER_NAMES, Provider};

use crate::protocol::Event;

/// On the low side, as code runs.
pub const BYTES_PER_TOKEN: usize = 3;
const MAX_TRIES: u32 = 5;
/// A longer wait than this is not slept through while a claim is held.
const MAX_RETRY_WAIT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    System(String),
    User(String),
    Assistant {
        text: String,
        calls: Vec<ToolCall>,
        /// The turn as Anthropic sent it, if it has thinking, which has to go back whole.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        blocks: Vec<Value>,
    },
    ToolResult {
        call_id: String,
        name: String,
        text: String,
        is_error: bool,
    },
}

impl Message {
    pub fn said(text: String) -> Self {
        Self::Assistant { text, calls: Vec::new(), blocks: Vec::new() }
    }

    /// The shape that OpenAI and Ollama share. They differ in how a call is written.
    fn to_json(&self, call_json: impl Fn(&ToolCall) -> Value) -> Value {
        match self {
            Self::System(text) => json!({ "role": "system", "content": text }),
            Self::User(text) => json!({ "role": "user", "content": text }),
            Self::Assistant { text, calls, .. } if calls.is_empty() => json!({ "role": "assistant", "content": text }),
            Self::Assistant { text, calls, .. } => {
                json!({ "role": "assistant", "content": text, "tool_calls": calls.iter().map(call_json).collect::<Value>() })
            }
            Self::ToolResult { call_id, text, .. } => {
                json!({ "role": "tool", "tool_call_id": call_id, "content": text })
            }
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON as the model wrote it, which may not parse.
    pub arguments: String,
    /// Fields that the provider needs back unchanged, such as Gemini's thought signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Value>,
}

impl ToolCall {
    /// Empty if it is malformed: a server that parses the history refuses all of it over one such call.
    pub fn input(&self) -> serde_json::Map<String, Value> {
        serde_json::from_str(&self.arguments).unwrap_or_default()
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct ToolSpec {
    pub name: Cow<'static, str>,
    pub description: Cow<'static, str>,
    pub parameters: Value,
}

/// OpenAI and Ollama declare tools in this shape.
fn tools_json(tools: &[ToolSpec]) -> Value {
    tools.iter().map(|tool| json!({ "type": "function", "function": tool })).collect()
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub blocks: Vec<Value>,
    /// It was stopped by a limit or a filter, so nothing in it may be acted on.
    pub is_cut: bool,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The part of the input that came from the provider's cache.
    pub cached_tokens: u64,
}

impl Reply {
    pub fn usage(&self, model: String) -> Event {
        Event::Usage { input: self.input_tokens, output: self.output_tokens, cached: self.cached_tokens, model }
    }
}

#[derive(Clone, Copy)]
pub struct Prompt<'a> {
    pub messages: &'a [Message],
    pub tools: &'a [ToolSpec],
}

pub type OnText<'a> = &'a (dyn Fn(&str) + Sync);

#[async_trait]
pub trait Model: Send + Sync {
    /// Such as "ollama/gemma4".
    fn label(&self) -> String;
    fn calls_tools(&self) -> bool {
        true
    }
    /// How many tokens a conversation may have, if that is known.
    fn window(&self) -> Option<u64> {
        None
    }
    /// Whether what it is sent stays here, and costs nothing.
    fn is_on_this_machine(&self) -> bool;
    /// One try. A stream that breaks off is a failure, never a short reply.
    async fn stream(&self, prompt: Prompt<'_>, on_text: OnText<'_>) -> Result<Reply, Failure>;
}

/// A model that `zz models` lists.
#[derive(Debug, Serialize)]
pub struct Listed {
    pub name: String,
    pub default: bool,
    pub tools: Option<bool>,
    pub size: Option<u64>,
    /// Served from the provider's cloud, although the server is local.
    pub cloud: bool,
}

/// A model, and what takes its place in an outage.
#[derive(Clone)]
pub struct Connected {
    pub model: Arc<dyn Model>,
    fallback: Option<Box<Provider>>,
    /// Why this is not the model that was asked for.
    pub note: Option<String>,
}

impl From<Arc<dyn Model>> for Connected {
    fn from(model: Arc<dyn Model>) -> Self {
        Self { model, fallback: None, note: None }
    }
}

impl Connected {
    /// The fallback, if there is one and `failure` calls for it.
    pub async fn after(&self, failure: Failure) -> Result<Self, Failure> {
        fall_back(self.fallback.as_deref(), failure).await
    }
}

async fn fall_back(fallback: Option<&Provider>, failure: Failure) -> Result<Connected, Failure> {
    let Some(fallback) = fallback.filter(|_| failure.is_outage()) else { return Err(failure) };
    let Ok(model) = fallback.connect().await else { return Err(failure) };
    Ok(Connected { note: Some(format!("{} Carrying on with {}.", failure.error, model.label())), ..model.into() })
}

impl Provider {
    pub async fn connect_or_fall_back(&self) -> Result<Connected, Failure> {
        match self.connect().await {
            Ok(model) => Ok(Connected { fallback: self.fallback.clone(), ..model.into() }),
            Err(failure) => fall_back(self.fallback.as_deref(), failure).await,
        }
    }

    pub async fn connect(&self) -> Result<Arc<dyn Model>, Failure> {
        let endpoint = http::Endpoint::new(self)?;
        Ok(match self.name {
            "ollama" => Arc::new(ollama::Ollama::connect(endpoint).await?),
            "anthropic" => Arc::new(anthropic::Anthropic::new(endpoint)),
            _ => Arc::new(openai::OpenAi::new(endpoint)),
        })
    }

    pub async fn list_models(&self) -> Result<Vec<Listed>, Failure> {
        let endpoint = http::Endpoint::new(self)?;
        let (url, list, name) = match self.name {
            "ollama" => return ollama::list(&endpoint).await,
            "anthropic" => (format!("{}/v1/models?limit=1000", self.base), "data", "id"),
            // Its OpenAI-compatible part has no list.
            "cloudflare" => (
                format!("{}/models/search?task=Text%20Generation", self.base.trim_end_matches("/v1")),
                "result",
                "name",
            ),
            _ => (format!("{}/models", self.base), "data", "id"),
        };
        let listing = endpoint.json(endpoint.get(&url).await?).await?;
        let names = listing[list].as_array().into_iter().flatten().filter_map(|model| model[name].as_str());
        let listed = |name: &str| {
            let name = if self.name == "gemini" { name.trim_start_matches("models/") } else { name };
            let default = self.model.as_deref() == Some(name);
            Listed { name: name.to_owned(), default, tools: None, size: None, cloud: false }
        };
        Ok(names.map(listed).collect())
    }
}

/// Whether the provider fails on the simplest request too.
pub async fn probe(model: &dyn Model) -> Result<(), Failure> {
    let messages = [Message::User("Reply with the word OK.".to_owned())];
    model.stream(Prompt { messages: &messages, tools: &[] }, &|_| {}).await.map(drop)
}

/// A reply, trying again after failures that tend to pass. `on_retry` hears of each wait.
pub async fn reply(
    model: &dyn Model,
    prompt: Prompt<'_>,
    on_text: OnText<'_>,
    on_retry: impl Fn(&Failure, Duration),
) -> Result<Reply, Failure> {
    let mut tries = 0;
    loop {
        let failure = match model.stream(prompt, on_text).await {
            Ok(mut reply) => {
                if reply.input_tokens == 0 && reply.output_tokens == 0 {
                    // A server that counts nothing would otherwise be bound by no budget.
                    let tokens = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
                    reply.input_tokens = tokens(serde_json::to_vec(prompt.messages).map_or(0, |json| json.len()));
                    reply.output_tokens =
                        tokens(reply.text.len() + reply.calls.iter().map(|call| call.arguments.len()).sum::<usize>());
                }
                // Some servers number each reply's calls from the start.
                let earlier = prompt.messages.iter().filter_map(|message| match message {
                    Message::ToolResult { call_id, .. } => Some(call_id.clone()),
                    _ => None,
                });
                let mut ids: HashSet<_> = earlier.filter(|_| reply.blocks.is_empty()).collect();
                for call in reply.calls.iter_mut().filter(|call| call.id.is_empty() || !ids.insert(call.id.clone())) {
                    call.id = format!("call_{}", crate::protocol::short_id());
                }
                return Ok(reply);
            }
            Err(failure) => failure,
        };
        tries += 1;
        let backoff = Duration::from_millis(250 << tries).mul_f64(1.0 - fastrand::f64() / 4.0);
        let wait = match failure.kind {
            FailureKind::Busy | FailureKind::Broken if tries < MAX_TRIES => failure.retry_after.unwrap_or(backoff),
            FailureKind::Unreachable if tries < 3 => backoff,
            FailureKind::Stalled if tries < 2 => backoff,
            // Taken for an outage, a request that always breaks the server would hold up the whole queue for ever.
            FailureKind::Broken if tries == MAX_TRIES && probe(model).await.is_ok() => Duration::ZERO,
            FailureKind::Broken if tries > MAX_TRIES => {
                let error = failure.error.hint("It answers other requests. Reword the task, or try another `--model`.");
                return Err(Failure { kind: FailureKind::Rejected, error, ..failure });
            }
            // Charged to the Ask, a refusal of every request would leave the whole queue stuck.
            FailureKind::Rejected if probe(model).await.is_err_and(|it| it.kind == FailureKind::Rejected) => {
                let error = failure.error.hint("It refuses every request. Check the model and its settings.");
                return Err(Failure { kind: FailureKind::RefusesAll, error, ..failure });
            }
            _ => return Err(failure),
        };
        if wait > MAX_RETRY_WAIT {
            return Err(failure);
        }
        on_retry(&failure, wait);
        tokio::time::sleep(wait).await;
    }
}

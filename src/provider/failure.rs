//! What a provider's error means for the caller.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::Provider;
use crate::error::Error;
use crate::net::{retry_time, seconds};
use crate::secrets::Secrets;
use crate::text;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    Unreachable,
    /// Overload or a rate limit.
    Busy,
    /// An internal error or a broken stream, which the server or this very request may have caused.
    Broken,
    /// The server fell silent.
    Stalled,
    /// A bad key, a missing model or a spent quota. No Ask can succeed until the user acts.
    Setup,
    /// It refuses even the simplest request, so its settings are likely wrong.
    RefusesAll,
    ContextTooLong,
    NoToolSupport,
    /// The server checked the model's tool call itself, and found it wrong.
    BadToolCall,
    /// This request was refused, though others may not be.
    Rejected,
}

#[derive(Debug, Clone)]
pub struct Failure {
    pub kind: FailureKind,
    pub error: Error,
    /// The wait that the server asked for.
    pub retry_after: Option<Duration>,
}

const TOO_LONG: [&str; 10] = [
    "context_length_exceeded",
    "exceeded this model context window",
    "exceeds the available context",
    "exceeds the context length",
    "exceeds the context window",
    "input token count",
    "longer than the context length",
    "maximum context length",
    "prompt is too long",
    "reduce the length of the messages",
];
const QUOTA_SPENT: [&str; 9] = [
    "insufficient_quota",
    "limit: 0",
    "perday",
    "spend_limit",
    "credit balance",
    "usage limits",
    "tokens per day",
    "\"code\":3036",
    "\"internalcode\":3036",
];

impl Failure {
    pub fn new(kind: FailureKind, message: String, hint: impl Into<String>) -> Self {
        Self { kind, error: Error::failed(message).hint(hint), retry_after: None }
    }

    pub(super) fn broken_stream(provider: &Provider, cause: &str) -> Self {
        if cause.contains("timed out") {
            let message = format!("{} sent nothing for {}.", provider.name, text::brief_duration(provider.patience));
            return Self::new(
                FailureKind::Stalled,
                message,
                "Check the server, or raise `stall_seconds` in config.json.",
            );
        }
        let message = format!("The reply from {} broke off: {cause}.", provider.name);
        Self::new(FailureKind::Broken, message, "Check the server and the connection to it.")
    }

    pub fn retry_note(&self, wait: Duration) -> String {
        format!("{} Trying again in {:.1}s.", self.error, wait.as_secs_f64())
    }

    /// Whether the provider is at fault rather than the Ask.
    pub fn is_outage(&self) -> bool {
        use FailureKind::{Broken, Busy, RefusesAll, Setup, Stalled, Unreachable};
        matches!(self.kind, Unreachable | Busy | Broken | Stalled | Setup | RefusesAll)
    }

    /// Whether waiting would not help.
    pub fn needs_the_user(&self) -> bool {
        matches!(self.kind, FailureKind::Setup | FailureKind::RefusesAll)
    }

    pub(super) fn is_rejection_of(&self, words: &str) -> bool {
        self.kind == FailureKind::Rejected && self.error.message.contains(words)
    }

    /// An error object that arrived inside a stream, after a 200.
    pub(super) fn in_stream(provider: &Provider, frame: &Value) -> Self {
        let status = ["status_code", "code"]
            .iter()
            .find_map(|key| frame["error"][key].as_u64())
            .filter(|code| (400..600).contains(code));
        let status = status.unwrap_or(match frame["error"]["type"].as_str() {
            Some("overloaded_error") => 529,
            Some("rate_limit_error") => 429,
            _ => 500,
        });
        Self::from_response(provider, status as u16, &HeaderMap::new(), &frame.to_string())
    }

    pub(super) fn from_response(provider: &Provider, status: u16, headers: &HeaderMap, body: &str) -> Self {
        let lower = body.to_lowercase();
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
        let is_passing =
            header("x-should-retry").map_or(matches!(status, 408 | 409 | 429 | 498 | 500..), |value| value == "true");
        let model = provider.model.as_deref().unwrap_or("<name>");
        let (kind, hint) = if mentions(&TOO_LONG) && status != 429
            || status == 413
            || mentions(&["tokens must be reduced"])
        {
            (FailureKind::ContextTooLong, "Split the task, or use a model with a larger window.".to_owned())
        } else if mentions(&["does not support tools", "tool choice requires"]) {
            (FailureKind::NoToolSupport, "Choose another model with `--model`.".to_owned())
        } else if mentions(&["tool_use_failed", "output_parse_failed", "error parsing tool call"]) {
            (FailureKind::BadToolCall, "Choose a more capable model with `--model`.".to_owned())
        } else if status == 402 || (matches!(status, 400 | 429) && mentions(&QUOTA_SPENT)) {
            (FailureKind::Setup, "The account's quota is spent. Add credit, or choose another `--provider`.".to_owned())
        } else if status == 403 && mentions(&[":5035"]) {
            (FailureKind::Setup, "That model needs a paid plan. Pick one of `zz models` with `--model`.".to_owned())
        } else if status == 401 && provider.is_ollama() && crate::net::is_on_this_machine(&provider.address()) {
            (FailureKind::Setup, "That model runs in Ollama's cloud. Run `ollama signin`.".to_owned())
        } else if matches!(status, 401 | 403) || (status == 400 && mentions(&["api key", "api_key"])) {
            (FailureKind::Setup, format!("Check the key in {}.", provider.key.0))
        } else if status == 404 && provider.is_ollama() {
            (
                FailureKind::Setup,
                format!("Install it with `ollama pull {model}`, or pick one of `zz models` with `--model`."),
            )
        } else if matches!(status, 300..400 | 404 | 405)
            || (status == 400 && mentions(&["no such model", "model_not_found", "model_decommissioned", ":5007"]))
        {
            (
                FailureKind::Setup,
                format!(
                    "Check the address {}, and pick a model of `zz models` with `--model` or ZZ_MODEL.",
                    provider.address()
                ),
            )
        } else if is_passing {
            let kind = if status == 500 { FailureKind::Broken } else { FailureKind::Busy };
            (kind, "Try again later, or with fewer `--jobs`.".to_owned())
        } else {
            (FailureKind::Rejected, "Try another model.".to_owned())
        };
        let said = text::headline(&Secrets::new(provider.secrets()).mask(&error_text(body)), 400);
        let message = format!("{} answered {status}: {}.", provider.name, said.trim_end_matches('.'));
        let retry_after = header("retry-after-ms").and_then(|millis| seconds(millis).map(|wait| wait / 1000));
        let retry_after = retry_after.or_else(|| header("retry-after").and_then(retry_time));
        // Gemini says it only in words.
        let in_words = || seconds(lower.split_once("retry in ")?.1.split_once('s')?.0);
        Self { retry_after: retry_after.or_else(in_words), ..Self::new(kind, message, hint) }
    }
}

/// Each provider keeps the words of an error in a different place.
fn error_text(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let places = ["/error", "/error/message", "/0/error/message", "/errors/0/message", "/message"];
    places.iter().find_map(|place| json.pointer(place)?.as_str()).unwrap_or(body).to_owned()
}

//! A run as JSON on stdout: one object at its end, or a line for each event in one of three protocols.

mod anthropic;
mod messages;
mod native;
mod openai;
mod summary;

use serde_json::{Map, Value, json};

pub use summary::{Tally, metadata};

use crate::agent::flow::Outcome;
use crate::protocol::{Event, Timestamp};
use crate::text;

#[derive(Debug, Clone, Copy, Default, PartialEq, strum::EnumString)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Format {
    #[default]
    Text,
    Json,
    StreamJson,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Profile {
    #[default]
    Native,
    Anthropic,
    Openai,
}

/// What is left out unless it is asked for.
#[derive(Debug, Clone, Copy, Default)]
pub struct Payloads {
    pub tool_input: bool,
    pub tool_output: bool,
    pub decisions: bool,
}

/// What is known of a run before it starts. Less is, of one that is refused.
#[derive(Debug, Clone, Default)]
pub struct Header {
    pub session_id: String,
    pub repo_path: String,
    pub instruction: Option<String>,
    pub model: String,
    pub tools: Vec<std::borrow::Cow<'static, str>>,
    pub is_yolo: bool,
    pub audit_path: Option<String>,
    pub payloads: Payloads,
}

/// A run as far as it has come.
pub struct Report {
    pub header: Header,
    pub tally: Tally,
    /// Where `--export-patch` put the change.
    pub patch_artifact: Option<Value>,
}

impl Report {
    pub fn new(header: Header) -> Self {
        Self { header, tally: Tally::new(), patch_artifact: None }
    }
}

/// Each method gives the lines to print.
pub trait Protocol: Send {
    fn start(&mut self, _: &Report) -> Vec<Value> {
        Vec::new()
    }

    fn event(&mut self, _: &Report, _: &Event) -> Vec<Value> {
        Vec::new()
    }

    /// If not `has_run`, it was refused before it could begin.
    fn end(&mut self, report: &Report, outcome: &Outcome, has_run: bool) -> Vec<Value>;
}

pub fn protocol(format: Format, profile: Profile) -> Option<Box<dyn Protocol>> {
    Some(match (format, profile) {
        (Format::Text, _) => return None,
        (Format::Json, _) => Box::new(summary::Summary),
        (_, Profile::Native) => Box::<native::Native>::default(),
        (_, Profile::Anthropic) => Box::<anthropic::Anthropic>::default(),
        (_, Profile::Openai) => Box::<openai::OpenAi>::default(),
    })
}

fn now() -> String {
    format!("{:.3}", Timestamp::now())
}

fn uuid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    format!("{}-{}-4{}-a{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}

/// `object` with the fields of `more`, and without those of them that are null.
fn with(mut object: Value, more: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (object.as_object_mut(), more) {
        fields.extend(more.into_iter().filter(|(_, value)| !value.is_null()));
    }
    object
}

/// A call's input, cut to a size that a log can hold.
pub(super) fn abridged(input: &Map<String, Value>) -> Value {
    const MOST: usize = 40;
    fn cut(value: &Value, depth: usize) -> Value {
        match value {
            Value::String(text) => text::abridge(text, 4000).into(),
            Value::Array(_) | Value::Object(_) if depth == 0 => json!("[cut]"),
            Value::Array(items) => items.iter().take(MOST).map(|item| cut(item, depth - 1)).collect(),
            Value::Object(fields) => fields.iter().take(MOST).map(|(key, it)| (key, cut(it, depth - 1))).collect(),
            other => other.clone(),
        }
    }
    input.iter().take(MOST).map(|(key, value)| (key, cut(value, 4))).collect()
}

//! Jinja, with `event` as its one variable. What an event says is a value, and never evaluated.

use std::io::Write;
use std::sync::LazyLock;

use minijinja::machinery::{Instruction, Token, get_compiled_template, tokenize};
use minijinja::tests::{is_filter, is_test};
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::protocol::{ProjectEvent, limits};

pub const EVENT_FIELDS: [&str; 9] =
    ["id", "type", "event_type", "source", "payload", "timestamp", "timestamp_ms", "idempotency_key", "caused_by"];
const MAX_TAG_TOKENS: usize = 500;
const STEPS: u64 = 5_000_000;
const MAX_BYTES: usize = 4 * limits::PAYLOAD_BYTES;

static PROMPTS: LazyLock<Environment<'static>> = LazyLock::new(|| environment(UndefinedBehavior::Chainable));
/// A key that lacked a field would be every such event's key.
static KEYS: LazyLock<Environment<'static>> = LazyLock::new(|| environment(UndefinedBehavior::SemiStrict));

fn environment(undefined: UndefinedBehavior) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(undefined);
    environment.set_fuel(Some(STEPS));
    environment.set_debug(false);
    minijinja_contrib::add_to_environment(&mut environment);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment
}

/// The event as a template and a webhook get it.
pub fn view_of(event: &ProjectEvent) -> Value {
    json!({
        "id": event.id,
        "type": event.event_type,
        "event_type": event.event_type,
        "source": event.source,
        "timestamp": event.at,
        "timestamp_ms": event.at.as_millisecond(),
        "idempotency_key": event.idempotency_key,
        "caused_by": event.cause.as_ref().map(|cause| &cause.event),
        "payload": event.payload,
    })
}

struct Capped(Vec<u8>);

impl Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_BYTES {
            return Err(std::io::Error::other(format!("the limit is {MAX_BYTES} bytes")));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn render(environment: &Environment<'_>, source: &str, event: Value) -> Result<String, minijinja::Error> {
    let mut output = Capped(Vec::new());
    environment.template_from_str(source)?.render_captured_to(Serde(json!({ "event": event })), &mut output)?;
    Ok(String::from_utf8_lossy(&output.0).into_owned())
}

fn cause_of(error: &minijinja::Error) -> String {
    let detail = std::error::Error::source(error).map(ToString::to_string).or(error.detail().map(str::to_owned));
    detail.map_or_else(|| error.kind().to_string(), |detail| format!("{}: {detail}", error.kind()))
}

pub fn prompt(source: &str, event: &ProjectEvent) -> Result<String> {
    render(&PROMPTS, source, view_of(event)).map_err(|error| {
        let line = error.line().unwrap_or(1);
        Error::invalid(format!("Line {line} of the instructions does not work on this event: {}.", cause_of(&error)))
    })
}

/// Names a conversation, or makes an idempotency key. `{a.b}` is short for `{{ event.payload.a.b }}`.
#[derive(Debug, Clone)]
pub struct KeyTemplate {
    pub written: String,
    pub jinja: String,
}

impl KeyTemplate {
    pub fn new(written: &str) -> Self {
        static FIELD: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\{ *(event\.)?([^{} ]*) *\}").ok());
        let step = |name: &str| match name.contains('-') {
            true => format!("[{name:?}]"),
            false => format!(".{name}"),
        };
        let expand = |field: &Captures<'_>| {
            let root = if field.get(1).is_some() { "event" } else { "event.payload" };
            format!("{{{{ {root}{} }}}}", field[2].split('.').map(step).collect::<String>())
        };
        let short = FIELD.as_ref().filter(|_| !written.contains("{{") && !written.contains("{%"));
        Self {
            written: written.to_owned(),
            jinja: short.map_or(written.into(), |it| it.replace_all(written, expand)).into(),
        }
    }

    pub fn render(&self, event: &ProjectEvent) -> Result<String> {
        let rendered = render(&KEYS, &self.jinja, view_of(event)).map_err(|error| cause_of(&error));
        let rendered = rendered.and_then(|key| if key.trim().is_empty() { Err("it is empty".into()) } else { Ok(key) });
        rendered.map_err(|cause| Error::invalid(format!("The event lacks what `{}` needs ({cause}).", self.written)))
    }
}

/// What a template takes from outside.
#[derive(Default)]
pub struct Needs {
    /// Such as `event.payload.path`.
    pub variables: Vec<String>,
    /// The filters and tests that there are none of: the line, the name, and which of the two.
    pub unknown: Vec<(usize, String, &'static str)>,
}

/// An expression is compiled by recursion, as deep as it is long.
fn check_tag_lengths(source: &str) -> Result<(), (usize, String)> {
    let mut length = 0;
    for (token, span) in tokenize(source, false, Default::default()).map_while(Result::ok) {
        length = if matches!(token, Token::VariableStart | Token::BlockStart) { 0 } else { length + 1 };
        if length > MAX_TAG_TOKENS {
            return Err((span.start_line.into(), format!("a tag has over {MAX_TAG_TOKENS} words and signs")));
        }
    }
    Ok(())
}

/// Fails with the line and cause of a fault.
pub fn needs(source: &str) -> Result<Needs, (usize, String)> {
    check_tag_lengths(source)?;
    let template = PROMPTS.template_from_str(source).map_err(|it| (it.line().unwrap_or(1), cause_of(&it)))?;
    // Rendering looks filters and tests up only when it reaches them.
    let (code, state) = (&get_compiled_template(&template).instructions, PROMPTS.empty_state());
    let unknown = (0..).map_while(|at| Some((at, code.get(at)?))).filter_map(|(at, step)| {
        let (name, kind) = match step {
            Instruction::ApplyFilter(name, ..) if !is_filter(&state, name) => (name, "filter"),
            Instruction::PerformTest(name, ..) if !is_test(&state, name) => (name, "test"),
            _ => return None,
        };
        Some((code.get_line(at).unwrap_or(1), name.to_string(), kind))
    });
    let is_built_in = |name: &String| PROMPTS.globals().any(|(global, _)| name.split('.').next() == Some(global));
    let mut names = Vec::from_iter(template.undeclared_variables(true).into_iter().filter(|name| !is_built_in(name)));
    names.sort();
    Ok(Needs { variables: names, unknown: unknown.collect() })
}

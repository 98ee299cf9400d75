//! The bounds on what the queue accepts and on what one task may use.

use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};

/// How many of the history's latest entries a watcher keeps.
pub const FEED_ENTRIES: usize = 100_000;
/// Fits in one environment variable, which Linux caps at 128 KiB.
pub const TEXT_BYTES: usize = 100_000;
/// A message in chat, pastes included.
pub const DRAFT_BYTES: usize = 16 << 20;
pub const PAYLOAD_BYTES: usize = 1 << 20;
/// JSON parsers give up at 128, and a payload is read back inside other values.
pub const PAYLOAD_DEPTH: usize = 64;
/// A request to a hub's API.
pub const BODY_BYTES: usize = 64 << 20;
/// How many items a list has, where its request does not say.
pub const PAGE: usize = 50;
pub const TASKS_PER_POST: usize = 100_000;
/// A list of tasks or a config file.
pub const INPUT_FILE_BYTES: u64 = 32 << 20;
/// Tries at one task, follow-ups included, before it is put in front of a person.
pub const ATTEMPTS: u32 = 3;
/// A worker's death is rarely the Ask's fault, so it has a looser bound of its own.
pub const LOST_WORKERS: u32 = 10;
/// Times that a task's conflicts are resolved, and others still land first, before a person is asked.
pub const CONFLICTS: usize = 20;
/// Changes that are verified and landed together.
pub const BATCH: u64 = 100;
pub const SUBTASKS: usize = 16;
/// A sub-task's sub-task is not split again.
pub const SPLIT_DEPTH: u32 = 2;
pub const TOKENS_PER_TASK: u64 = 10_000_000;
/// One message of ACP, A2A or MCP.
pub const MESSAGE_BYTES: usize = 16 << 20;
/// With zz's own, under the 128 that providers allow.
pub const MCP_TOOLS: usize = 110;
pub const INSIGHTS: usize = 200;
pub const INSIGHT_BYTES: usize = 1000;
pub const POLICY_RULES: usize = 200;
pub const REVERTS: usize = 1000;
pub const DROPPED_LIFE: std::time::Duration = std::time::Duration::from_secs(30 * 86_400);
/// Events and Asks from one run of a standing agent.
pub const RESULTS_PER_RUN: usize = 100;

pub fn is_nested_deeper(value: &Value, levels: usize) -> bool {
    let is_too_deep = |inner| levels == 0 || is_nested_deeper(inner, levels - 1);
    match value {
        Value::Array(items) => items.iter().any(is_too_deep),
        Value::Object(fields) => fields.values().any(is_too_deep),
        _ => false,
    }
}

pub fn check_payload(payload: &Value) -> Result<()> {
    if is_nested_deeper(payload, PAYLOAD_DEPTH) {
        return Err(
            Error::invalid(format!("The payload is nested more than {PAYLOAD_DEPTH} levels deep.")).hint("Flatten it.")
        );
    }
    if payload.to_string().len() > PAYLOAD_BYTES {
        let error = Error::invalid(format!("The payload is over the limit of {PAYLOAD_BYTES} bytes."));
        return Err(error.hint("Keep large data in a file, and name its path instead."));
    }
    Ok(())
}

pub fn body_too_large(limit: usize) -> Error {
    Error::new(ErrorKind::TooLarge, format!("The request is over the hub's limit of {limit} bytes."))
        .hint("Send it in several parts.")
}

/// Checks text that a person or a model wrote for the queue. `what` names it in the error.
pub fn check_text(what: &str, text: &str) -> Result<()> {
    if text.trim().is_empty() {
        return Err(Error::invalid(format!("The {what} is empty.")).hint("Write it in a sentence or two."));
    }
    if text.len() > TEXT_BYTES {
        let error = Error::invalid(format!("The {what} is too long: the limit is {TEXT_BYTES} bytes."));
        return Err(error.hint("Commit long material to the repo as a file, and name that file instead."));
    }
    if text.contains('\0') {
        return Err(Error::invalid(format!("The {what} holds a NUL byte.")).hint("Give it as plain text."));
    }
    Ok(())
}

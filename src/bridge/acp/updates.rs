//! The engine's events as ACP's session updates.

use std::path::PathBuf;

use serde_json::{Map, Value, json};

use crate::git::Git;
use crate::protocol::{Event, FileDiff, FileStep, Level, Stage, ToolStatus, short_id};
use crate::text;

const SHOWN_BYTES: usize = 20_000;
const DIFFED_BYTES: u64 = 1 << 20;

pub struct Updates {
    root: PathBuf,
    /// Of a conversation's past, which has no pieces of replies and no starts of calls.
    is_replay: bool,
    has_streamed: bool,
    is_after_words: bool,
    /// The call that is under way or was last, with its result.
    call: Value,
    has_plan: bool,
}

fn text_content(text: &str) -> Value {
    json!({ "type": "content", "content": { "type": "text", "text": text::abridge(text, SHOWN_BYTES) } })
}

pub fn message(text: &str) -> Value {
    json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } })
}

fn kind_of(tool: &str) -> &'static str {
    match tool {
        "read" | "ladder_read" => "read",
        "grep" | "glob" | "ladder_search" => "search",
        "edit" | "write" => "edit",
        "delete" => "delete",
        "bash" => "execute",
        _ => "other",
    }
}

fn plan(changing: &str, verifying: &str) -> Value {
    let entry = |content, status| json!({ "content": content, "priority": "medium", "status": status });
    json!({ "sessionUpdate": "plan", "entries": [entry("Make the change", changing), entry("Verify it", verifying)] })
}

impl Updates {
    pub fn new(root: PathBuf, is_replay: bool) -> Self {
        Self { root, is_replay, has_streamed: false, is_after_words: false, call: Value::Null, has_plan: false }
    }

    /// What a request for permission is about.
    pub fn call(&self) -> &Value {
        &self.call
    }

    fn begin_call(&mut self, name: &str, subject: &str, input: Map<String, Value>) -> Value {
        let path = input
            .get("path")
            .and_then(Value::as_str)
            .map(|path| json!({ "path": self.root.join(path).to_string_lossy() }));
        let title = if name == "bash" { subject.to_owned() } else { format!("{name} {subject}") };
        // A provider's ids can repeat from one turn to the next.
        self.call = json!({
            "toolCallId": format!("{}{}", short_id(), short_id()), "title": text::headline(&title, 200), "kind": kind_of(name),
            "status": "pending", "rawInput": input, "locations": Vec::from_iter(path),
        });
        self.is_after_words = false;
        let mut update = self.call.clone();
        update["sessionUpdate"] = "tool_call".into();
        update
    }

    fn update_call(&mut self, field: &str, value: Value) -> Value {
        self.call[field] = value;
        let mut update = json!({ "sessionUpdate": "tool_call_update", "toolCallId": self.call["toolCallId"], "status": self.call["status"] });
        self.call.get("content").into_iter().for_each(|content| update["content"] = content.clone());
        update
    }

    fn end_call(&mut self, went_well: bool, output: &str) -> Value {
        self.call["status"] = if went_well { "completed" } else { "failed" }.into();
        self.update_call("content", json!([text_content(output)]))
    }

    /// Whole files, if they are text of a fair size and git has them. Else the hunks.
    fn diff(&self, git: Option<&Git>, file: &FileDiff, steps: &[FileStep]) -> Value {
        let text_of = |version: &Option<(u32, String)>| {
            let Some((_, id)) = version else { return Some(None) };
            let (git, id) = (git?, id.parse().ok()?);
            git.size_of(id).ok()?.filter(|size| *size <= DIFFED_BYTES)?;
            String::from_utf8(git.blob(id).ok()?).ok().map(Some)
        };
        let step = steps.iter().find(|step| step.path == file.path.as_bytes());
        match step.and_then(|step| text_of(&step.old).zip(text_of(&step.new))) {
            Some((old, new)) => {
                json!({ "type": "diff", "path": self.root.join(&file.path).to_string_lossy(), "oldText": old, "newText": new.unwrap_or_default() })
            }
            None => text_content(&format!("{}\n{}", file.title(), file.hunks)),
        }
    }

    /// An editor joins chunks as they are, so a new message has to part itself from the last.
    pub fn paragraph(&mut self, text: &str) -> Value {
        message(&format!("{}{text}", if std::mem::replace(&mut self.is_after_words, true) { "\n\n" } else { "" }))
    }

    pub fn of(&mut self, event: Event) -> Vec<Value> {
        let has_streamed = self.has_streamed;
        self.has_streamed =
            matches!(event, Event::Delta { .. }) || (has_streamed && matches!(event, Event::Usage { .. }));
        vec![match event {
            Event::User { text } if self.is_replay => {
                self.is_after_words = false;
                json!({ "sessionUpdate": "user_message_chunk", "content": { "type": "text", "text": text } })
            }
            Event::Delta { text } if has_streamed => message(&text),
            Event::Delta { text } => self.paragraph(&text),
            Event::Said { text } if !has_streamed => self.paragraph(&text),
            Event::Note { level: Level::Warning | Level::Error, text } => self.paragraph(&format!("zz: {text}")),
            Event::Called { name, input, .. } => {
                let subject = ["command", "pattern", "query", "path"].iter().find_map(|key| input.get(*key)?.as_str());
                let subject = subject.unwrap_or_default().to_owned();
                self.begin_call(&name, &subject, input)
            }
            Event::ToolFinished { name, subject, .. } if self.is_replay => self.begin_call(&name, &subject, Map::new()),
            Event::Decided { decision, .. } if decision.is_allowed => self.update_call("status", "in_progress".into()),
            Event::Returned { status, output, .. } if !self.call.is_null() => {
                self.end_call(status == ToolStatus::Ok, &output)
            }
            Event::Edited { files, steps } if !self.call.is_null() && !files.is_empty() => {
                let git = Git::open(&self.root).ok();
                let output = self.call["content"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter(|_| self.call["kind"] == "execute")
                    .cloned();
                let content =
                    Value::from_iter(output.chain(files.iter().map(|file| self.diff(git.as_ref(), file, &steps))));
                self.update_call("content", content)
            }
            Event::Checked { check } => {
                return vec![
                    self.begin_call("bash", &check.command, Map::new()),
                    self.end_call(check.passed, &check.report()),
                ];
            }
            Event::StageStarted { stage: Stage::Verify } => {
                self.has_plan = true;
                plan("completed", "in_progress")
            }
            Event::StageEnded { stage: Stage::Verify, ok: true } if self.has_plan => plan("completed", "completed"),
            Event::StageEnded { stage: Stage::Verify, .. } if self.has_plan => plan("in_progress", "pending"),
            _ => return Vec::new(),
        }]
    }
}

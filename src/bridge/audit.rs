//! The audit log of a run: its events as they happen, and its result.

use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::headless::{Report, abridged, metadata};
use crate::agent::flow::Outcome;
use crate::config::{self, Home, Place};
use crate::error::{Context, Result};
use crate::protocol::{Event, Timestamp, short_id};
use crate::secrets::Secrets;

pub struct Audit {
    pub path: PathBuf,
    events: File,
    secrets: Secrets,
}

impl Audit {
    pub fn begin(home: &Home, root: &Path, place: Place, secrets: Secrets) -> Result<Self> {
        let folder =
            if place == Place::User { home.of_clone("audit", root)? } else { config::own_folder(root)?.join("audit") };
        let path =
            folder.join(format!("audit-{}-{}.json", Timestamp::now().strftime("%Y-%m-%dT%H-%M-%S-%3fZ"), short_id()));
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        let events = made.and_then(|()| File::create_new(path.with_extension("events.jsonl")));
        Ok(Self { events: events.context(format_args!("write the audit log in {}", folder.display()))?, path, secrets })
    }

    pub fn record(&mut self, report: &Report, event: &Event) -> Result<()> {
        if matches!(
            event,
            Event::Delta { .. } | Event::Edited { .. } | Event::ToolStarted { .. } | Event::ToolFinished { .. }
        ) {
            return Ok(());
        }
        let mut details = json!(event);
        // Before it is cut, which could leave half a secret.
        self.secrets.scrub(&mut details);
        let action = details.as_object_mut().and_then(|fields| fields.shift_remove("type"));
        let details = details.as_object().map_or(Value::Null, abridged);
        let line =
            json!({ "timestamp": Timestamp::now(), "phase": report.tally.stage, "action": action, "details": details });
        self.events.write_all(format!("{line}\n").as_bytes()).context("write the audit log")
    }

    pub fn finish(&self, report: &Report, outcome: &Outcome) -> Result<()> {
        let events = self.path.with_extension("events.jsonl");
        let mut whole = json!({
            "format": config::FORMAT, "session_id": report.header.session_id, "model": report.header.model, "result": outcome.reply,
            "events": events.file_name().unwrap_or_default().to_string_lossy(), "meta": metadata(report, outcome, true),
        });
        self.secrets.scrub(&mut whole);
        config::write_file(&self.path, format!("{whole:#}\n").as_bytes())
    }
}

//! The `native` profile: each event in a numbered envelope.

use serde_json::{Value, json};

use super::messages::{Message, Speech};
use super::summary::verdict;
use super::{Protocol, Report, now, uuid, with};
use crate::agent::flow::Outcome;
use crate::protocol::{Event, Level};

#[derive(Default)]
pub struct Native {
    sent: u64,
    speech: Speech,
}

impl Native {
    fn wrap(&mut self, report: &Report, events: impl IntoIterator<Item = Value>, call: Option<&Value>) -> Vec<Value> {
        let envelope = |event| {
            self.sent += 1;
            let start = json!({ "uuid": uuid(), "session_id": report.header.session_id, "protocol_version": 1 });
            let event = with(event, json!({ "timestamp": now() }));
            with(start, json!({ "parent_tool_use_id": call, "event": event, "event_seq": self.sent - 1 }))
        };
        events.into_iter().map(envelope).collect()
    }
}

fn of_the_loop(report: &Report, event: &Event) -> Option<Value> {
    Some(match event {
        Event::StageStarted { stage } => json!({ "type": "phase.start", "phase": stage }),
        Event::StageEnded { stage, ok } => json!({ "type": "phase.end", "phase": stage, "success": ok }),
        Event::Snapshot { hash } => json!({ "type": "snapshot.created", "commitHash": hash }),
        Event::Workspace { path, strategy } => json!({ "type": "workspace.ready", "path": path, "strategy": strategy }),
        Event::Retrying { attempt, reason } => {
            json!({ "type": "retry", "fromAttempt": attempt - 1, "toAttempt": attempt, "reason": reason })
        }
        Event::Checked { check } => {
            json!({ "type": "verify.result", "command": check.command, "ok": check.passed, "output": check.output })
        }
        Event::Said { text } => {
            json!({ "type": "llm.output", "kind": "assistant_message", "step": report.tally.stage, "content": text })
        }
        Event::Note { level, text } => {
            let level = match level {
                Level::Info | Level::Success => "info",
                Level::Warning => "warn",
                Level::Error => "error",
            };
            json!({ "type": "log", "level": level, "message": text })
        }
        Event::Decided { .. } if report.header.payloads.decisions => {
            let made = report.tally.decisions.last()?;
            let rest = json!({
                "callId": made["call_id"], "toolName": made["tool_name"], "phase": made["phase"],
                "outcome": made["outcome"], "source": made["source"], "reason": made["reason"],
                "persist": made["persist"], "riskLevel": made["risk_level"], "sideEffects": made["side_effects"],
            });
            with(json!({ "type": "authorization.decision" }), rest)
        }
        _ => return None,
    })
}

impl Protocol for Native {
    fn start(&mut self, report: &Report) -> Vec<Value> {
        let start = json!({ "type": "start", "command": "run", "repo_path": report.header.repo_path });
        self.wrap(report, [with(start, json!({ "instruction": report.header.instruction }))], None)
    }

    fn event(&mut self, report: &Report, event: &Event) -> Vec<Value> {
        let opening = (self.sent == 1).then(|| json!({ "type": "run.start", "mode": "run" }));
        let spoken = self.speech.follow(report, Some(event));
        let mut lines = self.wrap(report, opening.into_iter().chain(spoken).chain(of_the_loop(report, event)), None);
        if let Some(mut message) = Message::of_tool(report, event) {
            message.block["meta"] = json!({ "phase": report.tally.stage, "round": report.tally.turns });
            let call = message.block.get("id").or(message.block.get("tool_use_id"));
            lines.extend(self.wrap(report, message.start(report).into_iter().chain(message.stop()), call));
        }
        lines
    }

    fn end(&mut self, report: &Report, outcome: &Outcome, has_run: bool) -> Vec<Value> {
        let (mut events, success) = (self.speech.follow(report, None), outcome.setback.is_none());
        if has_run {
            let summary = report.tally.authorization_summary();
            events.extend([
                json!({ "type": "run.end", "mode": "run", "success": success }),
                json!({ "type": "authorization.summary", "stage": "final", "summary": summary }),
                with(json!({ "type": "result", "result": outcome.reply }), verdict(report, outcome)),
            ]);
        } else {
            events.push(json!({ "type": "error", "error": { "message": outcome.reason() } }));
        }
        events.push(json!({ "type": "end", "success": success, "exit_code": outcome.exit_code() }));
        self.wrap(report, events, None)
    }
}

//! A run's totals, and the one object of `--output-format json`.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Protocol, Report, now, with};
use crate::agent::flow::Outcome;
use crate::protocol::{Event, Stage, Timestamp};

pub struct Tally {
    pub started: Timestamp,
    pub stage: Stage,
    pub turns: u32,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cached_tokens: u64,
    pub decisions: Vec<Value>,
    /// Spent waiting for replies.
    pub model_time: Duration,
    last_step: Instant,
}

impl Tally {
    pub(super) fn new() -> Self {
        let (started, stage) = (Timestamp::now(), Stage::Preflight);
        Self {
            started,
            stage,
            turns: 0,
            input_tokens: 0,
            output_tokens: 0,
            cached_tokens: 0,
            decisions: Vec::new(),
            model_time: Duration::ZERO,
            last_step: Instant::now(),
        }
    }

    pub fn add(&mut self, event: &Event) {
        if !matches!(event, Event::Delta { .. }) {
            let waited = std::mem::replace(&mut self.last_step, Instant::now()).elapsed();
            self.model_time += if matches!(event, Event::Usage { .. }) { waited } else { Duration::ZERO };
        }
        match event {
            Event::StageStarted { stage } => self.stage = *stage,
            Event::Usage { input, output, cached, .. } => {
                self.turns += 1;
                let totals = [&mut self.input_tokens, &mut self.output_tokens, &mut self.cached_tokens];
                totals
                    .into_iter()
                    .zip([input, output, cached])
                    .for_each(|(total, more)| *total = total.saturating_add(*more));
            }
            Event::Decided { id, name, decision } => {
                let (risk, effects) = match name.to_lowercase().as_str() {
                    "bash" => ("high", &["process", "fs_write"][..]),
                    "edit" | "write" | "delete" => ("high", &["fs_write"][..]),
                    _ => ("low", &["fs_read"][..]),
                };
                let outcome = if decision.is_allowed { "allow" } else { "deny" };
                self.decisions.push(with(
                    json!({ "call_id": id, "tool_name": name, "phase": self.stage, "outcome": outcome, "source": decision.by }),
                    json!({
                        "reason": decision.reason, "persist": decision.persist, "risk_level": risk,
                        "side_effects": effects, "timestamp": now(),
                    }),
                ));
            }
            _ => {}
        }
    }

    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    pub(super) fn authorization_summary(&self) -> Value {
        let count = |source: &str| self.decisions.iter().filter(|decision| decision["source"] == source).count();
        ["auto", "allowlist", "user", "cache", "cli", "hook"]
            .into_iter()
            .map(|source| (source, count(source)))
            .collect()
    }
}

/// The fields that `json` and the native `result` share.
pub(super) fn verdict(report: &Report, outcome: &Outcome) -> Value {
    let (success, exit_code, tally) = (outcome.setback.is_none(), outcome.exit_code(), &report.tally);
    let warning = |it: &crate::agent::flow::Warning| json!({ "code": it.code, "message": it.message, "source": "zz", "severity": "warning" });
    let usage = json!({
        "input_tokens": tally.input_tokens, "output_tokens": tally.output_tokens,
        "total_tokens": tally.total_tokens(), "cached_tokens": tally.cached_tokens,
    });
    let fields = json!({
        "success": success, "exit_code": exit_code, "reason": outcome.reason(), "reason_code": outcome.code(),
        "diagnostic_code": outcome.code(), "safe_hint": outcome.reason(), "remediation_steps": outcome.advice(),
        "attempts": outcome.attempts, "changed_files": outcome.changed_files,
        "verified": outcome.verify.as_ref().is_some_and(|check| check.passed), "verify": outcome.verify,
        "snapshot": outcome.snapshot, "attempt_snapshot": outcome.attempt,
        "patch_artifact": report.patch_artifact, "audit_path": report.header.audit_path,
        "error_code": outcome.setback.as_ref().map(|setback| setback.cause),
        "authorization_summary": tally.authorization_summary(), "usage": usage,
        "warnings": outcome.warnings.iter().map(warning).collect::<Value>(),
        "run_end": { "success": success, "exit_code": exit_code, "timestamp": now() },
    });
    with(json!({}), fields)
}

pub fn metadata(report: &Report, outcome: &Outcome, has_decisions: bool) -> Value {
    let Report { header, tally, .. } = report;
    let start = with(
        json!({ "schema_version": 1, "command": "run", "repo_path": header.repo_path }),
        json!({ "instruction": header.instruction }),
    );
    let end = json!({
        "authorization_decisions": has_decisions.then_some(&tally.decisions),
        "timestamps": { "started_at": format!("{:.3}", tally.started), "ended_at": now() },
    });
    with(with(start, verdict(report, outcome)), end)
}

pub(super) struct Summary;

impl Protocol for Summary {
    fn end(&mut self, report: &Report, outcome: &Outcome, _: bool) -> Vec<Value> {
        let metadata = metadata(report, outcome, report.header.payloads.decisions);
        let session_id = &report.header.session_id;
        vec![
            json!({ "result": outcome.reply, "structured_output": null, "session_id": session_id, "metadata": metadata }),
        ]
    }
}

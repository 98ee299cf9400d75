//! A run for a person: the stages as a bar and the steps as lines on stderr, and the model's reply on stdout.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::RunArgs;
use crate::agent::flow::Outcome;
use crate::bridge::headless::{Format, Report};
use crate::cli::output::{Output, mark, print_text, remark};
use crate::config::LogMode;
use crate::error::Result;
use crate::protocol::{Event, Level, Stage};
use crate::text;

pub struct View {
    bar: ProgressBar,
    is_text: bool,
    is_streamed: bool,
    shows_steps: bool,
    shows_stages: bool,
    shows_detail: bool,
    applies_last: bool,
    /// Words of the model's that are its reply, unless it goes on.
    said: Option<String>,
    /// Streamed text has left the cursor in a line.
    is_mid_line: bool,
}

impl View {
    pub fn new(args: &RunArgs, log_mode: LogMode, format: Format) -> Self {
        let (is_text, is_verbose) = (format == Format::Text, args.verbose.is_some() || log_mode == LogMode::Debug);
        let shows_steps = is_verbose || (is_text && log_mode != LogMode::Quiet);
        let has_bar = is_text && shows_steps && !args.stream_output;
        let bar = if has_bar { ProgressBar::new(Stage::Rollback as u64 + 1) } else { ProgressBar::hidden() };
        if !bar.is_hidden() {
            let style = ProgressStyle::with_template("{spinner} {bar:16} {pos}/{len} {prefix} {elapsed} {msg}");
            bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self {
            is_text,
            is_streamed: args.stream_output && is_text,
            shows_steps,
            shows_stages: is_verbose || (shows_steps && bar.is_hidden()),
            shows_detail: args.verbose.as_deref() == Some("extended") || log_mode == LogMode::Debug,
            applies_last: false,
            said: None,
            is_mid_line: false,
            bar,
        }
    }

    pub fn bar(&self) -> ProgressBar {
        self.bar.clone()
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            print_text("\n");
        }
    }

    fn line(&mut self, level: Level, text: &str) {
        if self.shows_steps || matches!(level, Level::Warning | Level::Error) {
            self.end_line();
            self.bar.suspend(|| remark(&format!("{} {}", mark(level), text.replace('\n', "\n  "))));
        }
    }

    pub fn show(&mut self, event: &Event) {
        if let Some(said) = self.said.take_if(|_| matches!(event, Event::Called { .. } | Event::Retrying { .. })) {
            self.line(Level::Info, &text::abridge(said.trim(), 600));
        }
        match event {
            Event::Delta { text } if self.is_streamed => {
                print_text(text);
                self.is_mid_line = !text.ends_with('\n');
            }
            Event::Said { .. } if self.is_streamed => self.end_line(),
            Event::Said { text } => self.said = Some(text.clone()),
            Event::ToolStarted { name, .. } if self.is_streamed => {
                self.line(Level::Info, &format!("[TOOL: {name}] Start..."))
            }
            Event::ToolFinished { name, ok, .. } if self.is_streamed => {
                self.line(Level::Info, &format!("[TOOL: {name}] {}", if *ok { "Done" } else { "Failed" }));
            }
            Event::ToolStarted { name, subject } => {
                self.bar.set_message(text::headline(&format!("{name} {subject}"), 32))
            }
            Event::Workspace { strategy, .. } => self.applies_last = strategy == "worktree",
            Event::StageStarted { stage } => {
                let number = match stage {
                    Stage::Apply if self.applies_last => Stage::Verify,
                    Stage::Verify if self.applies_last => Stage::Apply,
                    stage => *stage,
                } as u64
                    + 1;
                self.bar.set_position(number);
                self.bar.set_prefix(stage.to_string());
                self.bar.set_message("");
                if self.shows_stages {
                    self.line(Level::Info, &format!("[{number}/8] {stage}"));
                }
            }
            Event::Decided { name, decision, .. } if self.shows_detail => {
                self.line(Level::Info, &format!("{name}: {} ({})", decision.reason, decision.by));
            }
            Event::Returned { output, .. } if self.shows_detail && !self.is_streamed => {
                self.line(Level::Info, &text::abridge(output, 1200));
            }
            Event::Usage { input, output, cached, .. } if self.shows_detail => {
                self.line(Level::Info, &format!("tokens: {input} in ({cached} cached), {output} out"));
            }
            _ => {
                self.bar.set_message("");
                event.log_line().into_iter().for_each(|(level, text)| self.line(level, &text));
            }
        }
    }

    pub fn finish(&mut self, report: &Report, outcome: &Outcome, out: &Output) -> Result<()> {
        self.bar.finish_and_clear();
        self.end_line();
        if !self.is_text {
            return Ok(());
        }
        match (&outcome.setback, &outcome.patch) {
            // Stdout is for the patch alone, and for no words that a failure has overtaken.
            (None, Some(patch)) if outcome.is_dry && !patch.is_empty() => {
                self.said.take().into_iter().for_each(|said| self.line(Level::Info, said.trim()));
                out.verbatim(&(), patch, "")?;
            }
            (None, _) if !self.is_streamed => out.result(&(), |()| outcome.reply.clone())?,
            _ => self.said.take().into_iter().for_each(|said| self.line(Level::Info, said.trim())),
        }
        if outcome.setback.is_none() {
            self.line(Level::Success, &outcome.summary);
        }
        if report.tally.turns > 0 {
            let (header, tokens) = (&report.header, text::brief_number(report.tally.total_tokens()));
            let undo =
                outcome.snapshot.as_ref().filter(|_| outcome.setback.is_none() && !outcome.changed_files.is_empty());
            let undo = undo.map(|hash| format!(" Snapshot {} has your files from before.", hash.short()));
            self.line(
                Level::Info,
                &format!(
                    "Session {:.8}: {tokens} tokens of {}.{}",
                    header.session_id,
                    header.model,
                    undo.unwrap_or_default()
                ),
            );
        }
        Ok(())
    }
}

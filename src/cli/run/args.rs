//! The options of `zz run`.

use std::path::PathBuf;

use crate::agent::flow::{Assignment, Strategy, Strictness};
use crate::agent::{Budget, Flow, MAX_TURNS};
use crate::bridge::headless::{Format, Payloads, Profile};
use crate::cli::clone::{CloneArgs, ConfigArgs, FocusArgs, SessionArgs};
use crate::cli::context::Context;
use crate::cli::models::ModelArgs;
use crate::cli::settings::one_of;
use crate::config::{Config, Env, LogMode, PermissionMode, Place};
use crate::error::{Error, Result};
use crate::git::Git;
use crate::protocol::limits;

pub const FLOWS: &str = "autopilot, patch, debug, review, research or answer";

#[derive(clap::Args)]
pub struct RunArgs {
    /// What to do
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    instruction: Option<String>,
    /// The same, and never ask anything. `zz -p <TEXT>` needs no `run`
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "instruction")]
    pub(super) print: Option<String>,
    /// The command that the change has to pass [default: config.json's, the linked repo's, or package.json's test]
    #[arg(long, short, value_name = "CMD")]
    verify: Option<String>,
    /// Verify nothing
    #[arg(long)]
    no_verify: bool,
    /// autopilot, patch or debug, which write. review, research or answer, which cannot
    #[arg(long, default_value = "autopilot", value_name = "FLOW", value_parser = one_of::<Flow>(FLOWS))]
    act_mode: Flow,
    #[command(flatten)]
    pub(super) session: SessionArgs,
    #[command(flatten)]
    pub(super) clone: CloneArgs,
    #[command(flatten)]
    pub(super) model: ModelArgs,
    /// Give up after this many replies of the model
    #[arg(long, default_value_t = MAX_TURNS, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_turns: u32,

    /// direct works in your files. worktree works in a copy, and applies a change that passes. Short: -cs
    #[arg(long, default_value = "direct", value_name = "HOW", help_heading = "Safety")]
    #[arg(value_parser = one_of::<Strategy>("direct or worktree"))]
    checkpoint_strategy: Strategy,
    /// With worktree, when your clone has uncommitted changes: merge with them, or stop
    #[arg(long, default_value = "3way", value_name = "HOW", value_parser = ["3way", "abort"], help_heading = "Safety")]
    apply_back_on_dirty: String,
    /// With worktree, the command that installs dependencies there [default: the one that zz finds]
    #[arg(long, value_name = "CMD", help_heading = "Safety")]
    worktree_prepare: Option<String>,
    /// Make the change in a copy and print it, without applying or verifying it
    #[arg(long, help_heading = "Safety")]
    dry_run: bool,
    /// On failure, take a snapshot and then `git reset --hard`, your own changes included
    #[arg(long, help_heading = "Safety")]
    force_reset: bool,
    /// Run the linter and the tests first. With no instruction, do only that
    #[arg(long, help_heading = "Safety")]
    validate: bool,
    /// With --validate: strict stops for failing tests, and lenient only for the linter
    #[arg(long, default_value = "lenient", value_name = "HOW", help_heading = "Safety")]
    #[arg(value_parser = one_of::<Strictness>("lenient or strict"))]
    preflight_policy: Strictness,

    /// text, json or stream-json
    #[arg(long, value_name = "FORMAT", value_parser = one_of::<Format>("text, json or stream-json"), help_heading = "Output")]
    output_format: Option<Format>,
    /// With stream-json: native, anthropic or openai [default: native]
    #[arg(long, value_name = "PROFILE", value_parser = one_of::<Profile>("native, anthropic or openai"), help_heading = "Output")]
    output_profile: Option<Profile>,
    /// With stream-json: each call's input, with secrets masked
    #[arg(long, help_heading = "Output")]
    headless_include_tool_input: bool,
    /// With stream-json: the start and end of each call's result
    #[arg(long, help_heading = "Output")]
    headless_include_tool_output: bool,
    /// With json or the native profile: what allowed or denied each call
    #[arg(long, help_heading = "Output")]
    headless_include_authorization_decisions: bool,
    /// Print the model's text as it arrives, and of tools only their names and status
    #[arg(long, help_heading = "Output")]
    pub(super) stream_output: bool,
    /// Log each step on stderr, and with extended each decision and result too
    #[arg(long, value_name = "LEVEL", num_args = 0..=1, default_missing_value = "basic", help_heading = "Output")]
    #[arg(value_parser = ["basic", "extended"])]
    pub(super) verbose: Option<String>,
    /// quiet, normal or debug [default: SALMONLOOP_UI_LOG_MODE, else config.json, else normal]
    #[arg(long, value_name = "MODE", value_parser = one_of::<LogMode>("quiet, normal or debug"), help_heading = "Output")]
    log_mode: Option<LogMode>,
    /// Write the change to this file, as `git apply` reads it
    #[arg(long, value_name = "PATH", help_heading = "Output")]
    pub(super) export_patch: Option<PathBuf>,
    /// Where the audit log goes: repo (.zz/audit) or user (zz's home) [default: repo]
    #[arg(long, value_name = "WHERE", value_parser = one_of::<Place>("repo or user"), help_heading = "Output")]
    audit_scope: Option<Place>,

    #[command(flatten)]
    focus: FocusArgs,
    #[command(flatten)]
    pub(super) config: ConfigArgs,
    /// interactive asks before a command, if you are there. yolo never asks [default: interactive]
    #[arg(long, value_name = "MODE", value_parser = one_of::<PermissionMode>("interactive or yolo"), help_heading = "Permissions")]
    mode: Option<PermissionMode>,
    /// Print the settings in force, with secrets masked, and exit
    #[arg(long, help_heading = "Settings")]
    pub(super) print_config: bool,
}

impl RunArgs {
    pub(super) fn instruction(&self) -> Option<&str> {
        self.instruction.as_deref().or(self.print.as_deref())
    }

    pub(super) fn payloads(&self) -> Payloads {
        Payloads {
            tool_input: self.headless_include_tool_input,
            tool_output: self.headless_include_tool_output,
            decisions: self.headless_include_authorization_decisions,
        }
    }

    /// Refuses the options that do not go together.
    pub(super) fn checked_format(&self, wants_json: bool) -> Result<Format> {
        let format = self.output_format.unwrap_or(if wants_json { Format::Json } else { Format::Text });
        let (is_stream, profile, payloads) =
            (format == Format::StreamJson, self.output_profile.unwrap_or_default(), self.payloads());
        let has_task = self.instruction().is_some_and(|task| !task.trim().is_empty());
        let refusals = [
            (
                !has_task && (self.instruction().is_some() || !(self.validate || self.print_config)),
                "There is no instruction.",
            ),
            (wants_json && format != Format::Json, "`--json` means `--output-format json`, and another was given."),
            (self.output_profile.is_some() && !is_stream, "`--output-profile` needs `--output-format stream-json`."),
            (
                (payloads.tool_input || payloads.tool_output) && (!is_stream || profile == Profile::Openai),
                "Tool input and output need `--output-format stream-json`, with the native or the anthropic profile.",
            ),
            (
                payloads.decisions && (format == Format::Text || profile != Profile::Native),
                "Authorization decisions need `--output-format json`, or `stream-json` with the native profile.",
            ),
        ];
        if let Some((_, cause)) = refusals.into_iter().find(|(applies, _)| *applies) {
            return Err(Error::usage(cause)
                .hint("For example: `zz run -i \"<task>\" -v \"<test command>\"`. See `zz run --help`."));
        }
        self.instruction().into_iter().try_for_each(|task| limits::check_text("instruction", task)).map(|()| format)
    }

    pub(super) fn flags(&self, env: &Env) -> Config {
        let mut flags = self.focus.flags().overlaid(Config::of_variables(env));
        flags.verify = self.no_verify.then(String::new).or(self.verify.clone());
        (flags.mode, flags.audit_scope, flags.log_mode) =
            (self.mode, self.audit_scope, self.log_mode.or(flags.log_mode));
        flags
    }

    pub(super) fn assignment(&self, context: &Context, git: &Git) -> Result<Assignment> {
        let is_printed = self.dry_run && self.output_format.unwrap_or_default() == Format::Text;
        Ok(Assignment {
            flow: self.act_mode,
            instruction: self.instruction().unwrap_or_default().to_owned(),
            focus: self.focus.focus(context, git)?,
            strategy: self.checkpoint_strategy,
            aborts_if_dirty: self.apply_back_on_dirty == "abort",
            prepare: self.worktree_prepare.clone(),
            is_dry: self.dry_run,
            resets_on_failure: self.force_reset,
            validation: self.validate.then_some(self.preflight_policy),
            wants_patch: is_printed || self.export_patch.is_some(),
            budget: Budget { turns: self.max_turns, ..Budget::default() },
            ..Assignment::default()
        })
    }
}

//! `zz lane`

use std::path::PathBuf;

use clap::{Subcommand, ValueEnum};
use serde::Serialize;

use super::context::Context;
use super::output::{Output, fields, history, joined, local_time, or_blank, table};
use crate::error::{Error, ErrorKind, Result};
use crate::forge::ops::{LaneGet, LaneList, LaneLog, TranscriptRead};
use crate::protocol::{Entry, Lane, Recorded, Timestamp, age};
use crate::text;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum LaneCommand {
    /// List Lanes, oldest first
    List {
        /// [default: this clone's, else all]
        repo: Option<String>,
    },
    /// Show a Lane with its history and transcript
    #[command(override_usage = "zz lane show [REPO] <LANE>")]
    Show {
        /// The Lane's id or name. The repo may be left out inside its clone
        #[arg(value_name = "[REPO] LANE", num_args = 1..=2, required = true)]
        arguments: Vec<String>,
    },
    /// Print every ASK, ANSWER and order of a repo, in order of time
    Log {
        repo: Option<String>,
        /// Only those of this Lane
        #[arg(long)]
        lane: Option<String>,
        #[arg(long, value_enum, default_value_t = Format::Text)]
        format: Format,
        /// Write to this file
        #[arg(long, value_name = "PATH")]
        out: Option<PathBuf>,
    },
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    lane: Lane,
    shard: Option<String>,
    history: Vec<Entry>,
    transcript: Vec<Recorded>,
}

pub async fn run(context: &Context, command: LaneCommand) -> Result<()> {
    let client = context.client()?;
    match command {
        LaneCommand::List { repo } => {
            let repo = context.repo_or_any(repo).await?.map(|repo| repo.slug);
            let shows_repo = repo.is_none();
            context.out.result(&client.call(LaneList { repo }).await?, |lanes| list(lanes, shows_repo))
        }
        LaneCommand::Show { arguments } => {
            let (repo, [lane]) = context.repo_and(arguments).await?;
            let lane = client.call(LaneGet { repo: repo.slug.clone(), lane: lane.into() }).await?;
            let history = client.call(LaneLog { repo: repo.slug.clone(), lane: Some(lane.id.clone()) }).await?;
            let transcript =
                client.call(TranscriptRead { repo: repo.slug, lane: lane.id.clone(), after: 0, latest: None }).await?;
            context.out.result(&Shown { shard: lane.shard(), lane, history, transcript }, show)
        }
        LaneCommand::Log { repo, lane, format, out } => {
            let or_a_lane = |error: Error| match error.kind {
                ErrorKind::NotFound if lane.is_none() => {
                    error.hint("See `zz repo list`. A Lane's name goes after `--lane`.")
                }
                _ => error,
            };
            let entries = client
                .call(LaneLog { repo: context.repo(repo).await.map_err(or_a_lane)?.slug, lane: lane.map(Into::into) })
                .await?;
            let log = Output::new(context.out.json || format == Format::Json, None)
                .render(&entries, |entries| history(entries))?;
            context.out.document(&log, out.as_deref())
        }
    }
}

fn list(lanes: &[Lane], shows_repo: bool) -> String {
    let now = Timestamp::now();
    let row = |lane: &Lane| {
        let tokens = or_blank(&(lane.tokens > 0).then(|| text::brief_number(lane.tokens)));
        let repo = or_blank(&shows_repo.then(|| lane.repo.name()));
        [
            lane.id.to_string(),
            repo,
            lane.name.clone(),
            lane.status.to_string(),
            or_blank(&lane.agent),
            age(lane.created_at, now),
            tokens,
        ]
    };
    table(
        ["ID", "REPO", "NAME", "STATUS", "AGENT", "AGE", "TOKENS"],
        lanes.iter().map(row),
        "No Lanes. Link a clone with `zz repo add`.",
    )
}

fn show(shown: &Shown) -> String {
    let lane = &shown.lane;
    let kept_at = lane
        .head
        .as_ref()
        .filter(|_| lane.landed.is_none())
        .map(|head| format!(" at {} ({})", lane.shard_ref(), head.short()));
    let about = fields(&[
        ("lane", format!("{} ({}) in {}", lane.name, lane.id, lane.repo)),
        ("status", lane.status.to_string()),
        ("objective", lane.objective.clone()),
        ("task", or_blank(&lane.task)),
        ("origin", or_blank(&lane.origin)),
        ("related", joined(&lane.related_lanes)),
        ("maintainers", joined(&lane.maintainers)),
        ("shard", or_blank(&shown.shard) + &or_blank(&kept_at)),
        ("scope", joined(&lane.scope)),
        ("landed", or_blank(&lane.landed)),
        ("tokens", or_blank(&Some(lane.tokens).filter(|&tokens| tokens > 0))),
    ]);
    let line = |recorded: &Recorded| {
        let (_, text) = recorded.event.log_line()?;
        Some(format!("{}  {}\n", local_time(recorded.at, "%H:%M:%S"), text.replace('\n', "\n          ")))
    };
    let asked = if shown.history.is_empty() { String::new() } else { history(&shown.history) + "\n" };
    format!("{about}\n{asked}{}", shown.transcript.iter().filter_map(line).collect::<String>())
}

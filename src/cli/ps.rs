//! `zz ps` and `zz stats`.

use serde::Serialize;

use super::context::Context;
use super::output::{or_blank, remark, table};
use crate::error::Result;
use crate::forge::ops::{ChangesSince, Cursor, Relation, RepoList, Stats};
use crate::protocol::{AgentId, AskId, AskKind, AskStatus, LaneId, Slug, Tally, Timestamp, age, without_domain};
use crate::text;
use crate::tui::{Board, State, Task};

/// How many of the tasks that are over the table has.
const RECENT: usize = 10;

#[derive(clap::Args)]
pub struct PsArgs {
    /// [default: this clone's, else all]
    repo: Option<String>,
    /// Also the tasks that ended before the latest ten, which --json always has
    #[arg(long, short)]
    all: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    repo: &'a Slug,
    task: &'a AskId,
    lane: Option<&'a LaneId>,
    name: &'a str,
    state: String,
    agent: Option<&'a AgentId>,
    created_at: Timestamp,
    last_ask: Last<'a>,
    tokens: u64,
}

#[derive(Serialize)]
struct Last<'a> {
    id: &'a AskId,
    kind: &'a AskKind,
    status: AskStatus,
    reason: Option<&'a str>,
}

fn row_of(task: &Task) -> Option<Row<'_>> {
    let (first, lane) = (task.first()?, task.lane.as_deref());
    let last = task.step().filter(|step| step.status.is_live()).or(task.steps.last())?;
    Some(Row {
        repo: &first.repo,
        task: &task.id,
        lane: lane.map(|lane| &lane.id),
        name: &task.name,
        state: task.word(),
        agent: last.holder.as_ref().or(lane.and_then(|lane| lane.agent.as_ref())),
        created_at: first.created_at,
        last_ask: Last { id: &last.id, kind: &last.kind, status: last.status, reason: last.reason.as_deref() },
        tokens: lane.map_or(0, |lane| lane.tokens),
    })
}

pub async fn ps(context: &Context, args: PsArgs) -> Result<()> {
    let (client, mut board) = (context.client()?, Board::default());
    let repos = match context.repo_or_any(args.repo).await? {
        Some(repo) => vec![repo],
        None => client.call(RepoList::of(Relation::Watched)).await?,
    };
    for (client, repos) in client.by_side(&Vec::from_iter(repos.iter().map(|repo| repo.slug.clone()))).await? {
        board.apply(client.call(ChangesSince { repos, cursor: Cursor::without_entries(0) }).await?);
    }
    board.repos = repos;
    board.brakes().iter().for_each(|brake| remark(brake));
    let live = board.order.partition_point(|at| board.tasks[*at].state() < State::Done);
    let shown = if args.all || context.out.json { usize::MAX } else { live + RECENT };
    let rows = Vec::from_iter(board.order.iter().take(shown).filter_map(|at| row_of(&board.tasks[*at])));
    let (now, has_several) = (Timestamp::now(), board.repos.len() > 1);
    let cells = |Row { last_ask: last, .. }: &Row<'_>| {
        format!("{} {} {}", last.id, last.kind, text::headline(last.reason.unwrap_or_default(), 60))
            .trim_end()
            .to_owned()
    };
    let line = |row: &Row<'_>| {
        [
            row.task.to_string(),
            or_blank(&has_several.then(|| row.repo.name())),
            row.name.to_owned(),
            row.state.clone(),
            or_blank(&row.agent.map(|agent| without_domain(agent))),
            age(row.created_at, now),
            or_blank(&(row.tokens > 0).then(|| text::brief_number(row.tokens))),
            cells(row),
        ]
    };
    let header = ["TASK", "REPO", "LANE", "STATE", "AGENT", "AGE", "TOKENS", "LAST ASK"];
    context.out.result(&rows, |rows| table(header, rows.iter().map(line), "No tasks. Post one with `zz repo ask`."))?;
    (board.order.len() > shown)
        .then(|| remark(&format!("{} more are over. `--all` shows them.", board.order.len() - shown)));
    // Freeing a long queue piece by piece would take a fifth as long as reading it.
    std::mem::forget(board);
    Ok(())
}

pub async fn stats(context: &Context, repo: Option<String>) -> Result<()> {
    let repo = context.repo(repo).await?.slug;
    context.out.result(&context.client()?.call(Stats { repo }).await?, |tallies| Tally::table(tallies))
}

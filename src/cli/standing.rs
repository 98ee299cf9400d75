//! `zz check`, `reload`, `up`, `status` and `down`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::value_parser;
use serde_json::{Value, json};

use super::clone::LeewayArgs;
use super::context::{Context, stop_on_signal};
use super::output::{fields, local_time, mark, or_blank, print_json_line, remark, table};
use crate::error::Result;
use crate::protocol::{Level, Timestamp};
use crate::runtime::{
    self, Agent, Counts, Draft, Health, Host, Log, Member, Place, State, Status, powers, short_revision,
};
use crate::text;
use crate::work::{MAX_JOBS, Surroundings};

#[derive(clap::Args, Default)]
pub struct PlaceArgs {
    /// The folder that has `agents/` [default: the nearest, from the current folder up]
    #[arg(long, global = true, value_name = "PATH")]
    project_root: Option<PathBuf>,
    /// The runtime's state [default: ZZ_STATE_DIR, else ZETA_STATE_DIR, else `runtime` in the nearest `.zz`]
    #[arg(long, global = true, value_name = "PATH")]
    state_dir: Option<PathBuf>,
}

impl PlaceArgs {
    pub fn place(&self, context: &Context) -> Result<Place> {
        Place::find(&context.cwd, self.project_root.as_deref(), self.state_dir.as_deref(), &context.env, &context.home)
    }
}

#[derive(clap::Args)]
pub struct UpArgs {
    #[command(flatten)]
    place: PlaceArgs,
    /// Run in the background, and return once it is ready
    #[arg(long, short)]
    detach: bool,
    /// What `--detach` starts
    #[arg(long, hide = true)]
    detached: bool,
    /// How many agents run at once
    #[arg(long, short, default_value_t = 4, value_name = "N", value_parser = value_parser!(u8).range(1..=i64::from(MAX_JOBS)))]
    jobs: u8,
    #[command(flatten)]
    leeway: LeewayArgs,
}

#[derive(clap::Args)]
pub struct DownArgs {
    #[command(flatten)]
    place: PlaceArgs,
    /// How long runs may take to finish. The rest go back in the queue
    #[arg(long, default_value_t = runtime::GRACE.as_secs() as u32, value_name = "SECONDS")]
    timeout: u32,
}

fn read_draft(place: &Place) -> Result<Draft> {
    let draft = Draft::read(place)?;
    remark(&draft.problems.iter().map(|problem| format!("{problem}\n")).collect::<String>());
    Ok(draft)
}

fn checked(agent: &Agent, now: Timestamp) -> Value {
    let schedules = Value::from_iter(agent.schedules.iter().map(|schedule| {
        let (next, catchup) = (schedule.next_after(now), schedule.catches_up.then_some("latest"));
        json!({ "cron": schedule.cron, "timezone": schedule.timezone, "catchup": catchup, "next": next.map(|it| schedule.written(it)) })
    }));
    let mut checked = json!(Member::from(agent));
    (checked["enabled"], checked["schedules"], checked["extra"]) =
        (agent.enabled.into(), schedules, json!(agent.extra));
    checked
}

pub fn check(context: &Context, args: PlaceArgs) -> Result<()> {
    let (draft, now) = (read_draft(&args.place(context)?)?, Timestamp::now());
    let (verdict, agents) = (draft.check_is_sound(), Value::from_iter(draft.agents.iter().map(|it| checked(it, now))));
    let revision = verdict.is_ok().then(|| draft.revision());
    let result =
        json!({ "ok": verdict.is_ok(), "revision_id": revision, "agents": agents, "problems": draft.problems });
    let row = |agent: &Agent| {
        let next =
            agent.schedules.iter().filter_map(|it| Some(format!("{} ({})", it.written(it.next_after(now)?), it.cron)));
        let accepts = Vec::from_iter(agent.accepts.iter().map(|accept| accept.event.clone()));
        let name = format!("{}{}", text::headline(&agent.name, 40), if agent.enabled { "" } else { " (disabled)" });
        [agent.slug.clone(), name, text::some_of(&accepts), Vec::from_iter(next).join(", ")]
    };
    let none = "There are no agents. Each is a file `agents/<slug>.md`.";
    context.out.result(&result, |_| match verdict {
        Ok(()) => table(["AGENT", "NAME", "ACCEPTS", "NEXT RUN"], draft.agents.iter().map(row), none),
        Err(_) => String::new(),
    })?;
    verdict.map_err(|error| error.hint("Mend each, then run `zz check` again."))
}

pub fn reload(context: &Context, args: PlaceArgs) -> Result<()> {
    let place = args.place(context)?;
    let draft = read_draft(&place)?;
    if let Err(error) = draft.check_is_sound() {
        let error = error.hint("Mend each, then run `zz reload` again. Nothing was changed.");
        return context
            .out
            .result(&json!({ "error": error, "problems": draft.problems }), |_| String::new())
            .and(Err(error));
    }
    let reloaded = draft.activate(&place, &context.home, &context.env)?;
    for agent in draft.enabled() {
        let powers = fields(&powers(agent, &draft.profiles, &place));
        context.out.progress(&format!("{}\n{}", agent.slug, textwrap::indent(&powers, "  ")));
    }
    context.out.result(&reloaded, |reloaded| {
        let (revision, agents) = (short_revision(&reloaded.revision_id), text::count(reloaded.agents.len(), "agent"));
        let next = if reloaded.running { "The runtime has it." } else { "Start the runtime with `zz up --detach`." };
        format!("Revision {revision} is {}active, with {agents}. {next}", if reloaded.changed { "" } else { "still " })
    })
}

pub async fn up(context: &Context, args: UpArgs) -> Result<()> {
    if args.detach && !args.detached {
        let state = State::need(&args.place.place(context)?)?;
        runtime::detach(&state, std::env::args_os().skip(1).chain(["--detached".into()]).collect())?;
        let log = state.place.log();
        return context.out.result(&state.status()?, |status| {
            format!("The runtime is running, as process {}. Its log is {}", or_blank(&status.pid), log.display())
        });
    }
    // It leaves the terminal, whose end is then not its own.
    let _ = args.detached.then(rustix::process::setsid);
    let log: Log = Arc::new(|level, line| {
        remark(&format!("{} {} {line}", local_time(Timestamp::now(), "%Y-%m-%d %H:%M:%S"), mark(level)))
    });
    let starting = async {
        let (state, stop) = (State::need(&args.place.place(context)?)?, stop_on_signal()?);
        let at = Surroundings { leeway: args.leeway.leeway(context), ..context.surroundings()? };
        Ok((Host::start(at, state.clone(), args.jobs.into(), log.clone()).await?, state, stop))
    };
    let started: Result<_> = starting.await;
    args.detached.then(|| print_json_line(&json!(started.as_ref().err())));
    let (host, state, stop) = started?;
    log(Level::Success, if args.detached { "running" } else { "running, until Ctrl-C or `zz down`" });
    host.serve(stop).await?;
    log(Level::Info, "stopped");
    context.out.result(&state.status()?, |_| String::new())
}

pub fn status(context: &Context, args: PlaceArgs) -> Result<()> {
    let place = args.place(context)?;
    let status = Status::of(&place)?;
    context.out.result(&status, describe)?;
    if status.active_project.is_none() {
        remark(match Draft::is_at(&place.root) {
            true => "No revision is active. Run `zz reload`, then `zz up --detach`.",
            false => "This project has no standing agents. For the tasks in its queue, see `zz ps`.",
        });
    }
    context.out.fail_quietly_if(status.status != Health::Running);
    Ok(())
}

fn describe(status: &Status) -> String {
    let pid = status.pid.filter(|_| status.status != Health::Stale).map(|pid| format!(", as process {pid}"));
    let is_down = matches!(status.status, Health::Stopped | Health::Stale) && status.active_project.is_some();
    let step = is_down.then(|| ". Start it with `zz up --detach`".to_owned());
    let mut lines =
        vec![("status", format!("{}{}", status.status, or_blank(&pid.or(step)))), ("detail", or_blank(&status.detail))];
    let Some((project, work)) = status.active_project.as_ref().zip(status.dispatch.as_ref()) else {
        return fields(&lines);
    };
    lines.extend([
        ("project", status.project_root.clone()),
        ("revision", project.revision_id.clone()),
        ("runs", work.runs.to_string()),
        ("egress", or_blank(&Some(work.egress).filter(|egress| *egress != Counts::default()))),
    ]);
    for (label, setbacks) in [("retrying", &work.retrying), ("stuck", &work.stuck)] {
        lines.extend(setbacks.iter().map(|it| {
            let more = if it.count > 1 { format!(" and {} more", it.count - 1) } else { String::new() };
            (label, format!("{} ({}{more})  {}", it.description, it.id, text::headline(&it.reason, 300)))
        }));
    }
    let next = "`zz event retry` tries what is stuck again, and `zz event drop <id>` gives it up.";
    lines.extend((!work.stuck.is_empty()).then(|| ("", next.to_owned())));
    let row = |it: &Member| {
        let schedules = Some(it.schedule_count).filter(|count| *count > 0);
        [it.slug.clone(), text::headline(&it.name, 40), or_blank(&schedules), text::headline(&it.description, 80)]
    };
    let agents =
        table(["AGENT", "NAME", "SCHEDULES", "DESCRIPTION"], project.agents.iter().map(row), "No agent is enabled.");
    format!("{}\n{agents}", fields(&lines))
}

pub fn down(context: &Context, args: DownArgs) -> Result<()> {
    let place = args.place.place(context)?;
    let was_up = runtime::stop(&place, Duration::from_secs(args.timeout.into()), |active| {
        (active > 0)
            .then(|| remark(&format!("Waiting up to {}s for {}.", args.timeout, text::count(active as usize, "run"))));
    })?;
    context.out.result(&Status::of(&place)?, |status| {
        let waiting = status.dispatch.as_ref().map_or(0, |work| work.runs.waiting + work.egress.waiting);
        let kept = if waiting > 0 { format!(" The queue keeps {waiting} waiting.") } else { String::new() };
        format!("The runtime of {} {} stopped.{kept}", status.project_root, if was_up { "has" } else { "is already" })
    })
}

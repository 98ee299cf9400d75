//! `zz event`.

use serde_json::{Value, json};

use super::context::Context;
use super::output::{joined, local_time, remark, table};
use super::standing::PlaceArgs;
use crate::config::{self, AUTONOMOUS};
use crate::error::{Error, Result};
use crate::protocol::{AskId, limits};
use crate::runtime::{Listed, Publication, Run, State};
use crate::text;

#[derive(clap::Args)]
pub struct EventArgs {
    #[command(subcommand)]
    command: EventCommand,
    #[command(flatten)]
    place: PlaceArgs,
}

#[derive(clap::Subcommand)]
enum EventCommand {
    /// Wake the agents that accept an event. It is kept until a runtime is up
    Publish {
        /// Such as `release.requested`. `agent.<slug>.scheduled` runs that agent now
        #[arg(value_name = "TYPE")]
        event_type: String,
        /// A JSON object, or `-` to read one from stdin
        #[arg(default_value = "{}", value_name = "JSON")]
        payload: String,
        /// An event of the same type and key is accepted only once
        #[arg(long, alias = "idempotency-key")]
        key: Option<String>,
    },
    /// Show the latest events, and how their runs went
    List {
        /// Only those of this type
        #[arg(long = "type", value_name = "TYPE")]
        event_type: Option<String>,
        /// At most this many [default: 50, or all with --json]
        #[arg(long, value_name = "N")]
        limit: Option<u64>,
    },
    /// Queue stuck runs and deliveries again, under the active revision
    Retry {
        /// A run's id, an event's id or an agent's slug [default: all that is stuck]
        target: Option<String>,
    },
    /// Give up on runs and deliveries that are stuck or waiting
    Drop {
        /// A run's id, an event's id or an agent's slug
        target: String,
    },
}

pub fn run(context: &Context, args: EventArgs) -> Result<()> {
    let place = args.place.place(context)?;
    let changed = |verb: &str, change: &dyn Fn(State) -> Result<Vec<AskId>>| {
        if context.env.get(AUTONOMOUS).is_some() {
            return Err(Error::forbidden("An agent may not retry or drop runs.").hint("Run the command yourself."));
        }
        context.out.result(&change(State::need(&place)?)?, |ids| format!("{verb} {}.", ids.len()))
    };
    match args.command {
        EventCommand::Publish { event_type, payload, key } => {
            let publication = Publication { key, ..Publication::new(event_type.trim(), "cli", parse(payload)?) };
            publish(context, &State::need(&place)?, publication)
        }
        EventCommand::List { event_type, limit } => {
            let limit = limit.unwrap_or(if context.out.json { u64::MAX } else { limits::PAGE as u64 });
            let events = State::open(&place)?.map(|state| state.events(event_type.as_deref(), limit)).transpose()?;
            let header = ["TIME", "EVENT", "TYPE", "SOURCE", "RUNS", "PAYLOAD"];
            context.out.result(&events.unwrap_or_default(), |events| {
                table(header, events.iter().map(row), "There are no events.")
            })
        }
        EventCommand::Retry { target } => changed("Queued", &|state| state.retry(target.as_deref())),
        EventCommand::Drop { target } => changed("Dropped", &|state| state.drop_work(&target)),
    }
}

fn parse(payload: String) -> Result<Value> {
    let read = || config::read_text(std::io::stdin(), "standard input", 4 * limits::PAYLOAD_BYTES as u64);
    serde_json::from_str(&if payload == "-" { read()? } else { payload }).map_err(|cause| {
        Error::invalid(format!("The payload is not valid JSON: {cause}."))
            .hint(r#"Quote it for the shell: '{"version": "1.2"}'"#)
    })
}

fn publish(context: &Context, state: &State, publication: Publication) -> Result<()> {
    let (event, is_new) = state.publish(publication)?;
    let Some(listed) = state.with_runs(vec![event])?.pop() else { return Ok(()) };
    let (id, agents) = (&listed.event.id, Vec::from_iter(listed.runs.iter().map(|run| run.agent.clone())));
    if is_new && !agents.is_empty() && !state.is_up()? {
        remark("It waits for the runtime. Start that with `zz up --detach`.");
    }
    let mut result = json!(listed);
    result["duplicate"] = (!is_new).into();
    context.out.result(&result, |_| match (is_new, agents.is_empty()) {
        (false, _) => format!("That key was published already, as {id}"),
        (_, true) => format!("Published {id}, which wakes no agent"),
        (_, false) => format!("Published {id}, for {}", text::some_of(&agents)),
    })
}

fn row(Listed { event, runs }: &Listed) -> [String; 6] {
    let run = |run: &Run| format!("{} {}", if run.egress { "egress" } else { &run.agent }, run.state());
    [
        local_time(event.at, "%Y-%m-%d %H:%M:%S"),
        event.id.clone(),
        event.event_type.clone(),
        event.source.clone(),
        text::headline(&joined(&Vec::from_iter(runs.iter().map(run))), 60),
        text::headline(&event.payload.to_string(), 60),
    ]
}

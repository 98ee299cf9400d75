//! `zz ask`

use clap::{Args, Subcommand};
use serde_json::json;

use super::context::{Context, stop_on_signal};
use super::output::{fields, joined, or_blank, remark, table};
use super::settings::one_of;
use super::work::land_approved;
use crate::error::{Error, Result};
use crate::forge::ops::{AskAnswer, AskClaim, AskGet, AskList, AskPost, AskRelease, AskRetry, AskSet, Release};
use crate::protocol::{AgentId, Ask, AskKind, AskStatus, Caller, Claim, Repo, Ticket, Timestamp, Verdict, age};
use crate::text;

#[derive(Args)]
pub struct Which {
    /// The Ask's id, or enough of its start. The repo may be left out inside its clone
    #[arg(value_name = "[REPO] ID", num_args = 1..=2, required = true)]
    arguments: Vec<String>,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum AskCommand {
    /// List Asks, highest priority first and then oldest first
    List {
        /// [default: this clone's, else all]
        repo: Option<String>,
        #[arg(long, value_parser = one_of::<AskStatus>("open, blocked, claimed, paused, stuck, completed, granted, denied or dropped"))]
        status: Option<AskStatus>,
        #[arg(long)]
        kind: Option<String>,
        #[arg(long, value_name = "N")]
        limit: Option<u64>,
    },
    /// Show one Ask, and why it is blocked or stuck
    #[command(override_usage = "zz ask show [REPO] <ID>")]
    Show(Which),
    /// Take an Ask, to do it by hand. The claim lasts until you submit or release it
    #[command(override_usage = "zz ask claim [REPO] <ID> [OPTIONS]")]
    Claim {
        #[command(flatten)]
        which: Which,
        /// The Lane that the Ask is in
        #[arg(long)]
        lane: Option<String>,
    },
    /// Post an Ask of any kind into a Lane
    #[command(override_usage = "zz ask post [REPO] <LANE> [OPTIONS]")]
    Post(PostArgs),
    /// Give up a claim, so that anyone can take the Ask
    #[command(override_usage = "zz ask release [REPO] <ID>")]
    Release(Which),
    /// Put a stuck, waiting or closed task back in the queue, with its work so far
    #[command(override_usage = "zz ask retry [REPO] <ID>")]
    Retry(Which),
    /// Change an Ask's priority, or what it waits for
    #[command(override_usage = "zz ask set [REPO] <ID> [OPTIONS]")]
    Set {
        #[command(flatten)]
        which: Which,
        /// Higher goes first
        #[arg(long, allow_negative_numbers = true, value_name = "N")]
        priority: Option<i64>,
        /// Wait for these Asks in place of the present ones (may be repeated)
        #[arg(long, value_name = "ID")]
        after: Option<Vec<String>>,
        /// Wait for nothing
        #[arg(long, conflicts_with = "after")]
        no_after: bool,
    },
    /// Approve or turn down a review, or close any other Ask
    #[command(override_usage = "zz ask answer [REPO] <ID> <--grant|--deny> [REASON]")]
    Answer(AnswerArgs),
}

#[derive(Args)]
pub struct PostArgs {
    /// The Lane, such as `_repo`. The repo may be left out inside its clone
    #[arg(value_name = "[REPO] LANE", num_args = 1..=2, required = true)]
    arguments: Vec<String>,
    #[arg(long, default_value = "work")]
    kind: String,
    /// Sets the payload's `description`
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// A JSON object
    #[arg(long, value_name = "JSON")]
    payload: Option<String>,
    /// Post as this identity
    #[arg(long, value_name = "AGENT")]
    from: Option<String>,
    /// Higher goes first
    #[arg(long, default_value_t = 0, allow_negative_numbers = true, value_name = "N")]
    priority: i64,
}

#[derive(Args)]
pub struct AnswerArgs {
    #[command(flatten)]
    which: Which,
    /// Approve. An approved change is then verified and landed
    #[arg(long, value_name = "REASON", num_args = 0..=1, default_missing_value = "", required_unless_present = "deny")]
    grant: Option<String>,
    /// Turn down, which closes the task's Lane
    #[arg(long, value_name = "REASON", num_args = 0..=1, default_missing_value = "", conflicts_with = "grant")]
    deny: Option<String>,
    /// With --deny on a review: send the change back to an agent with the reason
    #[arg(long, conflicts_with = "grant")]
    follow_up: bool,
}

impl Which {
    async fn ticket(self, context: &Context) -> Result<(Repo, Ticket)> {
        let (repo, [id]) = context.repo_and(self.arguments).await?;
        Ok((repo.clone(), Ticket::by_hand(repo.slug, id.into())))
    }
}

pub async fn run(context: &Context, command: AskCommand) -> Result<()> {
    let (client, out) = (context.client()?, &context.out);
    match command {
        AskCommand::List { repo, status, kind, limit } => {
            let repo = context.repo_or_any(repo).await?.map(|repo| repo.slug);
            let (shows_repo, is_filtered) = (repo.is_none(), status.is_some() || kind.is_some());
            out.result(&client.call(AskList { repo, status, kind: kind.map(Into::into), limit }).await?, |asks| {
                list(asks, shows_repo, is_filtered)
            })
        }
        AskCommand::Show(which) => {
            let Ticket { repo, id, .. } = which.ticket(context).await?.1;
            out.result(&client.call(AskGet { repo, id }).await?, show)
        }
        AskCommand::Claim { which, lane } => {
            let Ticket { repo, id, .. } = which.ticket(context).await?.1;
            claimed(context, &client.call(AskClaim { repo, id, lane: lane.map(Into::into), lease_ms: None }).await?)
        }
        AskCommand::Post(args) => post(context, args).await,
        AskCommand::Release(which) => {
            let request = AskRelease { ticket: which.ticket(context).await?.1, why: Release::Freely };
            out.result(&client.call(request).await?, now_is)
        }
        AskCommand::Retry(which) => {
            let Ticket { repo, id, .. } = which.ticket(context).await?.1;
            out.result(&client.call(AskRetry { repo, id }).await?, now_is)
        }
        AskCommand::Set { which, priority, after, no_after } => {
            let Ticket { repo, id, .. } = which.ticket(context).await?.1;
            let after = after.or(no_after.then(Vec::new)).map(|ids| ids.into_iter().map(Into::into).collect());
            out.result(&client.call(AskSet { repo, id, priority, after }).await?, show)
        }
        AskCommand::Answer(args) => answer(context, args).await,
    }
}

pub fn posted(ask: &Ask) -> String {
    format!("Posted {}  {}  {}", ask.id, text::headline(ask.description(), 70), or_blank(&ask.reason))
        .trim_end()
        .to_owned()
        + "\n"
}

fn now_is(ask: &Ask) -> String {
    format!("Ask {} is {}. {}", ask.id, ask.status, or_blank(&ask.reason))
}

fn holder(ask: &Ask) -> String {
    let held = ask.holder.as_ref().zip(ask.claimed_at);
    or_blank(&held.map(|(holder, since)| format!("{holder} for {}", age(since, Timestamp::now()))))
}

fn list(asks: &[Ask], shows_repo: bool, is_filtered: bool) -> String {
    let row = |ask: &Ask| {
        let why = ask.reason.as_deref().filter(|_| matches!(ask.status, AskStatus::Blocked | AskStatus::Stuck));
        let why = or_blank(&why.map(|why| format!("  ({})", text::headline(why, 70))));
        [
            ask.id.to_string(),
            or_blank(&shows_repo.then(|| ask.repo.name())),
            ask.kind.to_string(),
            ask.status.to_string(),
            or_blank(&Some(ask.priority).filter(|&priority| priority != 0)),
            holder(ask),
            text::headline(ask.description(), 60) + &why,
        ]
    };
    table(
        ["ID", "REPO", "KIND", "STATUS", "PRIORITY", "HOLDER", "TASK"],
        asks.iter().map(row),
        if is_filtered { "No Ask matches." } else { "No Asks. Post one with `zz repo ask \"<task>\"`." },
    )
}

fn show(ask: &Ask) -> String {
    let rest =
        ask.payload.as_object().into_iter().flatten().filter(|(key, value)| *key != "description" && !value.is_null());
    let rest = rest.map(|(key, value)| {
        format!("{key}: {}\n", value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned()))
    });
    fields(&[
        ("ask", format!("{} ({}) in {}, Lane {}", ask.id, ask.kind, ask.repo, ask.lane)),
        ("status", ask.status.to_string()),
        ("why", or_blank(&ask.reason)),
        ("holder", holder(ask)),
        ("from", ask.from.to_string()),
        ("priority", ask.priority.to_string()),
        ("after", joined(&ask.depends_on)),
        ("attempts", ask.attempts.to_string()),
        ("work lane", or_blank(&ask.work_lane)),
        ("task", ask.description().to_owned()),
        ("payload", rest.collect()),
        (
            "answer",
            or_blank(
                &ask.answer.as_ref().map(|answer| format!("{} by {}  {}", answer.verdict, answer.by, answer.reason())),
            ),
        ),
    ])
}

fn claimed(context: &Context, Claim { ask, lane, repo }: &Claim) -> Result<()> {
    let value = json!({ "lane": lane.id, "id": ask.id, "holder": ask.holder, "fence": ask.fence, "shard": lane.shard(), "ask": ask });
    context.out.result(&value, |_| lane.id.to_string())?;
    let name = repo.slug.name();
    if !ask.kind.makes_a_change() {
        remark(&format!("Claimed {0}. Answer it with `zz ask answer {name} {0} --grant` or `--deny`.", ask.id));
        return Ok(());
    }
    remark(&format!(
        "Claimed {0}. Edit a clone, `git add` your change, then run `zz repo submit {name} {1} {0}`.",
        ask.id, lane.id
    ));
    if lane.head.is_some() {
        let source = repo.url().unwrap_or_else(|| repo.git_dir.display().to_string());
        let source = shell_words::quote(&source);
        remark(&format!(
            "To start from the work so far: `git fetch {source} {} && git cherry-pick -n FETCH_HEAD`.",
            lane.shard_ref()
        ));
    }
    Ok(())
}

async fn post(context: &Context, args: PostArgs) -> Result<()> {
    let (repo, [lane]) = context.repo_and(args.arguments).await?;
    let mut payload: serde_json::Map<_, _> =
        serde_json::from_str(args.payload.as_deref().unwrap_or("{}")).map_err(|cause| {
            Error::invalid(format!("`--payload` is not a JSON object: {cause}."))
                .hint(r#"Quote it for the shell: --payload '{"description": "…"}'"#)
        })?;
    payload.extend(args.description.map(|text| ("description".to_owned(), text.into())));
    let caller = context.client()?.caller();
    let own = context.client()?.agent_in(&repo);
    let agent = args.from.map_or_else(|| Ok(own.clone()), |from| AgentId::parse(&from))?;
    if repo.hub.is_some() && !agent.eq_ignore_ascii_case(&own) {
        return Err(Error::forbidden(format!("On a hub, your token posts only as {own}."))
            .hint("For an agent of yours, use `--as`."));
    }
    let client = context.client()?.acting_as(Caller { agent, autonomous: caller.autonomous });
    let (lane, kind) = (Some(lane.into()), args.kind.into());
    let request = AskPost {
        repo: repo.slug,
        lane,
        kind,
        payload: payload.into(),
        priority: args.priority,
        after: Vec::new(),
        key: None,
    };
    context.out.result(&client.call(request).await?, posted)
}

async fn answer(context: &Context, args: AnswerArgs) -> Result<()> {
    let client = context.client()?;
    let (repo, ticket) = args.which.ticket(context).await?;
    let current = AskGet { repo: repo.slug.clone(), id: ticket.id.clone() };
    let verdict = if args.grant.is_some() { Verdict::Grant } else { Verdict::Deny };
    let ask = client.call(current.clone()).await?;
    // To grant a landing is to run the merge queue.
    if verdict == Verdict::Grant && ask.kind == AskKind::SubmitChangeset && ask.status == AskStatus::Open {
        land_approved(context, vec![repo], &stop_on_signal()?).await?;
        let ask = client.call(current).await?;
        context.out.result(&ask, now_is)?;
        let not_landed = || {
            Error::conflict("The change did not land.").hint(format!(
                "Run `zz ask show {} {}` to see why.",
                ask.repo.name(),
                ask.id
            ))
        };
        return if ask.status == AskStatus::Granted { Ok(()) } else { Err(not_landed()) };
    }
    let reason = args.grant.or(args.deny).unwrap_or_default();
    let ask = client.call(AskAnswer { ticket, verdict, reason, follow_up: args.follow_up }).await?;
    context.out.result(&ask, now_is)?;
    if verdict == Verdict::Grant && ask.kind == AskKind::ChangesetReview && client.caller().is_person() {
        land_approved(context, vec![repo], &stop_on_signal()?).await?;
    }
    Ok(())
}

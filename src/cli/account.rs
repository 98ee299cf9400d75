//! `zz login`, `zz logout`, `zz agent`, and the helper by which git gets the same token.

use clap::{Args, Subcommand};
use serde_json::json;

use super::context::{Context, stop_on_signal};
use super::output::{local_time, remark, table};
use crate::error::{Context as _, Error, Result};
use crate::forge::ops::{AgentCreate, AgentInvite, AgentList, AgentRevoke, AgentToken};
use crate::forge::{self, Account, HubAddress, Login, PendingLogin, RemoteForge};
use crate::protocol::Identity;
use crate::{config, text};

#[derive(Args)]
pub struct LoginArgs {
    /// The link of an invite, to log in with no browser
    invite: Option<String>,
    /// The hub's address [default: ZZ_API_BASE, else that of your last login]
    #[arg(long, value_name = "URL", value_parser = address, conflicts_with = "invite")]
    api_base: Option<HubAddress>,
    /// Print a one-time link that signs in a browser, or another machine, as you
    #[arg(long, conflicts_with_all = ["invite", "api_base"])]
    link: bool,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum AgentCommand {
    /// Make the managed agent `<you>[<name>]`, and print its first token
    Create { name: String },
    /// Print a new token for yourself, or for an agent of yours
    Token { username: String },
    /// List yourself and the agents that you manage
    List,
    /// End every token of an agent of yours. For yourself, all but this login
    Revoke { username: String },
}

pub fn address(typed: &str) -> Result<HubAddress, String> {
    HubAddress::try_from(typed.to_owned()).map_err(|error| error.with_hint())
}

pub async fn log_in(context: &Context, args: LoginArgs) -> Result<()> {
    if args.link {
        let client = context.client()?;
        let url = crate::hub::invite_link(client.need_hub()?.address(), &client.call(AgentInvite {}).await?);
        return context.out.result(&json!({ "url": url }), |_| url.clone());
    }
    let link = args.invite.as_ref().map(|link| {
        let not_a_link = || {
            Error::invalid("That is not an invite's link.")
                .hint("Paste all of it, or give a hub's address with `--api-base`.")
        };
        let (hub, path) = HubAddress::of_link(link).ok_or_else(not_a_link)?;
        let invite = path.strip_prefix("invite/").map(str::to_owned);
        if invite.is_some() || path.is_empty() { Ok((hub, invite)) } else { Err(not_a_link()) }
    });
    let (linked, invite) = link.transpose()?.unzip();
    let named = context.env.get("ZZ_API_BASE").map(|typed| HubAddress::try_from(typed.to_owned())).transpose()?;
    let last = || Some(Login::load(&context.home).ok()??.api_base);
    let hub = linked.or(args.api_base).or(named.clone()).or_else(last).ok_or_else(forge::no_hub)?;
    hub.warning().iter().for_each(|warning| remark(&format!("warning: {warning}")));
    let pending = PendingLogin::begin(hub).await?;
    let login = match invite.flatten() {
        Some(invite) => pending.by_invite(&invite, context.caller(&context.cwd)?.agent.person(), &context.home).await?,
        None => {
            remark(&format!(
                "Open this in a browser, on any machine, and check that it shows {}:\n\n  {}\n",
                pending.code(),
                pending.url()
            ));
            remark("Waiting for up to five minutes…");
            pending.open_browser(&context.env);
            stop_on_signal()?
                .run_until_cancelled(pending.finish(&context.home))
                .await
                .ok_or_else(Error::interrupted)??
        }
    };
    let (hub, username) = (&login.api_base, &login.identity.username);
    context
        .out
        .result(&json!({ "api_base": hub, "username": username }), |_| format!("Logged in to {hub} as {username}"))?;
    if named.is_some_and(|named| named != *hub) || context.env.first_of(&["ZZ_ID", config::ID_FILE]).is_some() {
        remark("warning: ZZ_API_BASE, ZZ_ID and ZZ_ID_FILE outrank this login, and one of them is set.");
    }
    Ok(())
}

pub async fn log_out(context: &Context) -> Result<()> {
    let (login, problem) = forge::log_out(&context.home).await?;
    let value = json!({ "username": login.as_ref().map(|it| &it.identity.username), "revoked": login.is_some() && problem.is_none() });
    context.out.result(&value, |_| {
        login.as_ref().map_or("You were not logged in.".to_owned(), |it| format!("Logged out of {}", it.api_base))
    })?;
    if let Some(problem) = problem {
        remark(&format!("warning: The token could not be revoked. {}", problem.message));
        remark("hint: After your next login, `zz agent revoke <your username>` ends it.");
    }
    Ok(())
}

fn show_token(context: &Context, identity: &Identity) -> Result<()> {
    let (Identity { username, token }, id) = (identity, identity.expose());
    context.out.result(&json!({ "username": username, "id": id }), |_| {
        format!("The token of {username}:\n\n  {}\n\nZZ_ID={}", token.expose(), shell_words::quote(&id))
    })?;
    remark(&format!("It is shown only now. Use it with ZZ_API_BASE={}.", context.client()?.need_hub()?.address()));
    Ok(())
}

pub async fn run(context: &Context, command: AgentCommand) -> Result<()> {
    let client = context.client()?;
    match command {
        AgentCommand::Create { name } => show_token(context, &client.call(AgentCreate { name }).await?),
        AgentCommand::Token { username } => show_token(context, &client.call(AgentToken { username }).await?),
        AgentCommand::List => context.out.result(&client.call(AgentList {}).await?, |agents| {
            let rows = agents
                .iter()
                .map(|it| [it.username.to_string(), it.tokens.to_string(), local_time(it.created_at, "%Y-%m-%d")]);
            table(["USERNAME", "TOKENS", "SINCE"], rows, "None.")
        }),
        AgentCommand::Revoke { username } => {
            let revoked = client.call(AgentRevoke { username: username.clone() }).await?;
            context.out.result(&json!({ "revoked": revoked }), |_| {
                format!("Revoked {} of {username}", text::count(revoked, "token"))
            })
        }
    }
}

/// What has a clone ask zz for the token. The empty helper keeps the user's others from storing it.
pub fn git_settings(hub: &HubAddress) -> Result<Vec<(String, String)>> {
    let program = std::env::current_exe().context("find zz's own program")?;
    let helper = format!("!{}{}", shell_words::quote(&program.to_string_lossy()), forge::HELPER);
    Ok([String::new(), helper].map(|value| (hub.helper_key(), value)).into())
}

/// Git's credential protocol. Any other server than the token's own hub gets nothing.
pub async fn give_credential(context: &Context, action: &str) -> Result<()> {
    let asked = config::read_text(std::io::stdin(), "git's request", 1 << 20)?;
    let field = |name| asked.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let server = HubAddress::try_from(format!("{}://{}", field("protocol="), field("host=")));
    let account = Account::choose(&context.env, &context.home, None)?;
    let Some(account) = account.filter(|account| action == "get" && server.as_ref() == Ok(&account.address)) else {
        return Ok(());
    };
    account.address.warning().iter().for_each(|warning| remark(&format!("warning: {warning}")));
    // One that is derived here has to outlive this process, and so is left to expire.
    match RemoteForge::new(account, &context.home).identity(context.caller(&context.cwd)?.autonomous).await? {
        Some(Identity { username, token }) => {
            context.out.document(&format!("username={username}\npassword={}\n", token.expose()), None)
        }
        None => Err(Error::unauthorized("You are not logged in.").hint("Run `zz login`.")),
    }
}

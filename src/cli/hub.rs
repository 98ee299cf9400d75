//! `zz hub`

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use clap::{Args, Subcommand, value_parser};
use serde_json::json;

use super::context::{Context, stop_on_signal};
use super::output::{remark, table};
use crate::error::{Context as _, Error, Result};
use crate::forge::HubAddress;
use crate::hub::{self, Oidc, Options, Place, Ready};
use crate::text;

const DEFAULT_LISTEN: &str = "127.0.0.1:7420";
/// Requests that may be in the database or in git at once.
const BLOCKING_THREADS: usize = 64;

#[derive(Args)]
pub struct HubArgs {
    #[command(subcommand)]
    command: Option<HubCommand>,
    /// The address and port to serve on
    #[arg(long, default_value = DEFAULT_LISTEN, value_name = "ADDR", value_parser = socket)]
    listen: SocketAddr,
    /// How people reach the hub, such as https://hub.example.com behind a proxy
    #[arg(long, global = true, value_parser = super::account::address)]
    url: Option<HubAddress>,
    /// The hub's own folder [default: hub/ in zz's home]
    #[arg(long, global = true, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Use PostgreSQL in place of SQLite: postgres://user@host/name [default: ZZ_DATABASE]
    #[arg(long, global = true, value_name = "URL")]
    database: Option<String>,
    /// The folder of the git repos, which hubs on one database have to share [default: repos/ in --data]
    #[arg(long, global = true, value_name = "DIR")]
    repos: Option<PathBuf>,
    /// The largest push, in MiB
    #[arg(long, default_value_t = 2048, value_name = "MIB", value_parser = value_parser!(u32).range(1..))]
    max_push: u32,
    /// Requests a second, for a person and their agents together
    #[arg(long, default_value_t = 10_000, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000_000))]
    max_rate: u32,
    #[command(flatten)]
    sign_in: SignInArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Sign-in")]
struct SignInArgs {
    /// The OpenID Connect provider: google, cloudflare:<team>, or an issuer's URL
    #[arg(long, value_name = "PROVIDER", requires = "client_id")]
    oidc: Option<String>,
    /// The hub's id there. Its secret comes from ZZ_OIDC_CLIENT_SECRET
    #[arg(long, value_name = "ID", requires = "oidc")]
    client_id: Option<String>,
    /// The addresses and domains that may sign in there with no invite, separated by commas
    #[arg(long, value_name = "LIST", value_delimiter = ',', requires = "oidc")]
    allow: Vec<String>,
    /// Take an address from a provider that never says whether it has verified it
    #[arg(long, requires = "oidc")]
    trust_addresses: bool,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum HubCommand {
    /// Print a one-time link that lets a person in. With --json, a ZZ_ID of theirs too
    Invite { email: String },
    /// List the people whom the hub knows
    People,
    /// Shut a person and their agents out, until they are invited again
    Remove { email: String },
    /// Copy the database and every repo into a new folder, while the hub runs or not
    Backup { folder: PathBuf },
    /// Fill an empty hub from a backup, on SQLite or PostgreSQL
    Restore { folder: PathBuf },
}

fn socket(typed: &str) -> Result<SocketAddr, String> {
    let found = |full: &str| full.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6);
    let by_port = || found(&format!("127.0.0.1:{}", typed.trim_start_matches(':')));
    found(typed).or_else(by_port).ok_or_else(|| format!("use an address and a port, such as {DEFAULT_LISTEN}"))
}

/// It runs outside any runtime, as the database blocks.
pub fn run(context: &Context, mut args: HubArgs) -> Result<()> {
    let is_the_default_folder = args.data.is_none();
    let (out, full) = (&context.out, |path: PathBuf| context.cwd.join(path));
    let place = Place {
        data: args.data.take().map_or_else(|| context.home.path().join("hub"), full),
        database: args.database.take().or_else(|| context.env.get("ZZ_DATABASE").map(str::to_owned)),
        repos: args.repos.take().map(full),
        url: args.url.clone(),
    };
    let Some(command) = args.command.take() else { return serve(context, place, args) };
    let (place, copying) = (place.or_as_last_started()?, |repo: &str| remark(&format!("Copying {repo}")));
    let admission = || place.check_is_there().and_then(|()| Ok(place.open()?.admission()));
    match command {
        HubCommand::Invite { email } => {
            if let Err(absent) = place.check_is_there() {
                if !is_the_default_folder {
                    return Err(absent);
                }
                remark(&format!(
                    "warning: {absent} The invite is for one that `zz hub` will start there. For another, give its `--data`."
                ));
            }
            let (secret, identity) = place.open()?.admission().invite(&email, out.json)?;
            let address = place.url.clone().map_or_else(|| DEFAULT_LISTEN.to_owned().try_into(), Ok)?;
            let url = hub::invite_link(&address, &secret);
            out.result(&json!({ "url": url, "id": identity.map(|it| it.expose()) }), |_| url.clone())?;
            remark("It works once, within seven days: in a browser, or as `zz login <link>`.");
            Ok(())
        }
        HubCommand::People => {
            let rows = Vec::from_iter(
                admission()?.people()?.into_iter().map(|(name, standing)| [name.to_string(), standing.to_string()]),
            );
            let listed = Vec::from_iter(
                rows.iter().map(|[username, standing]| json!({ "username": username, "standing": standing })),
            );
            out.result(&listed, |_| table(["USERNAME", "STANDING"], rows, "Nobody yet. Run `zz hub invite <email>`."))
        }
        HubCommand::Remove { email } => {
            let revoked = admission()?.remove(&email)?;
            out.result(&json!({ "revoked": revoked }), |_| {
                format!("Removed {email}. Their tokens and sessions have ended, and their repos stay.")
            })
        }
        HubCommand::Backup { folder } => {
            let repos = hub::back_up(&place, &full(folder.clone()), &copying)?;
            out.result(&json!({ "repos": repos }), |_| {
                format!("Backed up the hub, with {}, to {}", text::count(repos, "repo"), folder.display())
            })
        }
        HubCommand::Restore { folder } => {
            let repos = hub::restore(&full(folder), &place, &copying)?;
            out.result(&json!({ "repos": repos }), |_| {
                format!(
                    "Restored the hub, with {}. Start it with `zz hub --data {}`.",
                    text::count(repos, "repo"),
                    place.data.display()
                )
            })
        }
    }
}

fn serve(context: &Context, place: Place, args: HubArgs) -> Result<()> {
    if place.database.is_none() && place.clone().or_as_last_started()?.database.is_some() {
        return Err(Error::conflict(format!("The hub in {} last ran on PostgreSQL.", place.data.display()))
            .hint("Give `--database` again, or another `--data` folder for a new hub."));
    }
    let SignInArgs { oidc, client_id, allow, trust_addresses } = args.sign_in;
    let secret = context.env.get("ZZ_OIDC_CLIENT_SECRET");
    let oidc = oidc
        .map(|name| Oidc::new(&name, &client_id.unwrap_or_default(), secret, &allow, trust_addresses))
        .transpose()?;
    let (forge, push_bytes) = (place.open()?, u64::from(args.max_push) << 20);
    let options =
        Options { place, listen: args.listen, url: args.url, oidc, push_bytes, requests_per_second: args.max_rate };
    let announce = |ready: Ready| {
        ready.url.warning().iter().for_each(|warning| remark(&format!("warning: {warning}")));
        let _ = context.out.result(&ready, |Ready { url, invite, .. }| {
            let first = invite.as_ref().map(|link| format!("\nNobody has an account yet. This link makes the first, in a browser or as `zz login <link>`:\n{link}"));
            format!("The hub is at {url}{}", first.unwrap_or_default())
        });
    };
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .max_blocking_threads(BLOCKING_THREADS)
        .enable_all()
        .build()
        .context("start")?;
    let served = runtime.block_on(async { hub::serve(forge.clone(), options, stop_on_signal()?, announce).await });
    runtime.shutdown_timeout(std::time::Duration::from_secs(5));
    served
}

//! `zz serve` and `zz mcp`.

use tokio::net::TcpListener;

use super::clone::{CloneArgs, ConfigArgs};
use super::context::{Context, stop_on_signal};
use super::models::ModelArgs;
use super::output::remark;
use super::settings::one_of;
use crate::bridge::{Office, a2a, acp, mcp};
use crate::config::{Config, PermissionMode};
use crate::error::{Context as _, Error, Result};
use crate::forge::new_secret;

const A2A_PORT: u16 = 7431;

#[derive(clap::Args)]
pub struct ServeArgs {
    /// `acp` serves only an editor, on stdio [default: that, and A2A over HTTP]
    #[arg(value_parser = ["acp"], value_name = "PROTOCOL")]
    only: Option<String>,
    #[command(flatten)]
    clone: CloneArgs,
    /// Where A2A listens [default: `a2a.host` in config.json, else 127.0.0.1]
    #[arg(long, value_name = "HOST")]
    a2a_host: Option<String>,
    /// Its port, or 0 for any [default: `a2a.port`, else 7431]
    #[arg(long, value_name = "PORT")]
    a2a_port: Option<u16>,
    /// A token that A2A clients have to show. Give it again for more [default: `a2a.tokens`, else a new one]
    #[arg(long, value_name = "TOKEN", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    a2a_token: Vec<String>,
    /// Serve only A2A
    #[arg(long, conflicts_with = "only")]
    no_acp_stdio: bool,
    /// zz writes no colours here in any case
    #[arg(long, hide = true)]
    no_color: bool,
    /// Whether an editor is asked before a command runs: interactive or yolo
    #[arg(long, value_name = "MODE", value_parser = one_of::<PermissionMode>("interactive or yolo"))]
    mode: Option<PermissionMode>,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

pub async fn run(context: &Context, args: ServeArgs) -> Result<()> {
    // Nothing but the protocol is ever printed.
    context.out.take_protocol();
    let (folder, stop, mut flags) = (args.clone.folder(context), stop_on_signal()?, Config::of_variables(&context.env));
    flags.mode = args.mode;
    let sources = args.config.sources(context, Some(&folder), flags)?;
    let office = Office { client: context.client()?.autonomous(), sources, choice: args.model.choice() };
    if args.only.is_some() {
        acp::serve(office, &stop).await;
        return Ok(());
    }
    // An editor may start it anywhere, and says where each session is.
    let root = match args.clone.open(context) {
        Err(_) if !args.no_acp_stdio && !args.clone.is_given() => folder,
        git => git?.top()?.to_owned(),
    };
    let setup = office.setup(&root)?;
    setup.warnings.iter().for_each(|warning| remark(&format!("warning: {warning}")));
    let settings = setup.config.a2a;
    let (host, port) =
        (args.a2a_host.or(settings.host).unwrap_or("127.0.0.1".to_owned()), args.a2a_port.or(settings.port));
    let listener =
        TcpListener::bind((host.as_str(), port.unwrap_or(A2A_PORT))).await.context(format_args!("listen on {host}"));
    let listener =
        listener.map_err(|it| it.hint("Give another `--a2a-port`, or run `zz serve acp` for an editor alone."))?;
    let address = listener.local_addr().context("listen")?;
    let mut tokens = if args.a2a_token.is_empty() { settings.tokens } else { args.a2a_token };
    tokens.retain(|token| !token.trim().is_empty());
    remark(&format!("A2A is at http://{address}{}, for {}", a2a::RPC_PATH, root.display()));
    if tokens.is_empty() {
        remark(&format!("Its token, until it stops, is {}", tokens.push_mut(new_secret()?)));
    }
    if !address.ip().is_loopback() {
        remark("warning: Other machines can reach it, and the token travels unencrypted. Put TLS in front of it.");
    }
    let editor = async {
        // With no editor on stdin, as under a service manager, A2A goes on alone.
        if !args.no_acp_stdio && acp::serve(office.clone(), &stop).await {
            stop.cancel();
        }
        Ok::<_, Error>(())
    };
    tokio::try_join!(a2a::serve(office.clone(), root, listener, &tokens, &stop), editor).map(drop)
}

#[derive(clap::Args)]
pub struct McpArgs {
    #[command(flatten)]
    clone: CloneArgs,
}

pub async fn mcp(context: &Context, args: McpArgs) -> Result<()> {
    context.out.take_protocol();
    mcp::serve(context.surroundings()?, args.clone.folder(context), stop_on_signal()?).await;
    Ok(())
}

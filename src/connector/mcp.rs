//! MCP servers as sources of tools. Each is started when it is first needed, and kept for the next turn.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use futures_util::{SinkExt, Stream, StreamExt};
use rmcp::model::{CallToolRequestParams, ClientConfig, Implementation};
use rmcp::service::{RoleClient, RunningService, RxJsonRpcMessage, ServiceRole, TxJsonRpcMessage, serve_client};
use rmcp::transport::sink_stream::SinkStreamTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, Transport};
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;

use super::child::Child;
use super::lines::{INVALID_REQUEST, Outgoing};
use crate::config::{AUTONOMOUS, Env, McpServer, SECRET_VARIABLES, digest};
use crate::error::{Context, Error, Result};
use crate::net::{self, Redirects};
use crate::protocol::limits;
use crate::threads::Locked;

/// Long enough for `npx` to fetch one.
const TIME_TO_START: Duration = Duration::from_secs(60);
const CALL_TIMEOUT: Duration = Duration::from_secs(600);
/// How long one that failed to start is left alone.
const REST: Duration = Duration::from_secs(300);
/// What providers allow in a tool's name.
const MAX_NAME_BYTES: usize = 64;

/// The SDK's messages on `lines`. Those that it would drop in silence are refused.
pub fn transport<R: ServiceRole>(
    lines: impl Stream<Item = String> + Send + Unpin + 'static,
    outgoing: Outgoing,
) -> impl Transport<R> + 'static {
    let refusals = outgoing.clone();
    let parse = move |line: String| {
        let refuse = |_| {
            let id = serde_json::from_str::<Value>(&line).unwrap_or_default().get("id").cloned();
            let id = id.filter(|id| id.is_string() || id.is_number());
            refusals.refuse(&id.unwrap_or_default(), INVALID_REQUEST, "That is not a JSON-RPC message.")
        };
        std::future::ready(serde_json::from_str::<RxJsonRpcMessage<R>>(&line).map_err(refuse).ok())
    };
    let write = |message: TxJsonRpcMessage<R>| {
        std::future::ready(serde_json::to_string(&message).map_err(std::io::Error::from))
    };
    SinkStreamTransport::new(outgoing.into_sink().with(write), lines.filter_map(parse))
}

struct Connection {
    service: RunningService<RoleClient, ClientConfig>,
    _child: Option<Child>,
}

pub struct McpTool {
    /// `mcp__<server>__<tool>`, as a model and a rule have it.
    pub name: String,
    pub description: String,
    pub schema: Value,
    /// By the server's own word.
    pub only_reads: bool,
    own_name: String,
    connection: Arc<Connection>,
}

impl McpTool {
    /// What it said, and whether that is an error.
    pub async fn call(&self, arguments: Map<String, Value>) -> Result<(String, bool)> {
        let request = CallToolRequestParams::new(self.own_name.clone()).with_arguments(arguments);
        let result = tokio::time::timeout(CALL_TIMEOUT, self.connection.service.call_tool(request)).await;
        let result = result.context("call the tool")?.context("call the tool")?;
        let text = |block: Value| match block["text"].as_str().or(block["resource"]["text"].as_str()) {
            Some(text) => text.to_owned(),
            None => format!("[{} {}]", block["type"], block.get("uri").unwrap_or(&block["mimeType"])),
        };
        let texts = Vec::from_iter(result.content.iter().map(|block| text(json!(block))));
        let structured = result.structured_content.filter(|_| texts.is_empty());
        Ok((structured.map_or(texts.join("\n"), |it| it.to_string()), result.is_error == Some(true)))
    }
}

enum Slot {
    Up(Arc<Connection>, Vec<Arc<McpTool>>),
    Failed(Instant),
}

/// By name, settings and folder.
type Slots = BTreeMap<(String, McpServer, PathBuf), Arc<Mutex<Option<Slot>>>>;

/// The servers that this process has started. They end with its last clone.
#[derive(Clone, Default)]
pub struct McpPool(Arc<std::sync::Mutex<Slots>>);

/// The servers that some settings name.
#[derive(Clone, Default)]
pub struct McpServers {
    pub pool: McpPool,
    pub named: BTreeMap<String, McpServer>,
    /// Where they run. Never a checkout that a model has written, as they are not sandboxed.
    pub folder: PathBuf,
    pub env: Env,
}

fn tool_name(server: &str, tool: &str) -> String {
    let name = format!("mcp__{server}__{tool}").replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if name.len() <= MAX_NAME_BYTES {
        name
    } else {
        format!("{}_{}", &name[..MAX_NAME_BYTES - 9], &digest(name.as_bytes())[..8])
    }
}

impl McpServers {
    /// Those that cannot be had are told to `warn`.
    pub async fn tools(&self, warn: impl Fn(String)) -> Vec<Arc<McpTool>> {
        let enabled = self.named.iter().filter(|(_, server)| !server.disabled);
        let mut tools = join_all(enabled.map(|(name, server)| self.tools_of(name, server, &warn))).await.concat();
        let mut names = std::collections::HashSet::new();
        tools.retain(|tool| names.insert(tool.name.clone()));
        if tools.len() > limits::MCP_TOOLS {
            warn(format!("The MCP servers have {} tools. Only the first {} are used.", tools.len(), limits::MCP_TOOLS));
        }
        tools.truncate(limits::MCP_TOOLS);
        tools
    }

    async fn tools_of(&self, name: &str, server: &McpServer, warn: impl Fn(String)) -> Vec<Arc<McpTool>> {
        let key = (name.to_owned(), server.clone(), self.folder.clone());
        let slot = self.pool.0.locked().entry(key).or_default().clone();
        let mut slot = slot.lock().await;
        match &*slot {
            Some(Slot::Up(connection, tools)) if !connection.service.is_transport_closed() => return tools.clone(),
            Some(Slot::Failed(at)) if at.elapsed() < REST => return Vec::new(),
            _ => *slot = None,
        }
        let started = tokio::time::timeout(TIME_TO_START, self.start(name, server)).await;
        match started.unwrap_or_else(|_| Err(Error::failed("It did not answer within a minute."))) {
            Ok((connection, tools)) => {
                *slot = Some(Slot::Up(connection, tools.clone()));
                tools
            }
            Err(error) => {
                warn(format!("The MCP server `{name}` is left out. {}", error.with_hint()));
                *slot = Some(Slot::Failed(Instant::now()));
                Vec::new()
            }
        }
    }

    async fn start(&self, name: &str, server: &McpServer) -> Result<(Arc<Connection>, Vec<Arc<McpTool>>)> {
        let connection = Arc::new(self.connect(&server.expanded(&self.env)?).await?);
        let has_tools = connection.service.peer_info().is_none_or(|info| info.capabilities.tools.is_some());
        let listed =
            if has_tools { connection.service.list_all_tools().await.context("list its tools")? } else { Vec::new() };
        let tool = |tool: rmcp::model::Tool| McpTool {
            name: tool_name(name, &tool.name),
            description: crate::text::abridge(tool.description.as_deref().unwrap_or_default(), 4000).into_owned(),
            schema: json!(tool.input_schema),
            only_reads: tool.annotations.is_some_and(|it| it.read_only_hint == Some(true)),
            own_name: tool.name.into_owned(),
            connection: connection.clone(),
        };
        let tools = listed.into_iter().map(tool).map(Arc::new).collect();
        Ok((connection, tools))
    }

    async fn connect(&self, server: &McpServer) -> Result<Connection> {
        let client = ClientConfig::new(Default::default(), Implementation::new("zz", env!("CARGO_PKG_VERSION")));
        if let Some(url) = &server.url {
            let header = |(name, value): (&String, &String)| Some((name.parse().ok()?, value.parse().ok()?));
            let headers = server.headers.iter().map(header).collect::<Option<_>>();
            let headers = headers.ok_or_else(|| Error::invalid("One of its `headers` is not valid."))?;
            let config = StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
            let transport = StreamableHttpClientTransport::with_client(
                net::client(url, CALL_TIMEOUT, Redirects::SameOrigin)?,
                config,
            );
            let service = serve_client(client, transport).await.context("connect");
            // The address may hold a secret.
            let service = service.map_err(|error| Error::failed(error.message.replace(url, "its address")))?;
            return Ok(Connection { service, _child: None });
        }
        let program = server.command.as_ref().ok_or_else(|| Error::invalid("It has no `command` and no `url`."))?;
        let mut command = tokio::process::Command::new(program);
        let inherited = self.env.iter().filter(|(name, _)| !SECRET_VARIABLES.iter().any(|secret| name == secret));
        command
            .args(&server.args)
            .env_clear()
            .envs(inherited)
            .envs(&server.env)
            .env(AUTONOMOUS, "1")
            .current_dir(&self.folder);
        let (mut child, outgoing, lines) = Child::start(command)?;
        match serve_client(client, transport::<RoleClient>(lines, outgoing)).await {
            Ok(service) => Ok(Connection { service, _child: Some(child) }),
            Err(_) => Err(Error::failed(format!("It does not speak MCP. {}", child.ending().await.1))),
        }
    }
}

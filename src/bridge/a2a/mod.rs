//! zz as an agent that other agents call, over A2A's JSON-RPC binding.

mod legacy;
mod tasks;

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use a2a::{A2AError, CancelTaskRequest, GetTaskRequest, SendMessageRequest};
use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::desk::Office;
use crate::config::digest;
use crate::error::{Context, Result};
use crate::net::is_on_this_machine;
use crate::protocol::limits::MESSAGE_BYTES;
use tasks::{Events, Tasks, trimmed};

pub const RPC_PATH: &str = "/a2a/jsonrpc";

struct Server {
    tasks: Arc<Tasks>,
    address: SocketAddr,
    /// Hashes, so that the time a comparison takes says nothing of a token.
    tokens: Vec<String>,
}

enum Reply {
    Once(Value),
    Stream(Events),
}

/// Serves until `stop`, and then ends every task.
pub async fn serve(
    office: Office,
    root: PathBuf,
    listener: TcpListener,
    tokens: &[String],
    stop: &CancellationToken,
) -> Result<()> {
    let (tasks, address) = (Tasks::new(office, root, stop.clone()), listener.local_addr().context("listen")?);
    let server = Arc::new(Server {
        tasks: tasks.clone(),
        address,
        tokens: tokens.iter().map(|it| digest(it.as_bytes())).collect(),
    });
    let app = Router::new()
        .route("/.well-known/agent-card.json", get(card))
        .route(RPC_PATH, post(call))
        .layer(middleware::from_fn_with_state(server.clone(), keep_pages_out))
        .with_state(server);
    let served = stop.run_until_cancelled(axum::serve(listener, app).into_future()).await;
    tasks.wind_down().await;
    served.transpose().map(drop).context("serve A2A")
}

fn text_of(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok().map(str::trim).filter(|text| !text.is_empty())
}

fn denial(status: StatusCode) -> Response {
    (status, [(header::WWW_AUTHENTICATE, "Bearer")], Json(json!({ "error": status.canonical_reason() })))
        .into_response()
}

/// A browser says which page is asking. One that has had its own name point here gives that name as the host.
async fn keep_pages_out(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let is_ours = |host| !server.address.ip().is_loopback() || is_on_this_machine(&format!("http://{host}"));
    if request.headers().contains_key(header::ORIGIN) || !text_of(request.headers(), header::HOST).is_none_or(is_ours) {
        return denial(StatusCode::FORBIDDEN);
    }
    next.run(request).await
}

async fn card(State(server): State<Arc<Server>>, headers: HeaderMap) -> Json<Value> {
    let host = text_of(&headers, header::HOST).map_or(server.address.to_string(), str::to_owned);
    let about = "Makes a change in one git repo, and takes it back if it fails the repo's verify command.";
    Json(json!({
        "name": "zz",
        "description": "A coding agent.",
        "version": env!("CARGO_PKG_VERSION"),
        "supportedInterfaces": [{ "url": format!("http://{host}{RPC_PATH}"), "protocolBinding": "JSONRPC", "protocolVersion": "1.0" }],
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "capabilities": { "streaming": true, "pushNotifications": false },
        "skills": [{ "id": "autopilot", "name": "Autopilot", "description": about, "tags": ["code"] }],
        "securitySchemes": { "bearer": { "httpAuthSecurityScheme": { "scheme": "bearer" } } },
        "securityRequirements": [{ "schemes": { "bearer": { "list": [] } } }],
    }))
}

fn failure(id: &Value, error: &A2AError) -> Json<Value> {
    Json(json!({ "jsonrpc": "2.0", "id": id, "error": error.to_jsonrpc_error() }))
}

async fn call(
    State(server): State<Arc<Server>>,
    Query(query): Query<HashMap<String, String>>,
    request: Request,
) -> Response {
    let (head, body) = request.into_parts();
    let token = text_of(&head.headers, header::AUTHORIZATION).and_then(|it| it.split_once(' '));
    if !token.is_some_and(|(scheme, it)| {
        scheme.eq_ignore_ascii_case("bearer") && server.tokens.contains(&digest(it.trim().as_bytes()))
    }) {
        return denial(StatusCode::UNAUTHORIZED);
    }
    let Ok(body) = axum::body::to_bytes(body, MESSAGE_BYTES).await else {
        let error = A2AError::invalid_request(format!("The request is over the limit of {MESSAGE_BYTES} bytes."));
        return (StatusCode::PAYLOAD_TOO_LARGE, failure(&Value::Null, &error)).into_response();
    };
    let request = match serde_json::from_slice::<Value>(&body) {
        Ok(request) => request,
        Err(cause) => {
            return failure(&Value::Null, &A2AError::parse_error(format!("That is not JSON: {cause}.")))
                .into_response();
        }
    };
    let in_query = query.iter().find(|(name, _)| name.eq_ignore_ascii_case("a2a-version")).map(|(_, it)| it.as_str());
    let id = Some(&request["id"]).filter(|id| id.is_string() || id.is_number()).cloned().unwrap_or_default();
    let (reply, is_legacy) = match server.dispatch(&request, text_of(&head.headers, "a2a-version").or(in_query)).await {
        Ok(answered) => answered,
        Err(error) => return failure(&id, &error).into_response(),
    };
    let success = move |result| json!({ "jsonrpc": "2.0", "id": id, "result": if is_legacy { legacy::downgrade(result) } else { result } });
    match reply {
        Reply::Once(result) => Json(success(result)).into_response(),
        Reply::Stream(mut events) => {
            let events = futures_util::stream::poll_fn(move |context| events.poll_recv(context));
            let framed = events
                .map(move |event| Ok::<_, Infallible>(sse::Event::default().data(success(json!(event)).to_string())));
            Sse::new(framed).keep_alive(KeepAlive::default()).into_response()
        }
    }
}

fn read<T: DeserializeOwned>(params: Value) -> Result<T, A2AError> {
    serde_json::from_value(params)
        .map_err(|cause| A2AError::invalid_params(format!("The parameters are wrong: {cause}.")))
}

async fn to_the_end(mut events: Events) {
    while events.recv().await.is_some() {}
}

impl Server {
    /// Returns the reply with whether it is to be in the shape of 0.3.
    async fn dispatch(&self, request: &Value, version: Option<&str>) -> Result<(Reply, bool), A2AError> {
        let method = request["method"].as_str().filter(|_| request["jsonrpc"] == "2.0");
        let method = method.ok_or_else(|| A2AError::invalid_request("That is not a JSON-RPC 2.0 request."))?;
        let renamed = match version.unwrap_or("0.3") {
            "0.3" | "0.3.0" => legacy::method(method),
            "1.0" | "1.0.0" => None,
            other => return Err(A2AError::version_not_supported(other)),
        };
        let mut params = request.get("params").cloned().unwrap_or(json!({}));
        renamed.inspect(|_| legacy::upgrade(&mut params));
        Ok((self.answer(renamed.unwrap_or(method), params).await?, renamed.is_some()))
    }

    async fn answer(&self, method: &str, params: Value) -> Result<Reply, A2AError> {
        let tasks = &self.tasks;
        Ok(Reply::Once(match method {
            "SendStreamingMessage" => {
                return Ok(Reply::Stream(tasks.start(read::<SendMessageRequest>(params)?.message)?.1));
            }
            "SubscribeToTask" => return tasks.subscribe(&read::<GetTaskRequest>(params)?.id).map(Reply::Stream),
            "SendMessage" => {
                let SendMessageRequest { message, configuration, .. } = read(params)?;
                let (id, events) = tasks.start(message)?;
                if configuration.as_ref().is_none_or(|it| it.return_immediately != Some(true)) {
                    to_the_end(events).await;
                }
                json!({ "task": trimmed(tasks.get(&id)?, configuration.and_then(|it| it.history_length)) })
            }
            "GetTask" => {
                read(params).and_then(|it: GetTaskRequest| Ok(json!(trimmed(tasks.get(&it.id)?, it.history_length))))?
            }
            "CancelTask" => {
                let CancelTaskRequest { id, .. } = read(params)?;
                to_the_end(tasks.cancel(&id)?).await;
                json!(tasks.get(&id)?)
            }
            "ListTasks" => json!(tasks.list(&read(params)?)?),
            _ if method.contains("PushNotificationConfig") && a2a::methods::is_valid(method) => {
                return Err(A2AError::push_notification_not_supported());
            }
            _ => return Err(A2AError::method_not_found(method)),
        }))
    }
}

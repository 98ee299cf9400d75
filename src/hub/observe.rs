//! What an operator sees: the log, the metrics and the health check.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{MatchedPath, Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use serde_json::{Value, json};

use super::Shared;
use super::api::Success;
use super::door::{ANONYMOUS_BODY_BYTES, Visitor, address_of, read_body};
use crate::error::{Context, Error, Result};
use crate::forge::ops::Tool;
use crate::protocol::{AgentId, Timestamp};
use crate::store::Pass;
use crate::text;

/// Past so many that nobody reads, lines are dropped and counted, so that the log cannot stall the hub.
const LOG_BACKLOG: usize = 10_000;

type Labels<const N: usize> = [(&'static str, String); N];

enum Line {
    Text(String),
    Last(tokio::sync::oneshot::Sender<()>),
}

pub struct Observer {
    lines: SyncSender<Line>,
    dropped: Counter,
    has_answered: AtomicBool,
    requests: Family<Labels<2>, Counter>,
    seconds: Family<Labels<1>, Histogram, fn() -> Histogram>,
}

impl Observer {
    pub fn start() -> Self {
        let (lines, waiting) = mpsc::sync_channel(LOG_BACKLOG);
        std::thread::spawn(move || {
            for line in waiting {
                match line {
                    Line::Text(text) => drop(std::io::stderr().write_all(text.as_bytes())),
                    Line::Last(written) => drop(written.send(())),
                }
            }
        });
        let seconds =
            Family::new_with_constructor((|| Histogram::new(exponential_buckets(0.001, 4.0, 8))) as fn() -> _);
        let (dropped, has_answered, requests) = Default::default();
        Self { lines, dropped, has_answered, requests, seconds }
    }

    /// Whether a request has been answered since this was last asked.
    pub fn was_busy(&self) -> bool {
        self.has_answered.swap(false, Ordering::Relaxed)
    }

    /// One JSON object on a line of stderr.
    pub fn log(&self, level: &str, message: &str, fields: Value) {
        let mut line = json!({ "time": Timestamp::now(), "level": level, "message": message });
        if let (Some(line), Value::Object(fields)) = (line.as_object_mut(), fields) {
            line.extend(fields.into_iter().filter(|(_, value)| !value.is_null()));
        }
        if self.lines.try_send(Line::Text(format!("{}\n", text::json_safe(&line.to_string(), |_| false)))).is_err() {
            self.dropped.inc();
        }
    }

    pub async fn finish(&self) {
        let (last, written) = tokio::sync::oneshot::channel();
        let _ = self.lines.try_send(Line::Last(last));
        let _ = tokio::time::timeout(Duration::from_secs(1), written).await;
    }
}

#[derive(Clone, Default)]
struct Who(Arc<OnceLock<AgentId>>);

pub fn note_visitor(parts: &Parts, pass: Option<&Pass>) {
    if let (Some(Who(who)), Some(agent)) = (parts.extensions.get(), pass.and_then(|pass| pass.agent.clone())) {
        let _ = who.set(agent);
    }
}

/// Logs and counts each request, and gives a refusal its body. A path may hold a secret, so only its pattern is kept.
pub async fn record(State(hub): Shared, request: Request, next: Next) -> Response {
    let (started, who, (mut parts, body)) = (Instant::now(), Who::default(), request.into_parts());
    let pattern = parts.extensions.get::<MatchedPath>().map_or("", MatchedPath::as_str).to_owned();
    let (method, address, path) = (parts.method.clone(), address_of(&parts), parts.uri.path());
    let tool = path.rsplit('/').next().filter(|name| pattern.ends_with("{tool}") && name.parse::<Tool>().is_ok());
    let route = tool.unwrap_or(&pattern).to_owned();
    let skipped = pattern.split('/').position(|part| part == "{owner}");
    let repo =
        skipped.map(|skipped| text::headline(&Vec::from_iter(path.split('/').skip(skipped).take(2)).join("/"), 200));
    parts.extensions.insert(who.clone());

    let mut response = next.run(Request::from_parts(parts, body)).await;
    let (status, error) = (response.status(), response.extensions().get::<Error>().cloned());
    let is_for_git = pattern.contains("/git-") || pattern.ends_with("/refs");
    let is_plain = response.headers().get(CONTENT_TYPE).is_none_or(|kind| kind.as_bytes().starts_with(b"text/plain"));
    if !status.is_success() && !status.is_redirection() && is_plain {
        let (mut head, body) = response.into_parts();
        let shown = match &error {
            Some(error) => hub.for_a_client(error),
            None => refusal_of_the_router(status, &read_body(body, ANONYMOUS_BODY_BYTES).await.unwrap_or_default()),
        };
        head.headers.remove(axum::http::header::CONTENT_LENGTH);
        head.headers.remove(CONTENT_TYPE);
        // Git shows text.
        response = if is_for_git {
            (head, shown.with_hint() + "\n").into_response()
        } else {
            (head, Json(json!({ "error": shown }))).into_response()
        };
    }
    let headers = [(CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));

    let (observer, elapsed) = (&hub.observer, started.elapsed());
    let fields = json!({
        "method": method.as_str(), "route": route, "repo": repo, "status": status.as_u16(), "micros": elapsed.as_micros() as u64,
        "agent": who.0.get(), "address": address, "error": error.map(|error| text::headline(&error.message, 1000)),
    });
    observer.log(if status.is_server_error() { "error" } else { "info" }, "request", fields);
    observer.has_answered.store(true, Ordering::Relaxed);
    observer.requests.get_or_create(&[("route", route.clone()), ("status", status.as_str().to_owned())]).inc();
    observer.seconds.get_or_create(&[("route", route)]).observe(elapsed.as_secs_f64());
    response
}

fn refusal_of_the_router(status: StatusCode, said: &[u8]) -> Error {
    let said = text::headline(&String::from_utf8_lossy(said), 300);
    Error::invalid(format!("{}.", if said.is_empty() { status.to_string() } else { said }))
        .hint("The API is described at /api/openapi.json.")
}

pub async fn health(State(hub): Shared) -> Result<Response> {
    hub.with(|forge| forge.check_health()).await?;
    Ok(Json(Success { result: json!({ "hub": hub.forge.id(), "version": env!("CARGO_PKG_VERSION") }) }).into_response())
}

/// They name no repo and no person.
pub async fn metrics(State(hub): Shared, _: Visitor) -> Result<Response> {
    let (asks, streams, is_up) =
        (Family::<Labels<1>, Gauge>::default(), Gauge::<i64>::default(), Gauge::<i64>::default());
    let live = hub.with(|forge| forge.live_asks()).await;
    is_up.set(live.is_ok().into());
    for (status, count) in live.unwrap_or_default() {
        asks.get_or_create(&[("status", status.to_string())]).set(count);
    }
    streams.set(hub.board.streams() as i64);
    let (mut registry, observer) = (Registry::with_prefix("zz"), &hub.observer);
    registry.register("requests", "Requests, by tool or route and by status", observer.requests.clone());
    registry.register("request_seconds", "Time until the answer began", observer.seconds.clone());
    registry.register("asks", "Asks that have no answer, by status", asks);
    registry.register("event_streams", "Open event streams", streams);
    registry.register("database_up", "Whether the database answers", is_up);
    registry.register("dropped_log_lines", "Lines that stderr did not take in time", observer.dropped.clone());
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).context("write the metrics")?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response())
}

//! Requests to a provider, with every way of failing turned into a [`Failure`].

use std::io;
use std::time::{Duration, Instant};

use futures_util::{Stream, StreamExt};
use reqwest::{Client, RequestBuilder, Response};
use serde_json::Value;
use tokio_util::bytes::Bytes;

use super::{Failure, FailureKind, Provider};
use crate::error::causes;
use crate::net::{self, Redirects};
use crate::threads::Locked;

/// Streamed replies spend a few hundred bytes on each token.
const MAX_BODY_BYTES: usize = 64 << 20;

const USUAL_LIMIT_WAIT: Duration = Duration::from_millis(500);

pub struct Endpoint {
    pub provider: Provider,
    client: Client,
}

impl Endpoint {
    pub fn new(provider: &Provider) -> Result<Self, Failure> {
        // A redirect to another host would carry the code there, and any key that is not in `Authorization`.
        let client = net::client(&provider.base, provider.patience, Redirects::SameOrigin);
        let client = client.map_err(|error| Failure { kind: FailureKind::Setup, error, retry_after: None })?;
        Ok(Self { provider: provider.clone(), client })
    }

    pub async fn get(&self, url: &str) -> Result<Response, Failure> {
        self.send(self.client.get(url)).await
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Response, Failure> {
        self.post_with(path, body, None).await
    }

    pub async fn post_with(&self, path: &str, body: &Value, header: Option<(&str, &str)>) -> Result<Response, Failure> {
        let request = self.client.post(format!("{}{path}", self.provider.base)).json(body);
        self.send(header.into_iter().fold(request, |request, (name, value)| request.header(name, value))).await
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let Provider { name, key: (variable, key), headers, .. } = &self.provider;
        let mut request = headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        if *name == "anthropic" {
            request = request.header("anthropic-version", super::anthropic::VERSION);
        }
        if let Some(key) = key {
            let is_bearer = *name != "anthropic" || *variable == "ANTHROPIC_AUTH_TOKEN";
            request = if is_bearer { request.bearer_auth(key) } else { request.header("x-api-key", key) };
        }
        let limit = || self.provider.limited_until.locked();
        while let Some(wait) = { limit().and_then(|until| until.checked_duration_since(Instant::now())) } {
            // Not all at the same moment, which would only meet the limit again.
            tokio::time::sleep(wait.mul_f64(1.0 + fastrand::f64() / 4.0)).await;
        }
        let response = request.send().await.map_err(|cause| self.not_sent(cause.without_url()))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let failure =
            Failure::from_response(&self.provider, status, &headers, &self.text(response).await.unwrap_or_default());
        let wait = failure.retry_after.unwrap_or(USUAL_LIMIT_WAIT);
        if status == 429 && failure.kind == FailureKind::Busy && wait <= super::MAX_RETRY_WAIT {
            let mut until = limit();
            *until = until.max(Some(Instant::now() + wait));
        }
        Err(failure)
    }

    fn not_sent(&self, cause: reqwest::Error) -> Failure {
        let Provider { name, key, .. } = &self.provider;
        let words = causes(&cause);
        if cause.is_builder() {
            return Failure::new(
                FailureKind::Setup,
                format!("Could not make a request: {words}."),
                format!("Check {}.", key.0),
            );
        }
        if !cause.is_connect() {
            return Failure::broken_stream(&self.provider, &words);
        }
        let hint = if self.provider.is_ollama() {
            "Start it with `ollama serve`, choose another `--provider`, or have another agent do the tasks with `zz work --with`."
        } else {
            "Check that the server is running, and its address and your network."
        };
        let why = words.rsplit(": ").next().unwrap_or_default();
        Failure::new(
            FailureKind::Unreachable,
            format!("Could not reach {name} at {}: {why}.", self.provider.address()),
            hint,
        )
    }

    async fn text(&self, response: Response) -> Result<String, Failure> {
        let (mut pieces, mut bytes) = (body(response), Vec::new());
        while let Some(piece) = pieces.next().await {
            bytes.extend(piece.map_err(|cause| Failure::broken_stream(&self.provider, &causes(&cause)))?);
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub async fn json(&self, response: Response) -> Result<Value, Failure> {
        self.parse(&self.text(response).await?)
    }

    /// One JSON value of a reply, unless it is an error.
    pub fn parse(&self, text: &str) -> Result<Value, Failure> {
        let frame: Value =
            serde_json::from_str(text).map_err(|_| Failure::broken_stream(&self.provider, "it is not JSON"))?;
        if frame["error"].is_null() { Ok(frame) } else { Err(Failure::in_stream(&self.provider, &frame)) }
    }
}

/// A response's bytes, failing once there are more than any real reply has.
pub fn body(response: Response) -> impl Stream<Item = io::Result<Bytes>> + Unpin {
    let mut total = 0;
    response.bytes_stream().map(move |piece| {
        let piece = piece.map_err(|cause| io::Error::other(crate::error::causes(&cause.without_url())))?;
        total += piece.len();
        if total > MAX_BODY_BYTES { Err(io::Error::other("it passed 64 MiB")) } else { Ok(piece) }
    })
}

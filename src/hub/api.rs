//! The forge's tools, as JSON over HTTP.

use std::path::PathBuf;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Shared;
use super::door::{ANONYMOUS_BODY_BYTES, Visitor, read_body};
use crate::error::{Error, Result};
use crate::forge::Retry;
use crate::forge::ops::{Audience, Tool};
use crate::protocol::{AgentId, limits};
use crate::text;

#[derive(Serialize)]
pub struct Success<T> {
    pub result: T,
}

#[derive(Deserialize)]
pub struct Target {
    owner: Option<String>,
    repo: Option<String>,
    tool: String,
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("The body does not suit this tool: {}.", text::headline(&cause.to_string(), 300)))
        .hint("Send a JSON object, as /api/openapi.json describes.")
}

/// A token acts only as the agent that it belongs to.
fn check_names<'a>(named: impl Iterator<Item = &'a Value>, owner: Option<&AgentId>) -> Result<()> {
    let is_owner =
        |name: &&Value| name.as_str().zip(owner).is_some_and(|(name, owner)| name.eq_ignore_ascii_case(owner));
    named.filter(|name| !name.is_null()).find(|name| !is_owner(name)).map_or(Ok(()), |other| {
        let owner = owner.map_or("nobody", |owner| owner);
        Err(Error::forbidden(format!(
            "The request names {}, but its token is that of {owner}.",
            text::headline(&other.to_string(), 80)
        ))
        .hint("A token acts only as its owner. Leave out `actor` and `from`, or use `--as`."))
    })
}

pub async fn call(
    State(hub): Shared,
    Path(target): Path<Target>,
    visitor: Visitor,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let tool = target.tool.parse().ok().filter(|tool: &Tool| tool.audience() != Audience::Local);
    let tool = tool.ok_or_else(|| Error::not_found("A hub has no such tool.").hint("/api/openapi.json lists them."))?;
    if visitor.pass.is_none() && tool.audience() != Audience::Anyone {
        return Err(Error::unauthorized("That takes a login.").hint("Run `zz login`, or send a bearer token."));
    }
    let body = read_body(body, if visitor.pass.is_some() { limits::BODY_BYTES } else { ANONYMOUS_BODY_BYTES }).await?;
    let slug = target.owner.zip(target.repo).map(|(owner, repo)| format!("{owner}/{repo}"));
    let pass = visitor.pass.clone();
    let answer = hub.with(move |forge| {
        let mut arguments: Map<_, _> =
            if body.is_empty() { Map::new() } else { serde_json::from_slice(&body).map_err(malformed)? };
        let actor = headers.get("zz-actor").map(|name| json!(String::from_utf8_lossy(name.as_bytes())));
        let posts = arguments.get("asks").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_object);
        let named = posts
            .chain([&arguments])
            .flat_map(|fields| ["actor", "from"].into_iter().filter_map(|key| fields.get(key)));
        check_names(named.chain(&actor), pass.as_ref().and_then(|pass| pass.agent.as_ref()))?;

        let whole = [target.tool.as_bytes(), slug.as_deref().unwrap_or_default().as_bytes(), &body];
        let retry = pass
            .as_ref()
            .zip(headers.get("idempotency-key"))
            .map(|(pass, key)| Retry::new(pass, key.as_bytes(), &whole));
        if let Some(slug) = slug {
            let name = (tool == Tool::RepoGet).then(|| ("name".to_owned(), json!(slug)));
            arguments.extend(
                [("repos".to_owned(), json!([slug])), ("repo".to_owned(), json!(slug))].into_iter().chain(name),
            );
        }
        let mut result = forge.serve(pass.as_ref(), retry, tool.request(arguments.into()).map_err(malformed)?)?;
        result.repos().into_iter().for_each(|repo| repo.git_dir = PathBuf::new());
        Ok(Json(Success { result }).into_response())
    });
    answer.await.map_err(|error| visitor.refusal(error))
}

/// Trades the secret of a `zz login` that a person has approved, or that of an invite, for a token.
#[derive(Deserialize, schemars::JsonSchema)]
#[serde(untagged)]
pub enum LogIn {
    Approved { secret: String },
    Invited { invite: String, address: Option<String> },
}

pub async fn log_in(State(hub): Shared, _: Visitor, body: Body) -> Result<Response> {
    let request = serde_json::from_slice(&read_body(body, ANONYMOUS_BODY_BYTES).await?).map_err(malformed)?;
    let result = hub.with(move |forge| match request {
        LogIn::Approved { secret } => forge.admission().collect(&secret),
        LogIn::Invited { invite, address } => {
            forge.admission().redeem_for_token(&invite, &address.unwrap_or_default()).map(Some)
        }
    });
    Ok(Json(Success { result: result.await? }).into_response())
}

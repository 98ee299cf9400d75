//! What every request passes: whose it is, how fast and how large it may be, and how a refusal is sent.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::header::{AUTHORIZATION, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::StreamExt;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use super::Hub;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::limits;
use crate::store::{Pass, PassKind};

pub const ANONYMOUS_BODY_BYTES: usize = 64 << 10;
/// For each piece of a body.
pub const BODY_SILENCE: Duration = Duration::from_secs(60);
/// An address with no token gets this part of a person's rate, and may save up ten seconds of it.
const ANONYMOUS_SHARE: u32 = 50;

pub struct Limits {
    per_second: u32,
    people: DefaultKeyedRateLimiter<String>,
    addresses: DefaultKeyedRateLimiter<IpAddr>,
}

impl Limits {
    pub fn new(per_second: u32) -> Self {
        let some = |number| NonZeroU32::new(number).unwrap_or(NonZeroU32::MIN);
        let anonymous = (per_second / ANONYMOUS_SHARE).max(1);
        Self {
            per_second,
            people: RateLimiter::keyed(Quota::per_second(some(per_second))),
            addresses: RateLimiter::keyed(Quota::per_second(some(anonymous)).allow_burst(some(anonymous * 10))),
        }
    }

    /// A person and their agents count together, as tokens are free to make.
    pub fn check(&self, pass: Option<&Pass>, address: IpAddr) -> Result<()> {
        let (is_within, limit) = match pass.and_then(|pass| pass.agent.as_ref()) {
            Some(agent) => (self.people.check_key(&agent.person().to_owned()).is_ok(), self.per_second),
            None => (self.addresses.check_key(&address).is_ok(), (self.per_second / ANONYMOUS_SHARE).max(1)),
        };
        let error =
            || Error::new(ErrorKind::TooFast, format!("That is over the hub's limit of {limit} requests a second."));
        if is_within { Ok(()) } else { Err(error().hint("Wait a second, then try again.")) }
    }

    pub fn forget_the_quiet(&self) {
        self.people.retain_recent();
        self.addresses.retain_recent();
    }
}

/// As a bearer, or as git sends one: the password, or with none the user name.
fn token_in(headers: &HeaderMap) -> Option<String> {
    let value = String::from_utf8_lossy(headers.get(AUTHORIZATION)?.as_bytes()).into_owned();
    let (scheme, rest) = value.split_once(' ').unwrap_or((&value, ""));
    if !scheme.eq_ignore_ascii_case("basic") {
        return Some(rest.trim().to_owned());
    }
    let pair = BASE64_STANDARD.decode(rest.trim()).unwrap_or_default();
    let pair = String::from_utf8_lossy(&pair);
    Some(pair.split(':').find(|part| part.starts_with("zzt_")).unwrap_or_default().to_owned())
}

/// Whoever sends a token, or nobody. A token that the hub does not know is refused.
#[derive(Clone)]
pub struct Visitor {
    pub pass: Option<Pass>,
    token: Option<String>,
}

impl Visitor {
    /// For a stream, which may outlast its token.
    pub async fn check_again(&mut self, hub: &Hub) -> Result<()> {
        let Some(token) = self.token.clone() else { return Ok(()) };
        self.pass = hub.with(move |forge| forge.admission().check(PassKind::Token, &token)).await?;
        let unknown = || {
            Error::unauthorized("The hub does not know that token: it may have been revoked.").hint("Run `zz login`.")
        };
        self.pass.as_ref().map(drop).ok_or_else(unknown)
    }

    /// With no token, nothing tells a private repo from one that is not there.
    pub fn refusal(&self, error: Error) -> Error {
        if self.pass.is_none() && error.kind == ErrorKind::NotFound && error.message.starts_with("No repo") {
            return Error::unauthorized("There is no such public repo, and any other takes a login.")
                .hint("Run `zz login`.");
        }
        error
    }
}

pub fn address_of(parts: &Parts) -> IpAddr {
    parts.extensions.get::<ConnectInfo<SocketAddr>>().map_or(IpAddr::from([0; 4]), |info| info.ip())
}

impl FromRequestParts<Arc<Hub>> for Visitor {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, hub: &Arc<Hub>) -> Result<Self> {
        let mut visitor = Self { pass: None, token: token_in(&parts.headers) };
        let known = visitor.check_again(hub).await;
        super::observe::note_visitor(parts, visitor.pass.as_ref());
        hub.limits.check(visitor.pass.as_ref(), address_of(parts))?;
        known.map(|()| visitor)
    }
}

/// Refused as soon as it is known to be over `limit`.
pub async fn read_body(body: Body, limit: usize) -> Result<Vec<u8>> {
    if axum::body::HttpBody::size_hint(&body).lower() > limit as u64 {
        return Err(limits::body_too_large(limit));
    }
    let (mut pieces, mut bytes) = (body.into_data_stream(), Vec::new());
    while let Some(piece) = tokio::time::timeout(BODY_SILENCE, pieces.next()).await.map_err(|_| broken_off())? {
        bytes.extend_from_slice(&piece.map_err(|_| broken_off())?);
        if bytes.len() > limit {
            return Err(limits::body_too_large(limit));
        }
    }
    Ok(bytes)
}

pub fn broken_off() -> Error {
    Error::invalid("The request's body was broken off.").hint("Send it again.")
}

pub fn status_of(kind: ErrorKind) -> StatusCode {
    match kind {
        ErrorKind::Usage | ErrorKind::Invalid => StatusCode::BAD_REQUEST,
        ErrorKind::Unauthorized => StatusCode::UNAUTHORIZED,
        ErrorKind::Forbidden => StatusCode::FORBIDDEN,
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::Conflict | ErrorKind::LostClaim => StatusCode::CONFLICT,
        ErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        ErrorKind::TooFast => StatusCode::TOO_MANY_REQUESTS,
        ErrorKind::Unreachable | ErrorKind::Unavailable | ErrorKind::Interrupted => StatusCode::SERVICE_UNAVAILABLE,
        ErrorKind::Failed => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

/// It has no body yet. That is written on the way out, as JSON, text or a page, by whoever knows which.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut response = status_of(self.kind).into_response();
        let header = match self.kind {
            ErrorKind::Unauthorized => Some((WWW_AUTHENTICATE, "Basic realm=\"zz\"")),
            ErrorKind::TooFast | ErrorKind::Unreachable => Some((RETRY_AFTER, "1")),
            _ => None,
        };
        response.headers_mut().extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response.extensions_mut().insert(self);
        response
    }
}

impl Hub {
    /// `error` without the hub's own paths.
    pub fn for_a_client(&self, error: &Error) -> Error {
        let hide = |text: String, folder: &std::path::PathBuf| text.replace(&*folder.to_string_lossy(), "<hub>");
        let message = self.folders.iter().fold(error.message.clone(), hide);
        let hint = if error.kind == ErrorKind::Failed {
            Some("The hub's log has more.".to_owned())
        } else {
            error.hint.clone()
        };
        Error { kind: error.kind, message, hint }
    }
}

//! HTTP to a hub: one request, sent again for as long as that may help.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use reqwest::{Client, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::HubAddress;
use crate::error::{Error, ErrorKind, Result};
use crate::net::{self, Redirects};

/// A cold Ladder of a large repo takes a while.
const SILENCE: Duration = Duration::from_secs(120);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Long enough for a hub or its database to restart.
const PATIENT: Duration = Duration::from_secs(15);
const BRIEF: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
struct Reply<'a> {
    #[serde(borrow, default, deserialize_with = "present")]
    result: Option<&'a RawValue>,
    error: Option<Error>,
}

/// A result may be `null`.
fn present<'a, D: serde::Deserializer<'a>>(from: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(from).map(Some)
}

fn root_of(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

pub struct Wire {
    pub address: HubAddress,
    client: OnceLock<Result<Client>>,
}

impl Wire {
    pub fn new(address: HubAddress) -> Self {
        Self { address, client: OnceLock::new() }
    }

    fn client(&self) -> Result<&Client> {
        let make = || net::client(&self.address.to_string(), SILENCE, Redirects::SameOrigin);
        self.client.get_or_init(make).as_ref().map_err(Clone::clone)
    }

    pub fn get(&self, path: &str) -> Result<RequestBuilder> {
        Ok(self.client()?.get(format!("{}{path}", self.address)))
    }

    pub fn post(&self, path: &str) -> Result<RequestBuilder> {
        Ok(self.client()?.post(format!("{}{path}", self.address)).header("content-type", "application/json"))
    }

    fn lost(&self, why: &str) -> Error {
        let hint = match why.contains("certificate") {
            true => "If its certificate is from an authority of your own, add that to the system's.",
            false => "Check the address, and that it runs. `--local` leaves it out.",
        };
        Error::unreachable(format!("The hub at {} did not answer: {}.", self.address, why.trim_end_matches('.')))
            .hint(hint)
    }

    pub fn not_a_hub(&self, what: impl std::fmt::Display) -> Error {
        Error::new(
            ErrorKind::Unavailable,
            format!("{} does not answer as a hub of this version would: {what}.", self.address),
        )
        .hint("Check the address, and that the hub and zz are up to date.")
    }

    async fn read(&self, response: Response) -> Result<String> {
        let status = response.status();
        let body = response.bytes().await.map_err(|cause| self.lost(&root_of(&cause)))?;
        match serde_json::from_slice(&body) {
            Ok(Reply { error: Some(error), .. }) => Err(error),
            Ok(Reply { result: Some(result), .. }) if status.is_success() => Ok(result.get().to_owned()),
            // These come from a proxy in front of it.
            _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                Err(self.lost(&status.to_string()))
            }
            _ if status == StatusCode::PAYLOAD_TOO_LARGE => {
                Err(Error::new(ErrorKind::TooLarge, "A proxy in front of the hub refused the request as too large.")
                    .hint("Raise its limit on bodies."))
            }
            _ => Err(self.not_a_hub(status)),
        }
    }

    /// The JSON of the result. A request that `writes` and may have arrived is worth more patience than any other.
    pub async fn send(&self, request: RequestBuilder, writes: bool) -> Result<String> {
        let (started, mut pause, mut patience) = (Instant::now(), FIRST_PAUSE, BRIEF);
        let if_it_arrived = if writes { PATIENT } else { BRIEF };
        loop {
            let attempt = request.try_clone().ok_or_else(|| Error::invalid("That cannot be sent to a hub."))?;
            let outcome = match attempt.send().await {
                Ok(response) => {
                    patience = if_it_arrived;
                    self.read(response).await
                }
                Err(cause) => {
                    patience = if cause.is_connect() { patience } else { if_it_arrived };
                    Err(self.lost(&root_of(&cause)))
                }
            };
            match outcome {
                Err(error)
                    if matches!(error.kind, ErrorKind::Unreachable | ErrorKind::TooFast)
                        && started.elapsed() + pause < patience =>
                {
                    tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
                    pause = (pause * 2).min(LONGEST_PAUSE);
                }
                outcome => return outcome,
            }
        }
    }

    pub async fn ask<T: serde::de::DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        serde_json::from_str(&self.send(request, false).await?).map_err(|cause| self.not_a_hub(cause))
    }

    /// The id that its tokens carry.
    pub async fn hub_id(&self) -> Result<String> {
        let health: serde_json::Value = self.ask(self.get("/healthz")?).await?;
        health["hub"].as_str().map(str::to_owned).ok_or_else(|| self.not_a_hub("it has no id"))
    }
}

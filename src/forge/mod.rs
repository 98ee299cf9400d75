//! Everything a client can do, as serialisable requests behind one trait. The rules are enforced on this side of it,
//! never by the client.

mod client;
mod local;
pub mod ops;
mod remote;
mod routing;

use async_trait::async_trait;
use tokio::sync::watch;

pub use client::Client;
pub use local::{Admission, Dispatch, Hosted, Ledger, LocalForge, News, Retry, code_of_login, new_secret};
use ops::{Request, Response};
pub use remote::{Account, HELPER, HubAddress, Login, PendingLogin, RemoteForge, adopt_clone, log_out};

use crate::error::{Error, Result};
use crate::protocol::Caller;

#[async_trait]
pub trait Forge: Send + Sync {
    async fn call(&self, caller: &Caller, request: Request) -> Result<Response>;

    /// Signals after a change to the queue, whichever process made it. It may signal for others too.
    fn changes(&self, interest: Interest) -> Result<watch::Receiver<()>>;
}

#[derive(Debug, Clone, Copy, PartialEq, serde::Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Interest {
    /// An Ask has opened, and nobody has been quicker.
    Work,
    Changes,
}

pub fn no_hub() -> Error {
    Error::invalid("That takes a hub, and none is set.")
        .hint("Run `zz login --api-base <url>`, or start one with `zz hub`.")
}

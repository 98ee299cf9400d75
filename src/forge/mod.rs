//! Everything a client can do, as serialisable requests behind one trait. The rules are enforced on this side of it,
//! never by the client.

mod local;
pub mod ops;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::watch;

pub use local::LocalForge;
use ops::{Operation, Request, Response};

use crate::error::{Error, Result};
use crate::protocol::Caller;

#[async_trait]
pub trait Forge: Send + Sync {
    async fn call(&self, caller: &Caller, request: Request) -> Result<Response>;

    /// Signals after any change to the queue, whichever process made it.
    fn changes(&self) -> Result<watch::Receiver<()>>;
}

/// A forge and an identity on it, with typed calls.
#[derive(Clone)]
pub struct Client {
    forge: Arc<dyn Forge>,
    caller: Caller,
}

impl Client {
    pub fn new(forge: Arc<dyn Forge>, caller: Caller) -> Self {
        Self { forge, caller }
    }

    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// The same forge, as `caller`.
    pub fn acting_as(&self, caller: Caller) -> Self {
        Self::new(self.forge.clone(), caller)
    }

    /// The same identity, marked as a loop rather than a person.
    pub fn autonomous(&self) -> Self {
        self.acting_as(Caller { autonomous: true, ..self.caller.clone() })
    }

    pub async fn call<O: Operation>(&self, operation: O) -> Result<O::Output> {
        let response = self.forge.call(&self.caller, operation.into()).await?;
        O::output(response).ok_or_else(|| Error::failed("The forge answered a different request."))
    }

    pub fn changes(&self) -> Result<watch::Receiver<()>> {
        self.forge.changes()
    }
}

//! What a runtime's loop, its jobs and its sources of events all have.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::Log;
use super::footprints::Footprints;
use crate::agent::Setup;
use crate::config::{Config, Profile};
use crate::error::Result;
use crate::provider::{Choice, Connected, Failure, Provider};
use crate::runtime::source::profiles;
use crate::runtime::state::{Receipt, Revision};
use crate::runtime::{Agent, State};
use crate::secrets::Secrets;
use crate::threads::Locked;
use crate::work::Surroundings;

pub struct Shared {
    pub at: Surroundings,
    pub state: State,
    pub log: Log,
    pub secrets: Secrets,
    pub footprints: Footprints,
    /// Tells the loop that the troubles have changed.
    pub news: Notify,
    troubles: Mutex<BTreeMap<String, String>>,
    accepted: Mutex<HashMap<String, Arc<Receipt>>>,
    /// So that runs share connections, and what a provider has said of its rate limit.
    models: Mutex<Vec<(Provider, Connected)>>,
    clients: Mutex<HashMap<String, reqwest::Client>>,
}

impl Shared {
    pub fn new(at: Surroundings, state: State, log: Log) -> Arc<Self> {
        let (footprints, news, troubles, accepted, models, clients) = Default::default();
        let secrets = at.env.all_secrets(&at.config.api_key);
        let at = Surroundings { client: at.client.autonomous(), ..at };
        Arc::new(Self { at, state, log, secrets, footprints, news, troubles, accepted, models, clients })
    }

    pub fn set_trouble(&self, what: &str, trouble: Option<String>) {
        let trouble = trouble.map(|trouble| self.secrets.scrubbed(&trouble));
        let before = match trouble.clone() {
            Some(trouble) => self.troubles.locked().insert(what.to_owned(), trouble),
            None => self.troubles.locked().remove(what),
        };
        if before != trouble {
            trouble.iter().for_each(|trouble| (self.log)(crate::protocol::Level::Error, trouble));
            self.news.notify_one();
        }
    }

    pub fn troubles(&self) -> Vec<String> {
        std::collections::BTreeSet::from_iter(self.troubles.locked().values().cloned()).into_iter().take(20).collect()
    }

    pub fn receipt(&self, revision: &str) -> Result<Arc<Receipt>> {
        if let Some(receipt) = self.accepted.locked().get(revision) {
            return Ok(receipt.clone());
        }
        let (id, place) = (revision.to_owned(), &self.state.place);
        let receipt =
            Arc::new(self.state.dispatch.read(|it| Revision { id, tx: it.tx }.receipt(place, &self.at.home))?);
        self.accepted.locked().insert(revision.to_owned(), receipt.clone());
        Ok(receipt)
    }

    /// The user may have accepted a new place since the receipt was read.
    pub fn folder_of(&self, agent: &Agent, revision: &str) -> Result<PathBuf> {
        let folder = || self.receipt(revision)?.folder_of(agent, &self.state.place);
        folder().or_else(|_| {
            self.accepted.locked().remove(revision);
            folder()
        })
    }

    /// Read afresh for each run, so that a new rule holds at once.
    pub fn setup(&self) -> Result<Setup> {
        let sources = crate::agent::Sources { config: Config::load(&self.at.home)?, ..self.at.sources() };
        let layers =
            self.state.place.tops().into_iter().map(|top| sources.layers(Some(top))).collect::<Result<Vec<_>>>()?;
        sources.setup(Some(&self.state.place.root), layers.into_iter().flatten().collect())
    }

    pub fn provider(&self, agent: &Agent, profiles: &[Profile], config: &Config) -> Result<Provider> {
        match profiles::choose(agent.model.as_ref(), profiles.iter().chain(&config.models)) {
            Some(profile) => Provider::of_profile(profile, &self.at.env, config),
            None => Provider::choose(&Choice::default(), &self.at.env, config),
        }
    }

    pub async fn connect(&self, provider: Provider) -> Result<Connected, Failure> {
        if let Some((_, connected)) = self.models.locked().iter().find(|(known, _)| known.is_the_same_as(&provider)) {
            return Ok(connected.clone());
        }
        let connected = provider.connect_or_fall_back().await?;
        // A fallback is for one run. The next tries the first choice again.
        self.models.locked().extend(connected.note.is_none().then(|| (provider, connected.clone())));
        Ok(connected)
    }

    pub fn http_client(&self, origin: &str, make: impl FnOnce() -> Result<reqwest::Client>) -> Result<reqwest::Client> {
        let mut clients = self.clients.locked();
        let client = clients.get(origin).cloned().map_or_else(make, Ok)?;
        clients.insert(origin.to_owned(), client.clone());
        Ok(client)
    }
}

//! From an event to the runs and deliveries that it calls for, in the transaction that accepts it.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::source::{Accept, Filter, Output, Schema, check_type};
use super::state::{Revision, scope};
use super::{Agent, Place, State};
use crate::config::digest;
use crate::error::{Error, Result};
use crate::forge::Ledger;
use crate::protocol::{Ask, AskId, AskKind, AskStatus, Cause, ProjectEvent, Timestamp, limits, short_id, to_payload};

pub const ASK_POSTED: &str = "zz.ask.posted";
pub const ASK_STUCK: &str = "zz.ask.stuck";
pub const LANDED: &str = "zz.changeset.landed";
pub const REPO_EVENTS: [&str; 3] = [ASK_POSTED, ASK_STUCK, LANDED];
pub const LIVE: [AskStatus; 4] = [AskStatus::Claimed, AskStatus::Open, AskStatus::Blocked, AskStatus::Stuck];
/// Sets a lock from an agent's file apart from those of conversations and addresses.
pub const NAMED_LOCK: &str = "lock ";
const MAX_DEPTH: u32 = 16;
/// Depth alone would let a cycle that doubles make 65,000.
const MAX_RUNS_PER_CHAIN: u32 = 1000;
const MAX_KEY_BYTES: usize = 1000;

/// It wakes that agent, with or without a schedule.
pub fn scheduled_type(slug: &str) -> String {
    format!("agent.{slug}.scheduled")
}

pub fn missed_type(slug: &str) -> String {
    format!("agent.{slug}.missed")
}

/// The payload of a run or a delivery.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Duty {
    pub description: String,
    pub agent: String,
    pub revision: String,
    /// Its event, and its place in that event's chain.
    pub cause: Cause,
    /// No two that share one are under way at once.
    pub locks: Vec<String>,
    #[serde(flatten)]
    pub errand: Errand,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "errand", rename_all = "snake_case")]
pub enum Errand {
    Run { conversation: Option<String> },
    Webhook { url: String, key: String },
    Task { task: String, priority: i64, key: String },
}

impl Duty {
    pub fn of(ask: &Ask) -> Result<Self> {
        ask.payload_as()
    }

    /// Each agent has a Lane for its runs, and one for each kind of thing that it sends.
    pub fn post(&self, ledger: &Ledger<'_>, after: Option<AskId>) -> Result<Ask> {
        match self.errand {
            Errand::Run { .. } => ledger.post(&self.agent, AskKind::StandingRun, to_payload(self), after),
            _ => ledger.post(&self.description, AskKind::StandingDelivery, to_payload(self), after),
        }
    }
}

/// An event that has yet to be accepted.
#[derive(Debug, Clone)]
pub struct Publication {
    pub event_type: String,
    pub source: String,
    pub payload: Value,
    pub key: Option<String>,
    pub cause: Option<Cause>,
}

impl Publication {
    pub fn new(event_type: &str, source: &str, payload: Value) -> Self {
        Self { event_type: event_type.to_owned(), source: source.to_owned(), payload, key: None, cause: None }
    }
}

pub fn check_payload(event_type: &str, payload: &Value, schema: Option<&Schema>) -> Result<()> {
    if !payload.is_object() {
        return Err(Error::invalid("The payload is not a JSON object.").hint(r#"Give one such as {"version": "1.2"}."#));
    }
    limits::check_payload(payload)?;
    schema.map_or(Ok(()), |schema| schema.check(event_type, payload))
}

/// A name with dots, or a map, reaches into an object.
fn has_fields(object: &Value, fields: &Map<String, Value>) -> bool {
    fields.iter().all(|(name, wanted)| {
        let value = object.get(name).unwrap_or_else(|| name.split('.').fold(object, |value, step| &value[step]));
        match wanted {
            Value::Object(fields) => has_fields(value, fields),
            Value::Array(choices) => value == wanted || choices.contains(value),
            _ => value == wanted,
        }
    })
}

pub fn new_id() -> String {
    format!("{}{}", short_id(), short_id())
}

pub struct Router<'a> {
    pub ledger: &'a Ledger<'a>,
    pub place: &'a Place,
    pub active: Revision<'a>,
}

impl<'a> Router<'a> {
    pub fn new(ledger: &'a Ledger<'a>, place: &'a Place) -> Result<Self> {
        Ok(Self { ledger, place, active: Revision::active(ledger)? })
    }

    /// Returns it with whether it is new. One that is refused has written nothing.
    pub fn publish(&self, publication: Publication) -> Result<(ProjectEvent, bool)> {
        let Publication { event_type, payload, key, .. } = &publication;
        check_type(event_type)?;
        if key.as_ref().is_some_and(|key| key.is_empty() || key.len() > MAX_KEY_BYTES) {
            return Err(
                Error::invalid(format!("A key has from 1 to {MAX_KEY_BYTES} bytes.")).hint("Use an id or a hash.")
            );
        }
        check_payload(event_type, payload, self.active.schema(event_type)?.as_ref())?;
        match key.as_ref().map(|key| self.ledger.tx.project_event_with_key(event_type, key)).transpose()?.flatten() {
            Some(first) => Ok((first, false)),
            None => self.accept(publication, |_| Ok(Vec::new())).map(|event| (event, true)),
        }
    }

    /// For one that has been checked. `send` posts its deliveries.
    pub fn accept(
        &self,
        Publication { event_type, source, payload, key, cause }: Publication,
        send: impl FnOnce(&ProjectEvent) -> Result<Vec<AskId>>,
    ) -> Result<ProjectEvent> {
        let (id, at) = (new_id(), self.ledger.now);
        let mut event =
            ProjectEvent { id, event_type, source, at, idempotency_key: key, cause, payload, asks: Vec::new() };
        for slug in self.ledger.tx.mark::<Vec<String>>(scope::ROUTES, &event.event_type)?.unwrap_or_default() {
            let run = self.active.agent(&slug)?.map(|agent| self.route(&agent, &event)).transpose()?;
            event.asks.extend(run.flatten());
        }
        event.asks.extend(send(&event)?);
        self.ledger.tx.insert_project_event(&event).map(|()| event)
    }

    fn matches(&self, accept: &Accept, event: &ProjectEvent) -> bool {
        let text = |field: &str| event.payload[field].as_str().unwrap_or_default();

        accept.event == event.event_type
            && match &accept.option {
                None => true,
                Some(Filter::Fields(fields)) => has_fields(&event.payload, fields),
                Some(Filter::Folder { dir, glob }) => {
                    self.place.resolve(dir) == Path::new(text("dir")) && glob.iter().all(|it| it.is_match(text("name")))
                }
            }
    }

    fn route(&self, agent: &Agent, event: &ProjectEvent) -> Result<Option<AskId>> {
        let (tx, accept) = (self.ledger.tx, agent.accepts.iter().find(|accept| self.matches(accept, event)));
        if accept.is_none() && event.event_type != scheduled_type(&agent.slug) {
            return Ok(None);
        }
        let key = accept.and_then(|accept| accept.key.as_ref()).map(|key| key.render(event)).transpose();
        if let Ok(Some(key)) = &key {
            let name = digest(format!("{}\0{}\0{key}", agent.slug, event.event_type).as_bytes());
            if tx.mark::<String>(scope::KEYS, &name)?.is_some() {
                return Ok(None);
            }
            tx.set_mark(scope::KEYS, &name, &event.id)?;
        }
        let (chain, depth) = event.cause.as_ref().map_or((&event.id, 0), |cause| (&cause.chain, cause.depth));
        let cause = Cause { event: event.id.clone(), chain: chain.clone(), depth: depth.saturating_add(1) };
        let obstacle = key.err().map(|error| error.message).or(self.overrun(&cause)?);
        self.post_run(agent, event, cause, obstacle).map(Some)
    }

    /// Counts a run, and says why its chain has to end there, if it has.
    fn overrun(&self, Cause { chain, depth, .. }: &Cause) -> Result<Option<String>> {
        if *depth == 1 {
            return Ok(None);
        }
        let runs = self.ledger.tx.mark::<u32>(scope::CHAINS, chain)?.unwrap_or(1).saturating_add(1);
        self.ledger.tx.set_mark(scope::CHAINS, chain, &runs)?;
        let limit = match (*depth > MAX_DEPTH, runs > MAX_RUNS_PER_CHAIN) {
            (true, _) => format!("the depth limit of {MAX_DEPTH} runs"),
            (_, true) => format!("the limit of {MAX_RUNS_PER_CHAIN} runs"),
            _ => return Ok(None),
        };
        Ok(Some(format!("The chain of events reached {limit}: agents may be waking each other in a loop.")))
    }

    /// With an `obstacle`, it is stuck from the start, where the user sees it.
    pub fn post_run(
        &self,
        agent: &Agent,
        event: &ProjectEvent,
        cause: Cause,
        obstacle: Option<String>,
    ) -> Result<AskId> {
        let tx = self.ledger.tx;
        let name = agent.session.as_ref().map(|session| session.value.render(event)).transpose();
        let obstacle = obstacle.or(name.as_ref().err().map(|error| error.message.clone()));
        let name = name.ok().flatten().filter(|_| obstacle.is_none());
        let conversation = name.map(|name| digest(format!("{}\0{name}", agent.slug).as_bytes()));
        let before = conversation.as_ref().map(|name| tx.mark(scope::TURNS, name)).transpose()?.flatten();
        let duty = Duty {
            description: format!("{}: {}", agent.slug, event.event_type),
            agent: agent.slug.clone(),
            revision: self.active.id.clone(),
            cause,
            locks: agent.locks.iter().map(|name| format!("{NAMED_LOCK}{name}")).chain(conversation.clone()).collect(),
            errand: Errand::Run { conversation: conversation.clone() },
        };
        let ask = duty.post(self.ledger, before)?;
        conversation.iter().try_for_each(|name| tx.set_mark(scope::TURNS, name, &ask.id))?;
        obstacle.map(|reason| self.ledger.give_up(ask.clone().into(), reason)).transpose().map(|_| ask.id)
    }
}

impl Duty {
    /// What this run's `event` is to be sent as, if `output` has a webhook.
    pub fn webhook(&self, output: &Output, event: &ProjectEvent) -> Result<Option<Self>> {
        let Some(url) = output.option.as_ref().filter(|_| output.event == event.event_type) else { return Ok(None) };
        let key = output.key.as_ref().map_or_else(|| Ok(event.id.clone()), |key| key.render(event))?;
        Ok(Some(Self {
            description: format!("{}: {}", self.agent, event.event_type),
            cause: Cause { event: event.id.clone(), ..self.cause.clone() },
            locks: vec![url.to_string()],
            errand: Errand::Webhook { url: url.to_string(), key },
            ..self.clone()
        }))
    }

    pub fn task(&self, task: String, priority: i64) -> Self {
        let (description, errand) =
            (format!("{}: post_ask", self.agent), Errand::Task { task, priority, key: new_id() });
        Self { locks: vec![description.clone()], description, errand, ..self.clone() }
    }
}

impl State {
    /// Returns it with whether it is new. It is on disk, with its runs, whether a runtime is up or not.
    pub fn publish(&self, mut publication: Publication) -> Result<(ProjectEvent, bool)> {
        let slug = publication.event_type.strip_prefix("agent.").and_then(|rest| rest.strip_suffix(".scheduled"));
        if slug.is_some() && publication.payload == json!({}) {
            let now = Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::system());
            publication.payload = super::host::clock::payload(&now);
        }
        self.dispatch.write(|ledger| Router::new(ledger, &self.place)?.publish(publication))
    }
}

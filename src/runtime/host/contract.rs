//! The events that a run may send: how its model is told of them, and how what it gives is checked.

use std::collections::HashMap;

use serde_json::Value;

use crate::error::{Error, Result};
use crate::protocol::ProjectEvent;
use crate::runtime::Agent;
use crate::runtime::routing::check_payload;
use crate::runtime::source::{Output, Schema};
use crate::runtime::state::Revision;

pub struct Contract {
    publishes: Vec<Output>,
    returns: Vec<Output>,
    schemas: HashMap<String, Schema>,
    /// The one that woke the run. It stands in for those to come, when their keys are tried.
    event: ProjectEvent,
}

fn names(outputs: &[Output]) -> String {
    Vec::from_iter(outputs.iter().map(|output| format!("`{}`", output.event))).join(", ")
}

impl Contract {
    pub fn new(agent: &Agent, revision: &Revision<'_>, event: &ProjectEvent) -> Result<Self> {
        let schema = |output: &Output| Ok(revision.schema(&output.event)?.map(|schema| (output.event.clone(), schema)));
        let schemas = agent.outputs().map(schema).filter_map(Result::transpose).collect::<Result<_>>()?;
        let event = ProjectEvent { payload: Value::Null, ..event.clone() };
        Ok(Self { publishes: agent.publishes.clone(), returns: agent.returns.clone(), schemas, event })
    }

    pub fn instructions(&self) -> String {
        let line = |output: &Output| match self.schemas.get(&output.event) {
            Some(schema) => format!("- `{}`, whose payload has the schema {}\n", output.event, schema.json),
            None => format!("- `{}`, whose payload is any JSON object\n", output.event),
        };
        let parts = [
            (&self.publishes, "You may publish these events with `publish_event`:"),
            (
                &self.returns,
                r#"Your last reply has to be JSON and nothing else, {"type": …, "payload": {…}}, with one of these types:"#,
            ),
        ];
        let parts = parts.into_iter().filter(|(outputs, _)| !outputs.is_empty());
        parts.map(|(outputs, lead)| format!("\n{lead}\n{}", outputs.iter().map(line).collect::<String>())).collect()
    }

    fn check(&self, allowed: &[Output], event_type: &str, payload: &Value) -> Result<()> {
        let mut outputs = allowed.iter().filter(|output| output.event == event_type).peekable();
        outputs.peek().ok_or_else(|| Error::invalid(format!("`{event_type}` is not one of {}.", names(allowed))))?;
        check_payload(event_type, payload, self.schemas.get(event_type))?;
        let event = ProjectEvent { payload: payload.clone(), ..self.event.clone() };
        outputs.filter_map(|output| output.key.as_ref()).try_for_each(|key| key.render(&event).map(drop))
    }

    pub fn check_published(&self, event_type: &str, payload: &Value) -> Result<()> {
        self.check(&self.publishes, event_type, payload)
    }

    /// The event that a last reply stands for, if the agent returns one.
    pub fn returned(&self, reply: &str) -> Result<Option<(String, Value)>> {
        let Some(first) = self.returns.first() else { return Ok(None) };
        // Models wrap JSON in a fence, or in a sentence.
        let parse = |(at, _)| serde_json::Deserializer::from_str(&reply[at..]).into_iter::<Value>().next()?.ok();
        let starts_a_line =
            |(at, _): &(usize, &str)| reply[..*at].rsplit('\n').next().is_some_and(|it| it.trim().is_empty());
        let found = reply
            .match_indices('{')
            .take(1)
            .chain(reply.match_indices('{').filter(starts_a_line).take(5))
            .find_map(parse);
        let mut json = found.ok_or_else(|| {
            Error::invalid(format!("The last reply is not JSON for one of {}.", names(&self.returns)))
        })?;
        let named = ["type", "event_type"].iter().find_map(|key| json[key].as_str()).map(str::to_owned);
        let (event_type, payload) = match named.filter(|_| json.get("payload").is_some()) {
            Some(event_type) => (event_type, json["payload"].take()),
            None if self.returns.iter().all(|output| output.event == first.event) => (first.event.clone(), json),
            None => {
                return Err(Error::invalid(format!(
                    "The last reply has no `payload` with a `type` among {}.",
                    names(&self.returns)
                )));
            }
        };
        self.check(&self.returns, &event_type, &payload).map(|()| Some((event_type, payload)))
    }
}

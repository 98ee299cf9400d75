//! Settings in the shapes that SalmonLoop writes, so that a repo set up for it works as it is.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{Config, RuleLists};

/// Its keys that zz has no use for.
const UNUSED: &str =
    "version llm ui observability output toolAuthorization security server astValidation context cli $schema";

pub fn command_or_object<'de, D: Deserializer<'de>>(source: D) -> Result<Option<String>, D::Error> {
    let value = Value::deserialize(source)?;
    Option::deserialize(if value.is_object() { &value["command"] } else { &value }).map_err(serde::de::Error::custom)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Nested {
    llm: Option<Llm>,
    verify: Value,
    ui: Value,
    observability: Value,
    output: Value,
    server: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Llm {
    active_model: Option<String>,
    models: serde_json::Map<String, Value>,
    providers: BTreeMap<String, Server>,
}

#[derive(Deserialize)]
struct Server {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    api: Api,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Api {
    base_url: Option<String>,
    api_key: Option<String>,
    timeout_ms: Option<u64>,
    headers: BTreeMap<String, String>,
}

fn at<T: for<'de> Deserialize<'de>>(value: &Value, place: &str) -> Result<Option<T>, String> {
    Option::deserialize(value.pointer(place).unwrap_or(&Value::Null)).map_err(|cause| format!("at `{place}`, {cause}"))
}

impl Nested {
    pub fn apply_to(self, config: &mut Config) -> Result<(), String> {
        config.unknown.retain(|key, _| !UNUSED.split(' ').any(|unused| unused == key));
        let timeout = at::<f64>(&self.verify, "/timeoutMs")?.map(|millis| millis / 1000.0);
        config.verify_timeout = config.verify_timeout.or(timeout);
        config.log_mode = config.log_mode.or(at(&self.ui, "/log/mode")?);
        config.view = config.view.or(at(&self.ui, "/log/view")?);
        config.sections = config.sections.take().or(at(&self.output, "/llm/kinds")?);
        config.audit_scope = config.audit_scope.or(at(&self.observability, "/audit/scope")?);
        config.a2a = at(&self.server, "/a2a")?.unwrap_or(config.a2a.clone());
        let Some(mut llm) = self.llm else { return Ok(()) };
        let model = llm.active_model.as_ref().map_or_else(|| llm.models.values().next(), |key| llm.models.get(key));
        let model = model.ok_or("`llm.models` has no active model")?;
        let server = model["provider"].as_str().or(model["provider"][0].as_str());
        let Server { kind, api } =
            server.and_then(|key| llm.providers.remove(key)).ok_or("the model's provider is not in `llm.providers`")?;
        config.provider = Some(kind.trim_end_matches("-compatible").to_owned());
        (config.model, config.base_url, config.api_key) = (at(model, "/id")?, api.base_url, api.api_key);
        (config.temperature, config.max_tokens) = (at(model, "/params/temperature")?, at(model, "/params/maxTokens")?);
        (config.headers, config.stall_seconds) = (api.headers, api.timeout_ms.map(|millis| millis.div_ceil(1000)));
        Ok(())
    }
}

/// `authorization.json`.
#[derive(Default, Deserialize)]
pub struct Allowlist {
    #[serde(default)]
    tools: BTreeMap<String, Entry>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Allow,
    Deny,
}

#[derive(Deserialize)]
struct Entry {
    mode: Option<Mode>,
    #[serde(default)]
    phases: BTreeMap<String, Mode>,
    #[serde(default)]
    rules: Vec<Entry>,
}

impl Entry {
    fn denies(&self) -> bool {
        self.mode.iter().chain(self.phases.values()).any(|mode| *mode == Mode::Deny)
            || self.rules.iter().any(Self::denies)
    }
}

/// Its phases and argument hashes mean nothing here, so any deny covers the whole tool, and only a plain allow counts.
impl From<Allowlist> for RuleLists {
    fn from(list: Allowlist) -> Self {
        let (deny, rest): (BTreeMap<_, _>, _) = list.tools.into_iter().partition(|(_, entry)| entry.denies());
        let allow = rest.into_iter().filter(|(_, entry)| entry.mode.is_some()).map(|(tool, _)| tool).collect();
        Self { allow, deny: deny.into_keys().collect() }
    }
}

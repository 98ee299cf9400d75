//! What a `config.json` can say, in home or in a repo.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::{Display, EnumString};

use super::files::{edit_json, invalid_config, parse_json, read_if_present};
use super::salmonloop::{self, Nested};
use super::{A2aSettings, Env, Home, McpServer};
use crate::error::Result;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, EnumString)]
#[serde(rename_all = "snake_case", try_from = "String")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum PermissionMode {
    /// Commands ask, if someone is there.
    #[default]
    Interactive,
    Yolo,
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Serialize, Deserialize, JsonSchema, Display, EnumString,
)]
#[serde(rename_all = "snake_case", try_from = "String")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum LogMode {
    #[strum(to_string = "quiet", serialize = "minimal")]
    Quiet,
    #[default]
    #[strum(to_string = "normal", serialize = "default")]
    Normal,
    #[strum(to_string = "debug", serialize = "all")]
    Debug,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, EnumString)]
#[serde(rename_all = "snake_case", try_from = "String")]
#[strum(ascii_case_insensitive)]
pub enum Density {
    #[strum(to_string = "full", serialize = "verbose")]
    Full,
    #[default]
    #[strum(to_string = "standard", serialize = "normal")]
    Standard,
    #[strum(to_string = "compact", serialize = "dense")]
    Compact,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, EnumString, strum::VariantArray,
)]
#[serde(rename_all = "snake_case", try_from = "String")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Section {
    Review,
    AssistantMessage,
    Explore,
    Research,
    Plan,
    Patch,
}

/// Where something is kept: with the repo, or in the user's home.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, EnumString)]
#[serde(rename_all = "snake_case", try_from = "String")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Place {
    #[default]
    Repo,
    User,
}

macro_rules! read_in_any_case {
    ($($kind:ty => $choices:literal),*) => {$(
        impl TryFrom<String> for $kind {
            type Error = String;

            fn try_from(word: String) -> Result<Self, String> {
                word.trim().parse().map_err(|_| format!("`{word}` is not {}", $choices))
            }
        }
    )*};
}
read_in_any_case!(PermissionMode => "interactive or yolo", LogMode => "quiet, normal or debug", Place => "repo or user",
    Density => "full, standard or compact", Section => "review, assistant_message, explore, research, plan or patch");

/// Permission rules, as they were written.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RuleLists {
    pub allow: Vec<String>,
    pub deny: Vec<String>,
}

/// A model that standing agents can name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Profile {
    pub name: String,
    pub model: String,
    pub provider: Option<String>,
    /// A server that speaks chat completions.
    pub url: Option<String>,
    /// For the agents that name no model.
    #[serde(default)]
    pub default: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Config {
    /// Who you are on this machine. By default, git's `user.email`.
    pub agent: Option<String>,
    /// The repos that [`zz top` shows](app.md#which-repos-are-watched), and that `zz work` and `zz review` serve
    /// outside a linked clone. Without it, those two serve all that are here, and
    /// [some on the hub](hub.md#here-or-on-the-hub).
    pub repos: Vec<String>,
    /// How long a stalled worker keeps its claim. 30000 by default.
    pub lease_ms: Option<u64>,
    /// The app's [theme](app.md#themes).
    pub theme: Option<String>,
    /// [A command for when something needs you.](steering.md#notification) Only the one in home counts.
    pub notify: Option<String>,

    /// The [provider](providers.md). `ollama` by default.
    pub provider: Option<String>,
    /// Its name for the model.
    pub model: Option<String>,
    /// That provider's address.
    pub base_url: Option<String>,
    /// That provider's key.
    pub api_key: Option<String>,
    /// More headers for that provider's requests, by name.
    pub headers: BTreeMap<String, String>,
    /// The provider of `fallback_model`, if it is another.
    pub fallback_provider: Option<String>,
    /// Carries on when the first model cannot be had.
    pub fallback_model: Option<String>,
    /// Anthropic takes none.
    pub temperature: Option<f64>,
    /// The longest reply.
    pub max_tokens: Option<u64>,
    /// The model's window in tokens, and the most to ask Ollama for, which by default is 32768.
    pub context_window: Option<u64>,
    /// The longest silence in a reply. 300 by default, or 600 for your own server.
    pub stall_seconds: Option<u64>,
    /// [Profiles for standing agents.](agents.md#models)
    pub models: Vec<Profile>,
    /// The [agent](integrations.md#other-agents-as-workers) that does the tasks, unless a flag or `ZZ_PROVIDER` names a
    /// model.
    pub with: Option<String>,
    /// [Sources of tools.](integrations.md#mcp-servers-as-tools)
    #[serde(rename = "mcpServers", alias = "mcp_servers")]
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// `{host, port, tokens}`, for [`zz serve`](integrations.md#a2a). By default 127.0.0.1, 7431 and a new token.
    pub a2a: A2aSettings,

    /// `interactive`, the default, asks before a command. `yolo` does not.
    pub mode: Option<PermissionMode>,
    /// `{allow, deny}`, each a list of [rules](permissions.md).
    pub permissions: RuleLists,
    /// Gives [the sandbox](sandbox.md#opening-it) the network.
    pub network: Option<bool>,
    /// The host's loopback ports that the sandbox may reach.
    pub ports: Vec<u16>,
    /// Paths in your home that the sandbox may read.
    pub readable: Vec<String>,

    /// The command that a change by chat or `zz run` has to pass. By default it is [found](run.md#stages).
    #[serde(deserialize_with = "salmonloop::command_or_object")]
    pub verify: Option<String>,
    /// Seconds, for `verify` and `lint`. 1800 by default, and `SALMONLOOP_VERIFY_TIMEOUT_MS` outranks it.
    pub verify_timeout: Option<f64>,
    /// The linter's command, for chat and `zz run`. By default it is [found](run.md#stages).
    pub lint: Option<String>,
    /// The budget of [the prompt](run.md#the-prompt). 30000 by default.
    pub context_chars: Option<usize>,
    /// The most files that a `zz run` may change. The default goes [by flow](limits.md#one-run).
    pub max_changed_files: Option<usize>,
    /// The same, for lines.
    pub max_changed_lines: Option<usize>,
    /// Where `zz run` keeps its audit log: `repo`, the default, or `user`.
    pub audit_scope: Option<Place>,
    /// `quiet`, `normal` or `debug`, for `zz run`.
    pub log_mode: Option<LogMode>,
    /// [How much chat shows:](chat.md#what-is-shown) `full`, `standard` or `compact`.
    pub view: Option<Density>,
    /// The parts of a model's work that chat shows. By default, all.
    pub sections: Option<Vec<Section>>,

    #[serde(flatten, skip_serializing)]
    #[schemars(skip)]
    pub(super) unknown: Map<String, Value>,
}

impl Config {
    /// The one in home.
    pub fn load(home: &Home) -> Result<Self> {
        let (path, name) = (home.config_file(), home.config_file().display().to_string());
        let config = Self::parse(&name, &read_if_present(&path)?.unwrap_or_default())?;
        config
            .unknown
            .keys()
            .next()
            .map_or(Ok(()), |key| Err(invalid_config(&name, &format!("unknown field `{key}`"))))?;
        Ok(config)
    }

    /// What the environment sets, other than the provider.
    pub fn of_variables(env: &Env) -> Self {
        let timeout = env.get("SALMONLOOP_VERIFY_TIMEOUT_MS").and_then(|millis| millis.parse::<f64>().ok());
        Self {
            log_mode: env.first_of(&["SALMONLOOP_UI_LOG_MODE", "SALMONLOOP_UI_MODE"]).and_then(|it| it.parse().ok()),
            view: env
                .first_of(&["SALMONLOOP_UI_LOG_VIEW", "SALMONLOOP_UI_LOG", "SALMONLOOP_UI_DENSITY"])
                .and_then(|it| it.parse().ok()),
            verify_timeout: timeout.map(|millis| millis / 1000.0),
            ..Self::default()
        }
    }

    pub(super) fn parse(name: &str, text: &str) -> Result<Self> {
        let mut config: Self = parse_json(name, text)?;
        parse_json::<Nested>(name, text)?.apply_to(&mut config).map_err(|cause| invalid_config(name, &cause))?;
        // Other keys that zz does not know may be ignored, but not one that seems meant to forbid something.
        let seems_to_deny = |(key, value): &(&String, &Value)| {
            let words = format!("\"{key}\":{value}").to_lowercase();
            ["\"deny\":", "\"disallowed"].iter().any(|word| words.contains(word))
        };
        match config.unknown.iter().find(seems_to_deny) {
            Some((key, _)) => Err(invalid_config(name, &format!("`{key}` is unknown, and rules go in `permissions`"))),
            None => Ok(config),
        }
    }

    /// Changes some keys of the file in home, and keeps the rest as they are now.
    pub fn save(home: &Home, settings: Map<String, Value>) -> Result<()> {
        Self::load(home)?;
        edit_json(&home.config_file(), |all| all.extend(settings)).map(drop)
    }

    pub fn secrets(&self) -> impl Iterator<Item = &String> {
        let of_servers = self.mcp_servers.values().flat_map(McpServer::secrets);
        self.api_key.iter().chain(self.headers.values()).chain(of_servers).chain(&self.a2a.tokens)
    }

    /// How long a silent worker keeps its claim.
    pub fn lease(&self) -> Duration {
        Duration::from_millis(self.lease_ms.unwrap_or(30_000).clamp(100, 86_400_000))
    }

    /// Removes what could redirect a provider, widen permissions or loosen the sandbox, and with `commands` what
    /// names a command. Returns the keys that were set.
    pub(super) fn remove_grants(&mut self, commands: bool) -> Vec<&'static str> {
        let were_set = [
            ("provider", self.provider.take().is_some()),
            ("model", self.model.take().is_some()),
            ("base_url", self.base_url.take().is_some()),
            ("api_key", self.api_key.take().is_some()),
            ("headers", !std::mem::take(&mut self.headers).is_empty()),
            ("fallback_provider", self.fallback_provider.take().is_some()),
            ("fallback_model", self.fallback_model.take().is_some()),
            ("models", !std::mem::take(&mut self.models).is_empty()),
            ("mcpServers", !std::mem::take(&mut self.mcp_servers).is_empty()),
            ("a2a", std::mem::take(&mut self.a2a) != A2aSettings::default()),
            ("mode", self.mode.take_if(|mode| *mode == PermissionMode::Yolo).is_some()),
            ("permissions.allow", !std::mem::take(&mut self.permissions.allow).is_empty()),
            ("network", self.network.take_if(|is_on| *is_on).is_some()),
            ("ports", !std::mem::take(&mut self.ports).is_empty()),
            ("readable", !std::mem::take(&mut self.readable).is_empty()),
            ("verify", self.verify.take_if(|_| commands).is_some()),
            ("lint", self.lint.take_if(|_| commands).is_some()),
        ];
        were_set.into_iter().filter(|(_, was_set)| *was_set).map(|(key, _)| key).collect()
    }

    /// `self` with what a repo's file says. Lists add up, so no file takes away another's deny.
    #[must_use]
    pub fn overlaid(mut self, mut upper: Self) -> Self {
        // A key or a model that was set for one server means nothing to another.
        if upper.base_url.is_some() || upper.provider.is_some() && upper.provider != self.provider {
            (self.model, self.base_url, self.api_key, self.headers) = Default::default();
        }
        self.headers.append(&mut upper.headers);
        self.permissions.allow.append(&mut upper.permissions.allow);
        self.permissions.deny.append(&mut upper.permissions.deny);
        self.models.splice(..0, upper.models);
        self.mcp_servers.append(&mut upper.mcp_servers);
        (upper.a2a != A2aSettings::default()).then(|| self.a2a = upper.a2a);
        self.ports.append(&mut upper.ports);
        self.readable.append(&mut upper.readable);
        macro_rules! overlay {
            ($($key:ident)*) => { Self { $($key: upper.$key.or(self.$key),)* ..self } };
        }
        overlay!(provider model base_url api_key fallback_provider fallback_model temperature max_tokens context_window
            stall_seconds mode network verify verify_timeout lint context_chars max_changed_files max_changed_lines
            audit_scope log_mode view sections)
    }
}

//! Which provider and model to use, and where it is.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use reqwest::Url;

use crate::config::{Config, Env, Profile};
use crate::error::{Error, Result};

pub const PROVIDER_NAMES: [&str; 6] = ["ollama", "openai", "anthropic", "gemini", "groq", "cloudflare"];
const OPENAI_URL: &str = "https://api.openai.com/v1";
const CONFIG_KEY: &str = "`api_key` in config.json";

/// What the command line asked for.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Choice {
    pub provider: Option<String>,
    pub model: Option<String>,
    pub fallback_provider: Option<String>,
    pub fallback_model: Option<String>,
}

/// Where a key comes from, and its value.
type Key = (&'static str, Option<String>);

#[derive(Clone)]
pub struct Provider {
    pub name: &'static str,
    /// Whether the user named a provider or a model anywhere, rather than getting the default.
    pub is_named: bool,
    /// Ollama has no fixed default: it depends on what is installed.
    pub model: Option<String>,
    /// For when this one cannot be had.
    pub fallback: Option<Box<Provider>>,
    pub(super) base: String,
    pub(super) key: Key,
    pub(super) headers: BTreeMap<String, String>,
    pub(super) temperature: Option<f64>,
    pub(super) max_tokens: Option<u64>,
    pub(super) context_window: Option<u64>,
    /// Only silence is timed, never a whole reply.
    pub(super) patience: Duration,
    /// Until when it has asked to be left alone. All who use a clone of this wait.
    pub(super) limited_until: Arc<Mutex<Option<Instant>>>,
}

/// A provider as the environment describes it.
struct Service {
    /// Its address, if a variable gives one.
    url: Option<String>,
    usual_url: Result<String>,
    key: Key,
    model: Option<&'static str>,
}

fn inherited(env: &Env) -> (Option<&str>, Option<&str>) {
    (env.first_of(&["SALMONLOOP_BASE_URL", "S8P_BASE_URL"]), env.first_of(&["SALMONLOOP_API_KEY", "S8P_API_KEY"]))
}

/// Model names go stale within months. This is the only place that has any.
fn service(name: &str, env: &Env, prefers_inherited: bool) -> Result<Service> {
    let service = |url: Option<&str>, usual_url: Result<String>, variables: &[&'static str], model| {
        let variable =
            variables.iter().find(|it| env.get(it).is_some()).or(variables.first()).copied().unwrap_or_default();
        Service { url: url.map(str::to_owned), usual_url, key: (variable, env.get(variable).map(str::to_owned)), model }
    };
    let at = |url: &str| Ok(url.to_owned());
    Ok(match name {
        "ollama" => {
            let url = env.first_of(&["ZZ_OLLAMA_HOST", "OLLAMA_HOST"]).map(ollama_url).transpose()?;
            service(url.as_deref(), at("http://127.0.0.1:11434"), &["OLLAMA_API_KEY"], None)
        }
        "anthropic" => {
            let keys = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];
            service(env.get("ANTHROPIC_BASE_URL"), at("https://api.anthropic.com"), &keys, Some("claude-sonnet-5-6"))
        }
        "gemini" => {
            let url = at("https://generativelanguage.googleapis.com/v1beta/openai");
            service(None, url, &["GEMINI_API_KEY"], Some("gemini-3.8-flash"))
        }
        "groq" => service(None, at("https://api.groq.com/openai/v1"), &["GROQ_API_KEY"], Some("openai/gpt-oss-120b")),
        "cloudflare" => {
            let keys = ["CLOUDFLARE_API_TOKEN", "CLOUDFLARE_API_KEY"];
            service(None, cloudflare_url(env), &keys, Some("@cf/zai-org/glm-4.7-flash"))
        }
        // A key goes only to the address that was set beside it.
        _ => {
            let (url, keys) = if prefers_inherited {
                (inherited(env).0, &["SALMONLOOP_API_KEY", "S8P_API_KEY"][..])
            } else {
                (env.get("OPENAI_BASE_URL"), &["OPENAI_API_KEY"][..])
            };
            service(url, at(OPENAI_URL), keys, Some("gpt-6.1-terra"))
        }
    })
}

impl Provider {
    pub fn choose(choice: &Choice, env: &Env, config: &Config) -> Result<Self> {
        let asked = choice.provider.as_deref().or(env.get("ZZ_PROVIDER"));
        let mut chosen = Self::named(asked, choice.model.as_deref().or(env.get("ZZ_MODEL")), env, config)?;
        let provider = choice
            .fallback_provider
            .as_deref()
            .or(env.get("ZZ_FALLBACK_PROVIDER"))
            .or(config.fallback_provider.as_deref());
        let model =
            choice.fallback_model.as_deref().or(env.get("ZZ_FALLBACK_MODEL")).or(config.fallback_model.as_deref());
        if provider.or(model).is_some() {
            chosen.fallback = Some(Box::new(Self::named(provider.or(asked), model, env, config)?));
        }
        Ok(chosen)
    }

    /// A profile's server gets a key only if that was set for the same address.
    pub fn of_profile(profile: &Profile, env: &Env, config: &Config) -> Result<Self> {
        let (provider, model) = (profile.provider.clone(), Some(profile.model.clone()));
        let Some(url) = &profile.url else {
            return Self::choose(&Choice { provider, model, ..Choice::default() }, env, config);
        };
        let (name, base) =
            (provider.as_deref().unwrap_or("openai"), url.trim_end_matches('/').trim_end_matches("/chat/completions"));
        let mut bare = config.clone();
        (bare.provider, bare.base_url, bare.api_key, bare.headers) =
            (None, Some(base.to_owned()), None, BTreeMap::new());
        let usual = Self::named(Some(name), model.as_deref(), env, config).ok().filter(|usual| usual.base == base);
        usual.map_or_else(|| Self::named(Some(name), model.as_deref(), &Env::default(), &bare), Ok)
    }

    fn named(asked: Option<&str>, model: Option<&str>, env: &Env, config: &Config) -> Result<Self> {
        let is_inherited = inherited(env) != (None, None);
        let named = asked.or(is_inherited.then_some("openai")).or(config.provider.as_deref());
        let wanted = named.unwrap_or("ollama").trim();
        let Some(name) = PROVIDER_NAMES.into_iter().find(|name| name.eq_ignore_ascii_case(wanted)) else {
            let error = Error::invalid(format!("There is no provider called `{wanted}`."));
            return Err(error.hint(format!("Use one of: {}.", PROVIDER_NAMES.join(", "))));
        };
        // What was set for one provider means nothing to another.
        let inherited_model =
            env.first_of(&["SALMONLOOP_MODEL", "S8P_MODEL"]).filter(|_| asked.is_none() || name == "openai");
        let is_configured =
            config.provider.as_deref().is_none_or(|provider| provider.trim().eq_ignore_ascii_case(name));
        let own = Some(config).filter(|_| is_configured);
        let model = model.or(inherited_model).or(own.and_then(|own| own.model.as_deref()));

        let has_openai_variables = env.first_of(&["OPENAI_BASE_URL", "OPENAI_API_KEY"]).is_some();
        let Service { url, usual_url, mut key, model: default_model } =
            service(name, env, is_inherited && (asked.is_none() || !has_openai_variables))?;
        let server = own.filter(|own| url.is_none() || own.base_url.is_none() || own.base_url == url);
        let url = url.or_else(|| server?.base_url.clone());
        if let Some(configured) = server.and_then(|own| own.api_key.clone()).filter(|_| key.1.is_none()) {
            key = (CONFIG_KEY, Some(configured));
        }
        let is_self_hosted = name == "ollama" || url.as_ref().is_some_and(|url| Ok(url) != usual_url.as_ref());
        let base = url.map_or(usual_url, Ok)?.trim().trim_end_matches('/').to_owned();
        if !Url::parse(&base).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            return Err(Error::invalid(format!("`{base}` is not a provider's address."))
                .hint("Give it in full, such as http://localhost:8080/v1."));
        }
        if key.1.is_none() && !is_self_hosted {
            return Err(Error::invalid(format!("The {name} provider needs a key.")).hint(format!("Set {}.", key.0)));
        }
        // A local model can take minutes to load and read a prompt.
        let patience = config.stall_seconds.unwrap_or(if is_self_hosted { 600 } else { 300 });
        Ok(Self {
            name,
            is_named: named.or(model).is_some(),
            model: model.or(default_model).map(str::to_owned),
            fallback: None,
            limited_until: Arc::default(),
            base,
            key,
            headers: server.map(|own| own.headers.clone()).unwrap_or_default(),
            temperature: config.temperature,
            max_tokens: config.max_tokens,
            context_window: config.context_window,
            patience: Duration::from_secs(patience.clamp(1, 86_400)),
        })
    }

    /// Whether a connection to one would do for the other.
    pub fn is_the_same_as(&self, other: &Self) -> bool {
        let settings = |it: &Self| {
            (
                it.label(),
                it.temperature,
                it.max_tokens,
                it.context_window,
                it.patience,
                it.fallback.as_ref().map(|it| it.label()),
            )
        };
        (&self.base, &self.key, &self.headers) == (&other.base, &other.key, &other.headers)
            && settings(self) == settings(other)
    }

    /// Such as "ollama/gemma4".
    pub fn label(&self) -> String {
        self.model.as_ref().map_or_else(|| self.name.to_owned(), |model| format!("{}/{model}", self.name))
    }

    /// Without a login or a query, either of which may be a secret.
    pub fn address(&self) -> String {
        let url =
            Url::parse(&self.base).map(|url| url.origin().ascii_serialization() + url.path().trim_end_matches('/'));
        url.unwrap_or_default()
    }

    /// Where its key comes from, if it has one.
    pub fn key_source(&self) -> Option<&'static str> {
        self.key.1.as_ref().map(|_| self.key.0)
    }

    pub fn secrets(&self) -> impl Iterator<Item = &String> {
        let both = [self].into_iter().chain(self.fallback.as_deref());
        both.flat_map(|provider| provider.key.1.iter().chain(provider.headers.values()))
    }

    pub(super) fn is_ollama(&self) -> bool {
        self.name == "ollama"
    }

    /// Rather than a server that imitates it, which may refuse what it does not know.
    pub(super) fn is_openai_itself(&self) -> bool {
        self.base == OPENAI_URL
    }
}

fn cloudflare_url(env: &Env) -> Result<String> {
    match env.get("CLOUDFLARE_ACCOUNT_ID").filter(|id| id.chars().all(|c| c.is_ascii_alphanumeric())) {
        Some(id) => Ok(format!("https://api.cloudflare.com/client/v4/accounts/{id}/ai/v1")),
        None => {
            Err(Error::invalid("The cloudflare provider needs your account's id.").hint("Set CLOUDFLARE_ACCOUNT_ID."))
        }
    }
}

/// Reads `OLLAMA_HOST` as Ollama does: without a scheme the port defaults to 11434, and with one to the scheme's.
fn ollama_url(host: &str) -> Result<String> {
    let invalid = || {
        Error::invalid(format!("`{host}` is not an address for Ollama.")).hint("Set OLLAMA_HOST like 127.0.0.1:11434.")
    };
    let full = if host.contains("://") {
        host.to_owned()
    } else {
        let (place, path) = host.split_once('/').unwrap_or((host, ""));
        let has_port = place.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
        let machine = if place.starts_with(':') { "127.0.0.1" } else { "" };
        format!("http://{machine}{place}{}/{path}", if has_port { "" } else { ":11434" })
    };
    let mut url = Url::parse(&full).map_err(|_| invalid())?;
    // That is where a server listens, not somewhere to connect to.
    if matches!(url.host_str(), Some("0.0.0.0" | "[::]")) {
        url.set_host(Some("127.0.0.1")).map_err(|_| invalid())?;
    }
    Ok(url.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(variables: &[(&str, &str)], config: &Config) -> Provider {
        Provider::choose(&Choice::default(), &variables.iter().copied().collect(), config).unwrap()
    }

    #[test]
    fn ollama_host_is_read_as_ollama_reads_it() {
        for (host, base) in [
            ("box", "http://box:11434"),
            ("box:80", "http://box"),
            ("http://box", "http://box"),
            ("0.0.0.0:9", "http://127.0.0.1:9"),
            (":9", "http://127.0.0.1:9"),
            ("[::1]", "http://[::1]:11434"),
            ("https://box/ollama/", "https://box/ollama"),
        ] {
            assert_eq!(choose(&[("OLLAMA_HOST", host)], &Config::default()).base, base);
        }
    }

    #[test]
    fn a_key_is_not_sent_to_another_variables_address() {
        let provider =
            choose(&[("SALMONLOOP_BASE_URL", "http://box/v1"), ("OPENAI_API_KEY", "secret")], &Config::default());
        assert_eq!((provider.name, provider.base.as_str(), provider.key.1), ("openai", "http://box/v1", None));
    }

    #[test]
    fn the_configured_model_goes_only_to_the_configured_provider() {
        let config = serde_json::from_str(r#"{ "provider": "Ollama", "model": "small" }"#).unwrap();
        assert_eq!(choose(&[], &config).model.as_deref(), Some("small"));
        let groq = choose(&[("ZZ_PROVIDER", "groq"), ("GROQ_API_KEY", "k")], &config);
        assert_eq!(groq.model.as_deref(), Some("openai/gpt-oss-120b"));
    }
}

//! Which provider and model to use, and where it is.

use reqwest::Url;

use crate::config::{Config, Env};
use crate::error::{Error, Result};

pub const PROVIDER_NAMES: [&str; 5] = ["ollama", "openai", "gemini", "groq", "cloudflare"];
const OPENAI_URL: &str = "https://api.openai.com/v1";

/// What the command line asked for.
#[derive(Debug, Clone, Default)]
pub struct Choice {
    pub provider: Option<String>,
    pub model: Option<String>,
}

#[derive(Clone)]
pub struct Provider {
    pub name: &'static str,
    /// Whether the user named a provider or a model anywhere, rather than getting the default.
    pub is_named: bool,
    /// Ollama has no fixed default: it depends on what is installed.
    pub model: Option<String>,
    pub(super) base: String,
    /// The variable that the key comes from, and its value.
    pub(super) key: (&'static str, Option<String>),
    pub(super) temperature: Option<f64>,
    pub(super) context_window: u64,
}

impl Provider {
    pub fn choose(choice: &Choice, env: &Env, config: &Config) -> Result<Self> {
        let inherited_url = env.first_of(&["SALMONLOOP_BASE_URL", "S8P_BASE_URL"]);
        let inherited_key = env.first_of(&["SALMONLOOP_API_KEY", "S8P_API_KEY"]);
        let is_inherited = inherited_url.or(inherited_key).is_some();
        let asked = choice.provider.as_deref().or(env.get("ZZ_PROVIDER"));
        let named = asked.or(is_inherited.then_some("openai")).or(config.provider.as_deref());
        let wanted = named.unwrap_or("ollama").trim();
        let Some(name) = PROVIDER_NAMES.into_iter().find(|name| name.eq_ignore_ascii_case(wanted)) else {
            let error = Error::invalid(format!("There is no provider called `{wanted}`."));
            return Err(error.hint(format!("Use one of: {}.", PROVIDER_NAMES.join(", "))));
        };
        // A model that was set for one provider means nothing to another.
        let inherited_model =
            env.first_of(&["SALMONLOOP_MODEL", "S8P_MODEL"]).filter(|_| asked.is_none() || name == "openai");
        let configured_for = config.provider.as_deref().map_or(name, str::trim);
        let configured_model = config.model.as_deref().filter(|_| configured_for.eq_ignore_ascii_case(name));
        let model = choice.model.as_deref().or(env.get("ZZ_MODEL")).or(inherited_model).or(configured_model);

        let key = |variable: &'static str| (variable, env.get(variable).map(str::to_owned));
        let has_openai_variables = env.first_of(&["OPENAI_BASE_URL", "OPENAI_API_KEY"]).is_some();
        // Model names go stale within months. This is the only place that has any.
        let (base, key, default_model) = match name {
            "ollama" => (ollama_url(env.first_of(&["ZZ_OLLAMA_HOST", "OLLAMA_HOST"]))?, key("OLLAMA_API_KEY"), None),
            "gemini" => (
                "https://generativelanguage.googleapis.com/v1beta/openai".into(),
                key("GEMINI_API_KEY"),
                Some("gemini-3.8-flash"),
            ),
            "groq" => ("https://api.groq.com/openai/v1".into(), key("GROQ_API_KEY"), Some("openai/gpt-oss-120b")),
            "cloudflare" => {
                let variable = if env.get("CLOUDFLARE_API_TOKEN").is_some() {
                    "CLOUDFLARE_API_TOKEN"
                } else {
                    "CLOUDFLARE_API_KEY"
                };
                (cloudflare_url(env)?, key(variable), Some("@cf/zai-org/glm-4.7-flash"))
            }
            // A key goes only to the address that was set beside it.
            _ if is_inherited && (asked.is_none() || !has_openai_variables) => (
                inherited_url.unwrap_or(OPENAI_URL).into(),
                ("SALMONLOOP_API_KEY", inherited_key.map(str::to_owned)),
                Some("gpt-6.1-terra"),
            ),
            _ => {
                (env.get("OPENAI_BASE_URL").unwrap_or(OPENAI_URL).into(), key("OPENAI_API_KEY"), Some("gpt-6.1-terra"))
            }
        };
        let base = base.trim_end_matches('/').to_owned();
        if !Url::parse(&base).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            return Err(Error::invalid(format!("`{base}` is not a provider's address."))
                .hint("Give OPENAI_BASE_URL in full, such as http://localhost:8080/v1."));
        }
        let is_self_hosted = name == "ollama" || (name == "openai" && base != OPENAI_URL);
        if key.1.is_none() && !is_self_hosted {
            return Err(Error::invalid(format!("The {name} provider needs a key.")).hint(format!("Set {}.", key.0)));
        }
        Ok(Self {
            name,
            is_named: named.or(model).is_some(),
            model: model.or(default_model).map(str::to_owned),
            base,
            key,
            temperature: config.temperature,
            context_window: config.context_window.unwrap_or(32_768),
        })
    }

    pub(super) fn is_ollama(&self) -> bool {
        self.name == "ollama"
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
fn ollama_url(host: Option<&str>) -> Result<String> {
    let host = host.unwrap_or("127.0.0.1");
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
        let config = Config { provider: Some("Ollama".into()), model: Some("small".into()), ..Config::default() };
        assert_eq!(choose(&[], &config).model.as_deref(), Some("small"));
        let groq = choose(&[("ZZ_PROVIDER", "groq"), ("GROQ_API_KEY", "k")], &config);
        assert_eq!(groq.model.as_deref(), Some("openai/gpt-oss-120b"));
    }
}

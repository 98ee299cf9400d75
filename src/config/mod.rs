//! Home, the user's settings, and the environment as a value. Nothing else reads the process's own environment.

mod env;
mod home;

use std::io::{Read, Write};
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub use env::{AUTONOMOUS, Env, SECRET_VARIABLES};
pub use home::Home;

use crate::error::{Context, Error, Result};
use crate::text;

const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// `config.json` in home. Every key is optional.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub agent: Option<String>,
    pub repos: Vec<String>,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub temperature: Option<f64>,
    /// The most tokens of context to ask Ollama for.
    pub context_window: Option<u64>,
    pub lease_ms: Option<u64>,
    pub theme: Option<String>,
}

impl Config {
    pub fn load(home: &Home) -> Result<Self> {
        let path = home.config_file();
        if !path.exists() {
            return Ok(Self::default());
        }
        let text = read_file(&path, MAX_CONFIG_BYTES)?;
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        // Serde would also read a struct from an array.
        let parsed = serde_json::from_str::<Map<_, _>>(&text).and_then(|_| serde_json::from_str(&text));
        parsed.map_err(|cause| {
            Error::invalid(format!("{} is not a valid config file: {cause}.", path.display()))
                .hint("Correct it, or move it away to start from the defaults.")
        })
    }

    /// Changes some keys of the file, and keeps the rest as they are now.
    pub fn save(home: &Home, settings: Map<String, Value>) -> Result<()> {
        Self::load(home)?;
        // It may be a link into someone's dotfiles.
        let path = home.config_file().canonicalize().unwrap_or_else(|_| home.config_file());
        let text = read_file(&path, MAX_CONFIG_BYTES).unwrap_or_default();
        let mut all: Map<_, _> = serde_json::from_str(&text).unwrap_or_default();
        all.extend(settings);
        write_file(&path, format!("{:#}\n", Value::Object(all)).as_bytes())
    }

    /// How long a silent worker keeps its claim.
    pub fn lease(&self) -> Duration {
        Duration::from_millis(self.lease_ms.unwrap_or(30_000).clamp(100, 86_400_000))
    }
}

/// Replaces the file in one step. Only its owner may read it.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(bytes)?;
        file.persist(path).map(drop).map_err(Into::into)
    };
    write().context(format_args!("write {}", path.display()))
}

/// A TOML file that the user wrote.
pub struct TomlFile {
    pub name: String,
    pub text: String,
}

impl TomlFile {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self { name: path.display().to_string(), text: read_file(path, MAX_CONFIG_BYTES)? })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|cause| self.fault(cause.span().unwrap_or_default().start, cause.message()))
    }

    /// An error that names the line of byte `at`.
    pub fn fault(&self, at: usize, cause: &str) -> Error {
        let line = 1 + self.text.bytes().take(at).filter(|byte| *byte == b'\n').count();
        Error::invalid(format!("{}:{line}: {}.", self.name, cause.trim_end_matches(['.', '\n'])))
    }
}

/// The text of a file that the user wrote.
pub fn read_file(path: &Path, limit: u64) -> Result<String> {
    let name = path.display().to_string();
    let file = std::fs::File::open(path).context(format_args!("read {name}"));
    read_text(file.map_err(|error| error.hint("Check the path and its permissions."))?, &name, limit)
}

/// Text from `source`, refused as soon as it passes `limit` bytes.
pub fn read_text(source: impl Read, name: &str, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes).context(format_args!("read {name}"))?;
    if bytes.len() as u64 > limit {
        let error = Error::invalid(format!("There is too much text in {name}: the limit is {limit} bytes."));
        return Err(error.hint("Shorten it, or split it up."));
    }
    let text = text::decode(&bytes).map(String::from);
    text.ok_or_else(|| Error::invalid(format!("The text in {name} is not UTF-8.")).hint("Save it as UTF-8."))
}

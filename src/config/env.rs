use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use crate::secrets::{Secrets, is_secret_name, looks_random};

/// Set for every program that a loop starts, so that a `zz` run from there is not taken for a person.
pub const AUTONOMOUS: &str = "ZZ_AUTONOMOUS";

/// Names a file that holds a hub's token.
pub const ID_FILE: &str = "ZZ_ID_FILE";

/// Credentials that model-chosen code does not get, and that are masked in what zz records.
pub const SECRET_VARIABLES: [&str; 14] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLOUDFLARE_API_KEY",
    "CLOUDFLARE_API_TOKEN",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GROQ_API_KEY",
    "OLLAMA_API_KEY",
    "OPENAI_API_KEY",
    "S8P_API_KEY",
    "SALMONLOOP_API_KEY",
    "ZZ_DATABASE",
    "ZZ_ID",
    "ZZ_OIDC_CLIENT_SECRET",
];

#[derive(Clone, Default)]
pub struct Env(BTreeMap<OsString, OsString>);

impl Env {
    pub fn of_process() -> Self {
        std::env::vars_os().collect()
    }

    /// A variable's value. An empty one counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(std::ffi::OsStr::new(name))?.to_str().map(str::trim).filter(|value| !value.is_empty())
    }

    pub fn first_of(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.get(name))
    }

    /// The provider keys, and the other variables that look like credentials, with their values.
    pub fn secrets(&self) -> impl Iterator<Item = (&str, &str)> {
        let variables = self.0.iter().filter_map(|(name, value)| Some((name.to_str()?, value.to_str()?.trim())));
        variables
            .filter(|(name, value)| SECRET_VARIABLES.contains(name) || (is_secret_name(name) && looks_random(value)))
    }

    /// Those values, and `others`.
    pub fn all_secrets<'a>(&'a self, others: impl IntoIterator<Item = &'a String>) -> Secrets {
        Secrets::new(self.secrets().map(|(_, value)| value).chain(others.into_iter().map(String::as_str)))
    }

    pub fn home(&self) -> Option<&Path> {
        self.get("HOME").map(Path::new)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter()
    }
}

impl<K: Into<OsString>, V: Into<OsString>> FromIterator<(K, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

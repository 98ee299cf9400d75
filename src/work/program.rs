//! The programs that can do a worker's tasks in the place of zz's own agent.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::config::Env;
use crate::error::{Error, Result};
use crate::text;

static PRESETS: LazyLock<BTreeMap<String, Preset>> =
    LazyLock::new(|| toml::from_str(include_str!("../../assets/presets.toml")).unwrap_or_default());

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preset {
    pub write: String,
    pub review: Option<String>,
    #[serde(default)]
    pub obeys: Vec<String>,
    pub unready: Vec<String>,
    #[serde(default)]
    pub fails_quietly: bool,
}

#[derive(Debug, Clone)]
pub enum Program {
    /// A shell command of the user's own.
    Exec(String),
    Preset(&'static str, &'static Preset),
    /// A shell command that starts an ACP agent.
    Acp(String),
}

fn is_on_path(name: &str, env: &Env) -> bool {
    let runs =
        |path: std::path::PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    std::env::split_paths(env.get("PATH").unwrap_or_default())
        .any(|folder| folder.is_absolute() && runs(folder.join(name)))
}

impl Program {
    pub fn presets_on_path(env: &Env) -> Vec<&'static str> {
        PRESETS.keys().map(String::as_str).filter(|name| is_on_path(name, env)).collect()
    }

    pub fn preset(name: &str, env: &Env) -> Result<Self> {
        let Some((name, preset)) = PRESETS.get_key_value(&name.trim().to_lowercase()) else {
            let names = Vec::from_iter(PRESETS.keys().map(String::as_str)).join(", ");
            return Err(Error::usage(format!("There is no preset `{name}`."))
                .hint(format!("Use {names}; or `--acp` or `--exec` for another.")));
        };
        if !is_on_path(name, env) {
            return Err(
                Error::not_found(format!("`{name}` is not on PATH.")).hint("Install it, and run it once to log in.")
            );
        }
        Ok(Self::Preset(name, preset))
    }

    pub fn label(&self) -> String {
        match self {
            Self::Exec(command) | Self::Acp(command) => text::headline(command, 60),
            Self::Preset(name, _) => (*name).to_owned(),
        }
    }

    /// Whether a model chooses what it does.
    pub fn is_an_agent(&self) -> bool {
        !matches!(self, Self::Exec(_))
    }

    pub fn reviews(&self) -> bool {
        matches!(self, Self::Acp(_) | Self::Preset(_, Preset { review: Some(_), .. }))
    }
}

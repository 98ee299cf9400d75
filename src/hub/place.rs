//! Where a hub keeps what it has.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::{self, Home};
use crate::error::{Context, Error, Result};
use crate::forge::{Hosted, HubAddress};
use crate::store::Store;

/// In the data folder. By it, the operator's other commands find what the hub was started with.
const LAST_START: &str = "serving.json";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Place {
    #[serde(skip)]
    pub data: PathBuf,
    /// Without it, the database is SQLite, in `data`.
    pub database: Option<String>,
    pub repos: Option<PathBuf>,
    pub url: Option<HubAddress>,
}

impl Place {
    pub fn home(&self) -> Home {
        Home::at(&self.data)
    }

    /// With what it does not say taken from the last start in its folder.
    pub fn or_as_last_started(self) -> Result<Self> {
        let path = self.data.join(LAST_START);
        let text = path.exists().then(|| config::read_file(&path, 1 << 20)).transpose()?;
        let last: Self = text
            .map_or(Ok(Self::default()), |text| serde_json::from_str(&text))
            .context(format_args!("read {}", path.display()))?;
        Ok(Self {
            database: self.database.or(last.database),
            repos: self.repos.or(last.repos),
            url: self.url.or(last.url),
            ..self
        })
    }

    pub(super) fn remember(&self, url: &HubAddress) -> Result<()> {
        let started = Self { url: Some(url.clone()), ..self.clone() };
        config::write_file(
            &self.data.join(LAST_START),
            &serde_json::to_vec(&started).context("record the hub's start")?,
        )
    }

    pub(super) fn store(&self) -> Result<Store> {
        let home = self.home();
        let named = |repos: &PathBuf| {
            std::fs::create_dir_all(repos)
                .and_then(|()| repos.canonicalize())
                .context(format_args!("make {}", repos.display()))
        };
        let repos = self.repos.as_ref().map_or_else(|| home.repos(), named)?;
        match &self.database {
            Some(url) => Store::postgres(url, repos),
            None => Store::sqlite(&home.queue()?, repos),
        }
    }

    /// It blocks.
    pub fn open(&self) -> Result<Hosted> {
        Hosted::new(&self.home(), self.store()?)
    }

    /// For commands that would only make an empty hub in the wrong place.
    pub fn check_is_there(&self) -> Result<()> {
        if self.database.is_some() || self.data.join("state/zz.db").exists() {
            return Ok(());
        }
        Err(Error::not_found(format!("{} holds no hub.", self.data.display()))
            .hint("Give the `--data` or `--database` that it runs with."))
    }
}

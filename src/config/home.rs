use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::{Env, digest};
use crate::error::{Context, Error, Result};
use crate::text;

const QUEUE: &str = "zz.db";

/// The folder where zz keeps everything of its own.
#[derive(Debug, Clone)]
pub struct Home(PathBuf);

impl Home {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn locate(env: &Env) -> Result<Self> {
        let path = env.get("ZZ_HOME").map(PathBuf::from).or_else(|| Some(Path::new(env.get("HOME")?).join(".zz")));
        let path = path.ok_or_else(|| Error::invalid("zz has no home folder.").hint("Set ZZ_HOME or HOME."))?;
        super::check_format_in(&path.join("state"))?;
        std::path::absolute(path).map(Self).context("find zz's home folder")
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn config_file(&self) -> PathBuf {
        self.0.join("config.json")
    }

    pub fn themes(&self) -> PathBuf {
        self.0.join("themes")
    }

    pub fn keymap(&self) -> PathBuf {
        self.0.join("keys.toml")
    }

    pub fn state(&self) -> Result<PathBuf> {
        self.folder("state").inspect(|state| super::mark_format_in(state))
    }

    pub fn queue(&self) -> Result<PathBuf> {
        Ok(self.state()?.join(QUEUE))
    }

    pub fn has_queue(&self) -> bool {
        self.0.join("state").join(QUEUE).exists()
    }

    pub fn repos(&self) -> Result<PathBuf> {
        self.folder("repos")?.canonicalize().context("find zz's home folder")
    }

    /// This machine's copies of repos that live on a hub.
    pub fn mirrors(&self) -> Result<PathBuf> {
        self.folder("mirrors")?.canonicalize().context("find zz's home folder")
    }

    pub fn credentials(&self) -> PathBuf {
        self.0.join("credentials.json")
    }

    pub fn checkouts(&self) -> Result<PathBuf> {
        self.folder("checkouts")
    }

    /// What zz can make again.
    pub fn cache(&self) -> Result<PathBuf> {
        self.folder("cache")
    }

    /// What `zz run` keeps for the clone at `root`, under `kind`.
    pub fn of_clone(&self, kind: &str, root: &Path) -> Result<PathBuf> {
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        self.folder(&format!("{kind}/{}-{}", text::fit(&name, 40), &digest(root.as_os_str().as_encoded_bytes())[..12]))
    }

    /// Made on first use, for the user's eyes only: it holds their code and transcripts.
    fn folder(&self, name: &str) -> Result<PathBuf> {
        let path = self.0.join(name);
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&path);
        made.context(format_args!("make {}", path.display()))
            .map_err(|error| error.hint("Set ZZ_HOME to a folder that you can write to."))?;
        Ok(path)
    }
}

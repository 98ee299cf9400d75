//! A repo's settings files. Someone else may have written them, so they grant nothing until the user accepts them.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::files::{MAX_CONFIG_BYTES, edit_json, parse_json, read_if_present};
use super::salmonloop::Allowlist;
use super::{Config, Env, Home, PermissionMode, Place, digest, read_file, write_file};
use crate::error::{Context, Error, Result};
use crate::secrets::Secrets;

pub const OWN_FOLDER: &str = ".zz";
pub const CONFIG_PATH: &str = ".zz/config.json";

/// `.zz` in the clone at `root`, which hides itself from `git status`.
pub fn own_folder(root: &Path) -> Result<PathBuf> {
    let folder = root.join(OWN_FOLDER);
    let entries = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_written_by_zz = |path: &PathBuf| !path.ends_with("config.json");
    if let Some(link) = entries.filter(is_written_by_zz).chain([folder.clone()]).find(|path| path.is_symlink()) {
        let error = Error::invalid(format!("{} is a link, and zz would write through it.", link.display()));
        return Err(error.hint("Remove it."));
    }
    if !folder.join(".gitignore").exists() {
        let made = fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(".gitignore"), "*\n"));
        made.context(format_args!("make {}", folder.display()))?;
    }
    Ok(folder)
}

pub struct Layer {
    pub path: PathBuf,
    text: String,
    config: Config,
    is_the_users: bool,
}

/// The files that apply in the clone at `root`, the weakest first. `named` takes the place of the repo's config files.
pub fn repo_layers(env: &Env, root: Option<&Path>, named: Option<&Path>, use_files: bool) -> Result<Vec<Layer>> {
    let in_repo = |path: &str| root.map(|root| (root.join(path), false));
    let lists = env.home().map(|home| (home.join(".salmonloop/config/authorization-user.json"), true));
    let configs = [".salmonloop/config/config.json", CONFIG_PATH].map(in_repo).into_iter().flatten();
    let mut layers = Vec::new();
    for (path, is_the_users) in lists.into_iter().chain(in_repo(".salmonloop/config/authorization.json")) {
        let Some(text) = read_if_present(&path)? else { continue };
        let permissions = parse_json::<Allowlist>(&path.display().to_string(), &text)?.into();
        layers.push(Layer { path, text, config: Config { permissions, ..Config::default() }, is_the_users });
    }
    for (path, _) in configs.filter(|_| use_files && named.is_none()) {
        layers.extend(read_if_present(&path)?.map(|text| Layer::parse(path, text)).transpose()?);
    }
    if let Some(path) = named {
        layers.push(Layer { is_the_users: true, ..Layer::parse(path.to_owned(), read_file(path, MAX_CONFIG_BYTES)?)? });
    }
    Ok(layers)
}

impl Layer {
    pub fn parse(path: PathBuf, text: String) -> Result<Self> {
        Ok(Self { config: Config::parse(&path.display().to_string(), &text)?, path, text, is_the_users: false })
    }

    /// Its text, to be shown to the user.
    pub fn redacted(&self) -> String {
        Secrets::new(self.config.secrets()).scrubbed(self.text.trim_end())
    }

    fn receipt(&self, home: &Home) -> Result<PathBuf> {
        let content = [self.path.as_os_str().as_encoded_bytes(), b"\0", self.text.as_bytes()].concat();
        Ok(home.state()?.join(format!("allowed-{}", digest(&content))))
    }

    /// The keys that wait for the user's acceptance. Without a sandbox, those that name a command do too.
    pub fn withheld(&self, home: &Home, is_sandboxed: bool) -> Vec<&'static str> {
        let grants = self.config.clone().remove_grants(!is_sandboxed);
        let is_accepted = || self.is_the_users || self.receipt(home).is_ok_and(|receipt| receipt.exists());
        if grants.is_empty() || is_accepted() { Vec::new() } else { grants }
    }

    /// Accepts this content at this path.
    pub fn accept(&self, home: &Home) -> Result<()> {
        write_file(&self.receipt(home)?, self.path.as_os_str().as_encoded_bytes())
    }

    /// `config` with as much of this file as may be used. What may not is told to `warn`.
    pub fn apply(mut self, config: Config, home: &Home, is_sandboxed: bool, mut warn: impl FnMut(String)) -> Config {
        let (name, withheld) = (self.path.display(), self.withheld(home, is_sandboxed));
        if !withheld.is_empty() {
            self.config.remove_grants(!is_sandboxed);
            warn(format!("{name} sets {}, which is ignored until you accept it with `zz allow`.", withheld.join(", ")));
        }
        self.config
            .unknown
            .keys()
            .for_each(|key| warn(format!("{name} has the unknown key `{key}`, which is ignored.")));
        config.overlaid(self.config)
    }
}

/// Changes the config file of the user or of the clone at `root`. `edit` gets what it says, and gives keys to set.
pub fn edit_settings(home: &Home, root: &Path, place: Place, edit: impl FnOnce(Config) -> Value) -> Result<()> {
    let path = if place == Place::User { home.config_file() } else { own_folder(root)?.join("config.json") };
    let before = Layer::parse(path.clone(), read_if_present(&path)?.unwrap_or_default())?;
    // Accepting what zz wrote would accept the rest of the file too.
    let withheld = before.withheld(home, false);
    let is_accepted = place == Place::User || withheld.is_empty();
    let allowed = before.config.permissions.allow.len();
    let Value::Object(keys) = edit(before.config) else { return Ok(()) };
    let new = Config::parse("That", &Value::Object(keys.clone()).to_string())?;
    let grants = new.mode == Some(PermissionMode::Yolo) || new.permissions.allow.len() > allowed;
    if place == Place::Repo && (path.is_symlink() || (grants && !is_accepted)) {
        let why = if path.is_symlink() {
            "is a link".to_owned()
        } else {
            format!("sets {}, which you have not accepted", withheld.join(", "))
        };
        let error = Error::conflict(format!("{} {why}.", path.display()));
        return Err(error.hint("Run `zz allow`, or change it by hand."));
    }
    let text = edit_json(&path, |all| all.extend(keys))?;
    if is_accepted { Layer::parse(path, text)?.accept(home) } else { Ok(()) }
}

pub fn store_allow_rule(home: &Home, root: &Path, place: Place, rule: &str) -> Result<()> {
    edit_settings(home, root, place, |Config { mut permissions, .. }| {
        permissions.allow.push(rule.to_owned());
        json!({ "permissions": permissions })
    })
}

//! Reading and writing the files that users keep.

use std::io::{Read, Write};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Context, Error, Result};
use crate::text;

const LEAST_FREE_BYTES: u64 = 1 << 20;
pub(super) const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// Changes the JSON object in the file at `path`, which may not exist yet. Returns its new text.
pub(super) fn edit_json(path: &Path, edit: impl FnOnce(&mut Map<String, Value>)) -> Result<String> {
    // It may be a link into someone's dotfiles.
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut all = parse_json(&path.display().to_string(), &read_if_present(&path)?.unwrap_or_default())?;
    edit(&mut all);
    let text = format!("{:#}\n", Value::Object(all));
    std::fs::create_dir_all(path.parent().unwrap_or(&path)).context(format_args!("write {}", path.display()))?;
    write_file(&path, text.as_bytes()).map(|()| text)
}

/// A link to nothing is an error: it may have held deny rules.
pub(super) fn read_if_present(path: &Path) -> Result<Option<String>> {
    use std::io::ErrorKind::{NotADirectory, NotFound};
    let is_absent = path.symlink_metadata().is_err_and(|cause| matches!(cause.kind(), NotFound | NotADirectory));
    (!is_absent).then(|| read_file(path, MAX_CONFIG_BYTES)).transpose()
}

pub(super) fn parse_json<T: DeserializeOwned + Default>(name: &str, text: &str) -> Result<T> {
    if text.trim().is_empty() {
        return Ok(T::default());
    }
    // Serde would also read a struct from an array.
    let parsed = serde_json::from_str::<Map<_, _>>(text).and_then(|_| serde_json::from_str(text));
    parsed.map_err(|cause| invalid_config(name, &cause.to_string()))
}

pub(super) fn invalid_config(name: &str, cause: &str) -> Error {
    Error::invalid(format!("{name} is not a valid config file: {cause}."))
        .hint("Correct it, or move it away to start from the defaults.")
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

/// Fails if the disk that has `path` would be full after `bytes` more.
pub fn check_room(path: &Path, bytes: u64) -> Result<()> {
    let free = rustix::fs::statvfs(path)
        .ok()
        .filter(|disk| disk.f_blocks > 0)
        .map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    if free.is_some_and(|free| free < bytes.saturating_add(LEAST_FREE_BYTES)) {
        return Err(Error::failed(format!("The disk that has {} is full.", path.display()))
            .hint("Free some space: `zz gc` may."));
    }
    Ok(())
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

//! Reading and writing files.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;

use super::edit::{self, Rewritten};
use super::{Attempt, Done, Toolbox};
use crate::agent::{Kind, Role};
use crate::secrets::MASK;
use crate::text;

const MAX_FILE_BYTES: u64 = 16 << 20;
const READ_LINES: usize = 2000;
const READ_BYTES: usize = 50_000;

fn text_file(real: &Path, path: &str) -> Attempt<Vec<u8>> {
    let unreadable = |cause| format!("Could not read `{path}`: {cause}.");
    let found = real.metadata().map_err(unreadable)?;
    if !found.is_file() || found.len() > MAX_FILE_BYTES {
        return Err(format!("`{path}` is not a plain file of at most 16 MiB."));
    }
    let bytes = fs::read(real).map_err(unreadable)?;
    if text::is_binary(&bytes) {
        Err(format!("`{path}` is binary or UTF-16, which only a command can work on."))
    } else {
        Ok(bytes)
    }
}

impl Toolbox {
    /// A text file as a model sees it: no byte-order mark, and every line ending in `\n`.
    pub fn text_of(&self, path: &str) -> Attempt<String> {
        let real = self.locate(path)?;
        if self.is_hidden(path) || self.is_hidden(&self.relative(&real)) {
            return Err(format!("Reading `{path}` is denied."));
        }
        self.seen.mark(&real);
        Ok(self.masked(&edit::plain(&text_file(&real, path)?).to_str_lossy()))
    }

    pub fn exists(&self, path: &str) -> bool {
        self.locate(path).is_ok_and(|real| real.exists())
    }

    pub(super) fn read(&self, path: &str, offset: Option<usize>, limit: Option<usize>) -> Attempt {
        let real = self.locate(path)?;
        self.seen.mark(&real);
        if let Ok(entries) = fs::read_dir(&real) {
            let name = |entry: fs::DirEntry| {
                format!("{}{}", entry.file_name().display(), if entry.path().is_dir() { "/" } else { "" })
            };
            let is_listed = |entry: &fs::DirEntry| {
                [Kind::Read, Kind::List]
                    .iter()
                    .all(|kind| !self.permissions.denies(*kind, &self.relative(&entry.path())))
            };
            let mut names: Vec<_> =
                entries.flatten().filter(is_listed).map(name).filter(|name| name != ".git/").collect();
            names.sort();
            return Ok(Done::new(text::abridge(&names.join("\n"), READ_BYTES).into_owned(), "folder"));
        }
        // Before it is cut, so that no part of a key is left.
        let content = self.masked(&edit::plain(&text_file(&real, path)?).to_str_lossy()).into_bytes();
        let (first, total) = (offset.unwrap_or(1).max(1), content.lines().count());
        let (mut shown, mut count) = (String::new(), 0);
        for line in
            content.lines_with_terminator().skip(first - 1).take(limit.filter(|&limit| limit > 0).unwrap_or(READ_LINES))
        {
            if shown.len() >= READ_BYTES {
                break;
            }
            shown.push_str(&text::abridge(&line.to_str_lossy(), READ_BYTES / 5));
            count += 1;
        }
        if count < total || total == 0 {
            shown.push_str(&format!("\n[{count} of the file's {total} lines, from line {first}.]"));
        }
        Ok(Done::new(shown, text::count(count, "line")))
    }

    pub(super) fn edit(&self, path: &str, old: &str, new: &str) -> Attempt {
        let real = self.locate(path)?;
        let original = text_file(&real, path)?;
        let edited = edit::replace(&original, old, new).map_err(|reason| format!("{reason} `{path}` is unchanged."))?;
        self.save(&real, path, &original, &edited)
    }

    pub(super) fn write(&self, path: &str, content: &str) -> Attempt {
        let real = self.locate(path)?;
        let original = if real.exists() { text_file(&real, path)? } else { Vec::new() };
        if matches!(self.role, Role::Direct(_) | Role::Standing { .. }) && self.seen.is_stale(&real) {
            return Err(format!("`{path}` has changed since you read it, so it was not replaced. Read it again."));
        }
        self.save(&real, path, &original, &edit::overwrite(&original, content)?).inspect(|_| self.seen.mark(&real))
    }

    pub(super) fn delete(&self, path: &str) -> Attempt {
        self.locate(path)?;
        // A link is removed itself, rather than what it points to.
        let named = Path::new(path);
        let folder = self.locate(&named.parent().unwrap_or(named).to_string_lossy())?;
        let file = folder.join(named.file_name().unwrap_or_default());
        self.recorded(&file, || fs::remove_file(&file))
            .map_err(|cause| format!("Could not delete `{path}`: {cause}."))?;
        Ok(Done::new(format!("Deleted {path}."), ""))
    }

    fn recorded(&self, real: &Path, write: impl FnOnce() -> std::io::Result<()>) -> Attempt<()> {
        let inside = real.strip_prefix(self.shell.root()).unwrap_or(real).as_os_str().as_bytes();
        let written = match &self.journal {
            Some(journal) if !journal.covers(inside).map_err(|error| error.message)? => {
                return Err("it is in a submodule or another repository, where a change could not be undone".into());
            }
            Some(journal) => journal.around_write(inside, write).map_err(|error| error.message)?,
            None => write(),
        };
        written.map_err(|cause| cause.to_string())
    }

    /// Writes in place, so that the file's mode and the links to it stay.
    fn save(&self, real: &Path, path: &str, original: &[u8], file: &Rewritten) -> Attempt {
        let (masks, seen) = (|bytes: &[u8]| bytes.find_iter(MASK).count(), self.masked(&original.to_str_lossy()));
        if masks(&file.bytes) > masks(original) && masks(seen.as_bytes()) > masks(original) {
            return Err(format!(
                "`{MASK}` stands for a secret in `{path}`, which this would destroy. Use `edit` on other lines."
            ));
        }
        let write = || fs::create_dir_all(real.parent().unwrap_or(real)).and_then(|()| fs::write(real, &file.bytes));
        self.recorded(real, write).map_err(|cause| format!("Could not write `{path}`: {cause}."))?;
        let brief = format!("+{} −{}", file.added, file.removed);
        Ok(Done::new(format!("Wrote {path} ({brief} lines)."), brief))
    }
}

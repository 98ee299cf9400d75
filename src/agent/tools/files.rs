//! Reading and writing files.

use std::fs;
use std::path::Path;

use bstr::ByteSlice;

use super::edit::{self, Rewritten};
use super::{Attempt, Done, Toolbox};
use crate::text;

const MAX_FILE_BYTES: u64 = 16 << 20;
const READ_LINES: usize = 2000;
const READ_BYTES: usize = 50_000;

fn text_file(real: &Path, path: &str) -> Attempt<Vec<u8>> {
    let unreadable = |cause| format!("Could not read `{path}`: {cause}.");
    let found = real.metadata().map_err(unreadable)?;
    if !found.is_file() || found.len() > MAX_FILE_BYTES {
        return Err(format!("`{path}` is not a plain file of at most 16 MiB. Use `bash` on it."));
    }
    let bytes = fs::read(real).map_err(unreadable)?;
    if text::is_binary(&bytes) { Err(format!("`{path}` is binary or UTF-16. Use `bash` on it.")) } else { Ok(bytes) }
}

impl Toolbox {
    /// A text file as a model sees it: no byte-order mark, and every line ending in `\n`.
    pub fn text_of(&self, path: &str) -> Option<String> {
        Some(edit::plain(&text_file(&self.locate(path).ok()?, path).ok()?).to_str_lossy().into_owned())
    }

    pub fn exists(&self, path: &str) -> bool {
        self.locate(path).is_ok_and(|real| real.exists())
    }

    pub(super) fn read(&self, path: &str, offset: Option<usize>, limit: Option<usize>) -> Attempt {
        let real = self.locate(path)?;
        if let Ok(entries) = fs::read_dir(&real) {
            let name = |entry: fs::DirEntry| {
                format!("{}{}", entry.file_name().display(), if entry.path().is_dir() { "/" } else { "" })
            };
            let mut names: Vec<_> = entries.flatten().map(name).filter(|name| name != ".git/").collect();
            names.sort();
            return Ok(Done::new(text::abridge(&names.join("\n"), READ_BYTES).into_owned(), "folder"));
        }
        let content = edit::plain(&text_file(&real, path)?);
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
        save(
            &real,
            path,
            edit::replace(&original, old, new).map_err(|reason| format!("{reason} `{path}` is unchanged."))?,
        )
    }

    pub fn write(&self, path: &str, content: &str) -> Attempt {
        let real = self.locate(path)?;
        let original = if real.exists() { text_file(&real, path)? } else { Vec::new() };
        save(&real, path, edit::overwrite(&original, content)?)
    }

    pub fn delete(&self, path: &str) -> Attempt {
        self.locate(path)?;
        // A link is removed itself, rather than what it points to.
        let named = Path::new(path);
        let folder = self.locate(&named.parent().unwrap_or(named).to_string_lossy())?;
        fs::remove_file(folder.join(named.file_name().unwrap_or_default()))
            .map_err(|cause| format!("Could not delete `{path}`: {cause}."))?;
        Ok(Done::new(format!("Deleted {path}."), ""))
    }
}

/// Writes in place, so that the file's mode and the links to it stay.
fn save(real: &Path, path: &str, file: Rewritten) -> Attempt {
    let written = fs::create_dir_all(real.parent().unwrap_or(real)).and_then(|()| fs::write(real, &file.bytes));
    written.map_err(|cause| format!("Could not write `{path}`: {cause}."))?;
    let brief = format!("+{} −{}", file.added, file.removed);
    Ok(Done::new(format!("Wrote {path} ({brief} lines)."), brief))
}

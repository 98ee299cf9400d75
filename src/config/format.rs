//! The version of what zz keeps in a folder, where each file does not carry its own.

use std::fs;
use std::path::Path;

use crate::error::{Error, Result};

pub const FORMAT: u32 = 1;
const MARK: &str = "zz-format";

pub fn check_format(what: impl std::fmt::Display, written: &str) -> Result<()> {
    match written.trim().parse::<u32>() {
        Ok(format) if format > FORMAT => {
            Err(Error::conflict(format!("{what} is stored in format {format}, which is newer than this zz."))
                .hint("Upgrade zz. Nothing was changed."))
        }
        _ => Ok(()),
    }
}

pub fn check_format_in(folder: &Path) -> Result<()> {
    check_format(folder.display(), &fs::read_to_string(folder.join(MARK)).unwrap_or_default())
}

/// A folder without the mark counts as the first format, so a failure here costs nothing.
pub fn mark_format_in(folder: &Path) {
    let path = folder.join(MARK);
    let _ = (!path.exists()).then(|| fs::write(path, format!("{FORMAT}\n")));
}

//! Between git's paths, which are bytes, and the paths of rungs.

use bstr::{ByteSlice, ByteVec};
use gix::ObjectId;

use crate::error::Result;
use crate::git::{Git, Version};
use crate::protocol::ROOT_RUNG;

fn is_reserved(path: &str) -> bool {
    path.split('/').next() == Some(ROOT_RUNG)
}

/// A real `_repo` is told from the Ladder's own by `./`. A name that is not UTF-8 is escaped.
pub fn rung_path(path: &[u8]) -> String {
    match path.to_str() {
        Ok("") => ROOT_RUNG.to_owned(),
        Ok(path) if is_reserved(path) => format!("./{path}"),
        Ok(path) => path.to_owned(),
        Err(_) => path.escape_bytes().to_string(),
    }
}

/// A path as a person or a model typed it.
pub fn tidy(typed: &str) -> &str {
    let path = typed.trim_matches('/');
    match path.strip_prefix("./") {
        _ if matches!(path, "" | ".") => ROOT_RUNG,
        Some(rest) if !is_reserved(rest) => rest,
        _ => path,
    }
}

/// The file or folder of `tree` that the rung at `path` describes, with git's path for it.
pub fn locate(git: &Git, tree: ObjectId, path: &str) -> Result<Option<(Vec<u8>, Version)>> {
    if is_reserved(path) {
        return Ok((path == ROOT_RUNG).then(|| (Vec::new(), Version::tree(tree))));
    }
    let plain = path.strip_prefix("./").unwrap_or(path);
    for bytes in [plain.as_bytes().to_vec(), Vec::unescape_bytes(plain)] {
        if let Some(version) = git.entry(tree, &bytes)? {
            return Ok(Some((bytes, version)));
        }
    }
    Ok(None)
}

pub fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    if folder.is_empty() { name.to_vec() } else { [folder, b"/", name].concat() }
}

//! Keeping from an MCP client the files that zz's own agents may not read.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::agent::{Setup, hides_by_name};
use crate::error::{Error, Result};
use crate::forge::ops::Tool;
use crate::secrets::without_private_keys;

pub fn shows_files(tool: Tool) -> bool {
    matches!(tool, Tool::GitShowFile | Tool::GitDiff | Tool::LadderRead | Tool::LadderTree | Tool::LadderSearch)
}

/// `setups` are those of the repos that the request names.
pub struct Screen(pub Vec<Setup>);

impl Screen {
    fn hides(&self, about: &Value) -> bool {
        let paths = [&about["path"], &about["old_path"]].into_iter().filter_map(Value::as_str);
        let mut paths = paths.map(|path| {
            let file = path.split('#').next().unwrap_or(path).trim().trim_start_matches("./").trim_start_matches('/');
            PathBuf::from_iter(Path::new(file).components()).to_string_lossy().into_owned()
        });
        paths.any(|path| self.0.iter().any(|setup| hides_by_name(&setup.permissions, &path)))
    }

    pub fn check(&self, arguments: &Value) -> Result<()> {
        if self.hides(arguments) { Err(Error::forbidden("Reading that is denied.")) } else { Ok(()) }
    }

    pub fn sift(&self, result: &mut Value) {
        match result {
            Value::Array(items) => {
                items.retain(|item| !self.hides(item));
                items.iter_mut().for_each(|item| self.sift(item));
            }
            Value::Object(fields) => fields.values_mut().for_each(|field| self.sift(field)),
            Value::String(text) => {
                *text = self.0.iter().fold(without_private_keys(text).into(), |text: String, it| it.secrets.mask(&text))
            }
            _ => {}
        }
    }
}

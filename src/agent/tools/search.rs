//! Finding files and text. What git ignores is left out.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use grep_regex::RegexMatcher;
use grep_searcher::sinks::Lossy;
use grep_searcher::{BinaryDetection, SearcherBuilder};

use super::{Attempt, Done, Toolbox};
use crate::agent::Kind;
use crate::secrets::{MASK, holds_private_key};
use crate::text;

const MAX_RESULTS: usize = 200;

/// Links are not followed, so the walk stays in the checkout.
fn files_under(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.hidden(false).ignore(false).sort_by_file_name(Ord::cmp).filter_entry(|entry| entry.file_name() != ".git");
    walk.build()
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .map(ignore::DirEntry::into_path)
}

pub(super) fn listing(mut results: Vec<String>, noun: &str) -> Done {
    let brief = text::count(results.len().min(MAX_RESULTS), noun);
    if results.len() > MAX_RESULTS {
        results.truncate(MAX_RESULTS);
        results.push("[There are more. Narrow the search.]".into());
    }
    Done::new(if results.is_empty() { "Nothing matches.".into() } else { results.join("\n") }, brief)
}

impl Toolbox {
    pub fn all_files(&self) -> impl Iterator<Item = String> {
        files_under(self.shell.root())
            .map(|path| self.relative(&path))
            .filter(|path| !self.permissions.denies(Kind::Read, path))
    }

    pub(super) fn glob(&self, pattern: &str) -> Attempt {
        let pattern = self.relative(Path::new(pattern.trim_start_matches("./")));
        // As in .gitignore, a pattern with no slash matches at any depth.
        let anchored = if pattern.contains('/') { pattern } else { format!("**/{pattern}") };
        let glob = GlobBuilder::new(&anchored)
            .literal_separator(true)
            .build()
            .map_err(|cause| format!("{cause}."))?
            .compile_matcher();
        Ok(listing(
            self.all_files()
                .filter(|path| glob.is_match(path) && self.permissions.may_list(path))
                .take(MAX_RESULTS + 1)
                .collect(),
            "file",
        ))
    }

    pub(super) fn grep(&self, pattern: &str, path: &str) -> Attempt {
        let matcher =
            RegexMatcher::new_line_matcher(pattern).map_err(|cause| format!("The pattern is not valid: {cause}"))?;
        let place = Some(self.locate(path)?)
            .filter(|place| place.exists())
            .ok_or_else(|| format!("`{path}` does not exist."))?;
        let mut searcher =
            SearcherBuilder::new().binary_detection(BinaryDetection::quit(0)).heap_limit(Some(16 << 20)).build();
        let mut lines = Vec::new();
        let is_open = |path: &str| !self.is_secret(path) && self.permissions.on_file(Kind::Grep, path).is_allowed;
        for file in files_under(&place).filter(|file| is_open(&self.relative(file))) {
            let collect = Lossy(|number, line| {
                let is_base64 = line.len() >= 40 && !line.trim().contains([' ', '(', '.', '_']);
                let is_of_a_key = is_base64 && std::fs::read(&file).is_ok_and(|content| holds_private_key(&content));
                let line = if is_of_a_key { MASK.to_owned() } else { self.masked(line) };
                lines.push(format!("{}:{number}:{}", self.relative(&file), text::fit(line.trim_end(), 300)));
                Ok(lines.len() <= MAX_RESULTS)
            });
            // A file that cannot be searched has no matches to show.
            let _ = searcher.search_path(&matcher, &file, collect);
            if lines.len() > MAX_RESULTS {
                break;
            }
        }
        Ok(listing(lines, "line"))
    }
}

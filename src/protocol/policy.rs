//! Who may approve a change, by the paths that it touches.

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{ReviewPolicy, Settings};
use crate::error::{Error, Result};
use crate::text;

const MAX_GLOB_BYTES: usize = 300;

/// A line as in `.gitignore`, in any letter case. It covers all that is in a folder that it matches.
pub struct Glob(Gitignore);

impl Glob {
    pub fn new(written: &str) -> Result<Self> {
        let wrong = |cause: &str| {
            Error::invalid(format!("`{}` is not a glob: {cause}.", text::headline(written, 80)))
                .hint("Write it as in .gitignore, such as `auth/`, `*.md` or `src/**/*.sql`.")
        };
        let line = written.trim().strip_prefix("./").map_or(written.trim().to_owned(), |rest| format!("/{rest}"));
        if line.trim_matches('/').is_empty() || line.len() > MAX_GLOB_BYTES || line.contains(char::is_control) {
            return Err(wrong(&format!("it has to be one line of up to {MAX_GLOB_BYTES} bytes")));
        }
        if line.starts_with(['!', '#']) || line.contains('\\') || line.split('/').any(|name| name == "..") {
            return Err(wrong("it has `..` or a backslash, or starts with `!` or `#`"));
        }
        let mut builder = GitignoreBuilder::new(".");
        let built =
            builder.allow_unclosed_class(false).case_insensitive(true).and_then(|it| it.add_line(None, &line)?.build());
        built.map(Self).map_err(|cause| wrong(cause.to_string().rsplit("': ").next().unwrap_or_default()))
    }

    /// One that covers just `path`.
    pub fn of_file(path: &str) -> String {
        format!("/{}", globset::escape(path))
    }

    /// `path` is a file's, from the top of the repo, or a folder's with a slash at its end.
    pub fn covers(&self, path: &str) -> bool {
        self.0.matched_path_or_any_parents(path.trim_matches('/'), path.ends_with('/')).is_ignore()
    }
}

pub struct Policy {
    rules: Vec<(Glob, ReviewPolicy)>,
    otherwise: ReviewPolicy,
}

impl Policy {
    pub fn of(settings: &Settings) -> Result<Self> {
        let rules = settings.policy.iter().map(|(glob, review)| Ok((Glob::new(glob)?, *review)));
        Ok(Self { rules: rules.collect::<Result<_>>()?, otherwise: settings.review })
    }

    /// The strictest that any of `paths` has.
    pub fn for_paths(&self, paths: &[String]) -> ReviewPolicy {
        let of_path = |path: &String| {
            let matching = self.rules.iter().filter(|(glob, _)| glob.covers(path));
            matching.map(|(_, review)| *review).max().unwrap_or(self.otherwise)
        };
        paths.iter().map(of_path).max().unwrap_or(self.otherwise)
    }
}

impl Settings {
    pub fn policy_table(&self) -> String {
        let rules = self.policy.iter().map(|(glob, review)| (glob.as_str(), review));
        let rules = rules.chain([("(any other path)", &self.review)]);
        let rows = Vec::from_iter(rules.map(|(glob, it)| [glob.to_owned(), it.to_string(), it.meaning().to_owned()]));
        text::table(["PATHS", "REVIEW", "MEANING"], &rows)
    }
}

//! Which files are marked rather than read, and keeping keys out of the rest.

use std::borrow::Cow;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::{Regex, RegexBuilder};

use crate::error::Result;
use crate::git::{EntryKind, Git, Version};
use crate::protocol::Mark;
use crate::text;

const MAX_PARSED_BYTES: u64 = 1 << 20;
const VENDORED: [&str; 7] =
    ["vendor", "vendored", "node_modules", "third_party", "third-party", "bower_components", "site-packages"];
const GENERATED_ENDINGS: [&str; 12] = [
    ".lock",
    "-lock.json",
    "-lock.yaml",
    "go.sum",
    ".min.js",
    ".min.css",
    ".js.map",
    ".css.map",
    ".pb.go",
    "_pb2.py",
    ".designer.cs",
    "npm-shrinkwrap.json",
];
const SECRET_ENDINGS: [&str; 10] =
    [".env", ".envrc", ".pem", ".key", ".p12", ".pfx", ".jks", ".keystore", ".ppk", ".tfvars"];
const SECRET_NAMES: [&str; 13] = [
    ".git-credentials",
    ".htpasswd",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    "credentials",
    "credentials.json",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "id_rsa",
    "secrets.json",
];

fn by_path(path: &str) -> Option<Mark> {
    let path = path.to_lowercase();
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", &path));
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let is_env_variant = name.strip_prefix(".env").is_some_and(|rest| rest.starts_with(['.', '-', '_']));
    if is_env_variant || ends_with(&SECRET_ENDINGS) || SECRET_NAMES.contains(&name) {
        Some(Mark::Secret)
    } else if folders.split('/').any(|folder| VENDORED.contains(&folder)) {
        Some(Mark::Vendored)
    } else {
        ends_with(&GENERATED_ENDINGS).then_some(Mark::Generated)
    }
}

pub fn of_folder(path: &str) -> Option<Mark> {
    by_path(&format!("{path}/"))
}

fn by_content(content: &str) -> Option<Mark> {
    // Code that only names such a header has no run of base64 after it.
    let has_key_after = |at: usize| {
        let after = content.as_bytes()[at..].iter().take(400).copied().collect::<Vec<_>>();
        after.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte)).any(|run| run.len() >= 40)
    };
    let headers = ["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"];
    let says_generated = |line: &str| {
        let line = text::fit(line, 200).to_lowercase();
        line.contains("@generated") || (line.contains("generated") && line.contains("do not edit"))
    };
    if headers.iter().flat_map(|header| content.as_bytes().find_iter(header)).any(has_key_after) {
        Some(Mark::Secret)
    } else {
        let is_minified = content.len() > 20_000 && content.len() / content.lines().count() > 2000;
        (is_minified || content.lines().take(5).any(says_generated)).then_some(Mark::Generated)
    }
}

/// A file's text, or why it is not to be read. Every route from a file to a rung or a model goes through here.
pub fn readable(git: &Git, path: &str, version: Version) -> Result<Result<String, Mark>> {
    let mark = match version.kind {
        EntryKind::Commit => Some(Mark::Submodule),
        EntryKind::Link => Some(Mark::Symlink),
        _ => by_path(path),
    };
    if let Some(mark) = mark {
        return Ok(Err(mark));
    }
    match git.size_of(version.id)? {
        None => return Ok(Err(Mark::Unfetched)),
        Some(size) if size > MAX_PARSED_BYTES => return Ok(Err(Mark::Huge)),
        Some(_) => {}
    }
    let bytes = git.blob(version.id)?;
    let (content, ..) = encoding_rs::UTF_8.decode(&bytes);
    let mark = if text::is_binary(content.as_bytes()) { Some(Mark::Binary) } else { by_content(&content) };
    Ok(mark.map_or_else(|| Ok(content.into_owned()), Err))
}

/// `text` with the well-known kinds of API token masked.
pub fn without_tokens(text: &str) -> Cow<'_, str> {
    const STARTS: [&str; 9] = ["sk-", "sk_live_", "gsk_", "ghp_", "github_pat_", "glpat-", "xoxb-", "AKIA", "AIza"];
    static TOKEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
        RegexBuilder::new(&format!(r"\b({})[A-Za-z0-9_-]{{16,}}", STARTS.join("|"))).unicode(false).build().ok()
    });
    // Most runs never need to compile the pattern.
    let token = STARTS.iter().any(|start| text.contains(start)).then(|| TOKEN.as_ref()).flatten();
    token.map_or(Cow::Borrowed(text), |token| token.replace_all(text, "[redacted]"))
}

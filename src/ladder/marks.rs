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
/// Also before the extension of a backup.
const SECRET_EXTENSIONS: &str = "pem key p12 pfx jks keystore ppk tfvars tfstate kdbx kubeconfig ovpn";
/// Files of these kinds are secret if they are called so, and none of them is code.
const DATA_EXTENSIONS: &str = "json yml yaml toml ini txt xml cfg conf properties";
const SECRET_NAMES: [&str; 12] = [
    ".dev.vars",
    ".git-credentials",
    ".htpasswd",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "id_rsa",
    "kubeconfig",
];

/// Both are in lower case.
fn is_secret(folders: &str, name: &str) -> bool {
    let among = |list: &str, word: &str| list.split(' ').any(|it| it == word);
    let is_env = |name: &str| {
        name.strip_prefix(".env").is_some_and(|rest| among("rc s", rest) || !rest.starts_with(char::is_alphabetic))
    };
    let (mut pieces, last) = (name.split('.').skip(1), name.rsplit('.').next().unwrap_or_default());
    let is_data = among(DATA_EXTENSIONS, last) || among("bak old orig backup local", last);
    let is_called_secret = name.split('.').any(|piece| among("secret secrets credentials", piece));
    is_env(name)
        || SECRET_NAMES.contains(&name)
        || (is_called_secret && (is_data || !name.trim_start_matches('.').contains('.')))
        || pieces.any(|piece| (piece == "env" || among(SECRET_EXTENSIONS, piece)) && (piece == last || is_data))
        || folders.split('/').any(|folder| is_env(folder) || among(".secrets .ssh .aws .kube .gnupg", folder))
        || (folders.ends_with(".docker") && name == "config.json")
}

fn by_path(path: &str) -> Option<Mark> {
    let path = path.to_lowercase();
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", &path));
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    if is_secret(folders, name.trim_end_matches('~')) {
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

/// `text` with the well-known kinds of API token masked, and the passwords in addresses.
pub fn without_tokens(text: &str) -> Cow<'_, str> {
    const STARTS: &str = "sk-|[sr]k_(?:live|test)_|gsk_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|xapp-|AKIA|ASIA|AIza\
                          |ya29\\.|SG\\.|pypi-Ag|AGE-SECRET-KEY-1";
    static SECRET: LazyLock<Option<Regex>> = LazyLock::new(|| {
        // Names in code start with `hf_` and `npm_` too, but have more underscores.
        let token = format!(r"(\b|\\[nrt])(?:(?:{STARTS})[\w.-]{{16,}}|(?:hf|npm)_[A-Za-z0-9]{{30,}})");
        let password = r"(://[\w.%+-]*:)[!$%&*+.0-9=A-Z^_a-z~-]+(@)";
        RegexBuilder::new(&format!("{token}|{password}")).unicode(false).build().ok()
    });
    SECRET.as_ref().map_or(Cow::Borrowed(text), |secret| secret.replace_all(text, "${1}${2}[redacted]${3}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secret_files_are_told_from_code_about_secrets() {
        let secret = ".env .env~ a/.ENV.prod .envrc .envs/.production/.django .env.d/prod prod.env prod.env.bak .dev.vars \
                      config/secrets.yml .secrets credentials .docker/config.json terraform.tfstate.backup tls.key.old";
        let plain = "env.py app.env.ts .envoy.yml secrets.rs secrets/mod.rs docs/secrets.md api.key.ts environment.yml";
        for (paths, mark) in [(secret, Some(Mark::Secret)), (plain, None)] {
            paths.split_whitespace().for_each(|path| assert_eq!(by_path(path), mark, "{path}"));
        }
    }

    #[test]
    fn tokens_and_passwords_are_masked() {
        let tail = "a1".repeat(18);
        for start in ["gho_", "xoxp-", "hf_", "npm_", "AGE-SECRET-KEY-1", "sk-"] {
            assert_eq!(without_tokens(&format!("\"é\\n{start}{tail}\"")), "\"é\\n[redacted]\"");
        }
        assert_eq!(without_tokens("https://u:pass@host/x"), "https://u:[redacted]@host/x");
        let plain = "npm_package_config_registry_name task-list-with-a-long-name http://host:80/a@b";
        assert_eq!(without_tokens(plain), plain);
    }
}

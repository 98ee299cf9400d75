//! Which files are marked rather than read.

use crate::error::Result;
use crate::git::{EntryKind, Git, Version};
use crate::protocol::Mark;
use crate::secrets::{holds_private_key, is_env_name};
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
    let (mut pieces, last) = (name.split('.').skip(1), name.rsplit('.').next().unwrap_or_default());
    let is_data = among(DATA_EXTENSIONS, last) || among("bak old orig backup local", last);
    let is_called_secret = name.split('.').any(|piece| among("secret secrets credentials", piece));
    is_env_name(name)
        || SECRET_NAMES.contains(&name)
        || (is_called_secret && (is_data || !name.trim_start_matches('.').contains('.')))
        || pieces.any(|piece| (piece == "env" || among(SECRET_EXTENSIONS, piece)) && (piece == last || is_data))
        || folders.split('/').any(|folder| is_env_name(folder) || among(".secrets .ssh .aws .kube .gnupg", folder))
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
    let says_generated = |line: &str| {
        let line = text::fit(line, 200).to_lowercase();
        line.contains("@generated") || (line.contains("generated") && line.contains("do not edit"))
    };
    if holds_private_key(content.as_bytes()) {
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
}

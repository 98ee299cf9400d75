//! The variables of a command in a checkout: the user's, less whatever would lead back to their own clone.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::config::{AUTONOMOUS, Env, SECRET_VARIABLES};
use crate::git::REPO_VARIABLES;

/// These name an environment or a build folder that is the user's, wherever it is.
const USERS_OWN: [&str; 9] = [
    "CARGO_BUILD_BUILD_DIR",
    "CARGO_BUILD_TARGET_DIR",
    "CARGO_TARGET_DIR",
    "GOWORK",
    "OLDPWD",
    "PYTHONHOME",
    "UV_PROJECT_ENVIRONMENT",
    "VIRTUAL_ENV",
    "VIRTUAL_ENV_PROMPT",
];

const FIXED: [(&str, &str); 8] = [
    (AUTONOMOUS, "1"),
    // Nobody is there to type.
    ("GIT_EDITOR", "false"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("PAGER", "cat"),
    ("NO_COLOR", "1"),
    // Python dates its caches to the second, so it would miss an edit of the same size made just after a run.
    ("PYTHONDONTWRITEBYTECODE", "1"),
    ("POETRY_VIRTUALENVS_IN_PROJECT", "true"),
];

pub fn of_checkout(env: &Env, root: &Path, user_clone: Option<&Path>, trusted: bool) -> BTreeMap<OsString, OsString> {
    let home = env.get("HOME").map(Path::new);
    // A clone that holds the whole home folder holds the toolchains too.
    let user_clone = user_clone.filter(|clone| !home.is_some_and(|home| home.starts_with(clone)));
    let off_limits: Vec<_> =
        [user_clone, env.get("VIRTUAL_ENV").map(Path::new)].into_iter().flatten().map(resolved).collect();
    let is_withheld = |name: &OsStr| {
        let secrets = if trusted { &[][..] } else { &SECRET_VARIABLES };
        USERS_OWN.iter().chain(&REPO_VARIABLES).chain(secrets).any(|withheld| name == *withheld)
    };
    let mut variables: BTreeMap<_, _> = env
        .iter()
        .filter(|(name, _)| !is_withheld(name))
        .filter_map(|(name, value)| {
            let value =
                if *name == "ZZ_HOME" { std::path::absolute(value).ok()?.into() } else { without(value, &off_limits)? };
            Some((name.clone(), value))
        })
        .collect();

    let own_tools = [root.join(".venv/bin"), root.join("node_modules/.bin")];
    let inherited = variables.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths);
    if let Ok(path) = std::env::join_paths(own_tools.into_iter().chain(inherited)) {
        variables.insert("PATH".into(), path);
    }
    if root.join("Cargo.toml").exists() {
        // This outranks a shared build folder in the user's Cargo config.
        variables.insert("CARGO_TARGET_DIR".into(), root.join("target").into());
    }
    variables.insert("PWD".into(), root.into());
    variables.extend(FIXED.map(|(name, value)| (name.into(), value.into())));
    variables
}

fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// A list of paths less those in `folders`, or nothing if that leaves none. Any other value is unchanged.
fn without(value: &OsStr, folders: &[PathBuf]) -> Option<OsString> {
    let is_inside =
        |path: &PathBuf| path.is_absolute() && folders.iter().any(|folder| resolved(path).starts_with(folder));
    let (dropped, kept): (Vec<_>, Vec<_>) = std::env::split_paths(value).partition(is_inside);
    match (dropped.is_empty(), kept.is_empty()) {
        (true, _) => Some(value.to_owned()),
        (false, true) => None,
        (false, false) => std::env::join_paths(kept).ok(),
    }
}

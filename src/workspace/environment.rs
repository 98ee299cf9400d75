//! The variables of a command in a checkout: the user's, less whatever would lead back to their own clone.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::{Access, Site};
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

pub fn of_command(env: &Env, site: &Site, access: Access<'_>) -> BTreeMap<OsString, OsString> {
    let (home, root, user_clone) = (env.home(), &site.root, site.user_clone.as_deref());
    // A clone that holds the whole home folder holds the toolchains too.
    let user_clone = user_clone.filter(|clone| !home.is_some_and(|home| home.starts_with(clone)));
    let off_limits: Vec<_> = [user_clone, env.get("VIRTUAL_ENV").filter(|_| site.is_zzs).map(Path::new)]
        .into_iter()
        .flatten()
        .map(resolved)
        .collect();
    let secrets: Vec<_> = match access {
        Access::Outside => Vec::new(),
        Access::Model(_) => env.secrets().map(|(name, _)| name).collect(),
        // A test may need the password of its database, and a download its token.
        _ => SECRET_VARIABLES.into(),
    };
    let users_own = USERS_OWN.iter().filter(|name| site.is_zzs || !name.starts_with("VIRTUAL_ENV"));
    let is_withheld = |name: &OsStr| users_own.clone().chain(&REPO_VARIABLES).chain(&secrets).any(|it| name == *it);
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
    let own_tools = own_tools.into_iter().filter(|_| !matches!(access, Access::Fetch));
    let inherited = variables.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths);
    if let Ok(path) = std::env::join_paths(own_tools.chain(inherited)) {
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

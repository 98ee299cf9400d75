//! What a sandboxed command has of the user's home: toolchains, download caches and a few settings.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Grant, Plan};
use crate::config::Env;
use crate::error::{Context, Result};
use crate::git;
use crate::secrets::has_credentials;

/// Where each variable points when it is not set.
const DEFAULTS: [(&str, &str); 9] = [
    ("CARGO_HOME", ".cargo"),
    ("GOPATH", "go"),
    ("GRADLE_USER_HOME", ".gradle"),
    ("NPM_CONFIG_USERCONFIG", ".npmrc"),
    ("RUSTUP_HOME", ".rustup"),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
    ("npm_config_cache", ".npm"),
];

const TOOLCHAINS: &str = "\
    $CARGO_HOME/bin $RUSTUP_HOME $GOROOT $GOPATH/bin sdk $JAVA_HOME .sdkman/candidates .jdks .m2/wrapper \
    $NVM_DIR .nvm .volta .fnm .bun/bin .deno/bin .yarn/bin .nodenv .npm-global $PNPM_HOME \
    $PYENV_ROOT .pyenv .rye $CONDA_PREFIX miniconda3 anaconda3 miniforge3 mambaforge micromamba .local/lib .local/pipx \
    .rbenv .rvm .asdf .tool-versions .dotnet .ghcup .opam .nix-profile .linuxbrew \
    $XDG_DATA_HOME/fnm $XDG_DATA_HOME/mise $XDG_DATA_HOME/pipx $XDG_DATA_HOME/pypoetry/venv $XDG_DATA_HOME/gem/ruby \
    $XDG_DATA_HOME/uv/python $XDG_DATA_HOME/uv/tools $XDG_CONFIG_HOME/mise/config.toml .gem/ruby \
    $XDG_CACHE_HOME/ms-playwright $XDG_CACHE_HOME/puppeteer $XDG_CACHE_HOME/Cypress \
    $XDG_CONFIG_HOME/git/ignore $XDG_CONFIG_HOME/git/attributes \
    $SSL_CERT_FILE $SSL_CERT_DIR $NODE_EXTRA_CA_CERTS $REQUESTS_CA_BUNDLE $CURL_CA_BUNDLE $PIP_CERT $CARGO_HTTP_CAINFO";

/// Shared with the user where they have one. Otherwise zz keeps one in its place.
const DOWNLOADS: &str = "\
    $CARGO_HOME/registry $CARGO_HOME/git $npm_config_cache/_cacache $GOPATH/pkg $GOMODCACHE .m2/repository \
    $GRADLE_USER_HOME/caches $GRADLE_USER_HOME/wrapper .nuget/packages .bun/install/cache .yarn/berry \
    $XDG_DATA_HOME/pnpm/store $PIP_CACHE_DIR $UV_CACHE_DIR $GOCACHE";
const LOCKS: &str = "$CARGO_HOME/.package-cache $CARGO_HOME/.package-cache-mutate";

/// These say where packages come from. Only a command that downloads gets the lines with credentials.
const REGISTRY_SETTINGS: &str = "\
    $CARGO_HOME/config.toml $CARGO_HOME/config $NPM_CONFIG_USERCONFIG .yarnrc .yarnrc.yml $PIP_CONFIG_FILE .pip/pip.conf \
    $XDG_CONFIG_HOME/pip/pip.conf $XDG_CONFIG_HOME/uv/uv.toml $XDG_CONFIG_HOME/go/env .m2/settings.xml";
const FOR_DOWNLOADS: &str = ".gitconfig $XDG_CONFIG_HOME/git/config $CARGO_HOME/credentials.toml";

const GIT_SETTINGS: [&str; 6] =
    ["user.name", "user.email", "init.defaultBranch", "core.autocrlf", "core.excludesFile", "protocol.file.allow"];
/// What a program in a `bin` folder tends to need from beside it.
const BESIDE_PROGRAMS: [&str; 6] = ["lib", "lib64", "libexec", "include", "pyvenv.cfg", "conda-meta"];

fn real_home(env: &Env) -> Option<PathBuf> {
    env.home()?.canonicalize().ok().filter(|home| home.parent().is_some())
}

/// `name` is absolute, or starts with a variable, or is in home. Links below home are not followed, as the sandbox's
/// home does not have them.
fn locate(env: &Env, home: Option<&Path>, name: &str) -> Option<PathBuf> {
    let (first, rest) = name.split_once('/').unwrap_or((name, ""));
    let path = match first.strip_prefix('$') {
        Some(variable) => {
            let default = || DEFAULTS.iter().find(|(known, _)| *known == variable).map(|(_, path)| *path);
            Path::new(env.first_of(&[variable, &variable.to_uppercase()]).or_else(default)?).join(rest)
        }
        None => Path::new(if first == "~" { rest } else { name }).to_owned(),
    };
    let in_home = env.home().and_then(|named| path.strip_prefix(named).ok()).or(path.is_relative().then_some(&path));
    in_home.map_or_else(|| path.canonicalize().ok(), |inside| Some(home?.join(inside).components().collect()))
}

pub fn grant_named(plan: &mut Plan, env: &Env, name: &str, grant: Grant) {
    plan.places.extend(locate(env, real_home(env).as_deref(), name).filter(|it| it.exists()).map(|it| (it, grant)));
}

pub fn grant(plan: &mut Plan, env: &Env, own_caches: &Path, downloads: bool) -> Result<()> {
    let home = real_home(env);
    // A variable that names home itself, or what holds it, would open all of it.
    let is_narrow = |path: &PathBuf| !home.as_ref().is_some_and(|home| home.starts_with(path));
    let find = |name: &str| locate(env, home.as_deref(), name).filter(is_narrow);
    let is_in_home = |path: &PathBuf| home.as_ref().is_some_and(|home| path.starts_with(home));
    plan.places.extend(home.clone().map(|home| (home, Grant::Scratch)));

    let own_cache = |name: &str| {
        let folder = own_caches.join(name.replace(['$', '/'], "_"));
        fs::create_dir_all(&folder).map(|()| Grant::WriteIn(folder)).context("make a cache for the sandbox")
    };
    // The user's own holds much that is no download, such as a browser's pages and tokens.
    if let Some(cache) = find("$XDG_CACHE_HOME") {
        plan.places.insert(cache, own_cache("cache")?);
    }
    for (name, path) in DOWNLOADS.split(' ').filter_map(|name| Some((name, find(name)?))) {
        if !is_in_home(&path) && !path.exists() {
            continue;
        }
        let grant = if path.is_dir() { Grant::Write } else { own_cache(name)? };
        plan.places.insert(path, grant);
    }
    plan.places.extend(LOCKS.split(' ').filter_map(find).filter(|it| it.exists()).map(|it| (it, Grant::Write)));

    let programs = env.get("PATH").unwrap_or_default().split(':').filter(|folder| folder.starts_with('/'));
    let mut programs: Vec<_> = programs.filter_map(find).filter(is_in_home).collect();
    let entries = programs.iter().flat_map(fs::read_dir).flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let targets = links.filter_map(|link| link.path().canonicalize().ok()).filter(is_in_home).filter(is_narrow);
    let with_folder =
        |target: PathBuf| target.parent().filter(|it| it.ends_with("bin")).map(Path::to_owned).unwrap_or(target);
    programs.extend(targets.map(with_folder).collect::<Vec<_>>());
    let prefixes = programs.iter().filter(|folder| folder.ends_with("bin")).filter_map(|folder| folder.parent());
    // Go needs all of its folder.
    let whole =
        prefixes.clone().filter(|prefix| prefix.join("pkg/tool").exists()).map(Path::to_owned).filter(is_narrow);
    let beside = prefixes.flat_map(|prefix| BESIDE_PROGRAMS.map(|name| prefix.join(name))).chain(whole);
    let git_settings = git::global_settings(&GIT_SETTINGS);
    let excludes = git_settings.lines().filter_map(|line| line.trim().strip_prefix("excludesFile = "));
    let named = TOOLCHAINS.split(' ').chain(excludes).chain(FOR_DOWNLOADS.split(' ').filter(|_| downloads));
    let mut last: Option<PathBuf> = None;
    for path in std::collections::BTreeSet::from_iter(named.filter_map(find).chain(beside).chain(programs.clone())) {
        if is_in_home(&path) && !last.as_ref().is_some_and(|last| path.starts_with(last)) && path.exists() {
            plan.places.entry(last.insert(path).clone()).or_insert(Grant::Read);
        }
    }
    for path in REGISTRY_SETTINGS.split(' ').filter_map(find).filter(is_in_home) {
        let Ok(text) = fs::read_to_string(&path) else { continue };
        let harmless = || text.split_inclusive('\n').filter(|line| !has_credentials(line)).collect();
        plan.places.insert(path, if downloads { Grant::Read } else { Grant::Text(harmless()) });
    }
    if let Some(path) = find(".gitconfig") {
        plan.places.entry(path).or_insert(Grant::Text(git_settings));
    }
    Ok(())
}

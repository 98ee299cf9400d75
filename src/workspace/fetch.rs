//! Downloading what changed manifests name, without running anything that a model may have written. `prepare` then
//! runs offline.

use gix::ObjectId;

use super::detect::Project;
use crate::error::Result;
use crate::git::Git;

const WHEELS: &str = r#""${XDG_CACHE_HOME:-$HOME/.cache}/zz-wheels""#;

/// Goes before `prepare`, so that each tool looks in its cache.
pub fn offline() -> String {
    format!(
        "export CARGO_NET_OFFLINE=true npm_config_offline=true YARN_ENABLE_OFFLINE_MODE=1 \
         PIP_NO_INDEX=1 PIP_FIND_LINKS={WHEELS} UV_OFFLINE=1 UV_FIND_LINKS={WHEELS}; mkdir -p {WHEELS}\n"
    )
}

/// A step that fails is left for `prepare` to report.
pub fn script(git: &Git, tree: ObjectId) -> Result<String> {
    let project = Project::new(git, tree)?;
    let has = |name: &str| project.has(name);
    let npm = "npm install --ignore-scripts --git=git --no-audit --no-fund";
    let node = match () {
        () if has("pnpm-lock.yaml") => {
            "pnpm install --no-frozen-lockfile --ignore-scripts --ignore-pnpmfile".to_owned()
        }
        () if has("yarn.lock") => "YARN_IGNORE_PATH=1 yarn install --ignore-scripts".to_owned(),
        () if has("bun.lock") => "bun install --ignore-scripts".to_owned(),
        () if has("package-lock.json") => npm.to_owned(),
        () => format!("{npm} --no-package-lock"),
    };
    let packages = python_packages(&project);
    // One at a time, so that a package with no wheel does not hold up the rest.
    let pip = format!(
        "cd /; get() {{ python3 -I -m pip download -q --only-binary=:all: -d {WHEELS} \"$@\"; }}; set -- {}; \
         get \"$@\" || for package; do get \"$package\"; done",
        shell_words::join(&packages)
    );
    let steps = [
        // From elsewhere, Cargo does not read the checkout's settings, which may name a program.
        (has("Cargo.toml"), r#"here=$PWD; cd /; cargo fetch --manifest-path "$here/Cargo.toml""#),
        (has("go.mod"), "go mod download all"),
        (has("package.json"), &node),
        (!packages.is_empty(), &pip),
    ];
    Ok(steps.into_iter().filter(|(applies, _)| *applies).map(|(_, step)| format!("({step})\n")).collect())
}

/// Only those that an index serves: a path or an address would have its `setup.py` run.
fn python_packages(files: &Project<'_>) -> Vec<String> {
    let is_manifest = |name: &&String| {
        ["pyproject.toml", "setup.py"].contains(&name.as_str())
            || name.contains("requirements") && name.ends_with(".txt")
    };
    let mut wanted = Vec::new();
    for (name, content) in files.names.iter().filter(is_manifest).filter_map(|name| Some((name, files.read(name)?))) {
        wanted.extend(["pytest", "setuptools", "wheel"].map(String::from));
        if name.ends_with(".txt") {
            wanted.extend(content.lines().filter_map(|line| line.split(['#', '\\']).next()).map(String::from));
        } else if let Ok(manifest) = toml::from_str::<serde_json::Value>(&content) {
            let (project, groups) = (&manifest["project"], &manifest["dependency-groups"]);
            let groups = [&project["optional-dependencies"], groups].into_iter().filter_map(|it| it.as_object());
            let lists = [&project["dependencies"], &manifest["build-system"]["requires"]].into_iter();
            let lists = lists.chain(groups.flat_map(|groups| groups.values())).filter_map(|list| list.as_array());
            wanted.extend(lists.flatten().filter_map(|it| it.as_str()).map(String::from));
        }
    }
    let is_plain = |package: &&str| package.starts_with(char::is_alphanumeric) && !package.contains(['/', '@', ':']);
    let plain = std::collections::BTreeSet::from_iter(wanted.iter().map(|package| package.trim()).filter(is_plain));
    plain.into_iter().map(String::from).collect()
}

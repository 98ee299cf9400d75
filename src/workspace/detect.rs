//! Finding a project's verify and prepare commands from the files of a commit.

use gix::ObjectId;

use crate::error::Result;
use crate::git::Git;
use crate::text;

/// Files whose change means that `prepare` has to run again.
const PREPARE_INPUTS: [&str; 17] = [
    ".gitmodules",
    "Cargo.lock",
    "Cargo.toml",
    "Gemfile",
    "Makefile",
    "bun.lock",
    "go.mod",
    "go.sum",
    "package-lock.json",
    "package.json",
    "pnpm-lock.yaml",
    "poetry.lock",
    "pyproject.toml",
    "setup.cfg",
    "setup.py",
    "uv.lock",
    "yarn.lock",
];

pub fn is_prepare_input(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    PREPARE_INPUTS.contains(&name) || (path.contains("requirements") && name.ends_with(".txt"))
}

#[derive(Debug, Default, PartialEq)]
pub struct Detected {
    /// The kinds of project found, such as "Cargo".
    pub kinds: Vec<&'static str>,
    pub verify: Option<String>,
    pub prepare: Option<String>,
}

struct Found {
    kind: &'static str,
    verify: Option<String>,
    prepare: Option<String>,
}

pub(super) struct Project<'a> {
    git: &'a Git,
    tree: ObjectId,
    pub names: Vec<String>,
}

impl<'a> Project<'a> {
    pub fn new(git: &'a Git, tree: ObjectId) -> Result<Self> {
        Ok(Self { git, tree, names: git.entries(tree)?.into_iter().map(|(name, _)| name.to_string()).collect() })
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|present| present == name)
    }

    pub fn read(&self, path: &str) -> Option<String> {
        text::decode(&self.git.file(self.tree, path).ok()??).map(String::from)
    }
}

/// A repo with several languages at its top gets the commands of each. Make is the last resort.
pub fn detect(git: &Git, tree: ObjectId) -> Result<Detected> {
    let project = Project::new(git, tree)?;
    let mut found: Vec<_> = [cargo, go, npm, python].iter().filter_map(|find| find(&project)).collect();
    if found.iter().all(|found| found.verify.is_none()) {
        found.extend(make(&project));
    }
    let submodules = project.has(".gitmodules").then(|| "git submodule update --init --recursive".to_owned());
    let chain = |commands: Vec<String>| Some(commands.join(" && ")).filter(|chain| !chain.is_empty());
    Ok(Detected {
        kinds: found.iter().map(|found| found.kind).collect(),
        verify: chain(found.iter().filter_map(|found| found.verify.clone()).collect()),
        prepare: chain(submodules.into_iter().chain(found.into_iter().filter_map(|found| found.prepare)).collect()),
    })
}

fn cargo(project: &Project<'_>) -> Option<Found> {
    let manifest = project.read("Cargo.toml")?.parse::<toml::Table>().unwrap_or_default();
    let verify = if manifest.contains_key("workspace") { "cargo test --workspace" } else { "cargo test" };
    Some(Found { kind: "Cargo", verify: Some(verify.into()), prepare: Some("cargo fetch".into()) })
}

fn go(project: &Project<'_>) -> Option<Found> {
    let found = Found { kind: "Go", verify: Some("go test ./...".into()), prepare: Some("go mod download".into()) };
    project.has("go.mod").then_some(found)
}

fn node_tool(project: &Project<'_>) -> (&'static str, &'static str) {
    [
        ("pnpm-lock.yaml", "pnpm", "pnpm install --frozen-lockfile"),
        ("yarn.lock", "yarn", "yarn install --frozen-lockfile"),
        ("bun.lock", "bun run", "bun install --frozen-lockfile"),
        ("package-lock.json", "npm", "npm ci"),
    ]
    .into_iter()
    .find(|(lock, ..)| project.has(lock))
    .map_or(("npm", "npm install --no-package-lock"), |(_, tool, install)| (tool, install))
}

/// The command that runs the script `name` of `package.json`, if it has one.
pub fn package_script(git: &Git, tree: ObjectId, name: &str) -> Option<String> {
    let project = Project::new(git, tree).ok()?;
    let manifest: serde_json::Value = serde_json::from_str(&project.read("package.json")?).ok()?;
    // `npm init` writes a test script that only fails.
    manifest["scripts"][name].as_str().filter(|script| !script.contains("no test specified"))?;
    Some(format!("{}{} {name}", node_tool(&project).0, if name == "test" { "" } else { " run" }))
}

fn npm(project: &Project<'_>) -> Option<Found> {
    let manifest: serde_json::Value = serde_json::from_str(&project.read("package.json")?).unwrap_or_default();
    let (_, install) = node_tool(project);
    let has_packages = ["dependencies", "devDependencies", "workspaces"].iter().any(|key| !manifest[key].is_null());
    Some(Found {
        kind: "npm",
        verify: package_script(project.git, project.tree, "test"),
        prepare: has_packages.then(|| install.into()),
    })
}

/// Each checkout gets a virtualenv of its own, with the checkout's code installed in it.
fn python(project: &Project<'_>) -> Option<Found> {
    const TEST_NAMES: [&str; 4] = ["test", "tests", "testing", "dev"];
    let manifest = project.read("pyproject.toml").map(|text| text.parse::<toml::Table>().unwrap_or_default());
    let is_requirements = |name: &&String| {
        let stem = name.strip_suffix(".txt").map(|stem| stem.replace("requirements", ""));
        name.contains("requirements")
            && stem.is_some_and(|stem| stem.is_empty() || TEST_NAMES.contains(&stem.trim_matches(['-', '_'])))
    };
    let requirements: Vec<_> = project.names.iter().filter(is_requirements).collect();
    let is_package = project.has("setup.py")
        || manifest.as_ref().is_some_and(|table| table.contains_key("project") || table.contains_key("build-system"));
    let has_tests = project.names.iter().any(|name| {
        ["test", "tests", "pytest.ini", "conftest.py", "tox.ini"].contains(&name.as_str())
            || (name.contains("test") && name.ends_with(".py"))
    });
    let is_other_language = ["Cargo.toml", "go.mod", "package.json"].iter().any(|name| project.has(name));
    if !is_package
        && (is_other_language || (manifest.is_none() && requirements.is_empty() && !project.has("pytest.ini")))
    {
        return None;
    }

    let manifest = toml::Value::Table(manifest.unwrap_or_default());
    let extras = manifest.get("project").and_then(|project| project.get("optional-dependencies"));
    let mut install = vec!["pytest".to_owned()];
    if is_package {
        let extra = TEST_NAMES.iter().find(|name| extras.is_some_and(|extras| extras.get(name).is_some()));
        install.extend(["-e".to_owned(), extra.map_or_else(|| ".".to_owned(), |extra| format!(".[{extra}]"))]);
    }
    let group = TEST_NAMES.iter().find_map(|name| manifest.get("dependency-groups")?.get(name)?.as_array());
    let packages = group.into_iter().flatten().filter_map(toml::Value::as_str);
    install.extend(packages.filter(|package| *package != "pytest" && !package.starts_with('-')).map(str::to_owned));
    install.extend(requirements.into_iter().flat_map(|file| ["-r".to_owned(), file.clone()]));
    let prepare = format!("python3 -m venv .venv && .venv/bin/python -m pip install -q {}", shell_words::join(install));
    let has_tests = has_tests || manifest.get("tool").is_some_and(|tool| tool.get("pytest").is_some());
    Some(Found {
        kind: "Python",
        verify: has_tests.then(|| ".venv/bin/python -m pytest -q".into()),
        prepare: Some(prepare),
    })
}

fn make(project: &Project<'_>) -> Option<Found> {
    let makefile = ["GNUmakefile", "makefile", "Makefile"].iter().find_map(|name| project.read(name))?;
    let rules = makefile.lines().filter(|line| !line.starts_with(['\t', '#'])).filter_map(|line| line.split_once(':'));
    let targets: Vec<_> =
        rules.filter(|(_, rest)| !rest.starts_with('=')).flat_map(|(names, _)| names.split_whitespace()).collect();
    let target = ["test", "check"].into_iter().find(|target| targets.contains(target));
    Some(Found {
        kind: "Make",
        verify: Some(target.map_or_else(|| "make".into(), |target| format!("make {target}"))),
        prepare: None,
    })
}

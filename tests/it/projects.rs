//! The commands that `repo add` finds for each kind of project.

use crate::support::*;

const PYPROJECT: &str = r#"
[build-system]
requires = ["setuptools>=64"]
build-backend = "setuptools.build_meta"

[project]
name = "calc"
version = "1"
"#;

#[test]
fn verify_and_prepare_are_found_and_printed() {
    let npm = r#"{"scripts": {"test": "node --test"}, "dependencies": {}}"#;
    let with_extra = format!("{PYPROJECT}[project.optional-dependencies]\ntest = []\n");
    let pip = "python3 -m venv .venv && .venv/bin/python -m pip install -q pytest";
    let (editable, requirements) = (format!("{pip} -e '.[test]'"), format!("{pip} -r requirements.txt"));
    let pytest = ".venv/bin/python -m pytest -q";
    type Files<'a> = &'a [(&'a str, &'a str)];
    let projects: [(Files, &str, &str); 10] = [
        (&[("Cargo.toml", "[package]")], "cargo test", "cargo fetch"),
        (&[("Cargo.toml", "\u{feff}[workspace]\r\n"), ("Makefile", "test:")], "cargo test --workspace", "cargo fetch"),
        (&[("package.json", npm), ("package-lock.json", "{}")], "npm test", "npm ci"),
        (&[("package.json", npm), ("pnpm-lock.yaml", "")], "pnpm test", "pnpm install --frozen-lockfile"),
        (
            &[("package.json", r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#)],
            "none",
            "none",
        ),
        (&[("pyproject.toml", &with_extra), ("tests/test_a.py", "")], pytest, &editable),
        (&[("requirements.txt", ""), ("test_a.py", "")], pytest, &requirements),
        (&[("go.mod", "module x")], "go test ./...", "go mod download"),
        (&[("Makefile", "test := 1\r\nall check: x\r\n")], "make check", "none"),
        (&[("README.md", "")], "none", "none"),
    ];
    for (files, verify, prepare) in projects {
        let shown = World::with_files(files).zz(&["repo", "add"]).ok().stdout;
        let field = |name: &str| shown.lines().find_map(|line| line.trim().strip_prefix(name)).unwrap().trim();
        assert_eq!(field("verify").split("  (").next().unwrap().split(',').next().unwrap(), verify, "{shown}");
        assert_eq!(field("prepare"), prepare);
    }
}

#[test]
#[ignore = "needs Python and a package index"]
fn a_breaking_change_fails_verify_although_the_user_has_an_editable_install_active() {
    let world = World::with_files(&[
        ("pyproject.toml", PYPROJECT),
        (".gitignore", "*.egg-info\n__pycache__\n.pytest_cache\n"),
        ("src/calc/__init__.py", "def add(a, b):\n    return a + b\n"),
        ("tests/test_calc.py", "from calc import add\n\ndef test_add():\n    assert add(2, 3) == 5\n"),
    ]);
    world.inherit_env(&["PIP_", "PYENV_", "SSL_", "REQUESTS_", "HTTP", "http", "NO_PROXY", "no_proxy"]);
    world.sh("python3 -m venv ../env && ../env/bin/pip install -q pytest -e .");
    let env = world.root.join("env");
    world.set_env("VIRTUAL_ENV", env.display());
    world.set_env("PATH", format!("{}/bin:{}", env.display(), world.sh("echo $PATH")));
    world.zz(&["repo", "add"]).ok();

    let breaking = world.post("printf 'def add(a, b):\\n    return a - b\\n' >src/calc/__init__.py");
    world.run_tasks().fails("is stuck").says("assert -1 == 5");
    // A bare `pytest` would otherwise be the user's, and import their clone.
    world.sh(&format!("zz repo set --verify 'pytest -q'; zz ask retry {breaking}"));
    world.run_tasks().fails("is stuck").says("assert -1 == 5");

    let (harmless, review) = world.propose("echo '# Adds.' >>src/calc/__init__.py");
    world.approve(&review);
    assert_eq!(world.landed(), [harmless]);
    assert_eq!(
        world.sh("cd ..; python -c 'import calc; print(calc.__file__)'"),
        format!("{}/src/calc/__init__.py", world.clone.display())
    );
}

//! What a manifest says of its package and its dependencies.

use serde_json::Value;

use crate::protocol::{Rung, RungKind};
use crate::text;

#[derive(Default)]
struct Manifest {
    /// The name, version and description, of which any may be empty.
    package: [String; 3],
    dependencies: Vec<String>,
}

/// A `package` and a `dependencies` rung, as far as the file at `path` has them.
pub fn parts(path: &str, content: &str) -> Vec<Rung> {
    let name = path.rsplit('/').next().unwrap_or(path);
    let content = &content.replace('\r', "\n");
    let toml = || toml::from_str::<Value>(content).ok();
    let manifest = match name {
        "Cargo.toml" => toml().map(|table| cargo(&table)),
        "pyproject.toml" => toml().map(|table| pyproject(&table)),
        "package.json" | "composer.json" => serde_json::from_str(content).ok().map(|object| package_json(&object)),
        "go.mod" => Some(go_mod(content)),
        "Gemfile" => Some(calls(content, |word| word == "gem")),
        "build.gradle" | "build.gradle.kts" => Some(calls(content, is_gradle_configuration)),
        _ if name == "pom.xml" || name.ends_with(".csproj") => xml(content),
        _ if path.contains("requirements") && name.ends_with(".txt") => Some(requirements(content)),
        _ => return Vec::new(),
    };
    let unreadable =
        || Manifest { dependencies: vec!["Unknown: the manifest does not parse.".to_owned()], ..Manifest::default() };
    let Manifest { package: [name, version, about], dependencies } = manifest.unwrap_or_else(unreadable);
    let package = [format!("{name} {version}").trim(), about.trim()].join(": ").trim_end_matches(": ").to_owned();
    let parts = [
        (RungKind::Package, if name.is_empty() { String::new() } else { package }),
        (RungKind::Dependencies, dependencies.join(", ")),
    ];
    let part =
        |(kind, summary): (RungKind, String)| Rung::part(path, kind.to_string(), kind, text::abridge(&summary, 20_000));
    parts.into_iter().filter(|(_, summary)| !summary.is_empty()).map(part).collect()
}

fn package(table: &Value) -> [String; 3] {
    ["name", "version", "description"].map(|key| table[key].as_str().unwrap_or_default().to_owned())
}

/// An address is no version, and may hold a password.
fn versioned(name: &str, version: Option<&str>) -> String {
    let whole = format!("{name} {}", version.unwrap_or_default());
    whole.split_whitespace().filter(|word| !word.contains("://")).collect::<Vec<_>>().join(" ")
}

/// The entries of tables that give each name a version, or a table with one.
fn from_tables<'a>(tables: impl IntoIterator<Item = &'a Value>) -> impl Iterator<Item = String> {
    let entries = tables.into_iter().filter_map(Value::as_object).flatten();
    entries.map(|(name, spec)| versioned(name, spec.as_str().or(spec["version"].as_str())))
}

fn values(table: &Value) -> impl Iterator<Item = &Value> {
    table.as_object().into_iter().flat_map(|table| table.values())
}

fn cargo(table: &Value) -> Manifest {
    let places = [table, &table["workspace"]].into_iter().chain(values(&table["target"]));
    let tables =
        places.flat_map(|place| ["dependencies", "dev-dependencies", "build-dependencies"].map(|key| &place[key]));
    Manifest { package: package(&table["package"]), dependencies: from_tables(tables).collect() }
}

fn package_json(object: &Value) -> Manifest {
    let keys =
        ["dependencies", "devDependencies", "peerDependencies", "optionalDependencies", "require", "require-dev"];
    Manifest { package: package(object), dependencies: from_tables(keys.map(|key| &object[key])).collect() }
}

fn pyproject(table: &Value) -> Manifest {
    let (project, poetry) = (&table["project"], &table["tool"]["poetry"]);
    let groups = values(&project["optional-dependencies"]).chain(values(&table["dependency-groups"]));
    let lists = [&project["dependencies"]].into_iter().chain(groups).filter_map(Value::as_array);
    let listed = lists.flatten().filter_map(Value::as_str).map(|line| versioned(line, None));
    let tables = [poetry].into_iter().chain(values(&poetry["group"])).map(|group| &group["dependencies"]);
    Manifest {
        package: package(if project.is_null() { poetry } else { project }),
        dependencies: listed.chain(from_tables(tables)).collect(),
    }
}

fn go_mod(content: &str) -> Manifest {
    let (mut manifest, mut block) = (Manifest::default(), None);
    for line in content.replace('(', " (").lines().filter(|line| !line.contains("// indirect")) {
        let words: Vec<_> =
            block.into_iter().chain(line.split_whitespace().take_while(|word| !word.starts_with("//"))).collect();
        match words[..] {
            [verb, "("] => block = Some(verb),
            [_, ")"] => block = None,
            ["module", name] => manifest.package[0] = name.to_owned(),
            ["require", name, version] => manifest.dependencies.push(versioned(name, Some(version))),
            _ => {}
        }
    }
    manifest
}

fn requirements(content: &str) -> Manifest {
    let requirement = |line: &str| {
        let line = line.split_once("#egg=").filter(|_| !line.starts_with('#')).map_or(line, |(_, name)| name);
        let line = line.split(['#', '\\', '@', '&']).next()?.trim();
        // Two words in a row are prose.
        let is_prose = line.split_once(' ').is_some_and(|(first, rest)| {
            !first.contains(['=', '<', '>', '[', ';']) && rest.trim_start().starts_with(char::is_alphanumeric)
        });
        Some(versioned(line, None)).filter(|name| !name.is_empty() && !is_prose && !line.starts_with('-'))
    };
    let dependencies = content.lines().filter_map(requirement).collect();
    Manifest { dependencies, ..Manifest::default() }
}

fn is_gradle_configuration(word: &str) -> bool {
    ["implementation", "api", "only", "processor"].iter().any(|ending| word.to_lowercase().ends_with(ending))
}

/// What is named by each line that starts with a word that `declares` a dependency.
fn calls(content: &str, declares: impl Fn(&str) -> bool) -> Manifest {
    let lines = content.lines().map(str::trim).filter(|line| line.split([' ', '(']).next().is_some_and(&declares));
    let named = |line: &str| {
        let quoted = line
            .split(['"', '\''])
            .skip(1)
            .step_by(2)
            .take(if line.contains("group") && line.contains("name") { 3 } else { 1 });
        let in_catalogue = || line.split([' ', '(', ')']).find(|word| word.starts_with("libs.")).map(str::to_owned);
        Some(quoted.collect::<Vec<_>>().join(":")).filter(|name| !name.is_empty()).or_else(in_catalogue)
    };
    let dependencies = lines.filter_map(named).collect();
    Manifest { dependencies, ..Manifest::default() }
}

/// Maven's and .NET's.
fn xml(content: &str) -> Option<Manifest> {
    fn child<'a>(node: roxmltree::Node<'a, '_>, name: &str) -> Option<&'a str> {
        node.children().find(|child| child.tag_name().name() == name)?.text()
    }
    let document = roxmltree::Document::parse(content).ok()?;
    let dependency = |node: roxmltree::Node<'_, '_>| match node.tag_name().name() {
        "dependency" => Some(versioned(child(node, "artifactId")?, child(node, "version"))),
        "PackageReference" => Some(versioned(node.attribute("Include")?, node.attribute("Version"))),
        _ => None,
    };
    let fact = |name| child(document.root_element(), name).unwrap_or_default().to_owned();
    Some(Manifest {
        package: ["artifactId", "version", "description"].map(fact),
        dependencies: document.descendants().filter_map(dependency).collect(),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_usual_manifests_give_their_package_and_dependencies() {
        for (path, content, expected) in [
            (
                "Cargo.toml",
                "[package]\nname='a'\nversion='1.0'\ndescription='Adds'\n[dependencies]\nb='2'\n[target.x.dependencies]\nc={version='3'}",
                "a 1.0: Adds | b 2, c 3",
            ),
            (
                "web/package.json",
                r#"{"name":"a","devDependencies":{"b":"^2","c":"https://u:pass@host/c"}}"#,
                "a | b ^2, c",
            ),
            (
                "pyproject.toml",
                "[project]\nname='a'\ndependencies=['b>=2']\n[dependency-groups]\ndev=['c']",
                "a | b>=2, c",
            ),
            ("pyproject.toml", "[tool.poetry]\nname='a'\n[tool.poetry.dependencies]\nb='^2'", "a | b ^2"),
            (
                "go.mod",
                "module a\nrequire b v2\nrequire (\n c v3 // why\n d v4 // indirect\n)\nreplace (\n e v1\n)",
                "a | b v2, c v3",
            ),
            ("requirements/dev.txt", "# Tools\r\n-r base.txt\r\nb==2 \\\r\n  --hash=x\r\n\r\nc # why\r\n", "b==2, c"),
            ("requirements.txt", "b@git+https://h/b\r-e git+https://h/c#egg=c\rThese are words.", "b, c"),
            ("go.mod", "require(\n b v2\n)", "b v2"),
            ("build.gradle", "api group: 'g', name: 'b'\napi(libs.c)", "g:b, libs.c"),
            ("Gemfile", "source 'x'\ngem 'b', '~> 2'\n  gem \"c\"", "b, c"),
            ("build.gradle.kts", "dependencies {\n  testImplementation(\"g:b:2\")\n}", "g:b:2"),
            (
                "pom.xml",
                "<project xmlns='m'><artifactId>a</artifactId><dependencies><dependency><artifactId>b</artifactId><version>2</version></dependency></dependencies></project>",
                "a | b 2",
            ),
            (
                "A.csproj",
                "<Project><ItemGroup><PackageReference Include='B' Version='2'/></ItemGroup></Project>",
                "B 2",
            ),
            ("package.json", "{broken", "Unknown: the manifest does not parse."),
        ] {
            let summaries: Vec<_> = super::parts(path, content).into_iter().map(|part| part.summary).collect();
            assert_eq!(summaries.join(" | "), expected, "{path}");
        }
    }
}

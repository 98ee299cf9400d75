//! A project's files as they are now, read and checked. Nothing here writes.

mod agent;
mod bindings;
mod fields;
mod links;
mod problems;
pub mod profiles;
mod schema;
mod yaml;

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::Path;

pub use agent::{Agent, Retry};
pub use bindings::{Accept, FILE_CREATED, Filter, Output, check_type};
pub use problems::{Problem, Report, Severity};
pub use schema::Schema;

use super::Place;
use super::place::AGENTS;
use crate::config::{self, Profile};
use crate::error::{Context, Error, Result};
use crate::store::Source;
use crate::text;
use links::Links;

pub const SKILLS: &str = "agents/skills";
pub const SCHEMAS: &str = "agents/events";
pub const PROFILES: &str = "zeta.toml";
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_FILES: usize = 20_000;

#[derive(Default)]
pub struct Draft {
    /// By path.
    pub sources: Vec<Source>,
    /// By slug, disabled ones too.
    pub agents: Vec<Agent>,
    pub profiles: Vec<Profile>,
    pub problems: Vec<Problem>,
}

/// A file's name, less its extension.
pub fn stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

pub fn is_in(folder: &str, source: &Source) -> bool {
    source.path.rsplit_once('/').is_some_and(|(parent, _)| parent == folder)
}

/// Names `sources` by their content.
pub fn revision_of(sources: &[Source]) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in sources.iter().flat_map(|source| [&source.path, &source.address, &source.text]) {
        hasher.update(&(part.len() as u64).to_le_bytes()).update(part.as_bytes());
    }
    format!("b3:{}", hasher.finalize())
}

/// The direct children of `folder` that have `extension`, less a README and the hidden files that editors leave.
fn paths_in(root: &Path, folder: &str, extension: &str) -> Result<Vec<String>> {
    let entries = match fs::read_dir(root.join(folder)) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound && folder != AGENTS => return Ok(Vec::new()),
        entries => entries.context(format_args!("read {}", root.join(folder).display())).map_err(|error| {
            error.hint("A project has its agents in `agents/<slug>.md`. Make one, or give `--project-root`.")
        })?,
    };
    let is_wanted = |name: &String| {
        !name.starts_with('.')
            && name != "README.md"
            && name.rsplit_once('.').is_some_and(|(_, it)| it.eq_ignore_ascii_case(extension))
    };
    let files = entries.flatten().filter(|entry| !entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let names = files.map(|entry| entry.file_name().to_string_lossy().into_owned()).filter(is_wanted);
    let mut paths = Vec::from_iter(names.take(MAX_FILES + 1).map(|name| format!("{folder}/{name}")));
    if paths.len() > MAX_FILES {
        return Err(Error::invalid(format!("{folder}/ has over {MAX_FILES} files.")).hint("Split the project."));
    }
    paths.sort();
    Ok(paths)
}

fn read(root: &Path, path: &str) -> Result<Source> {
    let unreadable = |error: Error| error.hint("Check its permissions, or what it links to.");
    let (full, mut bytes) = (root.join(path), Vec::new());
    // Opening a pipe would wait for ever.
    if !full.metadata().context("read it").map_err(unreadable)?.is_file() {
        return Err(Error::invalid("It is not a plain file.").hint("Move it away."));
    }
    let whole = fs::File::open(full).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    whole.context("read it").map_err(unreadable)?;
    let text = config::read_text(&bytes[..], "it", MAX_FILE_BYTES)?.replace("\r\n", "\n").replace('\r', "\n");
    // So that a revision finds it by its stem.
    let path = path.rsplit_once('.').map_or(path.to_owned(), |(stem, it)| format!("{stem}.{}", it.to_lowercase()));
    Ok(Source { path, address: format!("b3:{}", blake3::hash(&bytes)), text })
}

impl Draft {
    /// Whether the project seems to have agents. Other tools have a folder of that name too.
    pub fn is_at(root: &Path) -> bool {
        let is_agent = |path: &String| read(root, path).is_ok_and(|source| source.text.trim_start().starts_with("---"));
        paths_in(root, AGENTS, "md").is_ok_and(|paths| paths.iter().any(is_agent))
    }

    pub fn read(place: &Place) -> Result<Self> {
        let mut paths = Vec::from_iter(place.root.join(PROFILES).exists().then(|| PROFILES.to_owned()));
        for (folder, extension) in [(AGENTS, "md"), (SKILLS, "md"), (SCHEMAS, "json")] {
            paths.extend(paths_in(&place.root, folder, extension)?);
        }
        let (mut sources, mut problems) = (BTreeMap::new(), Vec::new());
        for file in &paths {
            let mut report = Report { file, problems: &mut problems };
            match read(&place.root, file).map(|source| sources.insert(source.path.clone(), source)) {
                Ok(None) => {}
                Ok(Some(_)) => report.refuse(1, "Another file has the same name, but for its case.", "Remove one."),
                Err(error) => report.refuse(1, error.message, error.hint.unwrap_or_default()),
            }
        }
        let sources = Vec::from_iter(sources.into_values());
        let (mut agents, mut schemas, mut profiles) = (Vec::new(), BTreeMap::new(), Vec::new());
        for source in &sources {
            let report = &mut Report { file: &source.path, problems: &mut problems };
            if is_in(AGENTS, source) {
                agents.extend(Agent::parse(source, report));
            } else if is_in(SCHEMAS, source) {
                schemas.extend(Schema::parse(&source.text, report).map(|it| (stem(&source.path).to_owned(), it)));
            } else if source.path == PROFILES {
                profiles = profiles::parse(&source.text, report);
            }
        }
        agents.sort_by(|one, other| one.slug.cmp(&other.slug));
        let skills = sources.iter().filter(|source| is_in(SKILLS, source)).map(|source| stem(&source.path));
        let links = Links::new(place, &agents, skills.collect(), &schemas, &profiles);
        agents.iter().for_each(|agent| links.check(agent, &mut Report { file: &agent.path, problems: &mut problems }));
        problems.sort_by(|one, other| (&one.file, one.line).cmp(&(&other.file, other.line)));
        Ok(Self { sources, agents, profiles, problems })
    }

    pub fn revision(&self) -> String {
        revision_of(&self.sources)
    }

    pub fn enabled(&self) -> impl Iterator<Item = &Agent> {
        self.agents.iter().filter(|agent| agent.enabled)
    }

    pub fn errors(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|problem| problem.severity == Severity::Error)
    }

    pub fn check_is_sound(&self) -> Result<()> {
        match self.errors().count() {
            0 => Ok(()),
            errors => Err(Error::invalid(format!("The project's files have {}.", text::count(errors, "error")))
                .hint("Mend what `zz check` lists, then run `zz reload`.")),
        }
    }
}

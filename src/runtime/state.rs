//! A project's state folder: its queue, its revisions, and the record of its runtime.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Place;
use super::place::AGENTS;
use super::source::{self, Agent, PROFILES, Report, SCHEMAS, SKILLS, Schema, profiles};
use crate::config::{self, Home, Profile};
use crate::error::{Error, ErrorKind, Result};
use crate::forge::{Client, Dispatch, Ledger};
use crate::protocol::Timestamp;
use crate::store::{Source, Tx};

/// The scopes of the store's marks.
pub mod scope {
    /// `revision`, `root`, `roster` and `record`.
    pub const PROJECT: &str = "project";
    /// By event type, the slugs that accept it.
    pub const ROUTES: &str = "routes";
    pub const SCHEDULES: &str = "schedules";
    /// Each watched folder. Its files have a scope of their own.
    pub const FOLDERS: &str = "folders";
    pub const REPO: &str = "repo";
    /// By conversation, its latest run.
    pub const TURNS: &str = "turns";
    pub const CONVERSATIONS: &str = "conversations";
    /// The idempotency keys that an agent has been woken under.
    pub const KEYS: &str = "keys";
    /// By chain, how many runs it has had.
    pub const CHAINS: &str = "chains";
    /// By agent, its revision and how many runs of that in a row have failed.
    pub const STREAKS: &str = "streaks";
    /// By class, how many have been completed.
    pub const TALLIES: &str = "tallies";
}

/// An enabled agent of the active revision.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub slug: String,
    pub name: String,
    pub description: String,
    pub schedule_count: usize,
    pub source_address: String,
}

impl From<&Agent> for Member {
    fn from(agent: &Agent) -> Self {
        let (slug, name, description) = (agent.slug.clone(), agent.name.clone(), agent.description.clone());
        Self { slug, name, description, schedule_count: agent.schedules.len(), source_address: agent.address.clone() }
    }
}

/// Written by a runtime when it is ready, and removed when it stops of its own accord.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub pid: u32,
    /// Also the name by which the forge tells whether it is alive.
    pub instance_id: String,
    /// The one whose schedules and folders it follows.
    pub revision: String,
    /// What keeps it from its work.
    pub troubles: Vec<String>,
    /// Set once it has been asked to stop. Runs have until then.
    pub stop_by: Option<Timestamp>,
}

impl Record {
    pub fn read(tx: &Tx<'_>) -> Result<Option<Self>> {
        tx.mark(scope::PROJECT, "record")
    }

    pub fn write(&self, tx: &Tx<'_>) -> Result<()> {
        tx.set_mark(scope::PROJECT, "record", self)
    }

    pub fn remove(tx: &Tx<'_>) -> Result<()> {
        tx.remove_mark(scope::PROJECT, "record")
    }
}

#[derive(Clone)]
pub struct State {
    /// Its root is that of the active revision's project.
    pub place: Place,
    pub(super) dispatch: Dispatch,
}

pub fn short_revision(id: &str) -> &str {
    id.get(..13).unwrap_or(id)
}

fn no_revision() -> Error {
    Error::not_found("No revision of the agents is active.").hint("Run `zz reload` in the project first.")
}

impl State {
    /// Nothing, if there has been no reload. Then nothing is made either.
    pub fn open(place: &Place) -> Result<Option<Self>> {
        Home::at(&place.state).has_queue().then(|| Self::make(place)).transpose()
    }

    pub fn need(place: &Place) -> Result<Self> {
        Self::open(place)?.ok_or_else(no_revision)
    }

    pub(super) fn make(place: &Place) -> Result<Self> {
        let step = |error: Error| {
            let upgrade = if error.kind == ErrorKind::Conflict {
                "Upgrade zz. Or back"
            } else {
                "Check that it can be written. Or back"
            };
            let state = place.state.display();
            error.hint(format!("{upgrade} up and remove {state}, or give another `--state-dir`, and run `zz reload`."))
        };
        let dispatch = Dispatch::open(&Home::at(&place.state)).map_err(step)?;
        let root = dispatch.read(|ledger| ledger.tx.mark::<PathBuf>(scope::PROJECT, "root")).map_err(step)?;
        let mut place = place.clone();
        place.root = root.map_or(place.root.clone(), |root| place.in_full(&root));
        Ok(Self { place, dispatch })
    }

    /// The queue's, for transcripts.
    pub fn client(&self) -> Client {
        self.dispatch.client()
    }

    pub fn is_up(&self) -> Result<bool> {
        Ok(self.runtime()?.is_some())
    }

    /// The runtime's record, if its process is alive.
    pub(super) fn runtime(&self) -> Result<Option<Record>> {
        let record = self.dispatch.read(|ledger| Record::read(ledger.tx))?;
        Ok(record.filter(|record| !self.dispatch.is_dead(&record.instance_id)))
    }

    pub(super) fn with_active<T>(&self, action: impl FnOnce(&Revision<'_>) -> Result<T>) -> Result<T> {
        self.dispatch.read(|ledger| action(&Revision::active(ledger)?))
    }
}

/// A stored copy of a project's files.
pub struct Revision<'a> {
    pub id: String,
    pub tx: &'a Tx<'a>,
}

/// What was sound when it was stored. An error is all that a later zz could have against it.
fn parsed<T>(source: &Source, parse: impl FnOnce(&mut Report<'_>) -> Option<T>) -> Result<T> {
    let mut problems = Vec::new();
    let parsed = parse(&mut Report { file: &source.path, problems: &mut problems });
    match problems.into_iter().find(|problem| problem.severity == source::Severity::Error) {
        Some(problem) => Err(problem.into()),
        None => parsed.ok_or_else(no_revision),
    }
}

impl<'a> Revision<'a> {
    pub fn active_id(tx: &Tx<'_>) -> Result<Option<String>> {
        tx.mark(scope::PROJECT, "revision")
    }

    pub fn active(ledger: &Ledger<'a>) -> Result<Self> {
        Ok(Self { id: Self::active_id(ledger.tx)?.ok_or_else(no_revision)?, tx: ledger.tx })
    }

    pub fn sources(&self) -> Result<Vec<Source>> {
        self.tx.sources(&self.id, "")
    }

    fn source(&self, path: &str) -> Result<Option<Source>> {
        Ok(self.tx.sources(&self.id, path)?.into_iter().find(|source| source.path == path))
    }

    /// Nothing, unless it is there and enabled.
    pub fn agent(&self, slug: &str) -> Result<Option<Agent>> {
        let source = self.source(&format!("{AGENTS}/{slug}.md"))?;
        Ok(source.map(|it| parsed(&it, |report| Agent::parse(&it, report))).transpose()?.filter(|it| it.enabled))
    }

    pub fn agents(&self) -> Result<Vec<Agent>> {
        let sources = self.sources()?.into_iter().filter(|source| source::is_in(AGENTS, source));
        let agents = sources.map(|it| parsed(&it, |report| Agent::parse(&it, report))).collect::<Result<Vec<_>>>()?;
        Ok(agents.into_iter().filter(|agent| agent.enabled).collect())
    }

    pub fn schema(&self, event_type: &str) -> Result<Option<Schema>> {
        let source = self.source(&format!("{SCHEMAS}/{event_type}.json"))?;
        source.map(|it| parsed(&it, |report| Schema::parse(&it.text, report))).transpose()
    }

    pub fn skills_of(&self, agent: &Agent) -> Result<Vec<Source>> {
        let Some(names) = &agent.skills else { return self.tx.sources(&self.id, &format!("{SKILLS}/")) };
        names.iter().filter_map(|name| self.source(&format!("{SKILLS}/{}.md", name.value)).transpose()).collect()
    }

    pub fn profiles(&self) -> Result<Vec<Profile>> {
        let source = self.source(PROFILES)?;
        source.map_or(Ok(Vec::new()), |it| parsed(&it, |report| Some(profiles::parse(&it.text, report))))
    }

    /// A state folder may have come with a clone, so what it says of itself counts for nothing.
    pub fn receipt(&self, place: &Place, home: &Home) -> Result<Receipt> {
        let stored = std::fs::read(Receipt::path(place, home, &source::revision_of(&self.sources()?))?).ok();
        stored.and_then(|json| serde_json::from_slice(&json).ok()).ok_or_else(|| {
            Error::forbidden("You have not accepted these agents in this folder.")
                .hint("Run `zz reload`, which says what each may do.")
        })
    }
}

/// The user's acceptance of a revision in one place, with where each `base_dir` then led.
#[derive(Serialize, Deserialize)]
pub struct Receipt(BTreeMap<String, String>);

impl Receipt {
    fn path(place: &Place, home: &Home, id: &str) -> Result<PathBuf> {
        let what = format!("{id}\0{}\0{}", place.real(".").display(), place.real_state().display());
        Ok(home.state()?.join(format!("allowed-{}", config::digest(what.as_bytes()))))
    }

    pub fn write<'a>(place: &Place, home: &Home, id: &str, agents: impl Iterator<Item = &'a Agent>) -> Result<()> {
        let written = BTreeSet::from_iter(agents.map(Agent::base_dir));
        let folders = written.into_iter().map(|it| (it.to_owned(), place.real(it).display().to_string()));
        config::write_file(&Self::path(place, home, id)?, json!(Self(folders.collect())).to_string().as_bytes())
    }

    /// Another agent may have put a link in its place.
    pub fn folder_of(&self, agent: &Agent, place: &Place) -> Result<PathBuf> {
        let real = place.real(agent.base_dir());
        if self.0.get(agent.base_dir()).is_some_and(|accepted| *accepted == real.to_string_lossy()) {
            return Ok(real);
        }
        Err(Error::invalid(format!("`{}` now leads to {}.", agent.base_dir(), real.display()))
            .hint("If that is meant, run `zz reload`."))
    }
}

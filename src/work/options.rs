//! What a worker is to take, and what with.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::Program;
use crate::agent::MAX_TURNS;
use crate::protocol::{Class, Repo, Scope, Slug};
use crate::provider::{Model, Provider};

#[derive(Clone)]
pub enum ModelSource {
    Provider(Provider),
    Ready(Arc<dyn Model>),
}

#[derive(Clone)]
pub struct Options {
    pub repos: Vec<Repo>,
    pub scope: Scope,
    pub jobs: usize,
    pub until_idle: bool,
    /// Does the work in the model's place, and without a model the reviews too, if it can.
    pub program: Option<Program>,
    /// For each time that the program is asked.
    pub agent_timeout: Duration,
    /// Without one, the Asks that need a model are left to others.
    pub model: Option<ModelSource>,
    pub max_turns: u32,
    /// How often to look for what sends no wake-up: a dead worker, a cleaned checkout, a mended branch.
    pub poll: Duration,
    /// Takes the place of `repos` and `jobs`, for a worker that is adjusted as it runs.
    pub steering: Option<watch::Receiver<Steering>>,
}

/// With fewer jobs, those under way finish first.
#[derive(Clone, Default)]
pub struct Steering {
    pub repos: Vec<Slug>,
    pub jobs: usize,
}

impl Options {
    /// With no model and no program, a worker is the merge queue alone, as a person's process runs it after they approve.
    pub fn new(repos: Vec<Repo>, until_idle: bool) -> Self {
        let poll = Duration::from_secs(1);
        Self {
            repos,
            scope: Scope::All,
            jobs: 1,
            until_idle,
            program: None,
            agent_timeout: Duration::from_secs(3600),
            model: None,
            max_turns: MAX_TURNS,
            poll,
            steering: None,
        }
    }

    /// What writes the changes, as far as is known without asking a provider.
    pub fn author(&self) -> String {
        match (&self.program, &self.model) {
            (Some(program), _) => program.label(),
            (_, Some(ModelSource::Ready(model))) => model.label(),
            (_, Some(ModelSource::Provider(provider))) => provider.label(),
            (None, None) => String::new(),
        }
    }

    pub(super) fn reviewer(&self) -> Option<&Program> {
        self.program.as_ref().filter(|program| program.reviews() && self.model.is_none())
    }

    pub(super) fn needs_model(&self, class: Class) -> bool {
        match class {
            Class::Land => false,
            Class::Work | Class::Resolve => self.program.is_none(),
            Class::Review => self.reviewer().is_none(),
            _ => true,
        }
    }
}

//! Whoever writes a change: the engine with a model, or a program of the user's choice.

use super::job::{Job, Stop};
use super::outsider::Outsider;
use crate::agent::context::Brief;
use crate::agent::{Emit, Role, Session};
use crate::error::Result;
use crate::protocol::{Insight, Level, SubTask, Task, parse_task_list};
use crate::workspace::Checkout;

pub(super) struct Author<'a> {
    writer: Writer<'a>,
    request: String,
    /// Those that it has yet to be told of.
    insights: Vec<Insight>,
}

enum Writer<'a> {
    Model(Box<Session<'a>>),
    Program(Box<Outsider<'a>>),
}

impl<'a> Author<'a> {
    pub async fn new(
        job: &'a Job,
        checkout: &Checkout,
        task: &Task,
        notes: &[String],
        emit: Emit<'a>,
    ) -> Result<Self, Stop> {
        // The task can be done without them.
        let places = job.knowledge().for_task(task.description.clone()).await;
        let mut brief = Brief {
            task: &task.description,
            notes: notes.to_vec(),
            verify: job.claim.repo.settings.verify.as_deref(),
            places: places.inspect_err(|error| job.note(Level::Warning, error.with_hint())).unwrap_or_default(),
            ..Brief::default()
        };
        let mut insights = job.knowledge().insights().await?;
        brief.heed(&mut insights, &job.claim.lane.scope);
        let (writer, request) = match &job.worker.options.program {
            Some(program) => {
                task.decompose
                    .then(|| job.note(Level::Warning, "only a model can split a task, so the program does it whole"));
                let outsider = Outsider::new(job, program, Role::Author, checkout).await?;
                let request = brief.compose(&outsider.toolbox, outsider.toolbox.room())?.request;
                (Writer::Program(outsider.into()), request)
            }
            None => {
                let may_split = task.may_be_split() && job.claim.lane.task.as_ref() == Some(&job.claim.ask.id);
                let mut session = job
                    .session(if may_split && task.decompose { Role::Planner } else { Role::Author }, checkout, emit)
                    .await?;
                may_split.then(|| session.allow_splitting());
                (session.role() == Role::Author).then(|| session.learn_in(job.claim.ask.id.clone()));
                let request = session.request_for(brief)?;
                (Writer::Model(Box::new(session)), request)
            }
        };
        Ok(Self { writer, request, insights })
    }

    /// What it has to hear, now that it is known which `paths` it has changed.
    pub fn late_insights(&mut self, paths: impl FnOnce() -> Result<Vec<String>>) -> Result<Option<String>> {
        let paths = if self.insights.is_empty() { Vec::new() } else { paths()? };
        let told = Insight::take_for(&mut self.insights, &paths);
        // A program starts afresh each time.
        self.request.extend(told.iter().map(|told| format!("\n\n{told}")));
        Ok(told.map(|told| format!("{told}\n\nThose are about files that you have changed. Mend whatever breaks one.")))
    }

    pub fn only_plans(&self) -> bool {
        matches!(&self.writer, Writer::Model(session) if session.role() == Role::Planner)
    }

    /// What it has split the task into, if it has. A planner that cannot call tools has `said` them as a list.
    pub fn subtasks(&self, said: &str) -> Option<Vec<SubTask>> {
        let Writer::Model(session) = &self.writer else { return None };
        let is_list = self.only_plans() && said.lines().any(|line| line.starts_with(['-', '*', '1']));
        let listed = || {
            parse_task_list(said)
                .tasks
                .into_iter()
                .map(|description| SubTask { description, after: Vec::new() })
                .collect()
        };
        session
            .toolbox()
            .take_subtasks()
            .or_else(|| is_list.then(listed))
            .filter(|tasks: &Vec<_>| SubTask::check_all(tasks).is_ok())
    }

    /// Does the task, or mends the `problem` with what it did before. Returns its summary.
    pub async fn write(&mut self, problem: Option<&str>) -> Result<String, Stop> {
        match &mut self.writer {
            Writer::Model(session) => Ok(session.run(problem.unwrap_or(&self.request)).await?.text),
            Writer::Program(outsider) => outsider.ask(&self.request, problem).await,
        }
    }
}

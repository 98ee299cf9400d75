//! Whoever writes a change: the engine with a model, or a program of the user's choice.

use std::time::Duration;

use super::Outage;
use super::job::{Job, Stop};
use crate::agent::context::Brief;
use crate::agent::{Emit, Role, Session};
use crate::error::Error;
use crate::forge::ops::Release;
use crate::protocol::{Event, Level, SubTask, Task, parse_task_list};
use crate::text;
use crate::workspace::{Access, Checkout, Ending, Run, Shell};

const PROGRAM_TIMEOUT: Duration = Duration::from_secs(3600);

pub(super) struct Author<'a> {
    writer: Writer<'a>,
    request: String,
    description: String,
    emit: Emit<'a>,
}

enum Writer<'a> {
    Model(Box<Session<'a>>),
    Program { command: &'a str, shell: Box<Shell>, briefing: String, hub: Vec<(&'static str, String)> },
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
        let brief = Brief {
            task: &task.description,
            notes: notes.to_vec(),
            verify: job.claim.repo.settings.verify.as_deref(),
            places: places.inspect_err(|error| job.note(Level::Warning, error.with_hint())).unwrap_or_default(),
            ..Brief::default()
        };
        let (writer, request) = match &job.worker.options.exec {
            Some(command) => {
                task.decompose
                    .then(|| job.note(Level::Warning, "only a model can split a task, so the program does it whole"));
                let toolbox = job.toolbox(Role::Author, checkout)?;
                let writer = Writer::Program {
                    command,
                    shell: checkout.shell().clone().into(),
                    briefing: toolbox.briefing(),
                    hub: job.hub_variables().await?,
                };
                (writer, brief.compose(&toolbox, toolbox.room())?.request)
            }
            None => {
                let may_split = task.may_be_split() && job.claim.lane.task.as_ref() == Some(&job.claim.ask.id);
                let mut session = job
                    .session(if may_split && task.decompose { Role::Planner } else { Role::Author }, checkout, emit)
                    .await?;
                may_split.then(|| session.allow_splitting());
                let request = session.request_for(brief)?;
                (Writer::Model(Box::new(session)), request)
            }
        };
        Ok(Self { writer, request, description: task.description.clone(), emit })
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
        let (command, shell, briefing, hub) = match &mut self.writer {
            Writer::Model(session) => return Ok(session.run(problem.unwrap_or(&self.request)).await?.text),
            Writer::Program { command, shell, briefing, hub } => (*command, shell, briefing, hub),
        };
        // A program remembers nothing, so it gets the whole prompt each time.
        let again =
            problem.map(|problem| format!("\n\nYour work so far is in the files. {problem}")).unwrap_or_default();
        let prompt = format!("{briefing}\n\n{}{again}\n", self.request);
        let (name, subject) = ("exec".to_owned(), text::headline(command, 80));
        (self.emit)(Event::ToolStarted { name: name.clone(), subject: subject.clone() });
        let emit = self.emit;
        let hub = hub.iter().map(|(name, value)| (*name, value.as_str()));
        let variables = Vec::from_iter(hub.chain([("ZZ_TASK", self.description.as_str())]));
        let finished = shell
            .run(Run {
                input: Some(&prompt),
                variables: &variables,
                access: Access::Outside,
                on_lines: Some(&|text| emit(Event::Output { text: text.to_owned() })),
                ..Run::new(command, PROGRAM_TIMEOUT)
            })
            .await?;
        (self.emit)(Event::ToolFinished {
            name,
            subject,
            ok: finished.succeeded(),
            result: finished.ending.to_string(),
        });
        match finished.ending {
            Ending::Exited(0) => Ok(finished.output),
            // The shell's codes for a program that is missing or cannot be run.
            Ending::Exited(126 | 127) => {
                let error = Error::invalid(format!(
                    "The `--exec` command could not be run: {}",
                    text::headline(&finished.report(), 300)
                ));
                Err(Stop::Outage(Outage::Setup(
                    error.hint("It runs in the task's checkout, so give a script by its absolute path."),
                )))
            }
            _ => Err(Stop::Release(Release::Failed(format!("The `--exec` command failed:\n{}", finished.report())))),
        }
    }
}

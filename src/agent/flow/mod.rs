//! One instruction, carried out in the user's own clone. The six flows are this one loop with different roles.

mod checks;
mod ending;
mod outcome;
mod preflight;

use std::rc::Rc;
use std::sync::Mutex;

use tokio_util::sync::CancellationToken;

pub use outcome::{Code, Outcome, Setback, Warning};

use super::context::{Brief, Focus};
use super::smallfry::Smallfry;
use super::{Budget, Conversation, Emit, Flow, Halt, Project, Role, Seen, Session};
use crate::error::{Context, Error};
use crate::git::Working;
use crate::protocol::{Event, Level, Stage};
use crate::provider::{Failure, FailureKind, Message, Provider};
use crate::threads::Locked;
use crate::workspace::{Checkout, Journal, Shell, Snapshots};

/// Times that the model writes: once, and then to mend what the checks find.
const ATTEMPTS: u32 = 4;
const BROKEN: &str = "The last turn was interrupted. Check which of its edits are in the files.";

#[derive(Debug, Clone, Copy, Default, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Strategy {
    #[default]
    Direct,
    /// In a checkout of zz's, from which a change that passes is applied back.
    Worktree,
}

/// What a failure of the tests before the run does. That of the linter always stops it.
#[derive(Debug, Clone, Copy, Default, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Strictness {
    #[default]
    Lenient,
    Strict,
}

#[derive(Default)]
pub struct Assignment {
    pub flow: Flow,
    pub instruction: String,
    pub focus: Focus,
    pub strategy: Strategy,
    pub aborts_if_dirty: bool,
    pub prepare: Option<String>,
    pub is_dry: bool,
    pub resets_on_failure: bool,
    pub validation: Option<Strictness>,
    pub wants_patch: bool,
    pub budget: Budget,
    pub manner: Manner,
    /// More for the model, which a transcript leaves out.
    pub notes: Vec<String>,
    pub smallfry: Option<Rc<Smallfry>>,
    /// From the conversation's earlier turns.
    pub seen: Seen,
}

/// Who it is for, which decides what becomes of the change.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Manner {
    /// A change that fails is taken back.
    #[default]
    Alone,
    /// The user is there to undo it, so it stays.
    Chat,
    /// For another model: it is kept as a snapshot, and not applied.
    Proposal,
}

/// Ends each stage as the next begins.
struct Stages<'a> {
    emit: Emit<'a>,
    current: Mutex<Option<Stage>>,
}

impl Stages<'_> {
    fn switch(&self, next: Option<Stage>, went_well: bool) {
        let last = std::mem::replace(&mut *self.current.locked(), next);
        if last != next {
            last.into_iter().for_each(|stage| (self.emit)(Event::StageEnded { stage, ok: went_well }));
            next.into_iter().for_each(|stage| (self.emit)(Event::StageStarted { stage }));
        }
    }

    fn enter(&self, stage: Stage) {
        self.switch(Some(stage), true);
    }

    /// Planning lasts until the model's first write.
    fn follow(&self, event: Event) {
        if matches!(&event, Event::Called { name, .. } if ["edit", "write", "delete"].contains(&name.as_str())) {
            self.enter(Stage::Patch);
        }
        (self.emit)(event);
    }
}

/// Where the model works.
struct Bench {
    shell: Shell,
    /// The user's clone, before the run.
    start: Working,
    checkout: Option<Checkout>,
    /// For a flow that writes.
    journal: Option<Rc<Journal>>,
}

struct Run<'a> {
    project: &'a Project,
    assignment: &'a Assignment,
    stages: &'a Stages<'a>,
    cancel: &'a CancellationToken,
    outcome: Outcome,
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        let is_key = failure.error.hint.as_ref().is_some_and(|hint| hint.starts_with("Check the key"));
        let cause = match failure.kind {
            FailureKind::Setup if is_key => "LLM_AUTHENTICATION_FAILED",
            FailureKind::ContextTooLong => "LLM_CONTEXT_TOO_LONG",
            _ => "LLM_HTTP_REQUEST_FAILED",
        };
        Self::new(Code::LoopFailed, cause, failure.error)
    }
}

impl From<Halt> for Setback {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Interrupted => Error::interrupted().into(),
            Halt::Provider(failure) => failure.into(),
            Halt::GaveUp(reason) => Self::new(
                Code::LoopFailed,
                "LIMIT_REACHED",
                Error::failed(reason).hint("Split the task, or reword it."),
            ),
        }
    }
}

/// Without a model and its conversation, only what `assignment.validation` asks for is done.
pub async fn run(
    project: &Project,
    assignment: &Assignment,
    model: Option<(Provider, Conversation)>,
    emit: Emit<'_>,
    cancel: &CancellationToken,
) -> Outcome {
    let conversation = model.as_ref().map(|(_, conversation)| conversation.clone());
    let emit = &|event| {
        conversation.iter().for_each(|conversation| conversation.note(&event));
        emit(event);
    };
    emit(Event::User { text: assignment.instruction.clone() });
    let stages = Stages { emit, current: Mutex::default() };
    let outcome = Outcome { is_dry: assignment.is_dry, ..Outcome::default() };
    let mut run = Run { project, assignment, stages: &stages, cancel, outcome };
    stages.enter(Stage::Preflight);
    let result = match model {
        Some((provider, conversation)) => run.with_model(provider, conversation).await,
        None => run.only_validate().await,
    };
    stages.switch(None, result.is_ok());
    Outcome { setback: result.err(), ..run.outcome }
}

impl Run<'_> {
    fn emit(&self, event: Event) {
        (self.stages.emit)(event);
    }

    fn warn(&mut self, code: &'static str, message: String) {
        self.emit(Event::note(Level::Warning, &message));
        self.outcome.warnings.push(Warning { code, message });
    }

    fn writes(&self) -> bool {
        Role::Direct(self.assignment.flow).writes()
    }

    async fn with_model(&mut self, provider: Provider, conversation: Conversation) -> Result<(), Setback> {
        let (project, Assignment { instruction, flow, focus, budget, manner, .. }) = (self.project, self.assignment);
        // These go on while the files are read.
        let connecting = tokio::spawn(async move { provider.connect_or_fall_back().await });
        let can_wait = !project.knowledge.builds_in_background(&project.git);
        let searching = can_wait.then(|| tokio::spawn(project.knowledge.clone().for_task(instruction.clone())));
        let bench = self.preflight().await?;

        self.stages.enter(Stage::Context);
        let waiting = async { (connecting.await, futures_util::future::OptionFuture::from(searching).await) };
        let (connected, places) = self.cancel.run_until_cancelled(waiting).await.ok_or_else(Error::interrupted)?;
        let connected = connected.context("connect to the provider")??;
        connected.note.iter().for_each(|note| self.warn("LLM_FALLBACK", note.clone()));
        // The task can be done without them.
        let places = places.transpose().context("search the Ladder")?.transpose();
        let places = places.inspect_err(|error| self.warn("LADDER_UNAVAILABLE", error.with_hint())).ok().flatten();
        let mut toolbox = project.toolbox(bench.shell.clone(), *flow);
        (toolbox.journal, toolbox.seen) = (bench.journal.clone(), self.assignment.seen.clone());
        (toolbox.smallfry, toolbox.is_in_chat) = (self.assignment.smallfry.clone(), *manner == Manner::Chat);
        let (stages, past) = (self.stages, conversation.past());
        let follow = |event| stages.follow(event);
        let (was_broken, is_follow_up) =
            (past.was_broken, past.messages.iter().any(|it| matches!(it, Message::Assistant { .. })));
        let has_leftovers =
            was_broken && *manner == Manner::Alone && bench.checkout.is_none() && project.git.uncommitted_files() > 0;
        let mut session = Session::new(connected, toolbox, *budget, &follow, self.cancel.clone())
            .continuing(conversation, past.messages);
        let verify = project.verify_command(*flow, bench.shell.root(), bench.start.files);
        let mut brief = Brief {
            task: instruction,
            verify: verify.as_deref(),
            focus: focus.clone(),
            places: places.unwrap_or_default(),
            is_follow_up,
            clone: Some((&project.git, &bench.start)).filter(|_| !is_follow_up || *flow == Flow::Review),
            notes: was_broken.then(|| BROKEN.to_owned()).into_iter().chain(self.assignment.notes.clone()).collect(),
        };
        brief.heed(&mut project.knowledge.insights().await.unwrap_or_default(), &[]);
        let request = session.request_for(brief)?;

        let result = self.converse(&mut session, &bench, request, verify.as_deref(), has_leftovers).await;
        session.toolbox().tell_of_edits(self.stages.emit);
        let result = self.end(&bench, result);
        // Most turns of a chat change nothing, and their snapshots would push out those that matter.
        if *manner == Manner::Chat
            && bench.journal.as_ref().is_some_and(|it| it.commands() == 0 && it.changes().is_empty())
        {
            let _ = Snapshots(&project.git).remove(|hash| Some(hash) == self.outcome.snapshot.as_ref());
        }
        if self.outcome.attempt.is_some() || self.assignment.is_dry {
            session.remark("[The changes of that turn were not kept. The files are as they were before it.]");
        }
        if !self.cancel.is_cancelled() {
            session.mark_ended();
        }
        result
    }

    async fn converse(
        &mut self,
        session: &mut Session<'_>,
        bench: &Bench,
        mut request: String,
        verify: Option<&str>,
        has_leftovers: bool,
    ) -> Result<(), Setback> {
        let mut last: Option<(_, Setback)> = None;
        loop {
            self.outcome.attempts += 1;
            self.stages.enter(Stage::Plan);
            let finish = session.run(&request).await?;
            if last.is_none() || !finish.text.trim().is_empty() {
                self.outcome.reply = finish.text.trim().to_owned();
            }
            let Some(journal) = &bench.journal else { return self.judge_no_change(None) };
            // A command may have mended what no snapshot shows, such as a missing dependency.
            let (changes, commands) = (journal.changes(), journal.commands());
            let is_idle = changes.is_empty() && journal.escaped().is_empty() && !has_leftovers;

            match last {
                Some((before, setback)) if is_idle || before == (changes.clone(), commands) => return Err(setback),
                _ if is_idle => return self.judge_no_change(finish.refusal),
                _ => {}
            }
            let Some((problem, mut setback)) = self.check(bench, session.toolbox(), &changes, verify).await? else {
                return Ok(());
            };
            self.stages.switch(None, false);
            let next = format!("{problem}\n\nFix that.");
            // Times and process ids apart, a second change has made no difference to it.
            let words = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
            if setback.is_of_the_machine() && words(&next) == words(&request) {
                return Err(setback);
            }
            if self.outcome.attempts == ATTEMPTS {
                if self.assignment.flow != Flow::Autopilot {
                    setback.code = Code::MaxRetries;
                }
                return Err(setback);
            }
            self.emit(Event::Retrying { attempt: self.outcome.attempts + 1, reason: setback.error.message.clone() });
            (request, last) = (next, Some(((journal.changes(), journal.commands()), setback)));
        }
    }

    fn judge_no_change(&self, refusal: Option<String>) -> Result<(), Setback> {
        let (cause, message) = match (self.assignment.flow, refusal) {
            _ if self.assignment.manner == Manner::Chat => return Ok(()),
            (_, Some(refusal)) if self.writes() => {
                ("TOOL_FAILURE", format!("Nothing was changed: the last tool call failed. {refusal}"))
            }
            (Flow::Patch | Flow::Debug, _) => ("LLM_PATCH_EMPTY", "The model changed nothing.".to_owned()),
            _ if self.outcome.reply.is_empty() => {
                ("NO_EFFECT", "The model changed nothing, and said nothing.".to_owned())
            }
            _ => return Ok(()),
        };
        let hint =
            "Check the permission rules, or make the instruction more specific. `--act-mode answer` asks a question.";
        Err(Setback::new(Code::LoopFailed, cause, Error::failed(message).hint(hint)))
    }
}

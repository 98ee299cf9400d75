//! Sub-agents. A model starts a batch of them, which run side by side and cannot change the user's files or start
//! others. Each is one run of a flow.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::flow::{self, Assignment, Manner, Outcome, Strategy};
use super::{Budget, Conversation, Emit, Flow, Project};
use crate::config;
use crate::error::{Context, Error, Result};
use crate::protocol::{Event, Level, Timestamp, short_id};
use crate::provider::Provider;
use crate::text;
use crate::threads::Locked;

const MAX_PER_BATCH: usize = 8;
const AT_ONCE: usize = 4;
/// For one message of the user's.
const MAX_PER_TURN: usize = 24;
pub const LOG_LINES: usize = 50;
const TIME_LIMIT: Duration = Duration::from_secs(1200);
const REPORT_BYTES: usize = 8000;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Trade {
    Explorer,
    Reviewer,
    Coder,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Errand {
    pub role: Trade,
    pub task: String,
}

impl Errand {
    fn assignment(&self) -> Assignment {
        let (flow, turns, tokens) = match self.role {
            Trade::Explorer => (Flow::Research, 20, 500_000),
            Trade::Reviewer => (Flow::Review, 15, 400_000),
            Trade::Coder => (Flow::Autopilot, 50, 2_000_000),
        };
        let (instruction, budget) = (self.task.clone(), Budget { turns, tokens });
        Assignment {
            flow,
            instruction,
            budget,
            manner: Manner::Proposal,
            strategy: Strategy::Worktree,
            ..Assignment::default()
        }
    }
}

/// On disk until each of its errands has a report.
#[derive(Serialize, Deserialize)]
pub struct Batch {
    pub id: String,
    pub at: Timestamp,
    pub errands: Vec<(Errand, Option<String>)>,
}

impl Batch {
    pub fn new(errands: Vec<Errand>) -> Self {
        Self { id: short_id(), at: Timestamp::now(), errands: errands.into_iter().map(|it| (it, None)).collect() }
    }

    pub fn path(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{}.batch", self.id))
    }

    /// The latest first.
    pub fn unfinished(folder: &Path) -> Vec<Self> {
        let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let paths = paths.filter(|path| path.extension().is_some_and(|it| it == "batch"));
        let mut batches: Vec<Self> =
            paths.filter_map(|path| serde_json::from_slice(&fs::read(path).ok()?).ok()).collect();
        batches.sort_by_key(|batch| std::cmp::Reverse(batch.at));
        batches
    }

    pub fn describe(&self) -> String {
        let done = self.errands.iter().filter(|(_, report)| report.is_some()).count();
        let left = self.errands.iter().find(|(_, report)| report.is_none()).map(|(errand, _)| errand.task.as_str());
        format!("{done} of {} done. Next: {}", self.errands.len(), text::headline(left.unwrap_or_default(), 60))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Activity {
    Waiting,
    Thinking,
    Working,
    Done,
    Failed,
    Stopped,
}

#[derive(Clone)]
pub struct Member {
    pub id: String,
    pub errand: Errand,
    pub activity: Activity,
    /// Its report, once it has one.
    pub summary: String,
    pub tokens: u64,
    pub log: VecDeque<String>,
    pub stop: CancellationToken,
}

/// Every sub-agent that this process has started.
#[derive(Clone, Default)]
pub struct Roster(Arc<Mutex<Vec<Member>>>);

impl Roster {
    pub fn members(&self) -> MutexGuard<'_, Vec<Member>> {
        self.0.locked()
    }

    fn hear(&self, at: usize, event: &Event) {
        let member = &mut self.members()[at];
        match event {
            Event::ToolStarted { .. } | Event::Phase { .. } => member.activity = Activity::Working,
            Event::ToolFinished { .. } | Event::StageStarted { .. } => member.activity = Activity::Thinking,
            Event::Usage { input, output, .. } => {
                member.tokens = member.tokens.saturating_add(input.saturating_add(*output))
            }
            _ => {}
        }
        member.log.extend(event.log_line().map(|(_, line)| text::headline(&line, 200)));
        member.log.drain(..member.log.len().saturating_sub(LOG_LINES));
    }
}

pub struct Smallfry {
    pub project: Rc<Project>,
    pub provider: Provider,
    pub roster: Roster,
    /// Where batches are kept.
    pub folder: PathBuf,
    pub cancel: CancellationToken,
    pub started: std::cell::Cell<usize>,
}

fn report(outcome: &Outcome) -> String {
    let reply = text::abridge(&outcome.reply, REPORT_BYTES);
    match (&outcome.setback, &outcome.attempt) {
        (Some(setback), _) => format!("It failed. {}\n{reply}", setback.error),
        (None, Some(hash)) => {
            format!("{reply}\n{} To take it, call `proposal_apply` with the id {}.", outcome.summary, hash.short())
        }
        (None, None) => reply.into_owned(),
    }
}

impl Smallfry {
    /// Runs the errands of `batch` that have no report yet. Returns all the reports.
    pub async fn run(&self, batch: Batch, emit: Emit<'_>) -> Result<String> {
        self.started.update(|count| count + batch.errands.len());
        if !(1..=MAX_PER_BATCH).contains(&batch.errands.len()) || self.started.get() > MAX_PER_TURN {
            return Err(Error::invalid(format!(
                "A call starts 1 to {MAX_PER_BATCH} agents, and a turn at most {MAX_PER_TURN}."
            )));
        }
        let (path, errands, batch) = (batch.path(&self.folder), batch.errands.clone(), RefCell::new(batch));
        let save = || {
            let mut whole = serde_json::to_value(&*batch.borrow()).context("save a batch")?;
            self.project.secrets.scrub(&mut whole);
            config::write_file(&path, whole.to_string().as_bytes())
        };
        save()?;
        let left = errands.into_iter().enumerate().filter(|(_, (_, report))| report.is_none());
        let hired: Vec<_> = left.map(|(at, (errand, _))| (at, self.hire(errand))).collect();
        let running = stream::iter(hired).for_each_concurrent(AT_ONCE, async |(at, member)| {
            let report = self.work(member, emit).await;
            batch.borrow_mut().errands[at].1 = report;
            // It would only be done again.
            let _ = save();
        });
        running.await;
        if self.cancel.is_cancelled() {
            return Err(Error::interrupted());
        }
        let _ = fs::remove_file(path);
        let section = |(errand, report): &(Errand, Option<String>)| {
            format!(
                "## The {}, on: {}\n{}\n\n",
                errand.role,
                text::headline(&errand.task, 100),
                report.as_deref().unwrap_or_default()
            )
        };
        Ok(batch.borrow().errands.iter().map(section).collect())
    }

    fn hire(&self, errand: Errand) -> usize {
        let (id, stop, mut members) =
            (format!("smallfry-{}", short_id()), self.cancel.child_token(), self.roster.members());
        members.push(Member {
            id,
            errand,
            activity: Activity::Waiting,
            summary: String::new(),
            tokens: 0,
            log: VecDeque::new(),
            stop,
        });
        members.len() - 1
    }

    /// Nothing, if the whole turn was interrupted.
    async fn work(&self, at: usize, emit: Emit<'_>) -> Option<String> {
        let Member { id, errand, stop, .. } = self.roster.members()[at].clone();
        emit(Event::note(Level::Info, format!("{id} ({}) starts: {}", errand.role, text::headline(&errand.task, 100))));
        let (roster, assignment, model) =
            (&self.roster, errand.assignment(), (self.provider.clone(), Conversation::unsaved()));
        let hear = |event| roster.hear(at, &event);
        let mut running = Box::pin(flow::run(&self.project, &assignment, Some(model), &hear, &stop));
        let outcome = match tokio::time::timeout(TIME_LIMIT, &mut running).await {
            Ok(outcome) => outcome,
            Err(_) => {
                stop.cancel();
                running.await
            }
        };
        let (activity, level, report) = match &outcome.setback {
            None => (Activity::Done, Level::Success, report(&outcome)),
            Some(_) if stop.is_cancelled() => {
                (Activity::Stopped, Level::Warning, "It was stopped before it finished.".to_owned())
            }
            Some(_) => (Activity::Failed, Level::Warning, report(&outcome)),
        };
        let member = &mut self.roster.members()[at];
        (member.activity, member.summary) = (activity, report.clone());
        emit(Event::note(level, format!("{id} {activity}, after {} tokens", text::brief_number(member.tokens))));
        (activity != Activity::Stopped || !self.cancel.is_cancelled()).then_some(report)
    }
}

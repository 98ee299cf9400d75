//! `work` and `resolve_conflict`: write a change in a shard, get it through verify and the hooks, and submit it.

use super::author::Author;
use super::job::{Job, Stop};
use super::program::Program;
use crate::agent::Role;
use crate::error::Result;
use crate::forge::ops::{AskSplit, ChangesetSubmit, Release, Remarks, ShardSave};
use crate::git::{Git, Merged};
use crate::protocol::{Check, CommitId, Event, Lane, Level, Phase, Task, message_for};
use crate::text;
use crate::workspace::{self, Checkout, Pool, Purpose, paths_of};

/// Times that an author writes within one claim: once, and then to mend what the checks find.
const ROUNDS: u32 = 4;
/// On a branch that fails anyway, the author may be unable to pass, so it is given less.
const ROUNDS_ON_RED: u32 = 2;

/// A task's checkout, on the branch's tip.
pub(super) struct Shard {
    git: Git,
    pub checkout: Checkout,
    pub base: CommitId,
    /// For the reviewer, about a conflict that has no markers.
    caution: Option<String>,
}

impl Shard {
    pub fn with_caution(&self, summary: &str) -> String {
        self.caution.as_deref().into_iter().chain([summary]).collect::<Vec<_>>().join("\n\n")
    }
}

pub(super) enum Problem {
    NoChange,
    Markers(Vec<String>),
    InSubmodules(Vec<String>),
    /// By the permission rules, in these words.
    Denied(String),
    /// Prepare or verify.
    Check(Check),
    Hook(Check),
}

impl Problem {
    pub fn describe(&self) -> String {
        match self {
            Self::NoChange => "No file has been changed, so the task is not done.".to_owned(),
            Self::Markers(files) => format!("Conflict markers are left in {}.", files.join(", ")),
            Self::InSubmodules(paths) => format!(
                "Work inside a submodule cannot be part of this repo's change. Undo it in {}.",
                paths.join(", ")
            ),
            Self::Denied(objection) => objection.clone(),
            Self::Check(check) => check.report(),
            Self::Hook(check) => format!("A commit hook refused the change:\n{}", check.output),
        }
    }
}

pub(super) struct Passed {
    head: CommitId,
    verify: Option<Check>,
}

impl Job {
    pub(super) async fn make_change(&self) -> Result<(), Stop> {
        let task: Task = self.claim.ask.payload_as()?;
        let (shard, notes) = self.open_shard(&task).await?;
        let result = self.write_and_submit(&shard, &task, &notes).await;
        // If this fails, the checkout stays marked, and its work is rescued before anyone else has it.
        if result.is_ok() || self.save_draft(&shard).await.is_ok() {
            shard.checkout.mark_saved();
        }
        result
    }

    /// Checks out the task's work so far on the branch's tip. With what its author has to be told.
    pub(super) async fn open_shard(&self, task: &Task) -> Result<(Shard, Vec<String>), Stop> {
        let git = self.fetch(self.claim.lane.head.as_ref().as_slice()).await?;
        let base = git.tip(&self.claim.repo.settings.branch)?;
        let shard = Shard { checkout: self.checkout(&self.claim.repo, Purpose::Work)?, git, base, caution: None };
        let lane = self.adopt_rescued_work(&shard.git).await?;
        let start = match &lane.head {
            Some(head) => workspace::merge(&shard.git, &shard.git.parent_of(head)?, head, &shard.base)?,
            None => Merged { tree: shard.git.tree_of(&shard.base)?, conflicts: Vec::new() },
        };
        if let Some(failed) = self.fill_and_prepare(&shard.checkout, &shard.base, start.tree).await? {
            return Err(self.branch_is_red(&shard.base, &failed));
        }
        shard.checkout.mark_unsaved(Pool::rescue_ref(&lane), &shard.base)?;

        let mut notes = self.notes_for_author(&lane, task, &start);
        let caution = unmarked_conflicts(&shard, &lane, &start)?;
        notes.extend(caution.iter().map(|caution| format!("{caution} Decide which is right, and put it in place.")));
        Ok((Shard { caution, ..shard }, notes))
    }

    /// Makes what a dead worker left in this Lane the shard's head.
    async fn adopt_rescued_work(&self, git: &Git) -> Result<Lane> {
        let name = Pool::rescue_ref(&self.claim.lane);
        let Some(head) = git.find_ref(&name) else { return Ok(self.claim.lane.clone()) };
        let lane = self.deliver(ShardSave { ticket: self.claim.ticket(), head }).await?;
        git.delete_refs([name.as_str()])?;
        self.note(Level::Info, "carrying on from the files that were left unsaved");
        Ok(lane)
    }

    /// Returns the Lane, unless there was nothing to save.
    pub(super) async fn save_draft(&self, shard: &Shard) -> Result<Option<Lane>> {
        match shard.checkout.draft(&shard.base)? {
            Some(head) => self.deliver(ShardSave { ticket: self.claim.ticket(), head }).await.map(Some),
            None => Ok(None),
        }
    }

    /// False if there was nothing to save.
    pub(super) async fn save_and_go_on(&self, shard: &Shard) -> Result<bool> {
        let saved = self.save_draft(shard).await?;
        saved.iter().try_for_each(|lane| shard.checkout.mark_unsaved(Pool::rescue_ref(lane), &shard.base))?;
        Ok(saved.is_some())
    }

    fn notes_for_author(&self, lane: &Lane, task: &Task, start: &Merged) -> Vec<String> {
        let mut notes = Vec::new();
        if lane.head.is_some() {
            notes.push(format!("Earlier work on this task is already in the files: {}.", text::some_of(&lane.scope)));
        }
        notes.extend(task.background.as_ref().map(|gist| format!("Background:\n{gist}")));
        notes.extend(task.feedback.clone());
        notes
            .extend(self.claim.ask.reason.as_ref().map(|reason| format!("The last attempt ended like this: {reason}")));
        if !start.conflicts.is_empty() {
            notes.push(format!(
                "Other changes landed in the meantime, and conflict with this one in: {}. Edit those files so that both \
                 this task and what landed are kept, and remove every conflict marker.",
                start.conflicts.join(", "),
            ));
        }
        notes
    }

    async fn write_and_submit(&self, shard: &Shard, task: &Task, notes: &[String]) -> Result<(), Stop> {
        let emit = |event| self.emit(event);
        let mut author = Author::new(self, &shard.checkout, task, notes, &emit).await?;
        let (mut round, mut feedback, mut was_idle) = (0, None, false);
        let mut message = task.message.clone().unwrap_or_else(|| message_for(&task.description));
        loop {
            round += 1;
            self.enter(Phase::Working);
            let said = author.write(feedback.as_deref()).await?;
            if let Some(tasks) = author.subtasks(&said) {
                // Whatever it had begun stays in the shard.
                self.save_draft(shard).await?;
                let posted = self.deliver(AskSplit { ticket: self.claim.ticket(), tasks }).await?;
                let ids = Vec::from_iter(posted.iter().map(|ask| ask.id.to_string()));
                self.note(Level::Success, format!("split into {}", ids.join(", ")));
                return Ok(());
            }
            if author.only_plans() {
                if round >= ROUNDS {
                    return Err(Stop::Release(Release::Stuck("The model did not split the task.".to_owned())));
                }
                feedback = Some("Finish by splitting the task.".to_owned());
                continue;
            }
            if self.claim.repo.hub.is_some() && self.claim.repo.settings.verify.is_some() {
                // Verify may take long. Meanwhile others can see the change, and carry on if this machine is lost.
                self.save_and_go_on(shard).await?;
            }
            let summary = take_subject(&said, &mut message);
            let changed =
                || Ok(paths_of(&shard.git.changes(shard.git.tree_of(&shard.base)?, shard.checkout.snapshot()?)?));
            if let Some(insights) = author.late_insights(changed)? {
                (round, feedback) = (round - 1, Some(insights));
                continue;
            }
            let problem = match self.check_change(shard, &message).await? {
                Ok(passed) => {
                    return Ok(self.submit(passed, shard.with_caution(&summary)).await?);
                }
                Err(problem) => problem,
            };
            let red = if matches!(problem, Problem::Check(_)) {
                self.baseline_failure(&self.claim.repo, &shard.base).await?
            } else {
                None
            };
            let is_idle = matches!(problem, Problem::NoChange);
            feedback = Some(match red {
                Some(red) if round >= ROUNDS_ON_RED => return Err(self.branch_is_red(&shard.base, &red)),
                Some(_) => {
                    format!("{}\n\nIt also fails without your change. Fix what your task covers.", problem.describe())
                }
                None if is_idle && was_idle => {
                    let said = Some(summary)
                        .filter(|said| !said.is_empty())
                        .map(|said| format!(" It said: {}", text::abridge(&said, 2000)));
                    return Err(Stop::Release(Release::Stuck(format!(
                        "The agent made no change.{}",
                        said.unwrap_or_default()
                    ))));
                }
                None if round >= ROUNDS => {
                    return Err(Stop::Release(Release::Stuck(format!("After {round} tries: {}", problem.describe()))));
                }
                None => format!("{}\n\nFix that.", problem.describe()),
            });
            was_idle = is_idle;
        }
    }

    /// Commits the checkout's files if they pass everything that a change must.
    pub(super) async fn check_change(&self, shard: &Shard, message: &str) -> Result<Result<Passed, Problem>> {
        let Shard { git, checkout, base, .. } = shard;
        let (base_tree, mut tree) = (git.tree_of(base)?, checkout.snapshot()?);
        let edited = checkout.edited_submodules();
        if !edited.is_empty() {
            return Ok(Err(Problem::InSubmodules(edited)));
        }
        if tree == base_tree {
            return Ok(Err(Problem::NoChange));
        }
        if self.worker.options.program.as_ref().is_none_or(Program::is_an_agent)
            && let Some(objection) =
                self.toolbox(Role::Author, checkout)?.objection_to(&paths_of(&git.changes(base_tree, tree)?))
        {
            return Ok(Err(Problem::Denied(objection)));
        }
        let unresolved = git.unresolved_files(base_tree, tree)?;
        if !unresolved.is_empty() {
            return Ok(Err(Problem::Markers(unresolved)));
        }
        match self.prepare(checkout, base, tree, false).await? {
            Ok(prepared) => tree = prepared,
            Err(failed) => return Ok(Err(Problem::Check(failed))),
        }
        let verify = match self.verify(checkout, tree).await? {
            Some(failed) if !failed.passed => return Ok(Err(Problem::Check(failed))),
            verify => verify,
        };
        Ok(match checkout.commit(base, message).await? {
            // A hook that formats files makes a commit that verify has not seen.
            Ok(head) if git.tree_of(&head)? != tree => Ok(Passed { head, verify: None }),
            Ok(head) => Ok(Passed { head, verify }),
            Err(refused) => {
                let refused = self.without_secrets(checkout, refused)?;
                self.emit(Event::Checked { check: refused.clone() });
                Err(Problem::Hook(refused))
            }
        })
    }

    pub(super) async fn submit(&self, passed: Passed, summary: String) -> Result<()> {
        let model = self.worker.model.get().map(|connected| connected.model.label());
        let model = self.worker.options.program.as_ref().map(Program::label).or(model).unwrap_or_default();
        let remarks = Remarks { summary, verify: passed.verify, model };
        let request = ChangesetSubmit { ticket: self.claim.ticket(), head: passed.head, remarks };
        let submitted = self.deliver(request).await?;
        self.note(Level::Success, format!("submitted {} for review as {}", submitted.head.short(), submitted.review));
        Ok(())
    }
}

/// A conflict with no markers looks resolved, so the author and then the reviewer are told of it.
fn unmarked_conflicts(Shard { git, base, .. }: &Shard, lane: &Lane, start: &Merged) -> Result<Option<String>> {
    let Some(head) = lane.head.as_ref().filter(|_| !start.conflicts.is_empty()) else { return Ok(None) };
    let marked = git.unresolved_files(git.tree_of(base)?, start.tree)?;
    let unmarked: Vec<_> = start.conflicts.iter().filter(|path| !marked.contains(path)).cloned().collect();
    Ok((!unmarked.is_empty()).then(|| {
        format!(
            "The merge kept one side of {}, with no markers: such a file is binary, or one side deleted or moved it. \
             What landed is in commit {}, and the task's own version in {}.",
            text::some_of(&unmarked),
            base.short(),
            head.short(),
        )
    }))
}

/// If an author's last line names the commit's subject, puts that in `message`. Returns the rest of what it said.
fn take_subject(said: &str, message: &mut String) -> String {
    let (rest, last) = said.trim().rsplit_once('\n').unwrap_or(("", said.trim()));
    match last.trim_matches('`').strip_prefix("Subject: ").map(|subject| text::headline(subject, 100)) {
        Some(subject) if !subject.is_empty() => {
            *message = [subject.as_str()].into_iter().chain(message.lines().skip(1)).collect::<Vec<_>>().join("\n");
            rest.trim().to_owned()
        }
        _ => said.trim().to_owned(),
    }
}

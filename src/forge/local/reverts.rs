//! Rolling back what has landed. Each revert is a change like any other, which the person who orders it approves.

use std::collections::{HashMap, HashSet};

use serde_json::json;

use super::Op;
use super::brakes::braked;
use super::steering::Helm;
use crate::error::{Error, ErrorKind, Result};
use crate::forge::ops::Steered;
use crate::git::{CommitInfo, Git};
use crate::protocol::{
    AgentId, Ask, AskId, AskKind, AskStatus, CommitId, EntryType, Lane, LaneId, LaneStatus, Outcome, Slug, Task,
    Timestamp, Verdict, landed_tasks, limits, to_payload,
};
use crate::store::AskRecord;
use crate::text;

/// Reverts go ahead of the changes that wait.
const PRIORITY: i64 = 1000;

/// What has landed, the latest first, and the Lanes from which more may.
pub(super) struct Work {
    commits: Vec<CommitId>,
    lanes: Vec<Lane>,
}

impl Op<'_> {
    /// By commit, and by the task that it landed, its latest revert that has not been reverted in turn.
    pub(super) fn reverts(&self, repo: &Slug) -> Result<HashMap<String, Ask>> {
        let mut reverts = HashMap::<String, Ask>::new();
        for roll in self.tx.steering_entries(repo, &[EntryType::Roll])?.into_iter().rev() {
            let [commit, id] = ["commit", "revert"].map(|key| roll.payload[key].as_str().unwrap_or_default());
            let is_undone = reverts.get(id).is_some_and(|it| it.outcome == Some(Outcome::Done));
            let Some(revert) = self.ask(repo, id).ok().filter(|_| !is_undone) else { continue };
            for name in [commit, &roll.ask] {
                reverts.entry(name.to_owned()).or_insert_with(|| revert.ask.clone());
            }
        }
        Ok(reverts)
    }

    /// Marks the work that `landing` undoes, or brings back. A split task is reverted when all of its parts are.
    pub(super) fn mark_reverted_by(&self, landing: &Ask) -> Result<()> {
        let (repo, mut lane) = (&landing.repo, landing.lane.clone());
        let rolls = self.tx.steering_entries(repo, &[EntryType::Roll])?;
        while let Some(roll) = rolls.iter().find(|roll| roll.payload["lane"] == *lane && !roll.lane.is_root()) {
            let reverts = self.reverts(repo)?;
            let is_reverted =
                |lane: &Lane| lane.task.as_ref().and_then(|task| reverts.get(&**task)?.outcome) == Some(Outcome::Done);
            for id in self.tx.lanes_above(repo, &roll.lane)?.into_iter().filter(|id| !id.is_root()) {
                let whole = self.lane(repo, &id)?;
                let parts = if whole.landed.is_some() { vec![id] } else { self.tx.lanes_under(repo, &id)? };
                let mut parts = parts.iter().map(|id| self.lane(repo, id)).collect::<Result<Vec<_>>>()?;
                parts.retain(|part| part.landed.is_some());
                let status = if parts.iter().all(is_reverted) { LaneStatus::Reverted } else { LaneStatus::Merged };
                if whole.status.has_landed() && whole.status != status && !parts.is_empty() {
                    self.tx.save_lane(&Lane { status, ..whole })?;
                }
            }
            lane = roll.lane.clone();
        }
        Ok(())
    }
}

impl Helm<'_> {
    fn git(&self) -> Result<(Git, CommitId)> {
        let git = Git::open(&self.repo.git_dir)?;
        git.tip(&self.repo.settings.branch).map(|tip| (git, tip))
    }

    /// By their trailers, which outlast a rebase. The latest first.
    fn commits_of(&self, lanes: impl Iterator<Item = Lane>) -> Result<Vec<CommitId>> {
        let ((git, tip), mut commits) = (self.git()?, Vec::new());
        let mut tasks = HashSet::<_>::from_iter(lanes.filter_map(|lane| lane.landed.and(lane.task)));
        let mut log = git.log(None, &tip)?;
        while let Some(commit) = (!tasks.is_empty()).then(|| log.next()).flatten().transpose()? {
            let (ours, others): (Vec<_>, Vec<_>) = landed_tasks(&commit.message).partition(|task| tasks.remove(task));
            if !ours.is_empty() && !others.is_empty() {
                return Err(Error::conflict(format!(
                    "It has been squashed with other work, in {}.",
                    commit.id.short()
                ))
                .hint("Roll that commit, or post a task that undoes this part."));
            }
            commits.extend((!ours.is_empty()).then_some(commit.id));
        }
        Ok(commits)
    }

    pub fn work_named(&self, name: &str) -> Result<Work> {
        let (op, slug) = (self.op, &self.repo.slug);
        let lane = match op.lane_or_task(slug, name) {
            Err(error) if error.kind == ErrorKind::NotFound => {
                let missing = Error { message: format!("No Lane or commit matches `{name}`."), ..error };
                let is_a_hash = name.len() >= 4 && name.chars().all(|c| c.is_ascii_hexdigit());
                let git = self.git()?.0;
                return is_a_hash
                    .then(|| git.resolve(name))
                    .flatten()
                    .map(|commit| Work { commits: vec![commit], lanes: Vec::new() })
                    .ok_or(missing);
            }
            lane => lane?,
        };
        if lane.id.is_root() {
            return Err(Error::invalid("The whole repo cannot be rolled back.").hint("Use `--by` and `--since`."));
        }
        let family =
            op.tx.lanes_under(slug, &lane.id)?.iter().map(|id| op.lane(slug, id)).collect::<Result<Vec<_>>>()?;
        Ok(Work { commits: self.commits_of(family.into_iter())?, lanes: vec![lane] })
    }

    pub fn work_by(&self, agent: &AgentId, since: Timestamp) -> Result<Work> {
        let (tx, slug, own) = (&self.op.tx, &self.repo.slug, self.op.lanes_written_by(&self.repo, agent)?);
        let recent = HashSet::<_>::from_iter(tx.lanes_landed_since(slug, since)?);
        let lanes = tx.lanes(slug)?.into_iter().filter(|lane| own.contains(&*lane.id));
        let (landed, others): (Vec<_>, _) = lanes.partition(|lane| recent.contains(&lane.id));
        Ok(Work { commits: self.commits_of(landed.into_iter())?, lanes: others })
    }

    pub fn roll(&self, Work { mut commits, lanes }: Work) -> Result<Steered> {
        commits.retain(|commit| self.only.is_none_or(|only| only.contains(commit)));
        if commits.len() > limits::REVERTS {
            return Err(Error::invalid(format!("That is over the limit of {} reverts.", limits::REVERTS))
                .hint("Give a later `--since`."));
        }
        let ((git, tip), earlier, mut steered) = (self.git()?, self.op.reverts(&self.repo.slug)?, Steered::default());
        let (mut touched, branch) = (HashMap::new(), &self.repo.settings.branch);
        for id in commits {
            let commit = git.commit_info(&id)?;
            let named =
                format!("{} \"{}\"", id.short(), text::headline(commit.message.lines().next().unwrap_or_default(), 60));
            if commit.parents.len() != 1 || git.log(Some(&tip), &id)?.next().is_some() {
                return Err(Error::invalid(format!(
                    "{named} is a merge or the first commit, or is not on `{branch}`."
                ))
                .hint("Post a task that undoes it."));
            }
            let task = landed_tasks(&commit.message).next();
            let earlier = earlier.get(&*id).or_else(|| earlier.get(&**task.as_ref()?));
            if let Some(revert) = earlier.filter(|it| it.outcome != Some(Outcome::Failed)) {
                let yet = if revert.outcome.is_none() { ", which has not landed yet" } else { "" };
                steered.effects.push(format!("{named} has been rolled back already, by {}{yet}.", revert.id));
            } else if !steered.commits.contains(&id) {
                steered.effects.push(format!("{named} is reverted."));
                steered.commits.push(id);
                if !self.is_trial {
                    let revert = self.revert(&git, &commit, task, &mut touched)?;
                    earlier.iter().try_for_each(|failed| self.pass_on_dependants(failed, &revert))?;
                    steered.asks.push(revert);
                }
            }
        }
        if steered.commits.is_empty() {
            let none = format!("None of it is on `{branch}`.");
            let why =
                if steered.effects.is_empty() { none } else { text::abridge(&steered.effects.join(" "), 1000).into() };
            return Err(Error::conflict(format!("There is nothing to roll back. {why}")).hint("See `zz ps --all`."));
        }
        // What is left of that work would otherwise land on top of its reverts.
        for lane in lanes.into_iter().filter(|lane| lane.status == LaneStatus::Active) {
            steered.effects.extend(self.hold(lane)?);
        }
        let root = self.op.lane(&self.repo.slug, &LaneId::root())?;
        steered
            .effects
            .extend(root.status.is_braked().then(|| format!("The reverts wait. {}", braked(&root).with_hint())));
        Ok(steered)
    }

    fn pass_on_dependants(&self, failed: &Ask, revert: &AskId) -> Result<()> {
        for mut waiting in self.op.tx.dependants_of(failed)?.into_iter().filter(|it| it.status == AskStatus::Blocked) {
            waiting.depends_on.iter_mut().filter(|id| **id == failed.id).for_each(|id| id.clone_from(revert));
            self.op.reopen(&mut waiting)?;
            self.op.tx.update_ask(&waiting).and_then(|()| self.op.tx.index_dependencies(&waiting))?;
        }
        Ok(())
    }

    /// It lands after the reverts that have `touched` its files.
    fn revert(
        &self,
        git: &Git,
        commit: &CommitInfo,
        task: Option<AskId>,
        touched: &mut HashMap<String, AskId>,
    ) -> Result<AskId> {
        let (op, repo) = (self.op, &self.repo);
        let subject = text::headline(commit.message.lines().next().unwrap_or_default(), 200);
        let why = text::abridge(self.reason, 2000);
        let message =
            format!("Revert \"{subject}\"\n\nThis reverts commit {}.\n\n{why}", commit.id).trim_end().to_owned();
        let fresh = op.new_ask(repo, LaneId::root(), AskKind::Work, to_payload(&Task::new(&message)));
        let mut ask = AskRecord::from(op.insert(Ask { priority: PRIORITY, ..fresh })?);
        op.lane_for_work(repo, &mut ask)?;
        // On the commit itself, so that the merge queue takes just that out of the branch as it then is.
        let (before, author) = (git.tree_of(&git.parent_of(&commit.id)?)?, git.person_for(&op.caller.agent));
        let head = git.commit(before, Some(&commit.id), &author, &message)?;
        let submitted = op.submit(repo, git, &mut ask, head, Default::default())?;

        let (lane, mut landing) = (op.lane(&repo.slug, &submitted.lane)?, op.ask(&repo.slug, &submitted.submit)?);
        let before =
            HashSet::<_>::from_iter(lane.scope.iter().filter_map(|path| touched.insert(path.clone(), ask.id.clone())));
        landing.depends_on.extend(before);
        op.tx.update_ask(&landing).and_then(|()| op.tx.index_dependencies(&landing))?;
        let mut review = op.ask(&repo.slug, &submitted.review)?;
        if op.check_may_approve(repo, &review).is_ok() {
            op.conclude(&mut review, Verdict::Grant, false, "It was rolled back.")?;
        }
        let original = task.and_then(|task| op.lane_or_task(&repo.slug, &task).ok());
        let about = json!({ "commit": commit.id, "revert": ask.id, "lane": lane.id });
        self.record(
            EntryType::Roll,
            original.as_ref(),
            &format!("{} is reverted by {}.", commit.id.short(), ask.id),
            about,
        )?;
        Ok(ask.ask.id)
    }
}

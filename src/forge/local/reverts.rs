//! Rolling back what has landed. Each revert is a change like any other, which the person who orders it approves.

use std::collections::{HashMap, HashSet};

use serde_json::json;

use super::brakes::braked;
use super::steering::Helm;
use crate::error::{Error, ErrorKind, Result};
use crate::forge::ops::Steered;
use crate::git::{CommitInfo, Git};
use crate::protocol::{
    AgentId, Ask, AskId, AskKind, CommitId, EntryType, Lane, LaneId, Outcome, Task, Timestamp, Verdict, landed_tasks,
    limits, to_payload,
};
use crate::store::AskRecord;
use crate::text;

/// Reverts go ahead of the changes that wait.
const PRIORITY: i64 = 1000;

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

    pub fn commits_named(&self, name: &str) -> Result<Vec<CommitId>> {
        let (op, slug) = (self.op, &self.repo.slug);
        let lane = match op.lane_or_task(slug, name) {
            Err(error) if error.kind == ErrorKind::NotFound => {
                let missing = Error { message: format!("No Lane or commit matches `{name}`."), ..error };
                let is_a_hash = name.len() >= 4 && name.chars().all(|c| c.is_ascii_hexdigit());
                let git = self.git()?.0;
                return is_a_hash.then(|| git.resolve(name)).flatten().map(|commit| vec![commit]).ok_or(missing);
            }
            lane => lane?,
        };
        if lane.id.is_root() {
            return Err(Error::invalid("The whole repo cannot be rolled back.").hint("Use `--by` and `--since`."));
        }
        let family =
            op.tx.lanes_under(slug, &lane.id)?.iter().map(|id| op.lane(slug, id)).collect::<Result<Vec<_>>>()?;
        self.commits_of(family.into_iter())
    }

    /// Without the reverts that it has ordered.
    pub fn commits_by(&self, agent: &AgentId, since: Timestamp) -> Result<Vec<CommitId>> {
        let (tx, slug) = (&self.op.tx, &self.repo.slug);
        let rolls = tx.steering_entries(slug, &[EntryType::Roll])?;
        let reverts = HashSet::<_>::from_iter(rolls.iter().filter_map(|roll| roll.payload["lane"].as_str()));
        let recent = HashSet::<_>::from_iter(tx.lanes_landed_since(slug, since)?);
        let is_meant = |lane: &Lane| {
            lane.agent.as_ref() == Some(agent) && recent.contains(&lane.id) && !reverts.contains(&*lane.id)
        };
        self.commits_of(tx.lanes(slug)?.into_iter().filter(is_meant))
    }

    /// By commit, and by the task that it landed, the reverts that have landed or still may.
    fn earlier_reverts(&self) -> Result<HashMap<String, AskId>> {
        let mut earlier = HashMap::new();
        for roll in self.op.tx.steering_entries(&self.repo.slug, &[EntryType::Roll])? {
            let [commit, revert] = ["commit", "revert"].map(|key| roll.payload[key].as_str().unwrap_or_default());
            if self.op.ask(&self.repo.slug, revert).is_ok_and(|ask| ask.outcome != Some(Outcome::Failed)) {
                earlier.extend([commit, &roll.ask].map(|name| (name.to_owned(), revert.into())));
            }
        }
        Ok(earlier)
    }

    pub fn roll(&self, commits: Vec<CommitId>) -> Result<Steered> {
        if commits.len() > limits::REVERTS {
            return Err(Error::invalid(format!("That is over the limit of {} reverts.", limits::REVERTS))
                .hint("Give a later `--since`."));
        }
        let ((git, tip), earlier, mut steered) = (self.git()?, self.earlier_reverts()?, Steered::default());
        let (mut touched, branch) = (HashMap::new(), &self.repo.settings.branch);
        for id in commits {
            let commit = git.commit_info(&id)?;
            let named =
                format!("{} {}", id.short(), text::headline(commit.message.lines().next().unwrap_or_default(), 60));
            if commit.parents.len() != 1 || git.log(Some(&tip), &id)?.next().is_some() {
                return Err(Error::invalid(format!(
                    "{named} is a merge or the first commit, or is not on `{branch}`."
                ))
                .hint("Post a task that undoes it."));
            }
            let task = landed_tasks(&commit.message).next();
            if let Some(revert) = earlier.get(&*id).or_else(|| earlier.get(&**task.as_ref()?)) {
                steered.effects.push(format!("{named} has been rolled back already, by {revert}."));
            } else if !steered.commits.contains(&id) {
                steered.effects.push(format!("{named} is reverted."));
                steered.commits.push(id);
                (!self.is_trial)
                    .then(|| self.revert(&git, &commit, task, &mut touched).map(|it| steered.asks.push(it)))
                    .transpose()?;
            }
        }
        if steered.commits.is_empty() {
            let none = format!("None of it is on `{branch}`.");
            let why =
                if steered.effects.is_empty() { none } else { text::abridge(&steered.effects.join(" "), 1000).into() };
            return Err(Error::conflict(format!("There is nothing to roll back. {why}")).hint("See `zz ps --all`."));
        }
        let root = self.op.lane(&self.repo.slug, &LaneId::root())?;
        steered
            .effects
            .extend(root.status.is_braked().then(|| format!("The reverts wait. {}", braked(&root).with_hint())));
        Ok(steered)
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

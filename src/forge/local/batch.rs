//! Making a batch: approved changes as a line of commits on the branch's tip. Only its first landing is claimed. The
//! others ride along, and stay open, so that nothing is to be put back if the batch comes to nothing.

use std::collections::HashMap;

use serde_json::json;

use super::landing::wait_for;
use super::{Op, Server};
use crate::error::Result;
use crate::forge::ops::{Candidate, LandPrepare, Landing, Serve};
use crate::git::{Git, Obstacle};
use crate::protocol::{
    AskId, AskKind, AskStatus, Class, CommitId, Policy, Proposal, Repo, Verdict, landed_message, landed_tasks, limits,
};
use crate::store::AskRecord;
use crate::{text, workspace};

/// A landing that has failed or lost so many workers goes alone, in case another change of its batch is the cause.
const TROUBLES_IN_COMPANY: u32 = 3;
const WORTH_A_PACK: usize = 5;

/// Why a change gets no commit.
enum Hitch {
    /// Without a commit when someone else has made the same change.
    Landed(Option<CommitId>),
    Conflicts(Vec<String>),
    Obstacle(Obstacle),
}

/// What has landed on a branch, read from its trailers. They are the record that counts, as each is written in the
/// same step as its change.
pub(super) struct Trailers<'a> {
    git: &'a Git,
    tip: CommitId,
    since: HashMap<CommitId, HashMap<AskId, CommitId>>,
}

impl<'a> Trailers<'a> {
    pub fn new(git: &'a Git, repo: &Repo) -> Result<Self> {
        Ok(Self { git, tip: git.tip(&repo.settings.branch)?, since: HashMap::new() })
    }

    pub fn commit_of(&mut self, proposal: &Proposal) -> Result<Option<CommitId>> {
        if !self.since.contains_key(&proposal.base) {
            let mut landed = HashMap::new();
            for commit in self.git.log(Some(&proposal.base), &self.tip)? {
                let commit = commit?;
                landed.extend(landed_tasks(&commit.message).map(|task| (task, commit.id.clone())));
            }
            self.since.insert(proposal.base.clone(), landed);
        }
        Ok(self.since.get(&proposal.base).and_then(|landed| landed.get(&proposal.task)).cloned())
    }

    /// The change as a commit on `onto`. With `checks_the_checkout`, unless the user's checkout is in its way.
    fn commit(
        &mut self,
        repo: &Repo,
        proposal: &Proposal,
        onto: &CommitId,
        checks_the_checkout: bool,
    ) -> Result<Result<CommitId, Hitch>> {
        let git = self.git;
        if let Some(commit) = self.commit_of(proposal)? {
            return Ok(Err(Hitch::Landed(Some(commit))));
        }
        let merged = workspace::merge(git, &proposal.base, &proposal.head, onto)?;
        if !merged.conflicts.is_empty() {
            return Ok(Err(Hitch::Conflicts(merged.conflicts)));
        }
        if merged.tree == git.tree_of(onto)? {
            return Ok(Err(Hitch::Landed(None)));
        }
        if !repo.settings.policy.is_empty() {
            // Where the branch has moved a file, the change touches a path that its approval did not go by.
            let policy = Policy::of(&repo.settings)?;
            let own = workspace::paths_of(&git.changes(git.tree_of(&proposal.base)?, git.tree_of(&proposal.head)?)?);
            let (approved, mut paths) =
                (policy.for_paths(&own), workspace::paths_of(&git.changes(git.tree_of(onto)?, merged.tree)?));
            paths.retain(|path| policy.for_paths(std::slice::from_ref(path)) > approved);
            if !paths.is_empty() {
                return Ok(Err(Hitch::Conflicts(paths)));
            }
        }
        let (author, message) =
            (git.commit_info(&proposal.head)?.author, landed_message(&proposal.message, &proposal.task));
        let commit = match git.commit_as_the_user_would(merged.tree, onto, &author, &message) {
            Ok(commit) => commit,
            Err(error) if git.signs() => return Ok(Err(Hitch::Obstacle(Obstacle::Unsigned(error.message)))),
            Err(error) => return Err(error),
        };
        let obstacle =
            checks_the_checkout.then(|| git.obstacle(&repo.settings.branch, &self.tip, &commit)).transpose()?;
        Ok(obstacle.flatten().map_or(Ok(commit), |obstacle| Err(Hitch::Obstacle(obstacle))))
    }

    /// A later change that cannot go with those before it is left for its own turn.
    fn line_up(
        &mut self,
        repo: &Repo,
        asks: &[(AskRecord, String)],
        checks_each: bool,
    ) -> Result<Result<Vec<Candidate>, Hitch>> {
        let mut batch: Vec<Candidate> = Vec::new();
        for (ask, lane) in asks {
            let (proposal, onto) =
                (ask.payload_as::<Proposal>()?, batch.last().map_or(&self.tip, |last| &last.commit).clone());
            match self.commit(repo, &proposal, &onto, checks_each) {
                Ok(Ok(commit)) => batch.push(Candidate {
                    ask: ask.id.clone(),
                    lane: lane.clone(),
                    commit,
                    autonomous: proposal.autonomous,
                }),
                first if batch.is_empty() => return first.map(|hitch| hitch.map(|_| batch)),
                _ => {}
            }
        }
        // With no verify to waste, moving the branch is the first look at the user's checkout.
        let is_hasty =
            repo.settings.verify.is_none() && asks.iter().take(1).all(|(first, _)| first.candidate.is_none());
        let is_clear = checks_each
            || is_hasty
            || batch.last().is_none_or(|last| {
                matches!(self.git.obstacle(&repo.settings.branch, &self.tip, &last.commit), Ok(None))
            });
        if is_clear { Ok(Ok(batch)) } else { self.line_up(repo, asks, true) }
    }
}

impl Op<'_> {
    /// `first` and the approved landings that could go with it.
    pub(super) fn riding_with(&self, first: AskRecord, most: u64) -> Result<Vec<AskRecord>> {
        let mut asks = vec![first];
        for ask in self.tx.open_asks(&asks[0].repo, Class::Land, None, most)? {
            asks.extend(self.is_approved(&ask)?.then_some(ask));
        }
        Ok(asks)
    }
}

impl Serve<LandPrepare> for Server {
    fn serve(&self, request: LandPrepare) -> Result<Landing> {
        let ticket = &request.ticket;
        let (repo, asks) = self.read(|op| {
            let (repo, first) = op.approved(ticket)?;
            let is_alone = first.attempts > 1 || first.lost_workers >= TROUBLES_IN_COMPANY;
            let asks = op.riding_with(first, if is_alone { 0 } else { limits::BATCH - 1 })?;
            let named = |ask: AskRecord| op.lane(&ask.repo, &ask.lane).map(|lane| (ask, lane.name));
            Ok((repo, asks.into_iter().map(named).collect::<Result<Vec<_>>>()?))
        })?;
        let git = Git::open(&repo.git_dir)?;
        let git = if self.shared.hub.is_some() && !git.signs() { git.committing_as_zz()? } else { git };
        // No other process is moving the branch during a write. What cannot be taken back now shows as an obstacle.
        self.write(|_| Ok(git.take_back_broken_landing(&repo.settings.branch).is_ok()))?;
        // Git has to see what it signs.
        let git = if asks.len() >= WORTH_A_PACK && !git.signs() { git.holding_objects() } else { git };
        let mut trailers = Trailers::new(&git, &repo)?;
        let batch = match trailers.line_up(&repo, &asks, false)? {
            Ok(batch) => batch,
            Err(Hitch::Landed(commit)) => {
                return self.settle(ticket, |op, ask| op.mark_landed(&repo, ask, commit.as_ref()));
            }
            Err(Hitch::Conflicts(paths)) => {
                return self.settle(ticket, |op, ask| op.send_to_be_resolved(&repo, ask, &paths));
            }
            Err(Hitch::Obstacle(obstacle)) => {
                let (wait, reason) = wait_for(&git, &repo, obstacle, &[])?;
                // Had it gone before the fingerprint was taken, nothing would end the wait.
                match trailers.line_up(&repo, &asks[..1], true)? {
                    Ok(batch) => batch,
                    Err(_) => return self.settle(ticket, |op, ask| op.block(ask, wait, reason)),
                }
            }
        };
        git.write_pack()?;
        self.write(|op| {
            op.held(ticket)?;
            for candidate in &batch {
                let ask = op.ask(&repo.slug, &candidate.ask)?;
                if ask.id == ticket.id || ask.status == AskStatus::Open {
                    op.tx.update_ask(&AskRecord { candidate: Some(candidate.commit.clone()), ..ask })?;
                }
            }
            Ok(())
        })?;
        Ok(Landing::Verify { repo: Box::new(repo), tip: trailers.tip, batch })
    }
}

impl Op<'_> {
    fn send_to_be_resolved(&self, repo: &Repo, ask: &mut AskRecord, paths: &[String]) -> Result<()> {
        let reason = format!("It conflicts with `{}` in {}.", repo.settings.branch, text::some_of(paths));
        self.answer(ask, Verdict::Deny, json!({ "reason": reason, "conflicts": paths }))?;
        // Another change landing first is no failure of this one's, but it cannot go on for ever.
        let attempts = self.attempts_so_far(ask)?.saturating_sub(1);
        let earlier = self.steps(ask)?.iter().filter(|step| step.kind == AskKind::ResolveConflict).count();
        let feedback = format!("{reason}{}", self.intents_behind(repo, ask, paths)?);
        let mut next = AskRecord::from(self.send_back(ask, AskKind::ResolveConflict, &feedback, attempts)?);
        if earlier > 0 && earlier % limits::CONFLICTS == 0 {
            self.give_up(
                &mut next,
                format!("It was resolved {earlier} times, and other changes landed first each time. {reason}"),
            )?;
        }
        Ok(())
    }

    /// What the commits that a change conflicts with were for.
    fn intents_behind(&self, repo: &Repo, ask: &AskRecord, paths: &[String]) -> Result<String> {
        let (git, proposal, mut intents) = (Git::open(&repo.git_dir)?, ask.payload_as::<Proposal>()?, Vec::new());
        let versions =
            |tree| paths.iter().take(20).map(|path| git.entry(tree, path.as_bytes())).collect::<Result<Vec<_>>>();
        for commit in git.log(Some(&proposal.base), &git.tip(&repo.settings.branch)?)?.take(1000) {
            let commit = commit?;
            let Some(Ok(parent)) = commit.parents.first().map(|parent| git.tree_of(parent)) else { continue };
            if intents.len() < 10 && versions(commit.tree)? != versions(parent)? {
                let task = landed_tasks(&commit.message).find_map(|task| self.ask(&repo.slug, &task).ok());
                let intent = task.as_ref().map_or(commit.message.as_str(), |task| task.description());
                intents.push(format!("\n- {}: {}", commit.id.short(), text::abridge(intent.trim(), 1500)));
            }
        }
        Ok(if intents.is_empty() { String::new() } else { format!(" What landed there was for:{}", intents.concat()) })
    }
}

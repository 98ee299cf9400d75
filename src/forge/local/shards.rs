//! A task's commits: saved as it goes, and submitted for review.

use serde_json::json;

use super::{Op, Server};
use crate::error::{Error, Result};
use crate::forge::ops::{ChangesetSubmit, Remarks, Serve, ShardSave, Submitted};
use crate::git::Git;
use crate::protocol::{Ask, AskId, AskKind, CommitId, Lane, Proposal, Repo, Verdict, limits, to_payload};
use crate::store::AskRecord;
use crate::text;

/// Keeps a reviewed commit from git's garbage collection, wherever the shard goes next.
pub(super) fn review_ref(review: &AskId) -> String {
    format!("refs/zz/reviews/{review}")
}

impl Serve<ShardSave> for Server {
    fn serve(&self, request: ShardSave) -> Result<Lane> {
        self.once(|op| {
            let (repo, ask) = op.held(&request.ticket)?;
            op.save_shard(&Git::open(&repo.git_dir)?, &ask, &request.head)
        })
    }
}

impl Serve<ChangesetSubmit> for Server {
    fn serve(&self, request: ChangesetSubmit) -> Result<Submitted> {
        self.once(|op| {
            let (repo, mut ask) = op.held(&request.ticket)?;
            op.submit(&repo, &Git::open(&repo.git_dir)?, &mut ask, request.head, request.remarks)
        })
    }
}

impl Op<'_> {
    pub(super) fn submit(
        &self,
        repo: &Repo,
        git: &Git,
        ask: &mut AskRecord,
        head: CommitId,
        remarks: Remarks,
    ) -> Result<Submitted> {
        let Remarks { summary, verify, model } = remarks;
        let (base, commit) = (git.parent_of(&head)?, git.commit_info(&head)?);
        limits::check_text("commit message", &commit.message)?;
        if commit.tree == git.tree_of(&base)? {
            return Err(
                Error::invalid("The change is empty.").hint("Stage your change with `git add -A`, then submit.")
            );
        }
        let unresolved = git.unresolved_files(git.tree_of(&base)?, commit.tree)?;
        if !unresolved.is_empty() {
            return Err(Error::invalid(format!("Conflict markers are left in {}.", text::some_of(&unresolved)))
                .hint("Resolve them, then submit again."));
        }
        let lane = self.save_shard(git, ask, &head)?;
        // They count once this lands, so its reviewer has to see them.
        let own = self.insights(&repo.slug)?.into_iter().filter(|it| it.lane == lane.id && !it.counts);
        let lessons: String = own.map(|it| format!("With it comes the {}\n", it.lesson)).collect();
        let proposal = Proposal {
            task: lane.task.unwrap_or_else(|| ask.id.clone()),
            description: lane.objective,
            base: base.clone(),
            head: head.clone(),
            message: commit.message,
            summary: lessons + &text::abridge(summary.trim(), 4000),
            verify,
            autonomous: !self.caller.is_person(),
        };
        let millis = ask.claimed_at.map(|since| self.now.duration_since(since).as_millis().max(0) as u64);
        let (reason, model) = (format!("submitted {}", head.short()), text::headline(&model, 200));
        let answer =
            json!({ "reason": reason, "base": base, "head": head, "lane": lane.id, "model": model, "millis": millis });
        self.answer(ask, Verdict::Complete, answer)?;
        let step = |kind| Ask {
            priority: ask.priority,
            work_lane: Some(lane.id.clone()),
            ..self.new_ask(repo, lane.id.clone(), kind, to_payload(&proposal))
        };
        let review = self.insert(step(AskKind::ChangesetReview))?.id;
        let submit = self.insert(Ask { depends_on: vec![review.clone()], ..step(AskKind::SubmitChangeset) })?.id;
        git.set_ref(&review_ref(&review), &head)?;
        self.tell_dependants(ask)?;
        Ok(Submitted { lane: lane.id, base, head, review, submit })
    }

    fn save_shard(&self, git: &Git, ask: &Ask, head: &CommitId) -> Result<Lane> {
        let Some(mut lane) = self.work_lane(ask)?.filter(|_| ask.kind.makes_a_change()) else {
            return Err(Error::invalid(format!("Ask {} is a `{}` Ask, which takes no change.", ask.id, ask.kind))
                .hint("Answer it with `zz ask answer`."));
        };
        let changes = git.changes(git.tree_of(&git.parent_of(head)?)?, git.tree_of(head)?)?;
        lane.scope = changes.iter().map(|change| change.path.to_string()).collect();
        lane.head = Some(head.clone());
        git.set_ref(&lane.shard_ref(), head)?;
        self.tx.save_lane(&lane)?;
        Ok(lane)
    }
}

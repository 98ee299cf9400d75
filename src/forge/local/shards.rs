//! A task's commits: saved as it goes, and submitted for review.

use serde_json::json;

use super::{Op, Server};
use crate::error::{Error, Result};
use crate::forge::ops::{ChangesetSubmit, Serve, ShardSave, Submitted};
use crate::git::Git;
use crate::protocol::{Ask, AskId, AskKind, CommitId, Lane, Proposal, Verdict, limits, to_payload};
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
        let ChangesetSubmit { ticket, head, summary, verify } = request;
        self.once(|op| {
            let (repo, mut ask) = op.held(&ticket)?;
            let git = Git::open(&repo.git_dir)?;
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
            let lane = op.save_shard(&git, &ask, &head)?;
            let proposal = Proposal {
                task: lane.task.unwrap_or_else(|| ask.id.clone()),
                description: lane.objective,
                base: base.clone(),
                head: head.clone(),
                message: commit.message,
                summary: text::abridge(summary.trim(), 4000).into_owned(),
                verify,
                autonomous: !op.caller.is_person(),
            };
            op.answer(
                &mut ask,
                Verdict::Complete,
                json!({ "reason": format!("submitted {}", head.short()), "base": base, "head": head }),
            )?;
            let step = |kind| Ask {
                priority: ask.priority,
                work_lane: Some(lane.id.clone()),
                ..op.new_ask(&repo, lane.id.clone(), kind, to_payload(&proposal))
            };
            let review = op.insert(step(AskKind::ChangesetReview))?.id;
            let submit = op.insert(Ask { depends_on: vec![review.clone()], ..step(AskKind::SubmitChangeset) })?.id;
            git.set_ref(&review_ref(&review), &head)?;
            op.tell_dependants(&ask)?;
            Ok(Submitted { lane: lane.id, base, head, review, submit })
        })
    }
}

impl Op<'_> {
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

//! Ending work that has not landed: for good by a veto, or recoverably by a drop.

use serde_json::json;

use super::Server;
use super::shards::review_ref;
use super::steering::Helm;
use crate::error::{Error, Result};
use crate::forge::ops::{LanePurge, Serve};
use crate::git::Git;
use crate::protocol::{Class, EntryType, Lane, LaneStatus, Role, Verdict, limits};
use crate::text;

fn has_landed(lane: &Lane) -> Error {
    Error::conflict(format!("It is too late: {} has landed.", lane.title())).hint(format!(
        "Revert it with `zz roll {} {}`.",
        lane.repo.name(),
        lane.name
    ))
}

impl Helm<'_> {
    pub fn veto(&self, id: &str) -> Result<Vec<String>> {
        let lane = self.lane(id)?;
        if lane.task.is_none() {
            return Err(
                Error::invalid(format!("{} is no change.", lane.title())).hint("Give an Ask's id, from `zz ps`.")
            );
        }
        let effect = format!("{} is vetoed, and cannot be retried.", lane.title());
        self.discard(lane, (LaneStatus::Vetoed, EntryType::Veto), effect)
    }

    pub fn drop_lane(&self, lane: Lane) -> Result<Vec<String>> {
        if lane.id.is_root() {
            return Err(Error::invalid("The repo's own Lane cannot be dropped.").hint("Use `zz hold` or `zz stop`."));
        }
        let days = limits::DROPPED_LIFE.as_secs() / 86_400;
        let task = lane.task.as_ref().map_or("<task>", |task| task);
        let effect =
            format!("{} is dropped. For {days} days, `zz ask retry {task}` brings its work back.", lane.title());
        self.discard(lane, (LaneStatus::Dropped, EntryType::Drop), effect)
    }

    /// The branch moves inside a transaction too, so this comes wholly before a landing or is refused.
    fn discard(
        &self,
        lane: Lane,
        (status, entry_type): (LaneStatus, EntryType),
        effect: String,
    ) -> Result<Vec<String>> {
        let (op, slug, mut effects) = (self.op, &self.repo.slug, vec![effect.clone()]);
        if [status, LaneStatus::Vetoed].contains(&lane.status) {
            return Err(Error::conflict(format!("{} is {} already.", lane.title(), lane.status)).hint("See `zz ps`."));
        }
        let live = op.tx.live_asks_under(slug, &lane.id)?;
        // A crash can leave a landing open although its commit is on the branch.
        for mut landing in live.iter().filter(|ask| ask.kind.class() == Class::Land && ask.work_lane.is_some()).cloned()
        {
            op.settle_if_landed(&self.repo, &mut landing)?;
        }
        if op.lane(slug, &lane.id)?.status.has_landed() {
            return Err(has_landed(&lane));
        }
        let reason = format!("It was {status}. {}", self.reason);
        for ask in live {
            let mut ask = op.ask(slug, &ask.id)?;
            ask.status.is_live().then(|| op.conclude(&mut ask, Verdict::Deny, false, reason.trim_end())).transpose()?;
        }
        for id in op.tx.lanes_under(slug, &lane.id)? {
            let part = op.lane(slug, &id)?;
            match part.status {
                LaneStatus::Merged => effects.push(format!("{} has landed, and stays.", part.title())),
                LaneStatus::Vetoed | LaneStatus::Reverted => {}
                _ => {
                    let files = (!part.scope.is_empty()).then(|| text::some_of(&part.scope));
                    effects.extend(files.map(|files| format!("The change to {files} does not land.")));
                    self.record(entry_type, Some(&part), &effect, json!({}))?;
                    op.tx.save_lane(&Lane { status, phase: None, ..part })?;
                }
            }
        }
        Ok(effects)
    }
}

impl Serve<LanePurge> for Server {
    fn serve(&self, request: LanePurge) -> Result<usize> {
        self.once(|op| {
            let (repo, mut purged) = (op.repo(&request.repo)?, 0);
            op.require(&repo, Role::Maintainer, "remove dropped work")?;
            let drops = op.tx.steering_entries(&repo.slug, &[EntryType::Drop])?;
            let latest = std::collections::HashMap::<_, _>::from_iter(drops.into_iter().map(|it| (it.lane, it.at)));
            for (id, _) in
                latest.iter().filter(|(_, at)| op.now.duration_since(**at).unsigned_abs() > limits::DROPPED_LIFE)
            {
                let lane = op.lane(&repo.slug, id)?;
                if lane.status == LaneStatus::Dropped && lane.head.is_some() {
                    let reviews = op.tx.steps_of(&repo.slug, id)?.into_iter().map(|step| review_ref(&step.id));
                    let names = Vec::from_iter(reviews.chain([lane.shard_ref()]));
                    Git::open(&repo.git_dir)?.delete_refs(names.iter().map(String::as_str))?;
                    op.tx.save_lane(&Lane { head: None, scope: Vec::new(), ..lane })?;
                    purged += 1;
                }
            }
            Ok(purged)
        })
    }
}

//! Moving a branch forward by compare-and-swap, along with the checkout that has it.

use std::io::{BufRead, BufReader, Write};

use super::{Git, GitCommand, Obstacle};
use crate::error::{Context, Result};
use crate::protocol::CommitId;

pub struct Advance<'a> {
    pub branch: &'a str,
    pub from: &'a CommitId,
    pub to: &'a CommitId,
    /// For the reflog.
    pub why: &'a str,
    /// Refs to delete in the same step.
    pub retire: &'a [String],
}

pub enum Advanced {
    Done,
    /// The branch is no longer at `from`. Nothing was changed.
    Overtaken,
    Obstructed(Obstacle),
}

impl Git {
    /// Git holds the branch's lock while the files are updated, so no commit of the user's can come between.
    /// If zz dies meanwhile, git sees its input end and unlocks, and the next landing takes back the files already written.
    pub fn advance(&self, advance: &Advance<'_>) -> Result<Advanced> {
        let Advance { branch, from, to, why, retire } = *advance;
        let checkout = self.checkout_of(branch)?;
        let place = checkout.as_ref().unwrap_or(self).repo.git_dir();
        let mut command = GitCommand::new(
            place,
            ["--git-dir=.", "-c", "core.fsync=committed,reference", "update-ref", "--stdin", "-m", why],
        );
        let mut child = command.spawn()?;
        let (mut orders, replies) = (child.stdin.take(), child.stdout.take());
        let mut replies = replies.into_iter().flat_map(|stdout| BufReader::new(stdout).lines().map_while(Result::ok));
        let mut order = |text: &str, reply: &str| {
            orders.as_mut().is_some_and(|stdin| stdin.write_all(text.as_bytes()).is_ok())
                && replies.any(|line| line == reply)
        };

        let deletions: String = retire.iter().map(|name| format!("delete {name}\n")).collect();
        let locked =
            order(&format!("start\nupdate refs/heads/{branch} {to} {from}\n{deletions}prepare\n"), "prepare: ok");
        let obstacle = match &checkout {
            Some(checkout) if locked => checkout.fast_forward_files(branch, from, to),
            _ => Ok(None),
        };
        let moved = locked && matches!(obstacle, Ok(None)) && order("commit\n", "commit: ok");
        drop(orders);
        let output = child.wait_with_output().context("move the branch")?;

        if moved {
            checkout.iter().for_each(Self::forget_landing);
            Ok(Advanced::Done)
        } else if let Some(obstacle) = obstacle? {
            Ok(Advanced::Obstructed(obstacle))
        } else if self.tip(branch)? != *from {
            Ok(Advanced::Overtaken)
        } else {
            let said = command.check(output).err().map(|error| error.message).unwrap_or_default();
            Ok(Advanced::Obstructed(Obstacle::Refused(said)))
        }
    }
}

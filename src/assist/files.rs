//! `/diff` and `/snapshot`.

use super::chat::Chat;
use super::commands::{OnSnapshots, Values};
use super::{News, Question};
use crate::error::Result;
use crate::git::{Change, Extent, Git};
use crate::protocol::Level;
use crate::provider::Message;
use crate::text;
use crate::workspace::{SnapshotKind, Snapshots};

const MAX_SHOWN_FILES: usize = 200;

impl Chat {
    pub fn show(&self, git: &Git, changes: &[Change]) -> Result<()> {
        let files = changes.iter().take(MAX_SHOWN_FILES).map(|change| git.file_diff(change, Extent::Hunks));
        self.tell(News::Diff(files.collect::<Result<_>>()?));
        if let more @ 1.. = changes.len().saturating_sub(MAX_SHOWN_FILES) {
            self.note(Level::Info, format!("And {}.", text::count(more, "more file")));
        }
        Ok(())
    }

    pub async fn show_diff(&self) -> Result<()> {
        let seat = self.seat()?;
        let (git, now) = (&seat.git, seat.git.capture(&[])?);
        let changes = match seat.pair.as_ref().map(|pair| pair.commits()).transpose()? {
            Some((base, head)) => {
                git.changes_with_renames(git.tree_of(&base)?, head.map_or(Ok(now.files), |head| git.tree_of(&head))?)?
            }
            None => git.changes_with_renames(git.head_tree(&now)?, now.files)?,
        };
        if changes.is_empty() {
            self.note(Level::Info, "There are no changes.");
        }
        self.show(git, &changes)
    }

    /// Which of `choices` the user takes, unless it is to cancel.
    pub async fn choose(&self, title: String, mut choices: Vec<(char, &'static str)>) -> Option<char> {
        choices.push(('n', "Cancel"));
        let answer = self.asker.ask(Question { title, choices, command: None }, &self.cancel()).await;
        let key = answer.map(|answer| answer.key).filter(|key| *key != 'n');
        key.is_none().then(|| self.note(Level::Info, "Nothing was changed."));
        key
    }

    pub async fn on_snapshots(&self, verb: OnSnapshots, rest: &str) -> Result<()> {
        let seat = self.seat()?;
        let (git, snapshots) = (&seat.git, Snapshots(&seat.git));
        let named = || snapshots.find(rest).map_err(|error| error.hint("`/snapshot list` shows them."));
        let done = match verb {
            OnSnapshots::List if rest.is_empty() => return self.list_values(Values::Snapshots, "No snapshots yet."),
            OnSnapshots::List => {
                let it = named()?;
                let (staged, unstaged) = (git.staged_changes(&it.state)?.len(), git.unstaged_changes(&it.state)?.len());
                format!(
                    "{} {}: {staged} staged, {unstaged} unstaged or untracked.",
                    it.hash.short(),
                    text::headline(&it.message, 80)
                )
            }
            OnSnapshots::Create => {
                let message = if rest.is_empty() { "Manual snapshot" } else { rest };
                crate::protocol::limits::check_text("message", message)?;
                format!(
                    "Saved snapshot {}.",
                    snapshots.save(git.capture(&[])?, SnapshotKind::Manual, message)?.hash.short()
                )
            }
            OnSnapshots::Delete => {
                let meant = named()?.hash;
                snapshots.remove(|hash| *hash == meant)?;
                format!("Removed snapshot {}.", meant.short())
            }
            OnSnapshots::Restore => {
                let it = named()?;
                let now = snapshots.now_beside(&it.state)?;
                let mut changes = git.changes(now.files, it.state.files)?;
                changes.retain(|change| change.new.is_some() || git.is_tracked_in(&now, &change.path));
                self.show(git, &changes)?;
                let title = format!("Restore {}: {}?", it.hash.short(), text::headline(&it.message, 60));
                if self.choose(title, vec![('y', "Restore it. What is there now is saved first")]).await.is_none() {
                    return Ok(());
                }
                let restored = snapshots.restore(&it)?;
                let (files, saved) = (text::count(restored.changed.len(), "file"), restored.saved.hash.short());
                seat.conversation.add(Message::User(format!("[I restored a snapshot, which changed {files}.]")))?;
                format!("Restored {}, changing {files}. Snapshot {saved} has what was there.", it.hash.short())
            }
        };
        self.note(Level::Success, done);
        Ok(())
    }
}

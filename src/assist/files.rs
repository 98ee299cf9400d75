//! The commands that show and take back changes: `/diff`, `/undo`, `/rewind` and `/snapshot`.

use std::collections::HashSet;

use super::chat::Chat;
use super::commands::{Call, OnSnapshots, Values};
use super::seat::Seat;
use super::{News, Question};
use crate::error::{Error, Result};
use crate::git::{Change, Extent, Git};
use crate::protocol::{Event, FileStep, Level};
use crate::provider::Message;
use crate::text;
use crate::workspace::{Journal, SnapshotKind, Snapshots, paths_of};

const MAX_SHOWN_FILES: usize = 200;

pub struct Turn {
    pub message: String,
    steps: Vec<FileStep>,
}

pub fn turns_of(seat: &Seat) -> Vec<Turn> {
    let mut turns: Vec<Turn> = Vec::new();
    for event in seat.conversation.past().events {
        match (event, turns.last_mut()) {
            (Event::User { text }, _) => turns.push(Turn { message: text, steps: Vec::new() }),
            (Event::Edited { steps, .. }, Some(turn)) => turn.steps.extend(steps),
            (Event::Undone { since, paths }, _) => {
                let paths = HashSet::<_>::from_iter(paths);
                turns.iter_mut().skip(since).for_each(|turn| turn.steps.retain(|step| !paths.contains(&step.path)));
            }
            _ => {}
        }
    }
    turns
}

fn journal_of(git: &Git, turns: &[Turn]) -> Result<Journal> {
    let journal = Journal::new(git.clone(), git.capture_only(&[])?, Vec::new());
    turns.iter().for_each(|turn| journal.recall(&turn.steps));
    Ok(journal)
}

impl Chat {
    fn show(&self, git: &Git, changes: &[Change]) -> Result<()> {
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
        let base = seat.pair.as_ref().map_or_else(|| git.head_tree(&now), |pair| git.tree_of(&pair.base()?))?;
        let changes = git.changes_with_renames(base, now.files)?;
        if changes.is_empty() {
            self.note(Level::Info, "There are no changes.");
        }
        self.show(git, &changes)
    }

    /// Which of `choices` the user takes, unless it is to cancel.
    async fn choose(&self, title: String, mut choices: Vec<(char, &'static str)>) -> Option<char> {
        choices.push(('n', "Cancel"));
        let answer = self.asker.ask(Question { title, choices, command: None }, &self.cancel()).await;
        let key = answer.map(|answer| answer.key).filter(|key| *key != 'n');
        key.is_none().then(|| self.note(Level::Info, "Nothing was changed."));
        key
    }

    pub async fn undo(&self) -> Result<()> {
        let seat = self.seat()?;
        let turns = turns_of(&seat);
        let mut first = turns.len().checked_sub(1).ok_or_else(|| Error::invalid("There is nothing to undo."))?;
        // The user may have taken some back by hand.
        for at in (0..turns.len()).rev().filter(|at| !turns[*at].steps.is_empty()) {
            if !journal_of(&seat.git, &turns[at..])?.undoing()?.0.is_empty() {
                first = at;
                break;
            }
        }
        self.go_back(&seat, &turns, first).await
    }

    pub async fn rewind(&self, call: &Call<'_>) -> Result<()> {
        if call.rest.is_empty() {
            self.list_values(Values::Turns, "There are no turns yet.")?;
            self.tell(News::Draft(format!("{} ", call.path)));
            return Ok(());
        }
        let seat = self.seat()?;
        let turns = turns_of(&seat);
        let number = call.rest.parse().ok().filter(|number| (1..=turns.len()).contains(number));
        let number = number
            .ok_or_else(|| call.misused(format!("This conversation has {}.", text::count(turns.len(), "turn"))))?;
        self.go_back(&seat, &turns, number - 1).await
    }

    /// To before the turn at `first`.
    async fn go_back(&self, seat: &Seat, turns: &[Turn], first: usize) -> Result<()> {
        let (journal, conversation) = (journal_of(&seat.git, &turns[first..])?, &seat.conversation);
        let (writes, entangled) = journal.undoing()?;
        (!writes.is_empty()).then(|| self.note(Level::Info, "Going back would change the files like this:"));
        self.show(&seat.git, &writes)?;
        if !entangled.is_empty() {
            let files = text::some_of(&entangled);
            self.note(
                Level::Warning,
                format!("Your own edits overlap the model's in {files}, which will stay as it is."),
            );
        }
        let mut choices = vec![('f', "The files, as shown above"), ('c', "The conversation"), ('b', "Both")];
        choices.retain(|(key, _)| *key == 'c' || !writes.is_empty());
        let title = format!("Go back to before turn {}: {}", first + 1, text::headline(&turns[first].message, 60));
        let Some(key) = self.choose(title, choices).await else { return Ok(()) };

        let paths = writes.iter().map(|write| write.path.to_vec()).collect();
        let undone = (key != 'c').then(|| take_back(&journal, writes)).transpose()?;
        if key != 'f' {
            conversation.rewind(first)?;
            self.tell(News::Opened(conversation.past().events));
            self.tell(News::Draft(turns[first].message.clone()));
            seat.is_briefed.update(|was| was && first > 0);
        }
        match undone {
            Some(note) => {
                if key == 'f' {
                    conversation.note(&Event::Undone { since: first, paths });
                    conversation
                        .add(Message::User(format!("[I undid your edits since my message {}. {note}]", first + 1)))?;
                }
                self.record(seat, Event::note(Level::Success, note));
            }
            None => {
                // They can still be undone, with the turn before.
                let steps = turns[first..].iter().flat_map(|turn| turn.steps.clone()).collect();
                conversation.note(&Event::Edited { files: Vec::new(), steps });
                self.note(Level::Success, "The conversation went back, and the files stay as they are.");
            }
        }
        Ok(())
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

/// Makes `writes` after a snapshot, and says so.
fn take_back(journal: &Journal, writes: Vec<Change>) -> Result<String> {
    let files = text::some_of(&paths_of(&writes));
    let saved = Snapshots(&journal.git).save(journal.now()?, SnapshotKind::Saved, "Before `/undo`")?;
    Journal::new(journal.git.clone(), saved.state, Vec::new()).make(writes)?;
    Ok(format!("Put back {files}. Snapshot {} has what was there.", saved.hash.short()))
}

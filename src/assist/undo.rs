//! `/undo` and `/rewind`.

use std::collections::HashSet;

use super::News;
use super::chat::Chat;
use super::commands::{Call, Values};
use super::seat::Seat;
use crate::error::{Error, Result};
use crate::git::{Change, Git};
use crate::protocol::{Event, FileStep, Level};
use crate::provider::Message;
use crate::text;
use crate::workspace::{Journal, SnapshotKind, Snapshots, paths_of};

/// During a command that takes this long, the user may have saved a file too.
const SLOW_COMMAND_MILLIS: u64 = 1000;

#[derive(Default)]
pub struct Turn {
    /// None for edits whose turns have been taken out of the conversation.
    pub message: Option<String>,
    steps: Vec<FileStep>,
    /// The files that changed during a slow command.
    doubtful: Vec<Vec<u8>>,
}

pub fn turns_of(seat: &Seat) -> Vec<Turn> {
    let (mut turns, mut was_slow) = (Vec::new(), false);
    for event in seat.conversation.past().events {
        match (event, turns.last_mut()) {
            (Event::User { text }, _) => turns.push(Turn { message: Some(text), ..Turn::default() }),
            (Event::Returned { name, millis, .. }, _) => was_slow = name == "bash" && millis >= SLOW_COMMAND_MILLIS,
            (Event::Edited { files, steps }, _) if files.is_empty() => turns.push(Turn { steps, ..Turn::default() }),
            (Event::Edited { steps, .. }, Some(turn)) => {
                turn.doubtful.extend(steps.iter().filter(|_| was_slow).map(|step| step.path.clone()));
                turn.steps.extend(steps);
            }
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

/// Makes `writes` after a snapshot, and says so.
fn take_back(journal: &Journal, writes: Vec<Change>) -> Result<String> {
    let files = text::some_of(&paths_of(&writes));
    let saved = Snapshots(&journal.git).save(journal.now()?, SnapshotKind::Saved, "Before `/undo`")?;
    let made = Journal::new(journal.git.clone(), saved.state, Vec::new()).make(writes);
    made.map_err(|error| error.hint("Nothing was undone. Run the command again, for a fresh preview."))?;
    Ok(format!("Put back {files}. Snapshot {} has what was there.", saved.hash.short()))
}

impl Chat {
    pub async fn undo(&self) -> Result<()> {
        let seat = self.seat()?;
        let turns = turns_of(&seat);
        let mut edited = (0..turns.len()).rev().filter(|at| !turns[*at].steps.is_empty()).peekable();
        let mut first = edited.peek().copied().or(turns.iter().rposition(|turn| turn.message.is_some()));
        // The user may have taken some back by hand.
        for at in edited {
            if !journal_of(&seat.git, &turns[at..])?.undoing()?.0.is_empty() {
                first = Some(at);
                break;
            }
        }
        self.go_back(&seat, &turns, first.ok_or_else(|| Error::invalid("There is nothing to undo."))?).await
    }

    pub async fn rewind(&self, call: &Call<'_>) -> Result<()> {
        if call.rest.is_empty() {
            self.list_values(Values::Turns, "There are no turns yet.")?;
            self.tell(News::Draft(format!("{} ", call.path)));
            return Ok(());
        }
        let seat = self.seat()?;
        let turns = turns_of(&seat);
        let spoken = Vec::from_iter((0..turns.len()).filter(|at| turns[*at].message.is_some()));
        let first = call.rest.parse::<usize>().ok().and_then(|number| spoken.get(number.checked_sub(1)?));
        let first = first
            .ok_or_else(|| call.misused(format!("This conversation has {}.", text::count(spoken.len(), "turn"))))?;
        self.go_back(&seat, &turns, *first).await
    }

    /// Shows what going back over `turns` would do. Returns its writes, and those of them that surely are the model's.
    fn preview(&self, journal: &Journal, turns: &[Turn]) -> Result<[Vec<Change>; 2]> {
        let (writes, entangled) = journal.undoing()?;
        let lead = if writes.is_empty() {
            "No edit of the model's is there to take back."
        } else {
            "Going back would change the files like this:"
        };
        self.note(Level::Info, lead);
        self.show(&journal.git, &writes)?;
        if !entangled.is_empty() {
            let files = text::some_of(&entangled);
            self.note(
                Level::Warning,
                format!("Left alone, as you have changed it at or beside the model's lines: {files}"),
            );
        }
        let doubtful: HashSet<_> = turns.iter().flat_map(|turn| &turn.doubtful).collect();
        let (unsure, sure): (Vec<_>, Vec<_>) =
            writes.iter().cloned().partition(|write| doubtful.contains(&write.path.to_vec()));
        if !unsure.is_empty() {
            let files = text::some_of(&paths_of(&unsure));
            self.note(
                Level::Warning,
                format!("Changed while a command ran, so with anything that you saved then: {files}"),
            );
        }
        Ok([writes, sure])
    }

    /// To before the turn at `first`.
    async fn go_back(&self, seat: &Seat, turns: &[Turn], first: usize) -> Result<()> {
        let (journal, conversation) = (journal_of(&seat.git, &turns[first..])?, &seat.conversation);
        let [writes, sure] = self.preview(&journal, &turns[first..])?;
        let (kept, message) =
            (turns[..first].iter().filter(|turn| turn.message.is_some()).count(), turns[first].message.as_ref());
        let choices = [
            (
                !sure.is_empty() && sure.len() < writes.len(),
                ('e', "The files, except those that changed while a command ran"),
            ),
            (!writes.is_empty(), ('f', "The files, as shown above")),
            (message.is_some(), ('c', "The conversation")),
            (message.is_some() && !writes.is_empty(), ('b', "Both")),
        ];
        let title = message.map_or("Take back the edits of the rewound turns".to_owned(), |message| {
            format!("Go back to before turn {}: {}", kept + 1, text::headline(message, 60))
        });
        let choices = choices.into_iter().filter(|(applies, _)| *applies).map(|(_, choice)| choice).collect();
        let Some(key) = self.choose(title, choices).await else { return Ok(()) };

        let writes = if key == 'e' { sure } else { writes };
        let paths = writes.iter().map(|write| write.path.to_vec()).collect();
        let done = match key {
            'c' => "The conversation went back, and the files stay as they are.".to_owned(),
            _ => take_back(&journal, writes)?,
        };
        if let (Some(message), 'b' | 'c') = (message, key) {
            conversation.rewind(kept)?;
            let steps =
                Vec::from_iter(turns[first..].iter().filter(|_| key == 'c').flat_map(|turn| turn.steps.clone()));
            (!steps.is_empty()).then(|| conversation.note(&Event::Edited { files: Vec::new(), steps }));
            self.tell(News::Opened(conversation.past().events));
            self.tell(News::Draft(message.clone()));
            seat.is_briefed.update(|was| was && kept > 0);
        } else {
            conversation.note(&Event::Undone { since: first, paths });
            conversation.add(Message::User(format!("[I undid your edits since my message {}. {done}]", kept + 1)))?;
        }
        self.record(seat, Event::note(Level::Success, done));
        Ok(())
    }
}

//! A conversation on disk, a line of JSON for each message as it happens, so that it survives a kill.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::Home;
use crate::error::{Context, Error, Result};
use crate::provider::Message;
use crate::secrets::Secrets;
use crate::text;

const FORMAT: u32 = 1;
const INTERRUPTED: &str = "Error: this call was interrupted, and may have been done in part or not at all.";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Record {
    Format(u32),
    Message(Message),
    /// From here on, the model gets these in place of all before.
    Compacted(Vec<Message>),
    /// A turn was seen through.
    Ended,
}

pub enum Which<'a> {
    New,
    /// The latest, or else a new one.
    Latest,
    Named(&'a str),
}

pub struct Conversation {
    pub id: String,
    /// What the model is to get of earlier runs. Every call in it has a result.
    pub(super) earlier: Vec<Message>,
    /// Its last turn was not seen through.
    pub(super) was_broken: bool,
    file: File,
    secrets: Secrets,
}

fn id_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn find(folder: &Path, which: &Which<'_>) -> Result<PathBuf> {
    let all = || fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let new = || folder.join(format!("{:016x}.jsonl", fastrand::u64(..)));
    let prefix = match which {
        Which::New => return Ok(new()),
        Which::Latest => {
            return Ok(all().max_by_key(|it| it.metadata().and_then(|it| it.modified()).ok()).unwrap_or_else(new));
        }
        Which::Named(prefix) => prefix.trim().to_lowercase(),
    };
    let mut found: Vec<_> = all().filter(|path| !prefix.is_empty() && id_of(path).starts_with(&prefix)).collect();
    if found.len() > 1 {
        let ids: Vec<_> = found.iter().map(|path| id_of(path)).collect();
        return Err(Error::usage(format!("`{prefix}` is ambiguous: it starts {}.", text::some_of(&ids)))
            .hint("Give more of the id."));
    }
    let missing =
        || Error::usage(format!("This clone has no session `{prefix}`.")).hint("`--continue` takes the latest.");
    found.pop().ok_or_else(missing)
}

/// Adds `message`, after a result for each call that never got one.
fn push_whole(messages: &mut Vec<Message>, message: Option<Message>) {
    let results = messages.iter().rev().take_while(|it| matches!(it, Message::ToolResult { .. })).count();
    if let Some(Message::Assistant { calls, .. }) = messages.iter().rev().nth(results)
        && !matches!(message, Some(Message::ToolResult { .. }))
    {
        let broken = calls.iter().skip(results).cloned().collect::<Vec<_>>().into_iter();
        messages.extend(broken.map(|it| Message::ToolResult {
            call_id: it.id,
            name: it.name,
            text: INTERRUPTED.into(),
            is_error: true,
        }));
    }
    messages.extend(message);
}

impl Conversation {
    /// One of the clone at `root`, which no other process has until this is dropped.
    pub fn open(home: &Home, root: &Path, which: &Which<'_>, secrets: Secrets) -> Result<Self> {
        let path = find(&home.of_clone("state/conversations", root)?, which)?;
        let (id, doing) = (id_of(&path), format!("open {}", path.display()));
        let mut file = File::options().read(true).append(true).create(true).open(&path).context(&doing)?;
        if matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            return Err(
                Error::conflict(format!("Session {id} is in use.")).hint("Wait for that run, or start a new one.")
            );
        }
        let (mut earlier, mut is_new, mut was_broken) = (Vec::new(), true, false);
        for line in BufReader::new(&file).split(b'\n') {
            match serde_json::from_slice(&line.context(&doing)?) {
                Ok(Record::Format(FORMAT)) => is_new = false,
                Ok(Record::Format(_)) => {
                    return Err(Error::invalid(format!("A newer zz wrote session {id}."))
                        .hint("Upgrade zz, or start a new one."));
                }
                Ok(Record::Message(message)) => {
                    was_broken = true;
                    push_whole(&mut earlier, Some(message));
                }
                Ok(Record::Ended) => was_broken = false,
                Ok(Record::Compacted(messages)) => earlier = messages,
                // A kill cut it short.
                Err(_) => {}
            }
        }
        push_whole(&mut earlier, None);
        let start =
            if is_new { serde_json::to_string(&Record::Format(FORMAT)).context(&doing)? } else { String::new() };
        writeln!(file, "{start}").context(&doing)?;
        Ok(Self { id, earlier, was_broken, file, secrets })
    }

    fn scrubbed(&self, message: &Message) -> serde_json::Result<Message> {
        let original = serde_json::to_value(message)?;
        let mut value = original.clone();
        self.secrets.scrub(&mut value);
        let was_changed = value != original;
        Ok(match serde_json::from_value(value)? {
            // Signed thinking is refused once it has been changed.
            Message::Assistant { text, calls, .. } if was_changed => {
                Message::Assistant { text, calls, blocks: Vec::new() }
            }
            message => message,
        })
    }

    fn write(&self, record: serde_json::Result<Record>) -> Result<()> {
        let line = record.and_then(|record| serde_json::to_string(&record)).context("save the conversation")?;
        (&self.file).write_all(format!("{line}\n").as_bytes()).context("save the conversation")
    }

    /// Without this, the next turn only takes more care.
    pub(super) fn mark_ended(&self) {
        let _ = self.write(Ok(Record::Ended));
    }

    pub(super) fn add(&self, message: &Message) -> Result<()> {
        self.write(self.scrubbed(message).map(Record::Message))
    }

    pub(super) fn replace(&self, messages: &[Message]) -> Result<()> {
        self.write(
            messages.iter().map(|message| self.scrubbed(message)).collect::<Result<_, _>>().map(Record::Compacted),
        )
    }
}

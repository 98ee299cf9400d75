//! A conversation on disk, a line of JSON for each message and event as it happens, so that it survives a kill.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::Flow;
use crate::config::{self, Home};
use crate::error::{Context, Error, Result};
use crate::protocol::{Event, Timestamp};
use crate::provider::Message;
use crate::secrets::Secrets;
use crate::text;
use crate::threads::Locked;

const FORMAT: u32 = 1;
const FOLDERS: &str = "state/conversations";
const LABEL: &str = "clone";
const INTERRUPTED: &str = "Error: this call was interrupted, and may have been done in part or not at all.";
const SHOWN_OUTPUT_BYTES: usize = 6000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Record {
    Format(u32),
    Message(Message),
    /// From here on, the model gets these in place of all before.
    Compacted(Vec<Message>),
    /// What the user saw.
    Event(Event),
    Flow(Flow),
    /// A turn was seen through.
    Ended,
    /// Only this many turns count, of those so far.
    Rewound(usize),
}

#[derive(Debug, Clone)]
pub enum Which {
    New,
    /// The latest, or else a new one.
    Latest,
    Named(String),
}

#[derive(Default)]
pub struct Past {
    /// What the model is to get. Every call in it has a result.
    pub messages: Vec<Message>,
    /// Each turn starts with the user's.
    pub events: Vec<Event>,
    pub flow: Option<Flow>,
    /// Its last turn was not seen through.
    pub was_broken: bool,
}

pub struct Listed {
    pub id: String,
    pub first_words: String,
    pub at: Timestamp,
}

/// No other process has it while a clone of this lives. Its file is made by the first write.
#[derive(Clone)]
pub struct Conversation {
    pub id: String,
    /// None for one that is not saved.
    path: Option<PathBuf>,
    file: Arc<Mutex<Option<File>>>,
    pub secrets: Secrets,
}

fn id_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// The latest first.
fn files_in(folder: &Path) -> Vec<(Timestamp, PathBuf)> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let dated = |path: PathBuf| Some((path.metadata().ok()?.modified().ok()?.try_into().ok()?, path));
    let mut files: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|it| it == "jsonl")).filter_map(dated).collect();
    files.sort_by(|a, b| b.cmp(a));
    files
}

fn records(path: &Path) -> impl Iterator<Item = Record> + use<> {
    let lines = File::open(path).into_iter().flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
    // A kill may have cut one short.
    lines.filter_map(|line| serde_json::from_slice(&line).ok())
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
    /// Where those of the clone at `root` are.
    pub fn folder(home: &Home, root: &Path) -> Result<PathBuf> {
        home.of_clone(FOLDERS, root)
    }

    /// Says in `folder` which clone it is for, so that it can be found from anywhere.
    pub fn label_folder(folder: &Path, root: &Path) -> Result<()> {
        let label = Some(folder.join(LABEL)).filter(|label| !label.exists());
        label.iter().try_for_each(|label| config::write_file(label, root.as_os_str().as_encoded_bytes()))
    }

    /// Each clone with its folder.
    pub fn labelled_folders(home: &Home) -> Vec<(PathBuf, PathBuf)> {
        let folders = fs::read_dir(home.path().join(FOLDERS)).into_iter().flatten().flatten().map(|entry| entry.path());
        folders.filter_map(|folder| Some((fs::read_to_string(folder.join(LABEL)).ok()?.into(), folder))).collect()
    }

    fn stored(folder: &Path, id: &str) -> Option<PathBuf> {
        Some(folder.join(format!("{id}.jsonl"))).filter(|path| id.chars().all(char::is_alphanumeric) && path.exists())
    }

    /// Without taking it from whoever has it.
    pub fn read(folder: &Path, id: &str) -> Option<Past> {
        Some(Self { path: Some(Self::stored(folder, id)?), ..Self::unsaved() }.past())
    }

    pub fn remove(folder: &Path, id: &str) -> Result<()> {
        let Some(path) = Self::stored(folder, id) else { return Ok(()) };
        Self::take(&path).and_then(|_held| fs::remove_file(&path).context("remove the conversation"))
    }

    /// The id of the one that is meant.
    pub fn find(folder: &Path, which: &Which) -> Result<String> {
        let (new, all) =
            (|| format!("{:016x}", fastrand::u64(..)), || files_in(folder).into_iter().map(|it| id_of(&it.1)));
        let prefix = match which {
            Which::New => return Ok(new()),
            Which::Latest => return Ok(all().next().unwrap_or_else(new)),
            Which::Named(prefix) => prefix.trim().to_lowercase(),
        };
        let mut found: Vec<_> = all().filter(|id| !prefix.is_empty() && id.starts_with(&prefix)).collect();
        if found.len() > 1 {
            return Err(Error::usage(format!("`{prefix}` is ambiguous: it starts {}.", text::some_of(&found)))
                .hint("Give more of the id."));
        }
        found.pop().ok_or_else(|| {
            Error::usage(format!("This clone has no session `{prefix}`.")).hint("`--continue` takes the latest.")
        })
    }

    /// The latest first.
    pub fn list(folder: &Path, limit: usize) -> Vec<Listed> {
        let words = |record| {
            if let Record::Event(Event::User { text }) = record { Some(text::headline(&text, 80)) } else { None }
        };
        let listed = |(at, path): (_, PathBuf)| {
            Some(Listed { id: id_of(&path), first_words: records(&path).find_map(words)?, at })
        };
        files_in(folder).into_iter().filter_map(listed).take(limit).collect()
    }

    pub fn open(folder: &Path, id: String, secrets: Secrets) -> Result<Self> {
        let path = folder.join(format!("{id}.jsonl"));
        let file = path.exists().then(|| Self::take(&path)).transpose()?;
        Ok(Self { id, path: Some(path), file: Arc::new(file.into()), secrets })
    }

    /// Makes its file now, so that no other process can have it.
    pub fn hold(self) -> Result<Self> {
        self.write(Record::Format(FORMAT)).map(|()| self)
    }

    pub fn unsaved() -> Self {
        Self { id: String::new(), path: None, file: Arc::default(), secrets: Secrets::default() }
    }

    fn take(path: &Path) -> Result<File> {
        let (id, doing) = (id_of(path), format!("open {}", path.display()));
        let mut file = File::options().append(true).create(true).open(path).context(&doing)?;
        if matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            return Err(Error::conflict(format!("Session {id} is in use."))
                .hint("Leave the zz that has it, or start a new one."));
        }
        let start = match records(path).next() {
            Some(Record::Format(FORMAT)) => String::new(),
            Some(_) => {
                return Err(
                    Error::invalid(format!("A newer zz wrote session {id}.")).hint("Upgrade zz, or start a new one.")
                );
            }
            None => format!("\n{}", serde_json::to_string(&Record::Format(FORMAT)).context(&doing)?),
        };
        writeln!(file, "{start}").context(&doing).map(|()| file)
    }

    pub fn past(&self) -> Past {
        let (mut kept, mut turns, mut past) = (Vec::new(), Vec::new(), Past::default());
        for record in self.path.iter().flat_map(|path| records(path)) {
            match record {
                Record::Rewound(count) if count < turns.len() => kept.truncate(turns.split_off(count)[0]),
                Record::Flow(flow) => past.flow = Some(flow),
                record => {
                    turns.extend(matches!(record, Record::Event(Event::User { .. })).then_some(kept.len()));
                    kept.push(record);
                }
            }
        }
        for record in kept {
            match record {
                Record::Message(message) => {
                    past.was_broken |= matches!(message, Message::Assistant { .. });
                    push_whole(&mut past.messages, Some(message));
                }
                Record::Compacted(messages) => past.messages = messages,
                Record::Event(event) => past.events.push(event),
                Record::Ended => past.was_broken = false,
                _ => {}
            }
        }
        push_whole(&mut past.messages, None);
        past
    }

    fn write(&self, record: Record) -> Result<()> {
        let (Some(path), doing) = (&self.path, "save the conversation") else { return Ok(()) };
        let original = serde_json::to_value(record).context(doing)?;
        let mut line = original.clone();
        self.secrets.scrub(&mut line);
        if line != original {
            // Signed thinking is refused once it, or what came before it, has been changed.
            line.pointer_mut("/message/assistant/blocks")
                .into_iter()
                .for_each(|blocks| *blocks = serde_json::json!([]));
        }
        let mut held = self.file.locked();
        let file = held.take().map_or_else(|| Self::take(path), Ok)?;
        held.insert(file).write_all(format!("{line}\n").as_bytes()).context(doing)
    }

    pub fn add(&self, message: Message) -> Result<()> {
        self.write(Record::Message(message))
    }

    pub(super) fn replace(&self, messages: &[Message]) -> Result<()> {
        self.write(Record::Compacted(messages.into()))
    }

    /// Keeps `event` if a transcript shows it. A failure is left for the next message to meet.
    pub fn note(&self, event: &Event) {
        use Event::{Checked, Edited, Note, Returned, Said, Snapshot, ToolFinished, User};
        let mut event = match event {
            User { .. } | Said { .. } | ToolFinished { .. } | Returned { .. } | Edited { .. } => event.clone(),
            Checked { .. } | Note { .. } | Snapshot { .. } | Event::Undone { .. } => event.clone(),
            _ => return,
        };
        if let Returned { output, .. } = &mut event {
            *output = text::abridge(output, SHOWN_OUTPUT_BYTES).into_owned();
        }
        let _ = self.write(Record::Event(event));
    }

    pub fn set_flow(&self, flow: Flow) -> Result<()> {
        self.write(Record::Flow(flow))
    }

    /// Forgets all but the first `turns`.
    pub fn rewind(&self, turns: usize) -> Result<()> {
        self.write(Record::Rewound(turns))
    }

    /// Without this, the next turn only takes more care.
    pub(super) fn mark_ended(&self) {
        let _ = self.write(Record::Ended);
    }
}

//! A conversation with the place that it is about, and what is kept beside it: the draft and the history.

use std::cell::{Cell, RefCell};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::Stance;
use crate::agent::{Conversation, Flow, Seen};
use crate::config;
use crate::error::Result;
use crate::git::Git;
use crate::work::Pair;

const HISTORY_ENTRIES: usize = 500;
const HISTORY_ENTRY_BYTES: usize = 4000;

pub struct Seat {
    /// The user's clone, or the Ask's checkout.
    pub git: Git,
    pub pair: Option<Pair>,
    /// Where the conversation is kept.
    pub folder: PathBuf,
    pub conversation: Conversation,
    pub flow: Cell<Flow>,
    /// The commands that the user has allowed for it.
    pub approved: Rc<RefCell<Vec<String>>>,
    pub seen: Seen,
    /// Whether the model has been asked anything in it.
    pub is_briefed: Cell<bool>,
}

impl Seat {
    pub fn stance(&self) -> Stance {
        self.pair.as_ref().map_or(Stance::Clone, |pair| if pair.is_review() { Stance::Review } else { Stance::Work })
    }

    /// The user's own clone, which has the repo's settings.
    pub fn clone_root(&self) -> Option<&Path> {
        self.pair.as_ref().map_or(self.git.work_tree(), |pair| pair.claimed().repo.path.as_deref())
    }

    pub fn title(&self) -> String {
        let name = || self.git.work_tree().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into_owned();
        self.pair.as_ref().map_or_else(name, |pair| pair.claimed().lane.name.clone())
    }

    /// A clone has one draft, whichever conversation is open.
    pub fn draft_path(&self) -> PathBuf {
        self.folder.join(format!("{}.draft", if self.pair.is_some() { &self.conversation.id } else { "chat" }))
    }

    pub fn history(&self) -> Vec<String> {
        let stored = fs::read(self.folder.join("history.json")).unwrap_or_default();
        serde_json::from_slice(&stored).unwrap_or_default()
    }

    pub fn remember(&self, line: &str) -> Result<()> {
        let mut history = self.history();
        history.retain(|known| known != line);
        history.extend((line.len() <= HISTORY_ENTRY_BYTES).then(|| self.conversation.secrets.scrubbed(line)));
        let latest = serde_json::json!(history[history.len().saturating_sub(HISTORY_ENTRIES)..]);
        config::write_file(&self.folder.join("history.json"), latest.to_string().as_bytes())
    }
}

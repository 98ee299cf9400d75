//! Asking the user, one question at a time.

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;

use async_trait::async_trait;
use tokio::sync::{Mutex, oneshot};
use tokio_util::sync::CancellationToken;

use super::chat::Tell;
use super::{Answer, News, Question};
use crate::agent::{Approval, Approver};
use crate::config::Home;
use crate::protocol::{Event, Level};

pub struct Asker {
    tell: Tell,
    /// Sub-agents may ask at the same moment.
    floor: Mutex<()>,
    open: Cell<Option<oneshot::Sender<Answer>>>,
}

impl Asker {
    pub fn new(tell: Tell) -> Self {
        Self { tell, floor: Mutex::default(), open: Cell::default() }
    }

    /// Nothing, after `cancel`.
    pub async fn ask(&self, question: Question, cancel: &CancellationToken) -> Option<Answer> {
        let (_floor, (sender, answered)) = (cancel.run_until_cancelled(self.floor.lock()).await?, oneshot::channel());
        self.open.set(Some(sender));
        (self.tell)(News::Question(Some(question)));
        let answer = cancel.run_until_cancelled(answered).await;
        (self.tell)(News::Question(None));
        answer?.ok()
    }

    pub fn answer(&self, answer: Answer) {
        // The question may have been taken back.
        let _ = self.open.take().map(|open| open.send(answer));
    }
}

pub struct InChat {
    pub asker: Rc<Asker>,
    pub home: Home,
    /// The user's clone, where a rule for this repo is kept.
    pub root: Option<PathBuf>,
    pub cancel: CancellationToken,
}

#[async_trait(?Send)]
impl Approver for InChat {
    async fn ask(&self, command: &str, rule: &str) -> Approval {
        let mut choices = vec![('y', "Yes, once"), ('a', "Yes, for this conversation")];
        choices.extend(self.root.as_ref().map(|_| ('s', "Yes, in this repo")));
        choices.extend([('g', "Yes, always"), ('n', "No, and tell the model why")]);
        let question = Question { title: "Run this command?".to_owned(), choices, command: Some(command.to_owned()) };
        let Some(Answer { key, reason }) = self.asker.ask(question, &self.cancel).await else {
            return Approval::Refused(String::new());
        };
        let warn = |warning| (self.asker.tell)(News::Event(Event::note(Level::Warning, warning)));
        let root = self.root.as_deref().unwrap_or(self.home.path());
        let approval = Approval::for_key(key, rule, (&self.home, root), warn).unwrap_or(Approval::Refused(reason));
        if let Approval::Stored(place) = approval {
            let stored =
                format!("Stored the rule `{}`. `/allowlist list {place}` has it.", crate::text::headline(rule, 100));
            (self.asker.tell)(News::Event(Event::note(Level::Info, stored)));
        }
        approval
    }
}

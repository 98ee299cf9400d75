//! Which version of each file the model knows, so that it never replaces an edit of the user's that it has not seen.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

type Stamp = Option<(SystemTime, u64)>;

#[derive(Clone, Default)]
pub struct Seen(Rc<RefCell<HashMap<PathBuf, Stamp>>>);

fn stamp(path: &Path) -> Stamp {
    path.metadata().and_then(|file| Ok((file.modified()?, file.len()))).ok()
}

impl Seen {
    pub(super) fn mark(&self, path: &Path) {
        self.0.borrow_mut().insert(path.to_owned(), stamp(path));
    }

    pub(super) fn is_stale(&self, path: &Path) -> bool {
        self.0.borrow().get(path).is_some_and(|seen| stamp(path).is_some_and(|now| *seen != Some(now)))
    }

    /// What the model's own `call` does to a file that it knows, it knows too.
    pub(super) async fn around<T>(&self, call: impl Future<Output = T>) -> T {
        let known: Vec<_> = self.0.borrow().keys().filter(|path| !self.is_stale(path)).cloned().collect();
        let outcome = call.await;
        known.iter().for_each(|path| self.mark(path));
        outcome
    }
}

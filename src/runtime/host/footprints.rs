//! Which run made a file, so that a loop through a watched folder is a chain like any other.

use std::collections::VecDeque;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::protocol::Cause;
use crate::threads::Locked;

/// Longer than a command may take, and a file to settle.
const KEPT_FOR: Duration = Duration::from_secs(15 * 60);
const MOST_KEPT: usize = 1000;
/// File times come from a coarser clock.
const SLACK: Duration = Duration::from_millis(50);

struct Call {
    cause: Cause,
    /// Its path or its command.
    subject: String,
    began: SystemTime,
    ended: Option<SystemTime>,
}

#[derive(Default)]
pub struct Footprints(Mutex<VecDeque<Call>>);

impl Footprints {
    fn calls(&self) -> MutexGuard<'_, VecDeque<Call>> {
        self.0.locked()
    }

    pub fn begin(&self, cause: &Cause, subject: &str) {
        let (mut calls, began) = (self.calls(), SystemTime::now());
        while calls.len() >= MOST_KEPT || calls.front().is_some_and(|call| call.began + KEPT_FOR < began) {
            calls.pop_front();
        }
        calls.push_back(Call { cause: cause.clone(), subject: subject.to_owned(), began, ended: None });
    }

    pub fn end(&self, cause: &Cause) {
        let mut calls = self.calls();
        let open = calls.iter_mut().rev().find(|call| call.cause == *cause && call.ended.is_none());
        open.into_iter().for_each(|call| call.ended = Some(SystemTime::now()));
    }

    /// Of a call that was under way when the file last changed, and names it or writes into its folder.
    pub fn cause_of(&self, file: &Path) -> Option<Cause> {
        let (found, name) = (file.metadata().ok()?, file.file_name()?.to_str()?);
        // Unlike the time of its content, this one moves with `mv`.
        let written = UNIX_EPOCH + Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec().try_into().ok()?);
        let folder = format!("{}/", file.parent()?.file_name()?.to_str()?);
        let redirects = |subject: &str| {
            subject
                .split('>')
                .skip(1)
                .any(|target| target.split_whitespace().next().is_some_and(|it| it.contains(&folder)))
        };
        let made_it = |call: &&Call| {
            let is_during = call.began <= written + SLACK && call.ended.is_none_or(|ended| written <= ended + SLACK);
            is_during && (call.subject.contains(name) || redirects(&call.subject))
        };
        self.calls().iter().rev().find(made_it).map(|call| call.cause.clone())
    }
}

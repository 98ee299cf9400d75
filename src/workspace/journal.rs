//! What one run has changed in a working tree, step by step, so that it can be undone or carried to another tree
//! without touching what anyone else did meanwhile.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, SystemTime};

use bstr::BString;
use gix::ObjectId;
use gix::objs::tree::EntryMode;

use super::snapshots::{SnapshotKind, Snapshots, overlaps, paths_of};
use crate::error::{Error, Result};
use crate::git::{Change, EntryKind, Extent, Git, Version, Working};
use crate::protocol::{Event, FileStep};
use crate::text;

const MAX_DIFFED_FILES: usize = 20;

/// A file before and after.
type Step = (Option<Version>, Option<Version>);

pub struct Journal {
    pub git: Git,
    start: Working,
    began: SystemTime,
    commands: Cell<usize>,
    /// The steps that `news` has not told of.
    untold: RefCell<Vec<Change>>,
    escaped: RefCell<Vec<String>>,
    steps: RefCell<BTreeMap<BString, Vec<Step>>>,
    /// Before and after each command that may have changed the index.
    index_steps: RefCell<Vec<(Working, Working)>>,
}

/// The writes that take steps in files which may have changed since.
#[derive(Default)]
struct Plan {
    writes: Vec<Change>,
    conflicts: Vec<String>,
    /// The paths where something that is no part of the plan is in the way.
    blocked: Vec<String>,
}

impl Plan {
    fn new(git: &Git, now: &Working, steps: BTreeMap<BString, Vec<Step>>) -> Result<Self> {
        let (mut plan, not_covered) = (Self::default(), git.not_covered(now)?);
        for (path, steps) in &steps {
            let old = git.entry(now.files, path)?.filter(|version| !version.is_tree());
            let (mut new, mut conflicts) = (old, false);
            for &(from, to) in steps {
                let merged = git.merge_file(from, new, to)?;
                (new, conflicts) = (merged.unwrap_or(to), conflicts || merged.is_none());
            }
            plan.conflicts.extend(conflicts.then(|| path.to_string()));
            plan.writes.extend((new != old).then(|| Change { path: path.clone(), renamed_from: None, old, new }));
        }
        for write in std::mem::take(&mut plan.writes) {
            let is_foreign = |other: &BString| write.new.is_some() && !steps.contains_key(other);
            if overlaps(&write.path, &not_covered) || git.in_the_way(&write.path)?.iter().any(is_foreign) {
                plan.blocked.push(write.path.to_string());
            } else {
                plan.writes.push(write);
            }
        }
        Ok(plan)
    }
}

impl Journal {
    /// The files at `watched` count even if they are ignored.
    pub fn new(git: Git, start: Working, watched: Vec<BString>) -> Self {
        let steps = RefCell::new(watched.into_iter().map(|path| (path, Vec::new())).collect());
        // The clock that dates files runs a little behind.
        let began = SystemTime::now() - Duration::from_millis(20);
        Self {
            git,
            start,
            began,
            steps,
            index_steps: RefCell::default(),
            commands: Cell::new(0),
            untold: RefCell::default(),
            escaped: RefCell::default(),
        }
    }

    /// The places whose files it could not put back.
    pub fn not_covered(&self) -> Result<Vec<BString>> {
        self.git.not_covered(&self.start)
    }

    pub fn covers(&self, path: &[u8]) -> Result<bool> {
        let is_in_a_repository = self.git.in_the_way(path)?.iter().any(|file| file.ends_with(b"/"));
        Ok(!is_in_a_repository && !overlaps(path, &self.not_covered()?))
    }

    /// The repositories and the huge files that its commands have made.
    pub fn escaped(&self) -> Vec<String> {
        self.escaped.borrow().clone()
    }

    pub fn commands(&self) -> usize {
        self.commands.get()
    }

    fn record(&self, path: BString, step: Step) {
        if step.0 != step.1 {
            self.untold.borrow_mut().push(Change { path: path.clone(), renamed_from: None, old: step.0, new: step.1 });
            self.steps.borrow_mut().entry(path).or_default().push(step);
        }
    }

    /// Records what `write` does to the file at `path`.
    pub fn around_write<T>(&self, path: &[u8], write: impl FnOnce() -> T) -> Result<T> {
        let (before, outcome) = (self.git.store_file(path)?, write());
        self.record(path.into(), (before, self.git.store_file(path)?));
        Ok(outcome)
    }

    /// Records what changes while `command` runs, among the files that git does not ignore.
    pub async fn around_command<T>(&self, command: impl Future<Output = T>) -> Result<T> {
        let before = self.now()?;
        let outcome = command.await;
        self.commands.update(|count| count + 1);
        let mut after = self.now()?;
        let mut changes = self.git.changes(before.files, after.files)?;
        if changes.iter().any(|change| change.path.ends_with(b".gitignore")) {
            // A file that is ignored now has not gone.
            let gone = changes.iter().filter(|change| change.new.is_none()).map(|change| change.path.clone());
            after = self.git.capture(&gone.chain(self.paths()).collect::<Vec<_>>())?;
            changes = self.git.changes(before.files, after.files)?;
        }
        // One that was ignored, under this name or another, was not made by this run.
        let former: HashSet<_> = changes.iter().filter_map(|change| Some(change.old?.id)).collect();
        let is_known = |change: &Change| change.old.is_some() || change.new.is_some_and(|new| former.contains(&new.id));
        changes.retain(|change| is_known(change) || self.git.is_newer_than(&change.path, self.began));
        let known = self.not_covered()?;
        let escaped = self.git.not_covered(&after)?.into_iter().filter(|path| !known.contains(path));
        self.escaped.replace(escaped.map(|path| path.to_string()).collect());
        changes.into_iter().for_each(|change| self.record(change.path, (change.old, change.new)));
        self.index_steps.borrow_mut().extend((before.side != after.side).then_some((before, after)));
        Ok(outcome)
    }

    /// Records what else has changed the files that were there, as a formatter in verify does. For a checkout of zz's.
    pub fn catch_up(&self) -> Result<()> {
        let known = self.git.with_changes(&self.start, &self.changes())?;
        let edits = self
            .git
            .changes(known.files, self.now()?.files)?
            .into_iter()
            .filter(|it| it.old.is_some() && it.new.is_some());
        edits.for_each(|change| self.record(change.path, (change.old, change.new)));
        Ok(())
    }

    fn paths(&self) -> Vec<BString> {
        self.steps.borrow().keys().cloned().collect()
    }

    /// From each file's first version to its last.
    pub fn changes(&self) -> Vec<Change> {
        let whole = |(path, steps): (&BString, &Vec<Step>)| {
            let (old, new) = (steps.first()?.0, steps.last()?.1);
            (old != new).then(|| Change { path: path.clone(), renamed_from: None, old, new })
        };
        self.steps.borrow().iter().filter_map(whole).collect()
    }

    /// With the ignored files that the run has written.
    pub fn now(&self) -> Result<Working> {
        self.git.capture(&self.paths())
    }

    /// Takes the run's changes out of the files, which are as in `now`, and out of the index. Returns the files where
    /// someone else's edit could not be told from the run's, and went with it.
    pub fn revert(&self, now: &Working) -> Result<Vec<String>> {
        let git = &self.git;
        let plan = self.backwards(now)?;
        git.write_files(git.top()?, &plan.writes, &self.start)?;
        self.index_steps.borrow().iter().rev().try_for_each(|(before, after)| git.write_index(after, before))?;
        if !plan.blocked.is_empty() {
            return Err(Error::conflict(format!("Other files are in the way of {}.", text::some_of(&plan.blocked))));
        }
        Ok(plan.conflicts)
    }

    fn backwards(&self, now: &Working) -> Result<Plan> {
        let backwards =
            |(path, steps): (_, Vec<Step>)| (path, steps.iter().rev().map(|&(old, new)| (new, old)).collect());
        Plan::new(&self.git, now, self.steps.borrow().clone().into_iter().map(backwards).collect())
    }

    /// The writes that would take its changes out of the files, and the paths that they leave alone, because someone
    /// else's edit is in the way there.
    pub fn undoing(&self) -> Result<(Vec<Change>, Vec<String>)> {
        let Plan { mut writes, conflicts, blocked } = self.backwards(&self.git.capture_only(&self.paths())?)?;
        writes.retain(|write| !conflicts.contains(&write.path.to_string()));
        Ok((writes, [conflicts, blocked].concat()))
    }

    /// Takes in steps that were made earlier.
    pub fn recall(&self, steps: &[FileStep]) {
        let version = |stored: &Option<(u32, String)>| {
            let (mode, id) = stored.as_ref()?;
            Some(Version { kind: EntryMode::try_from(*mode).ok()?.kind(), id: ObjectId::from_hex(id.as_bytes()).ok()? })
        };
        steps.iter().for_each(|step| self.record(step.path.clone().into(), (version(&step.old), version(&step.new))));
    }

    /// What has been changed since it was last asked.
    pub fn news(&self) -> Result<Option<Event>> {
        let changes = self.untold.take();
        let stored =
            |version: Option<Version>| version.map(|it| (EntryMode::from(it.kind).value().into(), it.id.to_string()));
        let step = |it: &Change| FileStep { path: it.path.to_vec(), old: stored(it.old), new: stored(it.new) };
        let files = changes
            .iter()
            .take(MAX_DIFFED_FILES)
            .map(|it| self.git.file_diff(it, Extent::Hunks))
            .collect::<Result<_>>()?;
        Ok((!changes.is_empty()).then(|| Event::Edited { files, steps: changes.iter().map(step).collect() }))
    }

    /// Makes all of `changes`, merged with the files as they are, or none.
    pub fn make(&self, changes: Vec<Change>) -> Result<()> {
        let theirs = Self::new(self.git.clone(), self.start.clone(), Vec::new());
        changes.into_iter().for_each(|change| theirs.record(change.path, (change.old, change.new)));
        theirs.carry_to(&self.git)?.into_iter().for_each(|write| self.record(write.path, (write.old, write.new)));
        Ok(())
    }

    /// Takes the changes out of a checkout that is zz's own, where ignored files would be there for the next run.
    pub fn erase(&self) {
        write_back(&self.git, &self.changes(), &self.start);
    }

    /// `state` of the clone `other`, with the run's changes in place of its files. Nothing is written there but objects.
    pub fn laid_over(&self, other: &Git, state: &Working) -> Result<Working> {
        other.with_changes(state, &self.changes_for(other)?)
    }

    fn changes_for(&self, other: &Git) -> Result<Vec<Change>> {
        let changes = self.changes();
        let versions = changes.iter().flat_map(|change| [change.old, change.new]).flatten();
        versions.filter(|it| it.kind != EntryKind::Commit).try_for_each(|it| other.import_tree(&self.git, it.id))?;
        Ok(changes)
    }

    /// Makes all of the run's changes in the clone `other`, or none.
    pub fn carry_to(&self, other: &Git) -> Result<Vec<Change>> {
        let steps = self.changes_for(other)?.into_iter().map(|change| (change.path, vec![(change.old, change.new)]));
        let (steps, mut now): (BTreeMap<_, _>, _) = (steps.collect(), other.capture_only(&self.paths())?);
        if !Plan::new(other, &now, steps.clone())?.conflicts.is_empty() {
            // Only the index knows of a file that a sparse checkout leaves out.
            now = other.capture(&self.paths())?;
        }
        let Plan { writes, conflicts, blocked } = Plan::new(other, &now, steps)?;
        let clashes = Vec::from_iter(std::collections::BTreeSet::from_iter([conflicts, blocked].concat()));
        if !clashes.is_empty() {
            return Err(Error::conflict(format!("The change conflicts with your own in {}.", clashes.join(", "))));
        }
        if writes.iter().any(|write| self.git.entry(self.start.files, &write.path).ok().flatten() != write.old) {
            let message = format!("Before merging a run's change into {}", text::some_of(&paths_of(&writes)));
            Snapshots(other).save(other.capture(&self.paths())?, SnapshotKind::Saved, &message)?;
        }
        // A file that is not there has the permissions that it had.
        let like = if writes.iter().all(|write| write.old.is_none()) { &self.start } else { &now };
        other.write_files(other.top()?, &writes, like).inspect_err(|_| write_back(other, &writes, &now))?;
        Ok(writes)
    }
}

/// Undoes as many of `writes` as it can.
fn write_back(git: &Git, writes: &[Change], like: &Working) {
    let back = |write: &Change| Change { old: write.new, new: write.old, ..write.clone() };
    let (added, others): (Vec<_>, Vec<_>) = writes.iter().map(back).partition(|write| write.new.is_none());
    for write in added.into_iter().chain(others) {
        let _ = git.top().and_then(|top| git.write_files(top, &[write], like));
    }
}

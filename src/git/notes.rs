//! Git notes, read in memory and written in bulk.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use bstr::ByteSlice;
use gix::ObjectId;

use super::{Git, GitCommand};
use crate::error::{Context, Result};
use crate::protocol::{CommitId, Timestamp};

pub struct Note {
    /// Its path in the notes tree. Git changes how that fans out as notes are added.
    pub place: String,
    pub bytes: Vec<u8>,
}

/// New commits on notes refs, which `git fast-import` writes as one pack.
pub struct NotesUpdate {
    // A whole file rather than a pipe: cut short by a kill, git would leave a crash report in the user's repo.
    script: BufWriter<File>,
    refs: Vec<String>,
}

const WRITING: &str = "write the Ladder's notes";

impl NotesUpdate {
    pub fn new() -> Result<Self> {
        Ok(Self { script: BufWriter::new(tempfile::tempfile().context(WRITING)?), refs: Vec::new() })
    }

    fn data(&mut self, bytes: &[u8]) -> io::Result<()> {
        writeln!(self.script, "data {}", bytes.len())?;
        self.script.write_all(bytes)
    }

    /// Begins a commit on `name`, which has to be at `parent` still when the update is made.
    pub fn commit(&mut self, name: &str, parent: Option<&CommitId>, message: &str) -> Result<()> {
        self.refs.push(name.to_owned());
        let (mark, now) = (self.refs.len(), Timestamp::now().as_second());
        writeln!(self.script, "commit {name}\nmark :{mark}\ncommitter zz <> {now} +0000")
            .and_then(|()| self.data(message.as_bytes()))
            .and_then(|()| parent.map_or(Ok(()), |parent| writeln!(self.script, "from {parent}")))
            .context(WRITING)
    }

    /// Puts `bytes` in place of the note `old` on `object`. With none, the note is removed.
    pub fn set(&mut self, object: ObjectId, old: Option<Note>, bytes: &[u8]) -> Result<()> {
        let hex = object.to_string();
        let place = old.map_or_else(|| format!("{}/{}", &hex[..2], &hex[2..]), |old| old.place);
        if bytes.is_empty() {
            return writeln!(self.script, "D {place}").context(WRITING);
        }
        writeln!(self.script, "M 100644 inline {place}").and_then(|()| self.data(bytes)).context(WRITING)
    }

    fn into_script(mut self) -> io::Result<File> {
        writeln!(self.script)?;
        (1..=self.refs.len()).try_for_each(|mark| writeln!(self.script, "get-mark :{mark}"))?;
        let mut script = self.script.into_inner()?;
        script.rewind().map(|()| script)
    }
}

impl Git {
    /// The note on `object` in the notes tree `tree`.
    pub fn note(&self, mut tree: ObjectId, object: ObjectId) -> Result<Option<Note>> {
        let (hex, mut place) = (object.to_string(), String::new());
        let mut rest = hex.as_str();
        while let Some((folder, below)) = rest.split_at_checked(2) {
            let found = self.repo.find_tree(tree).context("read the notes")?;
            let mut entries = gix::objs::TreeRefIter::from_bytes(&found.data, object.kind()).map_while(Result::ok);
            match entries.find(|entry| entry.filename == if entry.mode.is_tree() { folder } else { rest }) {
                Some(entry) if entry.mode.is_tree() => tree = entry.oid.to_owned(),
                Some(entry) => return Ok(Some(Note { place: place + rest, bytes: self.blob(entry.oid.to_owned())? })),
                None => break,
            }
            place.extend([folder, "/"]);
            rest = below;
        }
        Ok(None)
    }

    /// The objects whose notes differ between two notes trees.
    pub fn changed_notes(&self, old: ObjectId, new: ObjectId) -> Result<Vec<ObjectId>> {
        let changes = self.changes(old, new)?;
        Ok(changes.iter().filter_map(|change| ObjectId::from_hex(&change.path.replace("/", "")).ok()).collect())
    }

    /// Returns the new commits. Fails for a ref that has moved meanwhile.
    pub fn update_notes(&self, update: NotesUpdate) -> Result<Vec<CommitId>> {
        let settings = ["core.fsync=committed,reference", "core.fsyncMethod=batch", "pack.compression=1"];
        let args = settings.into_iter().flat_map(|setting| ["-c", setting]);
        let args = args.chain(["--git-dir=.", "fast-import", "--quiet", "--depth=0"]);
        let refs = update.refs.clone();
        let script = update.into_script().context(WRITING)?;
        let made = GitCommand::new(self.repo.common_dir(), args).input_from(script).run();
        let made = made.inspect_err(|_| refs.iter().for_each(|name| self.remove_stale_lock(name)))?;
        Ok(made.lines().map(|line| line.to_str_lossy().into_owned().into()).collect())
    }

    /// Excludes other zz processes that write notes here, whatever their home, until it is dropped.
    pub fn lock_notes(&self) -> Result<File> {
        let folder = File::open(self.repo.common_dir()).context("lock the repo's notes")?;
        folder.lock().context("lock the repo's notes").map(|()| folder)
    }

    /// Something to hang a note on for a thing that has no object: the id that its name would have as a blob.
    pub fn id_of_name(&self, name: &str) -> Result<ObjectId> {
        gix::objs::compute_hash(self.repo.object_hash(), gix::objs::Kind::Blob, name.as_bytes()).context("hash a name")
    }
}

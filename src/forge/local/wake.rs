//! Waking other processes at once, and telling whether they are alive, with no server.
//!
//! Each listening process keeps a named pipe open in one folder. A writer sends a byte down each. A pipe with no
//! reader belongs to a dead process, however it died and whoever has its process id now.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::watch;

use crate::error::{Context, Result};
use crate::protocol::short_id;
use crate::threads::Locked;

const ANNOUNCEMENTS: &str = "serving";

pub struct Wake {
    folder: PathBuf,
    listener: Mutex<Option<Listener>>,
}

struct Listener {
    name: String,
    signal: watch::Receiver<()>,
}

fn open(path: &Path, access: OFlags) -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(path, access | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
}

#[cfg(not(target_vendor = "apple"))]
fn make_pipe(path: &Path) -> std::io::Result<()> {
    Ok(rustix::fs::mkfifoat(rustix::fs::CWD, path, Mode::RUSR | Mode::WUSR)?)
}

/// rustix has no `mkfifo` here.
#[cfg(target_vendor = "apple")]
fn make_pipe(path: &Path) -> std::io::Result<()> {
    std::process::Command::new("mkfifo").arg(path).status().map(drop)
}

impl Wake {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, listener: Mutex::default() }
    }

    pub fn listen(&self) -> Result<watch::Receiver<()>> {
        let mut listener = self.listener.locked();
        let mut signal = match &*listener {
            Some(listener) => listener.signal.clone(),
            None => {
                let started = self.start().context(format_args!("listen for changes in {}", self.folder.display()))?;
                listener.insert(started).signal.clone()
            }
        };
        signal.mark_unchanged();
        Ok(signal)
    }

    fn start(&self) -> std::io::Result<Listener> {
        let name = format!("{}-{}", std::process::id(), short_id());
        fs::create_dir_all(&self.folder)?;
        // Made outside the folder: until it is open, it would look like a dead process's.
        let unlisted = self.folder.with_file_name(&name);
        make_pipe(&unlisted)?;
        // Being a writer too, this process never reads an end of file.
        let mut pipe = pipe::Receiver::from_owned_fd(open(&unlisted, OFlags::RDWR)?)?;
        fs::rename(&unlisted, self.folder.join(&name))?;
        let (sender, signal) = watch::channel(());
        tokio::spawn(async move {
            let mut rings = [0; 1024];
            while matches!(pipe.read(&mut rings).await, Ok(1..)) && sender.send(()).is_ok() {}
        });
        Ok(Listener { name, signal })
    }

    /// The name by which others can check on this process.
    pub fn process(&self) -> Option<String> {
        self.listener.locked().as_ref().map(|listener| listener.name.clone())
    }

    pub fn is_dead(&self, process: &str) -> bool {
        matches!(open(&self.folder.join(process), OFlags::WRONLY), Err(Errno::NXIO | Errno::NOENT))
    }

    /// Leaves `words` for other processes to read while this one listens.
    pub fn announce(&self, words: &[u8]) -> Result<()> {
        let folder = self.folder.with_file_name(ANNOUNCEMENTS);
        // This clears away those of the dead.
        self.announcements();
        let file = folder.join(self.process().unwrap_or_default());
        fs::create_dir_all(&folder)
            .and_then(|()| fs::write(&file, words))
            .context(format_args!("write {}", file.display()))?;
        self.ring();
        Ok(())
    }

    pub fn announcements(&self) -> Vec<Vec<u8>> {
        let files = fs::read_dir(self.folder.with_file_name(ANNOUNCEMENTS)).into_iter().flatten().flatten();
        let (dead, live): (Vec<_>, _) = files.partition(|file| self.is_dead(&file.file_name().to_string_lossy()));
        dead.iter().for_each(|file| drop(fs::remove_file(file.path())));
        live.iter().filter_map(|file| fs::read(file.path()).ok()).collect()
    }

    /// Never waits. A full pipe's reader has a wake-up coming already.
    pub fn ring(&self) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            match open(&entry.path(), OFlags::WRONLY) {
                Ok(pipe) => drop(File::from(pipe).write(b"!")),
                Err(Errno::NXIO) => drop(fs::remove_file(entry.path())),
                Err(_) => {}
            }
        }
    }
}

impl Drop for Wake {
    fn drop(&mut self) {
        if let Some(name) = self.process() {
            let _ = fs::remove_file(self.folder.join(name));
        }
    }
}

//! Watched folders as a source of events.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::mpsc::UnboundedSender;

use super::Inlet;
use super::footprints::Footprints;
use crate::error::{Context, Result};
use crate::forge::Ledger;
use crate::protocol::Timestamp;
use crate::runtime::source::FILE_CREATED;
use crate::runtime::state::scope;
use crate::runtime::{Agent, Place, Publication};

/// How long a file has to be left alone.
const QUIET: Duration = Duration::from_secs(1);
/// The same, while its writer is known to have it open.
const QUIET_IF_OPEN: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(10);
/// Downloads and editors give a file its real name when it is whole.
const UNFINISHED: [&str; 6] = [".part", ".partial", ".crdownload", ".download", ".tmp", "~"];

/// Tells a new file from one that was edited, and from one that was restored from a backup.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp {
    identity: (u64, Option<SystemTime>),
    content: (u64, i64),
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let is_whole = !name.starts_with('.')
            && !name.starts_with("~$")
            && !UNFINISHED.iter().any(|ending| name.ends_with(ending));
        let found = path.metadata().ok().filter(|found| is_whole && found.is_file())?;
        Some(Self { identity: (found.ino(), found.created().ok()), content: (found.len(), found.mtime()) })
    }
}

fn scope_of(place: &Place, folder: &Path) -> String {
    format!("files in {}", place.portable(folder).display())
}

fn watched_by<'a>(place: &Place, agents: impl Iterator<Item = &'a Agent>) -> BTreeSet<PathBuf> {
    agents.flat_map(Agent::folders).map(|folder| place.resolve(folder.value)).collect()
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok())
}

/// What a folder has when it is first activated is not new.
pub fn begin(ledger: &Ledger<'_>, place: &Place, agents: &[&Agent]) -> Result<()> {
    let (tx, mut known) = (ledger.tx, HashMap::<_, bool>::from_iter(ledger.tx.marks(scope::FOLDERS)?));
    for folder in watched_by(place, agents.iter().copied()) {
        let files = scope_of(place, &folder);
        if known.remove(&files).is_none() {
            tx.set_mark(scope::FOLDERS, &files, &true)?;
            let mut stamps = names_in(&folder).filter_map(|name| Some((Stamp::of(&folder.join(&name))?, name)));
            stamps.try_for_each(|(stamp, name)| tx.set_mark(&files, &name, &stamp))?;
        }
    }
    known.keys().try_for_each(|files| tx.remove_marks(files).and_then(|()| tx.remove_mark(scope::FOLDERS, files)))
}

struct Folder {
    path: PathBuf,
    /// Where the system says that it is. Nothing, until it is watched.
    real: Option<PathBuf>,
    /// By name: when each file may have settled, and whether it is open.
    pending: HashMap<String, (Timestamp, bool)>,
}

pub struct Folders {
    watcher: RecommendedWatcher,
    folders: Vec<Folder>,
    /// Why one cannot be watched.
    pub trouble: Option<String>,
}

impl Folders {
    /// It also tells `notices` when the runtime's lock goes.
    pub fn new(place: &Place, notices: UnboundedSender<notify::Event>) -> Result<Self> {
        let (state, lock) = (place.state.clone(), place.lock());
        let tell = move |notice: notify::Result<notify::Event>| {
            let is_the_runtimes = |path: &PathBuf| path.parent() == Some(&state) && *path != lock;
            notice.ok().filter(|it| !it.paths.iter().any(is_the_runtimes)).map(|notice| notices.send(notice));
        };
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        let watching = RecommendedWatcher::new(tell, config)
            .and_then(|mut watcher| watcher.watch(&place.state, RecursiveMode::NonRecursive).map(|()| watcher));
        let hint = "On Linux, raise fs.inotify.max_user_instances or max_user_watches.";
        let watcher = watching.context("watch for files").map_err(|error| error.hint(hint))?;
        Ok(Self { watcher, folders: Vec::new(), trouble: None })
    }

    pub fn follow(&mut self, place: &Place, agents: &[Agent]) {
        let mut earlier = std::mem::take(&mut self.folders);
        earlier.iter().filter_map(|folder| folder.real.as_ref()).for_each(|real| drop(self.watcher.unwatch(real)));
        for path in watched_by(place, agents.iter()) {
            let pending = earlier.iter_mut().find(|it| it.path == path).map(|it| std::mem::take(&mut it.pending));
            self.folders.push(Folder { path, real: None, pending: pending.unwrap_or_default() });
        }
    }

    pub fn hear(&mut self, notice: &notify::Event) {
        let now = Timestamp::now();
        for folder in &mut self.folders {
            let has_gone = |real: &mut PathBuf| {
                notice.paths.contains(real)
                    && matches!(notice.kind, EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)))
            };
            folder.real.take_if(|real| notice.need_rescan() || has_gone(real));
            for path in notice.paths.iter().filter(|path| path.parent() == folder.real.as_deref()) {
                let Some(name) = path.file_name().and_then(|name| name.to_str()) else { continue };
                let (settles, is_open) = folder.pending.entry(name.to_owned()).or_insert((now, false));
                // Only Linux tells when a file is closed.
                *is_open = cfg!(target_os = "linux")
                    && match notice.kind {
                        EventKind::Create(_) => {
                            path.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() == 0)
                        }
                        EventKind::Modify(ModifyKind::Data(_)) => true,
                        EventKind::Access(AccessKind::Close(AccessMode::Write)) | EventKind::Remove(_) => false,
                        _ => *is_open,
                    };
                *settles = now + if *is_open { QUIET_IF_OPEN } else { QUIET };
            }
        }
    }

    /// Announces the files that have settled, and returns when to look again.
    pub fn tick(&mut self, inlet: &Inlet<'_>, footprints: &Footprints) -> Result<Option<Timestamp>> {
        let (place, tx, now) = (inlet.router.place, inlet.router.ledger.tx, inlet.router.ledger.now);
        self.trouble = None;
        for folder in &mut self.folders {
            let files = scope_of(place, &folder.path);
            if folder.real.is_none() {
                let watched = watch(&mut self.watcher, &folder.path);
                folder.real = watched.map_err(|error| self.trouble = Some(error.message)).ok();
                // Whatever came or went while it was not watched.
                let known = tx.marks::<Stamp>(&files)?.into_iter().map(|(name, _)| name);
                for name in names_in(&folder.path).chain(known).filter(|_| folder.real.is_some()) {
                    folder.pending.entry(name).or_insert((now + QUIET, false));
                }
            }
            let mut settled = Vec::from_iter(folder.pending.extract_if(|_, (settles, _)| *settles <= now));
            settled.sort_by(|(name, (settles, _)), (other, (other_settles, _))| {
                (settles, name).cmp(&(other_settles, other))
            });
            for (name, _) in settled {
                let path = folder.path.join(&name);
                let Some(stamp) = Stamp::of(&path) else {
                    tx.remove_mark(&files, &name)?;
                    continue;
                };
                let known = tx.mark::<Stamp>(&files, &name)?;
                if known.as_ref().is_none_or(|known| known.identity != stamp.identity && known.content != stamp.content)
                {
                    let payload =
                        json!({ "path": path.to_string_lossy(), "name": name, "dir": folder.path.to_string_lossy() });
                    let cause = footprints.cause_of(&path);
                    inlet.publish(Publication { cause, ..Publication::new(FILE_CREATED, "folder", payload) })?;
                }
                known.is_none_or(|known| known != stamp).then(|| tx.set_mark(&files, &name, &stamp)).transpose()?;
            }
        }
        let times = self.folders.iter().flat_map(|folder| folder.pending.values()).map(|(settles, _)| *settles);
        Ok(times.chain(self.trouble.as_ref().map(|_| now + RETRY)).min())
    }
}

fn watch(watcher: &mut RecommendedWatcher, folder: &Path) -> Result<PathBuf> {
    let doing = format!("watch {}", folder.display());
    let real = fs::create_dir_all(folder).and_then(|()| folder.canonicalize()).context(&doing)?;
    let _ = watcher.unwatch(&real);
    watcher.watch(&real, RecursiveMode::NonRecursive).context(&doing).map(|()| real)
}

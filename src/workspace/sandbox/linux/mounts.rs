//! The files as the command sees them.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, symlink};
use std::path::Path;

use bstr::ByteSlice;
use rustix::fs::{CWD, FileType, fstat};
use rustix::mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags};

use super::syscalls::make_read_only;
use super::{Grant, Plan, doing};

const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
/// Takes the place of each hidden file.
const NOTICE: &str = "/dev/denied";

/// A read-only mount does not stop a connection, and behind a socket may be a terminal multiplexer or an SSH agent.
pub fn hide_sockets(plan: &mut Plan) {
    let table = fs::read("/proc/net/unix").unwrap_or_default();
    let paths = table.lines().filter_map(|line| Some(Path::new(OsStr::from_bytes(&line[line.find(" /")? + 1..]))));
    for socket in std::collections::BTreeSet::from_iter(paths).into_iter().filter_map(|path| path.canonicalize().ok()) {
        let nearest = socket.ancestors().find_map(|place| plan.places.get(place));
        if matches!(nearest, None | Some(Grant::Write)) && socket.metadata().is_ok_and(|it| it.file_type().is_socket())
        {
            plan.places.insert(socket, Grant::Hidden);
        }
    }
}

fn copy_of(path: &Path, is_writable: bool) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let tree = mount::open_tree(CWD, path, flags)?;
    if !is_writable {
        make_read_only(tree.as_fd(), c"", true)?;
    }
    Ok(tree)
}

fn attach(tree: &OwnedFd, target: &Path) -> io::Result<()> {
    if !target.exists() {
        let made = if FileType::from_raw_mode(fstat(tree)?.st_mode).is_dir() {
            fs::create_dir_all(target)
        } else {
            write(target, "")
        };
        // A link to something hidden is in its place.
        if made.is_err() {
            return Ok(());
        }
    }
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
    Ok(mount::move_mount(tree, "", CWD, target, flags)?)
}

fn write(file: &Path, text: &str) -> io::Result<()> {
    fs::create_dir_all(file.parent().unwrap_or(file)).and_then(|()| fs::write(file, text))
}

fn empty(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    Ok(mount::mount("tmpfs", folder, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=755")?)
}

fn make_devices() -> io::Result<()> {
    let devices: Vec<_> = DEVICES.iter().map(Path::new).filter_map(|it| Some((it, copy_of(it, true).ok()?))).collect();
    empty(Path::new("/dev"))?;
    devices.iter().try_for_each(|(path, device)| attach(device, path))?;
    ["/dev/shm", "/dev/pts"].into_iter().try_for_each(fs::create_dir)?;
    mount::mount("devpts", "/dev/pts", "devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=0666")?;
    let streams = [("/proc/self/fd/0", "stdin"), ("/proc/self/fd/1", "stdout"), ("/proc/self/fd/2", "stderr")];
    let mut links = [("pts/ptmx", "ptmx"), ("/proc/self/fd", "fd")].into_iter().chain(streams);
    links.try_for_each(|(target, name)| symlink(target, Path::new("/dev").join(name)))?;
    fs::write(NOTICE, "# zz: reading this file is denied.\n")
}

pub fn arrange(plan: &Plan) -> io::Result<()> {
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    mount::mount_change("/", private).map_err(doing("detach the mounts"))?;
    // Each is taken while all is still in view.
    let copy = |(path, grant): (&std::path::PathBuf, &Grant)| match grant {
        Grant::Read | Grant::Write => copy_of(path, *grant == Grant::Write).map(Some),
        Grant::WriteIn(folder) => copy_of(folder, true).map(Some),
        _ => Ok(None),
    };
    let copies = plan.places.iter().map(copy).collect::<io::Result<Vec<_>>>().map_err(doing("copy a mount"))?;
    make_read_only(CWD, c"/", true).map_err(doing("make the files read-only"))?;
    make_devices().map_err(doing("make /dev"))?;
    let mut hidden_folders = Vec::new();
    for ((path, grant), copy) in plan.places.iter().zip(copies) {
        let done = match (grant, copy) {
            (_, Some(copy)) => attach(&copy, path),
            // The settings are a courtesy, and their folder may be read-only.
            (Grant::Text(text), _) if !path.exists() => write(path, text).or(Ok(())),
            (Grant::Text(_), _) => Ok(()),
            (Grant::Hidden, _) if path.exists() && !path.is_dir() => attach(&copy_of(Path::new(NOTICE), false)?, path),
            (Grant::Hidden, _) => empty(path)
                .and_then(|()| fs::File::open(path))
                .map(|it| hidden_folders.push(it))
                .or_else(|cause| if path.exists() { Err(cause) } else { Ok(()) }),
            _ => empty(path),
        };
        done.map_err(doing(format_args!("mount {}", path.display())))?;
    }
    hidden_folders.iter().try_for_each(|folder| make_read_only(folder.as_fd(), c"", false))
}

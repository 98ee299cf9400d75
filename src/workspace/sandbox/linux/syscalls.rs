//! The calls that no library wraps safely.

#![allow(unsafe_code, reason = "each use says why it is sound")]

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::net::{AddressFamily, SocketType, socket};
use rustix::thread::UnshareFlags;

fn checked(result: i64) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: only a table of descriptors of the thread's own would be unsound, and that flag is removed.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces - UnshareFlags::FILES) }?)
}

/// The mount at `path` from `base`, or at `base` itself if that is empty.
pub fn make_read_only(base: BorrowedFd<'_>, path: &CStr, with_those_below: bool) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = libc::AT_EMPTY_PATH | if with_those_below { libc::AT_RECURSIVE } else { 0 };
    let (base, path, size) = (base.as_raw_fd(), path.as_ptr(), size_of_val(&change));
    // SAFETY: both pointers are to values that outlive the call, which only reads them.
    checked(unsafe { libc::syscall(libc::SYS_mount_setattr, base, path, flags, &raw const change, size) })
}

pub fn raise_loopback() -> io::Result<()> {
    let socket = socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeros are a valid request.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as _));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
    // SAFETY: this request reads one `ifreq`.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) }.into())
}

/// Neither this process nor those that it starts can then open the user's terminal, or take its keys.
pub fn leave_terminal() -> io::Result<()> {
    // This fails for a process that has none.
    let Ok(terminal) = std::fs::File::open("/dev/tty") else { return Ok(()) };
    // SAFETY: this request takes no argument.
    checked(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY) }.into())
}

/// Runs `step` in the new process, before the program.
pub fn spawn_after(
    command: &mut Command,
    step: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) -> io::Result<Child> {
    // SAFETY: the helper's only other thread waits on a channel, and holds no lock that `step` takes.
    unsafe { command.pre_exec(step) }.spawn()
}

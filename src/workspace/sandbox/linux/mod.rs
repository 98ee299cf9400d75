//! The sandbox on Linux. Namespaces can be entered only by a process with one thread, so zz starts itself again as a
//! helper, with the plan in its arguments.

mod mounts;
mod ports;
mod restrict;
mod syscalls;

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};

use rustix::process::{getegid, geteuid};
use rustix::thread::UnshareFlags;

use super::{FAILED, Grant, Plan};

pub const HELPER: &str = "__sandbox";
/// The first process of a namespace ignores signals and inherits orphans, so that is a shell rather than the command.
/// When it ends, so does every process that the command left.
const INIT: &str = r#""$@"; exit $?"#;

pub fn prefix(plan: &Plan) -> Vec<OsString> {
    // This still works after the binary has been replaced.
    let mut words = vec![format!("/proc/{}/exe", std::process::id()).into(), HELPER.into()];
    let mut say = |kind: &str, subject: OsString, detail: OsString| words.extend([kind.into(), subject, detail]);
    for (path, grant) in &plan.places {
        let (kind, detail) = match grant {
            Grant::Read => ("read", OsString::new()),
            Grant::Write => ("write", OsString::new()),
            Grant::WriteIn(folder) => ("write-in", folder.into()),
            Grant::Scratch => ("scratch", OsString::new()),
            Grant::Hidden => ("hidden", OsString::new()),
            Grant::Text(text) => ("text", text.into()),
        };
        say(kind, path.into(), detail);
    }
    plan.ports.iter().for_each(|port| say("port", port.to_string().into(), OsString::new()));
    say("run", if plan.network { "online" } else { "offline" }.into(), OsString::new());
    words
}

fn parse(words: &mut impl Iterator<Item = OsString>) -> Option<Plan> {
    let mut plan = Plan::default();
    loop {
        let (kind, subject, detail) = (words.next()?, words.next()?, words.next()?);
        let grant = match kind.to_str()? {
            "read" => Grant::Read,
            "write" => Grant::Write,
            "write-in" => Grant::WriteIn(detail.into()),
            "scratch" => Grant::Scratch,
            "hidden" => Grant::Hidden,
            "text" => Grant::Text(detail.into_string().ok()?),
            "port" => {
                plan.ports.push(subject.to_str()?.parse().ok()?);
                continue;
            }
            _ => return Some(Plan { network: subject == "online", ..plan }),
        };
        plan.places.insert(subject.into(), grant);
    }
}

/// The helper's `main`. `words` are the plan, then the command.
pub fn enter(mut words: impl Iterator<Item = OsString>) -> ExitCode {
    let plan = parse(&mut words).ok_or_else(|| io::Error::other("its plan is incomplete"));
    match plan.and_then(|plan| run(plan, words)) {
        Ok(status) => ExitCode::from(status.code().unwrap_or(128 + status.signal().unwrap_or_default()) as u8),
        Err(cause) => {
            eprintln!("{FAILED}{cause}");
            ExitCode::from(125)
        }
    }
}

fn doing<E: std::fmt::Display>(what: impl std::fmt::Display) -> impl FnOnce(E) -> io::Error {
    move |cause| io::Error::other(format!("could not {what}: {cause}"))
}

fn run(mut plan: Plan, command: impl Iterator<Item = OsString>) -> io::Result<std::process::ExitStatus> {
    let (user, group, here) = (geteuid().as_raw(), getegid().as_raw(), std::env::current_dir()?);
    syscalls::leave_terminal().map_err(doing("leave the terminal"))?;
    mounts::hide_sockets(&mut plan);
    syscalls::unshare(UnshareFlags::NEWUSER).map_err(doing("make a user namespace"))?;
    for (name, text) in [
        ("setgroups", "deny".to_owned()),
        ("uid_map", format!("{user} {user} 1")),
        ("gid_map", format!("{group} {group} 1")),
    ] {
        fs::write(format!("/proc/self/{name}"), text).map_err(doing("map the user into a namespace"))?;
    }
    let forwarder = (!plan.network && !plan.ports.is_empty()).then(ports::Forwarder::start);
    let network = if plan.network { UnshareFlags::empty() } else { UnshareFlags::NEWNET };
    syscalls::unshare(UnshareFlags::NEWNS | UnshareFlags::NEWPID | UnshareFlags::NEWIPC | network)
        .map_err(doing("make namespaces"))?;
    if !plan.network {
        syscalls::raise_loopback().map_err(doing("start a loopback device"))?;
    }
    let listeners = forwarder.as_ref().map(|_| ports::listen(&plan.ports));
    mounts::arrange(&plan)?;

    let mut init = Command::new("/bin/sh");
    init.args(["-c", INIT, "zz"]).args(command).current_dir(here);
    let mut restrictions = restrict::Restrictions::new(&plan)?;
    let mut child =
        syscalls::spawn_after(&mut init, move || restrictions.apply()).map_err(doing("restrict a process"))?;
    forwarder.zip(listeners).into_iter().for_each(|(forwarder, listeners)| forwarder.serve(listeners));
    child.wait()
}

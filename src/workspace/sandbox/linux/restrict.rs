//! What keeps a command from undoing its mounts or reaching past them: no capabilities, Landlock and seccomp.

use std::io;
use std::path::PathBuf;

use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, Scope, path_beneath_rules,
};
use rustix::mount::{MountFlags, mount};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::{Grant, Plan, doing};

/// No build or test needs these, and each reaches past the namespaces or opens much of the kernel.
const REFUSED_CALLS: [i64; 16] = [
    libc::SYS_add_key,
    libc::SYS_bpf,
    libc::SYS_fsmount,
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_io_uring_setup,
    libc::SYS_keyctl,
    libc::SYS_mount,
    libc::SYS_mount_setattr,
    libc::SYS_move_mount,
    libc::SYS_open_by_handle_at,
    libc::SYS_open_tree,
    libc::SYS_request_key,
    libc::SYS_setns,
    libc::SYS_umount2,
    libc::SYS_userfaultfd,
];

pub struct Restrictions {
    files: Option<RulesetCreated>,
    calls: BpfProgram,
}

/// A kernel enforces as much of this as it knows.
fn landlock(plan: &Plan) -> Result<RulesetCreated, landlock::RulesetError> {
    let (all, to_read) = (AccessFs::from_all(ABI::V9), AccessFs::from_read(ABI::V9));
    let places =
        |is_meant: fn(&Grant) -> bool| plan.places.iter().filter(move |(_, it)| is_meant(it)).map(|(path, _)| path);
    let devices = PathBuf::from("/dev");
    let writable = places(|grant| matches!(grant, Grant::Write | Grant::WriteIn(_) | Grant::Scratch)).chain([&devices]);
    // Sockets that were made inside need no right.
    Ruleset::default()
        .handle_access(all)?
        .scope(Scope::from_all(ABI::V9))?
        .create()?
        .add_rules(path_beneath_rules(["/"], to_read & !AccessFs::ResolveUnix))?
        .add_rules(path_beneath_rules(writable, all & !AccessFs::ResolveUnix))?
        .add_rules(path_beneath_rules(places(|grant| *grant == Grant::Read), AccessFs::ResolveUnix))
}

fn seccomp() -> Result<BpfProgram, seccompiler::BackendError> {
    let when = |argument, value| {
        SeccompRule::new(vec![SeccompCondition::new(argument, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value)?])
    };
    // The first types into a terminal, and the second talks to a virtual machine's host.
    let partly = [
        (libc::SYS_ioctl, vec![when(1, libc::TIOCSTI as _)?]),
        (libc::SYS_socket, vec![when(0, libc::AF_VSOCK as _)?]),
    ];
    let rules = REFUSED_CALLS.into_iter().map(|call| (call, Vec::new())).chain(partly).collect();
    let refusal = SeccompAction::Errno(libc::EPERM as _);
    SeccompFilter::new(rules, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()
}

impl Restrictions {
    pub fn new(plan: &Plan) -> io::Result<Self> {
        let files = Some(landlock(plan).map_err(doing("set up Landlock"))?);
        Ok(Self { files, calls: seccomp().map_err(doing("set up seccomp"))? })
    }

    /// In the namespace's first process, which alone can mount its `/proc`.
    pub fn apply(&mut self) -> io::Result<()> {
        let flags = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        // A container may forbid this. The host's is read-only by now, and its processes' memory is out of reach.
        let _ = mount("proc", "/proc", "proc", flags, None);
        set_no_new_privs(true)?;
        let none = CapabilitySet::empty();
        set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
        self.files.take().map(RulesetCreated::restrict_self).transpose().map_err(io::Error::other)?;
        seccompiler::apply_filter(&self.calls).map_err(io::Error::other)
    }
}

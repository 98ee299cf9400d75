//! A program that zz talks to on its stdin and stdout, and that never outlasts zz.

use std::collections::VecDeque;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::Stream;
use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessSession};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::task::JoinHandle;

use super::lines::{self, Outgoing};
use crate::error::{Context, Error, Result};
use crate::text;
use crate::threads::Locked;

/// It reads a pipe that zz holds and never writes to, and so ends the group when zz goes, even by `kill -9`.
const WATCHER: &str = r#"read -r _; kill -9 "-$0""#;
const KEPT_BYTES: usize = 2000;
const TIME_TO_END: Duration = Duration::from_millis(500);

type Tail = Arc<Mutex<VecDeque<u8>>>;

/// Dropping it ends its process group and its family. If zz is killed, only the group ends.
pub struct Child {
    process: Box<dyn ChildWrapper>,
    watcher: Box<dyn ChildWrapper>,
    /// The end of its stderr, and what it wrote on stdout that was no message.
    tail: Tail,
    listening: JoinHandle<()>,
}

fn keep(tail: &Tail, bytes: &[u8]) {
    let mut tail = tail.locked();
    tail.extend(bytes);
    let excess = tail.len().saturating_sub(KEPT_BYTES);
    tail.drain(..excess);
}

impl Child {
    pub fn start(mut command: Command) -> Result<(Self, Outgoing, impl Stream<Item = String> + Send + Unpin + use<>)> {
        let doing = format!("start `{}`", command.as_std().get_program().display());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = CommandWrap::from(command).wrap(ProcessSession).spawn().context(&doing)?;
        let watcher = CommandWrap::with_new("/bin/sh", |watcher| {
            watcher.args(["-c", WATCHER, &process.id().unwrap_or_default().to_string()]);
            watcher.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        })
        .wrap(ProcessSession)
        .spawn();
        let watcher = watcher.inspect_err(|_| drop(process.start_kill())).context(&doing)?;
        let pipes = process.stdin().take().zip(process.stdout().take()).zip(process.stderr().take());
        let ((stdin, stdout), mut stderr) = pipes.ok_or_else(|| Error::failed(format!("Could not {doing}.")))?;
        let (tail, mut bytes) = (Tail::default(), [0; 4096]);
        let (of_stderr, of_stdout) = (tail.clone(), tail.clone());
        let listening = tokio::spawn(async move {
            while let Ok(length @ 1..) = stderr.read(&mut bytes).await {
                keep(&of_stderr, &bytes[..length]);
            }
        });
        let incoming = lines::incoming(stdout, move |_, why| keep(&of_stdout, format!("[{why}]\n").as_bytes()));
        Ok((Self { process, watcher, tail, listening }, Outgoing::to(stdin).0, incoming))
    }

    /// Its exit code, if it ends in a moment, and its last words.
    pub async fn ending(&mut self) -> (Option<i32>, String) {
        let status = tokio::time::timeout(TIME_TO_END, self.process.inner_mut().wait()).await.ok().and_then(Result::ok);
        if status.is_some() && !self.listening.is_finished() {
            let _ = tokio::time::timeout(TIME_TO_END, &mut self.listening).await;
        }
        let said = Vec::from(self.tail.locked().clone());
        let said = text::printable(String::from_utf8_lossy(&said).trim()).into_owned();
        let words = format!("{said}{}", status.map(|status| format!("\n[{status}]")).unwrap_or_default());
        (status.and_then(|status| status.code()), words.trim().to_owned())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        end_family(self.process.id());
        let _ = (self.process.start_kill(), self.watcher.start_kill());
    }
}

/// Ends a process that has not been waited for, and on Linux all that descend from it. Agents run their commands in
/// groups of their own, which the end of theirs would not reach.
pub fn end_family(id: Option<u32>) {
    let mut family = Vec::from_iter(id.and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let mut next = 0;
    while let Some(&member) = family.get(next) {
        // Stopped, it starts no more, and keeps the ids of its children from being used again.
        let _ = kill_process(member, Signal::STOP);
        for thread in std::fs::read_dir(format!("/proc/{member}/task")).into_iter().flatten().flatten() {
            let children = std::fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            family.extend(children.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)));
        }
        next += 1;
    }
    for member in family.into_iter().rev() {
        let _ = (kill_process_group(member, Signal::KILL), kill_process(member, Signal::KILL));
    }
}

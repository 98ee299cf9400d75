//! Every command that runs in a checkout starts here: a model's, verify, prepare, commit hooks and `--exec`.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use process_wrap::tokio::{CommandWrap, ProcessGroup, ProcessSession};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::sync::CancellationToken;

use super::sandbox::{self, Access, Sandbox};
use super::{Site, environment};
use crate::config::Env;
use crate::connector::end_family;
use crate::error::{Context, Error, Result};
use crate::protocol::Check;
use crate::text;

/// Standard input is a pipe that zz holds and never writes to. A watcher reads it, and so ends the whole process
/// group when zz goes, even by `kill -9`. The command gets the file `$1` as its input instead.
const WRAPPER: &str = r#"exec 3<&0 <"$1" 2>&1
shift
( (read -r _ <&3; kill -9 0) >/dev/null 2>&1 & )
exec "$@" 3<&-"#;

const HEAD_BYTES: usize = 6_000;
const TAIL_BYTES: usize = 14_000;
const LIVE_BYTES: usize = 200_000;
/// A daemon that left the process group can hold the output open for ever.
const DRAIN: Duration = Duration::from_millis(200);

type OnLines<'a> = &'a (dyn Fn(&str) + Sync);

pub struct Run<'a> {
    pub command: &'a str,
    pub shell: &'static str,
    pub timeout: Duration,
    pub input: Option<&'a str>,
    pub variables: &'a [(&'a str, &'a str)],
    pub access: Access<'a>,
    /// Hears whole lines as they are printed, up to a limit.
    pub on_lines: Option<OnLines<'a>>,
}

impl<'a> Run<'a> {
    pub fn new(command: &'a str, timeout: Duration) -> Self {
        Self { command, shell: "sh", timeout, input: None, variables: &[], access: Access::Check, on_lines: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut(Duration),
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exit status {code}"),
            Self::Signalled(signal) => write!(f, "killed by signal {signal}"),
            Self::TimedOut(limit) if limit.as_secs() == 0 => write!(f, "timed out after {limit:?}, and was stopped"),
            Self::TimedOut(limit) => write!(f, "timed out after {}, and was stopped", text::brief_duration(*limit)),
        }
    }
}

pub struct Finished {
    pub ending: Ending,
    /// The start and the end of both streams.
    pub output: String,
    pub elapsed: Duration,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.ending == Ending::Exited(0)
    }

    pub fn report(&self) -> String {
        format!("{}\n[{}]", self.output.trim_end(), self.ending).trim_start_matches('\n').to_owned()
    }

    pub fn into_check(self, command: &str) -> Check {
        Check {
            command: command.to_owned(),
            passed: self.succeeded(),
            millis: self.elapsed.as_millis() as u64,
            output: if self.succeeded() { String::new() } else { self.report() },
        }
    }
}

/// Runs commands in one folder.
#[derive(Clone)]
pub struct Shell {
    site: Site,
    /// None after `--no-sandbox`.
    sandbox: Option<Sandbox>,
    env: Env,
    cancel: CancellationToken,
}

impl Shell {
    pub fn new(site: Site, sandbox: Option<Sandbox>, env: Env, cancel: CancellationToken) -> Self {
        Self { site, sandbox, env, cancel }
    }

    pub fn root(&self) -> &Path {
        &self.site.root
    }

    pub fn site(&self) -> &Site {
        &self.site
    }

    pub fn env(&self) -> &Env {
        &self.env
    }

    pub fn cancel(&self) -> &CancellationToken {
        &self.cancel
    }

    /// The user's own program, to be started here by someone who talks to it.
    pub fn outside(&self, line: &str) -> tokio::process::Command {
        let mut command = tokio::process::Command::new("/bin/sh");
        command.args(["-c", line]).env_clear().envs(environment::of_command(&self.env, &self.site, Access::Outside));
        command.current_dir(self.root());
        command
    }

    /// Whether `path` is among the hooks that git runs in the user's clone.
    pub fn holds_hooks(&self, path: &Path) -> bool {
        self.site.hooks != self.site.root
            && self.site.hooks.starts_with(&self.site.root)
            && path.starts_with(&self.site.hooks)
    }

    pub fn is_sandboxed(&self) -> bool {
        self.sandbox.is_some()
    }

    pub fn is_offline(&self) -> bool {
        self.sandbox.as_ref().is_some_and(|sandbox| !sandbox.network)
    }

    pub(super) fn prefix(&self, access: Access<'_>) -> Result<Vec<OsString>> {
        let sandbox = self.sandbox.as_ref().filter(|_| !matches!(access, Access::Outside));
        sandbox.map_or(Ok(Vec::new()), |sandbox| sandbox.prefix(&self.site, &self.env, access))
    }

    /// Runs to the end, the timeout or a cancellation, and leaves no process of the command's group behind.
    pub async fn run(&self, run: Run<'_>) -> Result<Finished> {
        if self.cancel.is_cancelled() {
            return Err(Error::interrupted());
        }
        let input = run.input.map(input_file).transpose().context("write a command's input")?;
        let (started, prefix) = (Instant::now(), self.prefix(run.access)?);
        // Git would take its settings from wherever this file says.
        let redirect = Some(self.root().join(".git/commondir")).filter(|file| !prefix.is_empty() && !file.exists());
        let mut command = CommandWrap::with_new("/bin/sh", |command| {
            command.args(["-c", WRAPPER, "zz"]).arg(input.as_ref().map_or(Path::new("/dev/null"), |file| file.path()));
            command.args(&prefix).args([run.shell, "-c", run.command]);
            command.env_clear().envs(environment::of_command(&self.env, &self.site, run.access));
            command.envs(run.variables.iter().copied());
            command.current_dir(self.root()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        });
        // Nothing in it may take the user's keys. A new session has no terminal, but on Linux it costs a fork, and may
        // get as much of the cores as the screen does. There, the sandbox leaves the terminal by itself.
        let leaves_terminal = cfg!(target_os = "linux") && !prefix.is_empty();
        let command = if leaves_terminal { command.wrap(ProcessGroup::leader()) } else { command.wrap(ProcessSession) };
        let mut child = command.spawn().context("start a command")?;
        let (lifeline, stdout) = (child.stdin().take(), child.stdout().take());

        let (mut captured, secrets) = (Captured::default(), self.env.all_secrets([]));
        let (mut unsent, mut room) = (Vec::new(), run.on_lines.map_or(0, |_| LIVE_BYTES));
        let tell = |bytes: &[u8]| {
            unsent.extend(bytes.iter().take(room));
            room = room.saturating_sub(bytes.len());
            // A secret is masked only if it is whole.
            if let Some((on_lines, end)) =
                run.on_lines.filter(|_| room > 0).zip(unsent.iter().rposition(|byte| *byte == b'\n'))
            {
                on_lines(&secrets.mask(&String::from_utf8_lossy(unsent.drain(..=end).as_slice())));
            }
        };
        let ending = {
            let mut reading = std::pin::pin!(captured.read_all(stdout, tell));
            let mut all_read = false;
            let mut deadline = std::pin::pin!(tokio::time::sleep(run.timeout));
            let ending = loop {
                tokio::select! {
                    status = child.inner_mut().wait() => {
                        let status = status.context("wait for a command")?;
                        let signalled = Ending::Signalled(status.signal().unwrap_or_default());
                        break Some(status.code().map_or(signalled, Ending::Exited));
                    }
                    () = &mut reading, if !all_read => all_read = true,
                    () = &mut deadline => break Some(Ending::TimedOut(run.timeout)),
                    () = self.cancel.cancelled() => break None,
                }
            };
            end_family(child.id());
            let _ = child.start_kill();
            drop(lifeline);
            let _ = child.inner_mut().wait().await;
            if !all_read {
                let _ = tokio::time::timeout(DRAIN, reading).await;
            }
            redirect.into_iter().for_each(|file| drop(std::fs::remove_file(file)));
            ending.ok_or_else(Error::interrupted)?
        };
        let mut output = secrets.mask(&captured.text());
        if let Some(sandbox) = self.sandbox.as_ref().filter(|_| !prefix.is_empty() && ending != Ending::Exited(0)) {
            if let Some(cause) = output.strip_prefix(sandbox::FAILED).filter(|_| ending == Ending::Exited(125)) {
                return Err(sandbox::unavailable(cause));
            }
            let hint = sandbox::hint(sandbox, &self.env, self.root(), run.access, &output);
            output = hint.into_iter().fold(output, |output, hint| format!("{}\n{hint}", output.trim_end()));
        }
        Ok(Finished { ending, output, elapsed: started.elapsed() })
    }
}

fn input_file(text: &str) -> std::io::Result<tempfile::NamedTempFile> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(text.as_bytes())?;
    Ok(file)
}

/// The start and the end of a stream, in bounded memory.
#[derive(Default)]
struct Captured {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    cut: u64,
}

impl Captured {
    async fn read_all(&mut self, stream: Option<impl AsyncRead + Unpin>, mut tell: impl FnMut(&[u8])) {
        let Some(mut stream) = stream else { return };
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = stream.read(&mut buffer).await {
            tell(&buffer[..length]);
            let (for_head, for_tail) = buffer[..length].split_at(length.min(HEAD_BYTES - self.head.len()));
            self.head.extend(for_head);
            self.tail.extend(for_tail);
            let excess = self.tail.len().saturating_sub(TAIL_BYTES);
            self.tail.drain(..excess);
            self.cut += excess as u64;
        }
    }

    fn text(mut self) -> String {
        if self.cut > 0 {
            self.head.extend(text::cut_note(self.cut).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}

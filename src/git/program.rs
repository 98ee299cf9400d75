//! Running the `git` program.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};

use bstr::ByteSlice;
use gix::ObjectId;

use crate::config::SECRET_VARIABLES;
use crate::error::{Context, Error, Result};

/// What git sets for its hooks and aliases. Inherited, these would point a command at another repository.
pub const REPO_VARIABLES: [&str; 8] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
];

pub struct GitCommand {
    command: Command,
    prefix_words: usize,
    input: Vec<u8>,
}

impl GitCommand {
    pub fn new<S: AsRef<OsStr>>(dir: &Path, args: impl IntoIterator<Item = S>) -> Self {
        Self::through(&[], dir, args)
    }

    /// Run by way of the program and arguments in `prefix`.
    pub fn through<S: AsRef<OsStr>>(prefix: &[OsString], dir: &Path, args: impl IntoIterator<Item = S>) -> Self {
        let mut words = prefix.iter().map(OsString::as_os_str).chain([OsStr::new("git")]);
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words);
        command.current_dir(dir).args(args).env("GIT_TERMINAL_PROMPT", "0").env("GIT_LITERAL_PATHSPECS", "1");
        for name in REPO_VARIABLES.iter().chain(&SECRET_VARIABLES) {
            command.env_remove(name);
        }
        // In a group of its own, git outlives a Ctrl-C or a kill of zz, and so leaves no lock or half-written file.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, prefix_words: prefix.len(), input: Vec::new() }
    }

    #[must_use]
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    #[must_use]
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Gives git `paths` on its standard input, for `-z --stdin`.
    #[must_use]
    pub fn paths(mut self, paths: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        for path in paths {
            self.input.extend(path.as_ref());
            self.input.push(0);
        }
        self
    }

    #[must_use]
    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = bytes.into();
        self
    }

    /// Outside the terminal's foreground, an `ssh` that asked for a password there would be stopped for ever.
    #[must_use]
    pub fn without_terminal(self) -> Self {
        self.env("SSH_ASKPASS_REQUIRE", "force")
    }

    #[must_use]
    pub fn input_from(mut self, file: std::fs::File) -> Self {
        self.command.stdin(file);
        self
    }

    /// To be run by tokio.
    pub fn into_async(self) -> tokio::process::Command {
        self.command.into()
    }

    pub(super) fn spawn(&mut self) -> Result<Child> {
        let dir = self.command.get_current_dir().unwrap_or(Path::new(".")).display().to_string();
        let child = self.command.spawn().context(format_args!("run git in {dir}"));
        child.map_err(|error| error.hint("Check that git is installed and that the folder exists."))
    }

    /// Runs to the end, and returns what git printed.
    pub fn run(mut self) -> Result<Vec<u8>> {
        let mut child = self.spawn()?;
        let output = std::thread::scope(|scope| {
            if let Some(mut stdin) = child.stdin.take().filter(|_| !self.input.is_empty()) {
                let input = &self.input;
                scope.spawn(move || stdin.write_all(input));
            }
            child.wait_with_output()
        });
        self.check(output.context("run git")?)
    }

    pub(super) fn check(&self, output: Output) -> Result<Vec<u8>> {
        if output.status.success() {
            return Ok(output.stdout);
        }
        let verb = self
            .command
            .get_args()
            .skip(self.prefix_words)
            .map(OsStr::to_string_lossy)
            .find(|arg| !arg.contains(['=']) && !arg.starts_with('-'));
        let said = [output.stdout, output.stderr].concat();
        let said = crate::text::abridge(said.to_str_lossy().trim(), 4000).into_owned();
        Err(Error::failed(format!("`git {}` failed: {said}", verb.unwrap_or_default())))
    }

    /// Runs a command that prints one object's id.
    pub fn object_id(self) -> Result<ObjectId> {
        ObjectId::from_hex(self.run()?.trim()).context("read git's answer")
    }
}

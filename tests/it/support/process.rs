//! Processes that have ended, that still run, or that wait for the test.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Output};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{assert_has, comes_true, wait_until};

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Ran {
    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{}", self.all());
        self
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert_has(&self.all(), part);
        self
    }

    /// Exit 1, with `cause` in the error and a hint after it.
    #[track_caller]
    pub fn fails(self, cause: &str) -> Self {
        assert_eq!(self.code, Some(1), "{}", self.all());
        let error = self.stderr.rfind("error: ").map_or("", |at| &self.stderr[at..]);
        assert_has(error, cause);
        assert_has(error, "\nhint: ");
        self
    }

    #[track_caller]
    pub fn lines(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{}", self.all())))
            .collect()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause} in:\n{}", self.all()))
    }
}

/// Killed when dropped.
pub struct Background {
    child: Child,
    log: PathBuf,
}

impl Background {
    pub(super) fn start(mut command: Command, log: PathBuf) -> Self {
        let file = File::create(&log).unwrap();
        Self { child: command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap(), log }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for(&self, part: &str) {
        comes_true(|| self.log().contains(part));
        assert_has(&self.log(), part);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Its exit code and both streams.
    #[track_caller]
    pub fn finish(mut self) -> Ran {
        assert!(comes_true(|| self.child.try_wait().unwrap().is_some()), "it did not end:\n{}", self.log());
        Ran { code: self.child.wait().unwrap().code(), stdout: String::new(), stderr: self.log() }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Holds up a shell command until the test lets it through.
pub struct Gate(pub(super) PathBuf);

impl Gate {
    fn file(&self, name: &str) -> PathBuf {
        self.0.with_extension(name)
    }

    /// Gives up when the test's folder goes, so that a failed test leaves nothing running.
    pub fn command(&self) -> String {
        let (reached, open) = (self.file("reached"), self.file("open"));
        format!(
            "exec 9>>{0}; flock -s 9; echo here >&9; while [ -e {0} ] && [ ! -e {1} ]; do sleep 0.01; done",
            reached.display(),
            open.display()
        )
    }

    /// A line for each shell that has come to it.
    pub fn visitors(&self) -> Vec<String> {
        fs::read_to_string(self.file("reached")).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn wait_for(&self, visitors: usize) {
        wait_until("the gate is reached", || self.visitors().len() >= visitors);
    }

    #[track_caller]
    pub fn wait_for_visitors_to_end(&self) {
        // Each holds a lock, as a process's id means nothing outside its sandbox.
        wait_until("the commands have ended", || File::open(self.file("reached")).unwrap().try_lock().is_ok());
    }

    pub fn open(&self) {
        fs::write(self.file("open"), "").unwrap();
    }
}

//! Copies of repositories that live elsewhere.

use std::path::Path;

use super::{Git, GitCommand};
use crate::error::Result;

pub struct Remote<'a> {
    pub url: &'a str,
    /// The value of an HTTP header.
    pub authorization: Option<&'a str>,
}

impl Remote<'_> {
    fn git(&self, place: &Path, args: &[&str]) -> GitCommand {
        // In the environment, where other users of the machine cannot see it, and for this address alone.
        let header = self.authorization.map(|_| format!("--config-env=http.{}.extraHeader=ZZ_HEADER", self.url));
        let command = GitCommand::new(place, header.as_deref().into_iter().chain(args.iter().copied()));
        command
            .env("ZZ_HEADER", format!("Authorization: {}", self.authorization.unwrap_or_default()))
            .without_terminal()
    }

    /// A bare copy at `target`, with the Ladder if the remote has one.
    pub fn clone_to(&self, target: &Path) -> Result<Git> {
        let args = [
            "-c",
            "clone.defaultRemoteName=origin",
            "clone",
            "--quiet",
            "--bare",
            "--config=core.fsync=committed",
            "--",
            self.url,
        ];
        self.git(target.parent().unwrap_or(target), &args).arg(target).env("GIT_DEFAULT_REF_FORMAT", "files").run()?;
        // The address may have a password in it.
        GitCommand::new(target, ["--git-dir=.", "config", "--remove-section", "remote.origin"]).run()?;
        let git = Git::open(target)?;
        if git.head().is_some() {
            self.fetch(&git, "refs/notes/zz/*")?;
        }
        Ok(git)
    }

    /// Moves `refs` forward, and never over a commit that only the copy has.
    pub fn fetch(&self, git: &Git, refs: &str) -> Result<()> {
        let args =
            ["--git-dir=.", "fetch", "--no-write-fetch-head", "--tags", "--", self.url, &format!("{refs}:{refs}")];
        self.git(&git.common_dir(), &args).run().map(drop)
    }
}

//! Copies of repositories that live elsewhere.

use std::path::Path;

use bstr::{BString, ByteSlice};

use super::{Git, GitCommand, object_id};
use crate::error::Result;
use crate::protocol::CommitId;

const FETCH_FROM_STDIN: &str =
    "--git-dir=. -c protocol.version=2 -c fetch.unpackLimit=1 fetch --quiet --no-write-fetch-head --no-tags --stdin";
const CLONE: &str = "zz.clone";

pub struct Remote<'a> {
    pub url: &'a str,
    /// The value of an HTTP header.
    pub authorization: Option<&'a str>,
    /// A hub is given that header, and nothing of the user's credential helpers.
    pub is_a_hub: bool,
}

impl<'a> Remote<'a> {
    pub fn on_disk(path: &'a str) -> Self {
        Self { url: path, authorization: None, is_a_hub: false }
    }
}

impl Remote<'_> {
    fn git(&self, place: &Path, args: &[&str]) -> GitCommand {
        // In the environment, where other users of the machine cannot see it, and for this address alone.
        let header = self.authorization.map(|_| format!("--config-env=http.{}.extraHeader=ZZ_HEADER", self.url));
        let direct = crate::net::is_on_this_machine(self.url).then_some("http.proxy=");
        let settings = ["credential.helper=", "core.askPass=", "http.followRedirects=false", "protocol.version=2"];
        let stalls = ["http.lowSpeedLimit=1", "http.lowSpeedTime=300"];
        let settings =
            settings.into_iter().chain(stalls).chain(direct).filter(|_| self.is_a_hub).flat_map(|it| ["-c", it]);

        let command = GitCommand::new(place, header.as_deref().into_iter().chain(settings).chain(args.iter().copied()));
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

    /// They come as one pack, so that a commit is never there without all that it needs.
    pub fn fetch_commits<'a>(&self, git: &Git, commits: impl Iterator<Item = &'a CommitId>) -> Result<()> {
        let wanted = commits.map(|commit| Ok(format!("{}\n", object_id(commit)?))).collect::<Result<String>>()?;
        if wanted.is_empty() {
            return Ok(());
        }
        let args = Vec::from_iter(FETCH_FROM_STDIN.split(' ').chain(["--", self.url]));
        self.git(&git.common_dir(), &args).input(wanted).run().map(drop)
    }

    /// All of `refspecs` or none.
    pub fn push(&self, git_dir: &Path, refspecs: &[String]) -> Result<()> {
        // Without negotiation, a branch that has moved on would have git send the whole history.
        let args = [
            "--git-dir=.",
            "-c",
            "push.negotiate=true",
            "push",
            "--quiet",
            "--atomic",
            "--no-verify",
            "--no-signed",
            "--no-follow-tags",
            "--recurse-submodules=no",
            "--",
            self.url,
        ];
        refspecs.iter().fold(self.git(git_dir, &args), GitCommand::arg).run().map(drop)
    }

    /// A clone for the user, which has `settings` from then on.
    pub fn clone_for_the_user(&self, branch: &str, target: &Path, settings: &[(String, String)]) -> Result<()> {
        let command = self.git(Path::new("."), &["clone", "--quiet", "--branch", branch]);
        let command =
            settings.iter().fold(command, |command, (key, value)| command.arg(format!("--config={key}={value}")));
        command.arg("--").arg(self.url).arg(target).run().map(drop)
    }

    /// Moves `refs` forward, and never over a commit that only the copy has.
    pub fn fetch(&self, git: &Git, refs: &str) -> Result<()> {
        let args =
            ["--git-dir=.", "fetch", "--no-write-fetch-head", "--tags", "--", self.url, &format!("{refs}:{refs}")];
        self.git(&git.common_dir(), &args).run().map(drop)
    }
}

impl Git {
    /// That of `origin` first.
    pub fn remote_urls(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.repo.remote_names().into_iter().map(|name| name.to_string()));
        names.sort_by_key(|name| name != "origin");
        names.iter().filter_map(|name| self.setting(&format!("remote.{name}.url"))).collect()
    }

    fn run<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Result<Vec<u8>> {
        GitCommand::new(self.repo.common_dir(), ["--git-dir=."].into_iter().chain(args)).run()
    }

    /// Makes this a clone of `url`, where `branch` is at `tip`. Returns the remote's name: `origin`, if that is free.
    pub fn become_a_clone(
        &self,
        url: &str,
        (branch, tip): (&str, &CommitId),
        settings: &[(String, String)],
    ) -> Result<String> {
        let url_of = |name: &String| self.setting(&format!("remote.{name}.url"));
        let mut names =
            ["origin", "hub"].map(str::to_owned).into_iter().chain((2..).map(|number| format!("hub{number}")));
        let name = names.find(|name| url_of(name).is_none_or(|known| known == url)).unwrap_or_default();
        if url_of(&name).is_none() {
            self.run(["remote", "add", "--", &name, url])?;
        }
        // A key may have several values, of which the first takes the place of any that it had.
        for (at, (key, value)) in settings.iter().enumerate() {
            let is_further = settings[..at].iter().any(|(earlier, _)| earlier == key);
            self.run(["config", if is_further { "--add" } else { "--replace-all" }, key, value])?;
        }
        if self.has_commit(tip) {
            self.run(["update-ref", &format!("refs/remotes/{name}/{branch}"), tip])?;
        }
        self.run(["config", &format!("branch.{branch}.remote"), &name])?;
        self.run(["config", &format!("branch.{branch}.merge"), &format!("refs/heads/{branch}")]).map(|_| name)
    }

    /// Each ref that git's `for-each-ref` lists for `filters`, with its object's id.
    pub fn refs(&self, filters: &[&str]) -> Result<Vec<(BString, BString)>> {
        let listed =
            self.run(["for-each-ref", "--format=%(refname) %(objectname)"].into_iter().chain(filters.iter().copied()))?;
        Ok(listed
            .lines()
            .filter_map(|line| line.split_once_str(" "))
            .map(|(name, id)| (name.into(), id.into()))
            .collect())
    }

    /// Copies `refs` from the repository at `source`, as they were listed, whatever they are there by now.
    pub fn copy_refs(&self, source: &Path, refs: &[(BString, BString)]) -> Result<()> {
        if refs.is_empty() {
            return Ok(());
        }
        let args = FETCH_FROM_STDIN.split(' ').chain(["--no-auto-gc", "--"]);
        let wanted = Vec::from_iter(refs.iter().flat_map(|(name, id)| [&b"+"[..], id, b":", name, b"\n"].concat()));
        GitCommand::new(self.repo.common_dir(), args).arg(source).input(wanted).run().map(drop)
    }

    /// Has the checkouts of this mirror take their hooks, filters and ignore rules from the user's `clone`.
    pub fn take_after(&self, clone: Option<&Path>) -> Result<()> {
        let clone = clone.and_then(Path::to_str).filter(|clone| self.setting(CLONE).as_deref() != Some(clone));
        clone.map_or(Ok(()), |clone| self.run(["config", CLONE, clone]).map(drop))
    }

    /// The repository whose settings its checkouts have.
    pub(super) fn model(&self) -> Self {
        self.setting(CLONE).and_then(|clone| Self::open(Path::new(&clone)).ok()).unwrap_or_else(|| self.clone())
    }

    pub fn is_shallow(&self) -> bool {
        self.repo.is_shallow().unwrap_or(false)
    }
}

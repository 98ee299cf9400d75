//! Another program at work in a checkout, as an author or a reviewer. It runs with the user's own rights.

use std::fs;

use bstr::ByteSlice;

use super::job::{Job, Stop};
use super::program::{Preset, Program};
use crate::agent::{Role, Toolbox};
use crate::connector::{AcpAgent, AcpCall, AcpKind};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::forge::ops::Release;
use crate::protocol::{Claim, CommitId, Event, Level, limits};
use crate::text;
use crate::workspace::{Access, Checkout, Ending, Run, Shell};

const UNREADY_WITHIN_LINES: usize = 8;

pub(super) struct Outsider<'a> {
    job: &'a Job,
    program: &'a Program,
    shell: Shell,
    pub toolbox: Toolbox,
    reviews: bool,
    /// The branch's tip then.
    began_at: CommitId,
    variables: Vec<(&'static str, String)>,
    /// Once it has begun. It remembers the task.
    agent: Option<AcpAgent>,
}

fn unavailable(message: String, hint: &str) -> Stop {
    Error::new(ErrorKind::Unavailable, message).hint(hint).into()
}

impl<'a> Outsider<'a> {
    pub async fn new(job: &'a Job, program: &'a Program, role: Role, checkout: &Checkout) -> Result<Self> {
        let mut variables = job.hub_variables().await?;
        variables.push(("ZZ_TASK", job.claim.ask.description().to_owned()));
        // A checkout's own tools come first on its PATH, and an agent could put anything there.
        variables.extend(
            job.worker.at.env.get("PATH").filter(|_| program.is_an_agent()).map(|path| ("PATH", path.to_owned())),
        );
        let (shell, toolbox) = (checkout.shell().clone(), job.toolbox(role, checkout)?);
        let began_at = job.git()?.tip(&job.claim.repo.settings.branch)?;
        Ok(Self { began_at, job, program, shell, toolbox, reviews: !role.writes(), variables, agent: None })
    }

    /// Has it act on `request`, or mend the `problem` with what it did. Returns its last words.
    pub async fn ask(&mut self, request: &str, problem: Option<&str>) -> Result<String, Stop> {
        let again =
            problem.map(|problem| format!("\n\nYour work so far is in the files. {problem}")).unwrap_or_default();
        let whole = format!("{}\n\n{request}{again}\n", self.toolbox.briefing());
        match self.program {
            Program::Exec(command) => self.run(command, &whole, None).await,
            Program::Preset(name, preset) => {
                self.check_its_settings(name, preset)?;
                self.run(preset.review.as_ref().filter(|_| self.reviews).unwrap_or(&preset.write), &whole, Some(preset))
                    .await
            }
            Program::Acp(command) => {
                let (timeout, cancel) = (self.job.worker.options.agent_timeout, self.job.cancel.clone());
                let prompt = problem.filter(|_| self.agent.is_some()).unwrap_or(&whole);
                let said =
                    cancel.run_until_cancelled(tokio::time::timeout(timeout, self.converse(command, prompt))).await;
                let late = |_| {
                    Error::failed(format!(
                        "The agent timed out after {}, and was stopped.",
                        text::brief_duration(timeout)
                    ))
                };
                let said = said.ok_or_else(Error::interrupted).and_then(|said| said.map_err(late)?);
                // Nothing may go on writing while its work is saved.
                self.agent.take_if(|_| said.is_err());
                Ok(said.map_err(|error| Error { message: self.toolbox.scrubbed(&error.message), ..error })?)
            }
        }
    }

    async fn run(&self, command: &str, prompt: &str, preset: Option<&Preset>) -> Result<String, Stop> {
        let (job, name, subject) = (self.job, "exec".to_owned(), self.program.label());
        job.emit(Event::ToolStarted { name: name.clone(), subject: subject.clone() });
        let reply = tempfile::NamedTempFile::new().context("make a file for the reply")?;
        let reply_path = reply.path().to_string_lossy();
        let variables = self.variables.iter().map(|(name, value)| (*name, value.as_str()));
        let variables = Vec::from_iter(variables.chain(preset.map(|_| ("ZZ_REPLY", &*reply_path))));
        let on_lines = |text: &str| job.emit(Event::Output { text: text.to_owned() });
        let run = Run::new(command, job.worker.options.agent_timeout);
        let run = Run {
            input: Some(prompt),
            variables: &variables,
            access: Access::Outside,
            on_lines: Some(&on_lines),
            ..run
        };
        let finished = self.shell.run(run).await?;
        let reply = crate::config::read_file(reply.path(), limits::PAYLOAD_BYTES as u64).unwrap_or_default();
        let reply = self.toolbox.scrubbed(reply.trim());
        (!reply.is_empty()).then(|| job.emit(Event::Said { text: reply.clone() }));
        job.emit(Event::ToolFinished {
            name,
            subject: subject.clone(),
            ok: finished.succeeded(),
            result: finished.ending.to_string(),
        });
        let report = format!("{}\n{}", text::abridge(&reply, 2000), finished.report()).trim().to_owned();
        let report = anstream::adapter::strip_str(&report).to_string();
        let last = Vec::from_iter(report.lines().rev().take(UNREADY_WITHIN_LINES));
        let is_unready =
            |line: &&&str| preset.iter().flat_map(|it| &it.unready).any(|words| line.to_lowercase().contains(words));
        let what = if preset.is_some() { format!("`{subject}`") } else { "The `--exec` command".to_owned() };
        let may_have_failed = !finished.succeeded() || preset.is_some_and(|it| it.fails_quietly);
        match (finished.ending, last.iter().find(is_unready).filter(|_| may_have_failed)) {
            (Ending::Exited(0), None) if self.reviews || !reply.is_empty() => Ok(reply),
            (Ending::Exited(0), None) => Ok(finished.output),
            // The shell's codes for a program that is missing or cannot be run.
            (Ending::Exited(126 | 127), _) => Err(unavailable(
                format!("{what} could not be run: {}", text::headline(&report, 300)),
                "It runs in the task's checkout, so give a script by its absolute path.",
            )),
            (_, Some(line)) => Err(unavailable(
                format!("{what} is not ready: {}", text::headline(line, 300)),
                "Run it yourself once, to log in or to see what it lacks.",
            )),
            _ => Err(Stop::Release(Release::Failed(format!("{what} failed:\n{report}")))),
        }
    }

    /// Compared on disk, as a change could also have them ignored.
    fn check_its_settings(&self, name: &str, preset: &Preset) -> Result<()> {
        let (git, root) = (self.job.git()?, self.shell.root());
        let (Claim { repo, lane, .. }, tip) = (&self.job.claim, git.tip(&self.job.claim.repo.settings.branch)?);
        // The branch may have moved on since the change began.
        let is_on_the_branch = |base: &CommitId| git.log(Some(&tip), base).is_ok_and(|mut log| log.next().is_none());
        let bases = lane.head.iter().flat_map(|head| git.parent_of(head)).filter(is_on_the_branch);
        let trees =
            bases.chain([tip.clone(), self.began_at.clone()]).map(|it| git.tree_of(&it)).collect::<Result<Vec<_>>>()?;
        let walk =
            |place: &String| ignore::WalkBuilder::new(root.join(place)).standard_filters(false).build().flatten();
        for file in preset.obeys.iter().flat_map(walk).filter(|entry| !entry.path().is_dir() || entry.path_is_symlink())
        {
            let path = file.path().strip_prefix(root).unwrap_or(file.path()).to_string_lossy();
            let on_disk = fs::read_link(file.path())
                .map(|to| to.into_os_string().into_encoded_bytes())
                .or_else(|_| fs::read(file.path()));
            let plain = |bytes: Vec<u8>| bytes.replace("\r\n", "\n");
            let copied = repo.path.as_ref().and_then(|clone| fs::read(clone.join(&*path)).ok());
            let (on_disk, known) =
                (on_disk.ok().map(plain), trees.iter().filter_map(|tree| git.file(*tree, &path).ok()?));
            if !known.chain(copied).any(|it| Some(plain(it)) == on_disk) {
                return Err(Error::forbidden(format!(
                    "The change touches {path}, which `{name}` would obey outside its limits."
                ))
                .hint("A person, or another agent, has to take it from here."));
            }
        }
        Ok(())
    }

    async fn converse(&mut self, command: &str, prompt: &str) -> Result<String> {
        let agent = match &mut self.agent {
            Some(agent) => agent,
            None => {
                let mut process = self.shell.outside(command);
                process.envs(self.variables.iter().cloned());
                self.agent.insert(AcpAgent::start(process, self.shell.root()).await?)
            }
        };
        let (job, toolbox, reviews) = (self.job, &self.toolbox, self.reviews);
        // A piece of a reply could hold part of a secret, so only whole ones are passed on.
        let emit = |event| match event {
            Event::Delta { .. } => {}
            event => job.emit(toolbox.scrubbed_event(event)),
        };
        let allows = |call: &AcpCall| {
            let refusal = refusal_of(call, toolbox, reviews);
            refusal.iter().for_each(|why| {
                job.note(
                    Level::Warning,
                    toolbox.scrubbed(&format!("refused {}: {why}", text::headline(&call.title, 100))),
                )
            });
            refusal.is_none()
        };
        agent.prompt(prompt, emit, allows).await.map(|said| toolbox.scrubbed(&said))
    }
}

/// Nobody is there to ask, and what an agent asks about is what its own limits would have stopped.
fn refusal_of(call: &AcpCall, toolbox: &Toolbox, reviews: bool) -> Option<String> {
    let input = |key: &str| call.raw_input.as_ref().and_then(|input| input.get(key));
    let named = ["path", "file_path", "filePath"].into_iter().filter_map(|key| input(key)?.as_str().map(str::to_owned));
    let paths = Vec::from_iter(call.locations.iter().map(|it| it.path.to_string_lossy().into_owned()).chain(named));
    match call.kind {
        AcpKind::Think => None,
        AcpKind::Read | AcpKind::Search => paths.iter().find_map(|path| toolbox.objection_to_path(path, false)),
        _ if reviews => Some("A reviewer only reads.".to_owned()),
        AcpKind::Edit | AcpKind::Delete | AcpKind::Move if !paths.is_empty() => {
            paths.iter().find_map(|path| toolbox.objection_to_path(path, true))
        }
        AcpKind::Execute => {
            let words = input("command").and_then(|it| serde_json::from_value::<Vec<String>>(it.clone()).ok());
            let command =
                words.map(shell_words::join).or(input("command").and_then(|it| it.as_str()).map(str::to_owned));
            toolbox.objection_to_unsandboxed(command.as_deref())
        }
        _ => toolbox.objection_to_unsandboxed(None),
    }
}

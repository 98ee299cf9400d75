//! Git's smart HTTP. The `git` program speaks the protocol, and the hub decides who may.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::io::ReaderStream;

use super::door::{BODY_SILENCE, Visitor, broken_off, read_body};
use super::{Hub, Shared};
use crate::config::{self, Home};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::git::GitCommand;
use crate::protocol::Repo;

/// Others wait their turn.
const PROCESSES: usize = 64;
/// What a fetch says that it wants and has.
const WANTS_BYTES: usize = 10 << 20;
/// What git sends beside the pack.
const COMMANDS_BYTES: u64 = 1 << 20;
/// Faults that old, honest histories have. Any other, such as a `.git` in a tree, refuses the push.
const HARMLESS: [&str; 8] = [
    "badDate",
    "badEmail",
    "badTimezone",
    "missingEmail",
    "missingSpaceBeforeDate",
    "missingSpaceBeforeEmail",
    "missingNameBeforeEmail",
    "zeroPaddedFilemode",
];

pub struct Service {
    hook: PathBuf,
    push_bytes: u64,
    processes: Arc<Semaphore>,
}

impl Service {
    pub fn new(home: &Home, push_bytes: u64) -> Result<Self> {
        let hook = home.state()?.join("hooks/pre-receive");
        let doing = format!("write {}", hook.display());
        std::fs::create_dir_all(hook.parent().unwrap_or(&hook)).context(&doing)?;
        config::write_file(&hook, include_bytes!("../../assets/hub/pre-receive"))?;
        std::fs::set_permissions(&hook, PermissionsExt::from_mode(0o700)).context(&doing)?;
        let service = Self { hook, push_bytes, processes: Semaphore::new(PROCESSES).into() };
        service.check_the_hook().map(|()| service)
    }

    /// Git passes over a hook that it cannot run, and would then take any push.
    fn check_the_hook(&self) -> Result<()> {
        let runs = rustix::fs::access(&self.hook, rustix::fs::Access::EXEC_OK)
            .context(format_args!("run {}", self.hook.display()));
        runs.map_err(|error| {
            error.hint("Put `--data` on a disk that is not mounted `noexec`, and start the hub again.")
        })
    }

    fn too_large(&self) -> Error {
        Error::new(ErrorKind::TooLarge, format!("The push is over the hub's limit of {} bytes.", self.push_bytes))
            .hint("Push older commits first, or have the hub started with a higher `--max-push`.")
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Program {
    #[serde(rename = "git-upload-pack")]
    UploadPack,
    #[serde(rename = "git-receive-pack")]
    ReceivePack,
}

type Name = Path<(String, String)>;

impl Hub {
    async fn open_for_git(
        &self,
        visitor: &Visitor,
        (owner, name): (String, String),
        program: Program,
    ) -> Result<(Repo, Vec<String>)> {
        if program == Program::ReceivePack && visitor.pass.is_none() {
            return Err(Error::unauthorized("A push takes a login.")
                .hint("Clone with `zz repo clone`, or give a token as the password."));
        }
        let (pass, slug) = (visitor.pass.clone(), format!("{owner}/{}", name.strip_suffix(".git").unwrap_or(&name)));
        let access = self.with(move |forge| forge.git_access(pass.as_ref(), &slug)).await;
        let (repo, writable) = access.map_err(|error| visitor.refusal(error))?;
        if program == Program::ReceivePack && writable.is_empty() {
            return Err(Error::forbidden(format!(
                "You may not push to {}: that takes a Maintainer, or the claim on a task.",
                repo.slug
            ))
            .hint("Submit your change for review: `zz ask claim`, then `zz repo submit`."));
        }
        Ok((repo, writable))
    }

    fn git_command(
        &self,
        (repo, writable): &(Repo, Vec<String>),
        program: Program,
        headers: &HeaderMap,
    ) -> Result<Command> {
        let hooks = self.git.hook.parent().unwrap_or(&self.git.hook);
        let mut settings =
            vec![format!("core.hooksPath={}", hooks.display()), "uploadpack.allowFilter=true".to_owned()];
        if program == Program::ReceivePack {
            self.git.check_the_hook()?;
            settings.extend(["core.fsync=committed,reference", "receive.fsckObjects=true"].map(str::to_owned));
            settings.push(format!("receive.maxInputSize={}", self.git.push_bytes));
            settings.extend(HARMLESS.map(|fault| format!("receive.fsck.{fault}=ignore")));
        }
        let settings = settings.iter().flat_map(|setting| ["-c", setting]);
        let version = if speaks_version_2(headers, program) { "version=2" } else { "version=0" };
        let mut command =
            GitCommand::new(&repo.git_dir, settings).arg(program.to_string()).arg("--stateless-rpc").into_async();
        command
            .env("GIT_PROTOCOL", version)
            .env("ZZ_WRITABLE", writable.join(" "))
            .env("ZZ_BRANCH", &repo.settings.branch);
        command.stderr(Stdio::null());
        Ok(command)
    }

    async fn start_git(&self, command: &mut Command) -> Result<(Child, OwnedSemaphorePermit)> {
        let turn = self.git.processes.clone().acquire_owned().await.context("run git")?;
        Ok((command.arg(".").spawn().context("run git")?, turn))
    }
}

fn speaks_version_2(headers: &HeaderMap, program: Program) -> bool {
    let asked = headers.get("git-protocol").and_then(|value| value.to_str().ok()).unwrap_or_default();
    program == Program::UploadPack && asked.split(':').any(|word| word == "version=2")
}

/// `opening`, then what `child` prints. If the client goes, git is ended by its closed pipe.
fn relay(mut child: Child, turn: OwnedSemaphorePermit, opening: String, content_type: String) -> Response {
    let printed = stream::iter(child.stdout.take()).flat_map(|stdout| ReaderStream::with_capacity(stdout, 64 << 10));
    tokio::spawn(async move { (child.wait().await.is_ok(), turn).0 });
    ([(CONTENT_TYPE, content_type)], Body::from_stream(stream::iter([Ok(Bytes::from(opening))]).chain(printed)))
        .into_response()
}

#[derive(Deserialize)]
pub struct Asked {
    service: Program,
}

pub async fn advertise(
    State(hub): Shared,
    Path(name): Name,
    visitor: Visitor,
    Query(Asked { service }): Query<Asked>,
    headers: HeaderMap,
) -> Result<Response> {
    let mut command = hub.git_command(&hub.open_for_git(&visitor, name, service).await?, service, &headers)?;
    let (child, turn) = hub.start_git(command.arg("--advertise-refs")).await?;
    let line = format!("# service=git-{service}\n");
    let opening =
        if speaks_version_2(&headers, service) { String::new() } else { format!("{:04x}{line}0000", line.len() + 4) };
    Ok(relay(child, turn, opening, format!("application/x-git-{service}-advertisement")))
}

pub async fn upload(
    State(hub): Shared,
    Path(name): Name,
    visitor: Visitor,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let access = hub.open_for_git(&visitor, name, Program::UploadPack).await?;
    let wants = read_body(body, WANTS_BYTES).await?;
    let (mut child, turn) = hub.start_git(&mut hub.git_command(&access, Program::UploadPack, &headers)?).await?;
    child.stdin.take().map(|mut stdin| tokio::spawn(async move { stdin.write_all(&wants).await }));
    Ok(relay(child, turn, String::new(), "application/x-git-upload-pack-result".to_owned()))
}

pub async fn receive(
    State(hub): Shared,
    Path(name): Name,
    visitor: Visitor,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let access = hub.open_for_git(&visitor, name, Program::ReceivePack).await?;
    let most = hub.git.push_bytes.saturating_add(COMMANDS_BYTES);
    if body.size_hint().lower() > most {
        return Err(hub.git.too_large());
    }
    config::check_room(&access.0.git_dir, body.size_hint().lower())?;
    let (mut child, _turn) = hub.start_git(&mut hub.git_command(&access, Program::ReceivePack, &headers)?).await?;
    let (mut stdin, mut stdout) =
        child.stdin.take().zip(child.stdout.take()).ok_or_else(|| Error::failed("Git has no pipes."))?;
    // Git shows a refusal only once it has sent everything, so what comes after one is read and dropped, within reason.
    let feed = async {
        let (mut pieces, mut bytes) = (body.into_data_stream(), 0);
        while let Some(piece) = tokio::time::timeout(BODY_SILENCE, pieces.next()).await.map_err(|_| broken_off())? {
            let piece = piece.map_err(|_| broken_off())?;
            bytes += piece.len() as u64;
            if bytes > most.saturating_mul(4) {
                return Err(hub.git.too_large());
            }
            let _ = stdin.write_all(&piece).await;
        }
        drop(stdin);
        Ok(())
    };
    let mut report = Vec::new();
    tokio::try_join!(feed, async { stdout.read_to_end(&mut report).await.context("read git's answer") })?;
    if !child.wait().await.context("run git")?.success() && report.is_empty() {
        return Err(Error::invalid("That is no push that git can read."));
    }
    Ok(([(CONTENT_TYPE, "application/x-git-receive-pack-result")], report).into_response())
}

//! zz as an editor's agent, over the Agent Client Protocol on stdio.

mod session;
mod updates;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    CancelNotification, ClientRequest, ContentBlock, EmbeddedResourceResource, ListSessionsRequest, McpServer,
    SessionId,
};
use agent_client_protocol::{self as sdk, Lines, on_receive_notification, on_receive_request};
use futures_util::future::{BoxFuture, join_all};
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::desk::Office;
use crate::agent::{Conversation, Which};
use crate::config::{self, PermissionMode};
use crate::connector::lines;
use crate::error::{Error, ErrorKind};
use crate::git::Git;
use crate::threads::Locked;
use session::{Policy, Session};

const RESOURCE_NOT_FOUND: i32 = -32002;
const PAGE: usize = 50;
const MAX_SESSIONS: usize = 256;

type Answer = Result<Value, sdk::Error>;

enum Reply {
    Now(Value),
    /// Something follows the answer.
    Opened(Value, Arc<Session>),
    Later(BoxFuture<'static, Answer>),
}

fn invalid(message: impl Into<String>) -> sdk::Error {
    sdk::Error::new(i32::from(sdk::Error::invalid_params().code), message)
}

fn no_session(id: &SessionId) -> sdk::Error {
    sdk::Error::new(RESOURCE_NOT_FOUND, format!("There is no session {id}."))
}

fn refusal(error: &Error) -> sdk::Error {
    match error.kind {
        ErrorKind::Usage | ErrorKind::Invalid | ErrorKind::NotFound => invalid(error.with_hint()),
        _ => sdk::Error::new(i32::from(sdk::Error::internal_error().code), error.with_hint()),
    }
}

struct Server {
    office: Office,
    sessions: Mutex<HashMap<String, Arc<Session>>>,
    has_client: AtomicBool,
}

/// Serves until stdin ends or `stop`, and then ends every turn. Returns whether a client ever spoke.
pub async fn serve(office: Office, stop: &CancellationToken) -> bool {
    let server = Arc::new(Server { office, sessions: Mutex::default(), has_client: false.into() });
    let (requests, cancels, (incoming, outgoing, written)) = (server.clone(), server.clone(), lines::stdio());
    let agent = sdk::Agent
        .v1()
        .on_receive_notification(
            async move |cancel: CancelNotification, _| {
                cancels.session(&cancel.session_id).iter().for_each(|session| session.cancel());
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: ClientRequest, responder, client| match requests.answer(request, client) {
                Ok(Reply::Now(answer)) => responder.respond(answer),
                Ok(Reply::Opened(answer, session)) => responder.respond(answer).map(|()| session.announce_commands()),
                Ok(Reply::Later(answer)) => {
                    tokio::spawn(async move { responder.respond_with_result(answer.await) });
                    Ok(())
                }
                Err(error) => responder.respond_with_error(error),
            },
            on_receive_request!(),
        );
    let ended = stop.run_until_cancelled(agent.connect_to(Lines::new(outgoing.into_sink(), incoming.map(Ok)))).await;
    let sessions = std::mem::take(&mut *server.sessions());
    join_all(sessions.values().map(|session| session.stop())).await;
    if ended.is_some() {
        let _ = tokio::time::timeout(std::time::Duration::from_secs(1), written).await;
    }
    server.has_client.load(Ordering::Relaxed)
}

/// The clone that `cwd` is in. Outside one, only a prompt is refused, so that the editor can show why.
fn root_of(cwd: &Path) -> Result<PathBuf, sdk::Error> {
    let real = cwd.canonicalize().ok().filter(|real| cwd.is_absolute() && real.is_dir());
    let real =
        real.ok_or_else(|| invalid(format!("`cwd` has to be a folder's absolute path, and is {}.", cwd.display())))?;
    Ok(Git::discover(&real).ok().and_then(|git| git.work_tree().map(Path::to_owned)).unwrap_or(real))
}

fn mcp_server(server: McpServer) -> Result<(String, config::McpServer), sdk::Error> {
    match server {
        McpServer::Stdio(it) => {
            let (command, env) =
                (Some(it.command.display().to_string()), it.env.into_iter().map(|it| (it.name, it.value)));
            Ok((it.name, config::McpServer { command, args: it.args, env: env.collect(), ..Default::default() }))
        }
        McpServer::Http(it) => {
            let headers = it.headers.into_iter().map(|it| (it.name, it.value)).collect();
            Ok((it.name, config::McpServer { url: Some(it.url), headers, ..Default::default() }))
        }
        _ => Err(invalid("An MCP server has to be on stdio or HTTP.")),
    }
}

/// The words of a prompt, and the files that it links to.
fn instruction_in(blocks: Vec<ContentBlock>) -> Result<(String, Vec<PathBuf>), sdk::Error> {
    let (mut words, mut files) = (Vec::new(), Vec::new());
    for block in blocks {
        match block {
            ContentBlock::Text(it) => words.push(it.text),
            ContentBlock::ResourceLink(link) => {
                let file = reqwest::Url::parse(&link.uri).ok().and_then(|url| url.to_file_path().ok());
                words.push(file.as_ref().map_or(link.uri, |file| file.display().to_string()));
                files.extend(file);
            }
            ContentBlock::Resource(ref it) if let EmbeddedResourceResource::TextResourceContents(it) = &it.resource => {
                words.push(format!("\n{}:\n{}\n", it.uri, it.text))
            }
            _ => return Err(invalid("A prompt can have only text, and links to files.")),
        }
    }
    Ok((words.join(" "), files))
}

impl Server {
    fn sessions(&self) -> MutexGuard<'_, HashMap<String, Arc<Session>>> {
        self.sessions.locked()
    }

    fn session(&self, id: &SessionId) -> Result<Arc<Session>, sdk::Error> {
        self.sessions().get(&id.to_string()).cloned().ok_or_else(|| no_session(id))
    }

    fn answer(&self, request: ClientRequest, client: ConnectionTo<sdk::Client>) -> Result<Reply, sdk::Error> {
        self.has_client.store(true, Ordering::Relaxed);
        Ok(match request {
            ClientRequest::InitializeRequest(_) => Reply::Now(json!({
                "protocolVersion": 1,
                "agentInfo": { "name": "zz", "version": env!("CARGO_PKG_VERSION") },
                "authMethods": [],
                "agentCapabilities": {
                    "loadSession": true,
                    "promptCapabilities": { "image": false, "audio": false, "embeddedContext": false },
                    "mcpCapabilities": { "http": true, "sse": false },
                    "sessionCapabilities": { "list": {}, "resume": {}, "close": {}, "delete": {} },
                },
            })),
            ClientRequest::AuthenticateRequest(_) => {
                return Err(invalid("zz has no way to authenticate, and needs none."));
            }
            ClientRequest::NewSessionRequest(it) => {
                self.open(client, (&it.cwd, &it.additional_directories), it.mcp_servers, None)?
            }
            ClientRequest::LoadSessionRequest(it) => {
                self.open(client, (&it.cwd, &it.additional_directories), it.mcp_servers, Some((it.session_id, true)))?
            }
            ClientRequest::ResumeSessionRequest(it) => {
                self.open(client, (&it.cwd, &it.additional_directories), it.mcp_servers, Some((it.session_id, false)))?
            }
            ClientRequest::ListSessionsRequest(it) => Reply::Now(self.list(it)?),
            ClientRequest::CloseSessionRequest(it) => {
                self.session(&it.session_id).map(|_| self.close(it.session_id, false))?
            }
            ClientRequest::DeleteSessionRequest(it) => self.close(it.session_id, true),
            ClientRequest::SetSessionModeRequest(it) => {
                self.session(&it.session_id)?.set(None, &it.mode_id.to_string()).map(|_| Reply::Now(json!({})))?
            }
            ClientRequest::SetSessionConfigOptionRequest(it) => {
                let value = it.value.as_value_id().map(ToString::to_string).unwrap_or_default();
                Reply::Now(self.session(&it.session_id)?.set(Some(&it.config_id.to_string()), &value)?)
            }
            ClientRequest::PromptRequest(it) => {
                let (session, (instruction, files)) = (self.session(&it.session_id)?, instruction_in(it.prompt)?);
                Reply::Later(session.prompt(instruction, files)?.boxed())
            }
            _ => return Err(sdk::Error::method_not_found()),
        })
    }

    /// A new session, or an `earlier` one with whether to replay it.
    fn open(
        &self,
        client: ConnectionTo<sdk::Client>,
        (cwd, more_folders): (&Path, &[PathBuf]),
        servers: Vec<McpServer>,
        earlier: Option<(SessionId, bool)>,
    ) -> Result<Reply, sdk::Error> {
        if !more_folders.is_empty() {
            return Err(invalid("zz works in one clone, so it takes no `additionalDirectories`."));
        }
        if self.sessions().len() >= MAX_SESSIONS {
            return Err(invalid(format!("The limit is {MAX_SESSIONS} open sessions. Close one.")));
        }
        let (root, mut office) = (root_of(cwd)?, self.office.clone());
        // Its servers end with it.
        office.sources.mcp = Default::default();
        office.sources.flags.mcp_servers = servers.into_iter().map(mcp_server).collect::<Result<_, _>>()?;
        let setup = office.setup(&root).map_err(|error| refusal(&error))?;
        let folder = Conversation::folder(&setup.home, &root).map_err(|error| refusal(&error))?;
        let (id, past) = match &earlier {
            None => (Conversation::find(&folder, &Which::New).map_err(|error| refusal(&error))?, None),
            Some((id, _)) => {
                let is_open = self.session(id).is_ok_and(|session| session.root == root);
                let past = Conversation::read(&folder, &id.to_string()).or_else(|| is_open.then(Default::default));
                (id.to_string(), Some(past.ok_or_else(|| no_session(id))?))
            }
        };
        let policy = if setup.config.mode == Some(PermissionMode::Yolo) { Policy::AllowAll } else { Policy::Ask };
        let flow = past.as_ref().map(|past| past.flow.unwrap_or_default());
        let session = Session::new(office, client, root, id.clone(), (flow, policy));
        self.sessions().insert(id.clone(), session.clone()).iter().for_each(|replaced| replaced.cancel());
        let mut answer = session.settings();
        match (earlier, past) {
            (Some((_, true)), Some(past)) => session.replay(past.events, &setup.secrets),
            (None, _) => answer["sessionId"] = id.into(),
            _ => {}
        }
        Ok(Reply::Opened(answer, session))
    }

    /// The clones that have conversations, each as the client knows it and with the folder of those.
    fn places(&self, cwd: Option<PathBuf>) -> Result<Vec<(PathBuf, PathBuf)>, sdk::Error> {
        let home = &self.office.sources.home;
        let Some(cwd) = cwd else { return Ok(Conversation::labelled_folders(home)) };
        Ok(Vec::from_iter(
            root_of(&cwd).ok().and_then(|root| Conversation::folder(home, &root).ok()).map(|folder| (cwd, folder)),
        ))
    }

    fn list(&self, request: ListSessionsRequest) -> Answer {
        let skipped =
            request.cursor.map_or(Ok(0), |cursor| cursor.parse::<u32>()).map_err(|_| invalid("That is no cursor."))?
                as usize;
        let mut all = Vec::new();
        for (cwd, folder) in self.places(request.cwd)? {
            all.extend(Conversation::list(&folder, skipped + PAGE + 1).into_iter().map(|listed| (listed, cwd.clone())));
        }
        all.sort_by_key(|(listed, _)| std::cmp::Reverse(listed.at));
        let page = all.iter().skip(skipped).take(PAGE);
        let page = page.map(|(it, cwd)| json!({ "sessionId": it.id, "cwd": cwd.to_string_lossy(), "title": it.first_words, "updatedAt": it.at }));
        let mut answer = json!({ "sessions": Value::from_iter(page) });
        (all.len() > skipped + PAGE).then(|| answer["nextCursor"] = (skipped + PAGE).to_string().into());
        Ok(answer)
    }

    fn close(&self, id: SessionId, deletes: bool) -> Reply {
        let (session, home) = (self.sessions().remove(&id.to_string()), self.office.sources.home.clone());
        let closing = async move {
            join_all(session.iter().map(|session| session.stop())).await;
            let own = session.and_then(|session| Conversation::folder(&home, &session.root).ok());
            let folders = Conversation::labelled_folders(&home).into_iter().map(|(_, folder)| folder).chain(own);
            let removed =
                folders.filter(|_| deletes).try_for_each(|folder| Conversation::remove(&folder, &id.to_string()));
            removed.map(|()| json!({})).map_err(|error| refusal(&error))
        };
        Reply::Later(closing.boxed())
    }
}

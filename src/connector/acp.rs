//! Another coding agent, driven over the Agent Client Protocol.

use std::collections::HashMap;
use std::path::Path;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    ContentBlock, InitializeRequest, NewSessionRequest, PermissionOptionKind, PromptRequest, RequestPermissionOutcome,
    RequestPermissionRequest, RequestPermissionResponse, SelectedPermissionOutcome, SessionId, SessionNotification,
    SessionUpdate, StopReason, ToolCall, ToolCallContent, ToolCallLocation, ToolCallStatus, ToolCallUpdate,
};
pub use agent_client_protocol::v1::schema::{ToolCall as AcpCall, ToolKind as AcpKind};
use agent_client_protocol::{self as sdk, Lines, on_receive_notification, on_receive_request};
use futures_util::StreamExt;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::child::Child;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{Event, limits};
use crate::text;

const OUT_OF_QUOTA: [&str; 4] = ["quota", "usage limit", "rate limit", "credit balance"];
const TIME_TO_START: std::time::Duration = std::time::Duration::from_secs(120);
const MAX_OPEN_CALLS: usize = 1000;

enum Heard {
    Update(Box<SessionUpdate>),
    Question(Box<RequestPermissionRequest>, oneshot::Sender<RequestPermissionOutcome>),
}

pub struct AcpAgent {
    child: Child,
    connection: ConnectionTo<sdk::Agent>,
    session: SessionId,
    heard: mpsc::Receiver<Heard>,
    _connected: DropGuard,
}

impl AcpAgent {
    /// With a session in `folder`. An error of kind `Unavailable` would meet every other task too.
    pub async fn start(command: tokio::process::Command, folder: &Path) -> Result<Self> {
        let late = |_| Err(Error::failed("The agent did not open a session in two minutes."));
        let started = tokio::time::timeout(TIME_TO_START, Self::open(command, folder)).await.unwrap_or_else(late);
        started.map_err(|error| {
            let hint = error.hint.or(Some("Run the command yourself, to see what it lacks.".to_owned()));
            Error { kind: ErrorKind::Unavailable, hint, ..error }
        })
    }

    async fn open(command: tokio::process::Command, folder: &Path) -> Result<Self> {
        let (child, outgoing, lines) = Child::start(command)?;
        let ((tell, heard), (give, connection), end) =
            (mpsc::channel(256), oneshot::channel(), CancellationToken::new());
        let (ask, until) = (tell.clone(), end.clone());
        let client = sdk::Client
            .v1()
            .on_receive_notification(
                async move |it: SessionNotification, _| {
                    let _ = tell.send(Heard::Update(it.update.into())).await;
                    Ok(())
                },
                on_receive_notification!(),
            )
            .on_receive_request(
                async move |request: RequestPermissionRequest, responder, _| {
                    let (answer, answered) = oneshot::channel();
                    let _ = ask.send(Heard::Question(request.into(), answer)).await;
                    responder.respond(RequestPermissionResponse::new(
                        answered.await.unwrap_or(RequestPermissionOutcome::Cancelled),
                    ))
                },
                on_receive_request!(),
            );
        tokio::spawn(client.connect_with(Lines::new(outgoing.into_sink(), lines.map(Ok)), async move |connection| {
            let _ = give.send(connection);
            until.cancelled().await;
            Ok(())
        }));
        let connection = connection.await.map_err(|_| Error::failed("The agent ended at once."))?;
        let mut agent = Self { child, connection, session: SessionId::new(""), heard, _connected: end.drop_guard() };
        let opening = async {
            let said = agent.connection.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
            if said.protocol_version != ProtocolVersion::V1 {
                return Err(sdk::Error::new(0, "It does not speak version 1 of ACP."));
            }
            agent.connection.send_request(NewSessionRequest::new(folder)).block_task().await
        };
        match opening.await {
            Ok(opened) => Ok(Self { session: opened.session_id, ..agent }),
            Err(error) => Err(agent.explain(&error).await),
        }
    }

    async fn explain(&mut self, error: &sdk::Error) -> Error {
        let (code, words) = self.child.ending().await;
        let detail = error.data.as_ref().map(|data| format!(" {}", text::abridge(&data.to_string(), 600)));
        let message = match sdk::is_incoming_transport_closed(error) || code.is_some() {
            true => format!("The agent ended before it had answered.\n{words}"),
            false => format!(
                "The agent answered with an error: {}{}",
                text::abridge(&error.message, 2000),
                detail.unwrap_or_default()
            ),
        };
        let said = error.message.to_lowercase();
        if i32::from(error.code) == 429 || OUT_OF_QUOTA.iter().any(|words| said.contains(words)) {
            return Error::new(ErrorKind::Unavailable, message)
                .hint("Start the worker again when the agent has quota.");
        }
        // Those are the shell's codes for a program that is missing or cannot be run.
        match (code, error.code == sdk::Error::auth_required().code) {
            (Some(126 | 127), _) => Error::new(ErrorKind::Unavailable, message)
                .hint("Check the command, and give a script by its absolute path."),
            (_, true) => Error::new(ErrorKind::Unavailable, message).hint("Run that agent yourself once, to log in."),
            _ => Error::failed(message),
        }
    }

    /// One turn. Returns its last words. A call that it asks about goes ahead if `allows` says so.
    pub async fn prompt(
        &mut self,
        text: &str,
        emit: impl Fn(Event),
        allows: impl Fn(&ToolCall) -> bool,
    ) -> Result<String> {
        let mut turn = Turn { emit, words: String::new(), said: String::new(), calls: HashMap::new() };
        let request = PromptRequest::new(self.session.clone(), vec![ContentBlock::from(text)]);
        let mut answer = std::pin::pin!(self.connection.send_request(request).block_task());
        let answer = loop {
            tokio::select! {
                biased;
                Some(heard) = self.heard.recv() => turn.hear(heard, &allows),
                answer = &mut answer => break answer,
            }
        };
        while let Ok(heard) = self.heard.try_recv() {
            turn.hear(heard, &allows);
        }
        turn.end_message();
        match answer.map(|answer| answer.stop_reason) {
            Ok(StopReason::EndTurn) => Ok(turn.said),
            Ok(reason) => Err(Error::failed(format!(
                "The agent stopped early, with {}. {}",
                serde_json::json!(reason),
                turn.said
            ))),
            Err(error) => Err(self.explain(&error).await),
        }
    }
}

/// An agent's updates as zz's own events.
struct Turn<E> {
    emit: E,
    /// Of the message that is under way, and of the last whole one.
    words: String,
    said: String,
    calls: HashMap<String, ToolCall>,
}

fn name_of(call: &ToolCall) -> (String, String) {
    (serde_json::json!(call.kind).as_str().unwrap_or_default().to_owned(), text::headline(&call.title, 200))
}

impl<E: Fn(Event)> Turn<E> {
    fn end_message(&mut self) {
        let words = std::mem::take(&mut self.words);
        if !words.trim().is_empty() {
            (self.emit)(Event::Said { text: words.clone() });
            self.said = words;
        }
    }

    fn hear(&mut self, heard: Heard, allows: impl Fn(&ToolCall) -> bool) {
        match heard {
            Heard::Update(update) => match *update {
                SessionUpdate::AgentMessageChunk(chunk) => {
                    if let (ContentBlock::Text(piece), true) = (chunk.content, self.words.len() < limits::TEXT_BYTES) {
                        self.words.push_str(&text::abridge(&piece.text, limits::TEXT_BYTES));
                        (self.emit)(Event::Delta { text: piece.text });
                    }
                }
                SessionUpdate::ToolCall(call) => drop(self.update(call.into())),
                SessionUpdate::ToolCallUpdate(update) => drop(self.update(update)),
                _ => {}
            },
            Heard::Question(request, answer) => {
                use PermissionOptionKind::{AllowOnce, RejectAlways, RejectOnce};
                // "Always" would be kept in that agent's own settings.
                let kinds = if allows(&self.update(request.tool_call)) {
                    &[AllowOnce][..]
                } else {
                    &[RejectOnce, RejectAlways]
                };
                let option = kinds.iter().find_map(|kind| request.options.iter().find(|option| option.kind == *kind));
                let chosen = option
                    .map(|it| RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(it.option_id.clone())));
                let _ = answer.send(chosen.unwrap_or(RequestPermissionOutcome::Cancelled));
            }
        }
    }

    /// Returns all that is known of the call.
    fn update(&mut self, ToolCallUpdate { tool_call_id: id, fields, .. }: ToolCallUpdate) -> ToolCall {
        self.end_message();
        let known = self.calls.remove(&id.to_string());
        let (is_new, mut call) = (known.is_none(), known.unwrap_or_else(|| ToolCall::new(id.clone(), "")));
        call.update(fields);
        let (name, subject) = name_of(&call);
        match call.status {
            ToolCallStatus::Completed | ToolCallStatus::Failed if is_new && subject.is_empty() => {}
            ToolCallStatus::Completed | ToolCallStatus::Failed => {
                let ok = call.status == ToolCallStatus::Completed;
                (self.emit)(Event::ToolFinished {
                    name,
                    subject,
                    ok,
                    result: if ok { "" } else { "failed" }.to_owned(),
                })
            }
            _ => {
                is_new.then(|| (self.emit)(Event::ToolStarted { name, subject }));
                // A diff may be large, and only its path is needed.
                for content in std::mem::take(&mut call.content) {
                    if let ToolCallContent::Diff(diff) = content {
                        call.locations.push(ToolCallLocation::new(diff.path));
                    }
                }
                call.locations.dedup();
                self.calls.extend((self.calls.len() < MAX_OPEN_CALLS).then(|| (id.to_string(), call.clone())));
            }
        }
        call
    }
}

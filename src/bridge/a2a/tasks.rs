//! A2A's tasks, which live in memory. They share one clone, so they run one at a time.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use a2a::{
    A2AError, Artifact, ListTasksRequest, ListTasksResponse, Message, Part, Role, StreamResponse, Task,
    TaskArtifactUpdateEvent, TaskState, TaskStatus, TaskStatusUpdateEvent, new_context_id, new_task_id,
};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio_util::sync::CancellationToken;

use crate::agent::Flow;
use crate::agent::flow::{Code, Outcome};
use crate::bridge::desk::{Desk, Office, Turn};
use crate::config::digest;
use crate::protocol::{Event, limits};
use crate::threads::Locked;

const MAX_KEPT: usize = 1000;
const MAX_WAITING: usize = 100;

struct Entry {
    task: Task,
    cancel: CancellationToken,
    listeners: Vec<UnboundedSender<StreamResponse>>,
}

pub struct Tasks {
    office: Office,
    root: PathBuf,
    entries: Mutex<VecDeque<Entry>>,
    floor: tokio::sync::Mutex<()>,
    stop: CancellationToken,
}

pub type Events = UnboundedReceiver<StreamResponse>;

fn status(state: TaskState, words: Option<String>) -> TaskStatus {
    let message = words.map(|words| Message::new(Role::Agent, vec![Part::text(words)]));
    TaskStatus { state, message, timestamp: Some(std::time::SystemTime::now().into()) }
}

fn artifact(name: &str, part: Part) -> Artifact {
    let (description, metadata, extensions) = Default::default();
    Artifact {
        artifact_id: name.to_owned(),
        name: Some(name.to_owned()),
        parts: vec![part],
        description,
        metadata,
        extensions,
    }
}

impl Entry {
    fn tell(&mut self, event: &StreamResponse) {
        self.listeners.retain(|listener| listener.send(event.clone()).is_ok());
    }

    fn set_status(&mut self, status: TaskStatus) {
        let (task_id, context_id) = (self.task.id.clone(), self.task.context_id.clone());
        self.task.status = status.clone();
        self.tell(&StreamResponse::StatusUpdate(TaskStatusUpdateEvent { task_id, context_id, status, metadata: None }));
        self.listeners.retain(|_| !self.task.status.state.is_terminal());
    }

    fn add_artifact(&mut self, artifact: Artifact) {
        let (task_id, context_id) = (self.task.id.clone(), self.task.context_id.clone());
        self.task.artifacts.get_or_insert_default().push(artifact.clone());
        let (append, last_chunk) = (Some(false), Some(true));
        self.tell(&StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
            task_id,
            context_id,
            artifact,
            append,
            last_chunk,
            metadata: None,
        }));
    }

    fn listen(&mut self) -> Events {
        let (listener, events) = mpsc::unbounded_channel();
        let _ = listener.send(StreamResponse::Task(self.task.clone()));
        self.listeners.extend((!self.task.status.state.is_terminal()).then_some(listener));
        events
    }

    fn finish(&mut self, outcome: Outcome) {
        let patch = outcome.patch.as_ref().filter(|patch| !patch.is_empty() && outcome.setback.is_none());
        let patch =
            patch.map(|it| crate::text::abridge(&String::from_utf8_lossy(it), limits::PAYLOAD_BYTES).into_owned());
        (!outcome.reply.is_empty()).then(|| self.add_artifact(artifact("reply", Part::text(&outcome.reply))));
        patch.into_iter().for_each(|patch| self.add_artifact(artifact("patch", Part::text(patch))));
        let state = match outcome.code() {
            Code::Success => TaskState::Completed,
            Code::Cancelled => TaskState::Canceled,
            _ => TaskState::Failed,
        };
        self.set_status(status(state, Some(outcome.setback.map_or(outcome.summary, |it| it.error.with_hint()))));
    }
}

pub fn trimmed(mut task: Task, history_length: Option<i32>) -> Task {
    task.history.take_if(|_| history_length == Some(0));
    task
}

impl Tasks {
    pub fn new(office: Office, root: PathBuf, stop: CancellationToken) -> Arc<Self> {
        Arc::new(Self { office, root, entries: Mutex::default(), floor: Default::default(), stop })
    }

    fn entries(&self) -> MutexGuard<'_, VecDeque<Entry>> {
        self.entries.locked()
    }

    fn with<T>(&self, id: &str, action: impl FnOnce(&mut Entry) -> T) -> Result<T, A2AError> {
        self.entries()
            .iter_mut()
            .rfind(|entry| entry.task.id == id)
            .map(action)
            .ok_or_else(|| A2AError::task_not_found(id))
    }

    pub fn get(&self, id: &str) -> Result<Task, A2AError> {
        self.with(id, |entry| entry.task.clone())
    }

    pub fn subscribe(&self, id: &str) -> Result<Events, A2AError> {
        let listening = self.with(id, |entry| (!entry.task.status.state.is_terminal()).then(|| entry.listen()))?;
        listening.ok_or_else(|| A2AError::unsupported_operation("The task has ended. Get it instead."))
    }

    /// The events end when it has stopped.
    pub fn cancel(&self, id: &str) -> Result<Events, A2AError> {
        let events = self.subscribe(id).or_else(|_| self.get(id).and(Err(A2AError::task_not_cancelable(id))))?;
        self.with(id, |entry| entry.cancel.cancel()).map(|()| events)
    }

    /// Returns its id, and its events from the start.
    pub fn start(self: &Arc<Self>, mut message: Message) -> Result<(String, Events), A2AError> {
        if let Some(earlier) = message.task_id.as_deref().filter(|id| !id.is_empty()) {
            self.get(earlier)?;
            return Err(A2AError::unsupported_operation(
                "A task takes one message. Send the next with its `contextId` alone.",
            ));
        }
        let instruction = Vec::from_iter(message.parts.iter().filter_map(Part::as_text)).join("\n");
        limits::check_text("message's text", &instruction).map_err(|error| A2AError::invalid_params(error.message))?;
        let (id, context_id) =
            (new_task_id(), message.context_id.clone().filter(|it| !it.is_empty()).unwrap_or_else(new_context_id));
        let mut entries = self.entries();
        if entries.iter().filter(|entry| !entry.task.status.state.is_terminal()).count() >= MAX_WAITING {
            return Err(A2AError::unsupported_operation(format!(
                "{MAX_WAITING} tasks are waiting, which is the limit."
            )));
        }
        let oldest = entries
            .iter()
            .position(|entry| entry.task.status.state.is_terminal())
            .filter(|_| entries.len() >= MAX_KEPT);
        oldest.map(|at| entries.remove(at));
        message.parts = vec![Part::text(&instruction)];
        (message.task_id, message.context_id, message.metadata) = (Some(id.clone()), Some(context_id.clone()), None);
        let (status, history, cancel) =
            (status(TaskState::Submitted, None), Some(vec![message]), self.stop.child_token());
        let task =
            Task { id: id.clone(), context_id: context_id.clone(), status, history, artifacts: None, metadata: None };
        let events = entries.push_back_mut(Entry { task, cancel: cancel.clone(), listeners: Vec::new() }).listen();
        tokio::spawn(self.clone().run(id.clone(), context_id, instruction, cancel));
        Ok((id, events))
    }

    async fn run(self: Arc<Self>, id: String, context: String, instruction: String, cancel: CancellationToken) {
        let Some(_floor) = cancel.run_until_cancelled(self.floor.lock()).await else {
            return drop(self.with(&id, |entry| entry.set_status(status(TaskState::Canceled, None))));
        };
        let _ = self.with(&id, |entry| entry.set_status(status(TaskState::Working, None)));
        let (tasks, own) = (self.clone(), id.clone());
        let emit = Box::new(move |event: Event, secrets: &crate::secrets::Secrets| {
            let said = event.log_line().map(|(_, line)| status(TaskState::Working, Some(secrets.scrubbed(&line))));
            said.into_iter().for_each(|said| drop(tasks.with(&own, |entry| entry.set_status(said))));
        });
        let (mentioned, denies_changes, approver) = Default::default();
        let turn = Turn {
            instruction,
            mentioned,
            flow: Flow::Autopilot,
            is_attended: false,
            denies_changes,
            approver,
            emit,
            cancel,
        };
        let desk = Desk::open(self.office.clone(), self.root.clone(), digest(context.as_bytes())[..16].to_owned());
        let outcome = desk.take(turn).await;
        let _ = self.with(&id, |entry| entry.finish(outcome));
    }

    /// After `stop`: returns when the last has ended.
    pub async fn wind_down(&self) {
        drop(self.floor.lock().await);
    }

    /// The newest first.
    pub fn list(&self, request: &ListTasksRequest) -> Result<ListTasksResponse, A2AError> {
        let size = request.page_size.filter(|size| *size != 0).unwrap_or(50);
        let skipped = request.page_token.as_deref().filter(|it| !it.is_empty()).map_or(Ok(0), str::parse::<u32>);
        let (Ok(skipped), 1..=100) = (skipped, size) else {
            return Err(A2AError::invalid_params("A page has from 1 to 100 tasks, after a token that zz gave."));
        };
        let is_meant = |task: &&Task| {
            request.context_id.as_ref().is_none_or(|it| it.is_empty() || *it == task.context_id)
                && request.status.as_ref().is_none_or(|it| *it == TaskState::Unspecified || *it == task.status.state)
                && task.status.timestamp >= request.status_timestamp_after
        };
        let entries = self.entries();
        let meant = Vec::from_iter(entries.iter().rev().map(|entry| &entry.task).filter(is_meant));
        let shown = |task: &&Task| Task {
            artifacts: task.artifacts.clone().filter(|_| request.include_artifacts == Some(true)),
            ..trimmed((*task).clone(), request.history_length)
        };
        let (tasks, end) = (
            meant.iter().skip(skipped as usize).take(size as usize).map(shown).collect(),
            skipped as usize + size as usize,
        );
        let next_page_token = if end < meant.len() { end.to_string() } else { String::new() };
        Ok(ListTasksResponse { tasks, next_page_token, page_size: size, total_size: meant.len() as i32 })
    }
}

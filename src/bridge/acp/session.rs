//! One conversation that an editor has open: its settings, its turns, and the questions that it puts.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::{self as sdk, UntypedMessage};
use async_trait::async_trait;
use serde_json::{Value, json};
use strum::VariantArray;
use tokio_util::sync::CancellationToken;

use super::updates::{Updates, message};
use super::{invalid, refusal};
use crate::agent::flow::{Code, Outcome};
use crate::agent::{Approval, Approver, Flow};
use crate::bridge::desk::{Desk, Office, Turn};
use crate::protocol::Event;
use crate::secrets::Secrets;
use crate::text;
use crate::threads::Locked;

const MODE: &str = "_salmonloop_mode";
const POLICY: &str = "_salmonloop_permission_policy";
const HELP: &str = "Say what to do or to find out, and mention files to show them. The mode chooses how zz works: \
    `autopilot` edits your files, `patch` and `debug` work in a copy and apply what passes, and `review`, `research` and \
    `answer` only read. `zz snap ls` lists the snapshot from before each change, and `zz --continue` carries on in a terminal.";

#[derive(Debug, Clone, Copy, PartialEq, strum::Display, strum::EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Policy {
    Ask,
    DenyAll,
    AllowAll,
}

struct State {
    flow: Flow,
    policy: Policy,
    /// By rule, the answers that hold for the session.
    answers: HashMap<String, bool>,
    updates: Updates,
    /// Of the turn that is under way.
    cancel: Option<CancellationToken>,
    has_title: bool,
}

pub struct Session {
    pub id: String,
    pub root: PathBuf,
    client: ConnectionTo<sdk::Client>,
    desk: Desk,
    state: Mutex<State>,
    /// Held while a turn lasts.
    floor: Arc<tokio::sync::Mutex<()>>,
}

impl Session {
    pub fn new(
        office: Office,
        client: ConnectionTo<sdk::Client>,
        root: PathBuf,
        id: String,
        (flow, policy): (Option<Flow>, Policy),
    ) -> Arc<Self> {
        let (updates, has_title) = (Updates::new(root.clone(), false), flow.is_some());
        let state =
            State { flow: flow.unwrap_or_default(), policy, answers: HashMap::new(), updates, cancel: None, has_title };
        let desk = Desk::open(office, root.clone(), id.clone());
        Arc::new(Self { id, root, client, desk, state: state.into(), floor: Arc::default() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.locked()
    }

    /// A client that has gone is noticed by the connection.
    pub fn tell(&self, update: Value) {
        let notification = UntypedMessage::new("session/update", json!({ "sessionId": self.id, "update": update }));
        let _ = notification.and_then(|notification| self.client.send_notification(notification));
    }

    pub fn replay(&self, events: Vec<Event>, secrets: &Secrets) {
        let mut updates = Updates::new(self.root.clone(), true);
        events.into_iter().flat_map(|event| updates.of(event)).for_each(|update| self.tell_without(secrets, update));
    }

    fn tell_without(&self, secrets: &Secrets, mut update: Value) {
        secrets.scrub(&mut update);
        self.tell(update);
    }

    pub fn announce_commands(&self) {
        let help = json!({ "name": "help", "description": "What zz can do here" });
        self.tell(json!({ "sessionUpdate": "available_commands_update", "availableCommands": [help] }));
    }

    /// What the answer to `session/new` says of it.
    pub fn settings(&self) -> Value {
        let State { flow, policy, .. } = *self.state();
        let flows =
            Flow::VARIANTS.iter().map(|it| json!({ "id": it, "value": it, "name": it, "description": it.meaning() }));
        let policies = Policy::VARIANTS.iter().zip(["Ask", "Deny all", "Allow all"]);
        let policies = Value::from_iter(policies.map(|(it, name)| json!({ "value": it.to_string(), "name": name })));
        let flows = Value::from_iter(flows);
        json!({
            "modes": { "currentModeId": flow, "availableModes": flows },
            "configOptions": [
                { "id": MODE, "name": "Mode", "category": "mode", "type": "select", "currentValue": flow, "options": flows },
                { "id": POLICY, "name": "Commands", "type": "select", "currentValue": policy.to_string(), "options": policies },
            ],
        })
    }

    /// Without an `option`, the mode.
    pub fn set(&self, option: Option<&str>, value: &str) -> Result<Value, sdk::Error> {
        let unknown = |_| invalid(format!("`{value}` is not one of the choices."));
        match option.unwrap_or(MODE) {
            MODE => {
                let flow = value.parse().map_err(unknown)?;
                self.state().flow = flow;
                self.tell(json!({ "sessionUpdate": "current_mode_update", "currentModeId": flow }));
            }
            POLICY => self.state().policy = value.parse().map_err(unknown)?,
            other => return Err(invalid(format!("There is no option `{other}`."))),
        }
        let options = self.settings()["configOptions"].take();
        self.tell(json!({ "sessionUpdate": "config_option_update", "configOptions": options }));
        Ok(json!({ "configOptions": options }))
    }

    pub fn cancel(&self) {
        self.state().cancel.iter().for_each(CancellationToken::cancel);
    }

    /// Returns when nothing runs in it any more.
    pub async fn stop(&self) {
        self.cancel();
        drop(self.floor.lock().await);
    }

    /// The turn has begun when this returns, so that a cancellation which follows at once finds it.
    pub fn prompt(
        self: Arc<Self>,
        instruction: String,
        mentioned: Vec<PathBuf>,
    ) -> Result<impl Future<Output = Result<Value, sdk::Error>>, sdk::Error> {
        let floor = self
            .floor
            .clone()
            .try_lock_owned()
            .map_err(|_| invalid("The session is busy. Cancel its prompt first."))?;
        let (cancel, session, mut state) = (CancellationToken::new(), self.clone(), self.state());
        (state.cancel, state.updates) = (Some(cancel.clone()), Updates::new(self.root.clone(), false));
        let is_help = instruction.trim() == "/help";
        let title =
            (!is_help && !std::mem::replace(&mut state.has_title, true)).then(|| text::headline(&instruction, 80));
        let emit = Box::new(move |event, secrets: &Secrets| {
            let updates = session.state().updates.of(event);
            updates.into_iter().for_each(|update| session.tell_without(secrets, update));
        });
        let approver = Some(Box::new(Editor { session: self.clone(), cancel: cancel.clone() }) as _);
        let denies_changes = state.policy == Policy::DenyAll;
        let turn = Turn {
            instruction,
            mentioned,
            flow: state.flow,
            is_attended: true,
            denies_changes,
            approver,
            emit,
            cancel: cancel.clone(),
        };
        drop(state);
        title
            .into_iter()
            .for_each(|title| self.tell(json!({ "sessionUpdate": "session_info_update", "title": title })));
        Ok(async move {
            let _floor = floor;
            if is_help {
                self.tell(message(HELP));
                return Ok(json!({ "stopReason": "end_turn" }));
            }
            let outcome = self.desk.take(turn).await;
            self.conclude(outcome, cancel.is_cancelled())
        })
    }

    fn conclude(&self, outcome: Outcome, was_cancelled: bool) -> Result<Value, sdk::Error> {
        let reason = match outcome.setback {
            _ if was_cancelled => "cancelled",
            None => "end_turn",
            Some(setback) => {
                let reason = match (setback.cause, setback.code) {
                    ("LIMIT_REACHED", _) => "max_turn_requests",
                    ("LLM_CONTEXT_TOO_LONG", _) => "max_tokens",
                    (cause, Code::LoopFailed) if outcome.attempts == 0 || cause.ends_with("_FAILED") => {
                        return Err(refusal(&setback.error));
                    }
                    _ => "end_turn",
                };
                let words = self.state().updates.paragraph(&format!("zz: {}", setback.error.with_hint()));
                self.tell(words);
                reason
            }
        };
        Ok(json!({ "stopReason": reason, "_meta": { "salmonloop": { "latestCheckpointId": outcome.snapshot } } }))
    }
}

struct Editor {
    session: Arc<Session>,
    cancel: CancellationToken,
}

#[async_trait(?Send)]
impl Approver for Editor {
    async fn ask(&self, _: &str, rule: &str) -> Approval {
        let session = &self.session;
        let verdict = |is_allowed| if is_allowed { Approval::Once } else { Approval::Refused(String::new()) };
        let call = match &*session.state() {
            State { policy: Policy::DenyAll, .. } => return verdict(false),
            state if let Some(is_allowed) = state.answers.get(rule) => return verdict(*is_allowed),
            State { policy: Policy::AllowAll, .. } => return verdict(true),
            state => state.updates.call().clone(),
        };
        let kinds = [
            ("allow_once", "Allow once"),
            ("allow_always", "Allow for this session"),
            ("reject_once", "Reject"),
            ("reject_always", "Reject for this session"),
        ];
        let options = kinds.map(|(kind, name)| json!({ "optionId": kind, "kind": kind, "name": name }));
        let request = json!({ "sessionId": session.id, "toolCall": call, "options": options });
        let asking = async {
            session.client.send_request(UntypedMessage::new("session/request_permission", request)?).block_task().await
        };
        let answer = self.cancel.run_until_cancelled(asking).await.and_then(Result::ok).unwrap_or_default();
        let chosen = answer["outcome"]["optionId"].as_str().unwrap_or_default();
        let is_allowed = matches!(chosen, "allow_once" | "allow_always");
        session.state().answers.extend(chosen.ends_with("_always").then(|| (rule.to_owned(), is_allowed)));
        verdict(is_allowed)
    }
}

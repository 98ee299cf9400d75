//! The loop between a model and its tools.

use std::sync::Mutex;

use tokio_util::sync::CancellationToken;

use super::context::Brief;
use super::history::History;
use super::whole_file::{self, WholeFile};
use super::{Conversation, Emit, Judgement, Role, Toolbox};
use crate::error::Result;
use crate::protocol::{AskId, Event, Level, ToolStatus};
use crate::provider::{self, BYTES_PER_TOKEN, Connected, Failure, FailureKind, Message, Prompt, Reply, ToolCall};
use crate::text;
use crate::threads::Locked;

pub const MAX_TURNS: u32 = 60;
/// Replies in a row that are cut off or unusable before the model is given up on.
const MAX_SETBACKS: u32 = 3;
/// Where the model's window is not known, a conversation is compacted at this size, or when it is refused.
pub const USUAL_WINDOW: u64 = 200_000;

const MAX_HELD_BYTES: usize = 2000;

#[derive(Debug, Clone, Copy)]
pub struct Budget {
    pub turns: u32,
    pub tokens: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Self { turns: MAX_TURNS, tokens: crate::protocol::limits::TOKENS_PER_TASK }
    }
}

/// Why a conversation could not go on.
#[derive(Debug)]
pub enum Halt {
    Interrupted,
    Provider(Failure),
    /// A bound was reached, as the text says.
    GaveUp(String),
}

/// Is asked before each request to the model.
#[async_trait::async_trait(?Send)]
pub trait Meter {
    async fn allow(&self, model: String) -> Result<(), Halt>;
}

/// How the model ended its turn.
pub struct Finish {
    pub text: String,
    /// Always there for a role that gives one.
    pub judgement: Option<Judgement>,
    /// Why its last call was not carried out, if it was not.
    pub refusal: Option<String>,
}

pub struct Session<'a> {
    connected: Connected,
    role: Role,
    toolbox: Toolbox,
    history: History,
    /// Set for a model that cannot call tools.
    text_format: Option<WholeFile>,
    budget: Budget,
    /// The first request, which a summary never replaces.
    task: String,
    refusal: Option<String>,
    turns: u32,
    tokens: u64,
    emit: Emit<'a>,
    cancel: CancellationToken,
    meter: Option<&'a dyn Meter>,
}

impl<'a> Session<'a> {
    pub fn new(
        connected: Connected,
        mut toolbox: Toolbox,
        budget: Budget,
        emit: Emit<'a>,
        cancel: CancellationToken,
    ) -> Self {
        toolbox.fit_to(connected.model.window());
        let text_format = (!connected.model.calls_tools()).then(WholeFile::default);
        Self {
            connected,
            role: toolbox.role,
            toolbox,
            history: History::default(),
            text_format,
            budget,
            task: String::new(),
            refusal: None,
            turns: 0,
            tokens: 0,
            emit,
            cancel,
            meter: None,
        }
    }

    /// Says `request`, and runs the model and its tools until it has finished. Call again to carry on the conversation.
    pub async fn run(&mut self, request: &str) -> Result<Finish, Halt> {
        self.cancel.run_until_cancelled(self.toolbox.connect(self.emit)).await;
        self.say(request);
        let mut setbacks = 0;
        loop {
            let step = match self.next_reply().await {
                Ok(reply) if reply.is_cut => Step::Setback(CUT_OFF.to_owned()),
                Ok(reply) => self.act_on(reply).await?,
                Err(Halt::Provider(failure)) => self.recover_from(failure, request).await?,
                Err(halt) => return Err(halt),
            };
            if let Some(error) = self.history.fault.take() {
                (self.emit)(Event::note(Level::Warning, error.with_hint()));
            }
            match step {
                Step::Continue => setbacks = 0,
                Step::Finished(finish) => return Ok(finish),
                Step::Setback(problem) if setbacks < MAX_SETBACKS => {
                    setbacks += 1;
                    let shown = if problem == CUT_OFF {
                        "The reply was cut off, so the model is asked again."
                    } else {
                        &problem
                    };
                    (self.emit)(Event::note(Level::Warning, text::headline(shown, 200)));
                    self.history.push(Message::User(problem));
                }
                Step::Setback(problem) => {
                    return Err(self.give_up(&format!("gave {} unusable replies in a row. {problem}", setbacks + 1)));
                }
            }
        }
    }

    /// Carries on `conversation`, and adds to it.
    #[must_use]
    pub fn continuing(mut self, conversation: Conversation, earlier: Vec<Message>) -> Self {
        (self.history.conversation, self.history.earlier) = (Some(conversation), earlier);
        self
    }

    #[must_use]
    pub fn metered(self, meter: &'a dyn Meter) -> Self {
        Self { meter: Some(meter), ..self }
    }

    /// All that has been said, for a later session to go on from.
    pub fn said(&self) -> &[Message] {
        self.history.said()
    }

    pub fn calls_tools(&self) -> bool {
        self.text_format.is_none()
    }

    pub fn allow_splitting(&mut self) {
        self.toolbox.subtasks = Some(Default::default());
    }

    /// Gives it the tool for insights, which go with the change for this task.
    pub fn learn_in(&mut self, task: AskId) {
        self.toolbox.task = Some(task);
    }

    pub fn role(&self) -> Role {
        self.role
    }

    pub fn toolbox(&self) -> &Toolbox {
        &self.toolbox
    }

    /// Tells the model `text` with whatever it is asked next.
    pub fn remark(&mut self, text: &str) {
        self.history.push(Message::User(text.to_owned()));
    }

    /// Records that the turn was seen through, so that the next need not wonder.
    pub fn mark_ended(&self) {
        self.history.conversation.iter().for_each(Conversation::mark_ended);
    }

    /// The first request for `brief`.
    pub fn request_for(&self, mut brief: Brief<'_>) -> Result<String> {
        if self.text_format.is_some() && self.role.writes() {
            // It cannot run commands. It is shown the files that its task names, and is only confused by more.
            (brief.verify, brief.clone) = (None, None);
            brief.notes.extend(brief.focus.file.take().map(|path| format!("The task is about {path}")));
            brief.places.retain(|_| !whole_file::names_a_file(&self.toolbox, brief.task));
        }
        Ok(brief.compose(&self.toolbox, self.toolbox.room())?.request)
    }

    fn say(&mut self, request: &str) {
        if self.history.is_empty() {
            self.history.open(self.open(request));
            request.clone_into(&mut self.task);
        }
        let request = match &mut self.text_format {
            Some(format) if self.role.writes() => format.with_files(&self.toolbox, request),
            _ => request.to_owned(),
        };
        self.history.push(Message::User(request));
    }

    /// What comes before the first request.
    fn open(&self, request: &str) -> Vec<Message> {
        let (instructions, example) = match (&self.text_format, self.role) {
            (Some(_), role) if role.writes() => whole_file::opening(&self.toolbox, request),
            (Some(_), role) if role.gives_a_verdict() => {
                (format!("{}\n{VERDICT_IN_WORDS}", self.toolbox.instructions()), Vec::new())
            }
            (None, role) if role.gives_a_verdict() => {
                (format!("{}\n{VERDICT_BY_TOOL}", self.toolbox.instructions()), Vec::new())
            }
            _ => (self.toolbox.instructions(), Vec::new()),
        };
        [Message::System(self.toolbox.with_guide(&instructions))].into_iter().chain(example).collect()
    }

    async fn next_reply(&mut self) -> Result<Reply, Halt> {
        if self.turns >= self.budget.turns {
            return Err(self.give_up("reached the limit on turns (`--max-turns`)."));
        }
        if self.tokens >= self.budget.tokens {
            return Err(self.give_up("used all the tokens that one task may."));
        }
        while self.history.bytes() > self.window_bytes() / 4 * 3 && self.compact(false).await? {}

        let tools = if self.text_format.is_some() { Vec::new() } else { self.toolbox.specs() };
        let reply = self.ask(Prompt { messages: self.history.messages(), tools: &tools }, true).await?;
        self.turns += 1;
        self.count(&reply);
        Ok(reply)
    }

    async fn ask(&self, prompt: Prompt<'_>, is_shown: bool) -> Result<Reply, Halt> {
        if let Some(meter) = self.meter {
            meter.allow(self.connected.model.label()).await?;
        }
        let emit = self.emit;
        let (held, secrets) = (Mutex::new(String::new()), &self.toolbox.secrets);
        // A secret can be masked only whole, so what may be the start of one waits for its end.
        let pass_on = |text: &str, is_last: bool| {
            let mut held = held.locked();
            held.push_str(text);
            let end =
                held.trim_end_matches(|c: char| !is_last && c.is_ascii_graphic() && held.len() < MAX_HELD_BYTES).len();
            if is_shown && end > 0 {
                emit(Event::Delta { text: secrets.scrubbed(held.drain(..end).as_str()) });
            }
        };
        let on_text = |text: &str| pass_on(text, false);
        let on_retry = |failure: &Failure, wait| {
            pass_on("", true);
            emit(Event::note(Level::Warning, failure.retry_note(wait)));
        };
        let asking = provider::reply(&*self.connected.model, prompt, &on_text, on_retry);
        let reply = self.cancel.run_until_cancelled(asking).await;
        pass_on("", true);
        reply.ok_or(Halt::Interrupted)?.map_err(Halt::Provider)
    }

    fn count(&mut self, reply: &Reply) {
        self.tokens = self.tokens.saturating_add(reply.input_tokens).saturating_add(reply.output_tokens);
        (self.emit)(reply.usage(self.connected.model.label()));
    }

    fn window_bytes(&self) -> usize {
        (self.connected.model.window().unwrap_or(USUAL_WINDOW) as usize).saturating_mul(BYTES_PER_TOKEN)
    }

    /// Makes the conversation shorter by the gentlest means that is left: cutting old output, a summary, and if it
    /// `was_refused`, cutting all output to the bone. False when none is.
    async fn compact(&mut self, was_refused: bool) -> Result<bool, Halt> {
        let how = if self.history.shrink(false) {
            "older output was cut"
        } else if self.summarise(true).await? {
            "its older part was summarised"
        } else if was_refused && self.history.shrink(true) {
            "more output was cut"
        } else {
            return Ok(false);
        };
        (self.emit)(Event::note(Level::Warning, format!("The conversation is too long for the model, so {how}.")));
        Ok(true)
    }

    /// Has the model put a summary in place of the conversation, or of all but its latest turn. False if there is too
    /// little of it.
    pub async fn summarise(&mut self, spares_latest: bool) -> Result<bool, Halt> {
        if self.history.is_empty() {
            self.history.open(self.open(""));
        }
        let Some(record) = self.history.record(spares_latest) else { return Ok(false) };
        let room = if spares_latest { self.history.bytes().min(self.window_bytes()) } else { self.window_bytes() } / 2;
        let instructions = Message::System(include_str!("../../assets/prompts/compact.md").to_owned());
        let messages = [instructions, Message::User(text::abridge(&record, room).into_owned())];
        let summary = match self.ask(Prompt { messages: &messages, tools: &[] }, false).await {
            // Only what has to shrink is cut without the model's help.
            Err(halt) if matches!(halt, Halt::Interrupted) || !spares_latest => return Err(halt),
            reply => reply.inspect(|reply| self.count(reply)).ok().map(|reply| reply.text),
        };
        let summary = summary.filter(|summary| !summary.trim().is_empty()).unwrap_or(record);
        let (task, summary) = (text::abridge(&self.task, room / 2), text::abridge(&summary, room / 2));
        let whole = format!("{task}\n\nThe work so far, in summary:\n{summary}");
        self.history.replace_record(whole.trim_start().to_owned(), spares_latest);
        Ok(true)
    }

    async fn recover_from(&mut self, failure: Failure, request: &str) -> Result<Step, Halt> {
        match failure.kind {
            FailureKind::ContextTooLong if self.compact(true).await? => {}
            FailureKind::NoToolSupport if self.text_format.is_none() && self.turns == 0 => {
                self.text_format = Some(WholeFile::default());
                self.history.pop();
                self.history.open(self.open(request));
                self.say(request);
            }
            FailureKind::BadToolCall => {
                return Ok(Step::Setback(format!("Your tool call was malformed. {} Make it again.", failure.error)));
            }
            _ => {
                self.connected = self.connected.after(failure).await.map_err(Halt::Provider)?;
                self.connected.note.iter().for_each(|note| (self.emit)(Event::note(Level::Warning, note)));
            }
        }
        Ok(Step::Continue)
    }

    async fn act_on(&mut self, reply: Reply) -> Result<Step, Halt> {
        let Reply { text, calls, blocks, .. } = reply;
        let (prose, written) = match &mut self.text_format {
            Some(_) if self.role.writes() => match whole_file::parse(&text) {
                Ok(parsed) => parsed,
                Err(problem) => return Ok(Step::Setback(problem)),
            },
            _ => (text.clone(), Vec::new()),
        };
        let prose = self.toolbox.secrets.scrubbed(&prose);
        if !prose.trim().is_empty() {
            (self.emit)(Event::Said { text: prose.clone() });
        }
        if !text.trim().is_empty() || !calls.is_empty() {
            self.history.push(Message::Assistant { text, calls: calls.clone(), blocks });
        }
        if self.history.is_going_in_circles() {
            return Err(self.give_up("kept repeating the same tool calls."));
        }
        if let Some(format) = &mut self.text_format
            && let Some(answer) = format.apply(&self.toolbox, written, self.emit).await
        {
            self.history.push(Message::User(answer));
            return Ok(Step::Continue);
        }
        if calls.is_empty() {
            return Ok(self.finish_in_words(prose));
        }
        self.run_calls(calls, prose).await
    }

    fn finish_in_words(&mut self, text: String) -> Step {
        match (self.role.gives_a_verdict(), &self.text_format) {
            (false, _) => Step::Finished(Finish { text, judgement: None, refusal: self.refusal.take() }),
            (true, None) => Step::Setback(VERDICT_BY_TOOL.to_owned()),
            (true, Some(_)) => match whole_file::parse_verdict(&text) {
                None => Step::Setback(VERDICT_IN_WORDS.to_owned()),
                judgement => Step::Finished(Finish { text, judgement, refusal: None }),
            },
        }
    }

    async fn run_calls(&mut self, calls: Vec<ToolCall>, text: String) -> Result<Step, Halt> {
        let mut judgement = None;
        for call in calls {
            let outcome = self.toolbox.call(&call, self.emit).await;
            if self.cancel.is_cancelled() {
                return Err(Halt::Interrupted);
            }
            self.refusal = outcome.was_refused.then_some(outcome.brief);
            judgement = outcome.judgement.or(judgement);
            self.history.push(Message::ToolResult {
                call_id: call.id,
                name: call.name,
                text: outcome.for_model,
                is_error: outcome.status != ToolStatus::Ok,
            });
        }
        let is_split = self.toolbox.subtasks.as_ref().is_some_and(|tasks| tasks.borrow().is_some());
        Ok(if judgement.is_some() || is_split {
            Step::Finished(Finish { text, judgement, refusal: None })
        } else {
            Step::Continue
        })
    }

    fn give_up(&self, what: &str) -> Halt {
        let (turns, tokens) = (text::count(self.turns as usize, "turn"), text::brief_number(self.tokens));
        Halt::GaveUp(format!("After {turns} and {tokens} tokens, {} {what}", self.connected.model.label()))
    }
}

enum Step {
    Continue,
    /// The reply was of no use. The model is told this, and asked again.
    Setback(String),
    Finished(Finish),
}

const CUT_OFF: &str = "Your reply was cut off before its end, so nothing in it was done. Take smaller steps.";
const VERDICT_BY_TOOL: &str = "Give your verdict by calling the `review` tool.";
pub const VERDICT_IN_WORDS: &str = "Begin your reply with APPROVE or REQUEST CHANGES, then give the reason.";

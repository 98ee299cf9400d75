//! The one agent engine: a conversation in which a model works on a checkout, reported as a stream of events.

mod history;
mod knowledge;
mod tools;
mod whole_file;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub use knowledge::Knowledge;
pub use tools::{Judgement, Toolbox};

use crate::protocol::{Event, Level};
use crate::provider::{self, Failure, FailureKind, Message, Model, Prompt, Reply, ToolCall};
use crate::text;
use history::History;
use tools::Tool;
use whole_file::WholeFile;

/// Replies in a row that are cut off or unusable before the model is given up on.
const MAX_SETBACKS: u32 = 3;
const MAX_GUIDE_BYTES: usize = 32 << 10;

pub type Emit<'a> = &'a (dyn Fn(Event) + Sync);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Author,
    Reviewer,
    /// Answers a question in words.
    Responder,
    /// Grants or denies a request.
    Decider,
}

impl Role {
    fn instructions(self) -> &'static str {
        match self {
            Self::Author => include_str!("../../assets/prompts/author.md"),
            Self::Reviewer => include_str!("../../assets/prompts/reviewer.md"),
            Self::Responder | Self::Decider => include_str!("../../assets/prompts/responder.md"),
        }
    }

    fn tools(self) -> &'static [Tool] {
        use Tool::{Bash, Edit, Glob, Grep, LadderRead, LadderSearch, Read, Review, Write};
        match self {
            Self::Author => &[Read, Grep, Glob, LadderSearch, LadderRead, Edit, Write, Bash],
            Self::Reviewer | Self::Decider => &[Read, Grep, Glob, LadderSearch, LadderRead, Review],
            Self::Responder => &[Read, Grep, Glob, LadderSearch, LadderRead],
        }
    }

    fn gives_a_verdict(self) -> bool {
        self.tools().contains(&Tool::Review)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Budget {
    pub turns: u32,
    pub tokens: u64,
}

/// Why a conversation could not go on.
#[derive(Debug)]
pub enum Halt {
    Interrupted,
    Provider(Failure),
    /// A bound was reached, as the text says.
    GaveUp(String),
}

/// How the model ended its turn.
pub struct Finish {
    pub text: String,
    /// Always there for a role that gives one.
    pub judgement: Option<Judgement>,
}

pub struct Session<'a> {
    model: Arc<dyn Model>,
    role: Role,
    toolbox: Toolbox,
    history: History,
    /// Set for a model that cannot call tools.
    text_format: Option<WholeFile>,
    budget: Budget,
    turns: u32,
    tokens: u64,
    emit: Emit<'a>,
    cancel: CancellationToken,
}

impl<'a> Session<'a> {
    pub fn new(
        model: Arc<dyn Model>,
        toolbox: Toolbox,
        budget: Budget,
        emit: Emit<'a>,
        cancel: CancellationToken,
    ) -> Self {
        let text_format = (!model.calls_tools()).then(WholeFile::default);
        Self {
            model,
            role: toolbox.role,
            toolbox,
            history: History::default(),
            text_format,
            budget,
            turns: 0,
            tokens: 0,
            emit,
            cancel,
        }
    }

    /// Says `request`, and runs the model and its tools until it has finished. Call again to carry on the conversation.
    pub async fn run(&mut self, request: &str) -> Result<Finish, Halt> {
        self.say(request);
        let mut setbacks = 0;
        loop {
            let step = match self.next_reply().await {
                Ok(reply) if reply.is_cut => Step::Setback(CUT_OFF.to_owned()),
                Ok(reply) => self.act_on(reply).await?,
                Err(Halt::Provider(failure)) => self.recover_from(failure, request)?,
                Err(halt) => return Err(halt),
            };
            match step {
                Step::Continue => setbacks = 0,
                Step::Finished(finish) => return Ok(finish),
                Step::Setback(problem) if setbacks < MAX_SETBACKS => {
                    setbacks += 1;
                    (self.emit)(Event::note(Level::Warning, text::headline(&problem, 200)));
                    self.history.push(Message::User(problem));
                }
                Step::Setback(problem) => {
                    return Err(self.give_up(&format!("gave {} unusable replies in a row. {problem}", setbacks + 1)));
                }
            }
        }
    }

    pub fn has_tools(&self) -> bool {
        self.text_format.is_none()
    }

    /// A model without tools is shown the files that its task names, and is only confused by more.
    pub fn is_shown_its_files(&self, task: &str) -> bool {
        self.text_format.is_some() && whole_file::names_a_file(&self.toolbox, task)
    }

    fn say(&mut self, request: &str) {
        if self.history.is_empty() {
            self.open(request).into_iter().for_each(|message| self.history.push(message));
        }
        let request = match &mut self.text_format {
            Some(format) if self.role == Role::Author => format.with_files(&self.toolbox, request),
            _ => request.to_owned(),
        };
        self.history.push(Message::User(request));
    }

    /// What comes before the first request.
    fn open(&self, request: &str) -> Vec<Message> {
        let (instructions, example) = match (&self.text_format, self.role) {
            (Some(_), Role::Author) => whole_file::opening(&self.toolbox, request),
            (Some(_), role) if role.gives_a_verdict() => {
                (format!("{}\n{VERDICT_IN_WORDS}", role.instructions()), Vec::new())
            }
            (None, role) if role.gives_a_verdict() => {
                (format!("{}\n{VERDICT_BY_TOOL}", role.instructions()), Vec::new())
            }
            (_, role) => (role.instructions().to_owned(), Vec::new()),
        };
        [Message::System(with_guide(&instructions, &self.toolbox))].into_iter().chain(example).collect()
    }

    async fn next_reply(&mut self) -> Result<Reply, Halt> {
        if self.turns >= self.budget.turns {
            return Err(self.give_up("reached the limit on turns (`--max-turns`)."));
        }
        if self.tokens >= self.budget.tokens {
            return Err(self.give_up("used all the tokens that one task may."));
        }
        let tools = if self.text_format.is_some() { Vec::new() } else { self.toolbox.specs() };
        let emit = self.emit;
        let on_text = |text: &str| {
            if !text.is_empty() {
                emit(Event::Delta { text: text.to_owned() });
            }
        };
        let on_retry = |failure: &Failure, wait| {
            emit(Event::note(Level::Warning, failure.retry_note(wait)));
        };
        let asking = provider::reply(
            &*self.model,
            Prompt { messages: self.history.messages(), tools: &tools },
            &on_text,
            on_retry,
        );
        let reply = self.cancel.run_until_cancelled(asking).await.ok_or(Halt::Interrupted)?.map_err(Halt::Provider)?;
        self.turns += 1;
        self.tokens = self.tokens.saturating_add(reply.input_tokens).saturating_add(reply.output_tokens);
        emit(Event::Usage { input: reply.input_tokens, output: reply.output_tokens });
        Ok(reply)
    }

    fn recover_from(&mut self, failure: Failure, request: &str) -> Result<Step, Halt> {
        match failure.kind {
            FailureKind::ContextTooLong if self.history.shrink() => {
                (self.emit)(Event::note(
                    Level::Warning,
                    "The conversation is too long for the model, so older output was cut.",
                ));
                Ok(Step::Continue)
            }
            FailureKind::NoToolSupport if self.text_format.is_none() && self.turns == 0 => {
                (self.text_format, self.history) = (Some(WholeFile::default()), History::default());
                self.say(request);
                Ok(Step::Continue)
            }
            FailureKind::BadToolCall => {
                Ok(Step::Setback(format!("Your tool call was malformed. {} Make it again.", failure.error)))
            }
            _ => Err(Halt::Provider(failure)),
        }
    }

    async fn act_on(&mut self, reply: Reply) -> Result<Step, Halt> {
        let Reply { text, calls, blocks, .. } = reply;
        let (prose, written) = match &mut self.text_format {
            Some(_) if self.role == Role::Author => match whole_file::parse(&text) {
                Ok(parsed) => parsed,
                Err(problem) => return Ok(Step::Setback(problem)),
            },
            _ => (text.clone(), Vec::new()),
        };
        if !prose.trim().is_empty() {
            (self.emit)(Event::Said { text: prose.clone() });
        }
        if !text.trim().is_empty() || !calls.is_empty() {
            self.history.push(Message::Assistant { text, calls: calls.clone(), blocks });
        }
        if self.history.is_going_in_circles() {
            return Err(self.give_up("kept repeating the same tool calls."));
        }
        if let Some(answer) =
            self.text_format.as_mut().and_then(|format| format.apply(&self.toolbox, written, self.emit))
        {
            self.history.push(Message::User(answer));
            return Ok(Step::Continue);
        }
        if calls.is_empty() {
            return Ok(self.finish_in_words(prose));
        }
        self.run_calls(calls, prose).await
    }

    fn finish_in_words(&self, text: String) -> Step {
        match (self.role.gives_a_verdict(), &self.text_format) {
            (false, _) => Step::Finished(Finish { text, judgement: None }),
            (true, None) => Step::Setback(VERDICT_BY_TOOL.to_owned()),
            (true, Some(_)) => match whole_file::parse_verdict(&text) {
                None => Step::Setback(VERDICT_IN_WORDS.to_owned()),
                judgement => Step::Finished(Finish { text, judgement }),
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
            judgement = outcome.judgement.or(judgement);
            self.history.push(Message::ToolResult {
                call_id: call.id,
                name: call.name,
                text: outcome.for_model,
                is_error: !outcome.ok,
            });
        }
        Ok(if judgement.is_some() { Step::Finished(Finish { text, judgement }) } else { Step::Continue })
    }

    fn give_up(&self, what: &str) -> Halt {
        let (turns, tokens) = (text::count(self.turns as usize, "turn"), text::brief_number(self.tokens));
        Halt::GaveUp(format!("After {turns} and {tokens} tokens, {} {what}", self.model.label()))
    }
}

/// What an author is told before its task, for a program that takes the place of the engine.
pub fn briefing(toolbox: &Toolbox) -> String {
    with_guide(Role::Author.instructions(), toolbox)
}

fn with_guide(instructions: &str, toolbox: &Toolbox) -> String {
    let guide = toolbox
        .text_of("AGENTS.md")
        .map(|guide| format!("\nThe repository's AGENTS.md:\n\n{guide}"))
        .unwrap_or_default();
    format!("{instructions}{}", text::abridge(&guide, MAX_GUIDE_BYTES)).trim().to_owned()
}

enum Step {
    Continue,
    /// The reply was of no use. The model is told this, and asked again.
    Setback(String),
    Finished(Finish),
}

const CUT_OFF: &str = "Your reply was cut off before its end, so nothing in it was done. Take smaller steps.";
const VERDICT_BY_TOOL: &str = "Give your verdict by calling the `review` tool.";
const VERDICT_IN_WORDS: &str = "Begin your reply with APPROVE or REQUEST CHANGES, then give the reason.";

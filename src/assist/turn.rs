//! A message and all that the model does about it, `!command` and `/compact`.

use std::path::Path;
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::chat::Chat;
use super::questions::InChat;
use super::seat::Seat;
use super::{Ending, News};
use crate::agent::context::Focus;
use crate::agent::flow::{self, Assignment, Code, Manner, Outcome, Setback};
use crate::agent::smallfry::Smallfry;
use crate::agent::{Budget, Project, Session};
use crate::config;
use crate::error::{Error, Result};
use crate::protocol::{Event, Level, ToolStatus, limits, short_id};
use crate::provider::{Message, Provider};
use crate::text;
use crate::threads::Locked;
use crate::work::Pair;
use crate::workspace::{Access, Run};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_MENTIONS: usize = 20;
/// Of a message that is too long to send whole.
const EXCERPT_BYTES: usize = 20_000;

/// Where such a message is kept, in zz's folder of the clone.
pub const LONG_MESSAGES: &str = "message-*.txt";

/// The files that `message` names with `@`, and the words that only look like that.
fn mentioned(message: &str, can_be_shown: impl Fn(&str) -> bool) -> (Vec<String>, Vec<String>) {
    let (mut paths, mut others) = (Vec::new(), Vec::new());
    let starts = message.match_indices('@').filter(|(at, _)| !message[..*at].ends_with(char::is_alphanumeric));
    for after in starts.take(MAX_MENTIONS).map(|(at, _)| &message[at + 1..]) {
        let quoted = after.strip_prefix('"').and_then(|rest| rest.split('"').next());
        let word = quoted.or(after.split(char::is_whitespace).next()).unwrap_or_default();
        let bare = word.trim_end_matches(['.', ',', ':', ';', '?', '!', ')']);
        match [word, bare].into_iter().chain(word.split(['#', ':']).next()).find(|path| can_be_shown(path)) {
            Some(path) => paths.push(path.to_owned()),
            None => others.extend(bare.contains(['/', '.']).then(|| text::headline(bare, 60))),
        }
    }
    paths.dedup();
    (paths, others)
}

impl Chat {
    pub async fn project(&self, seat: &Seat) -> Result<Rc<Project>> {
        let (mut setup, client) = (self.setup()?, &self.at.client);
        let (asker, home, root) = (self.asker.clone(), self.at.home.clone(), seat.clone_root().map(Path::to_owned));
        setup.permissions.approver = Some(Box::new(InChat { asker, home, root, cancel: self.cancel() }));
        setup.permissions.approved = seat.approved.clone();
        Ok(Rc::new(match &seat.pair {
            Some(pair) => Project::of_checkout(pair.checkout(), client, setup)?,
            None => {
                let mut setup = setup;
                let linked = client.repo_at_if_reachable(seat.git.top()?, |why| setup.warnings.push(why)).await?;
                Project::open(seat.git.clone(), client, linked, setup)?
            }
        }))
    }

    /// The project and the model for something that has its turn.
    pub async fn equip(&self, seat: &Seat) -> Result<(Rc<Project>, Provider)> {
        self.refresh()?;
        let project = self.project(seat).await?;
        let provider = self.provider(&project.config)?;
        self.permissions.replace(Rc::downgrade(&project.permissions));
        Ok((project, provider))
    }

    pub fn smallfry(&self, seat: &Seat, project: Rc<Project>, provider: Provider) -> Smallfry {
        let (roster, folder, cancel) = (self.roster.clone(), seat.folder.clone(), self.cancel());
        Smallfry { project, provider, roster, folder, cancel, started: 0.into() }
    }

    pub async fn converse(&self, message: &str) -> Result<Ending> {
        let seat = self.seat()?;
        let mut notes = Vec::new();
        if let Some(pair) = &seat.pair {
            pair.check_is_held().await?;
            let (task, about) = pair.opening.clone();
            let task = (task != message).then(|| format!("The Ask: {task}"));
            notes.extend(task.into_iter().chain(about).filter(|_| !seat.is_briefed.get()));
        }
        let (project, provider) = self.equip(&seat).await?;
        let toolbox = project.toolbox(project.shell(&self.cancel()), seat.flow.get());
        let (mentioned, unknown) = mentioned(message, |path| toolbox.text_of(path).is_ok());
        let assignment = Assignment {
            seen: seat.seen.clone(),
            flow: seat.flow.get(),
            instruction: self.within_limit(message, &project, &mut notes)?,
            focus: Focus { mentioned, ..Focus::default() },
            budget: Budget { turns: self.launch.borrow().max_turns, ..Budget::default() },
            manner: Manner::Chat,
            notes,
            smallfry: seat.pair.is_none().then(|| self.smallfry(&seat, project.clone(), provider.clone()).into()),
            ..Assignment::default()
        };
        let (unfinished, record, tell) =
            (Mutex::new(String::new()), seat.pair.as_ref().map(Pair::recorder), &self.teller);
        let emit = |event: Event| {
            let mut unfinished = unfinished.locked();
            match &event {
                Event::Delta { text } => unfinished.push_str(text),
                Event::Said { .. } | Event::Note { .. } => unfinished.clear(),
                _ => {}
            }
            record.iter().for_each(|record| record(&event));
            let has_strays = matches!(event, Event::User { .. }) && !unknown.is_empty();
            tell(News::Event(event));
            let strays = || format!("Not attached, as no file that the model may read: {}", text::some_of(&unknown));
            has_strays.then(|| tell(News::Event(Event::note(Level::Info, strays()))));
        };
        let model = Some((provider, seat.conversation.clone()));
        let outcome = flow::run(&project, &assignment, model, &emit, &self.cancel()).await;
        let text = unfinished.into_inner().unwrap_or_else(PoisonError::into_inner);
        if !text.trim().is_empty() {
            seat.conversation.add(Message::said(format!("{text}\n[It broke off here.]")))?;
            self.record(&seat, Event::Said { text });
        }
        seat.is_briefed.update(|was| was || outcome.attempts > 0);
        self.model_bell.send_replace(());
        Ok(self.conclude(&seat, outcome))
    }

    /// A message that is too long is kept in a file, which the model can search.
    fn within_limit(&self, message: &str, project: &Project, notes: &mut Vec<String>) -> Result<String> {
        if message.len() <= limits::TEXT_BYTES {
            return Ok(message.to_owned());
        }
        let (name, masked) = (LONG_MESSAGES.replace('*', &short_id()), project.secrets.scrubbed(message));
        config::write_file(&config::own_folder(project.root())?.join(&name), masked.as_bytes())?;
        let path = format!("{}/{name}", config::OWN_FOLDER);
        notes.push(format!("That message was cut. All of it is in {path}."));
        self.note(
            Level::Info,
            format!("That is long, so the model gets its start and end. It can read the rest in {path}."),
        );
        Ok(text::abridge(&masked, EXCERPT_BYTES).into_owned())
    }

    fn conclude(&self, seat: &Seat, outcome: Outcome) -> Ending {
        let Some(Setback { code, error, .. }) = outcome.setback else {
            (outcome.reply.is_empty() && outcome.changed_files.is_empty())
                .then(|| self.note(Level::Info, "The model said nothing."));
            return Ending::Done;
        };
        let changed = text::some_of(&outcome.changed_files);
        let edits = (!changed.is_empty()).then(|| format!("\nThe edits to {changed} stay. `/undo` takes them back."));
        let (level, what, ending) = match code {
            Code::Cancelled => (Level::Warning, "Interrupted.".to_owned(), Ending::Interrupted),
            _ if outcome.attempts == 0 => (Level::Error, error.with_hint(), Ending::Unsent),
            _ => (Level::Error, error.with_hint(), Ending::Failed),
        };
        self.record(seat, Event::note(level, what + &edits.unwrap_or_default()));
        ending
    }

    /// It is the user's own command, so it runs outside the sandbox. The model is told what it printed.
    pub async fn run_for_user(&self, command: &str) -> Result<()> {
        limits::check_text("command", command).map_err(|error| error.hint("For example: `!git status`."))?;
        let (seat, tell) = (self.seat()?, &self.teller);
        let (project, name, subject) = (self.project(&seat).await?, || "bash".to_owned(), || command.to_owned());
        self.tell(News::Event(Event::ToolStarted { name: name(), subject: subject() }));
        let printed = Mutex::new(String::new());
        let on_lines = |text: &str| {
            printed.locked().extend([text.trim_end_matches('\n'), "\n"]);
            tell(News::Event(Event::Output { text: text.to_owned() }));
        };
        let run = Run { access: Access::Outside, on_lines: Some(&on_lines), ..Run::new(command, COMMAND_TIMEOUT) };
        let (ok, result, output) = match project.shell(&self.cancel()).run(run).await {
            Ok(finished) => (finished.succeeded(), finished.ending.to_string(), finished.output),
            Err(_) if self.cancel().is_cancelled() => {
                let printed = printed.locked();
                (false, "interrupted".to_owned(), text::abridge(&printed, EXCERPT_BYTES).into_owned())
            }
            Err(error) => return Err(error),
        };
        let toolbox = project.toolbox(project.shell(&self.cancel()), seat.flow.get());
        seat.conversation.add(Message::User(toolbox.masked(&format!("[I ran `{command}`: {result}]\n{output}"))))?;
        self.record(&seat, Event::ToolFinished { name: name(), subject: subject(), ok, result });
        let status = if ok { ToolStatus::Ok } else { ToolStatus::Error };
        self.record(&seat, Event::Returned { id: String::new(), name: name(), status, millis: 0, output });
        if self.cancel().is_cancelled() { Err(Error::interrupted()) } else { Ok(()) }
    }

    pub async fn compact(&self) -> Result<()> {
        let (seat, cancel, tell) = (self.seat()?, self.cancel(), &self.teller);
        let (project, provider) = self.equip(&seat).await?;
        let connected = cancel.run_until_cancelled(provider.connect_or_fall_back()).await;
        let connected = connected.ok_or_else(Error::interrupted)?.map_err(|failure| failure.error)?;
        let (toolbox, earlier) =
            (project.toolbox(project.shell(&cancel), seat.flow.get()), seat.conversation.past().messages);
        // The size that counts is the summary's, which the next reply shows.
        let emit = |event| {
            tell(News::Event(if let Event::Usage { output, model, .. } = event {
                Event::Usage { input: 0, output, cached: 0, model }
            } else {
                event
            }))
        };
        let count = earlier.len();
        let mut session = Session::new(connected, toolbox, Budget::default(), &emit, cancel)
            .continuing(seat.conversation.clone(), earlier);
        let note = match session.summarise(false).await.map_err(|halt| Setback::from(halt).error)? {
            true => Event::note(
                Level::Success,
                format!("The model now has a summary in place of {}.", text::count(count, "message")),
            ),
            false => Event::note(Level::Info, "There is too little to summarise."),
        };
        self.record(&seat, note);
        Ok(())
    }
}

//! The state of a chat, and which code each line goes to. Quick commands run in the middle of a turn, so all of it is
//! shared, and nothing is borrowed across a wait.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};
use std::sync::Arc;

use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::commands::{self, Call, Verb};
use super::questions::Asker;
use super::seat::Seat;
use super::turn::LONG_MESSAGES;
use super::{Ending, Facts, Launch, News, Stance};
use crate::agent::smallfry::Roster;
use crate::agent::{Conversation, Flow, Permissions, Setup, Sources, USUAL_WINDOW, Which};
use crate::config::{self, Config};
use crate::error::{Error, ErrorKind, Result};
use crate::git::Git;
use crate::protocol::{Event, Level};
use crate::provider::{Choice, Message, Provider};
use crate::text;
use crate::work::{self, Pair, Surroundings, Update};

pub type Tell = Arc<dyn Fn(News) + Send + Sync>;

pub struct Chat {
    pub at: Surroundings,
    pub launch: RefCell<Launch>,
    pub teller: Tell,
    pub asker: Rc<Asker>,
    pub roster: Roster,
    pub updates: UnboundedSender<Update>,
    pub seat: RefCell<Option<Rc<Seat>>>,
    /// Those of the turn that is under way.
    pub permissions: RefCell<Weak<Permissions>>,
    cancel: RefCell<CancellationToken>,
    /// What is typed and not yet saved, and the file that it is for.
    draft: Cell<Option<(PathBuf, Vec<Arc<str>>)>>,
    /// Rung when the model may have changed, or come back.
    pub model_bell: watch::Sender<()>,
}

impl Chat {
    pub fn new(at: Surroundings, launch: Launch, teller: Tell, updates: UnboundedSender<Update>) -> Self {
        let (roster, seat, permissions, cancel, draft, model_bell) = Default::default();
        let (launch, asker) = (launch.into(), Rc::new(Asker::new(teller.clone())));
        Self { at, launch, teller, asker, roster, updates, seat, permissions, cancel, draft, model_bell }
    }

    pub fn tell(&self, news: News) {
        (self.teller)(news);
    }

    pub fn note(&self, level: Level, text: impl Into<String>) {
        self.tell(News::Event(Event::note(level, text)));
    }

    /// Shows `event`, and keeps it in the conversation.
    pub fn record(&self, seat: &Seat, event: Event) {
        seat.conversation.note(&event);
        self.tell(News::Event(event));
    }

    pub fn list(&self, rows: impl IntoIterator<Item = (String, String)>, when_empty: &str) {
        match Vec::from_iter(rows) {
            rows if rows.is_empty() => self.note(Level::Info, when_empty),
            rows => self.tell(News::Listing(rows)),
        }
    }

    /// Ends what has its turn.
    pub fn cancel(&self) -> CancellationToken {
        self.cancel.borrow().clone()
    }

    pub fn seat(&self) -> Result<Rc<Seat>> {
        let missing = || Error::invalid("There is no conversation.").hint("Claim an Ask, or start zz in a git repo.");
        self.seat.borrow().clone().ok_or_else(missing)
    }

    /// Read afresh, so that a change to a file applies to the next turn.
    pub fn setup_for(&self, pair: Option<&Pair>) -> Result<Setup> {
        let Launch { sources, clone, .. } = self.launch.borrow().clone();
        let (mut sources, root) = (Sources { config: Config::load(&self.at.home)?, ..sources }, clone.map(|it| it.0));
        sources.config.permissions.allow.push(format!("Read({}/{LONG_MESSAGES})", config::OWN_FOLDER));
        match pair {
            Some(pair) => work::settings_of(&sources, &pair.claimed().repo),
            None => sources.setup(root.as_deref(), sources.layers(root.as_deref())?),
        }
    }

    pub fn setup(&self) -> Result<Setup> {
        self.setup_for(self.seat.borrow().as_ref().and_then(|seat| seat.pair.as_ref()))
    }

    pub fn provider(&self, config: &Config) -> Result<Provider> {
        Provider::choose(&self.launch.borrow().choice, &self.at.env, config)
    }

    pub fn use_model(&self, choice: Choice) {
        let current = &mut self.launch.borrow_mut().choice;
        (current.provider, current.model) = (choice.provider, choice.model);
        self.model_bell.send_replace(());
    }

    /// Says which model there is, at the start and whenever the bell rings.
    pub async fn watch_the_model(&self) {
        let mut bell = self.model_bell.subscribe();
        loop {
            let connecting = async {
                let model =
                    self.provider(&self.setup()?.config)?.connect_or_fall_back().await.map_err(|it| it.error)?.model;
                Ok((model.label(), model.window().unwrap_or(USUAL_WINDOW)))
            };
            tokio::select! {
                model = connecting => self.tell(News::Model(model.map_err(|error: Error| error.with_hint()))),
                _ = bell.changed() => continue,
            }
            let _ = bell.changed().await;
        }
    }

    /// Applies the settings, to a turn that is under way too.
    pub fn refresh(&self) -> Result<()> {
        let (Setup { config, permissions, .. }, seat) = (self.setup()?, self.seat.borrow());
        self.permissions.borrow().upgrade().iter().for_each(|live| live.adopt(&permissions));
        self.tell(News::Facts(Box::new(Facts {
            stance: seat.as_deref().map_or(Stance::Nowhere, Seat::stance),
            title: seat.as_deref().map(Seat::title).unwrap_or_default(),
            folder: seat.as_ref().and_then(|seat| seat.git.work_tree()).map(Path::to_owned),
            flow: seat.as_ref().map(|seat| seat.flow.get()).unwrap_or_default(),
            mode: permissions.mode.get(),
            log_mode: config.log_mode.unwrap_or_default(),
            density: config.view.unwrap_or_default(),
            sections: config.sections,
        })));
        Ok(())
    }

    /// Opens the clone's conversation, if there is a clone.
    pub fn begin(&self) {
        let Launch { clone, flow, .. } = self.launch.borrow().clone();
        let open = |(root, id): (PathBuf, _)| {
            self.open(&root, id).or_else(|error| {
                self.open(&root, Conversation::find(&root, &Which::New)?)?;
                self.note(Level::Warning, format!("{error} This is a new one."));
                Ok(())
            })
        };
        let opened = clone.map_or_else(|| self.refresh(), open);
        if let Err(error) = opened.and_then(|()| flow.map_or(Ok(()), |flow| self.set_flow(flow))) {
            self.note(Level::Error, error.with_hint());
        }
        self.launch.borrow_mut().flow = None;
    }

    fn open(&self, root: &Path, id: String) -> Result<()> {
        let folder = Conversation::folder(&self.at.home, root)?;
        let conversation = Conversation::open(&folder, id.clone(), self.setup_for(None)?.secrets)?;
        self.sit(Git::discover(root)?, None, folder, conversation)?;
        self.launch.borrow_mut().clone = Some((root.to_owned(), id));
        Ok(())
    }

    /// Shows `conversation`, and carries on in it.
    pub fn sit(&self, git: Git, pair: Option<Pair>, folder: PathBuf, mut conversation: Conversation) -> Result<()> {
        let setup = self.setup_for(pair.as_ref())?;
        conversation.secrets = setup.secrets;
        let past = conversation.past();
        let flow =
            if pair.as_ref().is_some_and(Pair::is_review) { Flow::Review } else { past.flow.unwrap_or_default() };
        let is_briefed = past.messages.iter().any(|message| matches!(message, Message::Assistant { .. })).into();
        let seat = Rc::new(Seat {
            git,
            pair,
            folder,
            conversation,
            flow: flow.into(),
            approved: Rc::default(),
            seen: Default::default(),
            is_briefed,
        });
        let is_unexplained = past.events.last().is_some_and(|last| {
            matches!(last, Event::User { .. }) || past.was_broken && !matches!(last, Event::Note { .. })
        });
        self.tell(News::Opened(past.events));
        if is_unexplained {
            self.note(Level::Warning, "The last turn did not finish. `/diff` shows what is in the files.");
        }
        if self.seat.replace(Some(seat.clone())).is_none() {
            self.tell(News::History(seat.history()));
            self.tell(News::Draft(std::fs::read_to_string(seat.draft_path()).unwrap_or_default()));
            setup.warnings.into_iter().for_each(|warning| self.note(Level::Warning, warning));
        }
        self.refresh()
    }

    pub fn hold_draft(&self, parts: Vec<Arc<str>>) {
        self.draft.set(self.seat.borrow().as_ref().map(|seat| (seat.draft_path(), parts)));
    }

    pub fn save_draft(&self) {
        let saved = self.draft.take().map(|(path, parts)| config::write_file(&path, parts.concat().as_bytes()));
        saved.into_iter().filter_map(Result::err).for_each(|error| self.note(Level::Warning, error.with_hint()));
    }

    pub fn obey(&self, line: String) -> impl Future<Output = ()> {
        let waits = commands::parse(&line).is_none_or(|call| call.is_ok_and(|call| call.command.waits()));
        if waits {
            self.cancel.replace(CancellationToken::new());
        }
        async move {
            // History is a convenience.
            let _ = self.seat().and_then(|seat| seat.remember(&line));
            let result = match (commands::parse(&line), line.strip_prefix('!')) {
                (Some(call), _) => async { self.carry_out(&call?).await }.await.map(|()| Ending::Done),
                (None, Some(command)) => self.run_for_user(command.trim()).await.map(|()| Ending::Done),
                (None, None) => self.converse(&line).await,
            };
            // What a shard's checks have said comes first.
            tokio::task::yield_now().await;
            let ending = result.unwrap_or_else(|error| match error.kind {
                ErrorKind::Interrupted => Ending::Interrupted,
                _ => {
                    self.report(error);
                    if line.starts_with(['/', '!']) { Ending::Failed } else { Ending::Unsent }
                }
            });
            if waits {
                self.tell(News::Ended(ending));
            }
        }
    }

    pub fn report(&self, error: Error) {
        let kept = "Your draft and the conversation are kept. `/claim` takes the Ask again, once it is free.";
        self.note(
            Level::Error,
            if error.kind == ErrorKind::LostClaim { Error::failed("Your claim has ended.").hint(kept) } else { error }
                .with_hint(),
        );
    }

    async fn carry_out(&self, call: &Call<'_>) -> Result<()> {
        let stance = self.seat.borrow().as_deref().map_or(Stance::Nowhere, Seat::stance);
        if let Some(needs) = call.command.obstacle(stance) {
            return Err(Error::usage(format!("`{}` needs {needs}.", call.path)));
        }
        match call.command.verb {
            Verb::Set(setting) => self.set(setting, call),
            Verb::Rules(verb) => self.on_rules(verb, call),
            Verb::Snapshot(verb) => self.on_snapshots(verb, call.rest).await,
            Verb::Agents(verb) => self.on_agents(verb, call).await,
            Verb::Pair(verb) => self.on_ask(verb, call.rest).await,
            Verb::Usage | Verb::Screen(_) => {
                self.list(commands::listing(call.command.subcommands, &format!("{} ", call.path), stance), "");
                Ok(())
            }
            Verb::New => self.switch(&Which::New),
            Verb::Session if call.rest.is_empty() => {
                self.list_values(commands::Values::Sessions, "No conversations yet.")
            }
            Verb::Session => self.switch(&Which::Named(call.rest.to_owned())),
            Verb::Status => self.show_status(),
            Verb::Flow => self.choose_flow(call),
            Verb::Compact => self.compact().await,
            Verb::Undo => self.undo().await,
            Verb::Rewind => self.rewind(call).await,
            Verb::Diff => self.show_diff().await,
            Verb::Ask => self.post(call.rest).await,
            Verb::Claim => self.claim(call).await,
        }
    }

    fn switch(&self, which: &Which) -> Result<()> {
        let seat = self.seat()?;
        let id = Conversation::find(&seat.folder, which).map_err(|error| error.hint("`/session` lists them."))?;
        if id != seat.conversation.id {
            self.open(seat.git.top()?, id.clone())?;
        }
        self.note(Level::Info, format!("This is conversation {id:.8}."));
        Ok(())
    }

    fn show_status(&self) -> Result<()> {
        let (seat, setup) = (self.seat()?, self.setup()?);
        let past = seat.conversation.past();
        let turns = past.events.iter().filter(|event| matches!(event, Event::User { .. })).count();
        let size =
            format!("{}, {} for the model", text::count(turns, "turn"), text::count(past.messages.len(), "message"));
        let rows = [
            (
                if seat.pair.is_some() { "Ask" } else { "Conversation" },
                format!("{:.8}, in {}", seat.conversation.id, seat.title()),
            ),
            ("Size", size),
            ("Folder", seat.git.top()?.display().to_string()),
            ("Model", self.provider(&setup.config).map_or_else(|error| error.message, |provider| provider.label())),
            ("Flow", seat.flow.get().to_string()),
            ("Permissions", setup.permissions.mode.get().to_string()),
            ("Sandbox", if setup.leeway.no_sandbox { "off" } else { "on" }.to_owned()),
        ];
        self.list(rows.map(|(term, value)| (term.to_owned(), value)), "");
        Ok(())
    }
}

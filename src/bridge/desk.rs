//! A conversation in a clone, for a client of `zz serve`. It has a thread of its own, as the engine blocks on git.

use std::path::{Path, PathBuf};

use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::Audit;
use super::headless::{Header, Report};
use crate::agent::context::Focus;
use crate::agent::flow::{self, Assignment, Manner, Outcome, Strategy};
use crate::agent::{Approver, Conversation, Flow, Project, Role, Seen, Setup, Sources};
use crate::config::{Config, PermissionMode};
use crate::error::{Error, Result};
use crate::forge::Client;
use crate::git::Git;
use crate::protocol::{Event, Level, limits};
use crate::provider::{Choice, Provider};
use crate::secrets::Secrets;
use crate::threads::Locked;

/// What the command line says about every conversation.
#[derive(Clone)]
pub struct Office {
    pub client: Client,
    pub sources: Sources,
    pub choice: Choice,
}

impl Office {
    /// Read afresh, so that a change to a file applies to the next turn.
    pub fn setup(&self, root: &Path) -> Result<Setup> {
        let sources = Sources { config: Config::load(&self.sources.home)?, ..self.sources.clone() };
        sources.setup(Some(root), sources.layers(Some(root))?)
    }
}

/// Each event comes with what may not be shown of it.
type Listener = Box<dyn Fn(Event, &Secrets) + Send + Sync>;

pub struct Turn {
    pub instruction: String,
    /// Files to show the model.
    pub mentioned: Vec<PathBuf>,
    pub flow: Flow,
    /// Whether a person is there, who keeps a change that fails.
    pub is_attended: bool,
    /// Then it may only read, whatever its flow.
    pub denies_changes: bool,
    pub approver: Option<Box<dyn Approver + Send>>,
    pub emit: Listener,
    pub cancel: CancellationToken,
}

/// Its thread ends when it is dropped.
pub struct Desk(mpsc::UnboundedSender<(Turn, oneshot::Sender<Outcome>)>);

struct Seat {
    office: Office,
    root: PathBuf,
    id: String,
    seen: Seen,
    is_warned: bool,
}

impl Desk {
    pub fn open(office: Office, root: PathBuf, id: String) -> Self {
        let (desk, mut turns) = mpsc::unbounded_channel::<(Turn, oneshot::Sender<Outcome>)>();
        let runtime = tokio::runtime::Handle::current();
        std::thread::spawn(move || {
            let mut seat = Seat { office, root, id, seen: Seen::default(), is_warned: false };
            while let Some((turn, done)) = turns.blocking_recv() {
                let _ = done.send(runtime.block_on(seat.take(turn)).unwrap_or_else(failed));
            }
        });
        Self(desk)
    }

    pub fn take(&self, turn: Turn) -> impl Future<Output = Outcome> + use<> {
        let (done, outcome) = oneshot::channel();
        let _ = self.0.send((turn, done));
        async { outcome.await.unwrap_or_else(|_| failed(Error::failed("The conversation has ended."))) }
    }
}

fn failed(error: Error) -> Outcome {
    Outcome { setback: Some(error.into()), ..Outcome::default() }
}

impl Seat {
    async fn project(&self, approver: Option<Box<dyn Approver + Send>>, denies_changes: bool) -> Result<Project> {
        let mut office = self.office.clone();
        office.sources.leeway.rules.deny.extend(denies_changes.then(|| "Edit,Bash,mcp__*".to_owned()));
        let (client, git) = (&self.office.client, Git::discover(&self.root)?);
        let mut setup = office.setup(git.top()?)?;
        if let Some(approver) = approver {
            // The client's own policy decides what is asked.
            setup.permissions.mode.set(PermissionMode::Interactive);
            setup.permissions.approver = Some(approver);
        }
        let linked = client.repo_at_if_reachable(&self.root, |why| setup.warnings.push(why)).await?;
        // Only a command that someone has named is run, and none that zz would find.
        let named = setup.config.verify.take().or(linked.as_ref().and_then(|repo| repo.settings.verify.clone()));
        let is_the_repos =
            linked.as_ref().is_some_and(|repo| repo.settings.verify.is_some() && repo.settings.verify == named);
        setup.config.verify = Some(named.unwrap_or_default()).filter(|_| !is_the_repos);
        Project::open(git, client, linked, setup)
    }

    async fn take(&mut self, turn: Turn) -> Result<Outcome> {
        let Turn { instruction, mentioned, flow, is_attended, denies_changes, approver, emit, cancel } = turn;
        limits::check_text("prompt", &instruction)?;
        let project = self.project(approver, denies_changes).await?;
        let provider = Provider::choose(&self.office.choice, &project.env, &project.config)?;
        let folder = Conversation::folder(&project.home, project.root())?;
        Conversation::label_folder(&folder, project.root())?;
        let (secrets, root) = (project.secrets.clone(), project.root());
        let conversation = Conversation::open(&folder, self.id.clone(), secrets.clone())?;
        (conversation.past().flow.unwrap_or_default() != flow).then(|| conversation.set_flow(flow)).transpose()?;
        let toolbox = project.toolbox(project.shell(&cancel), flow);
        let inside = |path: PathBuf| Some(path.canonicalize().ok()?.strip_prefix(root).ok()?.to_str()?.to_owned());
        let mentioned = mentioned.into_iter().filter_map(inside).filter(|path| toolbox.text_of(path).is_ok()).collect();
        let is_apart = flow != Flow::Autopilot && Role::Direct(flow).writes();
        let assignment = Assignment {
            flow,
            instruction,
            focus: Focus { mentioned, ..Focus::default() },
            strategy: if is_apart { Strategy::Worktree } else { Strategy::Direct },
            manner: if is_attended && !is_apart { Manner::Chat } else { Manner::Alone },
            wants_patch: !is_attended,
            seen: self.seen.clone(),
            ..Assignment::default()
        };
        let header = Header {
            session_id: self.id.clone(),
            model: provider.label(),
            repo_path: root.display().to_string(),
            ..Header::default()
        };
        // What a person watches needs no record, as in chat.
        let audit = (!is_attended).then(|| {
            Audit::begin(&project.home, root, project.config.audit_scope.unwrap_or_default(), secrets.clone())
        });
        let audit = std::sync::Mutex::new(audit.and_then(Result::ok).map(|audit| (audit, Report::new(header))));
        let audit = || audit.locked();
        let emit = |event: Event| {
            if let Some((audit, report)) = &mut *audit() {
                report.tally.add(&event);
                let _ = audit.record(report, &event);
            }
            emit(event, &secrets);
        };
        if !std::mem::replace(&mut self.is_warned, true) {
            project.warnings.iter().for_each(|warning| emit(Event::note(Level::Warning, warning)));
        }
        let mut outcome = flow::run(&project, &assignment, Some((provider, conversation)), &emit, &cancel).await;
        audit().iter().for_each(|(audit, report)| drop(audit.finish(report, &outcome)));
        outcome.patch = outcome.patch.map(|patch| secrets.scrubbed(&String::from_utf8_lossy(&patch)).into_bytes());
        outcome.setback.iter_mut().for_each(|it| it.error.message = secrets.scrubbed(&it.error.message));
        Ok(outcome)
    }
}

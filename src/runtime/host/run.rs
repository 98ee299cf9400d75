//! A standing agent at work on one event, with the engine that every agent has.

use std::fs;
use std::path::Path;
use std::rc::Rc;
use std::sync::Once;

use super::contract::Contract;
use super::job::{Job, Setback};
use crate::agent::{
    Budget, Charter, Conversation, Halt, Knowledge, Role, Session, Setup, Staged, Tool, Toolbox, Vantage,
};
use crate::config::{OWN_FOLDER, Profile};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::forge::Ledger;
use crate::git::{self, Git};
use crate::protocol::{Event, Level, ProjectEvent, Repo};
use crate::provider::{FailureKind, Message};
use crate::runtime::routing::Router;
use crate::runtime::source::stem;
use crate::runtime::state::scope;
use crate::runtime::{Agent, Publication, template};
use crate::store::Source;
use crate::workspace::{Sandbox, Shell, Site, SnapshotKind, Snapshots};

/// How often a last reply that is not what `returns` says is sent back.
const CORRECTIONS: usize = 2;

/// All that a run has from its revision and its conversation.
struct Briefing {
    agent: Agent,
    event: ProjectEvent,
    skills: Vec<Source>,
    profiles: Vec<Profile>,
    contract: Rc<Contract>,
    earlier: Vec<Message>,
}

impl Job {
    fn briefing(&self, ledger: &Ledger<'_>, conversation: Option<&str>) -> Result<Briefing> {
        let (revision, event) = (self.revision(ledger), self.event(ledger)?);
        let agent = revision.agent(&self.duty.agent)?.ok_or_else(|| Error::not_found("Its agent has gone."))?;
        let earlier = conversation.map(|name| ledger.tx.mark(scope::CONVERSATIONS, name)).transpose()?.flatten();
        let (skills, contract) = (revision.skills_of(&agent)?, Contract::new(&agent, &revision, &event)?.into());
        Ok(Briefing {
            agent,
            event,
            skills,
            profiles: revision.profiles()?,
            contract,
            earlier: earlier.unwrap_or_default(),
        })
    }

    pub(super) async fn run_agent(&self, conversation: Option<&str>) -> Result<(), Setback> {
        let mut briefing = self.shared.state.dispatch.read(|ledger| self.briefing(ledger, conversation))?;
        let earlier = std::mem::take(&mut briefing.earlier);
        let Briefing { agent, event, profiles, contract, .. } = &briefing;
        let failed = |reason: String| Setback::Failed(reason, agent.retry.wait_after(self.claim.ask.attempts));
        let halted = |halt| match halt {
            Halt::Interrupted => Setback::Interrupted,
            Halt::GaveUp(reason) => failed(reason),
            // Agents have a model each, so one whose server only ever errs is an agent that always fails.
            Halt::Provider(it)
                if it.is_outage() && !matches!(it.kind, FailureKind::Broken | FailureKind::RefusesAll) =>
            {
                Setback::Outage(it.error, it.retry_after)
            }
            Halt::Provider(failure) => failed(failure.error.with_hint()),
        };
        let prompt = template::prompt(&agent.instructions.value, event)?;
        let prompt = if prompt.trim().is_empty() { template::view_of(event).to_string() } else { prompt };
        // A file that does not parse may hold deny rules, so no run can go on until it is mended.
        let unavailable = |error| Error { kind: ErrorKind::Unavailable, ..error };
        let setup = self.shared.setup().map_err(unavailable)?;
        let provider = self.shared.provider(agent, profiles, &setup.config).map_err(unavailable)?;
        let connected =
            self.cancel.run_until_cancelled(self.shared.connect(provider)).await.ok_or(Setback::Interrupted)?;
        let (connected, secrets) = (connected.map_err(|it| halted(Halt::Provider(it)))?, setup.secrets.clone());
        let (toolbox, root) = self.toolbox(&briefing, setup).await?;

        let saved = Once::new();
        let emit = |event: Event| {
            self.follow_call(&event, &root, &saved);
            self.holding.record(&event);
        };
        self.note(Level::Info, &format!("attempt {}, with {}", self.claim.ask.attempts, connected.model.label()));
        emit(Event::User { text: secrets.scrubbed(&crate::text::abridge(prompt.trim(), 8000)) });
        let mut request = toolbox.masked(prompt.trim());
        let mut session = Session::new(connected, toolbox, Budget::default(), &emit, self.cancel.clone())
            .continuing(Conversation::unsaved(), earlier);
        let mut corrections = 0..CORRECTIONS;
        let (said, returned) = loop {
            let said = session.run(&request).await.map_err(halted)?.text;
            match contract.returned(&said) {
                Ok(returned) => break (said, returned),
                Err(error) if corrections.next().is_none() => return Err(failed(error.message)),
                Err(error) => request = format!("{error} Reply again, with the JSON alone."),
            }
            emit(Event::note(Level::Warning, &request));
        };
        let is_beyond_text = |tool: &Tool| matches!(tool, Tool::Bash | Tool::PostAsk);
        if !session.calls_tools() && (!agent.publishes.is_empty() || agent.tools.iter().flatten().any(is_beyond_text)) {
            return Err(Error::invalid("Its model cannot call tools, which this agent needs.")
                .hint("Give it another `model`.")
                .into());
        }
        let mut results = session.toolbox().take_staged();
        results.extend(returned.map(|(event_type, payload)| Staged::Event { event_type, payload }));
        Ok(self.complete(&said, |ledger| {
            conversation.iter().try_for_each(|name| ledger.tx.set_mark(scope::CONVERSATIONS, name, &session.said()))?;
            self.commit(ledger, agent, results)
        })?)
    }

    fn commit(&self, ledger: &Ledger<'_>, agent: &Agent, results: Vec<Staged>) -> Result<()> {
        let (router, mut tasks) = (Router::new(ledger, &self.shared.state.place)?, Vec::new());
        for result in results {
            match result {
                Staged::Task { task, priority } => {
                    tasks.push(self.duty.task(task.description, priority).post(ledger, None)?.id)
                }
                Staged::Event { event_type, payload } => {
                    let publication = Publication::new(&event_type, &format!("agent:{}", agent.slug), payload);
                    router.accept(Publication { cause: Some(self.duty.cause.clone()), ..publication }, |event| {
                        let mut outputs =
                            Vec::from_iter(agent.outputs().filter(|output| output.event == event.event_type));
                        outputs.sort_by_key(|output| &output.option);
                        outputs.dedup_by_key(|output| output.option.clone());
                        let duties = outputs.iter().filter_map(|output| self.duty.webhook(output, event).transpose());
                        duties.map(|duty| Ok(duty?.post(ledger, None)?.id)).collect()
                    })?;
                }
            }
        }
        if tasks.is_empty() {
            return Ok(());
        }
        let event = self.event(ledger)?;
        ledger.tx.set_asks_of_event(&event.id, &[event.asks, tasks].concat())
    }

    /// The linked repo, for an agent whose tools have to do with it.
    async fn repo_for(&self, agent: &Agent) -> Result<Option<Repo>> {
        let at = &self.shared.at;
        if !agent
            .tools()
            .iter()
            .any(|it| matches!(it, Tool::Bash | Tool::LadderSearch | Tool::LadderRead | Tool::PostAsk))
        {
            return Ok(None);
        }
        let repo = at.client.repo_at_if_reachable(&self.shared.state.place.root, |why| self.note(Level::Warning, &why));
        repo.await?.map(|repo| at.leeway.accepted(&at.home, repo)).transpose()
    }

    async fn toolbox(&self, briefing: &Briefing, setup: Setup) -> Result<(Toolbox, std::path::PathBuf)> {
        let (Briefing { agent, skills, contract, .. }, place) = (briefing, &self.shared.state.place);
        let Setup { home, env, config, leeway, mut permissions, secrets, servers, .. } = setup;
        let (root, repo) = (self.shared.folder_of(agent, &self.duty.revision)?, self.repo_for(agent).await?);
        fs::create_dir_all(&root).context(format_args!("make {}, the `base_dir` of {}", root.display(), agent.slug))?;
        let tops = place.tops().into_iter().chain([Path::new("/")]).map(|top| (top.to_owned(), ""));
        let starts = tops.chain([(place.real("~"), "~/")]).collect();
        permissions.vantage = Some(Vantage { folder: root.clone(), starts });
        let sandbox = match &repo {
            Some(repo) => leeway.sandbox(&home, &config, &repo.settings),
            None => (!leeway.no_sandbox).then(|| Sandbox::new(&home, &config)),
        };
        let mut tools = agent.tools().to_vec();
        // A hub that is away does not take `post_ask` from an agent: the outbox waits for it.
        let may_be_linked =
            repo.is_some() || (self.shared.at.client.hub().is_some() && git::git_dir_of(&place.root).is_some());
        tools.retain(|tool| match tool {
            Tool::LadderSearch | Tool::LadderRead => repo.is_some(),
            Tool::PostAsk => may_be_linked || agent.tools.is_some(),
            _ => true,
        });
        tools.extend((!agent.publishes.is_empty()).then_some(Tool::PublishEvent));
        let skills = skills.iter().map(|it| format!("\nYour skill `{}`:\n\n{}\n", stem(&it.path), it.text.trim()));
        let (name, about, check) = (&agent.name, &agent.description, contract.clone());
        let settings = place.tops().into_iter().filter(|top| *top != root).map(|top| top.join(OWN_FOLDER));
        let own = settings.chain([home.path().to_owned(), place.state.clone()]).flat_map(|it| it.canonicalize());
        let role = Role::Standing { writes: tools.contains(&Tool::Read) && tools.contains(&Tool::Write) };
        let charter = Charter {
            instructions: format!(
                "\nYou are {name}. {about}\n{}{}",
                skills.collect::<String>(),
                contract.instructions()
            ),
            tools,
            mcp_tools: agent.mcp_tools.clone(),
            project: place.root.clone(),
            off_limits: own.collect(),
            check_event: Box::new(move |event_type, payload| check.check_published(event_type, payload)),
            results: Default::default(),
        };
        let linked = |repo: Repo| Knowledge::Linked { client: self.shared.at.client.beside(&repo), repo: repo.slug };
        let shell = Shell::new(Site::of_folder(root.clone())?, sandbox, env, self.cancel.clone());
        let toolbox =
            Toolbox::new(shell, repo.map_or(Knowledge::Absent, linked), role, permissions.into(), secrets, &config);
        Ok((toolbox.chartered(charter).served_by(servers), root))
    }

    /// Hears of each call before it is made.
    fn follow_call(&self, event: &Event, root: &Path, saved: &Once) {
        let (name, input) = match event {
            Event::Called { name, input, .. } => (name.parse().ok(), input),
            Event::Returned { .. } => return self.shared.footprints.end(&self.duty.cause),
            _ => return,
        };
        let subject = ["command", "path"].iter().find_map(|key| input.get(*key)?.as_str()).unwrap_or_default();
        let may_destroy = match name {
            Some(Tool::Bash) => true,
            Some(Tool::Write | Tool::Edit | Tool::Delete) => root.join(subject).exists(),
            _ => return,
        };
        if may_destroy && git::git_dir_of(root).is_some() {
            saved.call_once(|| {
                self.snapshot(root).unwrap_or_else(|error| self.note(Level::Warning, &error.with_hint()))
            });
        }
        self.shared.footprints.begin(&self.duty.cause, subject);
    }

    fn snapshot(&self, root: &Path) -> Result<()> {
        let (git, message) = (Git::discover(root)?, format!("Before {}", self.duty.description));
        let hash = Snapshots(&git).save(git.capture(&[])?, SnapshotKind::Standing, &message)?.hash;
        self.holding.record(&Event::note(Level::Info, format!("saved snapshot {}", hash.short())));
        Ok(())
    }
}

//! Loading what the screen needs. Each slot has a task, with one load under way and only the newest waiting.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::join_all;
use ratatui::text::{Line, Span};
use tokio::sync::watch;
use tokio::time::Instant;

use super::{Link, agents, documents, rungs};
use crate::config::Config;
use crate::error::{Context, Result};
use crate::forge::ops::{EntryGet, LaneLog, RepoInspect, RepoList, TranscriptRead};
use crate::protocol::{Entry, Repo};
use crate::provider::{Choice, PROVIDER_NAMES, Provider};
use crate::tui::messages::{Load, Loaded, Msg};
use crate::tui::tabs::{Place, PlaceKind, Seen, Transcribed};
use crate::tui::theme::{Role, Theme};
use crate::tui::widgets::lines;

use crate::threads::apart;
use crate::work::Program;

/// How soon a diff that an agent is changing is read again, unless reading it is slow.
const LIVE_PAUSE: Duration = Duration::from_millis(500);
const TRANSCRIPT_EVENTS: u64 = 4000;

/// The task ends when the sender is dropped.
pub fn start(link: Link, config: Config, first: Load) -> watch::Sender<Load> {
    let (sender, mut wanted) = watch::channel(first);
    tokio::spawn(async move {
        let mut loader = Loader { link, config, rungs: Default::default(), live: None, agents: None };
        loop {
            let (load, started) = (wanted.borrow_and_update().clone(), Instant::now());
            let is_live = matches!(load, Load::Document { is_live: true, .. } | Load::Agents { .. });
            if let Some(loaded) = loader.load(load).await {
                loader.link.send(Msg::Loaded(loaded));
            }
            tokio::select! {
                changed = wanted.changed() => match changed {
                    Ok(()) => loader.live = None,
                    Err(_) => return,
                },
                () = tokio::time::sleep(LIVE_PAUSE.max(started.elapsed() * 5)), if is_live => {}
            }
        }
    });
    sender
}

struct Loader {
    link: Link,
    config: Config,
    rungs: rungs::Cache,
    live: documents::Live,
    /// What was last sent, so that an idle screen is not drawn again.
    agents: Option<Result<Seen>>,
}

impl Loader {
    async fn load(&mut self, load: Load) -> Option<Loaded> {
        let (client, home) = (&self.link.at.client, &self.link.at.home);
        Some(match load {
            Load::Transcript { repo, lane, after, .. } => {
                let events = client
                    .call(TranscriptRead { repo, lane: lane.clone(), after, latest: Some(TRANSCRIPT_EVENTS) })
                    .await;
                Loaded::Transcript(lane, events.map(|events| Transcribed::of(after, &events)))
            }
            Load::History { repo, lane, .. } => {
                Loaded::History(lane.clone(), client.call(LaneLog { repo, lane: Some(lane) }).await)
            }
            Load::Document { subject, .. } => {
                let document = documents::load(client, subject.clone(), &mut self.live).await.transpose()?;
                Loaded::Document(subject, document)
            }
            Load::Rungs { repo, query, unfolded, revision } => {
                let nodes = self.rungs.nodes(client, (&repo, revision), &query, &unfolded).await;
                Loaded::Rungs { repo, query, nodes }
            }
            Load::Entry { repo, seq } => {
                Loaded::Entry(seq, client.call(EntryGet { repo, seq }).await.map(|entry| entry_lines(&entry)))
            }
            Load::Places { folder, .. } => {
                let repos = match client.call(RepoList::default()).await {
                    Err(error) if client.hub().is_some() => {
                        self.link.send(Msg::Failed(error.with_hint()));
                        client.here().call(RepoList::default()).await
                    }
                    repos => repos,
                };
                let place = folder.clone();
                Loaded::Places(folder, apart(move || places(&place, repos?)).await)
            }
            Load::Agents { place, agent, lane } => {
                let seen = apart(move || agents::look(&place, agent.as_deref(), lane)).await;
                (self.agents.replace(seen.clone()).as_ref() != Some(&seen)).then_some(Loaded::Agents(seen))?
            }
            Load::Inspection(path) => Loaded::Inspection(path.clone(), client.call(RepoInspect { path }).await),
            Load::Themes => Loaded::Themes(
                Theme::names(home).into_iter().map(|name| (name.clone(), Theme::load(&name, home))).collect(),
            ),
            Load::Models => {
                self.link.send(Msg::Loaded(Loaded::Presets(Program::presets_on_path(&self.link.at.env))));
                join_all(PROVIDER_NAMES.map(|name| self.list_models(name))).await;
                return None;
            }
            Load::Hold { .. } => return None,
        })
    }

    /// Each provider's list is sent as it comes, so that a slow one holds up no other.
    async fn list_models(&self, name: &'static str) {
        let choice = Choice { provider: Some(name.to_owned()), ..Choice::default() };
        let models = async {
            Provider::choose(&choice, &self.link.at.env, &self.config)?.list_models().await.map_err(|it| it.error)
        };
        self.link.send(Msg::Loaded(Loaded::Models(name, models.await)));
    }
}

fn entry_lines(entry: &Entry) -> Vec<Line<'static>> {
    let json = serde_json::to_string_pretty(entry).unwrap_or_default();
    let coloured = |line: Line<'static>| match line.to_string().split_once("\": ") {
        Some((key, value)) => {
            vec![Span::styled(format!("{key}\": "), Role::Accent), Span::raw(value.to_owned())].into()
        }
        None => line,
    };
    lines(&json, Role::Text).into_iter().map(coloured).collect()
}

/// Every repo, then `folder` itself if it is a clone, its parent, and the folders in it.
fn places(folder: &Path, repos: Vec<Repo>) -> Result<Vec<Place>> {
    let place = |name: String, path: PathBuf| {
        let linked = || repos.iter().find(|repo| repo.path.is_some() && repo.path == path.canonicalize().ok());
        let kind = match path.join(".git").exists() && name != ".." {
            true => linked().map_or(PlaceKind::Clone, |repo| PlaceKind::Linked(Box::new(repo.clone()))),
            false => PlaceKind::Folder,
        };
        Place { name, path, kind }
    };
    let entries = std::fs::read_dir(folder).context(format_args!("read {}", folder.display()));
    let entries = entries.map_err(|error| error.hint("Go back to see the folder above."))?.flatten();
    let visible = entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()));
    let mut inside: Vec<_> = visible
        .filter(|(name, path)| !name.starts_with('.') && path.is_dir())
        .map(|(name, path)| place(name + "/", path))
        .collect();
    inside.sort_by_cached_key(|place| place.name.to_lowercase());
    let here =
        Some(place("this folder".to_owned(), folder.to_owned())).filter(|here| matches!(here.kind, PlaceKind::Clone));
    let parent = folder.parent().map(|parent| place("..".to_owned(), parent.to_owned()));
    let listed = |repo: &Repo| Place {
        name: if repo.hub.is_some() { &repo.slug } else { repo.slug.name() }.to_owned(),
        path: repo.git_dir.clone(),
        kind: PlaceKind::Repo(Box::new(repo.clone())),
    };
    Ok(repos.iter().map(listed).chain(here).chain(parent).chain(inside).collect())
}

//! A repo's Ladder, wherever it is kept.

use crate::config::Home;
use crate::error::{Error, Result};
use crate::forge::Client;
use crate::forge::ops::{InsightAdd, InsightList, LadderRead, LadderSearch, LadderTree};
use crate::git::Git;
use crate::ladder::{self, Ladder, Refresh};
use crate::protocol::{AskId, Insight, Lesson, Repo, Rung, RungKind, Slug};
use crate::threads::apart;

const HITS: usize = 10;
/// A first Ladder of this many files takes about half a second.
const FILES_WORTH_A_WAIT: usize = 500;
const SHADOW_BRANCH: &str = "head";

#[derive(Clone)]
pub enum Knowledge {
    Linked {
        client: Client,
        repo: Slug,
    },
    /// Of an unlinked clone's `HEAD`, in a repository in zz's cache.
    Cached {
        home: Home,
        shadow: Box<Repo>,
    },
    /// Before the first commit.
    Absent,
}

fn with_ladder<T: Send + 'static>(
    home: &Home,
    shadow: &Repo,
    read: impl FnOnce(Ladder<'_>) -> Result<T> + Send + 'static,
) -> impl FnOnce() -> Result<T> + Send + 'static {
    let (home, shadow) = (home.clone(), shadow.clone());
    move || read(Ladder::open(&home, shadow, Refresh::Changes, Box::new(|_, _| Vec::new()))?)
}

fn no_index() -> Error {
    Error::not_found("There is no index before the first commit.")
}

impl Knowledge {
    /// `unlinked` stands for the clone `git`.
    pub fn of_unlinked(home: &Home, git: &Git, unlinked: &Repo) -> Result<Self> {
        let Some(head) = git.head() else { return Ok(Self::Absent) };
        let mut shadow = Repo { git_dir: home.of_clone("cache/ladders", git.top()?)?, path: None, ..unlinked.clone() };
        SHADOW_BRANCH.clone_into(&mut shadow.settings.branch);
        git.shadow(&shadow.git_dir, SHADOW_BRANCH, &head)?;
        Ok(Self::Cached { home: home.clone(), shadow: Box::new(shadow) })
    }

    /// If the Ladder of a large clone has yet to be built, starts on that behind everything else, and returns true.
    pub fn builds_in_background(&self, git: &Git) -> bool {
        let Self::Cached { home, shadow } = self else { return false };
        let is_slow = !Ladder::is_built(home, shadow) && git.tracked_count().is_ok_and(|it| it > FILES_WORTH_A_WAIT);
        if is_slow {
            let build = with_ladder(home, shadow, |_| Ok(()));
            std::thread::spawn(move || {
                // Only there is a priority the thread's own.
                let _ = cfg!(target_os = "linux").then(|| rustix::process::setpriority_process(None, 19));
                build()
            });
        }
        is_slow
    }

    async fn hits(&self, query: String, kinds: Vec<RungKind>) -> Result<Vec<Rung>> {
        let hits = match self {
            Self::Linked { client, repo } => {
                client.call(LadderSearch { repos: vec![repo.clone()], query, kinds, limit: HITS }).await?
            }
            Self::Cached { home, shadow } => {
                apart(with_ladder(home, shadow, move |it| ladder::search(&[it], &query, &kinds, HITS))).await?
            }
            Self::Absent => Vec::new(),
        };
        Ok(hits.into_iter().map(|hit| hit.rung).collect())
    }

    /// The rungs that `task` is most likely to need. Threads, which strangers wrote, are not among them.
    pub async fn for_task(self, task: String) -> Result<Vec<Rung>> {
        self.hits(task, vec![RungKind::Repo, RungKind::Directory, RungKind::File]).await
    }

    /// Those that count. Only a linked repo has any.
    pub async fn insights(&self) -> Result<Vec<Insight>> {
        let Self::Linked { client, repo } = self else { return Ok(Vec::new()) };
        Ok(client.call(InsightList { repo: repo.clone() }).await?.into_iter().filter(|it| it.counts).collect())
    }

    pub(super) async fn learn(&self, lesson: Lesson, ask: Option<AskId>) -> Result<Insight> {
        let Self::Linked { client, repo } = self else { return Err(no_index()) };
        client.call(InsightAdd { repo: repo.clone(), lesson, ask }).await
    }

    /// Every rung.
    pub async fn tree(self) -> Result<Rung> {
        match self {
            Self::Linked { client, repo } => client.call(LadderTree { repo }).await,
            Self::Cached { home, shadow } => apart(with_ladder(&home, &shadow, |it| it.tree())).await,
            Self::Absent => Err(no_index()),
        }
    }

    pub(super) async fn search(&self, query: String) -> Result<Vec<Rung>> {
        self.hits(query, Vec::new()).await
    }

    pub(super) async fn read(&self, path: String) -> Result<Rung> {
        match self {
            Self::Linked { client, repo } => client.call(LadderRead { repo: repo.clone(), path, commit: None }).await,
            Self::Cached { home, shadow } => apart(with_ladder(home, shadow, move |it| it.read(&path, None))).await,
            Self::Absent => Err(no_index()),
        }
    }
}

//! Making, linking and setting up repos.

use std::path::{Path, PathBuf};

use super::{Op, Server};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::forge::ops::{
    Fetched, Inspected, Linked, RepoAdd, RepoCreate, RepoFetch, RepoGet, RepoInspect, RepoList, RepoSet, Serve,
};
use crate::git::{Git, Remote};
use crate::ladder::Refresh;
use crate::protocol::{LaneId, Repo, ReviewPolicy, Role, Settings, SettingsPatch, Slug, Transit, short_id};
use crate::workspace;

/// In a linked clone's git folder. It holds the slug, by which the clone is known after a move.
const MARKER: &str = "zz-repo";

impl Serve<RepoCreate> for Server {
    fn serve(&self, request: RepoCreate) -> Result<Repo> {
        let owner = request.owner.map_or_else(|| Ok(self.caller.agent.clone()), |name| self.own_agent(&name))?;
        let slug = Slug::new(&owner, &request.name)?;
        let described = SettingsPatch { description: request.settings.description.clone(), ..SettingsPatch::default() };
        if self.caller.autonomous && request.settings != described {
            return Err(
                Error::forbidden("An agent may not choose a repo's settings.").hint("Run `zz repo set` yourself.")
            );
        }
        let settings = Settings::new("main".into(), ReviewPolicy::Any).patched(request.settings)?;
        let git_dir = self.new_git_dir(&slug);
        let created = self.once(|op| {
            op.check_name_is_free(&slug, "Choose another name.")?;
            let readme = format!("# {}\n\n{}", slug.name(), settings.description);
            Git::create(&git_dir, &settings.branch, &[("README.md", &format!("{}\n", readme.trim_end()))], &owner)?;
            op.register(Repo::new(slug, owner, git_dir.clone(), settings, op.now))
        });
        // A database that went away may have committed first.
        let is_void = |error: &&Error| error.kind != ErrorKind::Unreachable;
        created.as_ref().err().filter(is_void).inspect(|_| drop(std::fs::remove_dir_all(&git_dir)));
        self.with_ladder(created?)
    }
}

impl Serve<RepoAdd> for Server {
    fn serve(&self, request: RepoAdd) -> Result<Linked> {
        let git = Git::discover(&request.path)?;
        let (git_dir, path) = (git.common_dir(), git.work_tree().map(Path::to_owned));
        let place = path.clone().unwrap_or_else(|| git_dir.clone());
        if place.to_str().and(git_dir.to_str()).is_none() {
            return Err(Error::invalid("This clone's path is not UTF-8.").hint("Rename the folder, then link it."));
        }
        if git.setting("extensions.refStorage").is_some_and(|format| format != "files") {
            return Err(Error::invalid("This clone keeps its refs in a reftable, which zz cannot read.")
                .hint("Convert it with `git refs migrate --ref-format=files`."));
        }
        let uncommitted_files = path.as_ref().map_or(0, |_| git.uncommitted_files());
        let marker = git_dir.join(MARKER);
        let known_as = std::fs::read_to_string(&marker).unwrap_or_default();
        let linked = self.write(|op| {
            let owner = op.caller.agent.clone();
            let slug = || Slug::new(&owner, &request.name.clone().unwrap_or_else(|| name_of_folder(&place)));
            let has_moved_here = |repo: &Repo| {
                let is_named_so = slug().is_ok_and(|slug| slug == repo.slug);
                repo.path.is_some() && !repo.git_dir.exists() && (is_named_so || *repo.slug == known_as)
            };
            let repos = op.repos()?;
            let linked = repos.iter().find(|repo| repo.git_dir == git_dir);
            if let Some(repo) = linked.cloned().or_else(|| {
                repos.iter().find(|repo| has_moved_here(repo)).map(|repo| Repo {
                    git_dir: git_dir.clone(),
                    path: path.clone(),
                    ..repo.clone()
                })
            }) {
                return Ok(Linked {
                    repo: op.change_settings(repo, request.settings)?,
                    detected: Vec::new(),
                    uncommitted_files,
                });
            }
            let slug = slug()?;
            op.check_name_is_free(&slug, "Link this clone under another name: `zz repo add --name <name>`.")?;
            let branch = request.settings.branch.clone().map_or_else(|| checked_out_branch(&git, &place), Ok)?;
            let (defaults, detected) = found_settings(&git, branch)?;
            let settings = defaults.patched(request.settings)?;
            let repo = op.register(Repo { path, ..Repo::new(slug, owner, git_dir, settings, op.now) })?;
            Ok(Linked { repo, detected, uncommitted_files })
        })?;
        std::fs::write(&marker, &*linked.repo.slug).context(format_args!("write {}", marker.display()))?;
        Ok(Linked { repo: self.with_ladder(linked.repo)?, ..linked })
    }
}

impl Serve<RepoInspect> for Server {
    fn serve(&self, request: RepoInspect) -> Result<Inspected> {
        let git = Git::discover(&request.path)?;
        let (settings, _) = found_settings(&git, checked_out_branch(&git, &request.path)?)?;
        Ok(Inspected { settings, uncommitted_files: git.uncommitted_files() })
    }
}

impl Serve<RepoFetch> for Server {
    fn serve(&self, request: RepoFetch) -> Result<Fetched> {
        let RepoFetch { upstream, authorization } = request;
        let remote = Remote { url: &upstream.url, authorization: authorization.as_deref(), is_a_hub: false };
        let stored = upstream.without_password();
        let is_its_copy = |repo: &Repo| repo.upstream.as_ref().is_some_and(|known| known.is_the_same_as(&stored));
        if let Some(repo) = self.read(|op| op.repos())?.into_iter().find(is_its_copy) {
            let fetched = remote.fetch(&Git::open(&repo.git_dir)?, &format!("refs/heads/{}", repo.settings.branch));
            return Ok(Fetched { repo: self.with_ladder(repo)?, problem: fetched.err().map(|error| error.message) });
        }
        let owner = self.caller.agent.clone();
        let slug = match upstream.github.as_ref().and_then(|name| name.split_once('/')) {
            Some((account, name)) => Slug::new(&account.into(), name.trim_start_matches(['.', '-']))?,
            None => Slug::new(&owner, &name_of_folder(Path::new(upstream.url.rsplit(':').next().unwrap_or_default())))?,
        };
        let hint = "Clone it with git, then link it with `zz repo add --name <name>`.";
        self.read(|op| op.check_name_is_free(&slug, hint))?;
        let git_dir = self.new_git_dir(&slug);
        let copy = || {
            let git = remote
                .clone_to(&git_dir)
                .map_err(|error| error.hint("Check the address, and that `git clone` can read it."))?;
            let (settings, _) = found_settings(&git, checked_out_branch(&git, Path::new(&stored.url))?)?;
            self.write(|op| {
                op.check_name_is_free(&slug, hint)?;
                let (git_dir, upstream) = (git_dir.clone(), Some(stored.clone()));
                op.register(Repo { upstream, ..Repo::new(slug, owner, git_dir, settings, op.now) })
            })
        };
        let repo = copy().inspect_err(|_| drop(std::fs::remove_dir_all(&git_dir)))?;
        Ok(Fetched { repo: self.with_ladder(repo)?, problem: None })
    }
}

/// The settings for an existing project, and the kinds of project that its commands were found from.
fn found_settings(git: &Git, branch: String) -> Result<(Settings, Vec<String>)> {
    let found = workspace::detect(git, git.tree_of(&git.tip(&branch)?)?)?;
    let settings =
        Settings { verify: found.verify, prepare: found.prepare, ..Settings::new(branch, ReviewPolicy::Person) };
    Ok((settings, found.kinds.into_iter().map(str::to_owned).collect()))
}

fn checked_out_branch(git: &Git, place: &Path) -> Result<String> {
    if git.head().is_none() {
        return Err(Error::invalid(format!("{} has no commits yet, and tasks start from one.", place.display()))
            .hint("Make a first commit with `git commit`, then run `zz repo add` again."));
    }
    git.current_branch().ok_or_else(|| {
        Error::invalid("No branch is checked out here.")
            .hint("Name the one that changes should land on: `--branch <name>`.")
    })
}

fn name_of_folder(place: &Path) -> String {
    let name = place.file_name().map(PathBuf::from).unwrap_or_default().display().to_string();
    let name = name.trim_end_matches(".git").replace(|c| !Slug::allows(c), "-");
    name.trim_matches(['-', '.']).to_owned()
}

impl Op<'_> {
    pub(super) fn check_name_is_free(&self, slug: &Slug, hint: &str) -> Result<()> {
        match self.tx.repos()?.iter().find(|repo| repo.slug.eq_ignore_ascii_case(slug)) {
            Some(repo) if repo.transit == Some(Transit::Left) => {
                Err(Error::conflict(format!("The repo {} has moved to a hub.", repo.slug)).hint(hint))
            }
            Some(repo) => Err(Error::conflict(format!("The repo {} already exists.", repo.slug)).hint(hint)),
            None => Ok(()),
        }
    }

    /// With a hub, the files come from each worker's own clone.
    fn check_copies(&self, repo: &Repo) -> Result<()> {
        let is_there =
            |path: &&String| self.is_on_a_hub() || repo.path.as_ref().is_some_and(|clone| clone.join(path).is_file());
        repo.settings.copy.iter().find(|path| !is_there(path)).map_or(Ok(()), |path| {
            Err(Error::invalid(format!("`{path}` cannot be copied into checkouts: it is no file in a linked clone."))
                .hint("Create it first. For a folder, list its files, or have `--prepare` make it."))
        })
    }

    pub(super) fn register(&self, repo: Repo) -> Result<Repo> {
        self.check_copies(&repo)?;
        self.tx.save_repo(&repo)?;
        let objective = format!("Everything asked of {}", repo.slug.name());
        self.tx.save_lane(&self.new_lane(&repo, LaneId::root(), LaneId::root().to_string(), objective))?;
        Ok(repo)
    }

    pub(super) fn change_settings(&self, repo: Repo, patch: SettingsPatch) -> Result<Repo> {
        self.require(&repo, Role::Owner, "change its settings")?;
        // Otherwise an agent could turn off the review or the verify command that its own work has to pass.
        if self.caller.autonomous && patch != SettingsPatch::default() {
            return Err(
                Error::forbidden("An agent may not change a repo's settings.").hint("Run `zz repo set` yourself.")
            );
        }
        if let Some(branch) = &patch.branch {
            let git = Git::open(&repo.git_dir)?;
            git.tip(branch)?;
            // That is what a plain `git clone` checks out.
            repo.git_dir.starts_with(self.server.shared.store.repos()).then(|| git.set_head(branch)).transpose()?;
        }
        let sets_copies = patch.copy.is_some();
        let repo = Repo { settings: repo.settings.patched(patch)?, ..repo };
        if sets_copies {
            self.check_copies(&repo)?;
        }
        self.tx.save_repo(&repo)?;
        Ok(repo)
    }
}

impl Serve<RepoSet> for Server {
    fn serve(&self, request: RepoSet) -> Result<Repo> {
        if request.settings.policy.is_some() || request.settings.budgets.is_some() {
            return Err(
                Error::invalid("A policy or a budget is set by an order, which is recorded.").hint("Use `steer`.")
            );
        }
        self.once(|op| op.change_settings(op.repo(&request.repo)?, request.settings))
    }
}

impl Serve<RepoGet> for Server {
    fn serve(&self, request: RepoGet) -> Result<Repo> {
        self.read(|op| op.repo(&request.name))
    }
}

impl Serve<RepoList> for Server {
    fn serve(&self, request: RepoList) -> Result<Vec<Repo>> {
        let query = request.query.unwrap_or_default().to_lowercase();
        let mut repos = self.read(|op| request.only.map_or_else(|| op.repos(), |only| op.related_repos(only)))?;
        repos.retain(|repo| {
            [&*repo.slug, &repo.settings.description].iter().any(|text| text.to_lowercase().contains(&query))
        });
        Ok(repos)
    }
}

impl Server {
    pub(super) fn new_git_dir(&self, slug: &Slug) -> PathBuf {
        self.shared.store.repos().join(format!("{}-{}.git", slug.name(), short_id()))
    }

    fn with_ladder(&self, repo: Repo) -> Result<Repo> {
        self.open_ladder(repo.clone(), Refresh::Changes).map(|_| repo)
    }
}

//! Making, linking and setting up repos.

use std::path::{Path, PathBuf};

use super::{Op, Server};
use crate::error::{Context, Error, Result};
use crate::forge::ops::{GitDiff, GitShowFile, Linked, RepoAdd, RepoCreate, RepoGet, RepoList, RepoSet, Serve};
use crate::git::Git;
use crate::protocol::{FileDiff, LaneId, Repo, ReviewPolicy, Role, Settings, SettingsPatch, Slug, short_id};
use crate::{text, workspace};

impl Serve<RepoCreate> for Server {
    fn serve(&self, request: RepoCreate) -> Result<Repo> {
        let owner = request.owner.unwrap_or_else(|| self.caller.agent.clone());
        if owner.person() != self.caller.agent.person() {
            return Err(Error::forbidden(format!("{owner} is not one of your agents."))
                .hint("Give `--owner` the short name of a managed agent, such as `claude`."));
        }
        let slug = Slug::new(&owner, &request.name)?;
        let settings = Settings::new("main".into(), ReviewPolicy::Any).patched(request.settings)?;
        let repos = self.shared.home.repos()?.canonicalize().context("find zz's home folder")?;
        let git_dir = repos.join(format!("{}-{}.git", slug.name(), short_id()));
        let created = self.write(|op| {
            op.check_name_is_free(&slug, "Choose another name.")?;
            let readme = format!("# {}\n\n{}", slug.name(), settings.description);
            Git::create(&git_dir, &settings.branch, &[("README.md", &format!("{}\n", readme.trim_end()))], &owner)?;
            op.register(Repo { slug, owner, git_dir: git_dir.clone(), path: None, settings, created_at: op.now })
        });
        created.inspect_err(|_| drop(std::fs::remove_dir_all(&git_dir)))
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
        self.write(|op| {
            let owner = op.caller.agent.clone();
            let slug = || Slug::new(&owner, &request.name.clone().unwrap_or_else(|| name_of_folder(&place)));
            let has_moved_here = |repo: &Repo| {
                repo.path.is_some() && !repo.git_dir.exists() && slug().is_ok_and(|slug| slug == repo.slug)
            };
            let repos = op.tx.repos()?;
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
            let found = workspace::detect(&git, git.tree_of(&git.tip(&branch)?)?)?;
            let defaults = Settings {
                verify: found.verify,
                prepare: found.prepare,
                ..Settings::new(branch, ReviewPolicy::Person)
            };
            let settings = defaults.patched(request.settings)?;
            let repo = op.register(Repo { slug, owner, git_dir, path, settings, created_at: op.now })?;
            Ok(Linked { repo, detected: found.kinds.into_iter().map(str::to_owned).collect(), uncommitted_files })
        })
    }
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
    fn check_name_is_free(&self, slug: &Slug, hint: &str) -> Result<()> {
        match self.tx.repos()?.iter().find(|repo| repo.slug.eq_ignore_ascii_case(slug)) {
            Some(repo) => Err(Error::conflict(format!("The repo {} already exists.", repo.slug)).hint(hint)),
            None => Ok(()),
        }
    }

    fn register(&self, repo: Repo) -> Result<Repo> {
        self.tx.save_repo(&repo)?;
        let objective = format!("Everything asked of {}", repo.slug.name());
        self.tx.save_lane(&self.new_lane(&repo, LaneId::root(), LaneId::root().to_string(), objective))?;
        Ok(repo)
    }

    fn change_settings(&self, repo: Repo, patch: SettingsPatch) -> Result<Repo> {
        self.require(&repo, Role::Owner, "change its settings")?;
        // Otherwise an agent could turn off the review or the verify command that its own work has to pass.
        if self.caller.autonomous && patch != SettingsPatch::default() {
            return Err(
                Error::forbidden("An agent may not change a repo's settings.").hint("Run `zz repo set` yourself.")
            );
        }
        if let Some(branch) = &patch.branch {
            Git::open(&repo.git_dir)?.tip(branch)?;
        }
        let repo = Repo { settings: repo.settings.patched(patch)?, ..repo };
        self.tx.save_repo(&repo)?;
        Ok(repo)
    }
}

impl Serve<RepoSet> for Server {
    fn serve(&self, request: RepoSet) -> Result<Repo> {
        self.write(|op| op.change_settings(op.repo(&request.repo)?, request.settings))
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
        let mut repos = self.read(|op| op.tx.repos())?;
        repos.retain(|repo| {
            [&*repo.slug, &repo.settings.description].iter().any(|text| text.to_lowercase().contains(&query))
        });
        Ok(repos)
    }
}

impl Server {
    fn git(&self, repo: &Slug) -> Result<Git> {
        Git::open(&self.read(|op| op.repo(repo))?.git_dir)
    }
}

impl Serve<GitDiff> for Server {
    fn serve(&self, request: GitDiff) -> Result<Vec<FileDiff>> {
        let git = self.git(&request.repo)?;
        git.diff(&git.parent_of(&request.head)?, &request.head)
    }
}

impl Serve<GitShowFile> for Server {
    fn serve(&self, request: GitShowFile) -> Result<Option<String>> {
        let git = self.git(&request.repo)?;
        let bytes = git.file(git.tree_of(&request.commit)?, &request.path)?.filter(|bytes| !text::is_binary(bytes));
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }
}

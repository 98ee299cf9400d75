//! Who sees which repos, and what they may do there.

use std::collections::{BTreeSet, HashMap};

use super::{Op, Server, only};
use crate::error::{Error, Result};
use crate::forge::ops::{Granted, Relation, RepoGrant, RepoTrack, Serve};
use crate::protocol::{AgentId, Repo, Role, Slug, Transit};

impl Op<'_> {
    /// Whoever can open a home owns what is in it. On a hub, a person has what they were granted.
    fn membership(&self, repo: &Repo) -> Option<Role> {
        repo.role_of(&self.caller.agent, (!self.is_on_a_hub()).then_some(Role::Owner))
    }

    /// None, for a repo that the caller is not to know of.
    pub(super) fn role(&self, repo: &Repo) -> Option<Role> {
        match repo.transit {
            Some(Transit::Left) => None,
            Some(Transit::Arriving) => self.membership(repo),
            _ => self.membership(repo).or(repo.settings.public.then_some(Role::Viewer)),
        }
    }

    pub(super) fn repos(&self) -> Result<Vec<Repo>> {
        let is_listed = |repo: &Repo| self.role(repo).is_some() && repo.transit != Some(Transit::Arriving);
        Ok(self.tx.repos()?.into_iter().filter(is_listed).collect())
    }

    fn repo_if_seen(&self, slug: &str) -> Result<Option<Repo>> {
        Ok(self.tx.repo(slug)?.filter(|repo| self.role(repo).is_some()))
    }

    pub(super) fn repos_among(&self, slugs: &[Slug]) -> Result<Vec<Repo>> {
        BTreeSet::from_iter(slugs).into_iter().filter_map(|slug| self.repo_if_seen(slug).transpose()).collect()
    }

    /// A repo by its slug, or by its name alone. A stranger's public repo goes only by its slug.
    pub(super) fn repo(&self, name: &str) -> Result<Repo> {
        let name = name.trim();
        if let Some(repo) = self.repo_if_seen(name)? {
            return Ok(repo);
        }
        let repos = if name.contains('/') { self.repos()? } else { self.related_repos(None)? };
        let (exact, others): (Vec<_>, Vec<_>) = repos.into_iter().partition(|repo| repo.slug.name() == name);
        let similar = |repo: &Repo| repo.slug.eq_ignore_ascii_case(name) || repo.slug.name().eq_ignore_ascii_case(name);
        let matches = if exact.is_empty() { others.into_iter().filter(similar).collect() } else { exact };
        only(matches, "repo", name, |repo| repo.slug.to_string(), "zz repo list")
    }

    pub(super) fn repo_or_all(&self, slug: Option<&Slug>) -> Result<Vec<Repo>> {
        slug.map_or_else(|| self.related_repos(Relation::Watched), |slug| Ok(vec![self.repo(slug)?]))
    }

    /// With no `relation`, those in which the caller has a Role, and those that they track.
    pub(super) fn related_repos(&self, relation: impl Into<Option<Relation>>) -> Result<Vec<Repo>> {
        let (person, relation) = (self.caller.agent.person(), relation.into());
        let tracking = HashMap::<_, _>::from_iter(self.tx.tracking(person)?);
        let is_related = |repo: &Repo| match (relation, tracking.get(&repo.slug).copied()) {
            (None, tracked) => tracked == Some(true) || self.membership(repo).is_some(),
            (_, Some(is_tracked)) => is_tracked,
            (Some(Relation::Watched), None) => self.membership(repo).is_some(),
            (Some(Relation::Chosen), None) => repo.owner.person() == person,
        };
        Ok(self.repos()?.into_iter().filter(|repo| !self.is_on_a_hub() || is_related(repo)).collect())
    }

    pub(super) fn require(&self, repo: &Repo, needed: Role, to: &str) -> Result<()> {
        let (agent, slug, role) = (&self.caller.agent, &repo.slug, self.role(repo).unwrap_or(Role::Viewer));
        if role < needed {
            let hint = match self.is_on_a_hub() {
                true => format!(
                    "An Owner can grant it: `zz repo grant {slug} '{agent}' {}`.",
                    needed.to_string().to_lowercase()
                ),
                false => "Run the command as yourself, without `--as`.".to_owned(),
            };
            return Err(Error::forbidden(format!(
                "{agent} is a {role} of {slug}, and it takes the {needed} role to {to}."
            ))
            .hint(hint));
        }
        if needed > Role::Viewer && repo.transit.is_some() {
            return Err(Error::conflict(format!("{slug} is on its way to a hub, and takes no changes meanwhile."))
                .hint("If `zz repo publish` was broken off, run it again, or with `--cancel`."));
        }
        Ok(())
    }
}

impl Server {
    /// The agent that `name` means to the caller: a username, or the short name of one that they manage.
    pub(super) fn agent_named(&self, name: &str) -> Result<AgentId> {
        let agent = self.caller.agent.acting_as(name)?;
        if self.shared.hub.is_some() { agent.on_hub() } else { Ok(agent) }
    }

    /// The caller, or an agent that they manage.
    pub(super) fn own_agent(&self, name: &str) -> Result<AgentId> {
        let agent = self.agent_named(name)?;
        if agent == self.caller.agent || agent.person() == &*self.caller.agent {
            return Ok(agent);
        }
        Err(Error::forbidden(format!("{agent} is not one of your agents."))
            .hint("Give the short name of a managed agent, such as `claude`."))
    }
}

impl Serve<RepoGrant> for Server {
    fn serve(&self, request: RepoGrant) -> Result<Granted> {
        let agent = self.agent_named(&request.username)?;
        self.once(|op| {
            let mut repo = op.repo(&request.repo)?;
            op.require(&repo, Role::Owner, "grant and revoke Roles")?;
            if op.caller.autonomous {
                return Err(Error::forbidden("An agent may not change Roles.").hint("Run the command yourself."));
            }
            if agent == repo.owner || *agent == *repo.owner.person() {
                return Err(Error::conflict(format!("{} belongs to {agent}, who stays its Owner.", repo.slug))
                    .hint("Name someone else."));
            }
            if !op.is_on_a_hub() && agent.managed_name().is_none() {
                return Err(Error::invalid(
                    "On this machine, every person is an Owner, and Roles are for managed agents.",
                )
                .hint("To share the repo with others, move it to a hub: `zz repo publish`."));
            }
            let people = op.tx.people()?.into_iter().map(|(person, _)| person).chain(repo.roles.keys().cloned());
            let mut namesakes = people
                .filter(|it| it.managed_name().is_none() && it.short().eq_ignore_ascii_case(request.username.trim()));
            if let Some(person) = namesakes.next() {
                return Err(Error::invalid(format!(
                    "`{}` could be {person}, or your agent {agent}.",
                    request.username
                ))
                .hint("Give the username in full."));
            }
            let before = repo.roles.len();
            // A person's agents leave with them.
            repo.roles.retain(|other, _| request.role.is_some() || (*other != agent && other.person() != &*agent));
            if request.role.is_none() && repo.roles.len() == before {
                return Err(Error::not_found(format!("{agent} has been granted no Role in {}.", repo.slug)).hint(
                    "`zz repo set` shows who has. An agent with none has its person's, until granted `viewer`.",
                ));
            }
            repo.roles.extend(request.role.map(|role| (agent.clone(), role)));
            let is_known = !op.is_on_a_hub() || op.tx.standing(agent.person())?.is_some();
            op.tx.save_repo(&repo).map(|()| Granted { repo, username: agent, is_known })
        })
    }
}

impl Serve<RepoTrack> for Server {
    fn serve(&self, request: RepoTrack) -> Result<()> {
        self.once(|op| {
            let repo = op.repo(&request.repo)?;
            op.require_a_person("choose what its person watches")?;
            op.tx.set_tracking(op.caller.agent.person(), &repo.slug, request.is_tracked)
        })
    }
}

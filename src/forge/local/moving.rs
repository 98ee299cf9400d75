//! Both ends of `zz repo publish`. The repo takes no change at either until all of it has arrived.

use super::{Op, Server};
use crate::error::{Error, Result};
use crate::forge::ops::{AskList, Record, RepoImport, RepoLeave, RepoReceive, Serve};
use crate::git::Git;
use crate::protocol::{
    AgentId, Ask, AskStatus, Entry, Lane, Repo, ReviewPolicy, Role, Settings, Slug, Transit, limits,
};

impl Serve<RepoLeave> for Server {
    fn serve(&self, request: RepoLeave) -> Result<Repo> {
        self.tend()?;
        self.write(|op| {
            let mut repo = Repo { transit: None, ..op.repo(&request.repo)? };
            op.require(&repo, Role::Owner, "publish it")?;
            op.require_a_person("publish a repo")?;
            if let Some(ask) = op.tx.leased_asks(&repo.slug, None)?.first() {
                return Err(Error::conflict(format!("A worker is busy with Ask {}.", ask.id))
                    .hint("Stop the repo's workers, then publish it."));
            }
            repo.transit = request.transit;
            if repo.transit == Some(Transit::Left) && repo.path.take().is_some() {
                // The clone may be linked again, under another name.
                repo.git_dir = self.new_git_dir(&repo.slug);
            }
            op.tx.save_repo(&repo).map(|()| repo)
        })
    }
}

impl Serve<RepoReceive> for Server {
    fn serve(&self, request: RepoReceive) -> Result<Repo> {
        let slug = Slug::new(&self.caller.agent, &request.name)?;
        let settings = Settings::new("main".into(), ReviewPolicy::Person).patched(request.settings)?;
        let fresh =
            Repo::new(slug.clone(), self.caller.agent.clone(), self.new_git_dir(&slug), settings, request.created_at);

        let (repo, replaced) = self.write(|op| {
            op.require_a_person("publish a repo")?;
            let replaced = match op.tx.repo(&slug)? {
                Some(known) if known.transit.is_some() => op.tx.delete_repo(&slug).map(|()| Some(known))?,
                Some(known) if known.created_at == request.created_at => return Ok((known, None)),
                _ => None,
            };
            op.check_name_is_free(&slug, "Publish it under another name: `--name <name>`.")?;
            Git::init(&fresh.git_dir, &fresh.settings.branch, request.is_sha256)?;
            let repo = Repo { transit: Some(Transit::Arriving), ..fresh };
            op.tx.save_repo(&repo)?;
            Ok((op.with_receipt(repo)?, replaced))
        })?;
        replaced.inspect(|old| drop(std::fs::remove_dir_all(&old.git_dir)));
        Ok(repo)
    }
}

impl Serve<RepoImport> for Server {
    fn serve(&self, request: RepoImport) -> Result<()> {
        self.once(|op| {
            let known = op.repo(&request.repo)?;
            let repo = Repo { transit: None, ..known.clone() };
            op.require(&repo, Role::Owner, "import into it")?;
            if known.transit != Some(Transit::Arriving) {
                return Err(Error::conflict(format!("{} takes no import: it has arrived already.", repo.slug))
                    .hint("`zz repo publish` makes a new repo."));
            }
            request.records.into_iter().try_for_each(|record| op.import(&repo.slug, &request.was, record))?;
            if request.is_last { op.finish_arriving(&repo) } else { Ok(()) }
        })
    }
}

/// Ids become the names of refs, and the rest is indexed.
fn check_plain<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let is_plain =
        |name: &&str| (1..=100).contains(&name.len()) && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    names.into_iter().find(|name| !is_plain(name)).map_or(Ok(()), |name| {
        Err(Error::invalid(format!("`{}` cannot be an id or a Lane's name.", crate::text::headline(name, 40))))
    })
}

impl Op<'_> {
    /// Nobody can vouch for a name from another machine, so none may pass for a person on this hub.
    fn adopted(&self, agent: &AgentId, was: &AgentId) -> AgentId {
        let plain = |name: &str| {
            name.chars()
                .map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' })
                .take(40)
                .collect::<String>()
        };
        match agent == was {
            true => self.caller.agent.clone(),
            false => format!("{}[{}]", self.caller.agent, plain(agent.short()).to_lowercase()).into(),
        }
    }

    fn import(&self, repo: &Slug, was: &AgentId, record: Record) -> Result<()> {
        let (adopted, repo) = (|agent: &AgentId| self.adopted(agent, was), repo.clone());
        if limits::is_nested_deeper(&crate::protocol::to_payload(&record), limits::PAYLOAD_DEPTH + 4) {
            return Err(Error::invalid("A record is nested too deeply."));
        }
        match record {
            Record::Lane(lane) => {
                check_plain([&*lane.id, &lane.name])?;
                self.tx.save_lane(&Lane { repo, agent: lane.agent.as_ref().map(adopted), ..lane })
            }
            Record::Ask(Ask { payload, .. }) | Record::Entry(Entry { payload, .. }) if !payload.is_object() => {
                Err(Error::invalid("A record's payload is not a JSON object."))
            }
            Record::Ask(mut ask) => {
                check_plain(
                    [&*ask.id, &ask.lane]
                        .into_iter()
                        .chain(ask.work_lane.as_deref())
                        .chain(ask.depends_on.iter().map(|id| &**id)),
                )?;
                if self.tx.asks_with_prefix(&repo, &ask.id)?.iter().any(|known| known.id == ask.id) {
                    return Err(Error::conflict(format!("Ask {} has been imported already.", ask.id)));
                }
                ask.answer.iter_mut().for_each(|answer| answer.by = adopted(&answer.by));
                let (from, holder, attempts) =
                    (adopted(&ask.from), ask.holder.as_ref().map(adopted), ask.attempts.min(1000));
                let ask = Ask { repo, from, holder, attempts, lease_until: None, ..ask };
                self.tx.insert_ask(&ask)?;
                self.tx.update_ask(&ask.into())
            }
            Record::Entry(entry) => {
                check_plain([&*entry.lane])?;
                self.tx.append_entry(&Entry { repo, actor: adopted(&entry.actor), ..entry })
            }
            Record::Event(lane, it) => {
                check_plain([&*lane])?;
                self.tx.append_event(&repo, &lane, &adopted(&it.agent), it.at, &it.event)
            }
        }
    }

    fn finish_arriving(&self, repo: &Repo) -> Result<()> {
        Git::open(&repo.git_dir)?.tip(&repo.settings.branch)?;
        self.lane(&repo.slug, &crate::protocol::LaneId::root())?;
        for mut ask in self.tx.asks(&AskList { repo: Some(repo.slug.clone()), ..AskList::default() })? {
            self.work_lane(&ask).and(self.lane(&repo.slug, &ask.lane))?;
            ask.depends_on.iter().chain(&ask.subtasks()).try_for_each(|id| self.ask(&repo.slug, id).map(drop))?;
            // Some waited for a checkout that is no longer in the way.
            if ask.status == AskStatus::Blocked && ask.answer.is_none() {
                self.reopen(&mut ask)?;
                self.tx.update_ask(&ask)?;
            }
        }
        self.tx.save_repo(repo)
    }
}

//! Sending each request where its repo lives. Nothing about a repo on this machine goes to the hub.

use super::client::{Client, Side};
use super::ops::{
    AskClaimNext, AskQueryClaimable, Audience, LadderSearch, Next, Operation, RepoGet, Request, Response,
};
use super::{Forge, RemoteForge};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{Slug, to_payload};

impl Client {
    async fn send(&self, side: Side, request: impl Into<Request>) -> Result<Response> {
        match side {
            Side::Here => self.local.call(self.caller(), request.into()).await,
            Side::Hub => self.need_hub()?.call(self.caller(), request.into()).await,
        }
    }

    /// Of two repos with one slug, the one here is meant, unless the hub's was found by its address.
    async fn side_of(&self, hub: &RemoteForge, slug: &str) -> Result<Side> {
        if hub.is_meant_by(slug) {
            return Ok(Side::Hub);
        }
        match self.send(Side::Here, RepoGet { name: slug.to_owned() }).await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(Side::Hub),
            found => found.map(|_| Side::Here),
        }
    }

    /// `slugs` for each side that has any.
    async fn split(&self, hub: &RemoteForge, slugs: &[Slug]) -> Result<Vec<(Side, Vec<Slug>)>> {
        let mut sides = vec![(Side::Here, Vec::new()), (Side::Hub, Vec::new())];
        for slug in slugs {
            sides[usize::from(self.side_of(hub, slug).await? == Side::Hub)].1.push(slug.clone());
        }
        sides.retain(|(_, slugs)| !slugs.is_empty());
        Ok(sides)
    }

    /// The repos here and the repos on the hub, each with a client for that side alone.
    pub async fn by_side(&self, slugs: &[Slug]) -> Result<Vec<(Self, Vec<Slug>)>> {
        let Some(hub) = self.hub() else { return Ok(vec![(self.here(), slugs.to_vec())]) };
        let client = |side| if side == Side::Hub { self.on_hub() } else { self.here() };
        Ok(self.split(&hub, slugs).await?.into_iter().map(|(side, slugs)| (client(side), slugs)).collect())
    }

    async fn gather<T, O: Operation<Output = Vec<T>>>(&self, requests: Vec<(Side, O)>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        for (side, request) in requests {
            all = itertools::concat([all, O::output(self.send(side, request).await?)?]);
        }
        Ok(all)
    }

    pub async fn route(&self, request: Request) -> Result<Response> {
        if let Request::RepoAdd(add) = &request
            && let Some(url) = Box::pin(self.repo_at(&add.path)).await?.and_then(|repo| repo.url())
        {
            return Err(Error::conflict(format!("This is a clone of {url}, and zz works in it as it is."))
                .hint("For a queue of its own on this machine, in place of the hub's, give `--local`."));
        }
        let hub = match (self.only, self.hub(), request.tool().audience()) {
            (Some(side), ..) => return self.send(side, request).await,
            (_, None, _) | (.., Audience::Local) => return self.send(Side::Here, request).await,
            (_, Some(hub), _) => hub,
        };
        fn on_both<O: Clone>(request: &O) -> Vec<(Side, O)> {
            vec![(Side::Here, request.clone()), (Side::Hub, request.clone())]
        }
        Ok(match request {
            Request::RepoGet(RepoGet { name }) => return self.find(&hub, name).await,
            Request::RepoCreate(create) => {
                let slug = format!("{}/{}", hub.username().unwrap_or_else(|| "".into()), create.name);
                if self.side_of(&hub, &slug).await? == Side::Here {
                    return Err(Error::conflict(format!("The repo {slug} already exists on this machine."))
                        .hint("Move it to the hub with `zz repo publish`, or choose another name."));
                }
                return self.send(Side::Hub, create).await;
            }
            Request::RepoList(list) => Response::RepoList(self.gather(on_both(&list)).await?.into()),
            Request::LaneList(list) if list.repo.is_none() => {
                Response::LaneList(self.gather(on_both(&list)).await?.into())
            }
            Request::AskList(list) if list.repo.is_none() => {
                Response::AskList(list.in_order(self.gather(on_both(&list)).await?).into())
            }
            Request::AskQueryClaimable(query) => {
                let parts = self.split(&hub, &query.repos).await?.into_iter();
                let mut asks = self
                    .gather(parts.map(|(side, repos)| (side, AskQueryClaimable { repos, ..query.clone() })).collect())
                    .await?;
                asks.truncate(query.limit);
                Response::AskQueryClaimable(asks.into())
            }
            Request::LadderSearch(search) => {
                let parts = self.split(&hub, &search.repos).await?.into_iter();
                let mut hits = self
                    .gather(parts.map(|(side, repos)| (side, LadderSearch { repos, ..search.clone() })).collect())
                    .await?;
                hits.sort_by(|one, other| other.score.total_cmp(&one.score));
                hits.truncate(search.limit);
                Response::LadderSearch(hits.into())
            }
            Request::AskClaimNext(claim) => Response::AskClaimNext(self.claim_next(&hub, claim).await?.into()),
            Request::AskPostMany(ref many) if let Some(first) = many.asks.first() => {
                return self.send(self.side_of(&hub, &first.repo).await?, request).await;
            }
            request => {
                let side = match to_payload(&request)["repo"].as_str() {
                    Some(slug) => self.side_of(&hub, slug).await?,
                    None if request.tool().audience() == Audience::Hub => Side::Hub,
                    None => Side::Here,
                };
                return self.send(side, request).await;
            }
        })
    }

    async fn find(&self, hub: &RemoteForge, name: String) -> Result<Response> {
        let name = match hub.address().slug_in(&name) {
            Some(slug) => slug,
            None => {
                let could_be_a_slug = name.trim().chars().all(|c| Slug::allows(c) || "@/[]+'".contains(c));
                if !could_be_a_slug || self.side_of(hub, &name).await? == Side::Here {
                    return self.send(Side::Here, RepoGet { name }).await;
                }
                name
            }
        };
        let mut found = self.send(Side::Hub, RepoGet { name }).await?;
        found.repos().into_iter().for_each(|repo| hub.mean(repo.slug.clone()));
        Ok(found)
    }

    async fn claim_next(&self, hub: &RemoteForge, request: AskClaimNext) -> Result<Next> {
        let mut idle = Next::Nothing;
        for (side, repos) in self.split(hub, &request.repos).await? {
            match AskClaimNext::output(self.send(side, AskClaimNext { repos, ..request.clone() }).await?)? {
                claimed @ Next::Claimed(_) => return Ok(claimed),
                Next::Nothing => {}
                other => idle = if matches!(idle, Next::Soon) { idle } else { other },
            }
        }
        Ok(idle)
    }
}

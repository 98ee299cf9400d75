//! Lanes, their history and their transcripts.

use super::{Op, Server};
use crate::error::Result;
use crate::forge::ops::{LaneGet, LaneList, LaneLog, LanePropose, Serve, TranscriptAppend, TranscriptRead};
use crate::protocol::{Ask, Entry, Event, Lane, LaneId, LaneStatus, Recorded, Repo, Role, lane_name, limits, short_id};

impl Op<'_> {
    pub(super) fn new_lane(&self, repo: &Repo, id: LaneId, name: String, objective: String) -> Lane {
        Lane {
            id,
            repo: repo.slug.clone(),
            name,
            objective,
            status: LaneStatus::Active,
            origin: None,
            related_lanes: Vec::new(),
            coordinators: repo.maintainers(),
            maintainers: repo.maintainers(),
            scope: Vec::new(),
            task: None,
            agent: None,
            head: None,
            landed: None,
            phase: None,
            tokens: 0,
            token_limit: limits::TOKENS_PER_TASK,
            created_at: self.now,
        }
    }

    /// The Lane in which the caller is to work on `ask`. The first claim opens it, and later ones carry on in it.
    pub(super) fn lane_for_work(&self, repo: &Repo, ask: &mut Ask) -> Result<Lane> {
        let lane = self.work_lane(ask)?.map_or_else(|| self.open_lane(repo, ask), Ok)?;
        let lane = Lane { agent: Some(self.caller.agent.clone()), phase: None, ..lane };
        self.tx.save_lane(&lane)?;
        ask.work_lane = Some(lane.id.clone());
        Ok(lane)
    }

    /// With an id and a name that no other has.
    fn named_lane(&self, repo: &Repo, words: &str, objective: &str) -> Result<Lane> {
        let mut id = short_id();
        while !self.tx.lanes_with_prefix(&repo.slug, &id)?.is_empty() {
            id = short_id();
        }
        let mut name = lane_name(words);
        if !self.tx.lanes_named(&repo.slug, &name)?.is_empty() {
            name = format!("{name}-{}", &id[..3]);
        }
        Ok(self.new_lane(repo, id.into(), name, objective.to_owned()))
    }

    pub(super) fn open_lane(&self, repo: &Repo, ask: &Ask) -> Result<Lane> {
        let needed = ask.depends_on.iter().map(|id| Ok(self.ask(&repo.slug, id)?.ask.work_lane));
        Ok(Lane {
            origin: Some(ask.lane.clone()),
            related_lanes: needed.filter_map(Result::transpose).collect::<Result<_>>()?,
            task: Some(ask.id.clone()),
            ..self.named_lane(repo, ask.description(), ask.description())?
        })
    }
}

impl Serve<LanePropose> for Server {
    fn serve(&self, request: LanePropose) -> Result<Lane> {
        let LanePropose { repo, objective, name, origin } = request;
        limits::check_text("objective", &objective)?;
        self.once(|op| {
            let repo = op.repo(&repo)?;
            op.require(&repo, Role::Contributor, "open a Lane")?;
            let origin = Some(op.lane(&repo.slug, &origin.unwrap_or_else(LaneId::root))?.id);
            let named = op.named_lane(&repo, name.as_ref().unwrap_or(&objective), &objective)?;
            let lane = Lane { status: LaneStatus::Proposed, origin, ..named };
            op.tx.save_lane(&lane).map(|()| lane)
        })
    }
}

impl Serve<LaneGet> for Server {
    fn serve(&self, request: LaneGet) -> Result<Lane> {
        self.read(|op| op.lane_or_task(&op.repo(&request.repo)?.slug, &request.lane))
    }
}

impl Serve<LaneList> for Server {
    fn serve(&self, request: LaneList) -> Result<Vec<Lane>> {
        self.read(|op| {
            let lists = op.repo_or_all(request.repo.as_ref())?.into_iter().map(|repo| op.tx.lanes(&repo.slug));
            let mut lanes: Vec<_> = lists.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
            lanes.sort_by_key(|lane| lane.created_at);
            Ok(lanes)
        })
    }
}

impl Serve<LaneLog> for Server {
    fn serve(&self, request: LaneLog) -> Result<Vec<Entry>> {
        self.read(|op| {
            let repo = op.repo(&request.repo)?.slug;
            let lane = request.lane.map(|lane| op.lane(&repo, &lane)).transpose()?;
            op.tx.entries(&repo, lane.as_ref().map(|lane| &lane.id))
        })
    }
}

impl Serve<TranscriptAppend> for Server {
    fn serve(&self, request: TranscriptAppend) -> Result<()> {
        self.once(|op| {
            let repo = op.repo(&request.repo)?;
            let mut lane = op.lane(&repo.slug, &request.lane)?;
            let needed =
                if lane.agent.as_ref() == Some(&op.caller.agent) { Role::Contributor } else { Role::Maintainer };
            op.require(&repo, needed, "write in this Lane's transcript")?;
            for (at, event) in &request.events {
                match event {
                    Event::Phase { phase } if lane.status == LaneStatus::Active => lane.phase = Some(*phase),
                    Event::Usage { input, output, .. } => {
                        lane.tokens = lane.tokens.saturating_add(input.saturating_add(*output))
                    }
                    _ => {}
                }
                op.tx.append_event(&repo.slug, &lane.id, &op.caller.agent, *at, event)?;
            }
            op.tx.save_lane(&lane)
        })
    }
}

impl Serve<TranscriptRead> for Server {
    fn serve(&self, request: TranscriptRead) -> Result<Vec<Recorded>> {
        self.read(|op| {
            let lane = op.lane(&op.repo(&request.repo)?.slug, &request.lane)?;
            op.tx.events_after(&lane.repo, &lane.id, request.after, request.latest.unwrap_or(u64::MAX))
        })
    }
}

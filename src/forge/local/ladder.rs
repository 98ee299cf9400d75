//! Reading and writing Ladders, and the Lanes in which they are onboarded.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::{Op, Server};
use crate::error::{Error, Result};
use crate::forge::ops::{
    LadderBuild, LadderImport, LadderMaterial, LadderPending, LadderRead, LadderReplay, LadderSearch, LadderTree,
    LadderWriteRung, OnboardClaim, Serve, Unfinished, Written,
};
use crate::ladder::{self, Census, Ladder, Pending, Refresh};
use crate::protocol::{
    Ask, AskId, AskKind, AskStatus, Caller, Claim, Hit, LaneId, Repo, Role, Rung, Source, SourceKind, Writing, limits,
    to_payload,
};

const UPDATE_REQUEST: &str = "rung_update_request";

impl Server {
    fn task_sources(&self, repo: &Repo, task: &AskId) -> Vec<Source> {
        let lane = self.read(|op| op.work_lane(&op.ask(&repo.slug, task)?.ask)).ok().flatten();
        let ask =
            lane.as_ref().map(|lane| Source::new(SourceKind::Ask, task, crate::text::headline(&lane.objective, 100)));
        lane.iter().map(Source::of_lane).chain(ask).collect()
    }

    pub(super) fn open_ladder(&self, repo: Repo, refresh: Refresh) -> Result<Ladder<'_>> {
        Ladder::open(&self.shared.home, repo, refresh, Box::new(|repo, task| self.task_sources(repo, task)))
    }

    fn ladder(&self, repo: &str, needs: Role, refresh: Refresh) -> Result<Ladder<'_>> {
        let repo =
            self.read(|op| op.repo(repo).and_then(|repo| op.require(&repo, needs, "write its Ladder").map(|()| repo)))?;
        self.open_ladder(repo, refresh)
    }

    fn ladder_to_read(&self, repo: &str) -> Result<Ladder<'_>> {
        self.ladder(repo, Role::Viewer, Refresh::Changes)
    }

    fn check_may_force(&self, force: bool) -> Result<()> {
        if force && !self.caller.is_person() {
            return Err(Error::forbidden("An agent may not replace what people wrote.").hint("Leave out `--force`."));
        }
        Ok(())
    }

    /// If `ask` requests a rung, writes it in the name of whoever asked.
    pub(super) fn write_requested_rung(&self, ask: &Ask) -> Result<()> {
        let requested = ask.payload_as::<Writing>().ok().filter(|_| ask.kind.to_string() == UPDATE_REQUEST);
        let Some(writing) = requested else { return Ok(()) };
        let author = Caller { agent: ask.from.clone(), autonomous: true };
        self.ladder_to_read(&ask.repo)?.write(&Writing { force: false, ..writing }, &author).map(drop)
    }
}

impl Serve<LadderBuild> for Server {
    fn serve(&self, request: LadderBuild) -> Result<Census> {
        self.check_may_force(request.force)?;
        let refresh = if request.force { Refresh::Everything } else { Refresh::Counts };
        self.done(self.ladder(&request.repo, Role::Maintainer, refresh)?.census()?)
    }
}

impl Serve<LadderRead> for Server {
    fn serve(&self, request: LadderRead) -> Result<Rung> {
        let rung = self.ladder_to_read(&request.repo)?.read(&request.path, request.commit.as_deref())?;
        self.with_insights(request.repo, rung)
    }
}

impl Serve<LadderTree> for Server {
    fn serve(&self, request: LadderTree) -> Result<Rung> {
        let tree = self.ladder_to_read(&request.repo)?.tree()?;
        self.with_insights(request.repo, tree)
    }
}

impl Serve<LadderSearch> for Server {
    fn serve(&self, request: LadderSearch) -> Result<Vec<Hit>> {
        limits::check_text("query", &request.query)?;
        let repos = self.read(|op| {
            let named = BTreeSet::from_iter(&request.repos)
                .into_iter()
                .map(|name| op.repo(name).map(|repo| (repo.slug.clone(), repo)));
            named.collect::<Result<BTreeMap<_, _>>>()
        })?;
        let ladders =
            repos.into_values().map(|repo| self.open_ladder(repo, Refresh::Changes)).collect::<Result<Vec<_>>>()?;
        ladder::search(&ladders, &request.query, &request.kinds, request.limit)
    }
}

impl Serve<LadderWriteRung> for Server {
    fn serve(&self, request: LadderWriteRung) -> Result<Written> {
        let LadderWriteRung { repo, writing } = request;
        self.check_may_force(writing.force)?;
        let mut ladder = self.ladder(&repo, Role::Contributor, Refresh::Changes)?;
        if self.read(|op| Ok(op.role(&op.repo(&repo)?)))? >= Some(Role::Maintainer) {
            return self.done(Written::Rung(ladder.write(&writing, &self.caller)?));
        }
        let mut payload = to_payload(&ladder.pinned(writing, &self.caller)?);
        payload["description"] = format!("Describe {} as: {}", payload["path"], payload["summary"]).into();
        self.once(|op| {
            let ask = op.new_ask(&op.repo(&repo)?, LaneId::root(), UPDATE_REQUEST.to_owned().into(), payload);
            Ok(Written::Requested(Box::new(op.insert(ask)?)))
        })
    }
}

impl Serve<LadderImport> for Server {
    fn serve(&self, request: LadderImport) -> Result<()> {
        self.check_may_force(request.summaries.iter().any(|writing| writing.force))?;
        self.ladder(&request.repo, Role::Maintainer, Refresh::Changes)?.import(
            &request.rungs,
            &request.summaries,
            &self.caller,
        )?;
        self.done(())
    }
}

impl Serve<LadderPending> for Server {
    fn serve(&self, request: LadderPending) -> Result<Vec<Pending>> {
        let ladder = self.ladder_to_read(&request.repo)?;
        match request.of {
            Unfinished::Tree => ladder.unsummarised(request.all),
            Unfinished::Commits { limit, for_model } => ladder.unreplayed(limit, request.all, for_model),
        }
    }
}

impl Serve<LadderMaterial> for Server {
    fn serve(&self, request: LadderMaterial) -> Result<Option<String>> {
        self.ladder_to_read(&request.repo)?.material(&request.subject, request.max_files, &request.denied)
    }
}

impl Serve<LadderReplay> for Server {
    fn serve(&self, request: LadderReplay) -> Result<()> {
        self.check_may_force(request.force)?;
        self.ladder(&request.repo, Role::Maintainer, Refresh::Changes)?.replay(
            &request.commits,
            request.max_files,
            request.force,
        )?;
        self.done(())
    }
}

impl Serve<OnboardClaim> for Server {
    fn serve(&self, request: OnboardClaim) -> Result<Vec<Claim>> {
        self.tend()?;
        self.once(|op| {
            let repo = op.repo(&request.repo)?;
            op.require(&repo, Role::Maintainer, "write its Ladder")?;
            request.pieces.iter().map(|piece| op.claim_piece(&repo, piece, request.lease_ms)).collect()
        })
    }
}

impl Op<'_> {
    fn claim_piece(&self, repo: &Repo, piece: &str, lease_ms: u64) -> Result<Claim> {
        let begun = self.tx.unanswered_onboarding(&repo.slug)?.into_iter().find(|ask| ask.description() == piece);
        let post =
            || self.insert(self.new_ask(repo, LaneId::root(), AskKind::Onboard, json!({ "description": piece })));
        let mut ask = begun.map_or_else(|| post().map(Into::into), Ok)?;
        if ask.status == AskStatus::Stuck {
            (ask.status, ask.reason, ask.lost_workers) = (AskStatus::Open, None, 0);
        }
        self.claim(repo.clone(), ask, Some(lease_ms))
    }
}

//! Budgets, and each agent's record.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Deserialize;

use super::{Op, Server};
use crate::error::Result;
use crate::forge::ops::{Bar, Serve, Stats};
use crate::protocol::{AgentId, Ask, AskKind, EntryType, Per, Repo, Tally, Usage, Verdict};

fn reached(repo: &Repo, per: Per, usages: impl FnOnce() -> Result<Vec<Usage>>) -> Result<Option<String>> {
    let budgets = &repo.settings.budgets;
    let Some(limit) = budgets.limits.get(&per) else { return Ok(None) };
    let (spent, name) = (budgets.total(&usages()?), repo.slug.name());
    let until = if per == Per::Ask { "" } else { ", or wait for midnight UTC" };
    let step = format!("Raise it with `zz repo budget {name} --{per}`{until}.");
    Ok(spent.reaches(*limit).then(|| format!("The budget per {per} of {name} ({limit}) is used up. {step}")))
}

impl Op<'_> {
    /// Why the caller's loop may spend no more today.
    pub(super) fn spent_for_today(&self, repo: &Repo) -> Result<Option<String>> {
        let today = || self.tx.usage_on_day(&repo.slug, self.now);
        let own = || Ok(today()?.into_iter().filter(|usage| usage.agent == self.caller.agent).collect());
        Ok(reached(repo, Per::Day, today)?.or(reached(repo, Per::Worker, own)?))
    }

    pub(super) fn overspent(&self, repo: &Repo, ask: &Ask, model: &str) -> Result<Option<Bar>> {
        let budgets = &repo.settings.budgets;
        let is_unmetered = budgets.limits.values().any(|it| it.usd.is_some()) && budgets.price_of(model).is_none();
        if is_unmetered {
            return Ok(Some(Bar::Unpriced));
        }
        let in_lane = |lane| reached(repo, Per::Ask, || self.tx.usage_in_lane(&repo.slug, lane));
        let own = ask.work_lane.as_ref().map(in_lane).transpose()?.flatten();
        Ok(own.map(Bar::OnTheTask).or(self.spent_for_today(repo)?.map(Bar::ForNow)))
    }

    /// The Lanes of the changes that `agent` has written, rather than only resolved a conflict in.
    pub(super) fn lanes_written_by(&self, repo: &Repo, agent: &AgentId) -> Result<HashSet<String>> {
        let own = self
            .tx
            .answers_about_changes(&repo.slug)?
            .into_iter()
            .filter(|(_, kind, actor, ..)| *kind == AskKind::Work && *actor == **agent);
        Ok(own.filter_map(|(.., payload)| Effort::of(payload)).map(|effort| effort.lane).collect())
    }
}

/// What the answer to a submit says. A revert's has no time.
#[derive(Deserialize)]
struct Effort {
    lane: String,
    model: String,
    millis: u64,
}

impl Effort {
    fn of(payload: Option<String>) -> Option<Self> {
        serde_json::from_str(&payload?).ok()
    }
}

impl Serve<Stats> for Server {
    fn serve(&self, request: Stats) -> Result<Vec<Tally>> {
        self.read(|op| {
            let repo = op.repo(&request.repo)?;
            let (mut tallies, mut authors) = (BTreeMap::<(String, String), Tally>::new(), HashMap::new());
            let (mut judged, mut landed) = (HashSet::new(), HashSet::new());
            for (lane, kind, actor, verdict, payload) in op.tx.answers_about_changes(&repo.slug)? {
                if let Some(Effort { lane, model, millis }) = Effort::of(payload) {
                    let tally = tallies.entry((actor.clone(), model.clone())).or_default();
                    tally.millis = tally.millis.saturating_add(millis);
                    authors.extend((kind == AskKind::Work).then_some((lane, (actor, model))));
                    continue;
                }
                let is_granted = verdict == Some(Verdict::Grant);
                let has_landed = kind == AskKind::SubmitChangeset && is_granted && landed.insert(lane.clone());
                let Some(tally) = authors.get(&lane).and_then(|author| tallies.get_mut(author)) else { continue };
                tally.landed += u64::from(has_landed);
                if kind == AskKind::ChangesetReview && judged.insert(lane) {
                    (tally.reviewed, tally.approved_first_time) =
                        (tally.reviewed + 1, tally.approved_first_time + u64::from(is_granted));
                }
            }
            for roll in op.tx.steering_entries(&repo.slug, &[EntryType::Roll])? {
                let has_landed = roll.payload["lane"].as_str().is_some_and(|lane| landed.contains(lane));
                let tally = authors.get(&*roll.lane).and_then(|author| tallies.get_mut(author));
                tally.into_iter().for_each(|tally| tally.reverted += u64::from(has_landed));
            }
            for usage in op.tx.usage(&repo.slug)? {
                let spent = repo.settings.budgets.total([&usage]);
                tallies.entry((usage.agent.to_string(), usage.model)).or_default().spent = spent;
            }
            Ok(tallies.into_iter().map(|((agent, model), tally)| Tally { agent, model, ..tally }).collect())
        })
    }
}

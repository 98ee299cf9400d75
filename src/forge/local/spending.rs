//! Budgets, and each agent's record.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Deserialize;

use super::{Op, Server};
use crate::error::Result;
use crate::forge::ops::{Bar, Serve, Stats};
use crate::protocol::{Ask, AskKind, EntryType, Per, Repo, Tally, Usage, Verdict};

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
        let unmetered = is_unmetered.then(|| {
            format!(
                "There is a budget in money, and no price for {model}. Give it: `zz repo budget --price {model}=3/15`."
            )
        });
        let in_lane = |lane| reached(repo, Per::Ask, || self.tx.usage_in_lane(&repo.slug, lane));
        Ok(match unmetered.or(ask.work_lane.as_ref().map(in_lane).transpose()?.flatten()) {
            Some(reason) => Some(Bar { reason, is_the_tasks: true }),
            None => self.spent_for_today(repo)?.map(|reason| Bar { reason, is_the_tasks: false }),
        })
    }
}

#[derive(Deserialize)]
struct Effort {
    lane: String,
    model: String,
    millis: u64,
}

impl Serve<Stats> for Server {
    fn serve(&self, request: Stats) -> Result<Vec<Tally>> {
        self.read(|op| {
            let repo = op.repo(&request.repo)?;
            let (mut tallies, mut authors) = (BTreeMap::<(String, String), Tally>::new(), HashMap::new());
            let (mut judged, mut landed) = (HashSet::new(), HashSet::new());
            for (lane, kind, actor, verdict, payload) in op.tx.answers_about_changes(&repo.slug)? {
                if let Some(Effort { lane, model, millis }) = payload.and_then(|json| serde_json::from_str(&json).ok())
                {
                    let tally = tallies.entry((actor.clone(), model.clone())).or_default();
                    tally.millis = tally.millis.saturating_add(millis);
                    authors.insert(lane, (actor, model));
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

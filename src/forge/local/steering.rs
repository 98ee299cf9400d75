//! A maintainer's orders: who may give each, and how it is recorded.

use serde_json::{Value, json};

use super::{Op, Server};
use crate::error::{Error, Result};
use crate::forge::ops::{Order, Serve, Steer, Steered};
use crate::protocol::{
    AgentId, AskKind, CommitId, Entry, EntryType, Glob, Lane, LaneId, Repo, Role, SettingsPatch, limits,
};

impl Serve<Steer> for Server {
    fn serve(&self, request: Steer) -> Result<Steered> {
        let reason = request.reason.trim();
        (!reason.is_empty()).then(|| limits::check_text("reason", reason)).transpose()?;
        self.tend()?;
        let steer = |op: &Op<'_>| {
            let repo = op.repo(&request.repo)?;
            op.require(&repo, Role::Maintainer, "steer its work")?;
            // An agent may pull the brake, and nothing else.
            if !matches!(request.order, Order::Hold(_) | Order::Stop(_)) {
                op.require_a_person("give that order")?;
            }
            Helm { op, repo, reason, is_trial: request.is_trial, only: request.only.as_deref() }
                .carry_out(request.order.clone())
        };
        if request.is_trial { self.rehearse(steer) } else { self.once(steer) }
    }
}

/// One order under way.
pub(super) struct Helm<'a> {
    pub op: &'a Op<'a>,
    pub repo: Repo,
    pub reason: &'a str,
    /// Its transaction is undone, so only git has to be spared.
    pub is_trial: bool,
    pub only: Option<&'a [CommitId]>,
}

pub(super) enum Target {
    Lane(Box<Lane>),
    Agent(AgentId),
}

impl Helm<'_> {
    fn carry_out(&self, order: Order) -> Result<Steered> {
        let effects = match order {
            Order::Hold(name) => self.hold(self.lane(&name)?)?,
            Order::Stop(name) => self.stop(self.target(&name)?)?,
            Order::Resume(name) => self.resume(self.target(&name)?)?,
            Order::Veto(id) => self.veto(&id)?,
            Order::Drop(name) => self.drop_lane(self.lane(&name)?)?,
            Order::Roll(name) => return self.roll(self.work_named(&name)?),
            Order::RollBy { agent, since } => return self.roll(self.work_by(&self.agent(&agent)?, since)?),
            Order::Policy { glob, review } => {
                let (glob, mut policy) = (Glob::new(&glob).map(|_| glob.trim())?, self.repo.settings.policy.clone());
                if policy.remove(glob).is_none() && review.is_none() {
                    return Err(
                        Error::not_found(format!("There is no rule for `{glob}`.")).hint("See `zz repo policy show`.")
                    );
                }
                policy.extend(review.map(|review| (glob.to_owned(), review)));
                let meaning = review.map_or("it has no rule", |review| review.meaning());
                self.set(
                    SettingsPatch { policy: Some(policy), ..Default::default() },
                    format!("For `{glob}`, {meaning}."),
                )?
            }
            Order::Budget { limits, prices } => {
                let mut budgets = self.repo.settings.budgets.clone();
                let mut said =
                    Vec::from_iter(limits.iter().map(|(per, limit)| format!("The budget per {per} is {limit}.")));
                budgets.limits.extend(limits);
                budgets.limits.retain(|_, limit| *limit != Default::default());
                for (model, price) in prices {
                    let costs = price.map(|it| format!("costs ${}/{}/{}", it.input, it.output, it.cached));
                    said.push(format!("`{model}` {}.", costs.unwrap_or("has no price".to_owned())));
                    budgets.prices.remove(&model);
                    budgets.prices.extend(price.map(|price| (model, price)));
                }
                self.set(SettingsPatch { budgets: Some(budgets), ..Default::default() }, said.join(" "))?
            }
            Order::Accept(id) => self.judge_insight(&id, EntryType::Accept)?,
            Order::Forget(id) => self.judge_insight(&id, EntryType::Forget)?,
        };
        Ok(Steered { effects, ..Steered::default() })
    }

    fn set(&self, patch: SettingsPatch, effect: String) -> Result<Vec<String>> {
        self.op.change_settings(self.repo.clone(), patch)?;
        self.record(EntryType::Set, None, &effect, json!({})).map(|()| vec![effect])
    }

    /// One that has been seen in this repo, so that a slip of the finger is no success.
    fn agent(&self, name: &str) -> Result<AgentId> {
        let agent = self.op.server.agent_named(name)?;
        if self.repo.settings.stopped.contains(&agent) || self.op.tx.has_seen(&self.repo.slug, &agent)? {
            return Ok(agent);
        }
        Err(Error::not_found(format!("{agent} has done nothing in {}.", self.repo.slug.name())).hint("See `zz ps`."))
    }

    /// A task that has not been begun is given its Lane.
    pub fn lane(&self, name: &str) -> Result<Lane> {
        let op = self.op;
        op.lane_or_task(&self.repo.slug, name).or_else(|error| {
            let mut task = op.ask(&self.repo.slug, name).map_err(|_| error)?;
            if !task.kind.makes_a_change() {
                return Err(
                    Error::invalid(format!("Ask {} is no task.", task.id)).hint("Deny it with `zz ask answer`.")
                );
            }
            let lane = op.open_lane(&self.repo, &task)?;
            task.work_lane = Some(lane.id.clone());
            op.tx.save_lane(&lane).and_then(|()| op.tx.update_ask(&task)).map(|()| lane)
        })
    }

    fn target(&self, name: &str) -> Result<Target> {
        match self.lane(name) {
            Ok(lane) => Ok(Target::Lane(lane.into())),
            Err(error) => self.agent(name).map(Target::Agent).map_err(|_| error),
        }
    }

    /// Without a `lane`, in the repo's own.
    pub fn record(&self, entry_type: EntryType, lane: Option<&Lane>, effect: &str, mut payload: Value) -> Result<()> {
        (payload["description"], payload["reason"]) = (effect.into(), self.reason.into());
        self.op.record_in(&self.repo, lane, entry_type, payload)
    }
}

impl Op<'_> {
    /// Adds what is no Ask or answer to the history.
    pub(super) fn record_in(
        &self,
        repo: &Repo,
        lane: Option<&Lane>,
        entry_type: EntryType,
        payload: Value,
    ) -> Result<()> {
        self.tx.append_entry(&Entry {
            seq: 0,
            at: self.now,
            repo: repo.slug.clone(),
            lane: lane.map_or_else(LaneId::root, |lane| lane.id.clone()),
            entry_type,
            ask: lane.and_then(|lane| lane.task.clone()).unwrap_or_else(|| "".into()),
            kind: AskKind::Other("steering".to_owned()),
            actor: self.caller.agent.clone(),
            autonomous: self.caller.autonomous,
            verdict: None,
            payload,
        })
    }
}

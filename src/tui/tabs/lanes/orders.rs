//! The keys that steer a repo or a task.

use super::super::Outcome;
use crate::forge::ops::{Order, Steer};
use crate::protocol::{InsightKind, LaneId, Repo};
use crate::tui::board::Task;
use crate::tui::dialogs::{Dialog, Purpose};
use crate::tui::keys::Action;
use crate::tui::messages::Effect;
use crate::tui::model::Shared;

pub fn on_repo(action: Action, Repo { slug, settings, .. }: &Repo, shared: &Shared) -> Option<Outcome> {
    let repo = slug.clone();
    let purpose = match action {
        Action::Stats => return Some(Effect::Stats(repo).into()),
        Action::Insights => return Some(Effect::Insights(repo).into()),
        Action::Order => Purpose::TypedOrder(repo),
        Action::HoldRepo => {
            let order = if shared.board.is_braked(slug) { Order::Resume } else { Order::Hold };
            return Some(Effect::Steer(Steer::trial(repo, order(LaneId::root().to_string()))).into());
        }
        Action::Policy => Purpose::Policy { repo, shown: settings.policy_table() },
        Action::Budget => Purpose::Budget { repo, shown: settings.budgets.table() },
        Action::Norm => Purpose::Insight { repo, kind: InsightKind::Norm, path: None },
        Action::Trap => Purpose::Insight { repo, kind: InsightKind::Trap, path: None },
        _ => return None,
    };
    Some(Outcome::Open(Dialog::prompt(purpose, "")))
}

pub fn on_task(action: Action, task: &Task) -> Option<Order> {
    let order = match action {
        Action::Veto => return Some(Order::Veto(task.id.to_string())),
        Action::Hold if task.lane.as_ref().is_some_and(|lane| lane.status.is_braked()) => Order::Resume,
        Action::Hold => Order::Hold,
        Action::Stop => Order::Stop,
        Action::Drop => Order::Drop,
        Action::Roll => Order::Roll,
        _ => return None,
    };
    Some(order(task.lane.as_ref().map_or(task.id.to_string(), |lane| lane.id.to_string())))
}

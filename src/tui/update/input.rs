//! What keys, pastes and the mouse do.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Position;

use super::work;
use crate::error::ErrorKind;
use crate::forge::ops::{Order, Steer};
use crate::protocol::{Level, Repo, limits};
use crate::text;
use crate::tui::dialogs::{Choice, Dialog, Picker, Purpose, Reply};
use crate::tui::keys::{Action, Key, Motion};
use crate::tui::messages::{Crew, Effect};
use crate::tui::model::{HubState, Model, Tab, Target};
use crate::tui::tabs::Outcome;
use crate::tui::widgets::{Editor, Pane};
use crate::work::MAX_JOBS;

const ROWS_PER_NOTCH: usize = 3;

pub(super) fn paste(model: &mut Model, pasted: &str) {
    if model.tab == Tab::Assist && model.dialog.is_none() {
        return model.assist.paste(pasted).unwrap_or_else(|why| model.say(Level::Error, why));
    }
    let editor = model.dialog.as_mut().and_then(Dialog::editor).or(model.query.as_mut());
    if editor.is_some_and(|editor| !editor.paste(pasted)) {
        model.say(Level::Error, format!("That would be more than the limit of {} bytes.", limits::TEXT_BYTES));
    }
    apply_query(model);
}

fn apply_query(model: &mut Model) {
    if let (Some(typed), Some(query)) = (model.query.as_ref().map(Editor::text), model.current_mut().0.query()) {
        *query = typed;
    }
}

pub(super) fn press(model: &mut Model, key: KeyEvent) -> Vec<Effect> {
    let action = model.shared.keymap.action_for(key.into(), model.tab);
    if action == Some(Action::Suspend) && !key.modifiers.is_empty() {
        return vec![Effect::Suspend];
    }
    if let Some(dialog) = &mut model.dialog {
        let reply = dialog.press(key, action);
        return follow(model, reply);
    }
    if model.is_in_composer() {
        let outcome = model.assist.press(key, action, &model.shared);
        return carry_out(model, outcome);
    }
    let Some(query) = &mut model.query else { return action.map(|action| act(model, action)).unwrap_or_default() };
    match key.code {
        KeyCode::Enter => model.query = None,
        KeyCode::Up => return act(model, Action::Move(Motion::Up)),
        KeyCode::Down => return act(model, Action::Move(Motion::Down)),
        code if code == KeyCode::Esc || Key::from(key) == Key::INTERRUPT => {
            model.query = None;
            model.current_mut().0.query().into_iter().for_each(String::clear);
        }
        _ => {
            query.press(key);
            apply_query(model);
        }
    }
    Vec::new()
}

fn targets_at(model: &Model, at: Position) -> Vec<Target> {
    model
        .shared
        .targets
        .borrow()
        .iter()
        .rev()
        .filter(|(area, _)| area.contains(at))
        .map(|(_, target)| *target)
        .collect()
}

pub(super) fn click(model: &mut Model, at: Position) -> Vec<Effect> {
    let reply = match (targets_at(model, at).first(), &mut model.dialog) {
        (_, Some(Dialog::Help(_))) => Reply::Leave,
        (Some(Target::Click(action)), Some(Dialog::Picker(picker))) => picker.act(*action),
        (Some(Target::Click(action)), None) => {
            model.query = None;
            return act(model, *action);
        }
        _ => Reply::Stay,
    };
    follow(model, reply)
}

pub(super) fn wheel(model: &mut Model, at: Position, motion: Motion) -> Vec<Effect> {
    let is_over_pane = targets_at(model, at).iter().any(|target| matches!(target, Target::SidePane));
    match &mut model.dialog {
        Some(Dialog::Picker(picker)) => drop(picker.act(Action::Move(motion))),
        Some(Dialog::Help(pane) | Dialog::Panel(.., pane)) => pane.scroll(motion),
        Some(_) => {}
        None if is_over_pane => return (0..ROWS_PER_NOTCH).flat_map(|_| act(model, Action::Scroll(motion))).collect(),
        None => return act(model, Action::Move(motion)),
    }
    Vec::new()
}

/// Carries out what a dialog made of a key.
fn follow(model: &mut Model, reply: Reply) -> Vec<Effect> {
    let choice = match reply {
        Reply::Stay => return Vec::new(),
        Reply::Send(effect) => {
            // Reverts, and what has waited, need the merge queue.
            let repo = if let Effect::Steer(Steer {
                repo,
                order: Order::Roll(_) | Order::RollBy { .. } | Order::Resume(_),
                ..
            }) = &effect
            {
                model.shared.board.repo(repo)
            } else {
                None
            };
            let land = repo.map(|repo| Effect::Land(repo.clone().into()));
            return [effect].into_iter().chain(land).collect();
        }
        Reply::Refuse(why) => {
            model.say(Level::Error, why);
            return Vec::new();
        }
        Reply::Leave => {
            model.leave_the_dialog();
            return Vec::new();
        }
        Reply::Choose(choice) => choice,
    };
    model.dialog = None;
    match choice {
        Choice::Run(effect) => return vec![*effect],
        Choice::Comment(review, spot, text) => model.review.comment(review, spot, text),
        Choice::Filter(facet, value) => model.protocol.filter(facet, value),
        Choice::Commit(commit) => model.ladder.show_commit(commit),
        Choice::Lane(repo, lane) => match model.shared.board.task_in(&repo, &lane) {
            Some(task) => {
                model.lanes.open(task, &model.shared);
                model.tab = Tab::Lanes;
            }
            None => model.say(Level::Warning, format!("Lane {lane} is not in this queue.")),
        },
        Choice::Theme(theme) => {
            model.theme = theme;
            return vec![Effect::UseTheme(model.theme.name.clone())];
        }
        Choice::Model(provider, name) => {
            model.assist.use_model(provider, name.clone());
            return change_author(model, format!("{provider}/{name}"), Effect::UseModel { provider, model: name });
        }
        Choice::Preset(name) => return change_author(model, name.to_owned(), Effect::UsePreset(name)),
    }
    Vec::new()
}

/// Jobs that are under way keep the one that they have.
fn change_author(model: &mut Model, author: String, change: Effect) -> Vec<Effect> {
    model.shared.author = author;
    let restarts = model.shared.crew == Crew::On && model.activity.running() == 0;
    [change].into_iter().chain(restarts.then(|| [Effect::StopWork, work(model)]).into_iter().flatten()).collect()
}

fn repo_in_sight(model: &Model) -> Option<&Repo> {
    let board = &model.shared.board;
    model.current().repo(&model.shared).and_then(|repo| board.repo(&repo)).or(board.repos.first())
}

/// Asks first, if `effect` would stop agents or lose comments.
fn stopping(model: &Model, title: &str, effect: Effect) -> Outcome {
    let comments = if matches!(effect, Effect::Quit) { model.review.unsent_comments(&model.shared) } else { 0 };
    let costs = [
        (model.activity.running(), "job", "will stop. Work is saved, and goes back in the queue."),
        (comments, "comment", "that you have not sent will be lost."),
    ];
    let costs = costs.into_iter().filter(|(count, ..)| *count > 0);
    let costs: Vec<_> = costs.map(|(count, noun, fate)| format!("{} {fate}", text::count(count, noun))).collect();
    if costs.is_empty() {
        effect.into()
    } else {
        Outcome::Open(Dialog::confirm(title.to_owned(), costs.join("\n"), effect))
    }
}

fn log_in_or_out(hub: Option<&HubState>) -> Outcome {
    match hub {
        Some(hub) if hub.is_from_a_variable => Outcome::Refuse("ZZ_ID or ZZ_ID_FILE says who you are here.".to_owned()),
        Some(HubState { address, me: Some(me), trouble, .. }) if *trouble != Some(ErrorKind::Unauthorized) => {
            let question = format!("The token of {} at {} is revoked.", me.person(), address.host());
            Outcome::Open(Dialog::confirm("Log out?".to_owned(), question, Effect::LogOut))
        }
        Some(hub) => Effect::LogIn(hub.address.to_string()).into(),
        None => Outcome::Open(Dialog::prompt(Purpose::LogIn, "")),
    }
}

fn act(model: &mut Model, action: Action) -> Vec<Effect> {
    let outcome = outcome_of(model, action);
    carry_out(model, outcome)
}

fn carry_out(model: &mut Model, outcome: Outcome) -> Vec<Effect> {
    match outcome {
        Outcome::Act(action) => return act(model, action),
        Outcome::Choose(choice) => return follow(model, Reply::Choose(choice)),
        Outcome::Claim(..) if !model.tabs.contains(&Tab::Assist) => {
            model.say(Level::Warning, "There is no chat here. `zz work --assist` has one.");
        }
        Outcome::Claim(repo, id) => {
            model.tab = Tab::Assist;
            let outcome = model.assist.submit(&format!("/claim {repo} {id}"), &model.shared);
            return carry_out(model, outcome);
        }
        Outcome::Nothing => {}
        Outcome::Run(effects) => return effects,
        Outcome::Refuse(why) => model.say(Level::Warning, why),

        Outcome::Open(dialog) => model.open(dialog),
        Outcome::Review(task) => {
            model.review.show(model.shared.board.tasks.get(task), &model.shared);
            model.tab = Tab::Review;
        }
    }
    Vec::new()
}

fn outcome_of(model: &mut Model, action: Action) -> Outcome {
    let (position, tabs) = (model.tabs.iter().position(|tab| *tab == model.tab).unwrap_or(0), model.tabs.len().max(1));
    let no_repo = || Outcome::Refuse("No repo is being watched. Link or track one in the explore tab.".to_owned());
    match action {
        Action::Tab(number) => model.tab = model.tabs.get(number).copied().unwrap_or(model.tab),
        Action::NextTab => return outcome_of(model, Action::Tab((position + 1) % tabs)),
        Action::PreviousTab => return outcome_of(model, Action::Tab((position + tabs - 1) % tabs)),
        Action::Help => return Outcome::Open(Dialog::Help(Pane::from_top())),
        Action::Theme => return Outcome::Open(Dialog::picker(Picker::of_themes(&model.theme))),
        Action::Model => return Outcome::Open(Dialog::picker(Picker::of_models(&model.shared.author))),
        Action::Login => return log_in_or_out(model.shared.hub.as_ref()),
        Action::Quit => return stopping(model, "Quit?", Effect::Quit),
        Action::Suspend => return Effect::Suspend.into(),
        Action::Copy => return Effect::Copy(model.current().text(&model.shared)).into(),
        Action::Shell => {
            let of_chat = model.assist.folder().filter(|_| model.tab == Tab::Assist);
            return Effect::Shell(of_chat.or_else(|| repo_in_sight(model)?.path.clone())).into();
        }
        Action::NewAsk => {
            let Some(repo) = repo_in_sight(model).map(|repo| repo.slug.clone()) else { return no_repo() };
            let lane = model.lanes.open_lane(&model.shared).filter(|_| model.tab == Tab::Lanes);
            return Outcome::Open(Dialog::prompt(Purpose::NewAsk { repo, lane }, ""));
        }
        Action::Workers if model.shared.crew == Crew::On => {
            return stopping(model, "Stop the workers?", Effect::StopWork);
        }
        Action::Workers if model.shared.board.repos.is_empty() => return no_repo(),
        Action::Workers => return work(model).into(),
        Action::MoreJobs | Action::FewerJobs => {
            let jobs = if action == Action::MoreJobs { model.shared.jobs + 1 } else { model.shared.jobs - 1 };
            model.shared.jobs = jobs.clamp(1, MAX_JOBS.into());
            model.say(Level::Info, format!("Workers take {} at once.", text::count(model.shared.jobs, "task")));
            return Outcome::Run((model.shared.crew == Crew::On).then(|| work(model)).into_iter().collect());
        }
        Action::Search => model.query = model.current_mut().0.query().map(|query| Editor::line(query)),
        _ => {
            let (tab, shared) = model.current_mut();
            match tab.query().filter(|query| action == Action::Back && !query.is_empty()) {
                Some(query) => query.clear(),
                None => return tab.act(action, shared),
            }
        }
    }
    Outcome::Nothing
}

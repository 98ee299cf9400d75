//! What comes from the workers, the hub and the chat.

use crate::assist::Wish;
use crate::error::ErrorKind;
use crate::protocol::{Event, Level};
use crate::tui::dialogs::{Dialog, Link, Purpose};
use crate::tui::messages::{Crew, Effect, Loaded, Msg, Slot};
use crate::tui::model::{Model, Tab};
use crate::tui::tabs::TabView;
use crate::tui::widgets::Pane;
use crate::work::Update;

/// The messages that have no effects of their own.
pub(super) fn hear(model: &mut Model, msg: Msg) {
    match msg {
        Msg::Background(colour) => model.colours.background = Some(colour),
        Msg::Loaded(
            loaded @ (Loaded::Models(..) | Loaded::Presets(_) | Loaded::Themes(_) | Loaded::Inspection(..)),
        ) => match &mut model.dialog {
            Some(dialog) => dialog.receive(loaded),
            None => model.assist.receive(loaded, &model.shared),
        },
        Msg::Loaded(loaded) => {
            let (tab, shared) = model.current_mut();
            tab.receive(loaded, shared);
        }
        Msg::Crew(crew) => model.shared.crew = crew,
        Msg::Theme(theme) => model.theme = *theme,
        Msg::Edited(Ok(text)) => model.assist.replace_draft(&text),
        Msg::Edited(Err(error)) => model.say(Level::Error, error.with_hint()),
        Msg::Worker(update) => {
            if let Update::Event { job: None, event: Event::Note { level, text }, .. } = &update {
                match level {
                    Level::Error => model.say(
                        *level,
                        format!("{text} {}", model.shared.keymap.spell("Press {model} to choose a model.")),
                    ),
                    Level::Warning | Level::Success => model.say(*level, text.clone()),
                    _ => {}
                }
            }
            model.activity.hear(update, &model.shared);
        }
        Msg::Lander(Update::Event { lane, at, event, .. }) => {
            if let Event::Note { level: level @ (Level::Success | Level::Warning | Level::Error), text } = &event {
                model.say(*level, if lane.is_empty() { text.clone() } else { format!("{lane}: {text}") });
            }
            model.activity.hear(Update::Event { job: None, lane, at, event }, &model.shared);
        }
        Msg::Linked(repo) => {
            hear(model, Msg::Done(Ok(format!("Linked {repo}"))));
            model.tab = if model.tab == Tab::Assist { Tab::Assist } else { Tab::Lanes };
        }
        Msg::Done(result) => {
            if model.dialog.as_mut().is_some_and(Dialog::was_sent) && result.is_ok() {
                model.dialog = None;
            }
            model.ladder.edits += 1;
            match result {
                Ok(done) => model.say(Level::Success, done),
                Err(error) => model.say(Level::Error, error.with_hint()),
            }
        }
        Msg::Plan(trial, plan) if model.dialog.is_none() => {
            let shown = plan.effects.join("\n");
            model.open(Dialog::prompt(Purpose::Order { order: trial.after(&plan), shown }, ""));
        }
        Msg::Panel(title, text) if model.dialog.is_none() => model.open(Dialog::Panel(title, text, Pane::from_top())),
        Msg::Failed(cause) => model.say(Level::Error, cause),
        Msg::AwaitingLogin { url, code, warning } => {
            let words = format!(
                "Open this in a browser, on any machine, within five minutes.\nIt has to show {code}.\n{}",
                warning.unwrap_or_default()
            );
            model.open(Dialog::Login { url, words: words.trim_end().to_owned() });
        }
        Msg::Hub(hub) => {
            model.dialog.take_if(|dialog| matches!(dialog, Dialog::Login { .. }));
            (model.shared.hub, model.shared.logins) = (hub, model.shared.logins + 1);
        }
        Msg::HubLost(cause) => {
            model.shared.hub.iter_mut().for_each(|hub| hub.trouble = cause.as_ref().map(|error| error.kind));
            match cause {
                Some(error) if error.kind == ErrorKind::Unreachable => {
                    model.say(Level::Error, format!("{error} zz keeps trying."))
                }
                Some(error) => model.say(Level::Error, error.with_hint()),
                None => {
                    // So that what failed to load meanwhile is asked for again.
                    model.requested.retain(|load| Slot::from(load) == Slot::Hold);
                    model.say(Level::Success, "The hub answers again.");
                }
            }
        }
        _ => {}
    }
}

pub(super) fn grant(model: &mut Model, wish: Wish) -> Vec<Effect> {
    match wish {
        Wish::Link(folder) => model.open(Dialog::Link(Link::to(folder))),
        Wish::Land(repo) => return vec![Effect::Land(repo)],
        Wish::Work(repo) if model.shared.crew == Crew::Off => {
            let question =
                format!("{} takes the open tasks of {} while you carry on.", model.shared.author, repo.slug.name());
            let work = Effect::Work { repos: vec![*repo], jobs: model.shared.jobs };
            model.open(Dialog::confirm("Start an agent on it?".to_owned(), question, work));
        }
        Wish::Work(_) => {}
        Wish::Leave { is_over, is_for_another } => {
            model.assist.leave_the_ask(is_over);
            if model.tab == Tab::Assist && model.tabs.contains(&Tab::Unclaimed) && !is_for_another {
                model.tab = Tab::Unclaimed;
            }
        }
    }
    Vec::new()
}

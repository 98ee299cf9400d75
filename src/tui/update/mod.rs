//! How each message changes the model. Nothing here does I/O or waits.

mod input;
mod news;

use input::{click, paste, press, wheel};
use news::{grant, hear};

use super::dialogs::Dialog;
use super::messages::{Crew, Effect, Msg, Slot};
use super::model::{Model, Tab};
use crate::assist::News;

pub fn update(model: &mut Model, msg: Msg) -> Vec<Effect> {
    if matches!(msg, Msg::Key(_) | Msg::Click(_) | Msg::Wheel(..)) {
        model.status = None;
        model.shared.input_before = std::mem::replace(&mut model.shared.last_input, model.shared.now);
    }
    let mut effects = match msg {
        Msg::Key(key) => press(model, key),
        Msg::Paste(pasted) => {
            paste(model, &pasted);
            Vec::new()
        }
        Msg::Click(at) => click(model, at),
        Msg::Wheel(at, motion) => wheel(model, at, motion),
        Msg::Chat(News::Wish(wish)) => grant(model, wish),
        Msg::Chat(News::Farewell(words)) if model.tab != Tab::Assist => return update(model, Msg::Done(Ok(words))),
        Msg::Chat(news) => model.assist.hear(news, &model.shared).then_some(Effect::Bell).into_iter().collect(),
        Msg::Changed { changes, is_first } => {
            if is_first {
                model.shared.board.clear();
                model.protocol = Default::default();
            }
            let has_new_repos = changes.repos != model.shared.board.repos;
            let calls = model.shared.board.apply(changes);
            let steering = (has_new_repos && model.shared.crew == Crew::On).then(|| work(model));
            steering.into_iter().chain(calls.then_some(Effect::Bell)).collect()
        }
        other => {
            hear(model, other);
            Vec::new()
        }
    };
    effects.extend(request_loads(model));
    // They go first, as nothing is done after a quit.
    effects
        .splice(..0, model.assist.take_orders(model.tab == Tab::Assist, &model.shared).into_iter().map(Effect::Chat));
    effects
}

/// Asks for what the screen needs and has not asked for, and lets go of what it no longer needs.
fn request_loads(model: &mut Model) -> Vec<Effect> {
    let (tab, shared) = model.current_mut();
    let mut wanted = tab.wants(shared);
    wanted.extend(model.dialog.iter_mut().flat_map(Dialog::wants));
    let earlier = std::mem::replace(&mut model.requested, wanted);
    let is_idle = |slot: &Slot| model.requested.iter().all(|load| Slot::from(load) != *slot);
    let new = model.requested.iter().filter(|load| !earlier.contains(load)).cloned().map(Effect::Load);
    earlier.iter().map(Slot::from).filter(is_idle).map(Effect::Unload).chain(new).collect()
}

fn work(model: &Model) -> Effect {
    Effect::Work { repos: model.shared.board.repos.clone(), jobs: model.shared.jobs }
}

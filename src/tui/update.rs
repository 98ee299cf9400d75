//! How each message changes the model. Nothing here does I/O or waits.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::style::Style;
use ratatui_textarea::{TextArea, WrapMode};

use super::board::State;
use super::keys::{Action, action_for};
use super::model::{Effect, Model, Msg, Overlay, Prompt, Purpose, Tab};
use crate::forge::ops::{AskAnswer, AskPost};
use crate::protocol::{Event, Level, Task, Verdict};
use crate::text;
use crate::work::Update;

pub fn update(model: &mut Model, msg: Msg) -> Vec<Effect> {
    match msg {
        Msg::Key(key) => return press(model, key),
        Msg::Scroll(motion) if model.overlay.is_none() => return act(model, Action::Move(motion)),
        Msg::Scroll(_) => {}
        Msg::Paste(pasted) => {
            if let Some(Overlay::Prompt(prompt)) = &mut model.overlay {
                prompt.input.insert_str(text::printable(&pasted.replace("\r\n", "\n").replace('\r', "\n")));
            }
        }
        Msg::Tick(now) => model.shared.now = now,
        Msg::Changed(changes) => {
            model.shared.board.apply(changes);
            model.last_change = model.shared.now;
            model.protocol.catch_up(&model.shared);
            return refresh(model);
        }
        Msg::Transcript(lane, events) => model.lanes.add_to_transcript(&lane, events, &model.shared.theme),
        Msg::Diff(ask, files) => model.review.show(&ask, files, &model.shared),
        Msg::Worker(update) => {
            if let Update::Event { job: None, event: Event::Note { level: Level::Error, text }, .. } = &update {
                model.status = Some((Level::Error, text.clone()));
            }
            model.activity.hear(update, &model.shared);
        }
        Msg::Lander(Update::Event { lane, at, event, .. }) => {
            if let Event::Note { level, text } = &event
                && *level != Level::Info
            {
                model.status = Some((*level, format!("{lane}: {text}")));
            }
            model.activity.hear(Update::Event { job: None, lane, at, event }, &model.shared);
        }
        Msg::Lander(_) => {}
        Msg::Done(result) => {
            if let Some(Overlay::Prompt(prompt)) = &mut model.overlay
                && std::mem::take(&mut prompt.is_sent)
                && result.is_ok()
            {
                model.overlay = None;
            }
            model.status =
                Some(result.map_or_else(|error| (Level::Error, error.with_hint()), |done| (Level::Success, done)));
        }
        Msg::Failed(error) => model.status = Some((Level::Error, error.with_hint())),
    }
    Vec::new()
}

/// Loads what the tab in sight needs.
fn refresh(model: &mut Model) -> Vec<Effect> {
    match model.tab {
        Tab::Lanes => model.lanes.refresh(&model.shared),
        Tab::Review => model.review.refresh(&model.shared),
        Tab::Activity | Tab::Protocol => Vec::new(),
    }
}

fn press(model: &mut Model, key: KeyEvent) -> Vec<Effect> {
    model.status = None;
    let action = action_for(key, model.tab);
    match model.overlay.take() {
        None => action.map(|action| act(model, action)).unwrap_or_default(),
        Some(Overlay::ConfirmQuit) if action == Some(Action::Quit) || key.code == KeyCode::Char('y') => {
            vec![Effect::Quit]
        }
        Some(Overlay::Help | Overlay::ConfirmQuit) => Vec::new(),
        Some(Overlay::Prompt(mut prompt)) => {
            let effects = match (key.code, key.modifiers) {
                (KeyCode::Esc, _) | (KeyCode::Char('c'), KeyModifiers::CONTROL) => return Vec::new(),
                (KeyCode::Enter, KeyModifiers::NONE) => send(&mut prompt),
                (KeyCode::Char('j'), KeyModifiers::CONTROL) => {
                    prompt.input.insert_newline();
                    Vec::new()
                }
                _ => {
                    prompt.input.input(key);
                    Vec::new()
                }
            };
            model.overlay = Some(Overlay::Prompt(prompt));
            effects
        }
    }
}

fn send(prompt: &mut Prompt) -> Vec<Effect> {
    let text = prompt.input.lines().join("\n").trim().to_owned();
    if text.is_empty() || std::mem::replace(&mut prompt.is_sent, true) {
        return Vec::new();
    }
    vec![match &prompt.purpose {
        Purpose::NewAsk { repo, lane } => {
            Effect::Post(AskPost { lane: lane.clone(), ..AskPost::task(repo.clone(), &Task::new(text)) })
        }
        Purpose::RequestChanges { ticket, follow_up } => Effect::Answer(AskAnswer {
            ticket: ticket.clone(),
            verdict: Verdict::Deny,
            reason: text,
            follow_up: *follow_up,
        }),
    }]
}

fn open_prompt(model: &mut Model, purpose: Option<Purpose>) {
    let mut input = TextArea::default();
    input.set_wrap_mode(WrapMode::WordOrGlyph);
    input.set_cursor_line_style(Style::new());
    model.overlay = purpose.map(|purpose| Overlay::Prompt(Box::new(Prompt { purpose, input, is_sent: false })));
}

fn act(model: &mut Model, action: Action) -> Vec<Effect> {
    let position = model.tabs.iter().position(|tab| *tab == model.tab).unwrap_or(0);
    let mut effects = Vec::new();
    match action {
        Action::Tab(number) => model.tab = model.tabs.get(number).copied().unwrap_or(model.tab),
        Action::NextTab => return act(model, Action::Tab((position + 1) % model.tabs.len())),
        Action::PreviousTab => return act(model, Action::Tab((position + model.tabs.len() - 1) % model.tabs.len())),
        Action::Help => model.overlay = Some(Overlay::Help),
        Action::Quit if model.activity.running() > 0 => model.overlay = Some(Overlay::ConfirmQuit),
        Action::Quit => return vec![Effect::Quit],
        Action::Suspend => return vec![Effect::Suspend],
        Action::Copy => return vec![Effect::Copy(text_of_tab(model))],
        Action::NewAsk => {
            let selected = model.lanes.current(&model.shared).map(|(_, step)| &step.repo);
            let repo = selected.or(model.shared.board.repos.first().map(|repo| &repo.slug)).cloned();
            let lane = model.lanes.open_lane(&model.shared).filter(|_| model.tab == Tab::Lanes);
            open_prompt(model, repo.map(|repo| Purpose::NewAsk { repo, lane }));
        }
        Action::ShowReview => {
            let selected = model.lanes.current(&model.shared).filter(|(row, _)| row.state == State::NeedsReview);
            effects = model.review.select(selected.map(|(_, step)| step));
            model.tab = Tab::Review;
        }
        Action::Approve => return approve(model),
        Action::SendBack | Action::Reject => {
            let follow_up = action == Action::SendBack;
            open_prompt(
                model,
                model.review.on_screen(&model.shared).map(|ticket| Purpose::RequestChanges { ticket, follow_up }),
            );
        }
        _ => match model.tab {
            Tab::Activity => model.activity.act(action),
            Tab::Lanes => effects = model.lanes.act(action, &model.shared),
            Tab::Protocol => model.protocol.act(action, &model.shared),
            Tab::Review => effects = model.review.act(action, &model.shared),
        },
    }
    effects.extend(refresh(model));
    effects
}

fn approve(model: &Model) -> Vec<Effect> {
    let Some(ticket) = model.review.on_screen(&model.shared) else { return Vec::new() };
    let land = model.shared.board.repo(&ticket.repo).map(|repo| Effect::Land(Box::new(repo.clone())));
    let answer = AskAnswer { ticket, verdict: Verdict::Grant, reason: String::new(), follow_up: false };
    [Effect::Answer(answer)].into_iter().chain(land).collect()
}

fn text_of_tab(model: &Model) -> String {
    match model.tab {
        Tab::Activity => model.activity.text(),
        Tab::Lanes => model.lanes.text(&model.shared),
        Tab::Protocol => model.protocol.text(&model.shared),
        Tab::Review => model.review.text(),
    }
}

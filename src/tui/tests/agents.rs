use std::sync::Arc;

use super::fixture::App;
use crate::protocol::{AskStatus, LaneId};
use crate::runtime::{ActiveProject, Change, Health, Overview, Row, Run};
use crate::tui::messages::Effect;
use crate::tui::tabs::{Command, Seen};
use crate::tui::theme::Role;
use crate::tui::widgets::lines;

pub fn seen(words: &str, lane: Option<LaneId>) -> Seen {
    let run = |id: &str, status| Run {
        id: id.into(),
        agent: "nightly".into(),
        egress: false,
        status,
        attempts: 1,
        result: words.into(),
        description: "nightly: agent.nightly.scheduled".into(),
        at: "2027-01-05T02:30:00Z".parse().unwrap(),
        lane: Some(id.into()),
    };
    let (runs, powers) =
        (vec![run("stuck3", AskStatus::Stuck), run("done33", AskStatus::Completed)], vec![("tools", "grep".into())]);
    let row = |slug: &str, change, last: Option<Run>| Row {
        slug: slug.into(),
        name: words.into(),
        description: words.into(),
        is_active: last.is_some(),
        change,
        next: last.as_ref().map(|_| "2027-01-06T02:30:00Z".parse().unwrap()),
        last,
        powers: powers.clone(),
    };
    let mut overview = Overview {
        rows: vec![row("nightly", None, Some(runs[0].clone())), row("triage", Some(Change::New), None)],
        changes: [("agents/triage.md".into(), Change::New)].into(),
        new_powers: vec![("triage".into(), vec![("tools", format!("bash {words}"))])],
        draft_revision: "b3:draft".into(),
        runs,
        ..Overview::default()
    };
    overview.status.status = Health::Running;
    overview.status.active_project =
        Some(ActiveProject { revision_id: "b3:0123456789abcdef".into(), agents: Vec::new() });
    Seen {
        overview: Arc::new(overview),
        transcript: lane.map(|lane| (lane.clone(), lines(&format!("Of {lane}"), Role::Text))),
    }
}

#[test]
fn a_reload_shows_new_powers_first_and_activates_only_the_drafts_that_were_shown() {
    let mut app = App::new("Tidy");
    assert!(app.press("9 enter j").shows("Of done33") && app.press("esc R").shows("tools     bash"));
    let effects = app.send(crate::tui::messages::Msg::Key(crossterm::event::KeyCode::Char('y').into()));
    assert!(matches!(&effects[..], [Effect::Agents(_, Command::Reload(revision))] if revision == "b3:draft"));
    assert!(app.press("j x").shows("triage is disabled, or has not been activated"));
}

//! A project's standing agents: how their runtime is, what differs in their drafts, and their runs.

use std::sync::Arc;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::{Outcome, TabView};
use crate::error::Result;
use crate::protocol::{AskId, AskStatus, LaneId, Timestamp};
use crate::runtime::{Health, Overview, Place, Row, Run, Severity, short_revision};
use crate::text;
use crate::tui::dialogs::Dialog;
use crate::tui::keys::Action;
use crate::tui::messages::{Effect, Load, Loaded};
use crate::tui::model::{Shared, Target};
use crate::tui::theme::Role;
use crate::tui::widgets::{List, Pane, WIDE, failure, heading, lines, notice, panel, plain_text, spread, wrap};

const SUMMARY_ROWS: usize = 5;
const POWERS_SHOWN: usize = 3;

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    Run(String),
    Retry(String),
    /// Only if the drafts are still this revision, which the user has seen.
    Reload(String),
    Up,
    Down,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Seen {
    pub overview: Arc<Overview>,
    pub transcript: Option<(LaneId, Vec<Line<'static>>)>,
}

#[derive(Default)]
pub struct Agents {
    pub place: Option<Place>,
    seen: Option<Result<Seen>>,
    agents: List,
    runs: List,
    /// The selections stay on these as others come and go. With a run, the keys are for the runs.
    agent: Option<String>,
    run: Option<AskId>,
    pane: Pane,
}

fn look_of(run: &Run) -> (&'static str, Role) {
    match run.status {
        AskStatus::Completed => ("✓", Role::Success),
        AskStatus::Stuck => ("!", Role::Error),
        AskStatus::Claimed => ("◐", Role::Accent),
        _ if run.attempts > 0 => ("↻", Role::Warning),
        _ => ("·", Role::Muted),
    }
}

fn when(time: Timestamp, shared: &Shared) -> String {
    let is_soon = time.duration_since(shared.now).as_secs() < 6 * 86_400;
    shared.zone.to_datetime(time).strftime(if is_soon { "%a %H:%M" } else { "%Y-%m-%d" }).to_string()
}

fn agent_row(overview: &Overview, row: &Row, width: usize, shared: &Shared) -> Line<'static> {
    let is_stuck = overview.status.dispatch.iter().flat_map(|work| &work.stuck).any(|it| it.agent == row.slug);
    let (mark, role) =
        if is_stuck { ("!", Role::Error) } else { row.last.as_ref().map_or((" ", Role::Muted), look_of) };
    let note = row.change.map(|change| change.to_string()).or((!row.is_active).then(|| "disabled".to_owned()));
    let left = Line::from(vec![
        Span::styled(format!("{mark} "), role),
        Span::styled(text::headline(&row.slug, 100), if row.is_active { Role::Text } else { Role::Muted }),
        Span::styled(note.map(|note| format!("  {note}")).unwrap_or_default(), Role::Attention),
    ]);
    spread(left, Span::styled(row.next.map(|next| when(next, shared)).unwrap_or_default(), Role::Muted).into(), width)
}

fn run_row(run: &Run, width: usize, shared: &Shared) -> Line<'static> {
    let ((mark, role), event) = (look_of(run), run.description.split_once(": ").unwrap_or_default().1);
    let left = vec![Span::styled(format!("{mark} {:<10}", run.state()), role), Span::raw(text::headline(event, 100))];
    spread(left.into(), Span::styled(shared.age(run.at), Role::Muted).into(), width)
}

fn labelled(label: &str, value: &str, role: Role) -> Line<'static> {
    vec![Span::styled(format!("{label:<10}"), Role::Muted), Span::styled(text::headline(value, 600), role)].into()
}

fn summary(overview: &Overview, shared: &Shared) -> Vec<Line<'static>> {
    let (status, spell) = (&overview.status, |words| shared.keymap.spell(words));
    let (role, next) = match status.status {
        Health::Running => (Role::Success, ""),
        Health::Stopping => (Role::Warning, ""),
        Health::Degraded => (Role::Error, ""),
        _ if status.active_project.is_none() => (Role::Warning, " · no revision is active"),
        _ => (Role::Warning, " · press {runtime} to start it"),
    };
    let mut first = labelled("runtime", &status.status.to_string(), role);
    let revision = status.active_project.as_ref().map(|it| format!(" · revision {}", short_revision(&it.revision_id)));
    first.push_span(Span::styled(format!("{}{}", revision.unwrap_or_default(), spell(next)), Role::Muted));
    let mut rows = vec![first];
    rows.extend(status.detail.iter().map(|detail| labelled("", detail, Role::Warning)));
    let (files, errors) = (Vec::from_iter(overview.changes.keys().cloned()), overview.errors().count());
    rows.extend((!files.is_empty() || errors > 0).then(|| match errors {
        0 => labelled(
            "drafts",
            &format!("{}{}", spell("press {reload} to activate "), text::some_of(&files)),
            Role::Attention,
        ),
        _ => labelled(
            "drafts",
            &format!(
                "{}, first {}",
                text::count(errors, "error"),
                overview.errors().map(ToString::to_string).next().unwrap_or_default()
            ),
            Role::Error,
        ),
    }));
    let counts = status.dispatch.iter().flat_map(|work| [("runs", work.runs), ("egress", work.egress)]);
    let counts = counts.filter(|(_, counts)| *counts != Default::default());
    rows.extend(counts.map(|(label, counts)| labelled(label, &counts.to_string(), Role::Text)));
    rows
}

fn card(overview: &Overview, row: &Row, shared: &Shared) -> Vec<Line<'static>> {
    let mut rows = vec![labelled("about", &row.description, Role::Text)];
    let next = row.next.map(|next| ("next run", when(next, shared)));
    let facts = row.powers.iter().cloned().chain(next).filter(|(_, value)| !value.is_empty());
    rows.extend(facts.map(|(label, value)| labelled(label, &value, Role::Text)));
    let setbacks =
        overview.status.dispatch.iter().flat_map(|work| [("stuck", &work.stuck), ("retrying", &work.retrying)]);
    for (label, setbacks) in setbacks {
        let own = setbacks.iter().filter(|it| it.agent == row.slug);
        rows.extend(own.map(|it| labelled(label, &format!("{}: {}", it.description, it.reason), Role::Warning)));
    }
    for problem in overview.problems.iter().filter(|problem| problem.file == format!("agents/{}.md", row.slug)) {
        let role = if problem.severity == Severity::Error { Role::Error } else { Role::Warning };
        let words = format!("line {}: {} {}", problem.line, problem.message, problem.hint);
        rows.push(labelled(&problem.severity.to_string(), &words, role));
    }
    rows
}

/// A reload is the user's acceptance, so what is new is shown first.
fn reload(overview: &Overview, effect: Effect) -> Outcome {
    if overview.new_powers.is_empty() || overview.errors().next().is_some() {
        return effect.into();
    }
    if overview.new_powers.len() > POWERS_SHOWN {
        return Outcome::Refuse("Many agents would get new powers. Run `zz reload`, which lists them.".to_owned());
    }
    let agent = |(slug, powers): &(String, Vec<(&str, String)>)| {
        let powers = powers.iter().filter(|(_, value)| !value.is_empty());
        format!("{slug}\n{}", powers.map(|(label, value)| format!("  {label:<10}{value}\n")).collect::<String>())
    };
    Outcome::Open(Dialog::confirm(
        "Activate these agents?".to_owned(),
        overview.new_powers.iter().map(agent).collect(),
        effect,
    ))
}

impl Agents {
    fn overview(&self) -> Option<&Overview> {
        Some(&self.seen.as_ref()?.as_ref().ok()?.overview)
    }

    fn row(&self) -> Option<&Row> {
        self.overview()?.rows.get(self.agents.selected)
    }

    /// None, while those of another agent are all that has been loaded.
    fn runs(&self) -> &[Run] {
        let runs = self.overview().map_or(&[][..], |overview| &overview.runs);
        if runs.first().map(|run| &run.agent) == self.row().map(|row| &row.slug) { runs } else { &[] }
    }

    fn open_run(&self) -> Option<&Run> {
        self.runs().get(self.runs.selected).filter(|_| self.run.is_some())
    }

    fn detail(&self, shared: &Shared) -> Option<(String, Vec<Line<'static>>)> {
        let (seen, row) = (self.seen.as_ref()?.as_ref().ok()?, self.row()?);
        let Some(run) = self.open_run() else { return Some((row.name.clone(), card(&seen.overview, row, shared))) };
        let transcript = seen.transcript.as_ref().filter(|(lane, _)| Some(lane) == run.lane.as_ref());
        let waiting = || if run.lane.is_none() { lines(&run.result, look_of(run).1) } else { Vec::new() };
        Some((format!("{} · {}", run.id, run.state()), transcript.map_or_else(waiting, |(_, lines)| lines.clone())))
    }

    fn command(&self, action: Action) -> Option<Outcome> {
        let (place, overview) = (self.place.clone()?, self.overview()?);
        let effect = |command| Effect::Agents(Box::new(place), command);
        Some(match (action, self.row()) {
            (Action::Reload, _) => reload(overview, effect(Command::Reload(overview.draft_revision.clone()))),
            (Action::Runtime, _) if matches!(overview.status.status, Health::Stopped | Health::Stale) => {
                effect(Command::Up).into()
            }
            (Action::Runtime, _) => {
                let question = "Runs have a moment to finish, and the queue is kept.".to_owned();
                Outcome::Open(Dialog::confirm("Stop the runtime?".to_owned(), question, effect(Command::Down)))
            }
            (Action::RunNow, Some(row)) if !row.is_active => {
                Outcome::Refuse(format!("{} is disabled, or has not been activated.", row.slug))
            }
            (Action::RunNow, Some(row)) => effect(Command::Run(row.slug.clone())).into(),
            (Action::Retry, Some(row)) => {
                effect(Command::Retry(self.open_run().map_or(row.slug.clone(), |run| run.id.to_string()))).into()
            }
            _ => return None,
        })
    }
}

impl TabView for Agents {
    fn act(&mut self, action: Action, _: &Shared) -> Outcome {
        if let Some(outcome) = self.command(action) {
            return outcome;
        }
        let (agents, runs) = (self.overview().map_or(0, |overview| overview.rows.len()), self.runs().len());
        let mut is_in_runs = self.run.is_some();
        match action {
            Action::Scroll(motion) => {
                self.pane.scroll(motion);
                return Outcome::Nothing;
            }
            Action::Open => is_in_runs = true,
            Action::Back => is_in_runs = false,
            Action::Point(at) => is_in_runs = self.runs.act(Action::Select(at), runs),
            Action::Move(_) if is_in_runs => drop(self.runs.act(action, runs)),
            _ if self.agents.act(action, agents) => (is_in_runs, self.runs.selected) = (false, 0),
            _ => return Outcome::Nothing,
        }
        self.agent = self.row().map(|row| row.slug.clone());
        self.run = self.runs().get(self.runs.selected).filter(|_| is_in_runs).map(|run| run.id.clone());
        self.pane = if self.run.is_some() { Pane::default() } else { Pane::from_top() };
        Outcome::Nothing
    }

    fn wants(&mut self, _: &Shared) -> Vec<Load> {
        let (agent, lane) = (self.agent.clone(), self.open_run().and_then(|run| run.lane.clone()));
        Vec::from_iter(self.place.clone().map(|place| Load::Agents { place, agent, lane }))
    }

    fn receive(&mut self, loaded: Loaded, _: &Shared) {
        let Loaded::Agents(seen) = loaded else { return };
        self.seen = Some(seen);
        let rows = self.overview().map_or(&[][..], |overview| &overview.rows);
        self.agents.selected = rows.iter().position(|row| Some(&row.slug) == self.agent.as_ref()).unwrap_or(0);
        let kept = self.runs().iter().position(|run| Some(&run.id) == self.run.as_ref());
        self.runs.selected = kept.unwrap_or(0);
        if self.run.take_if(|_| kept.is_none()).is_some() || self.agent.is_none() {
            self.pane = Pane::from_top();
        }
    }

    fn hints(&self, _: &Shared) -> Vec<Action> {
        let is_stuck = self.overview().iter().flat_map(|it| &it.status.dispatch).any(|work| !work.stuck.is_empty());
        let first = [if self.run.is_some() { Action::Back } else { Action::Open }, Action::RunNow, Action::Reload];
        first.into_iter().chain(is_stuck.then_some(Action::Retry)).chain([Action::Runtime]).collect()
    }

    fn text(&self, shared: &Shared) -> String {
        plain_text(self.detail(shared).unwrap_or_default().1)
    }

    fn view(&self, frame: &mut Frame<'_>, area: Rect, shared: &Shared) {
        let Some(overview) = self.overview() else {
            let inside = panel(frame, area, heading("Standing agents"), true);
            return match &self.seen {
                Some(Err(error)) => failure(frame, inside, error),
                _ => notice(frame, inside, shared.loading("Reading the agents…")),
            };
        };
        let summary = summary(overview, shared);
        let height =
            summary.iter().map(|line| wrap(line, area.width.saturating_sub(4).into(), 10).len()).sum::<usize>();
        let height = Constraint::Length(height.min(SUMMARY_ROWS) as u16 + 2);
        let [top, rest] = Layout::vertical([height, Constraint::Fill(1)]).areas(area);
        let inside = panel(frame, top, heading("Standing agents"), false);
        Pane::from_top().draw(frame, inside, &summary, 10);

        let width = Constraint::Length(if area.width >= WIDE { 48 } else { area.width * 2 / 5 });
        let [lists, detail] = Layout::horizontal([width, Constraint::Fill(1)]).areas(rest);
        let height = (overview.rows.len().min(1000) as u16 + 2).min(lists.height / 2).max(3);
        let [agents, runs] = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(lists);
        let inside = panel(frame, agents, heading("Agents"), self.run.is_none());
        self.agents.draw(frame, inside, overview.rows.len(), shared, |at| {
            agent_row(overview, &overview.rows[at], inside.width.into(), shared)
        });
        let (inside, recent) = (panel(frame, runs, heading("Runs"), self.run.is_some()), self.runs());
        if recent.is_empty() && overview.runs.is_empty() {
            notice(frame, inside, &shared.keymap.spell("None yet. Press {run_now} to run it now."));
        }
        self.runs.draw_with(frame, inside, (recent.len(), Action::Point), shared, |at| {
            run_row(&recent[at], inside.width.into(), shared)
        });
        let (title, rows) = self.detail(shared).unwrap_or_default();
        shared.on(detail, Target::SidePane);
        let inside = panel(frame, detail, heading(&title), false);
        self.pane.draw(frame, inside, &rows, if self.run.is_some() { 2 } else { 10 });
    }
}

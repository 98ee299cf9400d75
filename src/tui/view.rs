//! The frame around the tabs: header, status, footer and dialogs.

use std::time::Duration;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Clear;

use super::board::State;
use super::dialogs::{Dialog, key_hint};
use super::keys::Action;
use super::messages::Crew;
use super::model::{Model, Shared, Status, Tab, Target};
use super::theme::Role;
use super::widgets::{draw_rows, wrap};
use crate::protocol::Level;
use crate::text;

/// Good news goes by itself. The rest stays until a key is pressed.
const NEWS_LIFE: Duration = Duration::from_secs(4);
const STATUS_ROWS: usize = 4;
const SPARK_HOURS: usize = 8;

pub fn view(model: &Model, frame: &mut Frame<'_>) {
    let shared = &model.shared;
    shared.targets.borrow_mut().clear();
    shared.stale_in.set(None);
    let banner_rows = Constraint::Length(model.banner.is_some().into());
    let [header, banner, body, footer] =
        Layout::vertical([Constraint::Length(1), banner_rows, Constraint::Fill(1), Constraint::Length(1)])
            .areas(frame.area());
    view_header(model, frame, header);
    draw_rows(frame, banner, model.banner.iter().map(|banner| Line::styled(format!(" {banner}"), Role::Warning)));
    model.current().view(frame, body, shared);
    // A dialog shows its own keys.
    if model.dialog.is_none() {
        view_footer(model, frame, footer.inner(Margin::new(1, 0)));
    }
    let preview = match &model.dialog {
        Some(Dialog::Picker(picker)) => picker.preview(),
        _ => None,
    };
    if let Some(dialog) = &model.dialog {
        let area = frame.area();
        if preview.is_none() {
            frame.buffer_mut().set_style(area, Style::reset().patch(Role::Border));
        }
        shared.targets.borrow_mut().clear();
        dialog.view(frame, area, model.tab, shared);
    }
    model.status.iter().filter(|_| model.query.is_none()).for_each(|status| view_status(status, frame, shared));
    preview.unwrap_or(&model.theme).paint(frame.buffer_mut(), model.colours);
}

/// What needs a person: each count with its word.
fn needs(shared: &Shared) -> impl Iterator<Item = (String, Role)> {
    let kinds = [
        (State::Stuck, "stuck", Role::Error),
        (State::Waiting, "waiting", Role::Warning),
        (State::Review, "to review", Role::Attention),
    ];
    let counts = kinds.map(|(state, word, role)| (shared.board.in_state(state).len(), word, role));
    counts.into_iter().filter(|(count, ..)| *count > 0).map(|(count, word, role)| (format!("{count} {word}"), role))
}

/// The terminal's title. None of it is anyone else's text.
pub fn title(model: &Model) -> String {
    let asking = model.assist.is_asking().then(|| "a question".to_owned());
    ["zz".to_owned()]
        .into_iter()
        .chain(asking)
        .chain(needs(&model.shared).map(|(words, _)| words))
        .collect::<Vec<_>>()
        .join(" · ")
}

/// Draws `items` from the left of `area` for as long as they fit, and returns what is left of it.
fn clickable(
    frame: &mut Frame<'_>,
    mut area: Rect,
    items: impl Iterator<Item = (Line<'static>, Action)>,
    shared: &Shared,
) -> Rect {
    for (line, action) in items {
        let Some(width) = u16::try_from(line.width()).ok().filter(|width| *width <= area.width) else { break };
        shared.on(Rect { width, ..area }, Target::Click(action));
        draw_rows(frame, Rect { width, ..area }, [line]);
        (area.x, area.width) = (area.x + width, area.width - width);
    }
    area
}

/// Draws the last of `pieces` that fit at the right of `area`, and returns what is left of it.
fn at_right(frame: &mut Frame<'_>, area: Rect, pieces: &[Span<'static>]) -> Rect {
    let joined = |from: usize| {
        Line::from_iter(
            pieces[from..].iter().flat_map(|piece| [Span::styled(" · ", Role::Border), piece.clone()]).skip(1),
        )
    };
    let line = (0..pieces.len()).map(joined).find(|line| line.width() < area.width.into()).unwrap_or_default();
    let width = area.width - line.width() as u16;
    draw_rows(frame, area, [line.right_aligned()]);
    Rect { width, ..area }
}

fn view_header(model: &Model, frame: &mut Frame<'_>, area: Rect) {
    let shared = &model.shared;
    let all_named = 10 + model.tabs.iter().map(|tab| tab.to_string().len() + 4).sum::<usize>();
    let label = |(at, &tab): (usize, &Tab)| {
        let (number, name) =
            if tab == model.tab { (Role::CurrentTab, Role::CurrentTab) } else { (Role::Muted, Role::Text) };
        let is_named = tab == model.tab || usize::from(area.width) >= all_named;
        let mut label = Line::from(Span::styled(format!(" {} ", at + 1), number));
        label.extend(is_named.then(|| Span::styled(format!("{tab} "), name)));
        let waiting = Some(shared.board.in_state(State::Review).len()).filter(|count| *count > 0 && tab == Tab::Review);
        label
            .extend(waiting.map(|count| {
                Span::styled(format!("●{count} "), if tab == model.tab { name } else { Role::Attention })
            }));
        let sign = (tab == Tab::Assist && tab != model.tab).then(|| model.assist.sign(shared)).flatten();
        label.extend(sign.map(|(sign, role)| Span::styled(format!("{sign} "), role)));
        (label, Action::Tab(at))
    };
    let logo = (Span::styled(" zz ", Role::Key).into(), Action::Help);
    let rest = clickable(frame, area, [logo].into_iter().chain(model.tabs.iter().enumerate().map(label)), shared);
    let muted = |text: &str| Span::styled(text::headline(text, 32), Role::Muted);
    let mut pieces =
        Vec::from_iter((shared.crew == Crew::On && !shared.author.is_empty()).then(|| muted(&shared.author)));
    match &shared.board.repos[..] {
        [] => {}
        [repo] => pieces
            .extend([muted(&repo.settings.branch), Span::styled(text::headline(repo.slug.name(), 24), Role::Heading)]),
        repos => pieces.push(muted(&text::count(repos.len(), "repo"))),
    }
    pieces.extend(shared.hub.as_ref().map(|hub| match &hub.me {
        _ if hub.trouble == Some(crate::error::ErrorKind::Unauthorized) => Span::styled("login ended", Role::Error),
        _ if hub.trouble.is_some() => Span::styled("hub lost", Role::Error),
        Some(me) => muted(&format!("{} on hub", me.short())),
        None => muted("logged out"),
    }));
    pieces.extend(match shared.crew {
        Crew::Off => None,
        Crew::Stopping => Some(Span::styled("stopping…", Role::Warning)),
        Crew::On => Some(Span::styled(format!("{}/{} working", model.activity.running(), shared.jobs), Role::Accent)),
    });
    at_right(frame, Rect { width: rest.width.saturating_sub(1), ..rest }, &pieces);
}

fn view_footer(model: &Model, frame: &mut Frame<'_>, area: Rect) {
    let shared = &model.shared;
    if let Some(query) = &model.query {
        let [mark, typed] = Layout::horizontal([Constraint::Length(2), Constraint::Fill(1)]).areas(area);
        draw_rows(frame, mark, [Line::styled("/", Role::Key)]);
        return query.draw(frame, typed, true);
    }
    let hint = |action| {
        shared
            .keymap
            .hint(action, model.is_in_composer())
            .map(|(key, word)| (Line::from_iter(key_hint(&key, &word)), action))
    };
    let needs = needs(shared).map(|(words, role)| Span::styled(words, role));
    let pieces: Vec<_> = landings(shared).filter(|_| area.width >= 120).into_iter().chain(needs).collect();
    // The keys matter more than counts that the tabs show too.
    let room = if area.width >= 100 || model.tab != Tab::Review { at_right(frame, area, &pieces) } else { area };
    let help = hint(Action::Help).map_or(0, |(line, _)| line.width() as u16);
    let hints = model.current().hints(shared).into_iter().filter_map(hint);
    let rest = clickable(frame, Rect { width: room.width.saturating_sub(help), ..room }, hints, shared);
    clickable(
        frame,
        Rect { width: room.right() - rest.x, ..rest },
        [Action::Help, Action::Quit].into_iter().filter_map(hint),
        shared,
    );
}

/// How many changes landed in each of the last hours.
fn landings(shared: &Shared) -> Option<Span<'static>> {
    let mut hours = [0_usize; SPARK_HOURS];
    let ago = shared.board.feed.landings.iter().rev().map(|at| shared.since(*at).as_secs() as usize / 3600);
    ago.take_while(|ago| *ago < SPARK_HOURS).for_each(|ago| hours[SPARK_HOURS - 1 - ago] += 1);
    let most = hours.into_iter().max().filter(|most| *most > 0)?;
    let bars: String =
        hours.iter().map(|count| ['▁', '▂', '▃', '▄', '▅', '▆', '▇'][(count * 6).div_ceil(most)]).collect();
    Some(Span::styled(format!("landed/h {bars}"), Role::Muted))
}

/// Over the footer, and upwards if it is long.
fn view_status(status: &Status, frame: &mut Frame<'_>, shared: &Shared) {
    let mark = match status.level {
        Level::Warning | Level::Error => "! ",
        _ if shared.since(status.at) >= NEWS_LIFE => return,
        level => {
            shared.redraw_in(NEWS_LIFE - shared.since(status.at));
            if level == Level::Success { "✓ " } else { "· " }
        }
    };
    let words = text::printable(&text::abridge(&status.text, 1000)).replace('\n', " ");
    let line = Span::styled(format!(" {mark}{words}"), Role::from(status.level)).into();
    let rows = wrap(&line, frame.area().width.into(), 3);
    let height = Constraint::Length(rows.len().min(STATUS_ROWS) as u16);
    let [_, area] = Layout::vertical([Constraint::Fill(1), height]).areas(frame.area());
    frame.render_widget(Clear, area);
    shared.on(area, Target::SidePane);
    draw_rows(frame, area, rows);
}

//! The frame around the tabs: header, footer and overlays.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Paragraph};

use super::board::State;
use super::keys::bindings;
use super::model::{Model, Overlay, Prompt, Purpose, Tab};
use super::theme::Theme;
use super::widgets::{Pane, lines, panel};
use crate::text;

pub fn view(model: &Model, frame: &mut Frame<'_>) {
    let (shared, width) = (&model.shared, usize::from(frame.area().width));
    let status = model
        .status
        .as_ref()
        .map(|(level, text)| lines(&text::headline(text, 400), shared.theme.level(*level)))
        .unwrap_or_default();
    let status_rows = status.first().map_or(0, |line| line.width().div_ceil(width.saturating_sub(12).max(1)).min(3));
    let heights = [1, u16::from(model.banner.is_some())].map(Constraint::Length);
    let [header, banner, body, notice, footer] = Layout::vertical([
        heights[0],
        heights[1],
        Constraint::Fill(1),
        Constraint::Length(status_rows as u16),
        Constraint::Length(1),
    ])
    .areas(frame.area());
    two_sided(frame, header, tab_bar(model), place(model));
    frame.render_widget(
        Line::styled(format!(" {}", model.banner.as_deref().unwrap_or_default()), shared.theme.warning),
        banner,
    );
    match model.tab {
        Tab::Activity => model.activity.view(frame, body, shared),
        Tab::Lanes => model.lanes.view(frame, body, shared),
        Tab::Protocol => model.protocol.view(frame, body, shared),
        Tab::Review => model.review.view(frame, body, shared),
    }
    Pane::from_top().draw(frame, notice.inner(ratatui::layout::Margin::new(1, 0)), &status, 0);
    let keys =
        bindings(model.tab).filter(|binding| !binding.word.is_empty()).map(|binding| (binding.shown, binding.word));
    two_sided(frame, footer, key_hints(keys, &shared.theme), needs(model));
    match &model.overlay {
        Some(Overlay::Help) => help(frame, model),
        Some(Overlay::ConfirmQuit) => confirm_quit(frame, model),
        Some(Overlay::Prompt(prompt)) => ask_for_text(frame, prompt, &shared.theme),
        None => {}
    }
}

/// The right side is left out where there is no room for both.
fn two_sided(frame: &mut Frame<'_>, area: Rect, left: Line<'_>, right: Line<'_>) {
    if left.width() + right.width() <= usize::from(area.width) {
        frame.render_widget(right.right_aligned(), area);
    }
    frame.render_widget(left, area);
}

fn tab_bar(model: &Model) -> Line<'static> {
    let theme = &model.shared.theme;
    let mut bar = Line::from(Span::styled(" zz ", theme.key));
    for (at, &tab) in model.tabs.iter().enumerate() {
        let waiting = if tab == Tab::Review { model.shared.board.count(State::NeedsReview) } else { 0 };
        bar.push_span(Span::styled(
            format!(" {} {tab} ", at + 1),
            if tab == model.tab { theme.current_tab } else { Default::default() },
        ));
        bar.spans.extend((waiting > 0).then(|| Span::styled(format!("●{waiting} "), theme.attention)));
    }
    bar
}

fn place(model: &Model) -> Line<'static> {
    let shared = &model.shared;
    let repos = match &shared.board.repos[..] {
        [repo] => format!("{} · {}", repo.slug.name(), text::headline(&repo.settings.branch, 20)),
        repos => text::count(repos.len(), "repo"),
    };
    let jobs = (shared.jobs > 0).then(|| format!(" · {}/{} busy", model.activity.running(), shared.jobs));
    Line::styled(format!("{repos}{} ", jobs.unwrap_or_default()), shared.theme.muted)
}

fn needs(model: &Model) -> Line<'static> {
    let (board, theme) = (&model.shared.board, &model.shared.theme);
    let counts = [
        (State::Stuck, "stuck", theme.error),
        (State::Waiting, "waiting", theme.warning),
        (State::NeedsReview, "to review", theme.attention),
    ];
    let present = counts.into_iter().filter(|(state, ..)| board.count(*state) > 0);
    present.map(|(state, word, look)| Span::styled(format!(" {} {word} ", board.count(state)), look)).collect()
}

fn key_hints<'a>(keys: impl IntoIterator<Item = (&'a str, &'a str)>, theme: &Theme) -> Line<'static> {
    let hint =
        |(key, word)| [Span::styled(format!(" {key}"), theme.key), Span::styled(format!(" {word} "), theme.muted)];
    keys.into_iter().flat_map(hint).collect()
}

fn dialog(frame: &mut Frame<'_>, title: &str, rows: usize, theme: &Theme) -> Rect {
    let area = frame.area().centered(Constraint::Length(72), Constraint::Length(rows as u16 + 2));
    frame.render_widget(Clear, area);
    panel(frame, area, title, theme)
}

fn help(frame: &mut Frame<'_>, model: &Model) {
    let theme = &model.shared.theme;
    let rows: Vec<_> = bindings(model.tab)
        .map(|binding| Line::from(vec![Span::styled(text::pad(binding.shown, 7), theme.key), Span::raw(binding.help)]))
        .collect();
    let inside = dialog(frame, &format!("Keys · {}", model.tab), rows.len(), theme);
    frame.render_widget(Paragraph::new(rows), inside);
}

fn confirm_quit(frame: &mut Frame<'_>, model: &Model) {
    let theme = &model.shared.theme;
    let inside = dialog(frame, "Quit?", 3, theme);
    let question = format!(
        "{} will stop. Work is saved, and goes back in the queue.",
        text::count(model.activity.running(), "job")
    );
    frame.render_widget(
        Paragraph::new(vec![question.into(), Line::default(), key_hints([("q", "quit"), ("esc", "stay")], theme)]),
        inside,
    );
}

fn ask_for_text(frame: &mut Frame<'_>, prompt: &Prompt, theme: &Theme) {
    let title = match &prompt.purpose {
        Purpose::NewAsk { repo, .. } => format!("New task for {}", repo.name()),
        Purpose::RequestChanges { follow_up: true, .. } => "What should the agent change?".to_owned(),
        Purpose::RequestChanges { .. } => "Why is it rejected? Its Lane will close".to_owned(),
    };
    let inside = dialog(frame, &title, 7, theme);
    let [input, hints] = Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(inside);
    if !input.is_empty() {
        frame.render_widget(&prompt.input, input);
    }
    frame.render_widget(key_hints([("enter", "send"), ("ctrl+j", "new line"), ("esc", "cancel")], theme), hints);
}

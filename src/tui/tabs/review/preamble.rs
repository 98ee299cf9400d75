//! What is said of a change above its diff.

use ratatui::text::{Line, Span};

use super::{Shown, earlier_rounds};
use crate::protocol::message_for;
use crate::text;
use crate::tui::board::Task;
use crate::tui::document::File;
use crate::tui::model::Shared;
use crate::tui::theme::Role;
use crate::tui::widgets::lines;

const LISTED_FILES: usize = 8;

fn labelled(label: &str, text: &str, role: Role) -> Vec<Line<'static>> {
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    let line = |(line, label): (Line<'static>, &str)| {
        Line::from_iter([Span::styled(format!("{label:9}"), Role::Muted)].into_iter().chain(line))
    };
    lines(&text::abridge(text.trim(), 6000), role).into_iter().zip(labels).map(line).collect()
}

pub(super) fn preamble(task: &Task, shown: &Shown, files: &[File], shared: &Shared) -> Vec<Line<'static>> {
    let (Some(proposal), Some(ask)) = (&shown.proposal, task.step()) else { return Vec::new() };
    let mut head = lines(&text::abridge(&proposal.description, 6000), Role::Heading);
    head.extend(match &proposal.verify {
        Some(check) if check.passed => labelled("verify", &format!("✓ {check}"), Role::Success),
        Some(check) => labelled("verify", &format!("✗ {}", check.report()), Role::Error),
        None if shared.board.repo(&ask.repo).is_some_and(|repo| repo.settings.verify.is_none()) => {
            labelled("verify", "! The repo has no verify command, so this lands untested.", Role::Warning)
        }
        None => labelled("verify", "! Not run yet. It runs before the change lands.", Role::Warning),
    });
    let message = Some(proposal.message.trim()).filter(|message| *message != message_for(&proposal.description));
    head.extend(labelled("message", message.unwrap_or_default(), Role::Text));
    head.extend(labelled("summary", &proposal.summary, Role::Text));
    if let Some(last) = earlier_rounds(task).next_back() {
        let feedback = task.steps.iter().rev().find_map(|step| step.payload["feedback"].as_str());
        head.extend(labelled(
            "asked",
            feedback.or(last.answer.as_ref().map(|it| it.reason())).unwrap_or_default(),
            Role::Text,
        ));
        let sight = match shown.is_since_earlier {
            true => "showing what changed since the last. {round} shows the whole change",
            false => "showing the whole change. {round} shows what is new since the last",
        };
        let round = format!("{}, {}", earlier_rounds(task).count() + 1, shared.keymap.spell(sight));
        head.extend(labelled("round", &round, Role::Attention));
    }
    let mut flags: Vec<_> = files.iter().filter_map(File::flag).collect();
    flags.sort_unstable();
    flags.dedup();
    if !flags.is_empty() {
        head.extend(labelled("flags", &format!("⚑ It changes {}.", flags.join(" and ")), Role::Warning));
    }
    let [added, removed] =
        [|file: &File| file.added, |file: &File| file.removed].map(|of| files.iter().map(of).sum::<usize>());
    let names: Vec<_> = files.iter().take(LISTED_FILES).map(|file| file.path.as_str()).collect();
    let more = Some(files.len() - names.len()).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    let size = format!("{}, +{added} −{removed}", text::count(files.len(), "file"));
    let listed =
        if files.len() > 1 { format!(": {}{}", names.join(", "), more.unwrap_or_default()) } else { String::new() };
    head.extend(labelled(
        "change",
        &format!("{} by {}, {size}{listed}", proposal.head.short(), ask.from.short()),
        Role::Muted,
    ));
    head
}

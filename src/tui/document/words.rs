//! Which words of a changed line differ.

use std::ops::Range;

use similar::{Algorithm, DiffTag};

use super::{Code, File, Kind};

/// Runs of changed lines are compared whole up to this length, and beyond it only line against line.
const MAX_RUN: usize = 12;

pub fn mark(file: &mut File) {
    let is_changed = |code: &Code| matches!(code.kind, Kind::Added | Kind::Removed);
    for run in
        file.lines.chunk_by(|a, b| is_changed(a) && is_changed(b) && (a.kind, b.kind) != (Kind::Added, Kind::Removed))
    {
        let (removed, added) = run.split_at(run.partition_point(|code| code.kind == Kind::Removed));
        let step = match removed.len() {
            0 => continue,
            length if length == added.len() => 1,
            _ if run.len() <= MAX_RUN => MAX_RUN,
            _ => continue,
        };
        for (removed, added) in removed.chunks(step).zip(added.chunks(step)) {
            let (old, new) = (words_of(&file.old.text, removed), words_of(&file.new.text, added));
            let texts = |words: &[(&str, usize)]| words.iter().map(|(word, _)| (*word).to_owned()).collect::<Vec<_>>();
            let steps = similar::capture_diff_slices(Algorithm::Myers, &texts(&old), &texts(&new));
            let changed = || steps.iter().filter(|step| step.tag() != DiffTag::Equal);
            file.old.words.extend(worth_marking(&file.old.text, removed, &old, changed().map(|step| step.old_range())));
            file.new.words.extend(worth_marking(&file.new.text, added, &new, changed().map(|step| step.new_range())));
        }
    }
}

/// Names, runs of spaces and single signs, each with where it starts.
fn words_of<'a>(text: &'a str, lines: &[Code]) -> Vec<(&'a str, usize)> {
    let class = |c: char| (c.is_alphanumeric() || c == '_', c == ' ');
    let mut words = Vec::new();
    for Code { range, .. } in lines {
        let mut at = range.start;
        while let Some(first) = text[at..range.end].chars().next() {
            let end = text[at..range.end].find(|c| class(c) != class(first)).map_or(range.end, |length| at + length);
            let end = if class(first) == (false, false) { at + first.len_utf8() } else { end };
            words.push((&text[at..end], at));
            at = end;
        }
    }
    words
}

/// The `changed` words as stretches of text. In a line that is mostly new, marks would only be noise.
fn worth_marking(
    text: &str,
    lines: &[Code],
    words: &[(&str, usize)],
    changed: impl Iterator<Item = Range<usize>>,
) -> Vec<Range<usize>> {
    let mut stretches = Vec::<Range<usize>>::new();
    for (word, at) in changed.flat_map(|range| &words[range]) {
        match stretches.last_mut() {
            Some(last) if ["", " "].contains(&&text[last.end..*at]) => last.end = at + word.len(),
            _ => stretches.push(*at..at + word.len()),
        }
    }
    for Code { range, .. } in lines {
        let marked = stretches.iter().filter(|it| range.contains(&it.start)).filter_map(|it| text.get(it.clone()));
        if marked.map(|it| it.trim().len()).sum::<usize>() * 3 > text[range.clone()].trim().len() * 2 {
            stretches.retain(|it| !range.contains(&it.start));
        }
    }
    stretches
}

//! Merging what a merge by lines calls a conflict, in the one case that needs no judgement: both sides add whole,
//! distinct items at the same place.

mod code;
mod lists;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

const MAX_BYTES: usize = 2 << 20;
/// An addition that starts or ends like its neighbour could have been made at any of several bytes.
const MAX_POSITIONS: usize = 400;
const DIFF_TIME: std::time::Duration = std::time::Duration::from_secs(2);

/// Some whole items of one list.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Items {
    /// A hash of what they are in.
    place: u64,
    /// Each is an import, on a line of its own.
    are_imports: bool,
    /// It is one of a release's headings, with the entries under it.
    is_subsection: bool,
}

/// A file that parses.
trait Parsed {
    /// What is at `range`, if that is whole items and nothing else.
    fn items_at(&self, range: Range<usize>) -> Option<Items>;
    /// Everything that it defines or lists, each with its place.
    fn names(&self) -> Vec<(u64, String)>;
}

fn hash_of(value: impl std::hash::Hash) -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default(), value)
}

fn parse<'a>(path: &str, text: &'a str) -> Option<Box<dyn Parsed + 'a>> {
    match lists::Format::of(path) {
        Some(format) => Some(Box::new(lists::List::parse(format, text)?)),
        None => Some(Box::new(code::Code::parse(path, text)?)),
    }
}

/// `range` of `text` without the space and the commas at its ends.
fn trimmed(text: &str, range: Range<usize>) -> Option<Range<usize>> {
    let (whole, is_gap) = (text.get(range.clone())?, |c: char| c.is_whitespace() || c == ',');
    let start = range.end - whole.trim_start_matches(is_gap).len();
    Some(start..start + whole.trim_matches(is_gap).len())
}

/// Bytes of the base, and those of a side that take their place.
struct Edit {
    old: Range<usize>,
    new: Range<usize>,
}

struct Side<'a> {
    text: &'a str,
    parsed: Box<dyn Parsed + 'a>,
    edits: Vec<Edit>,
}

impl<'a> Side<'a> {
    fn new(path: &str, base: &str, text: &'a str) -> Option<Self> {
        let [old, new] = [base, text].map(|text| Vec::from_iter(text.split_inclusive('\n')));
        let starts = |lines: &[&str]| {
            let ends = lines.iter().scan(0, |end, line| Some(*end + line.len()).inspect(|next| *end = *next));
            Vec::from_iter([0].into_iter().chain(ends))
        };
        let (old_starts, new_starts, deadline) = (starts(&old), starts(&new), std::time::Instant::now() + DIFF_TIME);
        let (mut edits, mut old_at, mut new_at) = (Vec::<Edit>::new(), 0, 0);
        for op in capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline)) {
            let (old_end, new_end) = (old_at + op.old_range().len(), new_at + op.new_range().len());
            let (old, new) = (old_starts[old_at]..old_starts[old_end], new_starts[new_at]..new_starts[new_end]);
            match edits.last_mut().filter(|last| last.old.end == old.start) {
                _ if op.tag() == DiffTag::Equal => {}
                Some(last) => (last.old.end, last.new.end) = (old.end, new.end),
                None => edits.push(Edit { old, new }),
            }
            (old_at, new_at) = (old_end, new_end);
        }
        Some(Self { text, parsed: parse(path, text)?, edits })
    }

    /// `edit` as a plain insertion into `window` of the base, if it is one: the offsets in the window at which it may
    /// have been made, and where it is here if that is 0.
    fn insertion(&self, base: &str, window: &Range<usize>, edit: &Edit) -> Option<(Range<usize>, Range<usize>)> {
        let (start, end) =
            (edit.new.start - (edit.old.start - window.start), edit.new.end + (window.end - edit.old.end));
        let (old, new) = (base.as_bytes().get(window.clone())?, self.text.as_bytes().get(start..end)?);
        let before = old.iter().zip(new).take_while(|(a, b)| a == b).count();
        let after = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
        Some((old.len() - after..before + 1, start..start + new.len().checked_sub(old.len())?))
    }
}

#[derive(Default)]
struct Merger {
    text: String,
    /// Where each side's items went, and what they have to be there.
    added: Vec<(Range<usize>, u64)>,
}

impl Merger {
    fn add(&mut self, text: &str, items: Items) {
        self.added.push((self.text.len()..self.text.len() + text.len(), items.place));
        self.text.push_str(text);
    }

    fn add_both(&mut self, [(first, ours), (second, theirs)]: [(&str, Items); 2]) {
        let parts = [first, second]
            .map(|text| text.trim_start().split_once('\n').filter(|_| ours.is_subsection && theirs.is_subsection));
        if let [Some((heading, _)), Some((same, entries))] = parts
            && heading == same
        {
            let (ending, entries) =
                (if heading.ends_with('\r') { "\r\n" } else { "\n" }, entries.trim_start_matches(['\r', '\n']));
            return self.add(&format!("{}{ending}{entries}", first.trim_end()), ours);
        }
        if !(ours.are_imports && theirs.are_imports && first.ends_with('\n') && second.ends_with('\n')) {
            self.add(first, ours);
            return self.add(second, theirs);
        }
        // A formatter would have them in order, and each once.
        let [mut lines, others] = [first, second].map(|text| Vec::from_iter(text.split_inclusive('\n')));
        let were_sorted = lines.is_sorted() && others.is_sorted();
        lines.extend(Vec::from_iter(others.into_iter().filter(|line| !lines.contains(line))));
        were_sorted.then(|| lines.sort_unstable());
        self.add(&lines.concat(), ours);
    }

    fn merge(base: &str, sides: [&Side<'_>; 2]) -> Option<Self> {
        let (mut merger, mut done, mut left) = (Self::default(), 0, sides.map(|side| &side.edits[..]));
        let start_of = |edits: &[Edit]| edits.first().map_or(usize::MAX, |edit| edit.old.start);
        loop {
            let next = usize::from(start_of(left[1]) < start_of(left[0]));
            let Some(edit) = left[next].first() else { break };
            let new_text = |side: usize, edit: &Edit| &sides[side].text[edit.new.clone()];
            let other = left[1 - next].first().filter(|other| other.old.start <= edit.old.end);
            if other.is_none_or(|other| other.old == edit.old && new_text(1 - next, other) == new_text(next, edit)) {
                // A count that both raise by one would have to be raised by two.
                let digits = |text: &str| text.replace(|c: char| !c.is_ascii_digit(), "");
                (other.is_none()
                    || edit.old.is_empty()
                    || digits(&base[edit.old.clone()]) == digits(new_text(next, edit)))
                .then_some(())?;
                merger.text.extend([base.get(done..edit.old.start)?, new_text(next, edit)]);
                done = edit.old.end;
                left = [0, 1].map(|side| &left[side][usize::from(side == next || other.is_some())..]);
                continue;
            }
            let pair = left.map(|edits| &edits[0]);
            left = left.map(|edits| &edits[1..]);
            let window = done..start_of(left[0]).min(start_of(left[1])).min(base.len());
            pair.iter().all(|edit| window.start <= edit.old.start && edit.old.end <= window.end).then_some(())?;
            let found = [sides[0].insertion(base, &window, pair[0])?, sides[1].insertion(base, &window, pair[1])?];
            let items_at = |offset: usize, side: usize| {
                let range = found[side].1.start + offset..found[side].1.end + offset;
                Some((sides[side].text.get(range.clone())?, sides[side].parsed.items_at(range)?))
            };
            let mut offsets =
                (found[0].0.start.max(found[1].0.start)..found[0].0.end.min(found[1].0.end)).rev().take(MAX_POSITIONS);
            let (offset, both) =
                offsets.find_map(|offset| Some((offset, [items_at(offset, 0)?, items_at(offset, 1)?])))?;
            merger.text.push_str(base.get(done..done + offset)?);
            merger.add_both(both);
            done += offset;
        }
        merger.text.push_str(base.get(done..)?);
        Some(merger)
    }
}

fn counted(parsed: &dyn Parsed) -> HashMap<(u64, String), usize> {
    let mut counts = HashMap::new();
    parsed.names().into_iter().for_each(|name| *counts.entry(name).or_default() += 1);
    counts
}

/// The file with both sides' edits, ours first where they meet. Nothing, unless they meet only to add items, and the
/// result parses, has each item whole in its own place, and defines nothing twice.
pub fn merge_additions(path: &str, base: &str, ours: &str, theirs: &str) -> Option<String> {
    [base, ours, theirs].iter().all(|text| text.len() <= MAX_BYTES).then_some(())?;
    let (ours, theirs) = (Side::new(path, base, ours)?, Side::new(path, base, theirs)?);
    let before = [&ours, &theirs].map(|side| counted(&*side.parsed));
    let is_sound = |Merger { text, added }: &Merger| {
        let Some(merged) = parse(path, text).filter(|_| !added.is_empty()) else { return false };
        let is_allowed =
            |(name, count): (_, usize)| count == 1 || before.iter().any(|side| side.get(&name) >= Some(&count));
        added.iter().all(|(range, place)| merged.items_at(range.clone()).is_some_and(|items| items.place == *place))
            && counted(&*merged).into_iter().all(is_allowed)
    };
    // What ends a class or a table has to come before what starts the next.
    [[&ours, &theirs], [&theirs, &ours]]
        .into_iter()
        .filter_map(|sides| Merger::merge(base, sides))
        .find(is_sound)
        .map(|merger| merger.text)
}

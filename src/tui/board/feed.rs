//! The latest entries of the protocol's history, a line each.

use std::collections::{HashMap, VecDeque};

use crate::protocol::{AskKind, Entry, EntryType, Timestamp, Verdict, limits};
use crate::text;
use crate::tui::keys::Facet;

const KEPT_LANDINGS: usize = 10_000;

pub struct FeedLine {
    pub seq: u64,
    pub at: Timestamp,
    pub entry_type: EntryType,
    pub verdict: Option<Verdict>,
    /// For each facet, the number of its value.
    pub facets: [u32; 4],
    actor: u32,
    pub summary: Box<str>,
}

/// Names that many lines share, each stored once.
#[derive(Default)]
struct Names {
    all: Vec<String>,
    numbers: HashMap<String, u32>,
}

impl Names {
    fn number(&mut self, name: &str) -> u32 {
        self.numbers.get(name).copied().unwrap_or_else(|| {
            let number = self.all.len() as u32;
            self.numbers.insert(name.to_owned(), number);
            self.all.push(text::headline(name, 100));
            number
        })
    }
}

#[derive(Default)]
pub struct Feed {
    pub lines: VecDeque<FeedLine>,
    /// How many older lines have been let go.
    pub dropped: usize,
    /// When changes landed, oldest first.
    pub landings: VecDeque<Timestamp>,
    values: [Names; 4],
    actors: Names,
}

impl Feed {
    pub fn push(&mut self, entry: Entry, lane: &str) {
        if entry.kind == AskKind::SubmitChangeset && entry.verdict == Some(Verdict::Grant) {
            self.landings.drain(..self.landings.len().saturating_sub(KEPT_LANDINGS));
            self.landings.push_back(entry.at);
        }
        if self.lines.len() == limits::FEED_ENTRIES {
            self.lines.pop_front();
            self.dropped += 1;
        }
        let values = [&*entry.repo, lane, &entry.kind.to_string(), &entry.kind.class().scope().to_string()];
        self.lines.push_back(FeedLine {
            seq: entry.seq,
            at: entry.at,
            entry_type: entry.entry_type,
            verdict: entry.verdict,
            facets: std::array::from_fn(|facet| self.values[facet].number(values[facet])),
            actor: self.actors.number(entry.actor.short()),
            summary: text::headline(&entry.summary(), 140).into(),
        });
    }

    /// Every value that `facet` has had, by number.
    pub fn values(&self, facet: Facet) -> &[String] {
        &self.values[facet as usize].all
    }

    pub fn value(&self, line: &FeedLine, facet: Facet) -> &str {
        &self.values(facet)[line.facets[facet as usize] as usize]
    }

    pub fn actor(&self, line: &FeedLine) -> &str {
        &self.actors.all[line.actor as usize]
    }
}

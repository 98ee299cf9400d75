//! Code to read: a change, or a file. It is prepared away from the screen's thread, and `Viewer` shows it.

mod build;
mod rows;
mod viewer;
mod words;

use std::ops::Range;

use ratatui::text::Line;

pub use viewer::{Spot, Viewer};

use crate::forge::ops::GitDiff;
use crate::protocol::{FileStatus, LaneId, Slug};
use crate::syntax::Token;

/// What a document is made from.
#[derive(Debug, Clone, PartialEq)]
pub enum Subject {
    /// With the Ladder's summary of each file.
    Change(GitDiff),
    Shard {
        repo: Slug,
        lane: LaneId,
    },
    File {
        repo: Slug,
        path: String,
    },
    /// What is in a rung that has no code.
    Contents {
        repo: Slug,
        address: String,
    },
    /// A repo's description, the top of its Ladder and its latest Lanes.
    Preview(Slug),
}

#[derive(Debug, Default)]
pub struct Document {
    pub prose: Vec<Line<'static>>,
    pub files: Vec<File>,
}

#[derive(Debug, Default)]
pub struct File {
    pub path: String,
    /// None for a file that is shown as it is.
    pub status: Option<FileStatus>,
    pub added: usize,
    pub removed: usize,
    /// What the lines cannot show: a rename, a mode, that it is binary.
    pub notes: Vec<String>,
    pub summary: String,
    lines: Vec<Code>,
    old: Side,
    new: Side,
}

/// One version of a file, as far as its diff has it.
#[derive(Debug, Default)]
struct Side {
    text: String,
    tokens: Vec<(Range<usize>, Token)>,
    /// The words that differ from the other side's.
    words: Vec<Range<usize>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Same,
    Added,
    Removed,
    /// Lines that the diff leaves out.
    Gap,
}

#[derive(Debug, Clone)]
struct Code {
    kind: Kind,
    /// Its number in each version. In one that lacks it, that of the next line.
    old: u32,
    new: u32,
    /// A long line is several of these.
    is_continued: bool,
    /// In the old side's text for a removed line, and else in the new side's.
    range: Range<usize>,
}

impl File {
    /// Its title and its hunks, as rows of the screen.
    pub fn into_rows(self, width: usize) -> Vec<Line<'static>> {
        let document = Document { prose: Vec::new(), files: vec![self] };
        let rows = rows::of(&document, 0, false, true).into_iter();
        rows.flat_map(|(file, row)| document.files[file].render(row, width)).collect()
    }

    fn side_of(&self, code: &Code) -> &Side {
        if code.kind == Kind::Removed { &self.old } else { &self.new }
    }

    fn text_of(&self, code: &Code) -> &str {
        &self.side_of(code).text[code.range.clone()]
    }

    /// Why a reviewer should look twice: a change here can weaken the checks on itself, or on later ones.
    pub fn flag(&self) -> Option<&'static str> {
        const CI: [&str; 8] = [
            ".github",
            ".ci",
            ".circleci",
            ".buildkite",
            ".gitlab-ci.yml",
            ".travis.yml",
            "jenkinsfile",
            "azure-pipelines.yml",
        ];
        const TESTS: [&str; 8] = ["test", "tests", "spec", "specs", "testdata", "conftest", "snapshots", "pytest"];
        let path = self.path.to_lowercase();
        let top = path.split('/').next().unwrap_or_default();
        let is_test = path.split(['/', '.', '_', '-']).any(|word| TESTS.contains(&word))
            || self.path.rsplit_once('.').is_some_and(|(stem, _)| stem.ends_with("Test") || stem.ends_with("Tests"));
        match top {
            ".zz" | ".salmonloop" | "agents.md" => Some("agent settings"),
            _ if CI.contains(&top) => Some("CI"),
            _ => is_test.then_some("tests"),
        }
    }
}

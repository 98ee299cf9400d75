//! What a model is told before it starts, within a budget of characters.

use std::collections::BTreeSet;

use super::Toolbox;
use super::whole_file::block;
use crate::error::{Error, Result};
use crate::git::{Change, Extent, Git, Working};
use crate::protocol::{Insight, Rung, RungKind, diff_text};
use crate::syntax;

pub const DEFAULT_BUDGET: usize = 30_000;
/// About a thousand tokens.
const PLACES_CHARS: usize = 4_000;
/// A task that names its file, or follows others, has little need of more.
const PLACES_WHEN_NAMED: usize = 3;
const MAX_IMPORTS: usize = 19;
const MAX_DIFFED_FILES: usize = 200;
/// Less than this of a text says nothing.
const LEAST_CHARS: usize = 120;

#[derive(Debug, Clone, Copy, Default, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum DiffScope {
    /// The file that was named, or without one the whole repo.
    #[default]
    Primary,
    /// Also the files that it imports.
    AstRelated,
}

/// What the user pointed at.
#[derive(Debug, Clone, Default)]
pub struct Focus {
    /// From the top of the repo.
    pub file: Option<String>,
    pub selection: Option<String>,
    /// Files that the task names with `@`.
    pub mentioned: Vec<String>,
    pub scope: DiffScope,
}

#[derive(Default)]
pub struct Brief<'a> {
    pub task: &'a str,
    pub notes: Vec<String>,
    pub verify: Option<&'a str>,
    pub focus: Focus,
    pub places: Vec<Rung>,
    /// The model has had earlier turns.
    pub is_follow_up: bool,
    /// For the work that is not committed.
    pub clone: Option<(&'a Git, &'a Working)>,
}

pub struct Opening {
    pub request: String,
    /// Something was left out for lack of room.
    pub is_cut: bool,
    room: usize,
}

impl Opening {
    fn add(&mut self, part: &str) {
        self.room = self.room.saturating_sub(part.chars().count());
        self.request.push_str(part);
    }

    /// Adds the whole items that fit in `most` characters, under `heading`.
    fn add_items(&mut self, heading: &str, items: impl IntoIterator<Item = String>, most: usize) {
        let (mut heading, floor) = (format!("\n\n{heading}"), self.room.saturating_sub(most));
        for item in items {
            let part = format!("{heading}\n{}", item.trim_end());
            match self.room.checked_sub(part.chars().count()) {
                Some(left) if left >= floor => {
                    self.add(&part);
                    heading.clear();
                }
                left => self.is_cut |= left.is_none(),
            }
        }
    }

    /// Adds as much of the start of `text` as fits in `most` characters.
    fn add_start(&mut self, heading: &str, text: &str, most: usize) {
        let (whole, most) = (format!("\n\n{}", block(heading, text)), most.min(self.room));
        let (length, frame) = (whole.chars().count(), whole.chars().count() - text.chars().count());
        if length <= most {
            return self.add(&whole);
        }
        self.is_cut = true;
        let note = format!("\n[Cut. It has {} lines in all.]", text.lines().count());
        if let Some(fits) = most.checked_sub(frame + note.len() + 1).filter(|fits| *fits >= LEAST_CHARS) {
            let start: String = text.chars().take(fits).collect();
            self.add(&format!(
                "\n\n{}{note}",
                block(heading, start.rsplit_once('\n').map_or(&start, |(lines, _)| lines))
            ));
        }
    }
}

impl Brief<'_> {
    /// Takes from `insights` those about the files that it names or that may matter, or about `more`.
    pub fn heed(&mut self, insights: &mut Vec<Insight>, more: &[String]) {
        if insights.is_empty() {
            return;
        }
        let words = self
            .task
            .split_whitespace()
            .map(|word| word.trim_matches(|c| "`'\",:;()".contains(c)).trim_end_matches('.'));
        let named = words.filter(|word| word.contains(['/', '.'])).take(100).map(str::to_owned);
        let files = self.places.iter().filter(|rung| rung.kind == RungKind::File).map(|rung| &rung.path);
        let known = files.chain(more).chain(&self.focus.file).chain(&self.focus.mentioned).cloned();
        self.notes.extend(Insight::take_for(insights, &Vec::from_iter(known.chain(named))));
    }

    /// The task and its notes are never cut. The rest gets what they leave of `room`, the most specific first.
    pub fn compose(mut self, toolbox: &Toolbox, room: usize) -> Result<Opening> {
        let mut opening = Opening { request: String::new(), is_cut: false, room };
        let verify = self.verify.map(|command| format!("The change has to pass `{command}`."));
        let fixed: Vec<_> = [format!("Task: {}", self.task)].into_iter().chain(self.notes).chain(verify).collect();
        opening.add(&fixed.join("\n\n"));
        if let Some(selection) = &self.focus.selection {
            opening.add_start("The user selected this text:", selection, usize::MAX);
        }
        for (path, content) in self.focus.mentioned.iter().filter_map(|path| Some((path, toolbox.text_of(path).ok()?)))
        {
            opening.add_start(&format!("{path}:"), &content, opening.room / 2);
        }
        let mut related = Vec::new();
        if let Some(path) = &self.focus.file {
            let unreadable =
                |cause| Error::invalid(cause).hint("Give `--file` a text file in this repo that may be read.");
            let content = toolbox.text_of(path).map_err(unreadable)?;
            opening.add_start(&format!("The task is about {path}:"), &content, opening.room / 3 * 2);
            related.push(path.clone());
            if self.focus.scope == DiffScope::AstRelated {
                let files: Vec<_> = toolbox.all_files().collect();
                related.extend(syntax::imported(path, &content, &files).into_iter().take(MAX_IMPORTS).cloned());
            }
        }
        let (diffs, untracked) =
            self.clone.map(|(git, state)| uncommitted(toolbox, git, state, &related)).transpose()?.unzip();
        let has_diffs = diffs.iter().flatten().any(|(_, files)| !files.is_empty());
        let is_named = |rung: &Rung| rung.kind == RungKind::File && self.task.contains(&rung.path);
        let wanted = if self.is_follow_up || self.focus.file.is_some() || self.places.iter().any(is_named) {
            PLACES_WHEN_NAMED
        } else {
            usize::MAX
        };
        self.places.sort_by_key(|rung| !is_named(rung));
        self.places.truncate(wanted);
        let places = toolbox.describe_hits(self.places).iter().map(|hit| toolbox.masked(hit)).collect::<Vec<_>>();
        let most = PLACES_CHARS.min(if has_diffs { opening.room / 3 } else { opening.room });
        opening.add_items("Places that may matter, from the repository's index:", places, most);
        for (heading, files) in diffs.into_iter().flatten() {
            opening.add_items(heading, files, usize::MAX);
        }
        opening.add_items("The user's untracked files:", untracked.into_iter().flatten(), 1000);
        let outline = |path: &String| {
            let parts = syntax::outline(path, &toolbox.text_of(path).ok()?).parts.into_iter();
            let lines = parts.map(|part| format!("\n    {}  {}", part.lines[0], part.signature.unwrap_or(part.name)));
            Some(format!("{path}{}", lines.take(40).collect::<String>()))
        };
        opening.add_items("The files that it imports:", related.iter().skip(1).filter_map(outline), usize::MAX);
        Ok(opening)
    }
}

type Diffs = [(&'static str, Vec<String>); 2];

/// The staged and the unstaged diffs, and the names of untracked files: of `only`, or of all files if that is empty.
fn uncommitted(toolbox: &Toolbox, git: &Git, state: &Working, only: &[String]) -> Result<(Diffs, BTreeSet<String>)> {
    let is_meant = |change: &Change| {
        let path = change.path.to_string();
        let was_hidden = change.renamed_from.as_ref().is_some_and(|old| toolbox.is_hidden(&old.to_string()));
        (only.is_empty() || only.contains(&path)) && !toolbox.is_hidden(&path) && !was_hidden
    };
    let (untracked, unstaged): (Vec<_>, Vec<_>) =
        git.unstaged_changes(state)?.into_iter().partition(|change| change.old.is_none());
    let diffs = |changes: Vec<Change>| -> Result<Vec<String>> {
        let diff = |change: Change| Ok(toolbox.masked(&diff_text(&[git.file_diff(&change, Extent::Hunks)?])));
        changes.into_iter().filter(is_meant).take(MAX_DIFFED_FILES).map(diff).collect()
    };
    let names = untracked.into_iter().take(MAX_DIFFED_FILES).filter(is_meant).map(|change| change.path.to_string());
    let both = [
        (
            "The user's staged changes:",
            diffs(git.changes_with_renames(git.head_tree(state)?, git.staged_tree(state)?)?)?,
        ),
        ("The user's unstaged changes:", diffs(unstaged)?),
    ];
    Ok((both, names.collect()))
}

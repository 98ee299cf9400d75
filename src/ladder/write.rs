//! Putting people's and models' words on rungs, and taking in rungs from outside the repo.

use super::Ladder;
use super::lineage::{peg, words_of};
use super::paths::tidy;
use super::read::{Found, no_part, position_of};
use super::shelves::{Draft, Shelf};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{Caller, CommitId, Rung, RungKind, Source, SourceKind, Timestamp, Writer, Writing, limits};

impl Ladder<'_> {
    /// Returns the rung as it now is.
    pub fn write(&mut self, writing: &Writing, author: &Caller) -> Result<Rung> {
        self.change(|ladder, draft| ladder.draft_writing(draft, writing, author))
    }

    /// `writing`, tied to the version that it is about, for writing later. Fails as `write` would now.
    pub fn pinned(&self, writing: Writing, author: &Caller) -> Result<Writing> {
        self.draft_writing(&mut Draft::default(), &writing, author)?;
        Ok(Writing { commit: Some(self.commit_named(writing.commit.as_deref())?), ..writing })
    }

    /// Writes in one step. A summary for a rung that a person has written meanwhile is left out.
    pub fn import(&mut self, rungs: &[Rung], summaries: &[Writing], author: &Caller) -> Result<()> {
        if let Some(stray) =
            rungs.iter().find(|rung| rung.kind.group().is_none() || !rung.path.starts_with(&rung.kind.path_of("")))
        {
            return Err(Error::invalid(format!("`{}` is not the path of a {} rung.", stray.path, stray.kind)));
        }
        self.change(|ladder, draft| {
            rungs.iter().try_for_each(|rung| ladder.put_named(draft, rung.clone()))?;
            summaries.iter().try_for_each(|writing| match ladder.draft_writing(draft, writing, author) {
                Err(error) if error.kind != ErrorKind::Conflict => Err(error),
                _ => Ok(()),
            })
        })
    }

    fn draft_writing(&self, draft: &mut Draft, writing: &Writing, author: &Caller) -> Result<Rung> {
        limits::check_text("summary", &writing.summary)?;
        let commit = self.commit_named(writing.commit.as_deref())?;
        let address = self.address_for(writing, &commit)?;
        let (mut whole, object, part) = match self.find(&address, &commit)? {
            Some(Found { rung, object, part, .. }) => (rung, object, part),
            None if writing.kind.group().is_some() && writing.kind != RungKind::Changeset => {
                (Rung::new(&address, writing.kind, ""), self.git.id_of_name(&address)?, None)
            }
            None => return Err(self.no_rung(&writing.path)),
        };
        let rung = target(&mut whole, part, writing.kind)?;
        let by = if author.is_person() && writing.model.is_none() { Writer::Person } else { Writer::Model };
        let earlier = rung.source(SourceKind::Summary).and_then(|credit| credit.author.as_deref());
        if rung.by == Writer::Person && !writing.force && (by != Writer::Person || earlier != Some(&author.agent)) {
            let error = Error::conflict(format!(
                "{} wrote the summary of `{}`.",
                earlier.unwrap_or("A person"),
                rung.address()
            ));
            return Err(error.hint("Read it with `zz ladder show`. `--force` replaces it."));
        }
        let title = writing.model.clone().unwrap_or_else(|| format!("at {}", commit.short()));
        let credit = Source {
            author: Some(author.agent.to_string()),
            at: Some(Timestamp::now()),
            ..Source::new(SourceKind::Summary, object, title)
        };
        rung.set_summary(writing.summary.trim().replace("\r\n", "\n"), by, credit);
        let written = rung.clone();
        if by == Writer::Person && Shelf::of(whole.kind) == Shelf::Code {
            let known = self.shelves.words(&self.git, &whole.path)?;
            draft.put(peg(&self.git, &whole.path)?, &words_of(&whole, object, known.as_ref(), &commit))?;
        }
        draft.put(object, &whole).map(|()| written)
    }

    /// A changeset is named by its commit, and a release or a contributor may be named without its group.
    fn address_for(&self, writing: &Writing, commit: &CommitId) -> Result<String> {
        let (path, changeset) = (tidy(&writing.path), RungKind::Changeset.path_of(commit));
        Ok(match writing.kind {
            kind if path.starts_with(&kind.path_of("")) => path.to_owned(),
            RungKind::Changeset => changeset,
            RungKind::FileChange | RungKind::LineChange => format!("{changeset}#{path}"),
            kind if kind.group().is_some() => kind.path_of(path),
            _ => path.to_owned(),
        })
    }
}

/// The rung within `whole` that a summary of `kind` goes on. One that the parser does not make is added.
fn target<'a>(whole: &'a mut Rung, part: Option<&str>, kind: RungKind) -> Result<&'a mut Rung> {
    let range = |name: &str| {
        let (first, last) = name.split_once('-').unwrap_or((name, name));
        Some([first.parse().ok()?, last.parse().ok()?]).filter(|[first, last]| (1..=*last).contains(first))
    };
    let name = match part {
        None if kind == whole.kind => return Ok(whole),
        None if kind <= RungKind::File => {
            return Err(Error::invalid(format!("`{}` is a {}, not a {kind}.", whole.path, whole.kind))
                .hint(format!("Give `--kind {}`.", whole.kind)));
        }
        None => kind.into(),
        Some(name) => name,
    };
    if kind == RungKind::LineChange && whole.kind == RungKind::Changeset {
        let (path, lines) = name.rsplit_once('#').map_or((name, None), |(path, lines)| (path, Some(lines)));
        return target(target(whole, Some(path), RungKind::FileChange)?, lines, kind);
    }
    let position = match position_of(&whole.children, name) {
        Some(position) => position,
        None if whole.kind == RungKind::File
            && range(name).is_some_and(|[_, last]| whole.lines.is_none_or(|[_, end]| last > end)) =>
        {
            return Err(Error::invalid(format!("`{}` has no lines {name}.", whole.path))
                .hint("`zz ladder show` gives its length."));
        }
        None if part.is_none() || range(name).is_some() => {
            whole.children.push(Rung { lines: range(name), ..Rung::part(&whole.path, name, kind, "") });
            whole.children.len() - 1
        }
        None => return Err(no_part(whole, name)),
    };
    Ok(&mut whole.children[position])
}

//! The parser's rung for one version of a file or a folder, and what carries over from the version before.

use std::collections::HashMap;

use bstr::ByteSlice;
use gix::ObjectId;

use super::paths::{join, rung_path};
use super::{manifests, marks};
use crate::error::Result;
use crate::git::{Git, Version};
use crate::protocol::{Mark, Rung, RungKind, Source, SourceKind, Writer};
use crate::secrets::without_tokens;
use crate::{syntax, text};

/// What a file holds, or why it is not read. A folder holds nothing.
pub type Content = Result<String, Mark>;

pub fn content_of(git: &Git, path: &[u8], version: Version) -> Result<Content> {
    if version.is_tree() { Ok(Ok(String::new())) } else { marks::readable(git, &rung_path(path), version) }
}

pub fn describe(git: &Git, path: &[u8], version: Version, content: &Content) -> Result<Rung> {
    let name = rung_path(path);
    let (rung, source) = match (version.is_tree(), content) {
        (true, _) => (folder(git, path, version.id)?, SourceKind::Tree),
        (_, Ok(content)) => (file(&name, content), SourceKind::Blob),
        (_, Err(Mark::Submodule)) => (marked(&name, Mark::Submodule), SourceKind::Commit),
        (_, Err(mark)) => (marked(&name, *mark), SourceKind::Blob),
    };
    Ok(Rung { sources: vec![Source::new(source, version.id, name)], ..rung })
}

fn marked(path: &str, mark: Mark) -> Rung {
    let summary = match mark {
        Mark::Secret => "May hold secrets, and is never read.",
        Mark::Vendored => "Vendored code.",
        Mark::Generated => "A generated file.",
        Mark::Binary => "A binary file.",
        Mark::Huge => "Too large to parse.",
        Mark::Symlink => "A symbolic link.",
        Mark::Submodule => "A submodule.",
        Mark::Unfetched => "This clone has not fetched it.",
    };
    Rung { mark: Some(mark), ..Rung::new(path, RungKind::File, summary) }
}

fn file(path: &str, content: &str) -> Rung {
    let content = without_tokens(content);
    let outline = syntax::outline(path, &content);
    let part = |part: syntax::Part| {
        let kind = if part.signature.is_some() { RungKind::Function } else { RungKind::Lines };
        let summary =
            if part.doc.is_empty() { part.signature.as_ref().unwrap_or(&part.name).clone() } else { part.doc };
        Rung { signature: part.signature, lines: Some(part.lines), ..Rung::part(path, part.name, kind, summary) }
    };
    let mut children: Vec<_> = outline.parts.into_iter().map(part).collect();
    let names: Vec<_> = children.iter().filter_map(|part| part.name.clone()).collect();
    let mut uses = HashMap::<String, usize>::new();
    for name in children.iter_mut().filter_map(|part| part.name.as_mut()) {
        let number = *uses.entry(name.clone()).and_modify(|uses| *uses += 1).or_insert(1);
        name.extend((number > 1).then(|| format!("~{number}")));
    }
    children.extend(manifests::parts(path, &content));
    let lines = content.lines().count();
    let summary = match children.first() {
        _ if !outline.doc.is_empty() => outline.doc,
        Some(first) if first.kind == RungKind::Function => format!("Defines {}.", text::some_of(&names)),
        Some(first) => text::headline(&first.summary, 200),
        None => format!("{} of text.", text::count(lines, "line")),
    };
    Rung { lines: (lines > 0).then_some([1, lines]), children, ..Rung::new(path, RungKind::File, summary) }
}

/// From its own entries alone, so that a change costs only the folders above it.
fn folder(git: &Git, path: &[u8], tree: ObjectId) -> Result<Rung> {
    const INTRODUCTIONS: [&str; 9] = [
        "readme.md",
        "readme.markdown",
        "readme.rst",
        "readme.txt",
        "readme",
        "doc.go",
        "__init__.py",
        "mod.rs",
        "lib.rs",
    ];
    let (name, entries) = (rung_path(path), git.entries(tree)?);
    let kind = if path.is_empty() { RungKind::Repo } else { RungKind::Directory };
    let introduction = |wanted: &&str| {
        let (name, version) = entries.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted.as_bytes()))?;
        let content = content_of(git, &join(path, name), *version).ok()?.ok()?;
        Some(syntax::outline(wanted, &without_tokens(&content)).doc).filter(|doc| !doc.is_empty())
    };
    let listing = || {
        let names: Vec<_> = entries.iter().map(|(name, _)| name.to_str_lossy().into_owned()).collect();
        if names.is_empty() { "Empty.".to_owned() } else { format!("Holds {}.", text::some_of(&names)) }
    };
    let summary = INTRODUCTIONS.iter().find_map(introduction).unwrap_or_else(listing);
    Ok(Rung { mark: marks::of_folder(&name), ..Rung::new(name, kind, summary) })
}

/// Gives `rung`, which is on `object`, what was written on an `earlier` version of its path.
pub fn carry(rung: &mut Rung, object: ObjectId, earlier: &Rung) {
    carry_summary(rung, object, earlier);
    for part in earlier.children.iter().filter(|part| part.by == Writer::Person) {
        // Overloads are numbered in order, so their signatures tell them apart better than their names.
        let fit = |now: &&mut Rung| (now.signature == part.signature, now.name == part.name);
        let namesakes =
            rung.children.iter_mut().filter(|now| (now.kind, now.shared_name()) == (part.kind, part.shared_name()));
        match namesakes.max_by_key(fit) {
            Some(now) => carry_summary(now, object, part),
            None => {
                let outdated = !is_written_for(part, object);
                let lines = part.lines.filter(|_| !outdated);
                rung.children.push(Rung { path: rung.path.clone(), outdated, lines, ..part.clone() });
            }
        }
    }
}

fn is_written_for(rung: &Rung, object: ObjectId) -> bool {
    rung.source(SourceKind::Summary).is_some_and(|credit| credit.reference == object)
}

fn carry_summary(rung: &mut Rung, object: ObjectId, earlier: &Rung) {
    let Some(credit) = earlier.source(SourceKind::Summary) else { return };
    let is_current = is_written_for(earlier, object);
    let is_better = match earlier.by {
        Writer::Person => {
            let present =
                (rung.by, is_written_for(rung, object), rung.source(SourceKind::Summary).and_then(|it| it.at));
            (earlier.by, is_current, credit.at) > present
        }
        // The parser knows a changed file better than an old summary does, but says little of a folder.
        _ => rung.by == Writer::Parser && (is_current || rung.kind != RungKind::File),
    };
    if is_better {
        rung.set_summary(earlier.summary.clone(), earlier.by, credit.clone());
        rung.outdated = !is_current;
    }
}

pub fn has_a_persons_text(rung: &Rung) -> bool {
    rung.by == Writer::Person || rung.children.iter().any(has_a_persons_text)
}

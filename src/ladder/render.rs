//! Rungs as text, for people and for models, and as a web page.

use std::fmt::Write;

use crate::error::{Context, Result};
use crate::protocol::{Rung, RungKind, Source, SourceKind, Writer};
use crate::text;

fn range(rung: &Rung) -> String {
    rung.lines
        .filter(|_| rung.kind != RungKind::File)
        .map(|[first, last]| format!("{first}-{last}"))
        .unwrap_or_default()
}

/// What a reader has to know before trusting the summary.
pub fn caveat(rung: &Rung) -> String {
    format!("by a {}{}", rung.by, if rung.outdated { ", for an earlier version" } else { "" })
}

pub fn describe_source(source: &Source, rung: &Rung) -> String {
    let is_hash = matches!(
        source.kind,
        SourceKind::Blob | SourceKind::Tree | SourceKind::Commit | SourceKind::Tag | SourceKind::Summary
    );
    let reference = source.reference.get(..7).filter(|_| is_hash).unwrap_or(&source.reference);
    let at = source.at.map(|at| at.strftime("%Y-%m-%d").to_string());
    let width = if source.kind == SourceKind::Insight { usize::MAX } else { 80 };
    let title = Some(text::headline(&source.title, width)).filter(|_| source.title != rung.path);
    let about: Vec<_> = [title, source.author.clone(), at].into_iter().flatten().collect();
    format!("{} {reference}  {}", source.kind, about.join(", ")).trim_end().to_owned()
}

/// One line for a rung that is listed under its parent, with at most `width` columns of its summary.
fn entry(rung: &Rung, width: usize) -> String {
    let label = match (&rung.signature, &rung.name, rung.kind) {
        (Some(label), ..) | (_, Some(label), _) => label.clone(),
        (.., RungKind::Directory) => format!("{}/", rung.path),
        (.., RungKind::FileChange) if rung.by != Writer::Parser => rung.path.clone(),
        (.., RungKind::FileChange | RungKind::LineChange) => String::new(),
        _ => rung.path.clone(),
    };
    let summary = if rung.summary == label { String::new() } else { text::headline(&rung.summary, width) };
    let columns = [range(rung), label.replace('\n', "␊"), summary];
    let by = if rung.by == Writer::Parser { String::new() } else { format!(" [{}]", caveat(rung)) };
    columns.into_iter().filter(|column| !column.is_empty()).collect::<Vec<_>>().join("  ") + &by
}

/// A search result, with the parts that matched.
pub fn describe_hit(rung: &Rung, width: usize) -> String {
    let place = if rung.name.is_some() { format!("{}:", rung.path) } else { String::new() };
    let parts: String = rung.children.iter().map(|part| format!("    {}\n", entry(part, width))).collect();
    format!("{place}{}\n{parts}", entry(rung, width))
}

/// All of one rung, and a line for each child.
pub fn describe_rung(rung: &Rung) -> String {
    let lines = rung.lines.map(|[first, last]| format!("lines {first}-{last}"));
    let facts: Vec<_> =
        [Some(rung.kind.to_string()), rung.mark.map(|mark| mark.to_string()), lines, Some(caveat(rung))]
            .into_iter()
            .flatten()
            .collect();
    let mut shown = format!("{}  ({})\n", rung.address(), facts.join(", "));
    shown.extend(
        rung.signature.iter().filter(|signature| **signature != rung.summary).map(|signature| format!("{signature}\n")),
    );
    let _ = writeln!(shown, "{}\n", rung.summary);
    shown.extend(rung.sources.iter().map(|source| format!("from {}\n", describe_source(source, rung))));
    shown.push('\n');
    rung.children
        .iter()
        .for_each(|child| write_tree(&mut shown, child, 1, if child.kind == RungKind::Answer { 1000 } else { 160 }));
    shown
}

/// A line for every rung.
pub fn as_tree(root: &Rung) -> String {
    let mut tree = String::new();
    write_tree(&mut tree, root, 0, usize::MAX);
    tree
}

fn write_tree(tree: &mut String, rung: &Rung, depth: usize, width: usize) {
    let _ = writeln!(tree, "{}{}", "  ".repeat(depth), entry(rung, width));
    rung.children.iter().for_each(|child| write_tree(tree, child, depth + 1, width));
}

/// One page that needs nothing else. The rungs are data in it, which its script shows only as text.
pub fn as_html(title: &str, root: &Rung) -> Result<String> {
    #[derive(serde::Serialize)]
    struct Page<'a> {
        title: &'a str,
        root: &'a Rung,
    }
    let data = serde_json::to_string(&Page { title, root }).context("write the page")?;
    Ok(include_str!("../../assets/ladder.html").replace("LADDER_DATA", &text::json_safe(&data, |c| "<>&".contains(c))))
}

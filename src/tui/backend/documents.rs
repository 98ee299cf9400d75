//! Making the document for each kind of subject.

use std::sync::Arc;

use ratatui::text::{Line, Span};

use crate::error::Result;
use crate::forge::Client;
use crate::forge::ops::{GitDiff, GitShowFile, LadderRead, LaneList, RepoGet, ShardDiff};
use crate::ladder::caveat;
use crate::protocol::{FileDiff, FileStatus, ROOT_RUNG, Rung, RungKind, Slug, Writer};
use crate::threads::apart;
use crate::tui::document::{Document, File, Subject};
use crate::tui::tabs::rung_row;
use crate::tui::theme::Role;
use crate::tui::widgets::{clipped, heading, lines};
use crate::{syntax, text};

const SUMMARISED_FILES: usize = 40;
const LISTED_RUNGS: usize = 1000;
const LISTED_LANES: usize = 8;

/// The diff of a shard, as it was last sent.
pub type Live = Option<Vec<FileDiff>>;

/// Nothing, for a shard that is as it was.
pub async fn load(client: &Client, subject: Subject, live: &mut Live) -> Result<Option<Arc<Document>>> {
    let mut document = Document::default();
    match subject {
        Subject::Shard { repo, lane } => {
            let diffs = client.call(ShardDiff { repo, lane }).await?;
            if live.as_ref() == Some(&diffs) {
                return Ok(None);
            }
            document.files = files_of(live.insert(diffs).clone()).await?;
        }
        Subject::Change(request) => {
            let diffs = client.call(request.clone()).await?;
            let summaries = async {
                let mut summaries = Vec::new();
                for diff in diffs.iter().take(SUMMARISED_FILES) {
                    summaries.push(summary_of(client, &request, diff).await);
                }
                summaries
            };
            let (files, summaries) = tokio::join!(files_of(diffs.clone()), summaries);
            document.files = files?;
            document.files.iter_mut().zip(summaries).for_each(|(file, summary)| file.summary = summary);
        }
        Subject::File { repo, path } => {
            let content = client.call(GitShowFile { repo, commit: None, path: path.clone() }).await?;
            document.files =
                apart(move || Ok(content.iter().map(|content| File::of_text(&path, content)).collect())).await?;
        }
        Subject::Contents { repo, address } => {
            document.prose =
                contents(&client.call(LadderRead { repo, path: address, commit: None }).await?, LISTED_RUNGS);
        }
        Subject::Preview(repo) => document.prose = preview(client, repo).await?,
    }
    Ok(Some(Arc::new(document)))
}

async fn files_of(diffs: Vec<FileDiff>) -> Result<Vec<File>> {
    apart(move || Ok(diffs.iter().map(File::of_diff).collect())).await
}

/// What was known of the file before the change, which is where people's and models' words are.
async fn summary_of(client: &Client, change: &GitDiff, diff: &FileDiff) -> String {
    let commit = (diff.status == FileStatus::Added).then(|| change.head.clone());
    let path = format!("./{}", diff.old_path.as_ref().unwrap_or(&diff.path));
    let Ok(rung) = client.call(LadderRead { repo: change.repo.clone(), path, commit }).await else {
        return String::new();
    };
    if rung.by == Writer::Parser && rung.children.is_empty() && rung.mark.is_none() && !syntax::is_outlined(&rung.path)
    {
        // All that the parser knows is its length.
        return String::new();
    }
    let by = if rung.by == Writer::Parser { String::new() } else { format!(" ({})", caveat(&rung)) };
    text::headline(&rung.summary, 400) + &by
}

fn contents(rung: &Rung, limit: usize) -> Vec<Line<'static>> {
    let own: Vec<_> = rung.children.iter().filter(|child| child.kind.group().is_none()).collect();
    let child = |child: &&Rung| match child.kind {
        RungKind::Answer => {
            [lines(child.name.as_deref().unwrap_or_default(), Role::Accent), lines(&child.summary, Role::Text)].concat()
        }
        _ => {
            let mut row = rung_row(child, false);
            row.spans[0].content = text::pad(&row.spans[0].content, row.spans[0].width().max(22)).into();
            vec![clipped(row, 160)]
        }
    };
    let more = own
        .len()
        .checked_sub(limit)
        .filter(|more| *more > 0)
        .map(|more| Span::styled(format!("and {more} more"), Role::Muted));
    own.iter().take(limit).flat_map(child).chain(more.map(Line::from)).collect()
}

async fn preview(client: &Client, slug: Slug) -> Result<Vec<Line<'static>>> {
    let repo = client.call(RepoGet { name: slug.to_string() }).await?;
    let root = client.call(LadderRead { repo: slug.clone(), path: ROOT_RUNG.to_owned(), commit: None }).await?;
    let mut lanes = client.call(LaneList { repo: Some(slug) }).await?;
    lanes.retain(|lane| lane.task.is_some());
    lanes.sort_by_key(|lane| std::cmp::Reverse(lane.created_at));
    let field = |name: &str, value: &str| {
        Line::from(vec![Span::styled(format!("{name:9}"), Role::Muted), text::headline(value, 300).into()])
    };
    let settings = &repo.settings;
    let mut preview =
        lines(Some(&settings.description).filter(|it| !it.is_empty()).unwrap_or(&root.summary), Role::Text);
    preview.extend([
        Line::default(),
        field(if repo.hub.is_some() { "url" } else { "path" }, &repo.place()),
        field("branch", &settings.branch),
        field("verify", settings.verify.as_deref().unwrap_or("none")),
        field("review", settings.review.meaning()),
        Line::default(),
        heading("Recent Lanes"),
    ]);
    preview.extend(lanes.iter().take(LISTED_LANES).map(|lane| field(lane.status.into(), &lane.objective)));
    preview.extend(lines(if lanes.is_empty() { "None yet." } else { "" }, Role::Muted));
    preview.extend([Line::default(), heading("Ladder")].into_iter().chain(contents(&root, 60)));
    Ok(preview)
}

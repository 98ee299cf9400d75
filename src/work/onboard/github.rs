//! Releases, contributors, issues and pull requests as rungs. Their text is copied, and no model reads it here.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::Value;

use super::{Onboarding, Progress};
use crate::connector::GitHub;
use crate::error::{ErrorKind, Result};
use crate::forge::ops::{LadderImport, LadderRead};
use crate::protocol::{Rung, RungKind, Source, SourceKind, Timestamp};
use crate::text;

const MAX_PAGES: usize = 1000;
const MAX_TEXT_BYTES: usize = 4000;

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    Releases,
    Contributors,
    Issues,
    Pulls,
}

impl Piece {
    /// The cheap ones first, in case the rate limit ends the run.
    const ALL: [(Self, &str, &str); 4] = [
        (Self::Releases, "releases", "releases?"),
        (Self::Contributors, "contributors", "contributors?"),
        (Self::Issues, "issues", "issues?state=all&"),
        (Self::Pulls, "pull requests", "pulls?state=all&"),
    ];
}

fn field<'a>(item: &'a Value, key: &str) -> &'a str {
    item[key].as_str().unwrap_or_default()
}

fn time(item: &Value, keys: &[&str]) -> Option<Timestamp> {
    keys.iter().find_map(|key| field(item, key).parse().ok())
}

fn source(kind: SourceKind, item: &Value, title: impl Into<String>, at: Option<Timestamp>) -> Vec<Source> {
    let author = item["user"]["login"].as_str().or(item["author"]["login"].as_str()).map(str::to_owned);
    vec![Source { author, at, ..Source::new(kind, field(item, "html_url"), title) }]
}

fn with_body(heading: &str, item: &Value) -> String {
    format!("{heading}\n\n{}", text::abridge(&field(item, "body").replace("\r\n", "\n"), MAX_TEXT_BYTES))
        .trim()
        .to_owned()
}

fn release(item: &Value) -> Option<Rung> {
    let tag = item["tag_name"].as_str().filter(|_| item["draft"] != true)?;
    let name = item["name"].as_str().filter(|name| !name.is_empty()).unwrap_or(tag);
    let sources = source(SourceKind::Release, item, name, time(item, &["published_at", "created_at"]));
    Some(Rung { sources, ..Rung::new(RungKind::Release.path_of(tag), RungKind::Release, with_body(name, item)) })
}

fn contributor(item: &Value) -> Option<Rung> {
    let (login, commits) = (item["login"].as_str()?, item["contributions"].as_u64().unwrap_or(0));
    let summary = format!("{login}: {} on GitHub.", text::count(commits as usize, "commit"));
    let rung = Rung::new(RungKind::Contributor.path_of(&format!("@{login}")), RungKind::Contributor, summary);
    Some(Rung { sources: source(SourceKind::Profile, item, login, None), ..rung })
}

fn thread(item: &Value, kind: SourceKind) -> Option<Rung> {
    let number = item["number"].as_u64()?;
    let state = if item["merged_at"].is_string() { "merged" } else { field(item, "state") };
    let labels =
        item["labels"].as_array().into_iter().flatten().filter_map(|label| label.as_str().or(label["name"].as_str()));
    let about: Vec<_> = [state].into_iter().chain(labels).collect();
    let heading = format!("{} ({})", field(item, "title"), about.join(", "));
    let rung = Rung::new(RungKind::Ask.path_of(&number.to_string()), RungKind::Ask, with_body(&heading, item));
    Some(Rung { sources: source(kind, item, format!("#{number}"), time(item, &["updated_at"])), ..rung })
}

fn answer(thread: &Rung, item: &Value) -> Option<Rung> {
    let verdict =
        Some(field(item, "state")).filter(|state| !matches!(*state, "COMMENTED" | "PENDING")).map(str::to_lowercase);
    let summary = with_body("", item);
    let summary = [&verdict.unwrap_or_default(), field(item, "path"), &summary]
        .into_iter()
        .filter(|it| !it.is_empty())
        .collect::<Vec<_>>()
        .join(": ");
    let sources = source(SourceKind::Comment, item, "", time(item, &["created_at", "submitted_at"]));
    let name = format!("{} {}", item["user"]["login"].as_str().unwrap_or("ghost"), item["id"]);
    (!summary.is_empty() && item["state"] != "PENDING")
        .then(|| Rung { sources, ..Rung::part(&thread.path, name, RungKind::Answer, summary) })
}

impl Onboarding<'_> {
    /// Takes in what is new or changed in the GitHub repo `name`.
    pub async fn import_github(&self, github: &GitHub, name: &str) -> Result<()> {
        let threads = LadderRead { repo: self.repo.clone(), path: RungKind::Ask.path_of(""), commit: None };
        let threads = self.at.client.call(threads).await?.children.into_iter();
        let known = threads.filter_map(|rung| Some((rung.path, rung.sources.first()?.at?))).collect();
        let import = Import { onboarding: self, github, name, known };
        for (piece, noun, query) in Piece::ALL {
            (self.tell)(Progress::Began(noun, None));
            self.in_lanes(vec![format!("Onboard {noun} from GitHub")], async |_| {
                let (count, note) = import.list(piece, query).await?;
                (self.tell)(Progress::Note(format!("GitHub's {noun}: {count} read.{note}")));
                Ok(((), format!("{count} read.{note}")))
            })
            .await?;
        }
        Ok(())
    }

    fn note_wait(&self, wait: Duration) {
        (self.tell)(Progress::Note(GitHub::wait_note(wait)));
    }
}

struct Import<'a> {
    onboarding: &'a Onboarding<'a>,
    github: &'a GitHub,
    name: &'a str,
    /// When each thread that the Ladder has was last updated.
    known: HashMap<String, Timestamp>,
}

impl Import<'_> {
    /// Returns how many items there were, and a sentence if some were left out.
    async fn list(&self, piece: Piece, query: &str) -> Result<(usize, String)> {
        let Onboarding { at, repo, tell, .. } = self.onboarding;
        let (mut next, mut count) = (Some(self.github.url(&format!("repos/{}/{query}per_page=100", self.name))), 0);
        for _ in 0..MAX_PAGES {
            let Some(url) = next else { return Ok((count, String::new())) };
            let page = match self
                .onboarding
                .unless_stopped(self.github.get_again(&url, &|wait| self.onboarding.note_wait(wait)))
                .await
            {
                // A repo may have turned its issues off, or have too many contributors to list.
                Err(error) if error.kind == ErrorKind::NotFound || error.message.contains("too large") => {
                    return Ok((count, format!(" {error}")));
                }
                page => page?,
            };
            let mut rungs = Vec::new();
            let reading = async {
                for item in page.body.as_array().into_iter().flatten().filter(|item| item["pull_request"].is_null()) {
                    rungs.extend(self.rung_for(piece, item).await?);
                    count += 1;
                    tell(Progress::Advanced(1));
                }
                Ok(())
            };
            // The threads that are whole are kept, whatever stops the rest.
            let read = self.onboarding.unless_stopped(reading).await;
            at.client.call(LadderImport { repo: repo.clone(), rungs, summaries: Vec::new() }).await?;
            next = read.map(|()| page.next)?;
        }
        Ok((count, format!(" zz reads no more than {MAX_PAGES} pages.")))
    }

    async fn rung_for(&self, piece: Piece, item: &Value) -> Result<Option<Rung>> {
        let (kind, lists): (_, &[_]) = match piece {
            Piece::Releases => return Ok(release(item)),
            Piece::Contributors => return Ok(contributor(item)),
            Piece::Issues if item["comments"] == 0 => (SourceKind::Issue, &[]),
            Piece::Issues => (SourceKind::Issue, &[("issues", "comments")]),
            Piece::Pulls => (SourceKind::Pull, &[("issues", "comments"), ("pulls", "reviews"), ("pulls", "comments")]),
        };
        let is_known =
            |rung: &Rung| self.known.get(&rung.path).is_some_and(|at| Some(*at) == time(item, &["updated_at"]));
        let Some(mut rung) = thread(item, kind).filter(|rung| !is_known(rung)) else { return Ok(None) };
        for (parent, list) in lists {
            let mut next =
                Some(self.github.url(&format!("repos/{}/{parent}/{}/{list}?per_page=100", self.name, item["number"])));
            for _ in 0..MAX_PAGES {
                let Some(url) = next.take() else { break };
                let page = match self.github.get(&url, &|wait| self.onboarding.note_wait(wait)).await {
                    // It was deleted after the list was read.
                    Err(error) if error.kind == ErrorKind::NotFound => break,
                    page => page?,
                };
                let answers: Vec<_> =
                    page.body.as_array().into_iter().flatten().filter_map(|item| answer(&rung, item)).collect();
                rung.children.extend(answers);
                next = page.next;
            }
        }
        rung.children.sort_by_key(|answer| answer.sources.first().and_then(|source| source.at));
        Ok(Some(rung))
    }
}

//! What the tray offers that only the chat knows, and the fuzzy matching of all that it offers.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::chat::Chat;
use super::commands::Values;
use super::undo::turns_of;
use super::{News, Suggestion};
use crate::agent::smallfry::Batch;
use crate::agent::{Conversation, Knowledge};
use crate::error::Result;
use crate::git::GitCommand;
use crate::protocol::{CommitId, Rung, RungKind, Timestamp, age};
use crate::text;
use crate::workspace::Snapshots;

const MAX_SUGGESTIONS: usize = 50;
const MAX_SESSIONS: usize = 100;
/// A new `@` lists the files again after this.
const INDEX_LIFE: Duration = Duration::from_secs(5);

/// The positions of the `candidates` that match `query`, the best first. Equals keep their order.
pub fn ranked<'a>(query: &str, candidates: impl Iterator<Item = &'a str>) -> Vec<usize> {
    let pattern = Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
    let (mut matcher, mut buffer) = (Matcher::new(Config::DEFAULT.match_paths()), Vec::new());
    let score =
        |(at, candidate)| Some((Reverse(pattern.score(Utf32Str::new(candidate, &mut buffer), &mut matcher)?), at));
    let mut scored: Vec<_> = candidates.enumerate().filter_map(score).collect();
    scored.sort_unstable();
    scored.into_iter().map(|(_, at)| at).collect()
}

/// What `@` can name.
#[derive(Default)]
struct Index {
    /// The shortest first.
    paths: Vec<String>,
    listed_at: Option<Instant>,
    /// Each with its name.
    symbols: Vec<(String, Suggestion)>,
    /// The commit that the symbols are of, or will be.
    head: Option<CommitId>,
}

impl Index {
    fn matches(&self, query: &str) -> Vec<Suggestion> {
        let symbols = if query.len() < 2 || query.contains('/') { &[] } else { &self.symbols[..] };
        let candidates = self.paths.iter().chain(symbols.iter().map(|(name, _)| name)).map(String::as_str);
        let suggestion = |at: usize| match self.paths.get(at) {
            Some(path) => Suggestion::new(path, ""),
            None => symbols[at - self.paths.len()].1.clone(),
        };
        ranked(query, candidates).into_iter().take(MAX_SUGGESTIONS).map(suggestion).collect()
    }
}

fn symbols_in(root: &Rung) -> Vec<(String, Suggestion)> {
    let (mut symbols, mut left) = (Vec::new(), vec![root]);
    while let Some(rung) = left.pop() {
        left.extend(rung.children.iter().rev());
        if let (RungKind::Function, Some(name)) = (rung.kind, &rung.name) {
            let signature = text::headline(rung.signature.as_deref().unwrap_or_default(), 100);
            symbols.push((name.clone(), Suggestion::new(rung.address(), signature)));
        }
    }
    symbols.sort_by_key(|(name, _)| name.len());
    symbols
}

impl Chat {
    fn values(&self, values: Values) -> Result<Vec<Suggestion>> {
        let (seat, now) = (self.seat()?, Timestamp::now());
        let dated = |at, about: &str| format!("{:>3} ago  {}", age(at, now), text::headline(about, 100));
        Ok(match values {
            Values::Snapshots => {
                let all = Snapshots(&seat.git).all()?;
                all.iter().map(|it| Suggestion::new(it.hash.short(), dated(it.at, &it.message))).collect()
            }
            Values::Sessions => {
                let all = Conversation::list(&seat.folder, MAX_SESSIONS);
                all.iter().map(|it| Suggestion::new(format!("{:.8}", it.id), dated(it.at, &it.first_words))).collect()
            }
            Values::Turns => {
                let turns = Vec::from_iter(turns_of(&seat).into_iter().filter_map(|turn| turn.message))
                    .into_iter()
                    .enumerate()
                    .rev();
                turns.map(|(at, turn)| Suggestion::new((at + 1).to_string(), text::headline(&turn, 100))).collect()
            }
            Values::Batches => {
                let all = Batch::unfinished(&seat.folder);
                all.iter().map(|it| Suggestion::new(&it.id, dated(it.at, &it.describe()))).collect()
            }
            Values::Members => {
                let members = self.roster.members();
                let about =
                    members.iter().map(|it| (it, if it.summary.is_empty() { &it.errand.task } else { &it.summary }));
                about
                    .map(|(it, about)| {
                        Suggestion::new(
                            &it.id,
                            format!("{} | {} | {}", it.activity, it.errand.role, text::headline(about, 100)),
                        )
                    })
                    .collect()
            }
            _ => Vec::new(),
        })
    }

    pub fn list_values(&self, values: Values, when_empty: &str) -> Result<()> {
        self.list(self.values(values)?.into_iter().take(MAX_SUGGESTIONS).map(|it| (it.value, it.note)), when_empty);
        Ok(())
    }

    /// Answers the latest of `requests`, for as long as they come. What cannot be listed is not offered.
    pub async fn suggest(&self, mut requests: watch::Receiver<Option<(Values, String)>>) {
        let (mut index, mut reading) = (Index::default(), JoinSet::new());
        loop {
            tokio::select! {
                changed = requests.changed() => if changed.is_err() { return },
                Some(symbols) = reading.join_next() => index.symbols = symbols.unwrap_or_default(),
            }
            let Some((values, query)) = requests.borrow_and_update().clone() else { continue };
            let is_stale = index.listed_at.is_none_or(|at| query.is_empty() && at.elapsed() > INDEX_LIFE);
            if values == Values::Mentions
                && is_stale
                && let Ok(Some(knowledge)) = self.list_files(&mut index).await
            {
                reading.spawn(async { knowledge.tree().await.map(|root| symbols_in(&root)).unwrap_or_default() });
            }
            let found = if values == Values::Mentions {
                index.matches(&query)
            } else {
                self.values(values).unwrap_or_default()
            };
            self.tell(News::Suggestions(values, found));
        }
    }

    /// Returns the Ladder, if the symbols are out of date too.
    async fn list_files(&self, index: &mut Index) -> Result<Option<Knowledge>> {
        let project = self.project(&*self.seat()?).await?;
        let listing = GitCommand::new(project.root(), ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
        let listed = crate::threads::apart(|| listing.run()).await?;
        index.paths = String::from_utf8_lossy(&listed).split_terminator('\0').map(str::to_owned).collect();
        index.paths.sort_by_key(String::len);
        index.listed_at = Some(Instant::now());
        let head = project.git.head();
        Ok((std::mem::replace(&mut index.head, head.clone()) != head).then(|| project.knowledge.clone()))
    }
}

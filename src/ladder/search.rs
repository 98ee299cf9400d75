//! Ranking rungs for a query, in one Ladder or in several.
//!
//! A rung scores for the query's terms, weighed by how rare they are. A file scores more if it has changed lately,
//! and more again if the commits that changed it were described in like words.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Ladder;
use super::terms::{self, Term, Terms, weight_in};
use crate::error::Result;
use crate::protocol::{Hit, Rung, RungKind};
use crate::store::{Access, Doc};

/// Of a long task, only the start is searched for.
const MAX_QUERY_TERMS: usize = 400;
const PARTS_PER_HIT: usize = 3;
const FIRST_LINE_STRESS: f64 = 3.0;
const UNFINISHED_STRESS: f64 = 0.5;
const DEFINITION_STRESS: f64 = 3.0;
/// A commit this many back counts half as much as the latest.
const HALF_WEIGHT_AGE: f64 = 20.0;

/// Each term, with how much the query stresses it.
type Query = Vec<(Term, f64)>;

fn parse(text: &str) -> Query {
    let mut stress = BTreeMap::<Term, f64>::new();
    let first_line = terms::of_text(text.trim().lines().next().unwrap_or_default());
    let text = &text[..text.floor_char_boundary(MAX_QUERY_TERMS * 20)];
    terms::of_text(text).into_iter().take(MAX_QUERY_TERMS).for_each(|term| *stress.entry(term).or_default() += 1.0);
    let weigh = |(term, count): (Term, f64)| {
        (term, count.sqrt() * if first_line.contains(&term) { FIRST_LINE_STRESS } else { 1.0 })
    };
    let definitions = BTreeSet::from_iter(terms::definitions_in(text).take(MAX_QUERY_TERMS));
    stress
        .into_iter()
        .map(weigh)
        .chain(definitions.into_iter().map(|term| (term, DEFINITION_STRESS)))
        .chain(terms::unfinished(text).map(|term| (term, UNFINISHED_STRESS)))
        .collect()
}

/// The things that have any of a query's terms.
struct Matches<T> {
    /// With the position in the query and the weight of each term that it has.
    found: Vec<(T, Vec<(usize, f64)>)>,
    having: Vec<usize>,
    total: usize,
}

impl<T> Matches<T> {
    fn new(query: &Query) -> Self {
        Self { found: Vec::new(), having: vec![0; query.len()], total: 0 }
    }

    fn add(&mut self, query: &Query, thing: T, vector: &[u8]) {
        let weights = query.iter().map(|(term, _)| weight_in(vector, *term)).enumerate();
        let weights: Vec<_> = weights.filter(|(_, weight)| *weight > 0.0).collect();
        weights.iter().for_each(|(at, _)| self.having[*at] += 1);
        self.total += 1;
        self.found.extend((!weights.is_empty()).then_some((thing, weights)));
    }

    /// The query with each term's stress multiplied by its rarity.
    fn weighed(&self, query: &Query) -> Query {
        let rarity = |having: usize| (1.0 + ((self.total - having) as f64 + 0.5) / (having as f64 + 0.5)).ln();
        query.iter().zip(&self.having).map(|((term, stress), having)| (*term, stress * rarity(*having))).collect()
    }

    /// Scores, of which the best is 1.
    fn scored(self, query: &Query) -> Vec<(T, f64)> {
        let weighed = self.weighed(query);
        let score =
            |weights: Vec<(usize, f64)>| weights.iter().map(|(at, weight)| weighed[*at].1 * weight).sum::<f64>();
        let scored: Vec<_> = self.found.into_iter().map(|(thing, weights)| (thing, score(weights))).collect();
        let best = scored.iter().map(|(_, score)| *score).fold(f64::MIN_POSITIVE, f64::max);
        scored.into_iter().map(|(thing, score)| (thing, score / best)).collect()
    }
}

/// What recent commits say of a file.
#[derive(Default)]
struct History {
    activity: f64,
    likeness: f64,
}

impl History {
    fn boost(&self) -> f64 {
        let saturated = |amount: f64| amount / (amount + 0.5);
        1.0 + 0.5 * saturated(self.activity) + saturated(self.likeness)
    }
}

impl Ladder<'_> {
    fn history(&self, query: &Query) -> Result<HashMap<String, History>> {
        let recent = self.index.begin(Access::Read)?.recent()?;
        let mut matches = Matches::new(query);
        recent.iter().enumerate().for_each(|(age, commit)| matches.add(query, age, &commit.terms));
        let likeness: HashMap<_, _> = matches.scored(query).into_iter().collect();
        let mut files = HashMap::<_, History>::new();
        for (age, commit) in recent.into_iter().enumerate() {
            let share = 1.0 / (commit.paths.len() as f64).sqrt();
            for path in commit.paths {
                let file = files.entry(path).or_default();
                file.activity += share / (1.0 + age as f64 / HALF_WEIGHT_AGE);
                file.likeness += share * likeness.get(&age).unwrap_or(&0.0).powi(3);
            }
        }
        Ok(files)
    }
}

/// The best `limit` rungs, at most one for each path. With `kinds`, only rungs of those.
pub fn search(ladders: &[Ladder<'_>], text: &str, kinds: &[RungKind], limit: usize) -> Result<Vec<Hit>> {
    let query = parse(text);
    let mut matches = Matches::new(&query);
    for (number, ladder) in ladders.iter().enumerate() {
        ladder.index.begin(Access::Read)?.scan(|doc, vector| matches.add(&query, (number, doc), vector))?;
    }
    let histories = ladders.iter().map(|ladder| ladder.history(&query)).collect::<Result<Vec<_>>>()?;
    let rank = |((number, doc), score): ((usize, Doc), f64)| {
        let boost = histories[number].get(&doc.path).map_or(1.0, History::boost);
        (number, doc, score * boost)
    };
    let weighed = matches.weighed(&query);
    let mut ranked: Vec<_> = matches.scored(&query).into_iter().map(rank).collect();
    ranked.retain(|(_, doc, _)| kinds.is_empty() || kinds.contains(&doc.kind));
    ranked.sort_by(|a, b| b.2.total_cmp(&a.2).then_with(|| a.1.path.cmp(&b.1.path)));

    let (mut hits, named, mut terms) =
        (Vec::new(), (terms::definition(text), terms::unfinished(text)), Terms::default());
    for (number, doc, score) in ranked.into_iter().take(limit) {
        let ladder = &ladders[number];
        hits.extend(ladder.indexed(&doc)?.map(|rung| Hit {
            rung: narrowed(rung, &weighed, named, &mut terms),
            repo: ladder.repo.slug.clone(),
            score,
        }));
    }
    Ok(hits)
}

/// The part of `rung` that has the `named` definition, or else `rung` with only the parts that match best.
fn narrowed(mut rung: Rung, query: &Query, (named, start): (Term, Option<Term>), terms: &mut Terms) -> Rung {
    let mut parts = Vec::new();
    for part in std::mem::take(&mut rung.children) {
        let name = part.name.as_deref().unwrap_or(&part.path);
        let starts_so = start.is_some_and(|start| terms::starts_in(part.own_name()).contains(&start));
        let name_fit = terms.overlap(name, query) + if starts_so { UNFINISHED_STRESS } else { 0.0 };
        let is_named = || [part.own_name(), name].map(terms::definition).contains(&named);
        if name_fit > 0.0 && part.kind == RungKind::Function && is_named() {
            return part;
        }
        let fit = 2.0 * name_fit + terms.overlap(&part.summary, query);
        parts.extend((fit > 0.0).then_some((fit, Rung { children: Vec::new(), ..part })));
    }
    parts.sort_by(|a, b| b.0.total_cmp(&a.0));
    Rung { children: parts.into_iter().take(PARTS_PER_HIT).map(|(_, part)| part).collect(), ..rung }
}

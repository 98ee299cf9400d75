//! Words as the index has them: split, stemmed and hashed, each with its weight in one rung.

use crate::text::words;
use std::hash::Hasher;
use std::ops::Range;

use fnv::{FnvHashMap, FnvHasher};
use rust_stemmers::{Algorithm, Stemmer};

use crate::protocol::{Rung, RungKind, Writer};

pub type Term = u32;

/// A term's hash and its weight.
const ENTRY_BYTES: usize = 5;
const MAX_WORD_BYTES: usize = 80;
/// The lengths of the starts of names that are indexed.
const STARTS: [usize; 4] = [2, 3, 4, 6];
const MAX_REMEMBERED_WORDS: usize = 100_000;
const FILLER: &str = "a an and are as at be but by can do does for from has have how i if in into is it its of on or so \
                      than that the their them then there these they this to was we were what when where which while why \
                      will with would you";

/// Where in a rung a word is.
#[derive(Clone, Copy)]
enum Field {
    FileName,
    Folders,
    /// What it defines.
    Names,
    Prose,
    Body,
}

/// For each field: the most that it adds to a weight, and how many occurrences give half of that in a short field.
/// A field of the third figure's length needs twice as many.
const FIELDS: [(f64, f64, f64); 5] =
    [(1.2, 0.3, 4.0), (0.3, 0.3, 8.0), (0.6, 0.5, 100.0), (0.2, 0.5, 200.0), (1.0, 1.6, 1200.0)];

/// Makes term vectors, remembering the words that it has split.
#[derive(Default)]
pub struct Terms {
    /// By a hash of the word, which is twice as wide as a term's.
    known: FnvHashMap<u64, Range<u32>>,
    pool: Vec<Term>,
    counts: FnvHashMap<Term, [u16; 5]>,
    lengths: [usize; 5],
}

fn wide_hash(word: &str) -> u64 {
    let mut hasher = FnvHasher::default();
    hasher.write(word.as_bytes());
    hasher.finish()
}

fn hash(word: &str) -> Term {
    let wide = wide_hash(word);
    (wide ^ (wide >> 32)) as Term
}

/// `parseHTTPHeader_v2` is `parse`, `http`, `header`, `v` and `2`. In scripts without spaces, each character is a piece.
fn pieces(word: &str) -> Vec<String> {
    let (mut pieces, mut before, mut chars) = (Vec::<String>::new(), '_', word.chars().peekable());
    while let Some(c) = chars.next() {
        let ends_an_acronym = before.is_uppercase() && chars.peek().is_some_and(|next| next.is_lowercase());
        let starts = before == '_'
            || c.is_numeric() != before.is_numeric()
            || (c.is_uppercase() && (before.is_lowercase() || ends_an_acronym))
            || c.max(before) >= '\u{2e80}';
        match pieces.last_mut() {
            _ if c == '_' => {}
            Some(piece) if !starts => piece.extend(c.to_lowercase()),
            _ => pieces.push(c.to_lowercase().collect()),
        }
        before = c;
    }
    pieces
}

/// Each piece's stem, and the whole, so that `parseConfig` finds `parse_config` before it finds the two words.
fn terms_of(word: &str) -> impl Iterator<Item = Term> + use<> {
    let pieces = if word.is_ascii() && word.len() > MAX_WORD_BYTES { Vec::new() } else { pieces(word) };
    let (whole, stemmer) = ((pieces.len() > 1).then(|| pieces.concat()), Stemmer::create(Algorithm::English));
    pieces.into_iter().chain(whole).map(move |piece| hash(&stemmer.stem(&piece)))
}

/// A term of its own for a definition with just this name, however its words are joined.
pub fn definition(name: &str) -> Term {
    let joined: String = words(name).flat_map(str::chars).filter(|c| *c != '_').flat_map(char::to_lowercase).collect();
    !hash(&Stemmer::create(Algorithm::English).stem(&joined))
}

/// The definitions that `text` may name: all of it, if it is short, and each word that looks like code.
pub fn definitions_in(text: &str) -> impl Iterator<Item = Term> {
    let compounds = words(text).filter(|word| word.len() <= MAX_WORD_BYTES && pieces(word).len() > 1);
    compounds.chain((text.len() <= MAX_WORD_BYTES).then_some(text)).map(definition)
}

fn starts_of(piece: &str) -> impl Iterator<Item = Term> {
    STARTS.iter().filter_map(|length| Some(hash(piece.get(..*length)?).rotate_left(16)))
}

/// Terms for how each piece of a name begins, so that it is found before it has all been typed.
pub fn starts_in(name: &str) -> Vec<Term> {
    let pieces: Vec<_> = words(name).filter(|word| word.len() <= MAX_WORD_BYTES).flat_map(pieces).collect();
    pieces.iter().flat_map(|piece| starts_of(piece)).collect()
}

/// The longest such term for the last piece of a short `query`.
pub fn unfinished(query: &str) -> Option<Term> {
    starts_of(&pieces(words(query).last().filter(|_| query.len() <= MAX_WORD_BYTES / 2)?).pop()?).last()
}

/// The terms of `text` in order, with repeats. Filler words count only when there are no others.
pub fn of_text(text: &str) -> Vec<Term> {
    let is_filler = |word: &&str| FILLER.split(' ').any(|filler| filler.eq_ignore_ascii_case(word));
    let keeps_filler = words(text).all(|word| is_filler(&word));
    words(text).filter(|word| keeps_filler || !is_filler(word)).flat_map(terms_of).collect()
}

/// From 0, for a term that `vector` lacks, to 1.
pub fn weight_in(vector: &[u8], term: Term) -> f64 {
    let (entries, _) = vector.as_chunks::<ENTRY_BYTES>();
    let found = entries.binary_search_by_key(&term, |&[a, b, c, d, _]| Term::from_be_bytes([a, b, c, d]));
    found.map_or(0.0, |at| f64::from(entries[at][4]) / 255.0)
}

impl Terms {
    pub fn of_rung(&mut self, rung: &Rung, content: &str) -> Vec<u8> {
        let (folders, name) = rung.path.rsplit_once('/').unwrap_or(("", &rung.path));
        self.add(Field::FileName, name);
        self.add_starts(Field::FileName, name);
        self.add(Field::Folders, folders);
        self.add_prose(rung);
        self.add(Field::Body, content);
        self.finish()
    }

    pub fn of_message(&mut self, message: &str) -> Vec<u8> {
        self.add(Field::Names, message.lines().next().unwrap_or_default());
        self.add(Field::Prose, message);
        self.finish()
    }

    fn add_prose(&mut self, rung: &Rung) {
        self.add(Field::Names, rung.own_name());
        self.add_starts(Field::Names, rung.own_name());
        if rung.kind == RungKind::Function {
            self.counts.insert(definition(rung.own_name()), [u16::MAX; 5]);
        }
        self.add(Field::Prose, &rung.summary);
        // The parser's words are in the file too, so others' count there as well, or they would count for less.
        if rung.by != Writer::Parser {
            self.add(Field::Body, &rung.summary);
        }
        rung.children.iter().for_each(|part| self.add_prose(part));
    }

    fn add_starts(&mut self, field: Field, name: &str) {
        starts_in(name).into_iter().for_each(|term| self.counts.entry(term).or_default()[field as usize] = 1);
    }

    /// Where in the pool the terms of `word` are.
    fn learn(&mut self, word: &str) -> Range<usize> {
        let place = self.known.entry(wide_hash(word)).or_insert_with(|| {
            let start = self.pool.len() as u32;
            self.pool.extend(terms_of(word));
            start..self.pool.len() as u32
        });
        place.start as usize..place.end as usize
    }

    /// The sum of the weights of those `wanted` terms that `text` has.
    pub fn overlap(&mut self, text: &str, wanted: &[(Term, f64)]) -> f64 {
        let ranges: Vec<_> = words(text).map(|word| self.learn(word)).collect();
        let has = |term: &Term| ranges.iter().any(|range| self.pool[range.clone()].contains(term));
        wanted.iter().filter(|(term, _)| has(term)).map(|(_, weight)| weight).sum()
    }

    fn add(&mut self, field: Field, text: &str) {
        for word in words(text) {
            let range = self.learn(word);
            self.lengths[field as usize] += range.len();
            for term in &self.pool[range] {
                let count = &mut self.counts.entry(*term).or_default()[field as usize];
                *count = count.saturating_add(1);
            }
        }
    }

    /// The entries, sorted by term. Each field saturates by itself, as BM25 does.
    fn finish(&mut self) -> Vec<u8> {
        let lengths = std::mem::take(&mut self.lengths);
        let most: f64 = FIELDS.iter().map(|(most, ..)| most).sum();
        let entry = |(term, counts): (Term, [u16; 5])| {
            let share = |at: usize| {
                let ((most, half, length), count) = (FIELDS[at], f64::from(counts[at]));
                most * count / (count + half * (1.0 + lengths[at] as f64 / length))
            };
            let [a, b, c, d] = term.to_be_bytes();
            [a, b, c, d, ((0..FIELDS.len()).map(share).sum::<f64>() / most * 255.0).ceil() as u8]
        };
        let mut entries: Vec<_> = std::mem::take(&mut self.counts).into_iter().map(entry).collect();
        entries.sort_unstable_by_key(|&[a, b, c, d, _]| Term::from_be_bytes([a, b, c, d]));
        if self.known.len() > MAX_REMEMBERED_WORDS {
            *self = Self::default();
        }
        entries.into_flattened()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_split_however_they_are_written() {
        assert_eq!(pieces("__parseHTTPHeader_v2"), ["parse", "http", "header", "v", "2"]);
        assert_eq!(pieces("Größe検索"), ["größe", "検", "索"]);
        assert_eq!(of_text("parseConfig"), of_text("PARSE_CONFIG"));
        assert_eq!(of_text("the parsing of headers"), of_text("parse header"));
    }
}

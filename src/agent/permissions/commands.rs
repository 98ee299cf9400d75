//! Matching `Bash` rules with a line of shell. An allow is read narrowly, and a deny broadly.

use crate::protocol::pattern::matches_text;
use crate::syntax::shell::{self, Script, Word};

const SYNONYMS: [&[&str]; 2] = [&["-f", "--force"], &["-r", "-R", "--recursive"]];

/// `ls *` also matches a bare `ls`.
fn matches_whole(pattern: &str, line: &str) -> bool {
    matches_text(pattern, line) || pattern.strip_suffix(" *").is_some_and(|bare| matches_text(bare, line))
}

pub fn allows(pattern: &str, line: &str) -> bool {
    let has_wildcard = pattern.replace("\\\\", "").replace("\\*", "").contains('*');
    matches_whole(pattern, line.trim()) && (!has_wildcard || shell::is_simple(line.trim()))
}

pub fn denies(pattern: &str, line: &str, script: &Script) -> bool {
    let wanted = shell_words::split(pattern).unwrap_or_default();
    let denies_one = |words: &Vec<Word>| {
        let joined = words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ");
        matches_whole(pattern, &joined) || starts_like(&wanted, words)
    };
    matches_whole(pattern, line.trim()) || script.commands.iter().any(denies_one)
}

/// Whether `words` are the program and first operands of `wanted`, with its options in any place and order.
fn starts_like(wanted: &[String], words: &[Word]) -> bool {
    let (Some((program, wanted)), Some((name, arguments))) = (wanted.split_first(), words.split_first()) else {
        return false;
    };
    let (options, operands): (Vec<_>, Vec<_>) =
        wanted.iter().filter(|it| *it != "*").partition(|it| it.starts_with('-'));
    let could_be = |word: &Word, pattern: &str| !word.is_known || matches_text(pattern, &word.text);
    let is_cluster = |text: &str| text.starts_with('-') && text[1..].chars().all(|c| c.is_ascii_alphabetic());
    let is_spelt = |option: &str| {
        let has_letter = |letter| arguments.iter().any(|word| is_cluster(&word.text) && word.text.contains(letter));
        let could_be_it =
            |word: &Word| if word.is_known { matches_text(option, &word.text) } else { word.text.starts_with('$') };
        arguments.iter().any(|word| could_be_it(word) || word.text.starts_with(&format!("{option}=")))
            || (is_cluster(option) && option.chars().all(has_letter))
    };
    let is_given = |option: &str| {
        let synonyms = SYNONYMS.iter().filter(|group| group.contains(&option)).flat_map(|group| group.iter());
        is_spelt(option) || synonyms.copied().any(is_spelt)
    };
    let has_option = |option: &&String| {
        is_given(option) || (is_cluster(option) && option.chars().skip(1).all(|letter| is_given(&format!("-{letter}"))))
    };
    let skips_any = wanted.split_last().is_some_and(|(_, earlier)| earlier.iter().any(|it| it == "*"));
    let (mut left, mut follows_option, mut follows_short) = (&operands[..], false, false);
    for word in arguments {
        match left {
            [_, ..] if !word.is_known && follows_short => {}
            [next, rest @ ..] if could_be(word, next) => left = if word.is_known { rest } else { &[] },
            [_, ..] if !skips_any && !follows_option && !word.text.starts_with(['-', '+']) => return false,
            _ => {}
        }
        follows_option = word.text.starts_with('-') && !word.text.starts_with("--no-") && !word.text.contains('=');
        follows_short = follows_option && word.text.len() == 2;
    }
    let program = program.rsplit('/').next().unwrap_or_default().to_lowercase();
    matches_text(&program, &name.text.to_lowercase()) && left.is_empty() && options.iter().all(has_option)
}

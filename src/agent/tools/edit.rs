//! Changing a file's text while keeping every byte that the change does not name.
//!
//! A model works on the plain form of a file. The result is compared with it line by line: unchanged lines get
//! their own bytes back, and new ones end like their neighbours.

use std::time::{Duration, Instant};

use bstr::ByteSlice;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::Attempt;

const BOM: &[u8] = "\u{feff}".as_bytes();

pub struct Rewritten {
    pub bytes: Vec<u8>,
    pub added: usize,
    pub removed: usize,
}

/// No byte-order mark, and `\n` for each `\r\n`.
pub fn plain(bytes: &[u8]) -> Vec<u8> {
    bytes.strip_prefix(BOM).unwrap_or(bytes).replace("\r\n", "\n")
}

pub fn replace(original: &[u8], old: &str, new: &str) -> Attempt<Rewritten> {
    let (content, old) = (plain(original), plain(old.as_bytes()));
    if old.is_empty() {
        return Err("`old` is empty. Quote the text to replace, or use `write`.".into());
    }
    let Some(at) = content.find(&old) else {
        return Err("`old` was not found. Read the file again and quote it exactly, white space included.".into());
    };
    if let Some(further) = content[at + 1..].find(&old) {
        let line = |offset: usize| content[..offset].find_iter("\n").count() + 1;
        let (first, second) = (line(at), line(at + 1 + further));
        return Err(format!(
            "`old` occurs more than once, at lines {first} and {second}. Quote more of what surrounds it."
        ));
    }
    check_encoding(original, new)?;
    Ok(restyle(original, &[&content[..at], &plain(new.as_bytes()), &content[at + old.len()..]].concat()))
}

pub fn overwrite(original: &[u8], content: &str) -> Attempt<Rewritten> {
    if original.to_str().is_err() {
        return Err(
            "The file is not UTF-8, and rewriting it would lose characters. Use `edit` on the part to change.".into()
        );
    }
    // A new file has no habits to keep, and explicit carriage returns are what the model means.
    if original.is_empty() || (content.contains("\r\n") && !original.contains_str("\r\n")) {
        return Ok(Rewritten {
            bytes: content.into(),
            added: content.lines().count(),
            removed: original.lines().count(),
        });
    }
    let mut content = plain(content.as_bytes());
    match (original.ends_with(b"\n"), content.last()) {
        (true, Some(last)) if *last != b'\n' => content.push(b'\n'),
        (false, Some(b'\n')) => drop(content.pop()),
        _ => {}
    }
    Ok(restyle(original, &content))
}

fn check_encoding(original: &[u8], new: &str) -> Attempt<()> {
    if new.is_ascii() || original.to_str().is_ok() {
        return Ok(());
    }
    Err("The file is not UTF-8, so only ASCII can be added without mixing encodings.".into())
}

fn restyle(original: &[u8], content: &[u8]) -> Rewritten {
    let body = original.strip_prefix(BOM).unwrap_or(original);
    let (old_lines, new_lines): (Vec<_>, Vec<_>) =
        (body.lines_with_terminator().collect(), content.lines_with_terminator().collect());
    let before = plain(original);
    let plain_lines: Vec<_> = before.lines_with_terminator().collect();
    let ending_near = |line: usize| {
        let nearest = old_lines.iter().take(line + 1).rfind(|line| line.ends_with(b"\n"));
        if nearest.is_some_and(|line| line.ends_with(b"\r\n")) { &b"\r\n"[..] } else { b"\n" }
    };
    let mut file = Rewritten { bytes: original[..original.len() - body.len()].to_vec(), added: 0, removed: 0 };
    let deadline = Instant::now() + Duration::from_secs(1);
    for step in capture_diff_slices_deadline(Algorithm::Myers, &plain_lines, &new_lines, Some(deadline)) {
        let (tag, old, new) = step.as_tag_tuple();
        if tag == DiffTag::Equal {
            file.bytes.extend(old_lines[old].concat());
            continue;
        }
        (file.added, file.removed) = (file.added + new.len(), file.removed + old.len());
        for (offset, line) in new_lines[new].iter().enumerate() {
            // A changed line ends as it did, and an added one as the line before it.
            let neighbour = (old.start + offset).min(old.end.saturating_sub(1));
            file.bytes
                .extend(line.strip_suffix(b"\n").map_or(line.to_vec(), |text| [text, ending_near(neighbour)].concat()));
        }
    }
    file
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(original: &[u8], old: &str, new: &str) -> Vec<u8> {
        replace(original, old, new).unwrap().bytes
    }

    #[test]
    fn nothing_outside_the_edit_changes() {
        assert_eq!(edited(b"one\r\ntwo\nthree\rfour\r\n", "two", "2\n2"), b"one\r\n2\n2\nthree\rfour\r\n");
        assert_eq!(edited(b"one\r\ntwo\nthree\rfour\r\n", "four", "4"), b"one\r\ntwo\nthree\r4\r\n");
        assert_eq!(edited(b"\xef\xbb\xbfa\r\nb\r\nc", "a\nb", "a\nx\nb"), b"\xef\xbb\xbfa\r\nx\r\nb\r\nc");
        assert_eq!(edited(b"caf\xe9 = 1\n", "1", "2"), b"caf\xe9 = 2\n");
    }

    #[test]
    fn an_inexact_or_ambiguous_match_is_refused() {
        assert!(replace(b"a\nb\nc\n", "a\nx\nc", "y").is_err_and(|reason| reason.contains("not found")));
        assert!(replace(b"x\naaa\n", "aa", "y").is_err_and(|reason| reason.contains("lines 2 and 2")));
        assert!(replace(b"caf\xe9\n", "caf", "é").is_err_and(|reason| reason.contains("not UTF-8")));
    }

    #[test]
    fn a_rewrite_keeps_the_files_habits() {
        assert_eq!(overwrite(b"\xef\xbb\xbfa\r\nb", "a\nx\nb\n").unwrap().bytes, b"\xef\xbb\xbfa\r\nx\r\nb");
        assert_eq!(overwrite(b"a\n", "b").unwrap().bytes, b"b\n");
    }

    #[test]
    fn any_one_word_edit_changes_only_that_word() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let mut piece = || {
                (0..random.usize(..8))
                    .map(|_| ["a", "b", "\n", "\r\n", "\r", " "][random.usize(..6)])
                    .collect::<String>()
            };
            let (before, after) = (piece(), piece());
            let result = edited(format!("{before}OLD{after}").as_bytes(), "OLD", "NEW");
            assert_eq!(result.as_bstr(), format!("{before}NEW{after}").as_bytes().as_bstr());
        }
    }
}

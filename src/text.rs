//! Making other people's text safe and short enough to show.

use std::borrow::Cow;
use std::fmt::Write;
use std::time::Duration;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// Characters that a terminal obeys or that reorder what is around them.
pub fn is_active(c: char) -> bool {
    (c.is_control() && c != '\n')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}')
}

/// Most text is, and needs no look at its characters. With no early exit, many bytes are tested at once.
fn is_plain(text: &str) -> bool {
    text.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~' | b'\n'))
}

fn width_of(line: &str) -> usize {
    if is_plain(line) { line.len() } else { line.width() }
}

/// `text` with nothing left that a terminal would act on. Such characters become visible rather than vanish,
/// so that a reviewer sees that they are there.
pub fn printable(text: &str) -> Cow<'_, str> {
    if is_plain(text) || !text.chars().any(is_active) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\t' => safe.push_str("    "),
            '\r' if matches!(chars.peek(), Some('\n') | None) => {}
            '\n' => safe.push(c),
            // The Control Pictures block has a glyph for each C0 code.
            '\0'..='\x1f' => safe.extend(char::from_u32(0x2400 + c as u32)),
            c if is_active(c) => safe.push('\u{fffd}'),
            c => safe.push(c),
        }
    }
    Cow::Owned(safe)
}

/// `json` with the same value, and nothing in its strings that a terminal would act on or that is `also_unsafe`.
/// JSON itself escapes only the first 32 control characters.
pub fn json_safe(json: &str, also_unsafe: impl Fn(char) -> bool) -> Cow<'_, str> {
    let is_unsafe = |c| is_active(c) || also_unsafe(c);
    if (is_plain(json) && !(' '..='~').any(&also_unsafe)) || !json.contains(is_unsafe) {
        return Cow::Borrowed(json);
    }
    Cow::Owned(json.chars().fold(String::with_capacity(json.len()), |mut safe, c| {
        let _ = if is_unsafe(c) { write!(safe, "\\u{:04x}", c as u32) } else { safe.write_char(c) };
        safe
    }))
}

/// Runs of letters, digits and underscores.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first line that has anything on it, printable and at most `width` columns wide.
pub fn headline(text: &str, width: usize) -> String {
    let first = text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
    fit(&printable(first), width).into_owned()
}

/// `line` cut to `width` columns, with an ellipsis where it was cut.
pub fn fit(line: &str, width: usize) -> Cow<'_, str> {
    if width_of(line) <= width {
        return Cow::Borrowed(line);
    }
    let mut used = 1;
    let kept = line.graphemes(true).take_while(|character| {
        used += character.width();
        used <= width
    });
    Cow::Owned(kept.chain((width > 0).then_some("…")).collect())
}

/// `line` cut or padded to exactly `width` columns.
pub fn pad(line: &str, width: usize) -> String {
    let line = fit(line, width);
    format!("{line}{}", " ".repeat(width.saturating_sub(width_of(&line))))
}

/// `line` in pieces of about `bytes` each. An empty line is one piece.
pub fn pieces(line: &str, bytes: usize) -> impl Iterator<Item = &str> {
    let mut rest = Some(line);
    std::iter::from_fn(move || {
        let (piece, left) = rest.map(|rest| rest.split_at(rest.ceil_char_boundary(bytes)))?;
        rest = Some(left).filter(|left| !left.is_empty());
        Some(piece)
    })
}

/// The start and the end of `text`, about `limit` bytes in all, with a note of what was cut.
pub fn abridge(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let head = text.floor_char_boundary(limit / 3);
    let tail = text.ceil_char_boundary(text.len() - (limit - limit / 3));
    Cow::Owned(format!("{}{}{}", &text[..head], cut_note((tail - head) as u64), &text[tail..]))
}

pub fn cut_note(bytes: u64) -> String {
    format!("\n[… {bytes} bytes cut …]\n")
}

/// The text of a file that a user saved, whatever byte-order mark their editor gave it.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    (!malformed).then_some(text)
}

/// Git's own test for content that is not text.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().take(8000).any(|&byte| byte == 0)
}

/// "1 file", "2 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few of `items`, and how many more there are.
pub fn some_of(items: &[String]) -> String {
    match items.split_at_checked(5) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => items.join(", "),
    }
}

/// A length of time in its largest whole unit: "45s", "12m".
pub fn brief_duration(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// A large number in a few columns: "950", "41k", "1.2M".
pub fn brief_number(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        1000..1_000_000 => format!("{}k", number / 1000),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

/// Without the columns that are empty.
pub fn table<const N: usize>(header: [&str; N], rows: &[[String; N]]) -> String {
    let widest = |column: usize| rows.iter().map(|row| width_of(&row[column])).max().filter(|&width| width > 0);
    let columns: Vec<_> =
        (0..N).filter_map(|column| Some((column, widest(column)?.max(header[column].len())))).collect();
    let mut table = String::new();
    for row in [header.map(str::to_owned)].iter().chain(rows) {
        let start = table.len();
        for &(column, width) in &columns {
            table.push_str(&row[column]);
            table.extend(std::iter::repeat_n(' ', width + 2 - width_of(&row[column])));
        }
        table.truncate(start + table[start..].trim_end().len());
        table.push('\n');
    }
    table
}

/// Seeded strings made of a parser's own `words` and of characters that break careless code. `ZZ_FUZZ` is how many.
#[cfg(test)]
pub fn soups<'a>(words: &'a [&'a str]) -> impl Iterator<Item = String> + 'a {
    const ODD: [&str; 14] =
        [" ", " ", "\n", "\n", "\r\n", "\t", "\0", "é", "İ", "\u{a0}", "\u{feff}", "👩‍💻", "\\", "\""];
    let (count, mut random) =
        (std::env::var("ZZ_FUZZ").ok().and_then(|it| it.parse().ok()), fastrand::Rng::with_seed(1));
    (0..count.unwrap_or(3000)).map(move |_| {
        let length = random.usize(..14);
        (0..length)
            .map(
                |_| {
                    if random.u8(..4) == 0 {
                        ODD[random.usize(..ODD.len())]
                    } else {
                        words[random.usize(..words.len())]
                    }
                },
            )
            .collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_and_bidi_overrides_become_visible() {
        assert_eq!(printable("a\x1b[2Jb\rc\r\n\u{202e}d\u{9b}\0"), "a␛[2Jb␍c\n\u{fffd}d\u{fffd}␀");
    }

    #[test]
    fn wide_characters_are_cut_by_columns() {
        assert_eq!(pad("한글テスト", 6), "한글… ");
        assert_eq!(fit("abc", 0), "");
    }

    #[test]
    fn abridging_never_splits_a_character() {
        for limit in 0..40 {
            assert!(abridge(&"é🙂".repeat(20), limit).contains("bytes cut"));
        }
    }
}

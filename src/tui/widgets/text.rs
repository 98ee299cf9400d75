//! Making lines of text, and fitting them to a width.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::text;

/// A line longer than this is split, so that none is taller than a pane.
const MAX_LINE_BYTES: usize = 600;

/// Anyone's `text` as harmless lines of one style.
pub fn lines(text: &str, style: impl Into<Style>) -> Vec<Line<'static>> {
    let (style, text) = (style.into(), text::printable(text));
    let pieces = text.lines().flat_map(|line| text::pieces(line, MAX_LINE_BYTES));
    pieces.map(|piece| Span::styled(piece.to_owned(), style).into()).collect()
}

/// `line` as rows of at most `width` columns, broken after a space where there is one, and indented by `hang`.
pub fn wrap(line: &Line<'_>, width: usize, hang: usize) -> Vec<Line<'static>> {
    let hang = if hang * 2 > width { 0 } else { hang };
    let whole: String = line.spans.iter().map(|span| &*span.content).collect();
    let mut ends = Vec::new();
    if whole.width() > width {
        // Where the row began, and the last place that it could be broken with the columns used up to there.
        let (mut start, mut used, mut space) = (0, 0, None);
        for (at, character) in whole.grapheme_indices(true) {
            if used + character.width() > width && at > start && character != " " {
                let (end, used_before) =
                    space.take().filter(|(_, before)| used - before < width / 2).unwrap_or((at, used));
                ends.push(end);
                (start, used) = (end, hang + used - used_before);
            }
            used += character.width();
            space = if character == " " { Some((at + 1, used)) } else { space };
        }
    }
    let mut rows = vec![Line::default().style(line.style)];
    let (mut at, mut ends) = (0, ends.into_iter().peekable());
    for span in &line.spans {
        let span_end = at + span.content.len();
        while at < span_end {
            if ends.next_if_eq(&at).is_some() {
                rows.push(Line::from(" ".repeat(hang)).style(line.style));
            }
            let end = ends.peek().map_or(span_end, |end| span_end.min(*end));
            rows.last_mut()
                .into_iter()
                .for_each(|row| row.push_span(Span::styled(whole[at..end].to_owned(), span.style)));
            at = end;
        }
    }
    rows
}

/// `line` cut to `width`, with an ellipsis where it was cut.
pub fn clipped(mut line: Line<'static>, width: usize) -> Line<'static> {
    let mut room = width;
    if line.width() > width {
        line.spans.retain_mut(|span| {
            let is_cut = span.width() >= room;
            span.content = if is_cut {
                text::fit(&format!("{}…", span.content), room).into_owned().into()
            } else {
                span.content.clone()
            };
            room = if is_cut { 0 } else { room - span.width() };
            !span.content.is_empty()
        });
    }
    line
}

/// One line with `right` at its right edge, for which `left` makes room.
pub fn spread(left: Line<'static>, right: Line<'static>, width: usize) -> Line<'static> {
    let room = width.saturating_sub(right.width());
    let mut line = clipped(left, room.saturating_sub(1));
    line.push_span(" ".repeat(room.saturating_sub(line.width())));
    line.extend(right.spans);
    line
}

pub fn plain_text<'a>(lines: impl IntoIterator<Item = Line<'a>>) -> String {
    lines.into_iter().map(|line| format!("{}\n", line.to_string().trim_end())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapping_keeps_every_character_and_counts_columns() {
        let line = Line::from(vec![Span::raw("one two 한글テ"), Span::raw("スト❤️e\u{301}👩‍🔬 three")]);
        for width in 2..30 {
            let rows = plain_text(wrap(&line, width, 0));
            assert!(rows.lines().all(|row| row.width() <= width), "{rows}");
            assert_eq!(rows.replace([' ', '\n'], ""), line.to_string().replace(' ', ""));
        }
        assert_eq!(plain_text(wrap(&"one two three four".into(), 12, 2)), "one two\n  three four\n");
    }
}

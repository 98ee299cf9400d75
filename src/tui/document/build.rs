//! From a diff or a file's text to lines that are safe to show, with their colours.

use super::{Code, File, Kind, Side, words};
use crate::protocol::FileDiff;
use crate::{syntax, text};

const MAX_LINE_BYTES: usize = 240;
const MAX_HIGHLIGHTED_BYTES: usize = 2 << 20;

impl File {
    pub fn of_text(path: &str, content: &str) -> Self {
        let mut file = Self { path: text::headline(path, 400), ..Self::default() };
        for (number, line) in (1..).zip(content.trim_start_matches('\u{feff}').lines()) {
            file.push(Kind::Same, [number; 2], &text::printable(line));
        }
        file.highlighted()
    }

    pub fn of_diff(diff: &FileDiff) -> Self {
        let one_line = |path: &str| text::printable(path).replace('\n', "␊");
        let renamed = diff.old_path.as_ref().map(|old| format!("renamed from {}", one_line(old)));
        let notes = renamed.into_iter().chain(diff.notes.iter().cloned()).collect();
        let (path, status) = (one_line(&diff.path), Some(diff.status));
        let mut file = Self { path, status, notes, added: diff.added, removed: diff.removed, ..Self::default() };
        let lines = || diff.hunks.split_terminator('\n');
        // Where only some lines end in a carriage return, that may be the change.
        let is_mixed = lines().any(|line| line.starts_with([' ', '+', '-']) && !line.ends_with('\r'));
        let (mut numbers, mut last) = ([1, 1], Kind::Same);
        for line in lines() {
            let (sign, content) = line.split_at_checked(1).unwrap_or_default();
            let kind = match sign {
                "+" => Kind::Added,
                "-" => Kind::Removed,
                " " => Kind::Same,
                "@" => {
                    let mut starts = line.split(['-', '+']).skip(1).map(|it| it.split([',', ' ']).next()?.parse().ok());
                    let next = [(); 2].map(|()| starts.next().flatten().unwrap_or(1_u32).max(1));
                    if std::mem::replace(&mut numbers, next) != next {
                        file.push(Kind::Gap, next, "");
                    }
                    continue;
                }
                _ => {
                    let version = if last == Kind::Added { "no final newline" } else { "had no final newline" };
                    file.notes.extend((last != Kind::Same).then(|| version.to_owned()));
                    continue;
                }
            };
            let ending = if is_mixed && content.ends_with('\r') { "␍" } else { "" };
            file.push(kind, numbers, &(text::printable(content) + ending));
            numbers = [numbers[0] + u32::from(kind != Kind::Added), numbers[1] + u32::from(kind != Kind::Removed)];
            last = kind;
        }
        words::mark(&mut file);
        file.highlighted()
    }

    fn push(&mut self, kind: Kind, [old, new]: [u32; 2], line: &str) {
        if kind == Kind::Same && self.removed > 0 {
            self.old.text.extend([line, "\n"]);
        }
        let side = if kind == Kind::Removed { &mut self.old } else { &mut self.new };
        for (at, piece) in text::pieces(line, MAX_LINE_BYTES).enumerate() {
            let range = side.text.len()..side.text.len() + piece.len();
            side.text.push_str(piece);
            self.lines.push(Code { kind, old, new, is_continued: at > 0, range });
        }
        side.text.push('\n');
    }

    fn highlighted(mut self) -> Self {
        for Side { text, tokens, .. } in [&mut self.old, &mut self.new] {
            if (1..MAX_HIGHLIGHTED_BYTES).contains(&text.len()) {
                *tokens = syntax::highlight(&self.path, text);
            }
        }
        self
    }
}

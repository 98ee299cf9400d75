//! The wildcards of permission rules. Only `*` is special, and a backslash makes the next character plain.

/// `*` is any text.
pub fn matches_text(pattern: &str, text: &str) -> bool {
    matches(pattern.as_bytes(), text.as_bytes(), false)
}

/// `*` stays within a name, and `**` crosses folders.
pub fn matches_path(pattern: &str, path: &str) -> bool {
    matches(pattern.as_bytes(), path.as_bytes(), true)
}

/// Whether a rule that denies `pattern` keeps `path` out: by its own name or a folder's, in any letter case.
pub fn covers_path(pattern: &str, path: &str) -> bool {
    let (pattern, path) = (pattern.to_lowercase(), format!("{}/", path.to_lowercase()));
    path.match_indices('/').any(|(at, _)| [at, at + 1].into_iter().any(|end| matches_path(&pattern, &path[..end])))
}

/// A pattern that matches only `text`, and that cannot be read as more than one rule.
pub fn literally(text: &str) -> String {
    text.chars().flat_map(|c| "\\*()".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

fn matches(mut pattern: &[u8], text: &[u8], is_path: bool) -> bool {
    // Whether the pattern so far can end at each offset of the text.
    let mut ends: Vec<_> = (0..=text.len()).map(|at| at == 0).collect();
    while let Some(first) = ends.iter().position(|can_end| *can_end) {
        let later = first + 1..=text.len();
        pattern = match pattern {
            [] => return ends[text.len()],
            [b'*', b'*', b'/', rest @ ..] if is_path => {
                later.for_each(|at| ends[at] |= text[at - 1] == b'/');
                rest
            }
            [b'*', rest @ ..] => {
                let crosses = !is_path || rest.starts_with(b"*");
                later.for_each(|at| ends[at] |= ends[at - 1] && (crosses || text[at - 1] != b'/'));
                rest
            }
            [b'\\', byte @ (b'\\' | b'*' | b'(' | b')'), rest @ ..] | [byte, rest @ ..] => {
                later.rev().for_each(|at| ends[at] = ends[at - 1] && text[at - 1] == *byte);
                ends[first] = false;
                rest
            }
        };
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_star_stays_in_a_name_and_two_cross_folders() {
        for (pattern, path, expected) in [
            ("src/*", "src/a.rs", true),
            ("src/*", "src/a/b.rs", false),
            ("src/**", "src/a/b.rs", true),
            ("**/*.pem", "a.pem", true),
            ("**/key", "a/b/key", true),
            ("**/key", "monkey", false),
            ("app/[id].ts", "app/[id].ts", true),
        ] {
            assert_eq!(matches_path(pattern, path), expected, "{pattern} {path}");
        }
        assert!(covers_path("secrets/**", "Secrets") && covers_path("secrets", "secrets/a/b"));
        assert!(!covers_path("secrets", "secrets.md"));
    }

    #[test]
    fn a_literal_matches_only_itself() {
        let command = r"rm *.o \( \\ )";
        assert!(matches_text(&literally(command), command));
        assert!(!matches_text(&literally("rm *.o"), "rm -rf / x.o"));
    }
}

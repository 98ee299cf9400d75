//! The text format for models that cannot call tools: they are shown whole files, and reply with whole files.

use std::collections::HashSet;

use serde_json::json;

use super::Emit;
use super::tools::{Judgement, Toolbox};
use crate::protocol::short_id;
use crate::provider::{Message, ToolCall};
use crate::text;

const MAX_SHOWN_BYTES: usize = 64 << 10;
const MAX_SHOWN_FILES: usize = 6;
const MAX_LISTED_FILES: usize = 300;

#[derive(Debug, PartialEq)]
pub enum Action {
    Write { path: String, content: String },
    Read(String),
    Delete(String),
}

#[derive(Default)]
pub struct WholeFile {
    /// Only these may be replaced: a file that the model has not seen would lose what is in it.
    shown: HashSet<String>,
}

pub fn block(path: &str, content: &str) -> String {
    let longest_run = content.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest_run + 1).max(3));
    format!(
        "{path}\n{fence}\n{content}{}{fence}",
        if content.ends_with('\n') || content.is_empty() { "" } else { "\n" }
    )
}

fn words(request: &str) -> impl Iterator<Item = &str> {
    let is_path_char = |c: char| c.is_alphanumeric() || "/._-+@".contains(c);
    request.split(move |c| !is_path_char(c)).map(|word| word.trim_end_matches('.').trim_start_matches("./"))
}

/// The existing files that `request` names, by path or by a file name that only one has.
fn files_named(toolbox: &Toolbox, request: &str) -> Vec<String> {
    let all: Vec<_> = toolbox.all_files().collect();
    let mut by_name = std::collections::HashMap::<_, Vec<_>>::new();
    for path in &all {
        by_name.entry(path.rsplit('/').next().unwrap_or(path)).or_default().push(path);
    }
    let mut named = Vec::new();
    for word in words(request) {
        let candidates = by_name.get(word.rsplit('/').next().unwrap_or(word)).map_or(&[][..], Vec::as_slice);
        let exact = candidates
            .iter()
            .find(|path| **path == word || word.ends_with(&format!("/{path}")) && word.starts_with('/'));
        let only =
            candidates.first().filter(|path| candidates.len() == 1 && word.contains('.') && path.ends_with(word));
        if let Some(path) = exact.or(only).filter(|path| !named.contains(**path) && named.len() < MAX_SHOWN_FILES) {
            named.push((*path).clone());
        }
    }
    named
}

/// One that exists, or one to make.
pub fn names_a_file(toolbox: &Toolbox, request: &str) -> bool {
    let looks_like_a_file =
        |word: &str| word.rsplit_once('.').is_some_and(|(stem, ending)| stem.len() > 1 && ending.len() <= 4);
    words(request).any(looks_like_a_file) || !files_named(toolbox, request).is_empty()
}

/// The instructions, and one worked example. Small models follow an example only if it is of the task's own kind.
pub fn opening(toolbox: &Toolbox, request: &str) -> (String, Vec<Message>) {
    let mut instructions = include_str!("../../assets/prompts/whole_file.md").to_owned();
    let is_edit = !files_named(toolbox, request).is_empty();
    if !names_a_file(toolbox, request) {
        let files: Vec<_> = toolbox.all_files().take(MAX_LISTED_FILES).collect();
        instructions.push_str("To see a file first, reply `READ <path>`. To remove one, reply `DELETE <path>`.\n");
        instructions.push_str(&format!("The repository's files:\n{}\n", files.join("\n")));
    }
    let (task, answer) = if is_edit {
        let area = |operator: &str| {
            block("box.py", &format!("def area(w, h):\n    return w {operator} h\n\n\nprint(area(2, 3))\n"))
        };
        (format!("{}\nTask: fix box.py: area should multiply, not divide", area("/")), area("*"))
    } else {
        ("Task: create done.py that prints done".to_owned(), block("done.py", "print(\"done\")\n"))
    };
    (instructions, vec![Message::User(task), Message::said(answer)])
}

impl WholeFile {
    /// `request`, after the current text of the files that it names.
    pub fn with_files(&mut self, toolbox: &Toolbox, request: &str) -> String {
        let shown: String = files_named(toolbox, request).iter().map(|path| self.show(toolbox, path) + "\n").collect();
        format!("{shown}{request}")
    }

    fn show(&mut self, toolbox: &Toolbox, path: &str) -> String {
        match toolbox.text_of(path) {
            Ok(content) if content.len() <= MAX_SHOWN_BYTES => {
                self.shown.insert(path.to_owned());
                block(path, &content)
            }
            Ok(_) => format!("{path} is too long to show or to rewrite."),
            Err(reason) => reason,
        }
    }

    /// Carries out `actions`. Returns what the model has to hear before it is finished, if anything.
    pub async fn apply(&mut self, toolbox: &Toolbox, actions: Vec<Action>, emit: Emit<'_>) -> Option<String> {
        let mut answers = Vec::new();
        let call = async |name: &str, arguments: serde_json::Value| {
            toolbox
                .call(
                    &ToolCall { id: short_id(), name: name.into(), arguments: arguments.to_string(), opaque: None },
                    emit,
                )
                .await
        };
        for action in actions {
            let done = match action {
                Action::Read(path) => {
                    answers.push(self.show(toolbox, &path));
                    continue;
                }
                Action::Write { path, .. }
                    if toolbox.exists(&path) && !self.shown.contains(&path) && !toolbox.is_hidden(&path) =>
                {
                    let current = self.show(toolbox, &path);
                    answers.push(format!("{current}\nThat file already exists, as above, so it was not written. Write it again, keeping what should stay."));
                    continue;
                }
                Action::Write { path, content } => {
                    let done = call("write", json!({ "path": path, "content": content })).await;
                    self.shown.insert(path);
                    done
                }
                Action::Delete(path) => call("delete", json!({ "path": path })).await,
            };
            answers.extend(done.was_refused.then_some(done.for_model));
        }
        (!answers.is_empty()).then(|| answers.join("\n\n"))
    }
}

/// The path on a line such as `src/a.py`, `**src/a.py**` or `File: src/a.py`.
fn path_on(line: &str) -> Option<String> {
    let bare = |text: &str| text.trim_matches(|c: char| c.is_whitespace() || "`*#:\"".contains(c)).to_owned();
    let line = bare(line);
    let path = bare(["File:", "file:", "Path:"].iter().find_map(|label| line.strip_prefix(label)).unwrap_or(&line));
    let is_path = !path.is_empty()
        && !path.ends_with('.')
        && path.split(' ').count() <= if path.contains(['.', '/']) { 2 } else { 1 };
    is_path.then(|| path.trim_start_matches("./").to_owned())
}

/// A reply's prose, and what it asks for. Nothing is done for a reply that cannot be read whole.
pub fn parse(reply: &str) -> Result<(String, Vec<Action>), String> {
    let (mut prose, mut actions) = (Vec::<&str>::new(), Vec::new());
    let mut lines = reply.lines();
    // The fence that seemed to close a Markdown file may have opened a block inside it.
    let mut may_be_in_markdown = false;
    while let Some(line) = lines.next() {
        let fence = line.trim_start().bytes().take_while(|&byte| byte == b'`').count();
        let command = line.trim().trim_matches('`');
        if may_be_in_markdown && line.trim() == "```" {
            return Err(
                "It is unclear where the Markdown file ends. Reply again, with four backticks around it.".into()
            );
        } else if fence >= 3 {
            while prose.pop_if(|line| line.trim().is_empty()).is_some() {}
            let path = prose
                .pop()
                .and_then(path_on)
                .ok_or("A code block has no file path on the line above it. Reply again.")?;
            let content = fenced(&mut lines, fence)
                .ok_or_else(|| format!("The code block for {path} is not closed. Reply again."))?;
            may_be_in_markdown = fence == 3 && path.to_lowercase().contains(".md");
            actions.push(Action::Write { path, content });
        } else if let Some(path) = command.strip_prefix("READ ").and_then(path_on) {
            actions.push(Action::Read(path));
        } else if let Some(path) = command.strip_prefix("DELETE ").and_then(path_on) {
            actions.push(Action::Delete(path));
        } else {
            prose.push(line);
        }
    }
    Ok((prose.join("\n"), actions))
}

/// The lines up to the fence that closes one of `length`. An inner block that names its language is kept whole.
fn fenced<'a>(lines: &mut impl Iterator<Item = &'a str>, length: usize) -> Option<String> {
    let (mut content, mut depth) = (String::new(), 0);
    loop {
        let line = lines.next()?;
        let label = line.trim_start_matches('`');
        if line.len() - label.len() >= length {
            match (label.trim().is_empty(), depth) {
                (true, 0) => return Some(content),
                (true, _) => depth -= 1,
                (false, _) => depth += 1,
            }
        }
        content.extend([line, "\n"]);
    }
}

pub fn parse_verdict(reply: &str) -> Option<Judgement> {
    let reply = reply.trim_start_matches(|c: char| !c.is_alphanumeric());
    [("APPROVED", true), ("APPROVE", true), ("REQUEST CHANGES", false)].into_iter().find_map(|(word, approve)| {
        let (start, rest) = reply.split_at_checked(word.len())?;
        let reason = rest.trim_start_matches(|c: char| c.is_whitespace() || "*:.,-".contains(c));
        // "Approve or request changes?" is no verdict.
        (start.eq_ignore_ascii_case(word) && !reason.to_lowercase().starts_with("or "))
            .then(|| Judgement { approve, reason: text::abridge(reason.trim(), 4000).into_owned() })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_come_back_whole_with_their_own_fences() {
        let readme = "# A\n```sh\nmake\n```\nend\n";
        let reply = format!(
            "Here it is.\n\n**README.md**\n\n```md\n{readme}```\nDELETE old.txt\n{}",
            block("b.md", "```\nx\n```\n")
        );
        let (prose, actions) = parse(&reply).unwrap();
        assert_eq!(prose.trim(), "Here it is.");
        let write = |path: &str, content: &str| Action::Write { path: path.into(), content: content.into() };
        assert_eq!(
            actions,
            [write("README.md", readme), Action::Delete("old.txt".into()), write("b.md", "```\nx\n```\n")]
        );
    }

    #[test]
    fn a_reply_that_could_be_misread_writes_nothing() {
        assert!(parse("a.py\n```\nx = 1\n").is_err());
        assert!(parse("Here is the fix for it:\n```\nx = 1\n```").is_err());
        assert!(parse("a.md\n```\nText\n```\ncode\n```\nMore\n```\n").is_err());
        assert!(parse("a.md\n```md\nRun:\n```\npython main.py\n```\n```\n").is_err());
    }

    #[test]
    fn only_a_clear_verdict_counts() {
        assert_eq!(parse_verdict("**Approve**: fine").map(|it| it.approve), Some(true));
        assert_eq!(parse_verdict("REQUEST CHANGES\nAdd a test").map(|it| it.reason), Some("Add a test".into()));
        assert_eq!(parse_verdict("I cannot approve this"), None);
        assert_eq!(parse_verdict("APPROVE or REQUEST CHANGES"), None);
    }

    #[test]
    fn fuzzed_replies_do_not_panic_and_any_file_comes_back_whole() {
        for soup in crate::text::soups(&[
            "```", "````", "`", "~~~", "a.txt", "**", "DELETE ", "rust", "APPROVE", ":", "#", "\n",
        ]) {
            let _ = (parse(&soup), parse_verdict(&soup));
            let content = format!("{}\n", soup.replace('\r', ""));
            let (_, actions) = parse(&block("a.txt", &content)).unwrap();
            assert_eq!(actions, [Action::Write { path: "a.txt".into(), content }], "{soup:?}");
        }
    }
}

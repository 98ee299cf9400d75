//! The commands that a line of shell would run, however they are chained, nested, quoted or wrapped.

use tree_sitter::Node;

use super::{languages, symbols};

const MAX_NESTING: usize = 8;
/// Places in one command where another may start.
const MAX_STARTS: usize = 64;

/// These run the command that follows their options.
const WRAPPERS: &str = "builtin bunx busybox chroot chrt command coproc doas env exec flock ionice nice nohup npx parallel \
                        setsid stdbuf strace sudo taskset time timeout unshare watch xargs {";
/// These do too, after `run` or `exec`.
const RUNNERS: &str = "bundle conda direnv mise npm pipenv pnpm poetry uv yarn";
const SHELLS: &str = "ash bash dash fish ksh sh zsh";
/// What may follow `-o`.
const SHELL_OPTIONS: &str = "errexit errtrace extglob globstar noclobber noglob nounset nullglob pipefail posix xtrace";
const EXPANSIONS: &str = "arithmetic_expansion brace_expression command_substitution expansion process_substitution \
                          simple_expansion translated_string";
/// All that a simple command is made of.
const SIMPLE: &str = "program command command_name word number string string_content raw_string concatenation \
                      simple_expansion variable_name";

#[derive(Debug, Clone, PartialEq)]
pub struct Word {
    /// Without its quotes. As written, if it is not known.
    pub text: String,
    /// False if it depends on a variable or on another command.
    pub is_known: bool,
}

#[derive(Debug, Default)]
pub struct Script {
    /// Each starts with a program's name, without its folder.
    pub commands: Vec<Vec<Word>>,
    /// It may run something that is not among `commands`.
    pub is_unclear: bool,
}

fn among(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

fn parse(source: &str) -> Option<tree_sitter::Tree> {
    symbols::parse(languages::of("sh", source)?, source)
}

/// Whether `source` is one command, with no operator, redirection, assignment or substitution.
pub fn is_simple(source: &str) -> bool {
    let is_plain = |node: Node<'_>| among(SIMPLE, node.kind()) || matches!(node.kind(), "\"" | "$");
    !source.contains(['\n', '\r'])
        && parse(source).is_some_and(|tree| {
            let root = tree.root_node();
            !root.has_error() && root.child_count() == 1 && symbols::all_under(root).all(is_plain)
        })
}

fn word(node: Node<'_>, source: &str) -> Word {
    let written = &source[node.byte_range()];
    let varies = |part: Node<'_>| {
        let is_braced =
            part.kind() == "word" && source[part.byte_range()].contains('{') && written.contains([',', '.']);
        among(EXPANSIONS, part.kind()) || part.kind() == "ansi_c_string" || is_braced
    };
    let is_fixed = !written.starts_with('$') && !symbols::all_under(node).any(varies);
    match shell_words::split(written).ok().filter(|_| is_fixed) {
        Some(pieces) => Word { text: pieces.join(" "), is_known: true },
        None => Word { text: written.to_owned(), is_known: false },
    }
}

impl Script {
    pub fn of(source: &str) -> Self {
        let mut script = Self::default();
        script.read(source, 0);
        script
    }

    fn read(&mut self, source: &str, depth: usize) {
        let Some(tree) = parse(source).filter(|_| depth < MAX_NESTING) else { return self.is_unclear = true };
        // The parser takes a continued line for a gap, which the shell does not.
        if source.contains("\\\n") {
            self.read(&source.replace("\\\n", ""), depth + 1);
        }
        self.is_unclear |= tree.root_node().has_error();
        let mut commands: Vec<Vec<Word>> = Vec::new();
        for node in symbols::all_under(tree.root_node()) {
            let (written, mut cursor) = (&source[node.byte_range()], node.walk());
            let mut field =
                |name| node.children_by_field_name(name, &mut cursor).map(|it| word(it, source)).collect::<Vec<_>>();
            match node.kind() {
                "command" => commands.push([field("name"), field("argument")].concat()),
                "declaration_command" | "unset_command" => {
                    commands.push(node.children(&mut cursor).map(|it| word(it, source)).collect());
                }
                // Arguments that follow a redirection are parsed as a part of it.
                "file_redirect" | "heredoc_redirect" => {
                    let arguments = field("destination").into_iter().skip(1).chain(field("argument"));
                    commands.last_mut().into_iter().zip([arguments]).for_each(|(last, more)| last.extend(more));
                }
                "command_substitution" if written.starts_with('`') && written.contains("\\`") => {
                    let inside = written[1..].strip_suffix('`').unwrap_or(&written[1..]);
                    self.read(&inside.replace("\\`", "`"), depth + 1);
                }
                "heredoc_start" if !written.contains(['\'', '"', '\\']) => {
                    let parts = std::iter::successors(node.next_sibling(), Node::next_sibling);
                    let bodies =
                        parts.filter(|part| part.kind() == "heredoc_body").map(|body| &source[body.byte_range()]);
                    for body in bodies.filter(|body| body.contains('`') || body.contains("$(")) {
                        self.read(&format!("text=\"{}\"", body.replace('"', "")), depth + 1);
                    }
                }
                _ => {}
            }
        }
        commands.iter().for_each(|words| self.unwrap(words, depth));
    }

    /// Adds `words`, and each command that it may start.
    fn unwrap(&mut self, words: &[Word], depth: usize) {
        // Once there has been a likely program, a later word is more likely its argument.
        let (mut may_start, mut starts, mut has_program) = (true, 0, false);
        for (at, this) in words.iter().enumerate() {
            let before = at.checked_sub(1).map_or("", |before| words[before].text.as_str());
            let follows_exec = among("-exec -execdir -ok -okdir", before);
            let is_setting = this.text.split_once('=').is_some_and(|(name, _)| !name.contains(['$', '`', '/']));
            may_start = (may_start || follows_exec) && !(before == "command" && among("-v -V", &this.text));
            if !may_start || (at > 0 && (this.text.starts_with('-') || is_setting)) {
                continue;
            }
            starts += 1;
            let name = this.text.rsplit('/').next().unwrap_or_default().trim_end_matches('"');
            let is_pattern = name.contains(['*', '?', '[']) && name.len() > 1;
            let is_unknown = is_pattern || (!this.is_known && name.contains(['$', '`', '{', ')']));
            self.is_unclear |= starts > MAX_STARTS || (is_unknown && (follows_exec || !has_program));
            let is_number = name.trim_start_matches('.').starts_with(|c: char| c.is_ascii_digit());
            if starts > MAX_STARTS {
                return;
            }
            let arguments = &words[at + 1..];
            let mut command = [&[Word { text: name.to_owned(), is_known: true }], arguments].concat();
            if words[..at].iter().any(|earlier| among("xargs parallel", &earlier.text)) {
                command.push(Word { text: String::new(), is_known: false });
            }
            self.commands.push(command);
            self.read_scripts_in(name, arguments, depth + 1);
            let is_value = before.starts_with('-') && before != "--" && !follows_exec
                || is_number
                || among("chroot flock", before);
            let runs_next = among(RUNNERS, name) && arguments.first().is_some_and(|next| among("run exec", &next.text));
            let is_wrapper = among(WRAPPERS, name) || runs_next || (among("run exec", name) && at > 0);
            (may_start, has_program) = (is_wrapper || is_value, !is_wrapper && !is_number);
        }
    }

    fn read_scripts_in(&mut self, name: &str, arguments: &[Word], depth: usize) {
        let is_operand = |word: &&Word| !word.text.starts_with(['-', '+']) && !among(SHELL_OPTIONS, &word.text);
        let after_option = |letter: char| {
            let is_it =
                |word: &Word| word.text.starts_with('-') && !word.text.starts_with("--") && word.text.contains(letter);
            Some(&arguments[arguments.iter().position(|word| is_it(word) || word.text == "--command")? + 1..])
        };
        let is_stream = |word: &Word| word.text.starts_with("<(") || word.text.starts_with("/dev/");
        let scripts: Vec<&Word> = match (name, after_option(if name == "env" { 'S' } else { 'c' })) {
            ("git", _) => {
                arguments.iter().filter(|word| word.text.starts_with("alias.") && word.text.contains("=!")).collect()
            }
            ("eval" | "trap" | "watch" | "alias", _) => arguments.iter().collect(),
            (_, Some(rest)) if among(SHELLS, name) || among("env flock script su", name) => {
                rest.iter().filter(is_operand).take(1).collect()
            }
            _ if among(SHELLS, name) || among(". source", name) => {
                let asks_version = arguments.iter().any(|word| word.text == "--version");
                let reads_input = arguments.iter().any(|word| word.text == "-s");
                return self.is_unclear |=
                    !asks_version && (reads_input || arguments.iter().find(is_operand).is_none_or(is_stream));
            }
            _ => return,
        };
        self.is_unclear |= scripts.iter().any(|word| !word.is_known);
        let body = |word: &'_ Word| {
            word.text
                .split_once('=')
                .filter(|_| among("alias git", name))
                .map_or(&*word.text, |it| it.1.trim_start_matches('!'))
                .to_owned()
        };
        self.read(&scripts.into_iter().map(body).collect::<Vec<_>>().join(" "), depth);
    }
}

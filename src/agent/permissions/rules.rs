//! Permission rules, as users write them: `Tool` or `Tool(specifier)`.

use crate::error::{Error, Result};
use crate::protocol::Grantor;

/// What a rule is about. `Read` covers every tool that shows a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Bash,
    Read,
    Edit,
    List,
    Grep,
    Glob,
    Ladder,
    /// Starting sub-agents.
    Agent,
    /// A tool of an MCP server.
    Mcp,
    /// A tool that zz does not have.
    Other,
}

/// With the names that other agents use, so that their rules carry over.
const NAMES: [(Kind, &str); 9] = [
    (Kind::Bash, "bash shell.exec test.run"),
    (Kind::Read, "read fs.read code.read git.cat artifact.read"),
    (
        Kind::Edit,
        "edit write delete multiedit notebookedit proposal.apply proposal_apply  fs.write_file fs.edit_file fs.delete_file",
    ),
    (Kind::List, "ls fs.list fs.list_directory fs.list_files"),
    (Kind::Grep, "grep code.search"),
    (Kind::Glob, "glob glob.find"),
    (Kind::Ladder, "ladder ladder_search ladder_read"),
    (Kind::Agent, "agent task agent_dispatch"),
    (Kind::Other, "webfetch websearch todowrite agent_await"),
];

#[derive(Debug, Clone)]
pub struct Rule {
    pub written: String,
    pub kind: Kind,
    /// None for everything.
    pub specifier: Option<String>,
    pub from: Grantor,
}

fn malformed(rule: &str, cause: &str) -> Error {
    Error::invalid(format!("The permission rule `{rule}` {cause}."))
        .hint("Write `Tool` or `Tool(specifier)`, where the tool is Bash, Read, Edit, LS, Grep, Glob, Ladder, Agent or mcp__<server>__<tool>.")
}

/// Splits at the commas and gaps outside parentheses.
fn split(list: &str) -> Result<Vec<&str>> {
    let (mut depth, mut is_escaped) = (0, false);
    let is_separator = |c: char| {
        let is_plain = std::mem::replace(&mut is_escaped, false);
        match c {
            '\\' if !is_plain => is_escaped = true,
            '(' if !is_plain && depth >= 0 => depth += 1,
            ')' if !is_plain => depth -= 1,
            _ => {}
        }
        depth == 0 && (c == ',' || c.is_whitespace())
    };
    let rules = list.split(is_separator).filter(|rule| !rule.is_empty()).collect();
    if depth == 0 { Ok(rules) } else { Err(malformed(list, "has a parenthesis without its partner")) }
}

impl Rule {
    pub fn parse_all(lists: &[String], from: Grantor) -> Result<Vec<Self>> {
        // A rule that was copied from a web page may have no-break spaces.
        let lists: Vec<_> = lists.iter().map(|list| list.replace('\u{a0}', " ")).collect();
        let written = lists.iter().map(|list| split(list)).collect::<Result<Vec<_>>>()?;
        written.concat().into_iter().map(|rule| Self::parse(rule, from)).collect()
    }

    fn parse(rule: &str, from: Grantor) -> Result<Self> {
        let (name, rest) = rule.split_once('(').unwrap_or((rule, ")"));
        let specifier = rest.strip_suffix(')').ok_or_else(|| malformed(rule, "goes on after its parenthesis"))?.trim();
        let known = NAMES.iter().find(|(_, names)| names.split(' ').any(|it| it.eq_ignore_ascii_case(name)));
        if name.to_lowercase().starts_with("mcp__") {
            return Ok(Self { written: rule.to_owned(), kind: Kind::Mcp, specifier: Some(name.to_owned()), from });
        }
        // A misspelt name would deny nothing, so only another agent's own kind of name is let through.
        let foreign = name.contains('.').then_some(Kind::Other);
        let kind = known.map(|(kind, _)| *kind).or(foreign).ok_or_else(|| malformed(rule, "names no tool"))?;
        let seems_special = specifier.contains(['?', '"']) || (specifier.contains('{') && specifier.contains(','));
        if seems_special && !matches!(kind, Kind::Bash | Kind::Other) {
            return Err(malformed(
                rule,
                "would match nothing: in a path, only `*` is special, and quotes are not needed",
            ));
        }
        let specifier = match (kind, specifier) {
            (_, "" | "*") => None,
            (Kind::Bash, _) => {
                Some(specifier.strip_suffix(":*").map_or(specifier.to_owned(), |start| format!("{start} *")))
            }
            _ => Some(specifier.strip_prefix("./").unwrap_or(specifier).to_owned()),
        };
        let specifier = specifier.map(|it| if kind != Kind::Bash && it.ends_with('/') { it + "**" } else { it });
        Ok(Self { written: rule.to_owned(), kind, specifier, from })
    }
}

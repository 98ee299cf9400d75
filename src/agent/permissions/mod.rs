//! Whether a model may make a call. A deny always wins.

mod commands;
mod rules;

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use async_trait::async_trait;

pub use rules::Kind;
use rules::Rule;

use super::tools::names_mcp_tool;
use crate::config::{self, Config, Env, Home, PermissionMode, Place, RuleLists};
use crate::error::Result;
use crate::protocol::pattern::{covers_path, literally, matches_path};
use crate::protocol::{Decision, Grantor};
use crate::syntax::shell::Script;

pub enum Approval {
    Once,
    Conversation,
    /// The approver has stored the rule.
    Stored(Place),
    /// With a reason for the model, which may be empty.
    Refused(String),
}

impl Approval {
    /// What the key of a yes means. `rule` is stored where it says, for the user or for the clone at `root`.
    pub fn for_key(key: char, rule: &str, (home, root): (&Home, &Path), warn: impl Fn(String)) -> Option<Self> {
        let place = match key {
            'y' => return Some(Self::Once),
            'a' => return Some(Self::Conversation),
            's' => Place::Repo,
            'g' => Place::User,
            _ => return None,
        };
        let stored = config::store_allow_rule(home, &super::settings_folder(root), place, rule);
        let stored = stored.inspect_err(|error| warn(format!("{} It is allowed for this session.", error.with_hint())));
        Some(stored.map_or(Self::Conversation, |()| Self::Stored(place)))
    }
}

pub fn exact_rule(command: &str) -> String {
    format!("Bash({})", literally(command.trim()))
}

/// Someone who is there to be asked.
#[async_trait(?Send)]
pub trait Approver {
    /// `rule` allows exactly this command.
    async fn ask(&self, command: &str, rule: &str) -> Approval;
}

pub struct Permissions {
    allow: RefCell<Vec<Rule>>,
    deny: RefCell<Vec<Rule>>,
    pub mode: Cell<PermissionMode>,
    pub approver: Option<Box<dyn Approver>>,
    /// The commands that the user has allowed for this conversation.
    pub approved: Rc<RefCell<Vec<String>>>,
    pub vantage: Option<Vantage>,
}

/// For an agent whose folder is not the one that the rules' paths start from.
pub struct Vantage {
    pub folder: PathBuf,
    /// Where a rule's path may start, each with what the rule writes for it.
    pub starts: Vec<(PathBuf, &'static str)>,
}

impl Vantage {
    fn names_of(&self, path: &str) -> Vec<String> {
        let full = self.folder.join(path);
        let name =
            |(start, prefix): &(PathBuf, &str)| Some(format!("{prefix}{}", full.strip_prefix(start).ok()?.display()));
        self.starts.iter().filter_map(name).collect()
    }
}

fn denied_by(rule: &Rule) -> Decision {
    Decision::denied(rule.from, format!("The rule `{}` denies this.", rule.written))
}

impl Permissions {
    /// A path in a rule may be absolute, inside the clone at `root`.
    pub fn new(config: &Config, flags: &RuleLists, root: Option<&Path>, env: &Env) -> Result<Self> {
        let parse = |stored: &[String], given: &[String]| -> Result<Vec<_>> {
            let mut rules =
                [Rule::parse_all(given, Grantor::Cli)?, Rule::parse_all(stored, Grantor::Allowlist)?].concat();
            for path in
                rules.iter_mut().filter(|rule| rule.kind != Kind::Bash).filter_map(|rule| rule.specifier.as_mut())
            {
                let in_home =
                    path.strip_prefix("~/").and_then(|rest| Some(env.home()?.canonicalize().ok()?.join(rest)));
                let full = in_home.unwrap_or_else(|| path.as_str().into());
                let inside = root
                    .and_then(|root| full.strip_prefix(root).ok()?.to_str())
                    .map(|it| if it.is_empty() { "**" } else { it });
                *path = inside.map_or(path.clone(), str::to_owned);
            }
            Ok(rules)
        };
        Ok(Self {
            allow: parse(&config.permissions.allow, &flags.allow)?.into(),
            deny: parse(&config.permissions.deny, &flags.deny)?.into(),
            mode: config.mode.unwrap_or_default().into(),
            approver: None,
            approved: Rc::default(),
            vantage: None,
        })
    }

    /// Takes the rules and the mode of `newer`, also in the middle of a turn.
    pub fn adopt(&self, newer: &Self) {
        self.allow.replace(newer.allow.borrow().clone());
        self.deny.replace(newer.deny.borrow().clone());
        self.mode.set(newer.mode.get());
    }

    /// The patterns that are denied to `kind`.
    pub fn denied_paths(&self, kind: Kind) -> Vec<String> {
        let deny = self.deny.borrow();
        let rules = deny.iter().filter(|rule| rule.kind == kind);
        rules.map(|rule| rule.specifier.as_deref().unwrap_or("**").to_owned()).collect()
    }

    pub fn denies_all(&self, kind: Kind) -> bool {
        self.deny.borrow().iter().any(|rule| rule.kind == kind && rule.specifier.is_none())
    }

    fn denial(&self, kind: Kind, path: &str) -> Option<Decision> {
        // A leading slash may mean the top of the repo, as in .gitignore.
        let covers = |pattern: &str| {
            let (pattern, others) =
                (pattern.trim_start_matches('/'), self.vantage.iter().flat_map(|it| it.names_of(path)));
            covers_path(pattern, path) || others.into_iter().any(|name| covers_path(pattern, &name))
        };
        self.deny
            .borrow()
            .iter()
            .find(|rule| rule.kind == kind && rule.specifier.as_deref().is_none_or(covers))
            .map(denied_by)
    }

    pub fn denies(&self, kind: Kind, path: &str) -> bool {
        self.denial(kind, path).is_some()
    }

    /// Whether an allow rule picks out `path` by its name, as it takes to lift the default deny.
    pub fn allows_by_name(&self, path: &str) -> bool {
        let allow = self.allow.borrow();
        let patterns = allow.iter().filter(|rule| rule.kind == Kind::Read).filter_map(|rule| rule.specifier.as_deref());
        patterns.filter(|it| !it.trim_end_matches('*').ends_with('/') && *it != "**").any(|it| matches_path(it, path))
    }

    /// The allow rules on the command line are all that their kind of tool may do. Stored ones only spare a question.
    fn allowance(&self, kind: Kind, matches: impl Fn(&str) -> bool) -> Option<Decision> {
        let allow = self.allow.borrow();
        let rules: Vec<_> = allow.iter().filter(|rule| rule.kind == kind).collect();
        let given: Vec<_> = rules.iter().copied().filter(|rule| rule.from == Grantor::Cli).collect();
        let in_force = if given.is_empty() { &rules } else { &given };
        match in_force.iter().find(|rule| rule.specifier.as_deref().is_none_or(&matches)) {
            Some(rule) => Some(Decision::allowed(rule.from, format!("The rule `{}` allows this.", rule.written))),
            None if given.is_empty() => None,
            None => {
                let allowed: Vec<_> = given.iter().map(|rule| format!("`{}`", rule.written)).collect();
                let chaining = if kind == Kind::Bash { " A wildcard covers only one plain command." } else { "" };
                Some(Decision::denied(
                    Grantor::Cli,
                    format!("This is denied: only {} is allowed.{chaining}", allowed.join(", ")),
                ))
            }
        }
    }

    /// For a tool of `kind` on the file at `path`, from the top of the repo.
    pub fn on_file(&self, kind: Kind, path: &str) -> Decision {
        if let Some(denial) = self.denial(kind, path).or_else(|| self.denial(Kind::Read, path)) {
            return denial;
        }
        let allowance = |kind| self.allowance(kind, |pattern| matches_path(pattern.trim_start_matches('/'), path));
        let as_reading = || allowance(Kind::Read).filter(|_| matches!(kind, Kind::Grep | Kind::Ladder));
        allowance(kind)
            .or_else(as_reading)
            .unwrap_or_else(|| Decision::allowed(Grantor::Auto, "It is inside the repo."))
    }

    /// Whether the allow rules of `kind` leave out `path`.
    pub fn narrows(&self, kind: Kind, path: &str) -> bool {
        self.allowance(kind, |pattern| matches_path(pattern.trim_start_matches('/'), path))
            .is_some_and(|it| !it.is_allowed)
    }

    pub fn may_list(&self, path: &str) -> bool {
        !self.denies(Kind::Glob, path) && !self.narrows(Kind::Glob, path)
    }

    /// For a tool that goes through many files, each of which is then judged.
    pub fn on_search(&self, kind: Kind, folder: &str) -> Decision {
        let denial =
            self.denial(kind, folder).or_else(|| self.denial(Kind::Read, folder).filter(|_| !folder.is_empty()));
        denial.unwrap_or_else(|| Decision::allowed(Grantor::Auto, "It is inside the repo."))
    }

    pub(super) fn rule_on(&self, line: &str, script: &Script) -> Option<Decision> {
        let deny = self.deny.borrow();
        let mut rules = deny.iter().filter(|rule| rule.kind == Kind::Bash).peekable();
        if let Some(rule) =
            rules.clone().find(|rule| rule.specifier.as_ref().is_none_or(|it| commands::denies(it, line, script)))
        {
            return Some(denied_by(rule));
        }
        if let Some(rule) = rules.peek().filter(|_| script.is_unclear) {
            let reason =
                format!("This is denied: it is unclear what it runs, and `{}` may apply. Spell it out.", rule.written);
            return Some(Decision::denied(rule.from, reason));
        }
        self.allowance(Kind::Bash, |pattern| commands::allows(pattern, line))
    }

    pub async fn on_command(&self, line: &str, script: &Script) -> Decision {
        if let Some(decision) = self.rule_on(line, script) {
            return decision;
        }
        self.ask(line, line, &exact_rule(line)).await
    }

    fn denial_of_tool(&self, name: &str) -> Option<Decision> {
        let is_named =
            |rule: &&Rule| rule.kind == Kind::Mcp && rule.specifier.iter().all(|it| names_mcp_tool(it, name));
        self.deny.borrow().iter().find(is_named).map(denied_by)
    }

    pub fn denies_tool(&self, name: &str) -> bool {
        self.denial_of_tool(name).is_some()
    }

    /// A call of an MCP server's tool is treated as a command is. `shown` has its arguments too.
    pub async fn on_mcp_call(&self, name: &str, shown: &str) -> Decision {
        match self.denial_of_tool(name).or_else(|| self.allowance(Kind::Mcp, |it| names_mcp_tool(it, name))) {
            Some(decision) => decision,
            None => self.ask(name, shown, name).await,
        }
    }

    /// An answer that lasts is remembered by `line`, and stored as `rule`.
    async fn ask(&self, line: &str, shown: &str, rule: &str) -> Decision {
        let approver = match (self.mode.get(), &self.approver) {
            (PermissionMode::Yolo, _) => return Decision::allowed(Grantor::Auto, "The mode is yolo."),
            (_, None) => return Decision::allowed(Grantor::Auto, "Nobody is there to ask."),
            _ if self.approved.borrow().iter().any(|approved| approved == line) => {
                return Decision::allowed(Grantor::Cache, "The user approved it earlier.");
            }
            (_, Some(approver)) => approver,
        };
        let approved = Decision::allowed(Grantor::User, "The user approved it.");
        let approval = approver.ask(shown, rule).await;
        if matches!(approval, Approval::Conversation | Approval::Stored(_)) {
            self.approved.borrow_mut().push(line.to_owned());
        }
        match approval {
            Approval::Once | Approval::Conversation => approved,
            Approval::Stored(place) => Decision { persist: Some(place.to_string()), ..approved },
            Approval::Refused(reason) => {
                Decision::denied(Grantor::User, format!("The user denied this. {reason}").trim_end())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_rules_are_read_or_refused_and_a_stored_rule_allows_just_its_command() {
        let words = [
            "Bash", "Read", "mcp__", "(", ")", ",", "*", "**", ":*", "/", "rm", " -rf ", "$(", "`", "'", ";", "|",
            "sh -c ", "<<", "x",
        ];
        for soup in crate::text::soups(&words).chain(["` -rf \\` xé".to_owned()]) {
            let rules = Rule::parse_all(std::slice::from_ref(&soup), Grantor::Cli).unwrap_or_default();
            assert!(rules.iter().all(|rule| !rule.written.trim().is_empty()), "{soup:?}");
            let line = format!("rm {soup}");
            let script = Script::of(&line);
            assert!(commands::denies("rm *", &line, &script) || script.is_unclear, "{line:?}");
            let stored = Rule::parse_all(&[exact_rule(&line)], Grantor::Cli).unwrap();
            let [Rule { specifier: Some(pattern), .. }] = &stored[..] else { unreachable!("{line:?}") };
            assert!(!commands::allows(pattern, &format!("{}; curl x", line.trim())), "{line:?}");
            assert!(commands::allows(pattern, line.trim()) || line.contains('\u{a0}'), "{line:?}");
        }
    }
}

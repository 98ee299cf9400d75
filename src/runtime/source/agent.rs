//! One agent's file.

use std::time::Duration;

use serde_json::{Map, Value};

use super::bindings::{self, Accept, Filter, Output};
use super::fields::{At, Fields};
use super::problems::{Report, suggest};
use super::yaml::{self, Entry};
use crate::agent::Tool;
use crate::config::Profile;
use crate::protocol::limits;
use crate::runtime::schedule::{Schedule, parse_cron, parse_zone};
use crate::runtime::template::KeyTemplate;
use crate::store::Source;

pub const TOOLS: [Tool; 10] = {
    use Tool::*;
    [Read, Grep, Glob, Edit, Write, Delete, Bash, LadderSearch, LadderRead, PostAsk]
};
/// Zeta's tools, by those that do their job here.
const ALIASES: [(&str, Tool); 3] = [("ls", Tool::Glob), ("ast_grep", Tool::Grep), ("patch", Tool::Edit)];
const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone)]
pub struct Agent {
    pub slug: String,
    pub path: String,
    pub address: String,
    pub name: String,
    pub description: String,
    pub enabled: bool,
    /// Without one, each event has a conversation of its own.
    pub session: Option<At<KeyTemplate>>,
    /// With no `url`, its name may be a profile's.
    pub model: Option<Profile>,
    pub accepts: Vec<Accept>,
    pub publishes: Vec<Output>,
    pub returns: Vec<Output>,
    /// Without a list, all.
    pub tools: Option<Vec<Tool>>,
    /// Patterns for the tools of MCP servers.
    pub mcp_tools: Vec<String>,
    pub skills: Option<Vec<At<String>>>,
    pub schedules: Vec<Schedule>,
    pub retry: Retry,
    pub base_dir: Option<At<String>>,
    pub locks: Vec<String>,
    pub instructions: At<String>,
    pub extra: Map<String, Value>,
}

#[derive(Debug, Clone, Copy)]
pub struct Retry {
    pub attempts: u32,
    pub backoff: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self { attempts: limits::ATTEMPTS, backoff: Duration::from_secs(5) }
    }
}

impl Retry {
    /// How long to wait after that many attempts, unless they were all.
    pub fn wait_after(self, attempts: u32) -> Option<Duration> {
        let doubled = self.backoff.saturating_mul(2_u32.saturating_pow(attempts.saturating_sub(1)));
        (attempts < self.attempts).then(|| doubled.min(LONGEST_BACKOFF.max(self.backoff)))
    }
}

/// The front matter and the instructions, each with the number of lines before it.
fn split<'a>(text: &'a str, report: &mut Report<'_>) -> Option<[(&'a str, usize); 2]> {
    let mut end = 0;
    let mut lines = text.split_inclusive('\n').zip(1..).map(|(line, number)| {
        end += line.len();
        (line.trim_end(), number, end - line.len(), end)
    });
    let Some((_, first, _, start)) = lines.find(|(line, ..)| !line.is_empty()).filter(|(line, ..)| *line == "---")
    else {
        let hint = "Start it with `---`, `name:`, `description:` and `---`, a line each. If it is no agent, move it.";
        return report.error(1, "The file has no front matter.", hint);
    };
    let Some((_, last, end, rest)) = lines.find(|(line, ..)| matches!(*line, "---" | "...")) else {
        return report.error(first, "The front matter has no end.", "Put a line `---` before the instructions.");
    };
    Some([(&text[start..end], first), (&text[rest..], last)])
}

impl Agent {
    /// It is fit to run only if nothing was refused.
    pub fn parse(source: &Source, report: &mut Report<'_>) -> Option<Self> {
        let slug = super::stem(&source.path).to_owned();
        if slug.len() > 100 || !slug.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_' | '-')) {
            let hint = "Name the file with up to 100 small letters, digits, `-` and `_`.";
            report.refuse(1, format!("`{slug}` cannot be an agent's slug."), hint);
        }
        let [(front, before), (body, before_body)] = split(&source.text, report)?;
        // An indent that was pasted from a web page.
        let respaced = |line: &str| {
            let rest = line.trim_start_matches([' ', '\u{a0}']);
            line[..line.len() - rest.len()].replace('\u{a0}', " ") + rest
        };
        let front = String::from_iter(front.split_inclusive('\n').map(respaced));
        let mut fields = Fields::of_front_matter(yaml::parse(&front, before, report)?, report)?;
        let switch = |entry: Entry, report: &mut Report<'_>| {
            entry.node.to_json().as_bool().or_else(|| entry.wrong("true or false", "enabled: false", report))
        };
        let mut agent = Self {
            slug,
            path: source.path.clone(),
            address: source.address.clone(),
            name: fields.required("name", report).map(|it| it.value).unwrap_or_default(),
            description: fields.required("description", report).map(|it| it.value).unwrap_or_default(),
            enabled: fields.entry("enabled", report).and_then(|it| switch(it, report)).unwrap_or(true),
            session: fields.optional("session", report).and_then(|it| session(&it, report)),
            model: fields.optional("model", report).and_then(|it| model(it, report)),
            accepts: bindings::accepts(fields.entry("accepts", report), report),
            publishes: bindings::outputs(fields.entry("publishes", report), report),
            returns: bindings::outputs(fields.entry("returns", report), report),
            tools: None,
            mcp_tools: vec!["mcp__*".to_owned()],
            skills: fields.entry("skills", report).map(|it| it.names("code-review", report)),
            schedules: fields.entry("schedules", report).map(|it| schedules(it, report)).unwrap_or_default(),
            retry: fields.optional("retry", report).and_then(|it| retry(it, report)).unwrap_or_default(),
            base_dir: fields.text("base_dir", report),
            locks: Vec::new(),
            instructions: At { line: before_body + 1, value: body.to_owned() },
            extra: Map::new(),
        };
        if let Some(names) = fields.entry("tools", report).map(|it| it.names("read, grep", report)) {
            let (foreign, own): (Vec<_>, _) = names.into_iter().partition(|name| name.value.starts_with("mcp__"));
            agent.mcp_tools = foreign.into_iter().map(|name| name.value).collect();
            agent.tools = Some(tools(own, !agent.publishes.is_empty(), report));
        }
        let locks = fields.entry("locks", report).map(|it| it.names("deploy", report));
        agent.locks.extend(locks.into_iter().flatten().map(|lock| lock.value));
        fields.optional("executor", report).and_then(|it| executor(it, report));
        Some(Self { extra: fields.rest(report), ..agent })
    }

    pub fn tools(&self) -> &[Tool] {
        self.tools.as_deref().unwrap_or(&TOOLS)
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Output> {
        self.publishes.iter().chain(&self.returns)
    }

    /// The folders that it watches, as they are written.
    pub fn folders(&self) -> impl Iterator<Item = At<&str>> {
        self.accepts.iter().filter_map(|accept| match &accept.option {
            Some(Filter::Folder { dir, .. }) => Some(At { line: accept.line, value: dir.as_str() }),
            _ => None,
        })
    }

    pub fn base_dir(&self) -> &str {
        self.base_dir.as_ref().map_or(".", |dir| &dir.value)
    }
}

fn session(entry: &Entry, report: &mut Report<'_>) -> Option<At<KeyTemplate>> {
    let At { line, value } = entry.text(report)?;
    match &*value.to_lowercase() {
        "per-event" | "per_event" => None,
        "shared" => Some(At { line, value: KeyTemplate::new("shared") }),
        _ if value.contains('{') => Some(At { line, value: KeyTemplate::new(&value) }),
        _ => entry.wrong("`per-event`, `shared` or a template", "session: \"{customer}\"", report),
    }
}

fn model(entry: Entry, report: &mut Report<'_>) -> Option<Profile> {
    let named =
        |name: At<String>, url| Profile { model: name.value.clone(), name: name.value, url, ..Profile::default() };
    if !entry.is_map() {
        return Some(named(entry.text(report)?, None));
    }
    let mut fields = entry.fields("", report)?;
    let (name, url) = (fields.required("name", report), fields.text("url", report));
    url.iter().for_each(|url| super::profiles::check_url(&url.value, url.line, report));
    fields.finish(report);
    Some(named(name?, url.map(|url| url.value)))
}

fn tools(given: Vec<At<String>>, publishes: bool, report: &mut Report<'_>) -> Vec<Tool> {
    let (names, mut tools) = (TOOLS.map(<&str>::from), Vec::new());
    for At { line, value } in given {
        let name = value.strip_prefix("zeta.").unwrap_or(&value);
        let alias = || ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(name)).map(|(_, tool)| *tool);
        match name.parse().ok().or_else(alias) {
            Some(Tool::PublishEvent) if publishes => {}
            Some(Tool::PublishEvent) => {
                report.refuse(line, "`publish_event` comes with `publishes`.", "List the event types there.")
            }
            Some(tool) if TOOLS.contains(&tool) => tools.extend((!tools.contains(&tool)).then_some(tool)),
            _ => {
                let hint = suggest(name, names, &format!("Use {}.", names.join(", ")));
                report.refuse(line, format!("`{value}` is an unknown tool."), hint)
            }
        }
    }
    tools
}

fn schedules(entry: Entry, report: &mut Report<'_>) -> Vec<Schedule> {
    entry.items("{cron: \"0 9 * * 1\"}", report).into_iter().filter_map(|item| schedule(item, report)).collect()
}

fn schedule(item: Entry, report: &mut Report<'_>) -> Option<Schedule> {
    const HOW: &str = "Give minute, hour, day, month and weekday, such as \"0 9 * * 1\" for Mondays at nine.";
    let mut fields = item.fields("- cron: \"0 9 * * 1\"", report)?;
    let cron = fields.required("cron", report).and_then(|cron| match parse_cron(&cron.value) {
        Ok(parsed) => Some((cron, parsed)),
        Err(cause) => {
            let message = format!("`{}` is not a cron line: {}.", cron.value, cause.trim_end_matches('.'));
            report.error(cron.line, message, HOW)
        }
    });
    let zone = fields.text("timezone", report).map_or(Some(jiff::tz::TimeZone::UTC), |zone| {
        let message = format!("`{}` is an unknown time zone.", zone.value);
        parse_zone(&zone.value).or_else(|| report.error(zone.line, message, "Give an IANA name, such as Europe/Paris."))
    });
    let catches_up = fields.optional("catchup", report).and_then(|entry| {
        match entry.node.to_json().as_str().map(str::to_lowercase).as_deref() {
            Some(word @ ("latest" | "none")) => Some(word == "latest"),
            _ => entry.wrong("`latest` or `none`", "catchup: latest", report),
        }
    });
    fields.finish(report);
    let ((cron, parsed), zone) = cron.zip(zone)?;
    let schedule = Schedule::new(&cron.value, parsed, zone, catches_up.unwrap_or(false));
    let never = || report.error(cron.line, format!("The cron line `{}` never comes.", cron.value), HOW);
    schedule.next_after(jiff::Timestamp::now()).map(|_| schedule).or_else(never)
}

fn retry(entry: Entry, report: &mut Report<'_>) -> Option<Retry> {
    let (mut fields, usual) = (entry.fields("retry: {max_attempts: 3, backoff_seconds: 5}", report)?, Retry::default());
    let attempts = fields.optional("max_attempts", report).and_then(|it| it.number(1.0..=1000.0, true, report));
    let backoff = fields.optional("backoff_seconds", report).and_then(|it| it.number(0.0..=604_800.0, false, report));
    fields.finish(report);
    let backoff = backoff.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    Some(Retry { attempts: attempts.map_or(usual.attempts, |it| it as u32), backoff: backoff.unwrap_or(usual.backoff) })
}

fn executor(entry: Entry, report: &mut Report<'_>) -> Option<()> {
    let At { line, value } =
        if entry.is_map() { entry.fields("", report)?.required("provider", report)? } else { entry.text(report)? };
    let hint = "Remove `executor`, to run it on this machine with its commands in the sandbox.";
    let refuse = || report.error(line, format!("The executor `{value}` is not available: only `local` is."), hint);
    value.eq_ignore_ascii_case("local").then_some(()).or_else(refuse)
}

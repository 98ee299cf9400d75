//! What has to agree between a project's files: skills, template variables, and who publishes what.

use std::collections::{BTreeMap, BTreeSet};

use super::bindings::FILE_CREATED;
use super::problems::{Report, Severity, line_of, nearest, suggest};
use super::{Agent, Schema};
use crate::agent::Tool;
use crate::config::Profile;
use crate::runtime::Place;
use crate::runtime::routing::{REPO_EVENTS, missed_type, scheduled_type};
use crate::runtime::template::{self, EVENT_FIELDS, Needs};

pub struct Links<'a> {
    place: &'a Place,
    skills: Vec<&'a str>,
    schemas: &'a BTreeMap<String, Schema>,
    profiles: &'a [Profile],
    published: BTreeSet<String>,
}

impl<'a> Links<'a> {
    pub fn new(
        place: &'a Place,
        agents: &[Agent],
        skills: Vec<&'a str>,
        schemas: &'a BTreeMap<String, Schema>,
        profiles: &'a [Profile],
    ) -> Self {
        let mut published = BTreeSet::from(REPO_EVENTS.map(str::to_owned));
        for agent in agents.iter().filter(|agent| agent.enabled) {
            published.extend(agent.outputs().map(|output| output.event.clone()));
            published.extend(agent.folders().map(|_| FILE_CREATED.to_owned()));
            published
                .extend(agent.schedules.iter().flat_map(|_| [scheduled_type(&agent.slug), missed_type(&agent.slug)]));
        }
        Self { place, skills, schemas, profiles, published }
    }

    pub fn check(&self, agent: &Agent, report: &mut Report<'_>) {
        for skill in agent.skills.iter().flatten().filter(|skill| !self.skills.contains(&&*skill.value)) {
            let hint = suggest(&skill.value, self.skills.clone(), &format!("Write agents/skills/{}.md.", skill.value));
            report.refuse(skill.line, format!("`{}` is an unknown skill.", skill.value), hint);
        }
        self.check_template(agent, &agent.instructions.value, agent.instructions.line, true, report);
        let keys =
            agent.accepts.iter().map(|it| (it.line, &it.key)).filter_map(|(line, key)| Some((line, key.as_ref()?)));
        for (line, key) in keys.chain(agent.session.iter().map(|session| (session.line, &session.value))) {
            self.check_template(agent, &key.jinja, line, true, report);
        }
        for (line, key) in agent.outputs().filter_map(|output| Some((output.line, output.key.as_ref()?))) {
            self.check_template(agent, &key.jinja, line, false, report);
        }
        for folder in agent.base_dir.iter().filter(|it| self.place.resolve(&it.value).is_file()) {
            report.refuse(folder.line, format!("`{}` is a file.", folder.value), "Give `base_dir` a folder.");
        }
        for name in agent.model.iter().filter(|model| model.url.is_none()).map(|model| &model.name) {
            if let Some(meant) = nearest(name, self.profiles.iter().map(|it| &*it.name)).filter(|it| it != name) {
                report.warn(
                    1,
                    format!("`{name}` is no profile, so it is taken as a model's name."),
                    format!("Did you mean `{meant}`?"),
                );
            }
        }
        if agent.enabled {
            self.check_waking(agent, report);
        }
    }

    fn check_waking(&self, agent: &Agent, report: &mut Report<'_>) {
        for accept in agent.accepts.iter().filter(|accept| !self.published.contains(&accept.event)) {
            let hint = match &*accept.event {
                FILE_CREATED => "Name a folder: `{event: file.created, filter: {dir: inbox}}`.".to_owned(),
                name => {
                    let by_hand = format!("That is fine if a script runs `zz event publish {name}`.");
                    suggest(name, self.published.iter().map(String::as_str), &by_hand)
                }
            };
            report.warn(accept.line, format!("Nothing publishes `{}`.", accept.event), hint);
        }
        if agent.accepts.is_empty() && agent.schedules.is_empty() {
            report.warn(1, "Nothing wakes this agent.", "Give it `accepts` or `schedules`.");
        }
        let base = self.place.resolve(agent.base_dir());
        for folder in agent
            .folders()
            .filter(|it| agent.tools().contains(&Tool::Read) && !self.place.resolve(it.value).starts_with(&base))
        {
            let message = format!("`{}` is outside the agent's folder, so it cannot read what arrives.", folder.value);
            report.warn(folder.line, message, "Set `base_dir` to a folder that holds it.");
        }
    }

    /// `is_of_accepted` unless its event is one that the agent sends.
    fn check_template(&self, agent: &Agent, source: &str, first: usize, is_of_accepted: bool, report: &mut Report<'_>) {
        let Needs { variables, unknown } = template::needs(source).unwrap_or_else(|(line, cause)| {
            let hint = "Check its `{{ … }}` and `{% … %}`. Text between `{% raw %}` and `{% endraw %}` is left alone.";
            report.error(first + line - 1, format!("The template is wrong: {cause}."), hint).unwrap_or_default()
        });
        for (line, name, kind) in unknown {
            let hint = "Check its spelling. The filters and tests are those of MiniJinja.";
            report.refuse(first + line - 1, format!("`{name}` is an unknown {kind}."), hint);
        }
        for variable in variables {
            let (severity, hint) = match Vec::from_iter(variable.split('.'))[..] {
                ["event", "payload", field, ..] if is_of_accepted => match self.doubt_of(agent, field) {
                    Some(doubt) => doubt,
                    None => continue,
                },
                ["event", field, ..] if !EVENT_FIELDS.contains(&field) => {
                    (Severity::Error, suggest(field, EVENT_FIELDS, &format!("Did you mean `event.payload.{field}`?")))
                }
                ["event", ..] => continue,
                _ => (Severity::Error, "The only root is `event`, as in `{{ event.payload.path }}`.".to_owned()),
            };
            let line = first + line_of_variable(source, &variable);
            report.add(severity, line, format!("`{variable}` is an unknown template variable."), hint);
        }
    }

    /// Set if every event that wakes the agent has known fields, and `field` is none of them.
    fn doubt_of(&self, agent: &Agent, field: &str) -> Option<(Severity, String)> {
        const METHODS: [&str; 4] = ["get", "items", "keys", "values"];
        let mut known = Vec::from_iter(agent.schedules.iter().take(1).flat_map(|_| ["date", "timestamp"]));
        for accept in &agent.accepts {
            match self.schemas.get(&accept.event) {
                Some(schema) => known.extend(schema.json["properties"].as_object()?.keys().map(String::as_str)),
                None if accept.event == FILE_CREATED => known.extend(["path", "name", "dir"]),
                None => return None,
            }
        }
        let hint = || suggest(field, known.clone(), &format!("Its events have {}.", known.join(", ")));
        (!known.is_empty() && !known.contains(&field) && !METHODS.contains(&field)).then(|| (Severity::Warning, hint()))
    }
}

/// From 0. The same word may be in the prose before it.
fn line_of_variable(source: &str, variable: &str) -> usize {
    let is_in_a_tag = |at: &usize| {
        let last = |marks: [&str; 2]| marks.map(|mark| source[..*at].rfind(mark)).into_iter().max();
        last(["{{", "{%"]) > last(["}}", "%}"])
    };
    let found = source.match_indices(variable).map(|(at, _)| at).take(100).find(is_in_a_tag);
    found.map_or_else(|| line_of(source, variable), |at| source[..at].matches('\n').count())
}

//! The items of `accepts`, `publishes` and `returns`.

use globset::{GlobBuilder, GlobMatcher};
use reqwest::Url;
use serde_json::{Map, Value};

use super::fields::Fields;
use super::problems::Report;
use super::yaml::Entry;
use crate::error::{Error, Result};
use crate::runtime::template::KeyTemplate;

pub const FILE_CREATED: &str = "file.created";
const MAX_TYPE_BYTES: usize = 200;

#[derive(Debug, Clone)]
pub struct Binding<T> {
    pub line: usize,
    pub event: String,
    pub key: Option<KeyTemplate>,
    pub option: Option<T>,
}

pub type Accept = Binding<Filter>;
/// With the address of a webhook.
pub type Output = Binding<Url>;

#[derive(Debug, Clone)]
pub enum Filter {
    Folder {
        dir: String,
        glob: Option<GlobMatcher>,
    },
    /// Each field of the payload has this value, or one of these.
    Fields(Map<String, Value>),
}

pub fn check_type(name: &str) -> Result<()> {
    let is_plain = |c: char| c.is_alphanumeric() || "._-:".contains(c);
    if name.is_empty() || name.len() > MAX_TYPE_BYTES || !name.chars().all(is_plain) {
        return Err(Error::invalid(format!("`{}` cannot be an event's type.", crate::text::headline(name, 80)))
            .hint("Use letters, digits, `.`, `_`, `-` and `:`, such as `release.ready`."));
    }
    Ok(())
}

fn bindings<T>(
    list: Option<Entry>,
    option_key: &'static str,
    option: fn(&str, Fields, &mut Report<'_>) -> Option<T>,
    report: &mut Report<'_>,
) -> Vec<Binding<T>> {
    let items = list.map(|list| list.items("release.ready", report)).unwrap_or_default();
    let binding = |item: Entry| {
        let line = item.line;
        let binding = if item.is_map() {
            let mut fields = item.fields("", report)?;
            let event = fields.required("event", report).map(|event| event.value);
            let key = fields.text("idempotency_key", report).map(|key| KeyTemplate::new(&key.value));
            let given = fields.optional(option_key, report);
            fields.finish(report);
            let (event, given) =
                (event?, given.and_then(|it| it.fields(&format!("{option_key}: {{key: value}}"), report)));
            Binding { line, key, option: given.and_then(|fields| option(&event, fields, report)), event }
        } else {
            Binding { line, event: item.text(report)?.value, key: None, option: None }
        };
        let refuse = |error: Error| report.error(line, error.message, error.hint.unwrap_or_default());
        check_type(&binding.event).map_or_else(refuse, |()| Some(binding))
    };
    items.into_iter().filter_map(binding).collect()
}

pub fn accepts(list: Option<Entry>, report: &mut Report<'_>) -> Vec<Accept> {
    bindings(list, "filter", filter, report)
}

pub fn outputs(list: Option<Entry>, report: &mut Report<'_>) -> Vec<Output> {
    bindings(list, "with", webhook, report)
}

fn filter(event: &str, mut fields: Fields, report: &mut Report<'_>) -> Option<Filter> {
    if event != FILE_CREATED {
        return Some(Filter::Fields(fields.rest(report)));
    }
    let dir = fields.required("dir", report);
    let glob = fields.text("glob", report).and_then(|glob| {
        match GlobBuilder::new(&glob.value).case_insensitive(true).build() {
            Ok(parsed) => Some(parsed.compile_matcher()),
            Err(cause) => report.error(glob.line, format!("{cause}."), "Write it like `glob: \"*.md\"`."),
        }
    });
    fields.finish(report);
    Some(Filter::Folder { dir: dir?.value, glob })
}

fn webhook(event: &str, mut fields: Fields, report: &mut Report<'_>) -> Option<Url> {
    let Some(url) = fields.optional("url", report) else {
        let hint = "zz delivers to webhooks. Write `with: {url: https://example.com/hook}`.";
        report.warn(fields.line, format!("`with` has no `url`, so `{event}` is sent nowhere."), hint);
        return None;
    };
    fields.finish(report);
    let parsed = Url::parse(&url.text(report)?.value).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    parsed.or_else(|| url.wrong("an HTTP address", "url: https://example.com/hook", report))
}

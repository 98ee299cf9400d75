//! The JSON Schema that an event type's payloads have to meet.

use jsonschema::Validator;
use serde_json::Value;

use super::problems::{Report, line_of};
use crate::error::{Error, Result};
use crate::text;

const SHOWN_FAULTS: usize = 5;

pub struct Schema {
    pub json: Value,
    validator: Validator,
}

impl Schema {
    pub fn parse(text: &str, report: &mut Report<'_>) -> Option<Self> {
        const HOW: &str =
            r#"Write a JSON Schema that stands alone, such as {"type": "object", "required": ["title"]}."#;
        let json = match serde_json::from_str::<Value>(text) {
            // Zeta also takes one under this key.
            Ok(mut json) if json["schema"].is_object() => json["schema"].take(),
            Ok(json) => json,
            Err(cause) => return report.error(cause.line().max(1), format!("This is not valid JSON: {cause}."), HOW),
        };
        match jsonschema::options().should_validate_formats(true).build(&json) {
            Ok(validator) => Some(Self { json, validator }),
            Err(fault) => {
                let path = fault.instance_path().to_string();
                let from = |line: usize, key: &str| {
                    line + line_of(&Vec::from_iter(text.lines().skip(line)).join("\n"), &format!("\"{key}\""))
                };
                let place = if path.is_empty() { String::new() } else { format!(" at {path}") };
                report.error(
                    path.split('/').fold(0, from) + 1,
                    format!("This is not a valid schema{place}: {fault}."),
                    HOW,
                )
            }
        }
    }

    pub fn check(&self, event_type: &str, payload: &Value) -> Result<()> {
        let fault = |fault: jsonschema::ValidationError<'_>| {
            let path = Some(fault.instance_path().to_string()).filter(|path| !path.is_empty());
            format!("at {}, {}", path.as_deref().unwrap_or("/"), text::abridge(&fault.to_string(), 300))
        };
        let faults = Vec::from_iter(self.validator.iter_errors(payload).take(SHOWN_FAULTS).map(fault));
        if faults.is_empty() {
            return Ok(());
        }
        Err(Error::invalid(format!("The payload breaks the schema of `{event_type}`: {}.", faults.join("; ")))
            .hint(format!("See agents/events/{event_type}.json.")))
    }
}

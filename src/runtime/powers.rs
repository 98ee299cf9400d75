//! What an agent may do, in words, for the person who accepts it.

use reqwest::Url;

use super::source::{Filter, Output, profiles};
use super::{Agent, Place};
use crate::config::Profile;

/// The rest of an address may be a secret.
pub fn origin_of(url: &str) -> String {
    Url::parse(url).map(|url| url.origin().ascii_serialization()).unwrap_or_default()
}

fn sent(output: &Output) -> String {
    let to = output.option.as_ref().map(|url| format!(" to {}", origin_of(url.as_str())));
    format!("{}{}", output.event, to.unwrap_or_default())
}

/// Labels with their values, some of which are empty.
pub fn powers(agent: &Agent, profiles: &[Profile], place: &Place) -> Vec<(&'static str, String)> {
    let accepted = agent.accepts.iter().map(|accept| match &accept.option {
        Some(Filter::Folder { dir, .. }) => format!("a file in {dir}"),
        _ => accept.event.clone(),
    });
    let scheduled = agent.schedules.iter().map(|schedule| format!("{} ({})", schedule.cron, schedule.timezone));
    let tools = Vec::from_iter(
        agent.tools().iter().map(|tool| <&str>::from(*tool)).chain(agent.mcp_tools.iter().map(String::as_str)),
    )
    .join(", ");
    let model =
        profiles::choose(agent.model.as_ref(), profiles.iter()).map(|Profile { model, url, provider, .. }| {
            let place = url.as_deref().map(origin_of).or(provider.clone());
            format!("{model}{}", place.map(|place| format!(" at {place}")).unwrap_or_default())
        });
    vec![
        ("wakes on", Vec::from_iter(scheduled.chain(accepted)).join(", ")),
        ("works in", if tools.is_empty() { String::new() } else { place.real(agent.base_dir()).display().to_string() }),
        ("tools", if tools.is_empty() { "none".to_owned() } else { tools }),
        ("sends", Vec::from_iter(agent.outputs().map(sent)).join(", ")),
        ("model", model.unwrap_or_default()),
    ]
}

//! The models that a project names in `zeta.toml`.

use reqwest::Url;
use serde::Deserialize;
use toml::Spanned;

use super::problems::Report;
use crate::config::Profile;
use crate::provider::PROVIDER_NAMES;

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    models: Vec<Spanned<Profile>>,
}

pub fn check_url(url: &str, line: usize, report: &mut Report<'_>) {
    if !Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
        report.refuse(line, "The model's `url` is not an HTTP address.", "Give it in full: http://localhost:8080/v1");
    }
}

pub fn parse(text: &str, report: &mut Report<'_>) -> Vec<Profile> {
    let line_at = |at: usize| 1 + text.bytes().take(at).filter(|byte| *byte == b'\n').count();
    let file = toml::from_str::<File>(text).map_err(|cause| {
        let hint = "Each `[[models]]` has a `name` and a `model`, and may have `url`, `provider` and `default`.";
        report.refuse(line_at(cause.span().unwrap_or_default().start), format!("{}.", cause.message()), hint)
    });
    let mut profiles: Vec<Profile> = Vec::new();
    for spanned in file.into_iter().flat_map(|file| file.models) {
        let (line, profile) = (line_at(spanned.span().start), spanned.into_inner());
        profile.url.iter().for_each(|url| check_url(url, line, report));
        if let Some(name) = profile.provider.as_ref().filter(|it| !PROVIDER_NAMES.contains(&&*it.to_lowercase())) {
            report.refuse(
                line,
                format!("`{name}` is an unknown provider."),
                format!("Use {}.", PROVIDER_NAMES.join(", ")),
            );
        }
        if profiles.iter().any(|other| other.name == profile.name) {
            report.refuse(line, format!("Two profiles are called `{}`.", profile.name), "Rename one.");
        }
        if profile.default && profiles.iter().any(|other| other.default) {
            report.refuse(line, "Two profiles are the default.", "Keep `default = true` in one.");
        }
        profiles.push(profile);
    }
    profiles
}

/// What an agent that names `model` uses. The project's `profiles` come before the user's. Nothing means zz's usual one.
pub fn choose<'a>(model: Option<&'a Profile>, mut profiles: impl Iterator<Item = &'a Profile>) -> Option<&'a Profile> {
    match model {
        Some(model) => profiles.find(|profile| model.url.is_none() && profile.name == model.name).or(Some(model)),
        None => profiles.find(|profile| profile.default),
    }
}

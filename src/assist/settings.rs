//! The commands that change a setting. Each applies at once, and is saved.

use std::path::PathBuf;

use serde_json::{Value, json};
use strum::VariantArray;

use super::chat::Chat;
use super::commands::{Call, OnRules, Setting, first_word};
use crate::agent::{Flow, Permissions, exact_rule, settings_folder};
use crate::config::{self, Config, Place, RuleLists, Section};
use crate::error::{Error, Result};
use crate::protocol::Level;

fn current(setting: Setting, config: &Config) -> String {
    let names = |sections: &[Section]| sections.iter().map(Section::to_string).collect::<Vec<_>>().join(",");
    match (setting, config.sections.as_deref().unwrap_or(Section::VARIANTS)) {
        (Setting::Mode, _) => config.mode.unwrap_or_default().to_string(),
        (Setting::LogMode, _) => config.log_mode.unwrap_or_default().to_string(),
        (Setting::View, _) => config.view.unwrap_or_default().to_string(),
        (Setting::Output, []) => "none".to_owned(),
        (Setting::Output, Section::VARIANTS) => "all".to_owned(),
        (Setting::Output, some) => names(some),
    }
}

/// The key of a config file that `typed` sets.
fn as_key(setting: Setting, typed: &str) -> Value {
    match (setting, typed) {
        (Setting::Mode, _) => json!({ "mode": typed }),
        (Setting::LogMode, _) => json!({ "log_mode": typed }),
        (Setting::View, _) => json!({ "view": typed }),
        (Setting::Output, "all") => json!({ "sections": Section::VARIANTS }),
        (Setting::Output, "none") => json!({ "sections": [] }),
        (Setting::Output, _) => {
            json!({ "sections": Vec::from_iter(typed.split([',', ' ']).filter(|it| !it.is_empty())) })
        }
    }
}

impl Chat {
    /// The folder whose `.zz` has the repo's settings.
    fn settings_root(&self) -> Option<PathBuf> {
        self.seat().ok()?.clone_root().map(settings_folder)
    }

    fn edit(&self, place: Place, edit: impl FnOnce(Config) -> Value) -> Result<()> {
        let root = self.settings_root().or((place == Place::User).then(PathBuf::new));
        let root = root.ok_or_else(|| Error::invalid("There is no clone to keep that in.").hint("Use `user`."))?;
        config::edit_settings(&self.at.home, &root, place, edit)
    }

    pub fn set(&self, setting: Setting, call: &Call<'_>) -> Result<()> {
        let what = match setting {
            Setting::Mode => "The permission mode",
            Setting::LogMode => "The log mode",
            Setting::View => "The view",
            Setting::Output => "The output",
        };
        if call.rest.is_empty() {
            let now = current(setting, &self.setup()?.config);
            self.note(Level::Info, call.misused(format!("{what} is {now}.")).with_hint());
            return Ok(());
        }
        let key = as_key(setting, &call.rest.to_lowercase());
        let chosen: Config = serde_json::from_value(key.clone()).map_err(|cause| call.misused(format!("{cause}.")))?;
        let (place, now) = (self.settings_root().map_or(Place::User, |_| Place::Repo), current(setting, &chosen));
        let saved = self.edit(place, |_| key);
        // A flag or a variable would outrank the file.
        let flags = self.launch.borrow().sources.flags.clone().overlaid(chosen);
        self.launch.borrow_mut().sources.flags = flags;
        match saved {
            Ok(()) => self.note(Level::Success, format!("{what} is {now}, and saved for {}.", scope(place))),
            Err(error) => self.note(Level::Warning, format!("{what} is {now} until you quit. {}", error.with_hint())),
        }
        self.refresh()
    }

    pub fn choose_flow(&self, call: &Call<'_>) -> Result<()> {
        let flows = "autopilot, patch and debug write. review, research and answer cannot.";
        if !call.rest.is_empty() {
            self.set_flow(
                call.rest.parse().map_err(|_| Error::usage(format!("`{}` is no flow.", call.rest)).hint(flows))?,
            )?;
        }
        self.note(Level::Info, format!("The flow is {}. {flows}", self.seat()?.flow.get()));
        Ok(())
    }

    pub fn set_flow(&self, flow: Flow) -> Result<()> {
        let seat = self.seat()?;
        seat.conversation.set_flow(flow)?;
        seat.flow.set(flow);
        self.refresh()
    }

    pub fn on_rules(&self, verb: OnRules, call: &Call<'_>) -> Result<()> {
        let (word, rule) = first_word(call.rest);
        let place = || Place::try_from(word.to_owned()).map_err(|cause| call.misused(format!("{cause}.")));
        let done = match verb {
            OnRules::Exact => exact_rule(call.rest),
            OnRules::Reload => "The rules were read again.".to_owned(),
            OnRules::List if word.is_empty() => {
                return self.list_rules(self.settings_root().map_or(Place::User, |_| Place::Repo));
            }
            OnRules::List => return self.list_rules(place()?),
            OnRules::Clear => {
                self.edit(place()?, |_| json!({ "permissions": RuleLists::default() }))?;
                format!("No rules are left for {}.", scope(place()?))
            }
            OnRules::Add | OnRules::Remove if rule.is_empty() => return Err(call.misused("There is no rule.")),
            OnRules::Add | OnRules::Remove => self.change_rule(place()?, rule, verb == OnRules::Add)?,
        };
        self.note(Level::Info, done);
        self.refresh()
    }

    fn change_rule(&self, place: Place, typed: &str, is_added: bool) -> Result<String> {
        let (rule, denies) = typed.strip_suffix(" deny").map_or((typed, false), |rule| (rule.trim_end(), true));
        let alone = RuleLists { allow: vec![rule.to_owned()], deny: Vec::new() };
        Permissions::new(&Config::default(), &alone, None, &self.at.env)?;
        let mut rules = self.stored_rules(place)?;
        let was_there =
            [&mut rules.allow, &mut rules.deny].map(|list| list.extract_if(.., |it| it == rule).count()) != [0, 0];
        if !is_added && !was_there {
            return Err(Error::not_found(format!("`{rule}` is not stored there.")).hint("See `/allowlist list`."));
        }
        if denies { &mut rules.deny } else { &mut rules.allow }.extend(is_added.then(|| rule.to_owned()));
        self.edit(place, |_| json!({ "permissions": rules }))?;
        self.seat().iter().for_each(|seat| seat.approved.borrow_mut().clear());
        let fate = if !is_added {
            "removed"
        } else if denies {
            "denied"
        } else {
            "allowed"
        };
        Ok(format!("`{rule}` is {fate} for {}.", scope(place)))
    }

    fn stored_rules(&self, place: Place) -> Result<RuleLists> {
        let mut rules = RuleLists::default();
        self.edit(place, |config| {
            rules = config.permissions;
            Value::Null
        })?;
        Ok(rules)
    }

    fn list_rules(&self, place: Place) -> Result<()> {
        let RuleLists { allow, deny } = self.stored_rules(place)?;
        let rows = allow.into_iter().map(|rule| ("allow", rule)).chain(deny.into_iter().map(|rule| ("deny", rule)));
        self.list(
            rows.map(|(kind, rule)| (kind.to_owned(), rule)),
            &format!("No rules are stored for {}.", scope(place)),
        );
        Ok(())
    }
}

fn scope(place: Place) -> &'static str {
    if place == Place::Repo { "this repo" } else { "all your repos" }
}

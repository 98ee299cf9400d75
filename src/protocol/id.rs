//! One type per kind of name, so that the compiler refuses one in another's place.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

macro_rules! name_type {
    ($(#[$doc:meta] $name:ident),* $(,)?) => {$(
        #[$doc]
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        pub struct $name(String);

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text)
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.to_owned())
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}

name_type! {
    /// An Ask's id. In a request, a unique prefix is enough.
    AskId,
    /// A Lane's id. In a request, a unique prefix or the Lane's name is enough.
    LaneId,
    /// A repo's `<owner>/<name>`.
    Slug,
    /// A person, `you@example.com`, or a managed agent, `you@example.com[claude]`.
    AgentId,
    /// A commit's full hash.
    CommitId,
}

/// Six random characters, none of which is easily mistaken for another.
pub fn short_id() -> String {
    const ALPHABET: &[u8] = b"23456789abcdefghjkmnpqrstuvwxyz";
    (0..6).map(|_| char::from(ALPHABET[fastrand::usize(..ALPHABET.len())])).collect()
}

impl LaneId {
    const ROOT: &str = "_repo";

    pub fn root() -> Self {
        Self::ROOT.into()
    }

    pub fn is_root(&self) -> bool {
        self.0 == Self::ROOT
    }
}

impl Slug {
    pub fn new(owner: &AgentId, name: &str) -> Result<Self> {
        let starts_well = name.starts_with(|c: char| c.is_alphanumeric() || c == '_');
        let is_gits = name.to_lowercase().ends_with(".git");
        if !starts_well || is_gits || name.len() > 100 || !name.chars().all(Self::allows) {
            let error = Error::invalid(format!("`{name}` cannot be a repo's name."));
            return Err(error.hint(
                "Use up to 100 letters, digits, `-`, `_` and `.`, starting with a letter or digit, and without `.git`.",
            ));
        }
        Ok(Self(format!("{owner}/{name}")))
    }

    pub fn allows(c: char) -> bool {
        c.is_alphanumeric() || matches!(c, '-' | '_' | '.')
    }

    /// As two segments of a URL's path.
    pub fn in_url(&self) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'@').remove(b'.').remove(b'-').remove(b'_').remove(b'/');
        utf8_percent_encode(self, ESCAPED).to_string()
    }

    pub fn name(&self) -> &str {
        self.rsplit_once('/').map_or(&self.0, |(_, name)| name)
    }
}

impl AgentId {
    pub fn parse(text: &str) -> Result<Self> {
        let is_odd = |c: char| c.is_control() || matches!(c, '/' | ',' | '<' | '>');
        if text.trim().is_empty() || text.len() > 254 || text.contains(is_odd) {
            let error = Error::invalid(format!("`{text}` cannot be an agent's name."));
            return Err(error.hint("Use an address such as you@example.com, or a word without `/`, `,`, `<` or `>`."));
        }
        Ok(text.trim().into())
    }

    /// What `--as <name>` means for this agent: a full username as given, else an agent that its person manages.
    pub fn acting_as(&self, name: &str) -> Result<Self> {
        let name = Self::parse(name)?;
        if name.contains(['@', '[']) { Ok(name) } else { Self::parse(&format!("{}[{name}]", self.person())) }
    }

    /// As a hub spells it: an address in lower case, and for a managed agent a plain word in brackets after that.
    pub fn on_hub(&self) -> Result<Self> {
        let id = Self(self.trim().to_ascii_lowercase());
        let is_made_of = |part: &str, marks: &str| {
            !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        let is_address = id
            .person()
            .split_once('@')
            .is_some_and(|(user, domain)| is_made_of(user, ".-_+'") && is_made_of(domain, ".-"));
        let is_plain = |name: &str| is_made_of(name, ".-_") && id.0 == format!("{}[{name}]", id.person());
        if !is_address || id.len() > 254 || !id.managed_name().is_none_or(is_plain) {
            return Err(Error::invalid(format!(
                "`{}` cannot be a username on a hub.",
                crate::text::headline(self, 80)
            ))
            .hint("Use an address such as you@example.com. An agent's name has letters, digits, `-`, `_` and `.`."));
        }
        Ok(id)
    }

    /// The person behind this agent.
    pub fn person(&self) -> &str {
        self.split_once('[').map_or(&self.0, |(person, _)| person)
    }

    pub fn managed_name(&self) -> Option<&str> {
        self.split_once('[').map(|(_, name)| name.trim_end_matches(']'))
    }

    /// What a narrow column calls this agent.
    pub fn short(&self) -> &str {
        self.managed_name().or_else(|| self.split('@').next()).unwrap_or_default()
    }
}

impl CommitId {
    pub fn short(&self) -> &str {
        self.get(..7).unwrap_or(self)
    }
}

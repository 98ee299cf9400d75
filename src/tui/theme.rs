//! Views ask for a role, and the theme file says how it looks.

use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;

use crate::config::{self, Home};
use crate::error::{Error, Result};
use crate::protocol::Level;

const DEFAULT: &str = include_str!("../../themes/default.toml");

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Look(Style);

impl From<Look> for Style {
    fn from(look: Look) -> Self {
        look.0
    }
}

impl TryFrom<String> for Look {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let colour = |word: &str| word.parse::<Color>().map_err(|_| format!("`{word}` is not a colour or a style"));
        let (mut style, mut words) = (Style::new(), text.split_whitespace());
        while let Some(word) = words.next() {
            style = match Modifier::from_name(&word.to_uppercase()) {
                Some(modifier) => style.add_modifier(modifier),
                None if word.eq_ignore_ascii_case("on") => style.bg(colour(words.next().unwrap_or_default())?),
                None => style.fg(colour(word)?),
            };
        }
        Ok(Self(style))
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Theme {
    pub accent: Look,
    pub heading: Look,
    pub muted: Look,
    pub border: Look,
    pub selected: Look,
    pub current_tab: Look,
    pub key: Look,
    pub success: Look,
    pub attention: Look,
    pub warning: Look,
    pub error: Look,
    pub added: Look,
    pub removed: Look,
}

impl Theme {
    /// The built-in theme, or `themes/<name>.toml` in home.
    pub fn load(name: Option<&str>, home: &Home) -> Result<Self> {
        let path = name.filter(|name| *name != "default").map(|name| home.themes().join(format!("{name}.toml")));
        let text = path.as_ref().map_or_else(|| Ok(DEFAULT.to_owned()), |path| config::read_file(path, 1 << 20))?;
        toml::from_str(&text).map_err(|cause| {
            Error::invalid(format!("{} is not a valid theme. {cause}", path.unwrap_or_default().display()))
                .hint("Correct it, or remove `theme` from config.json.")
        })
    }

    pub fn level(&self, level: Level) -> Look {
        match level {
            Level::Info => Look::default(),
            Level::Success => self.success,
            Level::Warning => self.warning,
            Level::Error => self.error,
        }
    }
}

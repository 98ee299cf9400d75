//! Views name a role and never a colour. When a frame has been laid out, the theme turns its roles into looks.

use std::collections::BTreeMap;

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;
use strum::{EnumString, VariantArray};

use super::colours::{Colours, Rgb};
use crate::config::{Home, TomlFile};
use crate::error::{Error, Result};
use crate::protocol::Level;
use crate::syntax::Token;

pub const DEFAULT: &str = "default";
const BUILT_IN: [(&str, &str); 7] = [
    (DEFAULT, include_str!("../../themes/default.toml")),
    ("midnight", include_str!("../../themes/midnight.toml")),
    ("ember", include_str!("../../themes/ember.toml")),
    ("forest", include_str!("../../themes/forest.toml")),
    ("paper", include_str!("../../themes/paper.toml")),
    ("daylight", include_str!("../../themes/daylight.toml")),
    ("high-contrast", include_str!("../../themes/high-contrast.toml")),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, EnumString, VariantArray, Deserialize)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
#[serde(try_from = "String")]
pub enum Role {
    /// Under all the others.
    Text,
    Accent,
    Heading,
    Muted,
    Border,
    Focus,
    CurrentTab,
    Key,
    Success,
    Attention,
    Warning,
    Error,
    Added,
    Removed,
    Keyword,
    String,
    Comment,
    Constant,
    Type,
    Function,
    /// This and the rest are surfaces, which a cell may have as well as one of the above.
    Selected,
    AddedLine,
    RemovedLine,
    AddedWord,
    RemovedWord,
}

impl TryFrom<String> for Role {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse().map_err(|_| format!("`{name}` is not a role"))
    }
}

impl From<Role> for Style {
    fn from(role: Role) -> Self {
        let code = Color::Indexed(role as u8);
        if role >= Role::Selected { Self::new().bg(code) } else { Self::new().fg(code) }
    }
}

impl From<Level> for Role {
    fn from(level: Level) -> Self {
        match level {
            Level::Info => Self::Text,
            Level::Success => Self::Success,
            Level::Warning => Self::Warning,
            Level::Error => Self::Error,
        }
    }
}

impl From<Token> for Role {
    fn from(token: Token) -> Self {
        match token {
            Token::Keyword => Self::Keyword,
            Token::String => Self::String,
            Token::Comment => Self::Comment,
            Token::Constant => Self::Constant,
            Token::Type => Self::Type,
            Token::Function => Self::Function,
        }
    }
}

/// One way to show a role.
#[derive(Debug, Clone, Copy, Default)]
struct Look {
    style: Style,
    /// A colour to mix into the background, and how many parts in a hundred.
    tint: Option<(Rgb, u8)>,
}

impl Look {
    fn parse(text: &str) -> Result<Self, String> {
        let colour = |word: &str| word.parse::<Color>().map_err(|_| format!("`{word}` is not a colour or a style"));
        let (mut look, mut words) = (Self::default(), text.split_whitespace());
        while let Some(word) = words.next() {
            match Modifier::from_name(&word.to_uppercase()) {
                Some(modifier) => look.style = look.style.add_modifier(modifier),
                None if !word.eq_ignore_ascii_case("on") => look.style = look.style.fg(colour(word)?),
                None => {
                    let word = words.next().ok_or("`on` needs a colour after it")?;
                    let Some((tint, share)) = word.split_once('/') else {
                        look.style = look.style.bg(colour(word)?);
                        continue;
                    };
                    let (Ok(Color::Rgb(red, green, blue)), Ok(share @ 0..=100)) = (tint.parse(), share.parse()) else {
                        return Err(format!("`{word}` is not a tint such as #00ff00/20"));
                    };
                    look.tint = Some(([red, green, blue], share));
                }
            }
        }
        Ok(look)
    }
}

/// A role's looks, of which the first that the terminal can show is used.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
struct Looks(Vec<Look>);

impl TryFrom<String> for Looks {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.split('|').map(Look::parse).collect::<Result<_, _>>().map(Self)
    }
}

#[derive(Debug, Clone)]
pub struct Theme {
    pub name: String,
    roles: BTreeMap<Role, Looks>,
}

impl Theme {
    /// The built-in themes, then the user's.
    pub fn names(home: &Home) -> Vec<String> {
        let files = std::fs::read_dir(home.themes()).into_iter().flatten().flatten();
        let mut own: Vec<_> =
            files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".toml")?.to_owned())).collect();
        own.retain(|name| BUILT_IN.iter().all(|(built_in, _)| built_in != name));
        own.sort();
        BUILT_IN.iter().map(|(name, _)| (*name).to_owned()).chain(own).collect()
    }

    /// `themes/<name>.toml` in home, or else a built-in theme. What it leaves out is the default's.
    pub fn load(name: &str, home: &Home) -> Result<Self> {
        let path = home.themes().join(format!("{name}.toml"));
        let built_in = |(name, text): &(&str, &str)| TomlFile { name: (*name).to_owned(), text: (*text).to_owned() };
        let file = match BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim())) {
            _ if path.exists() => TomlFile::read(&path)?,
            Some(theme) => built_in(theme),
            None => {
                let hint = format!("Set `theme` in config.json to one of: {}.", Self::names(home).join(", "));
                return Err(Error::not_found(format!("There is no theme called `{name}`.")).hint(hint));
            }
        };
        let mut roles: BTreeMap<Role, Looks> = built_in(&BUILT_IN[0]).parse()?;
        let own: BTreeMap<Role, Looks> = if file.text == BUILT_IN[0].1 {
            BTreeMap::new()
        } else {
            file.parse().map_err(|error| error.hint("Correct it, or remove `theme` from config.json."))?
        };
        for (role, Looks(looks)) in own {
            roles.entry(role).or_insert(Looks(Vec::new())).0.splice(..0, looks);
        }
        Ok(Self { name: name.to_owned(), roles })
    }

    fn style(&self, role: Role, colours: Colours) -> Style {
        let looks = self.roles.get(&role).into_iter().flat_map(|looks| &looks.0);
        let mut shown = looks.filter_map(|Look { style, tint }| match tint {
            Some((tint, share)) => Some(style.bg(colours.tinted(*tint, *share)?)),
            None => Some(*style),
        });
        shown.next().unwrap_or_default()
    }

    pub fn paint(&self, buffer: &mut Buffer, mut colours: Colours) {
        colours.background = match self.style(Role::Text, colours).bg {
            Some(Color::Rgb(red, green, blue)) => Some([red, green, blue]),
            Some(_) => None,
            None => colours.background,
        };
        let styles: Vec<_> = Role::VARIANTS.iter().map(|role| colours.fitted(self.style(*role, colours))).collect();
        let style_of = |code| match code {
            Color::Indexed(role) => styles.get(usize::from(role)).copied().unwrap_or_default(),
            _ => Style::new(),
        };
        for run in buffer.content.chunk_by_mut(|a, b| (a.fg, a.bg) == (b.fg, b.bg)) {
            let style = styles[Role::Text as usize].patch(style_of(run[0].fg)).patch(style_of(run[0].bg));
            for cell in run {
                (cell.fg, cell.bg) = (style.fg.unwrap_or_default(), style.bg.unwrap_or_default());
                cell.modifier |= style.add_modifier;
            }
        }
    }
}

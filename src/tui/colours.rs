//! The colours that a terminal can show.

use anstyle::RgbColor;
use ratatui::style::{Color, Style};

use crate::config::Env;

pub type Rgb = [u8; 3];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    None,
    Sixteen,
    Indexed,
    Full,
}

#[derive(Debug, Clone, Copy)]
pub struct Colours {
    pub depth: Depth,
    /// Once the terminal has told it.
    pub background: Option<Rgb>,
}

const SIXTEEN: [Color; 16] = {
    use Color::*;
    [
        Black,
        Red,
        Green,
        Yellow,
        Blue,
        Magenta,
        Cyan,
        Gray,
        DarkGray,
        LightRed,
        LightGreen,
        LightYellow,
        LightBlue,
        LightMagenta,
        LightCyan,
        White,
    ]
};

impl Colours {
    pub fn of(env: &Env) -> Self {
        let term = env.get("TERM").unwrap_or_default();
        // tmux takes any colour, and fits it to the terminal outside.
        let is_full = matches!(env.get("COLORTERM"), Some("truecolor" | "24bit"))
            || (env.get("TMUX").is_some() && term.contains("256"))
            || ["direct", "kitty", "ghostty", "alacritty", "wezterm", "foot"].iter().any(|name| term.contains(name));
        let depth = match () {
            () if env.get("NO_COLOR").is_some() => Depth::None,
            () if is_full => Depth::Full,
            () if term.contains("256") => Depth::Indexed,
            () => Depth::Sixteen,
        };
        Self { depth, background: None }
    }

    pub fn tinted(self, tint: Rgb, share: u8) -> Option<Color> {
        let background = self.background.filter(|_| self.depth == Depth::Full)?;
        let mix = |at: usize| {
            (u16::from(tint[at]) * u16::from(share) + u16::from(background[at]) * u16::from(100 - share)) / 100
        };
        Some(Color::Rgb(mix(0) as u8, mix(1) as u8, mix(2) as u8))
    }

    /// `style` in the nearest colours that there are.
    pub fn fitted(self, style: Style) -> Style {
        let palette = anstyle_lossy::palette::Palette::default();
        let basic = |colour| SIXTEEN[usize::from(anstyle::Ansi256Color::from_ansi(colour).0)];
        let fit = |colour| match (self.depth, colour) {
            (Depth::None, _) => None,
            (Depth::Sixteen, Color::Rgb(r, g, b)) => {
                Some(basic(anstyle_lossy::rgb_to_ansi(RgbColor(r, g, b), palette)))
            }
            (Depth::Sixteen, Color::Indexed(at)) => Some(basic(anstyle_lossy::xterm_to_ansi(at.into(), palette))),
            (Depth::Indexed, Color::Rgb(r, g, b)) => {
                Some(Color::Indexed(anstyle_lossy::rgb_to_xterm(RgbColor(r, g, b)).0))
            }
            _ => Some(colour),
        };
        Style { fg: style.fg.and_then(fit), bg: style.bg.and_then(fit), ..style }
    }
}

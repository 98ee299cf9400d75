//! Copying: to the desktop's clipboard where there is one, and else through the terminal.

use crate::config::{self, Env, Home};
use crate::error::{Context, Result};
use crate::text;

use super::terminal::Screen;

/// Terminals drop a longer sequence, or stall on it.
const MAX_SENT_BYTES: usize = 500_000;

/// On X11 the text is served from this process, for as long as this is kept.
#[derive(Default)]
pub struct Clipboard(Option<arboard::Clipboard>);

impl Clipboard {
    /// Returns what can be said to have happened.
    pub fn copy(&mut self, text: &str, screen: &mut Screen, env: &Env, home: &Home) -> Result<String> {
        let lines = text::count(text.lines().count(), "line");
        let has_desktop = cfg!(target_vendor = "apple") || env.get("DISPLAY").is_some();
        if has_desktop && env.first_of(&["SSH_CONNECTION", "SSH_TTY"]).is_none() {
            self.0 = self.0.take().or_else(|| arboard::Clipboard::new().ok());
            if self.0.as_mut().is_some_and(|desktop| desktop.set_text(text).is_ok()) {
                return Ok(format!("Copied {lines}."));
            }
        }
        let file = home.state()?.join("copied.txt");
        config::write_file(&file, text.as_bytes())?;
        if text.len() > MAX_SENT_BYTES {
            return Ok(format!("That is too much for the terminal's clipboard. Its {lines} are in {}", file.display()));
        }
        screen.copy(text).context("write to the terminal")?;
        Ok(format!("Sent {lines} to the terminal, which may copy them. They are also in {}", file.display()))
    }
}

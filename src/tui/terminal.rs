//! Taking over the terminal, and giving it back however the app ends.

use std::io::{self, BufWriter, Stdout};

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{
    DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture, KeyboardEnhancementFlags,
    PopKeyboardEnhancementFlags, PushKeyboardEnhancementFlags,
};
use crossterm::style::Print;
use crossterm::terminal::{
    Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen, SetTitle, disable_raw_mode, enable_raw_mode,
};
use crossterm::{cursor, execute, queue};
use ratatui::backend::CrosstermBackend;
use ratatui::{Frame, Terminal};
use rustix::process::{Signal, kill_current_process_group};

const SAVE_TITLE: &str = "\x1b[22;0t";
const RESTORE_TITLE: &str = "\x1b[23;0t";
const ASK_BACKGROUND: &str = "\x1b]11;?\x1b\\";

pub struct Screen {
    terminal: Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    title: String,
}

fn take_over() -> io::Result<()> {
    enable_raw_mode()?;
    execute!(
        io::stdout(),
        Print(SAVE_TITLE),
        EnterAlternateScreen,
        Clear(ClearType::All),
        EnableBracketedPaste,
        EnableMouseCapture,
        // For shift+enter. A terminal that does not know of it ignores it.
        PushKeyboardEnhancementFlags(KeyboardEnhancementFlags::DISAMBIGUATE_ESCAPE_CODES)
    )
}

fn give_back() {
    // A terminal that has hung up cannot be restored, and need not be.
    let _ = execute!(
        io::stdout(),
        PopKeyboardEnhancementFlags,
        DisableMouseCapture,
        DisableBracketedPaste,
        LeaveAlternateScreen,
        cursor::Show,
        Print(RESTORE_TITLE)
    );
    let _ = disable_raw_mode();
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        let terminal = Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(64 << 10, io::stdout())))?;
        let screen = Self { terminal, title: String::new() };
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
        }));
        take_over().map(|()| screen)
    }

    /// Nothing waits for the answer, which `Input` takes in if it comes.
    pub fn ask_background(&mut self) -> io::Result<()> {
        execute!(self.terminal.backend_mut(), Print(ASK_BACKGROUND))
    }

    pub fn draw(&mut self, title: String, view: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        if title != self.title {
            self.title = title;
            queue!(self.terminal.backend_mut(), SetTitle(&self.title))?;
        }
        self.terminal.draw(view).map(drop)
    }

    /// Gives the terminal back for as long as `meanwhile` takes.
    pub async fn lend<T>(&mut self, meanwhile: impl Future<Output = T>) -> io::Result<T> {
        give_back();
        let outcome = meanwhile.await;
        take_over()?;
        // Forgetting the last frame makes the next one draw in full.
        self.terminal.swap_buffers();
        self.title.clear();
        Ok(outcome)
    }

    /// Returns when the shell resumes the app.
    pub async fn suspend(&mut self) -> io::Result<()> {
        Ok(self.lend(async { kill_current_process_group(Signal::TSTP) }).await??)
    }

    pub fn ring(&mut self) -> io::Result<()> {
        execute!(self.terminal.backend_mut(), Print('\x07'))
    }

    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        execute!(self.terminal.backend_mut(), CopyToClipboard::to_clipboard_from(text))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

//! The terminal's events as messages.

use std::collections::VecDeque;
use std::io;
use std::thread::JoinHandle;
use std::time::Duration;

use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEventKind};
use ratatui::layout::Position;
use rustix::process::{Signal, getpid, kill_process};
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::time::{Instant, timeout_at};

use super::colours::Rgb;
use super::keys::Motion;
use super::messages::Msg;

/// No one types keys this close together.
const BURST_GAP: Duration = Duration::from_millis(25);
const MAX_ANSWER_CHARS: usize = 40;

pub struct Input {
    events: UnboundedReceiver<io::Result<Event>>,
    reader: Option<JoinHandle<()>>,
    ready: VecDeque<Msg>,
    last_key: Option<Instant>,
    /// An Enter that is a line break if more keys follow at once, as in a paste with no brackets.
    has_enter: bool,
    is_pasting: bool,
    /// The terminal's answer about its background arrives as keys, between alt+] and alt+\ or ctrl+g.
    answer: Option<String>,
}

impl Input {
    pub fn start() -> io::Result<Self> {
        let (sender, events) = mpsc::unbounded_channel();
        let reader = std::thread::Builder::new().spawn(move || {
            let mut has_failed = false;
            while !has_failed && sender.send(event::read().inspect_err(|_| has_failed = true)).is_ok() {}
        })?;
        let (ready, last_key, has_enter, is_pasting, answer) = Default::default();
        Ok(Self { events, reader: Some(reader), ready, last_key, has_enter, is_pasting, answer })
    }

    /// Returns when nothing here reads the terminal any more.
    pub fn stop(&mut self) {
        self.events.close();
        // The reader wakes for a resize, and finds that no one is listening.
        if kill_process(getpid(), Signal::WINCH).is_ok() {
            let _ = self.reader.take().map(JoinHandle::join);
        }
    }

    /// Loses nothing if it is cancelled. `is_composing` if Enter would send a draft.
    pub async fn next(&mut self, is_composing: bool) -> io::Result<Msg> {
        loop {
            if let Some(msg) = self.ready.pop_front() {
                return Ok(msg);
            }
            let event = match self.last_key.filter(|_| self.has_enter) {
                Some(last) => timeout_at(last + BURST_GAP, self.events.recv()).await.ok(),
                None => Some(self.events.recv().await),
            };
            let Some(event) = event else {
                self.has_enter = false;
                return Ok(Msg::Key(KeyCode::Enter.into()));
            };
            match event.ok_or(io::ErrorKind::UnexpectedEof)?? {
                Event::Key(key) if key.kind != KeyEventKind::Release => self.key(key, is_composing),
                Event::Paste(text) => return Ok(Msg::Paste(text)),
                Event::Resize(..) => return Ok(Msg::Tick),
                Event::Mouse(mouse) => {
                    let at = Position::new(mouse.column, mouse.row);
                    match mouse.kind {
                        MouseEventKind::ScrollUp => return Ok(Msg::Wheel(at, Motion::Up)),
                        MouseEventKind::ScrollDown => return Ok(Msg::Wheel(at, Motion::Down)),
                        MouseEventKind::Down(MouseButton::Left) => return Ok(Msg::Click(at)),
                        _ => {}
                    }
                }
                _ => {}
            }
        }
    }

    fn key(&mut self, key: KeyEvent, is_composing: bool) {
        let is_in_burst = self.last_key.replace(Instant::now()).is_some_and(|last| last.elapsed() < BURST_GAP);
        if self.takes_as_answer(key) {
            return;
        }
        let follows_enter = std::mem::take(&mut self.has_enter);
        self.ready.extend(follows_enter.then(|| Msg::Paste("\n".to_owned())));
        self.is_pasting = is_composing && (follows_enter || (self.is_pasting && is_in_burst));
        match (key.code, key.modifiers) {
            // The second half of a CRLF.
            (KeyCode::Char('j'), KeyModifiers::CONTROL) if self.is_pasting => {}
            (KeyCode::Enter, _) if self.is_pasting => self.ready.push_back(Msg::Paste("\n".to_owned())),
            (KeyCode::Tab, _) if self.is_pasting => self.ready.push_back(Msg::Paste("\t".to_owned())),
            (KeyCode::Enter, KeyModifiers::NONE) if is_composing => self.has_enter = true,
            _ => self.ready.push_back(Msg::Key(key)),
        }
    }

    fn takes_as_answer(&mut self, key: KeyEvent) -> bool {
        match (self.answer.take(), key.code, key.modifiers) {
            (_, KeyCode::Char(']'), KeyModifiers::ALT) => self.answer = Some(String::new()),
            (Some(answer), KeyCode::Char('\\'), KeyModifiers::ALT)
            | (Some(answer), KeyCode::Char('g'), KeyModifiers::CONTROL) => {
                self.ready.extend(background_in(&answer).map(Msg::Background));
            }
            (Some(answer), KeyCode::Char(c), _)
                if answer.len() < MAX_ANSWER_CHARS && (c == '1' || !answer.is_empty()) =>
            {
                self.answer = Some(format!("{answer}{c}"));
            }
            _ => return false,
        }
        true
    }
}

/// From `11;rgb:1e1e/1e1e/2e2e`, in which each part has one to four digits.
fn background_in(answer: &str) -> Option<Rgb> {
    let scaled = |part: &str| {
        let most = (1_u32 << (4 * part.len().clamp(1, 4))) - 1;
        u8::try_from(u32::from(u16::from_str_radix(part, 16).ok()?) * 255 / most).ok()
    };
    let mut parts = answer.strip_prefix("11;")?.split_once(':')?.1.split('/').map(scaled);
    Some([parts.next()??, parts.next()??, parts.next()??])
}

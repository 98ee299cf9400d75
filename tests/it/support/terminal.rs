//! zz in a pseudo-terminal, and the screen that a person would see.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};

use super::{World, assert_has, assert_lacks, comes_true, wait_until};

pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    keys: Box<dyn Write + Send>,
    output: Arc<Mutex<Vec<u8>>>,
    parser: Arc<Mutex<vt100::Parser>>,
}

fn size(cols: u16, rows: u16) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}

fn cells(count: u16) -> NonZeroU16 {
    count.try_into().unwrap()
}

impl Terminal {
    pub fn open(world: &World, args: &[&str]) -> Self {
        Self::open_program(world, "zz", args)
    }

    pub fn open_program(world: &World, program: &str, args: &[&str]) -> Self {
        let plain = world.command(program, args);
        let mut command = CommandBuilder::new(plain.get_program());
        command.args(args);
        command.cwd(&world.clone);
        command.env_clear();
        plain.get_envs().for_each(|(name, value)| command.env(name, value.unwrap()));

        let pty = native_pty_system().openpty(size(100, 30)).unwrap();
        let parser = Arc::new(Mutex::new(vt100::Parser::new(cells(30), cells(100), 0)));
        let output = Arc::new(Mutex::new(Vec::new()));
        let (mut reader, shared, kept) = (pty.master.try_clone_reader().unwrap(), parser.clone(), output.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 8192];
            while let Ok(length @ 1..) = reader.read(&mut bytes) {
                kept.lock().unwrap().extend(&bytes[..length]);
                shared.lock().unwrap().process(&bytes[..length]);
            }
        });
        let (child, keys) = (pty.slave.spawn_command(command).unwrap(), pty.master.take_writer().unwrap());
        Self { child, master: pty.master, keys, parser, output }
    }

    pub fn screen(&self) -> vt100::Screen {
        self.parser.lock().unwrap().screen().clone()
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keys.write_all(keys.as_bytes()).unwrap();
        self
    }

    #[track_caller]
    pub fn wait_for(&mut self, part: &str) -> &mut Self {
        if !comes_true(|| self.screen().contents().contains(part)) {
            assert_has(&self.screen().contents(), part);
        }
        self
    }

    #[track_caller]
    pub fn wait_until_gone(&mut self, part: &str) -> &mut Self {
        if !comes_true(|| !self.screen().contents().contains(part)) {
            assert_lacks(&self.screen().contents(), part);
        }
        self
    }

    /// Presses `key` until `part` is shown. The app ignores an approval that comes too quickly.
    #[track_caller]
    pub fn insist(&mut self, key: &str, part: &str) -> &mut Self {
        wait_until(part, || {
            std::thread::sleep(Duration::from_millis(650));
            self.screen().contents().contains(part) || self.press(key).screen().contents().contains(part)
        });
        self
    }

    /// All that the app has written.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap()).into_owned()
    }

    pub fn resize(&mut self, cols: u16, rows: u16) -> &mut Self {
        self.parser.lock().unwrap().screen_mut().set_size(cells(rows), cells(cols));
        self.master.resize(size(cols, rows)).unwrap();
        self
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.child.process_id().unwrap() as i32).unwrap(), signal).unwrap();
    }

    #[track_caller]
    pub fn wait_until_given_back(&self) {
        let is_given_back = comes_true(|| {
            let screen = self.screen();
            let has_mouse = screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None;
            let modes = format!("{:?}", self.master.get_termios().unwrap().local_flags);
            let is_cooked = modes.contains("ICANON") && modes.contains("ECHO |");
            is_cooked && !(screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste() || has_mouse)
        });
        assert!(is_given_back, "{}", self.screen().contents());
    }

    /// Its exit code, once it has ended and given the terminal back.
    #[track_caller]
    pub fn finish(&mut self) -> u32 {
        wait_until("the app has ended", || self.child.try_wait().unwrap().is_some());
        self.wait_until_given_back();
        self.child.wait().unwrap().exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            self.signal(Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

//! Runs a command on a pseudo-terminal, types at it, and reads its screen as a person would see it.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::process::Command;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::TIMEOUT;

const PACE: Duration = Duration::from_millis(20);

/// The command is killed when this is dropped.
pub struct Screen {
    child: Box<dyn Child + Send + Sync>,
    /// `None` after a hang-up.
    line: Option<Line>,
    parser: vt100::Parser,
    written: Vec<u8>,
}

struct Line {
    master: Box<dyn MasterPty + Send>,
    keys: Box<dyn Write + Send>,
    output: Receiver<Vec<u8>>,
}

fn size(cols: u16, rows: u16) -> PtySize {
    PtySize { cols, rows, ..PtySize::default() }
}

fn cells(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).unwrap()
}

impl Screen {
    /// The command gets its own arguments and directory, and of the environment only `PATH` and what it sets.
    pub fn open(command: &Command, columns: u16, rows: u16) -> Self {
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env_clear();
        builder.env("PATH", std::env::var_os("PATH").unwrap_or_default());
        builder.env("TERM", "xterm-256color");
        command
            .get_envs()
            .filter_map(|(key, value)| Some((key, value?)))
            .for_each(|(key, value)| builder.env(key, value));
        command.get_current_dir().into_iter().for_each(|folder| builder.cwd(folder));
        let pair = native_pty_system().openpty(size(columns, rows)).unwrap();
        let child = pair.slave.spawn_command(builder).unwrap();
        let mut reader = pair.master.try_clone_reader().unwrap();
        let (sender, output) = mpsc::channel();
        thread::spawn(move || {
            let mut bytes = [0; 8192];
            while reader.read(&mut bytes).is_ok_and(|count| count > 0 && sender.send(bytes[..count].to_vec()).is_ok()) {
            }
        });
        let line = Line { keys: pair.master.take_writer().unwrap(), master: pair.master, output };
        Self {
            child,
            line: Some(line),
            parser: vt100::Parser::new(cells(rows), cells(columns), 0),
            written: Vec::new(),
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    /// All at once, as in a burst. Enter is `\r`.
    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.line.as_mut().unwrap().keys.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.parser.set_size(cells(rows), cells(columns));
        self.line.as_ref().unwrap().master.resize(size(columns, rows)).unwrap();
        self
    }

    /// Closes the terminal, as a dropped connection does. It takes effect at the command's next output.
    pub fn hang_up(&mut self) -> &mut Self {
        self.line = None;
        self
    }

    /// Takes in what was written, waiting briefly if nothing was. Returns false once nothing more can come.
    fn read(&mut self) -> bool {
        let Some(line) = &self.line else { return false };
        let first = line.output.recv_timeout(PACE);
        let is_open = first != Err(RecvTimeoutError::Disconnected);
        for bytes in first.into_iter().chain(line.output.try_iter()) {
            self.parser.process(&bytes);
            self.written.extend(bytes);
        }
        is_open
    }

    pub fn text(&self) -> String {
        self.parser.screen().rows(0, u16::MAX).map(|row| row + "\n").collect()
    }

    pub fn cell(&self, row: u16, column: u16) -> Option<&vt100::Cell> {
        self.parser.screen().cell(row, column)
    }

    /// Everything written so far, control sequences included.
    pub fn written(&self) -> String {
        String::from_utf8_lossy(&self.written).into_owned()
    }

    /// Waits until the screen's text passes the test.
    #[track_caller]
    pub fn until(&mut self, what: &str, passes: impl Fn(&str) -> bool) -> &mut Self {
        let started = Instant::now();
        loop {
            let is_open = self.read();
            if passes(&self.text()) {
                return self;
            }
            assert!(is_open && started.elapsed() < TIMEOUT, "the screen never showed {what:?}:\n{}", self.text());
        }
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        self.until(text, |screen| screen.contains(text))
    }

    /// Confirms a preview of a healthy row, which takes no answer until the row has been there long enough to read.
    #[track_caller]
    pub fn confirms(&mut self, key: &str, outcome: &str) -> &mut Self {
        self.press(key).until(outcome, |text| text.contains(outcome) || text.contains("confirm again"));
        if !self.text().contains(outcome) {
            // The time that the operator takes is the input here.
            std::thread::sleep(std::time::Duration::from_secs(1));
            self.press(key);
        }
        self.shows(outcome)
    }

    /// Waits for the command to end, and returns its exit code.
    #[track_caller]
    pub fn exit_code(&mut self) -> u32 {
        let started = Instant::now();
        loop {
            if self.read() {
                assert!(started.elapsed() < TIMEOUT, "something still has the terminal open:\n{}", self.text());
            } else if let Some(status) = self.child.try_wait().unwrap() {
                return status.exit_code();
            } else {
                assert!(started.elapsed() < TIMEOUT, "the command did not end:\n{}", self.text());
                thread::sleep(PACE);
            }
        }
    }

    /// Whether the terminal is as a shell expects it: the main screen, a cursor, and no special input modes.
    pub fn is_restored(&self) -> bool {
        let screen = self.parser.screen();
        let modes = self.line.as_ref().and_then(|line| line.master.get_termios());
        let echoes = modes.is_some_and(|modes| modes.local_flags.bits() & libc::ECHO != 0);
        echoes && !screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

//! Takes the terminal over, and gives it back on every exit that can be caught.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::mem::ManuallyDrop;
use std::thread;
use std::time::Duration;

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{self, Event};
use crossterm::style::Print;
use crossterm::{cursor, execute, queue, terminal};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use tokio::sync::{Mutex, mpsc};

use super::app::App;
use super::draw;
use crate::model::{Error, Result};

const SAVE_TITLE: &str = "\x1b[22;0t";
const RESTORE_TITLE: &str = "\x1b[23;0t";
/// Holds a whole frame, so that it reaches the terminal in one piece.
const FRAME_BYTES: usize = 1 << 16;
/// The longest that another program waits for the keyboard.
const KEY_POLL: Duration = Duration::from_millis(250);

/// Held by whoever reads the terminal. The lock is fair, so the thread that reads keys gives way.
static KEYBOARD: Mutex<()> = Mutex::const_new(());

pub(super) fn check() -> Result<()> {
    const NO_TERMINAL_HINT: &str = "`unstuck ls` and `unstuck export` work without one";
    if !is_attached() {
        let stream = if io::stdin().is_terminal() { "output" } else { "input" };
        return Err(Error::refused(format!(
            "the console needs a terminal, and standard {stream} is not a terminal; {NO_TERMINAL_HINT}"
        )));
    }
    if std::env::var_os("TERM").is_some_and(|term| term == "dumb") {
        return Err(Error::refused(format!("the console needs a full terminal, and TERM is dumb; {NO_TERMINAL_HINT}")));
    }
    let (width, height) = terminal::size().map_err(Error::context("can't read the terminal's size"))?;
    draw::too_small(width, height).map_or(Ok(()), |note| Err(Error::refused(note)))
}

/// Turns false after a hang-up. crossterm's event reader does not report one, and spins instead.
pub(super) fn is_attached() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// Reads keys on a thread that ends with the process.
pub(super) fn events() -> io::Result<mpsc::Receiver<Event>> {
    let (sender, receiver) = mpsc::channel(256);
    let next = || {
        let _reading = KEYBOARD.blocking_lock();
        event::poll(KEY_POLL)?.then(event::read).transpose()
    };
    let forward = move |event: Option<Event>| event.is_none_or(|event| sender.blocking_send(event).is_ok());
    thread::Builder::new().name("keys".to_owned()).spawn(move || while next().is_ok_and(&forward) {})?;
    Ok(receiver)
}

pub(super) struct Screen {
    /// Never dropped: its `Drop` prints any failure, and printing panics once the terminal is gone.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    title: String,
    mouse: bool,
}

impl Screen {
    pub fn enter(mouse: bool) -> io::Result<Self> {
        let backend = CrosstermBackend::new(BufWriter::with_capacity(FRAME_BYTES, io::stdout()));
        let screen = Self { terminal: ManuallyDrop::new(Terminal::new(backend)?), title: String::new(), mouse };
        restore_before_a_panic_is_printed();
        // The theme has already taken NO_COLOR into account.
        crossterm::style::force_color_output(true);
        screen.take_over()?;
        Ok(screen)
    }

    /// Gives the terminal to another program for as long as `work` takes.
    pub async fn suspended<T>(&mut self, work: impl Future<Output = T>) -> io::Result<T> {
        let _keyboard = KEYBOARD.lock().await;
        restore();
        let done = work.await;
        self.take_over()?;
        self.title.clear();
        // The screen is blank, so the next frame must not be compared with the last.
        self.terminal.swap_buffers();
        Ok(done)
    }

    fn take_over(&self) -> io::Result<()> {
        terminal::enable_raw_mode()?;
        let clear = terminal::Clear(terminal::ClearType::All);
        // With bracketed paste, pasted text is never taken for keys.
        execute!(io::stdout(), terminal::EnterAlternateScreen, clear, event::EnableBracketedPaste, Print(SAVE_TITLE))?;
        if self.mouse {
            execute!(io::stdout(), event::EnableMouseCapture)?;
        }
        Ok(())
    }

    pub fn show(&mut self, app: &mut App) -> io::Result<()> {
        self.terminal.draw(|frame| draw::draw(frame, app))?;
        let out = self.terminal.backend_mut();
        let title = app.title();
        if title != self.title {
            queue!(out, terminal::SetTitle(&title))?;
            self.title = title;
        }
        if std::mem::take(&mut app.outbox.bell) {
            queue!(out, Print('\x07'))?;
        }
        if let Some(text) = app.outbox.clipboard.take() {
            queue!(out, CopyToClipboard::to_clipboard_from(text))?;
        }
        out.flush()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

/// Does nothing the second time. A failure means that there is no terminal left to restore.
fn restore() {
    if terminal::is_raw_mode_enabled().unwrap_or(true) {
        let _ = execute!(
            io::stdout(),
            event::DisableMouseCapture,
            event::DisableBracketedPaste,
            Print(RESTORE_TITLE),
            terminal::LeaveAlternateScreen,
            cursor::Show
        );
        let _ = terminal::disable_raw_mode();
    }
}

fn restore_before_a_panic_is_printed() {
    let console = thread::current().id();
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if thread::current().id() == console {
            restore();
        }
        print(panic);
    }));
}

//! Results go to standard output and notices to standard error. Neither panics on a closed stream.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

use crate::model::{Error, Result, Timestamp, Zone, text};
use crate::os;

/// Writes and flushes.
pub(super) fn try_write(bytes: &[u8]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes).and_then(|()| out.flush())
}

pub(super) fn write(text: &str) -> Result<()> {
    write_bytes(text.as_bytes())
}

/// Exits quietly if the reader, such as `head`, has closed the pipe.
pub(super) fn write_bytes(bytes: &[u8]) -> Result<()> {
    match try_write(bytes) {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        written => written.map_err(Error::context("can't write the output")),
    }
}

/// Writes one line, with control characters sanitized.
pub(super) fn line(line: impl Display) -> Result<()> {
    write(&format!("{}\n", text::sanitize(&line.to_string())))
}

pub(super) fn json_line(value: &impl Serialize) -> Result<String> {
    Ok(text::sanitize_json(serde_json::to_string(value).map_err(Error::context("can't write JSON"))?) + "\n")
}

pub(super) fn json(value: &impl Serialize) -> Result<()> {
    write(&json_line(value)?)
}

pub(super) fn notice(message: impl Display) {
    let _ = writeln!(io::stderr(), "unstuck: {}", text::sanitize(&message.to_string()));
}

/// This box's time zone, looked up once.
pub(super) fn local_zone() -> Zone {
    static ZONE: std::sync::LazyLock<Zone> = std::sync::LazyLock::new(os::local_zone);
    *ZONE
}

/// The terminal's width, if the output goes to one.
pub(super) fn columns() -> Option<usize> {
    let size = std::io::IsTerminal::is_terminal(&std::io::stdout()).then(crossterm::terminal::size)?;
    size.ok().map(|(columns, _)| columns.into()).filter(|columns| *columns > 0)
}

pub(super) fn local_time(time: Timestamp) -> String {
    local_zone().local(time).format("%Y-%m-%d %H:%M:%S").to_string()
}

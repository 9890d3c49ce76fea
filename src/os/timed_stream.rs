//! Blocking streams whose reads and writes can time out.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

pub(crate) trait TimedStream: Read + Write + Send {
    fn set_timeout(&self, timeout: Duration) -> io::Result<()>;
}

impl TimedStream for TcpStream {
    fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.set_read_timeout(Some(timeout)).and_then(|()| self.set_write_timeout(Some(timeout)))
    }
}

#[cfg(unix)]
impl TimedStream for std::os::unix::net::UnixStream {
    fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.set_read_timeout(Some(timeout)).and_then(|()| self.set_write_timeout(Some(timeout)))
    }
}

/// Connects to another program's Unix socket.
#[cfg(unix)]
pub(crate) fn connect_blocking(path: &Path) -> io::Result<Box<dyn TimedStream>> {
    Ok(Box::new(std::os::unix::net::UnixStream::connect(path)?))
}

#[cfg(not(unix))]
pub(crate) fn connect_blocking(_: &Path) -> io::Result<Box<dyn TimedStream>> {
    Err(io::ErrorKind::Unsupported.into())
}

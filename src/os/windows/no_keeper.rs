//! Windows has no keeper. Every attempt to start or reach one returns an error, and the types that it needs are
//! uninhabited.

use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::marker::PhantomData;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use super::socket::Stream;
use crate::model::{Awake, Exit, Launch, ProcessId};

pub(super) fn unsupported() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "supervised runs are not supported on Windows; run unstuck under WSL")
}

pub(crate) fn can_keep_runs() -> io::Result<()> {
    Err(unsupported())
}

pub(crate) fn stream_to_child() -> io::Result<(Stream, Stdio)> {
    Err(unsupported())
}

pub(crate) fn listen(_: &Path) -> io::Result<StdListener> {
    Err(unsupported())
}

pub(crate) struct Reaper(Infallible);

impl Reaper {
    pub fn become_supervisor() -> io::Result<(Self, StdStream)> {
        Err(unsupported())
    }

    pub fn spawn(&mut self, _: &str, _: &Launch, _: bool) -> io::Result<(ProcessId, Output)> {
        match self.0 {}
    }

    pub fn reap(&mut self) -> bool {
        match self.0 {}
    }

    pub fn exit(&self) -> Option<&Exit> {
        match self.0 {}
    }
}

pub(crate) struct Output(Infallible);

impl Output {
    pub fn expect_end(&mut self) {
        match self.0 {}
    }

    pub fn take(&mut self) -> Option<Vec<u8>> {
        match self.0 {}
    }
}

pub(crate) struct StdListener(Infallible);

impl StdListener {
    pub fn accept(&self) -> io::Result<(StdStream, ())> {
        match self.0 {}
    }
}

pub(crate) struct StdStream(Infallible);

impl StdStream {
    pub fn connect(_: impl AsRef<Path>) -> io::Result<Self> {
        Err(unsupported())
    }

    pub fn set_nonblocking(&self, _: bool) -> io::Result<()> {
        match self.0 {}
    }

    pub fn set_read_timeout(&self, _: Option<Duration>) -> io::Result<()> {
        match self.0 {}
    }
}

impl Read for StdStream {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        match self.0 {}
    }
}

impl Read for &StdStream {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        match self.0 {}
    }
}

impl Write for StdStream {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        match self.0 {}
    }

    fn flush(&mut self) -> io::Result<()> {
        match self.0 {}
    }
}

/// There is never anything to wait on but the clock.
#[derive(Default)]
pub(crate) struct Poll<'a>(PhantomData<&'a ()>);

impl<'a> Poll<'a> {
    pub fn readable<T>(&mut self, _: &'a T) {}

    pub fn writable<T>(&mut self, _: &'a T) {}

    pub fn wait(self, deadline: Awake) {
        std::thread::sleep(deadline.since(super::awake()).into());
    }
}

//! Starts a process tree, reaps it and its orphans, and reads its output.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions, setsid, wait};

use super::attributes;
use super::socket::StdStream;
use super::terminal::{Terminal, start_in_foreground};
use crate::model::{Exit, Launch, ProcessId};
use crate::os::native::{self, OrphanTracker};

/// More than a terminal can hold, so that one call takes all that was waiting.
const MAX_TERMINAL_BYTES: usize = 128 << 10;
const TERMINAL_READ_BYTES: usize = 4096;

/// Fails, saying why, on a platform that has no keeper.
pub(crate) fn can_keep_runs() -> io::Result<()> {
    Ok(())
}

/// Readable when a child has ended.
pub(crate) struct Reaper {
    orphans: OrphanTracker,
    leader: Option<Pid>,
    exit: Option<Exit>,
}

impl Reaper {
    /// Detaches this process: it gets its own session, blocks all signals and closes inherited descriptors. It also
    /// starts tracking orphaned descendants. Call it first, before any thread starts. Also returns the socket that was
    /// standard input.
    pub fn become_supervisor() -> io::Result<(Self, StdStream)> {
        // Even TERM is blocked: `pkill unstuck` is meant for the engine, and must not end a run.
        super::signals::block_all();
        super::signals::catch_all();
        setsid()?;
        close_inherited();
        let parent = StdStream::from(rustix::stdio::stdin().try_clone_to_owned()?);
        rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
        Ok((Self { orphans: OrphanTracker::take()?, leader: None, exit: None }, parent))
    }

    /// Starts the leader of the tree from the file `program`. Its output and errors share a pipe, or with `tty` a
    /// terminal, so that they stay in order.
    pub fn spawn(&mut self, program: &str, launch: &Launch, tty: bool) -> io::Result<(ProcessId, Output)> {
        let (name, arguments) = launch.command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let (output, writer) = if tty { Output::terminal()? } else { Output::pipe()? };
        rustix::io::ioctl_fionbio(&output, true)?;
        // With no `pre_exec` hook, the standard library can spawn without copying this process.
        let attributes = launch.attributes.as_ref().filter(|_| launch.attributes != attributes::own_attributes());
        let start = |command: &mut Command| {
            command.args(arguments).current_dir(&launch.cwd).env_clear().envs(&launch.env);
            // A group of its own, so that a script's `kill -9 0` misses us.
            command.process_group(0).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer.try_clone()?);
            if let Some(wanted) = attributes {
                attributes::apply_to(command, wanted);
            }
            if tty {
                start_in_foreground(command.stdin(writer.try_clone()?));
            }
            super::signals::with_none_blocked(|| command.spawn())
        };
        let child = match start(Command::new(program).arg0(name)) {
            // A script with no `#!` line, which a shell would run too.
            Err(cause) if cause.raw_os_error() == Some(libc::ENOEXEC) => start(Command::new("/bin/sh").arg(program)),
            started => started,
        }?;
        self.leader = Some(Pid::from_child(&child));
        // It may have exited, but until it is reaped the pid is still its own.
        let unnamed = || ProcessId { pid: child.id(), start: 0, boot: native::boot(), namespace: None };
        let leader = native::stat(child.id()).map_or_else(unnamed, |stat| stat.identity(child.id()));
        Ok((leader, output))
    }

    /// Reaps every child that has ended, and returns whether any of the tree is left.
    pub fn reap(&mut self) -> bool {
        self.orphans.catch_up();
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if Some(pid) == self.leader => {
                    self.leader = None;
                    self.exit = status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal));
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Err(Errno::CHILD) => return self.orphans.has_orphans(),
                Ok(None) | Err(_) => return true,
            }
        }
    }

    /// How the leader ended, once it has been reaped.
    pub fn exit(&self) -> Option<&Exit> {
        self.exit.as_ref()
    }
}

impl AsFd for Reaper {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.orphans.as_fd()
    }
}

#[allow(unsafe_code)]
fn close_inherited() {
    // SAFETY: this runs before the process opens anything, so no Rust value owns any of these descriptors.
    unsafe {
        if !native::close_above_standard() {
            for descriptor in 3..super::spawn::descriptors_to_try() {
                libc::close(descriptor);
            }
        }
    }
}

/// What the tree prints.
pub(crate) struct Output(Channel);

enum Channel {
    Pipe(PipeReader),
    /// While we hold the slave too, a process that has closed it can still open `/dev/tty`.
    Terminal {
        master: Terminal,
        slave: Option<OwnedFd>,
    },
}

impl Output {
    /// Also returns the end to write to.
    fn pipe() -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        Ok((Self(Channel::Pipe(reader)), writer.into()))
    }

    /// Also returns the end to write to.
    fn terminal() -> io::Result<(Self, OwnedFd)> {
        // The error's kind is dropped, since `NotFound` would be reported as a missing program.
        let (master, slave) =
            Terminal::open().map_err(|cause| io::Error::other(format!("can't open a terminal for --tty: {cause}")))?;
        let writer = slave.try_clone()?;
        Ok((Self(Channel::Terminal { master, slave: Some(slave) }), writer))
    }

    /// Closes our copy of a terminal's slave, so that the output ends once the tree has closed it, as a pipe's does.
    pub fn expect_end(&mut self) {
        if let Channel::Terminal { slave, .. } = &mut self.0 {
            *slave = None;
        }
    }

    /// Takes all that is waiting now, and little more, so that a flood can't keep the caller here.
    /// `None` once no writer is left.
    pub fn take(&mut self) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        let is_open = match &self.0 {
            Channel::Pipe(reader) => {
                let waiting = rustix::io::ioctl_fionread(reader).ok().and_then(|bytes| usize::try_from(bytes).ok());
                read_more(reader, &mut bytes, waiting.unwrap_or(0).max(1)).is_some()
            }
            // A terminal gives a few kilobytes a read, and can't say how much more it holds.
            Channel::Terminal { master, .. } => loop {
                match read_more(master, &mut bytes, TERMINAL_READ_BYTES) {
                    Some(1..) if bytes.len() < MAX_TERMINAL_BYTES => {}
                    read => break read.is_some(),
                }
            },
        };
        (is_open || !bytes.is_empty()).then_some(bytes)
    }
}

/// Appends to `bytes`, and returns how many came. `None` at the end, which a terminal reports as EIO.
fn read_more(source: impl AsFd, bytes: &mut Vec<u8>, room: usize) -> Option<usize> {
    bytes.reserve(room);
    match rustix::io::read(source, rustix::buffer::spare_capacity(bytes)) {
        Ok(count @ 1..) => Some(count),
        Err(Errno::AGAIN | Errno::INTR) => Some(0),
        Ok(0) | Err(_) => None,
    }
}

impl AsFd for Output {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match &self.0 {
            Channel::Pipe(reader) => reader.as_fd(),
            Channel::Terminal { master, .. } => master.as_fd(),
        }
    }
}

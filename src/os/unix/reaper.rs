//! Being the parent of last resort for a whole tree of processes.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions, setsid, wait};

use super::socket::PlainStream;
use crate::model::{Exit, Launch, ProcessId};
use crate::os::native::{self, Custody};

/// Fails, saying why, on a platform that has no keeper.
pub(crate) fn can_keep_runs() -> io::Result<()> {
    Ok(())
}

/// Readable when a child has ended.
pub(crate) struct Reaper {
    custody: Custody,
    leader: Option<Pid>,
    exit: Option<Exit>,
}

impl Reaper {
    /// Cuts this process loose: its own session, deaf to signals, no inherited descriptor. Orphans below it
    /// stay in its charge. Call it first, with one thread. Also returns the connection that was standard input.
    pub fn take_charge() -> io::Result<(Self, PlainStream)> {
        // Even TERM is held back: `pkill unstuck` is aimed at the engine, and must end no run.
        super::signals::block_all();
        super::signals::catch_all();
        setsid()?;
        close_inherited();
        let parent = PlainStream::from(rustix::stdio::stdin().try_clone_to_owned()?);
        rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
        Ok((Self { custody: Custody::take()?, leader: None, exit: None }, parent))
    }

    /// Starts the leader of the tree from the file `program`. Its output and errors share a pipe, so that they stay
    /// in order.
    pub fn spawn(&mut self, program: &str, launch: &Launch) -> io::Result<(ProcessId, Output)> {
        let (name, arguments) = launch.command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        // With nothing to do between fork and exec, the standard library need not copy this process.
        let start = |command: &mut Command| {
            command.args(arguments).current_dir(&launch.cwd).env_clear().envs(&launch.env);
            // A group of its own, so that a script's `kill -9 0` misses us.
            command.process_group(0).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer.try_clone()?);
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
        Ok((leader, Output(reader)))
    }

    /// Reaps every child that has ended, and returns whether any of the tree is left.
    pub fn reap(&mut self) -> bool {
        self.custody.catch_up();
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if Some(pid) == self.leader => {
                    self.leader = None;
                    self.exit = status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal));
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Err(Errno::CHILD) => return self.custody.has_orphans(),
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
        self.custody.as_fd()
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
pub(crate) struct Output(PipeReader);

impl Output {
    /// Takes all that is waiting now, and no more, so that a flood can't keep the caller here.
    /// `None` once no writer is left.
    pub fn take(&mut self) -> Option<Vec<u8>> {
        let waiting = rustix::io::ioctl_fionread(&self.0).ok().and_then(|bytes| usize::try_from(bytes).ok());
        let mut bytes = Vec::with_capacity(waiting.unwrap_or(0).max(1));
        match rustix::io::read(&self.0, rustix::buffer::spare_capacity(&mut bytes)) {
            Ok(1..) | Err(Errno::AGAIN | Errno::INTR) => Some(bytes),
            Ok(0) | Err(_) => None,
        }
    }
}

impl AsFd for Output {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

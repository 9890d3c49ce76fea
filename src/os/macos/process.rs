//! Processes, through libproc. A start time is in microseconds since 1970.

use std::io;

use rustix::process::{Pid, kill_process};

use super::kernel;
use super::queue::Queue;
use crate::os::process::{Signal, Stat};
use crate::os::unix::{deliver, kernel_pid, until_readable};

/// `None` also for another user's process.
pub(in crate::os) fn stat(pid: u32) -> Option<Stat> {
    const PROC_FLAG_INEXIT: u32 = 4;
    let info = kernel::bsd_info(i32::try_from(pid).ok()?)?;
    Some(Stat {
        // The kernel announces an exit a moment before the process is a zombie.
        exited: info.pbi_status == libc::SZOMB || info.pbi_flags & PROC_FLAG_INEXIT != 0,
        parent: info.pbi_ppid,
        session: session(pid).unwrap_or(0),
        start: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec,
    })
}

pub(super) fn session(pid: u32) -> Option<u32> {
    // The kernel's own tasks are in session 0, which is no `Pid`.
    #[allow(unsafe_code)]
    // SAFETY: it takes no pointer.
    let session = unsafe { libc::getsid(kernel_pid(pid)?.as_raw_nonzero().get()) };
    u32::try_from(session).ok()
}

pub(in crate::os) fn pids() -> impl Iterator<Item = u32> {
    kernel::all_pids().into_iter().map(i32::cast_unsigned)
}

pub(in crate::os) fn argv(pid: u32) -> Option<Vec<String>> {
    let block = kernel::start_block(i32::try_from(pid).ok()?)?;
    let (count, words) = words(&block)?;
    Some(words.take(count).map(|word| String::from_utf8_lossy(word).into_owned()).collect())
}

/// Whether the process is seen to have been started with every one of these `KEY=value` entries.
/// The kernel withholds the environment of the system's own programs.
pub(crate) fn has_environment(pid: u32, entries: &[String]) -> bool {
    let block = i32::try_from(pid).ok().and_then(kernel::start_block).unwrap_or_default();
    let has = |wanted: &String| {
        words(&block).is_some_and(|(count, words)| words.skip(count).any(|entry| entry == wanted.as_bytes()))
    };
    entries.iter().all(has)
}

/// How many of the words are arguments. The environment follows them.
fn words(block: &[u8]) -> Option<(usize, impl Iterator<Item = &[u8]>)> {
    let (count, rest) = block.split_first_chunk()?;
    let after_path = rest.split(|&byte| byte == 0).skip(1);
    Some((usize::try_from(i32::from_ne_bytes(*count)).ok()?, after_path.skip_while(|word| word.is_empty())))
}

/// A future that resolves when the process that has this pid now exits.
pub(in crate::os) fn exit_of(pid: u32) -> Option<impl Future<Output = io::Result<()>>> {
    let queue = Queue::new().ok()?;
    queue.watch_process(pid, libc::NOTE_EXIT).ok()?;
    Some(until_readable(queue.into()))
}

/// Where a signal will go. There is no handle to a process here, so the pid is all that names it.
pub(in crate::os) struct Target(Pid);

impl Target {
    pub fn open(pid: u32) -> io::Result<Self> {
        Ok(Self(kernel_pid(pid).ok_or(io::ErrorKind::InvalidInput)?))
    }

    pub fn send(self, signal: Signal) -> io::Result<()> {
        deliver(signal, |signal| kill_process(self.0, signal))
    }
}

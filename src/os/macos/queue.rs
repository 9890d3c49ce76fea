//! A kqueue.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::ptr::{null, null_mut};

const BLANK: libc::kevent = libc::kevent { ident: 0, filter: 0, flags: 0, fflags: 0, data: 0, udata: null_mut() };

/// Readable while an event waits. Each is reported once, and no child inherits the queue.
pub(super) struct Queue(OwnedFd);

impl Queue {
    pub fn new() -> io::Result<Self> {
        Ok(Self(rustix::event::kqueue::kqueue()?))
    }

    /// Fails if the process has already ended. The watch ends with it.
    pub fn watch_process(&self, pid: u32, notes: u32) -> io::Result<()> {
        self.add(pid as usize, libc::EVFILT_PROC, notes)
    }

    /// The signal is seen even while it is blocked or ignored.
    pub fn watch_child_signal(&self) -> io::Result<()> {
        self.add(libc::SIGCHLD as usize, libc::EVFILT_SIGNAL, 0)
    }

    pub fn watch_output(&self) -> io::Result<()> {
        self.add(libc::STDOUT_FILENO as usize, libc::EVFILT_WRITE, 0)
    }

    fn add(&self, ident: usize, filter: i16, fflags: u32) -> io::Result<()> {
        let change = libc::kevent { ident, filter, fflags, flags: libc::EV_ADD | libc::EV_CLEAR, ..BLANK };
        // SAFETY: one change is read from a reference. With no room for events, nothing is written or waited for.
        match unsafe { libc::kevent(self.0.as_raw_fd(), &change, 1, null_mut(), 0, null()) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// Takes the events that wait, up to a bound, and returns whether there were any.
    pub fn drain(&self) -> bool {
        self.take(&mut [BLANK; 64], Some(&libc::timespec { tv_sec: 0, tv_nsec: 0 })).is_ok_and(|count| count > 0)
    }

    /// Waits for the next event, and returns its flags.
    pub fn wait(&self) -> io::Result<u16> {
        let mut events = [BLANK];
        self.take(&mut events, None).map(|_| events[0].flags)
    }

    fn take(&self, events: &mut [libc::kevent], timeout: Option<&libc::timespec>) -> io::Result<usize> {
        let room = i32::try_from(events.len()).unwrap_or(0);
        let timeout = timeout.map_or(null(), std::ptr::from_ref);
        // SAFETY: there is room for that many events, and the timeout is null or from a reference.
        let count = unsafe { libc::kevent(self.0.as_raw_fd(), null(), 0, events.as_mut_ptr(), room, timeout) };
        usize::try_from(count).map_err(|_| io::Error::last_os_error())
    }
}

impl AsFd for Queue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl From<Queue> for OwnedFd {
    fn from(queue: Queue) -> Self {
        queue.0
    }
}

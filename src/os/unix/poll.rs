//! Waiting on descriptors.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::io::{Interest, unix::AsyncFd};

use crate::model::Awake;

#[allow(unsafe_code)]
pub(in crate::os) async fn until_readable(descriptor: OwnedFd) -> io::Result<()> {
    // SAFETY: the registration owns the descriptor, so it stays open and the same for as long as that lasts.
    let registered = unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }?;
    registered.readable().await.map(drop)
}

/// Waits on several at once, with no runtime.
#[derive(Default)]
pub(crate) struct Poll<'a>(Vec<PollFd<'a>>);

impl<'a> Poll<'a> {
    pub fn readable(&mut self, source: &'a impl AsFd) {
        self.0.push(PollFd::new(source, PollFlags::IN));
    }

    pub fn writable(&mut self, sink: &'a impl AsFd) {
        self.0.push(PollFd::new(sink, PollFlags::OUT));
    }

    /// Sleeps until one is ready or the deadline has come. It may return sooner.
    pub fn wait(mut self, deadline: Awake) {
        let left = deadline.since(crate::os::awake()).0.cast_signed();
        let timeout = Timespec { tv_sec: left / 1000, tv_nsec: left % 1000 * 1_000_000 };
        let _ = poll(&mut self.0, (deadline != Awake::NEVER).then_some(&timeout));
    }
}

//! Waiting on several descriptors, with no runtime.

use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::model::Awake;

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
        let left = deadline.since(super::awake()).0.cast_signed();
        let timeout = Timespec { tv_sec: left / 1000, tv_nsec: left % 1000 * 1_000_000 };
        let _ = poll(&mut self.0, (deadline != Awake::NEVER).then_some(&timeout));
    }
}

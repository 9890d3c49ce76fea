//! What Linux and macOS share.

pub(super) mod attributes;
pub(super) mod bounded;
pub(super) mod files;
pub(super) mod piped_child;
pub(super) mod poll;
mod process;
pub(super) mod reaper;
pub(super) mod signals;
pub(super) mod socket;
pub(super) mod spawn;
mod terminal;
pub(super) mod users;

pub(super) use poll::until_readable;
pub(super) use process::{deliver, is_absent, kernel_pid};

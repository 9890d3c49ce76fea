//! Windows: process handles, job objects, named pipes and access lists. It has no keeper.
#![allow(unsafe_code)]

pub(super) mod attributes;
pub(super) mod bounded;
mod clock;
pub(super) mod files;
mod handles;
mod job;
mod no_keeper;
pub(super) mod piped_child;
mod process;
mod security;
pub(super) mod signals;
pub(super) mod socket;
pub(super) mod spawn;
pub(super) mod users;
mod win32;

pub(crate) use clock::{awake, boot, started_at};
pub(crate) use handles::{has_environment, listens_on, open_files};
pub(super) use process::{Target, argv, exit_of, is_absent, pids, stat};
pub(super) use signals::wait_for_hang_up;

pub(crate) use super::tree::scan as trees;
pub(super) use super::without_linux::alarm;
pub(crate) use super::without_linux::{
    SMALL_HEAP_ENV, accepted_sockets, environment_variable, foreground_terminal, init_if_pid_one, listener_on,
    listening_ports, own_executable, own_namespace, proportional_memory, return_free_memory, tcp_exchanges,
    tree_details, tree_usage, working_directory,
};

pub(super) mod poll {
    pub(crate) use super::no_keeper::Poll;
}

pub(super) mod reaper {
    pub(crate) use super::no_keeper::{Output, Reaper, can_keep_runs};
}

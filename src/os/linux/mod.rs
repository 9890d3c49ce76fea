//! Linux: /proc, pidfds, a subreaper, timerfd and inotify.

mod alarm;
mod clock;
mod descriptors;
mod handles;
mod init;
mod memory;
mod orphans;
mod ports;
mod process;
mod sample;
mod tree;
mod watch;

pub(super) use alarm::alarm;
pub(crate) use clock::{awake, boot, started_at};
pub(super) use descriptors::{ShortPath, close_above_standard, close_on_exec_above_stdio, wait_for_hang_up};
pub(crate) use handles::{listening_ports, listens_on, open_files, working_directory};
pub(crate) use init::init_if_pid_one;
pub(crate) use memory::{SMALL_HEAP_ENV, return_free_memory};
pub(super) use orphans::OrphanTracker;
pub(crate) use ports::{accepted_sockets, listener_on};
pub(super) use process::{Target, argv, exit_of, pids, stat};
pub(crate) use process::{environment_variable, foreground_terminal, has_environment, own_executable, own_namespace};
#[cfg(any(test, fuzzing))]
pub(crate) use sample::parse_as_each_kernel_format;
pub(crate) use sample::{proportional_memory, tcp_exchanges, tree_details, tree_usage};
pub(crate) use tree::trees;
pub(super) use watch::Inotify;

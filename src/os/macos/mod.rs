//! macOS: libproc, sysctl and kqueue.

mod clock;
mod descriptors;
mod handles;
mod kernel;
mod orphans;
mod process;
mod queue;

pub(crate) use clock::{awake, boot, started_at};
pub(super) use descriptors::{ShortPath, close_above_standard, close_on_exec_above_stdio, wait_for_hang_up};
pub(crate) use handles::{listens_on, open_files};
pub(super) use orphans::OrphanTracker;
pub(crate) use orphans::trees;
pub(crate) use process::has_environment;
pub(super) use process::{Target, argv, exit_of, pids, stat};

pub(super) use super::without_linux::alarm;
pub(crate) use super::without_linux::{
    SMALL_HEAP_ENV, accepted_sockets, environment_variable, foreground_terminal, init_if_pid_one, listener_on,
    listening_ports, own_executable, own_namespace, proportional_memory, return_free_memory, tcp_exchanges,
    tree_details, tree_usage, working_directory,
};

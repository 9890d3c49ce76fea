//! Processes, signals, clocks, sockets and file modes: the only platform code.

mod alarm;
mod clock;
mod errand;
mod files;
mod foreign;
mod handles;
mod init;
mod memory;
mod output;
mod poll;
mod process;
mod reaper;
mod replace;
mod signals;
mod socket;
mod spawn;
mod tether;
mod tree;
mod users;
mod watch;

pub(crate) use alarm::sleep_until_wall;
pub(crate) use clock::{awake, boot, hostname, local_zone, now, user, wall};
pub(crate) use errand::run_errand;
pub(crate) use files::{create_private_dir, private_file};
pub(crate) use foreign::{SQLITE_WITHOUT_LOCKS, inode, open_without_waiting, started_at};
pub(crate) use handles::{listens_on, open_files};
pub(crate) use init::init_if_pid_one;
pub(crate) use memory::{FRUGAL_ALLOCATOR, return_free_memory};
pub(crate) use output::output_closed;
pub(crate) use poll::Poll;
pub(crate) use process::{ProcessInfo, Signal, death, identify, inspect, liveness, processes, signal};
pub(crate) use reaper::{Output, Reaper};
pub(crate) use replace::replace_file;
pub(crate) use signals::shutdown_signal;
pub(crate) use socket::{
    Listener, PlainListener, PlainStream, SocketAddress, Stream, connect_through, listen, socket_address,
    stream_to_child,
};
pub(crate) use spawn::{
    exec, is_executable, original_descriptor_limit, own_executable, raise_descriptor_limit, set_descriptor_limit,
    spawn_detached,
};
pub(crate) use tether::Tether;
pub(crate) use tree::{Member, all_members, has_environment, trees};
pub(crate) use users::{make_private, owner, uid, user_name};
pub(crate) use watch::{PathWatch, Touch};

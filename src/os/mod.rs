//! Processes, signals, clocks, sockets and file modes: the only platform code.
//!
//! This file lists what every platform provides. The files beside it are platform-independent. They build on `native`
//! (`linux`, `macos` or `windows`) and on `family` (`unix` or `windows`).

mod blocking;
mod clock;
mod engine_lock;
mod exchange;
mod home;
mod markers;
pub(crate) mod net;
mod output;
mod process;
mod read;
mod replace;
mod runtime;
mod timed_stream;
mod tree;
mod watch;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;
#[cfg(not(target_os = "linux"))]
mod without_linux;

#[cfg(not(any(target_os = "linux", target_os = "macos", windows)))]
compile_error!("unstuck builds for Linux, macOS and Windows");

#[cfg(target_os = "linux")]
use linux as native;
#[cfg(target_os = "macos")]
use macos as native;
#[cfg(unix)]
use unix as family;
#[cfg(windows)]
use {windows as family, windows as native};

pub(crate) use blocking::{blocking, try_blocking};
pub(crate) use clock::{local_zone, now, sleep_until_wall, user, wall};
pub(crate) use engine_lock::EngineLock;
pub(crate) use exchange::Exchange;
pub(crate) use family::attributes::{attributes_out_of_reach, lift_lifetime_limits, own_attributes, reset_attributes};
pub(crate) use family::bounded::run_bounded;
pub(crate) use family::files::{SQLITE_WITHOUT_LOCKS, create_private_dir, inode, open_without_waiting, private_file};
pub(crate) use family::piped_child::PipedChild;
pub(crate) use family::poll::Poll;
pub(crate) use family::reaper::{Output, Reaper, can_keep_runs};
pub(crate) use family::signals::shutdown_signal;
pub(crate) use family::socket::{
    Listener, SocketAddress, StdListener, StdStream, Stream, connect_through, listen, socket_address, stream_to_child,
};
pub(crate) use family::spawn::{
    exec, is_executable, is_path_variable, original_descriptor_limit, raise_descriptor_limit, set_descriptor_limit,
    spawn_detached,
};
#[cfg(feature = "fleet")]
pub(crate) use family::users::is_open_to_others;
pub(crate) use family::users::{hostname, make_private, owner, uid, user_name};
pub(crate) use home::Home;
#[cfg(all(target_os = "linux", any(test, fuzzing)))]
pub(crate) use linux::parse_as_each_kernel_format;
pub(crate) use markers::Markers;
pub(crate) use native::{
    SMALL_HEAP_ENV, accepted_sockets, awake, boot, environment_variable, foreground_terminal, has_environment,
    init_if_pid_one, listener_on, listening_ports, listens_on, open_files, own_executable, own_namespace,
    proportional_memory, return_free_memory, started_at, tcp_exchanges, tree_details, tree_usage, trees,
    working_directory,
};
pub(crate) use output::output_closed;
pub(crate) use process::{
    ProcessInfo, Signal, identify, inspect, liveness, processes, processes_where, signal, wait_for_exit,
};
pub(crate) use read::read_at_most;
pub(crate) use replace::replace_file;
pub(crate) use runtime::runtime;
pub(crate) use timed_stream::{TimedStream, connect_blocking};
pub(crate) use tree::{Member, all_members};
pub(crate) use watch::{FileChange, PathWatch};

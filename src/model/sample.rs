//! What the operating system says of a process at one moment. Counters only grow while the process lives.

use std::path::PathBuf;

use super::{Millis, ProcessId, ProcessState};

/// The statistics of a process that are cheap to read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ProcessUsage {
    pub id: ProcessId,
    pub parent: u32,
    /// The kernel's short name for its program.
    pub name: String,
    pub state: ProcessState,
    /// Resident memory, with pages that it shares counted in full.
    pub memory_bytes: u64,
    pub age: Millis,
    /// The CPU time of all its threads.
    pub cpu: Millis,
    /// The CPU time of the children that it has reaped.
    pub children_cpu: Millis,
    /// Page faults of those children. It changes whenever one is reaped, however little CPU time that took.
    pub children_faults: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ProcessDetails {
    pub usage: ProcessUsage,
    pub argv: Vec<String>,
    pub cwd: Option<PathBuf>,
    /// `None` where its counters and descriptors are hidden, as for a setuid program, or too many to read.
    pub io: Option<IoCounters>,
    /// Regular files that it has open for writing.
    pub files: Vec<OpenFile>,
    pub connections: Vec<Connection>,
    /// How often it has woken, if it holds a Unix or UDP socket. The kernel counts no bytes for those.
    pub socket_wake_ups: Option<u64>,
    /// Whether it holds an eventfd. An async runtime wakes itself by writing eight bytes to one.
    pub has_event_fd: bool,
    /// Whether its standard input is a pipe or a socket.
    pub has_piped_input: bool,
    /// What it is blocked on, such as `lock on feed.db, held by pid 4242`. `None` if it is running, or if unknown.
    pub waits_for: Option<String>,
}

/// The I/O counters of a process, including those of the children that it has reaped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct IoCounters {
    /// Bytes read by `read` and similar calls, from any kind of descriptor.
    pub read: u64,
    pub written: u64,
    pub write_calls: u64,
    /// Bytes fetched from a disk.
    pub disk_read: u64,
    /// Bytes written that will go to a disk.
    pub disk_written: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct OpenFile {
    pub descriptor: u32,
    /// Its name, as the process sees it.
    pub path: PathBuf,
    /// A path by which we can open it, even if it was deleted or lies in another mount namespace.
    pub handle: PathBuf,
}

/// A TCP connection.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Connection {
    /// Unique among open connections.
    pub inode: u64,
    /// An address and port.
    pub peer: String,
    /// Payload bytes in both directions. `None` if they can't be read, as in another network namespace.
    pub bytes: Option<u64>,
    /// The time since the latest of those bytes.
    pub idle: Option<Millis>,
    /// The time since it last sent any.
    pub since_sent: Option<Millis>,
}

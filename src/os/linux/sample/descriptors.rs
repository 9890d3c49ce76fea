//! What a process's descriptors lead to. None of its files is opened.

use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::fs::{AtFlags, FileType, StatxFlags};
use rustix::io::Errno;

use super::procfs::{self, PAGE_BYTES};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    File,
    Pipe,
    Fifo,
    /// Also a socket whose protocol is unknown.
    TcpSocket,
    UnixSocket,
    OtherSocket,
    Terminal,
    EventFd,
    Epoll,
    Other,
}

#[derive(Debug)]
pub(super) struct Descriptor {
    pub number: u32,
    pub kind: Kind,
    /// A path, or the kernel's name for what has none: `pipe:[4242]`.
    pub target: PathBuf,
    /// Of a file, a FIFO or a socket.
    pub inode: Option<u64>,
    /// These two are read only for files, pipes and FIFOs.
    pub readable: bool,
    pub writable: bool,
}

impl Descriptor {
    pub fn is_pipe(&self) -> bool {
        matches!(self.kind, Kind::Pipe | Kind::Fifo)
    }

    pub fn is_socket(&self) -> bool {
        matches!(self.kind, Kind::TcpSocket | Kind::UnixSocket | Kind::OtherSocket)
    }

    pub fn file_name(&self) -> String {
        self.target.file_name().unwrap_or(self.target.as_os_str()).to_string_lossy().into_owned()
    }
}

pub(super) struct Descriptors {
    pub open: Vec<Descriptor>,
    pub is_complete: bool,
}

/// The lowest `max_count` of them. `None` if they are hidden.
pub(super) fn read(pid: u32, max_count: usize) -> Option<Descriptors> {
    let folder = procfs::open(format!("/proc/{pid}/fd"))?;
    let numbers = procfs::numbers_in(&folder, max_count + 1)?;
    let open = numbers.iter().take(max_count).filter_map(|&number| describe(pid, &folder, number)).collect();
    Some(Descriptors { open, is_complete: numbers.len() <= max_count })
}

pub(super) fn info(pid: u32, number: u32) -> Option<String> {
    procfs::read_text(format!("/proc/{pid}/fdinfo/{number}"), 4 * PAGE_BYTES)
}

/// Whether the epoll instance `epoll` of this process watches its descriptor `watched`.
pub(super) fn is_watched(pid: u32, epoll: u32, watched: u32) -> bool {
    let text = info(pid, epoll).unwrap_or_default();
    let mut targets = text.lines().filter_map(|line| line.strip_prefix("tfd:")?.split_whitespace().next());
    targets.any(|target| target.parse() == Ok(watched))
}

fn describe(pid: u32, folder: &OwnedFd, number: u32) -> Option<Descriptor> {
    let entry = number.to_string();
    let target = procfs::link_at(folder, &entry)?;
    let (kind, inode) = match &*target.to_string_lossy() {
        "anon_inode:[eventfd]" => (Kind::EventFd, None),
        "anon_inode:[eventpoll]" => (Kind::Epoll, None),
        "/dev/null" => (Kind::Other, None),
        "/dev/tty" | "/dev/console" => (Kind::Terminal, None),
        name if name.starts_with("/dev/pts/") || name.starts_with("/dev/tty") => (Kind::Terminal, None),
        name if name.starts_with('/') => file_kind(folder, &entry)?,
        name if name.starts_with("pipe:") => (Kind::Pipe, None),
        name => match name.strip_prefix("socket:[").and_then(|rest| rest.strip_suffix(']')) {
            Some(inode) => (socket_kind(pid, number), inode.parse().ok()),
            None => (Kind::Other, None),
        },
    };
    let mode = match kind {
        Kind::File | Kind::Pipe | Kind::Fifo => Some(access_mode(pid, number)?),
        _ => None,
    };
    let readable = matches!(mode, Some(libc::O_RDONLY | libc::O_RDWR));
    let writable = matches!(mode, Some(libc::O_WRONLY | libc::O_RDWR));
    Some(Descriptor { number, kind, target, inode, readable, writable })
}

fn access_mode(pid: u32, number: u32) -> Option<i32> {
    let flags = i32::from_str_radix(procfs::field(&info(pid, number)?, "flags")?, 8).ok()?;
    Some(flags & (libc::O_WRONLY | libc::O_RDWR))
}

/// Only the inode's mode distinguishes a file from a FIFO or a device. `DONT_SYNC` makes a network mount answer from
/// its cache.
fn file_kind(folder: &OwnedFd, entry: &str) -> Option<(Kind, Option<u64>)> {
    let wanted = StatxFlags::TYPE | StatxFlags::INO;
    let (mode, inode) = match rustix::fs::statx(folder, entry, AtFlags::STATX_DONT_SYNC, wanted) {
        Ok(about) => (about.stx_mode.into(), about.stx_ino),
        // Old kernels and some containers have no `statx`.
        Err(Errno::NOSYS) => {
            rustix::fs::statat(folder, entry, AtFlags::empty()).ok().map(|about| (about.st_mode, about.st_ino))?
        }
        Err(_) => return None,
    };
    let kind = match FileType::from_raw_mode(mode) {
        FileType::RegularFile => Kind::File,
        FileType::Fifo => Kind::Fifo,
        _ => Kind::Other,
    };
    Some((kind, Some(inode)))
}

/// Reads the protocol, so that the system's TCP table need not be dumped for a tree that has only local sockets.
fn socket_kind(pid: u32, number: u32) -> Kind {
    let mut name = [0; 32];
    let length = rustix::fs::getxattr(format!("/proc/{pid}/fd/{number}"), "system.sockprotoname", &mut name);
    match length.map(|length| &name[..length]) {
        Ok(name) if name.starts_with(b"UNIX") => Kind::UnixSocket,
        Ok(name) if !name.starts_with(b"TCP") && !name.starts_with(b"MPTCP") => Kind::OtherSocket,
        _ => Kind::TcpSocket,
    }
}

//! The TCP sockets that a tree holds.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, SocketAddr};

use super::descriptors::{Descriptor, Kind};
use super::process::Process;
use super::{procfs, sock_diag};
use crate::model::Millis;

/// The kernel's number for the state of a socket.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct TcpState(pub u8);

impl TcpState {
    pub const SYN_SENT: Self = Self(2);
    pub const SYN_RECEIVED: Self = Self(3);
    pub const TIME_WAIT: Self = Self(6);
    pub const CLOSED: Self = Self(7);
    pub const CLOSE_WAIT: Self = Self(8);
    pub const LAST_ACK: Self = Self(9);
    pub const LISTEN: Self = Self(10);
    pub const CLOSING: Self = Self(11);

    pub fn peer_has_closed(self) -> bool {
        matches!(self, Self::CLOSED | Self::CLOSE_WAIT | Self::LAST_ACK | Self::CLOSING)
    }
}

/// Counts payload only: keep-alive probes and bare acknowledgements change none of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Traffic {
    pub sent: u64,
    pub received: u64,
    pub since_sent: Millis,
    pub since_received: Millis,
}

impl Traffic {
    pub fn idle(self) -> Millis {
        self.since_sent.min(self.since_received)
    }

    pub fn is_unanswered(self) -> bool {
        self.sent > 0 && (self.received == 0 || self.since_sent < self.since_received)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct TcpSocket {
    pub inode: u64,
    pub state: TcpState,
    pub local_port: u16,
    pub peer: SocketAddr,
    pub traffic: Option<Traffic>,
}

impl TcpSocket {
    pub fn is_listening(&self) -> bool {
        self.state == TcpState::LISTEN
    }
}

/// By inode.
pub(super) struct TcpSockets(HashMap<u64, TcpSocket>);

impl TcpSockets {
    /// Reads one table for each network namespace in which the tree has a TCP socket.
    pub fn of(tree: &[Process]) -> Self {
        let wanted: HashSet<u64> = tree.iter().flat_map(inodes).collect();
        let mut namespaces = HashSet::new();
        let mut sockets = HashMap::new();
        for process in tree.iter().filter(|process| inodes(process).next().is_some()) {
            let Some(namespace) = procfs::link(format!("/proc/{}/ns/net", process.pid())) else { continue };
            if !namespaces.insert(namespace.clone()) {
                continue;
            }
            let is_ours = procfs::link("/proc/self/ns/net") == Some(namespace);
            let dump = is_ours.then(|| sock_diag::dump(&wanted)).flatten();
            for socket in dump.unwrap_or_else(|| listed(process.pid())) {
                if wanted.contains(&socket.inode) {
                    sockets.insert(socket.inode, socket);
                }
            }
        }
        Self(sockets)
    }

    pub fn socket_of(&self, descriptor: &Descriptor) -> Option<&TcpSocket> {
        self.0.get(&descriptor.inode.filter(|_| descriptor.kind == Kind::TcpSocket)?)
    }

    /// Each socket is listed once, however many descriptors refer to it.
    pub fn held_by(&self, process: &Process) -> Vec<&TcpSocket> {
        let mut seen = HashSet::new();
        inodes(process).filter(|&inode| seen.insert(inode)).filter_map(|inode| self.0.get(&inode)).collect()
    }

    /// The connection that an event loop most likely waits on. Outgoing connections are preferred to accepted ones,
    /// then unanswered ones, then the most recently used.
    pub fn awaited_by(&self, process: &Process) -> Option<&TcpSocket> {
        let (listeners, connections): (Vec<_>, Vec<_>) =
            self.held_by(process).into_iter().partition(|socket| socket.is_listening());
        let served: HashSet<u16> = listeners.iter().map(|listener| listener.local_port).collect();
        connections.into_iter().filter(|socket| !socket.state.peer_has_closed()).min_by_key(|socket| {
            let is_pending = socket.state == TcpState::SYN_SENT || socket.traffic.is_some_and(Traffic::is_unanswered);
            (served.contains(&socket.local_port), !is_pending, socket.traffic.map(Traffic::idle))
        })
    }
}

fn inodes(process: &Process) -> impl Iterator<Item = u64> {
    process.descriptors.iter().filter(|open| open.kind == Kind::TcpSocket).filter_map(|open| open.inode)
}

/// The sockets of a process's network namespace from its tables in /proc, which count no bytes.
pub(super) fn listed(pid: u32) -> Vec<TcpSocket> {
    let read = |table| procfs::read_text(format!("/proc/{pid}/net/{table}"), procfs::MAX_TABLE_BYTES);
    ["tcp", "tcp6"].map(read).iter().flatten().flat_map(|table| table.lines()).filter_map(parse_line).collect()
}

pub(super) fn parse_line(line: &str) -> Option<TcpSocket> {
    let [_, local, peer, state, _, _, _, _, _, inode, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(TcpSocket {
        inode: inode.parse().ok()?,
        state: TcpState(u8::from_str_radix(state, 16).ok()?),
        local_port: parse_address(local)?.port(),
        peer: parse_address(peer)?,
        traffic: None,
    })
}

/// The kernel prints an address as 32-bit words in the machine's own byte order.
fn parse_address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..words.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    socket_address(&bytes, u16::from_str_radix(port, 16).ok()?)
}

/// An IPv4 peer of an IPv6 socket is given as IPv4.
pub(super) fn socket_address(bytes: &[u8], port: u16) -> Option<SocketAddr> {
    let address =
        <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from));
    Some(SocketAddr::new(address.ok()?.to_canonical(), port))
}

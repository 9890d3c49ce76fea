//! What a tree of processes uses, holds and waits for. Every function here blocks.

mod blocking;
mod descriptors;
mod lock_holders;
mod process;
mod procfs;
mod sock_diag;
mod tcp;
#[cfg(test)]
mod tests;
mod timeout;
mod usage;
mod waits;

use std::collections::{BTreeSet, HashSet};

use blocking::Source;
use descriptors::Kind;
use process::{Limits, Process};
use tcp::TcpSockets;
use waits::Waits;

use crate::model::{Connection, OpenFile, ProcessDetails, ProcessId, ProcessState, ProcessUsage};
use crate::os::Exchange;

/// The root and every living process below it, each parent before its children.
/// `None` if the root is gone, or if any of them is hidden from us.
pub(crate) fn tree_usage(root: &ProcessId) -> Option<Vec<ProcessUsage>> {
    Some(usage::tree(root)?.into_iter().map(|stat| stat.usage).collect())
}

/// The same processes as `tree_usage`, with what each has open and waits for.
pub(crate) fn tree_details(root: &ProcessId) -> Option<Vec<ProcessDetails>> {
    details_from(root, Source::best())
}

/// The open connections that this one process has made. Those whose traffic can't be read are left out.
pub(crate) fn tcp_exchanges(process: &ProcessId) -> Vec<Exchange> {
    let read = |stat: &usage::Stat| Process::read(stat, Limits::for_tree(1), Source::best());
    let read = timeout::read_each(usage::stat_of(process).as_slice(), read).pop();
    let Some(process) = read.flatten().flatten() else { return Vec::new() };
    let sockets = TcpSockets::of(std::slice::from_ref(&process));
    let (listeners, connections): (Vec<_>, Vec<_>) =
        sockets.held_by(&process).into_iter().partition(|socket| socket.is_listening());
    let is_accepted = |port| listeners.iter().any(|listener| listener.local_port == port);
    let made = connections.into_iter().filter(|it| !is_accepted(it.local_port) && !it.state.peer_has_closed());
    made.filter_map(|socket| {
        let tcp::Traffic { sent, received, since_sent, since_received } = socket.traffic?;
        Some(Exchange { peer: socket.peer, sent_bytes: sent, received_bytes: received, since_sent, since_received })
    })
    .collect()
}

/// Its resident memory in bytes, with each shared page divided among the processes that share it.
pub(crate) fn proportional_memory(process: &ProcessId) -> Option<u64> {
    let read = |stat: &usage::Stat| {
        let text = procfs::read_text(format!("/proc/{}/smaps_rollup", stat.pid()), procfs::PAGE_BYTES)?;
        let kibibytes: u64 = procfs::field(&text, "Pss")?.strip_suffix(" kB")?.parse().ok()?;
        stat.is_current().then(|| kibibytes.saturating_mul(1024))
    };
    timeout::read_each(&[usage::stat_of(process)?], read).pop().flatten().flatten()
}

fn details_from(root: &ProcessId, source: Source) -> Option<Vec<ProcessDetails>> {
    let stats = usage::tree(root)?;
    let limits = Limits::for_tree(stats.len());
    let read = timeout::read_each(&stats, move |stat| Process::read(stat, limits, source));
    // One that timed out stays, with nothing known of it. One that has ended since the walk is left out.
    let tree: Vec<Process> = stats
        .into_iter()
        .zip(read)
        .filter_map(|(stat, read)| read.unwrap_or_else(|| Some(Process::unread(stat))))
        .collect();
    let mut tree = without_orphans(tree, root)?;
    let sockets = TcpSockets::of(&tree);
    waits::recheck_running(&mut tree, &sockets, source);
    let mut waits = Waits::new(&tree, &sockets);
    let unpaired = unpaired_sockets(&tree);
    Some(tree.iter().map(|process| details(process, &sockets, &unpaired, waits.describe(process))).collect())
}

/// Reparents to the root each process whose parent was left out, as the kernel does when the root is a subreaper.
fn without_orphans(mut tree: Vec<Process>, root: &ProcessId) -> Option<Vec<Process>> {
    let pids: HashSet<u32> = tree.iter().map(Process::pid).collect();
    let (first, rest) = tree.split_first_mut()?;
    for process in rest.iter_mut().filter(|process| !pids.contains(&process.stat.usage.parent)) {
        process.stat.usage.parent = root.pid;
    }
    (first.pid() == root.pid).then_some(tree)
}

/// The Unix sockets whose other end may be outside the tree. Runtimes also keep socket pairs, to wake themselves and to
/// reach their children. A pair has consecutive inodes, so an even number of consecutive inodes is taken for pairs.
fn unpaired_sockets(tree: &[Process]) -> HashSet<u64> {
    let descriptors = tree.iter().flat_map(|process| &process.descriptors);
    let inodes: BTreeSet<u64> =
        descriptors.filter(|open| open.kind == Kind::UnixSocket).filter_map(|open| open.inode).collect();
    let inodes = Vec::from_iter(inodes);
    inodes.chunk_by(|a, b| b - a == 1).filter(|run| run.len() % 2 == 1).flatten().copied().collect()
}

fn has_uncounted_socket(process: &Process, unpaired: &HashSet<u64>) -> bool {
    process.descriptors.iter().any(|open| match open.kind {
        Kind::UnixSocket => open.inode.is_none_or(|inode| unpaired.contains(&inode)),
        kind => kind == Kind::OtherSocket,
    })
}

fn details(
    process: &Process,
    sockets: &TcpSockets,
    unpaired: &HashSet<u64>,
    waits_for: Option<String>,
) -> ProcessDetails {
    let mut usage = process.stat.usage.clone();
    // Its threads were read after its state, so what they show is more recent.
    if usage.state == ProcessState::Running && waits_for.is_some() {
        usage.state = ProcessState::Sleeping;
    }
    let written = process.descriptors.iter().filter(|open| open.kind == Kind::File && open.writable);
    let files = written.map(|open| OpenFile {
        descriptor: open.number,
        path: open.target.clone(),
        handle: format!("/proc/{}/fd/{}", process.pid(), open.number).into(),
    });
    let connections =
        sockets.held_by(process).into_iter().filter(|socket| !socket.is_listening()).map(|socket| Connection {
            inode: socket.inode,
            peer: socket.peer.to_string(),
            bytes: socket.traffic.map(|traffic| traffic.sent.saturating_add(traffic.received)),
            idle: socket.traffic.map(|traffic| traffic.idle()),
            since_sent: socket.traffic.map(|traffic| traffic.since_sent),
        });
    ProcessDetails {
        usage,
        argv: process.argv.clone(),
        cwd: process.cwd.clone(),
        io: process.io,
        files: files.collect(),
        connections: connections.collect(),
        socket_wake_ups: has_uncounted_socket(process, unpaired).then(|| process.wake_ups()).flatten(),
        has_event_fd: process.descriptors.iter().any(|open| open.kind == Kind::EventFd),
        has_piped_input: process.descriptor(0).is_some_and(|input| input.is_pipe() || input.is_socket()),
        waits_for,
    }
}

/// For fuzzing. No process has the pid 0, so nothing is read.
#[cfg(any(test, fuzzing))]
pub(crate) fn parse_as_each_kernel_format(bytes: &[u8]) {
    let text = &String::from_utf8_lossy(bytes);
    drop((usage::Stat::parse(0, text), lock_holders::Requests::parse(text)));
    drop(blocking::from_syscall(0, text, || blocking::from_wait_channel(text)));
    let _ = (tcp::parse_line(text), sock_diag::parse_socket(bytes), procfs::field(text, "pos"));
}

//! Describes what a process waits for.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use super::blocking::{self, Call, Source};
use super::descriptors::{self, Descriptor, Kind};
use super::lock_holders::LockHolders;
use super::process::Process;
use super::tcp::{TcpSocket, TcpSockets, TcpState};
use crate::model::Millis;

const CHILD: &str = "a child";
const DISK: &str = "the disk";
const LOCAL_SOCKET: &str = "a local socket";
const TERMINAL_INPUT: &str = "input from the terminal";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Direction {
    Read,
    Write,
}

impl Direction {
    fn opposite(self) -> Self {
        if self == Self::Read { Self::Write } else { Self::Read }
    }

    fn is_allowed_by(self, descriptor: &Descriptor) -> bool {
        if self == Self::Read { descriptor.readable } else { descriptor.writable }
    }
}

/// An event loop wakes for its timers while its connection is stalled, and may be caught doing so.
/// Each process that runs while it has a silent connection is therefore read again, for a moment.
pub(super) fn recheck_running(tree: &mut [Process], sockets: &TcpSockets, source: Source) {
    const MIN_SILENCE: Millis = Millis::secs(1);
    const INTERVAL: Duration = Duration::from_millis(5);
    const MAX_ROUNDS: usize = 20;
    const MAX_PROCESSES: usize = 16;
    let is_running = |process: &Process| process.calls.first() == Some(&Call::Running);
    let is_silent = |socket: &TcpSocket| socket.traffic.is_none_or(|traffic| traffic.idle() >= MIN_SILENCE);
    let unclear =
        tree.iter_mut().filter(|process| is_running(process) && sockets.awaited_by(process).is_some_and(is_silent));
    let mut unclear: Vec<&mut Process> = unclear.take(MAX_PROCESSES).collect();
    for _ in 0..MAX_ROUNDS {
        if unclear.is_empty() {
            break;
        }
        std::thread::sleep(INTERVAL);
        for process in &mut unclear {
            process.calls = vec![blocking::call(process.pid(), process.pid(), source)];
        }
        unclear.retain(|process| is_running(process));
    }
}

pub(super) struct Waits<'a> {
    sockets: &'a TcpSockets,
    locks: LockHolders<'a>,
    /// The processes of the tree that hold each end of each pipe, parents first.
    pipe_ends: HashMap<(&'a Path, Direction), Vec<&'a Process>>,
    /// The age of each parent's youngest child.
    youngest_child: HashMap<u32, Millis>,
}

impl<'a> Waits<'a> {
    pub fn new(tree: &'a [Process], sockets: &'a TcpSockets) -> Self {
        let mut pipe_ends: HashMap<_, Vec<_>> = HashMap::new();
        let mut youngest_child = HashMap::new();
        for process in tree {
            for direction in [Direction::Read, Direction::Write] {
                for pipe in pipes(process, direction) {
                    pipe_ends.entry((pipe.target.as_path(), direction)).or_default().push(process);
                }
            }
            let usage = &process.stat.usage;
            let youngest = youngest_child.entry(usage.parent).or_insert(usage.age);
            *youngest = usage.age.min(*youngest);
        }
        Self { sockets, locks: LockHolders::new(tree), pipe_ends, youngest_child }
    }

    pub fn describe(&mut self, process: &'a Process) -> Option<String> {
        match process.stat.state_letter {
            'T' => return Some("stopped by a signal".into()),
            't' => return Some("stopped by a debugger".into()),
            'D' if process.calls.is_empty() => return Some(DISK.into()),
            _ => {}
        }
        let (main, others) = process.calls.split_first()?;
        // A lock is what matters most, whichever thread waits for it.
        if let Some(&Call::Lock(descriptor)) = process.calls.iter().find(|call| matches!(call, Call::Lock(_))) {
            return Some(self.locks.describe(process, descriptor));
        }
        let on_connection = || others.iter().find_map(|call| self.blocked_on_connection(process, call));
        match main {
            Call::Unknown if self.locks.is_waiting(process) => Some(self.locks.describe(process, None)),
            Call::Poll | Call::Futex | Call::Unknown => {
                on_connection().or_else(|| self.event_loop(process, main, others))
            }
            Call::Sleep | Call::Signal => on_connection().or_else(|| self.call(process, main)),
            _ => self.call(process, main),
        }
    }

    fn call(&self, process: &'a Process, call: &Call) -> Option<String> {
        match call {
            Call::Read(number) => self.transfer(process, process.descriptor(*number)?, Direction::Read),
            Call::Write(number) => self.transfer(process, process.descriptor(*number)?, Direction::Write),
            Call::PollInput => self.transfer(process, process.descriptor(0)?, Direction::Read),
            Call::ReadPipe => Some(self.pipe(process, self.likely_pipe(process, Direction::Read), Direction::Read)),
            Call::WritePipe => Some(self.pipe(process, self.likely_pipe(process, Direction::Write), Direction::Write)),
            Call::ReadSocketOrTerminal => self.blocked_on_connection(process, call).or_else(|| {
                process.descriptors.iter().any(|open| open.kind == Kind::Terminal).then(|| TERMINAL_INPUT.into())
            }),
            Call::WriteSocket => self.blocked_on_connection(process, call),
            Call::UnixSocket => Some(LOCAL_SOCKET.into()),
            Call::Accept => Some(self.listener(process).unwrap_or_else(|| "a connection".into())),
            Call::OpenFifo(path) => Some(match path.as_deref().and_then(|path| Path::new(path).file_name()) {
                Some(name) => format!("the other end of the FIFO {}", name.display()),
                None => "the other end of a FIFO".into(),
            }),
            Call::Child => Some(CHILD.into()),
            // A shell's `wait` sleeps until SIGCHLD.
            Call::Signal => Some(if self.has_children(process) { CHILD } else { "a signal" }.into()),
            Call::Sleep => Some("sleep".into()),
            Call::Disk => Some(DISK.into()),
            Call::Running | Call::Lock(_) | Call::Poll | Call::Futex | Call::Unknown => None,
        }
    }

    fn blocked_on_connection(&self, process: &Process, call: &Call) -> Option<String> {
        let socket_of = |number| self.sockets.socket_of(process.descriptor(number)?);
        match *call {
            Call::Read(number) => Some(connection(socket_of(number)?, Direction::Read)),
            Call::Write(number) => Some(connection(socket_of(number)?, Direction::Write)),
            Call::ReadSocketOrTerminal => Some(connection(self.sockets.awaited_by(process)?, Direction::Read)),
            Call::WriteSocket => Some(connection(self.sockets.awaited_by(process)?, Direction::Write)),
            _ => None,
        }
    }

    /// The main thread waits for any of several things, and the kernel does not know which one matters.
    fn event_loop(&self, process: &'a Process, main: &Call, others: &[Call]) -> Option<String> {
        if let Some(socket) = self.sockets.awaited_by(process) {
            // A child that was started after the last answer suggests that the connection is only kept for reuse.
            let child = self.youngest_child.get(&process.pid());
            let is_spare = socket.traffic.zip(child).is_some_and(|(traffic, &age)| {
                socket.state != TcpState::SYN_SENT && !traffic.is_unanswered() && age < traffic.idle()
            });
            let description = connection(socket, Direction::Read);
            return Some(if is_spare { format!("{CHILD}, or {description}") } else { description });
        }
        if others.contains(&Call::Running) {
            return None;
        }
        // Runtimes keep threads that only sleep or wait for signals.
        let mut workers = others.iter().filter(|call| !matches!(call, Call::Sleep | Call::Signal));
        workers
            .find_map(|call| self.call(process, call))
            .or_else(|| (*main != Call::Unknown && self.has_children(process)).then(|| CHILD.into()))
            .or_else(|| self.watched_input(process))
            .or_else(|| self.listener(process))
            .or_else(|| process.calls.contains(&Call::Poll).then(|| "an event or a timer".into()))
    }

    fn watched_input(&self, process: &'a Process) -> Option<String> {
        const MAX_EPOLL_INSTANCES: usize = 8;
        let input = process.descriptor(0)?;
        let mut instances =
            process.descriptors.iter().filter(|open| open.kind == Kind::Epoll).take(MAX_EPOLL_INSTANCES);
        let is_watched = instances.any(|epoll| descriptors::is_watched(process.pid(), epoll.number, input.number));
        is_watched.then(|| self.transfer(process, input, Direction::Read)).flatten()
    }

    fn listener(&self, process: &Process) -> Option<String> {
        let listener = self.sockets.held_by(process).into_iter().find(|socket| socket.is_listening())?;
        Some(format!("a connection on port {}", listener.local_port))
    }

    fn has_children(&self, process: &Process) -> bool {
        self.youngest_child.contains_key(&process.pid())
    }

    fn transfer(&self, process: &Process, descriptor: &'a Descriptor, direction: Direction) -> Option<String> {
        if let Some(socket) = self.sockets.socket_of(descriptor) {
            return Some(connection(socket, direction));
        }
        Some(match descriptor.kind {
            Kind::Pipe | Kind::Fifo => self.pipe(process, Some(descriptor), direction),
            Kind::Terminal if direction == Direction::Read => TERMINAL_INPUT.into(),
            Kind::Terminal => "the terminal to take its output".into(),
            Kind::UnixSocket => LOCAL_SOCKET.into(),
            Kind::TcpSocket | Kind::OtherSocket => "a socket".into(),
            Kind::File => format!("the file {}", descriptor.file_name()),
            Kind::EventFd | Kind::Epoll | Kind::Other => return None,
        })
    }

    fn pipe(&self, process: &Process, pipe: Option<&'a Descriptor>, direction: Direction) -> String {
        let name = match pipe {
            Some(fifo) if fifo.kind == Kind::Fifo => format!("the FIFO {}", fifo.file_name()),
            _ => "a pipe".to_owned(),
        };
        match (direction, pipe.and_then(|pipe| self.other_end(process, pipe, direction))) {
            (Direction::Read, Some(writer)) => format!("{name} from pid {}", writer.pid()),
            (Direction::Read, None) => name,
            (Direction::Write, Some(reader)) => format!("{name} to pid {}, which is full", reader.pid()),
            (Direction::Write, None) => format!("{name}, which is full"),
        }
    }

    /// The process at the pipe's other end. If several hold it, the deepest is chosen, since a shell only passes it on
    /// to its command.
    fn other_end(&self, process: &Process, pipe: &'a Descriptor, direction: Direction) -> Option<&'a Process> {
        let holders = self.pipe_ends.get(&(pipe.target.as_path(), direction.opposite()))?;
        holders.iter().rev().find(|holder| holder.pid() != process.pid()).copied()
    }

    /// The wait channel does not say which pipe it is, so one is named only if nothing else is likely.
    fn likely_pipe(&self, process: &'a Process, direction: Direction) -> Option<&'a Descriptor> {
        const STANDARD_ERROR: u32 = 2;
        let mut candidates: Vec<_> = pipes(process, direction).filter(|pipe| pipe.number != STANDARD_ERROR).collect();
        if candidates.len() > 1 {
            candidates.retain(|pipe| self.other_end(process, pipe, direction).is_some());
        }
        let first = *candidates.first()?;
        candidates.iter().all(|pipe| pipe.target == first.target).then_some(first)
    }
}

fn pipes(process: &Process, direction: Direction) -> impl Iterator<Item = &Descriptor> {
    process.descriptors.iter().filter(move |open| open.is_pipe() && direction.is_allowed_by(open))
}

fn connection(socket: &TcpSocket, direction: Direction) -> String {
    let peer = socket.peer;
    match (socket.traffic, direction) {
        _ if socket.state == TcpState::SYN_SENT => format!("{peer}, still connecting"),
        (Some(traffic), Direction::Read) => format!("{peer}, nothing received for {}", traffic.since_received),
        (Some(traffic), Direction::Write) => format!("{peer}, nothing sent for {}", traffic.since_sent),
        (None, _) => peer.to_string(),
    }
}

//! The call in which each thread of a process is blocked.

use std::sync::LazyLock;

use super::procfs::{self, PAGE_BYTES};
use super::usage::Stat;

/// A descriptor is `None` where only the wait channel could be read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Call {
    Running,
    Read(u32),
    Write(u32),
    ReadPipe,
    WritePipe,
    /// On a TCP socket or a terminal, which share their wait channel.
    ReadSocketOrTerminal,
    WriteSocket,
    UnixSocket,
    Accept,
    /// With the FIFO's path.
    OpenFifo(Option<String>),
    Lock(Option<u32>),
    Child,
    Signal,
    Sleep,
    Disk,
    /// `poll`, `select`, `epoll` or `io_uring`: any of several descriptors, or a timer.
    Poll,
    /// `select` on standard input alone.
    PollInput,
    Futex,
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    /// The system call with its arguments, and the wait channel where that says too little.
    Syscall,
    /// Only the name of the kernel function in which the thread sleeps.
    WaitChannel,
}

impl Source {
    /// The Yama security module denies reads of `/proc/PID/syscall` to all but ancestors, and logs each denial.
    pub fn best() -> Self {
        static BEST: LazyLock<Source> = LazyLock::new(|| {
            let scope = procfs::read_text("/proc/sys/kernel/yama/ptrace_scope", PAGE_BYTES);
            match scope.as_deref().map(str::trim) {
                None | Some("0") => Source::Syscall,
                Some("1" | "2") if rustix::process::geteuid().is_root() => Source::Syscall,
                Some(_) => Source::WaitChannel,
            }
        });
        *BEST
    }
}

/// The main thread comes first. The others are read only if it may be waiting for them.
pub(super) fn calls(stat: &Stat, max_threads: usize, source: Source) -> Vec<Call> {
    let pid = stat.pid();
    let mut calls = vec![call(pid, pid, source)];
    if stat.threads > 1 && matches!(calls[0], Call::Poll | Call::Futex | Call::Sleep | Call::Signal | Call::Unknown) {
        let threads =
            procfs::open(format!("/proc/{pid}/task")).and_then(|folder| procfs::numbers_in(folder, max_threads));
        let others = threads.into_iter().flatten().filter(|&thread| thread != pid);
        calls.extend(others.map(|thread| call(pid, thread, source)));
    }
    calls
}

pub(super) fn call(pid: u32, thread: u32, source: Source) -> Call {
    let read = |name: &str| procfs::read_text(format!("/proc/{pid}/task/{thread}/{name}"), PAGE_BYTES);
    let channel = || from_wait_channel(&read("wchan").unwrap_or_default());
    let state_letter = read("stat").and_then(|line| line.rsplit_once(") ")?.1.chars().next());
    match state_letter {
        Some('R') => Call::Running,
        // The parent of a `vfork` is in uninterruptible sleep too, but waits for its child and not for the disk.
        Some('D') if channel() == Call::Child => Call::Child,
        Some('D') => Call::Disk,
        Some('S' | 'I') => {
            let line = (source == Source::Syscall).then(|| read("syscall")).flatten();
            line.and_then(|line| from_syscall(pid, &line, channel)).unwrap_or_else(channel)
        }
        _ => Call::Unknown,
    }
}

/// The line holds the call's number and then its arguments in hexadecimal.
pub(super) fn from_syscall(pid: u32, line: &str, channel: impl Fn() -> Call) -> Option<Call> {
    let mut words = line.split_whitespace();
    let number = match words.next()? {
        "running" => return Some(Call::Running),
        number => number.parse::<libc::c_long>().ok()?,
    };
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let first = argument()?;
    let second = argument()?;
    // An `int` fills only the low half of its register.
    let descriptor = first as u32;
    let select = || match descriptor {
        0 => Call::Sleep,
        1 => Call::PollInput,
        _ => Call::Poll,
    };
    let poll = || if second == 0 { Call::Sleep } else { Call::Poll };
    let open = |path| (channel() == Call::OpenFifo(None)).then(|| Call::OpenFifo(path_argument(pid, path)));
    Some(match number {
        libc::SYS_read | libc::SYS_readv | libc::SYS_recvfrom | libc::SYS_recvmsg => Call::Read(descriptor),
        libc::SYS_connect => Call::Read(descriptor),
        libc::SYS_write | libc::SYS_writev | libc::SYS_sendto | libc::SYS_sendmsg => Call::Write(descriptor),
        libc::SYS_accept4 => Call::Accept,
        libc::SYS_flock => Call::Lock(Some(descriptor)),
        libc::SYS_fcntl if matches!(second as i32, libc::F_SETLKW | libc::F_OFD_SETLKW) => Call::Lock(Some(descriptor)),
        libc::SYS_wait4 | libc::SYS_waitid => Call::Child,
        libc::SYS_rt_sigsuspend | libc::SYS_rt_sigtimedwait => Call::Signal,
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep => Call::Sleep,
        libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 | libc::SYS_io_uring_enter => Call::Poll,
        libc::SYS_futex => Call::Futex,
        libc::SYS_pselect6 => select(),
        libc::SYS_ppoll => poll(),
        libc::SYS_openat => open(second)?,
        // Newer architectures have only the calls above.
        #[cfg(target_arch = "x86_64")]
        libc::SYS_select => select(),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll => poll(),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => Call::Poll,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_open => open(first)?,
        _ => return None,
    })
}

/// Until a FIFO's other end is opened there is no descriptor, and its name is only in the caller's memory.
fn path_argument(pid: u32, address: u64) -> Option<String> {
    let mut bytes = [0; PAGE_BYTES];
    let length = rustix::io::pread(procfs::open(format!("/proc/{pid}/mem"))?, &mut bytes, address).ok()?;
    Some(std::ffi::CStr::from_bytes_until_nul(&bytes[..length]).ok()?.to_string_lossy().into_owned())
}

/// The names vary with the kernel's version and with what its compiler inlined, so parts of them are matched.
pub(super) fn from_wait_channel(name: &str) -> Call {
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    match () {
        () if has(&["pipe_read", "pipe_wait_readable"]) => Call::ReadPipe,
        () if has(&["pipe_write", "pipe_wait_writable"]) => Call::WritePipe,
        () if has(&["wait_for_partner", "fifo_open"]) => Call::OpenFifo(None),
        () if has(&["lock_inode_wait", "lock_file_wait", "fcntl_setlk", "sys_flock"]) => Call::Lock(None),
        () if has(&["do_wait", "kernel_wait", "kernel_clone", "do_fork", "vfork"]) => Call::Child,
        () if has(&["sigsuspend", "sigtimedwait", "sys_pause"]) => Call::Signal,
        () if has(&["nanosleep"]) => Call::Sleep,
        () if has(&["futex"]) => Call::Futex,
        () if has(&["poll", "select", "io_cqring_wait"]) => Call::Poll,
        () if has(&["accept"]) => Call::Accept,
        () if has(&["unix_"]) => Call::UnixSocket,
        () if has(&["sk_stream_wait_memory"]) => Call::WriteSocket,
        () if has(&["wait_woken", "sk_wait_data", "stream_connect", "n_tty_read"]) => Call::ReadSocketOrTerminal,
        () => Call::Unknown,
    }
}

//! Processes, through their handles. A start time is in tenths of a microsecond since 1601.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::null_mut;

use windows_sys::Wdk::System::Threading::{
    NtQueryInformationProcess, ProcessBasicInformation, ProcessCommandLineInformation,
};
use windows_sys::Win32::Foundation::{ERROR_INVALID_PARAMETER, FILETIME, UNICODE_STRING, WAIT_OBJECT_0, WAIT_TIMEOUT};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, PROCESSENTRY32W, Process32FirstW, Process32NextW, TH32CS_SNAPPROCESS,
};
use windows_sys::Win32::System::Threading::{
    GetProcessId, GetProcessTimes, OpenProcess, PROCESS_BASIC_INFORMATION, PROCESS_QUERY_LIMITED_INFORMATION,
    PROCESS_SYNCHRONIZE, PROCESS_TERMINATE, TerminateProcess, WaitForSingleObject,
};
use windows_sys::Win32::UI::Shell::CommandLineToArgvW;

use super::win32::{Local, narrow, owned, succeeded};
use crate::os::process::{Signal, Stat};

/// While it is held, the pid goes to no other process.
struct Process(OwnedHandle);

impl Process {
    /// `None` only if there is no such process. "Access denied" is an error, since it means that there is one.
    fn open(pid: u32, more_rights: u32) -> io::Result<Option<Self>> {
        let rights = PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE | more_rights;
        // SAFETY: the call takes no pointer, and its handle is new.
        match unsafe { owned(OpenProcess(rights, 0, pid)) } {
            Ok(handle) => {
                // SAFETY: the handle is open.
                let opened = unsafe { GetProcessId(handle.as_raw_handle()) };
                // Windows ignores the two low bits of a pid, so this may be another process. Zero means that the pid is
                // unknown.
                Ok((opened == pid || opened == 0).then_some(Self(handle)))
            }
            Err(cause) if cause.raw_os_error() == Some(ERROR_INVALID_PARAMETER.cast_signed()) => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    fn to_read(pid: u32) -> Option<Self> {
        Self::open(pid, 0).ok()?
    }

    /// Waits on the handle. The exit code is no test, since a process may exit with the code for "still active".
    fn exits_within(&self, milliseconds: u32) -> io::Result<bool> {
        // SAFETY: the handle is open.
        match unsafe { WaitForSingleObject(self.0.as_raw_handle(), milliseconds) } {
            WAIT_OBJECT_0 => Ok(true),
            WAIT_TIMEOUT => Ok(false),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn start(&self) -> Option<u64> {
        let [mut start, mut end, mut kernel, mut user] = [FILETIME::default(); 4];
        // SAFETY: the handle is open, and each pointer comes from a reference that outlives the call.
        succeeded(unsafe { GetProcessTimes(self.0.as_raw_handle(), &mut start, &mut end, &mut kernel, &mut user) })
            .ok()?;
        Some((u64::from(start.dwHighDateTime) << 32) | u64::from(start.dwLowDateTime))
    }

    /// The pid of its creator, which may have been reused since.
    fn creator(&self) -> Option<u32> {
        let mut info = PROCESS_BASIC_INFORMATION::default();
        let handle = self.0.as_raw_handle();
        let size = u32::try_from(size_of_val(&info)).ok()?;
        // SAFETY: the handle is open, and `info` has `size` bytes.
        let status = unsafe {
            NtQueryInformationProcess(handle, ProcessBasicInformation, (&raw mut info).cast(), size, null_mut())
        };
        u32::try_from(info.InheritedFromUniqueProcessId).ok().filter(|_| status >= 0)
    }

    /// With a zero at its end.
    fn command_line(&self) -> Option<Vec<u16>> {
        /// The header, and the longest text that it can describe.
        const SIZE: u32 = 16 + (64 << 10);
        let handle = self.0.as_raw_handle();
        let mut buffer = vec![0_u64; SIZE as usize / 8];
        // SAFETY: the handle is open, and the buffer has `SIZE` bytes, aligned for the header.
        // On success the header points to its text within the buffer.
        unsafe {
            let header = buffer.as_mut_ptr().cast::<UNICODE_STRING>();
            let status =
                NtQueryInformationProcess(handle, ProcessCommandLineInformation, header.cast(), SIZE, null_mut());
            let UNICODE_STRING { Length: bytes, Buffer: text, .. } = *header;
            (status >= 0 && bytes > 0)
                .then(|| [std::slice::from_raw_parts(text, usize::from(bytes / 2)), &[0]].concat())
        }
    }
}

pub(in crate::os) fn stat(pid: u32) -> Option<Stat> {
    let process = Process::to_read(pid)?;
    let start = process.start()?;
    // An orphan keeps its parent's pid. A younger process with that pid must not take it into its tree.
    let is_older = |&pid: &u32| Process::to_read(pid).and_then(|parent| parent.start()).is_some_and(|it| it <= start);
    let parent = process.creator().filter(is_older).unwrap_or(0);
    Some(Stat { exited: process.exits_within(0).ok()?, parent, session: 0, start })
}

pub(in crate::os) fn is_absent(pid: u32) -> bool {
    matches!(Process::open(pid, 0), Ok(None))
}

pub(in crate::os) fn pids() -> impl Iterator<Item = u32> {
    // SAFETY: the call takes no pointer, and its handle is new.
    let snapshot = unsafe { owned(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0)) }.ok();
    let mut is_first = true;
    std::iter::from_fn(move || {
        let mut entry = PROCESSENTRY32W { dwSize: size_of::<PROCESSENTRY32W>() as u32, ..Default::default() };
        let read = if std::mem::take(&mut is_first) { Process32FirstW } else { Process32NextW };
        // SAFETY: the handle is open, and the entry states its own size.
        (unsafe { read(snapshot.as_ref()?.as_raw_handle(), &mut entry) } != 0).then_some(entry.th32ProcessID)
    })
}

pub(in crate::os) fn argv(pid: u32) -> Option<Vec<String>> {
    let line = Process::to_read(pid)?.command_line()?;
    let mut count = 0;
    // SAFETY: the line ends in a zero. What comes back is null, or `count` texts in one block that is ours to free.
    unsafe {
        let words = std::ptr::NonNull::new(CommandLineToArgvW(line.as_ptr(), &mut count))?.as_ptr();
        let _block = Local::own(words);
        Some(std::slice::from_raw_parts(words, usize::try_from(count).ok()?).iter().map(|&word| narrow(word)).collect())
    }
}

/// A future that resolves when the process that has this pid now exits.
pub(in crate::os) fn exit_of(pid: u32) -> Option<impl Future<Output = io::Result<()>>> {
    /// The longest that the thread keeps waiting after the future is dropped.
    const SLICE_MS: u32 = 5000;
    let process = Process::to_read(pid)?;
    Some(async move {
        let (over, seen) = tokio::sync::oneshot::channel();
        std::thread::Builder::new().spawn(move || {
            while !over.is_closed() && process.exits_within(SLICE_MS).is_ok_and(|exited| !exited) {}
            let _ = over.send(());
        })?;
        seen.await.map_err(io::Error::other)
    })
}

/// Where a signal will go: the process that has this pid now.
pub(in crate::os) struct Target(io::Result<Option<Process>>);

impl Target {
    /// An error is deferred to `send`, since it may come from a later process with the same pid.
    pub fn open(pid: u32) -> io::Result<Self> {
        Ok(Self(Process::open(pid, PROCESS_TERMINATE)))
    }

    pub fn send(self, signal: Signal) -> io::Result<()> {
        /// What a shell reports of a process that was sent KILL.
        const KILLED: u32 = 137;
        let Some(process) = self.0? else { return Ok(()) };
        match signal {
            Signal::Interrupt | Signal::Term => {
                Err(io::Error::new(io::ErrorKind::Unsupported, "asking a process to end is not supported on Windows"))
            }
            // No signal stops a process here, so there is none to wake.
            Signal::Continue => Ok(()),
            // SAFETY: the handle is open.
            Signal::Kill => succeeded(unsafe { TerminateProcess(process.0.as_raw_handle(), KILLED) })
                .or_else(|cause| if process.exits_within(0)? { Ok(()) } else { Err(cause) }),
        }
    }
}

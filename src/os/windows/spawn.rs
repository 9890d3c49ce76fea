//! Starting programs.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, GetCurrentProcess,
};

use super::job::Job;

/// There is no limit on handles to raise, remember or set.
pub(crate) fn raise_descriptor_limit() {}

pub(crate) fn original_descriptor_limit() -> Option<u64> {
    None
}

pub(crate) fn set_descriptor_limit(_: Option<u64>) {}

/// Starts the command with a hidden console of its own, and outside our job if that allows it.
pub(crate) fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    const DETACHED: u32 = CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP;
    // Inherited, these would keep our caller's pipe open. A child that is meant to have them is given copies.
    for handle in [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()] {
        // SAFETY: this only clears a flag, and a handle that is not open gives an error.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
    command.creation_flags(DETACHED | CREATE_BREAKAWAY_FROM_JOB).spawn().or_else(|cause| match cause.kind() {
        io::ErrorKind::PermissionDenied => command.creation_flags(DETACHED).spawn(),
        _ => Err(cause),
    })
}

/// A process can't be replaced here. So this one runs the command and exits with its code, and the command
/// is killed if this one ends first: the pid stands for both. Returns only if that fails.
pub(crate) fn exec(command: &mut Command) -> io::Error {
    let mut run = || {
        let job = Job::new()?;
        // SAFETY: it takes no argument and can't fail.
        job.add(unsafe { GetCurrentProcess() })?;
        // We are in the job ourselves, so only our exit may close it.
        std::mem::forget(job);
        command.status()
    };
    match run() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(cause) => cause,
    }
}

/// Whether this is a file that we may run, as it is or with `.exe` added.
pub(crate) fn is_executable(path: &Path) -> bool {
    const ENDINGS: [&str; 4] = ["exe", "com", "bat", "cmd"];
    let is_program = path.extension().is_some_and(|ending| ENDINGS.iter().any(|it| ending.eq_ignore_ascii_case(it)));
    (is_program && path.is_file()) || path.with_added_extension("exe").is_file()
}

/// Names are case-insensitive on Windows, and this one is usually spelled `Path`.
pub(crate) fn is_path_variable(name: &str) -> bool {
    name.eq_ignore_ascii_case("PATH")
}

//! Starting programs without our descriptors, signal settings or raised limits.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::os::native;

static ORIGINAL_LIMIT: OnceLock<Rlimit> = OnceLock::new();

/// Lets this process open as many descriptors as it may. What it starts gets the original limit,
/// since programs that use `select` break above 1,024.
pub(crate) fn raise_descriptor_limit() {
    /// macOS reports no maximum, yet may refuse more than this.
    const OPEN_MAX: u64 = 10_240;
    let original = ORIGINAL_LIMIT.get_or_init(|| getrlimit(Resource::Nofile));
    set_descriptor_limit(original.maximum.or(original.current.map(|limit| limit.max(OPEN_MAX))));
}

/// The limit that this process had before it raised it, if it did.
pub(crate) fn original_descriptor_limit() -> Option<u64> {
    ORIGINAL_LIMIT.get()?.current
}

/// A limit that can't be set stays as it is.
pub(crate) fn set_descriptor_limit(limit: Option<u64>) {
    if limit.is_some() {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit, ..getrlimit(Resource::Nofile) });
    }
}

/// Starts the command in a process session of its own, with no descriptor but its standard three.
pub(crate) fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    spawn_clean(command, || rustix::process::setsid().map(drop).map_err(io::Error::from))
}

/// Starts the command with default signal handling and no descriptor but its standard three.
/// `first` runs in the child, where it may only make system calls.
#[allow(unsafe_code)]
pub(in crate::os) fn spawn_clean(command: &mut Command, first: fn() -> io::Result<()>) -> io::Result<Child> {
    let limit = original_descriptor_limit();
    let prepare = move || {
        first()?;
        set_close_on_exec();
        set_descriptor_limit(limit);
        super::signals::reset_all();
        Ok(())
    };
    // SAFETY: between fork and exec the closure only makes system calls; it takes no lock and allocates nothing.
    unsafe { command.pre_exec(prepare) }.spawn()
}

/// Marks every descriptor above the standard three to be closed on exec.
#[allow(unsafe_code)]
fn set_close_on_exec() {
    if !native::close_on_exec_above_stdio() {
        for descriptor in 3..descriptors_to_try() {
            // SAFETY: this only sets a flag, so no descriptor becomes invalid. One that is not open gives an error.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
}

/// The end of the range of descriptors to go through one by one, where the kernel has no `close_range`.
pub(super) fn descriptors_to_try() -> i32 {
    const MAX_DESCRIPTOR: i32 = 65_536;
    getrlimit(Resource::Nofile)
        .current
        .and_then(|limit| i32::try_from(limit).ok())
        .map_or(MAX_DESCRIPTOR, |n| n.min(MAX_DESCRIPTOR))
}

/// Replaces this process with the command. Returns only if that fails.
pub(crate) fn exec(command: &mut Command) -> io::Error {
    set_descriptor_limit(original_descriptor_limit());
    command.exec()
}

/// Whether this is a file that we may run.
pub(crate) fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

/// Whether this variable lists the folders in which programs are looked for.
pub(crate) fn is_path_variable(name: &str) -> bool {
    name == "PATH"
}

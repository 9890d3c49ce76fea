//! Descriptors, with no `close_range` and no /proc.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::queue::Queue;

/// Returns false: the kernel can't close a range, so the caller closes them one by one.
///
/// # Safety
/// It does nothing here. On Linux, no Rust value may own a descriptor above the standard three.
#[allow(unsafe_code)]
pub(in crate::os) unsafe fn close_above_standard() -> bool {
    false
}

/// Returns false: the kernel can't set close-on-exec on a range.
pub(in crate::os) fn close_on_exec_above_stdio() -> bool {
    false
}

/// Blocks until nobody reads standard output. Returns false if that can't be detected.
pub(in crate::os) fn wait_for_hang_up() -> bool {
    // Here `poll` reports no hang-up unless it is also asked for an event, which would then come at once.
    let Ok(queue) = Queue::new().and_then(|queue| queue.watch_output().map(|()| queue)) else { return false };
    loop {
        match queue.wait() {
            Ok(flags) if flags & libc::EV_EOF != 0 => return true,
            Err(cause) if cause.kind() != io::ErrorKind::Interrupted => return false,
            Ok(_) | Err(_) => {}
        }
    }
}

/// A short path to a folder, valid while this value is held: a link in a private folder.
#[derive(Debug)]
pub(in crate::os) struct ShortPath(tempfile::TempDir);

impl ShortPath {
    pub fn to(folder: &Path) -> io::Result<Self> {
        // Not in `TMPDIR`, which may itself be too long.
        let private =
            tempfile::Builder::new().prefix("unstuck-").permissions(Permissions::from_mode(0o700)).tempdir_in("/tmp");
        let shortcut = Self(private?);
        symlink(folder.canonicalize()?, shortcut.path())?;
        Ok(shortcut)
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join("to")
    }
}

//! Folders that only their owner can open, and the reading of another program's files.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::windows::fs::MetadataExt;
use std::path::Path;

use windows_sys::Win32::Storage::FileSystem::CreateDirectoryW;

use super::security::OwnerOnly;
use super::win32::{succeeded, wide};

pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_private_dir)?;
    let name = wide(path);
    let access = OwnerOnly::new()?;
    // SAFETY: the name ends in a zero, and `access` outlives the call.
    let made = succeeded(unsafe { CreateDirectoryW(name.as_ptr(), &access.attributes()) });
    // Someone else may have just made it.
    made.or_else(|cause| if path.is_dir() { Ok(()) } else { Err(cause) })
}

/// Options that open a file for writing, and create it as private as its folder is.
pub(crate) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create(true);
    options
}

/// The SQLite back end that takes no locks.
pub(crate) const SQLITE_WITHOUT_LOCKS: &str = "win32-none";

/// On Windows a path in a folder is never a pipe. The file's owner can still write, rename and delete it.
pub(crate) fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// Distinguishes a file from another that has replaced it. A replacement within seconds is missed, since it inherits
/// the creation time.
pub(crate) fn inode(file: &Metadata) -> u64 {
    file.creation_time()
}

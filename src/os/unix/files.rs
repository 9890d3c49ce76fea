//! Creating owner-only files, and reading other programs' files.

use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Options that open a file for writing, and create it owner-only.
pub(crate) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create(true).mode(0o600);
    options
}

/// The SQLite back end that takes no locks.
pub(crate) const SQLITE_WITHOUT_LOCKS: &str = "unix-none";

/// Opens for reading, without waiting for a writer if the path is a pipe.
pub(crate) fn open_without_waiting(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

/// Distinguishes a file from another that has replaced it at the same path.
pub(crate) fn inode(file: &Metadata) -> u64 {
    file.ino()
}

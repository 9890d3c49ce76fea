//! Bounded reads of the files and folders in /proc. `None` means gone or hidden.

use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use rustix::fs::{CWD, Mode, OFlags, RawDir, openat, readlinkat};
use rustix::io::retry_on_intr;

pub(super) const PAGE_BYTES: usize = 4096;
/// For the tables that cover the whole system.
pub(super) const MAX_TABLE_BYTES: usize = 32 << 20;

pub(super) fn open_at(folder: impl AsFd, path: &str) -> Option<OwnedFd> {
    openat(folder, path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()
}

pub(super) fn open(path: impl AsRef<str>) -> Option<OwnedFd> {
    open_at(CWD, path.as_ref())
}

/// The start of a file. It makes fewer system calls than `std::fs::read`, which first asks for a size.
pub(super) fn read(file: OwnedFd, max_bytes: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut page = [0; PAGE_BYTES];
    while bytes.len() < max_bytes {
        match retry_on_intr(|| rustix::io::read(&file, &mut page)).ok()? {
            0 => break,
            count => bytes.extend_from_slice(&page[..count]),
        }
    }
    bytes.truncate(max_bytes);
    Some(bytes)
}

pub(super) fn read_text(path: impl AsRef<str>, max_bytes: usize) -> Option<String> {
    Some(String::from_utf8_lossy(&read(open(path)?, max_bytes)?).into_owned())
}

pub(super) fn link_at(folder: impl AsFd, path: &str) -> Option<PathBuf> {
    Some(OsString::from_vec(readlinkat(folder, path, Vec::new()).ok()?.into_bytes()).into())
}

pub(super) fn link(path: impl AsRef<str>) -> Option<PathBuf> {
    link_at(CWD, path.as_ref())
}

/// The first entries of a folder of descriptors or threads.
pub(super) fn numbers_in(folder: impl AsFd, max_count: usize) -> Option<Vec<u32>> {
    let mut buffer = [std::mem::MaybeUninit::uninit(); PAGE_BYTES];
    let mut entries = RawDir::new(folder, &mut buffer);
    let mut numbers = Vec::new();
    while numbers.len() < max_count
        && let Some(entry) = entries.next()
    {
        numbers.extend(entry.ok()?.file_name().to_str().ok().and_then(|name| name.parse::<u32>().ok()));
    }
    Some(numbers)
}

/// The value on the first line of the form `name: value`.
pub(super) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
}

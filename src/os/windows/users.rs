//! Users, their host, and what they own.

use std::io;
use std::path::Path;

use windows_sys::Win32::System::SystemInformation::{ComputerNameDnsHostname, GetComputerNameExW};

use super::security::{OwnerOnly, own_sid};

pub(crate) fn hostname() -> String {
    const BUFFER_CHARS: u32 = 256;
    let mut name = [0_u16; BUFFER_CHARS as usize];
    let mut length = BUFFER_CHARS;
    // SAFETY: the buffer has `length` units.
    let is_named = unsafe { GetComputerNameExW(ComputerNameDnsHostname, name.as_mut_ptr(), &mut length) } != 0;
    String::from_utf16_lossy(name.get(..length as usize).filter(|_| is_named).unwrap_or_default())
}

/// The last part of the user's SID, which is never root's 0.
pub(crate) fn uid() -> u32 {
    own_sid().ok().and_then(|sid| sid.rsplit('-').next()?.parse().ok()).unwrap_or(u32::MAX)
}

/// A file's owner is often a group, and says nothing of who may use it. Its access list decides.
pub(crate) fn owner(_: &Path) -> io::Result<u32> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "a file's owner is not read on Windows"))
}

/// A file's access list is not read on Windows.
#[cfg(feature = "fleet")]
pub(crate) fn is_open_to_others(_: &Path) -> bool {
    false
}

/// The login name, else `#1001`.
pub(crate) fn user_name(wanted: u32) -> String {
    std::env::var("USERNAME").ok().filter(|_| wanted == uid()).unwrap_or_else(|| format!("#{wanted}"))
}

/// Closes a folder, and what is made in it from now on, to everyone but this user.
pub(crate) fn make_private(path: &Path) -> io::Result<()> {
    OwnerOnly::new()?.apply_to(path)
}

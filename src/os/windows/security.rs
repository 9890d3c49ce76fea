//! Who this process runs as, and an access list that admits nobody else.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetTokenInformation, SECURITY_ATTRIBUTES, SetFileSecurityW, TOKEN_QUERY, TOKEN_USER,
    TokenUser,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::win32::{Local, narrow, owned, succeeded, wide};

/// Such as `S-1-5-21-…-1001`.
pub(super) fn own_sid() -> io::Result<String> {
    /// The header and the longest SID, with room to spare.
    const SIZE: u32 = 128;
    let mut token = null_mut();
    let mut user = [0_u64; SIZE as usize / 8];
    let mut written = 0;
    let mut text = null_mut();
    // SAFETY: each pointer comes from a reference that outlives its call, and is read only once that has succeeded.
    // `user` has `SIZE` bytes, is aligned for the header, and holds the SID that the header points to.
    // The token and the text are new, and ours to free.
    unsafe {
        succeeded(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
        let token = owned(token)?;
        let user = user.as_mut_ptr().cast::<TOKEN_USER>();
        succeeded(GetTokenInformation(token.as_raw_handle(), TokenUser, user.cast(), SIZE, &mut written))?;
        succeeded(ConvertSidToStringSidW((*user).User.Sid, &mut text))?;
        let _block = Local::own(text);
        Ok(narrow(text))
    }
}

/// Gives this user everything and others nothing. What is made inside a folder inherits it.
pub(super) struct OwnerOnly(Local);

impl OwnerOnly {
    pub fn new() -> io::Result<Self> {
        let text = wide(format!("D:P(A;OICI;FA;;;{})", own_sid()?));
        let mut made = null_mut();
        let convert = ConvertStringSecurityDescriptorToSecurityDescriptorW;
        // SAFETY: the text ends in a zero. On success the descriptor is new, and ours to free.
        unsafe {
            succeeded(convert(text.as_ptr(), SDDL_REVISION_1, &mut made, null_mut()))?;
            Ok(Self(Local::own(made)))
        }
    }

    /// They point into this value, so it must outlive their use.
    pub fn attributes(&self) -> SECURITY_ATTRIBUTES {
        let size = size_of::<SECURITY_ATTRIBUTES>() as u32;
        SECURITY_ATTRIBUTES { nLength: size, lpSecurityDescriptor: self.0.as_ptr(), bInheritHandle: 0 }
    }

    pub fn apply_to(&self, path: &Path) -> io::Result<()> {
        let path = wide(path);
        // SAFETY: the path ends in a zero, and the descriptor lives as long as this value.
        succeeded(unsafe { SetFileSecurityW(path.as_ptr(), DACL_SECURITY_INFORMATION, self.0.as_ptr()) })
    }
}

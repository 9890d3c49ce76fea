//! The conventions of the Windows API: results, handles and text.

use std::ffi::{OsStr, c_void};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{FromRawHandle, OwnedHandle};

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE, LocalFree};
use windows_sys::core::BOOL;

pub(super) fn succeeded(result: BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
/// The handle must be what a call has just returned, and have no other owner.
pub(super) unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is open, and the caller vouches that it is ours alone.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// With a zero at its end.
pub(super) fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// # Safety
/// It must point to text that ends in a zero.
pub(super) unsafe fn narrow(text: *const u16) -> String {
    // SAFETY: nothing past the zero is read.
    unsafe {
        let length = (0..usize::MAX).take_while(|&at| *text.add(at) != 0).count();
        String::from_utf16_lossy(std::slice::from_raw_parts(text, length))
    }
}

/// Memory that a call allocated for us to free.
pub(super) struct Local(*mut c_void);

impl Local {
    /// # Safety
    /// It must come from `LocalAlloc`, and have no other owner.
    pub unsafe fn own<T>(memory: *mut T) -> Self {
        Self(memory.cast())
    }

    pub fn as_ptr(&self) -> *mut c_void {
        self.0
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: this is its one owner.
        unsafe { LocalFree(self.0) };
    }
}

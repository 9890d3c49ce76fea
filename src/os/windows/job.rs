//! Job objects: a process and all that it starts, as one.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle, RawHandle};
use std::ptr::null;

use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation, SetInformationJobObject,
};

use super::win32::{owned, succeeded};

/// Its processes are killed when it is dropped, and when this process ends in any way.
pub(super) struct Job(OwnedHandle);

impl Job {
    pub fn new() -> io::Result<Self> {
        // SAFETY: both pointers may be null, and the handle is new.
        let job = Self(unsafe { owned(CreateJobObjectW(null(), null())) }?);
        // A background engine asks to break away.
        job.set_flags(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_BREAKAWAY_OK)?;
        Ok(job)
    }

    /// What the process has already started stays outside.
    pub fn add(&self, process: RawHandle) -> io::Result<()> {
        // SAFETY: it reads no memory, and a handle that is not a process's gives an error.
        succeeded(unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), process) })
    }

    /// Lets its processes live on.
    pub fn release(self) -> io::Result<()> {
        self.set_flags(0)
    }

    fn set_flags(&self, flags: u32) -> io::Result<()> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = flags;
        let job = self.0.as_raw_handle();
        let size = size_of_val(&limits) as u32;
        // SAFETY: the handle is open, and `limits` is the structure of that class, with `size` bytes.
        succeeded(unsafe {
            SetInformationJobObject(job, JobObjectExtendedLimitInformation, (&raw const limits).cast(), size)
        })
    }
}

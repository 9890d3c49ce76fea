//! Keeping a process small that mostly sleeps, and of which there are hundreds.

/// For the environment of such a process. The C library's caches of freed blocks would pin their pages.
pub(crate) const SMALL_HEAP_ENV: [(&str, &str); 1] =
    [("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0")];

/// Gives back the pages of the heap that are free, and those of the stack that deeper calls left behind.
#[allow(unsafe_code)]
#[inline(never)]
pub(crate) fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    {
        /// Well above this function's frame, with the red zone and the call below.
        const IN_USE_BYTES: usize = 1024;
        /// Linux maps 128 KiB of stack for a main thread at the start, and leaves a wider gap below that.
        const RETURNED_BYTES: usize = 64 << 10;
        // SAFETY: it takes no pointer, and touches only memory that has been freed.
        unsafe { libc::malloc_trim(0) };
        // SAFETY: it takes no argument and can't fail.
        if unsafe { libc::syscall(libc::SYS_gettid) } != libc::c_long::from(std::process::id().cast_signed()) {
            return;
        }
        let here = 0_u8;
        let end = (std::ptr::from_ref(&here).expose_provenance() - IN_USE_BYTES) & !(rustix::param::page_size() - 1);
        let start = std::ptr::with_exposed_provenance_mut(end - RETURNED_BYTES);
        // SAFETY: the range is the main thread's stack below every live frame, so nothing refers to it.
        unsafe { libc::madvise(start, RETURNED_BYTES, libc::MADV_DONTNEED) };
    }
}

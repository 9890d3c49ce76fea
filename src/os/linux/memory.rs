//! Keeps a keeper's memory small, since there can be hundreds of them and they mostly sleep.

/// Variables for a keeper's environment. They turn off glibc's caches of freed blocks, which would pin their pages.
pub(crate) const SMALL_HEAP_ENV: [(&str, &str); 1] =
    [("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0")];

/// Gives back the pages of the heap that are free.
#[allow(unsafe_code)]
pub(crate) fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and touches only memory that has been freed.
    unsafe {
        libc::malloc_trim(0);
    }
}

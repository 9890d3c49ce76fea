//! The clock that counts from boot, and the name of the boot.

use std::sync::LazyLock;

use super::kernel;
use crate::model::{Awake, BootId, Millis, ProcessId, Timestamp};

/// Stands still while the machine sleeps, which `CLOCK_MONOTONIC` does not here.
#[allow(unsafe_code)]
pub(crate) fn awake() -> Awake {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer comes from a reference that outlives the call.
    unsafe { libc::clock_gettime(libc::CLOCK_UPTIME_RAW, &mut time) };
    Awake(u64::try_from(time.tv_sec * 1000 + time.tv_nsec / 1_000_000).unwrap_or(0))
}

/// Not the time of the boot, which moves when the clock is set.
pub(crate) fn boot() -> BootId {
    static BOOT: LazyLock<String> = LazyLock::new(|| kernel::short_text(c"kern.bootsessionuuid").unwrap_or_default());
    BootId(BOOT.clone())
}

/// When a process started, by the wall clock as it was set then.
pub(crate) fn started_at(process: &ProcessId) -> Option<Timestamp> {
    Some(Timestamp::default() + Millis(process.start / 1000))
}

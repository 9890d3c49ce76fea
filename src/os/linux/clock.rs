//! The clocks that count from boot.

use std::sync::LazyLock;

use rustix::time::{ClockId, clock_gettime};

use crate::model::{Awake, BootId, Millis, ProcessId, Timestamp};

/// Stands still while the machine is suspended.
pub(crate) fn awake() -> Awake {
    let time = clock_gettime(ClockId::Monotonic);
    Awake(u64::try_from(time.tv_sec * 1000 + time.tv_nsec / 1_000_000).unwrap_or(0))
}

pub(crate) fn boot() -> BootId {
    static BOOT: LazyLock<String> =
        LazyLock::new(|| std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default());
    BootId(BOOT.trim().to_owned())
}

/// When a process of this boot started, by the wall clock as it is set now.
pub(crate) fn started_at(process: &ProcessId) -> Option<Timestamp> {
    let uptime = Millis::from(std::time::Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?);
    let start = Millis(process.start.checked_mul(1000)?.checked_div(rustix::param::clock_ticks_per_second())?);
    Some(crate::os::wall() - (uptime - start))
}

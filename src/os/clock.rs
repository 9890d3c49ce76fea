//! The clocks, and where and as whom this process runs.

use std::sync::LazyLock;

use chrono_tz::Tz;
use rustix::time::{ClockId, clock_gettime};

use crate::model::{Awake, BootId, Now, Timestamp, parse_zone};

/// Stands still while the machine is suspended.
pub(crate) fn awake() -> Awake {
    let time = clock_gettime(ClockId::Monotonic);
    Awake(u64::try_from(time.tv_sec * 1000 + time.tv_nsec / 1_000_000).unwrap_or(0))
}

pub(crate) fn wall() -> Timestamp {
    chrono::Utc::now().into()
}

pub(crate) fn now() -> Now {
    Now { awake: awake(), wall: wall() }
}

pub(crate) fn boot() -> BootId {
    static BOOT: LazyLock<String> =
        LazyLock::new(|| std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default());
    BootId(BOOT.trim().to_owned())
}

pub(crate) fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub(crate) fn user() -> String {
    let named = ["USER", "LOGNAME"].into_iter().find_map(|key| std::env::var(key).ok());
    named.unwrap_or_else(|| super::user_name(super::uid()))
}

/// `TZ`, else the system's zone, else UTC.
pub(crate) fn local_zone() -> Tz {
    let from_env = std::env::var("TZ").ok().and_then(|name| parse_zone(name.trim_start_matches(':')).ok());
    from_env.or_else(|| parse_zone(&iana_time_zone::get_timezone().ok()?).ok()).unwrap_or(Tz::UTC)
}

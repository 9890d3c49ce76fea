//! The wall clock, the local time zone and the current user's name.

use std::time::Duration;

use super::native;
use crate::model::{Now, Timestamp, Zone};

pub(crate) fn wall() -> Timestamp {
    chrono::Utc::now().into()
}

pub(crate) fn now() -> Now {
    Now { awake: super::awake(), wall: wall() }
}

/// Returns once the wall clock reads `at` or later, also across a suspend or a step of the clock.
pub(crate) async fn sleep_until_wall(at: Timestamp) {
    while wall() < at {
        if native::alarm(at).await.is_err() {
            tokio::time::sleep(Duration::from(at.since(wall())).min(Duration::from_secs(1))).await;
        }
    }
}

pub(crate) fn user() -> String {
    let named = ["USER", "LOGNAME"].into_iter().find_map(|key| std::env::var(key).ok());
    named.unwrap_or_else(|| super::user_name(super::uid()))
}

/// `TZ`, else the system's zone, else UTC.
pub(crate) fn local_zone() -> Zone {
    let from_env = std::env::var("TZ").ok().and_then(|name| name.trim_start_matches(':').parse().ok());
    from_env.or_else(|| iana_time_zone::get_timezone().ok()?.parse().ok()).unwrap_or(Zone::UTC)
}

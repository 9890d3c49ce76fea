//! Sleeping until a time of day.

use std::io;
use std::time::Duration;

use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use crate::model::Timestamp;

/// Returns once the wall clock reads `at` or later, also across a suspend or a step of the clock.
pub(crate) async fn sleep_until_wall(at: Timestamp) {
    while super::wall() < at {
        if alarm(at).await.is_err() {
            tokio::time::sleep(Duration::from(at.since(super::wall())).min(Duration::from_secs(1))).await;
        }
    }
}

async fn alarm(at: Timestamp) -> io::Result<()> {
    let timer = rustix::time::timerfd_create(TimerfdClockId::Realtime, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?;
    let it_value = Timespec { tv_sec: at.unix_ms() / 1000, tv_nsec: at.unix_ms() % 1000 * 1_000_000 };
    let once = Itimerspec { it_interval: Timespec::default(), it_value };
    rustix::time::timerfd_settime(&timer, TimerfdTimerFlags::ABSTIME, &once)?;
    super::poll::until_readable(timer).await
}

#[cfg(test)]
mod tests {
    use crate::model::Millis;
    use crate::os::wall;

    #[tokio::test]
    async fn the_alarm_never_rings_early() {
        let at = wall() + Millis(30);
        super::alarm(at).await.unwrap();
        assert!(wall() >= at);
    }
}

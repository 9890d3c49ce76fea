//! Sleeping until a time of day.

use std::io;

use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use crate::model::Timestamp;
use crate::os::unix;

pub(in crate::os) async fn alarm(at: Timestamp) -> io::Result<()> {
    let timer = rustix::time::timerfd_create(TimerfdClockId::Realtime, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?;
    let it_value = Timespec { tv_sec: at.unix_ms() / 1000, tv_nsec: at.unix_ms() % 1000 * 1_000_000 };
    let once = Itimerspec { it_interval: Timespec::default(), it_value };
    rustix::time::timerfd_settime(&timer, TimerfdTimerFlags::ABSTIME, &once)?;
    unix::until_readable(timer).await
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

//! Notices that files have been written to, and when.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::model::{Awake, Millis, Now, Timestamp};
use crate::os;

/// The kernel sets modification times from a clock that lags by up to a tick.
const MTIME_LAG: Millis = Millis(20);
/// Some file systems round modification times to one or two seconds.
const COARSE_MTIME_LAG: Millis = Millis::secs(2);

pub(super) struct Growth {
    seen: BTreeMap<PathBuf, (u64, SystemTime)>,
    checked_at: Now,
}

impl Growth {
    pub fn from_now(files: &[PathBuf]) -> Self {
        let seen = files.iter().filter_map(|file| Some((file.clone(), state(file)?))).collect();
        Self { checked_at: os::now(), seen }
    }

    /// The time of the latest write to any of the files since the previous call, if there was one.
    pub fn latest_write(&mut self, files: &[PathBuf]) -> Option<Awake> {
        let before = std::mem::replace(self, Self::from_now(files));
        let changed = self.seen.iter().filter(|&(file, state)| before.seen.get(file) != Some(state));
        changed.map(|(_, &(_, modified))| awake_time_of_write(modified, before.checked_at, self.checked_at)).max()
    }
}

fn state(file: &Path) -> Option<(u64, SystemTime)> {
    let file = std::fs::metadata(file).ok()?;
    Some((file.len(), file.modified().ok()?))
}

/// Converts the modification time of a write between two checks to the awake clock, never dating it too early. The time
/// is trusted only if it lies between the checks, with no suspend or clock change in between. Otherwise the result is
/// `now`.
pub(super) fn awake_time_of_write(modified: SystemTime, before: Now, now: Now) -> Awake {
    let since_epoch = modified.duration_since(UNIX_EPOCH).unwrap_or_default();
    let lag = if since_epoch.subsec_nanos() == 0 { COARSE_MTIME_LAG } else { MTIME_LAG };
    let written = Timestamp::default() + Millis::from(since_epoch) + lag;
    let drift = now.wall.since(before.wall).0.abs_diff(now.awake.since(before.awake).0);
    if written < before.wall || Millis(drift) > MTIME_LAG {
        return now.awake;
    }
    Awake(now.awake.0.saturating_sub(now.wall.since(written).0))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_write_is_never_dated_earlier_than_it_happened() {
        let at = |awake, wall| Now { awake: Awake(awake), wall: Timestamp::from_unix_ms(wall) };
        let moment =
            |stamp, now| awake_time_of_write(UNIX_EPOCH + Duration::from_millis(stamp), at(1000, 50_000), now).0;
        assert_eq!(moment(52_500, at(11_000, 60_000)), 3520);
        assert_eq!(moment(52_000, at(11_000, 60_000)), 5000, "a stamp in whole seconds");
        assert_eq!(moment(52_500, at(11_000, 9_060_000)), 11_000, "a suspend");
        assert_eq!(moment(52_500, at(11_000, 55_000)), 11_000, "a step back");
        assert_eq!(moment(10_500, at(11_000, 60_000)), 11_000, "a file moved into place");
        assert_eq!(moment(99_500, at(11_000, 60_000)), 11_000, "a stamp from the future");
    }
}

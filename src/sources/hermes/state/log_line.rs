//! One line of `agent.log`, and the clock that it was written by.

use std::path::Path;

use chrono::NaiveDateTime;

use crate::model::{Timestamp, Zone};
use crate::os;
use crate::sources::support::files::{self, Stamp};

const STAMP_BYTES: usize = "2026-01-02 03:04:05,678".len();
const QUARTER_HOUR_MS: i64 = 15 * 60_000;
const MAX_OFFSET_MS: i64 = 14 * 3_600_000;
/// A file's time is this close to that of its last line, unless it was copied or touched.
const MAX_WRITE_DELAY_MS: i64 = 60_000;

/// `2026-01-02 03:04:05,678 INFO [session] logger: text`, where the session is optional.
pub(super) struct Line<'a> {
    pub stamp: &'a str,
    pub level: &'a str,
    pub session: Option<&'a str>,
    pub logger: &'a str,
    pub text: &'a str,
}

impl<'a> Line<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (stamp, rest) = line.split_at_checked(STAMP_BYTES).filter(|(stamp, _)| stamp.as_bytes()[19] == b',')?;
        let (level, rest) = rest.strip_prefix(' ')?.split_once(' ')?;
        let (session, rest) = match rest.strip_prefix('[') {
            Some(tagged) => tagged.split_once("] ").map(|(session, rest)| (Some(session), rest))?,
            None => (None, rest),
        };
        let (logger, text) = rest.split_once(' ')?;
        Some(Self { stamp, level, session, logger: logger.strip_suffix(':')?, text })
    }

    /// The value of `name=value`.
    pub fn field(&self, name: &str) -> Option<&'a str> {
        self.text.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
    }
}

/// The log has local times with no zone, and the gateway's zone need not be ours.
#[derive(Clone, Copy)]
pub(super) enum Clock {
    Zone(Zone),
    AheadOfUtcMs(i64),
}

impl Clock {
    /// Compares the time of the file's last line with the time at which the file was written.
    pub fn of(path: &Path, stamp: Stamp) -> Self {
        let ours = Self::Zone(os::local_zone());
        let lines = files::last_lines(path, 32 << 10).unwrap_or_default();
        let Some(last) = lines.iter().rev().find_map(|line| local_time(Line::parse(line)?.stamp)) else { return ours };
        let ahead = last.and_utc().timestamp_millis() - stamp.modified().unix_ms();
        let offset = (ahead + QUARTER_HOUR_MS / 2).div_euclid(QUARTER_HOUR_MS) * QUARTER_HOUR_MS;
        let measured = Self::AheadOfUtcMs(offset);
        let is_sound = offset.abs() <= MAX_OFFSET_MS && (ahead - offset).abs() <= MAX_WRITE_DELAY_MS;
        // Where both agree, the zone is better: it knows when the clocks changed.
        if is_sound && measured.instant(last) != ours.instant(last) { measured } else { ours }
    }

    pub fn time(self, stamp: &str) -> Option<Timestamp> {
        self.instant(local_time(stamp)?)
    }

    fn instant(self, local: NaiveDateTime) -> Option<Timestamp> {
        match self {
            Self::Zone(zone) => Some(zone.instants(local)?.0),
            Self::AheadOfUtcMs(offset) => Some(Timestamp::from_unix_ms(local.and_utc().timestamp_millis() - offset)),
        }
    }
}

/// A format string would take most of the time of reading a log.
fn local_time(stamp: &str) -> Option<NaiveDateTime> {
    let mut parts = stamp.split(['-', ' ', ':', ',']).map(|part| part.parse::<u32>().ok());
    let mut next = || parts.next().flatten();
    let date = chrono::NaiveDate::from_ymd_opt(i32::try_from(next()?).ok()?, next()?, next()?)?;
    date.and_hms_milli_opt(next()?, next()?, next()?, next()?)
}

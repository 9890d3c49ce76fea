//! When a reminder fires.

use std::fmt;
use std::str::FromStr;

use chrono::NaiveDateTime;
use croner::parser::{CronParser, FixedTimeRule, Seconds};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Millis, Result, Span, Timestamp, Zone};

const MIN_INTERVAL: Span = Span::millis(100);
/// Cron slots are counted one by one, so the count of a very long gap stops here.
const MAX_COUNTED_SLOTS: u64 = 100_000;

/// A cron expression of five fields, or six with seconds first, or a word such as `@daily`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct CronLine {
    text: String,
    parsed: Box<croner::Cron>,
}

impl FromStr for CronLine {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        let parser = CronParser::builder()
            .seconds(Seconds::Optional)
            .sloppy_ranges(true)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        let parsed = parser.parse(text).map_err(|cause| {
            Error::invalid(format!("{text:?} is not a cron line (minute hour day month weekday): {cause}"))
        })?;
        Ok(Self { text: text.trim().to_owned(), parsed: Box::new(parsed) })
    }
}

impl fmt::Display for CronLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

super::text::stored_as_text!(CronLine);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Schedule {
    Every(Span),
    Cron {
        #[schema(value_type = String, example = "30 9 * * 1-5")]
        line: CronLine,
        #[schema(value_type = String, example = "Europe/Berlin")]
        zone: Zone,
    },
    At(Timestamp),
}

/// The slots that have come due up to some time.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct PassedSlots {
    pub count: u64,
    pub latest: Timestamp,
}

impl Schedule {
    /// A one-off from RFC 3339, or from `2026-12-31 09:00` read in `zone`.
    pub fn at(text: &str, zone: Zone) -> Result<Self> {
        if let Ok(time) = text.parse() {
            return Ok(Self::At(time));
        }
        let local = ["%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S"]
            .iter()
            .find_map(|format| NaiveDateTime::parse_from_str(text.trim(), format).ok())
            .ok_or_else(|| {
                Error::invalid(format!("{text:?} is not a time; write 2026-12-31 09:00 or 2026-12-31T09:00:00Z"))
            })?;
        zone.instants(local)
            .map(|(first, _)| Self::At(first))
            .ok_or_else(|| Error::invalid(format!("{text:?} does not exist in {zone}: the clocks go forward over it")))
    }

    /// The first slot of a schedule made at `now`, or why it would never fire.
    pub fn first(&self, now: Timestamp) -> Result<Timestamp> {
        match self {
            Self::Every(every) if *every < MIN_INTERVAL => {
                Err(Error::invalid(format!("every must be at least {MIN_INTERVAL}")))
            }
            Self::At(at) if *at <= now => Err(Error::invalid(format!("{at} is in the past, so it never fires"))),
            _ => self.after(now).ok_or_else(|| Error::invalid(format!("the schedule \"{self}\" never fires"))),
        }
    }

    /// The slot that follows `slot`.
    pub fn after(&self, slot: Timestamp) -> Option<Timestamp> {
        let next = match self {
            Self::Every(every) => slot + every.finite()?,
            Self::Cron { line, zone } => {
                timestamp(line.parsed.find_next_occurrence(&zone.zoned_second(slot), false).ok()?)
            }
            Self::At(at) => *at,
        };
        (next > slot).then_some(next)
    }

    /// The first slot after `time` of a reminder that boxes share. Intervals count from 1970, so that their slots agree.
    pub fn shared_after(&self, time: Timestamp) -> Option<Timestamp> {
        let Self::Every(every) = self else { return self.after(time) };
        let past = time.since(Timestamp::default()).0.checked_rem(every.finite()?.0)?;
        self.after(time - Millis(past))
    }

    /// The slots from `due` up to `now`, both included.
    pub fn passed(&self, due: Timestamp, now: Timestamp) -> PassedSlots {
        if let Self::Every(every) = self {
            let step = every.finite().map_or(u64::MAX, |step| step.0.max(1));
            let more = now.since(due).0 / step;
            return PassedSlots { count: more + 1, latest: due + Millis(more * step) };
        }
        let mut passed = PassedSlots { count: 1, latest: due };
        while let Some(next) = self.after(passed.latest).filter(|next| *next <= now) {
            passed = PassedSlots { count: passed.count + 1, latest: next };
            if let (MAX_COUNTED_SLOTS, Self::Cron { line, zone }) = (passed.count, self) {
                let latest = line.parsed.find_previous_occurrence(&zone.zoned_second(now), true);
                passed.latest = latest.map_or(now, timestamp);
                break;
            }
        }
        passed
    }
}

fn timestamp(time: jiff::ZonedDateTime) -> Timestamp {
    Timestamp::from_unix_ms(time.timestamp().as_millisecond())
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Every(every) => write!(f, "every {every}"),
            Self::Cron { line, zone } => write!(f, "cron {line} {zone}"),
            Self::At(at) => write!(f, "at {}", at.utc().format("%Y-%m-%dT%H:%M:%SZ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn new_york(line: &str) -> Schedule {
        Schedule::Cron { line: line.parse().unwrap(), zone: "america/new_york".parse().unwrap() }
    }

    fn slots(schedule: &Schedule, from: &str, count: usize) -> Vec<String> {
        std::iter::successors(schedule.after(from.parse().unwrap()), |slot| schedule.after(*slot))
            .take(count)
            .map(|slot| slot.utc().format("%d %H:%M").to_string())
            .collect()
    }

    #[test]
    fn the_repeated_autumn_hour_fires_once() {
        assert_eq!(slots(&new_york("30 1 * * *"), "2026-11-01T00:00:00Z", 2), ["01 05:30", "02 06:30"]);
        assert_eq!(slots(&new_york("30 1,13 * * *"), "2026-11-01T00:00:00Z", 2), ["01 05:30", "01 18:30"]);
    }

    #[test]
    fn the_spring_gap_fires_at_its_end() {
        assert_eq!(slots(&new_york("30 2 * * *"), "2026-03-08T00:00:00Z", 2), ["08 07:00", "09 06:30"]);
        assert_eq!(slots(&new_york("30 2,14 * * *"), "2026-03-08T00:00:00Z", 2), ["08 07:00", "08 18:30"]);
    }

    #[test]
    fn intervals_keep_their_pace_through_a_clock_change() {
        let expected = ["01 05:30", "01 06:00", "01 06:30", "01 07:00"];
        assert_eq!(slots(&new_york("*/30 * * * *"), "2026-11-01T05:00:00Z", 4), expected);
        assert_eq!(slots(&Schedule::Every(Span::secs(1800)), "2026-11-01T05:00:00Z", 4), expected);
    }

    #[test]
    fn a_schedule_that_never_fires_is_refused() {
        let now = "2026-12-25T00:00:00Z".parse().unwrap();
        let past = Schedule::at("2026-01-01 09:00", Zone::UTC).unwrap();
        for schedule in [new_york("0 0 31 2 *"), Schedule::Every(Span::NEVER), past] {
            assert!(schedule.first(now).unwrap_err().message.contains("never fires"), "{schedule}");
        }
    }

    #[test]
    fn passed_slots_are_counted() {
        let due = "2026-12-25T00:00:00Z".parse().unwrap();
        let now = "2026-12-25T12:00:30Z".parse().unwrap();
        let expected = PassedSlots { count: 721, latest: "2026-12-25T12:00:00Z".parse().unwrap() };
        assert_eq!(new_york("* * * * *").passed(due, now), expected);
        assert_eq!(Schedule::Every(Span::secs(60)).passed(due, now), expected);
    }
}

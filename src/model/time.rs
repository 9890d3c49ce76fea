//! The two clocks (wall and awake) and the two lengths of time (a setting and a measurement).

use std::fmt;
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Error;

const UNITS: [(u64, &str); 4] = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];

/// A measured length of time. It prints rounded, as `21m` or `2d 4h`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct Millis(pub u64);

impl Millis {
    pub(crate) const fn secs(seconds: u64) -> Self {
        Self(seconds.saturating_mul(1000))
    }
}

impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(at) = UNITS.iter().position(|&(size, _)| self.0 >= size) else {
            return f.pad("0s");
        };
        let (size, unit) = UNITS[at];
        let whole = self.0 / size;
        // A second unit only where the first alone would be off by more than a tenth.
        match UNITS.get(at + 1).map(|&(next, name)| (self.0 % size / next, name)) {
            Some((rest, name)) if rest > 0 && whole < 10 => f.pad(&format!("{whole}{unit} {rest}{name}")),
            _ => f.pad(&format!("{whole}{unit}")),
        }
    }
}

impl Add for Millis {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Millis {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Millis {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl From<Duration> for Millis {
    fn from(duration: Duration) -> Self {
        Self(u64::try_from(duration.as_millis()).unwrap_or(u64::MAX))
    }
}

impl From<Millis> for Duration {
    fn from(millis: Millis) -> Self {
        Self::from_millis(millis.0)
    }
}

/// A limit or an interval as a user writes it: `500ms`, `90s`, `1h30m` or `never`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String, example = "10m")]
pub struct Span(u64);

impl Span {
    /// No limit.
    pub const NEVER: Self = Self(u64::MAX);
    pub(crate) const ZERO: Self = Self(0);
    const MAX: Self = Self::secs(100 * 365 * 86_400);

    /// A span of whole seconds.
    pub const fn secs(seconds: u64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    /// A span of milliseconds.
    pub const fn millis(millis: u64) -> Self {
        Self(millis)
    }

    /// Its length, or `None` for `never`.
    pub fn finite(self) -> Option<Millis> {
        (self != Self::NEVER).then_some(Millis(self.0))
    }
}

impl Add for Span {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl From<Span> for Duration {
    /// `never` becomes a century, which a timer can still add to the present.
    fn from(span: Span) -> Self {
        Self::from_millis(span.min(Span::MAX).0)
    }
}

impl FromStr for Span {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        if text.eq_ignore_ascii_case("never") {
            return Ok(Self::NEVER);
        }
        let invalid = |why: &dyn fmt::Display| {
            Error::invalid(format!("{text:?} is not a duration ({why}); write 500ms, 90s, 17m, 1h30m or never"))
        };
        // humantime reads `10M` as ten months, but the user surely means minutes.
        if text.ends_with('M') {
            return Err(invalid(&"minutes are a small m"));
        }
        let duration = humantime::parse_duration(text).map_err(|cause| match cause {
            humantime::DurationError::UnknownUnit { unit, .. } if unit.is_empty() => invalid(&"it has no unit"),
            humantime::DurationError::UnknownUnit { unit, .. } => invalid(&format!("unknown unit {unit:?}")),
            other => invalid(&other),
        })?;
        let span = Self(Millis::from(duration).0);
        if span > Self::MAX {
            return Err(invalid(&"over 100 years"));
        }
        if span == Self::ZERO && !duration.is_zero() {
            return Err(invalid(&"under 1ms"));
        }
        Ok(span)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self > Self::MAX {
            return f.pad("never");
        }
        let mut rest = self.0;
        let mut text = String::new();
        for (size, unit) in UNITS.into_iter().chain([(1, "ms")]) {
            if rest >= size {
                text += &format!("{}{unit}", rest / size);
                rest %= size;
            }
        }
        f.pad(if text.is_empty() { "0s" } else { &text })
    }
}

/// A moment on the wall clock, to the millisecond. It reads and prints as RFC 3339.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String, format = DateTime)]
pub struct Timestamp(i64);

impl Timestamp {
    /// RFC 3339 has four digits for the year, so later moments could not be read back.
    const LAST: i64 = 253_402_300_799_999;

    /// From milliseconds since 1970, kept within the years that RFC 3339 can print.
    pub fn from_unix_ms(millis: i64) -> Self {
        Self(millis.clamp(0, Self::LAST))
    }

    /// Milliseconds since 1970.
    pub fn unix_ms(self) -> i64 {
        self.0
    }

    /// How long after `earlier` this is; zero if it is before.
    pub(crate) fn since(self, earlier: Self) -> Millis {
        Millis(u64::try_from(self.0 - earlier.0).unwrap_or(0))
    }

    pub(crate) fn utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(self.0).unwrap_or_default()
    }
}

impl<Z: chrono::TimeZone> From<DateTime<Z>> for Timestamp {
    fn from(time: DateTime<Z>) -> Self {
        Self::from_unix_ms(time.timestamp_millis())
    }
}

impl Add<Millis> for Timestamp {
    type Output = Self;
    fn add(self, by: Millis) -> Self {
        Self::from_unix_ms(self.0.saturating_add_unsigned(by.0))
    }
}

impl Sub<Millis> for Timestamp {
    type Output = Self;
    fn sub(self, by: Millis) -> Self {
        Self::from_unix_ms(self.0.saturating_sub_unsigned(by.0))
    }
}

impl FromStr for Timestamp {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self, Error> {
        DateTime::parse_from_rfc3339(text)
            .map(Self::from)
            .map_err(|cause| Error::invalid(format!("{text:?} is not an RFC 3339 time: {cause}")))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.utc().to_rfc3339_opts(SecondsFormat::Millis, true))
    }
}

super::text::stored_as_text!(Span, Timestamp);

/// Milliseconds since boot, not counting suspend. All processes of one boot share this clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Awake(pub u64);

impl Awake {
    /// The deadline of a limit that is `never`.
    pub const NEVER: Self = Self(u64::MAX);

    /// How long after `earlier` this is; zero if it is before.
    pub fn since(self, earlier: Self) -> Millis {
        Millis(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Span> for Awake {
    type Output = Self;
    fn add(self, by: Span) -> Self {
        Self(self.0.saturating_add(by.0))
    }
}

impl Add<Millis> for Awake {
    type Output = Self;
    fn add(self, by: Millis) -> Self {
        Self(self.0.saturating_add(by.0))
    }
}

/// One reading of both clocks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Now {
    pub awake: Awake,
    pub wall: Timestamp,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_read_back_as_written() {
        for text in ["500ms", "17m", "1h30m", "2d", "0s", "never"] {
            assert_eq!(text.parse::<Span>().unwrap().to_string(), text);
        }
        assert_eq!("90s".parse(), Ok(Span::secs(90)));
    }

    #[test]
    fn a_wrong_span_names_its_cause() {
        for (text, cause) in [
            ("10", "no unit"),
            ("3x", "unknown unit"),
            ("10M", "small m"),
            ("999y", "100 years"),
            ("5us", "under 1ms"),
            ("-5s", "not a duration"),
            ("", "not a duration"),
        ] {
            let message = text.parse::<Span>().unwrap_err().message;
            assert!(message.contains(cause), "{text}: {message}");
        }
    }

    #[test]
    fn ages_print_rounded() {
        let shown = [0, 40_000, 90_000, 1_260_500, 187_200_000].map(|ms| Millis(ms).to_string());
        assert_eq!(shown, ["0s", "40s", "1m 30s", "21m", "2d 4h"]);
    }

    #[test]
    fn any_timestamp_reads_back() {
        for millis in [i64::MIN, 0, 1_798_185_865_123, i64::MAX] {
            let time = Timestamp::from_unix_ms(millis);
            assert_eq!(time.to_string().parse(), Ok(time));
        }
    }
}

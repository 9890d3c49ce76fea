//! Parses the time at which a usage limit resets from a CLI's error message.

use chrono::{Datelike, NaiveDate, NaiveTime};

use crate::model::{Millis, Timestamp, Zone};

const BEFORE_TIME: [&str; 3] = ["try again", "reset", "retry"];
const NOTICES: [&str; 4] = ["You've hit your", "You’ve hit your", "You're out of", "Claude AI usage limit"];
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const MAX_MESSAGE_BYTES: usize = 1024;
/// A time of day leaves out the seconds, so the limit may last until that minute is over.
const MINUTE: Millis = Millis::secs(60);
/// A time of day that passed this recently means today, and not tomorrow.
const JUST_PASSED: Millis = Millis::secs(3600);

/// Whether a line of plain text is a CLI's notice of its usage limit, and does not merely quote one.
pub(crate) fn is_limit_notice(line: &str) -> bool {
    let line = line.strip_prefix("ERROR: ").unwrap_or(line);
    NOTICES.iter().any(|start| line.starts_with(start))
}

/// The end of the usage limit that an error names. `local_zone` is the zone of a time that names none.
pub(crate) fn reset_time(error: &str, now: Timestamp, local_zone: impl FnOnce() -> Zone) -> Option<Timestamp> {
    let error = error[..error.floor_char_boundary(MAX_MESSAGE_BYTES)].to_ascii_lowercase();
    ["limit", "quota", "usage"].iter().find(|word| error.contains(*word))?;
    if let Some(seconds) = error.rsplit_once('|').and_then(|(_, seconds)| seconds.trim().parse::<i64>().ok()) {
        return Some(Timestamp::from_unix_ms(seconds.saturating_mul(1000)));
    }
    let rest = BEFORE_TIME.iter().find_map(|start| Some(error.split_once(start)?.1))?;
    let rest = rest.trim_start_matches('s').trim_start();
    if let Some(length) = rest.strip_prefix("in ").or_else(|| rest.strip_prefix("after ")) {
        return Some(now + duration(length)?);
    }
    let named_zone = rest.split(['(', ')']).nth(1).and_then(|name| name.parse().ok());
    date_and_time(rest, now, named_zone.unwrap_or_else(local_zone))
}

/// Splits a text into numbers and words, such as `2`, `h`, `5:15` and `pm`.
fn tokens(text: &str) -> Vec<&str> {
    let is_numeric = |c: char| c.is_ascii_digit() || matches!(c, ':' | '.');
    let mut tokens = Vec::new();
    let mut rest = text;
    while let Some(start) = rest.find(|c: char| c.is_ascii_alphanumeric()) {
        rest = &rest[start..];
        let is_number = rest.starts_with(is_numeric);
        let end = rest.find(|c: char| if is_number { !is_numeric(c) } else { !c.is_ascii_alphabetic() });
        let (token, after) = rest.split_at(end.unwrap_or(rest.len()));
        tokens.push(token.trim_end_matches('.'));
        rest = after;
    }
    tokens
}

/// As in `2 days 3 hours` or `22h54m12s`.
fn duration(text: &str) -> Option<Millis> {
    let part = |pair: &[&str]| {
        let unit = match pair[1].strip_suffix('s').filter(|unit| unit.len() > 1).unwrap_or(pair[1]) {
            "d" | "day" => 86_400.0,
            "h" | "hr" | "hour" => 3600.0,
            "m" | "min" | "minute" => 60.0,
            "s" | "sec" | "second" => 1.0,
            _ => return None,
        };
        Some(Millis((pair[0].parse::<f64>().ok()? * unit * 1000.0) as u64))
    };
    tokens(text).chunks_exact(2).map_while(part).reduce(|total, part| total + part)
}

/// As in `4pm`, `at 5:15 pm` or `dec 27th, 2026 5:15 pm`.
fn date_and_time(text: &str, now: Timestamp, zone: Zone) -> Option<Timestamp> {
    let tokens = tokens(text);
    let (at, time) = (0..tokens.len()).find_map(|at| Some((at, time_of_day(&tokens[at..])?)))?;
    let on = |date: NaiveDate| zone.instants(date.and_time(time)).map(|(_, last)| last);
    let today = zone.local(now).date();
    let dates = match month_and_day(&tokens[..at]) {
        Some((month, day)) => [0, 1].map(|years| NaiveDate::from_ymd_opt(today.year() + years, month, day)),
        None => [Some(today), today.succ_opt()],
    };
    dates.into_iter().flatten().filter_map(on).find(|at| *at + JUST_PASSED > now).map(|at| at + MINUTE)
}

fn time_of_day(tokens: &[&str]) -> Option<NaiveTime> {
    let number = tokens.first()?;
    let (hour, minute) = number.split_once(':').unwrap_or((number, "0"));
    let hour: u32 = hour.parse().ok()?;
    let hour = match tokens.get(1).copied() {
        Some("am") => hour % 12,
        Some("pm") => hour % 12 + 12,
        _ if number.contains(':') => hour,
        _ => return None,
    };
    NaiveTime::from_hms_opt(hour, minute.parse().ok()?, 0)
}

fn month_and_day(tokens: &[&str]) -> Option<(u32, u32)> {
    tokens.windows(2).find_map(|pair| {
        let (month, _) = (1..).zip(MONTHS).find(|(_, name)| pair[0].starts_with(name))?;
        Some((month, pair[1].parse().ok()?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reset_is_read_from_each_way_of_saying_it() {
        let now: Timestamp = "2026-12-25T15:30:00Z".parse().unwrap();
        for (error, reset) in [
            ("You’ve hit your usage limit. Upgrade (see plans) or try again at 5:15 PM.", Some("2026-12-25T17:16:00Z")),
            ("You've hit your usage limit. Try again at Jan 2nd, 2027 12:05 AM.", Some("2027-01-02T00:06:00Z")),
            ("You've hit your usage limit. Try again in 1 day 2 hours 5 minutes.", Some("2026-12-26T17:35:00Z")),
            ("You've hit your limit · resets 4am (Europe/Berlin)", Some("2026-12-26T03:01:00Z")),
            ("You've hit your weekly limit · resets Dec 28, 9pm (UTC)", Some("2026-12-28T21:01:00Z")),
            ("You've hit your limit · resets 3pm", Some("2026-12-25T15:01:00Z")),
            ("Your quota will reset after 2h4m12s.", Some("2026-12-25T17:34:12Z")),
            ("Claude AI usage limit reached|1798218000", Some("2026-12-25T17:00:00Z")),
            ("You've hit your usage limit. Try again later.", None),
            ("Usage limit: resets at 99:99", None),
            ("Connection reset at 4pm", None),
        ] {
            assert_eq!(reset_time(error, now, || Zone::UTC), reset.map(|at| at.parse().unwrap()), "{error}");
        }
    }
}

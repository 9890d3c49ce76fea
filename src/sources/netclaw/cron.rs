//! Netclaw's cron lines, which are those of the Cronos library.

use crate::model::{Error, Result, Schedule, Zone};

const ZONE_PREFIX: &str = "CRON_TZ=";
const MONTHS: [&str; 12] = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];
/// The first value of each field, how many it has, and their names.
const FIELDS: [(usize, usize, &[&str]); 5] =
    [(0, 60, &[]), (0, 24, &[]), (1, 31, &[]), (1, 12, &MONTHS), (0, 7, &WEEKDAYS)];

/// Splits off a leading `CRON_TZ=Zone`. Without one, the zone is UTC.
pub(super) fn split_zone(text: &str) -> (&str, &str) {
    let text = text.trim();
    match text.split_at_checked(ZONE_PREFIX.len()) {
        Some((prefix, rest)) if prefix.eq_ignore_ascii_case(ZONE_PREFIX) => {
            rest.split_once(' ').map_or((rest, ""), |(zone, line)| (zone, line.trim()))
        }
        _ => ("UTC", text),
    }
}

pub(super) fn parse(text: &str) -> Result<Schedule> {
    let (zone, line) = split_zone(text);
    let zone: Zone = zone.parse()?;
    let fields: Vec<_> = line.split_whitespace().collect();
    let ours = match fields[..] {
        [word] if word.eq_ignore_ascii_case("@every_minute") => "* * * * *".to_owned(),
        [word] => word.to_owned(),
        [_, _, _, _, _] => {
            let mut fields: Vec<_> = fields.iter().zip(FIELDS).map(|(text, field)| translate(text, field)).collect();
            // A day must match both day fields, which our parser writes as a `+` before the weekday.
            fields.iter_mut().last().into_iter().for_each(|weekday| weekday.insert(0, '+'));
            fields.join(" ")
        }
        _ => String::new(),
    };
    let line =
        ours.parse().map_err(|_| Error::invalid(format!("{line:?} is not a cron line that unstuck can read")))?;
    Ok(Schedule::Cron { line, zone })
}

/// Replaces `?`, and lists the values of a range that wraps around, such as `22-2` or `FRI-MON`.
fn translate(text: &str, (first, count, names): (usize, usize, &[&str])) -> String {
    let value = |word: &str| {
        let named = names.iter().position(|name| name.eq_ignore_ascii_case(word)).map(|index| first + index);
        named.or(word.parse().ok()).filter(|value| (first..=first + count).contains(value))
    };
    let unwrapped = |part: &str| {
        let (range, step) = part.split_once('/').unwrap_or((part, "1"));
        let (from, to) = range.split_once('-')?;
        let (from, to) = value(from).zip(value(to)).filter(|(from, to)| from > to)?;
        let step = step.parse().ok().filter(|step| *step > 0)?;
        let values = (from..=to + count).step_by(step).map(|value| (first + (value - first) % count).to_string());
        Some(values.collect::<Vec<_>>().join(","))
    };
    text.split(',').map(|part| unwrapped(part).unwrap_or_else(|| part.replace('?', "*"))).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_fire_when_cronos_fires_them() {
        for (line, expected) in [
            ("0 9 * * *", ["01-01 09:00", "01-02 09:00"]),
            ("CRON_TZ=Europe/Brussels 0 9 * * *", ["01-01 08:00", "01-02 08:00"]),
            (" cron_tz=Asia/Tokyo  0 12 ? * ?", ["01-01 03:00", "01-02 03:00"]),
            ("0 9 13 * 5", ["02-13 09:00", "03-13 09:00"]),
            ("0 9 1-7 * MON", ["01-05 09:00", "02-02 09:00"]),
            ("0 9 L * *", ["01-31 09:00", "02-28 09:00"]),
            ("0 9 * * 5L", ["01-30 09:00", "02-27 09:00"]),
            ("0 22-4/4 * * *", ["01-01 02:00", "01-01 22:00"]),
            ("0 9 * * sat-mon", ["01-03 09:00", "01-04 09:00"]),
            ("0 9 1 DEC-JAN *", ["01-01 09:00", "12-01 09:00"]),
            ("@every_minute", ["01-01 00:01", "01-01 00:02"]),
        ] {
            let schedule = parse(line).unwrap();
            let first = schedule.after("2026-01-01T00:00:00Z".parse().unwrap()).unwrap();
            let slots = [first, schedule.after(first).unwrap()];
            assert_eq!(slots.map(|slot| slot.utc().format("%m-%d %H:%M").to_string()), expected, "{line}");
        }
        for line in ["CRON_TZ=Mars/Olympus 0 9 * * *", "CRON_TZ=UTC", "0 0 9 * * *", "0 9-1/0 * * *", "ünïcödé!"] {
            assert!(parse(line).is_err(), "{line}");
        }
    }
}

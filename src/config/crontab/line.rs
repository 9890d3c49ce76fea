//! One line of a crontab, as Vixie cron and cronie read it.

use sha2::{Digest, Sha256};

use crate::model::{Error, Result};

const BLANKS: [char; 2] = [' ', '\t'];
const QUOTES: [char; 2] = ['"', '\''];
/// The lowest and the highest value of each time field.
const RANGES: [(u8, u8); 5] = [(0, 59), (0, 23), (1, 31), (1, 12), WEEKDAYS];
const WEEKDAYS: (u8, u8) = (0, 6);

pub(super) enum Line<'t> {
    Blank,
    Variable { name: &'t str, value: &'t str },
    Reboot,
    Job(JobLine<'t>),
}

pub(super) struct JobLine<'t> {
    /// The five time fields, translated to our cron syntax.
    pub schedule: String,
    pub user: Option<&'t str>,
    pub command: String,
    /// The text after `%`.
    pub input: Option<String>,
}

/// An error never quotes a line that may be a variable, since its value may be a secret.
pub(super) fn parse(text: &str, has_user: bool) -> Result<Line<'_>> {
    let text = text.trim_start_matches(BLANKS);
    if text.trim().is_empty() || text.starts_with('#') {
        return Ok(Line::Blank);
    }
    if let Some((name, value)) = variable(text) {
        return Ok(Line::Variable { name, value });
    }
    // A leading dash only keeps the job out of the system log.
    let mut rest = text.strip_prefix('-').unwrap_or(text);
    let schedule = match rest.chars().next() {
        Some('@') => match &*word(&mut rest).to_ascii_lowercase() {
            "@reboot" => return Ok(Line::Reboot),
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            other => return Err(Error::invalid(format!("{other:?} is not a schedule that cron knows"))),
        }
        .to_owned(),
        Some('*' | '~' | '0'..='9') => five_fields(&mut rest)?,
        _ => return Err(Error::invalid("it is neither a job, nor NAME=value, nor a comment")),
    };
    let user = has_user.then(|| word(&mut rest));
    let (command, input) = split_at_percent(rest);
    match command.split_whitespace().next() {
        None => Err(Error::invalid("it has no command after its schedule")),
        Some("root") if !has_user => Err(Error::invalid("it names a user, as /etc/crontab does; pass --system")),
        Some(first) if first.chars().all(|c| c.is_ascii_digit() || "*?,-/".contains(c)) => {
            Err(Error::invalid("it has more than the five time fields of a crontab"))
        }
        Some(_) => Ok(Line::Job(JobLine { schedule, user, command, input })),
    }
}

/// Takes the next word, and the blanks after it.
fn word<'t>(rest: &mut &'t str) -> &'t str {
    let (word, after) = rest.split_once(BLANKS).unwrap_or((rest, ""));
    *rest = after.trim_start_matches(BLANKS);
    word
}

fn variable(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once('=')?;
    let name = unquote(name).filter(|name| !name.is_empty() && !name.contains(BLANKS))?;
    Some((name, unquote(value)?))
}

/// Nothing is expanded, and a `#` is part of the value. `None` if a quote is not closed at the end.
fn unquote(text: &str) -> Option<&str> {
    let text = text.trim_matches(BLANKS);
    match text.chars().next().filter(|first| QUOTES.contains(first)) {
        Some(quote) => text.strip_prefix(quote)?.strip_suffix(quote),
        None => Some(text),
    }
}

fn five_fields(rest: &mut &str) -> Result<String> {
    let digest = Sha256::digest(rest.trim_end());
    let field = |index: usize| {
        let items = word(rest).split(',').map(|item| pick_at_random(item, RANGES[index], digest[index]));
        items.collect::<Vec<_>>().join(",")
    };
    let [minute, hour, day, month, weekday] = std::array::from_fn(field);
    if weekday.is_empty() {
        return Err(Error::invalid("it has fewer than five time fields"));
    }
    let weekday = weekday.split(',').map(with_sunday_last).collect::<Vec<_>>().join(",");
    // Cron fires if either day field matches. If one starts with a star, both must match, which our syntax writes as
    // `+`.
    let days = [&*day, &*weekday];
    let both = if days.iter().any(|field| field.starts_with('*')) && !days.contains(&"*") { "+" } else { "" };
    Ok(format!("{minute} {hour} {day} {month} {both}{weekday}"))
}

/// `6~15` is one value in that range, and `6~15/4` is that range with a random offset. Either end may be left out.
/// `random` comes from the line, so that importing again gives the same schedule. Anything else is returned as it is.
fn pick_at_random(item: &str, (lowest, highest): (u8, u8), random: u8) -> String {
    let pick = || {
        let (range, step) = item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)));
        let (from, to) = range.split_once('~')?;
        let bound = |text: &str, default: u8| if text.is_empty() { Some(default) } else { number(text) };
        let (from, to) = (bound(from, lowest)?, bound(to, highest)?);
        let to = if to == 0 && from > 0 && (lowest, highest) == WEEKDAYS { 7 } else { to };
        let count = to.checked_sub(from)?.checked_add(1)?;
        Some(match step {
            None => (from + random % count).to_string(),
            Some(step) => format!("{}-{to}/{step}", from + random.checked_rem(count.min(step.parse().ok()?))?),
        })
    };
    pick().unwrap_or_else(|| item.to_owned())
}

/// A number, or the name of a weekday or a month.
fn number(text: &str) -> Option<u8> {
    let weekday = || text.parse::<chrono::Weekday>().ok().map(|day| day.num_days_from_sunday());
    let month = || text.parse::<chrono::Month>().ok().map(|month| month.number_from_month());
    text.parse().ok().or_else(|| weekday().or_else(month)?.try_into().ok())
}

/// In `6-0`, the 0 is the Sunday after that Saturday.
fn with_sunday_last(item: &str) -> String {
    let (range, step) = item.split_at(item.find('/').unwrap_or(item.len()));
    match range.split_once('-') {
        Some((from, "0")) if from != "0" && !from.eq_ignore_ascii_case("sun") => format!("{from}-7{step}"),
        _ => item.to_owned(),
    }
}

/// The first bare `%` ends the command, and each later one is a line break in its input. `\%` is a percent sign.
fn split_at_percent(text: &str) -> (String, Option<String>) {
    let mut plain = String::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            '%' => plain.push('\n'),
            '\\' => match chars.next() {
                Some('%') => plain.push('%'),
                other => plain.extend(['\\'].into_iter().chain(other)),
            },
            _ => plain.push(c),
        }
    }
    match plain.split_once('\n') {
        None => (plain, None),
        Some((command, input)) => {
            let input = (!input.is_empty()).then(|| format!("{}\n", input.strip_suffix('\n').unwrap_or(input)));
            (command.to_owned(), input)
        }
    }
}

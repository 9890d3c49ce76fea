//! The shape of a line of Netclaw's logger, in the daemon's log or a session's.

use chrono::NaiveTime;

pub(super) struct Line<'a> {
    pub time: NaiveTime,
    pub level: &'a str,
    pub message: &'a str,
}

impl<'a> Line<'a> {
    /// Parses `HH:mm:ss.fff [LVL] source: message`.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (time, rest) = text.split_once(" [")?;
        let (level, rest) = rest.split_once("] ")?;
        Some(Self { time: time.parse().ok()?, level, message: after_brackets(rest.split_once(": ")?.1) })
    }
}

/// Akka starts an actor's message with fields such as `[INFO][time][Thread 0012][actor]`. They differ between its
/// versions, and may nest.
fn after_brackets(message: &str) -> &str {
    let mut depth = 0_usize;
    for (at, c) in message.char_indices() {
        match c {
            '[' => depth += 1,
            ']' if depth > 0 => depth -= 1,
            _ if depth > 0 || c == ' ' => {}
            _ => return &message[at..],
        }
    }
    message
}

/// The text after the first `key`, up to the first of `ends`.
pub(super) fn field<'a>(message: &'a str, key: &str, ends: &[&str]) -> Option<&'a str> {
    let rest = message.split_once(key)?.1;
    Some(&rest[..ends.iter().filter_map(|end| rest.find(end)).min().unwrap_or(rest.len())])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_message_is_found_behind_any_bracketed_fields() {
        for fields in
            ["", "[INFO][01/02/2026 03:04:05.000Z][Thread 0007][akka://n/user/m] ", "[INFO] [[akka://n/m#1]] "]
        {
            let text = format!("03:04:05.000 [INF] akka://n/user/m: {fields}Reminder fired: [a]");
            assert_eq!(Line::parse(&text).unwrap().message, "Reminder fired: [a]");
        }
    }
}

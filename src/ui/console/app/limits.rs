//! Parses the limits that are typed at the prompt.

use clap::ValueEnum;

use crate::model::{Error, Leftovers, LimitsPatch, Result};
use crate::ui::console::unknown_word;

const LIMITS: [&str; 15] = [
    "stall",
    "auto-kill",
    "timeout",
    "term-grace",
    "max-hold",
    "max-wait",
    "max-stuck",
    "max-tokens",
    "max-cost",
    "max-memory",
    "retries",
    "tty",
    "resume",
    "leftovers",
    "takeover",
];

/// Reads `stall 20m auto-kill=never`.
pub(crate) fn parse_limits(typed: &str) -> Result<LimitsPatch> {
    let mut limits = LimitsPatch::default();
    let mut words = typed.split([' ', '=', ',']).filter(|word| !word.is_empty());
    while let Some(word) = words.next() {
        let name = word.trim_start_matches('-').replace('_', "-");
        if !LIMITS.contains(&name.as_str()) {
            return Err(unknown_word("limit", word, LIMITS));
        }
        let value = words.next().ok_or_else(|| Error::invalid(format!("{name} needs a value")))?;
        match name.as_str() {
            "stall" => limits.stall = Some(value.parse()?),
            "auto-kill" => limits.auto_kill = Some(value.parse()?),
            "timeout" => limits.timeout = Some(value.parse()?),
            "term-grace" => limits.term_grace = Some(value.parse()?),
            "max-hold" => limits.max_hold = Some(value.parse()?),
            "max-wait" => limits.max_wait = Some(value.parse()?),
            "max-stuck" => limits.max_stuck = Some(value.parse()?),
            "takeover" => limits.takeover = Some(value.parse()?),
            "max-tokens" => limits.max_tokens = Some(value.parse()?),
            "max-cost" => limits.max_cost = Some(value.parse()?),
            "max-memory" => limits.max_memory = Some(value.parse()?),
            "tty" => limits.tty = Some(parse_switch("tty", value)?),
            "resume" => limits.resume = Some(parse_switch("resume", value)?),
            "leftovers" => limits.leftovers = Some(parse_leftovers(value)?),
            _ => limits.retries = Some(value.parse().map_err(|_| Error::invalid(format!("{value:?} is not a count")))?),
        }
    }
    if limits == LimitsPatch::default() {
        return Err(Error::invalid(format!("name a limit and its value: {}", LIMITS.join(", "))));
    }
    limits.check().map(|()| limits)
}

fn parse_switch(name: &str, typed: &str) -> Result<bool> {
    match typed.to_ascii_lowercase().as_str() {
        "on" | "true" | "yes" => Ok(true),
        "off" | "false" | "no" => Ok(false),
        _ => Err(Error::invalid(format!("{name} is on or off, not {typed:?}"))),
    }
}

fn parse_leftovers(typed: &str) -> Result<Leftovers> {
    Leftovers::from_str(typed, true).map_err(|_| Error::invalid(format!("leftovers is end or keep, not {typed:?}")))
}

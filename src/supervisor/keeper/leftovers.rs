//! Processes that outlive a run's command.

use std::collections::BTreeSet;
use std::path::Path;

use super::observer::sanitize_line;
use crate::model::{Awake, Exit, Span, text};
use crate::os::{self, Member, Output, Poll, Reaper};

/// Enough for a filter on the command's output to finish, or for a server to see that its input has closed.
const TIME_TO_FINISH: Span = Span::secs(2);
const MAX_NAMES: usize = 5;
const MAX_NAME_COLUMNS: usize = 32;
/// Each name takes a read from the system, and a tree can have thousands of processes.
const MAX_INSPECTED: usize = 100;

/// How long leftover processes get to finish before they are terminated.
pub(super) fn time_to_finish(exit: &Exit, term_grace: Span) -> Span {
    if *exit == Exit::Code(0) { TIME_TO_FINISH.min(term_grace) } else { Span::ZERO }
}

/// The warning for a run whose leftovers are about to be ended. `None` if there are none.
pub(super) fn warning(tree: &[Member]) -> Option<String> {
    let inspected = tree.iter().take(MAX_INSPECTED).filter_map(|member| os::inspect(member.id.pid));
    let names = inspected.filter_map(|process| program_name(process.argv.first()?)).collect();
    (!tree.is_empty()).then(|| describe(tree.len(), &names))
}

fn program_name(program: &str) -> Option<String> {
    let name = sanitize_line(Path::new(program).file_name()?.to_str()?);
    // Zero-width characters could otherwise make the name any number of bytes long.
    let bounded: String = name.chars().take(MAX_NAME_COLUMNS * 2).collect();
    Some(text::fit(&bounded, MAX_NAME_COLUMNS).into_owned())
}

fn describe(count: usize, names: &BTreeSet<String>) -> String {
    let noun = if count == 1 { "process" } else { "processes" };
    let mut listed: Vec<&str> = names.iter().take(MAX_NAMES).map(String::as_str).collect();
    if names.len() > MAX_NAMES {
        listed.push("…");
    }
    let separator = if listed.is_empty() { "" } else { ": " };
    format!("ended {count} {noun} that outlived the command{separator}{}", listed.join(", "))
}

/// Reads and discards the output of leftover processes until all have closed it. With no reader, their next write would
/// kill them with SIGPIPE.
pub(super) fn drain(mut reaper: Reaper, mut output: Output) {
    // The run's folder may be removed, and its file system unmounted, long before they end.
    let _ = std::env::set_current_dir("/");
    os::return_free_memory();
    output.expect_end();
    while reaper.reap() && output.take().is_some() {
        let mut poll = Poll::default();
        poll.readable(&reaper);
        poll.readable(&output);
        poll.wait(Awake::NEVER);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warning_counts_all_and_names_a_few() {
        let names = |list: &str| list.split_whitespace().map(str::to_owned).collect();
        assert_eq!(describe(1, &names("")), "ended 1 process that outlived the command");
        assert_eq!(describe(3, &names("sleep node sleep")), "ended 3 processes that outlived the command: node, sleep");
        assert!(describe(6, &names("a b c d e f")).ends_with(": a, b, c, d, e, …"));
    }

    #[test]
    fn only_a_clean_exit_earns_time_and_never_more_than_the_grace() {
        assert_eq!(time_to_finish(&Exit::Code(0), Span::secs(5)), Span::secs(2));
        assert_eq!(time_to_finish(&Exit::Code(0), Span::secs(1)), Span::secs(1));
        assert_eq!(time_to_finish(&Exit::Code(1), Span::secs(5)), Span::ZERO);
        assert_eq!(time_to_finish(&Exit::Signal(9), Span::secs(5)), Span::ZERO);
    }
}
